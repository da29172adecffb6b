#include "support/mil_text.h"

#include "base/fp16.h"
#include "base/random.h"
#include "formats/mil_number.h"

#include <math.h>
#include <stdlib.h>

static uint64_t bits_of(const char *text, anekit_dtype dtype)
{
    uint64_t bits = 0;
    if (!ak_mil_number_parse(text, strlen(text), dtype, &bits, 0))
        fail_msg("%s was refused", text);
    return bits;
}

static void assert_refused(const char *text, anekit_dtype dtype)
{
    uint64_t bits = 0;
    if (ak_mil_number_parse(text, strlen(text), dtype, &bits, 0))
        fail_msg("%s was accepted", text);
}

static void assert_round_trip(anekit_dtype dtype, uint64_t bits)
{
    ak_text text = {0};
    ak_mil_number_print(&text, dtype, &bits, 0);
    if (!isnan(ak_load(dtype, &bits, 0)))
        assert_int_equal(bits_of(text.data, dtype), bits);
    ak_text_free(&text);
}

static void floats_come_back_exactly(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (uint64_t bits = 0; bits <= 0xffff; bits++) {
        assert_round_trip(ANEKIT_FP16, bits);
        assert_round_trip(ANEKIT_BF16, bits);
        assert_round_trip(ANEKIT_FP32, (uint32_t)ak_random_next(&random));
        assert_round_trip(ANEKIT_FP64, ak_random_next(&random));
    }
    assert_round_trip(ANEKIT_FP64, 1);
}

static void floats_print_in_the_shortest_form(void **state)
{
    (void)state;
    const uint16_t halves[] = {0, 0x8000, 1, 0x3200, 0x3c01, 0x7bff, 0xfc00, 0x7e00};
    ak_text text = {0};
    for (size_t i = 0; i < AK_COUNT(halves); i++) {
        ak_mil_number_print(&text, ANEKIT_FP16, halves, i);
        ak_text_puts(&text, " ");
    }
    assert_string_equal(text.data,
                        "0x0p+0 -0x0p+0 0x1p-24 0x1.8p-3 0x1.004p+0 0x1.ffcp+15 -inf nan ");
    ak_text_free(&text);
}

static void decimals_agree_with_the_c_library(void **state)
{
    (void)state;
    uint64_t random = 2;
    for (int i = 0; i < 20000; i++) {
        char text[80];
        double value = ldexp(ak_random_uniform(&random) - 0.5, i % 300 - 160);
        (void)snprintf(text, sizeof text, i % 2 ? "%.*e" : "%.*f", i % 25, value);
        assert_int_equal(bits_of(text, ANEKIT_FP32), ak_float_bits(strtof(text, NULL)));
    }
}

/* 1.00048828125 lies halfway between the fp16 values 0x3c00 and 0x3c01. */
static void decimals_are_rounded_once(void **state)
{
    (void)state;
    assert_int_equal(bits_of("1.00048828125", ANEKIT_FP16), 0x3c00);
    assert_int_equal(bits_of("1.000488281250000000000000001", ANEKIT_FP16), 0x3c01);
    assert_int_equal(bits_of("1.001464843749999999999999999", ANEKIT_FP16), 0x3c01);
    assert_int_equal(bits_of("0x1.00200000000000000001p+0", ANEKIT_FP16), 0x3c01);
    char text[3000];
    (void)snprintf(text, sizeof text, "1.00048828125%02000d", 1);
    assert_int_equal(bits_of(text, ANEKIT_FP16), 0x3c01);
    assert_int_equal(bits_of("65519.99", ANEKIT_FP16), 0x7bff);
    assert_int_equal(bits_of("1e99999999999999999999", ANEKIT_FP16), 0x7c00);
    assert_int_equal(bits_of("-1e-99999999999999999999", ANEKIT_FP16), 0x8000);
}

static void integers_keep_to_their_range(void **state)
{
    (void)state;
    assert_int_equal(bits_of("-128", ANEKIT_INT8), 0x80);
    assert_int_equal(bits_of("-8", ANEKIT_INT4), 8);
    assert_int_equal(bits_of("18446744073709551615", ANEKIT_UINT64), UINT64_MAX);
    assert_int_equal(bits_of("-9223372036854775808", ANEKIT_INT64), (uint64_t)1 << 63);
    assert_refused("128", ANEKIT_INT8);
    assert_refused("8", ANEKIT_UINT3);
    assert_refused("-1", ANEKIT_UINT32);
    assert_refused("18446744073709551616", ANEKIT_UINT64);
    assert_refused("1.5", ANEKIT_INT32);
    const char *const broken[] = {"", "-", ".", "0x", "1e", "1.2.3", "0x1p", "--1", "1f", "true"};
    for (size_t i = 0; i < AK_COUNT(broken); i++) {
        assert_refused(broken[i], ANEKIT_FP32);
        assert_refused(broken[i], ANEKIT_INT32);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_come_back_exactly),
        cmocka_unit_test(floats_print_in_the_shortest_form),
        cmocka_unit_test(decimals_agree_with_the_c_library),
        cmocka_unit_test(decimals_are_rounded_once),
        cmocka_unit_test(integers_keep_to_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
