#include "base/thread.h"

enum {
    STACK_BYTES = 8 << 20,
    WORKER_STACK_BYTES = 1 << 20
};

static bool start(pthread_t *out, size_t stack_bytes, void *(*function)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_t detached;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    if (!out)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    bool is_started = pthread_create(out ? out : &detached, &attributes, function, context) == 0;
    pthread_attr_destroy(&attributes);
    return is_started;
}

bool ak_thread_start(pthread_t *out, void *(*function)(void *), void *context)
{
    return start(out, STACK_BYTES, function, context);
}

bool ak_thread_start_worker(pthread_t *out, void *(*function)(void *), void *context)
{
    return start(out, WORKER_STACK_BYTES, function, context);
}

/* Written only while the child has one thread. */
static unsigned generation = 1;

static void count_fork(void)
{
    generation++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned ak_process_generation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return generation;
}
