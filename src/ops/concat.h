/* The geometry of concat, stack and split, which join parts into a whole or cut it into them. */
#ifndef AK_OPS_CONCAT_H
#define AK_OPS_CONCAT_H

#include "ir/op_def.h"

/* The axis of the whole along which the parts lie, counted from the start. */
anekit_status ak_concat_axis(const ak_call *call, int *axis);

#endif
