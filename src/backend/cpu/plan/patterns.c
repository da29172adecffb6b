#include "backend/cpu/plan/patterns.h"

static bool is_float_matrices(const ak_value *value)
{
    const anekit_type *type = &value->tensor.type;
    return (AK_DTYPE(type->dtype) & AK_FLOATS) && type->rank >= 2 && anekit_type_count(type) > 0;
}

static bool is_plain_matmul(const ak_op *op)
{
    return ak_op_is(op, "matmul") && is_float_matrices(op->args[0].values[0]) &&
           is_float_matrices(op->args[1].values[0]) && is_float_matrices(op->results[0]) &&
           !ak_op_int(op, "transpose_x");
}

static bool is_inner(const ak_value *value, const ak_value *weights, const char *op)
{
    return ak_op_is(value->op, op) && value->use_count == 1 && value->block == weights->block &&
           !value->is_constant && ak_shape_equal(&value->tensor.type, &weights->tensor.type);
}

static bool is_known_scalar(const ak_value *value)
{
    return value->tensor.data && ak_count(&value->tensor) == 1;
}

static bool match_scores(const ak_value *value, const ak_value *weights, ak_attention_pattern *out)
{
    bool divides = is_inner(value, weights, "real_div");
    if (divides || is_inner(value, weights, "mul")) {
        const ak_arg *args = value->op->args;
        int side = !divides && is_known_scalar(args[0].values[0]) ? 0 : 1;
        if (!is_known_scalar(args[side].values[0]))
            return false;
        double number = ak_get(&args[side].values[0]->tensor, 0);
        out->scale = divides ? 1 / number : number;
        out->inner[out->inner_count++] = value;
        value = args[1 - side].values[0];
    }
    out->scores = value->op;
    out->inner[out->inner_count++] = value;
    /* A product of a softmax may end a group of its own, and no op can be in two. */
    return is_inner(value, weights, "matmul") && is_plain_matmul(value->op) &&
           !ak_op_is(value->op->args[0].values[0]->op, "softmax");
}

bool ak_match_attention(const ak_op *op, ak_attention_pattern *out)
{
    const ak_value *weights = is_plain_matmul(op) ? op->args[0].values[0] : NULL;
    if (!weights || weights->block != op->block || !is_inner(weights, weights, "softmax"))
        return false;
    int64_t axis = ak_op_int(weights->op, "axis");
    if (axis != -1 && axis != weights->tensor.type.rank - 1)
        return false;
    const ak_value *logits = weights->op->args[0].values[0];
    *out = (ak_attention_pattern){.scale = 1, .inner = {weights}, .inner_count = 1};
    bool selects = is_inner(logits, weights, "select");
    if (!selects && !is_inner(logits, weights, "add"))
        return match_scores(logits, weights, out);
    const ak_arg *args = logits->op->args;
    double hidden_score =
        selects && is_known_scalar(args[1].values[0]) ? ak_get(&args[1].values[0]->tensor, 0) : 0;
    if (selects && !(hidden_score < 0))
        return false;
    for (int side = 0; side < (selects ? 1 : 2); side++) {
        *out = (ak_attention_pattern){NULL,         args[side].values[0], 1,
                                      hidden_score, {weights, logits},    2};
        if (ak_type_is_static(&out->mask->tensor.type) &&
            match_scores(args[selects ? 2 : 1 - side].values[0], weights, out))
            return true;
    }
    return false;
}
