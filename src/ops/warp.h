/* Where resample, affine and crop_resize read their image. */
#ifndef AK_OPS_WARP_H
#define AK_OPS_WARP_H

#include "ir/op_def.h"

/* Channel c of the result, at element to + c * step, is a weighted sum of four pixels of that
 * channel of an image. A pixel of -1 is the padding, and one with no weight is not read. */
typedef struct ak_warp_sample {
    int64_t image, to, step;
    int64_t pixels[4];
    double weights[4], padding_value;
} ak_warp_sample;

typedef void ak_warp_fn(void *context, const ak_warp_sample *sample);

/* Visits the samples of a call that is ready for `eval`, in the order of the result. */
anekit_status ak_warp_samples(const ak_call *call, ak_warp_fn *visit, void *context);

#endif
