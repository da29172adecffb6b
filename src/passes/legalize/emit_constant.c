/* Constants: small ones, computed ones, and parts of compressed weights. */
#include "passes/legalize/emit.h"

#include "ir/interpreter.h"
#include "ops/walk.h"

ak_value *ak_emit_number(ak_emitter *e, anekit_dtype dtype, double value)
{
    uint64_t element = 0;
    ak_store(dtype, &element, 0, value);
    return ak_emitted(
        e, anekit_builder_constant(e->rewriter->builder, NULL, &(anekit_type){dtype}, &element));
}

ak_value *ak_emit_int(ak_emitter *e, int64_t value)
{
    return ak_emitted(e, anekit_builder_int(e->rewriter->builder, value));
}

ak_value *ak_emit_bool(ak_emitter *e, bool value)
{
    return ak_emit_number(e, ANEKIT_BOOL, value);
}

ak_value *ak_emit_string(ak_emitter *e, const char *value)
{
    return ak_emitted(e, anekit_builder_string(e->rewriter->builder, value));
}

ak_value *ak_emit_ints(ak_emitter *e, const int64_t *values, int count)
{
    return ak_emitted(e, anekit_builder_ints(e->rewriter->builder, values, (size_t)count));
}

ak_value *ak_emit_axes(ak_emitter *e, uint32_t axes)
{
    int64_t list[ANEKIT_MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < ANEKIT_MAX_RANK; axis++) {
        if (axes >> axis & 1U)
            list[count++] = axis;
    }
    return ak_emit_ints(e, list, count);
}

static ak_value *emit_stored(ak_emitter *e, const anekit_type *type, const void *data,
                             ak_storage *storage)
{
    ak_builder *builder = e->rewriter->builder;
    ak_value *literal = ak_builder_literal(builder, type, data, storage);
    return ak_emitted(e, ak_builder_const(builder, NULL, literal));
}

ak_value *ak_emit_blank(ak_emitter *e, const anekit_type *type, ak_tensor *tensor)
{
    ak_builder *builder = e->rewriter->builder;
    ak_storage *storage = NULL;
    *tensor = (ak_tensor){{type->dtype, 1, {0}}};
    if (!ak_emitter_ok(e) ||
        !ak_builder_note(builder, ak_storage_alloc(anekit_type_bytes(type), "a constant", &storage,
                                                   builder->diags)))
        return &e->placeholder;
    ak_value *value = emit_stored(e, type, storage->data, storage);
    if (ak_emitter_ok(e))
        *tensor = value->tensor;
    ak_storage_release(storage);
    return value;
}

ak_value *ak_emit_full(ak_emitter *e, const anekit_type *type, double value)
{
    ak_tensor tensor;
    ak_value *full = ak_emit_blank(e, type, &tensor);
    if (tensor.data)
        ak_fill(&tensor, 0, ak_count(&tensor), value);
    return full;
}

ak_value *ak_emit_evaluated(ak_emitter *e, ak_value *value)
{
    const ak_op *op = value->op;
    if (!value->is_constant || !op || op->def->op_class == AK_CLASS_CONST || !ak_emitter_ok(e) ||
        !ak_type_is_static(ak_type_of(value)))
        return value;
    const ak_value *viewed = op->def->op_class == AK_CLASS_VIEW ? ak_operand(op, 0) : NULL;
    if (viewed && viewed->storage)
        return emit_stored(e, ak_type_of(value), viewed->tensor.data, viewed->storage);
    ak_tensor tensor;
    ak_storage *storage;
    anekit_status status = ak_constant_evaluate(value, &tensor, &storage, NULL);
    if (status == ANEKIT_ERROR_MEMORY)
        ak_builder_fail_memory(e->rewriter->builder);
    if (status != ANEKIT_OK)
        return value;
    value = emit_stored(e, &tensor.type, tensor.data, storage);
    ak_storage_release(storage);
    return value;
}

ak_value *ak_emit_expanded(ak_emitter *e, ak_value *value)
{
    if (!value->is_constant || value->tensor.data)
        return value;
    ak_value *known = ak_emitter_recall(e, &e->expanded, value);
    return known ? known : ak_emitter_remember(e, &e->expanded, value, ak_emit_evaluated(e, value));
}

/* Part of an argument that has one entry per block of `block` elements along `axis`. */
static ak_value *cut_blocks(ak_emitter *e, ak_value *arg, int axis, int64_t block, int64_t begin,
                            int64_t size)
{
    anekit_type type = *ak_type_of(arg);
    if (type.dims[axis] == 1)
        return arg;
    if (!arg->tensor.data || begin % block != 0 || size % block != 0)
        return NULL;
    ak_view view = ak_view_dense(&type);
    view.offset = begin / block * view.strides[axis];
    type.dims[axis] = size / block;
    ak_tensor part;
    ak_value *value = ak_emit_blank(e, &type, &part);
    if (part.data)
        ak_copy_view(&part, NULL, &arg->tensor, &view, &type);
    return value;
}

ak_value *ak_emit_compressed_slice(ak_emitter *e, const ak_value *weight, int axis, int64_t begin,
                                   int64_t size)
{
    const ak_op *op = weight->op;
    const anekit_type *whole = ak_type_of(weight);
    if (!ak_op_among(op, "constexpr_affine_dequantize constexpr_blockwise_shift_scale "
                         "constexpr_lut_to_dense") ||
        !ak_shape_equal(ak_type_of(ak_operand(op, 0)), whole) || ak_op_arg(op, "shape"))
        return NULL;
    bool is_per_channel = ak_op_arg(op, "axis") != NULL;
    bool cuts_channels =
        is_per_channel && (ak_op_int(op, "axis") + whole->rank) % whole->rank == axis;
    anekit_arg args[AK_MAX_PARAMS];
    size_t count = 0;
    for (int param = 0; op->def->params[param].name; param++) {
        if (op->args[param].count == 0)
            continue;
        ak_value *arg = op->args[param].values[0];
        const anekit_type *type = ak_type_of(arg);
        if (type->rank >= whole->rank)
            arg = cut_blocks(e, arg, axis, whole->dims[axis] / type->dims[axis], begin, size);
        else if (type->rank == 1 && cuts_channels)
            arg = cut_blocks(e, arg, 0, 1, begin, size);
        if (!arg)
            return NULL;
        args[count++] = (anekit_arg){op->def->params[param].name, arg};
    }
    return ak_emit_op(e, op->def->name, args, count);
}
