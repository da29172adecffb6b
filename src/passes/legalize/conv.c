/* Convolutions and pools that are too wide, too deep or too long. */
#include "ops/window.h"
#include "passes/legalize/legalizer.h"

static bool window_of(ak_emitter *e, const ak_op *op, ak_window *window)
{
    ak_call call;
    return ak_emitter_call(e, op, &call) &&
           (ak_op_is(op, "conv")             ? ak_conv_window(&call, window)
            : ak_op_is(op, "conv_transpose") ? ak_conv_transpose_window(&call, window)
                                             : ak_pool_window(&call, window)) == ANEKIT_OK;
}

/* The convolution, or the pool that `op` is, over the given window. `weight` is NULL for a pool. */
static ak_value *emit_window_op(ak_emitter *e, const ak_op *op, const ak_window *window,
                                ak_value *x, ak_value *weight)
{
    int64_t pad[2 * AK_MAX_SPATIAL] = {0};
    bool is_padded = false;
    for (int i = 0; i < window->rank; i++) {
        pad[2 * i] = window->pad_before[i];
        pad[2 * i + 1] = window->pad_after[i];
        is_padded |= pad[2 * i] || pad[2 * i + 1];
    }
    anekit_arg args[7] = {{"x", x}, {"strides", ak_emit_ints(e, window->strides, window->rank)}};
    args[2] = (anekit_arg){"pad_type", ak_emit_string(e, is_padded ? "custom" : "valid")};
    args[3] = (anekit_arg){"pad", ak_emit_ints(e, pad, 2 * window->rank)};
    if (!weight) {
        args[4] = (anekit_arg){"kernel_sizes", ak_emit_ints(e, window->kernel, window->rank)};
        return ak_emit_like(e, op, args, 5);
    }
    args[4] = (anekit_arg){"weight", weight};
    args[5] = (anekit_arg){"dilations", ak_emit_ints(e, window->dilations, window->rank)};
    args[6] = (anekit_arg){"groups", ak_emit_int(e, window->groups)};
    return ak_emit_op(e, "conv", args, 7);
}

static ak_value *separate_bias(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_value *bias = ak_new_arg(e, op, "bias");
    return bias ? ak_emit_bias(e, AK_EMIT_LIKE(e, op, {"bias", NULL}), bias, 1) : NULL;
}

/* The input that taps from `first` on read along a spatial axis, with its padding made real. */
static ak_value *reach_of_taps(ak_emitter *e, ak_value *x, ak_window *window, int i, int64_t first,
                               int64_t taps)
{
    int64_t begin = first * window->dilations[i] - window->pad_before[i];
    int64_t size =
        (window->out[i] - 1) * window->strides[i] + (taps - 1) * window->dilations[i] + 1;
    window->pad_before[i] = window->pad_after[i] = 0;
    return ak_emit_window(e, x, 2 + i, begin, size, 0);
}

/* What one tap reads along a spatial axis: an element for each output. */
static ak_value *reach_of_tap(ak_emitter *e, ak_value *x, ak_window window, int i, int64_t tap)
{
    return ak_emit_strided(e, reach_of_taps(e, x, &window, i, tap, 1), 2 + i, 0, window.out[i],
                           window.strides[i]);
}

/* [N, C, ..., L * s, ...] becomes [N, C * s, ..., L, ...]. */
static ak_value *phases_to_channels(ak_emitter *e, ak_value *x, int axis, int64_t stride)
{
    anekit_type type = *ak_type_of(x);
    type.dims[axis] /= stride;
    anekit_type split = ak_type_insert(&type, axis + 1, stride);
    int64_t order[ANEKIT_MAX_RANK] = {0};
    for (int i = 0; i < split.rank; i++)
        order[i] = i < 2 || i > axis + 1 ? i : i == 2 ? axis + 1 : i - 1;
    type.dims[1] *= stride;
    return ak_emit_reshape(e, ak_emit_transpose(e, ak_emit_reshape(e, x, &split), order), &type);
}

/* A kernel of k taps at stride s is one of k / s taps at stride 1 over s times the channels. */
static ak_value *fold_stride(ak_emitter *e, const ak_op *op, ak_window window, int i)
{
    int64_t stride = window.strides[i], taps = (window.kernel[i] + stride - 1) / stride;
    ak_value *x = reach_of_taps(e, ak_new_operand(e, op, 0), &window, i, 0, taps * stride);
    x = phases_to_channels(e, x, 2 + i, stride);
    ak_value *weight = ak_emit_window(e, ak_new_operand(e, op, 1), 2 + i, 0, taps * stride, 0);
    window.strides[i] = 1;
    return emit_window_op(e, op, &window, x, phases_to_channels(e, weight, 2 + i, stride));
}

static ak_value *add_tap_groups(ak_emitter *e, const ak_op *op, const ak_window *window, int i,
                                int64_t limit)
{
    ak_value *sum = NULL;
    for (int64_t first = 0; first < window->kernel[i] && ak_emitter_ok(e); first += limit) {
        ak_window part = *window;
        int64_t taps = AK_MIN(limit, window->kernel[i] - first);
        ak_value *x = reach_of_taps(e, ak_new_operand(e, op, 0), &part, i, first, taps);
        ak_value *weight = ak_emit_slice(e, ak_new_operand(e, op, 1), 2 + i, first, taps);
        sum = ak_emit_sum(e, sum, emit_window_op(e, op, &part, x, weight));
    }
    return sum;
}

/* One two-dimensional convolution for each tap in depth, with the depth in the batch. */
static ak_value *add_depth_taps(ak_emitter *e, const ak_op *op, const ak_window *window)
{
    ak_window plane = *window;
    plane.rank = 2;
    for (int i = 0; i < 2; i++) {
        plane.strides[i] = window->strides[i + 1];
        plane.dilations[i] = window->dilations[i + 1];
        plane.pad_before[i] = window->pad_before[i + 1];
        plane.pad_after[i] = window->pad_after[i + 1];
    }
    ak_value *sum = NULL;
    for (int64_t tap = 0; tap < window->kernel[0] && ak_emitter_ok(e); tap++) {
        ak_value *x =
            ak_emit_swap(e, reach_of_tap(e, ak_new_operand(e, op, 0), *window, 0, tap), 1, 2);
        x = AK_RESHAPE(e, x, window->batch * window->out[0], window->in_channels, window->in[1],
                       window->in[2]);
        ak_value *weight = AK_RESHAPE(e, ak_emit_slice(e, ak_new_operand(e, op, 1), 2, tap, 1),
                                      window->out_channels, window->in_channels / window->groups,
                                      window->kernel[1], window->kernel[2]);
        sum = ak_emit_sum(e, sum, emit_window_op(e, op, &plane, x, weight));
    }
    return ak_emit_swap(e,
                        AK_RESHAPE(e, ak_emitted(e, sum), window->batch, window->out[0],
                                   window->out_channels, window->out[1], window->out[2]),
                        1, 2);
}

static ak_value *narrow_kernel(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const ak_family *family = ak_chip_family(e->target.chip);
    ak_window window;
    if (!window_of(e, op, &window))
        return NULL;
    if (window.rank == 3)
        return add_depth_taps(e, op, &window);
    for (int i = window.rank - 1; i >= 0; i--) {
        int64_t limit = i == window.rank - 1 ? family->max_kernel_width : family->max_kernel_height;
        if (limit == 0 || window.kernel[i] <= limit)
            continue;
        return window.strides[i] > 1 && window.dilations[i] == 1
                   ? fold_stride(e, op, window, i)
                   : add_tap_groups(e, op, &window, i, limit);
    }
    /* What remains is a kernel that is taller than its input. */
    return add_tap_groups(e, op, &window, 0, window.kernel[0]);
}

/* Puts dilation - 1 zeros after each tap. */
static ak_value *spread_taps(ak_emitter *e, ak_value *weight, int axis, int64_t dilation)
{
    anekit_type type = *ak_type_of(weight), split = ak_type_insert(&type, axis + 1, 1);
    type.dims[axis] *= dilation;
    weight = ak_emit_window(e, ak_emit_reshape(e, weight, &split), axis + 1, 0, dilation, 0);
    return ak_emit_reshape(e, weight, &type);
}

/* Each phase of a conv_transpose's stride is an ordinary convolution. This gives their weights, as
 * [out * phases, in / groups, taps...], and makes `window` theirs. */
static ak_value *phase_weights(ak_emitter *e, ak_value *weight, ak_window *window)
{
    int rank = window->rank;
    int64_t depth = window->in_channels / window->groups;
    anekit_type split = {
        ANEKIT_FP16, 3 + 2 * rank, {window->groups, depth, window->out_channels / window->groups}};
    anekit_type merged = {ANEKIT_FP16, 2 + rank, {window->out_channels, depth}};
    int64_t order[ANEKIT_MAX_RANK] = {0, 2};
    order[2 + rank] = 1;
    for (int i = 0; i < rank; i++) {
        int64_t stride = window->strides[i];
        int64_t taps = ((window->kernel[i] - 1) * window->dilations[i] + stride) / stride;
        weight = ak_emit_window(e, spread_taps(e, weight, 2 + i, window->dilations[i]), 2 + i, 0,
                                taps * stride, 0);
        split.dims[3 + 2 * i] = merged.dims[2 + i] = taps;
        split.dims[4 + 2 * i] = stride;
        merged.dims[0] *= stride;
        order[2 + i] = 4 + 2 * i;
        order[3 + rank + i] = 3 + 2 * i;
        window->pad_before[i] = window->pad_after[i] = taps - 1;
        window->strides[i] = window->dilations[i] = 1;
    }
    weight = ak_emit_reshape(e, ak_emit_transpose(e, ak_emit_reshape(e, weight, &split), order),
                             &merged);
    for (int i = 0; i < rank; i++)
        weight = ak_emit_reverse(e, weight, 2 + i);
    return weight;
}

static ak_value *transpose_by_phases(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_window window;
    if (!window_of(e, op, &window))
        return NULL;
    ak_window phases = window;
    ak_value *weight = phase_weights(e, ak_new_operand(e, op, 1), &phases);
    ak_value *y = emit_window_op(e, op, &phases, ak_new_operand(e, op, 0), weight);
    int rank = window.rank;
    anekit_type split = {ANEKIT_FP16, 2 + 2 * rank, {window.batch, window.out_channels}};
    anekit_type merged = {ANEKIT_FP16, 2 + rank, {window.batch, window.out_channels}};
    int64_t order[ANEKIT_MAX_RANK] = {0, 1};
    for (int i = 0; i < rank; i++) {
        split.dims[2 + i] = window.strides[i];
        split.dims[2 + rank + i] = ak_type_of(y)->dims[2 + i];
        merged.dims[2 + i] = window.strides[i] * ak_type_of(y)->dims[2 + i];
        order[2 + 2 * i] = 2 + rank + i;
        order[3 + 2 * i] = 2 + i;
    }
    y = ak_emit_reshape(e, ak_emit_transpose(e, ak_emit_reshape(e, y, &split), order), &merged);
    for (int i = 0; i < rank; i++)
        y = ak_emit_window(e, y, 2 + i, window.pad_before[i], window.out[i], 0);
    return ak_emit_bias(e, y, ak_new_arg(e, op, "bias"), 1);
}

static ak_value *add_channel_groups(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int64_t channels = ak_operand_type(op, 0)->dims[1];
    if (ak_op_int(op, "groups") != 1 || channels <= AK_SAFE_CONV_INPUTS)
        return NULL;
    ak_value *sum = NULL;
    int64_t step = ak_piece_size(channels, AK_SAFE_CONV_INPUTS);
    for (int64_t first = 0; first < channels; first += step) {
        int64_t size = AK_MIN(step, channels - first);
        ak_value *x = ak_emit_slice(e, ak_new_operand(e, op, 0), 1, first, size);
        ak_value *weight = ak_emit_slice(e, ak_new_operand(e, op, 1), 1, first, size);
        sum = ak_emit_sum(e, sum, AK_EMIT_LIKE(e, op, {"x", x}, {"weight", weight}));
    }
    return sum;
}

static ak_value *conv_as_product(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    ak_window window;
    if (!window_of(e, op, &window))
        return NULL;
    int64_t taps = ak_window_volume(window.kernel), places = ak_window_volume(window.out);
    int64_t terms = window.in_channels / window.groups * taps;
    ak_pieces patches = {0};
    for (int64_t tap = 0; tap < taps && ak_emitter_ok(e); tap++) {
        ak_value *x = ak_new_operand(e, op, 0);
        int64_t rest = tap;
        for (int i = window.rank - 1; i >= 0; rest /= window.kernel[i--])
            x = reach_of_tap(e, x, window, i, rest % window.kernel[i]);
        ak_pieces_add(e, &patches, AK_RESHAPE(e, x, window.batch, window.in_channels, 1, places));
    }
    ak_value *columns =
        AK_RESHAPE(e, ak_pieces_join(e, &patches, 2), window.batch, window.groups, terms, places);
    ak_value *weight = AK_RESHAPE(e, ak_new_operand(e, op, 1), 1, window.groups,
                                  window.out_channels / window.groups, terms);
    return ak_emit_reshape(e, ak_emit_matmul(e, weight, columns, false), ak_result_type(op));
}

static ak_value *with_height(ak_emitter *e, ak_value *x)
{
    anekit_type type = ak_type_insert(ak_type_of(x), 2, 1);
    return ak_emit_reshape(e, x, &type);
}

/* To other ops [N, C, W] is [C, H, W], whose limits are lower. */
static ak_value *give_height(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const anekit_type *x = ak_operand_type(op, 0), *y = ak_result_type(op);
    ak_window window;
    if (x->rank != 3 ||
        (AK_MAX(x->dims[1], y->dims[1]) <= ak_axis_limit(e, 3, 1) &&
         x->dims[0] <= ak_axis_limit(e, 3, 0)) ||
        !window_of(e, op, &window))
        return NULL;
    window = ak_window_widen(&window, 2);
    ak_value *weight = ak_new_arg(e, op, "weight"),
             *input = with_height(e, ak_new_operand(e, op, 0));
    return ak_emit_reshape(
        e, emit_window_op(e, op, &window, input, weight ? with_height(e, weight) : NULL), y);
}

/* Cuts a long axis into pieces that overlap by what the window needs. */
static ak_value *cut_length(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int64_t limit = ak_chip_family(e->target.chip)->max_extent;
    ak_window window;
    if (!window_of(e, op, &window))
        return NULL;
    int i = window.rank - 1;
    while (i >= 0 && AK_MAX(window.in[i], window.out[i]) <= limit)
        i--;
    int64_t span = i < 0 ? 0 : (window.kernel[i] - 1) * window.dilations[i] + 1;
    if (i < 0 || span > limit || window.ceil_mode)
        return NULL;
    ak_value *weight = ak_new_arg(e, op, "weight");
    int64_t step = ak_piece_size(window.out[i], (limit - span) / window.strides[i] + 1);
    ak_pieces pieces = {0};
    for (int64_t first = 0; first < window.out[i] && ak_emitter_ok(e); first += step) {
        ak_window part = window;
        int64_t begin = first * window.strides[i] - window.pad_before[i];
        int64_t end = begin + (AK_MIN(step, window.out[i] - first) - 1) * window.strides[i] + span;
        bool is_padded = begin < window.in[i] && end > 0;
        part.pad_before[i] = is_padded ? AK_MAX(-begin, 0) : 0;
        part.pad_after[i] = is_padded ? AK_MAX(end - window.in[i], 0) : 0;
        begin += part.pad_before[i];
        ak_value *x = ak_emit_window(e, ak_new_operand(e, op, 0), 2 + i, begin,
                                     end - part.pad_after[i] - begin, 0);
        ak_pieces_add(e, &pieces, emit_window_op(e, op, &part, x, weight));
    }
    return ak_pieces_join(e, &pieces, 2 + i);
}

#define BY_PHASES "wrote a convolution for each phase of the stride"
#define BY_CHANNELS "adds up groups of input channels"

/* The bias goes first, so the others meet none. */
const ak_rewrite ak_conv_rewrites[] = {
    {AK_RULE_CONV_BIAS, "conv", separate_bias, "adds the bias separately", AK_UNPROMPTED},
    {AK_RULE_CONV_KERNEL, "conv", narrow_kernel, "rearranged it into smaller kernels"},
    {AK_RULE_CONV_KERNEL, "conv_transpose", transpose_by_phases, BY_PHASES},
    {AK_RULE_CONV_DYNAMIC_WEIGHT, NULL, conv_as_product, "multiplies patches by the weight"},
    {AK_RULE_EXTENT_LIMIT, "conv max_pool avg_pool l2_pool", give_height, "gave it a height of 1",
     AK_UNPROMPTED},
    {AK_RULE_CONV_WIDE_INPUT, NULL, add_channel_groups, BY_CHANNELS, AK_ON_DOUBT},
    {AK_RULE_EXTENT_LIMIT, "conv_transpose", transpose_by_phases, BY_PHASES},
    {AK_RULE_EXTENT_LIMIT, "conv max_pool avg_pool l2_pool", cut_length,
     "cut it into overlapping pieces"},
    {0},
};
