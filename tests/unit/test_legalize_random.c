/* On seeded random programs, legalizing keeps the values and leaves no error. $ANEKIT_TRIALS asks
 * for more programs than the quick default. */
#include "base/random.h"
#include "base/text.h"
#include "support/legal_trial.h"

#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_TRIALS 400
#define MOST_ELEMENTS 120000
#define MOST_RANK 8
#define WIDE_EVERY 5

typedef struct generator {
    recipe recipe;
    ak_text text;
    uint64_t seed;
    anekit_type x; /* of the latest value */
    int at;        /* its number */
} generator;

typedef struct list_text {
    char text[200];
} list_text;

static int pick(generator *g, int64_t count)
{
    return (int)(ak_random_next(&g->seed) % (uint64_t)count);
}

#define ONE_OF(g, ...)                                                                             \
    ((const char *[]){__VA_ARGS__})[pick((g), AK_COUNT(((const char *[]){__VA_ARGS__})))]

static list_text list(const int64_t *values, int count)
{
    list_text out = {"["};
    for (int i = 0; i < count; i++)
        snprintf(out.text + strlen(out.text), 24, "%s%d", i ? "," : "", (int)values[i]);
    snprintf(out.text + strlen(out.text), 2, "]");
    return out;
}

static void add(generator *g, const char *format, ...) AK_PRINTF(2, 3);
static void add(generator *g, const char *format, ...)
{
    char statement[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(statement, sizeof statement, format, args);
    va_end(args);
    ak_text_printf(&g->text, "%s; ", statement);
    recipe_add(&g->recipe, statement);
}

static void add_input(generator *g, const anekit_type *shape)
{
    add(g, "input %s%s", anekit_dtype_name(g->x.dtype), list(shape->dims, shape->rank).text);
}

static bool can_grow(const generator *g, int64_t factor)
{
    return (int64_t)anekit_type_count(&g->x) * factor <= MOST_ELEMENTS;
}

static void unary(generator *g)
{
    add(g, "%s x=%%",
        ONE_OF(g, "tanh", "sigmoid", "silu", "gelu", "relu", "softplus", "sin", "cos", "abs"));
}

static void binary(generator *g)
{
    anekit_type other = g->x;
    for (int axis = 0; axis < other.rank; axis++)
        other.dims[axis] = pick(g, 2) ? other.dims[axis] : 1;
    int dropped = pick(g, 2) ? pick(g, other.rank) : 0;
    memmove(other.dims, other.dims + dropped,
            (size_t)(other.rank -= dropped) * sizeof other.dims[0]);
    if (pick(g, 2))
        add_input(g, &other);
    else
        add(g, "identity x=w%s", list(other.dims, other.rank).text);
    if (pick(g, 4))
        add(g, "%s x=%%%d y=%%", ONE_OF(g, "add", "sub", "mul", "maximum"), g->at);
    else
        add(g, "less x=%%%d y=%%; select cond=%% a=%%%d b=%%%d", g->at, g->at, g->at + 1);
}

static void reshape(generator *g)
{
    anekit_type shape = {g->x.dtype, 1 + pick(g, MOST_RANK)};
    int64_t rest = (int64_t)anekit_type_count(&g->x);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    for (int64_t factor = 2; rest > 1; factor++) {
        for (; rest % factor == 0; rest /= factor)
            shape.dims[pick(g, shape.rank)] *= factor;
    }
    add(g, "reshape x=%% shape=%s", list(shape.dims, shape.rank).text);
}

static void transpose(generator *g)
{
    int64_t order[ANEKIT_MAX_RANK] = {0};
    for (int i = 0; i < g->x.rank; i++) {
        int j = pick(g, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    add(g, "transpose x=%% perm=%s", list(order, g->x.rank).text);
}

static void slice(generator *g)
{
    int64_t begin[ANEKIT_MAX_RANK] = {0}, stride[ANEKIT_MAX_RANK] = {0}, all[ANEKIT_MAX_RANK] = {0};
    for (int axis = 0; axis < g->x.rank; axis++) {
        begin[axis] = pick(g, (g->x.dims[axis] + 3) / 4);
        stride[axis] = pick(g, 4) ? 1 : pick(g, 2) ? 2 + pick(g, 2) : -1 - pick(g, 2);
        begin[axis] = stride[axis] < 0 ? -1 - begin[axis] : begin[axis];
        all[axis] = 1;
    }
    list_text ones = list(all, g->x.rank);
    add(g, "slice_by_index x=%% begin=%s end=%s stride=%s end_mask=b%s",
        list(begin, g->x.rank).text, ones.text, list(stride, g->x.rank).text, ones.text);
}

static void along_axis(generator *g)
{
    int axis = pick(g, g->x.rank), extent = (int)g->x.dims[axis], kind = pick(g, 6);
    if (kind == 0)
        add(g, "softmax x=%% axis=%d; mul x=%% y=%d.0", axis, AK_MIN(extent, 1024));
    else if (kind == 1 && extent < 100)
        add(g, "cumsum x=%% axis=%d reverse=%s", axis, ONE_OF(g, "true", "false"));
    else if (kind == 2 && extent > 2)
        add(g, "split x=%% axis=%d split_sizes=[%d,%d]", axis, extent / 3 + 1,
            extent - extent / 3 - 1);
    else if (kind == 3 && can_grow(g, 2))
        add(g, "gather x=%% axis=%d indices=[%d,-1]", axis, extent / 2);
    else if (kind == 4 && extent > 2)
        add(g, "layer_norm x=%% axes=[%d] gamma=w[%d] epsilon=0.25", axis, extent);
    else
        add(g, "reverse x=%% axes=[%d]", axis);
}

static void reduce(generator *g)
{
    int64_t axes[ANEKIT_MAX_RANK] = {pick(g, g->x.rank)};
    int count = 1;
    for (int axis = 0; axis < g->x.rank; axis++) {
        if (axis != axes[0] && pick(g, 4) == 0)
            axes[count++] = axis;
    }
    const char *kind = ONE_OF(g, "mean", "max", "min", "l2_norm", "log_sum_exp");
    add(g, "reduce_%s x=%% axes=%s keep_dims=%s", kind, list(axes, count).text,
        count == g->x.rank || pick(g, 2) ? "true" : "false");
    add(g, "mul x=%% y=0.25; tanh x=%%");
}

static void grow(generator *g)
{
    int64_t amounts[2 * ANEKIT_MAX_RANK] = {0};
    int axis = pick(g, g->x.rank), kind = can_grow(g, 3) ? pick(g, 4) : -1;
    if (kind == 0) {
        add(g, "tanh x=%%; concat values=%%%d values=%% axis=%d interleave=%s", g->at, axis,
            ONE_OF(g, "true", "false"));
    } else if (kind == 1 && g->x.rank < MOST_RANK) {
        add(g, "abs x=%%; stack values=%% values=%%%d axis=%d", g->at, axis);
    } else if (kind == 2) {
        for (int i = 0; i < g->x.rank; i++)
            amounts[i] = i == axis ? 3 : 1;
        add(g, "tile x=%% reps=%s", list(amounts, g->x.rank).text);
    } else if (kind == 3) {
        bool reflects = axis >= g->x.rank - 2 && g->x.dims[axis] > 2 && pick(g, 2);
        amounts[0] = pick(g, 2);
        amounts[1] = 1 + reflects;
        add(g, "pad x=%% pad=%s mode='%s", list(amounts, 2 * (g->x.rank - axis)).text,
            reflects ? "reflect" : "constant");
    }
}

static void product(generator *g)
{
    int terms = (int)g->x.dims[g->x.rank - 1];
    int outputs = can_grow(g, 17000) && pick(g, 2) ? 17000 : 1 + pick(g, AK_MIN(terms, 4));
    anekit_type other = g->x;
    if (other.rank < 2 || pick(g, 2)) {
        add(g, "linear x=%% weight=w[%d,%d] bias=w[%d]", outputs, terms, outputs);
        return;
    }
    for (int axis = 0; axis < other.rank; axis++)
        other.dims[axis] = pick(g, 2) ? other.dims[axis] : 1;
    bool is_transposed = pick(g, 2);
    other.dims[other.rank - 1 - is_transposed] = outputs;
    other.dims[other.rank - 2 + is_transposed] = terms;
    add_input(g, &other);
    add(g, "matmul x=%%%d y=%% transpose_y=%s; mul x=%% y=%s", g->at,
        is_transposed ? "true" : "false", terms > 100 ? "0.015625" : "0.5");
}

static void window(generator *g)
{
    int spatial = g->x.rank - 2;
    if (spatial < 1 || spatial > 3 || g->x.dims[1] > 100)
        return;
    int64_t channels = g->x.dims[1], groups = pick(g, 3) ? 1 : channels, strides[3] = {0};
    bool is_transposed = can_grow(g, 27) && pick(g, 3) == 0;
    int64_t weight[5] = {channels, channels / groups};
    for (int i = 0; i < spatial; i++) {
        weight[2 + i] = 1 + pick(g, i == spatial - 1 && can_grow(g, 3) ? 36 : 3);
        strides[i] = 1 + pick(g, AK_MIN(weight[2 + i], 3));
    }
    if (spatial < 3 && pick(g, 5) == 0)
        add(g, "max_pool x=%% kernel_sizes=%s strides=%s pad_type='same",
            list(weight + 2, spatial).text, list(strides, spatial).text);
    else
        add(g, "conv%s x=%% weight=w%s bias=w[%d] strides=%s groups=%d pad_type='same",
            is_transposed ? "_transpose" : "", list(weight, g->x.rank).text, (int)channels,
            list(strides, spatial).text, (int)groups);
}

static void cast(generator *g)
{
    g->recipe.floats = g->x.dtype == ANEKIT_FP16 ? ANEKIT_FP32 : ANEKIT_FP16;
    add(g, "cast x=%% dtype='%s", anekit_dtype_name(g->recipe.floats));
}

static void begin_program(generator *g, bool is_wide)
{
    static const int64_t wide[] = {16385, 17920, 20000, 25088, 32771, 40000, 66000};
    g->x = (anekit_type){pick(g, 2) ? ANEKIT_FP16 : ANEKIT_FP32, 1 + pick(g, is_wide ? 6 : 7)};
    for (int axis = 0; axis < g->x.rank; axis++)
        g->x.dims[axis] = is_wide ? 1 : 1 + pick(g, g->x.rank > 4 ? 3 : 9);
    if (is_wide) {
        g->x.dims[pick(g, g->x.rank)] = 1 + pick(g, 3);
        int axis = pick(g, g->x.rank);
        g->x.dims[axis] = wide[pick(g, AK_COUNT(wide))];
    }
    recipe_begin(&g->recipe);
    add_input(g, &g->x);
}

static void test_random_programs(void **state)
{
    (void)state;
    static void (*const steps[])(generator *) = {
        unary,      binary, binary, reshape, reshape, transpose, slice,  along_axis,
        along_axis, reduce, grow,   grow,    product, window,    window, cast};
    static const char *const chips[] = {"m1", "m2", "m3", "m4", "m5", "m1", "m2"};
    const char *asked = getenv("ANEKIT_TRIALS");
    size_t failures = 0, trials = asked ? strtoul(asked, NULL, 10) : DEFAULT_TRIALS;
    for (size_t seed = 0; seed < trials; seed++) {
        generator g = {.seed = seed};
        begin_program(&g, seed % WIDE_EVERY == 0);
        for (int count = 2 + pick(&g, 7); count > 0; count--) {
            g.at = (int)g.recipe.count - 1;
            g.x = g.recipe.values[g.at]->tensor.type;
            if (anekit_type_count(&g.x) > 0)
                steps[pick(&g, AK_COUNT(steps))](&g);
        }
        legal_trial trial = {ak_text_string(&g.text), chips[seed % AK_COUNT(chips)],
                             .calibrates = seed % 3 == 0};
        failures += !stays_equal_when_legalized(recipe_finish(&g.recipe), &trial);
        ak_text_free(&g.text);
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_programs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
