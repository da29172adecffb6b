/* Large products through Apple's Accelerate, which reaches the matrix unit that NEON cannot. */
#ifndef AK_CPU_DENSE_BLAS_H
#define AK_CPU_DENSE_BLAS_H

#include "backend/cpu/dense/gemm.h"

/* cblas_sgemm, and the values of its enumerations. */
typedef void (*ak_sgemm_fn)(int order, int transpose_a, int transpose_b, int m, int n, int k,
                            float alpha, const float *a, int lda, const float *b, int ldb,
                            float beta, float *c, int ldc);
enum {
    AK_BLAS_ROW_MAJOR = 101,
    AK_BLAS_AS_IS = 111,
    AK_BLAS_TRANSPOSED = 112,
};

/* NULL except on macOS. */
ak_sgemm_fn ak_blas_sgemm(void);

/* For tests: plans made from now on use this one. No other thread may be planning. */
void ak_blas_replace_sgemm(ak_sgemm_fn sgemm);

/* 0 for a product that is too small to gain. */
size_t ak_blas_scratch_bytes(int64_t m, int64_t n, int64_t k);

/* Gives false, having done nothing, for a product that it does not suit. */
bool ak_blas_run(ak_sgemm_fn sgemm, const ak_gemm *gemm, float *scratch, ak_pool *pool);

#endif
