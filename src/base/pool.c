#include "base/pool.h"

#include "base/clock.h"
#include "base/thread.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Apple's cores have 128-byte lines, and x86 fetches 64-byte lines in pairs. */
#define CACHE_LINE 128
/* Bridges the serial gaps inside one run of a model, yet leaves an idle pool asleep. */
#define SPIN_MS 0.3
#define SPINS_PER_LOOK 256
/* On a busy machine a yield costs a whole time slice, so it waits this long if there are enough
 * cores. */
#define PATIENCE_MS 0.5

/* One worker's run of tasks. A loop cannot end while a claimed task is unfinished, so whoever
 * lowers `left` may read `end` and the pool's loop fields without a lock. */
typedef struct share {
    _Alignas(CACHE_LINE) atomic_size_t left;
    size_t end;
    ak_pool *pool;
    pthread_t thread;
} share;

struct ak_pool {
    _Alignas(CACHE_LINE) atomic_uint epoch;
    atomic_bool stopping;
    atomic_int caller_core;
    ak_task_fn task;
    void *context;
    _Alignas(CACHE_LINE) atomic_size_t unfinished;
    _Alignas(CACHE_LINE) atomic_bool busy;
    atomic_int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    _Alignas(CACHE_LINE) int threads;
    int started;
    double patience_ms;
    pid_t owner;
    share shares[];
};

typedef struct spinning {
    unsigned spins;
    double start, waited_ms;
} spinning;

/* After a while it gives the core away now and then, since the thread waited for may need it. */
static void relax(const ak_pool *pool, spinning *wait)
{
    if (++wait->spins % SPINS_PER_LOOK == 0) {
        double now = ak_now_ms();
        wait->start = wait->start > 0 ? wait->start : now;
        wait->waited_ms = now - wait->start;
        if (wait->waited_ms >= pool->patience_ms)
            sched_yield();
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void run_tasks(ak_pool *pool, int worker)
{
    size_t finished = 0;
    for (int i = 0; i < pool->threads; i++) {
        share *from = &pool->shares[(worker + i) % pool->threads];
        size_t left = atomic_load(&from->left);
        while (left > 0) {
            if (!atomic_compare_exchange_weak(&from->left, &left, left - 1))
                continue;
            pool->task(pool->context, from->end - left, worker);
            finished++;
            left = atomic_load(&from->left);
        }
    }
    if (finished)
        atomic_fetch_sub(&pool->unfinished, finished);
}

static void wait_for_epoch(ak_pool *pool, unsigned seen)
{
    for (spinning wait = {0}; wait.waited_ms < SPIN_MS; relax(pool, &wait))
        if (atomic_load(&pool->epoch) != seen)
            return;

    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->epoch) == seen)
        pthread_cond_wait(&pool->wake, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

#ifdef __linux__
static int current_core(void)
{
    return sched_getcpu();
}

/* Linux often wakes a thread on its waker's core, above all in a virtual machine, and takes many
 * milliseconds to part them. Barring that core for a moment moves the worker at once. */
static void leave_core(const ak_pool *pool, int core)
{
    cpu_set_t allowed;
    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) < pool->threads)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static int current_core(void)
{
    return -1;
}

static void leave_core(const ak_pool *pool, int core)
{
    (void)pool;
    (void)core;
}
#endif

static void *work(void *argument)
{
    share *own = argument;
    ak_pool *pool = own->pool;
    for (;;) {
        unsigned seen = atomic_load(&pool->epoch);
        if (atomic_load(&pool->stopping))
            return NULL;
        int core = current_core();
        if (core == atomic_load(&pool->caller_core))
            leave_core(pool, core);
        run_tasks(pool, (int)(own - pool->shares));
        wait_for_epoch(pool, seen);
    }
}

/* A child of fork() has the pool but not its threads, and may hold a locked mutex. */
static bool has_threads(const ak_pool *pool)
{
    return pool->owner == getpid();
}

static void wake_workers(ak_pool *pool)
{
    atomic_fetch_add(&pool->epoch, 1);
    if (atomic_load(&pool->sleepers) == 0 || !has_threads(pool))
        return;
    /* Taking the mutex waits out a worker that is between its last check and its sleep. */
    pthread_mutex_lock(&pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
}

ak_pool *ak_pool_create(int threads)
{
    if (threads <= 0)
        threads = ak_default_threads();
    if (threads > AK_POOL_MAX_THREADS)
        threads = AK_POOL_MAX_THREADS;
    size_t size = sizeof(ak_pool) + (size_t)threads * sizeof(share);
    ak_pool *pool = aligned_alloc(CACHE_LINE, size);
    if (!pool)
        return NULL;
    memset(pool, 0, size);
    if (pthread_mutex_init(&pool->mutex, NULL) != 0) {
        free(pool);
        return NULL;
    }
    if (pthread_cond_init(&pool->wake, NULL) != 0) {
        pthread_mutex_destroy(&pool->mutex);
        free(pool);
        return NULL;
    }
    pool->threads = threads;
    pool->patience_ms = threads > 1 && threads <= ak_default_threads() ? PATIENCE_MS : 0;
    pool->owner = getpid();
    atomic_init(&pool->caller_core, current_core());
    for (pool->started = 1; pool->started < threads; pool->started++) {
        share *own = &pool->shares[pool->started];
        own->pool = pool;
        if (!ak_thread_start_worker(&own->thread, work, own))
            break;
    }
    return pool;
}

void ak_pool_destroy(ak_pool *pool)
{
    if (pool && has_threads(pool)) {
        atomic_store(&pool->stopping, true);
        wake_workers(pool);
        for (int i = 1; i < pool->started; i++)
            pthread_join(pool->shares[i].thread, NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->mutex);
    }
    free(pool);
}

int ak_pool_threads(const ak_pool *pool)
{
    return pool ? pool->threads : 1;
}

void ak_pool_for(ak_pool *pool, size_t count, ak_task_fn task, void *context)
{
    if (count <= 1 || ak_pool_threads(pool) == 1 || atomic_exchange(&pool->busy, true)) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    atomic_store_explicit(&pool->caller_core, current_core(), memory_order_relaxed);
    atomic_store(&pool->unfinished, count);
    size_t threads = (size_t)pool->threads;
    size_t end = 0;
    for (size_t i = 0; i < threads; i++) {
        size_t length = count / threads + (i < count % threads);
        end += length;
        pool->shares[i].end = end;
        atomic_store_explicit(&pool->shares[i].left, length, memory_order_release);
    }
    wake_workers(pool);
    run_tasks(pool, 0);
    spinning wait = {0};
    while (atomic_load(&pool->unfinished) != 0)
        relax(pool, &wait);
    atomic_store(&pool->busy, false);
}
