/* Depthwise convolution: across the channels of each pixel, or along the rows of each plane. */
#include "backend/cpu/dense/conv_plan.h"

#include "base/common.h"

#include <math.h>
#include <stdlib.h>

/* Outputs that are computed and then finished at a time, while they are in L1. */
#define RUN_FLOATS 4096
/* A depthwise multiply-add needs a load, so it costs about this many of a product's. */
#define WORK_PER_TAP 3
#define TASKS_PER_THREAD 4
#define BLOCK_CHANNELS 64

typedef struct job {
    const ak_conv_call *call;
    ak_depthwise work; /* the fields that all runs share */
    ak_output rest;    /* what the kernel leaves of the epilogue */
    int64_t items, tasks;
} job;

static void run_job(const ak_conv_call *call, int64_t items, ak_task_fn task)
{
    const ak_conv *plan = call->plan;
    const ak_epilogue *e = &call->output.epilogue;
    job j = {call,
             {.weights = (const float *)call->prepared, .low = -INFINITY, .high = INFINITY},
             call->output,
             items};
    if (!e->has_scale && !e->residual) {
        j.rest.epilogue = ak_epilogue_remainder(e);
        j.work.bias = e->bias;
        j.work.low = ak_epilogue_clamps_first(e) ? e->low : -INFINITY;
        j.work.high = ak_epilogue_clamps_first(e) ? e->high : INFINITY;
    }
    double outputs = (double)plan->desc.batch * plan->output_pixels * plan->desc.output_channels;
    int64_t threads = ak_dense_threads(call->pool, outputs * plan->taps * WORK_PER_TAP);
    j.tasks = threads > 1 ? AK_MIN(items, threads * TASKS_PER_THREAD) : 1;
    ak_pool_for(call->pool, j.tasks, task, &j);
}

static size_t weight_bytes(const ak_conv *plan)
{
    return plan->taps * plan->desc.output_channels * sizeof(float);
}

static bool plan_pixels(ak_conv *plan)
{
    ak_conv_want_channels_last(plan);
    plan->finishes_later = plan->desc.output_layout == AK_CHANNELS_FIRST;
    plan->prepared_bytes = weight_bytes(plan);
    plan->thread_bytes = plan->taps * sizeof(ak_tap);
    return true;
}

/* [tap][channel] */
static void prepare_pixels(const ak_conv *plan, const void *weights, char *prepared)
{
    const int64_t channels = plan->desc.output_channels;
    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t tap = 0; tap < plan->taps; tap++)
            ((float *)prepared)[tap * channels + channel] =
                ak_conv_weight(&plan->desc, weights, channel * plan->taps + tap);
    }
}

/* Lists the taps of the output at `at` that fall inside an image of so many channels, or the
 * starts of their rows. */
static int64_t list_taps(const ak_conv_desc *d, const int64_t *at, int64_t channels,
                         bool whole_rows, ak_tap *taps)
{
    int64_t start[AK_CONV_MAX_RANK];
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++)
        start[axis] = at[axis] * d->stride[axis] - d->pad_before[axis];
    int64_t count = 0;
    for (int64_t i = 0, z = start[AK_Z]; i < d->kernel[AK_Z]; i++, z += d->dilation[AK_Z]) {
        for (int64_t j = 0, y = start[AK_Y]; j < d->kernel[AK_Y]; j++, y += d->dilation[AK_Y]) {
            if (z < 0 || z >= d->input[AK_Z] || y < 0 || y >= d->input[AK_Y])
                continue;
            int64_t pixel = (z * d->input[AK_Y] + y) * d->input[AK_X];
            int64_t tap = (i * d->kernel[AK_Y] + j) * d->kernel[AK_X];
            if (whole_rows) {
                taps[count++] = (ak_tap){pixel * channels, tap * d->groups};
                continue;
            }
            for (int64_t k = 0, x = start[AK_X]; k < d->kernel[AK_X]; k++, x += d->dilation[AK_X]) {
                if (x >= 0 && x < d->input[AK_X])
                    taps[count++] = (ak_tap){(pixel + x) * channels, (tap + k) * d->groups};
            }
        }
    }
    return count;
}

/* The outputs of a row whose taps along it are all inside, and those that a window may slide over.
 */
typedef struct row_spans {
    ak_span inner, sliding;
} row_spans;

static row_spans spans_of(const ak_conv_desc *d)
{
    const int64_t kernel = d->kernel[AK_X], stride = d->stride[AK_X], pad = d->pad_before[AK_X];
    row_spans spans = {ak_conv_inside(d->output[AK_X], stride, -pad,
                                      d->input[AK_X] - (kernel - 1) * d->dilation[AK_X])};
    if ((kernel == 3 || kernel == 5 || kernel == 7) && stride <= 2 && d->dilation[AK_X] == 1)
        spans.sliding = ak_conv_inside(d->output[AK_X], stride, kernel / 2 - pad, d->input[AK_X]);
    return spans;
}

static int64_t left_in(ak_span span, int64_t x, int64_t most)
{
    return x < span.offset ? 0 : AK_MIN(span.offset + span.length - x, most);
}

/* Computes from the pixel `at` of an image as many as share their taps, up to `most`, and moves
 * `at` past them. Gives their number. */
static int64_t convolve_run(const ak_conv *plan, ak_depthwise *work, ak_tap *taps,
                            const row_spans *spans, int64_t *at, int64_t most)
{
    const ak_conv_desc *d = &plan->desc;
    const int64_t kernel = d->kernel[AK_X], stride = d->stride[AK_X];
    const int64_t longest = ak_round_up(RUN_FLOATS / work->columns + 1, 4 * AK_SLIDING_PIXELS);
    work->rows = left_in(spans->sliding, at[AK_X], most);
    const bool slides = work->rows >= AK_SLIDING_PIXELS && work->columns >= plan->kernels->lanes;
    if (!slides)
        work->rows = AK_MAX(1, left_in(spans->inner, at[AK_X], most));
    if (work->rows >= 2 * longest)
        work->rows = longest;
    work->input_stride = d->stride[AK_X] * work->columns;
    work->taps = taps;
    work->tap_count = list_taps(d, at, work->columns, slides, taps);
    ak_sliding window = {kernel, stride, at[AK_X] * stride - d->pad_before[AK_X], d->input[AK_X],
                         d->groups};
    if (slides)
        plan->kernels->depthwise_sliding(work, &window);
    else
        plan->kernels->depthwise_pixels(work);
    at[AK_X] += work->rows;
    for (int axis = AK_X; axis >= 0 && at[axis] == d->output[axis]; axis--) {
        at[axis] = 0;
        if (axis > 0)
            at[axis - 1]++;
    }
    return work->rows;
}

/* An item is a row of outputs or, where there are too few of those to share out, one pixel. */
static int64_t item_pixels(const ak_conv_call *call)
{
    const ak_conv_desc *d = &call->plan->desc;
    int64_t rows = d->batch * d->output[AK_Z] * d->output[AK_Y];
    return rows >= 2 * (int64_t)ak_pool_threads(call->pool) ? d->output[AK_X] : 1;
}

static void pixels_task(void *context, size_t index, int worker)
{
    const job *j = context;
    const ak_conv *plan = j->call->plan;
    const ak_conv_desc *d = &plan->desc;
    const int64_t channels = d->groups;
    const row_spans spans = spans_of(d);
    ak_tap *taps = (ak_tap *)(j->call->scratch + worker * plan->thread_bytes);
    ak_depthwise work = j->work;
    work.columns = channels;
    const int64_t end = j->items * ((int64_t)index + 1) / j->tasks * item_pixels(j->call);
    int64_t pixel = j->items * (int64_t)index / j->tasks * item_pixels(j->call);
    int64_t row = pixel / d->output[AK_X];
    int64_t at[] = {row / d->output[AK_Y] % d->output[AK_Z], row % d->output[AK_Y],
                    pixel % d->output[AK_X]};
    while (pixel < end) {
        ak_dense_block block = {NULL, pixel * channels, 0, channels, channels};
        work.input = j->call->input + pixel / plan->output_pixels * plan->input_pixels * channels;
        work.output = j->rest.origin + block.offset;
        block.rows = convolve_run(plan, &work, taps, &spans, at, end - pixel);
        ak_output_finish(&j->rest, work.output, channels, block, 0, worker);
        pixel += block.rows;
    }
}

static void run_pixels(const ak_conv_call *call)
{
    run_job(call, call->plan->desc.batch * call->plan->output_pixels / item_pixels(call),
            pixels_task);
}

const ak_conv_method ak_conv_depthwise_pixels = {plan_pixels, prepare_pixels, run_pixels};

static bool plan_blocks(ak_conv *plan)
{
    plan->prepared_bytes = weight_bytes(plan);
    plan->thread_bytes =
        (plan->input_pixels + plan->output_pixels) * BLOCK_CHANNELS * sizeof(float) +
        plan->taps * sizeof(ak_tap);
    return true;
}

/* An item is a block of small planes, which go to channels-last and back within the cache. */
static void blocks_task(void *context, size_t index, int worker)
{
    const job *j = context;
    const ak_conv *plan = j->call->plan;
    const int64_t channels = plan->desc.groups;
    const int64_t blocks = ak_ceil_div(channels, BLOCK_CHANNELS);
    const int64_t pixels = plan->output_pixels;
    const row_spans spans = spans_of(&plan->desc);
    float *input = (float *)(j->call->scratch + worker * plan->thread_bytes);
    float *sums = input + plan->input_pixels * BLOCK_CHANNELS;
    ak_tap *taps = (ak_tap *)(sums + pixels * BLOCK_CHANNELS);
    ak_output rest = j->rest;
    rest.epilogue.bias_per_row = true;
    const int64_t end = j->items * ((int64_t)index + 1) / j->tasks;
    for (int64_t item = j->items * (int64_t)index / j->tasks; item < end; item++) {
        const int64_t channel = item % blocks * BLOCK_CHANNELS;
        const int64_t count = AK_MIN(BLOCK_CHANNELS, channels - channel);
        const int64_t plane = item / blocks * channels + channel;
        plan->kernels->transpose(AK_FORMAT_FP32, j->call->input + plane * plan->input_pixels,
                                 plan->input_pixels, input, count, count, plan->input_pixels);
        ak_depthwise work = j->work;
        work.input = input;
        work.columns = count;
        work.weights += channel;
        work.bias = work.bias ? work.bias + channel : NULL;
        int64_t at[AK_CONV_MAX_RANK] = {0};
        for (int64_t pixel = 0; pixel < pixels;) {
            work.output = sums + pixel * count;
            pixel += convolve_run(plan, &work, taps, &spans, at, pixels);
        }
        ak_dense_block block = {rest.origin + plane * pixels, plane * pixels, count, pixels,
                                pixels};
        plan->kernels->transpose(AK_FORMAT_FP32, sums, count, block.data, pixels, pixels, count);
        ak_output_finish(&rest, block.data, pixels, block, channel, worker);
    }
}

static void run_blocks(const ak_conv_call *call)
{
    const ak_conv_desc *d = &call->plan->desc;
    run_job(call, d->batch * ak_ceil_div(d->groups, BLOCK_CHANNELS), blocks_task);
}

const ak_conv_method ak_conv_depthwise_blocks = {plan_blocks, prepare_pixels, run_blocks};

/* A plane is copied with its padding, and each row is dealt into one lane per remainder of the
 * stride, so that every tap reads neighbouring floats: [row][lane][lane_length]. */
typedef struct planes {
    int64_t rows, lanes, lane_length;
    ak_tap taps[];
} planes;

static bool plan_planes(ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    planes *p = malloc(sizeof *p + plan->taps * sizeof(ak_tap));
    if (!p)
        return false;
    plan->state = p;
    const int64_t stride = d->stride[AK_X];
    const int64_t reach = ak_conv_size(d->kernel[AK_X] - 1, d->dilation[AK_X]);
    p->rows = ak_conv_size(d->output[AK_Y] - 1, d->stride[AK_Y]) +
              ak_conv_size(d->kernel[AK_Y] - 1, d->dilation[AK_Y]) + 1;
    p->lanes = AK_MIN(stride, reach + 1);
    p->lane_length = ak_round_up(d->output[AK_X] + reach / stride, plan->kernels->lanes);
    int64_t floats = ak_conv_size(ak_conv_size(p->rows, p->lanes), p->lane_length);
    if (floats > (int64_t)ANEKIT_MAX_TENSOR_BYTES)
        return false;
    for (int64_t tap = 0; tap < plan->taps; tap++) {
        int64_t y = tap / d->kernel[AK_X] * d->dilation[AK_Y];
        int64_t x = tap % d->kernel[AK_X] * d->dilation[AK_X];
        p->taps[tap] = (ak_tap){(y * p->lanes + x % stride) * p->lane_length + x / stride, tap};
    }
    plan->prepared_bytes = weight_bytes(plan);
    plan->thread_bytes = (floats + plan->kernels->lanes) * sizeof(float);
    return true;
}

/* [channel][tap] */
static void prepare_planes(const ak_conv *plan, const void *weights, char *prepared)
{
    for (int64_t i = 0; i < plan->desc.output_channels * plan->taps; i++)
        ((float *)prepared)[i] = ak_conv_weight(&plan->desc, weights, i);
}

static void pad_plane(const ak_conv *plan, const float *plane, float *padded)
{
    const ak_conv_desc *d = &plan->desc;
    const planes *p = plan->state;
    const int64_t pitch = p->lanes * p->lane_length;
    ak_span rows = ak_conv_inside(p->rows, 1, -d->pad_before[AK_Y], d->input[AK_Y]);
    for (int64_t lane = 0; rows.length && lane < p->lanes; lane++) {
        int64_t start = lane - d->pad_before[AK_X];
        ak_span columns = ak_conv_inside(p->lane_length, d->stride[AK_X], start, d->input[AK_X]);
        if (columns.length == 0)
            continue;
        ak_matrix from = {plane + start + columns.offset * d->stride[AK_X], AK_FORMAT_FP32,
                          d->input[AK_X], d->stride[AK_X]};
        ak_matrix_copy(
            plan->kernels, &from, rows.offset - d->pad_before[AK_Y], 0, rows.length, columns.length,
            padded + rows.offset * pitch + lane * p->lane_length + columns.offset, pitch);
    }
}

/* An item is one input plane. */
static void planes_task(void *context, size_t index, int worker)
{
    const job *j = context;
    const ak_conv *plan = j->call->plan;
    const ak_conv_desc *d = &plan->desc;
    const planes *p = plan->state;
    const int64_t multiplier = d->output_channels / d->groups;
    float *padded = (float *)(j->call->scratch + worker * plan->thread_bytes);
    memset(padded, 0, plan->thread_bytes);
    ak_output rest = j->rest;
    rest.epilogue.bias_per_row = true;
    ak_depthwise work = j->work;
    work.input = padded;
    work.taps = p->taps;
    work.tap_count = plan->taps;
    work.rows = d->output[AK_Y];
    work.columns = d->output[AK_X];
    work.input_stride = work.rows > 1 ? d->stride[AK_Y] * p->lanes * p->lane_length : 0;
    const int64_t end = j->items * ((int64_t)index + 1) / j->tasks;
    for (int64_t item = j->items * (int64_t)index / j->tasks; item < end; item++) {
        pad_plane(plan, j->call->input + item * plan->input_pixels, padded);
        for (int64_t plane = item * multiplier; plane < (item + 1) * multiplier; plane++) {
            int64_t channel = plane % d->output_channels;
            ak_dense_block block = {NULL, plane * plan->output_pixels, 1, plan->output_pixels,
                                    plan->output_pixels};
            work.weights = j->work.weights + channel * plan->taps;
            work.bias = j->work.bias ? j->work.bias + channel : NULL;
            work.output = rest.origin + block.offset;
            plan->kernels->depthwise_plane(&work);
            ak_output_finish(&rest, work.output, 0, block, channel, worker);
        }
    }
}

static void run_planes(const ak_conv_call *call)
{
    run_job(call, call->plan->desc.batch * call->plan->desc.groups, planes_task);
}

const ak_conv_method ak_conv_depthwise_planes = {plan_planes, prepare_planes, run_planes};
