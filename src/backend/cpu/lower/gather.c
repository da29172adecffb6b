/* Gathers, which read a table in its stored width, and scatters. */
#include "backend/cpu/lower/dense.h"

#include <inttypes.h>

typedef enum transfer_kind {
    GATHER,
    SCATTER_UPDATE,
    SCATTER_ADD
} transfer_kind;

/* The table is [outer, length, inner] and the picked tensor [outer, picks, inner]. */
typedef struct transfer_step {
    const ak_op *op;
    transfer_kind kind;
    ak_ref table, picked, indices;
    size_t outer, length, picks, inner, element_bytes;
    size_t rows_per_batch; /* that share their indices */
    bool is_per_element;   /* each element has an index of its own */
    size_t index_count;
    int axis;
    bool wraps;
} transfer_step;

static inline void move_bytes(void *to, const void *from, size_t size_bytes)
{
    if (size_bytes == 4)
        memcpy(to, from, 4);
    else if (size_bytes == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, size_bytes);
}

static inline void move_run(const transfer_step *step, char *table, char *picked, size_t size_bytes)
{
    if (step->kind == GATHER)
        move_bytes(picked, table, size_bytes);
    else if (step->kind == SCATTER_UPDATE)
        move_bytes(table, picked, size_bytes);
    else
        for (size_t i = 0; i < size_bytes / sizeof(float); i++)
            ((float *)table)[i] += ((const float *)picked)[i];
}

static void transfer_picks(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const transfer_step *step = context;
    const int32_t *indices = ak_at(step->indices);
    size_t runs = step->is_per_element ? step->inner : 1;
    size_t row_bytes = step->inner * step->element_bytes;
    size_t run_bytes = row_bytes / runs;
    char *picked = (char *)ak_at(step->picked) + begin * row_bytes;
    for (size_t item = begin; item < end;) {
        size_t row = item / step->picks;
        size_t stop = AK_MIN(end, (row + 1) * step->picks);
        char *plane = (char *)ak_at(step->table) + row * step->length * row_bytes;
        const int32_t *index =
            indices + (row / step->rows_per_batch * step->picks + item % step->picks) * runs;
        for (; item < stop; item++) {
            for (size_t i = 0; i < runs; i++, index++, picked += run_bytes) {
                size_t place = (size_t)(*index < 0 ? *index + (int64_t)step->length : *index);
                move_run(step, plane + place * row_bytes + i * run_bytes, picked, run_bytes);
            }
        }
    }
}

static anekit_status run_transfer(void *data, ak_run *run)
{
    const transfer_step *step = data;
    const int32_t *indices = ak_at(step->indices);
    int64_t length = (int64_t)step->length;
    for (size_t i = 0; i < step->index_count; i++) {
        if (indices[i] < length && indices[i] >= (step->wraps ? -length : 0))
            continue;
        ak_call call = {.op = step->op, .def = step->op->def, .diags = run->diags};
        return ak_call_run_error(
            &call, "the index %" PRId32 " is out of range for axis %d, which has %zu elements",
            indices[i], step->axis, step->length);
    }
    /* Updates to one place apply in order. */
    size_t cost = step->kind == GATHER ? step->inner + 4 : 0;
    ak_run_ranges(run->cpu, step->outer * step->picks, cost, transfer_picks, step);
    return ANEKIT_OK;
}

static ak_cpu_view int32_indices(ak_compiler *c)
{
    ak_cpu_view indices = ak_argument(c, 1);
    if (indices.type.dtype != ANEKIT_INT32) {
        ak_expression e = ak_expression_begin(c, &indices.type, &indices, 1, 0);
        indices = ak_expression_end(&e, e.inputs[0], ANEKIT_INT32);
    }
    return ak_require(c, &indices, ANEKIT_INT32, NULL);
}

static int axis_of(const ak_op *op, int rank)
{
    int axis = (int)ak_op_int(op, "axis");
    return axis < 0 ? axis + rank : axis;
}

static void emit_transfer(ak_compiler *c, transfer_kind kind, const ak_cpu_view *table,
                          const ak_cpu_view *picked, bool is_per_element)
{
    const ak_op *op = c->op;
    ak_cpu_view indices = int32_indices(c);
    int axis = axis_of(op, table->type.rank);
    int batch_dims = ak_op_arg(op, "batch_dims") ? (int)ak_op_int(op, "batch_dims") : 0;
    transfer_step step = {
        .op = op,
        .kind = kind,
        .table = kind == GATHER ? ak_reads(c, table) : ak_writes(c, table),
        .picked = kind == GATHER ? ak_writes(c, picked) : ak_reads(c, picked),
        .indices = ak_reads(c, &indices),
        .outer = (size_t)ak_dims_product(&table->type, 0, axis),
        .length = (size_t)table->type.dims[axis],
        .inner = (size_t)ak_dims_product(&table->type, axis + 1, table->type.rank),
        .element_bytes = ak_dtype_bytes(table->type.dtype),
        .rows_per_batch =
            is_per_element ? 1 : (size_t)ak_dims_product(&table->type, batch_dims, axis),
        .is_per_element = is_per_element,
        .index_count = ak_view_count(&indices),
        .axis = axis,
        .wraps = !ak_op_int(op, "validate_indices"),
    };
    step.picks = ak_view_count(picked) / step.outer / step.inner;
    AK_EMIT(c, kind == GATHER ? "gather" : "scatter", run_transfer, step);
}

/* The picked rows of a matrix [rows, columns], as [picks, groups, columns / groups]. */
static ak_cpu_view gather_rows(ak_compiler *c, const ak_value *value, const ak_quantized *q)
{
    ak_cpu_view table = ak_view_get(c, value);
    int64_t count = (int64_t)ak_view_count(&table);
    int64_t rows = value == q->data || (count > 1 && q->grid[0] > 1) ? q->sizes[0] : 1;
    int64_t groups = count > 1 ? q->grid[1] : 1;
    anekit_type type = {table.type.dtype, 3, {rows, groups, count / rows / groups}};
    table = ak_reshaped(c, &table, &type);
    if (value != q->data && rows == 1)
        return table;
    type.dims[0] = (int64_t)anekit_type_count(ak_result_type(c)) / q->sizes[1];
    ak_cpu_view picked = ak_new_view(c, &type, NULL);
    emit_transfer(c, GATHER, &table, &picked, false);
    return picked;
}

/* Only the rows that are picked from a quantized embedding table are widened. */
static bool gather_quantized(ak_compiler *c, const ak_cpu_view *table)
{
    ak_quantized q;
    const ak_value *origin = table->buffer->origin;
    if (!origin || !ak_find_quantized(origin, &q) || !ak_lanes_hold(q.data->tensor.type.dtype) ||
        ak_op_int(c->op, "axis") != 0 || !ak_view_is_whole(table, NULL) ||
        table->type.dims[0] != q.sizes[0] || (q.grid[0] != 1 && q.grid[0] != q.sizes[0]))
        return false;
    const ak_value *parts[] = {q.data, q.scale, q.offset};
    ak_cpu_view views[3];
    size_t count = q.offset ? 3 : 2;
    for (size_t i = 0; i < count; i++)
        views[i] = gather_rows(c, parts[i], &q);
    ak_expression e = ak_expression_begin(c, &views[0].type, views, count, 4);
    ak_register x = ak_unary(&e, AK_TO_FLOAT, e.inputs[0]);
    if (q.offset)
        x = ak_binary(&e, AK_SUB, x,
                      ak_is_float(&q.offset->tensor) ? e.inputs[2]
                                                     : ak_unary(&e, AK_TO_FLOAT, e.inputs[2]));
    ak_cpu_view out = ak_expression_end(&e, ak_binary(&e, AK_MUL, x, e.inputs[1]), ANEKIT_FP32);
    out = ak_reshaped(c, &out, ak_result_type(c));
    return ak_yield(c, &out);
}

static bool lower_gather(ak_compiler *c, const ak_call *call, int is_per_element)
{
    ak_cpu_view table = ak_argument(c, 0);
    if (!is_per_element && gather_quantized(c, &table))
        return true;
    table = ak_require_value(c, ak_value_of(call, call->args[0]), table.type.dtype, NULL);
    anekit_type type = *ak_result_type(c);
    type.dtype = table.type.dtype;
    ak_cpu_view out = ak_new_view(c, &type, NULL);
    emit_transfer(c, GATHER, &table, &out, is_per_element);
    return ak_yield(c, &out);
}

static bool lower_scatter(ak_compiler *c, const ak_call *call, int is_per_element)
{
    const char *mode = ak_op_string(c->op, "mode");
    bool adds = ak_streq(mode, "add") && ak_is_float(call->args[0]);
    if (!adds && !ak_streq(mode, "update"))
        return false;
    ak_cpu_view updates = ak_argument(c, 2);
    ak_cpu_view table = ak_updatable(c, true, adds);
    updates = ak_require(c, &updates, table.type.dtype, NULL);
    emit_transfer(c, adds ? SCATTER_ADD : SCATTER_UPDATE, &table, &updates, is_per_element);
    return ak_yield(c, &table);
}

const ak_lowering ak_gather_lowerings[] = {
    {"gather", lower_gather, false},
    {"gather_along_axis", lower_gather, true},
    {"scatter", lower_scatter, false},
    {"scatter_along_axis", lower_scatter, true},
    {0},
};
