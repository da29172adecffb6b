/* Arithmetic that a chip lacks, from what it has. */
#include "passes/legalize/legalizer.h"

#include <math.h>

#define PI 3.14159265358979323846
/* 2 pi as a number of few bits, so that its multiples are exact, and what remains. */
#define TURN_HIGH 6.0
#define TURN_MIDDLE 0.28125

static ak_value *times(ak_emitter *e, ak_value *x, ak_value *y)
{
    return ak_emit_binary(e, "mul", x, y);
}

/* a * x + b */
static ak_value *affine(ak_emitter *e, double a, ak_value *x, double b)
{
    return ak_emit_with(e, "add", ak_emit_with(e, "mul", x, a), b);
}

static ak_value *float_operand(ak_legalizer *z, const ak_op *op)
{
    return ak_value_is_float(ak_operand(op, 0)) ? ak_new_operand(&z->emitter, op, 0) : NULL;
}

static ak_value *silu(ak_legalizer *z, const ak_op *op)
{
    ak_value *x = float_operand(z, op);
    return times(&z->emitter, x, ak_emit_unary(&z->emitter, "sigmoid", x));
}

static ak_value *logical(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = ak_emit_cast(e, ak_new_operand(e, op, 0), ANEKIT_FP16);
    ak_value *y = ak_emit_cast(e, ak_new_operand(e, op, 1), ANEKIT_FP16);
    if (ak_op_is(op, "logical_xor"))
        return ak_emit_binary(e, "not_equal", x, y);
    const char *kind = ak_op_is(op, "logical_and") ? "minimum" : "maximum";
    return ak_emit_exact_cast(e, ak_emit_binary(e, kind, x, y), ANEKIT_BOOL);
}

/* Takes whole turns off x, then folds it into [-pi/2, pi/2], where a short series is enough. */
static ak_value *sine_series(ak_emitter *e, ak_value *x, bool is_cosine)
{
    ak_value *turns = ak_emit_unary(e, "floor", affine(e, 1 / (2 * PI), x, 0.5));
    const double parts[] = {TURN_HIGH, TURN_MIDDLE, 2 * PI - TURN_HIGH - TURN_MIDDLE};
    for (size_t i = 0; i < AK_COUNT(parts); i++)
        x = ak_emit_binary(e, "sub", x, ak_emit_with(e, "mul", turns, parts[i]));
    if (is_cosine) {
        x = affine(e, -1, ak_emit_unary(e, "abs", x), PI / 2);
    } else {
        x = ak_emit_binary(e, "minimum", x, affine(e, -1, x, PI));
        x = ak_emit_binary(e, "maximum", x, affine(e, -1, x, -PI));
    }
    ak_value *square = times(e, x, x), *series = affine(e, -1.0 / 5040, square, 1.0 / 120);
    series = ak_emit_with(e, "add", times(e, series, square), -1.0 / 6);
    return ak_emit_binary(e, "add", x, times(e, times(e, series, square), x));
}

static ak_value *sine(ak_legalizer *z, const ak_op *op)
{
    return sine_series(&z->emitter, float_operand(z, op), ak_op_is(op, "cos"));
}

static ak_value *tangent(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op), *rise = sine_series(e, x, false);
    return ak_emit_binary(e, "real_div", rise, sine_series(e, x, true));
}

/* asin(x) = 2 atan(x / (1 + sqrt(1 - x^2))), whose argument needs no range reduction. */
static ak_value *arc_sine(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op), *below = affine(e, -1, x, 1);
    ak_value *side = ak_emit_with(e, "pow", times(e, below, ak_emit_with(e, "add", x, 1)), 0.5);
    ak_value *half =
        ak_emit_unary(e, "atan", ak_emit_binary(e, "real_div", x, ak_emit_with(e, "add", side, 1)));
    return ak_op_is(op, "asin") ? ak_emit_with(e, "mul", half, 2) : affine(e, -2, half, PI / 2);
}

static ak_value *hyperbolic(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op);
    ak_value *up = ak_emit_unary(e, "exp", x);
    ak_value *down = ak_emit_unary(e, "exp", ak_emit_with(e, "mul", x, -1));
    ak_value *cosine = ak_emit_with(e, "mul", ak_emit_binary(e, "add", up, down), 0.5);
    /* The difference of the two would cancel near 0. */
    return ak_op_is(op, "cosh") ? cosine : times(e, ak_emit_unary(e, "tanh", x), cosine);
}

static ak_value *area_tangent(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op), *above = ak_emit_log(e, ak_emit_with(e, "add", x, 1));
    return ak_emit_with(e, "mul",
                        ak_emit_binary(e, "sub", above, ak_emit_log(e, affine(e, -1, x, 1))), 0.5);
}

static ak_value *remainder_of(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op), *y = ak_new_operand(e, op, 1);
    return x ? ak_emit_binary(e, "sub", x, times(e, ak_emit_binary(e, "floor_div", x, y), y))
             : NULL;
}

/* Multiplies one half of an axis by the other until one element is left. */
static ak_value *product_by_halves(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op);
    const anekit_type *type = ak_operand_type(op, 0);
    for (int axis = 0; x && axis < type->rank; axis++) {
        int64_t extent = ak_op_reduced_axes(op) >> axis & 1U ? type->dims[axis] : 1;
        while (extent > 1) {
            extent = (extent + 1) / 2;
            ak_value *low = ak_emit_slice(e, x, axis, 0, extent);
            x = times(e, low, ak_emit_window(e, x, axis, extent, extent, 1));
        }
    }
    return x ? ak_emit_reshape(e, x, ak_result_type(op)) : NULL;
}

static ak_value *argmin_as_argmax(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op);
    if (!x)
        return NULL;
    return AK_EMIT(e, "reduce_argmax", {"x", ak_emit_with(e, "mul", x, -1)},
                   {"axis", ak_new_arg(e, op, "axis")},
                   {"keep_dims", ak_new_arg(e, op, "keep_dims")},
                   {"output_dtype", ak_new_arg(e, op, "output_dtype")});
}

/* Adds the tensor to itself at distances of 1, 2, 4 and so on. A product with a triangle would be
 * one op, but would saturate at 32768. */
static ak_value *running_sum(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *x = float_operand(z, op);
    const anekit_type *type = ak_result_type(op);
    int axis = ak_op_axis(op, type->rank);
    int64_t extent = type->dims[axis], direction = ak_op_int(op, "reverse") ? 1 : -1;
    if (x && ak_op_int(op, "exclusive"))
        x = ak_emit_window(e, x, axis, direction, extent, 0);
    for (int64_t distance = 1; x && distance < extent; distance *= 2)
        x = ak_emit_sum(e, x, ak_emit_window(e, x, axis, direction * distance, extent, 0));
    return x;
}

static ak_value *band_as_select(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_result_type(op);
    if (type->rank < 2)
        return NULL;
    int64_t rows = type->dims[type->rank - 2], columns = type->dims[type->rank - 1];
    int64_t lower = ak_op_int(op, "lower"), upper = ak_op_int(op, "upper");
    ak_tensor band;
    ak_value *keep = ak_emit_blank(e, &(anekit_type){ANEKIT_BOOL, 2, {rows, columns}}, &band);
    for (int64_t i = 0; i < (int64_t)ak_count(&band); i++) {
        int64_t below = i / columns - i % columns;
        ak_set(&band, (size_t)i, (lower < 0 || below <= lower) && (upper < 0 || -below <= upper));
    }
    ak_value *zero = ak_emit_number(e, type->dtype, 0);
    return ak_emit_select(e, keep, ak_new_operand(e, op, 0), zero);
}

#define LACKS AK_RULE_OP_UNSUPPORTED

const ak_rewrite ak_math_rewrites[] = {
    {LACKS, "silu", silu, "wrote x * sigmoid(x)", AK_ON_DOUBT},
    {LACKS, "logical_and logical_or logical_xor", logical, "computes on 0 and 1 in fp16"},
    {LACKS, "sin cos", sine, "wrote a polynomial"},
    {LACKS, "tan", tangent, "wrote a quotient of polynomials"},
    {LACKS, "asin acos", arc_sine, "built it from `atan`"},
    {LACKS, "sinh cosh", hyperbolic, "built it from `exp`"},
    {LACKS, "atanh", area_tangent, "built it from `log`"},
    {LACKS, "mod", remainder_of, "built it from `floor_div`"},
    {LACKS, "reduce_prod", product_by_halves, "multiplies halves"},
    {LACKS, "reduce_argmin", argmin_as_argmax, "takes the argmax of the negation"},
    {LACKS, "cumsum", running_sum, "adds shifted copies"},
    {LACKS, "band_part", band_as_select, "selects by a constant mask"},
    {0},
};
