/* The table of kernels.h, compiled once per instruction set. */
#include "backend/cpu/dense/kernels.h"
#include "base/common.h"

/* A tile of 6 rows by 2 vectors fills 16 registers, and one of 6 by 4 nearly fills 32. Either
 * keeps two fused multiply-add units busy with under one load apiece. */
#define TILE_VECTORS (VF_REGISTERS / 8)
#define PANEL_WIDTH ((int64_t)TILE_VECTORS * VF_LANES)
#define CACHE_LINE 64

/* Blocks take half to three quarters of L2: 512 KB on the CPUs that stop at AVX2, 1 MB or more on
 * the rest. */
#define BLOCK_DEPTH 512
#define BLOCK_COLUMNS (VF_REGISTERS == 32 ? 512 : 384)

/* `odd` picks the half of an INT4 byte. Integers come unscaled. */
VF_INLINE vf load_format(ak_format format, const void *p, bool odd)
{
    switch (format) {
    case AK_FORMAT_FP32:
        return vf_load(p);
    case AK_FORMAT_FP16:
        return vf_load_fp16(p);
    case AK_FORMAT_BF16:
        return vf_load_bf16(p);
    case AK_FORMAT_INT8:
        return vf_load_i8(p);
    default:
        return vf_from_vi(odd ? vi_sar(vi_load_i8(p), 4) : vi_sar(vi_shl(vi_load_i8(p), 28), 28));
    }
}

/* The first n lanes, of a float format. */
VF_INLINE vf load_format_n(ak_format format, const void *p, int64_t n)
{
    if (n >= VF_LANES)
        return load_format(format, p, false);
    if (format == AK_FORMAT_FP32)
        return vf_load_n(p, n);
    return format == AK_FORMAT_FP16 ? vf_load_fp16_n(p, n) : vf_load_bf16_n(p, n);
}

VF_INLINE vf load_up_to(const float *p, int64_t n)
{
    return n >= VF_LANES ? vf_load(p) : vf_load_n(p, n);
}

VF_INLINE void store_up_to(float *p, vf v, int64_t n)
{
    if (n >= VF_LANES)
        vf_store(p, v);
    else
        vf_store_n(p, v, n);
}

/* The address may lie outside any object, so it is not formed as a pointer. */
VF_INLINE void prefetch(const void *p, int64_t ahead_bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)p + ahead_bytes)); // NOLINT(*-int-to-ptr)
}

/* Calls a function with its first argument, a float format, as a constant. */
#define FOR_FLOAT_FORMAT(function, format, ...)                                                    \
    ((format) == AK_FORMAT_FP32   ? function(AK_FORMAT_FP32, __VA_ARGS__)                          \
     : (format) == AK_FORMAT_FP16 ? function(AK_FORMAT_FP16, __VA_ARGS__)                          \
                                  : function(AK_FORMAT_BF16, __VA_ARGS__))
#define FOR_ANY_FORMAT(function, format, ...)                                                      \
    ((format) == AK_FORMAT_INT8   ? function(AK_FORMAT_INT8, __VA_ARGS__)                          \
     : (format) == AK_FORMAT_INT4 ? function(AK_FORMAT_INT4, __VA_ARGS__)                          \
                                  : FOR_FLOAT_FORMAT(function, format, __VA_ARGS__))

#include "backend/cpu/dense/kernels_conv.inc"
#include "backend/cpu/dense/kernels_copy.inc"
#include "backend/cpu/dense/kernels_few_rows.inc"
#include "backend/cpu/dense/kernels_tile.inc"
/* This one builds on the tile. */
#include "backend/cpu/dense/kernels_block.inc"

const ak_dense_kernels AK_ISA(ak_dense) = {
    .lanes = VF_LANES,
    .panel_width = PANEL_WIDTH,
    .block_depth = BLOCK_DEPTH,
    .block_columns = BLOCK_COLUMNS,
    .usual_columns = VF_REGISTERS == 32 ? BLOCK_COLUMNS : 256,
    .strip = strip,
    .stage_strips = stage_strips,
    .column = column,
#ifdef VF_HAS_BF16_DOT
    .pair_strips = pair_strips,
    .pair_panel = pair_panel,
#endif
    .stream = stream,
    .dot = dot,
    .copy = copy,
    .transpose = transpose,
    .copy_even = copy_even,
    .widen_panel = widen_panel,
    .finish = finish,
    .depthwise_pixels = depthwise_pixels,
    .depthwise_sliding = depthwise_sliding,
    .depthwise_plane = depthwise_plane,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .winograd_weights = winograd_weights,
};
