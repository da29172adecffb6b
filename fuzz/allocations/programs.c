/* Usage: test_allocations [MODEL...]
 * Fails the allocations of loading, compiling and running those models. Without any it takes its
 * own, and language models too. */
#include "failing.h"

#include "base/file.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_ELEMENTS 4096

typedef struct subject {
    const char *path, *device;
    const anekit_module *module;
} subject;

static anekit_status load(const void *context, double *result, anekit_diags *diags)
{
    anekit_module *module = NULL;
    AK_TRY(anekit_module_load(context, &fuzz_load_options, &module, diags));
    *result = (double)anekit_module_find_function(module, NULL)->op_count;
    anekit_module_destroy(module);
    return ANEKIT_OK;
}

static anekit_status save(const void *context, double *result, anekit_diags *diags)
{
    const subject *s = context;
    const anekit_save_options options = {sizeof options, .overwrite = 1};
    AK_TRY(anekit_module_save(s->module, s->path, &options, diags));
    *result = ak_path_kind_of(s->path);
    return ANEKIT_OK;
}

/* Writes the inputs, or adds up the outputs. */
static anekit_status visit_ports(const anekit_program *program, anekit_request *request,
                                 double *sum, anekit_diags *diags)
{
    static float values[MAX_ELEMENTS];
    for (size_t i = 0; i < anekit_program_port_count(program); i++) {
        const anekit_port *port = anekit_program_port(program, i);
        if ((port->kind == ANEKIT_PORT_OUTPUT) != (sum != NULL))
            continue;
        anekit_buffer *buffer = anekit_request_buffer(request, port->name, diags);
        if (!buffer)
            return ANEKIT_ERROR_MEMORY;
        size_t count = anekit_type_count(anekit_buffer_type(buffer));
        if (count > MAX_ELEMENTS)
            return ANEKIT_ERROR_UNSUPPORTED;
        for (size_t k = 0; k < count; k++)
            values[k] = (float)(k % 3 == 0);
        AK_TRY(sum ? anekit_buffer_read_floats(buffer, values, count, diags)
                   : anekit_buffer_write_floats(buffer, values, count, diags));
        for (size_t k = 0; sum && k < count; k++)
            *sum += fabsf(values[k]);
    }
    return ANEKIT_OK;
}

static anekit_status compile_and_run(const void *context, double *result, anekit_diags *diags)
{
    const subject *s = context;
    const anekit_device_options one_thread = {sizeof one_thread, .threads = 1};
    const anekit_compile_options options = {sizeof options, .fallback = "cpu"};
    anekit_device *device = NULL;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    anekit_status status = anekit_device_open(s->device, &one_thread, &device, diags);
    if (status == ANEKIT_OK)
        status = anekit_device_compile(device, s->module, &options, &program, diags);
    if (status == ANEKIT_OK)
        status = anekit_request_create(program, &request, diags);
    if (status == ANEKIT_OK)
        status = visit_ports(program, request, NULL, diags);
    if (status == ANEKIT_OK)
        status = anekit_request_run(request, diags);
    if (status == ANEKIT_OK)
        status = visit_ports(program, request, result, diags);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    return status;
}

static anekit_status differentiate(const void *context, double *result, anekit_diags *diags)
{
    anekit_module *gradients = NULL;
    AK_TRY(anekit_module_gradients(context, NULL, &gradients, diags));
    anekit_status status = compile_and_run(&(subject){NULL, "ref", gradients}, result, diags);
    anekit_module_destroy(gradients);
    return status;
}

static anekit_status check(const void *context, double *result, anekit_diags *diags)
{
    const anekit_check_options options = {sizeof options, .chip = "m1"};
    anekit_report *report = NULL;
    AK_TRY(anekit_module_check(context, &options, &report, diags));
    *result = (double)anekit_report_count(report);
    anekit_report_destroy(report);
    return ANEKIT_OK;
}

/* Returns how many of the steps do not apply to this model, or -1 if it does not load. */
static int fail_in_model(const char *path, bool saves)
{
    static const char *const devices[] = {"ref", "cpu", "sim:m4"};
    static const char *const forms[] = {"saved.mlmodelc", "saved.mlpackage"};
    anekit_module *module = NULL;
    if (!fail_each_allocation(path, load, path) ||
        anekit_module_load(path, &fuzz_load_options, &module, NULL) != ANEKIT_OK)
        return -1;
    int left_out = !fail_each_allocation("check", check, module);
    for (size_t i = 0; i < AK_COUNT(devices); i++)
        left_out += !fail_each_allocation(devices[i], compile_and_run,
                                          &(subject){NULL, devices[i], module});
    left_out += !fail_each_allocation("gradients", differentiate, module);
    for (size_t i = 0; saves && i < AK_COUNT(forms); i++)
        left_out += !fail_each_allocation("save", save, &(subject){forms[i], NULL, module}) ||
                    !fail_each_allocation(forms[i], load, forms[i]);
    anekit_module_destroy(module);
    return left_out;
}

int main(int count, char **arguments)
{
    failing_wrap_jansson();
    for (int i = 1; i < count; i++)
        (void)fail_in_model(arguments[i], false);
    if (count > 1)
        return failing_summary() > 0;

    char folder[] = "allocations-XXXXXX";
    fuzz_require(mkdtemp(folder) && chdir(folder) == 0, "the current folder is writable", NULL);
    fuzz_require(fail_in_model(FUZZ_ROOT "/fuzz/allocations/layers.mil", true) == 0,
                 "every step works while memory lasts", NULL);
    fuzz_require(fail_in_model(FUZZ_ROOT "/fuzz/allocations/control.mil", false) == 1,
                 "every step but gradients works while memory lasts", NULL);
#ifndef AK_WITHOUT_LLM
    fail_in_language_models();
#endif
    return chdir("..") != 0 || !ak_path_remove(folder) || failing_summary() > 0;
}
