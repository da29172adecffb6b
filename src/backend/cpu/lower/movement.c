/* Ops that only rearrange elements: views where strides can do it, else strided copies. */
#include "backend/cpu/lower/lower.h"
#include "ops/concat.h"
#include "ops/transpose.h"

bool ak_lower_view(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    if (!ak_known_from(call, 1) && !ak_op_is(c->op, "reshape_like"))
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    ak_cpu_view out = ak_reshaped(c, &x, ak_result_type(c));
    return ak_yield(c, &out);
}

static bool lower_transpose(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_order order = ak_order_natural();
    if (ak_transpose_order(call, order.axes) != ANEKIT_OK)
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    ak_cpu_view out = ak_view_permute(&x, &order);
    return ak_yield(c, &out);
}

static bool lower_rearrangement(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_rearrangement plan;
    if (ak_rearrangement_resolve(call, &plan) != ANEKIT_OK)
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    x = ak_require(c, &x, x.type.dtype, NULL);
    ak_cpu_view walk = {x.buffer, x.offset + plan.view.offset, plan.shape};
    walk.type.dtype = x.type.dtype;
    memcpy(walk.strides, plan.view.strides, sizeof walk.strides);
    ak_cpu_view out = ak_reshaped(c, &walk, ak_result_type(c));
    return ak_yield(c, &out);
}

static bool lower_crop(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_cpu_view out = ak_argument(c, 0);
    for (int i = 0; i < 2; i++) {
        int axis = out.type.rank - 2 + i;
        out = ak_view_slice(&out, axis, ak_get_int(call->args[1 + i], 0),
                            ak_result_type(c)->dims[axis], 1);
    }
    return ak_yield(c, &out);
}

static bool lower_split(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    int axis = 0;
    if (ak_concat_axis(call, &axis) != ANEKIT_OK)
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    int64_t begin = 0;
    for (size_t i = 0; i < call->result_count; i++) {
        ak_cpu_view part = ak_view_slice(&x, axis, begin, call->results[i].type.dims[axis], 1);
        ak_bind(c, c->op->results[i], &part);
        begin += part.type.dims[axis];
    }
    return true;
}

/* The whole takes the layout of its largest part, and their stored dtype if they all have one. */
static ak_cpu_view new_whole(ak_compiler *c, bool stacks, int axis)
{
    const ak_arg *parts = &c->op->args[0];
    anekit_type type = *ak_result_type(c);
    ak_cpu_view largest = ak_view_get(c, parts->values[0]);
    type.dtype = largest.type.dtype;
    for (size_t i = 1; i < parts->count; i++) {
        ak_cpu_view part = ak_view_get(c, parts->values[i]);
        if (part.type.dtype != type.dtype)
            type.dtype = ANEKIT_FP32;
        /* A port's order says little: what the program computes shows what its kernels want. */
        bool is_computed = part.buffer->kind == AK_BUFFER_PLANNED;
        bool was_computed = largest.buffer->kind == AK_BUFFER_PLANNED;
        if (is_computed == was_computed ? ak_view_count(&part) > ak_view_count(&largest)
                                        : is_computed)
            largest = part;
    }
    /* An output has its final form from the start, so that it is not copied again. */
    const ak_value *result = c->op->results[0];
    if (result->use_count == 1 && c->values[result->id].last_op == UINT32_MAX && !c->block->parent)
        return ak_new_view(c, ak_result_type(c), NULL);
    ak_order order = ak_view_order(&largest);
    if (stacks) {
        /* A short last axis, as of complex numbers, would be too narrow for any vector. */
        bool goes_first = axis == type.rank - 1 && parts->count < 8;
        memmove(order.axes + 1, order.axes, (size_t)axis * sizeof(int));
        order.axes[0] = axis;
        order = goes_first ? order : ak_order_natural();
    }
    return ak_new_view(c, &type, &order);
}

static bool lower_concat(ak_compiler *c, const ak_call *call, int stacks)
{
    int axis = 0;
    if (ak_concat_axis(call, &axis) != ANEKIT_OK)
        return false;
    const ak_arg *parts = &c->op->args[0];
    bool interleaves = !stacks && ak_op_int(c->op, "interleave");
    ak_cpu_view whole = new_whole(c, stacks, axis);
    int64_t begin = 0;
    for (size_t i = 0; i < parts->count; i++) {
        ak_cpu_view part = ak_view_get(c, parts->values[i]);
        int64_t length = stacks || part.type.rank == 0 ? 1 : part.type.dims[axis];
        ak_cpu_view place =
            ak_view_slice(&whole, axis, begin, length, interleaves ? (int64_t)parts->count : 1);
        part = ak_reshaped(c, &part, &place.type);
        ak_emit_copy(c, &place, &part);
        begin += interleaves ? 1 : length;
    }
    return ak_yield(c, &whole);
}

/* Fills `count` places from `begin` on an axis, whose own elements lie at `edge` and inwards. */
static void fill_border(ak_compiler *c, const ak_pad *pad, const ak_cpu_view *region, int axis,
                        int64_t begin, int64_t count, int64_t edge)
{
    if (count == 0)
        return;
    ak_cpu_view border = ak_view_slice(region, axis, begin, count, 1);
    ak_cpu_view source = ak_view_slice(region, axis, edge, count, 0);
    if (pad->mode == AK_PAD_REFLECT) {
        source = ak_view_slice(region, axis, 2 * edge - begin, count, -1);
    } else if (pad->mode == AK_PAD_CONSTANT) {
        ak_cpu_view value = ak_scalar_view(c, region->type.dtype, pad->value);
        source = ak_view_repeat(&value, &border.type);
    }
    ak_emit_copy(c, &border, &source);
}

ak_cpu_view ak_padded(ak_compiler *c, const ak_cpu_view *x, const ak_pad *pad,
                      const ak_order *order)
{
    anekit_type type = ak_working_type(&x->type);
    for (int axis = 0; axis < type.rank; axis++)
        type.dims[axis] += pad->before[axis] + pad->after[axis];
    ak_cpu_view whole = ak_new_view(c, &type, order);
    ak_cpu_view region = whole;
    for (int axis = 0; axis < type.rank; axis++)
        region = ak_view_slice(&region, axis, pad->before[axis], x->type.dims[axis], 1);
    ak_emit_copy(c, &region, x);
    for (int axis = type.rank; axis-- > 0;) {
        int64_t end = pad->before[axis] + x->type.dims[axis];
        region = ak_view_slice(&region, axis, -pad->before[axis], type.dims[axis], 1);
        fill_border(c, pad, &region, axis, 0, pad->before[axis], pad->before[axis]);
        fill_border(c, pad, &region, axis, end, pad->after[axis], end - 1);
    }
    return whole;
}

static bool lower_pad(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_pad pad;
    if (ak_pad_resolve(call, &pad) != ANEKIT_OK || !pad.is_known)
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    ak_order order = ak_view_order(&x);
    if (!ak_shape_equal(&x.type, ak_result_type(c)))
        x = ak_padded(c, &x, &pad, &order);
    return ak_yield(c, &x);
}

static bool lower_tile(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_cpu_view x = ak_argument(c, 0);
    if (!ak_known_from(call, 1) || 2 * x.type.rank > ANEKIT_MAX_RANK)
        return false;
    ak_cpu_view repeated = {x.buffer, x.offset, {x.type.dtype, 2 * x.type.rank}};
    for (ptrdiff_t axis = 0; axis < x.type.rank; axis++) {
        repeated.type.dims[2 * axis] = ak_result_type(c)->dims[axis] / x.type.dims[axis];
        repeated.type.dims[2 * axis + 1] = x.type.dims[axis];
        repeated.strides[2 * axis + 1] = x.strides[axis];
    }
    ak_cpu_view out = ak_reshaped(c, &repeated, ak_result_type(c));
    return ak_yield(c, &out);
}

static bool lower_fill(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    if (!ak_known_from(call, ak_op_is(c->op, "fill_like")))
        return false;
    ak_cpu_view value = ak_scalar_view(c, ak_result_type(c)->dtype, ak_op_float(c->op, "value"));
    ak_cpu_view out = ak_view_repeat(&value, ak_result_type(c));
    return ak_yield(c, &out);
}

const ak_lowering ak_movement_lowerings[] = {
    {"transpose", lower_transpose},
    {"reverse", lower_rearrangement},
    {"sliding_windows", lower_rearrangement},
    {"depth_to_space", lower_rearrangement},
    {"space_to_depth", lower_rearrangement},
    {"pixel_shuffle", lower_rearrangement},
    {"pixel_unshuffle", lower_rearrangement},
    {"crop", lower_crop},
    {"split", lower_split},
    {"concat", lower_concat, false},
    {"stack", lower_concat, true},
    {"pad", lower_pad},
    {"tile", lower_tile},
    {"fill", lower_fill},
    {"fill_like", lower_fill},
    {0},
};
