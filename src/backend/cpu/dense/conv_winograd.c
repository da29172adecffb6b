/* 3x3 convolution by Winograd's F(4x4, 3x3): 36 products per tile in place of 144.
 *
 * A task takes a block of tiles to their 36 points, multiplies each point by its own matrix of
 * weights, and takes the results back to pixels, all within its own scratch. */
#include "backend/cpu/dense/conv_winograd.h"

#include "base/common.h"

#include <stdlib.h>

/* With fewer channels the time goes to the transforms, and with fewer tiles to the weights. */
#define MIN_CHANNELS 16
#define MIN_TILES 12
#define MIN_TILES_IF_WIDE 4
#define WIDE_CHANNELS 64
/* Weights that are transformed in advance must be used by this many tiles, and not be too many. */
#define TILES_FOR_POINTS 48
#define MAX_CHANNEL_PAIRS ((int64_t)512 * 512)
#define PIECE_DEPTH 128 /* of weights that are transformed at a time */
#define SKEW 16         /* keeps the 36 points of a tile in different cache sets */

typedef struct state {
    int64_t tiles_x, tiles_y, tiles, block_tiles;
    bool keeps_taps;      /* the weights are transformed during each run */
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
    int64_t narrowest = AK_MIN(d->input_channels, d->output_channels);
    /* For so few tiles, integer weights are not worth widening. */
    bool is_wide = narrowest >= WIDE_CHANNELS && ak_format_of(d->weight_dtype) < AK_FORMAT_INT8;
    return suits && d->batch * image_tiles >= (is_wide ? MIN_TILES_IF_WIDE : MIN_TILES) &&
           2 * image_tiles * AK_WINOGRAD_POINTS <= plan->output_pixels * plan->taps &&
           narrowest >= MIN_CHANNELS && d->input_channels * d->output_channels <= MAX_CHANNEL_PAIRS;
}

static int64_t piece_point_stride(const ak_conv *plan)
{
    return PIECE_DEPTH * plan->kernels->panel_width + SKEW;
}

static int64_t inputs_point_stride(const state *s)
{
    return s->block_tiles * s->input_stride | SKEW;
}

static int64_t sums_point_stride(const state *s)
{
    return s->block_tiles * AK_WINOGRAD_COLUMNS | SKEW;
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
    s->keeps_taps = s->tiles < TILES_FOR_POINTS;
    if (s->keeps_taps)
        s->block_tiles = s->tiles;
    plan->prepared_bytes = ak_winograd_weight_bytes(plan, s->keeps_taps);
    int64_t floats = AK_WINOGRAD_POINTS * (inputs_point_stride(s) + sums_point_stride(s));
    floats += s->keeps_taps ? AK_WINOGRAD_INPUT * piece_point_stride(plan) : 0;
    plan->thread_bytes = floats * sizeof(float);
    return true;
}

static void prepare_winograd(const ak_conv *plan, const void *weights, char *prepared)
{
    ak_winograd_prepare(plan, ((const state *)plan->state)->keeps_taps, weights, (float *)prepared);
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

/* Multiplies every tile at one point. Each strip fetches its share of what is upcoming. */
static void multiply_tiles(const ak_conv *plan, ak_strip strip, const float *inputs, int64_t tiles,
                           bool accumulates)
{
    const state *s = plan->state;
    const int strips = (int)ak_ceil_div(tiles, AK_TILE_ROWS);
    const int least_rows = (int)tiles / strips, longer = (int)tiles % strips;
    strip.upcoming_step = ((int)strip.upcoming_step + strips - 1) / strips;
    for (int i = 0; i < strips; i++) {
        strip.rows = least_rows + (i < longer);
        for (int r = 0; r < strip.rows; r++, inputs += s->input_stride)
            strip.a[r] = inputs;
        strip.add = accumulates ? strip.c : NULL;
        plan->kernels->strip(&strip);
        strip.c += strip.rows * AK_WINOGRAD_COLUMNS;
        strip.upcoming += strip.spans->length * strip.upcoming_step;
    }
}

static ak_strip strip_for(const ak_conv *plan, const ak_span *span, int64_t columns)
{
    const int64_t width = plan->kernels->panel_width;
    return (ak_strip){.columns = columns,
                      .spans = span,
                      .span_count = 1,
                      .panel_stride = span->length * width,
                      .b_step = width,
                      .c_stride = AK_WINOGRAD_COLUMNS,
                      .add_stride = AK_WINOGRAD_COLUMNS,
                      .scale = 1,
                      .upcoming_panels = AK_WINOGRAD_COLUMNS / width};
}

static void multiply_points(const ak_conv_call *call, const float *inputs, int64_t tiles,
                            int64_t column, int64_t columns, float *sums)
{
    const state *s = call->plan->state;
    const ak_span all = {0, call->plan->desc.input_channels};
    ak_strip strip = strip_for(call->plan, &all, columns);
    strip.upcoming_stride = strip.panel_stride * (int64_t)sizeof(float);
    strip.upcoming_step = strip.b_step * (int64_t)sizeof(float);
    for (int64_t point = 0; point < AK_WINOGRAD_POINTS; point++) {
        strip.b = (const float *)call->prepared +
                  (column * AK_WINOGRAD_POINTS + point * AK_WINOGRAD_COLUMNS) * all.length;
        strip.c = sums + point * sums_point_stride(s);
        strip.upcoming = (uintptr_t)(strip.b + AK_WINOGRAD_COLUMNS * all.length);
        multiply_tiles(call->plan, strip, inputs + point * inputs_point_stride(s), tiles, false);
    }
}

/* The same from taps: a piece of a panel becomes a row of points at a time, after the sums. */
static void multiply_taps(const ak_conv_call *call, const float *inputs, int64_t tiles,
                          int64_t column, int64_t columns, float *sums)
{
    const ak_conv *plan = call->plan;
    const state *s = plan->state;
    const int64_t depth = plan->desc.input_channels, width = plan->kernels->panel_width;
    const float *block = (const float *)call->prepared + column * depth * 9;
    float *points = sums + AK_WINOGRAD_POINTS * sums_point_stride(s);
    for (ak_span piece = {0}; piece.offset < depth; piece.offset += piece.length) {
        piece.length = AK_MIN(PIECE_DEPTH, depth - piece.offset);
        for (int64_t panel = 0; panel < columns; panel += width) {
            const float *taps = block + (panel * depth + piece.offset * width) * 9;
            /* The next panel, else the first one's next piece, else the next block. */
            const float *next =
                panel + width < columns
                    ? taps + width * depth * 9
                    : (piece.offset + piece.length < depth ? taps - panel * depth * 9 : taps) +
                          piece.length * width * 9;
            ak_strip strip = strip_for(plan, &piece, AK_MIN(width, columns - panel));
            strip.upcoming_step = width * 9 * (int64_t)sizeof(float) / AK_WINOGRAD_POINTS;
            for (int point = 0; point < AK_WINOGRAD_POINTS; point++) {
                if (point % AK_WINOGRAD_INPUT == 0)
                    plan->kernels->winograd_weights(taps, piece.length, point / AK_WINOGRAD_INPUT,
                                                    points, piece_point_stride(plan));
                strip.b = points + point % AK_WINOGRAD_INPUT * piece_point_stride(plan);
                strip.c = sums + point * sums_point_stride(s) + panel;
                strip.upcoming = (uintptr_t)next + point * piece.length * strip.upcoming_step;
                multiply_tiles(plan, strip, inputs + point * inputs_point_stride(s), tiles,
                               piece.offset > 0);
            }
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
    const int64_t blocks = ak_ceil_div(channels, AK_WINOGRAD_COLUMNS);
    for (int64_t block = blocks * part / j->column_parts;
         block < blocks * (part + 1) / j->column_parts; block++) {
        int64_t column = block * AK_WINOGRAD_COLUMNS;
        int64_t columns = AK_MIN(AK_WINOGRAD_COLUMNS, channels - column);
        (s->keeps_taps ? multiply_taps : multiply_points)(call, inputs, tiles, column, columns,
                                                          sums);
        for (int64_t i = 0; i < tiles; i++)
            transform_output(call, first + i, sums + i * AK_WINOGRAD_COLUMNS, column, columns,
                             worker);
    }
}

static void run_winograd(const ak_conv_call *call)
{
    const state *s = call->plan->state;
    const int64_t threads = ak_pool_threads(call->pool);
    const int64_t blocks = ak_ceil_div(call->plan->desc.output_channels, AK_WINOGRAD_COLUMNS);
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
