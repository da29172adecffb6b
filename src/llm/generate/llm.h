/* The handle of anekit/llm.h. */
#ifndef AK_LLM_GENERATE_LLM_H
#define AK_LLM_GENERATE_LLM_H

#include "llm/generate/runner.h"
#include "llm/generate/sample.h"

struct anekit_llm {
    ak_llm_source source;
    anekit_llm_info info;
    ak_runner runners[2];
    ak_runner *decoder, *prefiller; /* often the same */
    ak_arena arena;

    int32_t *tokens; /* the sequence. One runner's cache has all of it. */
    size_t length;
    float *last_row; /* the residual stream of its last token, if has_last_row */
    bool has_last_row;

    float *logits; /* with room for the widest head */
    ak_candidate *candidates;
    int32_t *new_tokens;
    anekit_generation generation;
};

/* Refuses NULL and ids beyond the vocabulary. */
anekit_status ak_llm_check_tokens(const anekit_llm *llm, const int32_t *tokens, size_t count,
                                  anekit_diags *diags);
/* `what` completes "... has 3000 tokens". */
anekit_status ak_llm_check_room(const anekit_llm *llm, const char *what, size_t count,
                                anekit_diags *diags);
anekit_status ak_llm_fail_not_finite(const anekit_llm *llm, anekit_diags *diags);

/* Appends the first *taken of the tokens in one pass. */
anekit_status ak_llm_step(anekit_llm *llm, ak_runner *runner, const int32_t *tokens, size_t count,
                          size_t *taken, anekit_diags *diags);
/* Appends them all. */
anekit_status ak_llm_prefill(anekit_llm *llm, const int32_t *tokens, size_t count,
                             anekit_diags *diags);
/* Fills llm->logits for the sequence, which is not empty. */
anekit_status ak_llm_predict(anekit_llm *llm, anekit_diags *diags);

#endif
