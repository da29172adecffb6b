/* Builds y = relu(W x + b) op by op, and runs it on the device named by the first argument. */
#include <anekit/anekit.h>

#include <stdio.h>

static anekit_status build(anekit_module **module, anekit_diags *diags)
{
    static const float weights[2][3] = {{1, 2, 3}, {-1, -2, -3}}, biases[2] = {0.5F, 1};
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &(anekit_type){ANEKIT_FP32, 2, {1, 3}});
    /* Borrowed weights are not copied. */
    anekit_value *weight =
        anekit_builder_borrow(b, "w", &(anekit_type){ANEKIT_FP32, 2, {2, 3}}, weights, NULL, NULL);
    anekit_value *bias =
        anekit_builder_constant(b, "b", &(anekit_type){ANEKIT_FP32, 1, {2}}, biases);
    anekit_value *sum = ANEKIT_OP(b, "linear", {"x", x}, {"weight", weight}, {"bias", bias});
    anekit_builder_output(b, "y", ANEKIT_OP(b, "relu", {"x", sum}));

    /* The builder keeps its first error, so this is the only check. */
    anekit_status status = anekit_builder_finish(b, module, diags);
    anekit_builder_destroy(b);
    return status;
}

int main(int argc, char **argv)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL;
    anekit_device *device = NULL;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    float x[3] = {1, 2, 3}, y[2];

    bool ok =
        !build(&module, diags) &&
        !anekit_device_open(argc > 1 ? argv[1] : "auto", NULL, &device, diags) &&
        !anekit_device_compile(device, module, NULL, &program, diags) &&
        !anekit_request_create(program, &request, diags) &&
        !anekit_buffer_write_floats(anekit_request_buffer(request, "x", diags), x, 3, diags) &&
        !anekit_request_run(request, diags) &&
        !anekit_buffer_read_floats(anekit_request_buffer(request, "y", diags), y, 2, diags);
    if (ok)
        printf("y = [%g, %g] on %s\n", y[0], y[1], anekit_device_name(device));

    fputs(anekit_diags_text(diags), stderr);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    anekit_module_destroy(module);
    anekit_diags_destroy(diags);
    return ok ? 0 : 1;
}
