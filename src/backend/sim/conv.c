/* conv and conv_transpose: for each image and group, the weight times the patches of the input.
 * A sum runs over channels, and within each over the taps. */
#include "backend/sim/product.h"
#include "ops/window.h"

typedef struct conv_work {
    ak_window window; /* widened to three axes */
    bool is_transposed;
    size_t inputs, outputs; /* channels of one group */
    size_t in_plane, out_plane, taps;
    const uint16_t *x, *weight, *bias;
    uint16_t *out;
} conv_work;

/* The input that a tap of an output reads, along one axis; -1 where there is none. */
static int64_t source_of(const conv_work *work, int axis, int64_t output, int64_t tap)
{
    const ak_window *w = &work->window;
    int64_t offset = tap * w->dilations[axis] - w->pad_before[axis], stride = w->strides[axis];
    int64_t input = output * stride + offset;
    if (work->is_transposed)
        input = (output - offset) % stride == 0 ? (output - offset) / stride : -1;
    return input >= 0 && input < w->in[axis] ? input : -1;
}

static int64_t place_of(const conv_work *work, const int64_t *output, const int64_t *tap)
{
    int64_t place = 0;
    for (int axis = 0; axis < AK_MAX_SPATIAL; axis++) {
        int64_t input = source_of(work, axis, output[axis], tap[axis]);
        if (input < 0)
            return -1;
        place = place * work->window.in[axis] + input;
    }
    return place;
}

static void unravel(const int64_t *sizes, size_t index, int64_t *out)
{
    for (int axis = AK_MAX_SPATIAL - 1; axis >= 0; axis--) {
        out[axis] = (int64_t)index % sizes[axis];
        index /= (size_t)sizes[axis];
    }
}

/* `slice` counts the groups of all images. */
static void gather_patches(const void *context, size_t slice, size_t first, size_t count,
                           uint16_t *panel)
{
    const conv_work *work = context;
    int64_t outputs[AK_PANEL_LINES][AK_MAX_SPATIAL], places[AK_PANEL_LINES], tap[AK_MAX_SPATIAL];
    for (size_t line = 0; line < count; line++)
        unravel(work->window.out, first + line, outputs[line]);
    for (size_t t = 0; t < work->taps; t++) {
        unravel(work->window.kernel, t, tap);
        bool is_run = count == AK_PANEL_LINES;
        for (size_t line = 0; line < count; line++) {
            places[line] = place_of(work, outputs[line], tap);
            is_run &= places[line] >= 0 && places[line] == places[0] + (int64_t)line;
        }
        for (size_t c = 0; c < work->inputs; c++) {
            const uint16_t *plane = work->x + (slice * work->inputs + c) * work->in_plane;
            uint16_t *to = panel + (c * work->taps + t) * AK_PANEL_LINES;
            if (is_run)
                memcpy(to, plane + places[0], AK_PANEL_LINES * sizeof *to);
            else
                for (size_t line = 0; line < count; line++)
                    to[line] = places[line] < 0 ? 0 : plane[places[line]];
        }
    }
}

static void gather_filters(const void *context, size_t group, size_t first, size_t count,
                           uint16_t *panel)
{
    const conv_work *work = context;
    size_t taps = work->taps, depth = work->inputs * taps;
    const uint16_t *weight = work->weight + group * work->outputs * depth;
    if (!work->is_transposed) {
        ak_gather_lines(panel, weight + first * depth, count, depth, depth, 1);
        return;
    }
    for (size_t c = 0; c < work->inputs; c++)
        ak_gather_lines(panel + c * taps * AK_PANEL_LINES,
                        weight + (c * work->outputs + first) * taps, count, taps, taps, 1);
}

static ak_product_place locate(const void *context, size_t slice)
{
    const conv_work *work = context;
    size_t group = slice % (size_t)work->window.groups;
    return (ak_product_place){group, work->out + slice * work->outputs * work->out_plane,
                              work->bias ? work->bias + group * work->outputs : NULL};
}

anekit_status ak_sim_conv(ak_arithmetic *arithmetic, ak_call *call)
{
    ak_window window;
    bool is_transposed = ak_call_is(call, "conv_transpose");
    AK_TRY((is_transposed ? ak_conv_transpose_window : ak_conv_window)(call, &window));
    conv_work work = {
        .window = ak_window_widen(&window, AK_MAX_SPATIAL),
        .is_transposed = is_transposed,
        .inputs = (size_t)(window.in_channels / window.groups),
        .outputs = (size_t)(window.out_channels / window.groups),
        .in_plane = (size_t)ak_window_volume(window.in),
        .out_plane = (size_t)ak_window_volume(window.out),
        .taps = (size_t)ak_window_volume(window.kernel),
        .x = call->args[AK_CONV_X]->data,
        .weight = call->args[AK_CONV_WEIGHT]->data,
        .bias = call->args[AK_CONV_BIAS] ? call->args[AK_CONV_BIAS]->data : NULL,
        .out = call->results[0].data,
    };
    size_t depth = work.inputs * work.taps;
    ak_product product = {
        .batch_count = (size_t)(window.batch * window.groups),
        .depth = depth,
        .x = {work.out_plane, 1, gather_patches, &work},
        .weight = {work.outputs, work.out_plane, gather_filters, &work},
        .weight_matrix_count = (size_t)window.groups,
        .constant = ak_stored_constant(call, AK_CONV_WEIGHT, 0),
        /* No matrix has a depth stride of 0. */
        .arrangement = {is_transposed ? work.taps : depth, is_transposed ? 0 : 1},
        .locate = locate,
        .context = &work,
        .is_exempt = depth == 1,
    };
    return ak_product_run(arithmetic, call, &product);
}
