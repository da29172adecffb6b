#include "backend/sim/product.h"

#define BLOCK_LINES ((size_t)AK_BLOCK_PANELS * AK_PANEL_LINES)
#define TASKS_PER_THREAD 4
/* Fewer products than this are not worth another thread. */
#define THREAD_PRODUCTS 2e5

typedef struct plan {
    const ak_product *product;
    const ak_sim_kernels *kernels;
    ak_pool *pool;
    size_t weight_panels; /* in one matrix */
    ak_panels weights;
    /* A task packs one block of x, and multiplies it by one share of the weight. */
    size_t x_blocks, shares, share_lines;
    size_t x_panels; /* in each worker's part of `x` */
    ak_panels x;
    bool x_is_rows;
} plan;

void ak_gather_lines(uint16_t *panel, const uint16_t *from, size_t count, size_t line_stride,
                     size_t depth, size_t depth_stride)
{
    if (line_stride == 1 && count == AK_PANEL_LINES) {
        for (size_t k = 0; k < depth; k++)
            memcpy(panel + k * AK_PANEL_LINES, from + k * depth_stride,
                   AK_PANEL_LINES * sizeof *panel);
        return;
    }
    for (size_t first = 0; first < depth; first += AK_CHUNK_DEPTH) {
        size_t end = AK_MIN(first + AK_CHUNK_DEPTH, depth);
        for (size_t line = 0; line < count; line++)
            for (size_t k = first; k < end; k++)
                panel[k * AK_PANEL_LINES + line] = from[line * line_stride + k * depth_stride];
    }
}

const ak_value *ak_stored_constant(const ak_call *call, int param, size_t index)
{
    if (!call->op || !call->op->args)
        return NULL;
    const ak_value *value = call->op->args[param].values[index];
    return value->storage && value->tensor.data == call->args[param][index].data ? value : NULL;
}

static size_t panels_bytes(size_t count, size_t depth)
{
    return count *
           (depth * AK_PANEL_LINES * sizeof(uint16_t) + ak_chunk_count(depth) * sizeof(float));
}

static ak_panels panels_in(void *memory, size_t count, size_t depth)
{
    uint16_t *values = memory;
    return (ak_panels){values, (void *)(values + count * depth * AK_PANEL_LINES)};
}

static void pack_panel(const plan *work, const ak_factor *factor, size_t matrix, size_t first,
                       ak_panels to)
{
    size_t count = AK_MIN(AK_PANEL_LINES, factor->line_count - first), depth = work->product->depth;
    if (count < AK_PANEL_LINES)
        memset(to.values, 0, depth * AK_PANEL_LINES * sizeof *to.values);
    factor->gather(factor->context, matrix, first, count, to.values);
    work->kernels->measure(to, depth);
}

static void pack_weight_panel(void *context, size_t panel, int worker)
{
    (void)worker;
    const plan *work = context;
    pack_panel(work, &work->product->weight, panel / work->weight_panels,
               panel % work->weight_panels * AK_PANEL_LINES,
               ak_panels_at(work->weights, work->product->depth, panel));
}

static void pack_weights(void *context, void *memory)
{
    plan *work = context;
    size_t count = work->product->weight_matrix_count * work->weight_panels;
    work->weights = panels_in(memory, count, work->product->depth);
    ak_pool_for(work->pool, count, pack_weight_panel, work);
}

static anekit_status hold_weights(ak_arithmetic *arithmetic, plan *work, anekit_diags *diags)
{
    const ak_product *product = work->product;
    const ak_value *constant = product->constant;
    size_t count = product->weight_matrix_count * work->weight_panels;
    ak_weight_key key = {constant->storage,
                         constant->tensor.data,
                         product->weight_matrix_count,
                         product->weight.line_count,
                         product->depth,
                         {product->arrangement[0], product->arrangement[1]}};
    ak_packed_weight *packed = ak_map_get(&arithmetic->held_by_key, &key, sizeof key);
    if (!packed) {
        AK_TRY(ak_weight_cache_acquire(arithmetic->weights, &key,
                                       panels_bytes(count, product->depth), pack_weights, work,
                                       &packed, diags));
        if (!AK_PUSH(&arithmetic->arena, arithmetic->held, arithmetic->held_count, packed)) {
            ak_weight_cache_release(arithmetic->weights, packed);
            return ak_fail_memory(diags);
        }
        if (!ak_map_put(&arithmetic->held_by_key, &packed->key, sizeof key, packed))
            return ak_fail_memory(diags);
        ak_storage_drop_pages(constant->storage, constant->tensor.data,
                              ak_bytes(&constant->tensor));
    }
    work->weights = panels_in(packed->memory, count, product->depth);
    return ANEKIT_OK;
}

/* Some lines of one factor, packed. */
typedef struct span {
    ak_panels panels;
    size_t count, out_stride;
    const uint16_t *bias;
} span;

static void multiply_spans(const plan *work, const span *rows, const span *columns, uint16_t *out)
{
    size_t depth = work->product->depth;
    for (size_t c = 0; c < columns->count; c += BLOCK_LINES) {
        for (size_t r = 0; r < rows->count; r += AK_PANEL_LINES) {
            ak_mac_block block = {
                .rows = ak_panels_at(rows->panels, depth, r / AK_PANEL_LINES),
                .columns = ak_panels_at(columns->panels, depth, c / AK_PANEL_LINES),
                .row_count = AK_MIN(AK_PANEL_LINES, rows->count - r),
                .column_count = AK_MIN(BLOCK_LINES, columns->count - c),
                .depth = depth,
                .row_bias = rows->bias ? rows->bias + r : NULL,
                .column_bias = columns->bias ? columns->bias + c : NULL,
                .row_stride = rows->out_stride,
                .column_stride = columns->out_stride,
                .is_exempt = work->product->is_exempt,
            };
            block.out = out + r * rows->out_stride + c * columns->out_stride;
            (block.is_exempt ? ak_mac_block_plain : work->kernels->multiply)(&block);
        }
    }
}

static void run_task(void *context, size_t task, int worker)
{
    const plan *work = context;
    const ak_product *product = work->product;
    size_t depth = product->depth, index = task / work->shares / work->x_blocks;
    size_t x_first = task / work->shares % work->x_blocks * BLOCK_LINES;
    size_t weight_first = task % work->shares * work->share_lines;
    ak_product_place place = product->locate(product->context, index);

    span x = {ak_panels_at(work->x, depth, (size_t)worker * work->x_panels),
              AK_MIN(BLOCK_LINES, product->x.line_count - x_first), product->x.out_stride};
    for (size_t line = 0; line < x.count; line += AK_PANEL_LINES)
        pack_panel(work, &product->x, index, x_first + line,
                   ak_panels_at(x.panels, depth, line / AK_PANEL_LINES));
    size_t panel = place.weight_matrix * work->weight_panels + weight_first / AK_PANEL_LINES;
    span weight = {ak_panels_at(work->weights, depth, panel),
                   AK_MIN(work->share_lines, product->weight.line_count - weight_first),
                   product->weight.out_stride, place.bias ? place.bias + weight_first : NULL};
    multiply_spans(work, work->x_is_rows ? &x : &weight, work->x_is_rows ? &weight : &x,
                   place.out + x_first * x.out_stride + weight_first * weight.out_stride);
}

/* Columns fill whole panels, so a narrow factor is better off as the rows. */
static double cost_of(const ak_factor *rows, const ak_factor *columns)
{
    return (double)rows->line_count * (double)ak_align_up(columns->line_count, AK_PANEL_LINES) *
           (columns->out_stride == 1 ? 1 : 1.1);
}

static plan make_plan(const ak_arithmetic *arithmetic, const ak_product *product)
{
    size_t x_lines = product->x.line_count, weight_lines = product->weight.line_count;
    double products = (double)product->batch_count * (double)x_lines * (double)weight_lines *
                      (double)product->depth;
    plan work = {
        .product = product,
        .kernels = arithmetic->kernels,
        .pool = products < THREAD_PRODUCTS ? NULL : arithmetic->pool,
        .weight_panels = ak_sim_parts(weight_lines, AK_PANEL_LINES),
        .x_blocks = ak_sim_parts(x_lines, BLOCK_LINES),
        .x_panels = AK_MIN(ak_sim_parts(x_lines, AK_PANEL_LINES), AK_BLOCK_PANELS),
        .x_is_rows =
            cost_of(&product->x, &product->weight) <= cost_of(&product->weight, &product->x),
    };
    size_t threads = (size_t)ak_pool_threads(work.pool);
    size_t shares = threads == 1 ? 1
                                 : ak_sim_parts(threads * TASKS_PER_THREAD,
                                                product->batch_count * work.x_blocks);
    work.share_lines = ak_align_up(ak_sim_parts(weight_lines, shares), BLOCK_LINES);
    work.shares = ak_sim_parts(weight_lines, work.share_lines);
    return work;
}

anekit_status ak_product_run(ak_arithmetic *arithmetic, const ak_call *call,
                             const ak_product *product)
{
    plan work = make_plan(arithmetic, product);
    if (product->constant && arithmetic->weights) {
        AK_TRY(hold_weights(arithmetic, &work, call->diags));
    } else {
        void *memory = ak_call_scratch(call, product->weight_matrix_count * work.weight_panels,
                                       panels_bytes(1, product->depth));
        if (!memory)
            return ANEKIT_ERROR_MEMORY;
        pack_weights(&work, memory);
    }
    size_t x_panels = work.x_panels * (size_t)ak_pool_threads(work.pool);
    void *memory = ak_call_scratch(call, x_panels, panels_bytes(1, product->depth));
    if (!memory)
        return ANEKIT_ERROR_MEMORY;
    work.x = panels_in(memory, x_panels, product->depth);
    ak_pool_for(work.pool, product->batch_count * work.x_blocks * work.shares, run_task, &work);
    return ANEKIT_OK;
}
