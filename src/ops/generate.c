/* Ops that make a tensor from a description: fills, ranges, shapes and positions. */
#include "ops/registry.h"
#include "ops/shapes.h"
#include "ops/walk.h"

#include <math.h>

enum {
    VALUE = 1
};

static anekit_dtype dtype_or(const ak_call *call, int param, anekit_dtype fallback)
{
    return call->args[param] ? call->args[param]->type.dtype : fallback;
}

static anekit_status fill_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    int rank = 0;
    bool known = false;
    AK_TRY(ak_rank_argument(call, 0, &rank));
    *type = (anekit_type){dtype_or(call, VALUE, ANEKIT_FP32), rank};
    AK_TRY(ak_computed_ints(call, 0, rank, type->dims, &known));
    for (int axis = 0; axis < rank; axis++) {
        if (type->dims[axis] < 0)
            return ak_call_invalid(call,
                                   "'shape' is %" PRId64 " on axis %d, but must not be negative",
                                   type->dims[axis], axis);
        if (!known)
            type->dims[axis] = ANEKIT_DIM_UNKNOWN;
    }
    return ANEKIT_OK;
}

static anekit_status fill_like_infer(ak_call *call)
{
    call->results[0].type = call->args[0]->type;
    call->results[0].type.dtype = dtype_or(call, VALUE, ANEKIT_FP32);
    return ANEKIT_OK;
}

static anekit_status fill_eval(ak_call *call)
{
    ak_fill(&call->results[0], 0, ak_count(&call->results[0]), ak_call_float(call, VALUE));
    return ANEKIT_OK;
}

enum {
    START,
    END,
    STEP
};

static anekit_status range_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = (anekit_type){call->args[START]->type.dtype, 1, {ANEKIT_DIM_UNKNOWN}};
    if (!call->args[START]->data || !call->args[END]->data || !call->args[STEP]->data)
        return ANEKIT_OK;
    double start = ak_call_float(call, START);
    double end = ak_call_float(call, END);
    double step = ak_call_float(call, STEP);
    double count = ceil((end - start) / step);
    if (!isfinite(count))
        return ak_call_invalid(call,
                               "a range from %g to %g in steps of %g has no length; the bounds "
                               "must be finite, and 'step' not 0",
                               start, end, step);
    type->dims[0] = (int64_t)fmin(fmax(count, 0), 0x1p62);
    return ANEKIT_OK;
}

static anekit_status range_eval(ak_call *call)
{
    double start = ak_call_float(call, START);
    double step = ak_call_float(call, STEP);
    for (size_t i = 0, count = ak_count(&call->results[0]); i < count; i++)
        ak_set(&call->results[0], i, start + (double)i * step);
    return ANEKIT_OK;
}

static anekit_status require_int32_dims(const ak_call *call)
{
    const anekit_type *x = &call->args[0]->type;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->dims[axis] > INT32_MAX)
            return ak_call_invalid(call, "the shape %s does not fit int32", ak_shape_text(x).text);
    return ANEKIT_OK;
}

static anekit_status shape_infer(ak_call *call)
{
    call->results[0].type = (anekit_type){ANEKIT_INT32, 1, {call->args[0]->type.rank}};
    return require_int32_dims(call);
}

static anekit_status shape_eval(ak_call *call)
{
    const anekit_type *x = &call->args[0]->type;
    for (int axis = 0; axis < x->rank; axis++)
        ak_set_int(&call->results[0], (size_t)axis, x->dims[axis]);
    return ANEKIT_OK;
}

enum {
    INDICES,
    DEPTH,
    AXIS,
    ON_VALUE,
    OFF_VALUE
};

static anekit_status one_hot_axis(const ak_call *call, int *axis)
{
    return ak_call_axis(call, ak_call_int(call, AXIS), call->args[INDICES]->type.rank + 1, axis);
}

static anekit_status one_hot_infer(ak_call *call)
{
    int axis = 0;
    AK_TRY(one_hot_axis(call, &axis));
    int64_t depth = ANEKIT_DIM_UNKNOWN;
    if (call->args[DEPTH]->data) {
        depth = ak_call_int(call, DEPTH);
        if (depth < 0)
            return ak_call_invalid(
                call, "'one_hot_vector_size' is %" PRId64 ", but must not be negative", depth);
    }
    anekit_type *type = &call->results[0].type;
    *type = call->args[INDICES]->type;
    type->dtype = dtype_or(call, ON_VALUE, dtype_or(call, OFF_VALUE, ANEKIT_INT32));
    return ak_shape_insert(call, type, axis, depth);
}

/* An index outside the vector leaves all of it off, as in TensorFlow, whose op this is. */
static anekit_status one_hot_eval(ak_call *call)
{
    ak_tensor *result = &call->results[0];
    int axis = 0;
    AK_TRY(one_hot_axis(call, &axis));
    double on = call->args[ON_VALUE] ? ak_call_float(call, ON_VALUE) : 1;
    ak_fill(result, 0, ak_count(result), ak_call_float(call, OFF_VALUE));
    ak_lanes lanes = ak_lanes_of(&result->type, axis);
    for (size_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
        int64_t index = ak_get_int(call->args[INDICES], lane);
        if (index >= 0 && (size_t)index < lanes.length)
            ak_set(result, ak_lane_at(&lanes, lane, (size_t)index), on);
    }
    return ANEKIT_OK;
}

static anekit_status non_zero_infer(ak_call *call)
{
    const ak_tensor *x = call->args[0];
    size_t count = ak_count(x);
    int64_t found = 0;
    if (!ak_type_is_static(&x->type) || (count > 0 && !x->data))
        found = ANEKIT_DIM_UNKNOWN;
    else
        for (size_t i = 0; i < count; i++)
            found += ak_get(x, i) != 0;
    call->results[0].type = (anekit_type){ANEKIT_INT32, 2, {found, x->type.rank}};
    return require_int32_dims(call);
}

static anekit_status non_zero_eval(ak_call *call)
{
    const ak_tensor *x = call->args[0];
    int64_t index[ANEKIT_MAX_RANK] = {0};
    size_t room = ak_count(&call->results[0]);
    for (size_t i = 0, written = 0, count = ak_count(x); i < count && written < room; i++) {
        if (ak_get(x, i) != 0)
            for (int axis = 0; axis < x->type.rank; axis++)
                ak_set_int(&call->results[0], written++, index[axis]);
        ak_index_next(&x->type, index);
    }
    return ANEKIT_OK;
}

/* A value that sets the result's dtype has no written default, whose dtype would be a guess. */
static const ak_param fill_params[] = {
    {"shape", AK_INT32}, {"value", AK_VALUES, AK_SETTING | AK_OPTIONAL}, {0}};
static const ak_param fill_like_params[] = {
    {"ref_tensor", AK_VALUES}, {"value", AK_VALUES, AK_SETTING | AK_OPTIONAL}, {0}};
static const ak_param range_params[] = {
    {"start", AK_FLOATS | AK_INT32, AK_SCALAR | AK_SAME},
    {"end", AK_FLOATS | AK_INT32, AK_SCALAR | AK_SAME},
    {"step", AK_FLOATS | AK_INT32, AK_SCALAR | AK_SAME},
    {0},
};
static const ak_param one_hot_params[] = {
    {"indices", AK_INT32},
    {"one_hot_vector_size", AK_INT32, AK_SCALAR},
    {"axis", AK_INT32, AK_SETTING, "-1"},
    {"on_value", AK_VALUES, AK_SETTING | AK_OPTIONAL | AK_SAME},
    {"off_value", AK_VALUES, AK_SETTING | AK_OPTIONAL | AK_SAME},
    {0},
};
static const ak_param of_values[] = {{"x", AK_VALUES}, {0}};

const ak_op_def ak_ops_generate[] = {
    {"fill", 0, AK_CLASS_OTHER, fill_params, fill_infer, fill_eval},
    {"fill_like", 16, AK_CLASS_OTHER, fill_like_params, fill_like_infer, fill_eval,
     .grad = ak_grad_zero},
    {"range_1d", 0, AK_CLASS_OTHER, range_params, range_infer, range_eval},
    {"shape", 0, AK_CLASS_TYPE_ONLY, of_values, shape_infer, shape_eval, .grad = ak_grad_zero},
    {"one_hot", 0, AK_CLASS_OTHER, one_hot_params, one_hot_infer, one_hot_eval},
    {"non_zero", 0, AK_CLASS_OTHER, of_values, non_zero_infer, non_zero_eval},
    {0},
};
