#include "backend/cpu/simd/scalar.h"

#include "vector_probe.inc"
