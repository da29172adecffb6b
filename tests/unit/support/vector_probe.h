/* Reaches the vector headers of each instruction set from a test compiled for none. */
#ifndef AK_TEST_VECTOR_PROBE_H
#define AK_TEST_VECTOR_PROBE_H

#include "backend/cpu/isa.h"

#include <stddef.h>

/* F(name, its value at the double x, the magnitude under which only absolute error counts) */
#define PROBE_FUNCTIONS(F)                                                                         \
    F(exp, exp(x), 2e-31)                                                                          \
    F(exp_of_minus_abs, exp(-fabs(x)), 2e-31)                                                      \
    F(log, log(x), 0)                                                                              \
    F(log1p, log1p(x), 1e-37)                                                                      \
    F(tanh, tanh(x), 1e-37)                                                                        \
    F(sigmoid, 1 / (1 + exp(-x)), 2e-31)                                                           \
    F(erf, erf(x), 1e-37)                                                                          \
    F(gelu, x < -40 ? 0 : x * erfc(-x / sqrt(2)) / 2, 0.05)                                        \
    F(gelu_tanh, x < -40 ? 0 : x / (1 + exp(-sqrt(8 / M_PI) * (x + 0.044715 * x * x * x))), 0.05)  \
    F(silu, x < -800 ? 0 : x / (1 + exp(-x)), 2e-29)                                               \
    F(softplus, x > 40 ? x : log1p(exp(x)), 2e-31)                                                 \
    F(floor, floor(x), 0)                                                                          \
    F(ceil, ceil(x), 0)                                                                            \
    F(trunc, trunc(x), 0)                                                                          \
    F(round, rint(x), 0)

typedef struct vector_probe {
    /* `function` indexes the list above. */
    void (*apply)(size_t function, const float *x, float *y, size_t count);
    /* Stores x in 16 bits and loads it back. */
    void (*narrow)(bool bf16, const float *x, float *y, size_t count);
} vector_probe;

AK_ISA_DECLARE(vector_probe, vector_probe);

#endif
