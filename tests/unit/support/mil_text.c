#include "support/mil_text.h"

ak_module *mil_parse(const char *text, const char *folder, anekit_missing_weights missing)
{
    anekit_load_options options = {sizeof options, missing};
    anekit_diags *diags = anekit_diags_create();
    ak_module *module = NULL;
    if (anekit_module_parse(text, strlen(text), folder, &options, &module, diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
    anekit_diags_destroy(diags);
    return module;
}

void assert_mil_refused(const char *text, const char *folder, const char *expected)
{
    anekit_diags *diags = anekit_diags_create();
    ak_module *module = NULL;
    assert_int_not_equal(anekit_module_parse(text, strlen(text), folder, NULL, &module, diags),
                         ANEKIT_OK);
    assert_null(module);
    if (!strstr(anekit_diags_text(diags), expected))
        fail_msg("no \"%s\" in: %s", expected, anekit_diags_text(diags));
    anekit_diags_destroy(diags);
}

void assert_mil_prints(const ak_module *module, const ak_mil_print_options *options,
                       const char *expected)
{
    ak_text text = {0};
    assert_int_equal(ak_mil_print(module, options, &text, NULL), ANEKIT_OK);
    assert_string_equal(ak_text_string(&text), expected);
    ak_text_free(&text);
}

const ak_tensor *mil_output(const ak_module *module, size_t index)
{
    const ak_func *func = NULL;
    assert_int_equal(ak_module_find(module, NULL, &func, NULL), ANEKIT_OK);
    return &func->body->results[index]->tensor;
}
