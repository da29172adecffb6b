/* Elementary functions and activations on vectors, good to a few units in the last place.
 * NaN gives NaN, and an infinity gives the function's limit. Unless they are a series, the
 * polynomials are least-squares fits on Chebyshev nodes, highest power first. */
#ifndef AK_CPU_SIMD_FUNCTIONS_H
#define AK_CPU_SIMD_FUNCTIONS_H

#include <float.h>

/* ln 2 in two parts; the first is short enough that its product with an exponent is exact. */
#define VF_LN2_HIGH 0.693359375F
#define VF_LN2_LOW (-2.12194440e-4F)

VF_INLINE vf vf_horner(vf x, const float *coefficients, int count)
{
    vf sum = vf_splat(coefficients[0]);
    VF_UNROLL
    for (int i = 1; i < count; i++)
        sum = vf_fma(sum, x, vf_splat(coefficients[i]));
    return sum;
}

#define VF_POLYNOMIAL(x, c) vf_horner(x, c, (int)(sizeof(c) / sizeof((c)[0])))

/* Results below FLT_MIN become 0: subnormals cost a hundred cycles apiece on some CPUs, here and
 * in whatever reads them. */
VF_INLINE vf vf_exp(vf x)
{
    static const float fit[] = {0.00139336509F, 0.00836317986F, 0.0416664667F, 0.166665763F,
                                0.5F}; /* (e^r - 1 - r) / r^2 */
    const vf lowest = vf_splat(-87.33654F);
    const vf rounder = vf_splat(0x1.8p23F); /* adding it leaves an integer in the low bits */
    vf r = vf_clamp(x, lowest, vf_splat(89));
    vf shifted = vf_fma(r, vf_splat(1.44269504F), rounder);
    vf n = vf_sub(shifted, rounder);
    r = vf_fma(n, vf_splat(-VF_LN2_LOW), vf_fma(n, vf_splat(-VF_LN2_HIGH), r));
    vf y = vf_add(vf_fma(vf_mul(r, r), VF_POLYNOMIAL(r, fit), r), vf_splat(1));
    /* 2^n as two factors, since 2^128 is no float. */
    vi exponent = vi_shl(vi_bits(shifted), 23);
    vi one = vi_bits(vf_splat(1));
    vi half = vi_shl(vi_sar(vi_sub(vi_bits(shifted), vi_bits(rounder)), 1), 23);
    y = vf_mul(y, vf_from_bits(vi_add(one, half)));
    y = vf_mul(y, vf_from_bits(vi_add(one, vi_sub(exponent, half))));
    return vf_select(vf_lt(x, lowest), vf_zero(), y);
}

/* Adding this leaves a rounded number in the low bits, with the bias of a float's exponent. */
#define VF_EXPONENT_ROUNDER (0x1.8p23F + 127)

/* 2^(n + f * u), for |f * u| <= 1/2 and `rounded` = n + VF_EXPONENT_ROUNDER. n = -127 gives 0. */
VF_INLINE vf vf_exp2_parts(vf rounded, vf f, double u)
{
    const double u2 = u * u;
    const float even[] = {(float)(0.00967151765 * u2 * u2), (float)(0.240222424 * u2), 1};
    const float odd[] = {(float)(0.00132647424 * u2 * u2 * u), (float)(0.0555073358 * u2 * u),
                         (float)(0.693147004 * u)};
    vf square = vf_mul(f, f); /* two short chains take less time than a long one */
    vf power = vf_fma(VF_POLYNOMIAL(square, odd), f, VF_POLYNOMIAL(square, even));
    return vf_mul(power, vf_from_bits(vi_shl(vi_bits(rounded), 23)));
}

/* exp(x) for x in [-88, 89], in half the time. Results within a factor of 2 of the greatest float
 * become infinite, and those under the least normal one lose their digits. */
VF_INLINE vf vf_exp_clamped(vf x)
{
    vf rounded = vf_fma(x, vf_splat(1.44269504F), vf_splat(VF_EXPONENT_ROUNDER));
    vf n = vf_sub(rounded, vf_splat(VF_EXPONENT_ROUNDER));
    vf rest = vf_fma(n, vf_splat(-VF_LN2_LOW), vf_fma(n, vf_splat(-VF_LN2_HIGH), x));
    return vf_exp2_parts(rounded, rest, M_LOG2E);
}

/* For x <= 0, as in a softmax. */
VF_INLINE vf vf_exp_negative(vf x)
{
    return vf_exp_clamped(vf_max(vf_splat(-88), x));
}

/* 1 + exp(-x) */
VF_INLINE vf vf_logistic_divisor(vf x)
{
    return vf_add(vf_exp_clamped(vf_clamp(vf_neg(x), vf_splat(-88), vf_splat(89))), vf_splat(1));
}

/* log((1 + s) / (1 - s)) for |s| < 0.172, by its series. */
VF_INLINE vf vf_log_ratio(vf s)
{
    static const float series[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
    vf square = vf_mul(s, s);
    return vf_fma(vf_mul(s, square), VF_POLYNOMIAL(square, series), vf_add(s, s));
}

VF_INLINE vf vf_log(vf x)
{
    vmask subnormal = vf_lt(x, vf_splat(FLT_MIN));
    vi bits = vi_bits(vf_select(subnormal, vf_mul(x, vf_splat(0x1p23F)), x));
    /* x = 2^e * m, with m between sqrt(1/2) and sqrt(2). */
    vi exponent = vi_sar(vi_sub(bits, vi_bits(vf_splat(0.70710678F))), 23);
    vf m = vf_from_bits(vi_sub(bits, vi_shl(exponent, 23)));
    vf e = vf_sub(vf_from_vi(exponent), vf_select(subnormal, vf_splat(23), vf_zero()));
    vf y = vf_log_ratio(vf_div(vf_sub(m, vf_splat(1)), vf_add(m, vf_splat(1))));
    y = vf_fma(e, vf_splat(VF_LN2_HIGH), vf_fma(e, vf_splat(VF_LN2_LOW), y));
    y = vf_select(vf_lt(x, vf_splat(INFINITY)), y, x);
    y = vf_select(vf_eq(x, vf_zero()), vf_splat(-INFINITY), y);
    return vf_select(vf_lt(x, vf_zero()), vf_splat(NAN), y);
}

VF_INLINE vf vf_log1p(vf x)
{
    vf sum = vf_add(x, vf_splat(1));
    vf lost = vf_div(vf_sub(x, vf_sub(sum, vf_splat(1))), sum);
    return vf_add(vf_log(sum), vf_select(vf_isnan(lost), vf_zero(), lost));
}

VF_INLINE vf vf_sigmoid(vf x)
{
    return vf_div(vf_splat(1), vf_logistic_divisor(x));
}

VF_INLINE vf vf_tanh(vf x)
{
    static const float fit[] = {-0.00610838039F, 0.0210059844F, -0.0538529865F, 0.133327857F,
                                -0.333333284F}; /* (tanh(a) / a - 1) / a^2 */
    vf a = vf_abs(x);
    vf square = vf_mul(a, a);
    vf small = vf_fma(vf_mul(a, square), VF_POLYNOMIAL(square, fit), a);
    vf e = vf_exp_negative(vf_mul(a, vf_splat(-2)));
    vf large = vf_div(vf_sub(vf_splat(1), e), vf_add(vf_splat(1), e));
    return vf_copysign(vf_select(vf_lt(a, vf_splat(0.625F)), small, large), x);
}

/* erfc(z) for z >= 0, as t * p(t - 1/2) * exp(-z^2) with t = 2 / (2 + z). */
VF_INLINE vf vf_erfc_positive(vf z)
{
    static const float fit[] = {0.0161138233F, -0.0701505914F, 0.0454348214F, 0.0980297551F,
                                -0.102870964F, -0.17207849F,   0.145740137F,  0.558944583F,
                                0.687160969F,  0.510791361F};
    vf t = vf_div(vf_splat(2), vf_add(z, vf_splat(2)));
    vf scaled = vf_mul(t, VF_POLYNOMIAL(vf_sub(t, vf_splat(0.5F)), fit));
    return vf_mul(scaled, vf_exp(vf_neg(vf_mul(z, z))));
}

VF_INLINE vf vf_erf(vf x)
{
    static const float fit[] = {7.88249672e-05F, -0.000801885501F, 0.00518931216F, -0.0268543288F,
                                0.112835974F,    -0.37612626F,     1.12837911F}; /* erf(a) / a */
    vf a = vf_abs(x);
    vf small = vf_mul(a, VF_POLYNOMIAL(vf_mul(a, a), fit));
    vf large = vf_sub(vf_splat(1), vf_erfc_positive(a));
    return vf_copysign(vf_select(vf_lt(a, vf_splat(1)), small, large), x);
}

/* x * sigmoid(u), where the gate falls to 0 faster than x grows: 0 rather than NaN at -inf. */
VF_INLINE vf vf_gated(vf x, vf u)
{
    return vf_div(vf_max(vf_splat(-FLT_MAX), x), vf_logistic_divisor(u));
}

/* max(x, 0) - a * Phi(-a), with a = |x| and Phi(-a) = 2^(a * p(a) - 1). Past 6 the second term is
 * under 1e-8. p is a minimax fit, weighted by its effect on the result. */
VF_INLINE vf vf_gelu(vf x)
{
    static const float fit[] = {3.55925636e-07F, -7.26456756e-06F, 6.1257233e-05F,
                                -0.00024105476F, -6.29244387e-05F, 0.00701153278F,
                                -0.0524800643F,  -0.459209204F,    -1.1511054F};
    const vf rounder = vf_splat(VF_EXPONENT_ROUNDER - 1);
    vf a = vf_abs(x);
    a = vf_select(vf_lt(a, vf_splat(6)), a, vf_zero());
    vf p = VF_POLYNOMIAL(a, fit);
    vf rounded = vf_fma(a, p, rounder);
    vf tail = vf_exp2_parts(rounded, vf_fma(a, p, vf_sub(rounder, rounded)), 1);
    return vf_fma(vf_neg(a), tail, vf_max(vf_zero(), x));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3). */
VF_INLINE vf vf_gelu_tanh(vf x)
{
    vf slope = vf_fma(vf_mul(x, x), vf_splat(0.0713548163F), vf_splat(1.59576912F));
    return vf_gated(x, vf_mul(x, slope));
}

VF_INLINE vf vf_silu(vf x)
{
    return vf_gated(x, x);
}

VF_INLINE vf vf_softplus(vf x)
{
    return vf_add(vf_max(vf_zero(), x), vf_log1p(vf_exp(vf_neg(vf_abs(x)))));
}

#endif
