/* The vector interface. A unit includes one of scalar.h, avx2.h, avx512.h and neon.h, which all
 * define the following. No pointer needs more than its element's alignment.
 *
 *   AK_ISA(name)              name_scalar, name_avx2, ...
 *   VF_LANES, VF_REGISTERS    floats in a vector (1, 8, 16, 4), and vector registers
 *   vf, vi, vmask             vectors of float, of int32_t and of truth values
 *
 *   vf_zero() vf_splat(x) vf_load(p) vf_load_once(p) vf_store(p, v)
 *   vf_load_n(p, n) vf_store_n(p, v, n)     the first n <= VF_LANES lanes; the rest load as 0
 *   vf_load_even(p)                         p[0], p[2], ...; may read 2 * VF_LANES floats
 *   vf_load_fp16 vf_load_bf16 vf_load_i8 vf_load_u8 vf_store_fp16 vf_store_bf16, each also with _n
 *   vf_add vf_sub vf_mul vf_div vf_sqrt vf_abs vf_neg vf_copysign(magnitude, sign)
 *   vf_fma(a, b, c)                         a * b + c
 *   vf_min(a, b) vf_max(a, b)               NaN if b is; for a NaN in a alone, either NaN or b
 *   vf_clamp(x, low, high)                  keeps NaN
 *   vf_floor vf_ceil vf_trunc vf_round      the last rounds ties to even
 *   vf_eq vf_ne vf_lt vf_le vf_gt vf_ge vf_isnan, vf_select(mask, if_true, if_false)
 *   vmask_and vmask_or vmask_not vmask_any
 *   vf_reduce_add vf_reduce_max vf_reduce_min
 *   vf_transpose(v)                         an array of VF_LANES vectors, in place
 *   vi_splat vi_load vi_store vi_load_i8 vi_load_u8 vi_add vi_sub vi_and vi_or
 *   vi_shl vi_shr vi_sar                    left, logical right and arithmetic right, by 1 to 31
 *   vi_bits(vf) vf_from_bits(vi)            reinterpret
 *   vi_from_vf(vf) vf_from_vi(vi)           convert; the first truncates a value that fits
 *
 * and, from functions.h: vf_exp vf_exp_negative vf_log vf_log1p vf_tanh vf_sigmoid vf_erf vf_gelu
 * vf_gelu_tanh vf_silu vf_softplus. */
#ifndef AK_CPU_SIMD_COMMON_H
#define AK_CPU_SIMD_COMMON_H

#include "base/fp16.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Arrays of vectors stay in registers only when every loop over them is inlined and unrolled.
 * Emulated and sanitized builds gain nothing from that, and would take minutes to compile. */
#if defined(VF_EMULATED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define VF_INLINE static inline
#define VF_UNROLL
#elif defined(__clang__)
/* Given a count, clang would unroll before inlining, while the loop's length is still unknown. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define VF_INLINE static inline __attribute__((always_inline))
#define VF_UNROLL _Pragma("clang loop unroll(full)")
#else
#define VF_INLINE static inline __attribute__((always_inline))
#define VF_UNROLL _Pragma("GCC unroll 20")
#endif

#endif
