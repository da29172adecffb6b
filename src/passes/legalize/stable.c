/* Forms that overflow or collapse in fp16, and equal ones that do not. */
#include "base/fp16.h"
#include "passes/legalize/legalizer.h"

#include <math.h>

ak_value *ak_emit_softplus(ak_emitter *e, ak_value *x)
{
    ak_value *low = ak_emit_unary(e, "softplus", ak_emit_with(e, "minimum", x, AK_SOFTPLUS_LIMIT));
    ak_value *excess = ak_emit_unary(e, "relu", ak_emit_with(e, "sub", x, AK_SOFTPLUS_LIMIT));
    return ak_emit_binary(e, "add", low, excess);
}

static ak_value *log_of_sum_of_exp(ak_emitter *e, ak_value *shifted, uint32_t axes)
{
    return ak_emit_log(e, ak_emit_reduce(e, "reduce_sum", ak_emit_unary(e, "exp", shifted), axes));
}

ak_value *ak_emit_log_sum_exp(ak_emitter *e, ak_value *x, uint32_t axes)
{
    ak_value *top = ak_emit_reduce(e, "reduce_max", x, axes);
    return ak_emit_binary(e, "add", log_of_sum_of_exp(e, ak_emit_binary(e, "sub", x, top), axes),
                          top);
}

static ak_value *cap_softplus(ak_legalizer *z, const ak_op *op)
{
    return ak_emit_softplus(&z->emitter, ak_new_operand(&z->emitter, op, 0));
}

static ak_value *log_sum_exp_like(ak_emitter *e, const ak_op *reduction, ak_value *x)
{
    uint32_t axes = ak_op_reduced_axes(reduction);
    ak_value *result = axes ? ak_emit_log_sum_exp(e, x, axes) : x;
    if (ak_op_int(reduction, "keep_dims") || !axes)
        return result;
    return AK_EMIT(e, "squeeze", {"x", result}, {"axes", ak_emit_axes(e, axes)});
}

static ak_value *shift_log_sum_exp(ak_legalizer *z, const ak_op *op)
{
    return log_sum_exp_like(&z->emitter, op, ak_new_operand(&z->emitter, op, 0));
}

/* The logarithm of a softmax or a sigmoid, taken through the moves and casts that follow it. */
static ak_value *log_of_probability(ak_emitter *e, const ak_op *op)
{
    const ak_value *floored = ak_match_lost_floor(op);
    if (floored)
        return log_of_probability(e, floored->op);
    if (!ak_op_among(op, "softmax sigmoid")) {
        ak_value *moved = log_of_probability(e, ak_operand(op, 0)->op);
        if (op->result_count != 1 || ak_op_is(op, "pad") || !moved)
            return NULL;
        return AK_EMIT_LIKE(e, op, {op->def->params[0].name, moved});
    }
    ak_value *x = ak_new_operand(e, op, 0);
    if (ak_op_is(op, "sigmoid")) {
        ak_value *negative = ak_emit_with(e, "mul", ak_emit_unary(e, "abs", x), -1);
        ak_value *tail = ak_emit_unary(e, "softplus", negative);
        return ak_emit_binary(e, "sub", ak_emit_with(e, "minimum", x, 0), tail);
    }
    uint32_t axes = ak_op_reduced_axes(op);
    ak_value *shifted = ak_emit_binary(e, "sub", x, ak_emit_reduce(e, "reduce_max", x, axes));
    return ak_emit_binary(e, "sub", shifted, log_of_sum_of_exp(e, shifted, axes));
}

static ak_value *stable_log(ak_legalizer *z, const ak_op *op)
{
    return log_of_probability(&z->emitter, ak_operand(op, 0)->op);
}

/* The argument of an `exp` that may overflow, alone or in `sum`; else NULL. */
static ak_value *risky_exponent(ak_legalizer *z, const ak_value *value, const ak_op *sum)
{
    if (!ak_op_is(value->op, "exp"))
        return NULL;
    const ak_finding *finding = ak_findings_find(&z->findings, sum, AK_RULE_FP16_OVERFLOW);
    if (!finding)
        finding = ak_findings_find(&z->findings, value->op, AK_RULE_EXP_OVERFLOW);
    bool is_ruled_out = finding && finding->severity == ANEKIT_FINDING_NOTE &&
                        finding->certainty != AK_RANGE_GROWN &&
                        z->emitter.target.route == AK_ROUTE_COREML;
    return finding && !is_ruled_out ? ak_new_operand(&z->emitter, value->op, 0) : NULL;
}

/* log(1 + exp(x)) and log(sum(exp(x))), written out. */
static ak_value *stable_log_of_exp(ak_legalizer *z, const ak_op *op)
{
    const ak_op *sum = ak_operand(op, 0)->op;
    if (!ak_op_among(sum, "add reduce_sum") || ak_op_float(op, "epsilon") > AK_LEAST_FP16)
        return NULL;
    for (int param = 0; param < (ak_op_is(sum, "add") ? 2 : 1); param++) {
        ak_value *x = risky_exponent(z, ak_operand(sum, param), sum);
        double other;
        if (x && ak_op_is(sum, "reduce_sum"))
            return log_sum_exp_like(&z->emitter, sum, x);
        if (x && ak_value_scalar(ak_operand(sum, 1 - param), &other) && other == 1 &&
            ak_type_of(x)->rank == ak_result_type(op)->rank)
            return ak_emit_softplus(&z->emitter, x);
    }
    return NULL;
}

static ak_value *stable_log_sum(ak_legalizer *z, const ak_op *op)
{
    ak_value *x = risky_exponent(z, ak_operand(op, 0), op);
    return x ? log_sum_exp_like(&z->emitter, op, x) : NULL;
}

/* exp(x) / sum(exp(x)), written out. */
static ak_value *stable_quotient(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const ak_op *sum = ak_operand(op, 1)->op;
    if (!ak_op_is(sum, "reduce_sum") || ak_operand(sum, 0) != ak_operand(op, 0) ||
        !ak_op_int(sum, "keep_dims"))
        return NULL;
    ak_value *x = risky_exponent(z, ak_operand(op, 0), sum);
    uint32_t axes = ak_op_reduced_axes(sum);
    if (!x || !axes)
        return NULL;
    ak_value *top = ak_emit_reduce(e, "reduce_max", x, axes);
    ak_value *powers = ak_emit_unary(e, "exp", ak_emit_binary(e, "sub", x, top));
    return ak_emit_binary(e, "real_div", powers, ak_emit_reduce(e, "reduce_sum", powers, axes));
}

/* From 1024 on, every fp16 value is an integer. */
static ak_value *guard_round(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = ak_new_operand(e, op, 0);
    ak_value *is_small = ak_emit_with(e, "less", ak_emit_unary(e, "abs", x), AK_ROUND_LIMIT);
    return ak_emit_select(e, is_small, ak_emit_unary(e, "round", x), x);
}

static ak_use classify_mask_use(ak_legalizer *z, const ak_op *op, const char *param)
{
    (void)z;
    if (ak_op_is(op, "softmax") || ak_streq(param, "attn_mask"))
        return AK_USE_WANTED;
    bool passes =
        op->def->op_class == AK_CLASS_VIEW || op->def->op_class == AK_CLASS_MOVE ||
        ak_op_among(op, "add mul select cast concat minimum pad fill fill_like band_part");
    return passes ? AK_USE_PASSED_ON : AK_USE_OTHER;
}

static bool find_masks(ak_legalizer *z)
{
    bool is_at_fault = false;
    for (size_t i = 0; i < z->findings.count; i++)
        is_at_fault |= z->findings.items[i].rule == AK_RULE_MASK_INFINITE;
    z->only_in_softmax =
        is_at_fault ? ak_find_sole_uses(z, classify_mask_use) : ak_side_table(z, sizeof(bool));
    return z->only_in_softmax != NULL;
}

/* NULL where the constant has no element that fp16 would make minus infinity. */
static ak_value *finite_constant(ak_emitter *e, const ak_value *old)
{
    size_t count = old->tensor.data && ak_value_is_float(old) ? ak_count(&old->tensor) : 0, i = 0;
    while (i < count && !(ak_get(&old->tensor, i) < -AK_FP16_MAX))
        i++;
    if (i == count)
        return NULL;
    ak_tensor tensor;
    ak_value *finite = ak_emit_blank(e, ak_type_of(old), &tensor);
    for (i = 0; tensor.data && i < count; i++) {
        double element = ak_get(&old->tensor, i);
        ak_set(&tensor, i, element < -AK_FP16_MAX ? AK_MASK_FILL : element);
    }
    return finite;
}

/* The constant changes where it is read, since other readers may need it as it is. */
static ak_value *fill_mask(ak_legalizer *z, const ak_op *op)
{
    if ((!z->only_in_softmax && !find_masks(z)) || op->result_count != 1)
        return NULL;
    bool is_flagged = ak_findings_find(&z->findings, op, AK_RULE_MASK_INFINITE) != NULL;
    anekit_arg changes[AK_MAX_PARAMS];
    size_t count = 0;
    for (int param = 0; op->def->params[param].name; param++) {
        const char *name = op->def->params[param].name;
        if (op->args[param].count != 1 || !(is_flagged || z->only_in_softmax[op->results[0]->id]))
            continue;
        ak_use use = classify_mask_use(z, op, name);
        ak_value *finite = use == (is_flagged ? AK_USE_WANTED : AK_USE_PASSED_ON)
                               ? finite_constant(&z->emitter, ak_operand(op, param))
                               : NULL;
        if (finite)
            changes[count++] = (anekit_arg){name, finite};
    }
    return count ? ak_emit_like(&z->emitter, op, changes, count) : NULL;
}

/* For an infinity that other ops need too, and that fill_mask has therefore left. */
static ak_value *clamp_scores(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const char *param = ak_op_is(op, "softmax") ? "x" : "attn_mask";
    if (z->is_first_round) {
        z->wants_second_look = true;
        return NULL;
    }
    ak_value *scores = ak_emit_with(e, "maximum", ak_new_arg(e, op, param), AK_MASK_FILL);
    if (isinf(ak_ranges_bound(z->ranges, ak_op_arg(op, param)).greatest))
        scores = ak_emit_with(e, "minimum", scores, -AK_MASK_FILL);
    return AK_EMIT_LIKE(e, op, {param, scores});
}

/* The same for a mask that comes in through a port, which only samples can show. */
static ak_value *clamp_measured_scores(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_range range = ak_ranges_get(z->ranges, ak_operand(op, 0));
    if (e->target.route == AK_ROUTE_COREML || range.certainty != AK_RANGE_MEASURED ||
        range.least >= -AK_FP16_MAX || range.infinity)
        return NULL;
    return AK_EMIT_LIKE(e, op,
                        {"x", ak_emit_with(e, "maximum", ak_new_operand(e, op, 0), AK_MASK_FILL)});
}

#define HELD "holds the scores above -30000"
#define SAFE (AK_ON_DOUBT | AK_ANY_SHAPE)
#define SEARCH (AK_UNPROMPTED | AK_ANY_SHAPE)

const ak_rewrite ak_stable_rewrites[] = {
    {AK_RULE_SOFTPLUS_COLLAPSE, NULL, cap_softplus, "wrote softplus(min(x, 10)) + relu(x - 10)",
     SAFE},
    {AK_RULE_LOGSUMEXP_OVERFLOW, NULL, shift_log_sum_exp, "subtracts the maximum first", SAFE},
    {AK_RULE_LOG_OF_SOFTMAX, NULL, stable_log, "takes the logarithm from the logits", SAFE},
    {AK_RULE_EXP_OVERFLOW, "log", stable_log_of_exp, "avoids the large `exp`", SEARCH},
    {AK_RULE_EXP_OVERFLOW, "reduce_log_sum", stable_log_sum, "subtracts the maximum first", SEARCH},
    {AK_RULE_EXP_OVERFLOW, "real_div", stable_quotient, "subtracts the maximum first", SEARCH},
    {AK_RULE_ROUND_LARGE, NULL, guard_round, "leaves values of 1024 or more as they are",
     SAFE | AK_ONCE},
    {AK_RULE_MASK_INFINITE, NULL, fill_mask, "fills the mask with -30000", SEARCH | AK_ONCE},
    {AK_RULE_MASK_INFINITE, NULL, clamp_scores, HELD, AK_ANY_SHAPE},
    {AK_RULE_MASK_INFINITE, "softmax", clamp_measured_scores, HELD, SEARCH | AK_ONCE},
    {0},
};
