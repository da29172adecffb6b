/* The kernels other than products. They are written once, in the .inc files here, and compiled for
 * each instruction set. Each works on one thread. Strides count elements. */
#ifndef AK_CPU_KERNELS_KERNELS_H
#define AK_CPU_KERNELS_KERNELS_H

#include "backend/cpu/isa.h"
#include "backend/cpu/kernels/program.h"

/* A part of a strided copy. The dtypes are equal, or both are floats. */
typedef struct ak_tile {
    anekit_dtype to_dtype, from_dtype;
    size_t rows, columns;
    ptrdiff_t to_strides[2], from_strides[2];
} ak_tile;

typedef enum ak_reduction {
    AK_REDUCE_SUM,
    AK_REDUCE_SUM_ABS,
    AK_REDUCE_SUM_SQUARE,
    AK_REDUCE_MAX,
    AK_REDUCE_MIN,
    AK_REDUCE_PRODUCT,
    AK_REDUCE_LOG_SUM_EXP,
    AK_REDUCE_ARGMAX, /* these two give int32s */
    AK_REDUCE_ARGMIN,
    AK_REDUCE_SOFTMAX, /* gives as many elements as it takes */
    AK_REDUCTION_COUNT,
} ak_reduction;

typedef struct ak_reducer {
    /* Along each of `count` dense rows. */
    void (*rows)(void *y, const float *x, size_t count, size_t length);
    /* Down each of `count` adjacent columns. */
    void (*columns)(void *y, const float *x, size_t count, size_t length, size_t stride);
} ak_reducer;

/* Their x holds int32s. The kinds that need floats are left out. */
extern const ak_reducer ak_integer_reducers[AK_REDUCTION_COUNT];

typedef struct ak_normalization {
    size_t length;
    float epsilon;
    bool is_l2;
    const float *gamma, *beta; /* along the row; either may be NULL */
} ak_normalization;

/* One channels-last window, which has at least one tap. */
typedef struct ak_pooling {
    ak_reduction kind; /* the sum, the greatest, or the root of the sum of squares */
    size_t channels;
    size_t taps[3], strides[3];
    float scale;
} ak_pooling;

/* Each output is the sum of runs of inputs times the runs of weights, which follow each other. */
typedef struct ak_filter {
    size_t run_count, run_length, pixel_step;
    const size_t *run_offsets;
    const float *weights;
    float bias;
} ak_filter;

typedef struct ak_matrix {
    const void *data;
    anekit_dtype dtype;
    ptrdiff_t row_stride, column_stride;
} ak_matrix;

/* A block of queries shares each copy of a block of keys, and a group of them skips the same keys.
 */
#define AK_QUERY_BLOCK 256
#define AK_QUERY_GROUP 32
#define AK_KEY_BLOCK 96

/* What a mask does to one group of queries and one block of keys. */
typedef struct ak_mask_summary {
    uint16_t key_count; /* up to the last that some query may see */
    uint16_t changes_scores;
} ak_mask_summary;

/* Attention for at most AK_QUERY_BLOCK queries of one head. */
typedef struct ak_attention_block {
    size_t queries, keys, depth, value_depth;
    ak_matrix query, key, value, mask; /* the mask's data may be NULL */
    float scale;                       /* of the scores, before the mask */
    float hidden_score;         /* unless 0, it replaces the score wherever a bool mask is true */
    ak_mask_summary *summaries; /* [group of queries][block of keys]; may be NULL */
    float *out;
    ptrdiff_t out_stride;
    float *scratch;
} ak_attention_block;

static inline size_t ak_attention_scratch_floats(size_t depth, size_t value_depth)
{
    size_t depths = ak_align_up(depth, 16) + ak_align_up(value_depth, 16);
    return (AK_QUERY_BLOCK + AK_KEY_BLOCK) * depths + (size_t)3 * AK_KEY_BLOCK * AK_QUERY_GROUP +
           (size_t)3 * AK_QUERY_BLOCK;
}

typedef void ak_lane_fn(void *y, const void *a, const void *b, const void *c, const float *k,
                        size_t count);

typedef struct ak_kernels {
    /* Elements [first, first + count). */
    void (*program)(const ak_program *program, size_t first, size_t count);
    /* The instructions on their own. A result may be one of the operands. */
    ak_lane_fn *const *lanes;
    void (*copy)(const ak_tile *tile, void *to, const void *from);
    const ak_reducer *reducers;
    void (*normalize)(const ak_normalization *norm, float *y, const float *x, size_t rows);
    void (*pool)(const ak_pooling *window, float *y, const float *x);
    void (*filter)(const ak_filter *filter, float *y, const float *x, size_t count);
    /* Fills in the summaries, for heads that share a mask. */
    void (*summarize_mask)(const ak_attention_block *block);
    void (*attend)(const ak_attention_block *block);
} ak_kernels;

AK_ISA_DECLARE(ak_kernels, ak_kernels);

#endif
