/* Squares that pass 65504. A norm is given a smaller input. One that is written out keeps its
 * squares scaled down through the sums that follow, until a root or a logarithm makes them small.
 * Squares that vanish before a logarithm are never formed.
 */
#include "base/fp16.h"
#include "passes/legalize/legalizer.h"

#include <math.h>

#define LARGEST_SHIFT 24
#define DEEPEST_POWER 8
#define FAINT_POWER 0x1p-20
/* The least normal fp16 number, whose reciprocal is still finite. */
#define LEAST_DIVISOR 0x1p-14

/* The original is value * 4^shift, and no larger than `top`. */
typedef struct ak_scaled {
    ak_value *value;
    int shift;
    double top;
} ak_scaled;

/* By how many factors of 4 a square must shrink. It leaves room for inputs twice as large. */
static int shift_for(double top)
{
    return (int)fmin(fmax(ceil(log2(4 * top / AK_FP16_MAX) / 2), 0), LARGEST_SHIFT);
}

static ak_value *small_epsilon(ak_emitter *e, const ak_op *op, int shift)
{
    double epsilon = ak_op_float(op, "epsilon");
    return ak_emit_number(e, ak_result_type(op)->dtype,
                          epsilon > 0 ? fmax(ldexp(epsilon, -2 * shift), AK_LEAST_FP16) : 0);
}

static ak_value *shrink_norm(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int shift = shift_for(z->finding->reach);
    ak_value *x = ak_emit_scale(e, ak_new_operand(e, op, 0), -shift);
    if (ak_op_is(op, "reduce_l2_norm"))
        return ak_emit_scale(e, AK_EMIT_LIKE(e, op, {"x", x}), shift);
    const ak_value *given = ak_op_arg(op, "epsilon");
    ak_value *epsilon = small_epsilon(e, op, shift);
    if (given)
        epsilon = ak_emit_cast(e, epsilon, ak_type_of(given)->dtype);
    return AK_EMIT_LIKE(e, op, {"x", x}, {"epsilon", epsilon});
}

static const ak_scaled *scaled_form(const ak_legalizer *z, const ak_value *old)
{
    return z->scaled && z->scaled[old->id].value ? &z->scaled[old->id] : NULL;
}

/* The result at its own scale is dead if every reader takes the scaled form. */
static ak_value *keep_scaled(ak_legalizer *z, const ak_op *op, ak_scaled scaled)
{
    if (z->scaled || (z->scaled = ak_side_table(z, sizeof *z->scaled)))
        z->scaled[op->results[0]->id] = scaled;
    return ak_emit_scale(&z->emitter, scaled.value, 2 * scaled.shift);
}

static ak_value *at_shift(ak_legalizer *z, const ak_value *old, int shift)
{
    const ak_scaled *scaled = scaled_form(z, old);
    ak_emitter *e = &z->emitter;
    double guard;
    if (ak_value_scalar(old, &guard) && guard > 0 && ldexp(guard, -2 * shift) < AK_LEAST_FP16)
        return ak_emit_full(e, ak_type_of(old), AK_LEAST_FP16);
    return scaled ? ak_emit_scale(e, scaled->value, 2 * (scaled->shift - shift))
                  : ak_emit_scale(e, ak_new(e, old), -2 * shift);
}

static double top_of(ak_legalizer *z, const ak_value *old)
{
    const ak_scaled *scaled = scaled_form(z, old);
    ak_range range = ak_ranges_get(z->ranges, old);
    return scaled ? scaled->top : ak_range_magnitude(&range);
}

static double result_top(ak_legalizer *z, const ak_op *op, double bound)
{
    ak_range range = ak_ranges_get(z->ranges, op->results[0]);
    return range.certainty == AK_RANGE_MEASURED ? ak_range_magnitude(&range) : bound;
}

static ak_value *shrink_square(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    bool is_sum = ak_op_among(op, "reduce_sum reduce_sum_square");
    double top = is_sum ? z->finding->reach : z->finding->reach * z->finding->reach;
    int shift = shift_for(top);
    ak_value *x = ak_op_is(op, "reduce_sum") ? at_shift(z, ak_operand(op, 0), shift)
                                             : ak_emit_scale(e, ak_new_operand(e, op, 0), -shift);
    ak_value *value = is_sum
                          ? AK_EMIT_LIKE(e, op, {"x", x})
                          : ak_emit_reshape(e, ak_emit_binary(e, "mul", x, x), ak_result_type(op));
    return keep_scaled(z, op, (ak_scaled){value, shift, top});
}

static ak_value *leave_scale(ak_legalizer *z, const ak_op *op, const ak_scaled *x)
{
    ak_emitter *e = &z->emitter;
    double power = ak_op_is(op, "sqrt") ? 0.5 : -0.5;
    if (ak_op_is(op, "pow") && (!ak_value_scalar(ak_operand(op, 1), &power) || fabs(power) != 0.5))
        return NULL;
    ak_value *epsilon = ak_op_among(op, "rsqrt log") ? small_epsilon(e, op, x->shift) : NULL;
    ak_value *result = AK_EMIT_LIKE(e, op, {"x", x->value}, {"epsilon", epsilon});
    if (ak_op_is(op, "log"))
        return ak_emit_with(e, "add", result, x->shift * log(4));
    return ak_emit_scale(e, result, power > 0 ? x->shift : -x->shift);
}

static ak_value *carry_binary(ak_legalizer *z, const ak_op *op)
{
    const ak_value *x = ak_operand(op, 0), *y = ak_operand(op, 1);
    bool is_sum = ak_op_among(op, "add maximum");
    double factor = 1;
    if (ak_op_is(op, "mul") && !scaled_form(z, x))
        x = y, y = ak_operand(op, 0);
    if (!is_sum && (!scaled_form(z, x) || !ak_value_scalar(y, &factor) || factor == 0))
        return NULL;
    factor = ak_op_is(op, "real_div") ? 1 / fabs(factor) : fabs(factor);
    double top = result_top(z, op, is_sum ? top_of(z, x) + top_of(z, y) : top_of(z, x) * factor);
    int shift = shift_for(is_sum ? top : fmax(top, top_of(z, x)));
    ak_value *left = at_shift(z, x, shift);
    ak_value *right = is_sum ? at_shift(z, y, shift) : ak_new(&z->emitter, y);
    return keep_scaled(
        z, op, (ak_scaled){ak_emit_binary(&z->emitter, op->def->name, left, right), shift, top});
}

static ak_value *carry_scale(ak_legalizer *z, const ak_op *op)
{
    if (!z->scaled || op->args[0].count != 1 || op->result_count != 1)
        return NULL;
    const ak_scaled *x = scaled_form(z, ak_operand(op, 0));
    if (ak_op_among(op, "add maximum mul real_div"))
        return x || scaled_form(z, ak_operand(op, 1)) ? carry_binary(z, op) : NULL;
    if (x && ak_op_among(op, "sqrt rsqrt pow log"))
        return leave_scale(z, op, x);
    bool keeps_size = op->def->op_class == AK_CLASS_VIEW ||
                      ak_op_among(op, "transpose reduce_mean reduce_max") ||
                      (ak_op_is(op, "cast") && ak_value_is_float(op->results[0]));
    if (!x || (!keeps_size && !ak_op_is(op, "reduce_sum")))
        return NULL;
    double top = keeps_size ? x->top : result_top(z, op, x->top * (double)ak_op_reduced_count(op));
    int shift = AK_MAX(shift_for(top), x->shift);
    ak_value *value = AK_EMIT_LIKE(&z->emitter, op, {"x", at_shift(z, ak_operand(op, 0), shift)});
    return keep_scaled(z, op, (ak_scaled){value, shift, top});
}

/* sqrt(a^2 + b^2) of two magnitudes, with squares of at most 1. NULL if either is. */
static ak_value *hypotenuse(ak_emitter *e, ak_value *a, ak_value *b)
{
    if (!a || !b)
        return NULL;
    ak_value *size = ak_emit_with(e, "maximum", ak_emit_binary(e, "maximum", a, b), LEAST_DIVISOR);
    a = ak_emit_binary(e, "real_div", a, size);
    b = ak_emit_binary(e, "real_div", b, size);
    ak_value *sum = ak_emit_sum(e, ak_emit_binary(e, "mul", a, a), ak_emit_binary(e, "mul", b, b));
    return ak_emit_binary(e, "mul", ak_emit_with(e, "pow", sum, 0.5), size);
}

static ak_value *norm_along(ak_emitter *e, const ak_op *sum, ak_value *magnitudes)
{
    uint32_t axes = ak_op_reduced_axes(sum);
    ak_value *size = ak_emit_with(e, "maximum", ak_emit_reduce(e, "reduce_max", magnitudes, axes),
                                  LEAST_DIVISOR);
    ak_value *x = ak_emit_binary(e, "real_div", magnitudes, size);
    x = ak_emit_with(e, "pow",
                     ak_emit_reduce(e, "reduce_sum", ak_emit_binary(e, "mul", x, x), axes), 0.5);
    return ak_emit_reshape(e, ak_emit_binary(e, "mul", x, size), ak_result_type(sum));
}

static bool only_rearranges(const ak_op *op)
{
    return ak_op_among(op, "transpose reshape squeeze expand_dims identity");
}

static ak_value *root_of(ak_emitter *e, const ak_value *power, int depth);

static ak_value *magnitude_of(ak_emitter *e, const ak_value *old, int depth)
{
    if (depth < DEEPEST_POWER && only_rearranges(old->op))
        return AK_EMIT_LIKE(e, old->op, {"x", magnitude_of(e, ak_operand(old->op, 0), depth + 1)});
    ak_value *root =
        ak_op_is(old->op, "sqrt") ? root_of(e, ak_operand(old->op, 0), depth + 1) : NULL;
    return root ? root : ak_emit_unary(e, "abs", ak_new(e, old));
}

/* The root of a sum of squares and guards; NULL for any other value. */
static ak_value *root_of(ak_emitter *e, const ak_value *power, int depth)
{
    const ak_op *op = power->op;
    double guard;
    if (ak_value_scalar(power, &guard))
        return guard >= 0 ? ak_emit_full(e, ak_type_of(power), sqrt(guard)) : NULL;
    if (!op || power->is_constant || depth >= DEEPEST_POWER || ak_count(&power->tensor) == 0)
        return NULL;
    if (ak_match_square(op))
        return ak_emit_reshape(e, magnitude_of(e, ak_match_square(op), depth + 1),
                               ak_type_of(power));
    if (!only_rearranges(op) && !ak_op_among(op, "add reduce_sum"))
        return NULL;
    ak_value *root = root_of(e, ak_operand(op, 0), depth + 1);
    if (!root || ak_op_is(op, "add"))
        return root ? hypotenuse(e, root, root_of(e, ak_operand(op, 1), depth + 1)) : NULL;
    return only_rearranges(op) ? AK_EMIT_LIKE(e, op, {"x", root}) : norm_along(e, op, root);
}

/* A power spectrum spans more than fp16 does, but its root does not. */
static ak_value *log_of_root(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_range power = ak_ranges_get(z->ranges, ak_operand(op, 0));
    /* A direct route need not wait for a power to vanish: a few bits are left just above that. */
    bool is_faint = z->finding || (z->options->target.route != AK_ROUTE_COREML &&
                                   power.least + ak_op_float(op, "epsilon") < FAINT_POWER);
    ak_value *root =
        is_faint && power.certainty == AK_RANGE_MEASURED ? root_of(e, ak_operand(op, 0), 0) : NULL;
    double guard = sqrt(ak_op_float(op, "epsilon"));
    if (root && guard >= AK_LEAST_FP16)
        root = hypotenuse(e, root, ak_emit_number(e, ak_type_of(root)->dtype, guard));
    /* The maximum keeps the result finite where the root itself vanishes. */
    return root ? ak_emit_with(e, "mul",
                               ak_emit_log(e, ak_emit_with(e, "maximum", root, AK_LEAST_FP16)), 2)
                : NULL;
}

#define BY_ROOT "takes the logarithm of the root, whose squares are too small"
#define FLAGS (AK_ONCE | AK_ANY_SHAPE)

const ak_rewrite ak_square_rewrites[] = {
    {AK_RULE_NAN_LOST, "log", log_of_root, BY_ROOT, AK_ONCE},
    {AK_RULE_NAN_LOST, "log", log_of_root, BY_ROOT, AK_ONCE | AK_UNPROMPTED},
    {AK_RULE_SQUARE_OVERFLOW, NULL, carry_scale, NULL, FLAGS | AK_UNPROMPTED},
    {AK_RULE_SQUARE_OVERFLOW, "layer_norm instance_norm l2_norm reduce_l2_norm", shrink_norm,
     "scaled the norm's input down by a power of two", FLAGS},
    {AK_RULE_SQUARE_OVERFLOW, NULL, shrink_square, "scaled the squares down by a power of two",
     FLAGS},
    {0},
};
