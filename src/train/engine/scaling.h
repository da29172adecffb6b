/* Powers of two that keep a program's products clear of the chip's two cliffs. A pass makes them
 * inputs and adds an output that reports ranges; a controller chooses them from that output.
 * docs/training-engine.md explains both. */
#ifndef AK_TRAIN_ENGINE_SCALING_H
#define AK_TRAIN_ENGINE_SCALING_H

#include "ir/ir.h"

#define AK_PORT_SCALES "scales"
#define AK_PORT_RANGES "ranges"

/* A reading of AK_PORT_RANGES, times this, bounds the magnitudes in a tensor. */
#define AK_RANGE_UNIT 128.0F
/* A factor and its inverse are both normal fp16 numbers up to this exponent. */
#define AK_MAX_FACTOR_EXPONENT 14

/* A matmul: one operand is multiplied by a factor, and the result divided by it. */
typedef struct ak_site {
    int operand, other, result; /* indices of ranges; -1 where there is none */
    /* Of a weight's gradient: the output, which the host measures and divides. Otherwise NULL. */
    const char *output;
    bool is_gradient;
} ak_site;

typedef struct ak_watched {
    bool is_gradient;
    int site; /* whose result this is, before it is divided; -1 for any other value */
} ak_watched;

typedef struct ak_scaling {
    ak_site *sites; /* in the program's order */
    size_t site_count;
    ak_watched *ranges;
    size_t range_count;
    bool has_seed;
} ak_scaling;

typedef struct ak_scaling_request {
    const char *seed; /* the input that gradients are proportional to, or NULL */
    /* Whether an output goes to another program. Those that are gradients count in any case. */
    bool (*is_stream)(const char *output);
    bool (*is_weight_gradient)(const char *output);
} ak_scaling_request;

/* AK_PORT_SCALES is [1 + 2 * sites, 1]: the seed's factor, then each site's and its inverse.
 * AK_PORT_RANGES is [ranges, 1]. `scaling` lives in `arena`. */
anekit_status ak_add_scales(const ak_func *func, const ak_scaling_request *request, ak_arena *arena,
                            ak_scaling *scaling, ak_module **out, anekit_diags *diags);

/* The scales of one use of a program. Each array has ak_scale_count entries: the exponent at which
 * gradients are held, then that of each site's raw result, both relative to the true values. */
typedef struct ak_scales {
    const ak_scaling *scaling;
    int32_t *exponents;
    int32_t *next;     /* what the last run's ranges suggest */
    int32_t *ceilings; /* below where this dispatch has overflowed */
    int32_t seed_exponent;
} ak_scales;

typedef enum ak_verdict {
    AK_SCALES_GOOD,
    AK_SCALES_CHANGED,  /* run again */
    AK_SCALES_HOPELESS, /* a value overflows that no scale governs */
} ak_verdict;

static inline size_t ak_scale_count(const ak_scaling *scaling)
{
    return 1 + scaling->site_count;
}

/* Starts a dispatch whose seed is held at 2^seed_exponent. */
void ak_scales_begin(ak_scales *scales, int32_t seed_exponent);
/* The contents of AK_PORT_SCALES. */
void ak_scales_factors(ak_scales *scales, float *factors);
/* Judges a run by its readings. */
ak_verdict ak_scales_judge(ak_scales *scales, const float *readings);
/* Then each site that has an output, by the largest magnitude in that. */
ak_verdict ak_scales_judge_output(ak_scales *scales, const float *readings, size_t site,
                                  float peak);
/* Ends the dispatch, and takes up the suggestions for the next. */
void ak_scales_end(ak_scales *scales);

#endif
