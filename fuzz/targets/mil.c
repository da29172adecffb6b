/* MIL text. A mutation seldom leaves the declared result types right, so refused text is read a
 * second time with those left to inference. ANEKIT_FUZZ_PRINT=1 shows the program that results. */
#include "fuzz.h"

#include "ir/builder.h"

#define MAX_RESULTS 8

static bool ignores_declared_types;

/* The linker's --wrap gives these two their names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ak_op *__real_ak_builder_append(ak_builder *builder, const ak_op_spec *spec);
ak_op *__wrap_ak_builder_append(ak_builder *builder, const ak_op_spec *spec);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

ak_op *__wrap_ak_builder_append(ak_builder *builder, const ak_op_spec *spec)
{
    if (!ignores_declared_types || spec->result_count > MAX_RESULTS)
        return __real_ak_builder_append(builder, spec);
    ak_decl results[MAX_RESULTS];
    for (size_t i = 0; i < spec->result_count; i++)
        results[i] = (ak_decl){.name = spec->results[i].name, .loc = spec->results[i].loc};
    ak_op_spec loose = *spec;
    loose.results = results;
    return __real_ak_builder_append(builder, &loose);
}

void fuzz_mil(const uint8_t *data, size_t size, anekit_diags *diags)
{
    anekit_module *module = NULL;
    for (int attempt = 0; attempt < 2 && !module; attempt++) {
        ignores_declared_types = attempt > 0;
        fuzz_succeeded(
            anekit_module_parse((const char *)data, size, NULL, &fuzz_load_options, &module, diags),
            diags);
    }
    ignores_declared_types = false;
    if (module)
        fuzz_follow(module, diags);
}
