#include "backend/sim/mac.h"

#define LIMIT (INT64_C(32768) << AK_MAC_FRACTION_BITS)

/* A finite magnitude is significand * 2^(exponent - 10). */
typedef struct parts {
    int sign, exponent;
    int64_t significand;
    bool is_infinite;
} parts;

static parts take_apart(uint16_t half)
{
    half = ak_half_enter(half);
    int field = half >> 10 & 31;
    return (parts){half & AK_HALF_SIGN ? -1 : 1, field ? field - 15 : -14,
                   (half & 1023) | (field ? 1024 : 0), field == 31};
}

/* Times 2^shift. A magnitude's ties go up, which is away from zero. */
static int64_t scale(int64_t magnitude, int shift)
{
    return shift >= 0 ? magnitude << shift : (magnitude + (INT64_C(1) << (-shift - 1))) >> -shift;
}

void ak_mac_add(ak_accumulator *accumulator, uint16_t x, uint16_t y)
{
    parts a = take_apart(x), b = take_apart(y);
    int exponent = a.exponent + b.exponent, sign = a.sign * b.sign;
    int64_t product = a.significand * b.significand;
    if (accumulator->infinity || product == 0 || exponent < AK_MAC_LEAST_EXPONENT)
        return;
    if (a.is_infinite || b.is_infinite) {
        accumulator->infinity = sign;
        return;
    }
    accumulator->sum += sign * scale(product, exponent - 20 + AK_MAC_FRACTION_BITS);
    if (!accumulator->is_exempt)
        accumulator->infinity = (accumulator->sum >= LIMIT) - (accumulator->sum <= -LIMIT);
}

static uint16_t with_sign(int64_t sign, int64_t magnitude)
{
    return (uint16_t)(magnitude | (sign < 0 ? AK_HALF_SIGN : 0));
}

uint16_t ak_mac_result(const ak_accumulator *accumulator, uint16_t bias)
{
    parts b = take_apart(bias);
    if (accumulator->infinity || b.is_infinite)
        return with_sign(accumulator->infinity ? accumulator->infinity : b.sign, AK_HALF_INFINITY);
    /* In units of 2^-24, the spacing of fp16's subnormals. */
    int64_t total = accumulator->sum * 256 + b.sign * scale(b.significand, b.exponent + 14);
    int64_t magnitude = total < 0 ? -total : total;
    int dropped = magnitude < 2048 ? 0 : 53 - __builtin_clzll((uint64_t)magnitude);
    int64_t bits = ((int64_t)dropped << 10) + scale(magnitude, -dropped);
    return with_sign(total, bits < AK_HALF_INFINITY ? bits : AK_HALF_INFINITY);
}
