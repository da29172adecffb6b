#include "backend/cpu/simd/scalar.h"

#include "train/engine/kernels.inc"
