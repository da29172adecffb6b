/* Surfaces that pass between programs, to the caller and to Metal, without a copy. */
#include "support/compiled.h"
#include "tests/rig.h"

static anekit_buffer *buffer_of(anekit_request *request, const char *port)
{
    anekit_buffer *buffer = anekit_request_buffer(request, port, NULL);
    assert_non_null(buffer);
    return buffer;
}

static void test_an_output_feeds_the_next_program_untouched(void **state)
{
    const rig *on = *state;
    anekit_request *chain[] = {rig_request(on, 5), rig_request(on, -6)};
    rig_require(on, anekit_request_bind(chain[1], "x", buffer_of(chain[0], "y"), on->diags));
    assert_true(rig_fill(chain[0], 0));
    buffer_of(chain[1], "y");
    int64_t locks = ane_double_count("locks");
    rig_require(on, anekit_request_run_all(chain, 2, on->diags));
    assert_int_equal(ane_double_count("locks"), locks);
    assert_int_equal(ane_double_count("surfaces"), 3);
    float values[RIG_ELEMENTS];
    rig_require(on,
                anekit_buffer_read_floats(buffer_of(chain[1], "y"), values, RIG_ELEMENTS, NULL));
    for (int i = 0; i < RIG_ELEMENTS; i++)
        assert_true(values[i] == i % 32 + 2 * (i % 2) - 1);
    anekit_request_destroy(chain[0]);
    anekit_request_destroy(chain[1]);
}

static void test_an_imported_surface_outlives_its_exporter(void **state)
{
    const rig *on = *state;
    anekit_request *exporter = rig_request(on, 1), *request;
    anekit_program *program = rig_compile(on, 2);
    anekit_buffer *imported;
    void *surface;
    assert_true(rig_fill(exporter, 5));
    rig_require(on, anekit_ane_buffer_surface(buffer_of(exporter, "x"), &surface, on->diags));
    rig_require(on, anekit_ane_buffer_import(program, "x", surface, &imported, on->diags));
    anekit_request_destroy(exporter);
    rig_require(on, anekit_request_create(program, &request, on->diags));
    rig_require(on, anekit_request_bind(request, "x", imported, on->diags));
    rig_require(on, anekit_request_run(request, on->diags));
    assert_true(rig_holds(request, 5, 2));
    anekit_buffer_destroy(imported);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
}

static uint16_t *gpu_view(const rig *on, anekit_buffer *buffer)
{
    void *shared;
    rig_require(on, anekit_ane_buffer_metal(buffer, NULL, &shared, on->diags));
    return ane_double_gpu_view(shared);
}

/* The input arrives only after the submission, so an engine that did not wait would miss it. */
static void test_the_gpu_feeds_the_engine(void **state)
{
    const rig *on = *state;
    anekit_request *request = rig_request(on, 2);
    anekit_buffer *x = buffer_of(request, "x"), *y = buffer_of(request, "y");
    uint16_t *gpu_x = gpu_view(on, x), *gpu_y = gpu_view(on, y);
    anekit_ane_event *event;
    rig_require(on, anekit_ane_event_create(NULL, &event, on->diags));
    rig_require(on, anekit_ane_buffer_wait_for(x, event, 1, on->diags));
    rig_require(on, anekit_ane_buffer_then_signal(y, event, 2, on->diags));
    rig_require(on, anekit_request_submit(request, NULL, on->diags));
    rig_await("in_flight", 1);
    assert_int_equal(anekit_ane_event_wait(event, 2, 20, NULL), ANEKIT_ERROR_TIMEOUT);
    ak_store(ANEKIT_FP16, gpu_x, 0, 40);
    anekit_ane_event_signal(event, 1);
    rig_require(on, anekit_ane_event_wait(event, 2, PATIENCE_MS, on->diags));
    assert_true(ak_load(ANEKIT_FP16, gpu_y, 0) == 42);
    rig_require(on, anekit_request_wait(request, PATIENCE_MS, on->diags));
    anekit_ane_event_destroy(event);
    anekit_request_destroy(request);
}

static void test_a_failed_run_still_frees_the_gpu(void **state)
{
    const rig *on = *state;
    anekit_request *request = rig_request(on, 2);
    anekit_ane_event *event;
    assert_true(rig_fill(request, 0));
    rig_require(on, anekit_ane_event_create(NULL, &event, on->diags));
    rig_require(on, anekit_ane_buffer_then_signal(buffer_of(request, "y"), event, 1, on->diags));
    ane_double_set(ak_streq(on->options.route, "e5rt") ? "evaluate-fails=1" : "callback-fails=1");
    rig_require(on, anekit_request_submit(request, NULL, on->diags));
    assert_int_equal(anekit_request_wait(request, PATIENCE_MS, NULL), ANEKIT_ERROR_RUN);
    rig_require(on, anekit_ane_event_wait(event, 1, 0, on->diags));
    anekit_ane_event_destroy(event);
    anekit_request_destroy(request);
}

/* One buffer for both ports, so the engine writes elsewhere and a copy follows. */
static void test_fences_on_a_buffer_that_only_copies_touch(void **state)
{
    static const char *const faults[] = {"", "evaluate-fails=1", "lock-fails=1"};
    const rig *on = *state;
    anekit_request *request = rig_request(on, 2);
    anekit_buffer *both = buffer_of(request, "x");
    anekit_ane_event *event;
    rig_require(on, anekit_request_bind(request, "y", both, on->diags));
    rig_require(on, anekit_ane_event_create(NULL, &event, on->diags));
    for (size_t i = 0; i < AK_COUNT(faults); i++) {
        rig_require(on, anekit_ane_buffer_then_signal(both, event, i + 1, on->diags));
        ane_double_set(faults[i]);
        assert_int_equal(anekit_request_run(request, NULL), i ? ANEKIT_ERROR_RUN : ANEKIT_OK);
        rig_require(on, anekit_ane_event_wait(event, i + 1, 0, on->diags));
    }
    anekit_ane_event_destroy(event);
    anekit_request_destroy(request);
}

static void test_a_mac_without_a_gpu(void **state)
{
    const rig *on = *state;
    anekit_ane_event *event;
    ane_double_set("has-metal=0");
    anekit_status status = anekit_ane_event_create(NULL, &event, on->diags);
    ane_double_set("has-metal=1");
    expect_failure(on->diags, status, ANEKIT_ERROR_NO_DEVICE, "no GPU");
    rig_expect_working(on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH_ROUTE(test_an_output_feeds_the_next_program_untouched),
        ON_EACH_ROUTE(test_an_imported_surface_outlives_its_exporter),
        RIG_TEST(test_a_mac_without_a_gpu, "client"),
        RIG_TEST(test_the_gpu_feeds_the_engine, "client"),
        ON_EACH_ROUTE(test_fences_on_a_buffer_that_only_copies_touch),
        ON_EACH_ROUTE(test_a_failed_run_still_frees_the_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
