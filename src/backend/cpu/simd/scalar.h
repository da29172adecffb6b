/* Vectors of one lane, for any CPU. common.h describes the interface. */
#ifndef AK_CPU_SIMD_SCALAR_H
#define AK_CPU_SIMD_SCALAR_H

#include "backend/cpu/simd/common.h"

#define AK_ISA(name) name##_scalar
#define VF_LANES 1
#define VF_REGISTERS 16

typedef float vf;
typedef int32_t vi;
typedef bool vmask;

// clang-format off
VF_INLINE vf vf_splat(float x) { return x; }
VF_INLINE vf vf_load(const float *p) { return *p; }
VF_INLINE vf vf_load_even(const float *p) { return *p; }
VF_INLINE void vf_store(float *p, vf v) { *p = v; }
VF_INLINE vf vf_load_n(const float *p, size_t n) { return n ? *p : 0; }
VF_INLINE void vf_store_n(float *p, vf v, size_t n) { if (n) *p = v; }
VF_INLINE vf vf_load_fp16(const uint16_t *p) { return ak_fp16_to_float(*p); }
VF_INLINE void vf_store_fp16(uint16_t *p, vf v) { *p = ak_fp16_from_float(v); }

VF_INLINE vf vf_add(vf a, vf b) { return a + b; }
VF_INLINE vf vf_sub(vf a, vf b) { return a - b; }
VF_INLINE vf vf_mul(vf a, vf b) { return a * b; }
VF_INLINE vf vf_div(vf a, vf b) { return a / b; }
VF_INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
VF_INLINE vf vf_sqrt(vf a) { return sqrtf(a); }
VF_INLINE vf vf_min(vf a, vf b) { return a < b ? a : b; }
VF_INLINE vf vf_max(vf a, vf b) { return a > b ? a : b; }
VF_INLINE vf vf_floor(vf a) { return floorf(a); }
VF_INLINE vf vf_ceil(vf a) { return ceilf(a); }
VF_INLINE vf vf_trunc(vf a) { return truncf(a); }
VF_INLINE vf vf_round(vf a) { return rintf(a); }

VF_INLINE vmask vf_eq(vf a, vf b) { return a == b; }
VF_INLINE vmask vf_lt(vf a, vf b) { return a < b; }
VF_INLINE vmask vf_le(vf a, vf b) { return a <= b; }
VF_INLINE vf vf_select(vmask m, vf a, vf b) { return m ? a : b; }
VF_INLINE vmask vmask_and(vmask a, vmask b) { return a && b; }
VF_INLINE vmask vmask_or(vmask a, vmask b) { return a || b; }
VF_INLINE vmask vmask_not(vmask a) { return !a; }
VF_INLINE bool vmask_any(vmask a) { return a; }

VF_INLINE float vf_reduce_add(vf a) { return a; }
VF_INLINE float vf_reduce_max(vf a) { return a; }
VF_INLINE float vf_reduce_min(vf a) { return a; }
VF_INLINE void vf_transpose(vf *v) { (void)v; }

VF_INLINE vi vi_splat(int32_t x) { return x; }
VF_INLINE vi vi_load(const int32_t *p) { return *p; }
VF_INLINE void vi_store(int32_t *p, vi v) { *p = v; }
VF_INLINE vi vi_load_i8(const int8_t *p) { return (vi)*p; }
VF_INLINE vi vi_load_u8(const uint8_t *p) { return *p; }
VF_INLINE vi vi_load_u16(const uint16_t *p) { return *p; }
VF_INLINE void vi_store_u16(uint16_t *p, vi v) { *p = (uint16_t)v; }
VF_INLINE vi vi_add(vi a, vi b) { return (vi)((uint32_t)a + (uint32_t)b); }
VF_INLINE vi vi_sub(vi a, vi b) { return (vi)((uint32_t)a - (uint32_t)b); }
VF_INLINE vi vi_and(vi a, vi b) { return a & b; }
VF_INLINE vi vi_or(vi a, vi b) { return a | b; }
VF_INLINE vi vi_shl(vi a, int n) { return (vi)((uint32_t)a << n); }
VF_INLINE vi vi_shr(vi a, int n) { return (vi)((uint32_t)a >> n); }
VF_INLINE vi vi_sar(vi a, int n) { return a >> n; }
VF_INLINE vi vi_bits(vf a) { return (vi)ak_float_bits(a); }
VF_INLINE vf vf_from_bits(vi a) { return ak_float_from_bits((uint32_t)a); }
VF_INLINE vi vi_from_vf(vf a) { return fabsf(a) < 0x1p31F ? (vi)a : INT32_MIN; }
VF_INLINE vf vf_from_vi(vi a) { return (vf)a; }
// clang-format on

#include "backend/cpu/simd/derived.h"

#endif
