/* The engine's host loops on each instruction set, against their formulas in double precision. */
#include "base/random.h"
#include "ir/tensor.h"
#include "support/mil_text.h"
#include "train/engine/kernels.h"

#include <math.h>

/* Whole blocks, whole vectors and a tail at every width. One more element must stay as it is. */
#define COUNT 87

static void fill(float *values, uint64_t seed, double least)
{
    for (size_t i = 0; i <= COUNT; i++)
        values[i] = (float)(least + (1 - least) * ak_random_uniform(&seed));
}

static void check_adam(const ak_engine_kernels *kernels)
{
    float before[4][COUNT + 1], after[4][COUNT + 1]; /* weights, gradients and the two moments */
    for (size_t i = 0; i < 4; i++)
        fill(before[i], i, i == 3 ? 0 : -1);
    memcpy(after, before, sizeof after);
    kernels->adam(&(ak_adam_factors){0.5F, 0.75F, 0.25F, 2}, after[0], after[1], after[2], after[3],
                  COUNT);
    double squares = 0;
    for (size_t i = 0; i < COUNT; i++) {
        double g = 0.5 * before[1][i], m = 0.9 * before[2][i] + 0.1 * g;
        double v = 0.95 * before[3][i] + 0.05 * g * g;
        assert_float_equal(after[0][i], (0.75 * before[0][i] - m / (8 * sqrt(v) + 4e-8)), 1e-5);
        assert_float_equal(after[2][i], m, 1e-6);
        assert_float_equal(after[3][i], v, 1e-6);
        squares += 4 * g * g;
    }
    assert_float_equal(kernels->sum_squares(before[1], COUNT), squares, 1e-4);
    for (size_t i = 0; i < 4; i++)
        assert_true(after[i][COUNT] == before[i][COUNT]);
}

static void check_conversions(const ak_engine_kernels *kernels, anekit_dtype dtype)
{
    float values[COUNT + 1], sums[COUNT + 1], stored[COUNT + 1] = {0}, rounded;
    fill(values, 5, -1);
    values[COUNT - 1] = -3;
    memcpy(sums, values, sizeof sums);
    kernels->narrow(dtype, stored, values, COUNT, 4);
    kernels->widen(sums, dtype, stored, COUNT, 0.5F, true);
    for (size_t i = 0; i < COUNT; i++) {
        ak_store(dtype, &rounded, 0, 4 * values[i]);
        assert_true(ak_load(dtype, stored, i) == ak_load(dtype, &rounded, 0));
        assert_float_equal(sums[i], (values[i] + 0.5 * ak_load(dtype, stored, i)), 1e-6);
    }
    assert_true(ak_load(dtype, stored, COUNT) == 0 && sums[COUNT] == values[COUNT]);
    assert_true(kernels->peak(dtype, stored, COUNT) == 12);
    ak_store(dtype, stored, 1, NAN);
    assert_true(isinf(kernels->peak(dtype, stored, COUNT)));
}

static void kernels_follow_their_formulas(void **state)
{
    (void)state;
    static const ak_engine_kernels *const tables[AK_ISA_COUNT] = AK_ISA_TABLES(ak_engine_kernels);
    for (int isa = 0; isa < AK_ISA_COUNT; isa++) {
        if (!ak_isa_supported((ak_isa)isa))
            continue;
        check_adam(tables[isa]);
        check_conversions(tables[isa], ANEKIT_FP32);
        check_conversions(tables[isa], ANEKIT_FP16);
        check_conversions(tables[isa], ANEKIT_BF16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_follow_their_formulas)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
