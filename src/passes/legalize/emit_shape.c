/* Reshaping, cutting and joining tensors, whether or not they fit the chip. */
#include "passes/legalize/emit.h"

/* Pieces that are a multiple of this keep whole rows of 64 bytes. */
#define PIECE_ALIGNMENT 128
#define MOST_ROWS 256

int64_t ak_axis_limit(const ak_emitter *e, int rank, int axis)
{
    if (axis >= rank - 2)
        return ak_chip_family(e->target.chip)->max_extent;
    return axis == 0 && rank >= 4 ? INT64_MAX : AK_CHIP_MAX_CHANNELS;
}

int ak_oversized_axis(const ak_emitter *e, const anekit_type *type)
{
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] > ak_axis_limit(e, type->rank, axis))
            return axis;
    }
    return -1;
}

bool ak_fits(const ak_emitter *e, const anekit_type *type)
{
    return type->rank <= AK_CHIP_MAX_RANK && ak_oversized_axis(e, type) < 0;
}

static int64_t largest_divisor(int64_t number, int64_t limit)
{
    int64_t divisor = AK_MAX(AK_MIN(number, limit), 1);
    while (number % divisor != 0)
        divisor--;
    return divisor;
}

static int64_t gcd(int64_t a, int64_t b)
{
    return b == 0 ? a : gcd(b, a % b);
}

/* A shape that fits, begins with `outer` and `middle`, and has `inner` elements after them. */
static bool shape_around(const ak_emitter *e, int64_t outer, int64_t middle, int64_t inner,
                         anekit_type *out)
{
    int64_t limit = ak_chip_family(e->target.chip)->max_extent;
    int64_t width = largest_divisor(inner, limit), height = largest_divisor(inner / width, limit);
    int64_t rest = inner / width / height;
    *out = rest == 1 ? (anekit_type){ANEKIT_FP16, 4, {outer, middle, height, width}}
                     : (anekit_type){ANEKIT_FP16, 5, {outer, middle, rest, height, width}};
    return ak_fits(e, out);
}

bool ak_fitting_shape(const ak_emitter *e, const anekit_type *type, anekit_type *out)
{
    *out = *type;
    /* Merging the leading axes leaves the rows as they are. */
    while (out->rank > AK_CHIP_MAX_RANK) {
        out->dims[1] *= out->dims[0];
        memmove(out->dims, out->dims + 1, (size_t)--out->rank * sizeof out->dims[0]);
        out->dims[out->rank] = 0;
    }
    bool is_found = ak_fits(e, out) || shape_around(e, 1, 1, (int64_t)anekit_type_count(type), out);
    out->dtype = type->dtype;
    return is_found;
}

int64_t ak_piece_size(int64_t extent, int64_t limit)
{
    int64_t count = (extent + limit - 1) / limit, size = (extent + count - 1) / count;
    return AK_MIN((int64_t)ak_align_up((size_t)size, PIECE_ALIGNMENT), limit);
}

anekit_type ak_type_insert(const anekit_type *type, int axis, int64_t extent)
{
    anekit_type longer = {type->dtype, AK_MIN(type->rank + 1, ANEKIT_MAX_RANK)};
    for (int i = 0; i < longer.rank; i++)
        longer.dims[i] = i == axis ? extent : type->dims[i - (i > axis)];
    return longer;
}

/* The axis along which a value is joined from pieces, or -1. */
static int joined_axis(const ak_value *value)
{
    if (!ak_op_is(value->op, "concat") || ak_op_int(value->op, "interleave"))
        return -1;
    int rank = ak_type_of(value)->rank;
    return (int)(ak_op_int(value->op, "axis") + rank) % rank;
}

static bool is_view(const ak_value *value)
{
    return value->op && value->op->def->op_class == AK_CLASS_VIEW;
}

bool ak_is_opaque(const ak_emitter *e, const ak_value *value)
{
    while (!ak_fits(e, ak_type_of(value)) && is_view(value))
        value = ak_operand(value->op, 0);
    return !ak_fits(e, ak_type_of(value)) && !value->is_constant && joined_axis(value) < 0;
}

void ak_pieces_add(ak_emitter *e, ak_pieces *pieces, ak_value *piece)
{
    if (!AK_PUSH(&e->arena, pieces->items, pieces->count, piece))
        ak_builder_fail_memory(e->rewriter->builder);
}

ak_value *ak_emit_concat(ak_emitter *e, ak_value *const *pieces, size_t count, int axis)
{
    if (count == 1)
        return pieces[0];
    anekit_arg *args = ak_emitter_alloc(e, count + 2, sizeof *args);
    if (!args)
        return &e->placeholder;
    for (size_t i = 0; i < count; i++)
        args[i] = (anekit_arg){"values", pieces[i]};
    args[count] = (anekit_arg){"axis", ak_emit_int(e, axis)};
    args[count + 1] = (anekit_arg){"interleave", ak_emit_bool(e, false)};
    return ak_emit_op(e, "concat", args, count + 2);
}

/* The axis of `shape` that has the same elements as `axis` of `type`, or -1. */
static int matching_axis(const anekit_type *type, int axis, const anekit_type *shape)
{
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == type->dims[axis] &&
            ak_dims_product(shape, 0, i) == ak_dims_product(type, 0, axis))
            return i;
    }
    return -1;
}

/* Reshapes the pieces so that they join along axis `to` of `shape`. */
static ak_value *reshape_pieces(ak_emitter *e, const ak_value *x, const anekit_type *shape, int to)
{
    int from = joined_axis(x);
    int64_t step = ak_type_of(x)->dims[from] / shape->dims[to];
    const ak_arg *values = &x->op->args[0];
    ak_pieces pieces = {0};
    for (size_t i = 0; i < values->count; i++) {
        anekit_type part = *shape;
        part.dims[to] = ak_type_of(values->values[i])->dims[from] / step;
        if (part.dims[to] > 0)
            ak_pieces_add(e, &pieces, ak_emit_reshape(e, values->values[i], &part));
    }
    return ak_pieces_join(e, &pieces, to);
}

/* One tensor that fits, with the elements of a concat that does not; else the concat. */
static ak_value *pack_pieces(ak_emitter *e, ak_value *x)
{
    const anekit_type *type = ak_type_of(x);
    int axis = joined_axis(x);
    int64_t step = 0;
    for (size_t i = 0; i < x->op->args[0].count; i++)
        step = gcd(ak_type_of(x->op->args[0].values[i])->dims[axis], step);
    anekit_type shape;
    if (step == 0 || !shape_around(e, ak_dims_product(type, 0, axis), type->dims[axis] / step,
                                   step * ak_dims_product(type, axis + 1, type->rank), &shape))
        return x;
    return reshape_pieces(e, x, &shape, 1);
}

static int first_long_axis(const anekit_type *type)
{
    int axis = 0;
    while (axis < type->rank - 1 && type->dims[axis] == 1)
        axis++;
    return axis;
}

/* A concat as one of vectors. NULL where that would take too many. */
static ak_value *flatten_pieces(ak_emitter *e, ak_value *x)
{
    const anekit_type *type = ak_type_of(x);
    int axis = first_long_axis(type);
    bool by_row = axis < joined_axis(x);
    size_t count = by_row ? (size_t)type->dims[axis] : x->op->args[0].count;
    ak_pieces pieces = {0};
    for (size_t i = 0; i < count && count <= MOST_ROWS; i++) {
        ak_value *part =
            by_row ? ak_emit_slice(e, x, axis, (int64_t)i, 1) : x->op->args[0].values[i];
        ak_pieces_add(e, &pieces, AK_RESHAPE(e, part, (int64_t)ak_count(&part->tensor)));
    }
    return pieces.count > 1 ? ak_pieces_join(e, &pieces, 0) : NULL;
}

/* For pieces whose sizes have no useful factor in common: cuts them anew, between rows of `shape`.
 */
static ak_value *recut_pieces(ak_emitter *e, ak_value *x, const anekit_type *shape)
{
    int axis = first_long_axis(shape);
    int64_t rows = shape->dims[axis], row = ak_dims_product(shape, axis + 1, shape->rank);
    int64_t step = AK_MAX(ak_axis_limit(e, 1, 0) / row, 1);
    ak_value *flat = rows / step <= MOST_ROWS ? flatten_pieces(e, x) : NULL;
    if (!flat)
        return x;
    ak_pieces pieces = {0};
    for (int64_t begin = 0; begin < rows; begin += step) {
        anekit_type part = *shape;
        part.dims[axis] = AK_MIN(step, rows - begin);
        ak_pieces_add(e, &pieces,
                      ak_emit_reshape(
                          e, ak_emit_slice(e, flat, 0, begin * row, part.dims[axis] * row), &part));
    }
    return ak_pieces_join(e, &pieces, axis);
}

ak_value *ak_emit_reshape(ak_emitter *e, ak_value *x, const anekit_type *shape)
{
    while (!ak_shape_equal(ak_type_of(x), shape) && is_view(x) && !ak_fits(e, ak_type_of(x)))
        x = x->op->args[0].values[0];
    if (ak_shape_equal(ak_type_of(x), shape) || !ak_emitter_ok(e))
        return x;
    if (ak_type_is_static(shape) && ak_dims_product(shape, 0, shape->rank) == 0) {
        anekit_type empty = *shape; /* to `reshape`, a 0 means the input's own extent */
        empty.dtype = ak_type_of(x)->dtype;
        return ak_emit_full(e, &empty, 0);
    }
    if (!x->is_constant && !ak_fits(e, ak_type_of(x)) && joined_axis(x) >= 0) {
        int to = matching_axis(ak_type_of(x), joined_axis(x), shape);
        ak_value *packed = to >= 0 ? reshape_pieces(e, x, shape, to) : pack_pieces(e, x);
        x = packed == x ? recut_pieces(e, x, shape) : packed;
        if (ak_shape_equal(ak_type_of(x), shape))
            return x;
    }
    if (shape->rank == 0)
        return AK_EMIT(e, "squeeze", {"x", x},
                       {"axes", ak_emit_axes(e, (1U << ak_type_of(x)->rank) - 1)});
    return AK_EMIT(e, "reshape", {"x", x}, {"shape", ak_emit_ints(e, shape->dims, shape->rank)});
}

ak_value *ak_emit_transpose(ak_emitter *e, ak_value *x, const int64_t *order)
{
    const anekit_type *type = ak_type_of(x);
    anekit_type shape = *type;
    bool keeps_order = ak_type_is_static(type);
    int64_t last = -1;
    for (int axis = 0; axis < type->rank && ak_emitter_ok(e); axis++) {
        shape.dims[axis] = type->dims[order[axis]];
        keeps_order &= shape.dims[axis] == 1 || order[axis] > last;
        last = shape.dims[axis] == 1 ? last : order[axis];
    }
    if (keeps_order)
        return ak_emit_reshape(e, x, &shape);
    return AK_EMIT(e, "transpose", {"x", x}, {"perm", ak_emit_ints(e, order, type->rank)});
}

ak_value *ak_emit_swap(ak_emitter *e, ak_value *x, int a, int b)
{
    int64_t order[ANEKIT_MAX_RANK];
    for (int axis = 0; axis < ANEKIT_MAX_RANK; axis++)
        order[axis] = axis == a ? b : axis == b ? a : axis;
    return a == b ? x : ak_emit_transpose(e, x, order);
}

/* Along a concat's own axis. They are kept, since it may be cut as many times as it has pieces. */
static const int64_t *piece_offsets(ak_emitter *e, const ak_value *x, int axis)
{
    const ak_arg *values = &x->op->args[0];
    int64_t *offsets = ak_map_get(&e->offsets, &x->id, sizeof x->id);
    if (offsets)
        return offsets;
    offsets = ak_emitter_alloc(e, values->count, sizeof *offsets);
    for (size_t i = 1; offsets && i < values->count; i++)
        offsets[i] = offsets[i - 1] + ak_type_of(values->values[i - 1])->dims[axis];
    if (offsets && !ak_map_put(&e->offsets, &x->id, sizeof x->id, offsets))
        ak_builder_fail_memory(e->rewriter->builder);
    return offsets;
}

static size_t piece_at(const int64_t *offsets, size_t count, int64_t position)
{
    size_t low = 0;
    for (size_t high = count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(offsets[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

static ak_value *slice_pieces(ak_emitter *e, const ak_value *x, int axis, int64_t begin,
                              int64_t size)
{
    const ak_arg *values = &x->op->args[0];
    int joined = joined_axis(x);
    ak_pieces pieces = {0};
    const int64_t *offsets = axis == joined ? piece_offsets(e, x, axis) : NULL;
    for (size_t i = offsets ? piece_at(offsets, values->count, begin) : 0; i < values->count; i++) {
        int64_t offset = offsets ? offsets[i] : 0;
        if (offset >= begin + size || !ak_emitter_ok(e))
            break;
        int64_t extent = ak_type_of(values->values[i])->dims[axis];
        int64_t from = AK_MAX(begin - offset, 0), to = AK_MIN(begin + size - offset, extent);
        if (from < to)
            ak_pieces_add(e, &pieces, ak_emit_slice(e, values->values[i], axis, from, to - from));
    }
    return ak_pieces_join(e, &pieces, joined);
}

/* Cuts whole blocks out first, then the ends from the blocks that they lie in. */
static ak_value *slice_by_blocks(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t size,
                                 int64_t block)
{
    ak_pieces pieces = {0};
    for (int64_t end = begin + size, next; begin < end; begin = next) {
        int64_t skipped = begin % block;
        bool is_whole = skipped == 0 && end - begin >= block;
        next = is_whole ? end / block * block : AK_MIN(begin - skipped + block, end);
        ak_value *blocks =
            ak_emit_slice(e, x, axis, begin - skipped, is_whole ? next - begin : block);
        ak_pieces_add(e, &pieces, ak_emit_slice(e, blocks, axis, skipped, next - begin));
    }
    return ak_pieces_join(e, &pieces, axis);
}

/* Cuts a reshaped tensor in a shape that fits. NULL where there is none. */
static ak_value *slice_view(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t size)
{
    anekit_type type = *ak_type_of(x), shape;
    ak_value *source = x->op->args[0].values[0];
    int same = matching_axis(&type, axis, ak_type_of(source));
    int64_t step = gcd(gcd(type.dims[axis], begin), size), extent = type.dims[axis];
    type.dims[axis] = size;
    if (same >= 0)
        return ak_emit_reshape(e, ak_emit_slice(e, source, same, begin, size), &type);
    if (extent / step > AK_CHIP_MAX_CHANNELS) {
        int64_t block = largest_divisor(extent, AK_CHIP_MAX_CHANNELS);
        return extent / block <= AK_CHIP_MAX_CHANNELS
                   ? slice_by_blocks(e, x, axis, begin, size, block)
                   : NULL;
    }
    if (!shape_around(e, ak_dims_product(&type, 0, axis), extent / step,
                      step * ak_dims_product(&type, axis + 1, type.rank), &shape))
        return NULL;
    ak_value *part = ak_emit_slice(e, ak_emit_reshape(e, x, &shape), 1, begin / step, size / step);
    return ak_emit_reshape(e, part, &type);
}

static ak_value *slice_as_rows(ak_emitter *e, ak_value *x, int64_t begin, int64_t size)
{
    int last = ak_type_of(x)->rank - 1;
    if (last == 0) {
        ak_value *column = AK_RESHAPE(e, x, ak_type_of(x)->dims[0], 1);
        return AK_RESHAPE(e, ak_emit_slice(e, column, 0, begin, size), size);
    }
    ak_value *rows = ak_emit_slice(e, ak_emit_swap(e, x, last - 1, last), last - 1, begin, size);
    return ak_emit_swap(e, rows, last - 1, last);
}

ak_value *ak_emit_slice(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t size)
{
    anekit_type type = *ak_type_of(x);
    if (size == type.dims[axis] || !ak_emitter_ok(e))
        return x;
    ak_value *found = NULL;
    if (x->is_constant)
        found = ak_emit_compressed_slice(e, x, axis, begin, size);
    else if (!ak_fits(e, &type) && !ak_is_opaque(e, x))
        found = is_view(x) ? slice_view(e, x, axis, begin, size)
                           : slice_pieces(e, x, axis, begin, size);
    else if (ak_fits(e, &type) && begin > 0 && axis == type.rank - 1 &&
             ak_rule_applies(AK_RULE_SLICE_WIDTH_SATURATION, e->target))
        found = slice_as_rows(e, x, begin, size);
    if (found)
        return found;
    int64_t begins[ANEKIT_MAX_RANK] = {0};
    begins[axis] = begin;
    type.dims[axis] = size;
    ak_value *first = ak_emit_ints(e, begins, type.rank);
    return AK_EMIT(e, "slice_by_size", {"x", x}, {"begin", first},
                   {"size", ak_emit_ints(e, type.dims, type.rank)});
}

ak_value *ak_emit_reverse(ak_emitter *e, ak_value *x, int axis)
{
    if (ak_type_of(x)->dims[axis] == 1)
        return x;
    return AK_EMIT(e, "reverse", {"x", x}, {"axes", ak_emit_axes(e, 1U << axis)});
}

ak_value *ak_emit_strided(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t count,
                          int64_t stride)
{
    if (count == 1 || stride == 1)
        return ak_emit_slice(e, x, axis, begin, count);
    int64_t last = begin + (count - 1) * stride;
    if (stride < 0)
        return ak_emit_reverse(e, ak_emit_strided(e, x, axis, last, count, -stride), axis);
    anekit_type type = *ak_type_of(x);
    /* The elements are one column of a matrix with rows of `stride`, if there is room for it. */
    int64_t start = AK_MIN(begin, type.dims[axis] - count * stride);
    if (start < 0) {
        ak_value *parts[2] = {ak_emit_strided(e, x, axis, begin, count - 1, stride)};
        parts[1] = ak_emit_slice(e, x, axis, last, 1);
        return ak_emit_concat(e, parts, 2, axis);
    }
    ak_value *rows = AK_RESHAPE(e, ak_emit_slice(e, x, axis, start, count * stride),
                                ak_dims_product(&type, 0, axis), count, stride,
                                ak_dims_product(&type, axis + 1, type.rank));
    type.dims[axis] = count;
    return ak_emit_reshape(e, ak_emit_slice(e, rows, 2, begin - start, 1), &type);
}

ak_value *ak_emit_window(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t size,
                         double fill)
{
    anekit_type edge = *ak_type_of(x);
    int64_t before = AK_MIN(AK_MAX(-begin, 0), size);
    int64_t inside = AK_MAX(AK_MIN(begin + size, edge.dims[axis]) - AK_MAX(begin, 0), 0);
    ak_pieces pieces = {0};
    edge.dims[axis] = before;
    if (before > 0)
        ak_pieces_add(e, &pieces, ak_emit_full(e, &edge, fill));
    if (inside > 0)
        ak_pieces_add(e, &pieces, ak_emit_slice(e, x, axis, AK_MAX(begin, 0), inside));
    edge.dims[axis] = size - before - inside;
    if (edge.dims[axis] > 0)
        ak_pieces_add(e, &pieces, ak_emit_full(e, &edge, fill));
    return ak_pieces_join(e, &pieces, axis);
}

/* Doubling keeps the number of ops logarithmic. */
ak_value *ak_emit_repeat(ak_emitter *e, ak_value *x, int axis, int64_t times)
{
    if (times == 1)
        return x;
    ak_value *half = ak_emit_repeat(e, x, axis, times / 2);
    return ak_emit_concat(e, (ak_value *[]){half, half, x}, 2 + (size_t)(times % 2), axis);
}
