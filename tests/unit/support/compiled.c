#include "support/compiled.h"

static void require(const compiled *run, anekit_status status)
{
    if (status != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(run->diags));
}

compiled compile_module(const char *name, anekit_module *module)
{
    compiled run = {.diags = anekit_diags_create()};
    anekit_device *device;
    require(&run, anekit_device_open(name, NULL, &device, run.diags));
    require(&run, anekit_device_compile(device, module, NULL, &run.program, run.diags));
    anekit_module_destroy(module);
    anekit_device_destroy(device);
    require(&run, anekit_request_create(run.program, &run.request, run.diags));
    return run;
}

compiled compile_text(const char *device, const char *text)
{
    return compile_module(device, mil_parse(text, NULL, ANEKIT_MISSING_WEIGHTS_FAIL));
}

void compiled_destroy(compiled *run)
{
    anekit_program_destroy(run->program);
    anekit_request_destroy(run->request);
    anekit_diags_destroy(run->diags);
}

void put_floats(const compiled *run, const char *port, const float *values, size_t count)
{
    anekit_buffer *buffer = anekit_request_buffer(run->request, port, run->diags);
    require(run, anekit_buffer_write_floats(buffer, values, count, run->diags));
}

void expect_floats(const compiled *run, const char *port, const float *values, size_t count)
{
    float found[64];
    assert_true(count <= AK_COUNT(found));
    anekit_buffer *buffer = anekit_request_buffer(run->request, port, run->diags);
    require(run, anekit_buffer_read_floats(buffer, found, count, run->diags));
    for (size_t i = 0; i < count; i++)
        if (found[i] != values[i])
            fail_msg("%s[%zu] is %g, not %g", port, i, found[i], values[i]);
}

void run_once(const compiled *run)
{
    require(run, anekit_request_run(run->request, run->diags));
}

void expect_failure(anekit_diags *diags, anekit_status status, anekit_status expected,
                    const char *words)
{
    if (status != expected || !strstr(anekit_diags_text(diags), words))
        fail_msg("wanted %s with \"%s\", got %s with: %s", anekit_status_name(expected), words,
                 anekit_status_name(status), anekit_diags_text(diags));
    anekit_diags_clear(diags);
}
