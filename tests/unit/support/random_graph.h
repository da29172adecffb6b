/* Seeded random programs, for comparing a device with `ref`. They are smooth functions of moderate
 * values, so that rounding errors stay small. */
#ifndef AK_TESTS_RANDOM_GRAPH_H
#define AK_TESTS_RANDOM_GRAPH_H

#include <anekit/anekit.h>

/* `dtype` is fp32 or fp16, and `largest` bounds the number of elements of an input. */
anekit_module *random_graph(uint64_t seed, anekit_dtype dtype, int op_count, int64_t largest);

#endif
