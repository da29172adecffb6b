/* Reductions, and the running sum. */
#include "ops/reduce.h"

#include "ops/elementwise.h"
#include "ops/registry.h"
#include "ops/walk.h"

enum {
    X,
    AXES,
    KEEP_DIMS,
    OUTPUT_DTYPE
};

typedef struct reduction {
    double (*real)(const double *values, size_t count);
    /* For integers, where the total may wrap round: one step from `start`. May be NULL. */
    uint32_t (*step)(uint32_t total, int64_t value);
    uint32_t start;
} reduction;

/* Defines a function that folds each x into `total`, and then returns `finish`. */
#define FOLD(function, start, next, finish)                                                        \
    static double function(const double *values, size_t count)                                     \
    {                                                                                              \
        double total = start;                                                                      \
        for (size_t i = 0; i < count; i++) {                                                       \
            double x = values[i];                                                                  \
            total = next;                                                                          \
        }                                                                                          \
        return finish;                                                                             \
    }

FOLD(sum, 0, total + x, total)
FOLD(mean, 0, total + x, total / (double)count)
FOLD(product, 1, (total * x), total)
FOLD(greatest, -INFINITY, ak_maximum(total, x), total)
FOLD(least, INFINITY, ak_minimum(total, x), total)
FOLD(l1_norm, 0, total + fabs(x), total)
FOLD(l2_norm, 0, total + x * x, sqrt(total))
FOLD(sum_square, 0, total + x * x, total)
FOLD(log_sum, 0, total + x, log(total))

static double log_sum_exp(const double *values, size_t count)
{
    double shift = greatest(values, count);
    if (!isfinite(shift))
        return shift;
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += exp(values[i] - shift);
    return log(total) + shift;
}

/* The first of the extreme values; a NaN counts as one, as in NumPy. */
static double position_of(const double *values, size_t count, double sign)
{
    size_t best = 0;
    for (size_t i = 1; i < count && !isnan(values[best]); i++)
        if (!(sign * values[i] <= sign * values[best]))
            best = i;
    return (double)best;
}

static double argmax(const double *values, size_t count)
{
    return position_of(values, count, 1);
}

static double argmin(const double *values, size_t count)
{
    return position_of(values, count, -1);
}

static uint32_t add_value(uint32_t total, int64_t value)
{
    return total + (uint32_t)value;
}

static uint32_t add_magnitude(uint32_t total, int64_t value)
{
    return total + (uint32_t)(value < 0 ? -value : value);
}

static uint32_t add_square(uint32_t total, int64_t value)
{
    return total + (uint32_t)(value * value);
}

static uint32_t multiply(uint32_t total, int64_t value)
{
    return total * (uint32_t)value;
}

anekit_status ak_reduce_axes(const ak_call *call, uint32_t *axes)
{
    int rank = call->args[X]->type.rank;
    if (call->def->op_class == AK_CLASS_REDUCE)
        return ak_call_axes(call, AXES, rank, (1U << rank) - 1, axes);
    int axis = 0;
    AK_TRY(ak_axis_argument(call, AXES, &axis));
    *axes = 1U << axis;
    return ANEKIT_OK;
}

static anekit_status reduce_infer(ak_call *call)
{
    uint32_t axes = 0;
    AK_TRY(ak_reduce_axes(call, &axes));
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1))
            continue;
        if (ak_call_bool(call, KEEP_DIMS))
            type->dims[axis] = 1;
        else
            ak_shape_remove(type, axis);
    }
    return ANEKIT_OK;
}

static anekit_status position_infer(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_axis_argument(call, AXES, &axis));
    int64_t length = call->args[X]->type.dims[axis];
    if (length == 0)
        return ak_call_invalid(call, "axis %d is empty, so there is no position to return", axis);
    AK_TRY(reduce_infer(call));
    return ak_index_dtype_argument(call, OUTPUT_DTYPE, length, &call->results[0].type.dtype);
}

static void store_reduced(ak_call *call, size_t index, const double *values, size_t count)
{
    const reduction *rule = call->def->variant;
    ak_tensor *result = &call->results[0];
    if (!rule->step || anekit_dtype_is_float(result->type.dtype)) {
        ak_set(result, index, rule->real(values, count));
        return;
    }
    uint32_t total = rule->start;
    for (size_t i = 0; i < count; i++)
        total = rule->step(total, (int64_t)values[i]);
    ak_set_int(result, index, total);
}

/* Walks x with the reduced axes innermost, so that each result's values arrive together. */
static anekit_status reduce_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    uint32_t axes = 0;
    AK_TRY(ak_reduce_axes(call, &axes));
    int order[ANEKIT_MAX_RANK] = {0};
    int placed = 0;
    for (uint32_t reduced = 0; reduced < 2; reduced++)
        for (int axis = 0; axis < x->type.rank; axis++)
            if ((axes >> axis & 1) == reduced)
                order[placed++] = axis;
    anekit_type shape;
    ak_view view = ak_view_permuted(&x->type, order, &shape);

    size_t result_count = ak_count(&call->results[0]);
    size_t length = ak_count(x) / result_count;
    double *values = ak_call_scratch(call, length + 1, sizeof *values);
    if (!values)
        return ANEKIT_ERROR_MEMORY;
    size_t held = 0;
    size_t done = 0;
    ak_walk walk;
    for (bool more = ak_walk_begin(&walk, &shape, &view, 1); more; more = ak_walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            values[held++] = ak_get(x, ak_walk_at(&walk, 0, i));
            if (held == length) {
                store_reduced(call, done++, values, length);
                held = 0;
            }
        }
    }
    while (done < result_count) /* x is empty */
        store_reduced(call, done++, values, 0);
    return ANEKIT_OK;
}

static double reduce_flops(const ak_call *call)
{
    return (double)ak_count(call->args[X]);
}

enum {
    CUMSUM_AXIS = 1,
    EXCLUSIVE,
    REVERSE
};

static anekit_status cumsum_infer(ak_call *call)
{
    int axis = 0;
    AK_TRY(ak_axis_argument(call, CUMSUM_AXIS, &axis));
    return ak_infer_like_input(call);
}

static anekit_status cumsum_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    int axis = 0;
    AK_TRY(ak_axis_argument(call, CUMSUM_AXIS, &axis));
    bool exclusive = ak_call_bool(call, EXCLUSIVE);
    bool reverse = ak_call_bool(call, REVERSE);
    bool is_float = anekit_dtype_is_float(x->type.dtype);
    ak_lanes lanes = ak_lanes_of(&x->type, axis);
    for (size_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
        double total = 0;
        for (size_t i = 0; i < lanes.length; i++) {
            size_t at = ak_lane_at(&lanes, lane, reverse ? lanes.length - 1 - i : i);
            double before = total;
            total += ak_get(x, at);
            if (is_float) {
                ak_set(&call->results[0], at, exclusive ? before : total);
            } else {
                total = (uint32_t)(int64_t)total;
                ak_set_int(&call->results[0], at, (int64_t)(exclusive ? before : total));
            }
        }
    }
    return ANEKIT_OK;
}

static const ak_param reduce_params[] = {
    {"x", AK_FLOATS | AK_INT32},
    {"axes", AK_INT32, AK_KNOWN | AK_OPTIONAL},
    {"keep_dims", AK_BOOL, AK_SETTING, "false"},
    {0},
};

static const ak_param position_params[] = {
    {"x", AK_FLOATS | AK_INT32},
    {"axis", AK_INT32, AK_SETTING, "-1"},
    {"keep_dims", AK_BOOL, AK_SETTING, "false"},
    {"output_dtype", AK_STRING, AK_SETTING, "int32", 17},
    {0},
};

static const ak_param cumsum_params[] = {
    {"x", AK_FLOATS | AK_INT32},
    {"axis", AK_INT32, AK_SETTING, "0"},
    {"exclusive", AK_BOOL, AK_SETTING, "false"},
    {"reverse", AK_BOOL, AK_SETTING, "false"},
    {0},
};

#define REDUCTION(op, class, parameters, inference, rule, ...)                                     \
    {                                                                                              \
        .name = (op), .op_class = (class), .params = (parameters), .infer = (inference),           \
        .eval = reduce_eval, .grad = (rule), .flops = reduce_flops,                                \
        .variant = &(const reduction){__VA_ARGS__},                                                \
    }
#define REDUCE_OP(op, ...) REDUCTION(op, AK_CLASS_REDUCE, reduce_params, reduce_infer, __VA_ARGS__)

const ak_op_def ak_ops_reduce[] = {
    REDUCE_OP("reduce_l1_norm", ak_grad_reduce_l1_norm, l1_norm, add_magnitude),
    REDUCE_OP("reduce_l2_norm", ak_grad_reduce_l2_norm, l2_norm),
    REDUCE_OP("reduce_log_sum", ak_grad_reduce_log_sum, log_sum),
    REDUCE_OP("reduce_log_sum_exp", ak_grad_reduce_log_sum_exp, log_sum_exp),
    REDUCE_OP("reduce_max", ak_grad_reduce_extreme, greatest),
    REDUCE_OP("reduce_mean", ak_grad_reduce_mean, mean),
    REDUCE_OP("reduce_min", ak_grad_reduce_extreme, least),
    REDUCE_OP("reduce_prod", ak_grad_reduce_prod, product, multiply, 1),
    REDUCE_OP("reduce_sum", ak_grad_reduce_sum, sum, add_value),
    REDUCE_OP("reduce_sum_square", ak_grad_reduce_sum_square, sum_square, add_square),
    REDUCTION("reduce_argmax", AK_CLASS_OTHER, position_params, position_infer, ak_grad_zero,
              argmax),
    REDUCTION("reduce_argmin", AK_CLASS_OTHER, position_params, position_infer, ak_grad_zero,
              argmin),
    {"cumsum", 0, AK_CLASS_OTHER, cumsum_params, cumsum_infer, cumsum_eval, .grad = ak_grad_cumsum},
    {0},
};
