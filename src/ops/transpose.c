/* Ops that put the elements of x in another order. */
#include "ops/transpose.h"

#include "ops/registry.h"
#include "ops/shapes.h"

enum {
    X
};

typedef struct rearranger {
    anekit_status (*resolve)(const ak_call *call, ak_rearrangement *out);
    /* A shuffle splits x into six axes, and permutes them. */
    bool to_space;
    bool channel_first; /* depth is [channel, row, column], not [row, column, channel] */
} rearranger;

anekit_status ak_rearrangement_resolve(const ak_call *call, ak_rearrangement *out)
{
    const rearranger *rule = call->def->variant;
    return rule->resolve(call, out);
}

static anekit_status rearrange_eval(ak_call *call)
{
    ak_rearrangement plan;
    AK_TRY(ak_rearrangement_resolve(call, &plan));
    ak_copy_view(&call->results[0], NULL, call->args[X], &plan.view, &plan.shape);
    return ANEKIT_OK;
}

bool ak_is_rearrangement(const ak_op_def *def)
{
    return def->eval == rearrange_eval;
}

anekit_status ak_transpose_order(const ak_call *call, int order[ANEKIT_MAX_RANK])
{
    int rank = call->args[X]->type.rank;
    int64_t perm[ANEKIT_MAX_RANK];
    AK_TRY(ak_call_ints(call, 1, rank, 0, perm));
    uint32_t seen = 0;
    for (int i = 0; i < rank; i++) {
        AK_TRY(ak_call_axis(call, perm[i], rank, &order[i]));
        if (seen >> order[i] & 1)
            return ak_call_invalid(call, "'perm' names axis %d twice, but must name each axis once",
                                   order[i]);
        seen |= 1U << order[i];
    }
    return ANEKIT_OK;
}

static anekit_status transpose_infer(ak_call *call)
{
    const anekit_type *x = &call->args[X]->type;
    int order[ANEKIT_MAX_RANK] = {0};
    AK_TRY(ak_transpose_order(call, order));
    call->results[0].type = *x;
    for (int axis = 0; axis < x->rank; axis++)
        call->results[0].type.dims[axis] = x->dims[order[axis]];
    return ANEKIT_OK;
}

static anekit_status transpose_resolve(const ak_call *call, ak_rearrangement *out)
{
    int order[ANEKIT_MAX_RANK] = {0};
    AK_TRY(ak_transpose_order(call, order));
    out->view = ak_view_permuted(&call->args[X]->type, order, &out->shape);
    return ANEKIT_OK;
}

static anekit_status reverse_infer(ak_call *call)
{
    uint32_t axes = 0;
    AK_TRY(ak_call_axes(call, 1, call->args[X]->type.rank, ~0U, &axes));
    return ak_infer_like_input(call);
}

static anekit_status reverse_resolve(const ak_call *call, ak_rearrangement *out)
{
    out->shape = call->args[X]->type;
    out->view = ak_view_dense(&out->shape);
    uint32_t axes = 0;
    AK_TRY(ak_call_axes(call, 1, out->shape.rank, ~0U, &axes));
    for (int axis = 0; axis < out->shape.rank; axis++) {
        if (axes >> axis & 1) {
            out->view.offset += (out->shape.dims[axis] - 1) * out->view.strides[axis];
            out->view.strides[axis] *= -1;
        }
    }
    return ANEKIT_OK;
}

enum {
    WINDOW_AXIS = 1,
    WINDOW_SIZE,
    WINDOW_STRIDE
};

static anekit_status windows_infer(ak_call *call)
{
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    int axis = 0;
    AK_TRY(ak_axis_argument(call, WINDOW_AXIS, &axis));
    int64_t size = ak_call_int(call, WINDOW_SIZE);
    int64_t stride = ak_call_int(call, WINDOW_STRIDE);
    int64_t *length = &type->dims[axis];
    if (size < 1 || stride < 1)
        return ak_call_invalid(
            call, "'size' is %" PRId64 " and 'stride' is %" PRId64 ", but both must be positive",
            size, stride);
    if (*length != ANEKIT_DIM_UNKNOWN && size > *length)
        return ak_call_invalid(call,
                               "'size' is %" PRId64 ", but axis %d has only %" PRId64 " elements",
                               size, axis, *length);
    if (*length != ANEKIT_DIM_UNKNOWN)
        *length = (*length - size) / stride + 1;
    return ak_shape_insert(call, type, axis + 1, size);
}

static anekit_status windows_resolve(const ak_call *call, ak_rearrangement *out)
{
    int axis = 0;
    AK_TRY(ak_axis_argument(call, WINDOW_AXIS, &axis));
    out->shape = call->results[0].type;
    out->view = ak_view_dense(&call->args[X]->type);
    for (int i = out->shape.rank - 1; i > axis; i--)
        out->view.strides[i] = out->view.strides[i - 1];
    if (out->shape.dims[axis] > 1)
        out->view.strides[axis] *= ak_call_int(call, WINDOW_STRIDE);
    return ANEKIT_OK;
}

static anekit_status shuffle_infer(ak_call *call)
{
    const rearranger *rule = call->def->variant;
    AK_TRY(ak_require_rank(call, X, 4, 4));
    const char *name = call->def->params[1].name;
    int64_t block = ak_call_int(call, 1);
    if (block < 1)
        return ak_call_invalid(call, "'%s' is %" PRId64 ", but must be positive", name, block);
    anekit_type *type = &call->results[0].type;
    *type = call->args[X]->type;
    for (int axis = 1; axis < 4; axis++) {
        int64_t factor = axis == 1 ? ak_dim_mul(block, block) : block;
        int64_t *dim = &type->dims[axis];
        if ((axis == 1) != rule->to_space || *dim == ANEKIT_DIM_UNKNOWN)
            *dim = ak_dim_mul(*dim, factor);
        else if (*dim % factor == 0)
            *dim /= factor;
        else
            return ak_call_invalid(call,
                                   "axis %d has the size %" PRId64
                                   ", but with this '%s' it must be "
                                   "a multiple of %" PRId64,
                                   axis, *dim, name, factor);
    }
    return ANEKIT_OK;
}

static anekit_status shuffle_resolve(const ak_call *call, ak_rearrangement *out)
{
    /* By to_space, then by channel_first. */
    static const int orders[2][2][6] = {{{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}},
                                        {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}}};
    const rearranger *rule = call->def->variant;
    const anekit_type *x = &call->args[X]->type;
    const int64_t *y = call->results[0].type.dims;
    int64_t b = ak_call_int(call, 1);
    anekit_type split = {x->dtype, 6, {y[0], x->dims[1], y[2], b, y[3], b}};
    if (rule->to_space) {
        split = (anekit_type){x->dtype, 6, {y[0], b, b, b, x->dims[2], x->dims[3]}};
        split.dims[rule->channel_first ? 1 : 3] = y[1];
    }
    out->view = ak_view_permuted(&split, orders[rule->to_space][rule->channel_first], &out->shape);
    return ANEKIT_OK;
}

enum {
    LENGTHS = 1,
    SEQ_AXIS,
    BATCH_AXIS
};

static anekit_status sequence_axes(const ak_call *call, int *sequence, int *batch)
{
    AK_TRY(ak_axis_argument(call, SEQ_AXIS, sequence));
    AK_TRY(ak_axis_argument(call, BATCH_AXIS, batch));
    if (*sequence == *batch)
        return ak_call_invalid(call, "'seq_axis' and 'batch_axis' are both %d, but must differ",
                               *batch);
    anekit_type batches = {.rank = 1, .dims = {call->args[X]->type.dims[*batch]}};
    return ak_require_shape(call, LENGTHS, &batches);
}

static anekit_status reverse_sequence_infer(ak_call *call)
{
    int sequence = 0;
    int batch = 0;
    AK_TRY(sequence_axes(call, &sequence, &batch));
    return ak_infer_like_input(call);
}

static anekit_status reverse_sequence_eval(ak_call *call)
{
    const ak_tensor *x = call->args[X];
    int sequence = 0;
    int batch = 0;
    AK_TRY(sequence_axes(call, &sequence, &batch));
    AK_TRY(ak_eval_copy(call));
    anekit_type part = x->type;
    part.dims[batch] = 1;
    ak_view to = ak_view_dense(&x->type);
    ak_view from = to;
    from.strides[sequence] *= -1;
    for (int64_t i = 0; i < x->type.dims[batch]; i++) {
        int64_t length = ak_get_int(call->args[LENGTHS], (size_t)i);
        if (length < 0 || length > x->type.dims[sequence])
            return ak_call_run_error(call, "the length %" PRId64 " is out of range: 0 to %" PRId64,
                                     length, x->type.dims[sequence]);
        part.dims[sequence] = length;
        to.offset = i * to.strides[batch];
        from.offset = to.offset + (length - 1) * to.strides[sequence];
        ak_copy_view(&call->results[0], &to, x, &from, &part);
    }
    return ANEKIT_OK;
}

static const ak_param transpose_params[] = {{"x", AK_VALUES}, {"perm", AK_INT32, AK_KNOWN}, {0}};
static const ak_param reverse_params[] = {
    {"x", AK_VALUES}, {"axes", AK_INT32, AK_KNOWN | AK_OPTIONAL}, {0}};
static const ak_param windows_params[] = {
    {"x", AK_VALUES},
    {"axis", AK_INT32, AK_SETTING},
    {"size", AK_INT32, AK_SETTING},
    {"stride", AK_INT32, AK_SETTING, "1"},
    {0},
};
static const ak_param block_params[] = {
    {"x", AK_VALUES}, {"block_size", AK_INT32, AK_SETTING}, {0}};
static const ak_param shuffle_params[] = {
    {"x", AK_VALUES}, {"upscale_factor", AK_INT32, AK_SETTING}, {0}};
static const ak_param unshuffle_params[] = {
    {"x", AK_VALUES}, {"downscale_factor", AK_INT32 | AK_DTYPE(ANEKIT_UINT32), AK_SETTING}, {0}};
static const ak_param reverse_sequence_params[] = {
    {"x", AK_VALUES},
    {"lengths", AK_INTS},
    {"seq_axis", AK_INT32, AK_SETTING, "0"},
    {"batch_axis", AK_INT32, AK_SETTING, "0"},
    {0},
};

#define REARRANGE_OP(op, opset, parameters, inference, rule, ...)                                  \
    {                                                                                              \
        .name = (op), .since = (opset), .op_class = AK_CLASS_MOVE, .params = (parameters),         \
        .infer = (inference), .eval = rearrange_eval, .grad = (rule),                              \
        .variant = &(const rearranger){__VA_ARGS__},                                               \
    }
#define SHUFFLE_OP(op, opset, parameters, ...)                                                     \
    REARRANGE_OP(op, opset, parameters, shuffle_infer, ak_grad_shuffle, shuffle_resolve,           \
                 __VA_ARGS__)

const ak_op_def ak_ops_transpose[] = {
    REARRANGE_OP("transpose", 0, transpose_params, transpose_infer, ak_grad_transpose,
                 transpose_resolve),
    REARRANGE_OP("reverse", 0, reverse_params, reverse_infer, ak_grad_same_op, reverse_resolve),
    REARRANGE_OP("sliding_windows", 0, windows_params, windows_infer, NULL, windows_resolve),
    SHUFFLE_OP("depth_to_space", 0, block_params, .to_space = true),
    SHUFFLE_OP("space_to_depth", 0, block_params, .to_space = false),
    SHUFFLE_OP("pixel_shuffle", 0, shuffle_params, .to_space = true, .channel_first = true),
    SHUFFLE_OP("pixel_unshuffle", 16, unshuffle_params, .channel_first = true),
    {"reverse_sequence", 0, AK_CLASS_MOVE, reverse_sequence_params, reverse_sequence_infer,
     reverse_sequence_eval, .grad = ak_grad_same_op},
    {0},
};
