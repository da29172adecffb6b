/* What gradient rules are written with. After a failure, which the builder keeps, each of these
 * gives NULL and accepts it, so a rule never checks. Axes come as a bit each. */
#ifndef AK_OPS_GRAD_RULE_H
#define AK_OPS_GRAD_RULE_H

#include "ops/grad/rules.h"
#include "ops/grad/tape.h"

/* The most places in a window, each of which costs a few ops. */
#define AK_G_MAX_TAPS 65536

static inline const anekit_type *ak_g_type(const ak_value *value)
{
    static const anekit_type none = {ANEKIT_FP32};
    return value ? &value->tensor.type : &none;
}

/* emit.c */
/* Reports that the op, in this form, has no gradient. The reason follows its name. */
void ak_g_refuse(ak_grad *g, const char *reason);
/* Records the status of a geometry function. True if all is well. */
bool ak_g_ok(ak_grad *g, anekit_status status);
/* Zeroed memory that lasts for the pass. */
void *ak_g_alloc(ak_grad *g, size_t count, size_t size_bytes);
/* The op again with its settings, as `op`; `changes` replace arguments or, by NULL, remove them. */
ak_value *ak_g_like(ak_grad *g, const char *op, const anekit_arg *changes, size_t count);
#define AK_G_LIKE(g, op, ...)                                                                      \
    ak_g_like((g), (op), (const anekit_arg[]){__VA_ARGS__},                                        \
              sizeof((const anekit_arg[]){__VA_ARGS__}) / sizeof(anekit_arg))

ak_value *ak_g_number(ak_grad *g, const ak_value *like, double number);
/* A constant with the type's dtype and shape. */
ak_value *ak_g_table(ak_grad *g, const anekit_type *type, const double *elements);
ak_value *ak_g_zeros(ak_grad *g, const anekit_type *type);
ak_value *ak_g_cast(ak_grad *g, ak_value *x, anekit_dtype dtype);
ak_value *ak_g_unary(ak_grad *g, const char *op, ak_value *x);
ak_value *ak_g_binary(ak_grad *g, const char *op, ak_value *x, ak_value *y);
/* The same, where y is a number. */
ak_value *ak_g_with(ak_grad *g, const char *op, ak_value *x, double y);
ak_value *ak_g_add(ak_grad *g, ak_value *x, ak_value *y);
ak_value *ak_g_sub(ak_grad *g, ak_value *x, ak_value *y);
ak_value *ak_g_mul(ak_grad *g, ak_value *x, ak_value *y);
ak_value *ak_g_div(ak_grad *g, ak_value *x, ak_value *y);
ak_value *ak_g_scale(ak_grad *g, ak_value *x, double factor);
/* number - x */
ak_value *ak_g_from(ak_grad *g, double number, ak_value *x);
/* sum + term, where `sum` may be NULL for nothing. */
ak_value *ak_g_accumulate(ak_grad *g, ak_value *sum, ak_value *term);
ak_value *ak_g_select(ak_grad *g, ak_value *cond, ak_value *a, ak_value *b);
/* x where `cond` holds, and 0 elsewhere. */
ak_value *ak_g_where(ak_grad *g, ak_value *cond, ak_value *x);

/* emit_shape.c. What would change nothing emits nothing. */
ak_value *ak_g_reshape(ak_grad *g, ak_value *x, const anekit_type *shape);
#define AK_G_RESHAPE(g, x, ...)                                                                    \
    ak_g_reshape((g), (x),                                                                         \
                 &(anekit_type){ANEKIT_FP32,                                                       \
                                sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t),          \
                                {__VA_ARGS__}})
/* The shape with 1 along each of `axes`. */
anekit_type ak_g_collapsed(const anekit_type *shape, uint32_t axes);
/* How many elements lie along `axes` together. */
double ak_g_extent(const anekit_type *shape, uint32_t axes);
/* Keeps the axes. */
ak_value *ak_g_reduce(ak_grad *g, const char *op, ak_value *x, uint32_t axes);
/* Broadcasts x to a shape, and undoes that by summing. */
ak_value *ak_g_expand(ak_grad *g, ak_value *x, const anekit_type *shape);
ak_value *ak_g_sum_to(ak_grad *g, ak_value *x, const anekit_type *shape);
/* Gives a vector such as a bias the sum of `term` over all but `axes`. */
void ak_g_give_along(ak_grad *g, const ak_value *vector, ak_value *term, uint32_t axes);
/* Such a vector, in dy's dtype, and shaped to broadcast along `axes` of dy. */
ak_value *ak_g_along(ak_grad *g, ak_value *vector, uint32_t axes);
ak_value *ak_g_transpose(ak_grad *g, ak_value *x, const int64_t *order);
ak_value *ak_g_swap(ak_grad *g, ak_value *x, int a, int b);
ak_value *ak_g_reverse(ak_grad *g, ak_value *x, int axis);
ak_value *ak_g_concat(ak_grad *g, ak_value *const *parts, size_t count, int axis);
/* `count` elements, `stride` apart. */
ak_value *ak_g_slice(ak_grad *g, ak_value *x, int axis, int64_t begin, int64_t count,
                     int64_t stride);
/* Adds `fill` at the ends of an axis. A negative amount removes elements. */
ak_value *ak_g_margins(ak_grad *g, ak_value *x, int axis, int64_t before, int64_t after,
                       double fill);
/* The reverse of slicing: along an axis of `size`, element i of taps[k] adds to the place
 * begin + k + i * stride, if there is one. */
ak_value *ak_g_spread(ak_grad *g, ak_value *const *taps, int64_t tap_count, int axis, int64_t begin,
                      int64_t stride, int64_t size);

/* What rules of different families share. */
/* The gradient of the x of y = softmax(x). */
ak_value *ak_g_softmax(ak_grad *g, ak_value *y, ak_value *dy, int axis);
/* Handles a `mul` or `real_div` that ends a spelled-out RMSNorm; false if it does not. */
bool ak_g_spelled_norm(ak_grad *g);
/* Whether the value is one known number that no gradient is taken by. */
bool ak_g_is_number(const ak_grad *g, const ak_value *value, double *number);
typedef struct ak_g_factor {
    ak_value *value;
    bool is_transposed;
} ak_g_factor;
/* left times right, in the dtype of dy. */
ak_value *ak_g_matmul(ak_grad *g, ak_g_factor left, ak_g_factor right);

#endif
