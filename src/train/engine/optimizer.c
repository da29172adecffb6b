/* Clipping and AdamW, on the host: one pass for the norm, and one for the update. */
#include "train/engine/private.h"

#include <math.h>

/* As in PyTorch's clip_grad_norm_. */
#define CLIP_EPSILON 1e-6

typedef struct span {
    ak_engine *engine;
    size_t begin, end;
    ak_adam_factors factors;
} span;

static size_t task_count(const span *job)
{
    return (job->end - job->begin + AK_TASK_ELEMENTS - 1) / AK_TASK_ELEMENTS;
}

static void square_task(void *context, size_t task, int worker)
{
    (void)worker;
    const span *job = context;
    size_t at = task * AK_TASK_ELEMENTS;
    job->engine->partial_sums[task] = job->engine->kernels->sum_squares(
        job->engine->gradients + at, AK_MIN(AK_TASK_ELEMENTS, job->end - at));
}

static double gradient_norm(ak_engine *engine)
{
    span job = {engine, 0, engine->trained_count};
    ak_pool_for(engine->pool, task_count(&job), square_task, &job);
    double sum = 0;
    for (size_t i = 0; i < task_count(&job); i++)
        sum += engine->partial_sums[i];
    return sqrt(sum);
}

static void adam_task(void *context, size_t task, int worker)
{
    (void)worker;
    const span *job = context;
    const ak_engine *engine = job->engine;
    size_t at = job->begin + task * AK_TASK_ELEMENTS;
    engine->kernels->adam(&job->factors, engine->master + at, engine->gradients + at,
                          engine->m + at, engine->v + at, AK_MIN(AK_TASK_ELEMENTS, job->end - at));
}

static void apply(ak_engine *engine, const ak_engine_step *step, double norm)
{
    double updates = (double)++engine->updates, rate = step->learning_rate;
    span job = {engine};
    job.factors.gradient = step->clip > 0 ? (float)fmin(1, step->clip / (norm + CLIP_EPSILON)) : 1;
    job.factors.step = (float)(rate / (1 - pow(AK_ADAM_BETA1, updates)));
    job.factors.inverse_root = (float)(1 / sqrt(1 - pow(AK_ADAM_BETA2, updates)));
    for (size_t i = 0; i < engine->parameter_count; i++) {
        const ak_parameter *parameter = &engine->parameters[i];
        if (!parameter->is_trained)
            continue;
        job.begin = parameter->offset;
        job.end = job.begin + parameter->count;
        job.factors.weight = parameter->type.rank > 1 ? (float)(1 - rate * step->weight_decay) : 1;
        ak_pool_for(engine->pool, task_count(&job), adam_task, &job);
    }
    ak_stages_mark_stale(engine);
}

/* Every rank goes on with the lowest of each scale, so that any one's checkpoint is the state. */
static anekit_status meet_peers(ak_engine *engine, anekit_diags *diags)
{
    const ak_engine_peers *peers = &engine->peers;
    if (!engine->is_summing)
        return ak_fail_argument(diags, "no micro-batch of this update was marked as the last");
    AK_TRY(peers->finish_sums(peers->context, diags));
    if (!engine->is_scaled)
        return ANEKIT_OK;
    for (size_t i = 0; i < engine->exponent_count; i++)
        engine->scratch[i] = (float)-engine->exponents[i];
    AK_TRY(peers->maximum(peers->context, engine->scratch, engine->exponent_count, diags));
    for (size_t i = 0; i < engine->exponent_count; i++)
        engine->exponents[i] = (int32_t)-engine->scratch[i];
    return ANEKIT_OK;
}

anekit_status ak_engine_update(ak_engine *engine, const ak_engine_step *step,
                               ak_engine_result *result, anekit_diags *diags)
{
    if (!engine->has_gradients)
        return ak_fail_argument(diags, "an update needs at least one micro-batch");
    anekit_status status = engine->options.peers ? meet_peers(engine, diags) : ANEKIT_OK;
    if (status == ANEKIT_OK) {
        double norm = gradient_norm(engine);
        *result = (ak_engine_result){norm, !isfinite(norm)};
        if (!result->skipped)
            apply(engine, step, norm);
        memcpy(engine->saved_exponents, engine->exponents,
               engine->exponent_count * sizeof(int32_t));
    }
    ak_engine_rewind(engine);
    return status;
}
