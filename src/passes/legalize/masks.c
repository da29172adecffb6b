/* Lookups, scatters and sorts as arithmetic on one-hot masks, where fp16 can count the places. */
#include "passes/legalize/legalizer.h"

#define LARGEST_MASK (1 << 24)

static bool mask_fits(int64_t extent, double repeats)
{
    return extent <= AK_EXACT_INTEGERS && repeats * (double)extent <= LARGEST_MASK;
}

/* first, first + 1 and so on along `axis`, to broadcast against `like`. */
static ak_value *positions_along(ak_emitter *e, const ak_value *like, int axis, int64_t extent,
                                 int64_t first)
{
    anekit_type type = *ak_type_of(like);
    for (int i = 0; i < type.rank; i++)
        type.dims[i] = i == axis ? extent : 1;
    ak_tensor tensor;
    ak_value *positions = ak_emit_blank(e, &type, &tensor);
    for (size_t i = 0; i < ak_count(&tensor); i++)
        ak_set(&tensor, i, (double)first + (double)i);
    return positions;
}

/* Where `indices`, which has an axis of 1 at `axis`, equals the position along it. */
static ak_value *match_positions(ak_emitter *e, ak_value *indices, int axis, int64_t extent,
                                 int64_t first)
{
    return ak_emit_binary(e, "equal", indices, positions_along(e, indices, axis, extent, first));
}

/* x, if the op is select(x >= 0, x, x + extents); else NULL. */
static const ak_value *wrapped_index(const ak_op *op, const int64_t *extents, int depth)
{
    if (!ak_op_is(op, "select"))
        return NULL;
    const ak_value *x = ak_op_arg(op, "a");
    const ak_op *test = ak_op_arg(op, "cond")->op, *sum = ak_op_arg(op, "b")->op;
    double zero;
    if (!ak_op_is(test, "greater_equal") || ak_operand(test, 0) != x ||
        !ak_value_scalar(ak_operand(test, 1), &zero) || zero != 0 || !ak_op_is(sum, "add") ||
        ak_operand(sum, 0) != x || ak_count(&x->tensor) != ak_count(&op->results[0]->tensor))
        return NULL;
    const ak_tensor *added = &ak_operand(sum, 1)->tensor;
    bool is_wrap = added->data && added->type.rank <= 1 && ak_count(added) == (size_t)depth;
    for (int i = 0; is_wrap && i < depth; i++)
        is_wrap = ak_get_int(added, (size_t)i) == extents[i];
    return is_wrap ? x : NULL;
}

/* coremltools shortens indices to 16 bits and counts negative ones from the end, in integer ops
 * that the engine lacks. The masks need neither, for an index that is in range. */
static const ak_value *plain_indices(const ak_op *op, const int64_t *extents, int depth)
{
    const ak_value *indices = ak_op_arg(op, "indices");
    for (;;) {
        const ak_value *source = wrapped_index(indices->op, extents, depth);
        if (ak_op_is(indices->op, "cast") && anekit_dtype_bits(ak_type_of(indices)->dtype) >= 16 &&
            !ak_value_is_float(ak_operand(indices->op, 0)))
            source = ak_operand(indices->op, 0);
        if (!source)
            return indices;
        indices = source;
    }
}

/* The op's indices in `shape`, with its axis of 1 at `axis` grown to a one-hot one of `extent`. */
static ak_value *one_hot_indices(ak_legalizer *z, const ak_op *op, const anekit_type *shape,
                                 int axis, int64_t extent)
{
    ak_emitter *e = &z->emitter;
    anekit_dtype dtype = ak_result_type(op)->dtype;
    ak_ranges *ranges = ak_legalizer_ranges(z);
    if (!ranges || !anekit_dtype_is_float(dtype) ||
        !mask_fits(extent, (double)anekit_type_count(shape)))
        return NULL;
    const ak_value *plain = plain_indices(op, &extent, 1);
    ak_value *indices = ak_emit_reshape(e, ak_emit_cast(e, ak_new(e, plain), ANEKIT_FP16), shape);
    ak_value *hot = ak_emit_cast(e, match_positions(e, indices, axis, extent, 0), dtype);
    if (ak_ranges_bound(ranges, plain).least >= 0)
        return hot;
    return ak_emit_sum(e, hot,
                       ak_emit_cast(e, match_positions(e, indices, axis, extent, -extent), dtype));
}

static ak_value *gather_as_product(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0), *given = ak_type_of(ak_op_arg(op, "indices"));
    int axis = ak_op_axis(op, type->rank);
    int batch_rank = ak_op_arg(op, "batch_dims") ? (int)ak_op_int(op, "batch_dims") : 0;
    if (batch_rank < 0)
        return NULL;
    int64_t batch = ak_dims_product(type, 0, batch_rank), extent = type->dims[axis];
    anekit_type shape = {
        ANEKIT_FP16, 4, {batch, 1, ak_dims_product(given, batch_rank, given->rank), 1}};
    ak_value *hot = one_hot_indices(z, op, &shape, 3, extent);
    if (!hot)
        return NULL;
    ak_value *table = ak_new_operand(e, op, 0);
    if (type->rank != 2 || axis != 0)
        table = AK_RESHAPE(e, table, batch, ak_dims_product(type, batch_rank, axis), extent,
                           ak_dims_product(type, axis + 1, type->rank));
    return ak_emit_reshape(e, ak_emit_matmul(e, hot, table, false), ak_result_type(op));
}

static ak_value *gather_along_as_sum(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0), *result = ak_result_type(op);
    int axis = ak_op_axis(op, type->rank);
    int64_t outer = ak_dims_product(type, 0, axis),
            inner = ak_dims_product(type, axis + 1, type->rank);
    anekit_type shape = {ANEKIT_FP16, 4, {outer, result->dims[axis], 1, inner}};
    if (anekit_type_count(&shape) != anekit_type_count(result))
        return NULL;
    ak_value *hot = one_hot_indices(z, op, &shape, 2, type->dims[axis]);
    if (!hot)
        return NULL;
    ak_value *x = AK_RESHAPE(e, ak_new_operand(e, op, 0), outer, 1, type->dims[axis], inner);
    return ak_emit_reshape(
        e, ak_emit_reduce(e, "reduce_sum", ak_emit_binary(e, "mul", hot, x), 1U << 2), result);
}

static ak_value *one_hot_as_select(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type shape = *ak_result_type(op);
    int axis = ak_op_axis(op, shape.rank);
    int64_t extent = shape.dims[axis];
    if (extent > AK_EXACT_INTEGERS)
        return NULL;
    shape.dims[axis] = 1;
    ak_value *indices =
        ak_emit_reshape(e, ak_emit_cast(e, ak_new_operand(e, op, 0), ANEKIT_FP16), &shape);
    ak_value *on = ak_new_arg(e, op, "on_value"), *off = ak_new_arg(e, op, "off_value");
    on = on ? on : ak_emit_number(e, shape.dtype, 1);
    off = off ? off : ak_emit_number(e, shape.dtype, 0);
    return ak_emit_select(e, match_positions(e, indices, axis, extent, 0), on, off);
}

/* The coordinates of gather_nd or scatter_nd as a mask [points, rows], for x seen as *matrix. */
static ak_value *one_hot_points(ak_legalizer *z, const ak_op *op, anekit_type *matrix)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0), *given = ak_type_of(ak_op_arg(op, "indices"));
    int depth = (int)given->dims[given->rank - 1];
    int64_t count = ak_dims_product(given, 0, given->rank - 1),
            rows = ak_dims_product(type, 0, depth);
    *matrix = (anekit_type){type->dtype, 2, {rows, ak_dims_product(type, depth, type->rank)}};
    if (!anekit_dtype_is_float(type->dtype) || !mask_fits(rows, (double)count) ||
        (ak_op_arg(op, "batch_dims") && ak_op_int(op, "batch_dims") != 0))
        return NULL;
    ak_value *points =
        ak_emit_cast(e, ak_new(e, plain_indices(op, type->dims, depth)), ANEKIT_FP16);
    ak_value *row = NULL;
    points = AK_RESHAPE(e, points, count, depth);
    for (int axis = 0; axis < depth; axis++) {
        double extent = (double)type->dims[axis];
        ak_value *index = ak_emit_slice(e, points, 1, axis, 1);
        index = ak_emit_select(e, ak_emit_with(e, "less", index, 0),
                               ak_emit_with(e, "add", index, extent), index);
        row = ak_emit_sum(e, row ? ak_emit_with(e, "mul", row, extent) : NULL, index);
    }
    return ak_emit_cast(e, match_positions(e, row, 1, rows, 0), type->dtype);
}

static ak_value *gather_points_as_product(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type matrix;
    ak_value *hot = one_hot_points(z, op, &matrix);
    if (!hot)
        return NULL;
    ak_value *table = ak_emit_reshape(e, ak_new_operand(e, op, 0), &matrix);
    return ak_emit_reshape(e, ak_emit_matmul(e, hot, table, false), ak_result_type(op));
}

/* The element of x along `axis` where `is_chosen` holds. Unlike a sum, this is exact at any size.
 */
static ak_value *pick(ak_emitter *e, ak_value *is_chosen, ak_value *x, int axis)
{
    ak_value *least = ak_emit_reduce(e, "reduce_min", x, 1U << axis);
    return ak_emit_reduce(e, "reduce_max", ak_emit_select(e, is_chosen, x, least), 1U << axis);
}

/* Axis 1 counts the updates, and axis 2 the places. Of two updates to one place, the later stays.
 */
static ak_value *apply_updates(ak_emitter *e, const char *mode, ak_value *hot, ak_value *data,
                               ak_value *updates)
{
    ak_value *is_hit = ak_emit_with(e, "greater", hot, 0);
    if (ak_streq(mode, "add") || ak_streq(mode, "sub")) {
        ak_value *terms =
            ak_emit_select(e, is_hit, updates, ak_emit_number(e, ak_type_of(data)->dtype, 0));
        return ak_emit_binary(e, mode, data, ak_emit_reduce(e, "reduce_sum", terms, 1U << 1));
    }
    ak_value *offers = ak_emit_select(e, is_hit, updates, data);
    if (ak_streq(mode, "max"))
        return ak_emit_binary(e, "maximum", data, ak_emit_reduce(e, "reduce_max", offers, 1U << 1));
    if (ak_streq(mode, "min"))
        return ak_emit_binary(e, "minimum", data, ak_emit_reduce(e, "reduce_min", offers, 1U << 1));
    int64_t count = ak_type_of(hot)->dims[1];
    if (count == 1)
        return offers;
    ak_value *turn = ak_emit_binary(e, "mul", hot, positions_along(e, hot, 1, count, 1));
    ak_value *last = ak_emit_reduce(e, "reduce_max", turn, 1U << 1);
    return pick(e, ak_emit_binary(e, "equal", turn, last), offers, 1);
}

static ak_value *scatter_under_mask(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const char *mode = ak_op_string(op, "mode");
    anekit_type type = *ak_result_type(op);
    size_t size = anekit_type_count(&type),
           update_size = ak_count(&ak_op_arg(op, "updates")->tensor);
    bool has_points = ak_op_is(op, "scatter_nd"),
         is_by_element = ak_op_is(op, "scatter_along_axis");
    if (ak_streq(mode, "mul") || ak_streq(mode, "div"))
        return NULL;
    ak_value *hot = has_points ? one_hot_points(z, op, &type) : NULL;
    int axis = has_points ? 0 : ak_op_axis(op, type.rank);
    int64_t outer = ak_dims_product(&type, 0, axis), extent = type.dims[axis];
    int64_t inner = ak_dims_product(&type, axis + 1, type.rank),
            count = (int64_t)update_size / outer / inner;
    /* A single update costs no more than a copy of the data. */
    if ((has_points && !hot) || (count > 1 && !mask_fits(count, (double)size)))
        return NULL;
    anekit_type shape = {
        ANEKIT_FP16, 4, {is_by_element ? outer : 1, count, 1, is_by_element ? inner : 1}};
    hot = has_points ? AK_RESHAPE(e, hot, 1, count, extent, 1)
                     : one_hot_indices(z, op, &shape, 2, extent);
    if (!hot)
        return NULL;
    ak_value *data = AK_RESHAPE(e, ak_new_arg(e, op, "data"), outer, 1, extent, inner);
    ak_value *updates = AK_RESHAPE(e, ak_new_arg(e, op, "updates"), outer, count, 1, inner);
    return ak_emit_reshape(e, apply_updates(e, mode, hot, data, updates), ak_result_type(op));
}

/* For x of [a, b, 1, n], how many elements come before each. Equal ones keep their order. */
static ak_value *ranks_of(ak_emitter *e, ak_value *x, bool ascends)
{
    const int64_t *dims = ak_type_of(x)->dims;
    ak_value *other = AK_RESHAPE(e, x, dims[0], dims[1], dims[3], 1);
    ak_value *wins = ak_emit_binary(e, ascends ? "less" : "greater", other, x);
    ak_value *ties = ak_emit_cast(e, ak_emit_binary(e, "equal", other, x), ANEKIT_FP16);
    ak_value *is_earlier = ak_emit_binary(e, "less", positions_along(e, ties, 2, dims[3], 0),
                                          positions_along(e, ties, 3, dims[3], 0));
    ties = ak_emit_binary(e, "mul", ties, ak_emit_cast(e, is_earlier, ANEKIT_FP16));
    return ak_emit_reduce(e, "reduce_sum", ak_emit_sum(e, ak_emit_cast(e, wins, ANEKIT_FP16), ties),
                          1U << 2);
}

static ak_value *sort_by_counting(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0), *result = ak_result_type(op);
    int axis = ak_op_axis(op, type->rank);
    int64_t outer = ak_dims_product(type, 0, axis), extent = type->dims[axis];
    int64_t inner = ak_dims_product(type, axis + 1, type->rank);
    if (!anekit_dtype_is_float(type->dtype) || !mask_fits(extent, (double)anekit_type_count(type)))
        return NULL;
    ak_value *x =
        ak_emit_swap(e, AK_RESHAPE(e, ak_new_operand(e, op, 0), outer, extent, inner), 1, 2);
    x = AK_RESHAPE(e, x, outer, inner, 1, extent);
    ak_value *ranks = ranks_of(e, x, ak_op_int(op, "ascending") != 0), *first = NULL;
    ak_value *is_next = match_positions(e, ranks, 2, result->dims[axis], 0);
    for (size_t i = 0; i < op->result_count; i++) {
        anekit_dtype dtype = ak_type_of(op->results[i])->dtype;
        ak_value *from = anekit_dtype_is_float(dtype) ? x : positions_along(e, ranks, 3, extent, 0);
        ak_value *sorted =
            AK_RESHAPE(e, pick(e, is_next, from, 3), outer, inner, result->dims[axis]);
        sorted =
            ak_emit_exact_cast(e, ak_emit_reshape(e, ak_emit_swap(e, sorted, 1, 2), result), dtype);
        if (i == 0)
            first = sorted;
        else
            ak_rewrite_map(e->rewriter, op->results[i], sorted);
    }
    return first;
}

static ak_value *reverse_by_gather(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type type = *ak_result_type(op), shape = type;
    int axis = (int)(ak_op_int(op, "seq_axis") + type.rank) % type.rank;
    int batch = (int)(ak_op_int(op, "batch_axis") + type.rank) % type.rank;
    if (!anekit_dtype_is_float(type.dtype) ||
        !mask_fits(type.dims[axis], (double)anekit_type_count(&type)))
        return NULL;
    for (int i = 0; i < type.rank; i++)
        shape.dims[i] = i == batch ? type.dims[i] : 1;
    type.dtype = ANEKIT_FP16;
    ak_value *lengths =
        ak_emit_reshape(e, ak_emit_cast(e, ak_new_operand(e, op, 1), ANEKIT_FP16), &shape);
    ak_value *places = ak_emit_sum(e, ak_emit_full(e, &type, 0),
                                   positions_along(e, lengths, axis, type.dims[axis], 0));
    ak_value *mirrored = ak_emit_binary(e, "sub", ak_emit_with(e, "sub", lengths, 1), places);
    places = ak_emit_select(e, ak_emit_binary(e, "less", places, lengths), mirrored, places);
    return AK_EMIT(e, "gather_along_axis", {"x", ak_new_operand(e, op, 0)},
                   {"indices", ak_emit_exact_cast(e, places, ANEKIT_INT32)},
                   {"axis", ak_emit_int(e, axis)});
}

#define LACKS AK_RULE_OP_UNSUPPORTED

const ak_rewrite ak_mask_rewrites[] = {
    {AK_RULE_GATHER, "gather", gather_as_product, "multiplies by one-hot rows"},
    {AK_RULE_GATHER, "gather_nd", gather_points_as_product, "multiplies by one-hot rows"},
    {AK_RULE_GATHER, "gather_along_axis", gather_along_as_sum, "sums under a one-hot mask"},
    {LACKS, "one_hot", one_hot_as_select, "compares with each position"},
    {LACKS, "scatter scatter_along_axis scatter_nd", scatter_under_mask,
     "selects by a one-hot mask"},
    {LACKS, "topk argsort", sort_by_counting, "ranks by comparing all pairs"},
    {LACKS, "reverse_sequence", reverse_by_gather, "gathers the mirrored positions"},
    {0},
};
