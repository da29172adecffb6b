/* Each fault of a blocking call gives a clear error or a recovery, and the device works after. */
#include "base/clock.h"
#include "support/compiled.h"
#include "tests/rig.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_no_program(const rig *on, const char *fault, anekit_status expected,
                              const char *words)
{
    anekit_program *program = NULL;
    ane_double_set(fault);
    anekit_status status = rig_try_compile(on, 1, &program);
    ane_double_heal();
    expect_failure(on->diags, status, expected, words);
    assert_null(program);
}

/* The very program that failed, too. */
static void expect_recovery(const rig *on)
{
    anekit_request *request = rig_request(on, 1);
    rig_expect_run(on, request, 0, 1);
    anekit_request_destroy(request);
    rig_expect_working(on);
}

static void test_a_failed_compile_carries_apples_error(void **state)
{
    static const char *const parts[] = {"com.apple.appleneuralengine.compiler", "4242",
                                        "ANECCompile() FAILED", "CompilationFailure"};
    for (size_t i = 0; i < AK_COUNT(parts); i++)
        expect_no_program(*state, "compile-fails=always,error-code=4242", ANEKIT_ERROR_UNSUPPORTED,
                          parts[i]);
    expect_recovery(*state);
}

static void test_a_compile_that_fails_without_an_error(void **state)
{
    expect_no_program(*state, "compile-silent=always", ANEKIT_ERROR_UNSUPPORTED, "ompile");
    expect_recovery(*state);
}

static void test_the_compile_after_a_failure_waits(void **state)
{
    double began_ms = ak_now_ms();
    expect_no_program(*state, "compile-fails=1", ANEKIT_ERROR_UNSUPPORTED, "FAILED");
    setenv("ANEKIT_ANE_PAUSE_MS", "300", 1);
    rig_expect_working(*state);
    assert_true(ak_now_ms() - began_ms >= 300);
}

static void test_a_compile_that_outlasts_its_deadline(void **state)
{
    rig *on = *state;
    int64_t faults = ane_double_count("faults");
    on->options.timeout_ms = 400;
    expect_no_program(on, "compile-slow=1,delay-ms=800", ANEKIT_ERROR_TIMEOUT, "compile");
    assert_int_equal(ane_double_count("faults"), faults + 1);
    on->options.timeout_ms = 0;
    expect_recovery(on);
}

static void test_destroying_does_not_wait_for_an_overdue_compile(void **state)
{
    rig *on = *state;
    anekit_program *loaded = rig_compile(on, 2);
    on->options.timeout_ms = 400;
    expect_no_program(on, "compile-slow=1,delay-ms=1500", ANEKIT_ERROR_TIMEOUT, "compile");
    anekit_program_destroy(loaded);
    assert_int_equal(ane_double_count("loaded"), 1);
    on->options.timeout_ms = 0;
    expect_recovery(on);
}

static bool is_refused_after_fork(anekit_status status, anekit_diags *diags)
{
    bool is_refused =
        status == ANEKIT_ERROR_NO_DEVICE && strstr(anekit_diags_text(diags), "fork()");
    anekit_diags_clear(diags);
    return is_refused;
}

static void test_a_child_of_fork_leaves_the_engine_alone(void **state)
{
    const rig *on = *state;
    anekit_request *request = rig_request(on, 1);
    assert_true(rig_fill(request, 0));
    rig_require(on, anekit_request_submit(request, NULL, on->diags));
    rig_require(on, anekit_request_wait(request, PATIENCE_MS, on->diags));
    pid_t child = fork();
    if (child == 0) {
        anekit_diags *diags = on->diags;
        anekit_device *device;
        anekit_program *program;
        alarm(PATIENCE_MS / 1000);
        bool ok = is_refused_after_fork(anekit_request_run(request, diags), diags) &&
                  is_refused_after_fork(anekit_request_submit(request, NULL, diags), diags) &&
                  is_refused_after_fork(rig_try_compile(on, 2, &program), diags) &&
                  is_refused_after_fork(anekit_device_open("ane", NULL, &device, diags), diags) &&
                  !rig_fill(request, 1);
        anekit_request_destroy(request);
        anekit_device_destroy(on->device);
        _exit(ok && ane_double_count("loaded") == 1 ? 0 : 1);
    }
    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    rig_expect_run(on, request, 2, 1);
    anekit_request_destroy(request);
}

static void test_a_failed_load(void **state)
{
    expect_no_program(*state, "load-fails=always", ANEKIT_ERROR_RUN, "Program load failure");
    expect_no_program(*state, "load-silent=always", ANEKIT_ERROR_RUN, "attempts");
    expect_recovery(*state);
}

static void test_a_transient_load_error_is_retried(void **state)
{
    int64_t loads = ane_double_count("loads");
    ane_double_set("load-busy=3");
    rig_expect_working(*state);
    assert_int_equal(ane_double_count("loads") - loads, 4);
}

static void test_a_failed_unload(void **state)
{
    ane_double_set("unload-fails=always");
    expect_recovery(*state);
}

static void test_a_failed_evaluation(void **state)
{
    static const char *const cases[][2] = {{"evaluate-fails=1", "status=0x1d"},
                                           {"evaluate-fails=1,error-code=4242", "4242"},
                                           {"evaluate-silent=1", "failed"}};
    const rig *on = *state;
    anekit_request *request = rig_request(on, 1);
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        rig_expect_run(on, request, i, 1);
        ane_double_set(cases[i][0]);
        expect_failure(on->diags, anekit_request_run(request, on->diags), ANEKIT_ERROR_RUN,
                       cases[i][1]);
    }
    rig_expect_run(on, request, 9, 1);
    anekit_request_destroy(request);
}

static void test_ports_that_cannot_be_trusted(void **state)
{
    static const char *const cases[][2] = {{"attributes-nil=always", "modelAttributes"},
                                           {"strides-missing=always", "RowStride"},
                                           {"strides-text=always", "RowStride"},
                                           {"interleaved=always", "nterleave"}};
    for (size_t i = 0; i < AK_COUNT(cases); i++)
        expect_no_program(*state, cases[i][0], ANEKIT_ERROR_UNSUPPORTED, cases[i][1]);
    expect_recovery(*state);
}

static void test_a_descriptor_that_is_nil(void **state)
{
    expect_no_program(*state, "descriptor-nil=always", ANEKIT_ERROR_RUN, "modelWithMILText");
    expect_recovery(*state);
}

static void test_surfaces_that_fail(void **state)
{
    const rig *on = *state;
    anekit_program *program = rig_compile(on, 1);
    anekit_buffer *buffer = NULL;
    ane_double_set("surface-fails=1");
    expect_failure(on->diags, anekit_buffer_create(program, "x", &buffer, on->diags),
                   ANEKIT_ERROR_MEMORY, "IOSurface");
    rig_require(on, anekit_buffer_create(program, "x", &buffer, on->diags));
    float values[RIG_ELEMENTS] = {0};
    ane_double_set("lock-fails=1");
    expect_failure(on->diags, anekit_buffer_write_floats(buffer, values, RIG_ELEMENTS, on->diags),
                   ANEKIT_ERROR_RUN, "IOSurfaceLock");
    rig_require(on, anekit_buffer_write_floats(buffer, values, RIG_ELEMENTS, on->diags));
    anekit_buffer_destroy(buffer);
    anekit_program_destroy(program);
}

static void test_the_daemons_disk_is_full(void **state)
{
    expect_no_program(*state, "disk-full=always", ANEKIT_ERROR_IO, "No space left");
    expect_recovery(*state);
}

/* A limit on file size fails a write part of the way through, as a full disk does. */
static void test_our_disk_is_full(void **state)
{
    const rig *on = *state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t room = 0; room < 400; room += 150) {
        anekit_program *program = NULL;
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, usual.rlim_max}), 0);
        anekit_status status = rig_try_compile(on, 1, &program);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        expect_failure(on->diags, status, ANEKIT_ERROR_IO, "File too large");
    }
    expect_recovery(on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH_ROUTE(test_a_failed_compile_carries_apples_error),
        ON_EACH_ROUTE(test_a_compile_that_fails_without_an_error),
        RIG_TEST(test_the_compile_after_a_failure_waits, "client"),
        ON_EACH_ROUTE(test_a_compile_that_outlasts_its_deadline),
        RIG_TEST(test_destroying_does_not_wait_for_an_overdue_compile, "client"),
        ON_EACH_ROUTE(test_a_child_of_fork_leaves_the_engine_alone),
        ON_EACH_ROUTE(test_a_failed_load),
        ON_EACH_ROUTE(test_a_transient_load_error_is_retried),
        ON_TWO_ROUTES(test_a_failed_unload),
        ON_EACH_ROUTE(test_a_failed_evaluation),
        ON_TWO_ROUTES(test_ports_that_cannot_be_trusted),
        RIG_TEST(test_a_descriptor_that_is_nil, "memory"),
        RIG_TEST(test_surfaces_that_fail, "client"),
        ON_EACH_ROUTE(test_the_daemons_disk_is_full),
        ON_EACH_ROUTE(test_our_disk_is_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
