/* The geometry of the ops that slide a window: conv, conv_transpose and the pools. */
#ifndef AK_OPS_WINDOW_H
#define AK_OPS_WINDOW_H

#include "ir/op_def.h"

#define AK_MAX_SPATIAL 3

/* Parameter positions of conv and conv_transpose. Only the latter has an output shape. */
enum {
    AK_CONV_X,
    AK_CONV_WEIGHT, /* conv: [out, in / groups, kernel...]; else [in, out / groups, kernel...] */
    AK_CONV_BIAS,
    AK_CONV_STRIDES,
    AK_CONV_PAD_TYPE,
    AK_CONV_PAD,
    AK_CONV_DILATIONS,
    AK_CONV_GROUPS,
    AK_CONV_OUTPUT_SHAPE,
};

/* Of max_pool, l2_pool and avg_pool. Only the last can exclude padding. */
enum {
    AK_POOL_X,
    AK_POOL_KERNEL_SIZES,
    AK_POOL_STRIDES,
    AK_POOL_PAD_TYPE,
    AK_POOL_PAD,
    AK_POOL_CEIL_MODE,
    AK_POOL_EXCLUDE_PADDING,
};

/* In conv and the pools, tap k of output o reads input o * stride + k * dilation - pad_before.
 * In conv_transpose, tap k of input i adds to output i * stride + k * dilation - pad_before; its
 * pad_after is negative where output_shape reaches beyond the last tap.
 *
 * Entries from `rank` on describe an axis of length 1. Sizes, and padding that depends on them,
 * are ANEKIT_DIM_UNKNOWN where the arguments' are. */
typedef struct ak_window {
    int rank; /* of the spatial axes, 1 to 3 */
    int64_t batch, in_channels, out_channels;
    int64_t groups; /* of a pool: its channels */
    int64_t in[AK_MAX_SPATIAL], out[AK_MAX_SPATIAL];
    int64_t kernel[AK_MAX_SPATIAL], strides[AK_MAX_SPATIAL], dilations[AK_MAX_SPATIAL];
    int64_t pad_before[AK_MAX_SPATIAL], pad_after[AK_MAX_SPATIAL];
    /* With ceil_mode the last window may overhang pad_after; an average never counts that part. */
    bool ceil_mode;
    bool exclude_padding; /* an average counts only the input's own elements */
} ak_window;

/* These cannot fail on a call that has passed `infer`. */
anekit_status ak_conv_window(const ak_call *call, ak_window *window);
anekit_status ak_conv_transpose_window(const ak_call *call, ak_window *window);
anekit_status ak_pool_window(const ak_call *call, ak_window *window);

/* The same window with leading axes of length 1 added, up to `rank`. */
ak_window ak_window_widen(const ak_window *window, int rank);

/* For each tap, its place in a plane of `sizes` when the window stands at `position` of a plane of
 * `positions`; -1 where it falls outside. */
void ak_window_locate(const ak_window *w, const int64_t *positions, const int64_t *sizes,
                      int64_t position, int64_t *places);

/* The result's type. */
anekit_type ak_window_result(const ak_window *window, anekit_dtype dtype);

static inline int64_t ak_window_volume(const int64_t sizes[AK_MAX_SPATIAL])
{
    return sizes[0] * sizes[1] * sizes[2];
}

#endif
