#include "llm/config.h"

#include "base/file.h"
#include "llm/keys.h"

#include <anekit/types.h>

#include <inttypes.h>
#include <math.h>
#include <strings.h>

/* Far above any published model, and low enough that no product of sizes overflows. */
enum {
    MOST_TOKENS = 1 << 22,
    MOST_WIDTH = 1 << 18,
    MOST_LAYERS = 1 << 10,
    MOST_HEADS = 1 << 11,
    MOST_HEAD_WIDTH = 1 << 12,
    MOST_POSITIONS = 1 << 30,
};

static const struct family {
    const char *model_type, *with_head, *without_head;
} families[] = {
    [AK_LLM_LLAMA] = {"llama", "LlamaForCausalLM", "LlamaModel"},
    [AK_LLM_QWEN2] = {"qwen2", "Qwen2ForCausalLM", "Qwen2Model"},
    [AK_LLM_QWEN3] = {"qwen3", "Qwen3ForCausalLM", "Qwen3Model"},
    [AK_LLM_GPT2] = {"gpt2", "GPT2LMHeadModel", "GPT2Model"},
};

static void read_family(ak_keys *keys, ak_llm_config *config)
{
    const char *type = ak_keys_text(keys, "model_type", NULL);
    const json_t *classes = ak_keys_get(keys, "architectures");
    const char *class = ak_json_text(json_array_get(classes, 0));
    for (size_t i = 0; i < AK_COUNT(families); i++) {
        const struct family *family = &families[i];
        /* The first Llama conversions wrote "LLaMAForCausalLM". */
        bool is_its_class = class && (strcasecmp(class, family->with_head) == 0 ||
                                      ak_streq(class, family->without_head));
        if (type ? !ak_streq(type, family->model_type) : !is_its_class)
            continue;
        config->family = (ak_llm_family)i;
        config->model_type = family->model_type;
        if (class && !is_its_class)
            ak_keys_refuse(keys, "architectures", "only causal language models are");
        return;
    }
    if (type || class)
        ak_keys_refuse(keys, type ? "model_type" : "architectures",
                       "the architectures are llama, qwen2, qwen3 and gpt2");
    else
        ak_keys_fail(keys, "\"model_type\" is missing, so the architecture is unknown");
}

static void require_full_rotation(ak_keys *keys)
{
    if (ak_keys_positive(keys, "partial_rotary_factor", 1) != 1)
        ak_keys_refuse(keys, "partial_rotary_factor", "only 1 is");
}

static void read_rope_scaling(ak_keys *keys, ak_llm_config *config)
{
    ak_rope *rope = &config->rope;
    const char *key = ak_keys_get(keys, "rope_type") ? "rope_type" : "type";
    const char *type = ak_keys_text(keys, key, NULL);
    require_full_rotation(keys);
    ak_keys_refuse_set(keys, (const char *const[]){"mrope_section", "full_attention", NULL});
    if (!type && ak_keys_get(keys, "factor"))
        ak_keys_fail(keys, "\"rope_type\" is missing beside \"factor\"");
    if (!type || ak_streq(type, "default"))
        return;
    if (!ak_streq(type, "linear") && !ak_streq(type, "llama3"))
        ak_keys_refuse(keys, key, "the kinds are default, linear and llama3");
    rope->scaling = ak_streq(type, "linear") ? AK_ROPE_LINEAR : AK_ROPE_LLAMA3;
    rope->factor = ak_keys_positive(keys, "factor", AK_KEY_REQUIRED);
    if (rope->scaling == AK_ROPE_LINEAR)
        return;
    rope->low_freq_factor = ak_keys_positive(keys, "low_freq_factor", AK_KEY_REQUIRED);
    rope->high_freq_factor = ak_keys_positive(keys, "high_freq_factor", AK_KEY_REQUIRED);
    rope->original_positions =
        ak_keys_positive(keys, "original_max_position_embeddings", AK_KEY_REQUIRED);
    if (rope->high_freq_factor <= rope->low_freq_factor)
        ak_keys_fail(keys, "\"high_freq_factor\" must be above \"low_freq_factor\"");
}

/* transformers 4 has rope_theta and rope_scaling; 5 has both in rope_parameters. */
static void read_rope(ak_keys *keys, ak_llm_config *config)
{
    require_full_rotation(keys);
    bool is_new_layout = ak_keys_get(keys, "rope_parameters");
    /* Llama's files are older than the key, and all of those used 10000. */
    bool has_default = config->family == AK_LLM_LLAMA && !is_new_layout;
    config->rope = (ak_rope){.factor = 1};
    config->rope.theta = ak_keys_positive(keys, "rope_theta", has_default ? 10000 : 0);
    const char *const groups[] = {"rope_scaling", "rope_parameters"};
    for (size_t i = 0; i < AK_COUNT(groups) && keys->status == ANEKIT_OK; i++) {
        ak_keys group = *keys;
        group.object = ak_keys_get(keys, groups[i]);
        if (group.object && !json_is_object(group.object))
            ak_keys_fail(&group, "it is %s, and must be an object", ak_json_kind(group.object));
        config->rope.theta = ak_keys_positive(&group, "rope_theta", config->rope.theta);
        read_rope_scaling(&group, config);
        if (group.status != ANEKIT_OK)
            ak_diags_add_context(keys->diags, NULL, "in \"%s\"", groups[i]);
        keys->status = group.status;
    }
    if (config->rope.theta == 0)
        ak_keys_fail(keys, "\"rope_theta\" is missing");
}

static void refuse_windows(ak_keys *keys, const ak_llm_config *config)
{
    const json_t *kinds = ak_keys_get(keys, "layer_types");
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        const char *kind = ak_json_text(json_array_get(kinds, i));
        if (!kind || !ak_streq(kind, "full_attention"))
            ak_keys_refuse(keys, "layer_types", "only full_attention is, without a sliding_window");
    }
    const json_t *window = json_object_get(keys->object, "sliding_window");
    if (config->family == AK_LLM_LLAMA && json_number_value(window) > 0 &&
        json_number_value(window) < (double)config->max_positions &&
        ak_keys_flag(keys, "use_sliding_window", true))
        ak_keys_refuse(keys, "sliding_window", NULL);
    /* Qwen's window applies from layer max_window_layers on. */
    const json_t *first = ak_keys_get(keys, "max_window_layers");
    if (!kinds && ak_keys_flag(keys, "use_sliding_window", false) && !json_is_null(window) &&
        json_number_value(first) < (double)config->layers)
        ak_keys_refuse(keys, "use_sliding_window", NULL);
}

static void read_llama(ak_keys *keys, ak_llm_config *config)
{
    bool is_llama = config->family == AK_LLM_LLAMA, is_qwen3 = config->family == AK_LLM_QWEN3;
    config->width = ak_keys_size(keys, "hidden_size", AK_KEY_REQUIRED, MOST_WIDTH);
    config->ffn_width = ak_keys_size(keys, "intermediate_size", AK_KEY_REQUIRED, MOST_WIDTH);
    config->layers = ak_keys_size(keys, "num_hidden_layers", AK_KEY_REQUIRED, MOST_LAYERS);
    config->heads = ak_keys_size(keys, "num_attention_heads", AK_KEY_REQUIRED, MOST_HEADS);
    bool means_all = is_llama || json_object_get(keys->object, "num_key_value_heads");
    config->kv_heads = ak_keys_size(keys, "num_key_value_heads",
                                    means_all ? config->heads : AK_KEY_REQUIRED, MOST_HEADS);
    config->head_width =
        ak_keys_size(keys, "head_dim", is_qwen3 ? AK_KEY_REQUIRED : config->width / config->heads,
                     MOST_HEAD_WIDTH);
    config->max_positions =
        ak_keys_size(keys, "max_position_embeddings", is_llama ? 2048 : 32768, MOST_POSITIONS);
    config->norm_epsilon = ak_keys_positive(keys, "rms_norm_eps", 1e-6);
    config->ties_embeddings = ak_keys_flag(keys, "tie_word_embeddings", false);
    config->has_output_bias = (is_llama || is_qwen3) && ak_keys_flag(keys, "attention_bias", false);
    config->has_qkv_bias = config->has_output_bias || config->family == AK_LLM_QWEN2;
    config->has_mlp_bias = is_llama && ak_keys_flag(keys, "mlp_bias", false);
    config->has_qk_norm = is_qwen3;
    config->scales_by_width = true;

    const char *activation = ak_keys_text(keys, "hidden_act", "silu");
    if (!ak_streq(activation, "silu") && !ak_streq(activation, "swish"))
        ak_keys_refuse(keys, "hidden_act", "only silu is");
    if (config->heads % config->kv_heads)
        ak_keys_fail(keys,
                     "\"num_attention_heads\" (%" PRId64
                     ") is not a multiple of \"num_key_value_heads\" (%" PRId64 ")",
                     config->heads, config->kv_heads);
    if (config->head_width == 0 || config->head_width % 2 || config->head_width > MOST_HEAD_WIDTH)
        ak_keys_fail(keys,
                     "a head is %" PRId64 " wide (\"head_dim\", or \"hidden_size\" over "
                     "\"num_attention_heads\"), and RoPE needs an even width from 2 to %d",
                     config->head_width, MOST_HEAD_WIDTH);
    read_rope(keys, config);
    refuse_windows(keys, config);
}

/* transformers takes the other families' names for GPT-2's sizes too. */
static int64_t gpt2_size(ak_keys *keys, const char *key, const char *alias, int64_t most)
{
    return ak_keys_size(keys, ak_keys_get(keys, alias) ? alias : key, AK_KEY_REQUIRED, most);
}

static void read_gpt2(ak_keys *keys, ak_llm_config *config)
{
    config->width = gpt2_size(keys, "n_embd", "hidden_size", MOST_WIDTH);
    config->layers = gpt2_size(keys, "n_layer", "num_hidden_layers", MOST_LAYERS);
    config->heads = config->kv_heads = gpt2_size(keys, "n_head", "num_attention_heads", MOST_HEADS);
    config->max_positions = gpt2_size(keys, "n_positions", "max_position_embeddings", MOST_TOKENS);
    config->ffn_width = ak_keys_size(keys, "n_inner", 4 * config->width, MOST_WIDTH);
    config->head_width = config->width / config->heads;
    config->norm_epsilon = ak_keys_positive(keys, "layer_norm_epsilon", 1e-5);
    config->ties_embeddings = ak_keys_flag(keys, "tie_word_embeddings", true);
    config->has_qkv_bias = config->has_output_bias = config->has_mlp_bias = true;
    config->scales_by_width = ak_keys_flag(keys, "scale_attn_weights", true);
    config->scales_by_layer = ak_keys_flag(keys, "scale_attn_by_inverse_layer_idx", false);

    const char *activation = ak_keys_text(keys, "activation_function", "gelu_new");
    config->has_exact_gelu = ak_streq(activation, "gelu");
    if (!config->has_exact_gelu && !ak_streq(activation, "gelu_new") &&
        !ak_streq(activation, "gelu_fast") && !ak_streq(activation, "gelu_pytorch_tanh"))
        ak_keys_refuse(keys, "activation_function", "only gelu and its tanh forms are");
    if (config->width % config->heads)
        ak_keys_fail(keys, "\"n_embd\" (%" PRId64 ") is not a multiple of \"n_head\" (%" PRId64 ")",
                     config->width, config->heads);
}

/* An id beyond the vocabulary is never produced, and small models often inherit one. */
static bool read_token(ak_keys *keys, const char *key, const json_t *value,
                       const ak_llm_config *config, int32_t *out)
{
    double id = json_number_value(value);
    if (!json_is_number(value) || id != floor(id))
        ak_keys_fail(keys, "\"%s\" holds %s, and must hold token ids", key, ak_json_kind(value));
    *out = id >= 0 && id < (double)config->vocabulary ? (int32_t)id : -1;
    return *out >= 0;
}

static void add_stop_tokens(ak_keys *keys, ak_llm_config *config)
{
    const char *key = "eos_token_id";
    const json_t *ids = ak_keys_get(keys, key);
    size_t count = json_is_array(ids) ? json_array_size(ids) : ids != NULL;
    for (size_t i = 0; i < count; i++) {
        int32_t id;
        bool is_new =
            read_token(keys, key, json_is_array(ids) ? json_array_get(ids, i) : ids, config, &id);
        for (size_t j = 0; j < config->stop_count; j++)
            is_new &= config->stop_tokens[j] != id;
        if (is_new && config->stop_count == AK_LLM_MAX_STOP_TOKENS)
            ak_keys_fail(keys, "\"%s\" lists more than %d tokens", key, AK_LLM_MAX_STOP_TOKENS);
        else if (is_new)
            config->stop_tokens[config->stop_count++] = id;
    }
}

static void check_sizes(ak_keys *keys, const ak_llm_config *config)
{
    int64_t rows = AK_MAX(AK_MAX(config->vocabulary, config->ffn_width),
                          3 * config->heads * config->head_width);
    if (config->family == AK_LLM_GPT2)
        rows = AK_MAX(rows, config->max_positions);
    if ((uint64_t)(rows * config->width) > ANEKIT_MAX_TENSOR_BYTES / sizeof(float))
        ak_keys_fail(keys, "its sizes make a matrix of %" PRId64 " by %" PRId64 ", beyond 64 GB",
                     rows, config->width);
}

static anekit_status read_config(const json_t *root, const char *path, ak_llm_config *config,
                                 anekit_diags *diags)
{
    static const char *const unimplemented[] = {"quantization_config",
                                                "quantization",
                                                "add_cross_attention",
                                                "is_encoder_decoder",
                                                "pruned_heads",
                                                "rope_interleaved",
                                                "attn_logit_softcapping",
                                                "final_logit_softcapping",
                                                "clip_qkv",
                                                "num_local_experts",
                                                "num_experts",
                                                "no_rope_layers",
                                                "alibi",
                                                "attention_chunk_size",
                                                "use_bidirectional_attention",
                                                NULL};
    ak_keys keys = {root, path, diags};
    *config = (ak_llm_config){.bos_token = -1};
    if (!json_is_object(root))
        ak_keys_fail(&keys, "it holds %s, and must hold an object", ak_json_kind(root));
    read_family(&keys, config);
    AK_TRY(keys.status);
    ak_keys_refuse_set(&keys, unimplemented);
    if (!ak_keys_flag(&keys, "is_causal", true))
        ak_keys_refuse(&keys, "is_causal", NULL);
    config->vocabulary = ak_keys_size(&keys, "vocab_size", AK_KEY_REQUIRED, MOST_TOKENS);
    config->initializer_range = ak_keys_positive(&keys, "initializer_range", 0.02);
    if (config->family == AK_LLM_GPT2)
        read_gpt2(&keys, config);
    else
        read_llama(&keys, config);
    check_sizes(&keys, config);
    const json_t *bos = ak_keys_get(&keys, "bos_token_id");
    if (bos)
        read_token(&keys, "bos_token_id", bos, config, &config->bos_token);
    const json_t *pad = ak_keys_get(&keys, "pad_token_id");
    config->has_pad_token = config->family != AK_LLM_GPT2 && json_is_integer(pad) &&
                            read_token(&keys, "pad_token_id", pad, config, &config->pad_token);
    add_stop_tokens(&keys, config);
    return keys.status;
}

anekit_status ak_llm_config_parse(const void *text, size_t size_bytes, const char *path,
                                  ak_llm_config *out, anekit_diags *diags)
{
    json_t *root;
    AK_TRY(ak_json_parse(text, size_bytes, path, 1, &root, diags));
    anekit_status status = read_config(root, path, out, diags);
    json_decref(root);
    return status;
}

static anekit_status load_files(const char *path, const char *generation_path, ak_llm_config *out,
                                anekit_diags *diags)
{
    json_t *root;
    AK_TRY(ak_json_load(path, &root, diags));
    anekit_status status = read_config(root, path, out, diags);
    json_decref(root);
    if (status != ANEKIT_OK || ak_path_kind_of(generation_path) == AK_PATH_MISSING)
        return status;
    AK_TRY(ak_json_load_object(generation_path, &root, diags));
    ak_keys keys = {root, generation_path, diags};
    add_stop_tokens(&keys, out);
    json_decref(root);
    return keys.status;
}

anekit_status ak_llm_config_load(const char *folder, ak_llm_config *out, anekit_diags *diags)
{
    ak_arena arena = {0};
    const char *path = ak_path_join(&arena, folder, "config.json");
    const char *generation_path = ak_path_join(&arena, folder, "generation_config.json");
    anekit_status status = path && generation_path ? load_files(path, generation_path, out, diags)
                                                   : ak_fail_memory(diags);
    ak_arena_free(&arena);
    return status;
}
