/* The geometry of matmul, linear, einsum and scaled_dot_product_attention. */
#ifndef AK_OPS_MATMUL_H
#define AK_OPS_MATMUL_H

#include "ir/op_def.h"

/* Parameter positions. */
enum {
    AK_MATMUL_X,
    AK_MATMUL_Y,
    AK_MATMUL_TRANSPOSE_X,
    AK_MATMUL_TRANSPOSE_Y
};
enum {
    AK_LINEAR_X,
    AK_LINEAR_WEIGHT,
    AK_LINEAR_BIAS
};
enum {
    AK_EINSUM_VALUES,
    AK_EINSUM_EQUATION
};
enum {
    AK_ATTENTION_QUERY,
    AK_ATTENTION_KEY,
    AK_ATTENTION_VALUE,
    AK_ATTENTION_MASK
};

/* Where a batch of matrices lies in a tensor, in elements. */
typedef struct ak_matrices {
    int64_t row_stride, column_stride;
    int64_t batch_strides[ANEKIT_MAX_RANK]; /* 0 along an axis that is broadcast */
} ak_matrices;

/* For each index of `batch`: out [m, n] = x [m, k] times y [k, n]. The strides already take the
 * transposes into account, and are set only when every dimension is known. */
typedef struct ak_matmul_shape {
    int64_t m, n, k;
    bool transpose_x;  /* x is stored as [k, m] */
    bool transpose_y;  /* y is stored as [n, k], as linear's weight is */
    anekit_type batch; /* rank 0 for linear, whose leading axes all count towards m */
    int64_t batch_count;
    ak_matrices x, y, out; /* `out` is dense, except in einsum */
    anekit_type result;    /* with x's dtype */
} ak_matmul_shape;

/* These cannot fail on a call that has passed `infer`. */
anekit_status ak_matmul_geometry(const ak_call *call, ak_matmul_shape *product);
anekit_status ak_linear_geometry(const ak_call *call, ak_matmul_shape *product);
anekit_status ak_einsum_geometry(const ak_call *call, ak_matmul_shape *product);

/* All axes but the last two. */
anekit_type ak_batch_of(const anekit_type *type);
/* Sets the batch strides of a dense tensor whose leading axes broadcast to `batch`. */
void ak_locate_batch(const anekit_type *batch, const anekit_type *type, ak_matrices *matrices);
/* Where matrix number `index` of the batch begins. */
int64_t ak_matrix_offset(const anekit_type *batch, const ak_matrices *matrices, int64_t index);

/* softmax(query [queries, depth] times key [keys, depth] transposed / sqrt(depth) + mask) times
 * value [keys, value_depth], for each index of `batch`. Only the mask is broadcast. A bool mask
 * stands for 0 where it is true and -inf where it is false. */
typedef struct ak_attention {
    int64_t queries, keys, depth, value_depth;
    anekit_type batch;
    int64_t batch_count;
    ak_matrices mask; /* [queries, keys] */
} ak_attention;

anekit_status ak_attention_geometry(const ak_call *call, ak_attention *attention);

#endif
