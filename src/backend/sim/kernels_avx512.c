#include "backend/cpu/simd/avx512.h"

/* Compilers make this one masked instruction. */
VF_INLINE vf fma_unless_below(vf x, vf y, vf sum, vf magnitude, vf threshold)
{
    return vf_select(vf_le(threshold, magnitude), vf_fma(x, y, sum), sum);
}

#include "backend/sim/kernels.inc"
