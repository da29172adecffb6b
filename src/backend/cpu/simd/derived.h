/* The part of the vector interface that is the same for every instruction set. */
#ifndef AK_CPU_SIMD_DERIVED_H
#define AK_CPU_SIMD_DERIVED_H

// clang-format off
VF_INLINE vf vf_zero(void) { return vf_splat(0); }
VF_INLINE vf vf_abs(vf a) { return vf_from_bits(vi_and(vi_bits(a), vi_splat(INT32_MAX))); }
VF_INLINE vf vf_neg(vf a) { return vf_from_bits(vi_add(vi_bits(a), vi_splat(INT32_MIN))); }
VF_INLINE vf vf_clamp(vf x, vf low, vf high) { return vf_min(high, vf_max(low, x)); }
VF_INLINE vmask vf_ne(vf a, vf b) { return vmask_not(vf_eq(a, b)); }
VF_INLINE vmask vf_gt(vf a, vf b) { return vf_lt(b, a); }
VF_INLINE vmask vf_ge(vf a, vf b) { return vf_le(b, a); }
VF_INLINE vmask vf_isnan(vf a) { return vf_ne(a, a); }
VF_INLINE vf vf_load_bf16(const uint16_t *p) { return vf_from_bits(vi_shl(vi_load_u16(p), 16)); }
VF_INLINE vf vf_load_i8(const int8_t *p) { return vf_from_vi(vi_load_i8(p)); }
VF_INLINE vf vf_load_u8(const uint8_t *p) { return vf_from_vi(vi_load_u8(p)); }
// clang-format on

/* GCC would fold the load into each instruction that uses it, and so repeat it. */
VF_INLINE vf vf_load_once(const float *p)
{
    vf v = vf_load(p);
#if defined(__x86_64__) && VF_LANES > 1 && !defined(VF_EMULATED)
    __asm__("" : "+v"(v));
#endif
    return v;
}

VF_INLINE vf vf_copysign(vf magnitude, vf sign)
{
    vi sign_bit = vi_and(vi_bits(sign), vi_splat(INT32_MIN));
    return vf_from_bits(vi_or(vi_bits(vf_abs(magnitude)), sign_bit));
}

/* In the low half of each lane. */
VF_INLINE vi vi_bf16_bits(vf v)
{
    vi bits = vi_bits(vf_select(vf_isnan(v), vf_splat(NAN), v));
    vi to_even = vi_add(vi_and(vi_shr(bits, 16), vi_splat(1)), vi_splat(0x7fff));
    return vi_shr(vi_add(bits, to_even), 16);
}

VF_INLINE void vf_store_bf16(uint16_t *p, vf v)
{
    vi_store_u16(p, vi_bf16_bits(v));
}

#define VF_DEFINE_LOAD_N(load, type)                                                               \
    static inline vf load##_n(const type *p, size_t n)                                             \
    {                                                                                              \
        if (n >= VF_LANES)                                                                         \
            return load(p);                                                                        \
        type lanes[VF_LANES] = {0};                                                                \
        memcpy(lanes, p, n * sizeof *p);                                                           \
        return load(lanes);                                                                        \
    }
VF_DEFINE_LOAD_N(vf_load_fp16, uint16_t)
VF_DEFINE_LOAD_N(vf_load_bf16, uint16_t)
VF_DEFINE_LOAD_N(vf_load_i8, int8_t)
VF_DEFINE_LOAD_N(vf_load_u8, uint8_t)

#define VF_DEFINE_STORE_N(store)                                                                   \
    static inline void store##_n(uint16_t *p, vf v, size_t n)                                      \
    {                                                                                              \
        uint16_t lanes[VF_LANES];                                                                  \
        store(n >= VF_LANES ? p : lanes, v);                                                       \
        if (n < VF_LANES)                                                                          \
            memcpy(p, lanes, n * sizeof *p);                                                       \
    }
VF_DEFINE_STORE_N(vf_store_fp16)
VF_DEFINE_STORE_N(vf_store_bf16)

#include "backend/cpu/simd/functions.h"

#endif
