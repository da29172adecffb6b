/* The chip's multiply-accumulate in plain integers: the definition that the kernels must equal. */
#ifndef AK_SIM_MAC_H
#define AK_SIM_MAC_H

#include <stdbool.h>
#include <stdint.h>

#define AK_MAC_FRACTION_BITS 16
/* A product is dropped if its operands' exponents sum to less. */
#define AK_MAC_LEAST_EXPONENT (-16)

#define AK_HALF_SIGN 0x8000U
#define AK_HALF_INFINITY 0x7c00U

/* A zeroed one is empty, and saturates. */
typedef struct ak_accumulator {
    int64_t sum;    /* in units of 2^-16 */
    int infinity;   /* the sign of the first infinity that it met, or 0 */
    bool is_exempt; /* from the limit of 32768 */
} ak_accumulator;

/* Operands, bias and result are the bits of fp16 values. */
void ak_mac_add(ak_accumulator *accumulator, uint16_t x, uint16_t y);
uint16_t ak_mac_result(const ak_accumulator *accumulator, uint16_t bias);

/* An fp16 value as the chip reads it: NaN is +inf, and zero has no sign. */
static inline uint16_t ak_half_enter(uint16_t half)
{
    uint16_t magnitude = half & 0x7fffU;
    return magnitude > AK_HALF_INFINITY ? AK_HALF_INFINITY : magnitude ? half : 0;
}

/* A result as the chip writes it: NaN and -0 are +0. */
static inline uint16_t ak_half_leave(uint16_t half)
{
    uint16_t magnitude = half & 0x7fffU;
    return magnitude > AK_HALF_INFINITY || !magnitude ? 0 : half;
}

#endif
