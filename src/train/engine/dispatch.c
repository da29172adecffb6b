/* Running one stage: again if its scales did not suit it, and beside the host's own work. */
#include "train/engine/private.h"

#include <anekit/queue.h>

#include <math.h>

/* Each repeat moves a scale towards a limit, so this is only a backstop. */
#define MAX_REPEATS 200
/* Of the head, for an estimate of its mean. */
#define CENTRE_ROWS 1024

anekit_status ak_stage_write(ak_engine *engine, ak_stage *stage, const char *port,
                             const float *from, float factor, anekit_diags *diags)
{
    anekit_buffer *buffer = anekit_request_buffer(stage->request, port, diags);
    return buffer ? ak_upload(engine, buffer, ANEKIT_FP32, from, factor, diags)
                  : ANEKIT_ERROR_MEMORY;
}

anekit_status ak_stage_read(ak_engine *engine, ak_stage *stage, const char *port, float *to,
                            float factor, anekit_diags *diags)
{
    anekit_buffer *buffer = anekit_request_buffer(stage->request, port, diags);
    return buffer ? ak_download(engine, buffer, to, factor, false, diags) : ANEKIT_ERROR_MEMORY;
}

/* Taking one vector from every row of the head changes neither the loss nor any gradient. Taking
 * their mean brings logits towards 0, where fp16 is finer: GPT-2's are near -100. */
static void find_centre(ak_engine *engine, const ak_parameter *head)
{
    size_t width = engine->width, rows = head->count / width, samples = AK_MIN(rows, CENTRE_ROWS);
    memset(engine->centre, 0, width * sizeof(float));
    for (size_t i = 0; i < samples; i++)
        ak_parameter_read(engine, head, i * rows / samples * width, width, engine->centre, true);
    for (size_t i = 0; i < width; i++)
        engine->centre[i] /= (float)samples;
}

anekit_status ak_slots_refresh(ak_engine *engine, ak_slots *slots, anekit_diags *diags)
{
    const ak_parameter *head = ak_parameter_find(engine, AK_ROLE_HEAD);
    for (size_t i = 0; i < slots->count; i++) {
        ak_slot *slot = &slots->items[i];
        float factor = slot->parameter->feeds_stream ? ak_stream_factor(engine) : 1;
        if (!slot->is_copy || (!slot->is_stale && slot->factor == factor))
            continue;
        anekit_dtype dtype = slot->parameter->dtype;
        const char *data = slot->parameter->data;
        data += slot->port->first * anekit_dtype_bits(dtype) / 8;
        bool is_centred = engine->centre && slot->parameter == head;
        if (is_centred && slot->port->first == 0)
            find_centre(engine, head);
        AK_TRY(is_centred ? ak_upload_centred(engine, slot->weight, dtype, data, diags)
                          : ak_upload(engine, slot->weight, dtype, data, factor, diags));
        slot->factor = factor;
        slot->is_stale = false;
    }
    return ANEKIT_OK;
}

static bool gives_gradients(const ak_engine *engine, const ak_stage *stage)
{
    return stage->graph == &engine->graphs[AK_GRAPH_BACKWARD] || stage == &engine->head;
}

/* Where the device writes the gradient. */
static anekit_buffer *destination(const ak_stage *stage, const ak_slot *slot)
{
    return slot->total && !stage->adds ? slot->total : slot->partial;
}

static anekit_status launch(ak_engine *engine, ak_stage *stage, anekit_diags *diags)
{
    if (engine->is_scaled) {
        ak_scales_factors(&stage->scales, engine->scratch);
        AK_TRY(ak_stage_write(engine, stage, AK_PORT_SCALES, engine->scratch, 1, diags));
    }
    engine->counts.dispatches += anekit_program_dispatch_count(stage->graph->program);
    /* A CPU has no time to spare for the host. */
    if (!engine->chip)
        return anekit_request_run(stage->request, diags);
    AK_TRY(anekit_request_submit(stage->request, NULL, diags));
    stage->is_running = true;
    return ANEKIT_OK;
}

anekit_status ak_stage_wait(ak_stage *stage, anekit_diags *diags)
{
    if (!stage || !stage->is_running)
        return ANEKIT_OK;
    stage->is_running = false;
    return anekit_request_wait(stage->request, ANEKIT_WAIT_FOREVER, diags);
}

anekit_status ak_stage_start(ak_engine *engine, ak_stage *stage, int32_t seed_exponent,
                             anekit_diags *diags)
{
    AK_TRY(ak_slots_refresh(engine, stage->slots, diags));
    for (size_t i = 0; gives_gradients(engine, stage) && i < stage->slots->count; i++) {
        const ak_slot *slot = &stage->slots->items[i];
        if (slot->port->gradient)
            AK_TRY(anekit_request_bind(stage->request, slot->port->gradient,
                                       destination(stage, slot), diags));
    }
    float stream_factor = ak_stream_factor(engine);
    /* A backward stage has its forward stage's. */
    if (engine->is_scaled && stage->graph != &engine->graphs[AK_GRAPH_BACKWARD])
        AK_TRY(ak_stage_write(engine, stage, AK_PORT_STREAM_FACTOR, &stream_factor, 1, diags));
    ak_scales_begin(&stage->scales, seed_exponent);
    return launch(engine, stage, diags);
}

static anekit_status repeat(ak_engine *engine, ak_stage *stage, ak_verdict verdict, int repeats,
                            anekit_diags *diags)
{
    if (verdict == AK_SCALES_HOPELESS || repeats == MAX_REPEATS) {
        ak_report(diags, ANEKIT_SEVERITY_ERROR, "diverged", NULL,
                  "values exceed fp16's range at any scale, so training has diverged or the model "
                  "needs more range than this device has; lower the learning rate, or use cpu");
        if (stage->layer == AK_NO_LAYER)
            ak_diags_add_context(diags, NULL, "in the model's head");
        else
            ak_diags_add_context(diags, NULL, "in layer %lld", (long long)stage->layer);
        return ANEKIT_ERROR_RUN;
    }
    engine->counts.redone++;
    AK_TRY(launch(engine, stage, diags));
    return ak_stage_wait(stage, diags);
}

anekit_status ak_stage_settle(ak_engine *engine, ak_stage *stage, bool *overflows,
                              anekit_diags *diags)
{
    AK_TRY(ak_stage_wait(stage, diags));
    for (int repeats = 0; engine->is_scaled; repeats++) {
        AK_TRY(ak_stage_read(engine, stage, AK_PORT_RANGES, stage->readings, 1, diags));
        ak_verdict verdict = ak_scales_judge(&stage->scales, stage->readings);
        if (overflows)
            *overflows = verdict == AK_SCALES_HOPELESS;
        if (verdict == AK_SCALES_GOOD || (overflows && *overflows))
            break;
        AK_TRY(repeat(engine, stage, verdict, repeats, diags));
    }
    return ANEKIT_OK;
}

static anekit_status judge_outputs(ak_engine *engine, ak_stage *stage, ak_verdict *worst,
                                   anekit_diags *diags)
{
    *worst = AK_SCALES_GOOD;
    for (size_t i = 0; i < stage->slots->count; i++) {
        const ak_slot *slot = &stage->slots->items[i];
        if (!slot->port->gradient || slot->site < 0)
            continue;
        float peak;
        AK_TRY(ak_buffer_peak(engine, slot->partial, &peak, diags));
        ak_verdict verdict =
            ak_scales_judge_output(&stage->scales, stage->readings, (size_t)slot->site, peak);
        *worst = AK_MAX(*worst, verdict);
    }
    return ANEKIT_OK;
}

anekit_status ak_stage_collect(ak_engine *engine, ak_stage *stage, ak_stage *successor,
                               anekit_diags *diags)
{
    for (int repeats = 0;; repeats++) {
        ak_verdict verdict;
        AK_TRY(judge_outputs(engine, stage, &verdict, diags));
        if (verdict == AK_SCALES_GOOD)
            break;
        /* The repeat writes the successor's seed again, with the same values. */
        AK_TRY(ak_stage_wait(successor, diags));
        AK_TRY(repeat(engine, stage, verdict, repeats, diags));
    }
    for (size_t i = 0; i < stage->slots->count; i++) {
        const ak_slot *slot = &stage->slots->items[i];
        if (!slot->port->gradient || destination(stage, slot) == slot->total)
            continue;
        int32_t exponent = slot->site < 0 ? ak_stage_exponent(engine, stage)
                                          : stage->scales.exponents[1 + slot->site];
        float *total = engine->gradients + slot->parameter->offset + slot->port->first;
        float factor = ldexpf(engine->host_factor, -exponent) * (slot->is_copy ? slot->factor : 1);
        AK_TRY(ak_download(engine, slot->partial, total, factor, stage->adds, diags));
    }
    return ANEKIT_OK;
}

void ak_stage_end(const ak_engine *engine, ak_stage *stage)
{
    if (engine->is_scaled)
        ak_scales_end(&stage->scales);
}

float ak_stream_factor(const ak_engine *engine)
{
    return ldexpf(1, engine->exponents[0]);
}

int32_t ak_stage_exponent(const ak_engine *engine, const ak_stage *stage)
{
    return engine->is_scaled ? stage->scales.exponents[0] : 0;
}
