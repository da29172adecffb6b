/* The cpu paths of sorting, scanning, scattering, warping and integer ops, against `ref`. */
#include "base/random.h"
#include "support/cpu_trial.h"

#include <math.h>

static const double extremes[] = {0, -0.0, -1, 3, -7, 0x1p31, -0x1p31, INFINITY, -INFINITY, NAN};

static anekit_value *input(anekit_builder *b, const char *name, anekit_dtype dtype, int64_t rows,
                           int64_t columns)
{
    return trial_input(b, name, (anekit_type){dtype, 2, {rows, columns}});
}

/* Whole numbers in [-reach, reach), and in one place of `rarity` an extreme. */
static void fill(const cpu_trial *trial, size_t port, uint64_t seed, double reach, uint64_t rarity)
{
    ak_tensor tensor = trial_port(trial, port);
    for (size_t i = 0; i < ak_count(&tensor); i++) {
        bool is_extreme = rarity && ak_random_next(&seed) % rarity == 0;
        ak_set(&tensor, i,
               is_extreme ? extremes[ak_random_next(&seed) % AK_COUNT(extremes)]
                          : floor((2 * ak_random_uniform(&seed) - 1) * reach));
    }
}

/* Agreeing with `ref` shows nothing if `ref` did the work. */
static void finish(cpu_trial *trial, double tolerance, const char *label)
{
    for (size_t i = 0; i < ak_cpu_step_count(trial->executable); i++)
        if (ak_streq(ak_cpu_step(trial->executable, i).name, "eval"))
            fail_msg("%s ran the reference code", label);
    trial_compare(trial, tolerance, label);
    trial_end(trial);
}

static void check_sorting(void *device, uint64_t round)
{
    static const anekit_dtype dtypes[] = {ANEKIT_FP32, ANEKIT_INT32, ANEKIT_FP16, ANEKIT_INT8};
    static const int64_t kept[] = {1, 5, 48, 49, 200, 900};
    for (size_t i = 0; i < 2 * AK_COUNT(kept) + 2; i++) {
        anekit_builder *b = anekit_builder_create();
        bool is_down = (i / 2 + round) % 2;
        anekit_value *x =
            input(b, "x", dtypes[(i + round) % 4], is_down ? 900 : 3, is_down ? 3 : 900);
        anekit_arg args[] = {{"x", x},
                             {"axis", anekit_builder_int(b, is_down ? 0 : -1)},
                             {"ascending", anekit_builder_scalar(b, ANEKIT_BOOL, i % 2)},
                             {"k", anekit_builder_int(b, kept[i / 2 % AK_COUNT(kept)])}};
        bool is_whole = i >= 2 * AK_COUNT(kept);
        anekit_value *y =
            anekit_builder_op(b, is_whole ? "argsort" : "topk", args, is_whole ? 3 : 4);
        if (!is_whole)
            anekit_builder_output(b, "positions", y->op->results[1]);
        cpu_trial trial;
        trial_build(&trial, device, b, y);
        fill(&trial, 0, i, i % 3 ? 100 : 1e5, 30);
        finish(&trial, 0, "sorting");
    }
}

static void check_scans(void *device, uint64_t round)
{
    for (int i = 0; i < 16; i++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *y =
            ANEKIT_OP(b, "cumsum", {"x", input(b, "x", i & 1 ? ANEKIT_INT32 : ANEKIT_FP32, 5, 257)},
                      {"axis", anekit_builder_int(b, i >> 1 & 1)},
                      {"exclusive", anekit_builder_scalar(b, ANEKIT_BOOL, i >> 2 & 1)},
                      {"reverse", anekit_builder_scalar(b, ANEKIT_BOOL, i >> 3 & 1)});
        cpu_trial trial;
        trial_build(&trial, device, b, y);
        fill(&trial, 0, round, 1e6, 300);
        finish(&trial, 0, "cumsum");
    }
}

static void check_integers(void *device, uint64_t round)
{
    static const char *const ops[] = {"reduce_argmax",
                                      "reduce_argmin",
                                      "reduce_sum",
                                      "reduce_max",
                                      "reduce_min",
                                      "reduce_prod",
                                      "reduce_l1_norm",
                                      "reduce_sum_square",
                                      "abs",
                                      "sign",
                                      "square",
                                      "floor_div",
                                      "mod",
                                      "real_div",
                                      "mul"};
    for (size_t i = 0; i < 2 * AK_COUNT(ops); i++) {
        const size_t op = i / 2;
        const int64_t axis = (int64_t)i % 2;
        anekit_builder *b = anekit_builder_create();
        anekit_arg args[2] = {{"x", input(b, "x", ANEKIT_INT32, 23, 19)}};
        if (op < 8)
            args[1] = op < 2 ? (anekit_arg){"axis", anekit_builder_int(b, axis)}
                             : (anekit_arg){"axes", ANEKIT_INTS(b, axis)};
        else if (op > 10)
            args[1] = (anekit_arg){"y", input(b, "y", ANEKIT_INT32, 23, 19)};
        cpu_trial trial;
        trial_build(&trial, device, b, anekit_builder_op(b, ops[op], args, args[1].name ? 2 : 1));
        for (size_t port = 0; port < trial.input_count; port++)
            fill(&trial, port, round + i + port, port ? 9 : 1e3, op < 8 ? 20 : 2);
        finish(&trial, 0, ops[op]);
    }
}

static void check_scatters(void *device, uint64_t round)
{
    static const char *const modes[] = {"update", "add", "sub", "mul", "div", "max", "min"};
    for (size_t i = 0; i < 6 * AK_COUNT(modes); i++) {
        const anekit_dtype dtype = i % 2 ? ANEKIT_INT32 : ANEKIT_FP32;
        const size_t form = i / 2 % 3; /* elements of an axis, rows, and single points */
        anekit_builder *b = anekit_builder_create();
        anekit_value *data = input(b, "x", dtype, 4, 11);
        anekit_value *indices = input(b, "i", ANEKIT_INT32, 6, form ? (int64_t)form : 11);
        anekit_value *updates =
            trial_input(b, "u", (anekit_type){dtype, form == 2 ? 1 : 2, {6, 11}});
        cpu_trial trial;
        trial_build(&trial, device, b,
                    ANEKIT_OP(b, form ? "scatter_nd" : "scatter_along_axis", {"data", data},
                              {"indices", indices}, {"updates", updates},
                              {"mode", anekit_builder_string(b, modes[i / 6])}));
        for (size_t port = 0; port < 3; port++)
            fill(&trial, port, round + i + port, port == 1 ? 4 : 50, port == 1 ? 0 : 15);
        finish(&trial, 1e-6, modes[i / 6]);
    }
}

static void check_point_gathers(void *device, uint64_t round)
{
    for (int64_t i = 0; i < 4; i++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP16, 3, {5, 6, 7}});
        anekit_value *indices =
            trial_input(b, "i", (anekit_type){ANEKIT_INT16, 3, {5, 9, 1 + i % 2}});
        cpu_trial trial;
        trial_build(&trial, device, b,
                    ANEKIT_OP(b, "gather_nd", {"x", x}, {"indices", indices},
                              {"batch_dims", anekit_builder_int(b, i / 2)}));
        trial_fill(&trial, round);
        ak_tensor places = trial_port(&trial, 1);
        ak_set(&places, 3, 7);
        assert_int_equal(ak_cpu_backend.run(trial.executable, trial.ports, NULL), ANEKIT_ERROR_RUN);
        fill(&trial, 1, round, 5, 0);
        finish(&trial, 0, "gather_nd");
    }
}

static void check_warps(void *device, uint64_t round)
{
    static const char *const paddings[] = {"constant", "border", "reflection", "symmetric"};
    for (size_t i = 0; i < 5; i++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 4, {2, 3, 5, 6}}), *y;
        if (i == 4)
            y = ANEKIT_OP(b, "crop_resize", {"x", x}, {"boxes", input(b, "p", ANEKIT_FP32, 2, 4)},
                          {"target_height", anekit_builder_int(b, 7)},
                          {"spatial_scale", anekit_builder_scalar(b, ANEKIT_FP32, 6)});
        else
            y = ANEKIT_OP(
                b, "resample", {"x", x},
                {"coordinates", trial_input(b, "p", (anekit_type){ANEKIT_FP32, 4, {2, 20, 30, 2}})},
                {"sampling_mode",
                 anekit_builder_string(b, (i + round) % 3 ? "bilinear" : "nearest")},
                {"padding_mode", anekit_builder_string(b, paddings[i])},
                {"padding_value", anekit_builder_scalar(b, ANEKIT_FP32, 3)},
                {"coordinates_mode", anekit_builder_string(b, "normalized_zero_to_one")},
                {"align_corners", anekit_builder_scalar(b, ANEKIT_BOOL, round % 2)});
        cpu_trial trial;
        trial_build(&trial, device, b, y);
        trial_fill(&trial, round);
        finish(&trial, 1e-6, "warp");
    }
}

/* Pools of 2 channels run along the rows, and those of 70 across the channels. */
static void check_windows(void *device, uint64_t seed)
{
    static const char *const ops[] = {"max_pool", "avg_pool", "l2_pool", "local_response_norm"};
    for (size_t i = 0; i < 24; i++) {
        int64_t pick[7];
        for (size_t j = 0; j < AK_COUNT(pick); j++)
            pick[j] = (int64_t)(ak_random_next(&seed) % 2);
        anekit_builder *b = anekit_builder_create();
        anekit_type type = {ANEKIT_FP32, 4, {2, i < 4 ? 70 : 2, i < 4 ? 3 : 7, i < 4 ? 5 : 41}};
        anekit_arg args[] = {
            {"x", trial_input(b, "x", type)},
            {"kernel_sizes", ANEKIT_INTS(b, 2 + pick[0], 3 + 2 * pick[1])},
            {"strides", ANEKIT_INTS(b, 1 + pick[2], 1 + pick[3])},
            {"pad_type", anekit_builder_string(b, "custom")},
            {"pad", ANEKIT_INTS(b, pick[4], pick[4], 1, 1)},
            {"ceil_mode", anekit_builder_scalar(b, ANEKIT_BOOL, i % 4 < 2 && pick[5])},
            {"exclude_padding_from_average",
             anekit_builder_scalar(b, ANEKIT_BOOL, (double)pick[6])}};
        if (i % 4 == 3) {
            args[1] = (anekit_arg){"size", anekit_builder_int(b, 4 + pick[0])};
            args[2] = (anekit_arg){"alpha", anekit_builder_scalar(b, ANEKIT_FP32, 2)};
        }
        cpu_trial trial;
        trial_build(&trial, device, b,
                    anekit_builder_op(b, ops[i % 4], args, (size_t[]){6, 7, 5, 3}[i % 4]));
        trial_fill(&trial, seed);
        finish(&trial, 1e-6, ops[i % 4]);
    }
}

static void check_integer_weights(void *device, uint64_t round)
{
    int32_t levels[2 * 9 * 3];
    for (size_t i = 0; i < AK_COUNT(levels); i++)
        levels[i] = (int32_t)(i * i % 7) - 3;
    for (int convolves = 0; convolves < 2; convolves++) {
        anekit_builder *b = anekit_builder_create();
        anekit_value *x = trial_input(b, "x", (anekit_type){ANEKIT_FP32, 3, {2, 3, 9}});
        anekit_value *w =
            convolves ? trial_input(b, "w", (anekit_type){ANEKIT_UINT8, 3, {2, 3, 3}})
                      : anekit_builder_constant(b, "w", &(anekit_type){ANEKIT_INT32, 3, {2, 9, 3}},
                                                levels);
        cpu_trial trial;
        trial_build(&trial, device, b,
                    convolves
                        ? ANEKIT_OP(b, "conv_quantized", {"x", x}, {"weight", w},
                                    {"quantization_type", anekit_builder_string(b, "linear")},
                                    {"quant_scale", anekit_builder_scalar(b, ANEKIT_FP32, 0.25)},
                                    {"quant_bias", anekit_builder_scalar(b, ANEKIT_FP32, -1)})
                        : ANEKIT_OP(b, "matmul", {"x", x}, {"y", w}));
        trial_fill(&trial, round);
        if (convolves)
            fill(&trial, 1, round, 9, 0);
        finish(&trial, 1e-5, "integer weights");
    }
}

static void agrees_everywhere(void **state)
{
    on_every_cpu(*(void (**)(void *, uint64_t)) * state);
}

int main(void)
{
    static void (*checks[])(void *, uint64_t) = {
        check_sorting,       check_scans, check_integers, check_scatters,
        check_point_gathers, check_warps, check_windows,  check_integer_weights};
    const struct CMUnitTest tests[] = {
        {"sorting", agrees_everywhere, .initial_state = &checks[0]},
        {"scans", agrees_everywhere, .initial_state = &checks[1]},
        {"integers", agrees_everywhere, .initial_state = &checks[2]},
        {"scatters", agrees_everywhere, .initial_state = &checks[3]},
        {"gathers of points", agrees_everywhere, .initial_state = &checks[4]},
        {"warps", agrees_everywhere, .initial_state = &checks[5]},
        {"windows", agrees_everywhere, .initial_state = &checks[6]},
        {"integer weights", agrees_everywhere, .initial_state = &checks[7]},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
