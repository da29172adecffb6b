#include "base/fp16.h"
#include "llm/chat/chat.h"
#include "llm/gguf/gguf.h"
#include "llm/tokenizer/export.h"

#define UNMERGED_SCORE (-1e9F)

typedef struct vocabulary {
    const anekit_tokenizer *tokenizer;
    ak_tokenizer_description about;
    const ak_llm_config *config;
    int32_t size;        /* the embedding's rows */
    const json_t *roles; /* bos_token and the like */
} vocabulary;

static void add_tokens(ak_gguf_header *header, const vocabulary *words)
{
    ak_gguf_array(header, "tokenizer.ggml.tokens", AK_GGUF_STRING, (size_t)words->size);
    for (int32_t id = 0; id < words->size; id++) {
        char filler[24];
        size_t length;
        const char *token = anekit_tokenizer_token(words->tokenizer, id, &length);
        if (!token)
            length = (size_t)snprintf(filler, sizeof filler, "[PAD%d]", id);
        ak_gguf_put_string(header, token ? token : filler, length);
    }
    ak_gguf_array(header, "tokenizer.ggml.token_type", AK_GGUF_INT32, (size_t)words->size);
    for (int32_t id = 0; id < words->size; id++)
        ak_gguf_put(header, ak_tokenizer_kind_of(words->tokenizer, id), 4);
}

static void add_merges(ak_gguf_header *header, const vocabulary *words)
{
    ak_gguf_array(header, "tokenizer.ggml.merges", AK_GGUF_STRING, words->about.merge_count);
    for (size_t rank = 0; rank < words->about.merge_count; rank++) {
        const ak_merge *merge = &words->about.merges[rank];
        size_t left_length, right_length;
        const char *left = anekit_tokenizer_token(words->tokenizer, merge->left, &left_length);
        const char *right = anekit_tokenizer_token(words->tokenizer, merge->right, &right_length);
        ak_gguf_put(header, left_length + 1 + right_length, 8);
        ak_text_append(&header->bytes, left, left_length);
        ak_text_puts(&header->bytes, " ");
        ak_text_append(&header->bytes, right, right_length);
    }
}

/* SentencePiece merges the pair whose result scores highest, so a score is minus a rank. */
static anekit_status add_scores(ak_gguf_header *header, const vocabulary *words, ak_arena *arena,
                                anekit_diags *diags)
{
    float *scores = AK_NEW(arena, float, (size_t)words->size);
    if (!scores)
        return ak_fail_memory(diags);
    for (int32_t id = 0; id < words->size; id++)
        scores[id] = UNMERGED_SCORE;
    for (size_t rank = words->about.merge_count; rank-- > 0;)
        scores[words->about.merges[rank].result] = -(float)rank;
    ak_gguf_array(header, "tokenizer.ggml.scores", AK_GGUF_FLOAT32, (size_t)words->size);
    for (int32_t id = 0; id < words->size; id++)
        ak_gguf_put(header, ak_float_bits(scores[id]), 4);
    ak_gguf_bool(header, "tokenizer.ggml.add_space_prefix", words->about.adds_space_prefix);
    return ANEKIT_OK;
}

static int32_t find_role(const vocabulary *words, const char *role)
{
    const char *token = ak_json_text(json_object_get(words->roles, role));
    return token ? anekit_tokenizer_find(words->tokenizer, token, strlen(token)) : -1;
}

static void add_id(ak_gguf_header *header, const vocabulary *words, const char *key, int32_t id)
{
    if (id >= 0 && id < words->size)
        ak_gguf_uint(header, key, id);
}

/* Returns the first. llama.cpp has three keys for them, and Ollama reads the list. */
static int32_t add_stop_tokens(ak_gguf_header *header, const vocabulary *words, anekit_diags *diags)
{
    static const char *const keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    int32_t wanted[AK_LLM_MAX_STOP_TOKENS + 2] = {words->about.last_id,
                                                  find_role(words, "eos_token")};
    memcpy(wanted + 2, words->config->stop_tokens, sizeof words->config->stop_tokens);
    size_t count = 0;
    for (size_t i = 0; i < 2 + words->config->stop_count; i++) {
        bool is_new = wanted[i] >= 0 && wanted[i] < words->size;
        for (size_t k = 0; k < count; k++)
            is_new &= wanted[k] != wanted[i];
        if (is_new)
            wanted[count++] = wanted[i];
    }
    if (count == 0)
        return -1;
    for (size_t i = 0; i < AK_MIN(count, AK_COUNT(keys)); i++)
        ak_gguf_uint(header, keys[i], wanted[i]);
    ak_gguf_array(header, "tokenizer.ggml.eos_token_ids", AK_GGUF_INT32, count);
    for (size_t i = 0; i < count; i++)
        ak_gguf_put(header, (uint64_t)wanted[i], 4);
    if (count > AK_COUNT(keys))
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "gguf-stop-tokens", NULL,
                  "the model has %zu stop tokens, of which llama.cpp reads three", count);
    return wanted[0];
}

static void add_special_ids(ak_gguf_header *header, const vocabulary *words, anekit_diags *diags)
{
    /* Left without a first token, llama.cpp would take an ordinary one for it. */
    const int32_t firsts[] = {words->about.first_id, find_role(words, "bos_token"),
                              words->config->bos_token, add_stop_tokens(header, words, diags)};
    size_t choice = 0;
    while (choice + 1 < AK_COUNT(firsts) && firsts[choice] < 0)
        choice++;
    add_id(header, words, "tokenizer.ggml.bos_token_id", firsts[choice]);
    add_id(header, words, "tokenizer.ggml.unknown_token_id", words->about.unknown_id);
    add_id(header, words, "tokenizer.ggml.padding_token_id", find_role(words, "pad_token"));
    ak_gguf_bool(header, "tokenizer.ggml.add_bos_token", words->about.first_id >= 0);
    ak_gguf_bool(header, "tokenizer.ggml.add_eos_token", words->about.last_id >= 0);
}

static anekit_status add_all(ak_gguf_header *header, const vocabulary *words, const char *folder,
                             ak_arena *arena, anekit_diags *diags)
{
    const ak_tokenizer_description *about = &words->about;
    if (anekit_tokenizer_size(words->tokenizer) > (size_t)words->size)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "gguf-tokenizer", AK_IN_FILE(folder),
                       "the tokenizer has %zu tokens, but the model only %d",
                       anekit_tokenizer_size(words->tokenizer), words->size);
    if (!about->pre_tokenizer ||
        (about->is_byte_level ? about->adds_space_prefix : !about->has_byte_fallback))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "gguf-tokenizer", AK_IN_FILE(folder),
                       "llama.cpp would split text differently from this tokenizer.json; those of "
                       "GPT-2, SmolLM2, Qwen, Llama 2 and Llama 3 can be exported");
    ak_gguf_string(header, "tokenizer.ggml.model", about->is_byte_level ? "gpt2" : "llama");
    ak_gguf_string(header, "tokenizer.ggml.pre", about->pre_tokenizer);
    add_tokens(header, words);
    if (about->is_byte_level)
        add_merges(header, words);
    else
        AK_TRY(add_scores(header, words, arena, diags));
    add_special_ids(header, words, diags);
    ak_source chat;
    AK_TRY(ak_chat_template_find(folder, NULL, arena, &chat, diags));
    if (chat.text)
        ak_gguf_string(header, "tokenizer.chat_template",
                       chat.text + (strncmp(chat.text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0));
    return ANEKIT_OK;
}

anekit_status ak_gguf_add_vocabulary(ak_gguf_header *header, const char *folder,
                                     const ak_llm_config *config, anekit_diags *diags)
{
    anekit_tokenizer *tokenizer;
    AK_TRY(anekit_tokenizer_load(folder, &tokenizer, diags));
    json_t *roles;
    ak_arena arena = {0};
    anekit_status status = ak_special_tokens_load(folder, &roles, diags);
    vocabulary words = {tokenizer, ak_tokenizer_describe(tokenizer), config,
                        (int32_t)config->vocabulary, roles};
    if (status == ANEKIT_OK)
        status = add_all(header, &words, folder, &arena, diags);
    ak_arena_free(&arena);
    json_decref(roles);
    anekit_tokenizer_destroy(tokenizer);
    return status;
}
