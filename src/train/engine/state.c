/* What checkpoints and finished models are written from. */
#include "train/engine/private.h"

#define MAX_SAVED_EXPONENT 1000

static bool add_tensor(ak_engine *engine, ak_engine_tensor tensor)
{
    return tensor.name && AK_PUSH(&engine->arena, engine->state, engine->state_count, tensor);
}

static bool add_moments(ak_engine *engine, const char *prefix, float *values)
{
    bool ok = true;
    for (size_t i = 0; ok && i < engine->parameter_count; i++) {
        const ak_parameter *parameter = &engine->parameters[i];
        if (!parameter->is_trained)
            continue;
        const char *name = ak_arena_format(&engine->arena, "%s%s", prefix, parameter->name);
        anekit_array array = {parameter->type, values + parameter->offset};
        ok = add_tensor(engine, (ak_engine_tensor){name, AK_ENGINE_MOMENT, array});
    }
    return ok;
}

anekit_status ak_state_list(ak_engine *engine, anekit_diags *diags)
{
    bool ok = true;
    for (size_t i = 0; ok && i < engine->parameter_count; i++) {
        const ak_parameter *parameter = &engine->parameters[i];
        if (!parameter->is_trained)
            continue;
        ak_engine_role role = i < engine->model.count ? AK_ENGINE_WEIGHT : AK_ENGINE_ADAPTER;
        anekit_array array = {parameter->type, engine->master + parameter->offset};
        ok = add_tensor(engine, (ak_engine_tensor){parameter->name, role, array,
                                                   engine->gradients + parameter->offset});
    }
    anekit_array updates = {{ANEKIT_INT64, 1, {1}}, &engine->updates};
    anekit_array exponents = {{ANEKIT_INT32, 1, {(int64_t)engine->exponent_count}},
                              engine->saved_exponents};
    ok = ok && add_moments(engine, "adam_m.", engine->m) &&
         add_moments(engine, "adam_v.", engine->v) &&
         add_tensor(engine, (ak_engine_tensor){"adam_updates", AK_ENGINE_OTHER, updates});
    if (ok && engine->is_scaled)
        ok = add_tensor(engine, (ak_engine_tensor){"scale_exponents", AK_ENGINE_SCALES, exponents});
    return ok ? ANEKIT_OK : ak_fail_memory(diags);
}

size_t ak_engine_state_count(const ak_engine *engine)
{
    return engine->state_count;
}

const ak_engine_tensor *ak_engine_state(const ak_engine *engine, size_t index)
{
    return index < engine->state_count ? &engine->state[index] : NULL;
}

anekit_status ak_engine_state_changed(ak_engine *engine, anekit_diags *diags)
{
    if (engine->updates < 0 || engine->updates > INT64_MAX / 2)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checkpoint", NULL,
                       "'adam_updates' is %lld, which is no count of updates",
                       (long long)engine->updates);
    for (size_t i = 0; i < engine->exponent_count; i++)
        if (engine->saved_exponents[i] < -MAX_SAVED_EXPONENT ||
            engine->saved_exponents[i] > MAX_SAVED_EXPONENT)
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checkpoint", NULL,
                           "'scale_exponents' holds %d, which is beyond any scale",
                           (int)engine->saved_exponents[i]);
    ak_engine_rewind(engine);
    ak_stages_mark_stale(engine);
    return ANEKIT_OK;
}

size_t ak_engine_model_count(const ak_engine *engine)
{
    return engine->model.count;
}

const char *ak_engine_model_tensor(const ak_engine *engine, size_t index, anekit_type *type)
{
    if (index >= engine->model.count)
        return NULL;
    if (type)
        *type = engine->parameters[index].type;
    return engine->parameters[index].name;
}

anekit_array ak_engine_model_view(const ak_engine *engine, size_t index)
{
    const ak_parameter *parameter = &engine->parameters[index];
    anekit_array view = {parameter->type, parameter->lora_a ? NULL : (void *)parameter->data};
    view.type.dtype = parameter->dtype;
    return view;
}

typedef struct merging {
    const ak_engine *engine;
    const ak_parameter *matrix;
    bool is_transposed;
    float *to;
} merging;

/* Adds one row of the stored matrix's share of B A. */
static void merge_row(void *context, size_t row, int worker)
{
    (void)worker;
    const merging *job = context;
    const float *a = job->matrix->lora_a->data, *b = job->matrix->lora_b->data;
    size_t rank = job->engine->options.lora_rank, length = (size_t)job->matrix->type.dims[1];
    size_t inputs = (size_t)job->matrix->lora_a->type.dims[1];
    float factor = ak_lora_factor(job->engine), *to = job->to + row * length;
    for (size_t k = 0; k < rank; k++) {
        if (!job->is_transposed) {
            job->engine->kernels->widen(to, ANEKIT_FP32, a + k * inputs, length,
                                        factor * b[row * rank + k], true);
            continue;
        }
        for (size_t i = 0; i < length; i++)
            to[i] += factor * a[k * inputs + row] * b[i * rank + k];
    }
}

anekit_status ak_engine_model_read(ak_engine *engine, size_t index, float *to, anekit_diags *diags)
{
    if (index >= engine->model.count)
        return ak_fail_argument(diags, "the model has no tensor number %zu", index);
    const ak_parameter *parameter = &engine->parameters[index];
    ak_parameter_read(engine, parameter, 0, parameter->count, to, false);
    merging job = {engine, parameter, engine->model.items[index].is_transposed, to};
    if (parameter->lora_a)
        ak_pool_for(engine->pool, (size_t)parameter->type.dims[0], merge_row, &job);
    return ANEKIT_OK;
}
