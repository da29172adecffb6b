/* Random tensors. A seed gives the same values on each run and each machine, though not Core ML's,
 * whose generator is not published. Seed -1 gives new ones each time. */
#include "base/random.h"

#include "ops/operands.h"
#include "ops/registry.h"

#include <math.h>
#include <stdatomic.h>
#include <time.h>

enum {
    SHAPE,
    SEED,
    FIRST,
    SECOND
};
enum {
    X = SHAPE,
    MODE = FIRST,
    SIZE = SECOND
};

static const char *const modes[] = {"logits", "probs", NULL};

static uint64_t start_generator(const ak_call *call)
{
    static atomic_uint_least64_t calls;
    uint64_t state = (uint64_t)ak_call_int(call, SEED);
    if (ak_call_int(call, SEED) == -1) {
        struct timespec now = {0};
        (void)clock_gettime(CLOCK_REALTIME, &now);
        state = (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec;
        state = ak_random_next(&state) + atomic_fetch_add(&calls, 1);
    }
    return ak_random_next(&state);
}

static anekit_status shaped_infer(ak_call *call)
{
    const ak_tensor *typed = call->args[FIRST] ? call->args[FIRST] : call->args[SECOND];
    anekit_type *type = &call->results[0].type;
    type->dtype = typed ? typed->type.dtype : ANEKIT_FP32;
    AK_TRY(ak_rank_argument(call, SHAPE, &type->rank));
    return ak_dims_from_argument(call, SHAPE, 0, type);
}

static anekit_status bernoulli_eval(ak_call *call)
{
    uint64_t state = start_generator(call);
    double probability = ak_call_float(call, FIRST);
    size_t count = ak_count(&call->results[0]);
    for (size_t i = 0; i < count; i++)
        ak_set(&call->results[0], i, ak_random_uniform(&state) < probability);
    return ANEKIT_OK;
}

/* Box and Muller's method. */
static anekit_status normal_eval(ak_call *call)
{
    uint64_t state = start_generator(call);
    double mean = ak_call_float(call, FIRST), deviation = ak_call_float(call, SECOND);
    size_t count = ak_count(&call->results[0]);
    for (size_t i = 0; i < count; i++) {
        double radius = sqrt(-2 * log(1 - ak_random_uniform(&state)));
        double angle = 2 * M_PI * ak_random_uniform(&state);
        ak_set(&call->results[0], i, mean + deviation * radius * cos(angle));
    }
    return ANEKIT_OK;
}

static anekit_status uniform_eval(ak_call *call)
{
    uint64_t state = start_generator(call);
    double low = ak_call_float(call, FIRST), high = ak_call_float(call, SECOND);
    ak_tensor *result = &call->results[0];
    /* The declared dtype, since a backend may hold the result in a wider one and round later. */
    const ak_tensor *typed = call->args[FIRST] ? call->args[FIRST] : call->args[SECOND];
    uint64_t bits = 0;
    ak_tensor rounded = {.type = {typed ? typed->type.dtype : ANEKIT_FP32}, .data = &bits};
    size_t count = ak_count(result);
    for (size_t i = 0; i < count; i++) {
        ak_set(&rounded, 0, low + (high - low) * ak_random_uniform(&state));
        /* Rounding can reach the excluded end. `low` lost the same share to it. */
        double value = ak_get(&rounded, 0);
        ak_set(result, i, value == high ? low : value);
    }
    return ANEKIT_OK;
}

static anekit_status categorical_infer(ak_call *call)
{
    int mode;
    AK_TRY(ak_require_rank(call, X, 1, ANEKIT_MAX_RANK));
    AK_TRY(ak_call_choice(call, MODE, modes, &mode));
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    if (type->dims[type->rank - 1] == 0)
        return ak_call_invalid(call, "x has shape %s, but needs at least one category",
                               ak_shape_text(type).text);
    return ak_require_positive(call, SIZE, &type->dims[type->rank - 1]);
}

/* Replaces logits or probabilities by running sums of weights. */
static void accumulate_weights(double *values, size_t count, bool are_logits)
{
    double greatest = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        greatest = fmax(greatest, values[i]);
    for (size_t i = 0; i < count; i++) {
        if (are_logits)
            values[i] = values[i] == greatest ? 1 : exp(values[i] - greatest);
        values[i] = total += fmax(values[i], 0);
    }
}

static anekit_status categorical_eval(ak_call *call)
{
    int mode;
    AK_TRY(ak_call_choice(call, MODE, modes, &mode));
    const ak_tensor *x = call->args[X];
    size_t count = (size_t)x->type.dims[x->type.rank - 1], size = (size_t)ak_call_int(call, SIZE);
    double *sums = ak_call_scratch(call, count, sizeof *sums);
    if (!sums)
        return ANEKIT_ERROR_MEMORY;
    uint64_t state = start_generator(call);
    for (size_t row = 0; row < ak_count(x) / count; row++) {
        ak_read_doubles(x, row * count, count, sums);
        accumulate_weights(sums, count, mode == 0);
        for (size_t i = 0; i < size; i++) {
            double target = sums[count - 1] * ak_random_uniform(&state);
            size_t low = 0, high = count - 1;
            while (low < high) {
                size_t middle = low + (high - low) / 2;
                if (sums[middle] > target)
                    high = middle;
                else
                    low = middle + 1;
            }
            ak_set(&call->results[0], row * size + i, (double)low);
        }
    }
    return ANEKIT_OK;
}

static const ak_param bernoulli_params[] = {
    {"shape", AK_INT32},
    {"seed", AK_INT32, AK_SETTING, "-1"},
    {"prob", AK_FLOATS, AK_SETTING, "0.5"},
    {0},
};

static const ak_param normal_params[] = {
    {"shape", AK_INT32},
    {"seed", AK_INT32, AK_SETTING, "-1"},
    {"mean", AK_FLOATS, AK_SETTING | AK_SAME, "0"},
    {"stddev", AK_FLOATS, AK_SETTING | AK_SAME, "1"},
    {0},
};

static const ak_param uniform_params[] = {
    {"shape", AK_INT32},
    {"seed", AK_INT32, AK_SETTING, "-1"},
    {"low", AK_FLOATS, AK_SETTING | AK_SAME, "0"},
    {"high", AK_FLOATS, AK_SETTING | AK_SAME, "1"},
    {0},
};

static const ak_param categorical_params[] = {
    {"x", AK_FLOATS},
    {"seed", AK_INT32, AK_SETTING, "-1"},
    {"mode", AK_STRING, AK_SETTING, "logits"},
    {"size", AK_INT32, AK_SETTING, "1"},
    {0},
};

const ak_op_def ak_ops_random[] = {
    {"random_bernoulli", 0, AK_CLASS_IMPURE, bernoulli_params, shaped_infer, bernoulli_eval},
    {"random_normal", 0, AK_CLASS_IMPURE, normal_params, shaped_infer, normal_eval},
    {"random_uniform", 0, AK_CLASS_IMPURE, uniform_params, shaped_infer, uniform_eval},
    {"random_categorical", 0, AK_CLASS_IMPURE, categorical_params, categorical_infer,
     categorical_eval},
    {0},
};
