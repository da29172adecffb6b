/* Gradients of norms. With y = x r, each is r (dy - y mean(dy y)): the chain rule, op by op, would
 * form mean(x^2)^-1.5, which overflows fp16 for inputs near 0.02. */
#include "ops/norm.h"
#include "ops/grad/rule.h"
#include "ops/reduce.h"

#include <math.h>

/* dy - y * weight * sum(dy y) */
static ak_value *project(ak_grad *g, ak_value *y, ak_value *dy, uint32_t axes, double weight)
{
    double share = weight * ak_g_extent(ak_g_type(y), axes);
    ak_value *mean = ak_g_reduce(g, "reduce_mean", ak_g_mul(g, dy, y), axes);
    if (fabs(share - 1) > 1e-12)
        mean = ak_g_scale(g, mean, share);
    return ak_g_sub(g, dy, ak_g_mul(g, y, mean));
}

static ak_value *inverse_root(ak_grad *g, ak_value *variance, double epsilon)
{
    return ANEKIT_OP(g->builder, "rsqrt", {"x", variance},
                     {"epsilon", ak_g_number(g, variance, epsilon)});
}

static ak_value *centered(ak_grad *g, ak_value *x, uint32_t axes)
{
    return ak_g_sub(g, x, ak_g_reduce(g, "reduce_mean", x, axes));
}

static ak_value *through_gain(ak_grad *g, const ak_norm *norm)
{
    ak_value *gamma = ak_op_arg(g->op, "gamma");
    return gamma ? ak_g_mul(g, g->dy, ak_g_along(g, gamma, norm->affine_axes)) : g->dy;
}

void ak_grad_norm(ak_grad *g)
{
    ak_norm norm;
    if (!ak_g_ok(g, ak_norm_geometry(&g->call, &norm)))
        return;
    ak_value *gamma = ak_op_arg(g->op, "gamma");
    ak_g_give_along(g, ak_op_arg(g->op, "beta"), g->dy, norm.affine_axes);
    if (!ak_g_wants(g, g->x) && !ak_g_wants(g, gamma))
        return;
    ak_value *x = norm.is_l2 ? g->x : centered(g, g->x, norm.axes);
    ak_value *spread =
        ak_g_reduce(g, norm.is_l2 ? "reduce_sum" : "reduce_mean", ak_g_mul(g, x, x), norm.axes);
    ak_value *r = inverse_root(g, spread, norm.epsilon), *y = ak_g_mul(g, x, r);
    if (ak_g_wants(g, gamma))
        ak_g_give_along(g, gamma, ak_g_mul(g, g->dy, y), norm.affine_axes);
    if (!ak_g_wants(g, g->x))
        return;
    double weight = norm.is_l2 ? 1 : 1 / ak_g_extent(ak_g_type(g->x), norm.axes);
    ak_value *dx = project(g, y, through_gain(g, &norm), norm.axes, weight);
    ak_g_give(g, g->x, ak_g_mul(g, norm.is_l2 ? dx : centered(g, dx, norm.axes), r));
}

void ak_grad_batch_norm(ak_grad *g)
{
    ak_norm norm;
    if (!ak_g_ok(g, ak_norm_geometry(&g->call, &norm)))
        return;
    uint32_t channels = norm.affine_axes;
    ak_value *mean = ak_op_arg(g->op, "mean"), *variance = ak_op_arg(g->op, "variance");
    ak_value *gamma = ak_op_arg(g->op, "gamma");
    ak_value *r = inverse_root(g, ak_g_along(g, variance, channels), norm.epsilon);
    ak_g_give_along(g, ak_op_arg(g->op, "beta"), g->dy, channels);
    ak_value *dx = NULL, *y = NULL;
    if (ak_g_wants(g, g->x) || ak_g_wants(g, mean) || ak_g_wants(g, variance))
        dx = ak_g_mul(g, through_gain(g, &norm), r);
    if (ak_g_wants(g, gamma) || ak_g_wants(g, variance))
        y = ak_g_mul(g, ak_g_sub(g, g->x, ak_g_along(g, mean, channels)), r);
    ak_g_give(g, g->x, dx);
    if (ak_g_wants(g, gamma))
        ak_g_give_along(g, gamma, ak_g_mul(g, g->dy, y), channels);
    if (ak_g_wants(g, mean))
        ak_g_give_along(g, mean, ak_g_scale(g, dx, -1), channels);
    if (ak_g_wants(g, variance))
        ak_g_give_along(g, variance, ak_g_mul(g, ak_g_mul(g, dx, y), ak_g_scale(g, r, -0.5)),
                        channels);
}

/* The first argument of the op that made `value`, if that is `name` and may be looked through. */
static ak_value *behind(const ak_grad *g, const ak_value *value, const char *name)
{
    bool matches = value && ak_op_is(value->op, name) && !ak_g_is_asked(g, value);
    return matches ? ak_op_arg(value->op, "x") : NULL;
}

static ak_value *behind_power(const ak_grad *g, const ak_value *value, double power)
{
    double number = 0;
    ak_value *base = behind(g, value, "pow");
    return base && ak_g_is_number(g, ak_op_arg(value->op, "y"), &number) && number == power ? base
                                                                                            : NULL;
}

/* Looks through one product with a number, or quotient by one, and takes it into *factor. */
static ak_value *unscaled(const ak_grad *g, ak_value *value, double *factor)
{
    double number = 1;
    ak_value *x = behind(g, value, "mul"), *dividend = behind(g, value, "real_div");
    ak_value *y = x || dividend ? ak_op_arg(value->op, "y") : NULL;
    if (x && ak_g_is_number(g, y, &number)) {
        value = x;
    } else if (x && ak_g_is_number(g, x, &number)) {
        value = y;
    } else if (dividend && ak_g_is_number(g, y, &number)) {
        value = dividend;
        number = 1 / number;
    }
    *factor *= number;
    return value;
}

static ak_value *behind_square(const ak_grad *g, const ak_value *value)
{
    ak_value *x = behind(g, value, "mul");
    if (x)
        return x == ak_op_arg(value->op, "y") ? x : NULL;
    x = behind(g, value, "square");
    return x ? x : behind_power(g, value, 2);
}

/* To keep the squares within fp16, a norm may divide x and the root of epsilon by one value, such
 * as the largest |x|. The result does not depend on that value, which this returns. */
static ak_value *guard_of(const ak_grad *g, const ak_value *x, const ak_value *epsilon)
{
    ak_value *root = behind_square(g, epsilon), *constant = behind(g, root, "real_div");
    if (!constant || ak_g_wants(g, constant) || !behind(g, x, "real_div"))
        return NULL;
    ak_value *guard = ak_op_arg(x->op, "y");
    return guard == ak_op_arg(root->op, "y") ? guard : NULL;
}

static ak_value *without_epsilon(const ak_grad *g, ak_value *value, const ak_value *x,
                                 ak_value **guard)
{
    ak_value *a = behind(g, value, "add"), *b = a ? ak_op_arg(value->op, "y") : NULL;
    if (!a)
        return value;
    if (!ak_g_wants(g, a) || !ak_g_wants(g, b))
        return ak_g_wants(g, a) ? a : b;
    *guard = guard_of(g, x, b);
    return *guard ? a : value;
}

/* Whether `value` is *weight * sum(x^2) over *axes. */
static bool is_mean_square(ak_grad *g, ak_value *value, const ak_value *x, uint32_t *axes,
                           double *weight)
{
    value = unscaled(g, value, weight);
    ak_value *root = behind(g, value, "reduce_sum_square");
    ak_value *squares = behind(g, value, "reduce_mean");
    bool is_mean = squares != NULL;
    if (!root)
        root = behind_square(g, is_mean ? squares : behind(g, value, "reduce_sum"));
    double inner = 1;
    ak_call call;
    if (!root || (root != x && unscaled(g, root, &inner) != x) ||
        !ak_g_ok(g, ak_op_call(value->op, &g->tape->arena, &call, g->builder->diags)) ||
        !ak_g_ok(g, ak_reduce_axes(&call, axes)))
        return false;
    *weight *= inner * inner / (is_mean ? ak_g_extent(ak_g_type(x), *axes) : 1);
    anekit_type kept = ak_g_collapsed(ak_g_type(x), *axes);
    return ak_shape_equal(ak_g_type(root), ak_g_type(x)) && ak_shape_equal(ak_g_type(value), &kept);
}

static bool give_if_norm(ak_grad *g, ak_value *x, ak_value *scale, bool divides)
{
    double outer = 1, weight = 1;
    uint32_t axes = 0;
    ak_value *root = unscaled(g, scale, &outer);
    ak_value *mean = behind(g, root, divides ? "sqrt" : "rsqrt");
    if (!mean)
        mean = behind_power(g, root, divides ? 0.5 : -0.5);
    ak_value *guard = NULL;
    if (!mean || !isnormal(outer) || !ak_g_wants(g, x) ||
        !is_mean_square(g, without_epsilon(g, mean, x, &guard), x, &axes, &weight))
        return false;
    anekit_type kept = ak_g_collapsed(ak_g_type(x), axes);
    ak_value *unguarded = guard ? ak_op_arg(x->op, "x") : x;
    if (!ak_shape_equal(ak_g_type(scale), &kept) ||
        !ak_shape_equal(ak_g_type(unguarded), ak_g_type(x)) ||
        (guard && !ak_shape_equal(ak_g_type(guard), &kept)))
        return false;
    weight *= divides ? outer * outer : 1 / (outer * outer);
    ak_value *dx = project(g, g->y, g->dy, axes, weight);
    dx = ak_g_binary(g, g->op->def->name, dx, scale);
    ak_g_give(g, unguarded, guard ? ak_g_div(g, dx, guard) : dx);
    return true;
}

bool ak_g_spelled_norm(ak_grad *g)
{
    ak_value *second = ak_op_arg(g->op, "y");
    bool divides = ak_op_is(g->op, "real_div");
    return give_if_norm(g, g->x, second, divides) ||
           (!divides && give_if_norm(g, second, g->x, false));
}
