/* 3x3 convolution by Winograd's F(4x4, 3x3): 36 products per tile in place of 144.
 *
 * A task takes a block of tiles to their 36 points, multiplies each point by its own matrix of
 * weights, and takes the results back to pixels, all within its own scratch. */
#include "backend/cpu/dense/conv_plan.h"

#include "base/common.h"

#include <stdlib.h>

/* The transformed weights are read once per block of tiles, so with fewer tiles or more weights
 * than these the time goes to memory. With fewer channels it goes to the transforms. */
#define MIN_TILES 12
#define MIN_CHANNELS 16
#define MAX_CHANNEL_PAIRS ((int64_t)512 * 512)
#define BLOCK_COLUMNS 64
#define SKEW 16 /* keeps the 36 points of a tile in different cache sets */

typedef struct state {
    int64_t tiles_x, tiles_y, tiles, block_tiles;
    int64_t input_stride; /* the floats of one tile at one point */
    float zeros[];        /* a pixel of padding */
} state;

typedef struct job {
    const ak_conv_call *call;
    int64_t tile_parts, column_parts;
} job;

static int64_t tiles_along(const ak_conv_desc *d, int axis)
{
    return ak_ceil_div(d->output[axis], AK_WINOGRAD_OUTPUT);
}

bool ak_conv_winograd_gains(const ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    bool suits = plan->constant && !d->no_winograd && d->groups == 1;
    for (int axis = AK_Y; axis <= AK_X; axis++)
        suits &= d->kernel[axis] == 3 && d->stride[axis] == 1 && d->dilation[axis] == 1;
    int64_t image_tiles = tiles_along(d, AK_Y) * tiles_along(d, AK_X);
    int64_t pairs = d->input_channels * d->output_channels;
    return suits && d->batch * image_tiles >= MIN_TILES * (pairs > MAX_CHANNEL_PAIRS / 4 ? 4 : 1) &&
           2 * image_tiles * AK_WINOGRAD_POINTS <= plan->output_pixels * plan->taps &&
           AK_MIN(d->input_channels, d->output_channels) >= MIN_CHANNELS &&
           pairs <= MAX_CHANNEL_PAIRS;
}

static int64_t inputs_point_stride(const state *s)
{
    return s->block_tiles * s->input_stride | SKEW;
}

static int64_t sums_point_stride(const state *s)
{
    return s->block_tiles * BLOCK_COLUMNS | SKEW;
}

static bool plan_winograd(ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    state *s = calloc(1, sizeof *s + d->input_channels * sizeof(float));
    if (!s)
        return false;
    plan->state = s;
    s->tiles_x = tiles_along(d, AK_X);
    s->tiles_y = tiles_along(d, AK_Y);
    s->tiles = d->batch * s->tiles_x * s->tiles_y;
    /* Few enough to keep the points in L2, unless reading the weights again would cost more. */
    s->block_tiles = AK_MIN(s->tiles, d->input_channels <= 64 ? 18 : 60);
    s->input_stride = ak_round_up(d->input_channels, 16);
    ak_conv_want_channels_last(plan);
    plan->finishes_later = d->output_layout == AK_CHANNELS_FIRST;
    plan->prepared_bytes = AK_WINOGRAD_POINTS * d->input_channels * sizeof(float) *
                           ak_round_up(d->output_channels, BLOCK_COLUMNS);
    plan->thread_bytes =
        AK_WINOGRAD_POINTS * (inputs_point_stride(s) + sums_point_stride(s)) * sizeof(float);
    return true;
}

/* Three rows of taps, as polynomials' coefficients, become their values at the six points, each
 * over the product of that point's distances from the others. A row is BLOCK_COLUMNS long. */
static void taps_to_points(const float *restrict taps, int64_t tap_stride, float *restrict points,
                           int64_t point_stride)
{
    const float near = AK_WINOGRAD_NEAR;
    const float far = AK_WINOGRAD_FAR;
    const float near_factor = 1 / (2 * near * near * (near * near - far * far));
    const float far_factor = 1 / (2 * far * far * (far * far - near * near));
    for (int j = 0; j < BLOCK_COLUMNS; j++) {
        float g0 = taps[j], g1 = taps[tap_stride + j], g2 = taps[2 * tap_stride + j];
        points[j] = g0 * (1 / (near * near * far * far));
        points[point_stride + j] = (g0 + near * g1 + near * near * g2) * near_factor;
        points[2 * point_stride + j] = (g0 - near * g1 + near * near * g2) * near_factor;
        points[3 * point_stride + j] = (g0 + far * g1 + far * far * g2) * far_factor;
        points[4 * point_stride + j] = (g0 - far * g1 + far * far * g2) * far_factor;
        points[5 * point_stride + j] = g2;
    }
}

typedef struct preparation {
    const ak_conv *plan;
    const void *weights;
    float *prepared;
} preparation;

/* A task is one input channel of one block of columns. */
static void prepare_task(void *context, size_t index, int worker)
{
    (void)worker;
    const preparation *p = context;
    const ak_conv_desc *d = &p->plan->desc;
    const int64_t inputs = d->input_channels, width = p->plan->kernels->panel_width;
    const int64_t first = (int64_t)index / inputs * BLOCK_COLUMNS, input = (int64_t)index % inputs;
    const int64_t columns = AK_MIN(BLOCK_COLUMNS, d->output_channels - first);
    float taps[9][BLOCK_COLUMNS] = {0};
    const int64_t start = (first * inputs + input) * 9;
    const ak_format format = ak_format_of(d->weight_dtype);
    if (format < AK_FORMAT_INT8)
        p->plan->kernels->transpose(format,
                                    (const char *)p->weights + start * ak_format_bytes(format),
                                    inputs * 9, taps[0], BLOCK_COLUMNS, columns, 9);
    for (int64_t i = 0; format >= AK_FORMAT_INT8 && i < columns * 9; i++)
        taps[i % 9][i / 9] = ak_conv_weight(d, p->weights, start + i / 9 * inputs * 9 + i % 9);
    const int64_t pitch = AK_WINOGRAD_INPUT * BLOCK_COLUMNS;
    float rows[3 * AK_WINOGRAD_INPUT * BLOCK_COLUMNS], points[AK_WINOGRAD_POINTS * BLOCK_COLUMNS];
    for (int64_t y = 0; y < 3; y++)
        taps_to_points((const float *)taps + 3 * y * BLOCK_COLUMNS, BLOCK_COLUMNS, rows + y * pitch,
                       BLOCK_COLUMNS);
    for (int64_t x = 0; x < pitch; x += BLOCK_COLUMNS)
        taps_to_points(rows + x, pitch, points + x, pitch);
    float *block = p->prepared + first * AK_WINOGRAD_POINTS * inputs;
    p->plan->kernels->copy(AK_FORMAT_FP32, points, width, block + input * width, inputs * width,
                           AK_WINOGRAD_POINTS * BLOCK_COLUMNS / width, width);
}

/* In the order of use: [block of columns][point][panel][input][width]. */
static void prepare_winograd(const ak_conv *plan, const void *weights, char *prepared)
{
    const ak_conv_desc *d = &plan->desc;
    ak_pool_for(d->pool, ak_ceil_div(d->output_channels, BLOCK_COLUMNS) * d->input_channels,
                prepare_task, &(preparation){plan, weights, (float *)prepared});
}

typedef struct tile_place {
    int64_t image, y, x; /* of its first output */
} tile_place;

static tile_place place_of(const state *s, int64_t tile)
{
    int64_t row = tile / s->tiles_x;
    return (tile_place){row / s->tiles_y, row % s->tiles_y * AK_WINOGRAD_OUTPUT,
                        tile % s->tiles_x * AK_WINOGRAD_OUTPUT};
}

static void transform_input(const ak_conv_call *call, int64_t tile, float *points)
{
    const ak_conv_desc *d = &call->plan->desc;
    const state *s = call->plan->state;
    const tile_place at = place_of(s, tile);
    const float *pixels[AK_WINOGRAD_POINTS];
    for (int i = 0; i < AK_WINOGRAD_INPUT; i++) {
        int64_t y = at.y + i - d->pad_before[AK_Y];
        int64_t row = (at.image * d->input[AK_Y] + y) * d->input[AK_X];
        for (int j = 0; j < AK_WINOGRAD_INPUT; j++) {
            int64_t x = at.x + j - d->pad_before[AK_X];
            bool inside = y >= 0 && y < d->input[AK_Y] && x >= 0 && x < d->input[AK_X];
            pixels[i * AK_WINOGRAD_INPUT + j] =
                inside ? call->input + (row + x) * d->input_channels : s->zeros;
        }
    }
    call->plan->kernels->winograd_input(pixels, d->input_channels, points, inputs_point_stride(s));
}

static void multiply_points(const ak_conv_call *call, const float *inputs, int64_t tiles,
                            int64_t column, int64_t columns, float *sums)
{
    const state *s = call->plan->state;
    const int64_t depth = call->plan->desc.input_channels;
    const int64_t width = call->plan->kernels->panel_width;
    const int64_t strips = ak_ceil_div(tiles, AK_TILE_ROWS);
    ak_strip strip = {.columns = columns,
                      .spans = &(ak_span){0, depth},
                      .span_count = 1,
                      .panel_stride = depth * width,
                      .b_step = width,
                      .c_stride = BLOCK_COLUMNS,
                      .scale = 1};
    /* Each strip fetches its share of the next point's weights, which follow this one's. */
    strip.upcoming_stride = strip.panel_stride * (int64_t)sizeof(float);
    strip.upcoming_step = ak_ceil_div(width * (int64_t)sizeof(float), strips);
    strip.upcoming_panels = BLOCK_COLUMNS / width;
    for (int64_t point = 0; point < AK_WINOGRAD_POINTS; point++) {
        strip.b = (const float *)call->prepared +
                  (column * AK_WINOGRAD_POINTS + point * BLOCK_COLUMNS) * depth;
        const float *a = inputs + point * inputs_point_stride(s);
        for (int64_t i = 0, tile = 0; i < strips; i++, tile += strip.rows) {
            strip.rows = (int)(tiles / strips + (i < tiles % strips));
            for (int r = 0; r < strip.rows; r++)
                strip.a[r] = a + (tile + r) * s->input_stride;
            strip.c = sums + point * sums_point_stride(s) + tile * BLOCK_COLUMNS;
            strip.upcoming =
                (uintptr_t)(strip.b + BLOCK_COLUMNS * depth) + i * depth * strip.upcoming_step;
            call->plan->kernels->strip(&strip);
        }
    }
}

static void transform_output(const ak_conv_call *call, int64_t tile, const float *points,
                             int64_t column, int64_t columns, int worker)
{
    const ak_conv_desc *d = &call->plan->desc;
    const state *s = call->plan->state;
    const tile_place at = place_of(s, tile);
    const int64_t channels = d->output_channels;
    const int64_t height = AK_MIN(AK_WINOGRAD_OUTPUT, d->output[AK_Y] - at.y);
    const int64_t width = AK_MIN(AK_WINOGRAD_OUTPUT, d->output[AK_X] - at.x);
    const int64_t pitch = d->output[AK_X] * channels;
    const int64_t offset = (at.image * d->output[AK_Y] + at.y) * pitch + at.x * channels + column;
    float *pixels[AK_WINOGRAD_OUTPUT * AK_WINOGRAD_OUTPUT] = {0};
    for (int64_t y = 0; y < height; y++) {
        for (int64_t x = 0; x < width; x++)
            pixels[y * AK_WINOGRAD_OUTPUT + x] =
                call->output.origin + offset + y * pitch + x * channels;
    }
    call->plan->kernels->winograd_output(points, sums_point_stride(s), columns, pixels);
    for (int64_t y = 0; y < height; y++) {
        ak_dense_block block = {NULL, offset + y * pitch, width, columns, channels};
        ak_output_finish(&call->output, call->output.origin + block.offset, channels, block, column,
                         worker);
    }
}

static void run_task(void *context, size_t index, int worker)
{
    const job *j = context;
    const ak_conv_call *call = j->call;
    const state *s = call->plan->state;
    const int64_t channels = call->plan->desc.output_channels;
    float *inputs = (float *)(call->scratch + worker * call->plan->thread_bytes);
    float *sums = inputs + AK_WINOGRAD_POINTS * inputs_point_stride(s);
    int64_t part = (int64_t)index % j->tile_parts;
    const int64_t first = s->tiles * part / j->tile_parts;
    const int64_t tiles = s->tiles * (part + 1) / j->tile_parts - first;
    for (int64_t i = 0; i < tiles; i++)
        transform_input(call, first + i, inputs + i * s->input_stride);

    part = (int64_t)index / j->tile_parts;
    const int64_t blocks = ak_ceil_div(channels, BLOCK_COLUMNS);
    for (int64_t block = blocks * part / j->column_parts;
         block < blocks * (part + 1) / j->column_parts; block++) {
        int64_t column = block * BLOCK_COLUMNS;
        int64_t columns = AK_MIN(BLOCK_COLUMNS, channels - column);
        multiply_points(call, inputs, tiles, column, columns, sums);
        for (int64_t i = 0; i < tiles; i++)
            transform_output(call, first + i, sums + i * BLOCK_COLUMNS, column, columns, worker);
    }
}

static void run_winograd(const ak_conv_call *call)
{
    const state *s = call->plan->state;
    const int64_t threads = ak_pool_threads(call->pool);
    const int64_t blocks = ak_ceil_div(call->plan->desc.output_channels, BLOCK_COLUMNS);
    job j = {call, ak_ceil_div(s->tiles, s->block_tiles), 1};
    /* Cutting the tiles repeats the reading of weights, and cutting the columns the transform. */
    while (j.tile_parts * j.column_parts % threads && j.tile_parts < 8 * threads) {
        int64_t tiles = s->tiles / j.tile_parts;
        if (tiles < 6 * AK_TILE_ROWS && j.column_parts < blocks)
            j.column_parts++;
        else if (tiles > AK_TILE_ROWS)
            j.tile_parts++;
        else
            break;
    }
    ak_pool_for(call->pool, j.tile_parts * j.column_parts, run_task, &j);
}

const ak_conv_method ak_conv_by_winograd = {plan_winograd, prepare_winograd, run_winograd};
