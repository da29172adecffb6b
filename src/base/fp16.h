/* Portable fp16 and bf16 conversions. Narrowing rounds to nearest, ties to even. */
#ifndef AK_BASE_FP16_H
#define AK_BASE_FP16_H

#include <stdint.h>
#include <string.h>

#define AK_FP16_MAX 65504.0

static inline uint32_t ak_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ak_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ak_fp16_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= 0x7c00U)
        return ak_float_from_bits(sign | 0x7f800000U | (magnitude & 0x3ffU) << 13);
    if (magnitude < 0x400U)
        return ak_float_from_bits(sign | ak_float_bits((float)magnitude * 0x1p-24F));
    return ak_float_from_bits(sign | ((magnitude << 13) + (112U << 23)));
}

static inline uint16_t ak_fp16_from_float(float value)
{
    uint32_t bits = ak_float_bits(value);
    uint32_t sign = bits >> 16 & 0x8000U;
    uint32_t magnitude = bits & 0x7fffffffU;
    if (magnitude > 0x7f800000U)
        return (uint16_t)(sign | 0x7e00U);
    if (magnitude >= 0x47800000U)
        return (uint16_t)(sign | 0x7c00U);
    /* Near 0.5 floats are 2^-24 apart, as fp16 subnormals are, so the addition rounds. */
    if (magnitude < 0x38800000U)
        return (uint16_t)(sign | (ak_float_bits(ak_float_from_bits(magnitude) + 0.5F) & 0x7ffU));
    magnitude += 0xfffU + (magnitude >> 13 & 1U);
    return (uint16_t)(sign | (magnitude - (112U << 23)) >> 13);
}

static inline float ak_bf16_to_float(uint16_t half)
{
    return ak_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t ak_bf16_from_float(float value)
{
    uint32_t bits = ak_float_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

/* Rounds to odd, so that a second rounding to a narrower type is still the correct one. */
static inline float ak_float_round_to_odd(double value)
{
    float nearest = (float)value;
    uint32_t bits = ak_float_bits(nearest);
    if ((double)nearest == value || (bits & 0x7f800000U) == 0x7f800000U)
        return nearest;
    int rounded_away = value > 0 ? (double)nearest > value : (double)nearest < value;
    return ak_float_from_bits((bits - (uint32_t)rounded_away) | 1U);
}

static inline uint16_t ak_fp16_from_double(double value)
{
    return ak_fp16_from_float(ak_float_round_to_odd(value));
}

static inline uint16_t ak_bf16_from_double(double value)
{
    return ak_bf16_from_float(ak_float_round_to_odd(value));
}

#endif
