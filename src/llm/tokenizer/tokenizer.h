/* A loaded tokenizer.
 *
 * Encoding is one chain of stages, into which added tokens, normalizers and pre-tokenizers are all
 * broken down; the BPE model follows the last. Each stage takes pieces of text, perhaps a fragment
 * at a time, and hands pieces to the next. Decoding is a chain of steps over tokens. */
#ifndef AK_LLM_TOKENIZER_TOKENIZER_H
#define AK_LLM_TOKENIZER_TOKENIZER_H

#include "llm/tokenizer/bpe.h"
#include "llm/tokenizer/regex.h"
#include "llm/tokenizer/unicode.h"

#include <stdatomic.h>

enum {
    AK_MOST_STAGES = 40,
    AK_MOST_STEPS = 16
};

typedef struct ak_string {
    const char *data;
    size_t length;
} ak_string;

typedef struct ak_added_token {
    ak_string pattern;
    const ak_token *token;
    bool is_single_word, strips_left, strips_right;
} ak_added_token;

typedef struct ak_added_set {
    ak_added_token *items; /* sorted by pattern */
    size_t count;
    bool has_first_byte[256], any_strips_left;
} ak_added_set;

typedef enum ak_stage_kind {
    AK_STAGE_ADDED,     /* turns the tokens of `added` into ids, and passes on what is between */
    AK_STAGE_NORMALIZE, /* to `form` */
    AK_STAGE_PREFIX,    /* puts `text` before a piece */
    AK_STAGE_REPLACE,   /* each match of `regex` by `text` */
    AK_STAGE_SPLIT,     /* at the matches of `regex` */
    AK_STAGE_BYTES,     /* spells each byte as a character */
} ak_stage_kind;

typedef enum ak_split_behavior {
    AK_SPLIT_ISOLATED,
    AK_SPLIT_REMOVED,
    AK_SPLIT_MERGED_WITH_PREVIOUS,
    AK_SPLIT_MERGED_WITH_NEXT,
    AK_SPLIT_CONTIGUOUS,
} ak_split_behavior;

typedef struct ak_stage {
    ak_stage_kind kind;
    ak_split_behavior behavior;
    ak_string text; /* of a split: its pattern as written */
    pcre2_code *regex;
    const ak_added_set *added;
    ak_normal_form form;
    bool inverts;
    bool unless_present, only_first; /* of a prefix */
} ak_stage;

typedef enum ak_step_kind {
    AK_STEP_JOIN, /* with spaces, where the file has no decoder */
    AK_STEP_BYTE_LEVEL,
    AK_STEP_BYTE_FALLBACK,
    AK_STEP_REPLACE,
    AK_STEP_STRIP,
} ak_step_kind;

typedef struct ak_step {
    ak_step_kind kind;
    ak_string pattern, content;
    size_t strip_count;
    bool deletes_in_first; /* the first token's matches are replaced by nothing */
    bool is_fused;         /* its tokens are parts of one text */
} ak_step;

struct anekit_tokenizer {
    atomic_size_t references;
    ak_arena arena;
    ak_token **tokens; /* by id, with gaps */
    size_t size, capacity;
    ak_map added_by_name; /* of ak_token */
    ak_added_set raw_added, normalized_added;
    ak_bpe bpe;
    ak_stage stages[AK_MOST_STAGES];
    size_t stage_count;
    ak_step steps[AK_MOST_STEPS];
    size_t step_count;
    ak_text before, after; /* the int32 ids that add_special puts around a text */
};

anekit_tokenizer *ak_tokenizer_retain(const anekit_tokenizer *tokenizer);

/* How ByteLevel and Digits split a text. */
extern const char ak_byte_level_pattern[], ak_digit_pattern[];

/* Appends what the stages from `first` on, which must all be normalizers, make of a text. */
anekit_status ak_tokenizer_normalize(const anekit_tokenizer *tokenizer, size_t first,
                                     ak_string text, ak_text *out, anekit_diags *diags);

#endif
