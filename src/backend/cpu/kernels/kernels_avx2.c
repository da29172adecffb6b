#include "backend/cpu/simd/avx2.h"

#include "backend/cpu/kernels/kernels.inc"
