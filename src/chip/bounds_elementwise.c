/* Bounds of the ops that work element by element, from their own scalar functions. */
#include "chip/bounds.h"

#include <math.h>

/* Stands for an open end. A result that moves when an end moves out to here is open too. */
#define FAR 1e100
#define GELU_LEAST (-0.171)
#define SILU_TURN (-1.2784645)
#define PI 3.14159265358979323846

typedef double scalar_fn(double x, double y, double z);

typedef struct span {
    double least, greatest;
} span;

static const span empty = {INFINITY, -INFINITY};
static const span everything = {-INFINITY, INFINITY};

static span span_of(const ak_bound *bound, bool far)
{
    const ak_range *range = &bound->range;
    return (span){far && range->open_below ? fmin(range->least, -FAR) : range->least,
                  far && range->open_above ? fmax(range->greatest, FAR) : range->greatest};
}

/* NaNs are left out. */
static span include(span into, double value)
{
    return (span){fmin(into.least, value), fmax(into.greatest, value)};
}

static bool moved(double near, double far)
{
    return near != far && !(fabs(far - near) <= 1e-3 * (fabs(near) + 1));
}

static ak_bound with_ends(ak_bound bound, span near, span far)
{
    if (near.least > near.greatest)
        near = far = everything;
    bound.range.least = near.least;
    bound.range.greatest = near.greatest;
    bound.range.open_below = moved(near.least, far.least);
    bound.range.open_above = moved(near.greatest, far.greatest);
    return bound;
}

/* Every unary op but the periodic ones is extreme at an end, or beside one of these points. */
static span unary_span(scalar_fn *scalar, span x, double y, double z)
{
    const double turns[] = {0, 1, -1, SILU_TURN, y, -y};
    span out = include(include(empty, scalar(x.least, y, z)), scalar(x.greatest, y, z));
    for (size_t i = 0; i < AK_COUNT(turns); i++) {
        for (int side = -1; side <= 1; side++) {
            double at = side ? nextafter(turns[i], side * FAR) : turns[i];
            if (at >= x.least && at <= x.greatest)
                out = include(out, scalar(at, y, z));
        }
    }
    return out;
}

static ak_bound apply_unary(scalar_fn *scalar, ak_bound x, double y, double z)
{
    return with_ends(x, unary_span(scalar, span_of(&x, false), y, z),
                     unary_span(scalar, span_of(&x, true), y, z));
}

/* The corners, and where either operand crosses 0. */
static span corner_span(scalar_fn *scalar, span a, span b)
{
    const double xs[] = {a.least, a.greatest, fmin(fmax(0, a.least), a.greatest)};
    const double ys[] = {b.least, b.greatest, fmin(fmax(0, b.least), b.greatest)};
    span out = empty;
    for (size_t i = 0; i < AK_COUNT(xs) * AK_COUNT(ys); i++)
        out = include(out, scalar(xs[i / AK_COUNT(ys)], ys[i % AK_COUNT(ys)], 0));
    return out;
}

ak_bound ak_bound_corners(scalar_fn *scalar, ak_bound a, ak_bound b)
{
    ak_bound out = ak_bound_hull(a, b);
    out.range.is_uniform = a.range.is_uniform && b.range.is_uniform;
    /* The two extremes must be free to meet in one element. */
    if ((a.inputs & b.inputs) || !(a.range.is_uniform || b.range.is_uniform))
        out = ak_bound_loosen(out);
    return with_ends(out, corner_span(scalar, span_of(&a, false), span_of(&b, false)),
                     corner_span(scalar, span_of(&a, true), span_of(&b, true)));
}

static double add(double x, double y, double z)
{
    (void)z;
    return x + y;
}

static double multiply(double x, double y, double z)
{
    (void)z;
    return x * y;
}

static double magnitude_to(double x, double power, double z)
{
    (void)z;
    return pow(fabs(x), power);
}

/* Not GELU itself, but as extreme. */
static double gelu_envelope(double x, double y, double z)
{
    (void)y, (void)z;
    return x < 0 ? GELU_LEAST : x * 0.5 * (1 + erf(x / sqrt(2)));
}

ak_bound ak_bound_sum(ak_bound a, ak_bound b)
{
    return ak_bound_corners(add, a, b);
}

ak_bound ak_bound_product(ak_bound a, ak_bound b)
{
    return ak_bound_corners(multiply, a, b);
}

ak_bound ak_bound_abs(ak_bound bound)
{
    return apply_unary(magnitude_to, bound, 1, 0);
}

ak_bound ak_bound_square(ak_bound bound)
{
    return apply_unary(magnitude_to, bound, 2, 0);
}

static double number_param(const ak_op *op, size_t param)
{
    if (param >= ak_param_count(op->def) || !(op->def->params[param].dtypes & AK_NUMBERS))
        return 0;
    return ak_op_float(op, op->def->params[param].name);
}

static ak_bound bound_unary(const ak_op *op, ak_bound x)
{
    if (ak_op_among(op, "sin cos tan") && ak_range_magnitude(&x.range) >= PI / 2) {
        span ends = ak_op_is(op, "tan") ? everything : (span){-1, 1};
        bool is_whole_turn = x.range.greatest - x.range.least >= 2 * PI;
        return with_ends(is_whole_turn ? x : ak_bound_loosen(x), ends, ends);
    }
    return apply_unary(op->def->scalar, x, number_param(op, 1), number_param(op, 2));
}

/* Whether `top` is a maximum that was taken over `value`. */
static bool dominates(const ak_value *top, const ak_value *value, int depth)
{
    top = ak_value_source(top);
    if (top == value)
        return true;
    if (depth == 0 || !ak_op_among(top->op, "reduce_max reduce_log_sum_exp maximum relu abs tile"))
        return false;
    return dominates(ak_operand(top->op, 0), value, depth - 1) ||
           (ak_op_is(top->op, "maximum") && dominates(ak_operand(top->op, 1), value, depth - 1));
}

static ak_bound bound_binary(ak_ranges *ranges, const ak_op *op)
{
    const ak_value *x = ak_operand(op, 0), *y = ak_operand(op, 1);
    ak_bound a = ak_bound_of(ranges, x), b = ak_bound_of(ranges, y);
    ak_bound unknown = ak_bound_unknown(op->results[0]->tensor.type.dtype);
    if (op->results[0]->tensor.type.dtype == ANEKIT_BOOL)
        return with_ends(ak_bound_corners(add, a, b), (span){0, 1}, (span){0, 1});
    if (ak_match_square(op))
        return ak_bound_square(a);
    if (ak_op_is(op, "sub") && x == y)
        return ak_bound_between(0, 0);
    if (ak_op_is(op, "add") && x == y)
        return apply_unary(multiply, a, 2, 0);
    if (ak_op_is(op, "mod")) {
        ak_bound size = ak_bound_loosen(ak_bound_abs(b));
        return ak_bound_product(size, ak_bound_between(-1, 1));
    }
    if (ak_op_among(op, "real_div floor_div") && b.range.least <= 0 && b.range.greatest >= 0)
        return unknown;
    if (ak_op_is(op, "pow") && a.range.least < 0 &&
        (b.range.least != b.range.greatest ||
         (b.range.least < 0 && b.range.least == trunc(b.range.least))))
        return unknown;

    ak_bound out = ak_bound_corners(op->def->scalar, a, b);
    size_t count = ak_count(&op->results[0]->tensor);
    if ((a.inputs && ak_count(&x->tensor) != count) || (b.inputs && ak_count(&y->tensor) != count))
        out.range.is_uniform = false; /* broadcast elements move together */
    if (ak_op_is(op, "sub") && dominates(y, ak_value_source(x), 4)) {
        out.range.greatest = fmin(out.range.greatest, 0);
        out.range.open_above = false;
    }
    return out;
}

static ak_bound bound_cast(ak_bound x, const ak_value *result)
{
    ak_range limit = ak_bound_unknown(result->tensor.type.dtype).range;
    if (result->tensor.type.dtype == ANEKIT_BOOL)
        return with_ends(x, (span){0, 1}, (span){0, 1});
    if (!ak_value_is_float(result)) {
        x.range.least = trunc(x.range.least);
        x.range.greatest = trunc(x.range.greatest);
        x.range.infinity = NULL;
    } else if (!x.range.open_below && x.range.least < 2 * limit.least && !x.range.infinity &&
               x.range.certainty == AK_RANGE_ATTAINED) {
        /* A mask's fill that fp32 holds, and that overflows here. */
        x.range.least = -INFINITY;
        x.range.infinity = result;
    }
    return x;
}

bool ak_bound_elementwise(ak_ranges *ranges, const ak_op *op, ak_bound *out)
{
    bool is_unary = op->def->op_class == AK_CLASS_UNARY;
    if (op->def->op_class == AK_CLASS_BINARY) {
        *out = bound_binary(ranges, op);
        return true;
    }
    if (!is_unary && !ak_op_among(op, "cast gelu prelu"))
        return false;
    ak_bound x = ak_bound_of(ranges, ak_operand(op, 0));
    if (ak_op_is(op, "cast"))
        *out = bound_cast(x, op->results[0]);
    else if (ak_op_is(op, "gelu"))
        *out = apply_unary(gelu_envelope, x, 0, 0);
    else if (ak_op_is(op, "prelu"))
        *out = ak_bound_loosen(
            ak_bound_hull(x, ak_bound_product(x, ak_bound_of(ranges, ak_operand(op, 1)))));
    else
        *out = bound_unary(op, x);
    return true;
}
