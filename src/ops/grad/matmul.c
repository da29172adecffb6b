/* Gradients of matrix products and attention. Transposes are matmul's flags, never ops. */
#include "ops/matmul.h"
#include "ops/grad/rule.h"

#include <math.h>

ak_value *ak_g_matmul(ak_grad *g, ak_g_factor left, ak_g_factor right)
{
    ak_builder *b = g->builder;
    anekit_dtype dtype = ak_g_type(g->dy)->dtype;
    ak_value *x = ak_g_cast(g, left.value, dtype), *y = ak_g_cast(g, right.value, dtype);
    ak_value *transpose_x = anekit_builder_bool(b, left.is_transposed);
    return ANEKIT_OP(b, "matmul", {"x", x}, {"y", y}, {"transpose_x", transpose_x},
                     {"transpose_y", anekit_builder_bool(b, right.is_transposed)});
}

static ak_g_factor flipped(ak_g_factor factor)
{
    return (ak_g_factor){factor.value, !factor.is_transposed};
}

static int64_t batch_count(const anekit_type *type)
{
    return ak_dims_product(type, 0, AK_MAX(type->rank - 2, 0));
}

static ak_value *as_rows(ak_grad *g, ak_value *x)
{
    const anekit_type *type = ak_g_type(x);
    if (!x || type->rank == 0)
        return x;
    return AK_G_RESHAPE(g, x, ak_dims_product(type, 0, type->rank - 1), type->dims[type->rank - 1]);
}

/* The gradient of an operand that is stored as `matrix`, where that of the operand as it is
 * multiplied is left times right. */
static ak_value *operand_gradient(ak_grad *g, ak_g_factor matrix, ak_g_factor left,
                                  ak_g_factor right)
{
    const anekit_type *shape = ak_g_type(matrix.value);
    /* One weight for a whole batch: the product itself sums over that. */
    if (batch_count(shape) == 1 && batch_count(ak_g_type(left.value)) > 1 && left.is_transposed &&
        !right.is_transposed) {
        left.value = as_rows(g, left.value);
        right.value = as_rows(g, right.value);
    }
    ak_value *product = matrix.is_transposed ? ak_g_matmul(g, flipped(right), flipped(left))
                                             : ak_g_matmul(g, left, right);
    return batch_count(ak_g_type(product)) == batch_count(shape) ? ak_g_reshape(g, product, shape)
                                                                 : ak_g_sum_to(g, product, shape);
}

/* For the product a b, whose factors have rank 2 or more. */
static ak_value *left_gradient(ak_grad *g, ak_g_factor a, ak_g_factor b, ak_value *dy)
{
    return operand_gradient(g, a, (ak_g_factor){dy}, flipped(b));
}

static ak_value *right_gradient(ak_grad *g, ak_g_factor a, ak_g_factor b, ak_value *dy)
{
    return operand_gradient(g, b, flipped(a), (ak_g_factor){dy});
}

/* Takes a `transpose` of the last two axes into the flag. */
static ak_g_factor untransposed(const ak_grad *g, ak_value *value, bool is_transposed)
{
    ak_g_factor factor = {value, is_transposed};
    int rank = ak_g_type(value)->rank;
    if (rank < 2 || !ak_op_is(value->op, "transpose") || ak_g_is_asked(g, value))
        return factor;
    const ak_tensor *order = &ak_op_arg(value->op, "perm")->tensor;
    for (int axis = 0; axis < rank; axis++) {
        int expected = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        if ((ak_get_int(order, (size_t)axis) + rank) % rank != expected)
            return factor;
    }
    return (ak_g_factor){ak_op_arg(value->op, "x"), !is_transposed};
}

static void give_to_factors(ak_grad *g, ak_g_factor a, ak_g_factor b)
{
    const ak_value *x = a.value, *y = b.value;
    ak_value *dy = g->dy;
    anekit_type shape = *ak_g_type(dy);
    /* A vector is one row on the left, and one column on the right. */
    if (ak_g_type(y)->rank == 1) {
        b = (ak_g_factor){AK_G_RESHAPE(g, b.value, ak_g_type(y)->dims[0], 1)};
        shape.dims[shape.rank++] = 1;
    }
    if (ak_g_type(x)->rank == 1) {
        a = (ak_g_factor){AK_G_RESHAPE(g, a.value, 1, ak_g_type(x)->dims[0])};
        shape.dims[shape.rank] = shape.dims[shape.rank - 1];
        shape.dims[shape.rank++ - 1] = 1;
    }
    dy = ak_g_reshape(g, dy, &shape);
    if (ak_g_wants(g, x))
        ak_g_give(g, x, ak_g_reshape(g, left_gradient(g, a, b, dy), ak_g_type(x)));
    if (ak_g_wants(g, y))
        ak_g_give(g, y, ak_g_reshape(g, right_gradient(g, a, b, dy), ak_g_type(y)));
}

void ak_grad_matmul(ak_grad *g)
{
    give_to_factors(
        g, untransposed(g, g->x, ak_call_bool(&g->call, AK_MATMUL_TRANSPOSE_X)),
        untransposed(g, ak_op_arg(g->op, "y"), ak_call_bool(&g->call, AK_MATMUL_TRANSPOSE_Y)));
}

void ak_grad_linear(ak_grad *g)
{
    give_to_factors(g, (ak_g_factor){g->x}, (ak_g_factor){ak_op_arg(g->op, "weight"), true});
    uint32_t last_axis = (1U << ak_g_type(g->y)->rank) / 2;
    ak_g_give_along(g, ak_op_arg(g->op, "bias"), g->dy, last_axis);
}

/* Each of MIL's equations is a matmul, with the rows and the last batch axis swapped throughout. */
void ak_grad_einsum(ak_grad *g)
{
    const ak_value *x = g->x;
    ak_value *y = g->op->args[AK_EINSUM_VALUES].values[1];
    int rows = ak_g_type(x)->rank - 3;
    ak_g_factor a = {ak_g_swap(g, g->x, rows, rows + 1)}, b = {ak_g_swap(g, y, rows, rows + 1)};
    ak_value *dy = ak_g_swap(g, g->dy, rows, rows + 1);
    if (ak_g_wants(g, x))
        ak_g_give(g, x, ak_g_swap(g, left_gradient(g, a, b, dy), rows, rows + 1));
    if (ak_g_wants(g, y))
        ak_g_give(g, y, ak_g_swap(g, right_gradient(g, a, b, dy), rows, rows + 1));
}

/* The op keeps no probabilities, so they are computed again. */
static ak_value *probabilities(ak_grad *g, ak_value *key, ak_value *mask, double scale)
{
    ak_builder *b = g->builder;
    ak_value *query = ak_g_scale(g, g->x, scale), *no = anekit_builder_bool(b, false);
    ak_value *scores = ANEKIT_OP(b, "matmul", {"x", query}, {"y", key}, {"transpose_x", no},
                                 {"transpose_y", anekit_builder_bool(b, true)});
    if (mask && ak_g_type(mask)->dtype == ANEKIT_BOOL)
        scores = ak_g_select(g, mask, scores, ak_g_number(g, scores, -INFINITY));
    else if (mask)
        scores = ak_g_add(g, scores, ak_g_cast(g, mask, ak_g_type(scores)->dtype));
    return ANEKIT_OP(b, "softmax", {"x", scores}, {"axis", anekit_builder_int(b, -1)});
}

void ak_grad_attention(ak_grad *g)
{
    int last = ak_g_type(g->x)->rank - 1;
    double scale = 1 / sqrt((double)ak_g_type(g->x)->dims[last]);
    ak_value *mask = ak_op_arg(g->op, "attn_mask");
    ak_g_factor q = {g->x}, k = {ak_op_arg(g->op, "key"), true}, v = {ak_op_arg(g->op, "value")};
    ak_g_factor p = {probabilities(g, k.value, mask, scale)};
    if (ak_g_wants(g, v.value))
        ak_g_give(g, v.value, right_gradient(g, p, v, g->dy));
    if (!ak_g_wants(g, q.value) && !ak_g_wants(g, k.value) && !ak_g_wants(g, mask))
        return;
    ak_value *ds = ak_g_softmax(g, p.value, left_gradient(g, p, v, g->dy), last);
    if (ak_g_wants(g, mask))
        ak_g_give(g, mask, ak_g_sum_to(g, ds, ak_g_type(mask)));
    if (ak_g_wants(g, q.value))
        ak_g_give(g, q.value, ak_g_scale(g, left_gradient(g, q, k, ds), scale));
    if (ak_g_wants(g, k.value))
        ak_g_give(g, k.value, ak_g_scale(g, right_gradient(g, q, k, ds), scale));
}
