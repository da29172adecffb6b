/* Compiling, and a program's ports. */
#include "base/text.h"
#include "ir/interpreter.h"
#include "passes/passes.h"
#include "runtime/runtime.h"

#include <stdlib.h>

static anekit_status check_port(const ak_value *value, bool is_input, anekit_diags *diags)
{
    const ak_tensor *tensor = &value->tensor;
    if (tensor->kind == AK_KIND_LIST || (tensor->type.dtype == ANEKIT_STRING && is_input) ||
        (tensor->kind == AK_KIND_STATE && !is_input))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-port", &value->loc,
                       "%s '%s' is a %s, which cannot be a port", is_input ? "input" : "output",
                       value->name, ak_tensor_text(tensor).text);
    return ANEKIT_OK;
}

static anekit_status list_ports(anekit_program *program, const ak_func *func, anekit_diags *diags)
{
    const anekit_function_info *info = &func->info;
    program->port_count = info->input_count + info->output_count;
    program->ports = AK_NEW(&program->arena, ak_program_port, program->port_count);
    if (!program->ports)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < program->port_count; i++) {
        bool is_input = i < info->input_count;
        AK_TRY(check_port(ak_port_value(func, i), is_input, diags));
        ak_program_port *port = &program->ports[i];
        port->port = is_input ? *info->inputs[i] : *info->outputs[i - info->input_count];
        port->port.name = ak_arena_strdup(&program->arena, port->port.name);
        if (!port->port.name)
            return ak_fail_memory(diags);
        ak_program_port *input = ak_map_get_name(&program->ports_by_name, port->port.name);
        if (input)
            input->twin = port;
        else if (!ak_map_put_name(&program->ports_by_name, port->port.name, port))
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

static anekit_status compile(anekit_program *program, const ak_func *func,
                             const anekit_compile_options *options, anekit_diags *diags)
{
    const ak_backend *backend = program->device->backend;
    AK_TRY(list_ports(program, func, diags));
    void *executable = NULL;
    AK_TRY(backend->compile(program->device->state, func, options, &executable, diags));
    program->executable = executable;
    for (size_t i = 0; i < program->port_count; i++) {
        ak_program_port *port = &program->ports[i];
        backend->port(executable, i, &port->memory);
        if (backend->port_type && !ak_type_is_static(&port->port.type))
            port->port.type = *backend->port_type(executable, i);
    }
    return ANEKIT_OK;
}

anekit_status anekit_device_compile(anekit_device *device, const anekit_module *module,
                                    const anekit_compile_options *given, anekit_program **out,
                                    anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the program");
    *out = NULL;
    if (!device)
        return ak_fail_argument(diags, "the device is NULL");
    anekit_compile_options options;
    const ak_func *func;
    ak_module *fixed;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    AK_TRY(ak_module_find(module, options.function, &func, diags));
    AK_TRY(ak_func_require_weights(func, diags));
    AK_TRY(ak_specialize(func, options.shapes, options.shape_count, &fixed, diags));

    anekit_program *program = malloc(sizeof *program);
    if (program)
        *program = (anekit_program){1, ak_device_retain(device)};
    anekit_status status =
        program ? compile(program, fixed->funcs[0], &options, diags) : ak_fail_memory(diags);
    anekit_module_destroy(fixed);
    if (status == ANEKIT_ERROR_MEMORY)
        ak_diags_add_context(diags, &func->loc, "compiling '%s'", func->info.name);
    if (status == ANEKIT_OK)
        *out = program;
    else
        anekit_program_destroy(program);
    return status;
}

anekit_program *ak_program_retain(anekit_program *program)
{
    atomic_fetch_add(&program->references, 1);
    return program;
}

void anekit_program_destroy(anekit_program *program)
{
    if (!program || atomic_fetch_sub(&program->references, 1) != 1)
        return;
    if (program->executable)
        program->device->backend->unload(program->executable);
    anekit_device_destroy(program->device);
    ak_map_free(&program->ports_by_name);
    ak_arena_free(&program->arena);
    free(program);
}

size_t anekit_program_port_count(const anekit_program *program)
{
    return program ? program->port_count : 0;
}

const anekit_port *anekit_program_port(const anekit_program *program, size_t index)
{
    return index < anekit_program_port_count(program) ? &program->ports[index].port : NULL;
}

anekit_status ak_program_find(const anekit_program *program, const char *name,
                              const ak_program_port **out, anekit_diags *diags)
{
    *out = program && name ? ak_map_get_name(&program->ports_by_name, name) : NULL;
    if (*out)
        return ANEKIT_OK;
    ak_text names = {0};
    for (size_t i = 0; diags && i < anekit_program_port_count(program); i++)
        ak_text_printf(&names, "%s%s", i ? ", " : "", program->ports[i].port.name);
    ak_report(diags, ANEKIT_SEVERITY_ERROR, "no-such-port", NULL,
              "there is no port '%s'; the program has: %s", name ? name : "",
              ak_text_string(&names));
    ak_text_free(&names);
    return ANEKIT_ERROR_ARGUMENT;
}

const anekit_port *anekit_program_find_port(const anekit_program *program, const char *name)
{
    const ak_program_port *port;
    return ak_program_find(program, name, &port, NULL) == ANEKIT_OK ? &port->port : NULL;
}

size_t anekit_program_dispatch_count(const anekit_program *program)
{
    if (!program)
        return 0;
    const ak_backend *backend = program->device->backend;
    return backend->dispatch_count ? backend->dispatch_count(program->executable) : 1;
}

const anekit_placement *anekit_program_placement(const anekit_program *program)
{
    const ak_backend *backend = program ? program->device->backend : NULL;
    return backend && backend->placement ? backend->placement(program->executable) : NULL;
}

const char *anekit_program_route(const anekit_program *program)
{
    const ak_backend *backend = program ? program->device->backend : NULL;
    return backend && backend->route ? backend->route(program->executable) : NULL;
}
