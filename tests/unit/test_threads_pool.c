#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

#define THREADS 5
#define MAX_TASKS 40

/* Plain counters: only the pool orders their accesses, which TSan checks. */
typedef struct tally {
    ak_pool *pool;
    int by_task[MAX_TASKS];
    int by_worker[THREADS];
} tally;

static void count(void *context, size_t task, int worker)
{
    tally *t = context;
    t->by_task[task]++;
    t->by_worker[worker]++;
}

static bool runs_each_task_once(ak_pool *pool, size_t tasks)
{
    tally t = {pool};
    ak_pool_for(pool, tasks, count, &t);
    size_t total = 0;
    for (int worker = 0; worker < ak_pool_threads(pool); worker++)
        total += t.by_worker[worker];
    bool right = total == tasks;
    for (size_t i = 0; i < MAX_TASKS; i++)
        right &= t.by_task[i] == (i < tasks);
    return right;
}

/* Gives NULL on success. */
static void *run_many_loops(void *pool)
{
    for (size_t i = 0; i < 3000; i++) {
        if (!runs_each_task_once(pool, i % MAX_TASKS))
            return pool;
    }
    return NULL;
}

static void callers_share_a_pool(void **state)
{
    pthread_t other;
    void *failed = *state;
    assert_int_equal(pthread_create(&other, NULL, run_many_loops, *state), 0);
    assert_null(run_many_loops(*state));
    pthread_join(other, &failed);
    assert_null(failed);
}

static void nest(void *context, size_t task, int worker)
{
    (void)worker;
    tally *t = context;
    t->by_task[task] = runs_each_task_once(t->pool, 7);
}

static void loops_nest(void **state)
{
    tally t = {*state};
    ak_pool_for(t.pool, MAX_TASKS, nest, &t);
    for (size_t i = 0; i < MAX_TASKS; i++)
        assert_int_equal(t.by_task[i], 1);
}

static void meet(void *context, size_t task, int worker)
{
    (void)task;
    atomic_uint *arrived = context;
    atomic_fetch_or(arrived, 1U << worker);
    time_t deadline = time(NULL) + 20;
    while (atomic_load(arrived) != (1U << THREADS) - 1 && time(NULL) < deadline)
        sched_yield();
}

static void sleeping_workers_all_wake(void **state)
{
    for (int round = 0; round < 3; round++) {
        nanosleep(&(struct timespec){0, 20000000}, NULL);
        atomic_uint arrived = 0;
        ak_pool_for(*state, THREADS, meet, &arrived);
        assert_int_equal(arrived, (1U << THREADS) - 1);
    }
}

static void no_pool_is_one_thread(void **state)
{
    (void)state;
    assert_int_equal(ak_pool_threads(NULL), 1);
    assert_true(runs_each_task_once(NULL, 9));
}

static void the_default_follows_affinity(void **state)
{
    (void)state;
    assert_in_range(ak_default_threads(), 1, AK_POOL_MAX_THREADS);
#ifdef __linux__
    cpu_set_t before;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int threads = ak_default_threads();
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(threads, 1);
#endif
}

static int create_pool(void **state)
{
    *state = ak_pool_create(THREADS);
    return *state ? 0 : -1;
}

static int destroy_pool(void **state)
{
    ak_pool_destroy(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_share_a_pool),         cmocka_unit_test(loops_nest),
        cmocka_unit_test(sleeping_workers_all_wake),    cmocka_unit_test(no_pool_is_one_thread),
        cmocka_unit_test(the_default_follows_affinity),
    };
    return cmocka_run_group_tests(tests, create_pool, destroy_pool);
}
