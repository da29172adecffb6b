/* Vectors for AVX2 with FMA and F16C. common.h describes the interface. */
#ifndef AK_CPU_SIMD_AVX2_H
#define AK_CPU_SIMD_AVX2_H

#include "backend/cpu/simd/common.h"

#include <immintrin.h>

#define AK_ISA(name) name##_avx2
#define VF_LANES 8
#define VF_REGISTERS 16

typedef __m256 vf;
typedef __m256i vi;
typedef __m256 vmask;

// clang-format off
VF_INLINE vf vf_splat(float x) { return _mm256_set1_ps(x); }
VF_INLINE vf vf_load(const float *p) { return _mm256_loadu_ps(p); }
VF_INLINE void vf_store(float *p, vf v) { _mm256_storeu_ps(p, v); }
VF_INLINE __m128i vi_load_128(const void *p) { return _mm_loadu_si128(p); }
VF_INLINE vf vf_load_fp16(const uint16_t *p) { return _mm256_cvtph_ps(vi_load_128(p)); }
VF_INLINE void vf_store_fp16(uint16_t *p, vf v) { _mm_storeu_si128((void *)p, _mm256_cvtps_ph(v, 0)); }

VF_INLINE vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
VF_INLINE vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
VF_INLINE vf vf_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
VF_INLINE vf vf_div(vf a, vf b) { return _mm256_div_ps(a, b); }
VF_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
VF_INLINE vf vf_sqrt(vf a) { return _mm256_sqrt_ps(a); }
VF_INLINE vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
VF_INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
VF_INLINE vf vf_floor(vf a) { return _mm256_floor_ps(a); }
VF_INLINE vf vf_ceil(vf a) { return _mm256_ceil_ps(a); }
VF_INLINE vf vf_trunc(vf a) { return _mm256_round_ps(a, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
VF_INLINE vf vf_round(vf a) { return _mm256_round_ps(a, _MM_FROUND_NO_EXC); }

VF_INLINE vmask vf_eq(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
VF_INLINE vmask vf_lt(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
VF_INLINE vmask vf_le(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LE_OQ); }
VF_INLINE vf vf_select(vmask m, vf a, vf b) { return _mm256_blendv_ps(b, a, m); }
VF_INLINE vmask vmask_and(vmask a, vmask b) { return _mm256_and_ps(a, b); }
VF_INLINE vmask vmask_or(vmask a, vmask b) { return _mm256_or_ps(a, b); }
VF_INLINE vmask vmask_not(vmask a) { return _mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-1))); }
VF_INLINE bool vmask_any(vmask a) { return _mm256_movemask_ps(a) != 0; }

VF_INLINE vi vi_splat(int32_t x) { return _mm256_set1_epi32(x); }
VF_INLINE vi vi_load(const int32_t *p) { return _mm256_loadu_si256((const void *)p); }
VF_INLINE void vi_store(int32_t *p, vi v) { _mm256_storeu_si256((void *)p, v); }
VF_INLINE vi vi_load_i8(const int8_t *p) { return _mm256_cvtepi8_epi32(_mm_loadu_si64(p)); }
VF_INLINE vi vi_load_u8(const uint8_t *p) { return _mm256_cvtepu8_epi32(_mm_loadu_si64(p)); }
VF_INLINE vi vi_load_u16(const uint16_t *p) { return _mm256_cvtepu16_epi32(vi_load_128(p)); }
VF_INLINE vi vi_add(vi a, vi b) { return _mm256_add_epi32(a, b); }
VF_INLINE vi vi_sub(vi a, vi b) { return _mm256_sub_epi32(a, b); }
VF_INLINE vi vi_and(vi a, vi b) { return _mm256_and_si256(a, b); }
VF_INLINE vi vi_or(vi a, vi b) { return _mm256_or_si256(a, b); }
VF_INLINE vi vi_shl(vi a, int n) { return _mm256_slli_epi32(a, n); }
VF_INLINE vi vi_shr(vi a, int n) { return _mm256_srli_epi32(a, n); }
VF_INLINE vi vi_sar(vi a, int n) { return _mm256_srai_epi32(a, n); }
VF_INLINE vi vi_bits(vf a) { return _mm256_castps_si256(a); }
VF_INLINE vf vf_from_bits(vi a) { return _mm256_castsi256_ps(a); }
VF_INLINE vi vi_from_vf(vf a) { return _mm256_cvttps_epi32(a); }
VF_INLINE vf vf_from_vi(vi a) { return _mm256_cvtepi32_ps(a); }
// clang-format on

VF_INLINE void vi_store_u16(uint16_t *p, vi v)
{
    _mm_storeu_si128((void *)p,
                     _mm_packus_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
}

VF_INLINE vf vf_load_n(const float *p, size_t n)
{
    static const int32_t window[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return _mm256_maskload_ps(p, vi_load(window + 8 - n));
}

/* In pieces, because a masked store takes some 40 micro-operations on Zen 3. */
VF_INLINE void vf_store_n(float *p, vf v, size_t n)
{
    if (n >= 8) {
        vf_store(p, v);
        return;
    }
    __m128 part = _mm256_castps256_ps128(v);
    if (n & 4) {
        _mm_storeu_ps(p, part);
        part = _mm256_extractf128_ps(v, 1);
        p += 4;
    }
    if (n & 2) {
        _mm_storeu_si64(p, _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
        p += 2;
    }
    if (n & 1)
        _mm_store_ss(p, part);
}

VF_INLINE vf vf_load_even(const float *p)
{
    vf pairs = _mm256_shuffle_ps(vf_load(p), vf_load(p + 8), 0x88);
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(pairs), 0xd8));
}

#define VF_DEFINE_REDUCE(name, op)                                                                 \
    VF_INLINE float name(vf a)                                                                     \
    {                                                                                              \
        __m128 half = op(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));                  \
        half = op(half, _mm_movehl_ps(half, half));                                                \
        return _mm_cvtss_f32(op(half, _mm_movehdup_ps(half)));                                     \
    }
VF_DEFINE_REDUCE(vf_reduce_add, _mm_add_ps)
VF_DEFINE_REDUCE(vf_reduce_max, _mm_max_ps)
VF_DEFINE_REDUCE(vf_reduce_min, _mm_min_ps)

VF_INLINE void vf_transpose(vf *v)
{
    vf quads[8];
    VF_UNROLL
    for (int i = 0; i < 8; i += 4) {
        vf low01 = _mm256_unpacklo_ps(v[i], v[i + 1]);
        vf high01 = _mm256_unpackhi_ps(v[i], v[i + 1]);
        vf low23 = _mm256_unpacklo_ps(v[i + 2], v[i + 3]);
        vf high23 = _mm256_unpackhi_ps(v[i + 2], v[i + 3]);
        quads[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
    VF_UNROLL
    for (int i = 0; i < 4; i++) {
        v[i] = _mm256_insertf128_ps(quads[i], _mm256_castps256_ps128(quads[i + 4]), 1);
        v[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#include "backend/cpu/simd/derived.h"

#endif
