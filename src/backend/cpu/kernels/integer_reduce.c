/* Reductions of int32s, in plain C for every instruction set. Sums and products wrap round. */
#include "backend/cpu/kernels/kernels.h"

static inline int32_t fold(ak_reduction kind, int32_t total, int32_t x)
{
    uint32_t sum = (uint32_t)total, term = (uint32_t)x;
    switch (kind) {
    case AK_REDUCE_SUM:
        return (int32_t)(sum + term);
    case AK_REDUCE_SUM_ABS:
        return (int32_t)(x < 0 ? sum - term : sum + term);
    case AK_REDUCE_SUM_SQUARE:
        return (int32_t)(sum + term * term);
    case AK_REDUCE_PRODUCT:
        return (int32_t)(sum * term);
    case AK_REDUCE_MAX:
        return AK_MAX(total, x);
    default:
        return AK_MIN(total, x);
    }
}

static int32_t place_of(int32_t extreme, const int32_t *x, size_t stride)
{
    size_t place = 0;
    while (x[place * stride] != extreme)
        place++;
    return (int32_t)place;
}

/* With `locates`, the result is the first place of the extreme. */
#define REDUCER(name, kind, start, locates)                                                        \
    static void name##_rows(void *to, const float *from, size_t count, size_t length)              \
    {                                                                                              \
        const int32_t *x = (const int32_t *)from;                                                  \
        for (size_t row = 0; row < count; row++, x += length) {                                    \
            int32_t total = start;                                                                 \
            for (size_t i = 0; i < length; i++)                                                    \
                total = fold(kind, total, x[i]);                                                   \
            ((int32_t *)to)[row] = (locates) ? place_of(total, x, 1) : total;                      \
        }                                                                                          \
    }                                                                                              \
    static void name##_columns(void *to, const float *from, size_t count, size_t length,           \
                               size_t stride)                                                      \
    {                                                                                              \
        int32_t *y = to;                                                                           \
        const int32_t *x = (const int32_t *)from;                                                  \
        for (size_t row = 0; row < length; row++)                                                  \
            for (size_t i = 0; i < count; i++)                                                     \
                y[i] = fold(kind, row ? y[i] : (start), x[row * stride + i]);                      \
        for (size_t i = 0; (locates) && i < count; i++)                                            \
            y[i] = place_of(y[i], x + i, stride);                                                  \
    }

REDUCER(sum, AK_REDUCE_SUM, 0, false)
REDUCER(sum_abs, AK_REDUCE_SUM_ABS, 0, false)
REDUCER(sum_square, AK_REDUCE_SUM_SQUARE, 0, false)
REDUCER(product, AK_REDUCE_PRODUCT, 1, false)
REDUCER(max, AK_REDUCE_MAX, INT32_MIN, false)
REDUCER(min, AK_REDUCE_MIN, INT32_MAX, false)
REDUCER(argmax, AK_REDUCE_MAX, INT32_MIN, true)
REDUCER(argmin, AK_REDUCE_MIN, INT32_MAX, true)

const ak_reducer ak_integer_reducers[AK_REDUCTION_COUNT] = {
    [AK_REDUCE_SUM] = {sum_rows, sum_columns},
    [AK_REDUCE_SUM_ABS] = {sum_abs_rows, sum_abs_columns},
    [AK_REDUCE_SUM_SQUARE] = {sum_square_rows, sum_square_columns},
    [AK_REDUCE_MAX] = {max_rows, max_columns},
    [AK_REDUCE_MIN] = {min_rows, min_columns},
    [AK_REDUCE_PRODUCT] = {product_rows, product_columns},
    [AK_REDUCE_ARGMAX] = {argmax_rows, argmax_columns},
    [AK_REDUCE_ARGMIN] = {argmin_rows, argmin_columns},
};
