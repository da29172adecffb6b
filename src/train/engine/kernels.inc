/* Included once for each instruction set, after its header from simd/. */
#include "train/engine/kernels.h"

/* Calls STEP(i, n) for each vector. Whole ones have a constant n, so their masks fold away. */
#define EACH_VECTOR(count, STEP)                                                                   \
    do {                                                                                           \
        size_t at = 0;                                                                             \
        for (; (count)-at >= VF_LANES; at += VF_LANES)                                             \
            STEP(at, VF_LANES);                                                                    \
        if (at < (count))                                                                          \
            STEP(at, (count)-at);                                                                  \
    } while (0)

VF_INLINE vf load(anekit_dtype dtype, const void *from, size_t i, size_t n)
{
    const float *floats = from;
    const uint16_t *halves = from;
    if (dtype == ANEKIT_FP32)
        return n == VF_LANES ? vf_load(floats + i) : vf_load_n(floats + i, n);
    return dtype == ANEKIT_FP16 ? vf_load_fp16_n(halves + i, n) : vf_load_bf16_n(halves + i, n);
}

VF_INLINE void store(anekit_dtype dtype, void *to, size_t i, size_t n, vf value)
{
    if (dtype == ANEKIT_FP16)
        vf_store_fp16_n((uint16_t *)to + i, value, n);
    else if (dtype == ANEKIT_BF16)
        vf_store_bf16_n((uint16_t *)to + i, value, n);
    else if (n == VF_LANES)
        vf_store((float *)to + i, value);
    else
        vf_store_n((float *)to + i, value, n);
}

/* The moments of a token that stops occurring would decay into subnormals, which are slow. */
VF_INLINE vf moving_average(vf old, vf value, double beta)
{
    vf sum = vf_fma(old, vf_splat((float)beta), vf_mul(value, vf_splat((float)(1 - beta))));
    return vf_select(vf_lt(vf_abs(sum), vf_splat(0x1p-120F)), vf_zero(), sum);
}

VF_INLINE void adam_step(ak_adam_factors k, float *weights, const float *gradients, float *m,
                         float *v, size_t i, size_t n)
{
    vf g = vf_mul(load(ANEKIT_FP32, gradients, i, n), vf_splat(k.gradient));
    vf mean = moving_average(load(ANEKIT_FP32, m, i, n), g, AK_ADAM_BETA1);
    vf square = moving_average(load(ANEKIT_FP32, v, i, n), vf_mul(g, g), AK_ADAM_BETA2);
    vf root = vf_fma(vf_sqrt(square), vf_splat(k.inverse_root), vf_splat((float)AK_ADAM_EPSILON));
    vf decayed = vf_mul(load(ANEKIT_FP32, weights, i, n), vf_splat(k.weight));
    store(ANEKIT_FP32, m, i, n, mean);
    store(ANEKIT_FP32, v, i, n, square);
    store(ANEKIT_FP32, weights, i, n, vf_fma(vf_div(mean, root), vf_splat(-k.step), decayed));
}

static void adam(const ak_adam_factors *factors, float *weights, const float *gradients, float *m,
                 float *v, size_t count)
{
    ak_adam_factors k = *factors;
#define STEP(i, n) adam_step(k, weights, gradients, m, v, i, n)
    EACH_VECTOR(count, STEP);
#undef STEP
}

VF_INLINE vf add_square(vf sum, vf value)
{
    return vf_fma(value, value, sum);
}

static double sum_squares(const float *values, size_t count)
{
    enum {
        CHAINS = 4
    };
    const size_t block = (size_t)CHAINS * VF_LANES;
    vf sums[CHAINS] = {vf_zero(), vf_zero(), vf_zero(), vf_zero()};
    size_t done = 0;
    for (; count - done >= block; done += block) {
        VF_UNROLL
        for (size_t j = 0; j < CHAINS; j++)
            sums[j] = add_square(sums[j], vf_load(values + done + j * VF_LANES));
    }
#define STEP(i, n) sums[0] = add_square(sums[0], load(ANEKIT_FP32, values + done, i, n))
    EACH_VECTOR(count - done, STEP);
#undef STEP
    return vf_reduce_add(vf_add(vf_add(sums[0], sums[1]), vf_add(sums[2], sums[3])));
}

VF_INLINE vf raise_peak(vf peak, vf value)
{
    return vf_max(peak, vf_select(vf_isnan(value), vf_splat(INFINITY), vf_abs(value)));
}

static float peak(anekit_dtype dtype, const void *values, size_t count)
{
    vf largest = vf_zero();
#define STEP(i, n) largest = raise_peak(largest, load(dtype, values, i, n))
    EACH_VECTOR(count, STEP);
#undef STEP
    return vf_reduce_max(largest);
}

static void widen(float *to, anekit_dtype dtype, const void *from, size_t count, float factor,
                  bool adds)
{
#define STEP(i, n)                                                                                 \
    store(ANEKIT_FP32, to, i, n,                                                                   \
          vf_fma(load(dtype, from, i, n), vf_splat(factor),                                        \
                 adds ? load(ANEKIT_FP32, to, i, n) : vf_zero()))
    EACH_VECTOR(count, STEP);
#undef STEP
}

static void narrow(anekit_dtype dtype, void *to, const float *from, size_t count, float factor)
{
#define STEP(i, n) store(dtype, to, i, n, vf_mul(load(ANEKIT_FP32, from, i, n), vf_splat(factor)))
    EACH_VECTOR(count, STEP);
#undef STEP
}

const ak_engine_kernels AK_ISA(ak_engine_kernels) = {adam, sum_squares, peak, widen, narrow};
