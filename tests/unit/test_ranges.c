/* Bounds must hold what a run gives, and measurements must be what the samples gave. */
#include "base/random.h"
#include "chip/check.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SIDE 4
#define STEPS 10

static const anekit_type square = {ANEKIT_FP32, 2, {SIDE, SIDE}};

static anekit_value *number(anekit_builder *b, double value)
{
    return anekit_builder_scalar(b, ANEKIT_FP32, value);
}

static void fill(uint64_t *seed, float *data, double size)
{
    for (int i = 0; i < SIDE * SIDE; i++)
        data[i] = (float)(size * (2 * ak_random_uniform(seed) - 1));
}

static anekit_value *random_op(anekit_builder *b, uint64_t *seed, anekit_value *x, anekit_value *y)
{
    static const char *const unary[] = {"abs",        "relu",     "sigmoid",  "tanh",  "silu",
                                        "gelu",       "sin",      "cos",      "floor", "sign",
                                        "square",     "softplus", "softsign", "erf",   "softmax",
                                        "layer_norm", "cumsum",   "atan"};
    static const char *const binary[] = {"add", "sub", "mul", "maximum", "minimum", "matmul"};
    static const char *const reductions[] = {"reduce_max", "reduce_mean", "reduce_sum",
                                             "reduce_l2_norm", "reduce_log_sum_exp"};
    float data[SIDE * SIDE];
    uint64_t pick = ak_random_next(seed) >> 8;
    fill(seed, data, 2);
    anekit_value *weight = anekit_builder_constant(b, NULL, &square, data);
    switch (ak_random_next(seed) % 8) {
    case 0:
        return ANEKIT_OP(b, binary[pick % AK_COUNT(binary)], {"x", x}, {"y", y});
    case 1:
        return ANEKIT_OP(b, binary[pick % AK_COUNT(binary)], {"x", x}, {"y", weight});
    case 2:
        return ANEKIT_OP(b, "matmul", {"x", pick & 1 ? weight : x}, {"y", pick & 1 ? x : weight},
                         {"transpose_x", anekit_builder_bool(b, pick & 2)},
                         {"transpose_y", anekit_builder_bool(b, pick & 4)});
    case 3:
        y = ANEKIT_OP(b, reductions[pick % AK_COUNT(reductions)], {"x", x},
                      {"axes", ANEKIT_INTS(b, 1)}, {"keep_dims", anekit_builder_bool(b, true)});
        return ANEKIT_OP(b, "sub", {"x", x}, {"y", y});
    case 4:
        return ANEKIT_OP(b, "leaky_relu", {"x", x}, {"alpha", number(b, data[0])});
    default:
        return ANEKIT_OP(b, unary[pick % AK_COUNT(unary)], {"x", x});
    }
}

static const ak_func *finish(anekit_builder *b, anekit_value *result, anekit_module **module)
{
    anekit_builder_output(b, "y", result);
    anekit_diags *diags = anekit_diags_create();
    if (anekit_builder_finish(b, module, diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
    anekit_diags_destroy(diags);
    anekit_builder_destroy(b);
    return (*module)->funcs[0];
}

static void assert_within_bound(ak_ranges *ranges, const ak_op *op)
{
    ak_range bound = ak_ranges_bound(ranges, op->results[0]);
    ak_range seen = ak_ranges_get(ranges, op->results[0]);
    double rounding = 1e-5 * (ak_range_magnitude(&bound) + 1); /* the run is in fp32 */
    if (seen.least < bound.least - rounding || seen.greatest > bound.greatest + rounding ||
        seen.peak_sum > bound.peak_sum * (1 + 1e-5) + rounding)
        fail_msg("%s gave [%g, %g] with the peak %g, beyond [%g, %g] and %g", op->def->name,
                 seen.least, seen.greatest, seen.peak_sum, bound.least, bound.greatest,
                 bound.peak_sum);
}

static void bounds_hold_on_random_programs(void **state)
{
    (void)state;
    size_t closed = 0;
    for (uint64_t program = 0; program < 400; program++) {
        uint64_t seed = program;
        anekit_builder *b = anekit_builder_create();
        anekit_value *values[STEPS] = {ANEKIT_OP(b, "clip",
                                                 {"x", anekit_builder_input(b, "x", &square)},
                                                 {"alpha", number(b, -3)}, {"beta", number(b, 2)})};
        for (size_t i = 1; i < STEPS; i++)
            values[i] = random_op(b, &seed, values[i - 1], values[ak_random_next(&seed) % i]);
        anekit_module *module;
        const ak_func *func = finish(b, values[STEPS - 1], &module);
        ak_ranges *ranges;
        assert_int_equal(ak_ranges_create(func, &ranges, NULL), ANEKIT_OK);
        for (int sample = 0; sample < 8; sample++) {
            float data[SIDE * SIDE];
            fill(&seed, data, 1 << sample);
            ak_tensor input = {square, .data = data};
            assert_int_equal(ak_ranges_measure(ranges, &input, NULL), ANEKIT_OK);
        }
        for (size_t i = 0; i < func->body->op_count; i++)
            assert_within_bound(ranges, func->body->ops[i]);
        ak_range last = ak_ranges_bound(ranges, func->body->results[0]);
        closed += !ak_range_is_open(&last);
        ak_ranges_destroy(ranges);
        anekit_module_destroy(module);
    }
    assert_true(closed > 390); /* knowing nothing would pass the rest */
}

static void a_running_sum_is_measured_midway(void **state)
{
    (void)state;
    const anekit_type type = {ANEKIT_FP32, 3, {1, 2, 2}};
    float weights[] = {100, 100, -100, -99}, samples[][4] = {{200, 200, 200, 200}, {1, 1, 1, 4}};
    anekit_builder *b = anekit_builder_create();
    anekit_value *y = ANEKIT_OP(b, "conv", {"x", anekit_builder_input(b, "x", &type)},
                                {"weight", anekit_builder_constant(b, NULL, &type, weights)});
    anekit_module *module;
    const ak_func *func = finish(b, y, &module);
    ak_ranges *ranges;
    assert_int_equal(ak_ranges_create(func, &ranges, NULL), ANEKIT_OK);
    for (size_t i = 0; i < AK_COUNT(samples); i++)
        assert_int_equal(ak_ranges_measure(ranges, &(ak_tensor){type, .data = samples[i]}, NULL),
                         ANEKIT_OK);
    ak_range range = ak_ranges_get(ranges, func->body->results[0]);
    assert_int_equal(range.certainty, AK_RANGE_MEASURED);
    assert_true(range.least == -296 && range.greatest == 200 && range.peak_sum == 40000);
    assert_true(fabs(range.rms - sqrt((296 * 296 + 200 * 200) / 2.0)) < 1e-9);
    ak_ranges_destroy(ranges);
    anekit_module_destroy(module);
}

static void only_an_error_refuses_a_program(void **state)
{
    (void)state;
    const anekit_type type = {ANEKIT_FP16, 1, {8}};
    anekit_builder *b = anekit_builder_create();
    anekit_value *y = ANEKIT_OP(b, "sin", {"x", anekit_builder_input(b, "x", &type)});
    anekit_module *module;
    const ak_func *func = finish(b, y, &module);
    const ak_op *sine = func->body->ops[0];
    for (int generation = 0; generation < AK_GENERATION_COUNT; generation++) {
        ak_target target = {ak_chip_of((ak_generation)generation)};
        bool lacks_sine = generation < AK_M3;
        ak_findings findings;
        assert_int_equal(ak_check(func, NULL, target, &findings, NULL), ANEKIT_OK);
        assert_int_equal(ak_findings_refusal(&findings, sine) != NULL, lacks_sine);
        assert_int_equal(ak_check_require(func, target, NULL),
                         lacks_sine ? ANEKIT_ERROR_UNSUPPORTED : ANEKIT_OK);
        ak_findings_free(&findings);
    }
    anekit_module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounds_hold_on_random_programs),
        cmocka_unit_test(a_running_sum_is_measured_midway),
        cmocka_unit_test(only_an_error_refuses_a_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
