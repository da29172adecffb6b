/* The queue, on a device without one of its own. */
#include "support/compiled.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    THREADS = 4,
    REQUESTS_EACH = 50,
    ROUNDS = 10
};

static const char squarer[] = MIL_PROGRAM("fp32 x", MIL_OP("fp32 y = mul(x = x, y = x)"), "y");

static anekit_request *request_for(anekit_program *program, float x)
{
    anekit_request *request;
    anekit_request_create(program, &request, NULL);
    anekit_buffer_write_floats(anekit_request_buffer(request, "x", NULL), &x, 1, NULL);
    return request;
}

static float result_of(anekit_request *request)
{
    float y = -1;
    anekit_buffer_read_floats(anekit_request_buffer(request, "y", NULL), &y, 1, NULL);
    return y;
}

static atomic_int completions, mistakes;

static void count_completion(void *context, anekit_status status, const anekit_diags *diags)
{
    (void)context;
    mistakes += status != ANEKIT_OK || anekit_diags_count(diags) > 0;
    completions++;
}

static void *submit_rounds(void *program)
{
    anekit_submit_options options = {sizeof options, count_completion};
    anekit_request *requests[REQUESTS_EACH];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < REQUESTS_EACH; i++) {
            requests[i] = request_for(program, (float)(i + round));
            mistakes += anekit_request_submit(requests[i], &options, NULL) != ANEKIT_OK;
        }
        for (int i = 0; i < REQUESTS_EACH; i++) {
            mistakes += anekit_request_wait(requests[i], ANEKIT_WAIT_FOREVER, NULL) != ANEKIT_OK;
            mistakes += result_of(requests[i]) != (float)((i + round) * (i + round));
            anekit_request_destroy(requests[i]);
        }
    }
    return NULL;
}

static void threads_share_a_program(void **state)
{
    (void)state;
    compiled run = compile_text("cpu", squarer);
    pthread_t threads[THREADS];
    completions = mistakes = 0;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, submit_rounds, run.program), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(mistakes, 0);
    assert_int_equal(completions, THREADS * REQUESTS_EACH * ROUNDS);
    compiled_destroy(&run);
}

/* Holds the device's thread in a callback, so that what is submitted stays in flight. */
typedef struct gate {
    pthread_mutex_t lock;
    anekit_request *extra; /* submitted from the callback once the gate opens */
} gate;

static void pass_gate(void *context, anekit_status status, const anekit_diags *diags)
{
    gate *closed = context;
    count_completion(NULL, status, diags);
    pthread_mutex_lock(&closed->lock);
    pthread_mutex_unlock(&closed->lock);
    mistakes += anekit_request_submit(closed->extra, NULL, NULL) != ANEKIT_OK;
    mistakes += anekit_request_wait(closed->extra, 1, NULL) != ANEKIT_ERROR_ARGUMENT;
}

static void a_full_queue_pushes_back(void **state)
{
    (void)state;
    compiled run = compile_text("ref", squarer);
    anekit_diags *diags = run.diags;
    gate closed = {PTHREAD_MUTEX_INITIALIZER, request_for(run.program, 9)};
    completions = mistakes = 0;
    pthread_mutex_lock(&closed.lock);
    put_floats(&run, "x", FLOATS(1));
    anekit_submit_options gated = {sizeof gated, pass_gate, &closed};
    assert_int_equal(anekit_request_submit(run.request, &gated, diags), ANEKIT_OK);
    while (completions == 0)
        sched_yield();

    anekit_submit_options impatient = {sizeof impatient, count_completion, .timeout_ms = 5};
    anekit_request *last = NULL;
    for (int i = 0; i < ANEKIT_QUEUE_DEPTH; i++) {
        anekit_request_destroy(last);
        last = request_for(run.program, 3);
        assert_int_equal(anekit_request_submit(last, &impatient, diags), ANEKIT_OK);
    }
    expect_failure(diags, anekit_request_submit(closed.extra, &impatient, diags),
                   ANEKIT_ERROR_TIMEOUT, "127 requests in flight");
    expect_failure(diags, anekit_request_wait(last, 2, diags), ANEKIT_ERROR_TIMEOUT,
                   "not completed");
    expect_failure(diags, anekit_request_run(last, diags), ANEKIT_ERROR_ARGUMENT, "in flight");

    pthread_mutex_unlock(&closed.lock);
    assert_int_equal(anekit_request_wait(last, ANEKIT_WAIT_FOREVER, diags), ANEKIT_OK);
    assert_int_equal(anekit_request_wait(closed.extra, ANEKIT_WAIT_FOREVER, diags), ANEKIT_OK);
    assert_true(result_of(last) == 9 && result_of(closed.extra) == 81);
    assert_int_equal(completions, 1 + ANEKIT_QUEUE_DEPTH);
    assert_int_equal(mistakes, 0);
    anekit_request_destroy(last);
    anekit_request_destroy(closed.extra);
    compiled_destroy(&run);
}

static void a_failure_reaches_the_waiter(void **state)
{
    (void)state;
    compiled run =
        compile_text("cpu", MIL_PROGRAM("int32 x",
                                        MIL_OP("fp32 y = gather(x = tensor<fp32, [2]>([5, 6]), "
                                               "indices = x, validate_indices = bool(true))"),
                                        "y"));
    expect_failure(run.diags, anekit_request_wait(run.request, 0, run.diags), ANEKIT_ERROR_ARGUMENT,
                   "never submitted");
    put_floats(&run, "x", FLOATS(2));
    assert_int_equal(anekit_request_submit(run.request, NULL, run.diags), ANEKIT_OK);
    expect_failure(run.diags, anekit_request_wait(run.request, ANEKIT_WAIT_FOREVER, run.diags),
                   ANEKIT_ERROR_RUN, "gather");
    put_floats(&run, "x", FLOATS(1));
    assert_int_equal(anekit_request_submit(run.request, NULL, run.diags), ANEKIT_OK);
    assert_int_equal(anekit_request_wait(run.request, ANEKIT_WAIT_FOREVER, run.diags), ANEKIT_OK);
    expect_floats(&run, "y", FLOATS(6));
    compiled_destroy(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_program),
        cmocka_unit_test(a_full_queue_pushes_back),
        cmocka_unit_test(a_failure_reaches_the_waiter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
