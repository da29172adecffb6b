#include "tests/rig.h"

#include "support/workspace.h"

#include <stdlib.h>
#include <unistd.h>

const char *rig_path(const rig *on, const char *name)
{
    return workspace_path(on->space, name);
}

void rig_require(const rig *on, anekit_status status)
{
    if (status != ANEKIT_OK)
        fail_msg("%s: %s", anekit_status_name(status), anekit_diags_text(on->diags));
}

void rig_await(const char *counter, int64_t value)
{
    for (int waited_ms = 0; ane_double_count(counter) != value; waited_ms++) {
        if (waited_ms == PATIENCE_MS)
            fail_msg("%s is %lld, not %lld; alive: %s", counter,
                     (long long)ane_double_count(counter), (long long)value,
                     ane_double_live_objects());
        usleep(1000);
    }
}

int rig_open(void **state)
{
    static rig on;
    const char *route = *state;
    assert_int_equal(workspace_open(state), 0);
    workspace *space = *state;
    on = (rig){space, space->diags, .options = {sizeof on.options, .route = route}};
    *state = &on;
    ane_double_heal();
    ane_double_set("row-bytes=64,e5rt-row-bytes=1,program-limit=128,delay-ms=50");
    ane_double_set(ak_arena_format(&space->arena, "folder=%s", workspace_path(space, "mac")));
    ane_double_reset_peaks();
    setenv("ANEKIT_CACHE_DIR", workspace_path(space, "cache"), 1);
    setenv("ANEKIT_ANE_PAUSE_MS", "0", 1);
    rig_require(&on, anekit_device_open("ane", NULL, &on.device, on.diags));
    return 0;
}

int rig_close(void **state)
{
    rig *on = *state;
    anekit_device_destroy(on->device);
    static const char *const counters[] = {"objects", "surfaces", "blocks", "loaded"};
    for (size_t i = 0; i < AK_COUNT(counters); i++)
        rig_await(counters[i], 0);
    *state = on->space;
    return workspace_close(state);
}

anekit_status rig_try_compile(const rig *on, int addend, anekit_program **out)
{
    anekit_type type = {ANEKIT_FP16, 4, {1, 3, 1, RIG_ELEMENTS / 3}};
    uint16_t weight[RIG_ELEMENTS];
    for (size_t i = 0; i < RIG_ELEMENTS; i++)
        ak_store(ANEKIT_FP16, weight, i, addend + (int)(i % 2));
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &type);
    anekit_builder_output(
        b, "y",
        ANEKIT_OP(b, "add", {"x", x}, {"y", anekit_builder_constant(b, "w", &type, weight)}));
    anekit_module *module = NULL;
    rig_require(on, anekit_builder_finish(b, &module, on->diags));
    anekit_builder_destroy(b);
    anekit_status status = anekit_device_compile(on->device, module, &on->options, out, on->diags);
    anekit_module_destroy(module);
    return status;
}

anekit_program *rig_compile(const rig *on, int addend)
{
    anekit_program *program = NULL;
    rig_require(on, rig_try_compile(on, addend, &program));
    return program;
}

anekit_request *rig_request(const rig *on, int addend)
{
    anekit_program *program = rig_compile(on, addend);
    anekit_request *request = NULL;
    rig_require(on, anekit_request_create(program, &request, on->diags));
    anekit_program_destroy(program);
    return request;
}

/* Spells the salt in base 32, again and again. */
static float input_value(size_t index, size_t salt)
{
    return (float)(((salt >> (index % 4 * 5)) + index) % 32);
}

bool rig_fill(anekit_request *request, size_t salt)
{
    float values[RIG_ELEMENTS];
    for (size_t i = 0; i < RIG_ELEMENTS; i++)
        values[i] = input_value(i, salt);
    return anekit_buffer_write_floats(anekit_request_buffer(request, "x", NULL), values,
                                      RIG_ELEMENTS, NULL) == ANEKIT_OK;
}

bool rig_holds(anekit_request *request, size_t salt, int addend)
{
    float values[RIG_ELEMENTS];
    bool is_right = anekit_buffer_read_floats(anekit_request_buffer(request, "y", NULL), values,
                                              RIG_ELEMENTS, NULL) == ANEKIT_OK;
    for (size_t i = 0; is_right && i < RIG_ELEMENTS; i++)
        is_right = values[i] == input_value(i, salt) + (float)(addend + (int)(i % 2));
    return is_right;
}

void rig_expect_run(const rig *on, anekit_request *request, size_t salt, int addend)
{
    assert_true(rig_fill(request, salt));
    rig_require(on, anekit_request_run(request, on->diags));
    assert_true(rig_holds(request, salt, addend));
}

void rig_expect_working(const rig *on)
{
    static int addend = 1500;
    anekit_request *request = rig_request(on, ++addend);
    rig_expect_run(on, request, 7, addend);
    anekit_request_destroy(request);
}
