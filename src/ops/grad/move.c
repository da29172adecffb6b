/* Gradients of the ops that rearrange, repeat, join or cut a tensor. */
#include "ops/concat.h"
#include "ops/grad/rule.h"
#include "ops/pad.h"
#include "ops/slice.h"
#include "ops/transpose.h"

void ak_grad_view(ak_grad *g)
{
    if (ak_g_wants(g, g->x))
        ak_g_give(g, g->x, ak_g_reshape(g, g->dy, ak_g_type(g->x)));
}

/* For an op that is its own transpose. */
void ak_grad_same_op(ak_grad *g)
{
    ak_g_give(g, g->x, AK_G_LIKE(g, g->op->def->name, {"x", g->dy}));
}

void ak_grad_transpose(ak_grad *g)
{
    int order[ANEKIT_MAX_RANK];
    int64_t inverse[ANEKIT_MAX_RANK] = {0};
    if (!ak_g_ok(g, ak_transpose_order(&g->call, order)))
        return;
    for (int axis = 0; axis < ak_g_type(g->x)->rank; axis++)
        inverse[order[axis]] = axis;
    ak_g_give(g, g->x, ak_g_transpose(g, g->dy, inverse));
}

/* A shuffle walks x through a view whose strides are those of a dense tensor, permuted. */
void ak_grad_shuffle(ak_grad *g)
{
    ak_rearrangement walk;
    if (!ak_g_ok(g, ak_rearrangement_resolve(&g->call, &walk)))
        return;
    int64_t order[ANEKIT_MAX_RANK] = {0};
    for (int axis = 0; axis < walk.shape.rank; axis++) {
        int place = 0;
        for (int other = 0; other < walk.shape.rank; other++) {
            int64_t excess = walk.view.strides[other] - walk.view.strides[axis];
            place += excess > 0 || (excess == 0 && other < axis);
        }
        order[place] = axis;
    }
    ak_value *dx = ak_g_transpose(g, ak_g_reshape(g, g->dy, &walk.shape), order);
    ak_g_give(g, g->x, ak_g_reshape(g, dx, ak_g_type(g->x)));
}

void ak_grad_concat(ak_grad *g)
{
    int axis = 0;
    if (!ak_g_ok(g, ak_concat_axis(&g->call, &axis)))
        return;
    const ak_arg *parts = &g->op->args[0];
    bool stacks = ak_op_is(g->op, "stack"), interleaves = !stacks && ak_op_int(g->op, "interleave");
    int64_t begin = 0, stride = interleaves ? (int64_t)parts->count : 1;
    for (size_t i = 0; i < parts->count; i++) {
        const ak_value *part = parts->values[i];
        int64_t size = stacks ? 1 : ak_g_type(part)->dims[axis];
        if (ak_g_wants(g, part))
            ak_g_give(
                g, part,
                ak_g_reshape(g, ak_g_slice(g, g->dy, axis, begin, size, stride), ak_g_type(part)));
        begin += interleaves ? 1 : size;
    }
}

void ak_grad_split(ak_grad *g)
{
    int axis = 0;
    if (!ak_g_ok(g, ak_concat_axis(&g->call, &axis)))
        return;
    int64_t begin = 0;
    for (size_t i = 0; i < g->op->result_count; i++) {
        ak_g_give_piece(g, g->x, ak_g_take(g, g->op->results[i]), axis, begin);
        begin += ak_g_type(g->op->results[i])->dims[axis];
    }
}

void ak_grad_slice(ak_grad *g)
{
    ak_slice slice;
    if (!ak_g_ok(g, ak_slice_resolve(&g->call, &slice)))
        return;
    if (!slice.is_known) {
        ak_g_refuse(g, "has bounds that are not constant");
        return;
    }
    const anekit_type *whole = ak_g_type(g->x);
    ak_value *dx = ak_g_reshape(g, g->dy, &slice.extent);
    int piece_axis = -1;
    int64_t piece_begin = 0;
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t count = slice.extent.dims[axis];
        int64_t begin = slice.begin[axis], stride = slice.stride[axis];
        if (stride < 0) {
            dx = ak_g_reverse(g, dx, axis);
            begin += (count - 1) * stride;
            stride = -stride;
        }
        if (piece_axis < 0 && stride == 1 && count < whole->dims[axis]) {
            piece_axis = axis;
            piece_begin = begin;
        } else {
            dx = ak_g_spread(g, &dx, 1, axis, begin, stride, whole->dims[axis]);
        }
    }
    if (piece_axis < 0)
        ak_g_give(g, g->x, dx);
    else
        ak_g_give_piece(g, g->x, dx, piece_axis, piece_begin);
}

void ak_grad_slice_update(ak_grad *g)
{
    ak_value *update = ak_op_arg(g->op, "update");
    if (ak_g_wants(g, g->x))
        ak_g_give(g, g->x,
                  AK_G_LIKE(g, "slice_update", {"x", g->dy},
                            {"update", ak_g_zeros(g, ak_g_type(update))}));
    if (ak_g_wants(g, update))
        ak_g_give(g, update, AK_G_LIKE(g, "slice_by_index", {"x", g->dy}, {"update", NULL}));
}

void ak_grad_crop(ak_grad *g)
{
    static const char *const amounts[] = {"crop_height", "crop_width"};
    ak_value *dx = g->dy;
    for (int i = 0; i < 2; i++) {
        const ak_tensor *ends = &ak_op_arg(g->op, amounts[i])->tensor;
        dx = ak_g_margins(g, dx, ak_g_type(g->x)->rank - 2 + i, ak_get_int(ends, 0),
                          ak_get_int(ends, 1), 0);
    }
    ak_g_give(g, g->x, dx);
}

/* What one border of dy adds to the `size` elements that it was copied from. */
static ak_value *fold_border(ak_grad *g, const ak_pad *pad, ak_value *dy, int axis, bool is_after)
{
    int64_t size = ak_g_type(g->x)->dims[axis];
    int64_t width = is_after ? pad->after[axis] : pad->before[axis];
    ak_value *border = ak_g_slice(g, dy, axis, is_after ? pad->before[axis] + size : 0, width, 1);
    bool reflects = pad->mode == AK_PAD_REFLECT;
    border =
        reflects ? ak_g_reverse(g, border, axis) : ak_g_reduce(g, "reduce_sum", border, 1U << axis);
    int64_t near = reflects ? 1 : 0, far = size - near - (reflects ? width : 1);
    return ak_g_margins(g, border, axis, is_after ? far : near, is_after ? near : far, 0);
}

void ak_grad_pad(ak_grad *g)
{
    ak_pad pad;
    if (!ak_g_ok(g, ak_pad_resolve(&g->call, &pad)))
        return;
    if (!pad.is_known) {
        ak_g_refuse(g, "has amounts that are not constant");
        return;
    }
    ak_value *dy = g->dy;
    for (int axis = 0; axis < ak_g_type(g->x)->rank; axis++) {
        ak_value *dx = ak_g_margins(g, dy, axis, -pad.before[axis], -pad.after[axis], 0);
        if (pad.mode != AK_PAD_CONSTANT && pad.before[axis] > 0)
            dx = ak_g_add(g, dx, fold_border(g, &pad, dy, axis, false));
        if (pad.mode != AK_PAD_CONSTANT && pad.after[axis] > 0)
            dx = ak_g_add(g, dx, fold_border(g, &pad, dy, axis, true));
        dy = dx;
    }
    ak_g_give(g, g->x, dy);
}

void ak_grad_tile(ak_grad *g)
{
    const anekit_type *part = ak_g_type(g->x);
    anekit_type shape = *ak_g_type(g->y);
    ak_value *dx = g->dy;
    for (int axis = 0; axis < part->rank; axis++) {
        int64_t copies = shape.dims[axis] / part->dims[axis];
        if (copies == 1 || part->dims[axis] == 1)
            continue;
        dx = AK_G_RESHAPE(g, dx, ak_dims_product(&shape, 0, axis), copies, part->dims[axis],
                          ak_dims_product(&shape, axis + 1, shape.rank));
        shape.dims[axis] = part->dims[axis];
        dx = ak_g_reshape(g, ak_g_reduce(g, "reduce_sum", dx, 1U << 1), &shape);
    }
    ak_g_give(g, g->x, ak_g_sum_to(g, dx, part));
}
