#include "ops/slice.h"

#include "ops/registry.h"
#include "ops/shapes.h"

enum {
    X,
    UPDATE
};
/* Counted from `begin`, which slice_update has one place later. */
enum {
    BEGIN,
    END,
    SIZE = END,
    STRIDE,
    BEGIN_MASK,
    END_MASK,
    SQUEEZE_MASK,
    BOUND_COUNT
};

/* The arguments that describe a slice, each with a value per axis. */
typedef struct slice_bounds {
    int64_t values[BOUND_COUNT][ANEKIT_MAX_RANK];
    bool known[END + 1];
} slice_bounds;

/* As Python clamps the bound of a slice. */
static int64_t clamp_bound(int64_t bound, int64_t size, int64_t stride)
{
    int64_t least = stride > 0 ? 0 : -1;
    bound = bound < 0 ? bound + size : bound;
    return AK_MAX(least, AK_MIN(bound, size + least));
}

static anekit_status place_run(const ak_call *call, int axis, int64_t begin, int64_t extent,
                               ak_slice *slice)
{
    int64_t size = call->args[X]->type.dims[axis];
    int64_t first = begin < 0 ? begin + size : begin;
    if (first < 0 || first + AK_MAX(extent, 0) > size)
        return ak_call_invalid(call,
                               "a slice of %" PRId64 " from index %" PRId64
                               " is out of range on axis %d, which has %" PRId64 " elements",
                               AK_MAX(extent, 0), begin, axis, size);
    slice->begin[axis] = first;
    slice->extent.dims[axis] = extent < 0 ? size - first : extent;
    return ANEKIT_OK;
}

static anekit_status resolve_by_index(const ak_call *call, const slice_bounds *bounds, int axis,
                                      ak_slice *slice)
{
    int64_t size = call->args[X]->type.dims[axis];
    int64_t begin = bounds->values[BEGIN][axis];
    int64_t end = bounds->values[END][axis];
    int64_t stride = bounds->values[STRIDE][axis];
    bool from_edge = bounds->values[BEGIN_MASK][axis];
    bool to_edge = bounds->values[END_MASK][axis];
    bool has_begin = size != ANEKIT_DIM_UNKNOWN && (from_edge || bounds->known[BEGIN]);
    if (bounds->values[SQUEEZE_MASK][axis]) {
        slice->squeezed |= 1U << axis;
        slice->extent.dims[axis] = 1;
        slice->is_known &= has_begin;
        return has_begin ? place_run(call, axis, from_edge ? 0 : begin, 1, slice) : ANEKIT_OK;
    }
    if (stride == 0)
        return ak_call_invalid(call, "'stride' is 0 on axis %d, but must be positive or negative",
                               axis);
    if (!has_begin || !(to_edge || bounds->known[END])) {
        slice->extent.dims[axis] = ANEKIT_DIM_UNKNOWN;
        slice->stride[axis] = stride;
        slice->is_known = false;
        return ANEKIT_OK;
    }
    int64_t before_start = -size - 1;
    if (from_edge)
        begin = stride > 0 ? before_start : size;
    if (to_edge)
        end = stride > 0 ? size : before_start;
    begin = clamp_bound(begin, size, stride);
    end = clamp_bound(end, size, stride);
    int64_t span = stride > 0 ? end - begin : begin - end;
    int64_t extent = span > 0 ? (span - 1) / imaxabs(stride) + 1 : 0;
    slice->extent.dims[axis] = extent;
    slice->begin[axis] = extent > 0 ? begin : 0;
    slice->stride[axis] = extent > 1 ? stride : 1;
    return ANEKIT_OK;
}

static anekit_status resolve_by_size(const ak_call *call, const slice_bounds *bounds, int axis,
                                     ak_slice *slice)
{
    int64_t extent = bounds->known[SIZE] ? bounds->values[SIZE][axis] : -1;
    if (extent < -1)
        return ak_call_invalid(
            call, "'size' is %" PRId64 " on axis %d, but must be a count, or -1 for the rest",
            extent, axis);
    if (call->args[X]->type.dims[axis] == ANEKIT_DIM_UNKNOWN) {
        slice->is_known = false;
    } else {
        /* Without `begin`, this still refuses a size that can fit nowhere. */
        AK_TRY(place_run(call, axis, bounds->values[BEGIN][axis], extent, slice));
        if (bounds->known[BEGIN] && bounds->known[SIZE])
            return ANEKIT_OK;
        slice->is_known = false;
    }
    slice->extent.dims[axis] = extent < 0 ? ANEKIT_DIM_UNKNOWN : extent;
    return ANEKIT_OK;
}

anekit_status ak_slice_resolve(const ak_call *call, ak_slice *slice)
{
    int rank = call->args[X]->type.rank;
    int first = ak_param_index(call->def, "begin");
    bool by_size = ak_streq(call->def->name, "slice_by_size");
    slice_bounds bounds = {0};
    for (int i = BEGIN; i <= END; i++)
        AK_TRY(ak_computed_ints(call, first + i, rank, bounds.values[i], &bounds.known[i]));
    for (int i = STRIDE; i < BOUND_COUNT && !by_size; i++)
        AK_TRY(ak_call_ints(call, first + i, rank, i == STRIDE, bounds.values[i]));
    *slice = (ak_slice){.extent = call->args[X]->type, .is_known = true};
    for (int axis = 0; axis < rank; axis++) {
        slice->stride[axis] = 1;
        AK_TRY((by_size ? resolve_by_size : resolve_by_index)(call, &bounds, axis, slice));
    }
    return ANEKIT_OK;
}

ak_view ak_slice_view(const ak_slice *slice, const anekit_type *x)
{
    ak_view view = ak_view_dense(x);
    for (int axis = 0; axis < x->rank; axis++) {
        view.offset += slice->begin[axis] * view.strides[axis];
        view.strides[axis] *= slice->stride[axis];
    }
    return view;
}

static anekit_type squeezed_type(const ak_slice *slice)
{
    anekit_type type = {slice->extent.dtype};
    for (int axis = 0; axis < slice->extent.rank; axis++)
        if (!(slice->squeezed >> axis & 1))
            type.dims[type.rank++] = slice->extent.dims[axis];
    return type;
}

static anekit_status slice_infer(ak_call *call)
{
    ak_slice slice;
    AK_TRY(ak_slice_resolve(call, &slice));
    call->results[0].type = squeezed_type(&slice);
    return ANEKIT_OK;
}

/* Bounds may be data, so the slice is checked against the tensor that it is copied to or from. */
static anekit_status resolve_for(const ak_call *call, const ak_tensor *part, ak_slice *slice)
{
    AK_TRY(ak_slice_resolve(call, slice));
    anekit_type type = squeezed_type(slice);
    if (!ak_shape_equal(&type, &part->type))
        return ak_call_run_error(call, "the bounds select the shape %s, but the program needs %s",
                                 ak_shape_text(&type).text, ak_shape_text(&part->type).text);
    return ANEKIT_OK;
}

static anekit_status slice_eval(ak_call *call)
{
    ak_slice slice;
    AK_TRY(resolve_for(call, &call->results[0], &slice));
    ak_view view = ak_slice_view(&slice, &call->args[X]->type);
    ak_copy_view(&call->results[0], NULL, call->args[X], &view, &slice.extent);
    return ANEKIT_OK;
}

static anekit_status update_infer(ak_call *call)
{
    AK_TRY(slice_infer(call));
    AK_TRY(ak_require_shape(call, UPDATE, &call->results[0].type));
    return ak_infer_like_input(call);
}

static anekit_status update_eval(ak_call *call)
{
    ak_slice slice;
    AK_TRY(resolve_for(call, call->args[UPDATE], &slice));
    AK_TRY(ak_eval_copy(call));
    ak_view view = ak_slice_view(&slice, &call->args[X]->type);
    ak_copy_view(&call->results[0], &view, call->args[UPDATE], NULL, &slice.extent);
    return ANEKIT_OK;
}

/* clang-format off */
#define INDEX_BOUNDS                                                                               \
    {"begin", AK_INTS},                                                                            \
    {"end", AK_INTS},                                                                              \
    {"stride", AK_INTS, AK_KNOWN | AK_OPTIONAL},                                                   \
    {"begin_mask", AK_BOOL, AK_KNOWN | AK_OPTIONAL},                                               \
    {"end_mask", AK_BOOL, AK_KNOWN | AK_OPTIONAL},                                                 \
    {"squeeze_mask", AK_BOOL, AK_KNOWN | AK_OPTIONAL}
/* clang-format on */

static const ak_param by_index_params[] = {{"x", AK_VALUES}, INDEX_BOUNDS, {0}};
static const ak_param by_size_params[] = {
    {"x", AK_VALUES}, {"begin", AK_INTS}, {"size", AK_INTS}, {0}};
static const ak_param update_params[] = {
    {"x", AK_VALUES, AK_SAME}, {"update", AK_VALUES, AK_SAME}, INDEX_BOUNDS, {0}};

const ak_op_def ak_ops_slice[] = {
    {"slice_by_index", 0, AK_CLASS_MOVE, by_index_params, slice_infer, slice_eval,
     .grad = ak_grad_slice},
    {"slice_by_size", 0, AK_CLASS_MOVE, by_size_params, slice_infer, slice_eval,
     .grad = ak_grad_slice},
    {"slice_update", 18, AK_CLASS_OTHER, update_params, update_infer, update_eval,
     .grad = ak_grad_slice_update},
    {0},
};
