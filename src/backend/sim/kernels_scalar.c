#include "backend/cpu/simd/scalar.h"

#include "backend/sim/kernels.inc"
