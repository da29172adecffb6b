/* The engine computes in fp16. An op in another type is wrapped in casts, which then cancel. */
#include "base/fp16.h"
#include "passes/legalize/legalizer.h"

#include <math.h>

#define WIDE_FLOATS (AK_DTYPE(ANEKIT_FP32) | AK_DTYPE(ANEKIT_BF16))
#define COMPARISONS "less less_equal greater greater_equal equal not_equal"
#define JOINS "concat stack select pad slice_update maximum minimum reduce_max reduce_min"
#define EXACT_ARITHMETIC                                                                           \
    "add sub mul abs sign square floor_div mod reduce_sum reduce_l1_norm cumsum matmul"
#define LEAST_NORMAL_FP16 0x1p-14

static bool has_dtype(const ak_value *value, uint32_t dtypes)
{
    return (AK_DTYPE(value->tensor.type.dtype) & dtypes) != 0;
}

/* Rounding must not turn a mask's fill into an infinity, or a guard against 0 into 0. */
static double narrow_element(const ak_op *op, double element, bool is_guard)
{
    if (isfinite(element) && fabs(element) > AK_FP16_MAX) {
        bool is_limit = ak_op_among(op, "clip maximum minimum threshold " COMPARISONS);
        return element < 0 && !is_limit ? AK_MASK_FILL : copysign(AK_FP16_MAX, element);
    }
    return is_guard && element > 0 ? fmax(element, AK_LEAST_FP16) : element;
}

static ak_value *narrow_arg(ak_emitter *e, const ak_op *op, const char *param, ak_value *value)
{
    size_t count = value->tensor.data ? ak_count(&value->tensor) : 0;
    bool is_guard =
        count == 1 && (ak_streq(param, "epsilon") || ak_op_among(op, "add maximum clip"));
    ak_mac mac;
    bool is_altered = false;
    for (size_t i = 0, end = ak_match_mac(op, &mac) ? 0 : count; i < end && !is_altered; i++) {
        double element = ak_get(&value->tensor, i);
        is_altered = !isnan(element) && narrow_element(op, element, is_guard) != element;
    }
    if (!is_altered)
        return ak_emit_cast(e, value, ANEKIT_FP16);
    anekit_type type = *ak_type_of(value);
    type.dtype = ANEKIT_FP16;
    ak_tensor tensor;
    ak_value *narrow = ak_emit_blank(e, &type, &tensor);
    for (size_t i = 0; tensor.data && i < count; i++)
        ak_set(&tensor, i, narrow_element(op, ak_get(&value->tensor, i), is_guard));
    return narrow;
}

/* Runs the op in fp16 wherever it had one of `dtypes` and can take that. */
static ak_value *narrow_op(ak_legalizer *z, const ak_op *op, uint32_t dtypes)
{
    ak_emitter *e = &z->emitter;
    anekit_arg *args = NULL;
    size_t count = 0;
    for (size_t i = 0; op->def->params[i].name; i++) {
        const ak_param *param = &op->def->params[i];
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *old = op->args[i].values[j];
            if (!(param->dtypes & AK_DTYPE(ANEKIT_FP16)) ||
                !has_dtype(op->args[i].values[0], dtypes))
                continue;
            anekit_arg arg = {param->name, narrow_arg(e, op, param->name, ak_new(e, old))};
            if (!AK_PUSH(&e->arena, args, count, arg))
                return ak_emitted(e, ak_builder_fail_memory(e->rewriter->builder));
        }
    }
    if (count == 0)
        return NULL;
    ak_value *first = ak_emit_like(e, op, args, count);
    for (size_t i = 1; i < op->result_count; i++) {
        ak_value *result = ak_emitted(e, anekit_value_result(first, i));
        ak_rewrite_map(e->rewriter, op->results[i],
                       ak_emit_exact_cast(e, result, ak_type_of(op->results[i])->dtype));
    }
    return ak_emit_exact_cast(e, first, ak_result_type(op)->dtype);
}

static bool is_left_alone(const ak_legalizer *z, const ak_op *op)
{
    const ak_finding *lack = ak_findings_find(&z->findings, op, AK_RULE_OP_UNSUPPORTED);
    /* An op that the chip lacks keeps its precision, and its replacement comes here later. */
    return ak_op_folds(op) || ak_op_among(op, "cast tensor_to_tensor_buffer") ||
           (lack && lack->refused) || ak_is_oversized_movement(&z->emitter, op);
}

static ak_value *narrow_floats(ak_legalizer *z, const ak_op *op)
{
    return is_left_alone(z, op) ? NULL : narrow_op(z, op, WIDE_FLOATS);
}

/* A factor that fp16 cannot hold, such as 1e-9, is a fraction and a power of two. A huge negative
 * one makes a mask. */
static ak_value *narrow_factor(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int param = ak_op_is(op, "mul") && ak_operand(op, 0)->is_constant;
    double factor;
    if (ak_op_folds(op) || !has_dtype(op->results[0], WIDE_FLOATS) ||
        !ak_value_scalar(ak_operand(op, 1 - param), &factor) || !isnormal(factor) ||
        (fabs(factor) >= LEAST_NORMAL_FP16 && factor <= AK_FP16_MAX))
        return NULL;
    int exponent;
    double fraction = frexp(ak_op_is(op, "mul") ? factor : 1 / factor, &exponent);
    ak_value *x = ak_emit_with(e, "mul", ak_new_operand(e, op, param), fraction);
    return ak_emit_reshape(e, ak_emit_scale(e, x, exponent), ak_result_type(op));
}

static bool is_small(ak_legalizer *z, const ak_value *value)
{
    ak_ranges *ranges = ak_legalizer_ranges(z);
    if (!ranges)
        return false;
    ak_range range = ak_ranges_bound(ranges, value);
    return ak_range_magnitude(&range) < AK_EXACT_INTEGERS;
}

/* Rounding keeps the order, so a comparison with a small integer comes out the same. */
static bool compares_with_small(ak_legalizer *z, const ak_op *op)
{
    return ak_op_among(op, COMPARISONS) && !ak_value_is_float(ak_operand(op, 0)) &&
           (is_small(z, ak_operand(op, 0)) || is_small(z, ak_operand(op, 1)));
}

static bool only_moves(const ak_op *op)
{
    return op->def->op_class == AK_CLASS_VIEW || op->def->op_class == AK_CLASS_MOVE ||
           ak_op_among(op, JOINS);
}

static ak_use classify_integer_use(ak_legalizer *z, const ak_op *op, const char *param)
{
    if (ak_op_is(op, "cast"))
        return has_dtype(op->results[0], AK_FLOATS | AK_BOOL) ? AK_USE_WANTED : AK_USE_OTHER;
    if (compares_with_small(z, op))
        return AK_USE_WANTED;
    bool is_data = op->def->params[ak_param_index(op->def, param)].dtypes & AK_DTYPE(ANEKIT_FP16);
    return is_data && only_moves(op) ? AK_USE_PASSED_ON : AK_USE_OTHER;
}

static bool stays_small(ak_legalizer *z, const ak_op *op)
{
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            if (op->def->params[i].dtypes & AK_DTYPE(ANEKIT_FP16) &&
                !is_small(z, op->args[i].values[j]))
                return false;
        }
    }
    if (only_moves(op))
        return true;
    /* A byte's arithmetic wraps round, which a bound at the end of its type may hide. */
    return has_dtype(op->results[0], AK_INT32) && is_small(z, op->results[0]);
}

static ak_value *narrow_integers(ak_legalizer *z, const ak_op *op)
{
    if (ak_is_oversized_movement(&z->emitter, op) || !z->finding->value ||
        ak_value_is_float(z->finding->value))
        return NULL;
    if (!z->only_as_float && !(z->only_as_float = ak_find_sole_uses(z, classify_integer_use)))
        return NULL;
    bool is_rounded_later = only_moves(op);
    for (size_t i = 0; i < op->result_count; i++)
        is_rounded_later &= z->only_as_float[op->results[i]->id];
    bool is_exact = (only_moves(op) || ak_op_among(op, EXACT_ARITHMETIC)) && stays_small(z, op);
    return is_rounded_later || is_exact || compares_with_small(z, op) ? narrow_op(z, op, AK_INTS)
                                                                      : NULL;
}

static ak_value *shorten_cast(ak_legalizer *z, const ak_op *op)
{
    ak_value *x = ak_new_operand(&z->emitter, op, 0);
    anekit_dtype dtype = ak_result_type(op)->dtype;
    if (ak_op_folds(op) || (ak_type_of(x)->dtype != dtype && !ak_op_is(x->op, "cast")))
        return NULL;
    ak_value *result = ak_emit_cast(&z->emitter, x, dtype);
    return result != x && ak_op_is(result->op, "cast") && ak_operand(result->op, 0) == x ? NULL
                                                                                         : result;
}

static ak_value *plain_constant_cast(ak_legalizer *z, const ak_op *op)
{
    return ak_emit_cast(&z->emitter, ak_new_operand(&z->emitter, op, 0), ak_result_type(op)->dtype);
}

const ak_rewrite ak_dtype_rewrites[] = {
    {AK_RULE_DTYPE, "cast", shorten_cast, "removed a needless cast", AK_UNPROMPTED},
    {AK_RULE_DTYPE, "mul real_div", narrow_factor, "scales in steps that fp16 holds",
     AK_UNPROMPTED},
    {AK_RULE_DTYPE, NULL, narrow_floats, "computes in fp16", AK_UNPROMPTED},
    {AK_RULE_DTYPE, NULL, narrow_integers, "holds its integers in fp16"},
    {AK_RULE_OP_UNSUPPORTED, "constexpr_cast", plain_constant_cast, "cast the constant beforehand"},
    {0},
};
