/* A model's compiled programs and its cache, on one device. */
#ifndef AK_LLM_GENERATE_RUNNER_H
#define AK_LLM_GENERATE_RUNNER_H

#include "llm/generate/programs.h"

#define AK_RUNNER_MOST_PASSES 12

typedef enum ak_runner_duty {
    AK_DUTY_PREFILL = 1,
    AK_DUTY_DECODE = 2,
} ak_runner_duty;

/* Programs that take the same number of rows, run one after another. */
typedef struct ak_llm_pass {
    size_t rows;
    anekit_request **requests;
    size_t request_count;
} ak_llm_pass;

typedef struct ak_runner {
    ak_llm_plan plan;
    ak_llm_pass bodies[AK_RUNNER_MOST_PASSES], heads[2]; /* by rising rows */
    size_t body_count, head_count;
    size_t program_count, dispatches_per_token;
    anekit_buffer **caches; /* two per layer, which the requests own */
    size_t filled;          /* tokens in the cache */
    float *rows;            /* [chunk, width]: the residual stream after the latest pass */
    float *scratch;
} ak_runner;

/* `duties` is a set of ak_runner_duty. Close it even after a failure. */
anekit_status ak_runner_open(ak_runner *runner, const ak_llm_source *source, anekit_device *device,
                             unsigned duties, const char *folder, anekit_diags *diags);
void ak_runner_close(ak_runner *runner);

/* Takes the first *taken of the tokens, which must all fit, through the layers in one pass. */
anekit_status ak_runner_step(ak_runner *runner, const int32_t *tokens, size_t count, size_t *taken,
                             anekit_diags *diags);
/* From `count` rows of the residual stream, at most those of the widest head, to their logits.
 * `logits` needs room for all the rows of the narrowest head that takes them. */
anekit_status ak_runner_head(ak_runner *runner, const float *rows, size_t count, float *logits,
                             anekit_diags *diags);
/* Copies the keys and values that only `from` has. */
anekit_status ak_runner_catch_up(ak_runner *runner, ak_runner *from, anekit_diags *diags);

#endif
