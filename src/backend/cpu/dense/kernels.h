/* The inner loops of the dense operators, one table per instruction set.
 *
 * In every product the left operand is fp32 and is broadcast, one value at a time, against the
 * right one, whose columns lie in panels a few vectors wide: [panel][depth][width]. */
#ifndef AK_CPU_DENSE_KERNELS_H
#define AK_CPU_DENSE_KERNELS_H

#include "backend/cpu/dense/epilogue.h"
#include "backend/cpu/isa.h"

#define AK_TILE_ROWS 6
/* Winograd's F(4x4, 3x3) turns 6x6 inputs into 4x4 outputs, interpolating at 0, +-NEAR, +-FAR and
 * infinity. These points lose fewer digits than the usual 1 and 2. */
#define AK_WINOGRAD_INPUT 6
#define AK_WINOGRAD_OUTPUT 4
#define AK_WINOGRAD_POINTS 36
#define AK_WINOGRAD_NEAR 0.625F
#define AK_WINOGRAD_FAR 1.5F

typedef enum ak_format {
    AK_FORMAT_FP32,
    AK_FORMAT_FP16,
    AK_FORMAT_BF16,
    AK_FORMAT_INT8,
    AK_FORMAT_INT4, /* a byte holds one column at an even depth (low half) and the next (high) */
} ak_format;

static inline int64_t ak_format_bytes(ak_format format)
{
    return format == AK_FORMAT_FP32 ? 4 : format <= AK_FORMAT_BF16 ? 2 : 1;
}

typedef struct ak_panels {
    ak_format format;
    const char *data;
    int64_t width;                   /* under the full width only if there is one panel */
    int64_t panel_bytes, step_bytes; /* to the next panel, and to the next depth */
    const float *scale, *offset;     /* integer formats: [panel][block][width]; offset or NULL */
    int64_t block_depth, blocks;
} ak_panels;

typedef struct ak_span {
    int64_t offset, length;
} ak_span;

/* c = clamp(scale * (row_bias + a * b) + bias + add), for at most AK_TILE_ROWS rows. */
typedef struct ak_strip {
    int rows;
    int64_t columns;
    const float *a[AK_TILE_ROWS];
    const ak_span *spans; /* the pieces of each row of a, in the order of depth */
    int64_t span_count;
    const float *b;
    int64_t panel_stride, b_step;
    float *c;
    int64_t c_stride;
    float scale;
    const float *row_bias, *bias, *add; /* any may be NULL */
    int64_t add_stride;
    bool has_clamp;
    float low, high;
    /* What is needed next, fetched into L2 meanwhile. The tile of panel p starts at upcoming +
     * p * upcoming_stride and moves upcoming_step per step of depth. All count bytes. */
    uintptr_t upcoming;
    int64_t upcoming_stride, upcoming_step, upcoming_panels;
} ak_strip;

/* Rows of a, staged as whole strips of AK_TILE_ROWS. They keep the direction that they have in
 * memory, so staging never transposes: [depth][row] or [row][AK_STRIP_ROW_FLOATS]. */
#define AK_STRIP_DEPTH 256
#define AK_STRIP_ROW_FLOATS ((int64_t)AK_STRIP_DEPTH + 16)
#define AK_STRIP_FLOATS (AK_TILE_ROWS * AK_STRIP_ROW_FLOATS)
typedef struct ak_strips {
    float *data;
    int64_t rows, depth;
    bool by_depth;
    bool in_pairs; /* each float holds two steps of depth as bf16, and `depth` counts those */
} ak_strips;

/* Memory to be fetched into L2, as runs of cache lines. It need not exist. */
typedef struct ak_lines {
    uintptr_t start;
    int64_t runs, run_bytes, stride_bytes;
    int64_t done_bytes;
} ak_lines;

/* A few fp32 rows, whose product reads the other operand once, in its stored format. */
typedef struct ak_few_rows {
    const float *a;
    int64_t a_stride, rows, depth;
    float *c;
    int64_t c_stride;
} ak_few_rows;

typedef struct ak_tap {
    int64_t input, weight; /* offsets in floats */
} ak_tap;

/* Depthwise outputs that share their taps: output = clamp(bias + sum of input * weight). */
typedef struct ak_depthwise {
    const float *input, *weights, *bias; /* bias may be NULL */
    float *output;
    const ak_tap *taps;
    int64_t tap_count;
    /* Channels-last: pixels by channels. Channels-first: the rows and columns of one channel. */
    int64_t rows, columns, input_stride;
    float low, high;
} ak_depthwise;

#define AK_SLIDING_PIXELS 7

/* A run of channels-last depthwise outputs, whose window slides along rows of the input. Each tap
 * of the work is the start of such a row and of its weights. Columns outside a row are padding, but
 * the centre of each window is inside. */
typedef struct ak_sliding {
    int64_t kernel, stride; /* 3, 5 or 7, and 1 or 2 */
    int64_t first, width;   /* the first window's first column, and the columns of a row */
    int64_t weight_stride;
} ak_sliding;

typedef void (*ak_copy_fn)(ak_format format, const void *from, int64_t from_stride, float *to,
                           int64_t to_stride, int64_t rows, int64_t columns);

typedef struct ak_dense_kernels {
    int64_t lanes, panel_width;
    /* A block of b stays in the L2 cache if it has these sides, one of them halved. */
    int64_t block_depth, block_columns;
    int64_t usual_columns; /* block_columns is for an `a` too large for the outer cache */

    void (*strip)(const ak_strip *strip);
    /* `stride` is that of the source's longer step. */
    void (*stage_strips)(const ak_strips *to, ak_format format, const void *from, int64_t stride);
    /* All of a times one panel of full width. `first` gives the panel, and the first tile of c. */
    void (*column)(const ak_strips *a, const ak_strip *first, const ak_lines *upcoming);
    /* Both round what is staged to pairs of bf16, the first in place. NULL without such products.
     */
    void (*pair_strips)(ak_strips *strips);
    void (*pair_panel)(const float *from, int64_t depth, float *to);
    /* c += a * b over whole panels from `first`. Rows of c are padded to match. */
    void (*stream)(const ak_few_rows *rows, const ak_panels *b, int64_t first, int64_t count);
    /* c = a * b, where each column of b is contiguous. */
    void (*dot)(const ak_few_rows *rows, ak_format format, const void *b, int64_t b_stride,
                int64_t columns);

    /* Both widen `rows` by `columns` of a float format; the second writes `columns` rows. */
    ak_copy_fn copy, transpose;
    /* Takes every second float of each row, `columns` in all. */
    ak_copy_fn copy_even;
    void (*widen_panel)(const ak_panels *b, int64_t panel, int64_t first, int64_t depth, float *to);
    /* Applies all but on_block. The bias and residual point at the block's first element. */
    void (*finish)(const ak_epilogue *epilogue, const float *sums, int64_t sums_stride,
                   const ak_dense_block *block);

    void (*depthwise_pixels)(const ak_depthwise *work);
    /* Needs at least a vector of channels, and AK_SLIDING_PIXELS pixels. */
    void (*depthwise_sliding)(const ak_depthwise *work, const ak_sliding *window);
    /* May read a vector past the end of each input row. */
    void (*depthwise_plane)(const ak_depthwise *work);
    /* One tile, whose points are point_stride apart. A NULL output pixel is left out. */
    void (*winograd_input)(const float *const *pixels, int64_t channels, float *points,
                           int64_t point_stride);
    void (*winograd_output)(const float *points, int64_t point_stride, int64_t channels,
                            float *const *pixels);
    /* One row of the points of a panel's weights: [depth][9][width] becomes [6][depth][width]. */
    void (*winograd_weights)(const float *taps, int64_t depth, int row, float *points,
                             int64_t point_stride);
} ak_dense_kernels;

const ak_dense_kernels *ak_dense_kernels_for(ak_isa isa);

AK_ISA_DECLARE(ak_dense_kernels, ak_dense);

static inline int64_t ak_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t ak_round_up(int64_t a, int64_t b)
{
    return ak_ceil_div(a, b) * b;
}

#endif
