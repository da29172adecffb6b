/* The host's loops over weights and gradients, compiled for each instruction set. */
#ifndef AK_TRAIN_ENGINE_KERNELS_H
#define AK_TRAIN_ENGINE_KERNELS_H

#include "backend/cpu/isa.h"

#include <anekit/types.h>

#define AK_ADAM_BETA1 0.9
#define AK_ADAM_BETA2 0.95
#define AK_ADAM_EPSILON 1e-8

typedef struct ak_adam_factors {
    float gradient;     /* clipping's */
    float weight;       /* decay's */
    float step;         /* the rate, over the first moment's bias correction */
    float inverse_root; /* of the second moment's bias correction */
} ak_adam_factors;

/* Each dtype is fp32, fp16 or bf16. */
typedef struct ak_engine_kernels {
    void (*adam)(const ak_adam_factors *factors, float *weights, const float *gradients, float *m,
                 float *v, size_t count);
    double (*sum_squares)(const float *values, size_t count);
    /* The largest magnitude; infinite if any value is not finite. */
    float (*peak)(anekit_dtype dtype, const void *values, size_t count);
    /* to = factor * from, or with `adds` to += factor * from. */
    void (*widen)(float *to, anekit_dtype dtype, const void *from, size_t count, float factor,
                  bool adds);
    void (*narrow)(anekit_dtype dtype, void *to, const float *from, size_t count, float factor);
} ak_engine_kernels;

AK_ISA_DECLARE(ak_engine_kernels, ak_engine_kernels);

#endif
