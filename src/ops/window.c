#include "ops/window.h"

#include "ops/operands.h"

/* No length along an axis may exceed this, so that sums of a few of them cannot overflow. */
#define MAX_EXTENT ((int64_t)1 << 48)

enum {
    PAD_VALID,
    PAD_CUSTOM,
    PAD_SAME,
    PAD_SAME_LOWER
};
static const char *const pad_types[] = {"valid", "custom", "same", "same_lower", NULL};

static anekit_status start_window(const ak_call *call, ak_window *window)
{
    *window = (ak_window){.in = {1, 1, 1},
                          .out = {1, 1, 1},
                          .kernel = {1, 1, 1},
                          .strides = {1, 1, 1},
                          .dilations = {1, 1, 1}};
    AK_TRY(ak_require_rank(call, 0, 3, 2 + AK_MAX_SPATIAL));
    const anekit_type *x = &call->args[0]->type;
    window->rank = x->rank - 2;
    window->batch = x->dims[0];
    window->in_channels = x->dims[1];
    memcpy(window->in, x->dims + 2, (size_t)window->rank * sizeof(int64_t));
    return ANEKIT_OK;
}

/* `least` is also the default. */
static anekit_status read_sizes(const ak_call *call, int param, int count, int64_t least,
                                int64_t *out)
{
    AK_TRY(ak_call_ints(call, param, count, least, out));
    for (int i = 0; i < count; i++) {
        if (out[i] < least)
            return ak_call_invalid(call, "%s holds %" PRId64 ", but each must be at least %" PRId64,
                                   call->def->params[param].name, out[i], least);
    }
    return ANEKIT_OK;
}

static anekit_status read_padding(const ak_call *call, int type_param, int pad_param,
                                  ak_window *window, int *pad_type)
{
    AK_TRY(ak_call_choice(call, type_param, pad_types, pad_type));
    if (*pad_type == PAD_SAME_LOWER && call->opset < 16)
        return ak_call_invalid(call, "pad_type \"same_lower\" needs ios16 or later");
    if (*pad_type != PAD_CUSTOM)
        return ANEKIT_OK;
    int64_t pad[2 * AK_MAX_SPATIAL] = {0};
    AK_TRY(read_sizes(call, pad_param, 2 * window->rank, 0, pad));
    for (size_t i = 0; i < AK_MAX_SPATIAL; i++) {
        window->pad_before[i] = pad[2 * i];
        window->pad_after[i] = pad[2 * i + 1];
    }
    return ANEKIT_OK;
}

/* The length that `count` points cover when they are `step` apart. */
static anekit_status span_of(const ak_call *call, int64_t count, int64_t step, int64_t *span)
{
    if (__builtin_mul_overflow(count - 1, step, span) || *span >= MAX_EXTENT)
        return ak_call_invalid(
            call, "%" PRId64 " elements that are %" PRId64 " apart span more than any tensor",
            count, step);
    *span += 1;
    return ANEKIT_OK;
}

/* Splits the padding of "same" and "same_lower", which differ in where an odd element goes. */
static void split_padding(ak_window *window, int i, int pad_type, int64_t total)
{
    window->pad_before[i] = (AK_MAX(total, 0) + (pad_type == PAD_SAME_LOWER)) / 2;
    window->pad_after[i] = total - window->pad_before[i];
}

/* False, after marking what follows from it as unknown, if the axis has an unknown length. */
static bool is_axis_known(ak_window *window, int i, int pad_type)
{
    if (window->in[i] != ANEKIT_DIM_UNKNOWN && window->kernel[i] != ANEKIT_DIM_UNKNOWN)
        return true;
    window->out[i] = ANEKIT_DIM_UNKNOWN;
    if (pad_type >= PAD_SAME)
        window->pad_before[i] = window->pad_after[i] = ANEKIT_DIM_UNKNOWN;
    return false;
}

static anekit_status slide_along(const ak_call *call, ak_window *window, int i, int pad_type)
{
    if (!is_axis_known(window, i, pad_type))
        return ANEKIT_OK;
    int64_t in = window->in[i], stride = window->strides[i], span;
    AK_TRY(span_of(call, window->kernel[i], window->dilations[i], &span));
    if (pad_type >= PAD_SAME) {
        int64_t needed = ((in + stride - 1) / stride - 1) * stride + span - in;
        split_padding(window, i, pad_type, AK_MAX(needed, 0));
    }
    int64_t padding = window->pad_before[i] + window->pad_after[i];
    int64_t room = in + padding - span + (window->ceil_mode ? stride - 1 : 0);
    if (room < 0 || in == 0)
        return ak_call_invalid(call,
                               "the kernel spans %" PRId64
                               " along axis %d, where x has only %" PRId64 " and %" PRId64
                               " of padding",
                               span, i + 2, in, padding);
    window->out[i] = room / stride + 1;
    if (window->ceil_mode && padding > 0 && room / stride * stride >= in + window->pad_before[i])
        window->out[i]--;
    return ANEKIT_OK;
}

/* `wanted` is output_shape's entry, or ANEKIT_DIM_UNKNOWN. */
static anekit_status spread_along(const ak_call *call, ak_window *window, int i, int pad_type,
                                  int64_t wanted)
{
    if (!is_axis_known(window, i, pad_type)) {
        window->out[i] = wanted;
        return ANEKIT_OK;
    }
    int64_t in = window->in[i], stride = window->strides[i], span, reach;
    AK_TRY(span_of(call, window->kernel[i], window->dilations[i], &span));
    AK_TRY(span_of(call, in, stride, &reach));
    int64_t full = reach + span - 1;
    int64_t natural =
        pad_type >= PAD_SAME ? in * stride : full - window->pad_before[i] - window->pad_after[i];
    int64_t out = ak_known_dim(wanted, natural);
    if (out < 1 || in == 0)
        return ak_call_invalid(call, "nothing is left of axis %d, where x has %" PRId64, i + 2, in);
    /* It only chooses among the lengths that a convolution would map to the same one. */
    if (imaxabs(out - natural) >= AK_MAX(stride, window->dilations[i]))
        return ak_call_invalid(call,
                               "output_shape has %" PRId64 " along axis %d, but must be less than "
                               "a stride away from %" PRId64,
                               out, i + 2, natural);
    window->out[i] = out;
    if (pad_type >= PAD_SAME)
        split_padding(window, i, pad_type, full - out);
    else
        window->pad_after[i] = full - out - window->pad_before[i];
    return ANEKIT_OK;
}

static anekit_status start_conv(const ak_call *call, ak_window *window, int *pad_type)
{
    AK_TRY(start_window(call, window));
    AK_TRY(ak_require_rank(call, AK_CONV_WEIGHT, window->rank + 2, window->rank + 2));
    const anekit_type *weight = &call->args[AK_CONV_WEIGHT]->type;
    for (int i = 0; i < window->rank; i++) {
        window->kernel[i] = weight->dims[i + 2];
        if (window->kernel[i] == 0)
            return ak_call_invalid(call, "weight has shape %s, but the kernel cannot be empty",
                                   ak_shape_text(weight).text);
    }
    AK_TRY(ak_require_positive(call, AK_CONV_GROUPS, &window->groups));
    AK_TRY(read_sizes(call, AK_CONV_STRIDES, window->rank, 1, window->strides));
    AK_TRY(read_sizes(call, AK_CONV_DILATIONS, window->rank, 1, window->dilations));
    return read_padding(call, AK_CONV_PAD_TYPE, AK_CONV_PAD, window, pad_type);
}

/* The weight's first axis holds all the channels of one side, its second a group of the other's. */
static anekit_status resolve_channels(const ak_call *call, ak_window *window, bool is_transposed)
{
    const anekit_type *weight = &call->args[AK_CONV_WEIGHT]->type;
    int64_t first = weight->dims[0], second = weight->dims[1];
    if (first != ANEKIT_DIM_UNKNOWN && first % window->groups != 0)
        return ak_call_invalid(
            call, "weight has shape %s, whose first axis does not split into %" PRId64 " groups",
            ak_shape_text(weight).text, window->groups);
    if (second != ANEKIT_DIM_UNKNOWN && __builtin_mul_overflow(second, window->groups, &second))
        return ak_call_invalid(call, "%" PRId64 " groups of weight's shape %s are too many",
                               window->groups, ak_shape_text(weight).text);
    int64_t needed = is_transposed ? first : second;
    if (!ak_dims_agree(window->in_channels, needed))
        return ak_call_invalid(call,
                               "x has %" PRId64 " channels, but a weight of shape %s with groups = "
                               "%" PRId64 " needs %" PRId64,
                               window->in_channels, ak_shape_text(weight).text, window->groups,
                               needed);
    window->in_channels = ak_known_dim(window->in_channels, needed);
    window->out_channels = is_transposed ? second : first;
    return ak_require_shape_if_given(call, AK_CONV_BIAS, AK_SHAPE(1, window->out_channels));
}

anekit_status ak_conv_window(const ak_call *call, ak_window *window)
{
    int pad_type;
    AK_TRY(start_conv(call, window, &pad_type));
    AK_TRY(resolve_channels(call, window, false));
    for (int i = 0; i < window->rank; i++)
        AK_TRY(slide_along(call, window, i, pad_type));
    return ANEKIT_OK;
}

anekit_status ak_conv_transpose_window(const ak_call *call, ak_window *window)
{
    int pad_type;
    AK_TRY(start_conv(call, window, &pad_type));
    AK_TRY(resolve_channels(call, window, true));
    int64_t wanted[2 + AK_MAX_SPATIAL] = {0};
    bool has_shape = call->args[AK_CONV_OUTPUT_SHAPE] != NULL;
    if (has_shape) {
        AK_TRY(read_sizes(call, AK_CONV_OUTPUT_SHAPE, window->rank + 2, 0, wanted));
        if (!ak_dims_agree(wanted[0], window->batch) ||
            !ak_dims_agree(wanted[1], window->out_channels))
            return ak_call_invalid(
                call, "output_shape begins with [%" PRId64 ", %" PRId64 "], but must begin with %s",
                wanted[0], wanted[1],
                ak_shape_text(AK_SHAPE(2, window->batch, window->out_channels)).text);
    }
    for (int i = 0; i < window->rank; i++)
        AK_TRY(spread_along(call, window, i, pad_type,
                            has_shape ? wanted[i + 2] : ANEKIT_DIM_UNKNOWN));
    return ANEKIT_OK;
}

static anekit_status check_ceil_mode(const ak_call *call, const ak_window *window, int pad_type)
{
    if (window->rank > 2)
        return ak_call_invalid(call, "ceil_mode works only with 1 or 2 spatial axes, not 3");
    if (pad_type == PAD_SAME)
        return ak_call_invalid(call, "ceil_mode must be false when pad_type is \"same\"");
    if (memcmp(window->pad_before, window->pad_after, sizeof window->pad_after) != 0)
        return ak_call_invalid(call, "ceil_mode needs equal padding on both sides of each axis");
    return ANEKIT_OK;
}

anekit_status ak_pool_window(const ak_call *call, ak_window *window)
{
    int pad_type;
    AK_TRY(start_window(call, window));
    window->out_channels = window->groups = window->in_channels;
    AK_TRY(read_sizes(call, AK_POOL_KERNEL_SIZES, window->rank, 1, window->kernel));
    AK_TRY(read_sizes(call, AK_POOL_STRIDES, window->rank, 1, window->strides));
    AK_TRY(read_padding(call, AK_POOL_PAD_TYPE, AK_POOL_PAD, window, &pad_type));
    window->ceil_mode = ak_call_bool(call, AK_POOL_CEIL_MODE);
    window->exclude_padding = ak_param_count(call->def) > AK_POOL_EXCLUDE_PADDING &&
                              ak_call_bool(call, AK_POOL_EXCLUDE_PADDING);
    if (window->ceil_mode)
        AK_TRY(check_ceil_mode(call, window, pad_type));
    for (int i = 0; i < window->rank; i++)
        AK_TRY(slide_along(call, window, i, pad_type));
    return ANEKIT_OK;
}

ak_window ak_window_widen(const ak_window *window, int rank)
{
    ak_window wide = *window;
    wide.rank = rank;
    /* A rotation brings the unused axes, which have length 1, to the front. */
    for (int i = 0; i < rank; i++) {
        int from = (i + window->rank) % rank;
        wide.in[i] = window->in[from];
        wide.out[i] = window->out[from];
        wide.kernel[i] = window->kernel[from];
        wide.strides[i] = window->strides[from];
        wide.dilations[i] = window->dilations[from];
        wide.pad_before[i] = window->pad_before[from];
        wide.pad_after[i] = window->pad_after[from];
    }
    return wide;
}

anekit_type ak_window_result(const ak_window *window, anekit_dtype dtype)
{
    anekit_type type = {dtype, window->rank + 2, {window->batch, window->out_channels}};
    memcpy(type.dims + 2, window->out, (size_t)window->rank * sizeof(int64_t));
    return type;
}

void ak_window_locate(const ak_window *w, const int64_t *positions, const int64_t *sizes,
                      int64_t position, int64_t *places)
{
    int64_t start[AK_MAX_SPATIAL];
    for (int i = AK_MAX_SPATIAL - 1; i >= 0; i--) {
        start[i] = position % positions[i] * w->strides[i] - w->pad_before[i];
        position /= positions[i];
    }
    for (int64_t a = 0; a < w->kernel[0]; a++) {
        int64_t d = start[0] + a * w->dilations[0];
        for (int64_t b = 0; b < w->kernel[1]; b++) {
            int64_t h = start[1] + b * w->dilations[1];
            bool has_row = d >= 0 && d < sizes[0] && h >= 0 && h < sizes[1];
            for (int64_t c = 0; c < w->kernel[2]; c++) {
                int64_t x = start[2] + c * w->dilations[2];
                bool is_inside = has_row && x >= 0 && x < sizes[2];
                *places++ = is_inside ? (d * sizes[1] + h) * sizes[2] + x : -1;
            }
        }
    }
}
