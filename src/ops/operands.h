/* Checks and loops that the neural-network families share. */
#ifndef AK_OPS_OPERANDS_H
#define AK_OPS_OPERANDS_H

#include "ops/shapes.h"

static inline bool ak_dims_agree(int64_t a, int64_t b)
{
    return a == b || a == ANEKIT_DIM_UNKNOWN || b == ANEKIT_DIM_UNKNOWN;
}

/* Of two dimensions that agree, the one that says more. */
static inline int64_t ak_known_dim(int64_t a, int64_t b)
{
    return a == ANEKIT_DIM_UNKNOWN ? b : a;
}

static inline anekit_status ak_require_shape_if_given(const ak_call *call, int param,
                                                      const anekit_type *shape)
{
    return call->args[param] ? ak_require_shape(call, param, shape) : ANEKIT_OK;
}

#define AK_SHAPE(rank, ...) (&(anekit_type){ANEKIT_FP32, (rank), {__VA_ARGS__}})

/* A scalar argument that must be at least 1. */
anekit_status ak_require_positive(const ak_call *call, int param, int64_t *out);

/* Sets the dimensions of `type` from axis `begin` on to the last elements of an argument, or to
 * unknown where it has no data. */
anekit_status ak_dims_from_argument(const ak_call *call, int param, int begin, anekit_type *type);

/* Elements, for estimates of cost: an unknown dimension counts as 1. */
double ak_nominal_count(const anekit_type *type, int begin, int end);

/* A run of elements, as doubles. */
void ak_read_doubles(const ak_tensor *tensor, size_t index, size_t count, double *to);
void ak_write_doubles(ak_tensor *tensor, size_t index, size_t count, const double *from);

/* out[r] = the dot product of `vector` with row r of `rows` [count, length], summed in order. */
void ak_dot_rows(const double *rows, size_t count, size_t length, const double *vector,
                 double *out);

/* Walks a tensor in row-major order and tells which block of a grid each element lies in. After
 * the last element it starts again. */
typedef struct ak_block_cursor {
    int digit_count;
    struct {
        size_t value, limit, stride;
    } digits[2 * ANEKIT_MAX_RANK]; /* the fastest first */
    size_t run, left, block;
} ak_block_cursor;

/* grid[axis] blocks along each axis, which must divide it. The tensor must not be empty. */
void ak_block_cursor_start(ak_block_cursor *cursor, const anekit_type *shape, const int64_t *grid);
/* The same, with a block per index along `axes` (a bit each) and one along the others. */
void ak_block_cursor_start_axes(ak_block_cursor *cursor, const anekit_type *shape, uint32_t axes);

static inline size_t ak_block_cursor_next(ak_block_cursor *cursor)
{
    size_t block = cursor->block;
    if (--cursor->left > 0)
        return block;
    cursor->left = cursor->run;
    for (int i = 0; i < cursor->digit_count; i++) {
        cursor->block += cursor->digits[i].stride;
        if (++cursor->digits[i].value < cursor->digits[i].limit)
            break;
        cursor->block -= cursor->digits[i].stride * cursor->digits[i].limit;
        cursor->digits[i].value = 0;
    }
    return block;
}

/* Steps over up to *count elements that lie in one block, and says how many they were. */
static inline size_t ak_block_cursor_take(ak_block_cursor *cursor, size_t *count)
{
    *count = AK_MIN(*count, cursor->left);
    cursor->left -= *count - 1;
    return ak_block_cursor_next(cursor);
}

#endif
