/* scaled_dot_product_attention. Its arguments are read where they lie, in their stored width, so a
 * KV cache is never copied. */
#include "backend/cpu/lower/lower.h"
#include "backend/cpu/plan/patterns.h"
#include "ops/matmul.h"

#include <math.h>

enum {
    OUT = AK_ATTENTION_MASK + 1,
    TENSOR_COUNT
};

typedef struct attention_step {
    ak_attention shape;
    float scale, hidden_score;
    ak_ref addresses[TENSOR_COUNT], scratch, summaries;
    ak_matrices layouts[TENSOR_COUNT];
    anekit_dtype dtypes[TENSOR_COUNT];
    size_t block_queries, query_blocks, key_blocks, scratch_floats;
} attention_step;

static ak_matrix matrix_at(const attention_step *step, int tensor, size_t head, size_t row)
{
    const ak_matrices *layout = &step->layouts[tensor];
    const char *data = ak_at(step->addresses[tensor]);
    if (data)
        data += (ak_matrix_offset(&step->shape.batch, layout, (int64_t)head) +
                 (int64_t)row * layout->row_stride) *
                (int64_t)ak_dtype_bytes(step->dtypes[tensor]);
    return (ak_matrix){data, step->dtypes[tensor], layout->row_stride, layout->column_stride};
}

static ak_attention_block block_at(const attention_step *step, size_t item, size_t thread)
{
    size_t head = item / step->query_blocks;
    size_t row = item % step->query_blocks * step->block_queries;
    ak_matrix out = matrix_at(step, OUT, head, row);
    ak_mask_summary *summaries = ak_at(step->summaries);
    return (ak_attention_block){
        .queries = AK_MIN(step->block_queries, (size_t)step->shape.queries - row),
        .keys = (size_t)step->shape.keys,
        .depth = (size_t)step->shape.depth,
        .value_depth = (size_t)step->shape.value_depth,
        .query = matrix_at(step, AK_ATTENTION_QUERY, head, row),
        .key = matrix_at(step, AK_ATTENTION_KEY, head, 0),
        .value = matrix_at(step, AK_ATTENTION_VALUE, head, 0),
        .mask = matrix_at(step, AK_ATTENTION_MASK, head, row),
        .scale = step->scale,
        .hidden_score = step->hidden_score,
        .summaries = summaries ? summaries + row / AK_QUERY_GROUP * step->key_blocks : NULL,
        .out = (float *)out.data,
        .out_stride = out.row_stride,
        .scratch = (float *)ak_at(step->scratch) + thread * step->scratch_floats,
    };
}

typedef struct block_task {
    const attention_step *step;
    void (*kernel)(const ak_attention_block *block);
} block_task;

static void run_blocks(const void *context, size_t begin, size_t end, size_t thread)
{
    const block_task *task = context;
    for (size_t item = begin; item < end; item++) {
        ak_attention_block block = block_at(task->step, item, thread);
        task->kernel(&block);
    }
}

static anekit_status run_attention(void *data, ak_run *run)
{
    const attention_step *step = data;
    const ak_attention *shape = &step->shape;
    int64_t cost = (AK_MIN(shape->queries, (int64_t)step->block_queries) + 2) * shape->keys *
                   (shape->depth + shape->value_depth) / 2;
    const ak_kernels *kernels = run->cpu->kernels;
    if (step->summaries.buffer)
        ak_run_ranges(run->cpu, step->query_blocks, step->block_queries * (size_t)shape->keys,
                      run_blocks, &(block_task){step, kernels->summarize_mask});
    ak_run_ranges(run->cpu, (size_t)shape->batch_count * step->query_blocks, (size_t)cost,
                  run_blocks, &(block_task){step, kernels->attend});
    return ANEKIT_OK;
}

static void describe(attention_step *step, int tensor, const ak_cpu_view *view, ak_ref address)
{
    int rank = view->type.rank;
    step->addresses[tensor] = address;
    step->dtypes[tensor] = view->type.dtype;
    step->layouts[tensor] = (ak_matrices){view->strides[rank - 2], view->strides[rank - 1]};
    memcpy(step->layouts[tensor].batch_strides, view->strides, sizeof view->strides);
}

/* Heads that share their keys and values, with one query each, are one head with several. */
static void group_queries(attention_step *step)
{
    ak_attention *shape = &step->shape;
    for (int axis = 0; axis < shape->batch.rank && shape->queries == 1; axis++) {
        if (step->layouts[AK_ATTENTION_KEY].batch_strides[axis] != 0 ||
            step->layouts[AK_ATTENTION_VALUE].batch_strides[axis] != 0)
            continue;
        shape->queries = shape->batch.dims[axis];
        shape->batch_count /= shape->queries;
        shape->batch.dims[axis] = 1;
        const int by_query[] = {AK_ATTENTION_QUERY, AK_ATTENTION_MASK, OUT};
        for (size_t i = 0; i < AK_COUNT(by_query); i++)
            step->layouts[by_query[i]].row_stride = step->layouts[by_query[i]].batch_strides[axis];
    }
}

static void add_scratch(ak_compiler *c, attention_step *step)
{
    const ak_attention *shape = &step->shape;
    /* Blocks are as large as they may be while each thread still gets a few. */
    size_t groups = ((size_t)shape->queries + AK_QUERY_GROUP - 1) / AK_QUERY_GROUP;
    size_t wanted = c->cpu->threads > 1 ? 4 * c->cpu->threads / (size_t)shape->batch_count : 1;
    size_t blocks = AK_MAX(wanted, ((size_t)shape->queries + AK_QUERY_BLOCK - 1) / AK_QUERY_BLOCK);
    step->block_queries = (groups + blocks - 1) / blocks * AK_QUERY_GROUP;
    step->query_blocks = ((size_t)shape->queries + step->block_queries - 1) / step->block_queries;
    step->key_blocks = ((size_t)shape->keys + AK_KEY_BLOCK - 1) / AK_KEY_BLOCK;
    step->scratch_floats =
        ak_attention_scratch_floats((size_t)shape->depth, (size_t)shape->value_depth);
    ak_cpu_view scratch = ak_new_thread_floats(c, step->scratch_floats);
    step->scratch = ak_writes(c, &scratch);
    bool shares_mask = step->addresses[AK_ATTENTION_MASK].buffer && shape->batch_count > 1;
    for (int axis = 0; axis < shape->batch.rank; axis++)
        shares_mask &= shape->batch.dims[axis] == 1 ||
                       step->layouts[AK_ATTENTION_MASK].batch_strides[axis] == 0;
    if (shares_mask) {
        size_t size_bytes = groups * step->key_blocks * sizeof(ak_mask_summary);
        ak_cpu_view summaries = ak_new_floats(c, size_bytes / sizeof(float) + 1);
        step->summaries = ak_writes(c, &summaries);
    }
}

/* The views are the query, key, value and mask, of which the last may be zeroed. */
static bool emit_attention(ak_compiler *c, const ak_cpu_view *views, double scale,
                           double hidden_score)
{
    anekit_type type = ak_working_type(ak_result_type(c));
    int rows = type.rank - 2;
    const anekit_type *key = &views[AK_ATTENTION_KEY].type;
    attention_step step = {.shape = {type.dims[rows], key->dims[key->rank - 2],
                                     key->dims[key->rank - 1], type.dims[rows + 1], type,
                                     ak_dims_product(&type, 0, rows)},
                           .scale = (float)scale,
                           .hidden_score = (float)hidden_score};
    step.shape.batch.rank = rows;
    const int64_t sizes[][2] = {{step.shape.queries, step.shape.depth},
                                {step.shape.keys, step.shape.depth},
                                {step.shape.keys, step.shape.value_depth},
                                {step.shape.queries, step.shape.keys}};
    ak_order order = ak_order_natural();
    for (int tensor = 0; tensor <= AK_ATTENTION_MASK && views[tensor].buffer; tensor++) {
        anekit_type shape = type;
        memcpy(&shape.dims[rows], sizes[tensor], sizeof sizes[tensor]);
        ak_cpu_view view = ak_view_repeat(&views[tensor], &shape);
        describe(&step, tensor, &view, ak_reads(c, &view));
        /* The result lies as the queries do, which usually makes the transpose after it free. */
        view.type.rank--;
        if (tensor == AK_ATTENTION_QUERY)
            order = ak_view_order(&view);
    }
    ak_cpu_view out = ak_new_view(c, &type, &order);
    describe(&step, OUT, &out, ak_writes(c, &out));
    group_queries(&step);
    add_scratch(c, &step);
    AK_EMIT(c, "attention", run_attention, step);
    return ak_yield(c, &out);
}

static bool lower_attention(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_cpu_view views[AK_ATTENTION_MASK + 1] = {0};
    for (int tensor = 0; tensor <= AK_ATTENTION_MASK && call->args[tensor]; tensor++)
        views[tensor] = ak_argument(c, tensor);
    const anekit_type *query = &views[AK_ATTENTION_QUERY].type;
    return emit_attention(c, views, 1 / sqrt((double)query->dims[query->rank - 1]), 0);
}

static bool lower_pattern(ak_compiler *c, const ak_call *call, int variant)
{
    (void)call, (void)variant;
    ak_attention_pattern pattern;
    if (!ak_match_attention(c->op, &pattern))
        return false;
    ak_cpu_view key = ak_view_get(c, pattern.scores->args[1].values[0]);
    ak_cpu_view value = ak_argument(c, 1);
    ak_cpu_view views[] = {
        ak_view_get(c, pattern.scores->args[0].values[0]),
        ak_op_int(pattern.scores, "transpose_y") ? key : ak_view_transposed(&key),
        ak_op_int(c->op, "transpose_y") ? ak_view_transposed(&value) : value,
        pattern.mask ? ak_view_get(c, pattern.mask) : (ak_cpu_view){0},
    };
    return emit_attention(c, views, pattern.scale, pattern.hidden_score);
}

const ak_lowering ak_attention_lowerings[] = {
    {"scaled_dot_product_attention", lower_attention},
    {"matmul", lower_pattern},
    {0},
};
