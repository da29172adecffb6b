#include "backend/cpu/simd/neon.h"

#include "backend/cpu/dense/kernels.inc"
