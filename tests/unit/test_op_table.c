/* Checks the descriptors' own rules, and that docs/ops.md ends with the table that they give.
 * Run from the project's root with --write, it rewrites that table. */
#include "base/storage.h"
#include "base/text.h"
#include "ops/registry.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define PAGE "docs/ops.md"
#define TABLE_HEAD "| Op | Since | Gradient | Parameters |\n|---|---|---|---|\n"

static void print_dtypes(ak_text *text, uint32_t dtypes)
{
    static const struct {
        uint32_t dtypes;
        const char *name;
    } groups[] = {{AK_ANY_DTYPE, "any"}, {AK_FLOATS, "float"}, {AK_INTS, "int"}};
    for (size_t i = 0; i < AK_COUNT(groups); i++) {
        if ((dtypes & groups[i].dtypes) == groups[i].dtypes) {
            ak_text_printf(text, " %s", groups[i].name);
            dtypes &= ~groups[i].dtypes;
        }
    }
    for (int dtype = 1; dtype < AK_DTYPE_COUNT; dtype++)
        if (dtypes & AK_DTYPE(dtype))
            ak_text_printf(text, " %s", anekit_dtype_name((anekit_dtype)dtype));
}

static void print_param(ak_text *text, const ak_param *param)
{
    static const char *const kinds[] = {"tensor", "state", "list", "tensor_buffer"};
    bool is_optional = param->flags & AK_OPTIONAL && !param->fallback;
    ak_text_printf(text, "`%s%s%s%s%s`", param->name, param->flags & AK_VARIADIC ? "..." : "",
                   is_optional ? "?" : "", param->fallback ? "=" : "",
                   param->fallback ? param->fallback : "");
    if (param->flags & (AK_CONST | AK_KNOWN))
        ak_text_puts(text, " const");
    for (size_t kind = 0; kind < AK_COUNT(kinds); kind++)
        if (param->kinds >> kind & 1)
            ak_text_printf(text, " %s %s", kinds[kind], param->kinds >> kind > 1 ? "or" : "of");
    print_dtypes(text, param->dtypes);
    if (param->since)
        ak_text_printf(text, " (ios%d)", param->since);
}

static ak_text table(void)
{
    ak_text text = {0};
    ak_text_puts(&text, TABLE_HEAD);
    for (size_t i = 0; ak_op_at(i); i++) {
        const ak_op_def *def = ak_op_at(i);
        ak_text_printf(&text, "| `%s` | ios%d |", def->name, AK_MAX(def->since, AK_OPSET_FIRST));
        ak_text_printf(&text, " %s |",
                       !def->grad                  ? "no"
                       : def->grad == ak_grad_zero ? "zero"
                                                   : "yes");
        for (const ak_param *param = def->params; param->name; param++) {
            ak_text_puts(&text, param == def->params ? " " : "; ");
            print_param(&text, param);
        }
        ak_text_puts(&text, " |\n");
    }
    return text;
}

/* Returns where the table starts in the page, or NULL. */
static const char *read_page(ak_text *page)
{
    ak_storage *file = NULL;
    if (ak_storage_map_file(PAGE, &file, NULL) == ANEKIT_OK)
        ak_text_append(page, file->data, file->size_bytes);
    ak_storage_release(file);
    return strstr(ak_text_string(page), TABLE_HEAD);
}

static int write_page(void)
{
    ak_text page = {0};
    ak_text rows = table();
    const char *old_rows = read_page(&page);
    FILE *file = old_rows && !rows.failed ? fopen(PAGE, "w") : NULL;
    bool written =
        file && fprintf(file, "%.*s%s", (int)(old_rows - page.data), page.data, rows.data) > 0;
    if (file && fclose(file) != 0)
        written = false;
    if (!written)
        (void)fputs("cannot rewrite the table in " PAGE "\n", stderr);
    ak_text_free(&page);
    ak_text_free(&rows);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void the_manual_is_current(void **state)
{
    (void)state;
    ak_text page = {0};
    ak_text rows = table();
    const char *found = read_page(&page);
    bool is_current = found && ak_streq(found, ak_text_string(&rows));
    ak_text_free(&page);
    ak_text_free(&rows);
    if (!is_current)
        fail_msg(PAGE " is out of date: run `build/tests/test_op_table --write`");
}

static void descriptors_keep_their_promises(void **state)
{
    (void)state;
    for (size_t i = 0; ak_op_at(i); i++) {
        const ak_op_def *def = ak_op_at(i);
        bool has_blocks = def->op_class == AK_CLASS_COND || def->op_class == AK_CLASS_LOOP;
        bool is_elementwise = def->op_class == AK_CLASS_UNARY || def->op_class == AK_CLASS_BINARY;
        if (!def->infer || has_blocks == (def->eval != NULL) || (is_elementwise && !def->scalar))
            fail_msg("%s does not have the functions that its class needs", def->name);
        if (ak_op_find(def->name, AK_MAX(def->since, AK_OPSET_FIRST)) != def)
            fail_msg("%s is defined twice for one opset", def->name);
        assert_in_range(ak_param_count(def), 1, AK_MAX_PARAMS);
        for (int p = 0; def->params[p].name; p++)
            assert_int_equal(ak_param_index(def, def->params[p].name), p);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && ak_streq(argv[1], "--write"))
        return write_page();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_is_current),
        cmocka_unit_test(descriptors_keep_their_promises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
