/* Vectors for AVX-512 (F, BW, DQ and VL). common.h describes the interface. */
#ifndef AK_CPU_SIMD_AVX512_H
#define AK_CPU_SIMD_AVX512_H

#ifdef AK_USE_SIMDE
#define VF_EMULATED
#include "backend/cpu/simd/avx512_emulation.h"
#else
#include <immintrin.h>
#endif

#include "backend/cpu/simd/common.h"

#define AK_ISA(name) name##_avx512
#define VF_LANES 16
#define VF_REGISTERS 32

typedef __m512 vf;
typedef __m512i vi;
typedef __mmask16 vmask;

// clang-format off
VF_INLINE vmask vmask_first(size_t n) { return (vmask)((1U << n) - 1); }
VF_INLINE __m128i vi_load_128(const void *p) { return _mm_loadu_si128(p); }
VF_INLINE __m256i vi_load_256(const void *p) { return _mm256_loadu_si256(p); }

VF_INLINE vf vf_splat(float x) { return _mm512_set1_ps(x); }
VF_INLINE vf vf_load(const float *p) { return _mm512_loadu_ps(p); }
VF_INLINE void vf_store(float *p, vf v) { _mm512_storeu_ps(p, v); }
VF_INLINE vf vf_load_n(const float *p, size_t n) { return _mm512_maskz_loadu_ps(vmask_first(n), p); }
VF_INLINE void vf_store_n(float *p, vf v, size_t n) { _mm512_mask_storeu_ps(p, vmask_first(n), v); }
VF_INLINE vf vf_load_fp16(const uint16_t *p) { return _mm512_cvtph_ps(vi_load_256(p)); }
VF_INLINE void vf_store_fp16(uint16_t *p, vf v) { _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(v, 0)); }

VF_INLINE vf vf_add(vf a, vf b) { return _mm512_add_ps(a, b); }
VF_INLINE vf vf_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
VF_INLINE vf vf_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
VF_INLINE vf vf_div(vf a, vf b) { return _mm512_div_ps(a, b); }
VF_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
VF_INLINE vf vf_sqrt(vf a) { return _mm512_sqrt_ps(a); }
VF_INLINE vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
VF_INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
VF_INLINE vf vf_floor(vf a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEG_INF); }
VF_INLINE vf vf_ceil(vf a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_POS_INF); }
VF_INLINE vf vf_trunc(vf a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_ZERO); }
VF_INLINE vf vf_round(vf a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT); }

VF_INLINE vmask vf_eq(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
VF_INLINE vmask vf_lt(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
VF_INLINE vmask vf_le(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
VF_INLINE vf vf_select(vmask m, vf a, vf b) { return _mm512_mask_blend_ps(m, b, a); }
VF_INLINE vmask vmask_and(vmask a, vmask b) { return (vmask)(a & b); }
VF_INLINE vmask vmask_or(vmask a, vmask b) { return (vmask)(a | b); }
VF_INLINE vmask vmask_not(vmask a) { return (vmask)~a; }
VF_INLINE bool vmask_any(vmask a) { return a != 0; }

VF_INLINE float vf_reduce_add(vf a) { return _mm512_reduce_add_ps(a); }
VF_INLINE float vf_reduce_max(vf a) { return _mm512_reduce_max_ps(a); }
VF_INLINE float vf_reduce_min(vf a) { return _mm512_reduce_min_ps(a); }

VF_INLINE vi vi_splat(int32_t x) { return _mm512_set1_epi32(x); }
VF_INLINE vi vi_load(const int32_t *p) { return _mm512_loadu_si512(p); }
VF_INLINE void vi_store(int32_t *p, vi v) { _mm512_storeu_si512(p, v); }
VF_INLINE vi vi_load_i8(const int8_t *p) { return _mm512_cvtepi8_epi32(vi_load_128(p)); }
VF_INLINE vi vi_load_u8(const uint8_t *p) { return _mm512_cvtepu8_epi32(vi_load_128(p)); }
VF_INLINE vi vi_load_u16(const uint16_t *p) { return _mm512_cvtepu16_epi32(vi_load_256(p)); }
VF_INLINE void vi_store_u16(uint16_t *p, vi v) { _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16(v)); }
VF_INLINE vi vi_add(vi a, vi b) { return _mm512_add_epi32(a, b); }
VF_INLINE vi vi_sub(vi a, vi b) { return _mm512_sub_epi32(a, b); }
VF_INLINE vi vi_and(vi a, vi b) { return _mm512_and_si512(a, b); }
VF_INLINE vi vi_or(vi a, vi b) { return _mm512_or_si512(a, b); }
VF_INLINE vi vi_shl(vi a, int n) { return _mm512_slli_epi32(a, n); }
VF_INLINE vi vi_shr(vi a, int n) { return _mm512_srli_epi32(a, n); }
VF_INLINE vi vi_sar(vi a, int n) { return _mm512_srai_epi32(a, n); }
VF_INLINE vi vi_bits(vf a) { return _mm512_castps_si512(a); }
VF_INLINE vf vf_from_bits(vi a) { return _mm512_castsi512_ps(a); }
VF_INLINE vi vi_from_vf(vf a) { return _mm512_cvttps_epi32(a); }
VF_INLINE vf vf_from_vi(vi a) { return _mm512_cvtepi32_ps(a); }
// clang-format on

/* c plus the products of the two bf16 values in each lane of a and b. Call it only where
 * ak_isa_multiplies_bf16; as assembly, it lets the rest of the unit run on any AVX-512. */
#define VF_HAS_BF16_DOT
VF_INLINE vf vf_dot_bf16(vf a, vf b, vf c)
{
#ifdef VF_EMULATED
    vi x = vi_bits(a), y = vi_bits(b), high = vi_splat(-65536);
    c = vf_fma(vf_from_bits(vi_and(x, high)), vf_from_bits(vi_and(y, high)), c);
    return vf_fma(vf_from_bits(vi_shl(x, 16)), vf_from_bits(vi_shl(y, 16)), c);
#else
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
#endif
}

VF_INLINE vf vf_load_even(const float *p)
{
    vi even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutex2var_ps(vf_load(p), even, vf_load(p + 16));
}

/* Each round of zipping rotates an element's 8-bit index by one place; four swap its halves. */
VF_INLINE void vf_transpose(vf *v)
{
    vi low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    vi high = vi_add(low, vi_splat(8));
    VF_UNROLL
    for (int round = 0; round < 4; round++) {
        vf zipped[16];
        VF_UNROLL
        for (int i = 0; i < 8; i++) {
            zipped[2 * i] = _mm512_permutex2var_ps(v[i], low, v[i + 8]);
            zipped[2 * i + 1] = _mm512_permutex2var_ps(v[i], high, v[i + 8]);
        }
        VF_UNROLL
        for (int i = 0; i < 16; i++)
            v[i] = zipped[i];
    }
}

#include "backend/cpu/simd/derived.h"

#endif
