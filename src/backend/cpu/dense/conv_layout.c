/* The passes before and after a method of convolution that change layout and add padding. */
#include "backend/cpu/dense/conv_plan.h"

#include "base/common.h"

/* Floats that a task moves: enough to repay its start, few enough to stay in L1. */
#define TASK_FLOATS 4096
#define MIN_TASK_PIXELS 32
/* Moving a float takes about as long as this many multiply-adds. */
#define WORK_PER_FLOAT 8

typedef struct pass {
    const ak_conv *plan;
    const float *from;
    float *to;
    const ak_output *output;
    int64_t task_pixels, parts; /* each row of pixels is cut into parts */
    ak_conv_staging staging;
    int64_t input[AK_CONV_MAX_RANK];
} pass;

static void run_pass(pass *p, int64_t rows, int64_t pixels, int64_t channels, ak_task_fn task,
                     ak_pool *pool)
{
    int64_t least = AK_MAX(TASK_FLOATS / channels, MIN_TASK_PIXELS);
    p->task_pixels = ak_round_up(ak_ceil_div(pixels, AK_MAX(pixels / least, 1)), 16);
    p->parts = ak_ceil_div(pixels, p->task_pixels);
    double work = (double)rows * (double)pixels * (double)channels * WORK_PER_FLOAT;
    ak_pool_for(ak_dense_threads(pool, work) > 1 ? pool : NULL, rows * p->parts, task, p);
}

static void stage_part(void *context, size_t index, int worker)
{
    (void)worker;
    const pass *p = context;
    const ak_conv *plan = p->plan;
    const ak_conv_staging *s = &p->staging;
    const int64_t channels = plan->desc.input_channels;
    int64_t row = (int64_t)index / p->parts;
    int64_t first = (int64_t)index % p->parts * p->task_pixels;
    int64_t count = AK_MIN(p->task_pixels, s->extent[AK_X] - first);
    int64_t image = row / s->extent[AK_Y] / s->extent[AK_Z];
    int64_t z = row / s->extent[AK_Y] % s->extent[AK_Z] * s->step[AK_Z] + s->start[AK_Z];
    int64_t y = row % s->extent[AK_Y] * s->step[AK_Y] + s->start[AK_Y];
    int64_t x = first * s->step[AK_X] + s->start[AK_X];
    ak_span inside = {0, 0};
    if (z >= 0 && z < p->input[AK_Z] && y >= 0 && y < p->input[AK_Y])
        inside = ak_conv_inside(count, s->step[AK_X], x, p->input[AK_X]);

    float *to = p->to + (row * s->extent[AK_X] + first) * channels;
    int64_t end = inside.offset + inside.length;
    memset(to, 0, inside.offset * channels * sizeof(float));
    memset(to + end * channels, 0, (count - end) * channels * sizeof(float));
    if (inside.length == 0)
        return;
    bool planar = plan->desc.input_layout == AK_CHANNELS_FIRST;
    int64_t pixel_stride = planar ? 1 : channels;
    int64_t pixel = (z * p->input[AK_Y] + y) * p->input[AK_X] + x + inside.offset * s->step[AK_X];
    const float *from = p->from + image * plan->input_pixels * channels + pixel * pixel_stride;
    to += inside.offset * channels;
    if (!planar && s->step[AK_X] == 1) {
        memcpy(to, from, inside.length * channels * sizeof(float));
        return;
    }
    ak_matrix matrix = {from, AK_FORMAT_FP32, s->step[AK_X] * pixel_stride,
                        planar ? plan->input_pixels : 1};
    ak_matrix_copy(plan->kernels, &matrix, 0, 0, inside.length, channels, to, channels);
}

void ak_conv_stage_input(const ak_conv *plan, const float *input, float *staged, ak_pool *pool)
{
    pass p = {.plan = plan, .from = input, .to = staged, .staging = plan->staging};
    memcpy(p.input, plan->desc.input, sizeof p.input);
    int64_t *extent = p.staging.extent;
    bool plain = true;
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++)
        plain &=
            extent[axis] == p.input[axis] && !p.staging.start[axis] && p.staging.step[axis] == 1;
    /* Without padding an image is one long row, which transposes in whole vectors. */
    for (int axis = 0; plain && axis < AK_CONV_MAX_RANK; axis++)
        extent[axis] = p.input[axis] = axis == AK_X ? plan->input_pixels : 1;
    run_pass(&p, plan->desc.batch * extent[AK_Z] * extent[AK_Y], extent[AK_X],
             plan->desc.input_channels, stage_part, pool);
}

static void finish_part(void *context, size_t index, int worker)
{
    const pass *p = context;
    const int64_t pixels = p->plan->output_pixels;
    const int64_t channels = p->plan->desc.output_channels;
    int64_t image = (int64_t)index / p->parts * pixels * channels;
    int64_t first = (int64_t)index % p->parts * p->task_pixels;
    int64_t count = AK_MIN(p->task_pixels, pixels - first);
    const float *sums = p->from + image + first * channels;
    ak_output output = *p->output;
    if (p->plan->desc.output_layout == AK_CHANNELS_LAST) {
        ak_dense_block block = {NULL, image + first * channels, count, channels, channels};
        ak_output_finish(&output, sums, channels, block, 0, worker);
        return;
    }
    ak_dense_block block = {NULL, image + first, channels, count, pixels};
    float *turned = output.origin + block.offset;
    output.kernels->transpose(AK_FORMAT_FP32, sums, channels, turned, pixels, count, channels);
    output.epilogue.bias_per_row = true;
    ak_output_finish(&output, turned, pixels, block, 0, worker);
}

void ak_conv_finish_output(const ak_conv *plan, const float *sums, const ak_output *output,
                           ak_pool *pool)
{
    pass p = {.plan = plan, .from = sums, .output = output};
    run_pass(&p, plan->desc.batch, plan->output_pixels, plan->desc.output_channels, finish_part,
             pool);
}
