#include "backend/cpu/simd/scalar.h"

#include "backend/cpu/dense/kernels.inc"
