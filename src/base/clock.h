/* A steady clock, and waiting by it. */
#ifndef AK_BASE_CLOCK_H
#define AK_BASE_CLOCK_H

#include "base/common.h"

#include <pthread.h>
#include <time.h>

static inline double ak_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Waits on the condition once. False, without waiting, when ak_now_ms has reached the deadline.
 * Conditions go by the wall clock, which can jump, so one wait lasts a second at most. */
static inline bool ak_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock,
                                 double deadline_ms)
{
    double left_ms = deadline_ms - ak_now_ms();
    if (left_ms <= 0)
        return false;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(AK_MIN(left_ms, 1000) * 1e6);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_timedwait(condition, lock, &until);
    return true;
}

#endif
