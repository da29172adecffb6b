/* Opening a model, and keeping its sequence. */
#include "llm/generate/llm.h"

#include "base/clock.h"
#include "runtime/runtime.h"

#include <inttypes.h>
#include <stdlib.h>

static anekit_status open_runners(anekit_llm *llm, anekit_device *device, const char *folder,
                                  anekit_diags *diags)
{
    anekit_device *other = llm->source.options.prefill_device;
    bool is_split = other && other != device;
    llm->decoder = &llm->runners[0];
    llm->prefiller = &llm->runners[is_split];
    if (is_split)
        AK_TRY(ak_runner_open(llm->prefiller, &llm->source, other, AK_DUTY_PREFILL, folder, diags));
    return ak_runner_open(llm->decoder, &llm->source, device,
                          is_split ? AK_DUTY_DECODE : AK_DUTY_DECODE | AK_DUTY_PREFILL, folder,
                          diags);
}

static anekit_status open_model(anekit_llm *llm, anekit_device *device, const char *folder,
                                const anekit_llm_options *options, anekit_diags *diags)
{
    double start = ak_now_ms();
    ak_llm_source *source = &llm->source;
    AK_TRY(ak_llm_source_open(source, folder, options, diags));
    source->threads = device->threads;
    AK_TRY(ak_llm_weights_load(&source->weights, &source->params, folder, diags));
    if (source->options.adapter)
        AK_TRY(ak_llm_weights_merge(&source->weights, &source->params, source->options.adapter,
                                    diags));
    AK_TRY(open_runners(llm, device, folder, diags));

    const ak_llm_config *c = &source->params.config;
    const ak_runner *scorer = llm->prefiller;
    size_t vocabulary = (size_t)c->vocabulary, context = source->options.context;
    size_t rows = scorer->head_count ? scorer->heads[scorer->head_count - 1].rows : 1;
    llm->tokens = AK_NEW(&llm->arena, int32_t, context);
    llm->new_tokens = AK_NEW(&llm->arena, int32_t, context);
    llm->last_row = AK_NEW(&llm->arena, float, (size_t)c->width);
    llm->logits = AK_NEW(&llm->arena, float, rows *vocabulary);
    llm->candidates = AK_NEW(&llm->arena, ak_candidate, vocabulary);
    if (!llm->tokens || !llm->new_tokens || !llm->last_row || !llm->logits || !llm->candidates)
        return ak_fail_memory(diags);
    llm->info = (anekit_llm_info){.architecture = c->model_type,
                                  .parameter_count = source->params.element_count,
                                  .vocabulary = vocabulary,
                                  .layers = (size_t)c->layers,
                                  .width = (size_t)c->width,
                                  .context = context,
                                  .max_context = (size_t)c->max_positions,
                                  .stop_tokens = c->stop_tokens,
                                  .stop_count = c->stop_count,
                                  .program_count =
                                      llm->runners[0].program_count + llm->runners[1].program_count,
                                  .dispatches_per_token = llm->decoder->dispatches_per_token,
                                  .start_token = c->bos_token,
                                  .open_ms = ak_now_ms() - start};
    return ANEKIT_OK;
}

anekit_status anekit_llm_open(anekit_device *device, const char *folder,
                              const anekit_llm_options *options, anekit_llm **out,
                              anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return ak_fail_argument(diags, "%s is NULL", out ? "the device" : "out");
    anekit_llm *llm = calloc(1, sizeof *llm);
    if (!llm)
        return ak_fail_memory(diags);
    anekit_status status = open_model(llm, device, folder, options, diags);
    if (status == ANEKIT_OK)
        *out = llm;
    else
        anekit_llm_destroy(llm);
    return status;
}

void anekit_llm_destroy(anekit_llm *llm)
{
    if (!llm)
        return;
    for (size_t i = 0; i < AK_COUNT(llm->runners); i++)
        ak_runner_close(&llm->runners[i]);
    ak_llm_source_close(&llm->source);
    ak_arena_free(&llm->arena);
    free(llm);
}

const anekit_llm_info *anekit_llm_describe(const anekit_llm *llm)
{
    return llm ? &llm->info : NULL;
}

size_t anekit_llm_length(const anekit_llm *llm)
{
    return llm ? llm->length : 0;
}

void anekit_llm_truncate(anekit_llm *llm, size_t length)
{
    if (!llm || length >= llm->length)
        return;
    llm->length = length;
    llm->has_last_row = false;
    for (size_t i = 0; i < AK_COUNT(llm->runners); i++)
        llm->runners[i].filled = AK_MIN(llm->runners[i].filled, length);
}

anekit_status ak_llm_check_tokens(const anekit_llm *llm, const int32_t *tokens, size_t count,
                                  anekit_diags *diags)
{
    if (!llm || (!tokens && count > 0))
        return ak_fail_argument(diags, llm ? "the tokens are NULL" : "the model is NULL");
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= llm->info.vocabulary)
            return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "bad-token", NULL,
                           "token %zu has the id %" PRId32
                           ", outside the model's vocabulary of %zu",
                           i + 1, tokens[i], llm->info.vocabulary);
    return ANEKIT_OK;
}

anekit_status ak_llm_check_room(const anekit_llm *llm, const char *what, size_t count,
                                anekit_diags *diags)
{
    if (count <= llm->info.context)
        return ANEKIT_OK;
    return ak_fail(
        diags, ANEKIT_ERROR_ARGUMENT, "context-full", NULL,
        "%s has %zu tokens, and the context holds %zu; the model allows a context of up to %zu",
        what, count, llm->info.context, llm->info.max_context);
}

anekit_status ak_llm_fail_not_finite(const anekit_llm *llm, anekit_diags *diags)
{
    bool uses_fp16 =
        llm->decoder->plan.chip || llm->prefiller->plan.chip || llm->source.options.fp16_cache;
    return ak_fail(diags, ANEKIT_ERROR_RUN, "not-finite", NULL,
                   "the logits hold a NaN or an infinity: %sthe weights are damaged",
                   uses_fp16 ? "fp16 has overflowed, or " : "");
}

anekit_status ak_llm_step(anekit_llm *llm, ak_runner *runner, const int32_t *tokens, size_t count,
                          size_t *taken, anekit_diags *diags)
{
    AK_TRY(
        ak_runner_catch_up(runner, runner == llm->decoder ? llm->prefiller : llm->decoder, diags));
    AK_TRY(ak_runner_step(runner, tokens, count, taken, diags));
    size_t width = llm->info.width;
    memmove(llm->tokens + llm->length, tokens, *taken * sizeof *tokens);
    memcpy(llm->last_row, runner->rows + (*taken - 1) * width, width * sizeof(float));
    llm->length += *taken;
    llm->has_last_row = true;
    return ANEKIT_OK;
}

anekit_status ak_llm_prefill(anekit_llm *llm, const int32_t *tokens, size_t count,
                             anekit_diags *diags)
{
    ak_runner *runner = count == 1 ? llm->decoder : llm->prefiller;
    for (size_t done = 0, taken = 0; done < count; done += taken) {
        if (done > 0)
            AK_TRY(ak_llm_progress(&llm->source, "reading the prompt", done, count, diags));
        AK_TRY(ak_llm_step(llm, runner, tokens + done, count - done, &taken, diags));
    }
    return ak_runner_catch_up(llm->decoder, runner, diags);
}

anekit_status anekit_llm_feed(anekit_llm *llm, const int32_t *tokens, size_t count,
                              anekit_diags *diags)
{
    AK_TRY(ak_llm_check_tokens(llm, tokens, count, diags));
    AK_TRY(ak_llm_check_room(llm, "the sequence", llm->length + count, diags));
    return ak_llm_prefill(llm, tokens, count, diags);
}

anekit_status ak_llm_predict(anekit_llm *llm, anekit_diags *diags)
{
    if (!llm->has_last_row) {
        anekit_llm_truncate(llm, llm->length - 1);
        AK_TRY(ak_llm_prefill(llm, llm->tokens + llm->length, 1, diags));
    }
    return ak_runner_head(llm->decoder, llm->last_row, 1, llm->logits, diags);
}

anekit_status anekit_llm_logits(anekit_llm *llm, float *logits, size_t count, anekit_diags *diags)
{
    if (!llm || !logits)
        return ak_fail_argument(diags, llm ? "the logits are NULL" : "the model is NULL");
    if (count != llm->info.vocabulary)
        return ak_fail_argument(diags, "the model has %zu logits, not %zu", llm->info.vocabulary,
                                count);
    if (llm->length == 0)
        return ak_fail_argument(diags, "the sequence is empty; feed it a token first");
    AK_TRY(ak_llm_predict(llm, diags));
    memcpy(logits, llm->logits, count * sizeof *logits);
    return ANEKIT_OK;
}
