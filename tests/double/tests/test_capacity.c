/* The engine's two limits: requests in flight, and loaded programs. */
#include "tests/rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    THREAD_COUNT = 4,
    REQUESTS_PER_THREAD = 2500,
    WINDOW = 50, /* in flight for each thread, so that together they overfill the queue */
    PROGRAM_COUNT = 1000,
    ADDEND = 3,
    MAC_DESCRIPTOR_LIMIT = 256,
};

typedef struct submitter {
    anekit_program *program;
    size_t first_salt, right_count;
    atomic_size_t callback_count;
} submitter;

static void count_callback(void *context, anekit_status status, const anekit_diags *diags)
{
    (void)diags;
    ((submitter *)context)->callback_count += status == ANEKIT_OK;
}

static void *submit_all(void *context)
{
    submitter *self = context;
    anekit_submit_options options = {sizeof options, count_callback, self};
    anekit_request *requests[WINDOW] = {0};
    for (size_t i = 0; i < REQUESTS_PER_THREAD + WINDOW; i++) {
        anekit_request **request = &requests[i % WINDOW];
        size_t salt = self->first_salt + i;
        if (i < WINDOW)
            anekit_request_create(self->program, request, NULL);
        else if (anekit_request_wait(*request, PATIENCE_MS, NULL) == ANEKIT_OK)
            self->right_count += rig_holds(*request, salt - WINDOW, ADDEND);
        if (i >= REQUESTS_PER_THREAD)
            anekit_request_destroy(*request);
        else if (rig_fill(*request, salt))
            anekit_request_submit(*request, &options, NULL);
    }
    return NULL;
}

static void flood(const rig *on, bool fills_the_queue)
{
    anekit_program *program = rig_compile(on, ADDEND);
    submitter submitters[THREAD_COUNT];
    pthread_t threads[THREAD_COUNT];
    ane_double_set("paused=1");
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        submitters[i] = (submitter){program, i * REQUESTS_PER_THREAD};
        assert_int_equal(pthread_create(&threads[i], NULL, submit_all, &submitters[i]), 0);
    }
    if (fills_the_queue) {
        rig_await("in_flight", ANEKIT_QUEUE_DEPTH);
        usleep(50000); /* time for one too many */
    }
    ane_double_set("paused=0");
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    anekit_program_destroy(program);
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        assert_int_equal(submitters[i].right_count, REQUESTS_PER_THREAD);
        assert_int_equal(submitters[i].callback_count, REQUESTS_PER_THREAD);
    }
    assert_int_equal(ane_double_count("in_flight_peak"), fills_the_queue ? 127 : 0);
}

static void test_ten_thousand_queued_requests(void **state)
{
    flood(*state, true);
}

static void test_ten_thousand_that_complete_in_odd_orders(void **state)
{
    ane_double_set("reversed=1,callback-early=2000@1000,callback-races=2000@3000,"
                   "callback-late=100@2000");
    flood(*state, true);
}

static void test_ten_thousand_without_apples_queue(void **state)
{
    flood(*state, false);
}

/* All stay alive, so the first ones have been evicted by the time that they run. */
static void keep_and_run(const rig *on, int count)
{
    anekit_request *requests[PROGRAM_COUNT];
    int64_t compiles = ane_double_count("compiles");
    for (int i = 0; i < count; i++)
        requests[i] = rig_request(on, i + 1);
    assert_int_equal(ane_double_count("compiles") - compiles, count);
    for (int i = 0; i < count; i++)
        rig_expect_run(on, requests[i], (size_t)i, i + 1);
    for (int i = 0; i < count; i++)
        anekit_request_destroy(requests[i]);
}

static void test_a_thousand_programs(void **state)
{
    keep_and_run(*state, PROGRAM_COUNT);
    assert_in_range(ane_double_count("loaded_peak"), 2, 99);
}

static void test_more_programs_than_the_engine_holds(void **state)
{
    keep_and_run(*state, 150);
    assert_in_range(ane_double_count("loaded_peak"), 2, 99);
}

/* The slots are the machine's, so other processes may have nearly all. */
static void test_an_engine_that_others_have_filled(void **state)
{
    ane_double_set("program-limit=3");
    keep_and_run(*state, 6);
    assert_int_equal(ane_double_count("loaded_peak"), 3);
}

static void test_a_program_in_flight_is_not_evicted(void **state)
{
    const rig *on = *state;
    anekit_request *request = rig_request(on, 1999);
    ane_double_set("paused=1");
    assert_true(rig_fill(request, 1));
    rig_require(on, anekit_request_submit(request, NULL, on->diags));
    rig_await("in_flight", 1);
    keep_and_run(on, 130);
    ane_double_set("paused=0");
    rig_require(on, anekit_request_wait(request, PATIENCE_MS, on->diags));
    assert_true(rig_holds(request, 1, 1999));
    anekit_request_destroy(request);
}

static void test_eviction_from_the_cache_purges_the_daemons(void **state)
{
    rig *on = *state;
    anekit_device_options options = {sizeof options, .cache_bytes = 1};
    anekit_device_destroy(on->device);
    rig_require(on, anekit_device_open("ane", &options, &on->device, on->diags));
    anekit_program *held = rig_compile(on, 1);
    int64_t compiles = ane_double_count("compiles");
    static const int addends[] = {2, 3, 2, 1};
    for (size_t i = 0; i < sizeof addends / sizeof *addends; i++)
        anekit_program_destroy(rig_compile(on, addends[i]));
    assert_int_equal(ane_double_count("compiles") - compiles, 3);
    anekit_program_destroy(held);
}

int main(void)
{
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAC_DESCRIPTOR_LIMIT, MAC_DESCRIPTOR_LIMIT}) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        ON_TWO_ROUTES(test_ten_thousand_queued_requests),
        RIG_TEST(test_ten_thousand_that_complete_in_odd_orders, "client"),
        RIG_TEST(test_ten_thousand_without_apples_queue, "e5rt"),
        RIG_TEST(test_a_thousand_programs, "client"),
        RIG_TEST(test_more_programs_than_the_engine_holds, "memory"),
        RIG_TEST(test_more_programs_than_the_engine_holds, "e5rt"),
        ON_EACH_ROUTE(test_an_engine_that_others_have_filled),
        ON_TWO_ROUTES(test_eviction_from_the_cache_purges_the_daemons),
        ON_TWO_ROUTES(test_a_program_in_flight_is_not_evicted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
