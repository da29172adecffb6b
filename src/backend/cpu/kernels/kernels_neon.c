#include "backend/cpu/simd/neon.h"

#include "backend/cpu/kernels/kernels.inc"
