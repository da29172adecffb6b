/* A vocabulary and its merges, and turning one word into ids. */
#ifndef AK_LLM_TOKENIZER_BPE_H
#define AK_LLM_TOKENIZER_BPE_H

#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"
#include "llm/tokenizer/export.h"

typedef struct ak_token {
    int32_t id;
    uint32_t length;
    bool is_added, is_special;
    char text[]; /* UTF-8, then a NUL */
} ak_token;

enum {
    AK_BPE_DIRECT_CODES = 0x200
}; /* covers the byte-level alphabet */

typedef struct ak_bpe {
    ak_map vocabulary; /* of ak_token, without those that are only added */
    size_t longest_token;
    ak_merge *merges; /* by rank */
    size_t merge_count;
    int32_t unknown_id; /* or -1, which drops what is unknown */
    bool fuses_unknown, has_byte_fallback, ignores_merges;

    /* Made by ak_bpe_prepare. */
    struct ak_merge_slot *slots;
    unsigned slot_shift;
    uint64_t *seams; /* a Bloom filter of the pairs of characters that some merge joins */
    int32_t code_ids[AK_BPE_DIRECT_CODES], byte_ids[256];
    bool always_falls_back; /* every byte has its token */
} ak_bpe;

/* -1 for a token that the vocabulary lacks. */
int32_t ak_bpe_find(const ak_bpe *bpe, const char *text, size_t length);
/* The byte that a token such as "<0x0A>" stands for, or -1. */
int ak_bpe_fallback_byte(const char *text, size_t length);

/* `tokens` is by id. False when memory has run out. */
bool ak_bpe_prepare(ak_bpe *bpe, ak_token *const *tokens, ak_arena *arena);

/* One thread's working memory. A zeroed one is ready. */
typedef struct ak_bpe_scratch {
    struct ak_symbol *symbols;
    uint64_t *heap;
    size_t capacity, word_count;
    struct ak_cached_word *cache;
} ak_bpe_scratch;

/* Appends the int32 ids of a word, or of the part of it that more text cannot change, and returns
 * the length taken. `starts` and `ends` say which ends of the word the text holds. */
size_t ak_bpe_encode(const ak_bpe *bpe, const char *text, size_t length, bool starts, bool ends,
                     ak_bpe_scratch *scratch, ak_text *ids);
void ak_bpe_scratch_free(ak_bpe_scratch *scratch);

#endif
