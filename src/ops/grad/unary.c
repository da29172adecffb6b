/* Gradients of elementwise functions of one tensor. At a kink they follow PyTorch. */
#include "ops/elementwise.h"
#include "ops/grad/rule.h"

/* Defines a rule from an expression in g, x, y, dy and the op's settings alpha and beta. */
#define RULE(op, expression)                                                                       \
    void ak_grad_##op(ak_grad *g)                                                                  \
    {                                                                                              \
        ak_value *x = g->x, *y = g->y, *dy = g->dy;                                                \
        double alpha = 0, beta = 0;                                                                \
        (void)y, (void)dy;                                                                         \
        if (ak_g_ok(g, ak_unary_operands(&g->call, &alpha, &beta)))                                \
            ak_g_give(g, x, expression);                                                           \
    }

static ak_value *squared(ak_grad *g, ak_value *x)
{
    return ak_g_mul(g, x, x);
}

static ak_value *plus(ak_grad *g, ak_value *x, double number)
{
    return number == 0 ? x : ak_g_with(g, "add", x, number);
}

/* 1 - x^2 */
static ak_value *complement(ak_grad *g, ak_value *x)
{
    return ak_g_from(g, 1, squared(g, x));
}

/* dy where low < x < high, by these two comparisons. */
static ak_value *between(ak_grad *g, ak_value *x, const char *above, double low, const char *below,
                         double high)
{
    ak_value *dy = ak_g_where(g, ak_g_with(g, above, x, low), g->dy);
    return ak_g_where(g, ak_g_with(g, below, x, high), dy);
}

/* dy where x is positive, and `below` elsewhere. */
static ak_value *kinked(ak_grad *g, ak_value *below)
{
    return ak_g_select(g, ak_g_with(g, "greater", g->x, 0), g->dy, below);
}

/* The slope of x * sigmoid(u), given x times the slope of u. */
static ak_value *gated_slope(ak_grad *g, ak_value *u, ak_value *x_du)
{
    ak_value *s = ak_g_unary(g, "sigmoid", u);
    ak_value *rest = ak_g_mul(g, x_du, ak_g_from(g, 1, s));
    return ak_g_mul(g, s, plus(g, rest, 1));
}

static ak_value *bell(ak_grad *g, ak_value *x, double width)
{
    return ak_g_unary(g, "exp", ak_g_scale(g, squared(g, x), -width));
}

static ak_value *gelu_slope(ak_grad *g, ak_value *x, ak_gelu_mode mode)
{
    if (mode == AK_GELU_SIGMOID) {
        ak_value *u = ak_g_scale(g, x, 1.702);
        return gated_slope(g, u, u);
    }
    /* Beyond this the slope is 0 or 1 to fp32's precision, and x^3 would overflow fp16. */
    ak_value *low = ak_g_number(g, x, -6), *high = ak_g_number(g, x, 6);
    x = ANEKIT_OP(g->builder, "clip", {"x", x}, {"alpha", low}, {"beta", high});
    if (mode == AK_GELU_TANH) {
        double linear = 2 * sqrt(2 / M_PI), cubic = 0.044715 * linear;
        ak_value *xx = squared(g, x);
        ak_value *u = ak_g_mul(g, x, plus(g, ak_g_scale(g, xx, cubic), linear));
        return gated_slope(g, u, ak_g_mul(g, x, plus(g, ak_g_scale(g, xx, 3 * cubic), linear)));
    }
    ak_value *erf = ak_g_unary(g, "erf", ak_g_scale(g, x, M_SQRT1_2));
    ak_value *density = ak_g_scale(g, ak_g_mul(g, x, bell(g, x, 0.5)), 1 / sqrt(2 * M_PI));
    return ak_g_add(g, plus(g, ak_g_scale(g, erf, 0.5), 0.5), density);
}

static ak_value *arcsine(ak_grad *g)
{
    return ak_g_mul(g, g->dy, ak_g_with(g, "pow", complement(g, g->x), -0.5));
}

/* clang-format off */
RULE(abs, ak_g_mul(g, dy, ak_g_unary(g, "sign", x)))
RULE(acos, ak_g_scale(g, arcsine(g), -1))
RULE(asin, arcsine(g))
RULE(atan, ak_g_div(g, dy, plus(g, squared(g, x), 1)))
RULE(atanh, ak_g_div(g, dy, complement(g, x)))
RULE(cast, dy)
RULE(clip, between(g, x, "greater_equal", alpha, "less_equal", beta))
RULE(cos, ak_g_scale(g, ak_g_mul(g, dy, ak_g_unary(g, "sin", x)), -1))
RULE(cosh, ak_g_mul(g, dy, ak_g_unary(g, "sinh", x)))
RULE(erf, ak_g_mul(g, dy, ak_g_scale(g, bell(g, x, 1), M_2_SQRTPI)))
RULE(exp, ak_g_mul(g, dy, y))
RULE(exp2, ak_g_scale(g, ak_g_mul(g, dy, y), M_LN2))
RULE(inverse, ak_g_scale(g, ak_g_mul(g, ak_g_mul(g, dy, y), y), -1))
/* One factor at a time, since y^3 alone may overflow. */
RULE(rsqrt, ak_g_mul(g, ak_g_mul(g, ak_g_mul(g, dy, y), y), ak_g_scale(g, y, -0.5)))
RULE(sin, ak_g_mul(g, dy, ak_g_unary(g, "cos", x)))
RULE(sinh, ak_g_mul(g, dy, ak_g_unary(g, "cosh", x)))
RULE(sqrt, ak_g_div(g, dy, ak_g_scale(g, y, 2)))
RULE(square, ak_g_scale(g, ak_g_mul(g, dy, x), 2))
RULE(tan, ak_g_mul(g, dy, plus(g, squared(g, y), 1)))
RULE(tanh, ak_g_mul(g, dy, complement(g, y)))
RULE(threshold, ak_g_where(g, ak_g_with(g, "greater_equal", x, alpha), dy))

RULE(clamped_relu, ak_g_where(g, ak_g_with(g, "less", y, beta), kinked(g, ak_g_scale(g, dy, alpha))))
RULE(elu, kinked(g, ak_g_mul(g, dy, plus(g, y, alpha))))
RULE(gelu, ak_g_mul(g, dy, gelu_slope(g, x, (ak_gelu_mode)alpha)))
RULE(leaky_relu, kinked(g, ak_g_scale(g, dy, alpha)))
RULE(linear_activation, ak_g_scale(g, dy, alpha))
RULE(relu, ak_g_where(g, ak_g_with(g, "greater", y, 0), dy))
RULE(relu6, between(g, y, "greater", 0, "less", 6))
RULE(scaled_tanh, ak_g_mul(g, ak_g_scale(g, dy, alpha * beta), complement(g, ak_g_unary(g, "tanh", ak_g_scale(g, x, beta)))))
RULE(sigmoid, ak_g_mul(g, dy, ak_g_mul(g, y, ak_g_from(g, 1, y))))
RULE(sigmoid_hard, ak_g_scale(g, between(g, y, "greater", 0, "less", 1), alpha))
RULE(silu, ak_g_mul(g, dy, gated_slope(g, x, x)))
RULE(softplus, ak_g_mul(g, dy, ak_g_unary(g, "sigmoid", x)))
RULE(softsign, ak_g_div(g, dy, squared(g, plus(g, ak_g_unary(g, "abs", x), 1))))
RULE(thresholded_relu, ak_g_where(g, ak_g_with(g, "greater_equal", x, alpha), dy))
/* clang-format on */

void ak_grad_zero(ak_grad *g)
{
    (void)g;
}

void ak_grad_prelu(ak_grad *g)
{
    const uint32_t channels = 1U << 1;
    ak_value *alpha = ak_op_arg(g->op, "alpha");
    if (ak_g_wants(g, g->x))
        ak_g_give(g, g->x, kinked(g, ak_g_mul(g, g->dy, ak_g_along(g, alpha, channels))));
    if (ak_g_wants(g, alpha))
        ak_g_give_along(g, alpha, ak_g_mul(g, g->dy, ak_g_with(g, "minimum", g->x, 0)), channels);
}

static int softmax_axis(const ak_op *op)
{
    int64_t axis = ak_op_int(op, "axis");
    return (int)(axis < 0 ? axis + ak_g_type(op->results[0])->rank : axis);
}

ak_value *ak_g_softmax(ak_grad *g, ak_value *y, ak_value *dy, int axis)
{
    ak_value *mean = ak_g_reduce(g, "reduce_sum", ak_g_mul(g, dy, y), 1U << axis);
    return ak_g_mul(g, y, ak_g_sub(g, dy, mean));
}

void ak_grad_softmax(ak_grad *g)
{
    ak_g_give(g, g->x, ak_g_softmax(g, g->y, g->dy, softmax_axis(g->op)));
}

void ak_grad_log(ak_grad *g)
{
    const double negligible = 1e-30;
    double epsilon = 0, unused = 0;
    if (!ak_g_ok(g, ak_unary_operands(&g->call, &epsilon, &unused)))
        return;
    const ak_op *source = g->x->op;
    if (!ak_op_is(source, "softmax") || ak_g_is_asked(g, g->x) || fabs(epsilon) > negligible) {
        ak_g_give(g, g->x, ak_g_div(g, g->dy, plus(g, g->x, epsilon)));
        return;
    }
    /* Taken together, the two never divide by a probability that has underflowed. */
    ak_value *sum = ak_g_reduce(g, "reduce_sum", g->dy, 1U << softmax_axis(source));
    ak_g_give(g, ak_op_arg(source, "x"), ak_g_sub(g, g->dy, ak_g_mul(g, g->x, sum)));
}
