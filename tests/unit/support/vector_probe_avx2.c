#include "backend/cpu/simd/avx2.h"

#include "vector_probe.inc"
