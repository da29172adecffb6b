/* A convolution with very few output channels would leave most of a product's lanes idle. Here the
 * lanes run along a row of the window instead, which is contiguous in channels-last order. */
#include "backend/cpu/lower/lower.h"
#include "ops/window.h"

enum {
    MOST_CHANNELS = 3,
    SHORTEST_RUN = 16,
    PIXEL_BLOCK = 128
};

typedef struct filter_step {
    ak_window window;                    /* over three axes */
    int64_t strides[1 + AK_MAX_SPATIAL]; /* of the padded input: batch, then the spatial axes */
    ak_filter filter;
    ak_ref y, x, weights, bias;
} filter_step;

static int64_t pixel_blocks(const ak_window *window)
{
    return (window->out[2] + PIXEL_BLOCK - 1) / PIXEL_BLOCK;
}

static void filter_blocks(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const filter_step *step = task->step;
    const ak_window *w = &step->window;
    const float *bias = ak_at(step->bias);
    ak_filter filter = step->filter;
    int64_t rows = w->out[0] * w->out[1];
    for (int64_t item = (int64_t)begin; item < (int64_t)end; item++) {
        int64_t pixel = item % pixel_blocks(w) * PIXEL_BLOCK;
        int64_t row = item / pixel_blocks(w) % rows, image = item / pixel_blocks(w) / rows;
        const float *x = (float *)ak_at(step->x) + image * step->strides[0] +
                         row / w->out[1] * w->strides[0] * step->strides[1] +
                         row % w->out[1] * w->strides[1] * step->strides[2] +
                         pixel * (int64_t)filter.pixel_step;
        for (int64_t channel = 0; channel < w->out_channels; channel++) {
            filter.weights = (float *)ak_at(step->weights) +
                             (size_t)channel * filter.run_count * filter.run_length;
            filter.bias = bias ? bias[channel] : 0;
            int64_t place = ((image * w->out_channels + channel) * rows + row) * w->out[2] + pixel;
            task->kernels->filter(&filter, (float *)ak_at(step->y) + place, x,
                                  (size_t)AK_MIN(PIXEL_BLOCK, w->out[2] - pixel));
        }
    }
}

static anekit_status run_filter(void *data, ak_run *run)
{
    const filter_step *step = data;
    const ak_window *w = &step->window;
    size_t sums = (size_t)(w->out_channels * AK_MIN(PIXEL_BLOCK, w->out[2]));
    ak_run_ranges(run->cpu, (size_t)(w->batch * w->out[0] * w->out[1] * pixel_blocks(w)),
                  sums * step->filter.run_count * step->filter.run_length, filter_blocks,
                  &(ak_task){step, run->cpu->kernels});
    return ANEKIT_OK;
}

static ak_cpu_view padded_input(ak_compiler *c, const ak_window *window, const ak_order *order)
{
    ak_pad pad = {AK_PAD_CONSTANT};
    bool has_padding = false;
    for (int i = 0; i < window->rank; i++) {
        pad.before[2 + i] = window->pad_before[i];
        pad.after[2 + i] = window->pad_after[i];
        has_padding |= window->pad_before[i] || window->pad_after[i];
    }
    ak_cpu_view x = ak_argument(c, AK_CONV_X);
    return has_padding ? ak_padded(c, &x, &pad, order) : ak_require(c, &x, ANEKIT_FP32, order);
}

static bool suits_filter(const ak_window *w)
{
    bool suits = w->groups == 1 && w->out_channels <= MOST_CHANNELS && w->in_channels > 1 &&
                 w->dilations[2] == 1 && w->kernel[2] * w->in_channels >= SHORTEST_RUN &&
                 ak_window_volume(w->kernel) > 1;
    /* The padding is written out, so it must be of ordinary size. */
    for (int i = 0; i < AK_MAX_SPATIAL; i++)
        suits &= w->pad_before[i] >= 0 && w->pad_after[i] >= 0 &&
                 w->pad_before[i] + w->pad_after[i] <= w->in[i];
    return suits;
}

static bool lower_filter(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_window window;
    if (ak_conv_window(call, &window) != ANEKIT_OK || !ak_is_float(call->args[AK_CONV_WEIGHT]))
        return false;
    filter_step step = {ak_window_widen(&window, AK_MAX_SPATIAL)};
    const ak_window *w = &step.window;
    size_t run_count = (size_t)(w->kernel[0] * w->kernel[1]);
    size_t *offsets = suits_filter(w) ? ak_plan_alloc(c, run_count, sizeof *offsets) : NULL;
    if (!offsets)
        return false;
    anekit_type type = ak_working_type(ak_result_type(c));
    ak_order order = ak_order_channels_last(type.rank);
    ak_cpu_view x = padded_input(c, &window, &order);
    ak_cpu_view weights =
        ak_require_value(c, c->op->args[AK_CONV_WEIGHT].values[0], ANEKIT_FP32, &order);
    ak_cpu_view bias = ak_dense_floats(c, call, call->args[AK_CONV_BIAS]);
    ak_cpu_view y = ak_new_view(c, &type, NULL);
    step.strides[0] = x.strides[0];
    for (int i = 0; i < window.rank; i++)
        step.strides[1 + AK_MAX_SPATIAL - window.rank + i] = x.strides[2 + i];
    for (int64_t run = 0; run < (int64_t)run_count; run++)
        offsets[run] = (size_t)(run / w->kernel[1] * w->dilations[0] * step.strides[1] +
                                run % w->kernel[1] * w->dilations[1] * step.strides[2]);
    step.filter = (ak_filter){run_count, (size_t)(w->kernel[2] * w->in_channels),
                              (size_t)(w->strides[2] * w->in_channels), offsets};
    step.y = ak_writes(c, &y);
    step.x = ak_reads(c, &x);
    step.weights = ak_reads(c, &weights);
    step.bias = ak_reads(c, &bias);
    AK_EMIT(c, "filter", run_filter, step);
    return ak_yield(c, &y);
}

const ak_lowering ak_filter_lowerings[] = {
    {"conv", lower_filter},
    {0},
};
