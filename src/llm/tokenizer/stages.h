/* Running a tokenizer's chain of stages over one text. */
#ifndef AK_LLM_TOKENIZER_STAGES_H
#define AK_LLM_TOKENIZER_STAGES_H

#include "llm/tokenizer/tokenizer.h"

/* What a stage knows of the piece that it is in. */
typedef struct ak_piece {
    bool is_open, has_taken;
    size_t context;     /* bytes at the front of `held` that were taken, kept to look behind */
    size_t retry_size;  /* `held` waits for this length, so no byte is searched too often */
    size_t searched;    /* bytes after the context that hold no added token */
    bool is_stripping;  /* white space now belongs to the last added token */
    bool follows_match; /* nothing came since the last match */
    bool has_span, was_match;
} ak_piece;

typedef struct ak_stage_state {
    ak_piece piece;
    ak_text held, output;
} ak_stage_state;

/* Zeroed but for the tokenizer and the options, it is ready. */
typedef struct ak_run {
    const anekit_tokenizer *tokenizer;
    bool special_as_text;
    bool stops_before_model; /* `out` gets text rather than ids */
    ak_text out;
    bool is_past_origin; /* the next piece does not start where the text does */
    bool is_too_costly;
    ak_matcher matcher;
    ak_bpe_scratch scratch;
    ak_stage_state states[AK_MOST_STAGES + 1];
} ak_run;

/* Gives a stage whole characters of its current piece. */
void ak_run_feed(ak_run *run, size_t stage, const char *text, size_t length, bool ends);
anekit_status ak_run_status(const ak_run *run, anekit_diags *diags);
/* Forgets the text and any failure, but keeps the cache. */
void ak_run_reset(ak_run *run);
void ak_run_free(ak_run *run);

#endif
