/* Random operands and epilogues for the dense operators, and their results in double precision. */
#ifndef AK_TEST_DENSE_CHECKS_H
#define AK_TEST_DENSE_CHECKS_H

#include "backend/cpu/dense/matmul.h"

#define DENSE_THREADS 3

/* From low to high inclusive. */
int64_t dense_pick(uint64_t *seed, int64_t low, int64_t high);
bool dense_one_in(uint64_t *seed, int64_t odds);

/* Exactly `bytes`, so that a sanitizer sees any access past them, and filled with NaN. */
void *dense_allocate(size_t bytes);

typedef struct dense_array {
    anekit_dtype dtype;
    void *data;
    double *values;
    ak_quantization quantization;
} dense_array;

/* Floats between -1 and 1, or integers over their type's range. */
dense_array dense_array_random(uint64_t *seed, anekit_dtype dtype, int64_t count);
anekit_dtype dense_pick_dtype(uint64_t *seed, bool quantized_too);
/* Gives an integer matrix random blocks, scales and offsets, and applies them to its values. */
void dense_array_quantize(uint64_t *seed, dense_array *array, const ak_weights *shape);
void dense_array_free(dense_array *array);

/* An output of `count` floats with a random epilogue, whose callback adds 1 to each of them. */
typedef struct dense_output {
    float *data;
    int64_t count;
    ak_epilogue epilogue;
    dense_array bias, residual;
    double *expected; /* NaN where nothing may be written */
    bool in_place;    /* the residual is the output */
} dense_output;

void dense_output_init(dense_output *output, uint64_t *seed, int64_t count, int64_t bias_count,
                       bool may_be_in_place);
void dense_output_expect(dense_output *output, int64_t index, int64_t bias_index, double sum);
/* Restores the output's first contents, for another run. */
void dense_output_reset(dense_output *output);
/* The largest difference; infinite if an element is NaN or was written out of turn. */
double dense_output_error(const dense_output *output);
void dense_output_free(dense_output *output);

#endif
