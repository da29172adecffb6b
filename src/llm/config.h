/* What a Hugging Face folder's config.json says about a language model. */
#ifndef AK_LLM_CONFIG_H
#define AK_LLM_CONFIG_H

#include "base/diag.h"

#define AK_LLM_MAX_STOP_TOKENS 32

typedef enum ak_llm_family {
    AK_LLM_LLAMA,
    AK_LLM_QWEN2,
    AK_LLM_QWEN3,
    AK_LLM_GPT2,
} ak_llm_family;

typedef enum ak_rope_scaling {
    AK_ROPE_PLAIN,
    AK_ROPE_LINEAR,
    AK_ROPE_LLAMA3,
} ak_rope_scaling;

typedef struct ak_rope {
    ak_rope_scaling scaling;
    double theta, factor;
    double low_freq_factor, high_freq_factor, original_positions; /* Llama 3's */
} ak_rope;

/* Owns nothing, so it may be copied. */
typedef struct ak_llm_config {
    ak_llm_family family;
    const char *model_type; /* "llama", "qwen2", "qwen3" or "gpt2" */
    int64_t vocabulary, width, ffn_width, layers, heads, kv_heads, head_width, max_positions;
    double norm_epsilon;
    double initializer_range;
    bool ties_embeddings;
    bool has_qkv_bias, has_output_bias, has_mlp_bias;
    bool has_qk_norm;
    ak_rope rope; /* all but GPT-2 */

    /* GPT-2's. The others always scale the scores by the head's width, and never by the layer. */
    bool scales_by_width, scales_by_layer;
    bool has_exact_gelu;

    /* In transformers, looking this token up gives its embedding no gradient. Never in GPT-2. */
    bool has_pad_token;
    int32_t pad_token;

    int32_t bos_token; /* -1: none */
    int32_t stop_tokens[AK_LLM_MAX_STOP_TOKENS];
    size_t stop_count;
} ak_llm_config;

/* Reads config.json, and the stop tokens of generation_config.json if that is there. */
anekit_status ak_llm_config_load(const char *folder, ak_llm_config *out, anekit_diags *diags);
/* The text of a config.json. `path` is for messages. */
anekit_status ak_llm_config_parse(const void *text, size_t size_bytes, const char *path,
                                  ak_llm_config *out, anekit_diags *diags);

#endif
