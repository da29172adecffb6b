/* A batch of matrix products on the chip's multiply-accumulate. Matmuls and convolutions differ
 * only in how they gather their operands. */
#ifndef AK_SIM_PRODUCT_H
#define AK_SIM_PRODUCT_H

#include "backend/sim/families.h"

typedef struct ak_factor {
    size_t line_count, out_stride;
    /* Writes `count` lines of one matrix, from `first` on, into a panel that is zeroed unless they
     * fill it. */
    void (*gather)(const void *context, size_t matrix, size_t first, size_t count, uint16_t *panel);
    const void *context;
} ak_factor;

/* Where one product of the batch finds its weight and puts its results. */
typedef struct ak_product_place {
    size_t weight_matrix;
    uint16_t *out;
    const uint16_t *bias; /* one per line of the weight, or NULL */
} ak_product_place;

typedef struct ak_product {
    size_t batch_count, depth;
    /* x is packed piece by piece, a matrix per product. The weight is packed whole. */
    ak_factor x, weight;
    size_t weight_matrix_count;
    /* The constant behind the weight, or NULL. With the sizes above, `arrangement` tells apart the
     * ways to gather it: for a strided matrix, it holds the strides. */
    const ak_value *constant;
    uint64_t arrangement[2];
    ak_product_place (*locate)(const void *context, size_t index);
    const void *context;
    bool is_exempt; /* from saturation */
} ak_product;

anekit_status ak_product_run(ak_arithmetic *arithmetic, const ak_call *call,
                             const ak_product *product);

/* The value behind an argument if it is a constant whose storage can be held, else NULL. */
const ak_value *ak_stored_constant(const ak_call *call, int param, size_t index);

/* Part of a panel, from a strided matrix. */
void ak_gather_lines(uint16_t *panel, const uint16_t *from, size_t count, size_t line_stride,
                     size_t depth, size_t depth_stride);

#endif
