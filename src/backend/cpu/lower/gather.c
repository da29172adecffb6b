/* Gathers, which read a table in its stored width, and scatters. */
#include "backend/cpu/lower/dense.h"
#include "ops/elementwise.h"

#include <inttypes.h>

typedef enum transfer_kind {
    GATHER,
    SCATTER_UPDATE,
    SCATTER_ADD, /* from here on, elements are fp32 or int32 */
    SCATTER_SUB,
    SCATTER_MUL,
    SCATTER_DIV,
    SCATTER_MAX,
    SCATTER_MIN
} transfer_kind;

typedef enum addressing {
    BY_SLICES,
    BY_ELEMENTS,
    BY_POINTS
} addressing;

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
    bool wraps, is_float;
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

static inline float combine_floats(transfer_kind kind, float old, float update)
{
    if (kind <= SCATTER_SUB)
        return kind == SCATTER_ADD ? old + update : old - update;
    if (kind <= SCATTER_DIV)
        return kind == SCATTER_MUL ? old * update : old / update;
    return (float)(kind == SCATTER_MAX ? ak_maximum(old, update) : ak_minimum(old, update));
}

static inline int64_t combine_ints(transfer_kind kind, int64_t old, int64_t update)
{
    if (kind <= SCATTER_SUB)
        return kind == SCATTER_ADD ? old + update : old - update;
    if (kind == SCATTER_DIV)
        return update == 0 ? 0 : old / update;
    if (kind == SCATTER_MUL)
        return old * update;
    return (kind == SCATTER_MAX) == (update > old) ? update : old;
}

static void combine_run(const transfer_step *step, const ak_kernels *kernels, void *table,
                        const void *updates, size_t count)
{
    static const ak_opcode opcodes[] = {AK_ADD, AK_SUB, AK_MUL, AK_DIV, AK_MAXIMUM, AK_MINIMUM};
    float *floats = table;
    int32_t *ints = table;
    if (step->is_float && count > 1)
        kernels->lanes[opcodes[step->kind - SCATTER_ADD]](table, table, updates, updates,
                                                          (const float[]){0, 0}, count);
    else if (step->is_float)
        *floats = combine_floats(step->kind, *floats, *(const float *)updates);
    else
        for (size_t i = 0; i < count; i++)
            ints[i] = (int32_t)combine_ints(step->kind, ints[i], ((const int32_t *)updates)[i]);
}

static void transfer_picks(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const transfer_step step = *(const transfer_step *)task->step; /* no store can change a copy */
    const int32_t *indices = ak_at(step.indices);
    size_t runs = step.is_per_element ? step.inner : 1;
    size_t row_bytes = step.inner * step.element_bytes;
    size_t run_bytes = row_bytes / runs;
    char *picked = (char *)ak_at(step.picked) + begin * row_bytes;
    for (size_t item = begin; item < end;) {
        size_t row = item / step.picks;
        size_t stop = AK_MIN(end, (row + 1) * step.picks);
        char *plane = (char *)ak_at(step.table) + row * step.length * row_bytes;
        const int32_t *index =
            indices + (row / step.rows_per_batch * step.picks + item % step.picks) * runs;
        size_t column = 0;
        for (size_t left = (stop - item) * runs; left > 0; left--, index++, picked += run_bytes) {
            size_t place = (size_t)(*index < 0 ? *index + (int64_t)step.length : *index);
            char *table = plane + place * row_bytes + column;
            column = column + run_bytes == row_bytes ? 0 : column + run_bytes;
            if (step.kind == GATHER)
                move_bytes(picked, table, run_bytes);
            else if (step.kind == SCATTER_UPDATE)
                move_bytes(table, picked, run_bytes);
            else
                combine_run(task->step, task->kernels, table, picked, run_bytes / sizeof(float));
        }
        item = stop;
    }
}

static inline bool is_in_range(int32_t index, int64_t length, bool wraps)
{
    return index < length && index >= (wraps ? -length : 0);
}

static anekit_status refuse_index(const ak_op *op, int32_t index, int axis, int64_t length,
                                  anekit_diags *diags)
{
    ak_call call = {.op = op, .def = op->def, .diags = diags};
    return ak_call_run_error(
        &call, "the index %" PRId32 " is out of range for axis %d, which has %" PRId64 " elements",
        index, axis, length);
}

static anekit_status run_transfer(void *data, ak_run *run)
{
    const transfer_step *step = data;
    const int32_t *indices = ak_at(step->indices);
    int64_t length = (int64_t)step->length;
    for (size_t i = 0; i < step->index_count; i++)
        if (!is_in_range(indices[i], length, step->wraps))
            return refuse_index(step->op, indices[i], step->axis, length, run->diags);
    /* Updates to one place apply in order. */
    size_t cost = step->kind == GATHER ? step->inner + 4 : 0;
    ak_run_ranges(run->cpu, step->outer * step->picks, cost, transfer_picks,
                  &(ak_task){step, run->cpu->kernels});
    return ANEKIT_OK;
}

/* The last axis of the indices holds coordinates, which become one number each. */
typedef struct flatten_step {
    const ak_op *op;
    ak_ref places, indices;
    anekit_type table;
    int first_axis, end_axis;
    size_t count, per_batch;
    bool wraps;
} flatten_step;

static anekit_status run_flatten(void *data, ak_run *run)
{
    const flatten_step *step = data;
    const int32_t *index = ak_at(step->indices);
    int32_t *places = ak_at(step->places);
    for (size_t batch = 0; index && places && batch * step->per_batch < step->count; batch++) {
        for (size_t point = 0; point < step->per_batch; point++) {
            int64_t place = (int64_t)batch;
            for (int axis = step->first_axis; axis < step->end_axis; axis++, index++) {
                int64_t length = step->table.dims[axis];
                if (!is_in_range(*index, length, step->wraps))
                    return refuse_index(step->op, *index, axis, length, run->diags);
                place = place * length + (*index < 0 ? *index + length : *index);
            }
            *places++ = (int32_t)place;
        }
    }
    return ANEKIT_OK;
}

/* Also turns the table, which is dense, into the matrix whose rows the numbers pick. */
static ak_cpu_view flatten_points(ak_compiler *c, const ak_cpu_view *indices, int batch_dims,
                                  ak_cpu_view *table)
{
    int last = indices->type.rank - 1;
    int end = batch_dims + (int)indices->type.dims[last];
    int64_t count = ak_dims_product(&indices->type, 0, last);
    ak_cpu_view places = ak_new_view(c, &(anekit_type){ANEKIT_INT32, 1, {count}}, NULL);
    flatten_step step = {c->op,
                         ak_writes(c, &places),
                         ak_reads(c, indices),
                         table->type,
                         batch_dims,
                         end,
                         (size_t)count,
                         (size_t)ak_dims_product(&indices->type, batch_dims, last),
                         !ak_op_int(c->op, "validate_indices")};
    AK_EMIT(c, "flatten", run_flatten, step);
    int64_t rows = ak_dims_product(&table->type, 0, end);
    *table =
        ak_reshaped(c, table, &(anekit_type){0, 2, {rows, (int64_t)ak_view_count(table) / rows}});
    return places;
}

static void emit_transfer(ak_compiler *c, transfer_kind kind, const ak_cpu_view *whole,
                          const ak_cpu_view *picked, addressing by)
{
    const ak_op *op = c->op;
    const bool is_per_element = by == BY_ELEMENTS;
    ak_cpu_view indices = ak_in_lanes(c, 1), matrix = *whole;
    const ak_cpu_view *table = &matrix;
    int axis = by == BY_POINTS ? 0 : ak_op_axis(op, table->type.rank);
    int batch_dims = ak_op_arg(op, "batch_dims") ? (int)ak_op_int(op, "batch_dims") : 0;
    if (by == BY_POINTS) {
        indices = flatten_points(c, &indices, batch_dims, &matrix);
        batch_dims = 0;
    }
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
        .is_float = table->type.dtype == ANEKIT_FP32,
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
    emit_transfer(c, GATHER, &table, &picked, BY_SLICES);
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

static bool suits_addressing(const ak_call *call, int by)
{
    return by != BY_POINTS || (ak_count(call->args[0]) <= INT32_MAX && ak_count(call->args[1]) > 0);
}

static bool lower_gather(ak_compiler *c, const ak_call *call, int by)
{
    ak_cpu_view table = ak_argument(c, 0);
    if (!suits_addressing(call, by))
        return false;
    if (by == BY_SLICES && gather_quantized(c, &table))
        return true;
    table = ak_require_value(c, ak_value_of(call, call->args[0]), table.type.dtype, NULL);
    anekit_type type = *ak_result_type(c);
    type.dtype = table.type.dtype;
    ak_cpu_view out = ak_new_view(c, &type, NULL);
    emit_transfer(c, GATHER, &table, &out, (addressing)by);
    return ak_yield(c, &out);
}

static bool lower_scatter(ak_compiler *c, const ak_call *call, int by)
{
    static const char *const modes[] = {"update", "add", "sub", "mul", "div", "max", "min", NULL};
    int mode = 0;
    if (!suits_addressing(call, by) ||
        ak_call_choice(call, ak_param_index(call->def, "mode"), modes, &mode) != ANEKIT_OK)
        return false;
    transfer_kind kind = (transfer_kind)(SCATTER_UPDATE + mode);
    bool combines = kind != SCATTER_UPDATE;
    if (combines && !ak_is_float(call->args[0]) && call->args[0]->type.dtype != ANEKIT_INT32)
        return false;
    ak_cpu_view updates = ak_argument(c, 2);
    ak_cpu_view table = ak_updatable(c, true, combines);
    updates = ak_require(c, &updates, table.type.dtype, NULL);
    emit_transfer(c, kind, &table, &updates, (addressing)by);
    return ak_yield(c, &table);
}

const ak_lowering ak_gather_lowerings[] = {
    {"gather", lower_gather, BY_SLICES},
    {"gather_along_axis", lower_gather, BY_ELEMENTS},
    {"gather_nd", lower_gather, BY_POINTS},
    {"scatter", lower_scatter, BY_SLICES},
    {"scatter_along_axis", lower_scatter, BY_ELEMENTS},
    {"scatter_nd", lower_scatter, BY_POINTS},
    {0},
};
