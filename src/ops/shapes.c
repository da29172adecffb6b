#include "ops/shapes.h"

int64_t ak_dim_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    if (a == ANEKIT_DIM_UNKNOWN || b == ANEKIT_DIM_UNKNOWN)
        return ANEKIT_DIM_UNKNOWN;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

int64_t ak_dim_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    if (a == ANEKIT_DIM_UNKNOWN || b == ANEKIT_DIM_UNKNOWN)
        return ANEKIT_DIM_UNKNOWN;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

bool ak_dim_merge(int64_t *dim, int64_t other)
{
    if (*dim == ANEKIT_DIM_UNKNOWN)
        *dim = other;
    return other == ANEKIT_DIM_UNKNOWN || *dim == other;
}

bool ak_shape_merge(anekit_type *shape, const anekit_type *other)
{
    if (!ak_shape_compatible(shape, other))
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        ak_dim_merge(&shape->dims[axis], other->dims[axis]);
    return true;
}

void ak_shape_remove(anekit_type *shape, int axis)
{
    shape->rank--;
    for (; axis < shape->rank; axis++)
        shape->dims[axis] = shape->dims[axis + 1];
    shape->dims[shape->rank] = 0;
}

anekit_status ak_shape_insert(const ak_call *call, anekit_type *shape, int axis, int64_t dim)
{
    if (shape->rank == ANEKIT_MAX_RANK)
        return ak_call_invalid(call, "the result would have more than the limit of %d axes",
                               ANEKIT_MAX_RANK);
    for (int i = shape->rank++; i > axis; i--)
        shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = dim;
    return ANEKIT_OK;
}

anekit_status ak_shape_append(const ak_call *call, anekit_type *shape, const anekit_type *from,
                              int begin, int end)
{
    for (int axis = begin; axis < end; axis++)
        AK_TRY(ak_shape_insert(call, shape, shape->rank, from->dims[axis]));
    return ANEKIT_OK;
}

anekit_status ak_require_rank(const ak_call *call, int param, int least, int greatest)
{
    const anekit_type *type = &call->args[param]->type;
    if (type->rank >= least && type->rank <= greatest)
        return ANEKIT_OK;
    const char *bound = "";
    if (least != greatest)
        bound = type->rank < least ? " or more" : " or less";
    return ak_call_invalid(call, "'%s' has the shape %s, but must have rank %d%s",
                           call->def->params[param].name, ak_shape_text(type).text,
                           type->rank < least ? least : greatest, bound);
}

anekit_status ak_require_shape(const ak_call *call, int param, const anekit_type *expected)
{
    const anekit_type *type = &call->args[param]->type;
    if (ak_shape_compatible(type, expected))
        return ANEKIT_OK;
    return ak_call_invalid(call, "'%s' has the shape %s, but must have the shape %s",
                           call->def->params[param].name, ak_shape_text(type).text,
                           ak_shape_text(expected).text);
}

anekit_status ak_axis_argument(const ak_call *call, int param, int *out)
{
    return ak_call_axis(call, ak_call_int(call, param), call->args[0]->type.rank, out);
}

anekit_status ak_rank_argument(const ak_call *call, int param, int *out)
{
    AK_TRY(ak_require_rank(call, param, 0, 1));
    const anekit_type *type = &call->args[param]->type;
    int64_t length = type->rank == 0 ? 1 : type->dims[0];
    if (length == ANEKIT_DIM_UNKNOWN || length > ANEKIT_MAX_RANK)
        return ak_call_invalid(
            call, "'%s' has the shape %s, but needs a fixed length of %d or less",
            call->def->params[param].name, ak_shape_text(type).text, ANEKIT_MAX_RANK);
    *out = (int)length;
    return ANEKIT_OK;
}

anekit_status ak_computed_ints(const ak_call *call, int param, int count, int64_t *out, bool *known)
{
    const ak_tensor *values = call->args[param];
    if (values->type.rank != 0 || count != 1)
        AK_TRY(ak_require_shape(call, param, &(anekit_type){.rank = 1, .dims = {count}}));
    *known = values->data || count == 0;
    for (int i = 0; i < count; i++)
        out[i] = values->data ? ak_get_int(values, (size_t)i) : 0;
    return ANEKIT_OK;
}

anekit_status ak_dtype_argument(const ak_call *call, int param, uint32_t allowed, anekit_dtype *out)
{
    const char *names[AK_DTYPE_COUNT + 1] = {0};
    size_t count = 0;
    for (int dtype = 1; dtype < AK_DTYPE_COUNT; dtype++)
        if (allowed & AK_DTYPE(dtype))
            names[count++] = anekit_dtype_name((anekit_dtype)dtype);
    int choice = 0;
    AK_TRY(ak_call_choice(call, param, names, &choice));
    *out = anekit_dtype_from_name(names[choice]);
    return ANEKIT_OK;
}

anekit_status ak_index_dtype_argument(const ak_call *call, int param, int64_t length,
                                      anekit_dtype *out)
{
    *out = ANEKIT_INT32;
    if (param >= 0 && call->args[param])
        AK_TRY(ak_dtype_argument(call, param, AK_INT32 | AK_DTYPE(ANEKIT_UINT16), out));
    if (length - 1 > (*out == ANEKIT_INT32 ? INT32_MAX : UINT16_MAX))
        return ak_call_invalid(call, "%s cannot index an axis of %" PRId64 " elements",
                               anekit_dtype_name(*out), length);
    return ANEKIT_OK;
}

anekit_status ak_infer_like_input(ak_call *call)
{
    call->results[0].type = call->args[0]->type;
    return ANEKIT_OK;
}

anekit_status ak_eval_copy(ak_call *call)
{
    ak_copy_elements(&call->results[0], 0, call->args[0], 0, ak_count(&call->results[0]));
    return ANEKIT_OK;
}
