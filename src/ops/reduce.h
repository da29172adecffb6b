/* The geometry of the reduce_* ops. Those of AK_CLASS_REDUCE take x, axes and keep_dims;
 * reduce_argmax and reduce_argmin take one axis in place of axes. */
#ifndef AK_OPS_REDUCE_H
#define AK_OPS_REDUCE_H

#include "ir/op_def.h"

/* A bit for each axis of x that the op reduces. */
anekit_status ak_reduce_axes(const ak_call *call, uint32_t *axes);

#endif
