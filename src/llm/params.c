/* Which parameters each architecture has, and what transformers calls them. */
#include "llm/weights.h"

#include <inttypes.h>

static const struct role_names {
    const char *port, *llama, *gpt2;
} role_names[AK_ROLE_COUNT] = {
    [AK_ROLE_EMBEDDING] = {"embedding", "model.embed_tokens", "transformer.wte"},
    [AK_ROLE_POSITIONS] = {"position_table", NULL, "transformer.wpe"},
    [AK_ROLE_ATTENTION_NORM] = {"attention_norm", "input_layernorm", "ln_1"},
    [AK_ROLE_QKV] = {"qkv", NULL, "attn.c_attn"},
    [AK_ROLE_QUERY] = {"query", "self_attn.q_proj"},
    [AK_ROLE_KEY] = {"key", "self_attn.k_proj"},
    [AK_ROLE_VALUE] = {"value", "self_attn.v_proj"},
    [AK_ROLE_QUERY_NORM] = {"query_norm", "self_attn.q_norm"},
    [AK_ROLE_KEY_NORM] = {"key_norm", "self_attn.k_norm"},
    [AK_ROLE_OUTPUT] = {"output", "self_attn.o_proj", "attn.c_proj"},
    [AK_ROLE_MLP_NORM] = {"mlp_norm", "post_attention_layernorm", "ln_2"},
    [AK_ROLE_GATE] = {"gate", "mlp.gate_proj"},
    [AK_ROLE_UP] = {"up", "mlp.up_proj", "mlp.c_fc"},
    [AK_ROLE_DOWN] = {"down", "mlp.down_proj", "mlp.c_proj"},
    [AK_ROLE_FINAL_NORM] = {"final_norm", "model.norm", "transformer.ln_f"},
    [AK_ROLE_HEAD] = {"head", "lm_head", "lm_head"},
};

/* A vector has no inputs, and a role that the model lacks no outputs. */
typedef struct role_shape {
    int64_t outputs, inputs;
    bool has_bias;
} role_shape;

static role_shape shape_of(const ak_llm_config *c, ak_llm_role role)
{
    int64_t queries = c->heads * c->head_width, keys = c->kv_heads * c->head_width;
    switch (role) {
    case AK_ROLE_EMBEDDING:
        return (role_shape){c->vocabulary, c->width};
    case AK_ROLE_HEAD:
        return (role_shape){c->ties_embeddings ? 0 : c->vocabulary, c->width};
    case AK_ROLE_POSITIONS:
        return (role_shape){c->max_positions, c->width};
    case AK_ROLE_QKV:
        return (role_shape){queries + 2 * keys, c->width, c->has_qkv_bias};
    case AK_ROLE_QUERY:
        return (role_shape){queries, c->width, c->has_qkv_bias};
    case AK_ROLE_KEY:
    case AK_ROLE_VALUE:
        return (role_shape){keys, c->width, c->has_qkv_bias};
    case AK_ROLE_QUERY_NORM:
    case AK_ROLE_KEY_NORM:
        return (role_shape){c->has_qk_norm ? c->head_width : 0};
    case AK_ROLE_OUTPUT:
        return (role_shape){c->width, queries, c->has_output_bias};
    case AK_ROLE_GATE:
    case AK_ROLE_UP:
        return (role_shape){c->ffn_width, c->width, c->has_mlp_bias};
    case AK_ROLE_DOWN:
        return (role_shape){c->width, c->ffn_width, c->has_mlp_bias};
    default:
        return (role_shape){c->width, 0, c->family == AK_LLM_GPT2};
    }
}

static bool append(ak_llm_params *params, ak_llm_param param)
{
    param.name =
        ak_arena_format(&params->arena, "%s.%s", param.module, param.is_bias ? "bias" : "weight");
    param.index = params->count;
    params->items[params->count++] = param;
    params->element_count += (uint64_t)(param.outputs * param.inputs);
    return param.name && param.port;
}

static bool add_role(ak_llm_params *params, int64_t layer, ak_llm_role role)
{
    bool is_gpt2 = params->config.family == AK_LLM_GPT2;
    const char *module = is_gpt2 ? role_names[role].gpt2 : role_names[role].llama;
    role_shape shape = shape_of(&params->config, role);
    if (!module || !shape.outputs)
        return true;
    if (layer != AK_NO_LAYER)
        module = ak_arena_format(&params->arena, "%s.%" PRId64 ".%s",
                                 is_gpt2 ? "transformer.h" : "model.layers", layer, module);
    ak_llm_param vector = {.module = module,
                           .port = role_names[role].port,
                           .role = role,
                           .layer = layer,
                           .type = {ANEKIT_FP32, 1, {shape.outputs}},
                           .outputs = shape.outputs,
                           .inputs = 1};
    ak_llm_param main = vector;
    if (shape.inputs) {
        main.inputs = shape.inputs;
        main.is_projection = layer != AK_NO_LAYER;
        main.is_transposed = main.is_projection && is_gpt2;
        main.type.rank = 2;
        main.type.dims[main.is_transposed] = shape.outputs;
        main.type.dims[!main.is_transposed] = shape.inputs;
    }
    main.bias = shape.has_bias ? &params->items[params->count + 1] : NULL;
    if (!module || !append(params, main))
        return false;
    if (!shape.has_bias)
        return true;
    vector.is_bias = true;
    vector.port = ak_arena_format(&params->arena, "%s_bias", vector.port);
    return append(params, vector);
}

static bool add_roles(ak_llm_params *params, int64_t layer, ak_llm_role first, ak_llm_role last)
{
    bool ok = true;
    for (int role = (int)first; ok && role <= (int)last; role++)
        ok = add_role(params, layer, (ak_llm_role)role);
    return ok;
}

anekit_status ak_llm_params_init(ak_llm_params *params, const ak_llm_config *config,
                                 anekit_diags *diags)
{
    *params = (ak_llm_params){.config = *config};
    size_t most = (size_t)(config->layers + 1) * 2 * AK_ROLE_COUNT;
    params->items = AK_NEW(&params->arena, ak_llm_param, most);
    bool ok = params->items && add_roles(params, AK_NO_LAYER, AK_ROLE_EMBEDDING, AK_ROLE_POSITIONS);
    params->first_in_layers = params->count;
    for (int64_t layer = 0; ok && layer < config->layers; layer++) {
        ok = add_roles(params, layer, AK_ROLE_ATTENTION_NORM, AK_ROLE_DOWN);
        if (layer == 0)
            params->per_layer = params->count - params->first_in_layers;
    }
    ok = ok && add_roles(params, AK_NO_LAYER, AK_ROLE_FINAL_NORM, AK_ROLE_HEAD);
    return ok ? ANEKIT_OK : ak_fail_memory(diags);
}

void ak_llm_params_free(ak_llm_params *params)
{
    ak_arena_free(&params->arena);
    *params = (ak_llm_params){0};
}

const ak_llm_param *ak_llm_param_find(const ak_llm_params *params, int64_t layer, ak_llm_role role)
{
    if (role == AK_ROLE_HEAD && params->config.ties_embeddings)
        role = AK_ROLE_EMBEDDING;
    size_t first = 0;
    if (role >= AK_ROLE_ATTENTION_NORM) {
        int64_t layers_before = role >= AK_ROLE_FINAL_NORM ? params->config.layers : layer;
        first = params->first_in_layers + (size_t)AK_MAX(layers_before, 0) * params->per_layer;
    }
    for (size_t i = first; i < params->count && params->items[i].layer == layer; i++)
        if (params->items[i].role == role)
            return &params->items[i];
    return NULL;
}
