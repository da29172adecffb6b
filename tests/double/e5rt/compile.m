/* Route C, from a file to an operation. */
#include "base/file.h"
#include "e5rt/handles.h"

#include <unistd.h>

#define ANE_ALONE 4

/* clang-format off */
E5_CLASS(E5Configuration, bool has_location;)
E5_CLASS(E5Compiler)
E5_CLASS(E5CompilerOptions, uint64_t devices;)
E5_CLASS(E5Function, char name[256];)
E5_CLASS(E5OperationOptions, bool has_name, allocates;)
/* clang-format on */

/* A bundle is of no use to another process, so it goes with its handle. */
@interface E5Library : E5Handle {
  @public
    char *compiled;
    anekit_module *module;
}
@end

@implementation E5Library

- (void)dispose
{
    anekit_module_destroy(module);
    ak_path_remove(compiled);
    free(compiled);
}

@end

int32_t e5rt_e5_compiler_config_options_create(id *out)
{
    *out = e5_new([E5Configuration class], nil);
    return E5_OK;
}

int32_t e5rt_e5_compiler_config_options_set_cache_bundle_location(E5Configuration *configuration,
                                                                  const char *folder)
{
    E5_CHECK(configuration, E5Configuration);
    E5_RULE(folder && *folder, "the cache's location is empty");
    configuration->has_location = true;
    return E5_OK;
}

int32_t e5rt_e5_compiler_create_with_config(id *out, E5Configuration *configuration)
{
    E5_CHECK(configuration, E5Configuration);
    E5_RULE(configuration->has_location, "the compiler has no cache location");
    *out = e5_new([E5Compiler class], nil);
    return E5_OK;
}

int32_t e5rt_e5_compiler_options_create(id *out)
{
    *out = e5_new([E5CompilerOptions class], nil);
    return E5_OK;
}

int32_t e5rt_e5_compiler_options_set_compute_device_types_mask(E5CompilerOptions *options,
                                                               uint64_t mask)
{
    E5_CHECK(options, E5CompilerOptions);
    options->devices = mask;
    return E5_OK;
}

int32_t e5rt_e5_compiler_options_set_force_recompilation(id options, int forces)
{
    E5_CHECK(options, E5CompilerOptions);
    return E5_OK;
}

int32_t e5rt_e5_compiler_options_set_segmenter(id options, const char *name)
{
    E5_CHECK(options, E5CompilerOptions);
    return strcmp(name, "graph") == 0 ? E5_OK : e5_refuse("unknown segmenter");
}

int32_t e5rt_e5_compiler_compile(id compiler, const char *path, E5CompilerOptions *options, id *out)
{
    static int serial;
    E5_CHECK(compiler, E5Compiler);
    E5_CHECK(options, E5CompilerOptions);
    E5_RULE(options->devices == ANE_ALONE, "with this device mask, e5rt may fall back silently");
    char name[64];
    snprintf(name, sizeof name, "%d %d", getpid(),
             __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED));
    dbl_path compiled = dbl_compiled_path(DBL_E5RT, name);
    dbl_failure failure;
    ak_path_remove(compiled.text);
    if (!dbl_compile(path, DBL_E5RT, compiled.text, &failure))
        return e5_fail(&failure);
    E5Library *library = *out = e5_new([E5Library class], nil);
    library->compiled = dbl_need(strdup(compiled.text));
    if (anekit_module_load(dbl_join(compiled.text, "model.mil").text, NULL, &library->module,
                           NULL) != ANEKIT_OK)
        dbl_die("cannot read %s back", compiled.text);
    return E5_OK;
}

int32_t e5rt_program_library_retain_program_function(E5Library *library, const char *name, id *out)
{
    E5_CHECK(library, E5Library);
    if (!name || !anekit_module_find_function(library->module, name))
        return e5_refuse("the library has no such function");
    E5Function *function = *out = e5_new([E5Function class], library);
    snprintf(function->name, sizeof function->name, "%s", name);
    return E5_OK;
}

int32_t e5rt_precompiled_compute_op_create_options_create_with_program_function(id *out,
                                                                                id function)
{
    E5_CHECK(function, E5Function);
    *out = e5_new([E5OperationOptions class], function);
    return E5_OK;
}

int32_t e5rt_precompiled_compute_op_create_options_set_operation_name(E5OperationOptions *options,
                                                                      const char *name)
{
    E5_CHECK(options, E5OperationOptions);
    options->has_name = name && *name;
    return E5_OK;
}

int32_t e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers(
    E5OperationOptions *options, int allocates)
{
    E5_CHECK(options, E5OperationOptions);
    options->allocates = allocates;
    return E5_OK;
}

int32_t e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options(
    id *out, E5OperationOptions *options)
{
    E5_CHECK(options, E5OperationOptions);
    E5_RULE(options->has_name && options->allocates, "an operation needs a name and its buffers");
    E5Function *function = options->parent;
    E5Library *library = function->parent;
    dbl_failure failure;
    dbl_program *program = dbl_load(library->compiled, DBL_E5RT, &failure);
    if (!program)
        return e5_fail(&failure);
    E5Operation *operation = *out = e5_new([E5Operation class], options);
    operation->program = program;
    operation->procedure = program->procedures;
    while (strcmp(operation->procedure->name, function->name) != 0)
        operation->procedure++;
    operation->buffers = dbl_need(calloc(operation->procedure->port_count, sizeof(id)));
    return E5_OK;
}

E5_RELEASE(e5_compiler_config_options, E5Configuration)
E5_RELEASE(e5_compiler, E5Compiler)
E5_RELEASE(e5_compiler_options, E5CompilerOptions)
E5_RELEASE(program_library, E5Library)
E5_RELEASE(program_function, E5Function)
E5_RELEASE(precompiled_compute_op_create_options, E5OperationOptions)
E5_RELEASE(execution_stream_operation, E5Operation)
