/* Apple's completion handler in each order that has been reported. Ours runs exactly once. */
#include "support/compiled.h"
#include "tests/rig.h"

#include <pthread.h>

enum {
    MAC_STACK_BYTES = 512 << 10 /* of a thread that asks for no more */
};

static atomic_int callback_count;

static void count_callback(void *context, anekit_status status, const anekit_diags *diags)
{
    (void)context, (void)status, (void)diags;
    callback_count++;
}

static void submit(const rig *on, anekit_request *request, size_t salt, const char *fault)
{
    anekit_submit_options options = {sizeof options, count_callback};
    callback_count = 0;
    assert_true(rig_fill(request, salt));
    ane_double_set(fault);
    rig_require(on, anekit_request_submit(request, &options, on->diags));
}

static void expect_success(const rig *on, anekit_request *request, size_t salt)
{
    rig_require(on, anekit_request_wait(request, PATIENCE_MS, on->diags));
    assert_true(rig_holds(request, salt, 1));
    assert_int_equal(callback_count, 1);
}

static void test_early_and_late(void **state)
{
    static const char *const faults[] = {"callback-early=1", "callback-races=1", "callback-late=1"};
    anekit_request *request = rig_request(*state, 1);
    for (size_t i = 0; i < AK_COUNT(faults); i++) {
        int64_t struck = ane_double_count("faults");
        submit(*state, request, i, faults[i]);
        expect_success(*state, request, i);
        assert_int_equal(ane_double_count("faults"), struck + 1);
    }
    anekit_request_destroy(request);
}

static void test_failures(void **state)
{
    static const char *const cases[][2] = {
        {"callback-fails=1", "status=0x1d"},
        {"callback-fails=1,callback-early=1", "status=0x1d"},
        {"callback-silent=1", "failed"},
        {"evaluate-fails=1", "status=0x1d"},
        {"evaluate-silent=1", "failed"},
        {"callback-before-no=1", "status=0x1d"},
        {"callback-after-no=1", "status=0x1d"},
    };
    const rig *on = *state;
    anekit_request *request = rig_request(on, 1);
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        submit(on, request, 99, cases[i][0]);
        expect_failure(on->diags, anekit_request_wait(request, PATIENCE_MS, on->diags),
                       ANEKIT_ERROR_RUN, cases[i][1]);
        assert_int_equal(callback_count, 1);
        /* The stale handler of the last case arrives while this one is in flight. */
        submit(on, request, i, "callback-late=1");
        expect_success(on, request, i);
    }
    anekit_request_destroy(request);
}

static void test_a_handler_that_outlives_its_program(void **state)
{
    const rig *on = *state;
    anekit_request *request = rig_request(on, 1);
    submit(on, request, 0, "callback-after-no=1");
    assert_int_equal(anekit_request_wait(request, PATIENCE_MS, NULL), ANEKIT_ERROR_RUN);
    anekit_request_destroy(request);
    rig_await("blocks", 0);
    assert_int_equal(callback_count, 1);
}

static void test_absent(void **state)
{
    rig *on = *state;
    anekit_program *program = rig_compile(on, 1);
    anekit_request *lost = NULL, *other = NULL;
    rig_require(on, anekit_request_create(program, &lost, on->diags));
    rig_require(on, anekit_request_create(program, &other, on->diags));
    anekit_program_destroy(program);
    submit(on, lost, 1, "callback-absent=1");
    rig_await("withheld", 1);
    expect_failure(on->diags, anekit_request_wait(lost, 20, on->diags), ANEKIT_ERROR_TIMEOUT,
                   "not completed");
    assert_int_equal(callback_count, 0);

    submit(on, other, 2, "");
    expect_success(on, other, 2);
    rig_expect_run(on, other, 3, 1);
    rig_expect_working(on);
    anekit_request_destroy(other);

    /* The engine may yet write to its surfaces, so they must outlast the request's handle. */
    anekit_request_destroy(lost);
    anekit_device_destroy(on->device);
    on->device = NULL;
    assert_int_equal(ane_double_count("surfaces"), 2);
    ane_double_flush_withheld(true);
}

static void test_everything_destroyed_in_flight(void **state)
{
    rig *on = *state;
    anekit_request *request = rig_request(on, 1);
    submit(on, request, 1, "callback-late=1");
    anekit_request_destroy(request);
    anekit_device_destroy(on->device);
    on->device = NULL;
    rig_await("loaded", 0);
    assert_int_equal(callback_count, 1);
}

static void use_a_deep_stack(void *context, anekit_status status, const anekit_diags *diags)
{
    volatile char frame[4 * MAC_STACK_BYTES];
    for (size_t i = sizeof frame; i > 0; i -= 1024)
        frame[i - 1] = 1;
    count_callback(context, status, diags);
}

static void test_a_callback_has_a_main_threads_stack(void **state)
{
    const rig *on = *state;
    anekit_request *request = rig_request(on, 1);
    anekit_submit_options options = {sizeof options, use_a_deep_stack};
    callback_count = 0;
    assert_true(rig_fill(request, 3));
    rig_require(on, anekit_request_submit(request, &options, on->diags));
    expect_success(on, request, 3);
    anekit_request_destroy(request);
}

int main(void)
{
    pthread_attr_t as_on_a_mac;
    if (pthread_attr_init(&as_on_a_mac) ||
        pthread_attr_setstacksize(&as_on_a_mac, MAC_STACK_BYTES) ||
        pthread_setattr_default_np(&as_on_a_mac))
        return 1;
    const struct CMUnitTest tests[] = {
        ON_TWO_ROUTES(test_early_and_late),
        ON_TWO_ROUTES(test_failures),
        ON_TWO_ROUTES(test_a_handler_that_outlives_its_program),
        ON_TWO_ROUTES(test_absent),
        RIG_TEST(test_a_callback_has_a_main_threads_stack, "client"),
        ON_TWO_ROUTES(test_everything_destroyed_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
