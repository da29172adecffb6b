/* Convolutions in fp32 over one to three spatial axes. */
#ifndef AK_CPU_DENSE_CONV_H
#define AK_CPU_DENSE_CONV_H

#include "backend/cpu/dense/matmul.h"

#define AK_CONV_MAX_RANK 3

/* Both are dense. Channels-last is the faster on either side, so keep it between convolutions. */
typedef enum ak_conv_layout {
    AK_CHANNELS_FIRST, /* [batch, channels, spatial...], as in MIL */
    AK_CHANNELS_LAST,  /* [batch, spatial..., channels] */
} ak_conv_layout;

/* On each axis, tap t joins output o with input o * stride + t * dilation - pad_before, or when
 * transposed, input i with output i * stride + t * dilation - pad_before. The sizes imply the
 * padding at the far end. Every size, stride and dilation is at least 1. */
typedef struct ak_conv_desc {
    ak_isa isa;
    int threads; /* the most that a pool given to a run will have */
    int rank;    /* spatial axes, which fill the arrays below from index 0 */
    bool transposed;
    int64_t batch, groups, input_channels, output_channels;
    int64_t input[AK_CONV_MAX_RANK], output[AK_CONV_MAX_RANK], kernel[AK_CONV_MAX_RANK];
    int64_t stride[AK_CONV_MAX_RANK], dilation[AK_CONV_MAX_RANK], pad_before[AK_CONV_MAX_RANK];
    ak_conv_layout input_layout, output_layout;

    /* Dense, in MIL's order: [output_channels, input_channels / groups, kernel...], or when
     * transposed [input_channels, output_channels / groups, kernel...]. The plan copies them. NULL
     * if each run gives them, and then they are FP32, FP16 or BF16. */
    const void *weights;
    anekit_dtype weight_dtype; /* as in ak_weights */
    /* Takes the first axis of the weights for its outputs and all the others for its inputs. */
    ak_quantization quantization;
    ak_pool *pool; /* prepares constant weights; may be NULL */
    /* Winograd's method is about twice as fast on 3x3 layers, for an error near 3e-6 of the
     * output's norm, up to 36 floats in place of each 9 weights, and a NaN that spreads over its
     * tile. */
    bool no_winograd;
} ak_conv_desc;

typedef struct ak_conv_args {
    const float *input;
    const void *weights; /* if the plan has none */
    float *output;       /* overlaps neither these nor the residual */
    ak_epilogue epilogue;
} ak_conv_args;

typedef struct ak_conv ak_conv;

/* NULL when out of memory. Plans, scratch and pools follow the rules of matmul.h. */
ak_conv *ak_conv_create(const ak_conv_desc *desc);
void ak_conv_destroy(ak_conv *plan);
size_t ak_conv_scratch_bytes(const ak_conv *plan);
void ak_conv_run(const ak_conv *plan, const ak_conv_args *args, void *scratch, ak_pool *pool);

#endif
