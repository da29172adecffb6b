/* One thread's rectangle of a product: gemm.c cuts them, and gemm_task.c computes them. */
#ifndef AK_CPU_DENSE_GEMM_TASK_H
#define AK_CPU_DENSE_GEMM_TASK_H

#include "backend/cpu/dense/gemm.h"

/* Keeps rows of scratch from being a power of two apart, and so from sharing cache sets. */
#define AK_GEMM_SKEW 16

/* A task that stages both operands has at most these, which take half of the smallest L2. */
#define AK_GEMM_STAGED_ROWS (44 * AK_TILE_ROWS)

typedef struct ak_gemm_task {
    ak_gemm g;
    const ak_dense_kernels *kernels;
    struct {
        float *a, *b;         /* staged operands */
        float *sums, *turned; /* outputs on their way to c, and their transpose */
        ak_span *spans;
    } space;
    int64_t row, rows, column, columns;
    int worker;
} ak_gemm_task;

static inline bool ak_gemm_writes_in_place(const ak_gemm *g)
{
    const ak_epilogue *e = &g->output.epilogue;
    return !g->c_transposed && !g->c_rows && !(e->bias && e->bias_per_row && e->has_scale);
}

void ak_gemm_task_run(const ak_gemm_task *t);

/* gemm_block.c, for the products that it suits. */
bool ak_gemm_stages_both(const ak_gemm *g);
void ak_gemm_block_run(const ak_gemm_task *t);

#endif
