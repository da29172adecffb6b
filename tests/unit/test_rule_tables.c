/* The chip, rule and op tables, and the page of the manual that is made from them. To rewrite the
 * page, run this from the project's root with ANEKIT_UPDATE_DOCS=1. */
#include "base/text.h"
#include "chip/rules.h"
#include "ops/registry.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define PAGE "docs/rules.md"
/* Everything above this heading is written by hand. */
#define FIRST_HEADING "## Chips\n"

static void put_chips(ak_text *page, unsigned chips)
{
    const char *separator = "";
    for (int i = 0; i < AK_GENERATION_COUNT && chips != AK_ON_ALL; i++) {
        if (chips >> i & 1U) {
            ak_text_printf(page, "%sM%d", separator, i + 1);
            separator = ", ";
        }
    }
    ak_text_puts(page, chips == AK_ON_ALL ? "all" : chips ? "" : "none");
}

static void put_figure(ak_text *page, double figure)
{
    if (figure > 0)
        ak_text_printf(page, " %g |", figure);
    else
        ak_text_puts(page, " ? |");
}

static void put_families(ak_text *page)
{
    ak_text_puts(page, FIRST_HEADING
                 "\n| Chip | Architecture | Largest W or H | Kernel width | Kernel height | Rated "
                 "TOPS | fp16 TFLOP/s | int8 gain | Weights, GB/s | Dispatch, ms, at most |\n"
                 "|---|---|---|---|---|---|---|---|---|---|\n");
    for (int i = 0; i < AK_GENERATION_COUNT; i++) {
        const ak_family *m = &ak_families[i];
        const double figures[] = {(double)m->max_extent,
                                  (double)m->max_kernel_width,
                                  (double)m->max_kernel_height,
                                  m->rated_tops,
                                  m->fp16_tflops,
                                  m->int8_speedup,
                                  m->weight_gb_s,
                                  m->greatest_dispatch_ms};
        ak_text_printf(page, "| M%d | %s |", i + 1, m->architecture);
        for (size_t j = 0; j < AK_COUNT(figures); j++)
            put_figure(page, figures[j]);
        ak_text_puts(page, "\n");
    }
    ak_text_puts(page, "\n| Checked as | Phones and their chips, all inferred |\n|---|---|\n");
    for (int generation = 0; generation < AK_GENERATION_COUNT; generation++) {
        ak_text_printf(page, "| M%d |", generation + 1);
        for (size_t i = 0; ak_chip_at(i); i++) {
            if (ak_chip_at(i)->info.inferred && (int)ak_chip_at(i)->generation == generation)
                ak_text_printf(page, " `%s`", ak_chip_at(i)->info.name);
        }
        ak_text_puts(page, " |\n");
    }
}

static void put_rules(ak_text *page)
{
    static const char *const keepers[] = {"checker", "reader", "runtime", "nobody"};
    ak_text_puts(page, "\n## Rules\n\n| # | Rule | Trigger | Effect | Chips | Routes | Kept by | "
                       "Rewrite | Evidence |\n|---|---|---|---|---|---|---|---|---|\n");
    for (int id = AK_RULE_NONE + 1; id < AK_RULE_END; id++) {
        const ak_rule *rule = ak_rule_get((ak_rule_id)id);
        ak_text_printf(page, "| %d | `%s` | %s | %s | ", id, rule->id, rule->trigger,
                       ak_effect_name(rule->effect));
        put_chips(page, rule->chips);
        ak_text_puts(page, rule->suspected ? "; others untested" : "");
        if (rule->ran) {
            ak_text_puts(page, "; has run on ");
            put_chips(page, rule->ran);
        }
        ak_arena arena = {0};
        ak_text_printf(page, " | %s | %s | %s | %s |\n",
                       rule->routes == AK_VIA_ANY ? "all" : "direct", keepers[rule->keeper],
                       rule->rewrite, ak_rule_evidence(&arena, rule));
        ak_arena_free(&arena);
    }
}

static void put_ops(ak_text *page)
{
    ak_text_puts(page, "\n## Ops\n\n| Op | M1 | M2 | M3 | M4 | M5 | Tried on | Remarks |\n"
                       "|---|---|---|---|---|---|---|---|\n");
    for (size_t i = 0; ak_op_support_at(i); i++) {
        const ak_op_support *row = ak_op_support_at(i);
        ak_text_printf(page, "| `%s` | ", row->op);
        for (int generation = 0; generation < AK_GENERATION_COUNT; generation++)
            ak_text_printf(page, "%s | ", ak_support_name(row->on[generation]));
        put_chips(page, row->measured);
        ak_text_printf(page, " |%s", row->disputed ? " Disputed:" : "");
        if (row->remark)
            ak_text_printf(page, " %s.", row->remark);
        if (row->rewrite)
            ak_text_printf(page, " Instead, %s.", row->rewrite);
        ak_text_puts(page, " |\n");
    }
}

static void the_manual_is_current(void **state)
{
    (void)state;
    static char written[1 << 17];
    FILE *file = fopen(PAGE, "rb");
    assert_non_null(file);
    assert_true(fread(written, 1, sizeof written - 1, file) < sizeof written - 1);
    fclose(file);
    const char *tables = strstr(written, FIRST_HEADING);
    assert_non_null(tables);

    ak_text page = {0};
    ak_text_append(&page, written, (size_t)(tables - written));
    put_families(&page);
    put_rules(&page);
    put_ops(&page);
    assert_false(page.failed);
    bool is_current = ak_streq(written, ak_text_string(&page));
    if (!is_current && getenv("ANEKIT_UPDATE_DOCS") && (file = fopen(PAGE, "wb"))) {
        is_current = fputs(ak_text_string(&page), file) >= 0;
        is_current &= fclose(file) == 0;
    }
    ak_text_free(&page);
    if (!is_current)
        fail_msg(PAGE " is out of date: run this test with ANEKIT_UPDATE_DOCS=1");
}

static void every_rule_is_found_by_its_id(void **state)
{
    (void)state;
    assert_int_equal(AK_RULE_END, 56);
    for (int id = AK_RULE_NONE + 1; id < AK_RULE_END; id++) {
        const ak_rule *rule = ak_rule_get((ak_rule_id)id);
        assert_int_equal(ak_rule_find(rule->id, strlen(rule->id)), id);
        assert_int_equal(rule->chips & rule->suspected, 0);
    }
    assert_int_equal(ak_rule_find("conv", 4), AK_RULE_NONE);
}

static void every_op_has_a_row(void **state)
{
    (void)state;
    for (size_t i = 0; ak_op_support_at(i); i++)
        assert_ptr_equal(ak_op_support_find(ak_op_support_at(i)->op), ak_op_support_at(i));
    for (size_t i = 0; ak_op_at(i); i++) {
        if (!*ak_op_support_find(ak_op_at(i)->name)->op)
            fail_msg("%s has no row", ak_op_at(i)->name);
    }
}

static void chips_are_found_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *written, *name, *generation;
        bool inferred;
    } names[] = {
        {"M1", "m1", "m1", false},
        {"Apple M2 Max", "m2-max", "m2", false},
        {"m3_ULTRA", "m3-ultra", "m3", false},
        {"A14 Bionic", "a14", "m1", true},
        {"A17-Pro", "a17-pro", "m4", true},
        {"iPhone 14", "iphone-14", "m2", true},
        {"iPhone14Pro", "iphone-14-pro", "m3", true},
    };
    const anekit_chip *chip;
    for (size_t i = 0; i < AK_COUNT(names); i++) {
        assert_int_equal(anekit_chip_find(names[i].written, &chip, NULL), ANEKIT_OK);
        assert_string_equal(chip->name, names[i].name);
        assert_string_equal(chip->generation, names[i].generation);
        assert_int_equal(chip->inferred, names[i].inferred);
    }
    static const char *const unknown[] = {"", "m", "m6", "a13", "iphone-11", "m1-mini", NULL};
    for (size_t i = 0; i < AK_COUNT(unknown); i++) {
        assert_int_equal(anekit_chip_find(unknown[i], &chip, NULL), ANEKIT_ERROR_ARGUMENT);
        assert_null(chip);
    }
    assert_ptr_equal(ak_chip_from_architecture("H16G"), ak_chip_of(AK_M4));
    assert_null(ak_chip_from_architecture("h12"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_is_current),
        cmocka_unit_test(every_rule_is_found_by_its_id),
        cmocka_unit_test(every_op_has_a_row),
        cmocka_unit_test(chips_are_found_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
