/* The geometry of batch_norm, instance_norm, layer_norm and l2_norm. */
#ifndef AK_OPS_NORM_H
#define AK_OPS_NORM_H

#include "ir/op_def.h"

/* Each computes (x - mean) / sqrt(variance + epsilon) * gamma + beta. In l2_norm the mean is 0 and
 * the sum of squares takes the variance's place. */
typedef struct ak_norm {
    const ak_tensor *gamma, *beta;    /* NULL where omitted */
    const ak_tensor *mean, *variance; /* batch_norm's, one per channel; else NULL */
    double epsilon;
    bool is_l2;
    uint32_t axes;        /* a bit for each axis that the statistics are taken over */
    uint32_t affine_axes; /* those that gamma and beta run along: `axes`, or the channels */
    /* Where `axes` are adjacent, x is [outer, size, inner] with statistics over the middle. For
     * batch_norm, which takes none, the middle is the channels. */
    bool is_adjacent;
    int64_t outer, size, inner;
} ak_norm;

/* x is parameter 0 of each. This cannot fail on a call that has passed `infer`. */
anekit_status ak_norm_geometry(const ak_call *call, ak_norm *norm);

#endif
