#include "base/thread.h"

enum {
    STACK_BYTES = 8 << 20
};

bool ak_thread_start(pthread_t *out, void *(*function)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_t detached;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    if (!out)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool is_started = pthread_create(out ? out : &detached, &attributes, function, context) == 0;
    pthread_attr_destroy(&attributes);
    return is_started;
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
