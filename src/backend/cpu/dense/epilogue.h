/* What a matmul or convolution does to its sums before they leave the cache. */
#ifndef AK_CPU_DENSE_EPILOGUE_H
#define AK_CPU_DENSE_EPILOGUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum ak_dense_activation {
    AK_DENSE_IDENTITY,
    AK_DENSE_GELU,
    AK_DENSE_GELU_TANH,
    AK_DENSE_SILU,
    AK_DENSE_SIGMOID,
    AK_DENSE_TANH,
    AK_DENSE_HARD_SWISH, /* x * clamp(x / 6 + 1/2, 0, 1) */
    AK_DENSE_LEAKY_RELU, /* x < 0 ? alpha * x : x */
} ak_dense_activation;

/* Finished output: `rows` runs of `columns` neighbouring floats, row_stride apart. */
typedef struct ak_dense_block {
    float *data;
    int64_t offset; /* of data from the start of the whole output, in floats */
    int64_t rows, columns, row_stride;
} ak_dense_block;

/* May change the block in place. Blocks cover the output once, in any order, on several threads. */
typedef void (*ak_dense_block_fn)(void *context, const ak_dense_block *block, int worker);

/* y = clamp(activation(scale * sum + bias + residual)), then on_block. All zeros means y = sum.
 * A ReLU is a clamp from 0 to INFINITY. */
typedef struct ak_epilogue {
    bool has_scale;
    float scale;
    const float *bias;     /* one per column of a matmul, or per output channel of a convolution */
    bool bias_per_row;     /* matmul only */
    const float *residual; /* laid out as the output. A matmul's may be the output itself. */
    ak_dense_activation activation;
    float alpha;
    bool has_clamp;
    float low, high;
    ak_dense_block_fn on_block;
    void *context;
} ak_epilogue;

#endif
