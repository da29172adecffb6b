/* What quantized, palettized and sparse weights share. */
#ifndef AK_OPS_COMPRESSED_H
#define AK_OPS_COMPRESSED_H

#include "ir/op_def.h"

#define AK_NIBBLES (AK_DTYPE(ANEKIT_INT4) | AK_DTYPE(ANEKIT_UINT4))
#define AK_MASK AK_DTYPE(ANEKIT_UINT1)

/* Element `index` of a stream of `bits`-wide fields (at most 8), least significant bit first. */
static inline unsigned ak_packed_field(const uint8_t *stream, size_t index, unsigned bits)
{
    size_t bit = index * bits;
    unsigned shift = bit % 8, field = (unsigned)stream[bit / 8] >> shift;
    if (shift + bits > 8)
        field |= (unsigned)stream[bit / 8 + 1] << (8 - shift);
    return field & ((1U << bits) - 1);
}

/* Checks that the first `rank` axes of an argument cut `shape` into equal blocks. */
anekit_status ak_require_grid(const ak_call *call, int param, const anekit_type *shape);

/* The ios16 forms give their shape as an argument, and their fields as a flat array of bytes. */
anekit_status ak_packed_shape(const ak_call *call, int shape_param, int bytes_param, unsigned bits,
                              anekit_type *type);

/* Checks that a mask over `shape` has a bit set for each element of the vector `values_param`.
 * While the mask's data is absent, only the sizes are checked. */
anekit_status ak_require_mask(const ak_call *call, int mask_param, int values_param,
                              const anekit_type *shape);

#endif
