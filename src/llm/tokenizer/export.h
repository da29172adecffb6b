/* What another file format needs to know of a tokenizer, beside anekit_tokenizer_token. */
#ifndef AK_LLM_TOKENIZER_EXPORT_H
#define AK_LLM_TOKENIZER_EXPORT_H

#include <anekit/tokenizer.h>

/* The values are GGUF's token types. */
typedef enum ak_token_kind {
    AK_TOKEN_NORMAL = 1,
    AK_TOKEN_UNKNOWN = 2,
    AK_TOKEN_SPECIAL = 3,
    AK_TOKEN_ADDED = 4,  /* added, and not special */
    AK_TOKEN_UNUSED = 5, /* no token has the id */
    AK_TOKEN_BYTE = 6,   /* such as <0x0A>, with byte fallback */
} ak_token_kind;

ak_token_kind ak_tokenizer_kind_of(const anekit_tokenizer *tokenizer, int32_t id);

typedef struct ak_merge {
    int32_t left, right, result;
} ak_merge;

typedef struct ak_tokenizer_description {
    bool is_byte_level, has_byte_fallback;
    /* llama.cpp's name for the way that text is split: "gpt-2", "smollm", "qwen2", "llama-bpe", or
     * "default" for SentencePiece's. NULL for any other way. */
    const char *pre_tokenizer;
    bool adds_space_prefix;
    int32_t unknown_id;        /* or -1 */
    int32_t first_id, last_id; /* what add_special puts at each end of a text, or -1 */
    const ak_merge *merges;    /* by rank; valid as long as the tokenizer */
    size_t merge_count;
} ak_tokenizer_description;

ak_tokenizer_description ak_tokenizer_describe(const anekit_tokenizer *tokenizer);

#endif
