/* Constant weights, rearranged once for the kernels and kept in their stored width. */
#ifndef AK_CPU_DENSE_PACKED_H
#define AK_CPU_DENSE_PACKED_H

#include "backend/cpu/isa.h"
#include "base/pool.h"
#include "base/storage.h"

#include <anekit/types.h>

/* weight(o, i) = scale[b] * (q(o, i) - offset[b]), where
 * b = (o / block_outputs) * ceil(inputs / block_inputs) + i / block_inputs.
 * A block size of 0 stands for the whole axis. */
typedef struct ak_quantization {
    const float *scale;
    const float *offset; /* NULL: zeros */
    int64_t block_outputs, block_inputs;
} ak_quantization;

/* A matrix of `outputs` by `inputs`; products sum over the inputs. Element (o, i) is element
 * o * output_stride + i * input_stride of data. */
typedef struct ak_weights {
    const void *data;
    anekit_dtype dtype; /* FP32, FP16, BF16, or quantized INT8, UINT8, INT4 and UINT4 */
    int64_t outputs, inputs;
    int64_t output_stride, input_stride;
    ak_quantization quantization; /* the integer types only */

    /* For packing; either may be NULL. The storage holds the data, whose pages are dropped as they
     * are read, so that a large weight is never resident twice. */
    ak_pool *pool;
    const ak_storage *storage;
} ak_weights;

typedef struct ak_packed ak_packed;

/* Copies the weights; NULL when out of memory. The result never changes, so any number of plans
 * for this instruction set may share it, on either side of a product and for any number of rows. */
ak_packed *ak_packed_create(ak_isa isa, const ak_weights *weights);
void ak_packed_destroy(ak_packed *packed);
size_t ak_packed_bytes(const ak_packed *packed);

/* Widens the `inputs` weights of one output, so that a tied embedding needs no second copy. */
void ak_packed_read(const ak_packed *packed, int64_t output, float *values);

#endif
