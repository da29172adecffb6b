/* Where the samples of a resized axis fall, for resizing and for cropping with a resize. */
#ifndef AK_OPS_SAMPLING_H
#define AK_OPS_SAMPLING_H

#include "ir/op_def.h"

typedef enum ak_sampling {
    AK_SAMPLING_DEFAULT,
    AK_SAMPLING_STRICT_ALIGN_CORNERS,
    AK_SAMPLING_ALIGN_CORNERS,
    AK_SAMPLING_OFFSET_CORNERS,
    AK_SAMPLING_UNALIGN_CORNERS,
} ak_sampling;

anekit_status ak_call_sampling(const ak_call *call, int param, ak_sampling *out);

/* The coordinate of sample `index` of `count`, where the first pixel is at 0 and the last at
 * `extent`. It may lie a little outside. */
double ak_sample_position(ak_sampling sampling, double extent, int64_t index, int64_t count);

/* The last `axis_count` axes of parameter 0 become those of the result. This describes resize,
 * resize_bilinear, resize_nearest_neighbor, upsample_bilinear and upsample_nearest_neighbor. */
typedef struct ak_resize {
    int axis_count;
    bool is_nearest;
    ak_sampling sampling;
} ak_resize;

/* This cannot fail on a call that has passed `infer`. */
anekit_status ak_resize_geometry(const ak_call *call, ak_resize *resize);

/* A sample is (1 - weight) * x[low] + weight * x[high]; with a weight of 0, just x[low]. */
typedef struct ak_resize_tap {
    int64_t low, high;
    double weight;
} ak_resize_tap;

ak_resize_tap ak_resize_tap_at(const ak_resize *resize, int64_t in_size, int64_t out_size,
                               int64_t index);

#endif
