/* Rules about how an op is written, and about pairs of ops that the compiler fuses wrongly. */
#include "chip/checker.h"

#include <inttypes.h>
#include <math.h>

#define NONLINEARITIES                                                                             \
    "relu relu6 leaky_relu clamped_relu prelu thresholded_relu elu gelu silu sigmoid "             \
    "sigmoid_hard tanh scaled_tanh softplus softplus_parametric softsign erf exp exp2 log sqrt "   \
    "rsqrt inverse sin cos atan"

static void check_explicit_params(ak_checker *checker, const ak_op *op)
{
    const char *param = ak_op_is(op, "concat") ? "interleave"
                        : ak_op_is(op, "gelu") ? "mode"
                                               : "epsilon";
    if (ak_op_arg(op, param))
        return;
    ak_finding *finding = ak_flag(checker, NULL, "`%s` omits `%s`, and only Core ML fills it in",
                                  op->def->name, param);
    finding->topic = op->def->name;
    finding->fix = ak_phrase(checker, "pass `%s` as a named `const`", param);
}

static void check_named_params(ak_checker *checker, const ak_op *op)
{
    static const char *const params[] = {"transpose_x", "transpose_y", "axis"};
    for (size_t i = 0; i < AK_COUNT(params); i++) {
        const ak_value *value = ak_op_arg(op, params[i]);
        if (!value || value->name)
            continue;
        ak_finding *finding =
            ak_flag(checker, value, "`%s` of `%s` is an inline literal, which may fail to compile",
                    params[i], op->def->name);
        finding->topic = op->def->name;
        /* Only matmul's inline flags have ever run. */
        if (ak_op_is(op, "concat"))
            finding->severity = ANEKIT_FINDING_WARNING;
        return;
    }
}

static bool is_stripped(const ak_op *op)
{
    return op && (op->def->op_class == AK_CLASS_VIEW || ak_op_is(op, "cast"));
}

static void check_empty_program(ak_checker *checker, const ak_value *port)
{
    if (!checker->is_output)
        return;
    const ak_value *source = port;
    for (int step = 0; step < 16 && is_stripped(source->op); step++) {
        if (ak_operand(source->op, 0)->tensor.type.dtype != port->tensor.type.dtype)
            return;
        source = ak_operand(source->op, 0);
    }
    if (source->op || !source->block || !ak_shape_equal(&source->tensor.type, &port->tensor.type))
        return;
    ak_finding *finding =
        ak_flag(checker, port, "input '%s' is returned unchanged, which crashes the compiler",
                source->name);
    if (source == port)
        finding->loc = ak_return_loc(checker);
}

static void check_conv_bias(ak_checker *checker, const ak_op *op)
{
    if (ak_op_arg(op, "bias"))
        ak_flag(checker, ak_op_arg(op, "bias"), "`conv` with a `bias` may fail to compile");
}

static void check_square_fusion(ak_checker *checker, const ak_op *op)
{
    const ak_value *square = ak_value_source(ak_operand(op, 0));
    const anekit_type *type = &square->tensor.type;
    if (ak_op_is(square->op, "square") && type->rank > 0 && type->dims[type->rank - 1] % 128 > 64)
        ak_flag(checker, square,
                "`%s` of the `square` '%s' fails to compile at a width of %" PRId64, op->def->name,
                square->name, type->dims[type->rank - 1]);
}

static void check_reduce_times_zero(ak_checker *checker, const ak_op *op)
{
    int param = ak_match_reduce_times_zero(op);
    if (param >= 0)
        ak_flag(checker, ak_operand(op, param), "the result of `%s` times 0 fails to compile",
                ak_value_source(ak_operand(op, param))->op->def->name);
}

/* Looks through the scale and the epsilon that a norm puts between the two. */
static const ak_op *reduction_behind(const ak_value *value)
{
    for (int step = 0; step < 4; step++) {
        const ak_op *op = ak_value_source(value)->op;
        if (op && op->def->op_class == AK_CLASS_REDUCE)
            return op;
        if (!op || !ak_op_among(op, "add mul real_div"))
            break;
        if (!ak_operand(op, 0)->is_constant && !ak_operand(op, 1)->is_constant)
            break;
        value = ak_operand(op, ak_operand(op, 0)->is_constant);
    }
    return NULL;
}

static void check_root_of_reduction(ak_checker *checker, const ak_op *op)
{
    const ak_op *reduction = reduction_behind(ak_operand(op, 0));
    if (reduction)
        ak_flag(checker, op->results[0], "`%s` after `%s` may fail to compile", op->def->name,
                reduction->def->name);
}

static void check_root_operand(ak_checker *checker, const ak_op *op)
{
    for (int param = 0; param < 2; param++) {
        const ak_value *root = ak_value_source(ak_operand(op, param));
        bool is_broadcast = ak_count(&root->tensor) < ak_count(&op->results[0]->tensor);
        if (!ak_op_is(root->op, "sqrt") || root->is_constant ||
            !(is_broadcast || ak_op_is(op, "real_div")) ||
            ak_findings_find(checker->findings, root->op, AK_RULE_SQRT_FUSION))
            continue;
        ak_flag(checker, root, "the `sqrt` '%s' may give wrong values when it feeds %s", root->name,
                is_broadcast ? "a broadcast" : "`real_div`")
            ->topic = "operand";
        return;
    }
}

static void check_attention_mask(ak_checker *checker, const ak_op *op)
{
    if (ak_match_masked_attention(op))
        ak_flag(checker, ak_op_arg(op, "attn_mask"),
                "the engine ignores `attn_mask`, so every query sees every key");
}

static void check_width_gather(ak_checker *checker, const ak_op *op)
{
    for (size_t i = 0; i < op->args[0].count && op->args[0].count > 1; i++) {
        const ak_value *piece = op->args[0].values[i];
        const ak_op *slice = piece->op;
        if (slice && !piece->is_constant &&
            ak_match_width_offset(slice, piece != slice->results[0])) {
            ak_flag(checker, piece,
                    "'%s' is sliced at an offset in W, and joining it may pick "
                    "wrong elements",
                    piece->name);
            return;
        }
    }
}

static void check_dropped_scale(ak_checker *checker, const ak_op *op)
{
    int param = ak_match_dropped_scale(op);
    if (param >= 0)
        ak_flag(checker, ak_operand(op, param),
                "this multiply by %g after `%s` is dropped, so the result is unscaled",
                ak_get(&ak_operand(op, 1 - param)->tensor, 0),
                ak_value_source(ak_operand(op, param))->op->def->name);
}

static void check_nan_test(ak_checker *checker, const ak_op *op)
{
    const ak_value *x = ak_operand(op, 0);
    if (x == ak_operand(op, 1) && ak_value_is_float(x))
        ak_flag(checker, x, "this tests '%s' for NaN, which the engine turns into infinity or 0",
                ak_value_label(x));
}

static void check_nan_operand(ak_checker *checker, const ak_op *op)
{
    for (size_t param = 0; op->def->params[param].name; param++) {
        const ak_value *value = op->args[param].count ? ak_operand(op, (int)param) : NULL;
        double scalar;
        if (value && ak_value_scalar(value, &scalar) && isnan(scalar)) {
            ak_flag(checker, value, "this constant is NaN, which enters the engine as infinity")
                ->topic = "constant";
            return;
        }
    }
}

const ak_rule_check ak_form_checks[] = {
    {AK_RULE_EXPLICIT_PARAMS, "concat gelu rsqrt log inverse", check_explicit_params},
    {AK_RULE_NAMED_PARAMS, "matmul concat", check_named_params},
    {AK_RULE_EMPTY_PROGRAM, .port = check_empty_program},
    {AK_RULE_CONV_BIAS, "conv", check_conv_bias},
    {AK_RULE_SQUARE_FUSION, NONLINEARITIES, check_square_fusion},
    {AK_RULE_REDUCE_TIMES_ZERO, "mul", check_reduce_times_zero},
    {AK_RULE_SQRT_FUSION, "sqrt rsqrt", check_root_of_reduction},
    {AK_RULE_SQRT_FUSION, "add sub mul real_div maximum minimum", check_root_operand},
    {AK_RULE_SDPA_MASK, "scaled_dot_product_attention", check_attention_mask},
    {AK_RULE_WIDTH_GATHER, "concat", check_width_gather},
    {AK_RULE_ROUND_SCALE_DROPPED, "mul", check_dropped_scale},
    {AK_RULE_NAN_LOST, "equal not_equal", check_nan_test},
    {AK_RULE_NAN_LOST, .op = check_nan_operand},
    {0},
};
