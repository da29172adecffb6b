#include "backend/cpu/simd/avx512.h"

#include "backend/cpu/kernels/kernels.inc"
