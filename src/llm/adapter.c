/* Merging a PEFT LoRA adapter: W += scale * B A. */
#include "base/map.h"
#include "formats/safetensors.h"
#include "llm/keys.h"
#include "llm/weights.h"

#include <inttypes.h>
#include <math.h>

#define PEFT_PREFIX "base_model.model."

typedef struct merger {
    ak_llm_weights *weights;
    const ak_llm_params *params;
    ak_safetensors *set;
    int64_t rank;
    double scale;
    ak_map used; /* names of the adapter's tensors */
    ak_arena arena;
    anekit_diags *diags;
} merger;

static anekit_status read_adapter_config(merger *m, const char *path)
{
    static const char *const unimplemented[] = {"use_dora",          "rank_pattern",
                                                "alpha_pattern",     "layer_replication",
                                                "use_qalora",        "trainable_token_indices",
                                                "target_parameters", "alora_invocation_tokens",
                                                "lora_bias",         NULL};
    json_t *root;
    AK_TRY(ak_json_load_object(path, &root, m->diags));
    ak_keys keys = {root, path, m->diags};
    if (!ak_streq(ak_keys_text(&keys, "peft_type", "LORA"), "LORA"))
        ak_keys_refuse(&keys, "peft_type", "only LORA is");
    ak_keys_refuse_set(&keys, unimplemented);
    /* The others change the base model's weights when the adapter is made. */
    const char *start = ak_json_text(ak_keys_get(&keys, "init_lora_weights"));
    if (start && !ak_streq(start, "gaussian") && !ak_streq(start, "eva") &&
        !ak_streq(start, "orthogonal"))
        ak_keys_refuse(&keys, "init_lora_weights", "convert the adapter to plain LoRA");
    m->rank = ak_keys_size(&keys, "r", AK_KEY_REQUIRED, 1 << 16);
    double rank = (double)m->rank;
    m->scale = ak_keys_positive(&keys, "lora_alpha", AK_KEY_REQUIRED) /
               (ak_keys_flag(&keys, "use_rslora", false) ? sqrt(rank) : rank);
    json_decref(root);
    return keys.status;
}

/* *out is NULL where the adapter has no such tensor. */
static anekit_status find(merger *m, const ak_llm_param *param, const char *suffix,
                          const anekit_type *shape, const ak_stored_tensor **out)
{
    const char *name = ak_arena_format(&m->arena, PEFT_PREFIX "%s.%s", param->module, suffix);
    const ak_stored_tensor *stored = *out = name ? ak_safetensors_find(m->set, name) : NULL;
    if (!name || (stored && !ak_map_put_name(&m->used, stored->name, m)))
        return ak_fail_memory(m->diags);
    if (!stored ||
        ((AK_DTYPE(stored->type.dtype) & AK_FLOATS) && ak_shape_equal(&stored->type, shape)))
        return ANEKIT_OK;
    return ak_fail(m->diags, ANEKIT_ERROR_INVALID, "tensor-shape", AK_IN_FILE(stored->path),
                   "the tensor %s is %s %s, but this model and \"r\": %" PRId64
                   " call for floats of the shape %s",
                   name, stored->dtype_name, ak_shape_text(&stored->type).text, m->rank,
                   ak_shape_text(shape).text);
}

/* `left` is [rows, rank] and `right` [rank, columns]. */
static void add_product(float *restrict sum, const float *left, const float *restrict right,
                        size_t rows, size_t rank, size_t columns)
{
    enum {
        LANES = 8
    }; /* a fixed count, which compilers vectorise */
    for (size_t row = 0; row < rows; row++, sum += columns) {
        for (size_t r = 0; r < rank; r++) {
            float factor = left[row * rank + r];
            const float *from = right + r * columns;
            size_t at = 0;
            for (; at + LANES <= columns; at += LANES)
                for (size_t lane = 0; lane < LANES; lane++)
                    sum[at + lane] += factor * from[at + lane];
            for (; at < columns; at++)
                sum[at] += factor * from[at];
        }
    }
}

static float *read_factor(merger *m, const ak_stored_tensor *stored, bool transposes, double scale)
{
    size_t rows = (size_t)stored->type.dims[0], columns = (size_t)stored->type.dims[1];
    float *values = AK_NEW(&m->arena, float, 2 * rows * columns);
    if (!values)
        return NULL;
    float *plain = values + rows * columns;
    ak_stored_read(stored, 0, rows * columns, ANEKIT_FP32, plain);
    for (size_t i = 0; i < rows * columns; i++)
        values[transposes ? i % columns * rows + i / columns : i] = plain[i] * (float)scale;
    return values;
}

static anekit_status merge_factors(merger *m, const ak_llm_param *param)
{
    const ak_stored_tensor *a, *b;
    AK_TRY(find(m, param, "lora_A.weight", &(anekit_type){0, 2, {m->rank, param->inputs}}, &a));
    AK_TRY(find(m, param, "lora_B.weight", &(anekit_type){0, 2, {param->outputs, m->rank}}, &b));
    if (!a && !b)
        return ANEKIT_OK;
    if (!a || !b)
        return ak_fail(m->diags, ANEKIT_ERROR_INVALID, "tensor-missing",
                       AK_IN_FILE((a ? a : b)->path), "%s has no lora_%c beside its lora_%c",
                       param->module, a ? 'B' : 'A', a ? 'A' : 'B');
    const float *left =
        read_factor(m, param->is_transposed ? a : b, param->is_transposed, m->scale);
    const float *right = read_factor(m, param->is_transposed ? b : a, param->is_transposed, 1);
    if (!left || !right)
        return ak_fail_memory(m->diags);
    ak_llm_tensor *tensor = &m->weights->tensors[param->index];
    ak_storage *sum;
    AK_TRY(ak_storage_alloc(anekit_type_bytes(&param->type), "a merged weight", &sum, m->diags));
    ak_convert(ANEKIT_FP32, sum->data, tensor->type.dtype, tensor->data,
               anekit_type_count(&param->type));
    add_product(sum->data, left, right, (size_t)param->type.dims[0], (size_t)m->rank,
                (size_t)param->type.dims[1]);
    ak_storage_drop_pages(tensor->storage, tensor->data, anekit_type_bytes(&tensor->type));
    ak_storage_release(tensor->storage);
    *tensor = (ak_llm_tensor){param->type, sum->data, sum};
    return ANEKIT_OK;
}

/* What PEFT saves whole: modules_to_save, and trained biases. */
static anekit_status replace(merger *m, const ak_llm_param *param, const char *suffix)
{
    const ak_stored_tensor *stored;
    AK_TRY(find(m, param, suffix, &param->type, &stored));
    if (!stored)
        return ANEKIT_OK;
    ak_llm_tensor fresh = {stored->type};
    AK_TRY(ak_stored_borrow(stored, &fresh.storage, &fresh.data, m->diags));
    ak_storage_release(m->weights->tensors[param->index].storage);
    m->weights->tensors[param->index] = fresh;
    return ANEKIT_OK;
}

static anekit_status merge_all(merger *m, const char *path)
{
    for (size_t i = 0; i < m->params->count; i++) {
        const ak_llm_param *param = &m->params->items[i];
        ak_arena_reset(&m->arena);
        /* A change to one of two tied tables would untie them. */
        if (param->role == AK_ROLE_EMBEDDING && m->params->config.ties_embeddings)
            continue;
        AK_TRY(replace(m, param, param->is_bias ? "bias" : "weight"));
        AK_TRY(replace(m, param, param->is_bias ? "base_layer.bias" : "base_layer.weight"));
        if (param->is_projection || param->role == AK_ROLE_HEAD)
            AK_TRY(merge_factors(m, param));
    }
    for (size_t i = 0; i < ak_safetensors_count(m->set); i++) {
        const ak_stored_tensor *stored = ak_safetensors_at(m->set, i);
        if (!ak_map_get_name(&m->used, stored->name))
            return ak_fail(m->diags, ANEKIT_ERROR_UNSUPPORTED, "adapter-mismatch", AK_IN_FILE(path),
                           "the tensor %s belongs to another model, or adapts an embedding or a "
                           "tied head, which is not implemented",
                           stored->name);
    }
    return m->used.count ? ANEKIT_OK
                         : ak_fail(m->diags, ANEKIT_ERROR_INVALID, "tensor-missing",
                                   AK_IN_FILE(path), "the adapter holds no tensors");
}

static anekit_status merge_folder(merger *m, ak_arena *paths, const char *folder)
{
    const char *config_name = "adapter_config.json";
    const char *config = ak_path_join(paths, folder, config_name);
    /* Training leaves the adapter in a folder of its own, inside the merged model's. */
    const char *inner = ak_path_join(paths, folder, "adapter");
    if (config && inner && ak_path_kind_of(config) == AK_PATH_MISSING &&
        ak_path_kind_of(inner) == AK_PATH_FOLDER) {
        folder = inner;
        config = ak_path_join(paths, folder, config_name);
    }
    const char *tensors = ak_path_join(paths, folder, "adapter_model.safetensors");
    if (!config || !tensors)
        return ak_fail_memory(m->diags);
    AK_TRY(read_adapter_config(m, config));
    AK_TRY(ak_safetensors_open(tensors, &m->set, m->diags));
    const char *version = ak_safetensors_metadata(m->set, AK_ADAPTER_VERSION_KEY);
    if (version && !ak_streq(version, AK_ADAPTER_VERSION))
        return ak_fail(
            m->diags, ANEKIT_ERROR_UNSUPPORTED, "newer-adapter", AK_IN_FILE(tensors),
            "the adapter has format version %.20s, and this anekit reads up to " AK_ADAPTER_VERSION
            "; use a newer one",
            version);
    if (!m->weights->merged_adapter || m->weights->merged_adapter != ak_adapter_checksum(m->set))
        return merge_all(m, tensors);
    ak_report(m->diags, ANEKIT_SEVERITY_WARNING, "adapter-merged", AK_IN_FILE(folder),
              "the model has this adapter merged in already, so it is not applied again");
    return ANEKIT_OK;
}

anekit_status ak_llm_weights_merge(ak_llm_weights *weights, const ak_llm_params *params,
                                   const char *adapter_folder, anekit_diags *diags)
{
    merger m = {weights, params, .diags = diags};
    ak_arena paths = {0};
    anekit_status status = merge_folder(&m, &paths, adapter_folder);
    ak_safetensors_close(m.set);
    ak_map_free(&m.used);
    ak_arena_free(&m.arena);
    ak_arena_free(&paths);
    return status;
}
