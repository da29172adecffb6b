/* The geometry of pad. */
#ifndef AK_OPS_PAD_H
#define AK_OPS_PAD_H

#include "ir/op_def.h"

typedef enum ak_pad_mode {
    AK_PAD_CONSTANT,
    AK_PAD_REFLECT,
    AK_PAD_REPLICATE
} ak_pad_mode;

typedef struct ak_pad {
    ak_pad_mode mode;
    double value; /* for AK_PAD_CONSTANT */
    /* For every axis of x. Never negative, but ANEKIT_DIM_UNKNOWN unless is_known. */
    int64_t before[ANEKIT_MAX_RANK], after[ANEKIT_MAX_RANK];
    bool is_known; /* false while the amounts have no data */
} ak_pad;

anekit_status ak_pad_resolve(const ak_call *call, ak_pad *pad);
/* Where index `index` of the result comes from on an axis of x of that size; -1 for the constant.
 */
int64_t ak_pad_source(const ak_pad *pad, int axis, int64_t size, int64_t index);

#endif
