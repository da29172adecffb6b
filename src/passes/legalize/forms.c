/* Ops that the compiler refuses or gets wrong in one spelling, and takes in another. */
#include "passes/legalize/legalizer.h"

#include <math.h>

/* A larger constant than this has the scale once per row instead. */
#define LARGEST_FULL_SCALE (1 << 20)

static ak_value *square_as_product(ak_legalizer *z, const ak_op *op)
{
    ak_value *x = ak_new_operand(&z->emitter, op, 0);
    return ak_emit_binary(&z->emitter, "mul", x, x);
}

static ak_value *root_as_power(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = ak_new_operand(e, op, 0);
    if (ak_op_is(op, "sqrt"))
        return ak_emit_with(e, "pow", x, 0.5);
    if (ak_op_arg(op, "epsilon") && ak_op_float(op, "epsilon") != 0)
        x = ak_emit_with(e, "add", x, ak_op_float(op, "epsilon"));
    return ak_emit_with(e, "pow", x, -0.5);
}

static ak_value *zero_as_difference(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = ak_new(e, z->finding->value);
    return ak_emit_reshape(e, ak_emit_binary(e, "sub", x, x), ak_result_type(op));
}

static ak_value *spread_scale(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int param = ak_match_dropped_scale(op);
    ak_value *x = ak_new_operand(e, op, param);
    double scale = ak_get(&ak_operand(op, 1 - param)->tensor, 0);
    anekit_type type = *ak_result_type(op);
    if (!ak_type_is_static(&type) && ak_type_of(x)->rank == type.rank) {
        ak_value *shape = ak_emit_unary(e, "shape", x),
                 *value = ak_emit_number(e, type.dtype, scale);
        return ak_emit_binary(e, "mul", x, AK_EMIT(e, "fill", {"shape", shape}, {"value", value}));
    }
    if (anekit_type_count(&type) == 1) {
        /* Its full shape is still one element, so there have to be two. */
        ak_value *one = AK_RESHAPE(e, x, 1);
        ak_value *two = ak_emit_binary(e, "mul", one,
                                       ak_emit_full(e, &(anekit_type){type.dtype, 1, {2}}, scale));
        return ak_emit_reshape(e, ak_emit_slice(e, two, 0, 0, 1), &type);
    }
    for (int axis = 0; anekit_type_count(&type) > LARGEST_FULL_SCALE &&
                       ak_dims_product(&type, axis + 1, type.rank) > 1;
         axis++)
        type.dims[axis] = 1;
    return anekit_type_count(&type) ? ak_emit_binary(e, "mul", x, ak_emit_full(e, &type, scale))
                                    : NULL;
}

static ak_value *softmax_on_rows(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    if (ak_result_type(op)->dims[1] > ak_axis_limit(e, 4, 3))
        return NULL;
    ak_value *x = ak_emit_swap(e, ak_new_operand(e, op, 0), 1, 3);
    return ak_emit_swap(e, AK_EMIT(e, "softmax", {"x", x}, {"axis", ak_emit_int(e, -1)}), 1, 3);
}

static ak_value *attention_as_products(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0);
    /* Scaling the query first keeps the sums small. */
    ak_value *query = ak_emit_with(e, "mul", ak_new_arg(e, op, "query"),
                                   1 / sqrt((double)type->dims[type->rank - 1]));
    ak_value *scores = ak_emit_matmul(e, query, ak_new_arg(e, op, "key"), true);
    ak_value *mask = ak_new_arg(e, op, "attn_mask");
    if (mask && ak_type_of(mask)->dtype == ANEKIT_BOOL)
        mask = ak_emit_with(e, "mul", ak_emit_with(e, "sub", ak_emit_cast(e, mask, type->dtype), 1),
                            -AK_MASK_FILL);
    else if (mask)
        mask = ak_emit_with(e, "maximum", ak_emit_cast(e, mask, type->dtype), AK_MASK_FILL);
    scores = ak_emit_sum(e, scores, mask);
    ak_value *weights = AK_EMIT(e, "softmax", {"x", scores}, {"axis", ak_emit_int(e, -1)});
    return ak_emit_matmul(e, weights, ak_new_arg(e, op, "value"), false);
}

#define ATTENTION "scaled_dot_product_attention"
#define AS_PRODUCTS "wrote attention as matmul, softmax and matmul"

const ak_rewrite ak_form_rewrites[] = {
    {AK_RULE_SQUARE_FUSION, "square", square_as_product, "wrote mul(x, x)", AK_AT_VALUE},
    {AK_RULE_SQRT_FUSION, "sqrt rsqrt", root_as_power, "wrote the root as `pow`",
     AK_AT_VALUE | AK_ON_DOUBT},
    {AK_RULE_OP_UNSUPPORTED, "rsqrt", root_as_power, "wrote the root as `pow`", AK_ON_DOUBT},
    {AK_RULE_REDUCE_TIMES_ZERO, NULL, zero_as_difference, "wrote sub(x, x)", AK_ON_DOUBT},
    {AK_RULE_ROUND_SCALE_DROPPED, NULL, spread_scale, "gave the scale the tensor's shape",
     AK_ON_DOUBT | AK_ANY_SHAPE},
    {AK_RULE_SOFTMAX_CHANNEL, NULL, softmax_on_rows, "moved the softmax to the last axis"},
    {AK_RULE_SDPA_MASK, NULL, attention_as_products, AS_PRODUCTS, AK_ON_DOUBT},
    {AK_RULE_RANK_LIMIT, ATTENTION, attention_as_products, AS_PRODUCTS},
    {AK_RULE_EXTENT_LIMIT, ATTENTION, attention_as_products, AS_PRODUCTS},
    {0},
};
