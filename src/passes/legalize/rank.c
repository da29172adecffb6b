/* Ranks above the limit: neighbouring axes that an op treats alike become one. */
#include "ops/transpose.h"
#include "passes/legalize/legalizer.h"

#define MOST_PIECES 256
#define MOST_OPERANDS 3
#define MATMUL_BATCH_RANK 2

/* Runs of the axes of a shape, each of which becomes one axis. */
typedef struct grouping {
    int count;
    struct {
        int begin, end;
        int64_t extent;
        unsigned role;
    } runs[ANEKIT_MAX_RANK];
} grouping;

/* Axes of 1 go with any other. The cheapest pairs merge first, so extents grow least. */
static bool group_axes(const anekit_type *shape, const unsigned *roles, int most, grouping *out)
{
    *out = (grouping){shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        out->runs[axis].begin = axis;
        out->runs[axis].end = axis + 1;
        out->runs[axis].extent = shape->dims[axis];
        out->runs[axis].role = roles[axis];
    }
    while (out->count > most) {
        int best = -1;
        int64_t least = INT64_MAX;
        for (int i = 0; i + 1 < out->count; i++) {
            int64_t a = out->runs[i].extent, b = out->runs[i + 1].extent;
            int64_t cost = a == 1 || b == 1 ? 0 : a * b;
            if ((cost == 0 || out->runs[i].role == out->runs[i + 1].role) && cost < least)
                best = i, least = cost;
        }
        if (best < 0)
            return false;
        if (out->runs[best].extent == 1)
            out->runs[best].role = out->runs[best + 1].role;
        out->runs[best].extent *= out->runs[best + 1].extent;
        out->runs[best].end = out->runs[best + 1].end;
        memmove(&out->runs[best + 1], &out->runs[best + 2],
                (size_t)(--out->count - best - 1) * sizeof out->runs[0]);
    }
    return true;
}

/* The extent of an operand along an axis of the `rank` that it is broadcast to. */
static int64_t aligned_extent(const anekit_type *type, int rank, int axis)
{
    axis -= rank - type->rank;
    return axis < 0 ? 1 : type->dims[axis];
}

/* Merges the grouped axes, and keeps those after them. */
static ak_value *merge(ak_emitter *e, ak_value *x, int rank, const grouping *groups)
{
    anekit_type shape = {ANEKIT_FP16};
    for (; shape.rank < groups->count; shape.rank++) {
        shape.dims[shape.rank] = 1;
        for (int axis = groups->runs[shape.rank].begin; axis < groups->runs[shape.rank].end; axis++)
            shape.dims[shape.rank] *= aligned_extent(ak_type_of(x), rank, axis);
    }
    for (int axis = groups->runs[groups->count - 1].end; axis < rank; axis++)
        shape.dims[shape.rank++] = aligned_extent(ak_type_of(x), rank, axis);
    return ak_emit_reshape(e, x, &shape);
}

/* Where no two neighbours are alike, an axis goes by being cut into single steps. */
static ak_value *cut_shortest_axis(ak_legalizer *z, const ak_op *op, int rank, uint32_t excluded)
{
    const anekit_type *type = ak_result_type(op);
    int best = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (type->dims[axis] > 1 && !(excluded >> axis & 1U) &&
            (best < 0 || type->dims[axis] < type->dims[best]))
            best = axis;
    }
    return best >= 0 && type->dims[best] <= MOST_PIECES ? ak_split_op(z, op, best, 1) : NULL;
}

/* Merges the first `merged` axes of the result, along which `count` operands broadcast. */
static ak_value *merge_broadcast(ak_legalizer *z, const ak_op *op, int count, int merged, int most)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *result = ak_result_type(op);
    anekit_type shape = *result;
    shape.rank = merged;
    unsigned roles[ANEKIT_MAX_RANK] = {0};
    for (int axis = 0; axis < merged; axis++) {
        for (int i = 0; i < count; i++)
            roles[axis] |=
                (unsigned)(aligned_extent(ak_operand_type(op, i), result->rank, axis) == 1) << i;
    }
    grouping groups;
    if (!group_axes(&shape, roles, most, &groups))
        return cut_shortest_axis(z, op, merged, 0);
    anekit_arg changes[MOST_OPERANDS];
    for (int i = 0; i < count; i++) {
        ak_value *x = ak_new_operand(e, op, i);
        bool is_untouched = ak_type_of(x)->rank <= result->rank - merged;
        changes[i] = (anekit_arg){op->def->params[i].name,
                                  is_untouched ? x : merge(e, x, result->rank, &groups)};
    }
    return ak_emit_reshape(e, ak_emit_like(e, op, changes, (size_t)count), result);
}

static ak_value *merge_elementwise(ak_legalizer *z, const ak_op *op)
{
    int count = ak_elementwise_operands(op);
    return count ? merge_broadcast(z, op, count, ak_result_type(op)->rank, AK_CHIP_MAX_RANK) : NULL;
}

static ak_value *merge_product(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *x = ak_operand_type(op, 0), *y = ak_operand_type(op, 1);
    if (ak_op_is(op, "linear")) {
        ak_value *rows =
            AK_RESHAPE(e, ak_new_operand(e, op, 0), ak_dims_product(x, 0, x->rank - 3),
                       x->dims[x->rank - 3], x->dims[x->rank - 2], x->dims[x->rank - 1]);
        return ak_emit_reshape(e, AK_EMIT_LIKE(e, op, {"x", rows}), ak_result_type(op));
    }
    if (x->rank > 1 && y->rank > 1)
        return merge_broadcast(z, op, 2, ak_result_type(op)->rank - 2, MATMUL_BATCH_RANK);
    return ak_vector_as_matrix(z, op);
}

/* Reductions, softmax and the others that work along some axes and keep the rest apart. */
static ak_value *merge_around_axes(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    if (!ak_works_along_axes(op) || ak_op_is(op, "layer_norm"))
        return NULL;
    const anekit_type *type = ak_operand_type(op, 0);
    uint32_t axes = ak_op_reduced_axes(op), merged_axes = 0;
    bool has_one_axis = ak_param_index(op->def, "axis") >= 0;
    unsigned roles[ANEKIT_MAX_RANK] = {0};
    for (int axis = 0; axis < type->rank; axis++)
        roles[axis] = axes >> axis & 1U;
    grouping groups;
    if (!group_axes(type, roles, AK_CHIP_MAX_RANK, &groups))
        return ak_result_type(op)->rank == type->rank ? cut_shortest_axis(z, op, type->rank, axes)
                                                      : ak_keep_reduced_axes(z, op);
    int last = 0;
    for (int i = 0; i < groups.count; i++) {
        if (groups.runs[i].role)
            merged_axes |= 1U << (last = i);
    }
    anekit_type shape = *ak_type_of(merge(e, ak_new_operand(e, op, 0), type->rank, &groups));
    if (!merged_axes) {
        /* The op works along an axis of 1, which has been merged away. */
        shape = (anekit_type){shape.dtype, 3, {ak_dims_product(&shape, 0, 4), 1, shape.dims[4]}};
        merged_axes = 1U << (last = 1);
    }
    ak_value *x = ak_emit_reshape(e, ak_new_operand(e, op, 0), &shape);
    ak_value *result = has_one_axis
                           ? AK_EMIT_LIKE(e, op, {"x", x}, {"axis", ak_emit_int(e, last)})
                           : AK_EMIT_LIKE(e, op, {"x", x}, {"axes", ak_emit_axes(e, merged_axes)});
    return ak_emit_reshape(e, result, ak_result_type(op));
}

/* The axes of x in runs that stay together; order[i] is the run that comes i-th in the result. */
static int find_runs(const anekit_type *type, const int *perm, int64_t *extents, int64_t *order)
{
    int place[ANEKIT_MAX_RANK] = {0}, first[ANEKIT_MAX_RANK] = {0}, kept = 0, count = 0,
        previous = -2;
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[perm[i]] != 1)
            place[perm[i]] = kept++;
    }
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] == 1)
            continue;
        if (place[axis] != previous + 1) {
            first[count] = place[axis];
            extents[count++] = 1;
        }
        extents[count - 1] *= type->dims[axis];
        previous = place[axis];
    }
    for (int run = 0; run < count; run++) {
        int before = 0;
        for (int other = 0; other < count; other++)
            before += first[other] < first[run];
        order[before] = run;
    }
    return count;
}

/* Brings one run after another to its place, until one transpose can finish. */
static ak_value *transpose_in_steps(ak_emitter *e, ak_value *x, const anekit_type *type,
                                    const int *perm)
{
    anekit_type runs = {ANEKIT_FP16};
    int64_t order[ANEKIT_MAX_RANK] = {0};
    runs.rank = find_runs(type, perm, runs.dims, order);
    if (runs.rank <= AK_CHIP_MAX_RANK)
        return runs.rank < 2 ? x : ak_emit_transpose(e, ak_emit_reshape(e, x, &runs), order);
    int to = order[0] == 0, from = (int)order[to], rest[ANEKIT_MAX_RANK] = {0};
    x = AK_RESHAPE(e, x, ak_dims_product(&runs, 0, to), ak_dims_product(&runs, to, from),
                   runs.dims[from], ak_dims_product(&runs, from + 1, runs.rank));
    anekit_type moved = runs;
    for (int i = 0; i < runs.rank; i++) {
        int run = (int)order[i];
        rest[i] = run == from ? to : run >= to && run < from ? run + 1 : run;
        moved.dims[rest[i]] = runs.dims[run];
    }
    return transpose_in_steps(e, ak_emit_swap(e, x, 1, 2), &moved, rest);
}

static ak_value *merge_transpose(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_call call;
    int perm[ANEKIT_MAX_RANK];
    if (!ak_emitter_call(e, op, &call) || ak_transpose_order(&call, perm) != ANEKIT_OK)
        return NULL;
    ak_value *moved = transpose_in_steps(e, ak_new_operand(e, op, 0), ak_operand_type(op, 0), perm);
    return ak_emit_reshape(e, moved, ak_result_type(op));
}

#define MERGED "works on merged axes"

const ak_rewrite ak_rank_rewrites[] = {
    {AK_RULE_RANK_LIMIT, "transpose", merge_transpose, MERGED},
    {AK_RULE_RANK_LIMIT, "matmul linear", merge_product, MERGED},
    {AK_RULE_MATMUL_RANK, NULL, merge_product, "merged the batch axes"},
    {AK_RULE_RANK_LIMIT, NULL, merge_elementwise, MERGED},
    {AK_RULE_RANK_LIMIT, NULL, merge_around_axes, MERGED},
    {0},
};
