/* Included once per instruction set, after its vector header. */
#include "backend/sim/kernels.h"
#include "base/common.h"

#define PANEL_VECTORS (AK_PANEL_LINES / VF_LANES)

/* Adding +0 takes the sign from a zero. */
VF_INLINE vf enter(vf x)
{
    return vf_select(vf_isnan(x), vf_splat(INFINITY), vf_add(x, vf_zero()));
}

/* Also catches what would round to -0. The comparison is false for a NaN. */
VF_INLINE vf leave(vf x)
{
    return vf_select(vf_gt(vf_abs(x), vf_splat(0x1p-25F)), x, vf_zero());
}

static void measure(ak_panels panel, size_t depth)
{
    for (size_t first = 0; first < depth; first += AK_CHUNK_DEPTH) {
        vf squares[PANEL_VECTORS], greatest = vf_zero();
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            squares[v] = vf_zero();
        for (size_t k = first; k < AK_MIN(first + AK_CHUNK_DEPTH, depth); k++) {
            VF_UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++) {
                vf x = vf_load_fp16(panel.values + k * AK_PANEL_LINES + v * VF_LANES);
                squares[v] = vf_fma(x, x, squares[v]);
            }
        }
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            greatest = vf_max(greatest, enter(squares[v]));
        panel.norms[first / AK_CHUNK_DEPTH] = sqrtf(vf_reduce_max(greatest));
    }
}

/* fp32 has more than twice fp16's digits, so rounding twice gives the correctly rounded value. */
VF_INLINE vf apply(ak_sim_operator kind, vf x, vf y)
{
    switch (kind) {
    case AK_SIM_ADD:
        return vf_add(x, y);
    case AK_SIM_SUB:
        return vf_sub(x, y);
    case AK_SIM_MUL:
        return vf_mul(x, y);
    case AK_SIM_DIV:
        return vf_div(x, y);
    case AK_SIM_MAX:
        return vf_max(x, y);
    default:
        return vf_min(x, y);
    }
}

static void binary(ak_sim_operator kind, uint16_t *out, const uint16_t *x, size_t x_step,
                   const uint16_t *y, size_t y_step, size_t count)
{
    vf a = enter(vf_splat(ak_fp16_to_float(*x))), b = enter(vf_splat(ak_fp16_to_float(*y)));
    for (size_t i = 0; i < count; i += VF_LANES) {
        if (x_step)
            a = enter(vf_load_fp16_n(x + i, count - i));
        if (y_step)
            b = enter(vf_load_fp16_n(y + i, count - i));
        vf_store_fp16_n(out + i, leave(apply(kind, a, b)), count - i);
    }
}

static void copy(uint16_t *to, const uint16_t *from, size_t count)
{
    for (size_t i = 0; i < count; i += VF_LANES)
        vf_store_fp16_n(to + i, enter(vf_load_fp16_n(from + i, count - i)), count - i);
}

#define RUN 256

static void widen(double *to, const uint16_t *from, size_t count)
{
    float run[RUN] = {0};
    for (size_t first = 0; first < count; first += RUN) {
        size_t length = AK_MIN(RUN, count - first);
        for (size_t i = 0; i < length; i += VF_LANES)
            vf_store(run + i, enter(vf_load_fp16_n(from + first + i, length - i)));
        for (size_t i = 0; i < length; i++)
            to[first + i] = run[i];
    }
}

/* Rounds to odd without a branch. What leaves fp32's normal range is far outside fp16's. */
VF_INLINE float round_to_odd(double value)
{
    const uint64_t dropped = (UINT64_C(1) << 29) - 1;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
    memcpy(&value, &bits, sizeof bits);
    return (float)value;
}

static void narrow(uint16_t *to, const double *from, size_t count)
{
    float run[RUN] = {0};
    for (size_t first = 0; first < count; first += RUN) {
        size_t length = AK_MIN(RUN, count - first);
        for (size_t i = 0; i < length; i++)
            run[i] = round_to_odd(from[first + i]);
        for (size_t i = 0; i < length; i += VF_LANES)
            vf_store_fp16_n(to + first + i, leave(vf_load(run + i)), length - i);
    }
}

#if VF_LANES > 1
#include "backend/sim/kernels_mac.inc"
#else
#define multiply_block ak_mac_block_plain
#endif

const ak_sim_kernels AK_ISA(ak_sim) = {measure, multiply_block, binary, copy, widen, narrow};
