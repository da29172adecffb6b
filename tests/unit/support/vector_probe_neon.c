#include "backend/cpu/simd/neon.h"

#include "vector_probe.inc"
