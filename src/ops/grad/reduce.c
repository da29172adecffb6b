/* Gradients of reductions. */
#include "ops/reduce.h"
#include "ops/grad/rule.h"

/* A reduction's result and its gradient, with the reduced axes kept so that they broadcast. */
typedef struct reduced {
    uint32_t axes;
    ak_value *y, *dy;
} reduced;

static reduced reduced_of(ak_grad *g, bool needs_y)
{
    reduced r = {0};
    ak_g_ok(g, ak_reduce_axes(&g->call, &r.axes));
    anekit_type shape = ak_g_collapsed(ak_g_type(g->x), r.axes);
    r.dy = ak_g_reshape(g, g->dy, &shape);
    r.y = needs_y ? ak_g_reshape(g, g->y, &shape) : NULL;
    return r;
}

void ak_grad_reduce_sum(ak_grad *g)
{
    ak_g_give(g, g->x, reduced_of(g, false).dy);
}

void ak_grad_reduce_mean(ak_grad *g)
{
    reduced r = reduced_of(g, false);
    ak_g_give(g, g->x, ak_g_scale(g, r.dy, 1 / ak_g_extent(ak_g_type(g->x), r.axes)));
}

void ak_grad_reduce_sum_square(ak_grad *g)
{
    ak_g_give(g, g->x, ak_g_mul(g, g->x, ak_g_scale(g, reduced_of(g, false).dy, 2)));
}

void ak_grad_reduce_l1_norm(ak_grad *g)
{
    ak_value *dy = reduced_of(g, false).dy;
    ak_g_give(g, g->x, ak_g_mul(g, ak_g_unary(g, "sign", g->x), dy));
}

void ak_grad_reduce_l2_norm(ak_grad *g)
{
    reduced r = reduced_of(g, true);
    ak_value *factor = ak_g_div(g, r.dy, r.y);
    factor = ak_g_where(g, ak_g_with(g, "greater", r.y, 0), factor);
    ak_g_give(g, g->x, ak_g_mul(g, g->x, factor));
}

void ak_grad_reduce_log_sum(ak_grad *g)
{
    reduced r = reduced_of(g, false);
    ak_g_give(g, g->x, ak_g_div(g, r.dy, ak_g_reduce(g, "reduce_sum", g->x, r.axes)));
}

void ak_grad_reduce_log_sum_exp(ak_grad *g)
{
    reduced r = reduced_of(g, false);
    ak_value *shares;
    /* A softmax does not carry the rounding error of a large y. */
    if (__builtin_popcount(r.axes) == 1)
        shares = ANEKIT_OP(g->builder, "softmax", {"x", g->x},
                           {"axis", anekit_builder_int(g->builder, __builtin_ctz(r.axes))});
    else
        shares = ak_g_unary(g, "exp", ak_g_sub(g, g->x, ak_g_reshape(g, g->y, ak_g_type(r.dy))));
    ak_g_give(g, g->x, ak_g_mul(g, shares, r.dy));
}

/* Elements that tie share alike. */
void ak_grad_reduce_extreme(ak_grad *g)
{
    reduced r = reduced_of(g, true);
    ak_value *hits = ak_g_cast(g, ak_g_binary(g, "equal", g->x, r.y), ak_g_type(g->x)->dtype);
    ak_value *share = ak_g_div(g, r.dy, ak_g_reduce(g, "reduce_sum", hits, r.axes));
    ak_g_give(g, g->x, ak_g_mul(g, hits, share));
}

/* The product of the others, which is not 0 only where none of the others is. */
void ak_grad_reduce_prod(ak_grad *g)
{
    reduced r = reduced_of(g, false);
    ak_value *zeros = ak_g_cast(g, ak_g_with(g, "equal", g->x, 0), ak_g_type(g->x)->dtype);
    ak_value *safe = ak_g_add(g, g->x, zeros);
    ak_value *others = ak_g_div(g, ak_g_reduce(g, "reduce_prod", safe, r.axes), safe);
    ak_value *alone = ak_g_binary(g, "equal", ak_g_reduce(g, "reduce_sum", zeros, r.axes), zeros);
    ak_g_give(g, g->x, ak_g_where(g, alone, ak_g_mul(g, others, r.dy)));
}

void ak_grad_cumsum(ak_grad *g)
{
    ak_value *reverse = anekit_builder_bool(g->builder, !ak_op_int(g->op, "reverse"));
    ak_g_give(g, g->x, AK_G_LIKE(g, "cumsum", {"x", g->dy}, {"reverse", reverse}));
}
