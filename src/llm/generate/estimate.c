/* The cost model's time for a chip's programs, built without weights. */
#include "llm/generate/programs.h"

#include <stdlib.h>

/* Adds the time of a body, or of the head for an index of -1. */
static anekit_status add_time(const ak_llm_plan *plan, int64_t index, int64_t rows, double *ms,
                              anekit_llm_estimate *result, anekit_diags *diags)
{
    anekit_module *module;
    AK_TRY(index < 0 ? ak_llm_build_head(plan, rows, &module, diags)
                     : ak_llm_build_body(plan, index, rows, &module, diags));
    anekit_estimate *estimate;
    anekit_status status =
        anekit_module_estimate(module, plan->chip->info.name, NULL, &estimate, diags);
    if (status == ANEKIT_OK) {
        *ms += estimate->device_ms;
        result->calibrated_on = estimate->calibrated_on;
    }
    anekit_estimate_destroy(estimate);
    anekit_module_destroy(module);
    return status;
}

static anekit_status estimate_plan(ak_llm_plan *plan, anekit_llm_estimate *result,
                                   anekit_diags *diags)
{
    const ak_llm_params *params = &plan->source->params;
    /* Calibration rescales nearly every product, and that takes an op. */
    for (size_t i = 0; i < params->count; i++)
        plan->scales.products[i].sums = 2;
    for (int64_t layer = 0; layer < params->config.layers; layer++)
        plan->scales.values[layer] = 2;
    AK_TRY(ak_llm_plan_bake(plan, diags));
    *result = (anekit_llm_estimate){.chip = &plan->chip->info,
                                    .parameter_count = params->element_count,
                                    .context = plan->source->options.context,
                                    .chunk = (size_t)plan->chunk,
                                    .dispatches_per_token = (size_t)plan->body_count + 1};
    AK_TRY(add_time(plan, -1, 1, &result->head_ms, result, diags));
    result->decode_ms = result->head_ms;
    for (int64_t i = 0; i < plan->body_count; i++) {
        AK_TRY(add_time(plan, i, 1, &result->decode_ms, result, diags));
        AK_TRY(add_time(plan, i, plan->chunk, &result->chunk_ms, result, diags));
    }
    return ANEKIT_OK;
}

anekit_status anekit_llm_estimate_create(const char *folder, const char *chip,
                                         const anekit_llm_options *options,
                                         anekit_llm_estimate **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !chip)
        return ak_fail_argument(diags, "%s is NULL", out ? "the chip" : "out");
    const ak_chip *known;
    AK_TRY(ak_chip_find(chip, &known, diags));
    anekit_llm_estimate *result = calloc(1, sizeof *result);
    if (!result)
        return ak_fail_memory(diags);
    ak_llm_source source;
    ak_llm_plan plan = {0};
    anekit_status status = ak_llm_source_open(&source, folder, options, diags);
    if (status == ANEKIT_OK)
        status = ak_llm_plan_init(&plan, &source, known, diags);
    if (status == ANEKIT_OK)
        status = estimate_plan(&plan, result, diags);
    ak_llm_plan_free(&plan);
    ak_llm_source_close(&source);
    if (status == ANEKIT_OK)
        *out = result;
    else
        free(result);
    return status;
}

void anekit_llm_estimate_destroy(anekit_llm_estimate *estimate)
{
    free(estimate);
}
