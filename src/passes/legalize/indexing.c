/* Gathers and scatters whose indices are constant, as slices. */
#include "passes/legalize/legalizer.h"

#define MOST_SLICES 64
#define MOST_ROWS (1 << 24)

/* The constant indices, counted from the start. NULL if they are not known, or out of range. */
static int64_t *known_indices(ak_emitter *e, const ak_op *op, int64_t extent)
{
    const ak_tensor *tensor = &ak_op_arg(op, "indices")->tensor;
    int64_t *indices = tensor->data ? ak_emitter_alloc(e, ak_count(tensor), sizeof *indices) : NULL;
    for (size_t i = 0; indices && i < ak_count(tensor); i++) {
        int64_t index = ak_get_int(tensor, i);
        indices[i] = index < 0 ? index + extent : index;
        if (indices[i] < 0 || indices[i] >= extent)
            return NULL;
    }
    return indices;
}

static size_t run_length(const int64_t *indices, size_t begin, size_t count)
{
    size_t end = begin + 1;
    int64_t stride = end < count ? indices[end] - indices[begin] : 0;
    while (end < count && stride != 0 && indices[end] - indices[end - 1] == stride)
        end++;
    /* Two elements far apart are cheaper one by one. */
    return end - begin == 2 && stride != 1 ? 1 : end - begin;
}

/* NULL where that would take too many slices. */
static ak_value *take_slices(ak_emitter *e, ak_value *x, int axis, const int64_t *indices,
                             size_t count)
{
    size_t runs = 0;
    for (size_t i = 0; i < count; i += run_length(indices, i, count))
        runs++;
    if (runs > MOST_SLICES)
        return NULL;
    ak_pieces pieces = {0};
    for (size_t i = 0, length; i < count; i += length) {
        length = run_length(indices, i, count);
        ak_pieces_add(e, &pieces,
                      ak_emit_strided(e, x, axis, indices[i], (int64_t)length,
                                      length > 1 ? indices[i + 1] - indices[i] : 1));
    }
    return ak_pieces_join(e, &pieces, axis);
}

static ak_value *gather_as_slices(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *type = ak_operand_type(op, 0);
    int axis = ak_op_axis(op, type->rank);
    const int64_t *indices = known_indices(e, op, type->dims[axis]);
    if (!indices || (ak_op_arg(op, "batch_dims") && ak_op_int(op, "batch_dims") != 0))
        return NULL;
    ak_value *taken = take_slices(e, ak_new_operand(e, op, 0), axis, indices,
                                  ak_count(&ak_op_arg(op, "indices")->tensor));
    return taken ? ak_emit_reshape(e, taken, ak_result_type(op)) : NULL;
}

static ak_value *scatter_as_slices(ak_legalizer *z, const ak_op *op)
{
    static const char *const modes[][2] = {{"add", "add"},     {"sub", "sub"},
                                           {"mul", "mul"},     {"div", "real_div"},
                                           {"max", "maximum"}, {"min", "minimum"}};
    ak_emitter *e = &z->emitter;
    anekit_type type = *ak_result_type(op);
    int axis = ak_op_axis(op, type.rank);
    int64_t extent = type.dims[axis];
    size_t count = ak_count(&ak_op_arg(op, "indices")->tensor);
    const int64_t *indices = count <= MOST_SLICES ? known_indices(e, op, extent) : NULL;
    const char *combine = NULL;
    for (size_t i = 0; i < AK_COUNT(modes); i++)
        combine = ak_streq(ak_op_string(op, "mode"), modes[i][0]) ? modes[i][1] : combine;
    if (!indices || (!combine && !ak_streq(ak_op_string(op, "mode"), "update")))
        return NULL;
    type.dims[axis] = (int64_t)count;
    ak_value *data = ak_new_arg(e, op, "data");
    ak_value *updates = ak_emit_reshape(e, ak_new_arg(e, op, "updates"), &type);
    for (size_t i = 0; i < count; i++) {
        ak_value *part = ak_emit_slice(e, updates, axis, (int64_t)i, 1);
        ak_pieces pieces = {0};
        if (indices[i] > 0)
            ak_pieces_add(e, &pieces, ak_emit_slice(e, data, axis, 0, indices[i]));
        ak_pieces_add(
            e, &pieces,
            combine ? ak_emit_binary(e, combine, ak_emit_slice(e, data, axis, indices[i], 1), part)
                    : part);
        if (indices[i] + 1 < extent)
            ak_pieces_add(e, &pieces,
                          ak_emit_slice(e, data, axis, indices[i] + 1, extent - indices[i] - 1));
        data = ak_pieces_join(e, &pieces, axis);
    }
    return data;
}

/* The constant indices of gather_nd or scatter_nd, as rows of a matrix: *matrix is x seen so. */
static int64_t *known_rows(ak_emitter *e, const ak_op *op, anekit_type *matrix, size_t *count)
{
    const anekit_type *type = ak_operand_type(op, 0);
    const ak_tensor *indices = &ak_op_arg(op, "indices")->tensor;
    int depth = (int)indices->type.dims[indices->type.rank - 1];
    *matrix =
        (anekit_type){type->dtype,
                      2,
                      {ak_dims_product(type, 0, depth), ak_dims_product(type, depth, type->rank)}};
    *count = ak_count(indices) / (size_t)depth;
    int64_t *rows = indices->data ? ak_emitter_alloc(e, *count, sizeof *rows) : NULL;
    for (size_t i = 0; rows && i < ak_count(indices); i++) {
        int64_t extent = type->dims[i % (size_t)depth], index = ak_get_int(indices, i);
        if (index < -extent || index >= extent)
            return NULL;
        rows[i / (size_t)depth] = rows[i / (size_t)depth] * extent + (index + extent) % extent;
    }
    return rows;
}

static ak_value *gather_rows(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type matrix;
    size_t count;
    if (ak_op_arg(op, "batch_dims") && ak_op_int(op, "batch_dims") != 0)
        return NULL;
    const int64_t *rows = known_rows(e, op, &matrix, &count);
    ak_value *taken =
        rows ? take_slices(e, ak_emit_reshape(e, ak_new_operand(e, op, 0), &matrix), 0, rows, count)
             : NULL;
    return taken ? ak_emit_reshape(e, taken, ak_result_type(op)) : NULL;
}

/* An update is a gather from the data and the updates, one after the other. */
static ak_value *update_by_gather(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type type = *ak_result_type(op);
    int axis = ak_op_is(op, "scatter") ? ak_op_axis(op, type.rank) : 0;
    size_t count = ak_count(&ak_op_arg(op, "indices")->tensor);
    if (!ak_streq(ak_op_string(op, "mode"), "update"))
        return NULL;
    const int64_t *places = ak_op_is(op, "scatter") ? known_indices(e, op, type.dims[axis])
                                                    : known_rows(e, op, &type, &count);
    int64_t extent = type.dims[axis];
    int64_t *sources =
        places && extent <= MOST_ROWS ? ak_emitter_alloc(e, (size_t)extent, sizeof *sources) : NULL;
    if (!sources)
        return NULL;
    for (int64_t i = 0; i < extent; i++)
        sources[i] = i;
    for (size_t i = 0; i < count; i++)
        sources[places[i]] = extent + (int64_t)i;
    ak_value *parts[2] = {ak_emit_reshape(e, ak_new_arg(e, op, "data"), &type)};
    type.dims[axis] = (int64_t)count;
    parts[1] = ak_emit_reshape(e, ak_new_arg(e, op, "updates"), &type);
    ak_value *taken =
        take_slices(e, ak_emit_concat(e, parts, 2, axis), axis, sources, (size_t)extent);
    return taken ? ak_emit_reshape(e, taken, ak_result_type(op)) : NULL;
}

/* One strided slice for each place in the window, or one plain slice for each window. */
static ak_value *windows_as_slices(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    anekit_type part = *ak_result_type(op);
    int axis = ak_op_axis(op, part.rank - 1);
    int64_t count = part.dims[axis], size = part.dims[axis + 1], stride = ak_op_int(op, "stride");
    if (AK_MIN(count, size) > 8 * MOST_SLICES)
        return NULL;
    bool by_window = count <= size;
    part.dims[axis + !by_window] = 1;
    ak_value *x = ak_new_operand(e, op, 0);
    ak_pieces pieces = {0};
    for (int64_t i = 0; i < AK_MIN(count, size); i++)
        ak_pieces_add(e, &pieces,
                      ak_emit_reshape(e,
                                      by_window ? ak_emit_slice(e, x, axis, i * stride, size)
                                                : ak_emit_strided(e, x, axis, i, count, stride),
                                      &part));
    return ak_pieces_join(e, &pieces, axis + !by_window);
}

const ak_rewrite ak_index_rewrites[] = {
    {AK_RULE_GATHER, "gather", gather_as_slices, "joins slices"},
    {AK_RULE_RANK_LIMIT, "gather", gather_as_slices, "joins slices"},
    {AK_RULE_EXTENT_LIMIT, "gather", gather_as_slices, "joins slices"},
    {AK_RULE_GATHER, "gather_nd", gather_rows, "joins slices"},
    {AK_RULE_OP_UNSUPPORTED, "scatter scatter_nd", update_by_gather, "joins slices"},
    {AK_RULE_OP_UNSUPPORTED, "scatter", scatter_as_slices, "joins slices"},
    {AK_RULE_OP_UNSUPPORTED, "sliding_windows", windows_as_slices, "joins slices"},
    {0},
};
