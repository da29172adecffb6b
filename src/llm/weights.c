#include "llm/weights.h"

#include "base/map.h"
#include "formats/safetensors.h"

#include <stdlib.h>

/* A model that was saved without its head lacks the first part of each name. */
static const char *short_name(const ak_llm_param *param)
{
    return param->role == AK_ROLE_HEAD ? param->name : strchr(param->name, '.') + 1;
}

static const ak_stored_tensor *find(const ak_safetensors *set, const ak_llm_params *params,
                                    const ak_llm_param *param)
{
    const ak_stored_tensor *stored = ak_safetensors_find(set, param->name);
    if (!stored)
        stored = ak_safetensors_find(set, short_name(param));
    /* Of two tied tensors, a file may keep either. */
    if (!stored && param->role == AK_ROLE_EMBEDDING && params->config.ties_embeddings)
        stored = ak_safetensors_find(set, "lm_head.weight");
    return stored;
}

static anekit_status take(ak_llm_tensor *tensor, const ak_stored_tensor *stored,
                          const ak_llm_param *param, anekit_diags *diags)
{
    if (!(AK_DTYPE(stored->type.dtype) & AK_FLOATS))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "tensor-dtype", AK_IN_FILE(stored->path),
                       "the tensor %s is %s, and must be F32, F16 or BF16", stored->name,
                       stored->dtype_name);
    if (!ak_shape_equal(&stored->type, &param->type))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "tensor-shape", AK_IN_FILE(stored->path),
                       "the tensor %s has the shape %s, but config.json calls for %s", stored->name,
                       ak_shape_text(&stored->type).text, ak_shape_text(&param->type).text);
    tensor->type = stored->type;
    return ak_stored_borrow(stored, &tensor->storage, &tensor->data, diags);
}

static bool ends_with(const char *name, const char *ending)
{
    size_t length = strlen(name), ending_length = strlen(ending);
    return length >= ending_length && ak_streq(name + length - ending_length, ending);
}

/* Tables that older files hold, which follow from the configuration. */
static bool is_derived(const char *name)
{
    return ends_with(name, ".inv_freq") || ends_with(name, ".attn.bias") ||
           ends_with(name, ".attn.masked_bias");
}

/* A weight that nothing reads means that config.json describes another model than the file. */
static void warn_of_unused(const ak_safetensors *set, const ak_map *used, anekit_diags *diags)
{
    const ak_stored_tensor *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < ak_safetensors_count(set); i++) {
        const ak_stored_tensor *stored = ak_safetensors_at(set, i);
        if (ak_map_get_name(used, stored->name) || is_derived(stored->name) ||
            ak_streq(stored->name, "lm_head.weight"))
            continue;
        first = first ? first : stored;
        count++;
    }
    if (first)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "tensor-unused", AK_IN_FILE(first->path),
                  "the model that config.json describes has no place for %s (%zu such in all)",
                  first->name, count);
}

uint64_t ak_adapter_checksum(const ak_safetensors *set)
{
    const char *text = ak_safetensors_metadata(set, AK_ADAPTER_CHECKSUM_KEY);
    return text ? strtoull(text, NULL, 16) : 0;
}

anekit_status ak_llm_weights_load(ak_llm_weights *weights, const ak_llm_params *params,
                                  const char *folder, anekit_diags *diags)
{
    *weights = (ak_llm_weights){calloc(params->count, sizeof(ak_llm_tensor))};
    if (!weights->tensors)
        return ak_fail_memory(diags);
    weights->count = params->count;
    ak_safetensors *set;
    AK_TRY(ak_safetensors_open(folder, &set, diags));
    weights->merged_adapter = ak_adapter_checksum(set);
    ak_map used = {0};
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; status == ANEKIT_OK && i < params->count; i++) {
        const ak_llm_param *param = &params->items[i];
        const ak_stored_tensor *stored = find(set, params, param);
        if (!stored)
            status =
                ak_fail(diags, ANEKIT_ERROR_INVALID, "tensor-missing", AK_IN_FILE(folder),
                        "the weights lack the tensor %s, which config.json calls for", param->name);
        else if (!ak_map_put_name(&used, stored->name, weights))
            status = ak_fail_memory(diags);
        else
            status = take(&weights->tensors[i], stored, param, diags);
    }
    if (status == ANEKIT_OK)
        warn_of_unused(set, &used, diags);
    ak_map_free(&used);
    ak_safetensors_close(set);
    return status;
}

void ak_llm_weights_free(ak_llm_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++)
        ak_storage_release(weights->tensors[i].storage);
    free(weights->tensors);
    *weights = (ak_llm_weights){0};
}
