/* The parts of the ane device that need none of Apple's libraries. */
#include "backend/ane/machine.h"
#include "backend/ane/notes.h"
#include "backend/ane/trial.h"
#include "chip/check.h"
#include "support/workspace.h"

#include <math.h>

static ak_module *scaling(const char *function, uint16_t last_weight)
{
    uint16_t weights[128] = {[127] = last_weight};
    anekit_type type = {ANEKIT_FP16, 4, {1, 1, 1, 128}};
    anekit_builder *b = anekit_builder_create();
    anekit_builder_function(b, function, NULL);
    anekit_value *x = anekit_builder_input(b, "x", &type);
    anekit_value *w = anekit_builder_constant(b, "w", &type, weights);
    anekit_builder_output(b, "y", ANEKIT_OP(b, "mul", {"x", x}, {"y", w}));
    ak_module *module;
    assert_int_equal(anekit_builder_finish(b, &module, NULL), ANEKIT_OK);
    anekit_builder_destroy(b);
    return module;
}

static ak_digest key_of(ak_module *module, ak_mil_header header, const char *target)
{
    ak_ane_source source;
    assert_int_equal(ak_ane_source_make(&source, module->funcs[0], header, target, NULL), 0);
    assert_int_equal(source.blobs.count, 1);
    ak_digest key = source.key;
    ak_ane_source_free(&source);
    anekit_module_destroy(module);
    return key;
}

static void the_key_covers_text_weights_and_target(void **state)
{
    (void)state;
    ak_digest key = key_of(scaling("main", 1), AK_MIL_HEADER_A, "M4/25A1");
    assert_string_equal(key_of(scaling("other", 1), AK_MIL_HEADER_A, "M4/25A1").hex, key.hex);
    assert_string_not_equal(key_of(scaling("main", 2), AK_MIL_HEADER_A, "M4/25A1").hex, key.hex);
    assert_string_not_equal(key_of(scaling("main", 1), AK_MIL_HEADER_B, "M4/25A1").hex, key.hex);
    assert_string_not_equal(key_of(scaling("main", 1), AK_MIL_HEADER_A, "M4/25A2").hex, key.hex);
}

static void the_known_program_breaks_no_rule_and_reads_back(void **state)
{
    workspace *space = *state;
    ak_module *module;
    assert_int_equal(ak_ane_trial_program(AK_TRIAL_WIDTH, &module, NULL), ANEKIT_OK);
    for (ak_generation generation = 0; generation < AK_GENERATION_COUNT; generation++) {
        for (ak_route route = 0; route < AK_ROUTE_COREML; route++) {
            ak_target target = {ak_chip_of(generation), route};
            workspace_expect(space, ak_check_require(module->funcs[0], target, space->diags),
                             ANEKIT_OK, "");
        }
    }
    for (ak_mil_header header = AK_MIL_HEADER_A; header <= AK_MIL_HEADER_D; header++) {
        ak_ane_source source;
        assert_int_equal(ak_ane_source_make(&source, module->funcs[0], header, "", NULL), 0);
        assert_int_equal(ak_ane_source_save(&source, space->folder, NULL), ANEKIT_OK);
        const char *text = workspace_read(space, AK_ANE_TEXT_FILE, NULL);
        assert_non_null(strstr(text, header == AK_MIL_HEADER_D ? "main<ios16>" : "main<ios18>"));
        assert_non_null(strstr(text, AK_BLOB_DEFAULT_PATH));
        anekit_module_destroy(mil_parse(text, space->folder, 0));
        ak_ane_source_free(&source);
    }
    anekit_module_destroy(module);
}

static void a_reported_layout_takes_the_declared_shape(void **state)
{
    (void)state;
    ak_ane_port port = {"x", ANEKIT_PORT_INPUT, {ANEKIT_FP32, 2, {3, 40}}};
    ak_layout as_channels = {{ANEKIT_FP16, 5, {1, 1, 3, 1, 40}}, {512, 384, 128, 128, 2}, 512};
    ak_layout as_rows = {{ANEKIT_FP16, 5, {1, 1, 1, 3, 40}}, {512, 384, 384, 128, 2}, 512};
    ak_layout wanted = {{ANEKIT_FP16, 2, {3, 40}}, {128, 2}, 512}, found;
    assert_int_equal(ak_ane_fit_layout(&port, &as_channels, &found, NULL), ANEKIT_OK);
    assert_true(ak_layout_equal(&found, &wanted));
    assert_int_equal(ak_ane_fit_layout(&port, &as_rows, &found, NULL), ANEKIT_OK);
    assert_true(ak_layout_equal(&found, &wanted));

    ak_layout regrouped = {{ANEKIT_FP16, 3, {1, 6, 20}}, {0, 64, 2}};
    wanted = (ak_layout){{ANEKIT_FP16, 2, {6, 20}}, {64, 2}, 5 * 64 + 40};
    assert_int_equal(ak_ane_fit_layout(&port, &regrouped, &found, NULL), ANEKIT_OK);
    assert_true(ak_layout_equal(&found, &wanted));
}

static void a_layout_that_cannot_hold_the_port_is_refused(void **state)
{
    workspace *space = *state;
    ak_ane_port port = {"x", ANEKIT_PORT_INPUT, {ANEKIT_FP16, 2, {3, 40}}};
    const struct {
        ak_layout layout;
        const char *words;
    } cases[] = {
        {{{ANEKIT_FP16, 2, {3, 64}}, {128, 2}}, "the shape [3, 64]"},
        {{{ANEKIT_FP16, 2, {-3, -40}}, {128, 2}}, "the shape"},
        {{{ANEKIT_FP16, 2, {3, 40}}, {64, 2}}, "not row-major"},
        {{{ANEKIT_FP16, 2, {3, 40}}, {40, 1}}, "not row-major"},
        {{{ANEKIT_FP16, 2, {3, 40}}, {129, 2}}, "not row-major"},
        {{{ANEKIT_FP16, 2, {3, 40}}, {INT64_MAX - 1, 2}}, "not row-major"},
    };
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        ak_layout found;
        workspace_expect(space, ak_ane_fit_layout(&port, &cases[i].layout, &found, space->diags),
                         ANEKIT_ERROR_UNSUPPORTED, cases[i].words);
    }
}

static void an_unknown_chip_gets_the_nearest_profile(void **state)
{
    (void)state;
    const struct {
        const char *brand, *architecture, *chip;
        bool is_known;
    } cases[] = {
        {"Apple M4 Pro", "h16s", "m4-pro", true},
        {"Apple M5", "h16", "m5", true},
        {"Apple M1 (Virtual)", "", "m1", true},
        {"Apple A18 Pro", "", "a18-pro", true},
        {"", "h14g", "m2", false},
        {"Apple M9 Max", "h21s", "m5", false},
    };
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        bool is_known;
        const ak_chip *chip = ak_ane_nearest_chip(cases[i].brand, cases[i].architecture, &is_known);
        assert_string_equal(chip->info.name, cases[i].chip);
        assert_int_equal(is_known, cases[i].is_known);
    }
}

static void a_damaged_or_future_note_counts_as_absent(void **state)
{
    workspace *space = *state;
    ak_cache cache;
    assert_int_equal(ak_cache_open(&cache, space->folder, 0, NULL), ANEKIT_OK);
    assert_true(isinf(ak_note_age_ms(&cache, "note")));
    ak_note_write(&cache, "note");
    assert_true(ak_note_age_ms(&cache, "note") < 60000);
    static const char *const texts[] = {"", "12", "soon\n", "-5\n", "99999999999999999999\n"};
    for (size_t i = 0; i < AK_COUNT(texts); i++) {
        const char *path = workspace_path(space, "note");
        assert_int_equal(ak_file_save(path, texts[i], strlen(texts[i]), true, NULL), ANEKIT_OK);
        assert_true(isinf(ak_note_age_ms(&cache, "note")));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_key_covers_text_weights_and_target),
        WORKSPACE_TEST(the_known_program_breaks_no_rule_and_reads_back),
        cmocka_unit_test(a_reported_layout_takes_the_declared_shape),
        WORKSPACE_TEST(a_layout_that_cannot_hold_the_port_is_refused),
        cmocka_unit_test(an_unknown_chip_gets_the_nearest_profile),
        WORKSPACE_TEST(a_damaged_or_future_note_counts_as_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
