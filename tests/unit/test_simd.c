/* The vector functions against libm in double precision, and the choice of instruction set. */
#include "base/common.h"
#include "base/fp16.h"
#include "base/random.h"
#include "support/vector_probe.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define SAMPLES 20001
#define TOLERANCE (5 * FLT_EPSILON)

static const vector_probe *const probes[AK_ISA_COUNT] = AK_ISA_TABLES(vector_probe);
static float inputs[SAMPLES];
static float outputs[SAMPLES];

/* Edges, then in turn any bit pattern, the range of exp, and the range where activations bend. */
static int make_inputs(void **state)
{
    (void)state;
    static const float edges[] = {0,     INFINITY, NAN,   FLT_MAX, FLT_MIN,    1e-44F,
                                  1,     0.5F,     2.5F,  0.625F,  88.72F,     88.73F,
                                  87.3F, 104,      65504, 65520,   1.00390625F};
    uint64_t seed = 1;
    for (size_t i = 0; i < SAMPLES; i++) {
        if (i < 2 * AK_COUNT(edges))
            inputs[i] = i % 2 ? -edges[i / 2] : edges[i / 2];
        else if (i % 3 == 0)
            inputs[i] = ak_float_from_bits((uint32_t)ak_random_next(&seed));
        else
            inputs[i] = (float)((2 * ak_random_uniform(&seed) - 1) * (i % 3 == 1 ? 100 : 5));
    }
    return 0;
}

static bool is_same(float a, float b)
{
    return a == b || (isnan(a) && isnan(b));
}

#define DEFINE(name, value, floor)                                                                 \
    static double exact_##name(double x)                                                           \
    {                                                                                              \
        return value;                                                                              \
    }
PROBE_FUNCTIONS(DEFINE)

static void functions_are_accurate(void **state)
{
    (void)state;
#define LIST(name, value, floor) {#name, exact_##name, floor},
    static const struct {
        const char *name;
        double (*exact)(double);
        double floor;
    } functions[] = {PROBE_FUNCTIONS(LIST)};
    for (ak_isa isa = 0; isa < AK_ISA_COUNT; isa++) {
        for (size_t f = 0; probes[isa] && ak_isa_supported(isa) && f < AK_COUNT(functions); f++) {
            probes[isa]->apply(f, inputs, outputs, SAMPLES);
            for (size_t i = 0; i < SAMPLES; i++) {
                double exact = functions[f].exact(inputs[i]);
                double error = fabs(outputs[i] - exact) / fmax(fabs(exact), functions[f].floor);
                if (!is_same(outputs[i], (float)exact) && !(error <= TOLERANCE))
                    fail_msg("%s %s(%.9g) is %.9g, not %.9g", ak_isa_name(isa), functions[f].name,
                             inputs[i], outputs[i], exact);
            }
        }
    }
}

static void narrowing_rounds_to_nearest_even(void **state)
{
    (void)state;
    for (ak_isa isa = 0; isa < AK_ISA_COUNT; isa++) {
        for (int bf16 = 0; probes[isa] && ak_isa_supported(isa) && bf16 < 2; bf16++) {
            probes[isa]->narrow(bf16, inputs, outputs, SAMPLES);
            for (size_t i = 0; i < SAMPLES; i++)
                assert_true(
                    is_same(outputs[i], bf16 ? ak_bf16_to_float(ak_bf16_from_float(inputs[i]))
                                             : ak_fp16_to_float(ak_fp16_from_float(inputs[i]))));
        }
    }
}

static void the_environment_forces_an_instruction_set(void **state)
{
    (void)state;
    ak_isa chosen = AK_ISA_COUNT;
    ak_isa best = AK_ISA_SCALAR;
    for (ak_isa isa = 0; isa < AK_ISA_COUNT; isa++) {
        setenv("ANEKIT_ISA", ak_isa_name(isa), 1);
        anekit_status status = ak_isa_select(&chosen, NULL);
        assert_int_equal(status, ak_isa_supported(isa) ? ANEKIT_OK : ANEKIT_ERROR_UNSUPPORTED);
        if (status == ANEKIT_OK)
            best = isa;
        assert_true(status != ANEKIT_OK || chosen == isa);
    }
    setenv("ANEKIT_ISA", "sse9", 1);
    assert_int_equal(ak_isa_select(&chosen, NULL), ANEKIT_ERROR_ARGUMENT);
    unsetenv("ANEKIT_ISA");
    assert_int_equal(ak_isa_select(&chosen, NULL), ANEKIT_OK);
    assert_int_equal(chosen, best);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_accurate),
        cmocka_unit_test(narrowing_rounds_to_nearest_even),
        cmocka_unit_test(the_environment_forces_an_instruction_set),
    };
    return cmocka_run_group_tests(tests, make_inputs, NULL);
}
