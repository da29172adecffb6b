/* A tokenizer's lifetime, and questions about it. */
#include "llm/tokenizer/loader.h"

#include <stdlib.h>

anekit_tokenizer *ak_tokenizer_retain(const anekit_tokenizer *tokenizer)
{
    anekit_tokenizer *shared = (anekit_tokenizer *)tokenizer; /* only the count ever changes */
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void anekit_tokenizer_destroy(anekit_tokenizer *tokenizer)
{
    if (!tokenizer || atomic_fetch_sub(&tokenizer->references, 1) > 1)
        return;
    for (size_t i = 0; i < tokenizer->stage_count; i++)
        pcre2_code_free(tokenizer->stages[i].regex);
    ak_map_free(&tokenizer->bpe.vocabulary);
    ak_map_free(&tokenizer->added_by_name);
    ak_text_free(&tokenizer->before);
    ak_text_free(&tokenizer->after);
    ak_arena_free(&tokenizer->arena);
    free(tokenizer->tokens);
    free(tokenizer);
}

ak_token *ak_tokenizer_add_token(anekit_tokenizer *tokenizer, ak_string text, int32_t id)
{
    if ((size_t)id >= tokenizer->capacity) {
        size_t capacity = AK_MAX(2 * tokenizer->capacity, (size_t)id + 1);
        ak_token **tokens = realloc(tokenizer->tokens, capacity * sizeof(ak_token *));
        if (!tokens)
            return NULL;
        tokenizer->tokens = tokens;
        tokenizer->capacity = capacity;
    }
    ak_token *token = text.length < UINT32_MAX
                          ? ak_arena_alloc(&tokenizer->arena, 1, sizeof *token + text.length + 1)
                          : NULL;
    if (!token)
        return NULL;
    token->id = id;
    token->length = (uint32_t)text.length;
    memcpy(token->text, text.data, text.length);
    while (tokenizer->size <= (size_t)id)
        tokenizer->tokens[tokenizer->size++] = NULL;
    return tokenizer->tokens[id] = token;
}

static const ak_token *token_of(const anekit_tokenizer *tokenizer, int32_t id)
{
    return tokenizer && id >= 0 && (size_t)id < tokenizer->size ? tokenizer->tokens[id] : NULL;
}

size_t anekit_tokenizer_size(const anekit_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->size : 0;
}

int32_t anekit_tokenizer_find(const anekit_tokenizer *tokenizer, const char *token, size_t length)
{
    if (!tokenizer || !token)
        return -1;
    const ak_token *added = ak_map_get(&tokenizer->added_by_name, token, length);
    return added ? added->id : ak_bpe_find(&tokenizer->bpe, token, length);
}

const char *anekit_tokenizer_token(const anekit_tokenizer *tokenizer, int32_t id, size_t *length)
{
    const ak_token *token = token_of(tokenizer, id);
    if (length)
        *length = token ? token->length : 0;
    return token ? token->text : NULL;
}

bool anekit_tokenizer_is_special(const anekit_tokenizer *tokenizer, int32_t id)
{
    const ak_token *token = token_of(tokenizer, id);
    return token && token->is_special;
}

ak_token_kind ak_tokenizer_kind_of(const anekit_tokenizer *tokenizer, int32_t id)
{
    const ak_token *token = token_of(tokenizer, id);
    if (!token)
        return AK_TOKEN_UNUSED;
    if (id == tokenizer->bpe.unknown_id && !ak_tokenizer_describe(tokenizer).is_byte_level)
        return AK_TOKEN_UNKNOWN;
    if (tokenizer->bpe.has_byte_fallback && ak_bpe_fallback_byte(token->text, token->length) >= 0)
        return AK_TOKEN_BYTE;
    return token->is_special ? AK_TOKEN_SPECIAL
           : token->is_added ? AK_TOKEN_ADDED
                             : AK_TOKEN_NORMAL;
}

#define WORDS_WITH(digits)                                                                         \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* A letter for each stage of the ways to split that llama.cpp knows by name. */
static char stage_letter(const ak_stage *stage)
{
    static const struct {
        ak_stage_kind kind;
        char letter;
        const char *text;
    } known[] = {
        {AK_STAGE_SPLIT, 'g', ak_byte_level_pattern},
        {AK_STAGE_SPLIT, 'd', ak_digit_pattern},
        {AK_STAGE_SPLIT, 'q', WORDS_WITH("\\p{N}")},
        {AK_STAGE_SPLIT, 'l', WORDS_WITH("\\p{N}{1,3}")},
        {AK_STAGE_PREFIX, 'p', "\xE2\x96\x81"},
        {AK_STAGE_REPLACE, 'r', "\xE2\x96\x81"},
    };
    if (stage->kind == AK_STAGE_BYTES)
        return 'b';
    if (stage->kind == AK_STAGE_NORMALIZE && stage->form.composes && !stage->form.is_compatible)
        return 'c';
    for (size_t i = 0; i < AK_COUNT(known); i++)
        if (stage->kind == known[i].kind && stage->behavior == AK_SPLIT_ISOLATED &&
            !stage->inverts && ak_streq(stage->text.data, known[i].text))
            return known[i].letter;
    return '?';
}

static int32_t id_at(const ak_text *ids, size_t offset)
{
    int32_t id = -1;
    if (ids->length > 0)
        memcpy(&id, ids->data + offset, sizeof id);
    return id;
}

ak_tokenizer_description ak_tokenizer_describe(const anekit_tokenizer *tokenizer)
{
    static const char *const names[][2] = {
        {"gb", "gpt-2"},     {"dgb", "smollm"}, {"cqb", "qwen2"},  {"qb", "qwen2"},
        {"lb", "llama-bpe"}, {"pr", "default"}, {"rp", "default"}, {"r", "default"},
    };
    const ak_bpe *bpe = &tokenizer->bpe;
    ak_tokenizer_description description = {
        .has_byte_fallback = bpe->has_byte_fallback,
        .unknown_id = bpe->unknown_id,
        .first_id = id_at(&tokenizer->before, 0),
        .last_id = id_at(&tokenizer->after, tokenizer->after.length - sizeof(int32_t)),
        .merges = bpe->merges,
        .merge_count = bpe->merge_count,
    };
    char letters[AK_MOST_STAGES + 1] = {0};
    for (size_t i = 0, count = 0; i < tokenizer->stage_count; i++) {
        const ak_stage *stage = &tokenizer->stages[i];
        description.is_byte_level |= stage->kind == AK_STAGE_BYTES;
        description.adds_space_prefix |= stage->kind == AK_STAGE_PREFIX;
        if (stage->kind != AK_STAGE_ADDED)
            letters[count++] = stage_letter(stage);
    }
    for (size_t i = 0; i < AK_COUNT(names); i++)
        if (ak_streq(letters, names[i][0]))
            description.pre_tokenizer = names[i][1];
    return description;
}
