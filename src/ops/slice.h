/* The geometry of slice_by_index, slice_by_size and slice_update. */
#ifndef AK_OPS_SLICE_H
#define AK_OPS_SLICE_H

#include "ir/op_def.h"
#include "ops/walk.h"

/* Along each axis of x, the elements begin + i * stride for i below extent. Masks, negative
 * indices and clamping are resolved, so all of them lie inside x. */
typedef struct ak_slice {
    anekit_type extent; /* of x's rank and dtype; a dimension may be unknown unless is_known */
    int64_t begin[ANEKIT_MAX_RANK];
    int64_t stride[ANEKIT_MAX_RANK]; /* may be negative; 1 where the extent is 0 or 1 */
    uint32_t squeezed;               /* a bit for each axis, of extent 1, that the result drops */
    bool is_known; /* false while a bound has no data or x has an unknown dimension */
} ak_slice;

anekit_status ak_slice_resolve(const ak_call *call, ak_slice *slice);
/* A known slice's place in x, to be walked over slice->extent. */
ak_view ak_slice_view(const ak_slice *slice, const anekit_type *x);

#endif
