/* matmul, linear, einsum and attention. */
#include "ops/matmul.h"

#include "backend/sim/product.h"

#include <math.h>

/* One operand, as lines. */
typedef struct operand {
    const uint16_t *data;
    const ak_value *constant;
    const ak_matrices *matrices;
    size_t line_count, out_stride, line_stride, depth, depth_stride;
    anekit_type batch; /* of the weight: 1 along the axes that it is broadcast over */
} operand;

typedef struct matmul_work {
    const ak_matmul_shape *geometry;
    operand x, weight;
    ak_matrices weight_numbers; /* maps an index of the batch to a matrix of the weight */
    const uint16_t *bias;
    uint16_t *out;
} matmul_work;

static void gather(const void *context, size_t matrix, size_t first, size_t count, uint16_t *panel)
{
    const operand *from = context;
    const uint16_t *data =
        from->data + ak_matrix_offset(&from->batch, from->matrices, (int64_t)matrix);
    ak_gather_lines(panel, data + first * from->line_stride, count, from->line_stride, from->depth,
                    from->depth_stride);
}

static ak_product_place locate(const void *context, size_t index)
{
    const matmul_work *work = context;
    const anekit_type *batch = &work->geometry->batch;
    return (ak_product_place){
        (size_t)ak_matrix_offset(batch, &work->weight_numbers, (int64_t)index),
        work->out + ak_matrix_offset(batch, &work->geometry->out, (int64_t)index), work->bias};
}

static size_t number_weights(matmul_work *work)
{
    int64_t count = 1;
    for (int axis = work->weight.batch.rank - 1; axis >= 0; axis--) {
        if (work->weight.matrices->batch_strides[axis] == 0)
            work->weight.batch.dims[axis] = 1;
        else
            work->weight_numbers.batch_strides[axis] = count;
        count *= work->weight.batch.dims[axis];
    }
    return (size_t)count;
}

/* `work` has the data of x and y, the bias and the result. */
static anekit_status multiply(ak_arithmetic *arithmetic, const ak_call *call,
                              const ak_matmul_shape *p, matmul_work work)
{
    operand x = {work.x.data,
                 work.x.constant,
                 &p->x,
                 (size_t)p->m,
                 (size_t)p->out.row_stride,
                 (size_t)p->x.row_stride,
                 (size_t)p->k,
                 (size_t)p->x.column_stride,
                 p->batch};
    operand y = {work.weight.data, work.weight.constant,         &p->y,
                 (size_t)p->n,     (size_t)p->out.column_stride, (size_t)p->y.column_stride,
                 (size_t)p->k,     (size_t)p->y.row_stride,      p->batch};
    bool x_is_weight = x.constant && !y.constant && !work.bias;
    work.geometry = p;
    work.x = x_is_weight ? y : x;
    work.weight = x_is_weight ? x : y;
    const operand *weight = &work.weight;
    ak_product product = {
        .batch_count = (size_t)p->batch_count,
        .depth = (size_t)p->k,
        .x = {work.x.line_count, work.x.out_stride, gather, &work.x},
        .weight = {weight->line_count, weight->out_stride, gather, weight},
        .weight_matrix_count = number_weights(&work),
        .constant = weight->constant,
        .arrangement = {weight->line_stride, weight->depth_stride},
        .locate = locate,
        .context = &work,
    };
    return ak_product_run(arithmetic, call, &product);
}

anekit_status ak_sim_matmul(ak_arithmetic *arithmetic, ak_call *call)
{
    ak_matmul_shape geometry;
    bool is_einsum = ak_call_is(call, "einsum"), is_linear = ak_call_is(call, "linear");
    AK_TRY((is_einsum   ? ak_einsum_geometry
            : is_linear ? ak_linear_geometry
                        : ak_matmul_geometry)(call, &geometry));
    int param = is_einsum ? 0 : 1;
    size_t index = is_einsum ? 1 : 0;
    const ak_tensor *bias = is_linear ? call->args[AK_LINEAR_BIAS] : NULL;
    matmul_work work = {
        .x = {call->args[0]->data, ak_stored_constant(call, 0, 0)},
        .weight = {call->args[param][index].data, ak_stored_constant(call, param, index)},
        .bias = bias ? bias->data : NULL,
        .out = call->results[0].data,
    };
    return multiply(arithmetic, call, &geometry, work);
}

typedef struct attention_work {
    ak_attention geometry;
    const ak_sim_kernels *kernels;
    const ak_tensor *mask; /* NULL where there is none, or the chip ignores it */
    uint16_t *scores;
    double *rows; /* one per worker */
} attention_work;

static double mask_entry(const ak_tensor *mask, size_t index)
{
    if (mask->type.dtype == ANEKIT_BOOL)
        return ak_get_int(mask, index) ? 0 : -INFINITY;
    double entry = ak_get(mask, index);
    return isnan(entry) ? INFINITY : entry;
}

static void weigh_keys(void *context, size_t query, int worker)
{
    const attention_work *work = context;
    const ak_attention *a = &work->geometry;
    size_t keys = (size_t)a->keys;
    double *row = work->rows + (size_t)worker * keys, scale = 1 / sqrt((double)a->depth);
    int64_t at = ak_matrix_offset(&a->batch, &a->mask, (int64_t)query / a->queries) +
                 (int64_t)query % a->queries * a->mask.row_stride;
    work->kernels->widen(row, work->scores + query * keys, keys);
    for (size_t s = 0; s < keys; s++, at += a->mask.column_stride) {
        double score = row[s] * scale + (work->mask ? mask_entry(work->mask, (size_t)at) : 0);
        row[s] = isnan(score) ? 0 : score;
    }
    ak_sim_softmax_row(row, keys);
    work->kernels->narrow(work->scores + query * keys, row, keys);
}

static ak_matmul_shape dense_batch(int64_t count, int64_t m, int64_t n, int64_t k, bool transpose_y)
{
    return (ak_matmul_shape){.m = m,
                             .n = n,
                             .k = k,
                             .batch = {ANEKIT_FP16, 1, {count}},
                             .batch_count = count,
                             .x = {k, 1, {m * k}},
                             .y = {transpose_y ? 1 : n, transpose_y ? k : 1, {k * n}},
                             .out = {n, 1, {m * n}}};
}

anekit_status ak_sim_attention(ak_arithmetic *arithmetic, ak_call *call)
{
    attention_work work = {.kernels = arithmetic->kernels};
    AK_TRY(ak_attention_geometry(call, &work.geometry));
    const ak_attention *a = &work.geometry;
    if (!ak_sim_has(arithmetic, AK_RULE_SDPA_MASK))
        work.mask = call->args[AK_ATTENTION_MASK];
    size_t queries = (size_t)(a->batch_count * a->queries), keys = (size_t)a->keys;
    work.scores = ak_call_scratch(call, queries, keys * sizeof(uint16_t));
    work.rows =
        ak_call_scratch(call, (size_t)ak_pool_threads(arithmetic->pool), keys * sizeof(double));
    if (!work.scores || !work.rows)
        return ANEKIT_ERROR_MEMORY;

    ak_matmul_shape product = dense_batch(a->batch_count, a->queries, a->keys, a->depth, true);
    AK_TRY(multiply(arithmetic, call, &product,
                    (matmul_work){.x = {call->args[AK_ATTENTION_QUERY]->data},
                                  .weight = {call->args[AK_ATTENTION_KEY]->data},
                                  .out = work.scores}));
    ak_pool_for(arithmetic->pool, queries, weigh_keys, &work);
    product = dense_batch(a->batch_count, a->queries, a->value_depth, a->keys, false);
    return multiply(arithmetic, call, &product,
                    (matmul_work){.x = {work.scores},
                                  .weight = {call->args[AK_ATTENTION_VALUE]->data},
                                  .out = call->results[0].data});
}
