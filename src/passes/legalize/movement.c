/* Ops that only move elements, as cuts and joins along one axis at a time. Those work on a tensor
 * of any rank or extent. */
#include "ops/pad.h"
#include "ops/slice.h"
#include "passes/legalize/legalizer.h"

#define CUTS "slice_by_size slice_by_index split crop"

bool ak_is_oversized_movement(const ak_emitter *e, const ak_op *op)
{
    return (op->def->op_class == AK_CLASS_VIEW || ak_op_among(op, CUTS " concat")) &&
           (!ak_fits(e, ak_operand_type(op, 0)) || !ak_fits(e, ak_result_type(op)));
}

static bool slice_of(ak_emitter *e, const ak_op *op, ak_slice *slice)
{
    ak_call call;
    if (!ak_op_is(op, "crop"))
        return ak_emitter_call(e, op, &call) && ak_slice_resolve(&call, slice) == ANEKIT_OK &&
               slice->is_known;
    *slice = (ak_slice){*ak_result_type(op)};
    for (int axis = 0; axis < slice->extent.rank; axis++)
        slice->stride[axis] = 1;
    slice->begin[slice->extent.rank - 2] = ak_get_int(&ak_op_arg(op, "crop_height")->tensor, 0);
    slice->begin[slice->extent.rank - 1] = ak_get_int(&ak_op_arg(op, "crop_width")->tensor, 0);
    return true;
}

static ak_value *cut_split(ak_emitter *e, const ak_op *op, const ak_value *result)
{
    int axis = ak_op_axis(op, ak_result_type(op)->rank);
    int64_t begin = 0;
    for (size_t i = 0; op->results[i] != result; i++)
        begin += ak_type_of(op->results[i])->dims[axis];
    return ak_emit_slice(e, ak_new_operand(e, op, 0), axis, begin, ak_type_of(result)->dims[axis]);
}

/* One result of a slice, crop or split. */
static ak_value *cut_again(ak_emitter *e, const ak_value *result)
{
    const ak_op *op = result->op;
    ak_slice slice;
    if (ak_op_is(op, "split"))
        return cut_split(e, op, result);
    if (!slice_of(e, op, &slice))
        return NULL;
    ak_value *x = ak_new_operand(e, op, 0);
    for (int axis = 0; axis < slice.extent.rank; axis++)
        x = ak_emit_strided(e, x, axis, slice.begin[axis], slice.extent.dims[axis],
                            slice.stride[axis]);
    return ak_emit_reshape(e, x, ak_type_of(result));
}

ak_value *ak_cut_by_axes(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    if (!ak_op_is(op, "split"))
        return cut_again(e, op->results[0]);
    int axis = ak_op_axis(op, ak_result_type(op)->rank);
    int64_t begin = ak_result_type(op)->dims[axis];
    for (size_t i = 1; i < op->result_count; i++) {
        int64_t size = ak_type_of(op->results[i])->dims[axis];
        ak_rewrite_map(e->rewriter, op->results[i],
                       ak_emit_slice(e, ak_new_operand(e, op, 0), axis, begin, size));
        begin += size;
    }
    return cut_again(e, op->results[0]);
}

/* NULL where a rewrite has only made the op again, for want of anything to look through. */
static ak_value *unless_stuck(const ak_value *x, ak_value *result)
{
    bool is_same = result && result != x && result->op && result->op->args[0].count == 1 &&
                   ak_operand(result->op, 0) == x;
    return is_same ? NULL : result;
}

static ak_value *cut_oversized(ak_legalizer *z, const ak_op *op)
{
    ak_value *x = ak_new_operand(&z->emitter, op, 0);
    if (ak_is_opaque(&z->emitter, x))
        return NULL;
    ak_value *result = ak_cut_by_axes(z, op);
    return ak_op_is(op, "slice_by_size") ? unless_stuck(x, result) : result;
}

static ak_value *slice_by_size_instead(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_slice slice;
    if (!slice_of(e, op, &slice))
        return NULL;
    int rank = slice.extent.rank;
    for (int axis = 0; axis < rank; axis++) {
        if (slice.stride[axis] != 1)
            return ak_cut_by_axes(z, op);
    }
    ak_value *begin = ak_emit_ints(e, slice.begin, rank);
    ak_value *part = AK_EMIT(e, "slice_by_size", {"x", ak_new_operand(e, op, 0)}, {"begin", begin},
                             {"size", ak_emit_ints(e, slice.extent.dims, rank)});
    return ak_emit_reshape(e, part, ak_result_type(op));
}

static ak_value *reshape_oversized(ak_legalizer *z, const ak_op *op)
{
    if (op->def->op_class != AK_CLASS_VIEW)
        return NULL;
    ak_value *x = ak_new_operand(&z->emitter, op, 0);
    return unless_stuck(x, ak_emit_reshape(&z->emitter, x, ak_result_type(op)));
}

static ak_value *join_without_offsets(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    size_t count = op->args[0].count;
    anekit_arg *values = ak_emitter_alloc(e, count, sizeof *values);
    bool has_changed = false;
    for (size_t i = 0; values && i < count; i++) {
        const ak_value *piece = op->args[0].values[i];
        const ak_op *cut = piece->op;
        bool is_offset = cut && !piece->is_constant && !cut->is_dynamic &&
                         ak_match_width_offset(cut, piece != cut->results[0]) &&
                         ak_fits(e, ak_operand_type(cut, 0));
        ak_value *again = is_offset ? cut_again(e, piece) : NULL;
        values[i] = (anekit_arg){"values", again ? again : ak_new(e, piece)};
        has_changed |= again != NULL;
    }
    return has_changed ? ak_emit_like(e, op, values, count) : NULL;
}

static ak_value *join_without_empties(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_pieces pieces = {0};
    if (op->is_dynamic || ak_count(&op->results[0]->tensor) == 0)
        return NULL;
    for (size_t i = 0; i < op->args[0].count; i++) {
        if (ak_count(&op->args[0].values[i]->tensor) > 0)
            ak_pieces_add(e, &pieces, ak_new(e, op->args[0].values[i]));
    }
    return ak_pieces_join(e, &pieces, ak_op_axis(op, ak_result_type(op)->rank));
}

/* `stack`, and an interleaving `concat`, are a plain one along a new axis. */
static ak_value *join_on_new_axis(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    bool is_stack = ak_op_is(op, "stack");
    if (!is_stack && !ak_op_int(op, "interleave"))
        return NULL;
    int axis = ak_op_axis(op, ak_result_type(op)->rank) + !is_stack;
    anekit_type part = ak_type_insert(ak_operand_type(op, 0), axis, 1);
    ak_pieces pieces = {0};
    for (size_t i = 0; i < op->args[0].count; i++)
        ak_pieces_add(e, &pieces, ak_emit_reshape(e, ak_new(e, op->args[0].values[i]), &part));
    return ak_emit_reshape(e, ak_pieces_join(e, &pieces, axis), ak_result_type(op));
}

static ak_value *tile_as_joins(ak_legalizer *z, const ak_op *op)
{
    const anekit_type *from = ak_operand_type(op, 0), *to = ak_result_type(op);
    ak_value *x = ak_new_operand(&z->emitter, op, 0);
    for (int axis = to->rank - 1; axis >= 0 && from->rank == to->rank; axis--)
        x = ak_emit_repeat(&z->emitter, x, axis, to->dims[axis] / from->dims[axis]);
    return from->rank == to->rank ? x : NULL;
}

static ak_value *pad_edge(ak_emitter *e, ak_value *x, const ak_pad *pad, int axis, bool is_after)
{
    int64_t size = is_after ? pad->after[axis] : pad->before[axis];
    int64_t last = ak_type_of(x)->dims[axis] - 1;
    if (pad->mode == AK_PAD_REFLECT)
        return ak_emit_strided(e, x, axis, is_after ? last - 1 : size, size, -1);
    return ak_emit_repeat(e, ak_emit_slice(e, x, axis, is_after ? last : 0, 1), axis, size);
}

static ak_value *pad_as_joins(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_call call;
    ak_pad pad;
    if (!ak_emitter_call(e, op, &call) || ak_pad_resolve(&call, &pad) != ANEKIT_OK || !pad.is_known)
        return NULL;
    const anekit_type *type = ak_result_type(op);
    ak_value *x = ak_new_operand(e, op, 0);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (pad.mode == AK_PAD_CONSTANT) {
            x = ak_emit_window(e, x, axis, -pad.before[axis], type->dims[axis], pad.value);
            continue;
        }
        ak_pieces pieces = {0};
        if (pad.before[axis] > 0)
            ak_pieces_add(e, &pieces, pad_edge(e, x, &pad, axis, false));
        ak_pieces_add(e, &pieces, x);
        if (pad.after[axis] > 0)
            ak_pieces_add(e, &pieces, pad_edge(e, x, &pad, axis, true));
        x = ak_pieces_join(e, &pieces, axis);
    }
    return x;
}

static ak_value *reverse_pieces(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_result_type(op);
    int axis = ak_oversized_axis(e, type);
    if (axis < 0 || !(ak_op_reduced_axes(op) >> axis & 1U))
        return NULL;
    int64_t step = ak_piece_size(type->dims[axis], ak_axis_limit(e, type->rank, axis));
    ak_pieces pieces = {0};
    for (int64_t begin = (type->dims[axis] - 1) / step * step; begin >= 0 && ak_emitter_ok(e);
         begin -= step) {
        ak_value *part = ak_emit_slice(e, ak_new_operand(e, op, 0), axis, begin,
                                       AK_MIN(step, type->dims[axis] - begin));
        ak_pieces_add(e, &pieces, AK_EMIT_LIKE(e, op, {"x", part}));
    }
    return ak_pieces_join(e, &pieces, axis);
}

#define IN_PIECES "works on the pieces of a tensor that does not fit"
#define WHEN_OVERSIZED(ops, apply)                                                                 \
    {AK_RULE_RANK_LIMIT, (ops), (apply), "works on merged axes"},                                  \
    {                                                                                              \
        AK_RULE_EXTENT_LIMIT, (ops), (apply), IN_PIECES                                            \
    }

const ak_rewrite ak_movement_rewrites[] = {
    {AK_RULE_STATIC_SHAPE, "concat", join_without_empties, "left out the empty tensors",
     AK_ANY_SHAPE},
    WHEN_OVERSIZED(NULL, reshape_oversized),
    WHEN_OVERSIZED(CUTS, cut_oversized),
    WHEN_OVERSIZED("stack concat", join_on_new_axis),
    WHEN_OVERSIZED("tile", tile_as_joins),
    WHEN_OVERSIZED("pad", pad_as_joins),
    {AK_RULE_EXTENT_LIMIT, "reverse", reverse_pieces, IN_PIECES},
    {AK_RULE_PAD_AXES, NULL, pad_as_joins, "joins the edges on"},
    {AK_RULE_OP_UNSUPPORTED, "slice_by_index", slice_by_size_instead, "wrote `slice_by_size`"},
    {AK_RULE_WIDTH_GATHER, NULL, join_without_offsets, "slices H in place of W"},
    {0},
};
