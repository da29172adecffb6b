#include "backend/cpu/dense/matmul.h"

#include "backend/cpu/dense/blas.h"
#include "base/common.h"

#include <assert.h>
#include <stdlib.h>

/* Up to this many columns, an unpacked product is computed as its transpose, of few rows. */
#define FEW_COLUMNS 8

struct ak_matmul {
    ak_matmul_desc desc;
    ak_sgemm_fn sgemm; /* NULL if there is none, or the product is small */
    size_t thread_bytes, scratch_bytes;
};

/* One run: the batch axes that were not folded into the rows, and which operand is which. */
typedef struct run {
    const ak_matmul_desc *desc;
    int batch_rank;
    bool swapped;
} run;

static int64_t batch_count(const ak_matmul_desc *desc, int rank)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= desc->batch_dims[axis];
    return count;
}

/* Where b is shared and the matrices of a and c follow each other evenly, they are one tall
 * product, which reads b once. Gives the batch axes that are left. */
static int fold_batches(const ak_matmul_desc *d, int64_t *m, int64_t *a_stride, int64_t *c_stride)
{
    int rank = d->batch_rank;
    for (; rank > 0 && !d->a.packed; rank--) {
        int axis = rank - 1;
        if (d->batch_dims[axis] == 1)
            continue;
        if (!d->b.packed && d->b.batch_strides[axis] != 0)
            break;
        if (*m == 1) {
            *a_stride = d->a.batch_strides[axis];
            *c_stride = d->c_batch_strides[axis];
        }
        if (d->a.batch_strides[axis] != *m * *a_stride ||
            d->c_batch_strides[axis] != *m * *c_stride)
            break;
        *m *= d->batch_dims[axis];
    }
    return rank;
}

ak_matmul *ak_matmul_create(const ak_matmul_desc *desc)
{
    assert(!desc->a.packed || !desc->b.packed);
    ak_matmul *plan = calloc(1, sizeof *plan);
    if (!plan)
        return NULL;
    plan->desc = *desc;
    plan->desc.in_bf16 = desc->in_bf16 && ak_isa_multiplies_bf16(desc->isa);
    const ak_dense_kernels *kernels = ak_dense_kernels_for(desc->isa);
    const int64_t m = desc->m * (desc->a.packed ? 1 : batch_count(desc, desc->batch_rank));
    if (!desc->a.packed)
        plan->thread_bytes = ak_gemm_scratch_bytes(kernels, m, desc->n, desc->k);
    if (!desc->b.packed) {
        int64_t n = desc->a.packed ? desc->n : AK_MIN(desc->n, FEW_COLUMNS);
        size_t swapped = ak_gemm_scratch_bytes(kernels, n, m, desc->k);
        plan->thread_bytes = AK_MAX(plan->thread_bytes, swapped);
    }
    plan->scratch_bytes = plan->thread_bytes * AK_MAX(desc->threads, 1);
    size_t blas_bytes = ak_blas_scratch_bytes(m, desc->n, desc->k);
    plan->sgemm = blas_bytes ? ak_blas_sgemm() : NULL;
    if (plan->sgemm)
        plan->scratch_bytes = AK_MAX(plan->scratch_bytes, blas_bytes);
    return plan;
}

void ak_matmul_destroy(ak_matmul *plan)
{
    free(plan);
}

size_t ak_matmul_scratch_bytes(const ak_matmul *plan)
{
    return plan->scratch_bytes;
}

static void advance(ak_matrix *matrix, int64_t elements)
{
    matrix->data = (const char *)matrix->data + elements * ak_format_bytes(matrix->format);
}

static void locate(const void *context, int64_t index, ak_gemm *g)
{
    const run *r = context;
    const ak_matmul_operand *left = r->swapped ? &r->desc->b : &r->desc->a;
    const ak_matmul_operand *right = r->swapped ? &r->desc->a : &r->desc->b;
    for (int axis = r->batch_rank - 1; index > 0; axis--) {
        int64_t at = index % r->desc->batch_dims[axis];
        index /= r->desc->batch_dims[axis];
        advance(&g->a, at * left->batch_strides[axis]);
        if (!g->packed)
            advance(&g->b, at * right->batch_strides[axis]);
        g->c_offset += at * r->desc->c_batch_strides[axis];
    }
}

static ak_matrix transposed(ak_matrix matrix)
{
    return (ak_matrix){matrix.data, matrix.format, matrix.column_stride, matrix.row_stride};
}

/* The transpose of c is the product of the transposes in reverse. */
static void swap_operands(ak_gemm *g, const ak_packed *packed_a)
{
    const ak_gemm was = *g;
    g->m = was.n;
    g->n = was.m;
    g->a = transposed(was.b);
    g->b = transposed(was.a);
    g->packed = packed_a;
    g->c_transposed = g->m > 1 || g->c_stride != 1;
    g->output.epilogue.bias_per_row = !was.output.epilogue.bias_per_row;
}

/* Gives false if the products do not suit it, which the first of them shows. */
static bool run_blas(const ak_matmul *plan, const ak_gemm *first, const ak_gemm_batch *batch,
                     void *scratch, ak_pool *pool)
{
    for (int64_t i = 0; i < batch->count; i++) {
        ak_gemm g = *first;
        locate(batch->context, i, &g);
        if (!ak_blas_run(plan->sgemm, &g, scratch, pool))
            return false;
    }
    return true;
}

void ak_matmul_run(const ak_matmul *plan, const ak_matmul_args *args, void *scratch, ak_pool *pool)
{
    const ak_matmul_desc *d = &plan->desc;
    assert(ak_pool_threads(pool) <= AK_MAX(d->threads, 1));
    assert(args->m <= d->m && args->n <= d->n && args->k <= d->k);
    ak_gemm g = {
        .m = args->m ? args->m : d->m,
        .n = args->n ? args->n : d->n,
        .k = args->k ? args->k : d->k,
        .a = {args->a, ak_format_of(d->a.dtype), d->a.row_stride, d->a.column_stride},
        .b = {args->b, ak_format_of(d->b.dtype), d->b.row_stride, d->b.column_stride},
        .packed = d->b.packed,
        .output = {ak_dense_kernels_for(d->isa), args->c, args->epilogue},
        .c_stride = d->c_row_stride,
        .in_bf16 = d->in_bf16,
    };
    run r = {d, d->batch_rank};
    if (!args->epilogue.bias || !args->epilogue.bias_per_row)
        r.batch_rank = fold_batches(d, &g.m, &g.a.row_stride, &g.c_stride);
    r.swapped = d->a.packed || (!d->b.packed && g.n <= FEW_COLUMNS && g.n < g.m);
    if (r.swapped)
        swap_operands(&g, d->a.packed);
    ak_gemm_batch batch = {batch_count(d, r.batch_rank), locate, &r};
    if (!plan->sgemm || !run_blas(plan, &g, &batch, scratch, pool))
        ak_gemm_run(&g, &batch, scratch, plan->thread_bytes, pool);
}
