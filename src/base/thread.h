/* Starting threads, and noticing that fork() has left them behind. */
#ifndef AK_BASE_THREAD_H
#define AK_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* With the 8 MB of stack that a main thread has. macOS would give it 512 KB, and these threads run
 * callers' callbacks and Apple's MIL parser. With a NULL `out` the thread is detached. */
bool ak_thread_start(pthread_t *out, void *(*function)(void *), void *context);
/* With 1 MB, for threads that run only kernels: hundreds of them must fit a capped address space.
 */
bool ak_thread_start_worker(pthread_t *out, void *(*function)(void *), void *context);

/* Never 0, and different in the child of any later fork(). Cheaper than getpid. */
unsigned ak_process_generation(void);

#endif
