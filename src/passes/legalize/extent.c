/* Extents above the limit: an op runs on pieces, which are joined or combined afterwards. */
#include "ops/transpose.h"
#include "passes/legalize/legalizer.h"

/* What operand_axis gives besides an axis. */
enum {
    WHOLE = -1, /* every piece reads all of the operand */
    MIXED = -2, /* the result cannot be cut there */
};

int ak_elementwise_operands(const ak_op *op)
{
    if (op->def->op_class == AK_CLASS_BINARY)
        return 2;
    if (ak_op_is(op, "select"))
        return 3;
    bool is_per_tensor = ak_op_among(op, "quantize dequantize") && !ak_op_arg(op, "axis");
    return op->def->op_class == AK_CLASS_UNARY || ak_op_among(op, "cast gelu") || is_per_tensor;
}

bool ak_works_along_axes(const ak_op *op)
{
    return op->def->op_class == AK_CLASS_REDUCE ||
           ak_op_among(op, "softmax cumsum reverse layer_norm reduce_argmax reduce_argmin");
}

static int broadcast_axis(const ak_op *op, int param, int axis)
{
    const anekit_type *type = ak_operand_type(op, param);
    axis -= ak_result_type(op)->rank - type->rank;
    return axis < 0 || type->dims[axis] == 1 ? WHOLE : axis;
}

static int matmul_axis(const ak_op *op, int param, int axis)
{
    int from_end = ak_result_type(op)->rank - 1 - axis, rank = ak_operand_type(op, param)->rank;
    if (from_end > 1)
        return broadcast_axis(op, param, axis);
    if (param == from_end)
        return WHOLE;
    bool is_transposed = ak_op_int(op, param ? "transpose_y" : "transpose_x");
    return rank - 1 - (from_end ^ is_transposed);
}

static int channel_axis(const ak_op *op, int param, int axis)
{
    bool has_window = ak_op_among(op, "conv max_pool avg_pool l2_pool");
    if (axis > 1 && (has_window || ak_op_is(op, "instance_norm")))
        return MIXED;
    if (ak_op_is(op, "conv") && axis == 1)
        return ak_op_int(op, "groups") != 1 ? MIXED : param == 1 ? 0 : WHOLE;
    if (param == 0)
        return axis;
    bool is_per_channel = !has_window && !(op->def->params[param].flags & AK_SCALAR);
    return axis == 1 && is_per_channel ? 0 : WHOLE;
}

/* The axis of an operand that runs along with `axis` of the result. */
static int operand_axis(const ak_op *op, int param, int axis)
{
    int rank = ak_result_type(op)->rank, count = ak_elementwise_operands(op);
    if (count)
        return param < count ? broadcast_axis(op, param, axis) : WHOLE;
    if (ak_op_is(op, "matmul") && ak_operand_type(op, 0)->rank > 1 &&
        ak_operand_type(op, 1)->rank > 1)
        return param < 2 ? matmul_axis(op, param, axis) : WHOLE;
    if (ak_op_is(op, "linear"))
        return (axis == rank - 1) == (param == 0) ? WHOLE : param == 0 ? axis : 0;
    if (ak_op_is(op, "transpose"))
        return param ? WHOLE
                     : (int)(ak_get_int(&ak_operand(op, 1)->tensor, (size_t)axis) + rank) % rank;
    if (ak_op_among(
            op,
            "conv max_pool avg_pool l2_pool batch_norm instance_norm prelu softplus_parametric"))
        return channel_axis(op, param, axis);
    if (!ak_works_along_axes(op) || ak_operand_type(op, 0)->rank != rank ||
        ak_op_reduced_axes(op) >> axis & 1U)
        return MIXED;
    return param ? WHOLE : axis;
}

ak_value *ak_split_op(ak_legalizer *z, const ak_op *op, int axis, int64_t size)
{
    ak_emitter *e = &z->emitter;
    if (op->result_count != 1 || operand_axis(op, 0, axis) == MIXED)
        return NULL;
    int64_t extent = ak_result_type(op)->dims[axis];
    ak_pieces pieces = {0};
    for (int64_t begin = 0; begin < extent && ak_emitter_ok(e); begin += size) {
        anekit_arg changes[AK_MAX_PARAMS];
        size_t count = 0;
        for (int param = 0; op->def->params[param].name; param++) {
            int along = op->args[param].count ? operand_axis(op, param, axis) : WHOLE;
            if (along >= 0)
                changes[count++] =
                    (anekit_arg){op->def->params[param].name,
                                 ak_emit_slice(e, ak_new_operand(e, op, param), along, begin,
                                               AK_MIN(size, extent - begin))};
        }
        ak_pieces_add(e, &pieces, ak_emit_like(e, op, changes, count));
    }
    return ak_pieces_join(e, &pieces, axis);
}

static ak_value *split_result(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_result_type(op);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t limit = ak_axis_limit(e, type->rank, axis);
        for (int param = 0; op->def->params[param].name; param++) {
            bool is_activation = op->args[param].count && !ak_operand(op, param)->is_constant;
            int along = is_activation ? operand_axis(op, param, axis) : WHOLE;
            if (along >= 0)
                limit = AK_MIN(limit, ak_axis_limit(e, ak_operand_type(op, param)->rank, along));
        }
        ak_value *split = type->dims[axis] > limit
                              ? ak_split_op(z, op, axis, ak_piece_size(type->dims[axis], limit))
                              : NULL;
        if (split)
            return split;
    }
    return NULL;
}

/* A flattened tensor often goes through an activation, which can as well see it unflattened. */
static ak_value *apply_before_reshape(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    if (ak_elementwise_operands(op) != 1)
        return NULL;
    const ak_op *view = ak_new_operand(e, op, 0)->op;
    if (!view || view->def->op_class != AK_CLASS_VIEW || !ak_fits(e, ak_operand_type(view, 0)))
        return NULL;
    return ak_emit_reshape(e,
                           AK_EMIT_LIKE(e, op, {op->def->params[0].name, view->args[0].values[0]}),
                           ak_result_type(op));
}

ak_value *ak_keep_reduced_axes(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    if (!ak_works_along_axes(op) || ak_operand_type(op, 0)->rank == ak_result_type(op)->rank)
        return NULL;
    return ak_emit_reshape(e, AK_EMIT_LIKE(e, op, {"keep_dims", ak_emit_bool(e, true)}),
                           ak_result_type(op));
}

ak_value *ak_vector_as_matrix(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int param = ak_operand_type(op, 0)->rank > 1;
    if (ak_operand_type(op, param)->rank > 1)
        return NULL;
    ak_value *row =
        AK_RESHAPE(e, ak_new_operand(e, op, param), 1, ak_operand_type(op, param)->dims[0]);
    ak_value *product =
        AK_EMIT_LIKE(e, op, {param ? "y" : "x", row},
                     {param ? "transpose_y" : "transpose_x", ak_emit_bool(e, param)});
    return ak_emit_reshape(e, product, ak_result_type(op));
}

static ak_value *add_partial_products(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    bool is_linear = ak_op_is(op, "linear");
    int in_x = ak_operand_type(op, 0)->rank - 1 - (!is_linear && ak_op_int(op, "transpose_x"));
    int in_y = ak_operand_type(op, 1)->rank - 1 - (!is_linear && !ak_op_int(op, "transpose_y"));
    int64_t terms = ak_operand_type(op, 0)->dims[in_x], limit = ak_axis_limit(e, 1, 0);
    if (terms <= limit)
        return NULL;
    ak_value *sum = NULL;
    int64_t step = ak_piece_size(terms, limit);
    for (int64_t begin = 0; begin < terms && ak_emitter_ok(e); begin += step) {
        int64_t size = AK_MIN(step, terms - begin);
        ak_value *x = ak_emit_slice(e, ak_new_operand(e, op, 0), in_x, begin, size);
        ak_value *y = ak_emit_slice(e, ak_new_operand(e, op, 1), in_y, begin, size);
        sum = ak_emit_sum(
            e, sum, AK_EMIT_LIKE(e, op, {"x", x}, {op->def->params[1].name, y}, {"bias", NULL}));
    }
    return ak_emit_sum(e, sum, ak_new_arg(e, op, "bias"));
}

/* [..., C, H, W] times [..., W, H, U] is a product for each H. */
static ak_value *einsum_as_product(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int height = ak_result_type(op)->rank - 2;
    ak_value *x = ak_emit_swap(e, ak_new(e, op->args[0].values[0]), height - 1, height);
    ak_value *y = ak_emit_swap(e, ak_new(e, op->args[0].values[1]), height - 1, height);
    if (ak_type_of(x)->dims[height + 1] != ak_type_of(y)->dims[height])
        return NULL;
    return ak_emit_swap(e, ak_emit_matmul(e, x, y, false), height - 1, height);
}

/* Reduces each piece, then the pieces' results. */
static ak_value *reduce_pieces(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0);
    int axis = ak_oversized_axis(e, type);
    if (op->def->op_class != AK_CLASS_REDUCE || ak_op_among(op, "reduce_argmax reduce_argmin") ||
        axis < 0 || !anekit_dtype_is_float(type->dtype))
        return NULL;
    int64_t extent = type->dims[axis];
    int64_t step = ak_piece_size(extent, ak_axis_limit(e, type->rank, axis));
    ak_pieces pieces = {0};
    ak_value *mean = NULL;
    for (int64_t begin = 0; begin < extent && ak_emitter_ok(e); begin += step) {
        int64_t size = AK_MIN(step, extent - begin);
        ak_value *x = ak_emit_slice(e, ak_new_operand(e, op, 0), axis, begin, size);
        x = ak_emit_reduce(e, ak_op_is(op, "reduce_log_sum") ? "reduce_sum" : op->def->name, x,
                           ak_op_reduced_axes(op));
        if (!ak_op_is(op, "reduce_mean")) {
            ak_pieces_add(e, &pieces, x);
            continue;
        }
        /* A running mean, since shares that were rounded to fp16 would not add up to 1. */
        if (mean)
            x = ak_emit_with(e, "mul", ak_emit_binary(e, "sub", x, mean),
                             (double)size / (double)(begin + size));
        mean = ak_emit_sum(e, mean, x);
    }
    const char *across = ak_op_is(op, "reduce_sum_square") ? "reduce_sum" : op->def->name;
    return mean ? mean : ak_emit_reduce(e, across, ak_pieces_join(e, &pieces, axis), 1U << axis);
}

static ak_value *softmax_in_steps(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    uint32_t axes = ak_op_reduced_axes(op);
    ak_value *x = ak_new_operand(e, op, 0);
    x = ak_emit_unary(e, "exp",
                      ak_emit_binary(e, "sub", x, ak_emit_reduce(e, "reduce_max", x, axes)));
    /* More than 65504 terms near 1 would overflow their sum. */
    int shift = 0;
    while (ak_op_reduced_count(op) >> shift > (int64_t)AK_MAC_LIMIT)
        shift++;
    x = ak_emit_scale(e, x, -shift);
    return ak_emit_binary(e, "real_div", x, ak_emit_reduce(e, "reduce_sum", x, axes));
}

static ak_value *norm_in_steps(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    uint32_t axes = ak_op_reduced_axes(op);
    anekit_type affine = *ak_result_type(op);
    uint32_t affine_axes = ak_op_is(op, "layer_norm") ? axes : 1U << 1;
    for (int axis = 0; axis < affine.rank; axis++)
        affine.dims[axis] = affine_axes >> axis & 1U ? affine.dims[axis] : 1;
    ak_value *x = ak_new_operand(e, op, 0);
    x = ak_emit_binary(e, "sub", x, ak_emit_reduce(e, "reduce_mean", x, axes));
    ak_value *variance = ak_emit_reduce(e, "reduce_mean", ak_emit_binary(e, "mul", x, x), axes);
    variance = ak_emit_with(e, "add", variance, ak_op_float(op, "epsilon"));
    x = ak_emit_binary(e, "mul", x, ak_emit_with(e, "pow", variance, -0.5));
    ak_value *gamma = ak_new_arg(e, op, "gamma"), *beta = ak_new_arg(e, op, "beta");
    if (gamma)
        x = ak_emit_binary(e, "mul", x, ak_emit_reshape(e, gamma, &affine));
    return beta ? ak_emit_sum(e, x, ak_emit_reshape(e, beta, &affine)) : x;
}

/* A softmax over fewer channels moves to the last axis instead. */
static ak_value *wide_softmax_in_steps(ak_legalizer *z, const ak_op *op)
{
    return ak_op_reduced_count(op) > ak_axis_limit(&z->emitter, 1, 0) ? softmax_in_steps(z, op)
                                                                      : NULL;
}

static ak_value *upsample_as_joins(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type type = *ak_operand_type(op, 0);
    ak_value *x = ak_new_operand(e, op, 0);
    for (int axis = type.rank - 2; axis < type.rank; axis++) {
        double factor =
            ak_op_float(op, axis == type.rank - 1 ? "scale_factor_width" : "scale_factor_height");
        if (factor != (double)(int64_t)factor)
            return NULL;
        anekit_type single = ak_type_insert(&type, axis + 1, 1);
        type.dims[axis] *= (int64_t)factor;
        if (factor > 1)
            x = ak_emit_reshape(
                e, ak_emit_repeat(e, ak_emit_reshape(e, x, &single), axis + 1, (int64_t)factor),
                &type);
    }
    return x;
}

#define IN_STEPS "wrote it as reductions and arithmetic"

const ak_rewrite ak_extent_rewrites[] = {
    {AK_RULE_EXTENT_LIMIT, NULL, apply_before_reshape, "moved it before the reshape"},
    {AK_RULE_EXTENT_LIMIT, NULL, ak_keep_reduced_axes},
    {AK_RULE_EXTENT_LIMIT, "matmul", ak_vector_as_matrix},
    {AK_RULE_EXTENT_LIMIT, "einsum", einsum_as_product, "wrote it as `matmul`"},
    {AK_RULE_EXTENT_LIMIT, NULL, split_result, "runs on pieces that fit"},
    {AK_RULE_EXTENT_LIMIT, "matmul linear", add_partial_products, "adds up partial products"},
    {AK_RULE_EXTENT_LIMIT, NULL, reduce_pieces, "reduces each piece, then their results"},
    {AK_RULE_EXTENT_LIMIT, "softmax", softmax_in_steps, IN_STEPS},
    {AK_RULE_EXTENT_LIMIT, "layer_norm instance_norm", norm_in_steps, IN_STEPS},
    {AK_RULE_SOFTMAX_CHANNEL, NULL, wide_softmax_in_steps, IN_STEPS},
    {AK_RULE_EXTENT_LIMIT, "upsample_nearest_neighbor", upsample_as_joins,
     "joins copies of each element"},
    {AK_RULE_RANK_LIMIT, "layer_norm", norm_in_steps, IN_STEPS},
    {0},
};
