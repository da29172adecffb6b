/* Matrix products in fp32: c[m, n] = a[m, k] * b[k, n]. */
#ifndef AK_CPU_DENSE_MATMUL_H
#define AK_CPU_DENSE_MATMUL_H

#include "backend/cpu/dense/epilogue.h"
#include "backend/cpu/dense/packed.h"
#include "base/pool.h"

#define AK_MATMUL_MAX_BATCH_RANK ANEKIT_MAX_RANK
#define AK_DENSE_SCRATCH_ALIGNMENT 64

/* Packed weights, or an array given to each run. Strides count elements. Any will do, and it is
 * fast when one of the two is 1; a transposed operand swaps them. */
typedef struct ak_matmul_operand {
    const ak_packed *packed; /* borrowed; its outputs are a's rows or b's columns */
    anekit_dtype dtype;      /* FP32, FP16 or BF16 */
    int64_t row_stride, column_stride;
    int64_t batch_strides[AK_MATMUL_MAX_BATCH_RANK]; /* 0 broadcasts, as packed weights always do */
} ak_matmul_operand;

typedef struct ak_matmul_desc {
    ak_isa isa;
    int threads; /* the most that a pool given to a run will have */
    int64_t m, n, k;
    ak_matmul_operand a, b; /* at most one is packed */
    int64_t c_row_stride;   /* the columns of c are neighbours */
    int batch_rank;
    int64_t batch_dims[AK_MATMUL_MAX_BATCH_RANK];
    int64_t c_batch_strides[AK_MATMUL_MAX_BATCH_RANK];
    bool in_bf16; /* a and b may be rounded to bf16, where the CPU multiplies that faster */
} ak_matmul_desc;

typedef struct ak_matmul_args {
    const void *a, *b; /* ignored for a packed operand */
    float *c;          /* overlaps neither */
    int64_t m, n, k;   /* at most the planned sizes, which 0 stands for */
    ak_epilogue epilogue;
} ak_matmul_args;

typedef struct ak_matmul ak_matmul;

/* NULL when out of memory. A plan never changes, so threads may run it at once. */
ak_matmul *ak_matmul_create(const ak_matmul_desc *desc);
void ak_matmul_destroy(ak_matmul *plan);

/* For all of the plan's threads together. Nothing is kept there between runs. */
size_t ak_matmul_scratch_bytes(const ak_matmul *plan);

/* Allocates nothing. scratch is aligned to AK_DENSE_SCRATCH_ALIGNMENT. With a NULL pool it runs on
 * the calling thread, so a task of another loop may use a plan for 1 thread and its own scratch. */
void ak_matmul_run(const ak_matmul *plan, const ak_matmul_args *args, void *scratch, ak_pool *pool);

#endif
