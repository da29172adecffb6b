/* AVX-512 on an AVX2 machine, for tests: SIMDe, and the intrinsics that its version 0.7 lacks. */
#ifndef AK_CPU_SIMD_AVX512_EMULATION_H
#define AK_CPU_SIMD_AVX512_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "base/fp16.h"

#include <math.h>

typedef union emulated_vector {
    __m512 floats;
    __m512i ints;
    __m256i half;
    __m128i quarter;
    float f32[16];
    int32_t i32[16];
    uint16_t u16[16];
    int8_t i8[16];
    uint8_t u8[16];
} emulated_vector;

/* Defines a function of one vector, whose lane i is `expression` of the lanes of `in`. */
#define EMULATE(name, to_type, to, to_lanes, from_type, from, expression)                          \
    static inline to_type name(from_type value)                                                    \
    {                                                                                              \
        emulated_vector in = {.from = value};                                                      \
        emulated_vector out;                                                                       \
        for (int i = 0; i < 16; i++)                                                               \
            out.to_lanes[i] = (expression);                                                        \
        return out.to;                                                                             \
    }

EMULATE(emulated_cvtph_ps, __m512, floats, f32, __m256i, half, ak_fp16_to_float(in.u16[i]))
EMULATE(emulated_cvtps_ph, __m256i, half, u16, __m512, floats, ak_fp16_from_float(in.f32[i]))
EMULATE(emulated_cvtepi8_epi32, __m512i, ints, i32, __m128i, quarter, (int32_t)in.i8[i])
EMULATE(emulated_cvtepu8_epi32, __m512i, ints, i32, __m128i, quarter, in.u8[i])
EMULATE(emulated_cvtepu16_epi32, __m512i, ints, i32, __m256i, half, in.u16[i])
EMULATE(emulated_cvtepi32_epi16, __m256i, half, u16, __m512i, ints, (uint16_t)in.i32[i])
EMULATE(emulated_cvtepi32_ps, __m512, floats, f32, __m512i, ints, (float)in.i32[i])
EMULATE(emulated_cvttps_epi32, __m512i, ints, i32, __m512, floats,
        fabsf(in.f32[i]) < 0x1p31F ? (int32_t)in.f32[i] : INT32_MIN)

static inline __m512i emulated_srai_epi32(__m512i value, int count)
{
    emulated_vector v = {.ints = value};
    for (int i = 0; i < 16; i++)
        v.i32[i] >>= count;
    return v.ints;
}

/* a + factor * b. The instructions wrap around, where SIMDe's signed sums would overflow. */
static inline __m512i emulated_add_epi32(__m512i a, uint32_t factor, __m512i b)
{
    emulated_vector x = {.ints = a};
    emulated_vector y = {.ints = b};
    for (int i = 0; i < 16; i++)
        x.i32[i] = (int32_t)((uint32_t)x.i32[i] + factor * (uint32_t)y.i32[i]);
    return x.ints;
}

static inline __m512 emulated_maskz_loadu_ps(unsigned mask, const float *p)
{
    emulated_vector v;
    for (int i = 0; i < 16; i++)
        v.f32[i] = mask >> i & 1 ? p[i] : 0;
    return v.floats;
}

static inline void emulated_mask_storeu_ps(float *p, unsigned mask, __m512 value)
{
    emulated_vector v = {.floats = value};
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1)
            p[i] = v.f32[i];
    }
}

static inline float emulated_add(float a, float b)
{
    return a + b;
}

static inline float emulated_reduce(__m512 value, float (*op)(float, float))
{
    emulated_vector v = {.floats = value};
    for (int width = 8; width > 0; width /= 2) {
        for (int i = 0; i < width; i++)
            v.f32[i] = op(v.f32[i], v.f32[i + width]);
    }
    return v.f32[0];
}

#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#undef _mm512_cvttps_epi32
#define _mm512_cvttps_epi32 emulated_cvttps_epi32
#undef _mm512_srai_epi32
#define _mm512_srai_epi32 emulated_srai_epi32
#undef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#undef _mm512_add_epi32
#define _mm512_add_epi32(a, b) emulated_add_epi32(a, 1, b)
#undef _mm512_sub_epi32
#define _mm512_sub_epi32(a, b) emulated_add_epi32(a, UINT32_MAX, b)
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(v, rounding) emulated_cvtps_ph(v)
#undef _mm512_reduce_add_ps
#define _mm512_reduce_add_ps(v) emulated_reduce(v, emulated_add)
#undef _mm512_reduce_max_ps
#define _mm512_reduce_max_ps(v) emulated_reduce(v, fmaxf)
#undef _mm512_reduce_min_ps
#define _mm512_reduce_min_ps(v) emulated_reduce(v, fminf)

#endif
