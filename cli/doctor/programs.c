/* Building, running and comparing the checks' small programs. */
#include "exam.h"

#include <math.h>
#include <string.h>

CLI_RELEASER(release_device, anekit_device_destroy)
CLI_RELEASER(release_module, anekit_module_destroy)
CLI_RELEASER(release_program, anekit_program_destroy)
CLI_RELEASER(release_request, anekit_request_destroy)

anekit_device *exam_device(exam *e, const char *name)
{
    anekit_device_options options = {sizeof options,
                                     .cache_folder = cli_value(e->cli, "cache-dir")};
    anekit_device *device;
    if (!exam_ok(e, anekit_device_open(name, &options, &device, e->cli->diags)))
        return NULL;
    cli_defer(e->cli, release_device, device);
    anekit_diags_clear(e->cli->diags);
    return device;
}

bool exam_open(exam *e)
{
    const anekit_ane_machine *machine;
    exam_step(e, "open");
    if (!exam_ok(e, anekit_ane_describe(&machine, e->cli->diags)))
        return false;
    e->chip = machine->chip;
    e->engine = exam_device(e, "ane");
    e->sim = e->engine ? exam_device(e, cli_format(e->cli, "sim:%s", e->chip->name)) : NULL;
    return e->sim != NULL;
}

exam_values exam_zeros(exam *e, size_t count)
{
    return (exam_values){cli_alloc(e->cli, count, sizeof(float)), count};
}

/* The sum of four uniform values is near enough to normal, and the same on every machine. */
exam_values exam_normal(exam *e, size_t count, double deviation, uint64_t seed)
{
    exam_values values = exam_zeros(e, count);
    uint64_t state = seed * 0x9e3779b97f4a7c15U;
    for (size_t i = 0; i < count; i++) {
        double sum = -2;
        for (int term = 0; term < 4; term++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            sum += (double)(state >> 32) * 0x1p-32;
        }
        values.data[i] = (float)(sum * sqrt(3) * deviation);
    }
    return values;
}

anekit_value *exam_constant(exam *e, anekit_builder *b, anekit_type type, exam_values values)
{
    anekit_array to = {type, cli_alloc(e->cli, anekit_type_bytes(&type), 1)};
    anekit_array from = {type, values.data};
    from.type.dtype = ANEKIT_FP32;
    if (!exam_ok(e, anekit_array_copy(&to, &from, e->cli->diags)))
        return NULL;
    return anekit_builder_constant(b, "w", &type, to.data);
}

anekit_value *exam_matmul(anekit_builder *b, anekit_value *x, anekit_value *y, bool transposes_y)
{
    anekit_value *no = anekit_builder_bool(b, false);
    return ANEKIT_OP(b, "matmul", {"x", x}, {"y", y}, {"transpose_x", no},
                     {"transpose_y", anekit_builder_bool(b, transposes_y)});
}

anekit_value *exam_conv(anekit_builder *b, anekit_value *x, anekit_value *weight, int64_t padding)
{
    anekit_value *ones = ANEKIT_INTS(b, 1, 1);
    anekit_value *pad = ANEKIT_INTS(b, padding, padding, padding, padding);
    anekit_value *groups = anekit_builder_int(b, 1);
    return ANEKIT_OP(b, "conv", {"x", x}, {"weight", weight}, {"strides", ones},
                     {"dilations", ones}, {"pad", pad}, {"groups", groups},
                     {"pad_type", anekit_builder_string(b, padding ? "custom" : "valid")});
}

anekit_value *exam_unary(anekit_builder *b, const char *op, anekit_value *x)
{
    if (strcmp(op, "reduce_sum") == 0) {
        anekit_value *axes = ANEKIT_INTS(b, 1);
        return ANEKIT_OP(b, op, {"x", x}, {"axes", axes},
                         {"keep_dims", anekit_builder_bool(b, true)});
    }
    if (strcmp(op, "softmax") == 0)
        return ANEKIT_OP(b, op, {"x", x}, {"axis", anekit_builder_int(b, -1)});
    if (strcmp(op, "gelu") == 0)
        return ANEKIT_OP(b, op, {"x", x}, {"mode", anekit_builder_string(b, "EXACT")});
    if (strcmp(op, "log") == 0 || strcmp(op, "rsqrt") == 0 || strcmp(op, "inverse") == 0)
        return ANEKIT_OP(b, op, {"x", x}, {"epsilon", anekit_builder_scalar(b, ANEKIT_FP16, 0)});
    return ANEKIT_OP(b, op, {"x", x});
}

anekit_module *exam_finish(exam *e, anekit_builder *b)
{
    anekit_module *module;
    exam_ok(e, anekit_builder_finish(b, &module, e->cli->diags));
    anekit_builder_destroy(b);
    cli_defer(e->cli, release_module, module);
    return module;
}

anekit_status exam_try_compile(exam *e, anekit_device *device, const anekit_module *module,
                               bool checks, anekit_program **out)
{
    anekit_compile_options options = {sizeof options, .route = e->route, .as_written = 1,
                                      .no_check = !checks};
    anekit_status status = anekit_device_compile(device, module, &options, out, e->cli->diags);
    cli_defer(e->cli, release_program, *out);
    return status;
}

anekit_program *exam_compile(exam *e, anekit_device *device, const anekit_module *module)
{
    anekit_program *program = NULL;
    if (device && module)
        exam_ok(e, exam_try_compile(e, device, module, true, &program));
    return program;
}

anekit_request *exam_request(exam *e, anekit_program *program)
{
    anekit_request *request = NULL;
    if (program && exam_ok(e, anekit_request_create(program, &request, e->cli->diags)))
        cli_defer(e->cli, release_request, request);
    return request;
}

bool exam_write(exam *e, anekit_request *request, const char *port, exam_values values)
{
    anekit_buffer *buffer = anekit_request_buffer(request, port, e->cli->diags);
    return exam_ok(
        e, buffer ? anekit_buffer_write_floats(buffer, values.data, values.count, e->cli->diags)
                  : ANEKIT_ERROR_RUN);
}

exam_values exam_read(exam *e, anekit_request *request, const char *port)
{
    anekit_buffer *buffer = anekit_request_buffer(request, port, e->cli->diags);
    if (!exam_ok(e, buffer ? ANEKIT_OK : ANEKIT_ERROR_RUN))
        return (exam_values){0};
    exam_values values = exam_zeros(e, anekit_type_count(anekit_buffer_type(buffer)));
    if (!exam_ok(e, anekit_buffer_read_floats(buffer, values.data, values.count, e->cli->diags)))
        return (exam_values){0};
    return values;
}

exam_values exam_evaluate(exam *e, anekit_program *program, const exam_values *inputs)
{
    anekit_request *request = exam_request(e, program);
    if (!request)
        return (exam_values){0};
    const anekit_port *port;
    for (size_t i = 0; (port = anekit_program_port(program, i))->kind == ANEKIT_PORT_INPUT; i++)
        if (!exam_write(e, request, port->name, inputs[i]))
            return (exam_values){0};
    if (!exam_ok(e, anekit_request_run(request, e->cli->diags)))
        return (exam_values){0};
    return exam_read(e, request, port->name);
}

exam_difference exam_compare(exam_values found, exam_values wanted)
{
    exam_difference difference = {0};
    double apart = 0, whole = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        double a = found.data[i], b = wanted.data[i];
        whole += isfinite(b) ? b * b : 0;
        if ((a == b && !signbit(a) == !signbit(b)) || (isnan(a) && isnan(b)))
            continue;
        difference.first = difference.count++ ? difference.first : i;
        apart += isfinite(a) && isfinite(b) ? (a - b) * (a - b) : INFINITY;
    }
    difference.error = apart > 0 ? sqrt(apart / whole) : 0;
    return difference;
}

bool exam_agree(exam *e, exam_values found, exam_values wanted, const char *source,
                double tolerance)
{
    if (!found.data || !wanted.data)
        return false;
    exam_difference difference = exam_compare(found, wanted);
    if (difference.count == 0) {
        exam_note(e, "equals %s bit for bit", source);
        return true;
    }
    if (tolerance > 0 && difference.error <= tolerance) {
        exam_note(e, "relative error %.2g from %s", difference.error, source);
        return true;
    }
    return exam_fault(e,
                      "%zu of %zu values differ from %s, with a relative error of %.2g where %g is "
                      "allowed; element %zu is %g instead of %g",
                      difference.count, wanted.count, source, difference.error, tolerance,
                      difference.first, found.data[difference.first],
                      wanted.data[difference.first]);
}
