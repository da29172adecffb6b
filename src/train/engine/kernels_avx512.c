#include "backend/cpu/simd/avx512.h"

#include "train/engine/kernels.inc"
