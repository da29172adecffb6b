#include "backend/cpu/simd/neon.h"

#include "train/engine/kernels.inc"
