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

/* Outputs that are neighbours along the last axis, and where their lines begin in a panel. */
typedef struct stretch {
    const uint16_t *x; /* the group's first channel */
    uint16_t *lines;
    int64_t start[AK_MAX_SPATIAL];
    size_t count;
} stretch;

/* One tap of every channel. `row` is where the tap's input row begins, or negative for padding. */
static void gather_tap(const conv_work *work, const stretch *outputs, int64_t row, int64_t column,
                       uint16_t *to)
{
    size_t count = outputs->count, step = work->taps * AK_PANEL_LINES;
    int64_t first = source_of(work, 2, outputs->start[2], column);
    int64_t last = source_of(work, 2, outputs->start[2] + (int64_t)count - 1, column);
    if (row >= 0 && first >= 0 && last >= 0 && work->window.strides[2] == 1) {
        const uint16_t *from = outputs->x + row + first;
        /* A copy of a fixed size needs no call. */
        for (size_t c = 0; c < work->inputs; c++) {
            if (count == AK_PANEL_LINES)
                memcpy(to + c * step, from + c * work->in_plane, AK_PANEL_LINES * sizeof *to);
            else
                memcpy(to + c * step, from + c * work->in_plane, count * sizeof *to);
        }
        return;
    }
    for (size_t line = 0; line < count; line++) {
        int64_t input =
            row < 0 ? -1 : source_of(work, 2, outputs->start[2] + (int64_t)line, column);
        for (size_t c = 0; c < work->inputs; c++)
            to[c * step + line] =
                input < 0 ? 0 : outputs->x[c * work->in_plane + (size_t)(row + input)];
    }
}

static void gather_stretch(const conv_work *work, const stretch *outputs)
{
    const ak_window *w = &work->window;
    uint16_t *to = outputs->lines;
    for (int64_t a = 0; a < w->kernel[0]; a++) {
        int64_t d = source_of(work, 0, outputs->start[0], a);
        for (int64_t b = 0; b < w->kernel[1]; b++) {
            int64_t h = source_of(work, 1, outputs->start[1], b);
            int64_t row = d < 0 || h < 0 ? -1 : (d * w->in[1] + h) * w->in[2];
            for (int64_t c = 0; c < w->kernel[2]; c++, to += AK_PANEL_LINES)
                gather_tap(work, outputs, row, c, to);
        }
    }
}

/* `slice` counts the groups of all images. */
static void gather_patches(const void *context, size_t slice, size_t first, size_t count,
                           uint16_t *panel)
{
    const conv_work *work = context;
    const int64_t *out = work->window.out;
    stretch outputs = {work->x + slice * work->inputs * work->in_plane};
    for (size_t line = 0; line < count; line += outputs.count) {
        int64_t row = (int64_t)(first + line) / out[2];
        outputs.start[0] = row / out[1];
        outputs.start[1] = row % out[1];
        outputs.start[2] = (int64_t)(first + line) % out[2];
        outputs.lines = panel + line;
        outputs.count = AK_MIN(count - line, (size_t)(out[2] - outputs.start[2]));
        gather_stretch(work, &outputs);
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
