/* Memory for prepared weights. A run streams through all of them, which on small pages misses the
 * TLB and stops the prefetcher every 4 KB. So on Linux, weights that are each too small for a huge
 * page are placed side by side on some. Any thread may call these. */
#ifndef AK_CPU_DENSE_WEIGHT_MEMORY_H
#define AK_CPU_DENSE_WEIGHT_MEMORY_H

#include <stddef.h>

/* Aligned for vectors, and not zeroed. NULL when out of memory. */
void *ak_weight_memory_alloc(size_t bytes);
/* Accepts NULL. */
void ak_weight_memory_free(void *memory);

#endif
