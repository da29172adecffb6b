#include "llm/generate/source.h"

#include "chip/chip.h"

#include <strings.h>

enum {
    DEFAULT_CONTEXT = 2048,
    LOOKUPS_PER_DROP = 8,
    /* Positions are compared as floats on some devices. */
    MOST_CONTEXT = 1 << 24,
};

anekit_status ak_llm_source_open(ak_llm_source *source, const char *folder,
                                 const anekit_llm_options *options, anekit_diags *diags)
{
    /* The chip's limit is only roughly known. */
    *source = (ak_llm_source){.body_bytes = 0.9 * AK_CHIP_MAX_WEIGHT_BYTES};
    if (!folder)
        return ak_fail_argument(diags, "the folder is NULL");
    AK_TRY(ak_options_read(&source->options, sizeof source->options, options, diags));
    const char *width = source->options.weights;
    if (width && strcasecmp(width, "fp16") != 0 && strcasecmp(width, "int8") != 0)
        return ak_fail_argument(diags, "weights can be fp16 or int8, not '%s'", width);
    if (width)
        source->width = strcasecmp(width, "int8") == 0 ? AK_WEIGHTS_INT8 : AK_WEIGHTS_FP16;

    ak_llm_config config;
    AK_TRY(ak_llm_config_load(folder, &config, diags));
    size_t *context = &source->options.context;
    size_t most = (size_t)AK_MIN(config.max_positions, MOST_CONTEXT);
    if (*context > most)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "context-too-long", AK_IN_FILE(folder),
                       "a context of %zu tokens is beyond the model's limit of %zu", *context,
                       most);
    if (*context == 0)
        *context = AK_MIN(most, DEFAULT_CONTEXT);
    return ak_llm_params_init(&source->params, &config, diags);
}

void ak_llm_source_close(ak_llm_source *source)
{
    ak_llm_weights_free(&source->weights);
    ak_llm_params_free(&source->params);
}

anekit_status ak_llm_progress(const ak_llm_source *source, const char *step, size_t done,
                              size_t total, anekit_diags *diags)
{
    const anekit_llm_options *options = &source->options;
    if (options->progress && !options->progress(options->progress_context, step, done, total))
        return ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", NULL, "cancelled while %s",
                       step);
    return ANEKIT_OK;
}

static void add_row(const ak_llm_source *source, const ak_llm_param *table, size_t row, float *to)
{
    const ak_llm_tensor *tensor = &source->weights.tensors[table->index];
    size_t width = (size_t)table->inputs;
    for (size_t i = 0; i < width; i++)
        to[i] += (float)ak_load(tensor->type.dtype, tensor->data, row * width + i);
}

void ak_llm_embed(const ak_llm_source *source, const int32_t *tokens, size_t first, size_t count,
                  float *rows)
{
    const ak_llm_param *table = ak_llm_param_find(&source->params, AK_NO_LAYER, AK_ROLE_EMBEDDING);
    const ak_llm_param *places = ak_llm_param_find(&source->params, AK_NO_LAYER, AK_ROLE_POSITIONS);
    const ak_llm_tensor *tensor = &source->weights.tensors[table->index];
    size_t width = (size_t)table->inputs;
    memset(rows, 0, count * width * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        add_row(source, table, (size_t)tokens[i], rows + i * width);
        if (places)
            add_row(source, places, first + i, rows + i * width);
        /* Each lookup maps the pages around its row, which in time is the whole table. */
        if ((first + i) % LOOKUPS_PER_DROP == 0)
            ak_storage_drop_pages(tensor->storage, tensor->data, anekit_type_bytes(&tensor->type));
    }
}

anekit_status ak_llm_scales_init(ak_llm_scales *scales, const ak_llm_params *params,
                                 ak_arena *arena, anekit_diags *diags)
{
    *scales = (ak_llm_scales){1, AK_NEW(arena, ak_product_scales, params->count),
                              AK_NEW(arena, double, (size_t)params->config.layers)};
    if (!scales->products || !scales->values)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < params->count; i++)
        scales->products[i] = (ak_product_scales){1, 1, 1};
    for (int64_t layer = 0; layer < params->config.layers; layer++)
        scales->values[layer] = 1;
    return ANEKIT_OK;
}
