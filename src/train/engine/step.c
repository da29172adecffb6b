/* A micro-batch: the lookup, the layers, the head, and the way back. */
#include "train/engine/private.h"

#include <math.h>

/* Any lower, and ordinary weights and embeddings would be subnormal in fp16. */
#define LEAST_STREAM_EXPONENT (-8)
#define STREAM_STEP 2

static anekit_status check_batch(const ak_engine *engine, const ak_engine_batch *batch,
                                 size_t *counted, anekit_diags *diags)
{
    int64_t vocabulary = engine->model.config.vocabulary;
    *counted = 0;
    for (size_t i = 0; i < engine->rows; i++) {
        int32_t token = batch->tokens[i], target = batch->targets[i];
        bool counts = target != AK_ENGINE_IGNORE, is_known = token >= 0 && token < vocabulary;
        if (!is_known || (counts && (target < 0 || target >= vocabulary)))
            return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "token-range", NULL,
                           "the token id %d is outside the model's vocabulary of %lld",
                           (int)(is_known ? target : token), (long long)vocabulary);
        *counted += counts;
    }
    return ANEKIT_OK;
}

static anekit_status look_up(ak_engine *engine, const int32_t *tokens, anekit_diags *diags)
{
    const ak_parameter *table = ak_parameter_find(engine, AK_ROLE_EMBEDDING);
    const ak_parameter *positions = ak_parameter_find(engine, AK_ROLE_POSITIONS);
    size_t width = engine->width;
    for (size_t i = 0; i < engine->rows; i++) {
        float *row = engine->stream + i * width;
        ak_parameter_read(engine, table, (size_t)tokens[i] * width, width, row, false);
        if (positions)
            ak_parameter_read(engine, positions, i % engine->options.seq * width, width, row, true);
    }
    return ak_stage_write(engine, &engine->stages[0].forward, AK_PORT_X, engine->stream,
                          ak_stream_factor(engine), diags);
}

static anekit_status run_layers(ak_engine *engine, bool *overflows, anekit_diags *diags)
{
    for (size_t i = 0; i < engine->layers && !(overflows && *overflows); i++) {
        ak_stage *stage = &engine->stages[i].forward;
        AK_TRY(ak_stage_start(engine, stage, 0, diags));
        bool is_last = i + 1 == engine->layers;
        AK_TRY(ak_slots_refresh(
            engine, is_last ? &engine->head_slots : &engine->stages[i + 1].slots, diags));
        AK_TRY(ak_stage_settle(engine, stage, overflows, diags));
        ak_stage_end(engine, stage);
    }
    return ANEKIT_OK;
}

/* Only norms read the residual stream, so all of it can be held smaller where it would overflow. */
static anekit_status run_forward(ak_engine *engine, const int32_t *tokens, anekit_diags *diags)
{
    for (;; engine->exponents[0] -= STREAM_STEP) {
        bool overflows = false, can_shrink = engine->exponents[0] > LEAST_STREAM_EXPONENT;
        AK_TRY(look_up(engine, tokens, diags));
        AK_TRY(run_layers(engine, can_shrink ? &overflows : NULL, diags));
        if (!overflows)
            return ANEKIT_OK;
    }
}

/* Where a layer's gradients begin. Those of the tables come before, and the head's after. */
static size_t layer_offset(const ak_engine *engine, size_t layer)
{
    const ak_llm_params *model = &engine->model;
    size_t first = engine->options.lora_rank ? model->count : model->first_in_layers;
    size_t index = first + layer * engine->parameters[first].stride;
    return index < engine->parameter_count ? engine->parameters[index].offset
                                           : engine->trained_count;
}

/* Hands final gradients to the peers, in groups: the head's is number layers + 1, and 0 is the
 * tables'. */
static anekit_status publish(ak_engine *engine, const ak_engine_batch *batch, size_t group,
                             anekit_diags *diags)
{
    size_t begin = group == 0 ? 0 : layer_offset(engine, group - 1);
    size_t end = group > engine->layers ? engine->trained_count : layer_offset(engine, group);
    if (!batch->last || !engine->options.peers || begin == end)
        return ANEKIT_OK;
    engine->is_summing = true;
    return engine->peers.start_sum(engine->peers.context, engine->gradients + begin, end - begin,
                                   diags);
}

static anekit_status scatter_to_tables(ak_engine *engine, const int32_t *tokens, int32_t exponent,
                                       anekit_diags *diags)
{
    const ak_parameter *table = ak_parameter_find(engine, AK_ROLE_EMBEDDING);
    const ak_parameter *positions = ak_parameter_find(engine, AK_ROLE_POSITIONS);
    const ak_llm_config *config = &engine->model.config;
    if (!table->is_trained)
        return ANEKIT_OK;
    if (!engine->has_gradients && !config->ties_embeddings)
        memset(engine->gradients + table->offset, 0, table->count * sizeof(float));
    if (!engine->has_gradients && positions)
        memset(engine->gradients + positions->offset, 0, positions->count * sizeof(float));
    AK_TRY(ak_stage_read(engine, &engine->stages[0].backward, AK_PORT_DX, engine->stream,
                         ldexpf(engine->host_factor * ak_stream_factor(engine), -exponent), diags));
    size_t width = engine->width;
    for (size_t i = 0; i < engine->rows; i++) {
        const float *row = engine->stream + i * width;
        if (!config->has_pad_token || tokens[i] != config->pad_token)
            engine->kernels->widen(engine->gradients + table->offset + (size_t)tokens[i] * width,
                                   ANEKIT_FP32, row, width, 1, true);
        if (positions)
            engine->kernels->widen(engine->gradients + positions->offset +
                                       i % engine->options.seq * width,
                                   ANEKIT_FP32, row, width, 1, true);
    }
    return ANEKIT_OK;
}

static anekit_status start_backward(ak_engine *engine, ak_stage *stage, int32_t exponent,
                                    anekit_diags *diags)
{
    stage->adds = engine->has_gradients;
    return ak_stage_start(engine, stage, exponent, diags);
}

static anekit_status run_backward(ak_engine *engine, const ak_engine_batch *batch, int32_t exponent,
                                  anekit_diags *diags)
{
    AK_TRY(publish(engine, batch, engine->layers + 1, diags));
    AK_TRY(start_backward(engine, &engine->stages[engine->layers - 1].backward, exponent, diags));
    for (size_t i = engine->layers; i-- > 0;) {
        ak_stage *stage = &engine->stages[i].backward;
        ak_stage *successor = i > 0 ? &engine->stages[i - 1].backward : NULL;
        AK_TRY(ak_stage_settle(engine, stage, NULL, diags));
        exponent = ak_stage_exponent(engine, stage);
        if (successor && engine->chip)
            AK_TRY(start_backward(engine, successor, exponent, diags));
        AK_TRY(ak_stage_collect(engine, stage, successor, diags));
        ak_stage_end(engine, stage);
        AK_TRY(publish(engine, batch, i + 1, diags));
        if (successor && !engine->chip)
            AK_TRY(start_backward(engine, successor, exponent, diags));
    }
    AK_TRY(scatter_to_tables(engine, batch->tokens, exponent, diags));
    return publish(engine, batch, 0, diags);
}

/* A micro-batch in which no target counts has no gradient, but the peers still wait for it. */
static anekit_status pass_over(ak_engine *engine, const ak_engine_batch *batch, anekit_diags *diags)
{
    if (!engine->has_gradients)
        memset(engine->gradients, 0, engine->trained_count * sizeof(float));
    for (size_t group = engine->layers + 2; group-- > 0;)
        AK_TRY(publish(engine, batch, group, diags));
    return ANEKIT_OK;
}

static anekit_status run_batch(ak_engine *engine, const ak_engine_batch *batch, bool trains,
                               double *loss_sum, anekit_diags *diags)
{
    size_t counted;
    int32_t exponent = 0;
    *loss_sum = 0;
    AK_TRY(check_batch(engine, batch, &counted, diags));
    if (trains && counted > batch->update_targets)
        return ak_fail_argument(diags, "a micro-batch has %zu targets, but its update only %zu",
                                counted, batch->update_targets);
    if (counted == 0)
        return trains ? pass_over(engine, batch, diags) : ANEKIT_OK;
    AK_TRY(ak_saved_place(engine, trains, diags));
    AK_TRY(run_forward(engine, batch->tokens, diags));
    AK_TRY(ak_head_run(engine, batch, trains, loss_sum, &exponent, diags));
    return trains ? run_backward(engine, batch, exponent, diags) : ANEKIT_OK;
}

void ak_engine_rewind(ak_engine *engine)
{
    for (size_t i = 0; i < engine->layers; i++) {
        (void)ak_stage_wait(&engine->stages[i].forward, NULL);
        (void)ak_stage_wait(&engine->stages[i].backward, NULL);
    }
    memcpy(engine->exponents, engine->saved_exponents, engine->exponent_count * sizeof(int32_t));
    engine->has_gradients = engine->is_summing = false;
}

anekit_status ak_engine_accumulate(ak_engine *engine, const ak_engine_batch *batch,
                                   double *loss_sum, anekit_diags *diags)
{
    if (engine->is_summing)
        return ak_fail_argument(diags, "the update's last micro-batch has been given already");
    anekit_status status = run_batch(engine, batch, true, loss_sum, diags);
    engine->has_gradients = true;
    if (status != ANEKIT_OK)
        ak_engine_rewind(engine);
    return status;
}

anekit_status ak_engine_evaluate(ak_engine *engine, const ak_engine_batch *batch, double *loss_sum,
                                 anekit_diags *diags)
{
    if (engine->has_gradients)
        return ak_fail_argument(diags, "a loss cannot be evaluated in the middle of an update");
    anekit_status status = run_batch(engine, batch, false, loss_sum, diags);
    ak_engine_rewind(engine);
    return status;
}
