/* The cpu kernels against `ref`, on the values and sizes at which vector code goes wrong. */
#include "base/random.h"
#include "support/cpu_trial.h"

#include <float.h>
#include <math.h>

static const double awkward[] = {0,   -0.0, 1,    -1,   0.5,   -0.5,  2.5,      -3,        1e-3, 7,
                                 -20, 88,   -104, 3e9F, -3e9F, 65520, INFINITY, -INFINITY, NAN};
enum {
    AWKWARD_COUNT = AK_COUNT(awkward)
};

/* Each input cycles through the awkward values. */
static void check_awkward(void *device, anekit_builder *b, anekit_value *result, const char *label)
{
    cpu_trial trial;
    trial_build(&trial, device, b, result);
    for (size_t port = 0; port < trial.input_count; port++) {
        ak_tensor tensor = trial_port(&trial, port);
        for (size_t i = 0; i < ak_count(&tensor); i++)
            ak_set(&tensor, i, awkward[i % AWKWARD_COUNT]);
    }
    trial_compare(&trial, 1e-5, label);
    trial_end(&trial);
}

static void check_unary(void *device, uint64_t round)
{
    (void)round;
    static const struct {
        const char *op;
        size_t setting_count;
    } ops[] = {{"abs"},
               {"ceil"},
               {"erf"},
               {"exp"},
               {"floor"},
               {"inverse"},
               {"log"},
               {"round"},
               {"sigmoid"},
               {"silu"},
               {"sqrt"},
               {"softplus"},
               {"tanh"},
               {"gelu"},
               {"relu"},
               {"relu6"},
               {"rsqrt"},
               {"sign"},
               {"softsign"},
               {"square"},
               {"atan"},
               {"sin"},
               {"cos"},
               {"elu", 1},
               {"leaky_relu", 1},
               {"threshold", 1},
               {"thresholded_relu", 1},
               {"clip", 2},
               {"scaled_tanh", 2},
               {"clamped_relu", 2},
               {"sigmoid_hard", 2},
               {"linear_activation", 2}};
    for (size_t i = 0; i < AK_COUNT(ops); i++) {
        anekit_builder *b = anekit_builder_create();
        anekit_arg args[] = {
            {"x", trial_input(b, "x", (anekit_type){ANEKIT_FP32, 1, {AWKWARD_COUNT}})},
            {"alpha", anekit_builder_scalar(b, ANEKIT_FP32, 0.5)},
            {"beta", anekit_builder_scalar(b, ANEKIT_FP32, 2)}};
        check_awkward(device, b, anekit_builder_op(b, ops[i].op, args, 1 + ops[i].setting_count),
                      ops[i].op);
    }
}

/* To a unit in the last place of 1, over thousands of turns. */
static void check_waves(void *device, uint64_t round)
{
    for (int i = 0; i < 2; i++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 1, {20000}});
        x = ANEKIT_OP(b, "mul", {"x", x},
                      {"y", anekit_builder_scalar(b, ANEKIT_FP32, round % 2 ? 8192 : 8)});
        cpu_trial trial;
        trial_build(&trial, device, b, ANEKIT_OP(b, i ? "cos" : "sin", {"x", x}));
        trial_fill(&trial, round);
        trial_compare(&trial, 0x1p-23, "waves");
        trial_end(&trial);
    }
}

static void check_binary(void *device, uint64_t round)
{
    (void)round;
    static const char *const ops[] = {
        "add",  "sub",        "mul",     "real_div", "minimum",   "maximum",      "equal",
        "less", "less_equal", "greater", "pow",      "not_equal", "greater_equal"};
    static const double constants[] = {0, 0.5, -0.5, 2, -2, 3, INFINITY, NAN};
    for (size_t i = 0; i < AK_COUNT(ops); i++) {
        for (size_t form = 0; form < 2 + 2 * AK_COUNT(constants); form++) {
            anekit_dtype dtype = form == 1 ? ANEKIT_INT32 : ANEKIT_FP32;
            anekit_builder *b = anekit_builder_create();
            anekit_value *x = trial_input(b, "x", (anekit_type){dtype, 2, {AWKWARD_COUNT, 1}});
            anekit_value *y = form < 2
                                  ? trial_input(b, "y", (anekit_type){dtype, 1, {AWKWARD_COUNT}})
                                  : anekit_builder_scalar(b, dtype, constants[form / 2 - 1]);
            bool swaps = form % 2;
            check_awkward(device, b,
                          ANEKIT_OP(b, ops[i], {"x", swaps ? y : x}, {"y", swaps ? x : y}), ops[i]);
        }
    }
}

static void check_casts(void *device, uint64_t round)
{
    (void)round;
    static const anekit_dtype dtypes[] = {ANEKIT_FP32, ANEKIT_FP16,  ANEKIT_INT32, ANEKIT_BOOL,
                                          ANEKIT_INT8, ANEKIT_UINT8, ANEKIT_INT16, ANEKIT_UINT16};
    for (size_t from = 0; from < AK_COUNT(dtypes); from++) {
        for (size_t to = 0; to < AK_COUNT(dtypes); to++) {
            anekit_builder *b = anekit_builder_create();
            const char *name = anekit_dtype_name(dtypes[to]);
            anekit_value *x = trial_input(b, "x", (anekit_type){dtypes[from], 1, {AWKWARD_COUNT}});
            x = ANEKIT_OP(b, "cast", {"x", x}, {"dtype", anekit_builder_string(b, name)});
            x = ANEKIT_OP(b, "cast", {"x", x}, {"dtype", anekit_builder_string(b, "fp32")});
            check_awkward(device, b, x, name);
        }
    }
}

static void check_reductions(void *device, uint64_t seed)
{
    static const char *const ops[] = {"softmax",        "reduce_argmax",     "reduce_argmin",
                                      "reduce_sum",     "reduce_max",        "reduce_min",
                                      "reduce_mean",    "reduce_prod",       "reduce_l1_norm",
                                      "reduce_l2_norm", "reduce_log_sum_exp"};
    static const int64_t sizes[] = {1, 3, 8, 17, 70, 300};
    for (size_t i = 0; i < AK_COUNT(ops) * AK_COUNT(sizes) * 2; i++) {
        size_t op = i % AK_COUNT(ops);
        int64_t axis = (int64_t)(i / AK_COUNT(ops) % 2);
        anekit_builder *b = anekit_builder_create();
        anekit_type type = {ANEKIT_FP32, 2, {sizes[i / AK_COUNT(ops) / 2], 19}};
        if (axis == 1)
            type = (anekit_type){ANEKIT_FP32, 2, {19, type.dims[0]}};
        anekit_arg along = op < 3 ? (anekit_arg){"axis", anekit_builder_int(b, axis)}
                                  : (anekit_arg){"axes", ANEKIT_INTS(b, axis)};
        cpu_trial trial;
        trial_build(&trial, device, b,
                    ANEKIT_OP(b, ops[op], {"x", trial_input(b, "x", type)}, along));
        trial_fill(&trial, seed + i);
        ak_tensor x = trial_port(&trial, 0);
        /* A long product of small numbers underflows before it meets an infinity. */
        for (size_t j = 0; j < 9 && (op != 7 || ak_count(&x) < 400); j++)
            ak_set(&x, ak_random_next(&seed) % ak_count(&x), awkward[AWKWARD_COUNT - 1 - j % 3]);
        trial_compare(&trial, 1e-5, ops[op]);
        trial_end(&trial);
    }
}

/* As a KV cache is masked: each query sees the keys up to a little beyond its own place. */
static void hide_later_keys(ak_tensor *mask, int64_t keys)
{
    for (int64_t i = 0; i < (int64_t)ak_count(mask); i++)
        if (i % keys > i / keys + keys / 3)
            ak_set(mask, (size_t)i, mask->type.dtype == ANEKIT_BOOL ? 0 : -INFINITY);
}

static void check_attention(void *device, uint64_t round)
{
    static const int64_t shapes[][4] = {{1, 1, 1, 1},      {1, 300, 64, 64},  {3, 97, 20, 135},
                                        {2, 100, 128, 64}, {8, 50, 33, 40},   {17, 33, 5, 9},
                                        {70, 200, 32, 8},  {130, 130, 16, 23}};
    for (size_t i = 0; i < 3 * AK_COUNT(shapes); i++) {
        const int64_t *size = shapes[i / 3];
        anekit_dtype dtype = (i + round) % 2 ? ANEKIT_FP16 : ANEKIT_FP32;
        anekit_builder *b = anekit_builder_create();
        anekit_value *query = trial_input(b, "q", (anekit_type){dtype, 3, {size[0], 2, size[2]}});
        anekit_value *key = trial_input(b, "k", (anekit_type){dtype, 3, {2, size[2], size[1]}});
        anekit_arg args[] = {
            {"query", ANEKIT_OP(b, "transpose", {"x", query}, {"perm", ANEKIT_INTS(b, 1, 0, 2)})},
            {"key", ANEKIT_OP(b, "transpose", {"x", key}, {"perm", ANEKIT_INTS(b, 0, 2, 1)})},
            {"value", trial_input(b, "v", (anekit_type){dtype, 3, {2, size[1], size[3]}})},
            {"attn_mask",
             trial_input(b, "m",
                         (anekit_type){i % 3 == 1 ? ANEKIT_BOOL : dtype, 2, {size[0], size[1]}})}};
        cpu_trial trial;
        trial_build(&trial, device, b,
                    anekit_builder_op(b, "scaled_dot_product_attention", args, i % 3 ? 4 : 3));
        trial_fill(&trial, i);
        ak_tensor mask = trial_port(&trial, 3);
        hide_later_keys(&mask, size[1]);
        trial_compare(&trial, dtype == ANEKIT_FP16 ? 1e-3 : 1e-5, "attention");
        trial_end(&trial);
    }
}

/* One token's heads in groups that share a cache, as in decoding. */
/* The least float hides a key only from a query that sees another. Here queries 0 to 39 see the
 * keys up to their own, query 70 sees none, and the others see a late stretch alone. */
static void check_finite_masks(void *device, uint64_t round)
{
    enum {
        QUERIES = 290,
        KEYS = 200
    };
    anekit_builder *b = anekit_builder_create();
    anekit_value *query = trial_input(b, "q", (anekit_type){ANEKIT_FP32, 3, {2, QUERIES, 3}});
    anekit_value *key = trial_input(b, "k", (anekit_type){ANEKIT_FP32, 3, {2, KEYS, 3}});
    anekit_value *mask =
        trial_input(b, "m", (anekit_type){ANEKIT_FP32, 3, {1 + round / 2 % 2, QUERIES, KEYS}});
    cpu_trial trial;
    trial_build(&trial, device, b,
                ANEKIT_OP(b, "scaled_dot_product_attention", {"query", query}, {"key", key},
                          {"value", key}, {"attn_mask", mask}));
    trial_fill(&trial, round);
    ak_tensor addends = trial_port(&trial, 2);
    for (size_t i = 0; i < ak_count(&addends); i++) {
        size_t row = i / KEYS % QUERIES, column = i % KEYS;
        bool sees = row < 40 ? column <= row : row != 70 && column >= 100 && column < 150;
        ak_set(&addends, i, sees ? 0 : -FLT_MAX);
    }
    trial_compare(&trial, 1e-5, "finite masks");
    trial_end(&trial);
}

static void check_gates(void *device, uint64_t round)
{
    for (int is_hard = 0; is_hard < 2; is_hard++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 1, {AWKWARD_COUNT}});
        anekit_arg args[] = {{"x", x},
                             {"alpha", anekit_builder_scalar(b, ANEKIT_FP32, 0.2)},
                             {"beta", anekit_builder_scalar(b, ANEKIT_FP32, 0.5)}};
        anekit_value *gate =
            anekit_builder_op(b, is_hard ? "sigmoid_hard" : "sigmoid", args, is_hard ? 3 : 1);
        check_awkward(device, b,
                      ANEKIT_OP(b, "mul", {"x", round % 2 ? x : gate}, {"y", round % 2 ? gate : x}),
                      "gate");
    }
}

static void check_grouped_attention(void *device, uint64_t round)
{
    for (int64_t group = 1; group <= 19; group += 3) {
        anekit_builder *b = anekit_builder_create();
        anekit_dtype dtype = round % 2 ? ANEKIT_FP32 : ANEKIT_FP16;
        anekit_value *cache =
            trial_input(b, "cache", (anekit_type){dtype, 4, {2, 1, 110, 36 + group}});
        cache = ANEKIT_OP(b, "tile", {"x", cache}, {"reps", ANEKIT_INTS(b, 1, group, 1, 1)});
        anekit_value *query =
            trial_input(b, "q", (anekit_type){dtype, 4, {2, group, 1, 36 + group}});
        anekit_value *mask =
            trial_input(b, "m", (anekit_type){dtype, 3, {group % 2 ? group : 1, 1, 110}});
        cpu_trial trial;
        trial_build(&trial, device, b,
                    ANEKIT_OP(b, "scaled_dot_product_attention", {"query", query}, {"key", cache},
                              {"value", cache}, {"attn_mask", mask}));
        trial_fill(&trial, round);
        trial_compare(&trial, dtype == ANEKIT_FP16 ? 1e-3 : 1e-5, "grouped attention");
        trial_end(&trial);
    }
}

static void agrees_everywhere(void **state)
{
    on_every_cpu(*(void (**)(void *, uint64_t)) * state);
}

int main(void)
{
    static void (*checks[])(void *, uint64_t) = {
        check_unary,      check_binary,       check_casts,
        check_reductions, check_attention,    check_grouped_attention,
        check_waves,      check_finite_masks, check_gates};
    const struct CMUnitTest tests[] = {
        {"unary ops", agrees_everywhere, .initial_state = &checks[0]},
        {"binary ops", agrees_everywhere, .initial_state = &checks[1]},
        {"casts", agrees_everywhere, .initial_state = &checks[2]},
        {"reductions", agrees_everywhere, .initial_state = &checks[3]},
        {"attention", agrees_everywhere, .initial_state = &checks[4]},
        {"grouped attention", agrees_everywhere, .initial_state = &checks[5]},
        {"sin and cos", agrees_everywhere, .initial_state = &checks[6]},
        {"finite masks", agrees_everywhere, .initial_state = &checks[7]},
        {"gates", agrees_everywhere, .initial_state = &checks[8]},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
