/* Ops that give the same elements another shape. */
#include "ops/registry.h"
#include "ops/shapes.h"

enum {
    X,
    SHAPE,
    AXES = SHAPE
};

/* Checks that the result holds as many elements as x. The size of `free_axis`, unless that is
 * negative, is whatever makes it so. */
static anekit_status match_count(ak_call *call, int free_axis)
{
    const anekit_type *x = &call->args[X]->type;
    anekit_type *type = &call->results[0].type;
    int64_t count = ak_dims_product(x, 0, x->rank);
    int64_t fixed = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (axis != free_axis)
            fixed = ak_dim_mul(fixed, type->dims[axis]);
    if (count == ANEKIT_DIM_UNKNOWN || fixed == ANEKIT_DIM_UNKNOWN)
        return ANEKIT_OK;
    if (free_axis < 0 ? fixed != count : fixed == 0 || count % fixed != 0)
        return ak_call_invalid(call,
                               "'x' has the shape %s, and its %" PRId64
                               " elements do not fill the shape %s exactly",
                               ak_shape_text(x).text, count, ak_shape_text(type).text);
    if (free_axis >= 0)
        type->dims[free_axis] = count / fixed;
    return ANEKIT_OK;
}

/* A 0 in `shape` copies a dimension of x. From ios17 on the ranks may differ: the two shapes are
 * aligned at their ends, and a 0 before the start of x means 1. */
static anekit_status copied_dim(const ak_call *call, int axis, int rank, int64_t *out)
{
    const anekit_type *x = &call->args[X]->type;
    if (call->opset < 17 && rank != x->rank)
        return ak_call_invalid(call,
                               "before ios17, a 'shape' that holds 0 needs one value for each of "
                               "the %d axes of 'x', but it has %d",
                               x->rank, rank);
    int source = axis + x->rank - rank;
    *out = source < 0 ? 1 : x->dims[source];
    return ANEKIT_OK;
}

static anekit_status reshape_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    int rank = 0;
    bool known = false;
    AK_TRY(ak_rank_argument(call, SHAPE, &rank));
    *type = (anekit_type){call->args[X]->type.dtype, rank};
    AK_TRY(ak_computed_ints(call, SHAPE, rank, type->dims, &known));
    int free_axis = -1;
    for (int axis = 0; axis < rank; axis++) {
        int64_t *dim = &type->dims[axis];
        if (!known)
            *dim = ANEKIT_DIM_UNKNOWN;
        else if (*dim == 0)
            AK_TRY(copied_dim(call, axis, rank, dim));
        else if (*dim == -1 && free_axis < 0)
            free_axis = axis;
        else if (*dim < 0)
            return ak_call_invalid(call,
                                   "'shape' has %" PRId64
                                   " on axis %d, but its only negative value may be one -1",
                                   *dim, axis);
    }
    return match_count(call, free_axis);
}

/* A bound of a Python slice over `rank` axes. */
static int axis_bound(int64_t bound, int rank)
{
    return (int)(bound < 0 ? AK_MAX(bound + rank, 0) : AK_MIN(bound, rank));
}

enum {
    REF_TENSORS = 1,
    BEGINS,
    ENDS,
    END_MASKS
};

static anekit_status reshape_like_infer(ak_call *call)
{
    size_t count = call->counts[REF_TENSORS];
    for (int param = BEGINS; param <= END_MASKS; param++)
        if (call->counts[param] != count)
            return ak_call_invalid(call,
                                   "'%s' has %zu values, but needs one for each of %zu tensors",
                                   call->def->params[param].name, call->counts[param], count);
    anekit_type *type = &call->results[0].type;
    *type = (anekit_type){call->args[X]->type.dtype};
    for (size_t i = 0; i < count; i++) {
        const anekit_type *ref = &call->args[REF_TENSORS][i].type;
        int64_t begin = ak_get_int(&call->args[BEGINS][i], 0);
        int64_t end = ak_get_int(&call->args[ENDS][i], 0);
        if (ak_get_int(&call->args[END_MASKS][i], 0))
            end = ref->rank;
        AK_TRY(ak_shape_append(call, type, ref, axis_bound(begin, ref->rank),
                               axis_bound(end, ref->rank)));
    }
    return match_count(call, -1);
}

/* As in PyTorch, an axis that is named stays unless its size is 1. */
static anekit_status squeeze_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    uint32_t axes = 0;
    AK_TRY(ak_call_axes(call, AXES, type->rank, ~0U, &axes));
    for (int axis = type->rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1 && type->dims[axis] == 1)
            ak_shape_remove(type, axis);
    return ANEKIT_OK;
}

static anekit_status expand_dims_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    int added = 0;
    AK_TRY(ak_rank_argument(call, AXES, &added));
    AK_TRY(ak_require_rank(call, X, 0, ANEKIT_MAX_RANK - added));
    int rank = type->rank + added;
    uint32_t axes = 0;
    AK_TRY(ak_call_axes(call, AXES, rank, 0, &axes));
    for (int axis = 0; axis < rank; axis++)
        if (axes >> axis & 1)
            AK_TRY(ak_shape_insert(call, type, axis, 1));
    return ANEKIT_OK;
}

static anekit_status flatten2d_infer(ak_call *call)
{
    const anekit_type *x = &call->args[X]->type;
    int axis = x->rank;
    if (ak_call_int(call, AXES) != x->rank)
        AK_TRY(ak_axis_argument(call, AXES, &axis));
    call->results[0].type = (anekit_type){
        x->dtype, 2, {ak_dims_product(x, 0, axis), ak_dims_product(x, axis, x->rank)}};
    return ANEKIT_OK;
}

/* The layout matters only at a device's port: in our memory a buffer is dense. */
static anekit_status to_buffer_infer(ak_call *call)
{
    anekit_type per_axis = {.rank = 1, .dims = {call->args[X]->type.rank}};
    AK_TRY(ak_require_shape(call, 1, &per_axis));
    AK_TRY(ak_require_shape(call, 2, &per_axis));
    call->results[0].kind = AK_KIND_BUFFER;
    return ak_infer_like_input(call);
}

static const ak_param reshape_params[] = {{"x", AK_VALUES}, {"shape", AK_INTS}, {0}};
static const ak_param reshape_like_params[] = {
    {"x", AK_VALUES},
    {"ref_tensors", AK_VALUES, AK_VARIADIC},
    {"begins", AK_INT32, AK_VARIADIC | AK_SETTING},
    {"ends", AK_INT32, AK_VARIADIC | AK_SETTING},
    {"end_masks", AK_BOOL, AK_VARIADIC | AK_SETTING},
    {0},
};
static const ak_param squeeze_params[] = {
    {"x", AK_VALUES}, {"axes", AK_INT32, AK_KNOWN | AK_OPTIONAL}, {0}};
static const ak_param expand_dims_params[] = {{"x", AK_VALUES}, {"axes", AK_INT32, AK_KNOWN}, {0}};
static const ak_param flatten2d_params[] = {
    {"x", AK_VALUES}, {"axis", AK_INT32, AK_SETTING, "1"}, {0}};
static const ak_param from_buffer_params[] = {{"input", AK_VALUES, .kinds = 1U << AK_KIND_BUFFER},
                                              {0}};
static const ak_param to_buffer_params[] = {
    {"input", AK_VALUES},
    {"interleave_factors", AK_INTS, AK_KNOWN},
    {"strides", AK_INTS | AK_DTYPE(ANEKIT_INT64), AK_KNOWN},
    {0},
};

const ak_op_def ak_ops_reshape[] = {
    {"reshape", 0, AK_CLASS_VIEW, reshape_params, reshape_infer, ak_eval_copy,
     .grad = ak_grad_view},
    {"reshape_like", 16, AK_CLASS_VIEW, reshape_like_params, reshape_like_infer, ak_eval_copy,
     .grad = ak_grad_view},
    {"squeeze", 0, AK_CLASS_VIEW, squeeze_params, squeeze_infer, ak_eval_copy,
     .grad = ak_grad_view},
    {"expand_dims", 0, AK_CLASS_VIEW, expand_dims_params, expand_dims_infer, ak_eval_copy,
     .grad = ak_grad_view},
    {"flatten2d", 0, AK_CLASS_VIEW, flatten2d_params, flatten2d_infer, ak_eval_copy,
     .grad = ak_grad_view},
    {"tensor_buffer_to_tensor", 0, AK_CLASS_OTHER, from_buffer_params, ak_infer_like_input,
     ak_eval_copy},
    {"tensor_to_tensor_buffer", 0, AK_CLASS_OTHER, to_buffer_params, to_buffer_infer, ak_eval_copy},
    {0},
};
