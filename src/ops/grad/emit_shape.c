/* Changes of shape for gradient rules. They use no scatter and no integers, which chips lack. */
#include "ops/grad/rule.h"

static ak_value *ints(ak_grad *g, const int64_t *values, int count)
{
    return anekit_builder_ints(g->builder, values, (size_t)count);
}

ak_value *ak_g_reshape(ak_grad *g, ak_value *x, const anekit_type *shape)
{
    if (!x || ak_shape_equal(ak_g_type(x), shape))
        return x;
    if (shape->rank == 0)
        return ak_g_unary(g, "squeeze", x);
    if (ak_dims_product(shape, 0, shape->rank) == 0) {
        anekit_type empty = *shape; /* to `reshape`, a 0 means the input's own extent */
        empty.dtype = ak_g_type(x)->dtype;
        return ak_g_zeros(g, &empty);
    }
    return ANEKIT_OP(g->builder, "reshape", {"x", x}, {"shape", ints(g, shape->dims, shape->rank)});
}

anekit_type ak_g_collapsed(const anekit_type *shape, uint32_t axes)
{
    anekit_type collapsed = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1U)
            collapsed.dims[axis] = 1;
    return collapsed;
}

double ak_g_extent(const anekit_type *shape, uint32_t axes)
{
    anekit_type kept = ak_g_collapsed(shape, ~axes);
    return (double)ak_dims_product(&kept, 0, kept.rank);
}

ak_value *ak_g_reduce(ak_grad *g, const char *op, ak_value *x, uint32_t axes)
{
    int64_t list[ANEKIT_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < ak_g_type(x)->rank; axis++)
        if ((axes >> axis & 1U) && ak_g_type(x)->dims[axis] != 1)
            list[count++] = axis;
    if (count == 0)
        return x;
    ak_value *axis_list = ints(g, list, count);
    return ANEKIT_OP(g->builder, op, {"x", x}, {"axes", axis_list},
                     {"keep_dims", anekit_builder_bool(g->builder, true)});
}

static anekit_type with_rank(const anekit_type *shape, int rank)
{
    anekit_type wide = {shape->dtype, rank};
    for (int axis = 0, lead = rank - shape->rank; axis < rank; axis++)
        wide.dims[axis] = axis < lead ? 1 : shape->dims[axis - lead];
    return wide;
}

ak_value *ak_g_expand(ak_grad *g, ak_value *x, const anekit_type *shape)
{
    anekit_type from = with_rank(ak_g_type(x), shape->rank);
    x = ak_g_reshape(g, x, &from);
    if (ak_shape_equal(&from, shape))
        return x;
    int64_t reps[ANEKIT_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        reps[axis] = from.dims[axis] == 1 ? shape->dims[axis] : 1;
    return ANEKIT_OP(g->builder, "tile", {"x", x}, {"reps", ints(g, reps, shape->rank)});
}

ak_value *ak_g_sum_to(ak_grad *g, ak_value *x, const anekit_type *shape)
{
    anekit_type to = with_rank(shape, ak_g_type(x)->rank);
    uint32_t axes = 0;
    for (int axis = 0; axis < to.rank; axis++)
        axes |= (uint32_t)(to.dims[axis] == 1) << axis;
    return ak_g_reshape(g, ak_g_reduce(g, "reduce_sum", x, axes), shape);
}

void ak_g_give_along(ak_grad *g, const ak_value *vector, ak_value *term, uint32_t axes)
{
    if (ak_g_wants(g, vector))
        ak_g_give(g, vector,
                  ak_g_reshape(g, ak_g_reduce(g, "reduce_sum", term, ~axes), ak_g_type(vector)));
}

ak_value *ak_g_along(ak_grad *g, ak_value *vector, uint32_t axes)
{
    anekit_type shape = ak_g_collapsed(ak_g_type(g->dy), ~axes);
    return ak_g_reshape(g, ak_g_cast(g, vector, shape.dtype), &shape);
}

ak_value *ak_g_transpose(ak_grad *g, ak_value *x, const int64_t *order)
{
    const anekit_type *from = ak_g_type(x);
    anekit_type to = *from;
    int64_t last = -1;
    bool moves = false;
    for (int axis = 0; axis < from->rank; axis++) {
        to.dims[axis] = from->dims[order[axis]];
        if (to.dims[axis] != 1) {
            moves |= order[axis] < last;
            last = order[axis];
        }
    }
    if (!moves)
        return ak_g_reshape(g, x, &to);
    return ANEKIT_OP(g->builder, "transpose", {"x", x}, {"perm", ints(g, order, from->rank)});
}

ak_value *ak_g_swap(ak_grad *g, ak_value *x, int a, int b)
{
    int64_t order[ANEKIT_MAX_RANK];
    for (int axis = 0; axis < ANEKIT_MAX_RANK; axis++)
        order[axis] = axis;
    order[a] = b;
    order[b] = a;
    return ak_g_transpose(g, x, order);
}

ak_value *ak_g_reverse(ak_grad *g, ak_value *x, int axis)
{
    if (ak_g_type(x)->dims[axis] == 1)
        return x;
    return ANEKIT_OP(g->builder, "reverse", {"x", x}, {"axes", ANEKIT_INTS(g->builder, axis)});
}

ak_value *ak_g_concat(ak_grad *g, ak_value *const *parts, size_t count, int axis)
{
    anekit_arg *args = ak_g_alloc(g, count + 2, sizeof *args);
    if (!parts || !args)
        return NULL;
    if (count == 1)
        return parts[0];
    for (size_t i = 0; i < count; i++)
        args[i] = (anekit_arg){"values", parts[i]};
    args[count] = (anekit_arg){"axis", anekit_builder_int(g->builder, axis)};
    args[count + 1] = (anekit_arg){"interleave", anekit_builder_bool(g->builder, false)};
    return anekit_builder_op(g->builder, "concat", args, count + 2);
}

ak_value *ak_g_slice(ak_grad *g, ak_value *x, int axis, int64_t begin, int64_t count,
                     int64_t stride)
{
    anekit_type end = *ak_g_type(x);
    if (!x || count == end.dims[axis])
        return x;
    int64_t begins[ANEKIT_MAX_RANK] = {0}, strides[ANEKIT_MAX_RANK];
    begins[axis] = begin;
    ak_value *first = ints(g, begins, end.rank);
    if (stride == 1 || count == 1) {
        end.dims[axis] = count;
        return ANEKIT_OP(g->builder, "slice_by_size", {"x", x}, {"begin", first},
                         {"size", ints(g, end.dims, end.rank)});
    }
    for (int i = 0; i < end.rank; i++)
        strides[i] = i == axis ? stride : 1;
    end.dims[axis] = begin + (count - 1) * stride + 1;
    ak_value *last = ints(g, end.dims, end.rank);
    return ANEKIT_OP(g->builder, "slice_by_index", {"x", x}, {"begin", first}, {"end", last},
                     {"stride", ints(g, strides, end.rank)});
}

ak_value *ak_g_margins(ak_grad *g, ak_value *x, int axis, int64_t before, int64_t after,
                       double fill)
{
    if (!x)
        return NULL;
    int rank = ak_g_type(x)->rank;
    int64_t amounts[2 * ANEKIT_MAX_RANK] = {0};
    if (before > 0 || after > 0) {
        amounts[2 * (size_t)axis] = AK_MAX(before, 0);
        amounts[2 * (size_t)axis + 1] = AK_MAX(after, 0);
        ak_value *pad = ints(g, amounts, 2 * rank), *value = ak_g_number(g, x, fill);
        x = ANEKIT_OP(g->builder, "pad", {"x", x}, {"pad", pad}, {"constant_val", value},
                      {"mode", anekit_builder_string(g->builder, "constant")});
    }
    int64_t kept = ak_g_type(x)->dims[axis] + AK_MIN(before, 0) + AK_MIN(after, 0);
    return ak_g_slice(g, x, axis, AK_MAX(-before, 0), kept, 1);
}

/* Element i of taps[k] goes to k + i * stride. There are at most `stride` taps. */
static ak_value *interleave(ak_grad *g, ak_value *const *taps, int64_t count, int axis,
                            int64_t stride)
{
    anekit_type shape = *ak_g_type(taps[0]);
    if (stride == 1 || shape.dims[axis] == 1)
        return ak_g_concat(g, taps, (size_t)count, axis);
    ak_value **rows = ak_g_alloc(g, (size_t)count, sizeof(ak_value *));
    if (!rows || !taps[0])
        return NULL;
    for (int64_t k = 0; k < count; k++)
        rows[k] = AK_G_RESHAPE(g, taps[k], ak_dims_product(&shape, 0, axis), shape.dims[axis], 1,
                               ak_dims_product(&shape, axis + 1, shape.rank));
    ak_value *whole = ak_g_concat(g, rows, (size_t)count, 2);
    shape.dims[axis] *= stride;
    return ak_g_reshape(g, ak_g_margins(g, whole, 2, 0, stride - count, 0), &shape);
}

ak_value *ak_g_spread(ak_grad *g, ak_value *const *taps, int64_t tap_count, int axis, int64_t begin,
                      int64_t stride, int64_t size)
{
    ak_value *sum = NULL;
    if (!taps)
        return NULL;
    /* One window overlaps no other. */
    if (ak_g_type(taps[0])->dims[axis] == 1)
        stride = tap_count;
    for (int64_t k = 0; k < tap_count && ak_builder_ok(g->builder); k += stride) {
        ak_value *run = interleave(g, taps + k, AK_MIN(stride, tap_count - k), axis, stride);
        int64_t after = size - begin - k - ak_g_type(run)->dims[axis];
        sum = ak_g_accumulate(g, sum, ak_g_margins(g, run, axis, begin + k, after, 0));
    }
    return sum;
}
