/* Bounds of the ops that move, join, reduce or normalise elements. */
#include "chip/bounds.h"

#include <math.h>
#include <strings.h>

static ak_bound exactly(double value)
{
    ak_bound bound = ak_bound_between(value, value);
    bound.range.certainty = AK_RANGE_ATTAINED;
    bound.range.is_uniform = true;
    return bound;
}

static ak_bound bound_arg(ak_ranges *ranges, const ak_op *op, const char *param, double fallback)
{
    const ak_value *value = ak_op_arg(op, param);
    return value ? ak_bound_of(ranges, value) : exactly(fallback);
}

static ak_bound bound_move(const ak_op *op, const ak_value *result, ak_bound x)
{
    size_t before = ak_count(&ak_operand(op, 0)->tensor), after = ak_count(&result->tensor);
    if (after < before && !x.range.is_uniform)
        return ak_bound_loosen(x); /* the extreme element may be among those dropped */
    x.range.is_uniform &= after <= before;
    return x;
}

static ak_bound bound_pad(ak_ranges *ranges, const ak_op *op, ak_bound x)
{
    if (strcasecmp(ak_op_string(op, "mode"), "constant") != 0)
        return x;
    ak_bound out = ak_bound_hull(x, bound_arg(ranges, op, "constant_val", 0));
    out.range.is_uniform = x.range.is_uniform && out.range.least == x.range.least &&
                           out.range.greatest == x.range.greatest;
    return out;
}

static ak_bound bound_select(ak_ranges *ranges, const ak_op *op)
{
    ak_bound out = ak_bound_hull(bound_arg(ranges, op, "a", 0), bound_arg(ranges, op, "b", 0));
    /* A condition on the values themselves may rule their extremes out. */
    return bound_arg(ranges, op, "cond", 0).inputs & out.inputs ? ak_bound_loosen(out) : out;
}

static ak_bound bound_join(ak_ranges *ranges, const ak_arg *values)
{
    ak_bound out = ak_bound_of(ranges, values->values[0]);
    for (size_t i = 1; i < values->count; i++)
        out = ak_bound_hull(out, ak_bound_of(ranges, values->values[i]));
    return out;
}

static double logarithm(double x, double y, double z)
{
    (void)y, (void)z;
    return log(fmax(x, 0));
}

static double root(double x, double y, double z)
{
    (void)y, (void)z;
    return sqrt(x);
}

static ak_bound bound_reduction(const ak_op *op, ak_bound x, double count)
{
    if (!x.range.is_uniform)
        x = ak_bound_loosen(x);
    if (ak_op_among(op, "reduce_max reduce_min reduce_mean"))
        return x;
    if (ak_op_among(op, "reduce_argmax reduce_argmin"))
        return ak_bound_between(0, count - 1);
    if (ak_op_is(op, "reduce_log_sum_exp"))
        return ak_bound_sum(x, exactly(log(count)));
    if (ak_op_is(op, "reduce_prod"))
        return ak_range_magnitude(&x.range) <= 1 ? ak_bound_between(-1, 1)
                                                 : ak_bound_unknown(ANEKIT_FP32);
    if (ak_op_is(op, "reduce_l1_norm"))
        x = ak_bound_abs(x);
    if (ak_op_among(op, "reduce_sum_square reduce_l2_norm"))
        x = ak_bound_square(x);
    ak_bound sum = ak_bound_product(x, exactly(count));
    if (ak_op_is(op, "reduce_l2_norm"))
        return ak_bound_corners(root, sum, exactly(0));
    return ak_op_is(op, "reduce_log_sum") ? ak_bound_corners(logarithm, sum, exactly(0)) : sum;
}

static ak_bound scale_and_shift(ak_ranges *ranges, const ak_op *op, ak_bound x)
{
    return ak_bound_loosen(ak_bound_sum(ak_bound_product(x, bound_arg(ranges, op, "gamma", 1)),
                                        bound_arg(ranges, op, "beta", 0)));
}

static ak_bound minus(ak_bound a, ak_bound b)
{
    return ak_bound_sum(a, ak_bound_product(b, exactly(-1)));
}

static ak_bound bound_batch_norm(ak_ranges *ranges, const ak_op *op, ak_bound x)
{
    double least_variance = fmax(bound_arg(ranges, op, "variance", 1).range.least, 0);
    ak_bound gain = ak_bound_between(0, 1 / sqrt(least_variance + ak_op_float(op, "epsilon")));
    return scale_and_shift(ranges, op,
                           ak_bound_product(minus(x, bound_arg(ranges, op, "mean", 0)), gain));
}

/* Ops over the axes of x. False for others, and where the number of elements is unknown. */
static bool bound_over_axes(ak_ranges *ranges, const ak_op *op, ak_bound *out)
{
    bool is_norm = ak_op_among(op, "layer_norm instance_norm");
    if (!is_norm && !ak_op_is(op, "cumsum") && strncmp(op->def->name, "reduce_", 7) != 0)
        return false;
    double count = (double)ak_op_reduced_count(op);
    if (count <= 0)
        return false;
    ak_bound x = ak_bound_of(ranges, ak_operand(op, 0));
    if (is_norm)
        *out = scale_and_shift(ranges, op, ak_bound_between(-sqrt(count - 1), sqrt(count - 1)));
    else if (ak_op_is(op, "cumsum"))
        *out = ak_bound_product(x, ak_bound_between(0, count));
    else
        *out = bound_reduction(op, x, count);
    return true;
}

/* Ops whose results are, or lie between, the elements of their first argument. */
static bool bound_by_first(ak_ranges *ranges, const ak_op *op, size_t result, ak_bound *out)
{
    bool moves =
        op->def->op_class == AK_CLASS_VIEW || op->def->op_class == AK_CLASS_MOVE ||
        ak_op_among(op,
                    "read_state max_pool reduce_max reduce_min upsample_nearest_neighbor "
                    "resize_nearest_neighbor tensor_buffer_to_tensor tensor_to_tensor_buffer") ||
        (ak_op_is(op, "topk") && result == 0);
    bool averages = ak_op_among(op, "avg_pool reduce_mean upsample_bilinear resize_bilinear resize "
                                    "band_part space_to_batch");
    if (!moves && !averages && !ak_op_among(op, "pad batch_norm slice_update"))
        return false;
    ak_bound x = ak_bound_of(ranges, ak_operand(op, 0));
    if (ak_op_is(op, "pad"))
        *out = bound_pad(ranges, op, x);
    else if (ak_op_is(op, "batch_norm"))
        *out = bound_batch_norm(ranges, op, x);
    else if (ak_op_is(op, "slice_update"))
        *out = ak_bound_hull(x, bound_arg(ranges, op, "update", 0));
    else if (averages)
        *out = ak_bound_hull(x, ak_bound_between(0, 0));
    else
        *out = bound_move(op, op->results[result], x);
    return true;
}

ak_bound ak_bound_op(ak_ranges *ranges, const ak_op *op, size_t result)
{
    ak_bound out;
    if (ak_op_among(op, "concat stack"))
        return bound_join(ranges, &op->args[0]);
    if (ak_bound_elementwise(ranges, op, &out) || ak_bound_mac(ranges, op, &out) ||
        bound_over_axes(ranges, op, &out) || bound_by_first(ranges, op, result, &out))
        return out;
    if (ak_op_is(op, "select"))
        return bound_select(ranges, op);
    if (ak_op_among(op, "softmax random_bernoulli"))
        return ak_bound_between(0, 1);
    if (ak_op_is(op, "l2_norm"))
        return ak_bound_between(-1, 1);
    if (ak_op_among(op, "fill fill_like"))
        return bound_arg(ranges, op, "value", 0);
    if (ak_op_is(op, "scaled_dot_product_attention"))
        return ak_bound_loosen(bound_arg(ranges, op, "value", 0));
    if (ak_op_is(op, "dequantize"))
        return ak_bound_product(
            minus(bound_arg(ranges, op, "input", 0), bound_arg(ranges, op, "zero_point", 0)),
            bound_arg(ranges, op, "scale", 1));
    if (op->def->op_class == AK_CLASS_COND)
        return ak_bound_loosen(ak_bound_hull(ak_bound_of(ranges, op->blocks[0]->results[result]),
                                             ak_bound_of(ranges, op->blocks[1]->results[result])));
    return ak_bound_unknown(op->results[result]->tensor.type.dtype);
}
