/* The instructions of an elementwise program. */

/* Defines an instruction from an expression in the vectors a, b, c, k0 and k1. */
#define VECTOR_LANES(name, expression)                                                             \
    static inline vf name##_vector(vf a, vf b, vf c, vf k0, vf k1)                                 \
    {                                                                                              \
        (void)a, (void)b, (void)c, (void)k0, (void)k1;                                             \
        return expression;                                                                         \
    }                                                                                              \
    static void name##_lanes(void *to, const void *first, const void *second, const void *third,   \
                             const float *k, size_t count)                                         \
    {                                                                                              \
        float *y = to;                                                                             \
        const float *a = first, *b = second, *c = third;                                           \
        vf k0 = vf_splat(k[0]), k1 = vf_splat(k[1]);                                               \
        size_t i = 0;                                                                              \
        _Pragma("GCC unroll 2") for (; i + VF_LANES <= count; i += VF_LANES) vf_store(             \
            y + i, name##_vector(vf_load(a + i), vf_load(b + i), vf_load(c + i), k0, k1));         \
        size_t rest = count - i;                                                                   \
        if (rest)                                                                                  \
            vf_store_n(y + i,                                                                      \
                       name##_vector(vf_load_n(a + i, rest), vf_load_n(b + i, rest),               \
                                     vf_load_n(c + i, rest), k0, k1),                              \
                       rest);                                                                      \
    }

/* A result overlaps an operand exactly or not at all, which no compiler can know. */
#ifdef __clang__
#define INDEPENDENT_LOOP _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define INDEPENDENT_LOOP _Pragma("GCC ivdep")
#endif

/* A register holds floats at one time and integers at another. */
typedef int32_t __attribute__((may_alias)) int_lane;
typedef uint32_t __attribute__((may_alias)) bits_lane;
typedef float __attribute__((may_alias)) float_lane;

/* The same from scalars a, b and c, for what the compiler vectorizes well. */
#define PLAIN_LANES(name, result_type, operand_type, expression)                                   \
    static void name##_lanes(void *to, const void *first, const void *second, const void *third,   \
                             const float *k, size_t count)                                         \
    {                                                                                              \
        (void)k;                                                                                   \
        INDEPENDENT_LOOP for (size_t i = 0; i < count; i++)                                        \
        {                                                                                          \
            operand_type a = ((const operand_type *)first)[i];                                     \
            operand_type b = ((const operand_type *)second)[i];                                    \
            operand_type c = ((const operand_type *)third)[i];                                     \
            (void)b, (void)c;                                                                      \
            ((result_type *)to)[i] = expression;                                                   \
        }                                                                                          \
    }

static inline vf truth(vmask mask)
{
    return vf_select(mask, vf_splat(1), vf_zero());
}

/* These two pass a NaN on. */
static inline vf greater_of(vf a, vf b)
{
    return vf_select(vf_isnan(a), a, vf_max(a, b));
}

static inline vf lesser_of(vf a, vf b)
{
    return vf_select(vf_isnan(a), a, vf_min(a, b));
}

/* Near 0, where subtracting 1 would cancel, a Taylor series takes over. */
static inline vf exp_minus_one(vf a)
{
    static const float terms[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1};
    vf series = vf_splat(1.F / 5040);
    for (size_t i = 0; i < AK_COUNT(terms); i++)
        series = vf_fma(series, a, vf_splat(terms[i]));
    return vf_select(vf_lt(vf_abs(a), vf_splat(0.4F)), vf_mul(series, a),
                     vf_sub(vf_exp(a), vf_splat(1)));
}

static inline vf sine_by_libm(vf a, bool is_cosine)
{
    float each[VF_LANES];
    vf_store(each, a);
    for (size_t i = 0; i < VF_LANES; i++)
        each[i] = is_cosine ? cosf(each[i]) : sinf(each[i]);
    return vf_load(each);
}

/* Takes off the nearest multiple of pi / 2, in parts whose products are exact, and sums the Taylor
 * series of what is left. */
static inline vf sine(vf a, bool is_cosine)
{
    static const float half_pi[] = {0x1.92p0F, 0x1.fb4p-12F, 0x1.444p-24F, 0x1.68c234p-39F};
    static const float odd[] = {-1.F / 5040, 1.F / 120, -1.F / 6};
    static const float even[] = {1.F / 40320, -1.F / 720, 1.F / 24, -1.F / 2, 1};
    if (vmask_any(vf_gt(vf_abs(a), vf_splat(8192))))
        return sine_by_libm(a, is_cosine);
    vf turns = vf_round(vf_mul(a, vf_splat((float)M_2_PI)));
    for (size_t i = 0; i < AK_COUNT(half_pi); i++)
        a = vf_fma(turns, vf_splat(-half_pi[i]), a);
    vf square = vf_mul(a, a), sin_part = vf_splat(1.F / 362880),
       cos_part = vf_splat(-1.F / 3628800);
    for (size_t i = 0; i < AK_COUNT(odd); i++)
        sin_part = vf_fma(sin_part, square, vf_splat(odd[i]));
    for (size_t i = 0; i < AK_COUNT(even); i++)
        cos_part = vf_fma(cos_part, square, vf_splat(even[i]));
    sin_part = vf_fma(vf_mul(sin_part, square), a, a);
    vf quarters = vf_mul(vf_add(turns, vf_splat(is_cosine)), vf_splat(0.25F));
    vf phase = vf_sub(quarters, vf_floor(quarters));
    vmask is_odd = vf_eq(vf_abs(vf_sub(phase, vf_splat(0.5F))), vf_splat(0.25F));
    vf y = vf_select(is_odd, cos_part, sin_part);
    return vf_select(vf_ge(phase, vf_splat(0.5F)), vf_neg(y), y);
}

/* x times a gate is NaN at -inf, in `ref` as in PyTorch. */
static inline vf gated(vf x, vf product)
{
    return vf_select(vf_eq(x, vf_splat(-INFINITY)), vf_splat(NAN), product);
}

static inline vf rounded_to_fp16(vf a)
{
    uint16_t halves[VF_LANES];
    vf_store_fp16(halves, a);
    return vf_load_fp16(halves);
}

/* The bits of an int32. The greatest float that fits one is 127 below its limit. */
static inline vf saturated(vf a)
{
    vf fitting =
        vf_select(vf_isnan(a), vf_zero(), vf_clamp(a, vf_splat(-0x1p31F), vf_splat(0x1p31F - 128)));
    vf rest = vf_select(vf_ge(a, vf_splat(0x1p31F)), vf_splat(127), vf_zero());
    return vf_from_bits(vi_add(vi_from_vf(fitting), vi_from_vf(rest)));
}

/* It has the sign of the divisor. -1 is set apart because the least int32 over it would trap. */
static inline int32_t int_modulo(int32_t a, int32_t b)
{
    int32_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int32_t int_quotient(int32_t a, int32_t b, bool floors)
{
    if (b == 0 || b == -1)
        return (int32_t)((uint32_t)a * (uint32_t)b);
    return a / b - (floors && a % b != 0 && (a < 0) != (b < 0));
}

VECTOR_LANES(add, vf_add(a, b))
VECTOR_LANES(sub, vf_sub(a, b))
VECTOR_LANES(mul, vf_mul(a, b))
VECTOR_LANES(div, vf_div(a, b))
VECTOR_LANES(minimum, lesser_of(a, b))
VECTOR_LANES(maximum, greater_of(a, b))
VECTOR_LANES(mul_add, vf_fma(a, b, c))
VECTOR_LANES(affine, vf_fma(a, k0, k1))
VECTOR_LANES(mix, vf_fma(a, k0, vf_mul(b, k1)))
VECTOR_LANES(clamp, vf_clamp(a, k0, k1))
VECTOR_LANES(leaky, vf_select(vf_lt(a, vf_zero()), vf_mul(a, b), a))
VECTOR_LANES(zero_below, vf_select(vf_lt(a, k0), vf_zero(), a))
VECTOR_LANES(hard_swish, vf_mul(a, vf_clamp(vf_fma(a, k0, k1), vf_zero(), vf_splat(1))))
VECTOR_LANES(equal, truth(vf_eq(a, b)))
VECTOR_LANES(not_equal, vf_select(vf_eq(a, b), vf_zero(), vf_splat(1)))
VECTOR_LANES(less, truth(vf_lt(a, b)))
VECTOR_LANES(less_equal, truth(vf_le(a, b)))
VECTOR_LANES(abs, vf_abs(a))
VECTOR_LANES(floor, vf_floor(a))
VECTOR_LANES(ceil, vf_ceil(a))
VECTOR_LANES(round_even, vf_round(a))
VECTOR_LANES(round_fp16, rounded_to_fp16(a))
VECTOR_LANES(to_int, saturated(a))
VECTOR_LANES(sqrt, vf_sqrt(a))
VECTOR_LANES(reciprocal, vf_div(vf_splat(1), a))
VECTOR_LANES(exp, vf_exp(a))
VECTOR_LANES(log, vf_log(a))
VECTOR_LANES(tanh, vf_tanh(a))
VECTOR_LANES(sigmoid, vf_sigmoid(a))
VECTOR_LANES(silu, gated(a, vf_silu(a)))
VECTOR_LANES(erf, vf_erf(a))
VECTOR_LANES(gelu, gated(a, vf_gelu(a)))
VECTOR_LANES(gelu_tanh, gated(a, vf_gelu_tanh(a)))
VECTOR_LANES(sin, sine(a, false))
VECTOR_LANES(cos, sine(a, true))
VECTOR_LANES(expm1, exp_minus_one(a))
VECTOR_LANES(softplus, vf_softplus(a))
PLAIN_LANES(select, bits_lane, bits_lane, a << 1 ? b : c)
PLAIN_LANES(to_float, float_lane, int_lane, (float)a)
PLAIN_LANES(int_add, bits_lane, bits_lane, a + b)
PLAIN_LANES(int_sub, bits_lane, bits_lane, a - b)
PLAIN_LANES(int_mul, bits_lane, bits_lane, (a * b))
PLAIN_LANES(int_div, int_lane, int_lane, int_quotient(a, b, false))
PLAIN_LANES(int_floor_div, int_lane, int_lane, int_quotient(a, b, true))
PLAIN_LANES(int_mod, int_lane, int_lane, int_modulo(a, b))
PLAIN_LANES(int_minimum, int_lane, int_lane, AK_MIN(a, b))
PLAIN_LANES(int_maximum, int_lane, int_lane, AK_MAX(a, b))
PLAIN_LANES(int_equal, float_lane, int_lane, a == b ? 1.F : 0.F)
PLAIN_LANES(int_not_equal, float_lane, int_lane, a != b ? 1.F : 0.F)
PLAIN_LANES(int_less, float_lane, int_lane, a < b ? 1.F : 0.F)
PLAIN_LANES(int_less_equal, float_lane, int_lane, a <= b ? 1.F : 0.F)

static ak_lane_fn *const lanes[AK_OPCODE_COUNT] = {
    [AK_ADD] = add_lanes,
    [AK_SUB] = sub_lanes,
    [AK_MUL] = mul_lanes,
    [AK_DIV] = div_lanes,
    [AK_MINIMUM] = minimum_lanes,
    [AK_MAXIMUM] = maximum_lanes,
    [AK_MUL_ADD] = mul_add_lanes,
    [AK_AFFINE] = affine_lanes,
    [AK_MIX] = mix_lanes,
    [AK_CLAMP] = clamp_lanes,
    [AK_LEAKY] = leaky_lanes,
    [AK_ZERO_BELOW] = zero_below_lanes,
    [AK_HARD_SWISH] = hard_swish_lanes,
    [AK_EQUAL] = equal_lanes,
    [AK_NOT_EQUAL] = not_equal_lanes,
    [AK_LESS] = less_lanes,
    [AK_LESS_EQUAL] = less_equal_lanes,
    [AK_SELECT] = select_lanes,
    [AK_ABS] = abs_lanes,
    [AK_FLOOR] = floor_lanes,
    [AK_CEIL] = ceil_lanes,
    [AK_ROUND_EVEN] = round_even_lanes,
    [AK_ROUND_FP16] = round_fp16_lanes,
    [AK_TO_INT] = to_int_lanes,
    [AK_TO_FLOAT] = to_float_lanes,
    [AK_INT_ADD] = int_add_lanes,
    [AK_INT_SUB] = int_sub_lanes,
    [AK_INT_MUL] = int_mul_lanes,
    [AK_INT_MINIMUM] = int_minimum_lanes,
    [AK_INT_MAXIMUM] = int_maximum_lanes,
    [AK_INT_EQUAL] = int_equal_lanes,
    [AK_INT_NOT_EQUAL] = int_not_equal_lanes,
    [AK_INT_LESS] = int_less_lanes,
    [AK_INT_LESS_EQUAL] = int_less_equal_lanes,
    [AK_SQRT] = sqrt_lanes,
    [AK_INT_DIV] = int_div_lanes,
    [AK_INT_FLOOR_DIV] = int_floor_div_lanes,
    [AK_INT_MOD] = int_mod_lanes,
    [AK_RECIPROCAL] = reciprocal_lanes,
    [AK_EXP] = exp_lanes,
    [AK_LOG] = log_lanes,
    [AK_TANH] = tanh_lanes,
    [AK_SIGMOID] = sigmoid_lanes,
    [AK_SILU] = silu_lanes,
    [AK_ERF] = erf_lanes,
    [AK_GELU] = gelu_lanes,
    [AK_GELU_TANH_FORM] = gelu_tanh_lanes,
    [AK_EXPM1] = expm1_lanes,
    [AK_SIN] = sin_lanes,
    [AK_COS] = cos_lanes,
    [AK_SOFTPLUS] = softplus_lanes,
};
