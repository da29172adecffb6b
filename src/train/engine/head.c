/* The loss and its gradient, for a chunk of rows at a time. Only rows whose target counts go in. */
#include "train/engine/private.h"

#include <math.h>

/* The exponent of the largest magnitude in the last layer's seed. */
#define SEED_PEAK 8

typedef struct chunk {
    const int32_t *targets;
    const size_t *rows;
    size_t count;
} chunk;

static anekit_status write_chunk(ak_engine *engine, ak_stage *stage, const chunk *part,
                                 anekit_diags *diags)
{
    const ak_parameter *head = ak_parameter_find(engine, AK_ROLE_HEAD);
    size_t width = engine->width;
    memset(engine->chunk + part->count * width, 0,
           (engine->chunk_rows - part->count) * width * sizeof(float));
    for (size_t i = 0; i < part->count; i++) {
        float *row = engine->chunk + i * width;
        ak_parameter_read(engine, head, (size_t)part->targets[part->rows[i]] * width, width, row,
                          false);
        if (engine->centre)
            engine->kernels->widen(row, ANEKIT_FP32, engine->centre, width, -1, true);
    }
    AK_TRY(ak_stage_write(engine, stage, AK_PORT_TARGETS, engine->chunk, 1, diags));
    for (size_t i = 0; i < part->count; i++)
        memcpy(engine->chunk + i * width, engine->stream + part->rows[i] * width,
               width * sizeof(float));
    return ak_stage_write(engine, stage, AK_PORT_X, engine->chunk, 1, diags);
}

static anekit_status add_losses(ak_engine *engine, ak_stage *stage, const chunk *part,
                                double *loss_sum, anekit_diags *diags)
{
    float *margins = engine->scratch, *sums = margins + engine->chunk_rows;
    AK_TRY(ak_stage_read(engine, stage, AK_PORT_MARGIN, margins, 1, diags));
    AK_TRY(ak_stage_read(engine, stage, AK_PORT_SUM, sums, 1, diags));
    for (size_t i = 0; i < part->count; i++)
        *loss_sum += margins[i] + log(sums[i] / engine->sum_factor);
    return ANEKIT_OK;
}

/* The rows of the stream become their gradients, which still lack the host's factor. */
static anekit_status scatter_gradients(ak_engine *engine, const chunk *part, anekit_diags *diags)
{
    const ak_parameter *head = ak_parameter_find(engine, AK_ROLE_HEAD);
    size_t width = engine->width;
    float unscale = ldexpf(1, -ak_stage_exponent(engine, &engine->head));
    AK_TRY(ak_stage_read(engine, &engine->head, AK_PORT_DX, engine->chunk, unscale, diags));
    for (size_t i = 0; i < part->count; i++)
        memcpy(engine->stream + part->rows[i] * width, engine->chunk + i * width,
               width * sizeof(float));
    if (!head->is_trained)
        return ANEKIT_OK;
    AK_TRY(ak_stage_read(engine, &engine->head, AK_PORT_DTARGETS, engine->chunk, unscale, diags));
    for (size_t i = 0; i < part->count; i++) {
        size_t row = head->offset + (size_t)part->targets[part->rows[i]] * width;
        engine->kernels->widen(engine->gradients + row, ANEKIT_FP32, engine->chunk + i * width,
                               width, engine->host_factor, true);
    }
    return ANEKIT_OK;
}

static anekit_status run_chunk(ak_engine *engine, ak_stage *stage, const chunk *part, float share,
                               double *loss_sum, anekit_diags *diags)
{
    bool trains = stage == &engine->head;
    AK_TRY(write_chunk(engine, stage, part, diags));
    for (size_t i = 0; i < engine->chunk_rows; i++)
        engine->scratch[i] = i < part->count ? share : 0;
    if (trains)
        AK_TRY(ak_stage_write(engine, stage, AK_PORT_SEED, engine->scratch, 1, diags));
    AK_TRY(ak_stage_start(engine, stage, 0, diags));
    AK_TRY(ak_stage_settle(engine, stage, NULL, diags));
    AK_TRY(add_losses(engine, stage, part, loss_sum, diags));
    if (trains) {
        AK_TRY(ak_stage_collect(engine, stage, NULL, diags));
        AK_TRY(scatter_gradients(engine, part, diags));
    }
    ak_stage_end(engine, stage);
    return ANEKIT_OK;
}

static anekit_status write_seed(ak_engine *engine, const int32_t *targets, int32_t *exponent,
                                anekit_diags *diags)
{
    for (size_t i = 0; i < engine->rows; i++)
        if (targets[i] == AK_ENGINE_IGNORE)
            memset(engine->stream + i * engine->width, 0, engine->width * sizeof(float));
    int found = SEED_PEAK;
    if (engine->is_scaled)
        (void)frexpf(
            engine->kernels->peak(ANEKIT_FP32, engine->stream, engine->rows * engine->width),
            &found);
    *exponent = SEED_PEAK - found;
    return ak_stage_write(engine, &engine->stages[engine->layers - 1].backward, AK_PORT_SEED,
                          engine->stream, ldexpf(1, *exponent), diags);
}

anekit_status ak_head_run(ak_engine *engine, const ak_engine_batch *batch, bool trains,
                          double *loss_sum, int32_t *seed_exponent, anekit_diags *diags)
{
    size_t count = 0;
    for (size_t i = 0; i < engine->rows; i++)
        if (batch->targets[i] != AK_ENGINE_IGNORE)
            engine->counted[count++] = i;
    /* With scaling, the device differentiates the sum, and the host divides in fp32. */
    float mean = trains ? (float)(1 / (double)AK_MAX(batch->update_targets, 1)) : 1;
    engine->host_factor = engine->is_scaled ? mean : 1;
    AK_TRY(ak_stage_read(engine, &engine->stages[engine->layers - 1].forward, AK_PORT_Y,
                         engine->stream, 1, diags));
    ak_stage *stage = trains ? &engine->head : &engine->loss;
    AK_TRY(ak_slots_refresh(engine, stage->slots, diags)); /* which moves the centre */
    for (size_t done = 0; done < count; done += engine->chunk_rows) {
        chunk part = {batch->targets, engine->counted + done,
                      AK_MIN(engine->chunk_rows, count - done)};
        stage->adds = engine->has_gradients || done > 0;
        AK_TRY(run_chunk(engine, stage, &part, engine->is_scaled ? 1 : mean, loss_sum, diags));
    }
    return trains ? write_seed(engine, batch->targets, seed_exponent, diags) : ANEKIT_OK;
}
