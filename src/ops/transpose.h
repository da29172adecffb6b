/* The geometry of transpose, and of the other ops whose result is a strided view of x. */
#ifndef AK_OPS_TRANSPOSE_H
#define AK_OPS_TRANSPOSE_H

#include "ir/op_def.h"
#include "ops/walk.h"

/* Axis i of transpose's result is axis order[i] of x. */
anekit_status ak_transpose_order(const ak_call *call, int order[ANEKIT_MAX_RANK]);

/* Walking `shape` through `view` gives the result's elements in row-major order. */
typedef struct ak_rearrangement {
    anekit_type shape;
    ak_view view;
} ak_rearrangement;

/* True for transpose, reverse, sliding_windows, depth_to_space, space_to_depth, pixel_shuffle and
 * pixel_unshuffle. */
bool ak_is_rearrangement(const ak_op_def *def);
/* For those ops, once the call has passed `infer` and its shapes are known. */
anekit_status ak_rearrangement_resolve(const ak_call *call, ak_rearrangement *out);

#endif
