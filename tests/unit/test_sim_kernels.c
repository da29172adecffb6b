/* The simulator's vector kernels against the plain integer arithmetic, bit for bit. */
#include "backend/sim/kernels.h"
#include "base/common.h"
#include "base/fp16.h"
#include "base/random.h"
#include "support/mil_text.h"

#include <math.h>

enum {
    MAX_DEPTH = 200,
    MAX_COLUMNS = 40,
    PANELS = 4, /* one of rows, three of columns */
    HALF_VALUES = 65536,
};

static const uint16_t specials[] = {0,      0x8000, 1,      0x8001, 0x3ff,  0x400, 0x3c00,
                                    0x7bff, 0xfbff, 0x7c00, 0xfc00, 0x7e00, 0xfc01};

static size_t pick(uint64_t *seed, size_t count)
{
    return (size_t)(ak_random_next(seed) % count);
}

/* How one operand's values are drawn. */
typedef struct style {
    int exponent, spread;
    uint16_t kept_bits; /* few digits make ties common */
    size_t special_one_in;
} style;

static style pick_style(uint64_t *seed, int exponent)
{
    static const uint16_t kept[] = {0xffff, 0xffff, 0xff00, 0xfc00, 0x7fff};
    static const size_t rarities[] = {0, 0, 0, 0, 0, 2000, 100};
    return (style){exponent, 1 + (int)pick(seed, pick(seed, 4) ? 4 : 20),
                   kept[pick(seed, AK_COUNT(kept))], rarities[pick(seed, AK_COUNT(rarities))]};
}

static uint16_t draw(uint64_t *seed, const style *how)
{
    if (how->special_one_in && pick(seed, how->special_one_in) == 0)
        return specials[pick(seed, AK_COUNT(specials))];
    int field = how->exponent + 15 - (int)pick(seed, (size_t)how->spread);
    unsigned bits = (unsigned)AK_MAX(AK_MIN(field, 30), 0) << 10 | (ak_random_next(seed) & 0x83ffU);
    return pick(seed, 16) ? (uint16_t)(bits & how->kept_bits) : 0;
}

static void fill(uint64_t *seed, uint16_t *values, size_t count, int exponent)
{
    style how = pick_style(seed, exponent);
    for (size_t i = 0; i < count; i++)
        values[i] = draw(seed, &how);
}

/* Gives the number of finite results that are not zero. */
static size_t compare_block(uint16_t *values, ak_mac_block block)
{
    float norms[PANELS * MAX_DEPTH] = {0};
    uint16_t expected[AK_PANEL_LINES * MAX_COLUMNS] = {0};
    block.rows = (ak_panels){values, norms};
    block.columns = ak_panels_at(block.rows, block.depth, 1);
    block.out = expected;
    ak_mac_block_plain(&block);
    for (int isa = AK_ISA_SCALAR + 1; isa < AK_ISA_COUNT; isa++) {
        if (!ak_isa_supported((ak_isa)isa))
            continue;
        const ak_sim_kernels *kernels = ak_sim_kernels_for((ak_isa)isa);
        uint16_t found[AK_COUNT(expected)] = {0};
        block.out = found;
        for (size_t p = 0; p < PANELS; p++)
            kernels->measure(ak_panels_at(block.rows, block.depth, p), block.depth);
        kernels->multiply(&block);
        assert_memory_equal(found, expected, sizeof found);
    }
    size_t ordinary = 0;
    for (size_t i = 0; i < AK_COUNT(expected); i++)
        ordinary += expected[i] != 0 && (expected[i] & 0x7fffU) != AK_HALF_INFINITY;
    return ordinary;
}

static void test_products_of_every_scale(void **state)
{
    (void)state;
    static uint16_t values[PANELS * MAX_DEPTH * AK_PANEL_LINES];
    uint16_t bias[MAX_COLUMNS];
    uint64_t seed = 1;
    size_t ordinary = 0, total = 0;
    for (int round = 0; round < 1200; round++) {
        ak_mac_block block = {.row_count = 1 + pick(&seed, AK_PANEL_LINES),
                              .column_count = 1 + pick(&seed, MAX_COLUMNS),
                              .depth = 1 + pick(&seed, round % 3 ? MAX_DEPTH : 4)};
        int product = round % 41 - 22, x = AK_MAX(-15, product - 15);
        x += (int)pick(&seed, (size_t)(AK_MIN(15, product + 15) - x + 1));
        size_t panel = block.depth * AK_PANEL_LINES;
        fill(&seed, values, panel, x);
        fill(&seed, values + panel, (PANELS - 1) * panel, product - x);
        fill(&seed, bias, MAX_COLUMNS, (int)pick(&seed, 31) - 15);
        size_t biased = pick(&seed, 4);
        block.row_bias = biased == 0 ? bias : NULL;
        block.column_bias = biased == 1 ? bias : NULL;
        block.row_stride = round % 2 ? 1 : MAX_COLUMNS;
        block.column_stride = round % 2 ? AK_PANEL_LINES : 1;
        ordinary += compare_block(values, block);
        total += block.row_count * block.column_count;
    }
    assert_true(ordinary > total / 2);
}

typedef struct worked_sum {
    double x[4], y[4], bias, expected;
} worked_sum;

static const worked_sum worked_sums[] = {
    /* The exponents' sum decides, not the product. */
    {{0x1.fp-8}, {0x1.fp-9}, 0, 0},
    {{0x1p-8}, {0x1p-8}, 0, 0x1p-16},
    {{0x1p-15}, {0x1p-2}, 0, 0x1p-16},
    {{0x1.fp-15}, {0x1.fp-3}, 0, 0},
    /* Ties go away from zero, in a product and in the result. */
    {{0x2.8p-8}, {0x1p-8}, 0, 0x3p-16},
    {{0x2.8p-8}, {-0x1p-8}, 0, -0x3p-16},
    {{2048, 1}, {-1, -1}, 0, -2050},
    /* Just short of a tie, by less than fp32 can tell. */
    {{2048, 1, 0x1p-8}, {1, 1, -0x1p-8}, 0, 2048},
    {{2048, 1}, {1, 1}, -0x1p-24, 2048},
    /* The limit, to the last unit, midway and in both directions. */
    {{-0x1p-8, 32768, -32768}, {0x1p-8, 1, 1}, 0, -0x1p-16},
    {{-0x1p-8, 32768, 0x1p-8, -32768}, {0x1p-8, 1, 0x1p-8, 1}, 0, INFINITY},
    {{0x1p-8, -32768, 32768}, {0x1p-8, 1, 1}, 0, 0x1p-16},
    {{-32768, 60000, 60000}, {1, 1, 1}, 0, -INFINITY},
    {{-20000, 40000}, {1, 1}, 0, 20000},
    {{30000}, {1}, 30000, 60000},
    {{30000}, {1}, 60000, INFINITY},
    {{INFINITY, 0, 3}, {0, NAN, 1}, 0, 3},
    {{NAN}, {-0x1p-24}, 0, -INFINITY},
    {{-1}, {0}, -0.0, 0},
};

static void test_worked_sums(void **state)
{
    (void)state;
    for (size_t i = 0; i < AK_COUNT(worked_sums); i++) {
        const worked_sum *sum = &worked_sums[i];
        uint16_t values[PANELS * 4 * AK_PANEL_LINES] = {0}, bias = ak_fp16_from_double(sum->bias);
        ak_accumulator accumulator = {0};
        for (size_t k = 0; k < 4; k++) {
            uint16_t x = values[k * AK_PANEL_LINES] = ak_fp16_from_double(sum->x[k]);
            uint16_t y = values[(4 + k) * AK_PANEL_LINES] = ak_fp16_from_double(sum->y[k]);
            ak_mac_add(&accumulator, x, y);
        }
        assert_int_equal(ak_mac_result(&accumulator, bias), ak_fp16_from_double(sum->expected));
        compare_block(
            values,
            (ak_mac_block){.row_count = 1, .column_count = 1, .depth = 4, .row_bias = &bias});
    }
}

/* A sum that creeps up to the limit changes from one way of adding to the next. */
static void test_a_sum_that_saturates_late(void **state)
{
    (void)state;
    static uint16_t values[PANELS * MAX_DEPTH * AK_PANEL_LINES];
    for (size_t i = 0; i < AK_COUNT(values); i++) {
        size_t k = i / AK_PANEL_LINES, line = i % AK_PANEL_LINES;
        double x = k == 0 ? 32768 - 16 * (double)(line + 1) : k < 150 ? 0.49 : -0.49;
        values[i] = ak_fp16_from_double(k < MAX_DEPTH ? x : line % 2 ? 1 : -1);
    }
    ak_mac_block block = {.row_count = 16,
                          .column_count = 16,
                          .depth = MAX_DEPTH,
                          .row_stride = 16,
                          .column_stride = 1};
    /* The sums peak 73 above their first terms, so the four rows that begin highest saturate. */
    assert_int_equal(compare_block(values, block), 12 * 16);
}

static uint16_t operate(ak_sim_operator kind, uint16_t a, uint16_t b)
{
    double x = ak_fp16_to_float(ak_half_enter(a)), y = ak_fp16_to_float(ak_half_enter(b));
    double results[] = {x + y, x - y, x * y, x / y, fmax(x, y), fmin(x, y)};
    return ak_half_leave(ak_fp16_from_double(results[kind]));
}

static void check_binary(const ak_sim_kernels *kernels, const uint16_t *x, const uint16_t *y)
{
    static uint16_t out[HALF_VALUES];
    for (int kind = 0; kind < AK_SIM_OPERATOR_COUNT; kind++) {
        kernels->binary((ak_sim_operator)kind, out, x, 1, y, 1, HALF_VALUES - 3);
        for (size_t i = 0; i < HALF_VALUES - 3; i++)
            assert_int_equal(out[i], operate((ak_sim_operator)kind, x[i], y[i]));
        for (size_t s = 0; s < AK_COUNT(specials); s++) {
            kernels->binary((ak_sim_operator)kind, out, specials + s, 0, specials, 1,
                            AK_COUNT(specials));
            for (size_t i = 0; i < AK_COUNT(specials); i++)
                assert_int_equal(out[i], operate((ak_sim_operator)kind, specials[s], specials[i]));
        }
    }
}

static void check_conversions(const ak_sim_kernels *kernels, const uint16_t *x)
{
    static uint16_t out[HALF_VALUES];
    static double wide[HALF_VALUES];
    kernels->copy(out, x, HALF_VALUES);
    kernels->widen(wide, x, HALF_VALUES);
    for (size_t i = 0; i < HALF_VALUES; i++) {
        assert_int_equal(out[i], ak_half_enter(x[i]));
        assert_int_equal(ak_fp16_from_double(wide[i]), out[i]);
        /* On a tie, or the least step to either side of it. */
        double tie = ((double)ak_fp16_to_float(x[i]) + ak_fp16_to_float((uint16_t)(i + 1))) / 2;
        wide[i] = i % 3 ? nextafter(tie, i % 3 == 1 ? INFINITY : -INFINITY) : tie;
    }
    kernels->narrow(out, wide, HALF_VALUES);
    for (size_t i = 0; i < HALF_VALUES; i++)
        assert_int_equal(out[i], ak_half_leave(ak_fp16_from_double(wide[i])));
}

static void test_elementwise_kernels(void **state)
{
    (void)state;
    static uint16_t x[HALF_VALUES], y[HALF_VALUES];
    uint64_t seed = 2;
    for (size_t i = 0; i < HALF_VALUES; i++) {
        x[i] = (uint16_t)i;
        y[i] = (uint16_t)ak_random_next(&seed);
    }
    for (int isa = 0; isa < AK_ISA_COUNT; isa++) {
        if (!ak_isa_supported((ak_isa)isa))
            continue;
        check_binary(ak_sim_kernels_for((ak_isa)isa), x, y);
        check_conversions(ak_sim_kernels_for((ak_isa)isa), x);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_worked_sums),
        cmocka_unit_test(test_products_of_every_scale),
        cmocka_unit_test(test_a_sum_that_saturates_late),
        cmocka_unit_test(test_elementwise_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
