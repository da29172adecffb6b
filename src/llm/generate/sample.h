/* From logits to a token, or to a token's probability. */
#ifndef AK_LLM_GENERATE_SAMPLE_H
#define AK_LLM_GENERATE_SAMPLE_H

#include "base/diag.h"

#include <anekit/llm.h>

typedef struct ak_candidate {
    float logit;
    int32_t token;
} ak_candidate;

/* The first of the greatest; -1 if a logit is NaN or +inf, or none is finite. */
int32_t ak_likeliest(const float *logits, size_t count);

/* Draws by the options' temperature, top_k and top_p, with `uniform` in [0, 1). `scratch` has room
 * for `count`. -1 as above. */
int32_t ak_sample(const float *logits, size_t count, const anekit_generate_options *options,
                  double uniform, ak_candidate *scratch);

/* NaN where ak_likeliest gives -1. */
double ak_log_probability(const float *logits, size_t count, int32_t token);

#endif
