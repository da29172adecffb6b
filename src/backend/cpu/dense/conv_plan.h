/* What the methods of convolution share.
 *
 * Most compute channels-last. Where the caller's layout differs, or a method
 * wants its padding written out, a pass before or after it converts through scratch. */
#ifndef AK_CPU_DENSE_CONV_PLAN_H
#define AK_CPU_DENSE_CONV_PLAN_H

#include "backend/cpu/dense/conv.h"
#include "backend/cpu/dense/gemm.h"

/* Plans have three spatial axes; a lower rank gets leading ones of size 1. */
enum {
    AK_Z,
    AK_Y,
    AK_X,
};

/* A channels-last copy of the input. Its pixel p is the input's p * step + start, or zeros. */
typedef struct ak_conv_staging {
    bool wanted;
    int64_t extent[AK_CONV_MAX_RANK], start[AK_CONV_MAX_RANK], step[AK_CONV_MAX_RANK];
} ak_conv_staging;

typedef struct ak_conv_call {
    const ak_conv *plan;
    const float *input;  /* the staged one, if there is one */
    const void *weights; /* as the caller gave them to this run, or NULL */
    char *prepared;      /* the method's own form of the weights */
    ak_output output;
    char *scratch; /* thread_bytes for each thread */
    ak_pool *pool;
} ak_conv_call;

typedef struct ak_conv_method {
    /* Sets the fields of the plan that are marked for it; false when out of memory. */
    bool (*plan)(ak_conv *plan);
    /* Writes prepared_bytes: once for constant weights, else before each run. */
    void (*prepare)(const ak_conv *plan, const void *weights, char *prepared);
    void (*run)(const ak_conv_call *call);
} ak_conv_method;

struct ak_conv {
    ak_conv_desc desc;
    const ak_dense_kernels *kernels;
    const ak_conv_method *method;
    int64_t taps, input_pixels, output_pixels;
    bool constant; /* the weights are prepared already */
    char *prepared;
    size_t staged_bytes, sums_bytes, scratch_bytes;

    /* Set by the method. */
    ak_conv_staging staging;
    bool finishes_later; /* it writes plain channels-last sums, and a last pass does the rest */
    size_t prepared_bytes, thread_bytes;
    void *state; /* one allocation */
};

extern const ak_conv_method ak_conv_by_patches, ak_conv_planar_product, ak_conv_by_winograd,
    ak_conv_depthwise_pixels, ak_conv_depthwise_blocks, ak_conv_depthwise_planes;

bool ak_conv_is_pointwise(const ak_conv *plan);
bool ak_conv_suits_planar_product(const ak_conv *plan);
bool ak_conv_winograd_gains(const ak_conv *plan);

/* Asks for a channels-last input without padding. */
void ak_conv_want_channels_last(ak_conv *plan);

/* a * b, or a size that no plan accepts if that is huge. */
int64_t ak_conv_size(int64_t a, int64_t b);

/* One of the caller's weights, scaled. */
float ak_conv_weight(const ak_conv_desc *desc, const void *weights, int64_t index);

void ak_conv_stage_input(const ak_conv *plan, const float *input, float *staged, ak_pool *pool);

/* Runs the epilogue from channels-last sums, which may be the output itself. */
void ak_conv_finish_output(const ak_conv *plan, const float *sums, const ak_output *output,
                           ak_pool *pool);

/* The outputs o below `count` for which o * step + start lies in [0, size). */
static inline ak_span ak_conv_inside(int64_t count, int64_t step, int64_t start, int64_t size)
{
    int64_t first = start < 0 ? ak_ceil_div(-start, step) : 0;
    int64_t end = size > start ? ak_ceil_div(size - start, step) : 0;
    end = end < count ? end : count;
    return first < end ? (ak_span){first, end - first} : (ak_span){0, 0};
}

#endif
