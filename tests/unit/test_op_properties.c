/* What op_def.h promises of every descriptor, on random and mostly ill-formed arguments:
 * `eval` stays in bounds on whatever `infer` accepts (the sanitizers watch), it writes every
 * element, and knowing less never makes `infer` refuse or contradict itself.
 * ANEKIT_OP_TRIALS sets the number of trials for each op. */
#include "base/random.h"
#include "ops/registry.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    DEFAULT_TRIALS = 1000,
    MAX_VALUES = 2,
    MAX_RESULT_ELEMENTS = 4096
};

static const char *const words[] = {
    "EXACT", "fp16",     "fp32",  "int32", "uint16",  "int8",    "bool",    "constant",
    "same",  "reflect",  "valid", "add",   "DEFAULT", "custom",  "update",  "replicate",
    "div",   "bilinear", "tanh",  "mul",   "forward", "reverse", "nearest", "unnormalized",
};

typedef struct trial {
    uint64_t random;
    anekit_type shape; /* most arguments resemble it, so that some trials are well-formed */
    ak_tensor args[AK_MAX_PARAMS][MAX_VALUES];
    ak_arena scratch;
} trial;

static int below(trial *t, size_t bound)
{
    return (int)(ak_random_next(&t->random) % bound);
}

static int member_of(trial *t, uint32_t set)
{
    int bit = 0;
    do
        bit = below(t, AK_DTYPE_COUNT);
    while (!(set >> bit & 1));
    return bit;
}

static anekit_type fresh_shape(trial *t)
{
    anekit_type type = {.rank = below(t, 5)};
    for (int axis = 0; axis < type.rank; axis++)
        type.dims[axis] = below(t, 16) == 0 ? 0 : 1 + below(t, 4);
    return type;
}

static anekit_type argument_shape(trial *t, const ak_param *param, bool is_first)
{
    int rank = t->shape.rank;
    int64_t lengths[] = {1, 2, 4, rank, rank, t->shape.dims[0], t->shape.dims[1]};
    bool is_operand = is_first || param->dtypes & AK_FLOATS;
    if (param->flags & AK_SCALAR)
        return (anekit_type){0};
    if (below(t, 6) == 0)
        return below(t, 2) ? fresh_shape(t) : (anekit_type){.rank = 2, .dims = {2, 2}};
    if (is_operand == (below(t, 5) != 0))
        return t->shape;
    return (anekit_type){.rank = 1, .dims = {lengths[below(t, AK_COUNT(lengths))]}};
}

/* Exactly as large as needed, so that AddressSanitizer sees any step beyond it. */
static void allocate(ak_tensor *tensor, int pattern)
{
    size_t size_bytes = AK_MAX(ak_bytes(tensor), 1);
    tensor->data = malloc(size_bytes);
    assert_non_null(tensor->data);
    memset(tensor->data, pattern, size_bytes);
}

static void fill_randomly(trial *t, ak_tensor *tensor)
{
    static const double usual[] = {0, 0, 1, 1, 1, 2, 2, 3, -1};
    static const double odd[] = {-2, 7, 0.5, 65536, INT32_MAX, INT32_MIN, INFINITY, NAN};
    allocate(tensor, 0);
    bool has_odd = below(t, 4) == 0;
    for (size_t i = 0; i < ak_count(tensor); i++) {
        if (tensor->type.dtype == ANEKIT_STRING)
            ((const char **)tensor->data)[i] = words[below(t, AK_COUNT(words))];
        else if (has_odd && below(t, 2))
            ak_set(tensor, i, odd[below(t, AK_COUNT(odd))]);
        else
            ak_set(tensor, i, usual[below(t, AK_COUNT(usual))]);
    }
}

/* Arguments that the builder would pass on to `infer`. */
static void draw_arguments(trial *t, ak_call *call)
{
    uint32_t same = 0;
    t->shape = fresh_shape(t);
    for (int p = 0; call->def->params[p].name; p++) {
        const ak_param *param = &call->def->params[p];
        bool is_optional = param->flags & AK_OPTIONAL || param->fallback;
        if (param->since > call->opset || (is_optional && below(t, 2)))
            continue;
        call->args[p] = t->args[p];
        call->counts[p] = param->flags & AK_VARIADIC ? 1 + (size_t)below(t, MAX_VALUES) : 1;
        for (size_t i = 0; i < call->counts[p]; i++) {
            ak_tensor *arg = &t->args[p][i];
            uint32_t shared = param->flags & AK_SAME ? same & param->dtypes : 0;
            *arg = (ak_tensor){argument_shape(t, param, p == 0)};
            arg->type.dtype = (anekit_dtype)member_of(t, shared ? shared : param->dtypes);
            arg->kind = (ak_kind)member_of(t, param->kinds ? param->kinds : 1U << AK_KIND_TENSOR);
            arg->list_length = arg->kind == AK_KIND_LIST ? below(t, 4) : 0;
            if (param->flags & AK_SAME)
                same = AK_DTYPE(arg->type.dtype);
            fill_randomly(t, arg);
        }
    }
}

static void check_with_less_known(trial *t, const ak_call *call)
{
    ak_tensor args[AK_MAX_PARAMS][MAX_VALUES];
    ak_call vague = *call;
    memcpy(args, t->args, sizeof args);
    for (int p = 0; call->def->params[p].name; p++) {
        uint32_t flags = call->def->params[p].flags;
        vague.args[p] = call->args[p] ? args[p] : NULL;
        for (size_t i = 0; i < call->counts[p] && !(flags & AK_KNOWN); i++) {
            args[p][i].data = NULL;
            /* The sizes of other arguments may decide the result's rank, as squeeze's x does. */
            bool may_vary = p == 0 && !(flags & AK_CONST) &&
                            call->def->params[0].dtypes & AK_FLOATS &&
                            !ak_streq(call->def->name, "squeeze");
            if (may_vary && args[p][i].type.rank > 0)
                args[p][i].type.dims[below(t, (size_t)args[p][i].type.rank)] = ANEKIT_DIM_UNKNOWN;
        }
    }
    if (ak_call_infer(&vague) != ANEKIT_OK || vague.result_count != call->result_count)
        fail_msg("%s refuses %s, but accepts %s", call->def->name, ak_tensor_text(args[0]).text,
                 ak_tensor_text(t->args[0]).text);
    for (size_t i = 0; i < call->result_count; i++)
        if (!ak_tensor_compatible(&vague.results[i], &call->results[i]))
            fail_msg("%s gives both %s and %s", call->def->name,
                     ak_tensor_text(&vague.results[i]).text,
                     ak_tensor_text(&call->results[i]).text);
}

/* Runs twice over different old contents, which must not show through. */
static void check_eval(trial *t, ak_call *call)
{
    ak_call again = *call;
    again.results =
        ak_arena_copy(&t->scratch, call->results, call->result_count * sizeof(ak_tensor));
    for (size_t i = 0; i < call->result_count; i++) {
        allocate(&call->results[i], 0);
        allocate(&again.results[i], 1);
    }
    anekit_status status = ak_call_eval(call);
    assert_int_equal(ak_call_eval(&again), status);
    for (size_t i = 0; i < call->result_count; i++) {
        const ak_tensor *result = &call->results[i];
        size_t whole_bytes = ak_count(result) * anekit_dtype_bits(result->type.dtype) / 8;
        if (status == ANEKIT_OK && call->def->op_class != AK_CLASS_IMPURE &&
            memcmp(result->data, again.results[i].data, whole_bytes) != 0)
            fail_msg("%s leaves part of %s unwritten", call->def->name,
                     ak_tensor_text(result).text);
        free(result->data);
        free(again.results[i].data);
    }
}

static bool is_quick_to_run(const ak_call *call)
{
    for (size_t i = 0; i < call->result_count; i++)
        if (!ak_type_is_static(&call->results[i].type) ||
            ak_count(&call->results[i]) > MAX_RESULT_ELEMENTS)
            return false;
    return true;
}

static bool run_trial(trial *t, const ak_op_def *def)
{
    ak_call call = {.def = def, .opset = AK_OPSET_FIRST + below(t, 4), .scratch = &t->scratch};
    call.opset = AK_MAX(call.opset, def->since);
    draw_arguments(t, &call);
    bool is_valid = ak_call_infer(&call) == ANEKIT_OK;
    if (is_valid)
        check_with_less_known(t, &call);
    if (is_valid && is_quick_to_run(&call))
        check_eval(t, &call);
    for (int p = 0; p < AK_MAX_PARAMS; p++)
        for (size_t i = 0; i < call.counts[p]; i++)
            free(t->args[p][i].data);
    ak_arena_reset(&t->scratch);
    return is_valid;
}

static void every_op_keeps_its_promises(void **state)
{
    (void)state;
    const char *setting = getenv("ANEKIT_OP_TRIALS");
    long trials = setting ? strtol(setting, NULL, 10) : DEFAULT_TRIALS;
    trial t = {0};
    size_t ops = 0;
    size_t reached = 0;
    for (size_t i = 0; ak_op_at(i); i++) {
        if (!ak_op_at(i)->eval)
            continue;
        bool was_valid = false;
        for (long turn = 0; turn < trials; turn++)
            was_valid |= run_trial(&t, ak_op_at(i));
        ops++;
        reached += was_valid;
    }
    ak_arena_free(&t.scratch);
    /* Chance rarely builds a valid lstm, but it must get past the checks of most ops. */
    assert_true(reached * 5 >= ops * 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_op_keeps_its_promises)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
