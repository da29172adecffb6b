/* Vectors for the NEON of every arm64 CPU. common.h describes the interface. */
#ifndef AK_CPU_SIMD_NEON_H
#define AK_CPU_SIMD_NEON_H

#include "backend/cpu/simd/common.h"

#include <arm_neon.h>

#define AK_ISA(name) name##_neon
#define VF_LANES 4
#define VF_REGISTERS 32

typedef float32x4_t vf;
typedef int32x4_t vi;
typedef uint32x4_t vmask;

// clang-format off
VF_INLINE vf vf_splat(float x) { return vdupq_n_f32(x); }
VF_INLINE vf vf_load(const float *p) { return vld1q_f32(p); }
VF_INLINE vf vf_load_even(const float *p) { return vuzp1q_f32(vld1q_f32(p), vld1q_f32(p + 4)); }
VF_INLINE void vf_store(float *p, vf v) { vst1q_f32(p, v); }
VF_INLINE vf vf_load_fp16(const uint16_t *p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
VF_INLINE void vf_store_fp16(uint16_t *p, vf v) { vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(v))); }

VF_INLINE vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
VF_INLINE vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
VF_INLINE vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
VF_INLINE vf vf_div(vf a, vf b) { return vdivq_f32(a, b); }
VF_INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
VF_INLINE vf vf_sqrt(vf a) { return vsqrtq_f32(a); }
VF_INLINE vf vf_min(vf a, vf b) { return vminq_f32(a, b); }
VF_INLINE vf vf_max(vf a, vf b) { return vmaxq_f32(a, b); }
VF_INLINE vf vf_floor(vf a) { return vrndmq_f32(a); }
VF_INLINE vf vf_ceil(vf a) { return vrndpq_f32(a); }
VF_INLINE vf vf_trunc(vf a) { return vrndq_f32(a); }
VF_INLINE vf vf_round(vf a) { return vrndnq_f32(a); }

VF_INLINE vmask vf_eq(vf a, vf b) { return vceqq_f32(a, b); }
VF_INLINE vmask vf_lt(vf a, vf b) { return vcltq_f32(a, b); }
VF_INLINE vmask vf_le(vf a, vf b) { return vcleq_f32(a, b); }
VF_INLINE vf vf_select(vmask m, vf a, vf b) { return vbslq_f32(m, a, b); }
VF_INLINE vmask vmask_and(vmask a, vmask b) { return vandq_u32(a, b); }
VF_INLINE vmask vmask_or(vmask a, vmask b) { return vorrq_u32(a, b); }
VF_INLINE vmask vmask_not(vmask a) { return vmvnq_u32(a); }
VF_INLINE bool vmask_any(vmask a) { return vmaxvq_u32(a) != 0; }

VF_INLINE float vf_reduce_add(vf a) { return vaddvq_f32(a); }
VF_INLINE float vf_reduce_max(vf a) { return vmaxvq_f32(a); }
VF_INLINE float vf_reduce_min(vf a) { return vminvq_f32(a); }

VF_INLINE vi vi_splat(int32_t x) { return vdupq_n_s32(x); }
VF_INLINE vi vi_load(const int32_t *p) { return vld1q_s32(p); }
VF_INLINE void vi_store(int32_t *p, vi v) { vst1q_s32(p, v); }
VF_INLINE vi vi_load_u16(const uint16_t *p) { return vreinterpretq_s32_u32(vmovl_u16(vld1_u16(p))); }
VF_INLINE void vi_store_u16(uint16_t *p, vi v) { vst1_u16(p, vreinterpret_u16_s16(vmovn_s32(v))); }
VF_INLINE vi vi_add(vi a, vi b) { return vreinterpretq_s32_u32(vreinterpretq_u32_s32(a) + vreinterpretq_u32_s32(b)); }
VF_INLINE vi vi_sub(vi a, vi b) { return vreinterpretq_s32_u32(vreinterpretq_u32_s32(a) - vreinterpretq_u32_s32(b)); }
VF_INLINE vi vi_and(vi a, vi b) { return vandq_s32(a, b); }
VF_INLINE vi vi_or(vi a, vi b) { return vorrq_s32(a, b); }
VF_INLINE vi vi_shl(vi a, int n) { return vreinterpretq_s32_u32(vreinterpretq_u32_s32(a) << n); }
VF_INLINE vi vi_shr(vi a, int n) { return vreinterpretq_s32_u32(vreinterpretq_u32_s32(a) >> n); }
VF_INLINE vi vi_sar(vi a, int n) { return a >> n; }
VF_INLINE vi vi_bits(vf a) { return vreinterpretq_s32_f32(a); }
VF_INLINE vf vf_from_bits(vi a) { return vreinterpretq_f32_s32(a); }
VF_INLINE vi vi_from_vf(vf a) { return vcvtq_s32_f32(a); }
VF_INLINE vf vf_from_vi(vi a) { return vcvtq_f32_s32(a); }
// clang-format on

VF_INLINE uint8x8_t vi_load_32(const void *p)
{
    uint32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return vcreate_u8(bytes);
}

VF_INLINE vi vi_load_i8(const int8_t *p)
{
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(vi_load_32(p)))));
}

VF_INLINE vi vi_load_u8(const uint8_t *p)
{
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vi_load_32(p)))));
}

VF_INLINE vf vf_load_n(const float *p, size_t n)
{
    if (n >= 4)
        return vf_load(p);
    return (vf){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0};
}

VF_INLINE void vf_store_n(float *p, vf v, size_t n)
{
    if (n >= 4) {
        vf_store(p, v);
        return;
    }
    if (n > 0)
        vst1q_lane_f32(p, v, 0);
    if (n > 1)
        vst1q_lane_f32(p + 1, v, 1);
    if (n > 2)
        vst1q_lane_f32(p + 2, v, 2);
}

VF_INLINE void vf_transpose(vf *v)
{
    vf low02 = vzip1q_f32(v[0], v[2]);
    vf high02 = vzip2q_f32(v[0], v[2]);
    vf low13 = vzip1q_f32(v[1], v[3]);
    vf high13 = vzip2q_f32(v[1], v[3]);
    v[0] = vzip1q_f32(low02, low13);
    v[1] = vzip2q_f32(low02, low13);
    v[2] = vzip1q_f32(high02, high13);
    v[3] = vzip2q_f32(high02, high13);
}

#include "backend/cpu/simd/derived.h"

#endif
