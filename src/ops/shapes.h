/* What type inference shares: arithmetic on dimensions that may be unknown, and common checks. */
#ifndef AK_OPS_SHAPES_H
#define AK_OPS_SHAPES_H

#include "base/common.h"
#include "ir/op_def.h"

#include <inttypes.h>

/* A constant scalar that `infer` reads, such as an axis or a mode. */
#define AK_SETTING (AK_KNOWN | AK_SCALAR)

/* Both take sizes that are not negative, or unknown. They saturate, so that an absurd size meets
 * the limit on tensors instead of overflowing. */
int64_t ak_dim_add(int64_t a, int64_t b);
int64_t ak_dim_mul(int64_t a, int64_t b);
/* Fills in *dim from `other` where it is unknown. False if both are known and differ. */
bool ak_dim_merge(int64_t *dim, int64_t other);
/* The same for whole shapes. On failure the shape is unchanged. */
bool ak_shape_merge(anekit_type *shape, const anekit_type *other);
void ak_shape_remove(anekit_type *shape, int axis);

/* These fail where the rank would pass ANEKIT_MAX_RANK. */
anekit_status ak_shape_insert(const ak_call *call, anekit_type *shape, int axis, int64_t dim);
anekit_status ak_shape_append(const ak_call *call, anekit_type *shape, const anekit_type *from,
                              int begin, int end);

/* Fails unless the argument's rank lies between `least` and `greatest`. */
anekit_status ak_require_rank(const ak_call *call, int param, int least, int greatest);
/* Fails unless the argument's shape is compatible with `expected`. */
anekit_status ak_require_shape(const ak_call *call, int param, const anekit_type *expected);
/* The scalar argument `param`, as an axis of argument 0 that counts from the start. */
anekit_status ak_axis_argument(const ak_call *call, int param, int *out);
/* The length of an argument that has one integer per axis of a result. It must be known. */
anekit_status ak_rank_argument(const ak_call *call, int param, int *out);
/* `count` integers that the program may compute. *known is false while they have no data. */
anekit_status ak_computed_ints(const ak_call *call, int param, int count, int64_t *out,
                               bool *known);
/* The dtype that a string argument names, which must be in the set `allowed`. */
anekit_status ak_dtype_argument(const ak_call *call, int param, uint32_t allowed,
                                anekit_dtype *out);
/* int32, or the uint16 that `param` asks for, which must be able to index `length` elements. */
anekit_status ak_index_dtype_argument(const ak_call *call, int param, int64_t length,
                                      anekit_dtype *out);

/* The result has the type of argument 0. */
anekit_status ak_infer_like_input(ak_call *call);
/* The result has the elements of argument 0. */
anekit_status ak_eval_copy(ak_call *call);

#endif
