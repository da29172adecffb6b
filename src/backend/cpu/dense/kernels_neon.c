/* GCC would load all six rows of a tile ahead of their use, and spill sums to make room. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-schedule-insns")
#endif

#include "backend/cpu/simd/neon.h"

#include "backend/cpu/dense/kernels.inc"
