#include "backend/cpu/simd/scalar.h"

#include "backend/cpu/kernels/kernels.inc"
