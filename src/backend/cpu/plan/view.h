/* Buffers and strided views of them. Every static value is a view, so transposes, slices and most
 * reshapes cost nothing, and a layout such as channels-last is only a choice of strides. */
#ifndef AK_CPU_PLAN_VIEW_H
#define AK_CPU_PLAN_VIEW_H

#include "ir/ir.h"

typedef enum ak_buffer_kind {
    AK_BUFFER_PLANNED = 0, /* a part of the executable's one block of working memory */
    AK_BUFFER_PORT,
    AK_BUFFER_CONSTANT,
} ak_buffer_kind;

typedef struct ak_buffer {
    char *data; /* of a port: set before each run */
    size_t size_bytes;
    ak_buffer_kind kind;
    size_t port;
    bool is_state;
    const ak_value *viewers; /* of a state: a list of the values that may still look at it */
    const ak_value *origin;  /* of a constant, whose data is computed only if a step reads it */
    struct ak_buffer *alias; /* whose memory it has taken over, to work in place */
    struct ak_buffer *next;  /* in the list of all buffers */

    const ak_block *block;      /* the only block that may overwrite it */
    const ak_block *carried_by; /* of a loop variable: the body */
    uint32_t last_op;           /* the id of the last op that needs its contents */
    size_t written_by;          /* one more than the index of the last step that wrote it, or 0 */
    size_t reader_count;
    bool is_used;
    size_t first_step, last_step; /* its lifetime, once it is_used */
} ak_buffer;

typedef struct ak_cpu_view {
    ak_buffer *buffer;
    int64_t offset;   /* in elements, as the strides are */
    anekit_type type; /* the dtype is the stored one: any float type may stand for any other */
    int64_t strides[ANEKIT_MAX_RANK];
} ak_cpu_view;

/* The axes of a tensor from the slowest to the fastest in memory. */
typedef struct ak_order {
    int axes[ANEKIT_MAX_RANK];
} ak_order;

ak_order ak_order_natural(void);
/* Axis 1 last. */
ak_order ak_order_channels_last(int rank);
ak_order ak_order_inverse(const ak_order *order, int rank);

static inline size_t ak_dtype_bytes(anekit_dtype dtype)
{
    return anekit_dtype_bits(dtype) / 8;
}

static inline size_t ak_view_count(const ak_cpu_view *view)
{
    return (size_t)ak_dims_product(&view->type, 0, view->type.rank);
}

/* Dense in `order`; NULL is row-major, here and below. */
ak_cpu_view ak_view_of(ak_buffer *buffer, const anekit_type *type, const ak_order *order);
bool ak_view_is_dense(const ak_cpu_view *view, const ak_order *order);
/* Dense, and all of its buffer. */
bool ak_view_is_whole(const ak_cpu_view *view, const ak_order *order);
bool ak_view_equal(const ak_cpu_view *a, const ak_cpu_view *b);
/* The order that walks the view's memory forwards. Repeated axes keep their places. */
ak_order ak_view_order(const ak_cpu_view *view);

/* Axis i of the result is axis order->axes[i] of the view. */
ak_cpu_view ak_view_permute(const ak_cpu_view *view, const ak_order *order);
ak_cpu_view ak_view_swap(const ak_cpu_view *view, int first, int second);
/* Swaps the last two axes. */
ak_cpu_view ak_view_transposed(const ak_cpu_view *view);
ak_cpu_view ak_view_slice(const ak_cpu_view *view, int axis, int64_t begin, int64_t count,
                          int64_t step);
/* As NumPy broadcasts. */
ak_cpu_view ak_view_repeat(const ak_cpu_view *view, const anekit_type *shape);
/* A vector or a scalar, repeated along every axis of `shape` but one. */
ak_cpu_view ak_view_along(const ak_cpu_view *vector, const anekit_type *shape, int axis);
/* False where no strides give the elements that shape. */
bool ak_view_reshape(const ak_cpu_view *view, const anekit_type *shape, ak_cpu_view *out);
/* The same walk over the fewest axes, and at least one. */
ak_cpu_view ak_view_coalesce(const ak_cpu_view *view);

#endif
