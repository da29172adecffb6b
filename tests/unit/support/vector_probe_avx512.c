#include "backend/cpu/simd/avx512.h"

#include "vector_probe.inc"
