/* Gradients of elementwise functions of tensors that broadcast. */
#include "ops/grad/rule.h"

/* Gives an operand a term of the result's shape. The term is emitted only if it is wanted. */
#define GIVE(operand, term)                                                                        \
    do {                                                                                           \
        if (ak_g_wants(g, operand))                                                                \
            ak_g_give(g, operand, ak_g_sum_to(g, term, ak_g_type(operand)));                       \
    } while (0)

static ak_value *second(const ak_grad *g)
{
    return ak_op_arg(g->op, "y");
}

void ak_grad_add(ak_grad *g)
{
    GIVE(g->x, g->dy);
    GIVE(second(g), g->dy);
}

void ak_grad_sub(ak_grad *g)
{
    ak_value *b = second(g);
    GIVE(g->x, g->dy);
    if (ak_g_wants(g, b))
        ak_g_give(g, b, ak_g_scale(g, ak_g_sum_to(g, g->dy, ak_g_type(b)), -1));
}

void ak_grad_mul(ak_grad *g)
{
    ak_value *a = g->x, *b = second(g);
    if (a == b) {
        GIVE(a, ak_g_scale(g, ak_g_mul(g, g->dy, a), 2));
    } else if (!ak_g_spelled_norm(g)) {
        GIVE(a, ak_g_mul(g, g->dy, b));
        GIVE(b, ak_g_mul(g, g->dy, a));
    }
}

void ak_grad_real_div(ak_grad *g)
{
    if (ak_g_spelled_norm(g))
        return;
    ak_value *quotient = ak_g_div(g, g->dy, second(g));
    GIVE(g->x, quotient);
    GIVE(second(g), ak_g_scale(g, ak_g_mul(g, quotient, g->y), -1));
}

void ak_grad_mod(ak_grad *g)
{
    ak_value *b = second(g);
    GIVE(g->x, g->dy);
    GIVE(b, ak_g_scale(g, ak_g_mul(g, g->dy, ak_g_binary(g, "floor_div", g->x, b)), -1));
}

static ak_value *by_base(ak_grad *g, ak_value *base, ak_value *exponent)
{
    double power = 0;
    if (!ak_g_is_number(g, exponent, &power)) {
        ak_value *lower = ak_g_binary(g, "pow", base, ak_g_with(g, "sub", exponent, 1));
        ak_value *term = ak_g_mul(g, g->dy, ak_g_mul(g, exponent, lower));
        return ak_g_where(g, ak_g_with(g, "not_equal", exponent, 0), term);
    }
    if (power == 0 || power == 1)
        return ak_g_scale(g, g->dy, power);
    /* x^(p - 1) may overflow where the whole does not. */
    if (power < 0)
        return ak_g_div(g, ak_g_scale(g, ak_g_mul(g, g->dy, g->y), power), base);
    ak_value *lower = power == 2 ? base : ak_g_with(g, "pow", base, power - 1);
    if (power == 3)
        lower = ak_g_mul(g, base, base);
    return ak_g_scale(g, ak_g_mul(g, g->dy, lower), power);
}

static ak_value *by_exponent(ak_grad *g, ak_value *base)
{
    ak_value *log = ANEKIT_OP(g->builder, "log", {"x", base}, {"epsilon", ak_g_number(g, base, 0)});
    log = ak_g_where(g, ak_g_with(g, "not_equal", base, 0), log);
    return ak_g_mul(g, ak_g_mul(g, g->dy, g->y), log);
}

void ak_grad_pow(ak_grad *g)
{
    GIVE(g->x, by_base(g, g->x, second(g)));
    GIVE(second(g), by_exponent(g, g->x));
}

/* Operands that tie get half each. */
static ak_value *winner_share(ak_grad *g, const char *beats, ak_value *operand, ak_value *rival)
{
    ak_value *tied = ak_g_binary(g, "equal", operand, rival);
    ak_value *half = ak_g_where(g, tied, ak_g_scale(g, g->dy, 0.5));
    return ak_g_select(g, ak_g_binary(g, beats, operand, rival), g->dy, half);
}

static void give_to_winner(ak_grad *g, const char *beats)
{
    GIVE(g->x, winner_share(g, beats, g->x, second(g)));
    GIVE(second(g), winner_share(g, beats, second(g), g->x));
}

void ak_grad_maximum(ak_grad *g)
{
    give_to_winner(g, "greater");
}

void ak_grad_minimum(ak_grad *g)
{
    give_to_winner(g, "less");
}

void ak_grad_select(ak_grad *g)
{
    ak_value *cond = g->x;
    GIVE(ak_op_arg(g->op, "a"), ak_g_where(g, cond, g->dy));
    GIVE(ak_op_arg(g->op, "b"), ak_g_select(g, cond, ak_g_number(g, g->dy, 0), g->dy));
}
