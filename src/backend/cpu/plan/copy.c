#include "backend/cpu/plan/copy.h"

#include "backend/cpu/plan/fuse.h"

#include <assert.h>
#include <stdlib.h>

enum {
    TILE_ELEMENTS = 8192
};

typedef struct copy_axis {
    size_t count;
    ptrdiff_t to_stride, from_stride;
} copy_axis;

/* The last two axes make a plane, which is cut into tiles. */
typedef struct copy_walk {
    ak_tile tile;
    size_t to_bytes, from_bytes; /* of an element */
    size_t row_tiles, column_tiles, tile_count;
    int rank;
    copy_axis axes[ANEKIT_MAX_RANK + 2];
} copy_walk;

typedef struct copy_task {
    const copy_walk *walk;
    const ak_kernels *kernels;
    char *to;
    const char *from;
} copy_task;

static void find_axes(copy_walk *walk, const ak_cpu_view *to, const ak_cpu_view *from)
{
    ak_order order = ak_view_order(to);
    copy_axis *axes = walk->axes;
    int rank = 0;
    for (int i = 0; i < to->type.rank; i++) {
        int axis = order.axes[i];
        copy_axis next = {(size_t)to->type.dims[axis], to->strides[axis], from->strides[axis]};
        ptrdiff_t count = (ptrdiff_t)next.count;
        if (count == 1)
            continue;
        if (rank > 0 && axes[rank - 1].to_stride == next.to_stride * count &&
            axes[rank - 1].from_stride == next.from_stride * count)
            next.count *= axes[--rank].count;
        axes[rank++] = next;
    }
    for (; rank < 2; rank++) {
        axes[1] = axes[0];
        axes[0] = (copy_axis){1, 1, 1};
    }
    walk->rank = rank;
}

static copy_walk plan_walk(const ak_cpu_view *to, const ak_cpu_view *from)
{
    copy_walk walk = {.to_bytes = ak_dtype_bytes(to->type.dtype),
                      .from_bytes = ak_dtype_bytes(from->type.dtype)};
    find_axes(&walk, to, from);
    copy_axis *rows = &walk.axes[walk.rank - 2];
    const copy_axis *columns = rows + 1;
    /* In a transpose, the plane takes the axis that the source holds contiguously. */
    size_t widest = TILE_ELEMENTS;
    for (copy_axis *axis = walk.axes; labs(columns->from_stride) > 1 && axis <= rows; axis++) {
        if (axis->from_stride != 1 || axis->count == 1)
            continue;
        copy_axis other = *rows;
        *rows = *axis;
        *axis = other;
        widest = AK_MAX(64, TILE_ELEMENTS / rows->count / 16 * 16);
        break;
    }
    size_t width = AK_MIN(columns->count, widest);
    assert(width > 0 && rows->count > 0);
    walk.tile = (ak_tile){
        .to_dtype = to->type.dtype,
        .from_dtype = from->type.dtype,
        .rows = AK_MIN(rows->count, TILE_ELEMENTS / width),
        .columns = width,
        .to_strides = {rows->to_stride, columns->to_stride},
        .from_strides = {rows->from_stride, columns->from_stride},
    };
    walk.row_tiles = (rows->count + walk.tile.rows - 1) / walk.tile.rows;
    walk.column_tiles = (columns->count + width - 1) / width;
    walk.tile_count = walk.row_tiles * walk.column_tiles;
    for (int i = 0; i < walk.rank - 2; i++)
        walk.tile_count *= walk.axes[i].count;
    return walk;
}

static void copy_tiles(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const copy_task *task = context;
    const copy_walk *walk = task->walk;
    const copy_axis *plane = &walk->axes[walk->rank - 2];
    for (size_t item = begin; item < end; item++) {
        ak_tile tile = walk->tile;
        size_t column = item % walk->column_tiles * tile.columns;
        size_t rest = item / walk->column_tiles;
        size_t row = rest % walk->row_tiles * tile.rows;
        rest /= walk->row_tiles;
        tile.rows = AK_MIN(tile.rows, plane[0].count - row);
        tile.columns = AK_MIN(tile.columns, plane[1].count - column);
        ptrdiff_t to = (ptrdiff_t)row * plane[0].to_stride + (ptrdiff_t)column * plane[1].to_stride;
        ptrdiff_t from =
            (ptrdiff_t)row * plane[0].from_stride + (ptrdiff_t)column * plane[1].from_stride;
        for (int i = walk->rank - 2; rest && i-- > 0; rest /= walk->axes[i].count) {
            ptrdiff_t index = (ptrdiff_t)(rest % walk->axes[i].count);
            to += index * walk->axes[i].to_stride;
            from += index * walk->axes[i].from_stride;
        }
        task->kernels->copy(&tile, task->to + to * (ptrdiff_t)walk->to_bytes,
                            task->from + from * (ptrdiff_t)walk->from_bytes);
    }
}

static void run_walk(const ak_cpu *cpu, const copy_walk *walk, void *to, const void *from)
{
    if (walk->tile_count == 1) {
        cpu->kernels->copy(&walk->tile, to, from);
        return;
    }
    ak_run_ranges(cpu, walk->tile_count, 2 * walk->tile.rows * walk->tile.columns, copy_tiles,
                  &(copy_task){walk, cpu->kernels, to, from});
}

void ak_copy_views(const ak_cpu *cpu, void *to_data, const ak_cpu_view *to, const void *from_data,
                   const ak_cpu_view *from)
{
    if (ak_view_count(to) == 0)
        return;
    copy_walk walk = plan_walk(to, from);
    run_walk(cpu, &walk, to_data, from_data);
}

typedef struct copy_step {
    ak_ref to, from;
    copy_walk walk;
} copy_step;

static anekit_status run_copy(void *data, ak_run *run)
{
    const copy_step *step = data;
    run_walk(run->cpu, &step->walk, ak_at(step->to), ak_at(step->from));
    return ANEKIT_OK;
}

void ak_emit_copy(ak_compiler *c, const ak_cpu_view *to, const ak_cpu_view *from)
{
    if (ak_view_count(to) == 0 || ak_view_equal(to, from))
        return;
    copy_step step = {ak_writes(c, to), ak_reads(c, from), plan_walk(to, from)};
    ak_emit(c, "copy", run_copy, &step,
            offsetof(copy_step, walk.axes) + (size_t)step.walk.rank * sizeof(copy_axis));
}

ak_cpu_view ak_duplicate(ak_compiler *c, const ak_cpu_view *view, anekit_dtype dtype,
                         const ak_order *order)
{
    if (ak_view_is_dense(view, order) && ak_fusion_has(c, view)) {
        ak_expression e = ak_expression_begin(c, &view->type, view, 1, 1);
        return ak_expression_end(&e, e.inputs[0], dtype);
    }
    anekit_type type = view->type;
    type.dtype = dtype;
    ak_cpu_view copy = ak_new_view(c, &type, order);
    ak_emit_copy(c, &copy, view);
    return copy;
}

/* A recipe's parameters: both views without their buffers. */
typedef struct conversion {
    int64_t offset;
    anekit_type types[2];
    int64_t strides[2][ANEKIT_MAX_RANK];
} conversion;

typedef struct conversion_context {
    const ak_cpu *cpu;
    const ak_cpu_view *to, *from;
} conversion_context;

static anekit_status convert(const ak_recipe *recipe, ak_prepared *out, anekit_diags *diags)
{
    const conversion_context *job = recipe->context;
    ak_tensor source;
    ak_storage *owner = NULL;
    AK_TRY(ak_constant_evaluate(recipe->source, &source, &owner, diags));
    *out = (ak_prepared){NULL, ak_memory_free, job->to->buffer->size_bytes};
    anekit_status status = ak_memory_alloc(out->size_bytes, "a weight", &out->object, diags);
    size_t offset_bytes = (size_t)job->from->offset * ak_dtype_bytes(source.type.dtype);
    if (status == ANEKIT_OK)
        ak_copy_views(job->cpu, out->object, job->to, (char *)source.data + offset_bytes,
                      job->from);
    ak_storage_release(owner);
    return status;
}

static ak_cpu_view convert_constant(ak_compiler *c, const ak_cpu_view *from, anekit_dtype dtype,
                                    const ak_order *order)
{
    anekit_type type = from->type;
    type.dtype = dtype;
    ak_buffer *buffer = ak_constant_view(c, &type, NULL).buffer;
    ak_cpu_view to = ak_view_of(buffer, &type, order);
    conversion key = {from->offset, {{dtype, type.rank}, {from->type.dtype, type.rank}}};
    for (int i = 0; i < type.rank; i++) {
        key.types[0].dims[i] = type.dims[i];
        key.strides[0][i] = to.strides[i];
        key.strides[1][i] = from->strides[i];
    }
    buffer->data = ak_prepare(c, &(ak_recipe){from->buffer->origin, "convert", &key, sizeof key,
                                              convert, &(conversion_context){c->cpu, &to, from}});
    return to;
}

ak_cpu_view ak_require(ak_compiler *c, const ak_cpu_view *view, anekit_dtype dtype,
                       const ak_order *order)
{
    if (view->type.dtype == dtype && ak_view_is_dense(view, order))
        return *view;
    if (view->buffer->origin && ak_view_count(view))
        return convert_constant(c, view, dtype, order);
    return ak_duplicate(c, view, dtype, order);
}

ak_cpu_view ak_require_value(ak_compiler *c, const ak_value *value, anekit_dtype dtype,
                             const ak_order *order)
{
    ak_value_info *info = value->block ? &c->values[value->id] : NULL;
    if (info && info->converted && info->converted->type.dtype == dtype &&
        ak_view_is_dense(info->converted, order))
        return *info->converted;
    ak_cpu_view view = ak_view_get(c, value);
    ak_cpu_view out = ak_require(c, &view, dtype, order);
    /* A copy that is made in an inner block may never be made at all. */
    if (info && out.buffer != view.buffer && value->block == c->block) {
        out.buffer->last_op = info->last_op;
        info->converted = ak_arena_copy(&c->arena, &out, sizeof out);
    }
    return out;
}

ak_cpu_view ak_reshaped(ak_compiler *c, const ak_cpu_view *view, const anekit_type *shape)
{
    ak_cpu_view out = *view;
    if (!ak_view_reshape(view, shape, &out)) {
        ak_cpu_view dense = ak_require(c, view, view->type.dtype, NULL);
        ak_view_reshape(&dense, shape, &out);
    }
    return out;
}

void ak_detach_viewers(ak_compiler *c, ak_buffer *state, uint32_t from_op)
{
    for (const ak_value *value = state->viewers; value && ak_compiler_ok(c);) {
        const ak_value_info *info = &c->values[value->id];
        /* Those of outer blocks were detached before this one began; the others' have ended. */
        if (value->block == c->block && info->last_op >= from_op) {
            ak_order order = ak_view_order(info->view);
            ak_cpu_view copy = ak_duplicate(c, info->view, info->view->type.dtype, &order);
            ak_bind(c, value, &copy);
        }
        value = info->next_viewer;
    }
    state->viewers = NULL;
}
