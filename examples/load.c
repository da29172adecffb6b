/* Loads a model, runs it on inputs of all ones, and prints the first element of each output. */
#include <anekit/anekit.h>

#include <stdio.h>

static bool fill_with_ones(anekit_buffer *buffer, const anekit_port *port, anekit_diags *diags)
{
    float one = 1;
    const int64_t no_strides[ANEKIT_MAX_RANK] = {0};
    anekit_array ones = {port->type, &one, no_strides};
    ones.type.dtype = ANEKIT_FP32;
    return anekit_buffer_write(buffer, &ones, diags) == ANEKIT_OK;
}

static bool print_first(anekit_buffer *buffer, const anekit_port *port, anekit_diags *diags)
{
    anekit_array view;
    double first = 0;
    bool ok = anekit_buffer_map(buffer, &view, diags) == ANEKIT_OK;
    if (ok && anekit_type_count(&view.type) > 0)
        ok = anekit_array_copy(&(anekit_array){{ANEKIT_FP64}, &first},
                               &(anekit_array){{view.type.dtype}, view.data}, diags) == ANEKIT_OK;
    anekit_buffer_unmap(buffer);
    return ok && printf("%s[0] = %g\n", port->name, first) > 0;
}

int main(int argc, char **argv)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL;
    anekit_device *device = NULL;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    const anekit_port *port;

    bool ok = !anekit_module_load(argc > 1 ? argv[1] : "model.mlpackage", NULL, &module, diags) &&
              !anekit_device_open("auto", NULL, &device, diags) &&
              !anekit_device_compile(device, module, NULL, &program, diags) &&
              !anekit_request_create(program, &request, diags);
    for (size_t i = 0; ok && (port = anekit_program_port(program, i)); i++)
        if (port->kind == ANEKIT_PORT_INPUT)
            ok = fill_with_ones(anekit_request_buffer(request, port->name, diags), port, diags);
    ok = ok && !anekit_request_run(request, diags);
    for (size_t i = 0; ok && (port = anekit_program_port(program, i)); i++)
        if (port->kind == ANEKIT_PORT_OUTPUT)
            ok = print_first(anekit_request_buffer(request, port->name, diags), port, diags);

    fputs(anekit_diags_text(diags), stderr);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    anekit_module_destroy(module);
    anekit_diags_destroy(diags);
    return ok ? 0 : 1;
}
