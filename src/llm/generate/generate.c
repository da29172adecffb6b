/* Continuing a prompt, and scoring a text. */
#include "base/clock.h"
#include "base/random.h"
#include "llm/generate/llm.h"

#include <math.h>
#include <stdlib.h>

static bool is_among(int32_t token, const int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tokens[i] == token)
            return true;
    return false;
}

static anekit_status check_options(const anekit_generate_options *options, anekit_diags *diags)
{
    if (!(options->temperature >= 0 && options->temperature <= 1e6))
        return ak_fail_argument(diags, "the temperature is %g, and must be from 0 to 1e6",
                                options->temperature);
    if (!(options->top_p >= 0 && options->top_p <= 1))
        return ak_fail_argument(diags, "top_p is %g, and must be from 0 to 1", options->top_p);
    if (options->stop_count > 0 && !options->stop_tokens)
        return ak_fail_argument(diags, "the stop tokens are NULL");
    return ANEKIT_OK;
}

/* Hands the token over. False, with the reason in the generation, if it is the last. */
static bool deliver(anekit_llm *llm, const anekit_generate_options *options, int32_t token)
{
    anekit_generation *result = &llm->generation;
    llm->new_tokens[result->token_count++] = token;
    if (is_among(token, options->stop_tokens, options->stop_count) ||
        (!options->ignore_model_stops &&
         is_among(token, llm->info.stop_tokens, llm->info.stop_count)))
        result->finish = ANEKIT_FINISH_STOP_TOKEN;
    else if (options->on_token && !options->on_token(options->context, token))
        result->finish = ANEKIT_FINISH_CALLBACK;
    else if (result->token_count == options->max_tokens)
        result->finish = ANEKIT_FINISH_MAX_TOKENS;
    else if (llm->length == llm->info.context)
        result->finish = ANEKIT_FINISH_CONTEXT;
    else
        return true;
    return false;
}

static anekit_status draw(anekit_llm *llm, const anekit_generate_options *options, uint64_t *random,
                          int32_t *token, anekit_diags *diags)
{
    AK_TRY(ak_llm_predict(llm, diags));
    *token = ak_sample(llm->logits, llm->info.vocabulary, options, ak_random_uniform(random),
                       llm->candidates);
    return *token >= 0 ? ANEKIT_OK : ak_llm_fail_not_finite(llm, diags);
}

anekit_status anekit_llm_generate(anekit_llm *llm, const int32_t *prompt, size_t count,
                                  const anekit_generate_options *options,
                                  const anekit_generation **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    anekit_generate_options settings;
    AK_TRY(ak_options_read(&settings, sizeof settings, options, diags));
    AK_TRY(check_options(&settings, diags));
    AK_TRY(ak_llm_check_tokens(llm, prompt, count, diags));
    AK_TRY(ak_llm_check_room(llm, "the prompt", count, diags));
    if (count == 0)
        return ak_fail_argument(diags,
                                "the prompt is empty, and the model needs a token to start from");

    double start = ak_now_ms();
    size_t common = 0;
    while (common < AK_MIN(count, llm->length) && llm->tokens[common] == prompt[common])
        common++;
    anekit_llm_truncate(llm, common);
    if (common == count && !llm->has_last_row)
        anekit_llm_truncate(llm, --common);
    AK_TRY(ak_llm_prefill(llm, prompt + common, count - common, diags));
    uint64_t random = settings.seed;
    int32_t token;
    AK_TRY(draw(llm, &settings, &random, &token, diags));
    anekit_generation *result = &llm->generation;
    *result =
        (anekit_generation){llm->new_tokens, .reused_tokens = common,
                            .prefill_tokens = count - common, .prefill_ms = ak_now_ms() - start};
    while (deliver(llm, &settings, token)) {
        start = ak_now_ms();
        AK_TRY(ak_llm_prefill(llm, &token, 1, diags));
        AK_TRY(draw(llm, &settings, &random, &token, diags));
        result->decode_tokens++;
        result->decode_ms += ak_now_ms() - start;
    }
    if (out)
        *out = result;
    return ANEKIT_OK;
}

/* Scores the rows of the prefiller's latest pass against the tokens that follow them. */
static anekit_status score_rows(anekit_llm *llm, const int32_t *next, size_t count, float *out,
                                anekit_diags *diags)
{
    ak_runner *scorer = llm->prefiller->head_count ? llm->prefiller : llm->decoder;
    size_t most = scorer->heads[scorer->head_count - 1].rows, vocabulary = llm->info.vocabulary;
    for (size_t i = 0; i < count; i++) {
        if (i % most == 0)
            AK_TRY(ak_runner_head(scorer, llm->prefiller->rows + i * llm->info.width,
                                  AK_MIN(most, count - i), llm->logits, diags));
        out[i] =
            (float)ak_log_probability(llm->logits + i % most * vocabulary, vocabulary, next[i]);
        if (isnan(out[i]))
            return ak_llm_fail_not_finite(llm, diags);
    }
    return ANEKIT_OK;
}

/* Predicts `count` tokens, which are those from `before` on of the `total` in the caller's text. */
static anekit_status score(anekit_llm *llm, const int32_t *tokens, size_t count, size_t before,
                           size_t total, float *out, anekit_diags *diags)
{
    anekit_llm_truncate(llm, 0);
    for (size_t done = 0, taken = 0; done < count; done += taken) {
        AK_TRY(ak_llm_progress(&llm->source, "scoring", before + done, total, diags));
        AK_TRY(ak_llm_step(llm, llm->prefiller, tokens + done, count - done, &taken, diags));
        AK_TRY(score_rows(llm, tokens + done + 1, taken, out + done, diags));
    }
    return ANEKIT_OK;
}

anekit_status anekit_llm_score(anekit_llm *llm, const int32_t *tokens, size_t count,
                               float *log_probabilities, anekit_diags *diags)
{
    AK_TRY(ak_llm_check_tokens(llm, tokens, count, diags));
    if (count < 2 || !log_probabilities)
        return ak_fail_argument(diags,
                                "scoring needs two tokens or more, and a place for the result");
    AK_TRY(ak_llm_check_room(llm, "the text, without its last token,", count - 1, diags));
    return score(llm, tokens, count - 1, 0, count - 1, log_probabilities, diags);
}

anekit_status anekit_llm_perplexity(anekit_llm *llm, const int32_t *tokens, size_t count,
                                    size_t window, double *perplexity, anekit_diags *diags)
{
    AK_TRY(ak_llm_check_tokens(llm, tokens, count, diags));
    if (!perplexity || window == 0)
        return ak_fail_argument(diags, perplexity ? "the window is empty" : "the result is NULL");
    AK_TRY(ak_llm_check_room(llm, "a window", window, diags));
    if (count <= window)
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "text-too-short", NULL,
                       "the text has %zu tokens, and a window of %zu needs %zu", count, window,
                       window + 1);
    float *scores = calloc(window, sizeof *scores);
    if (!scores)
        return ak_fail_memory(diags);
    size_t total = (count - 1) / window * window;
    double sum = 0;
    anekit_status status = ANEKIT_OK;
    for (size_t first = 0; status == ANEKIT_OK && first < total; first += window) {
        status = score(llm, tokens + first, window, first, total, scores, diags);
        for (size_t i = 0; i < window; i++)
            sum += scores[i];
    }
    free(scores);
    if (status == ANEKIT_OK)
        *perplexity = exp(-sum / (double)total);
    return status;
}
