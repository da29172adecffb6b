/* A pool of threads for parallel loops. */
#ifndef AK_BASE_POOL_H
#define AK_BASE_POOL_H

#include <stddef.h>

#define AK_POOL_MAX_THREADS 256

typedef struct ak_pool ak_pool;

/* worker is below ak_pool_threads(), and no two running tasks of one loop share it. */
typedef void (*ak_task_fn)(void *context, size_t task, int worker);

/* The cores that this process may use: its affinity and cgroup quota on Linux, the performance
 * cores on macOS. */
int ak_default_threads(void);

/* threads counts the caller; 0 means ak_default_threads(). NULL when out of memory. If the system
 * refuses a thread, the others do its share. */
ak_pool *ak_pool_create(int threads);
void ak_pool_destroy(ak_pool *pool);

/* 1 for a NULL pool. */
int ak_pool_threads(const ak_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done. Allocates nothing. The caller is worker
 * 0. Each worker starts on its own run of neighbouring tasks, then helps the others.
 *
 * Any thread may call this. If the pool is NULL or is running another loop (as it is for a call
 * from inside a task), the caller runs every task itself. */
void ak_pool_for(ak_pool *pool, size_t count, ak_task_fn task, void *context);

#endif
