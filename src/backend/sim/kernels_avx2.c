#include "backend/cpu/simd/avx2.h"

/* Compared as integers, which leaves the floating-point ports to the multiply-adds. */
VF_INLINE vf fma_unless_below(vf x, vf y, vf sum, vf magnitude, vf threshold)
{
    vi is_below = _mm256_cmpgt_epi32(vi_bits(threshold), vi_bits(magnitude));
    return vf_fma(x, _mm256_andnot_ps(vf_from_bits(is_below), y), sum);
}

#include "backend/sim/kernels.inc"
