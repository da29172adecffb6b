#include "backend/cpu/simd/neon.h"

VF_INLINE vf fma_unless_below(vf x, vf y, vf sum, vf magnitude, vf threshold)
{
    vi is_kept = vreinterpretq_s32_u32(vcgeq_f32(magnitude, threshold));
    return vf_fma(x, vf_from_bits(vi_and(is_kept, vi_bits(y))), sum);
}

#include "backend/sim/kernels.inc"
