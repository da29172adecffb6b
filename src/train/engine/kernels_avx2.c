#include "backend/cpu/simd/avx2.h"

#include "train/engine/kernels.inc"
