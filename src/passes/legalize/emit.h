/* Writing the ops that replace another. None of these returns NULL: after a failure, which the
 * builder keeps, they give a placeholder, so a rewrite never has to check. An op on constants is
 * computed at once, unless a weight is absent.
 *
 * A tensor that does not fit the chip is kept as a `reshape` of one that does, or as a `concat` of
 * pieces. Slicing or reshaping it looks through that op, which is dead once every reader has. */
#ifndef AK_PASSES_LEGALIZE_EMIT_H
#define AK_PASSES_LEGALIZE_EMIT_H

#include "chip/patterns.h"
#include "chip/rules.h"
#include "ir/rewrite.h"

typedef struct ak_emitter {
    ak_rewriter *rewriter;
    ak_target target;
    ak_map twins;    /* from a value to its equal in fp16 */
    ak_map expanded; /* from a compressed weight to its elements */
    ak_map offsets;  /* from a concat to where each of its pieces begins */
    ak_arena arena;
    ak_value placeholder;
} ak_emitter;

/* Every hook of a pass calls this first, since the rewriter exists only then. */
void ak_emitter_attach(ak_emitter *e, ak_rewriter *rewriter);
void ak_emitter_release(ak_emitter *e);
bool ak_emitter_ok(const ak_emitter *e);
/* Zeroed memory that lasts for the pass. NULL after a failure. */
void *ak_emitter_alloc(ak_emitter *e, size_t count, size_t size_bytes);
/* For the geometry functions of src/ops. False after a failure. */
bool ak_emitter_call(ak_emitter *e, const ak_op *op, ak_call *call);
/* A NULL value, as the builder gives after a failure, becomes the placeholder. */
ak_value *ak_emitted(ak_emitter *e, ak_value *value);

static inline const anekit_type *ak_type_of(const ak_value *value)
{
    return &value->tensor.type;
}

/* What stands for an old value or argument. An omitted argument is NULL. */
ak_value *ak_new(ak_emitter *e, const ak_value *old);
ak_value *ak_new_arg(ak_emitter *e, const ak_op *op, const char *param);
static inline ak_value *ak_new_operand(ak_emitter *e, const ak_op *op, int param)
{
    return ak_new(e, ak_operand(op, param));
}

/* emit.c. Arguments whose value is NULL are left out. */
ak_value *ak_emit_op(ak_emitter *e, const char *op, const anekit_arg *args, size_t count);
/* An old op again, with some arguments replaced, added or removed. Its results are not mapped. */
ak_value *ak_emit_like(ak_emitter *e, const ak_op *op, const anekit_arg *changes, size_t count);
#define AK_ARGS(...)                                                                               \
    (const anekit_arg[]){__VA_ARGS__},                                                             \
        sizeof((const anekit_arg[]){__VA_ARGS__}) / sizeof(anekit_arg)
#define AK_EMIT(e, op, ...) ak_emit_op((e), (op), AK_ARGS(__VA_ARGS__))
#define AK_EMIT_LIKE(e, op, ...) ak_emit_like((e), (op), AK_ARGS(__VA_ARGS__))

ak_value *ak_emit_unary(ak_emitter *e, const char *op, ak_value *x);
ak_value *ak_emit_binary(ak_emitter *e, const char *op, ak_value *x, ak_value *y);
/* The same, where y is a number of x's dtype. */
ak_value *ak_emit_with(ak_emitter *e, const char *op, ak_value *x, double y);
/* x + y, where either may be NULL for nothing. */
ak_value *ak_emit_sum(ak_emitter *e, ak_value *x, ak_value *y);
/* x * 2^exponent. */
ak_value *ak_emit_scale(ak_emitter *e, ak_value *x, int exponent);
ak_value *ak_emit_log(ak_emitter *e, ak_value *x);
ak_value *ak_emit_select(ak_emitter *e, ak_value *cond, ak_value *a, ak_value *b);
ak_value *ak_emit_matmul(ak_emitter *e, ak_value *x, ak_value *y, bool transpose_y);
/* Keeps the axes, of which there is a bit each. */
ak_value *ak_emit_reduce(ak_emitter *e, const char *op, ak_value *x, uint32_t axes);
/* Adds a conv's or a linear's bias, which may be NULL, along `axis`. */
ak_value *ak_emit_bias(ak_emitter *e, ak_value *x, ak_value *bias, int axis);

/* emit_constant.c */
ak_value *ak_emit_number(ak_emitter *e, anekit_dtype dtype, double value);
ak_value *ak_emit_int(ak_emitter *e, int64_t value);
ak_value *ak_emit_bool(ak_emitter *e, bool value);
ak_value *ak_emit_string(ak_emitter *e, const char *value);
ak_value *ak_emit_ints(ak_emitter *e, const int64_t *values, int count);
ak_value *ak_emit_axes(ak_emitter *e, uint32_t axes);
/* A zeroed constant, for the caller to fill through *tensor before its first use. After a failure
 * *tensor has no elements. */
ak_value *ak_emit_blank(ak_emitter *e, const anekit_type *type, ak_tensor *tensor);
ak_value *ak_emit_full(ak_emitter *e, const anekit_type *type, double value);
/* A constant as a `const`. Any other value, or an absent weight, comes back as it is. */
ak_value *ak_emit_evaluated(ak_emitter *e, ak_value *value);
/* The same for an operand, which may be a compressed weight that several ops read. */
ak_value *ak_emit_expanded(ak_emitter *e, ak_value *value);
/* Part of a compressed weight, still compressed; NULL where that cannot be. */
ak_value *ak_emit_compressed_slice(ak_emitter *e, const ak_value *weight, int axis, int64_t begin,
                                   int64_t size);

/* emit_cast.c. It looks through earlier casts. */
ak_value *ak_emit_cast(ak_emitter *e, ak_value *x, anekit_dtype dtype);
/* A cast of an fp16 value whose elements `dtype` holds exactly, so that it can be undone. */
ak_value *ak_emit_exact_cast(ak_emitter *e, ak_value *x, anekit_dtype dtype);

/* emit_shape.c */
/* The first axis beyond the chip's limit, or -1. */
int ak_oversized_axis(const ak_emitter *e, const anekit_type *type);
int64_t ak_axis_limit(const ak_emitter *e, int rank, int axis);
bool ak_fits(const ak_emitter *e, const anekit_type *type);
/* A shape that fits, with as many elements. */
bool ak_fitting_shape(const ak_emitter *e, const anekit_type *type, anekit_type *out);
/* The size of all but the last piece of an axis that is cut to fit `limit`. */
int64_t ak_piece_size(int64_t extent, int64_t limit);
/* Whether the value does not fit, and there is nothing behind it that does. */
bool ak_is_opaque(const ak_emitter *e, const ak_value *value);

ak_value *ak_emit_reshape(ak_emitter *e, ak_value *x, const anekit_type *shape);
#define AK_RESHAPE(e, x, ...)                                                                      \
    ak_emit_reshape((e), (x),                                                                      \
                    &(anekit_type){ANEKIT_FP16,                                                    \
                                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t),       \
                                   {__VA_ARGS__}})
ak_value *ak_emit_transpose(ak_emitter *e, ak_value *x, const int64_t *order);
ak_value *ak_emit_swap(ak_emitter *e, ak_value *x, int a, int b);
ak_value *ak_emit_concat(ak_emitter *e, ak_value *const *pieces, size_t count, int axis);
ak_value *ak_emit_slice(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t size);
/* `count` elements, `stride` apart. The stride may be negative. */
ak_value *ak_emit_strided(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t count,
                          int64_t stride);
ak_value *ak_emit_reverse(ak_emitter *e, ak_value *x, int axis);
ak_value *ak_emit_repeat(ak_emitter *e, ak_value *x, int axis, int64_t times);
/* `size` elements from `begin`, with `fill` wherever that lies outside x. */
ak_value *ak_emit_window(ak_emitter *e, ak_value *x, int axis, int64_t begin, int64_t size,
                         double fill);

/* Pieces on their way to a concat. Starts zeroed. */
typedef struct ak_pieces {
    ak_value **items;
    size_t count;
} ak_pieces;
void ak_pieces_add(ak_emitter *e, ak_pieces *pieces, ak_value *piece);
static inline ak_value *ak_pieces_join(ak_emitter *e, const ak_pieces *pieces, int axis)
{
    return ak_emit_concat(e, pieces->items, pieces->count, axis);
}

/* The type with one more axis, before `axis`. */
anekit_type ak_type_insert(const anekit_type *type, int axis, int64_t extent);

/* For the emitter's own files: tables keyed by a new value. */
ak_value *ak_emitter_recall(const ak_emitter *e, const ak_map *map, const ak_value *key);
ak_value *ak_emitter_remember(ak_emitter *e, ak_map *map, const ak_value *key, ak_value *value);

#endif
