/* The tensors that training reads and changes: the model's, and LoRA's beside them. */
#include "base/pages.h"
#include "base/random.h"
#include "train/engine/private.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define PADDING (AK_MEMORY_ALIGNMENT / sizeof(float))
#define FULL_TURN 6.283185307179586

/* PEFT's rule: the name is the end of the module's, from a dot on. */
static bool names_module(const char *name, size_t length, const char *module)
{
    size_t whole = strlen(module);
    return length < whole && module[whole - length - 1] == '.' &&
           strncasecmp(module + whole - length, name, length) == 0;
}

static const char *last_parts(const char *module, int parts)
{
    const char *at = module + strlen(module);
    for (; at > module; at--)
        if (at[-1] == '.' && --parts == 0)
            break;
    return at;
}

static anekit_status choose_target(ak_engine *engine, const char *name, size_t length, bool *chosen,
                                   anekit_diags *diags)
{
    const ak_llm_params *model = &engine->model;
    const ak_llm_param *first = &model->items[model->first_in_layers];
    bool is_all = length == strlen("all-linear") && strncasecmp(name, "all-linear", length) == 0;
    bool found = false;
    const char *known = "";
    for (size_t i = 0; known && i < model->per_layer; i++) {
        if (!first[i].is_projection || first[i].is_bias)
            continue;
        const char *within_layer = last_parts(first[i].module, 2);
        if (is_all ||
            (length <= strlen(within_layer) && names_module(name, length, first[i].module)))
            found = chosen[i] = true;
        known = ak_arena_format(&engine->arena, "%s%s%s", known, *known ? ", " : "", within_layer);
    }
    if (!known)
        return ak_fail_memory(diags);
    if (!found)
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "lora-target", NULL,
                       "the LoRA target '%.*s' is none of this model's projections: %s",
                       (int)AK_MIN(length, 80), name, known);
    return ANEKIT_OK;
}

/* `chosen` goes by a parameter's place in its layer. */
static anekit_status choose_targets(ak_engine *engine, bool *chosen, anekit_diags *diags)
{
    const char *list = engine->options.lora_targets ? engine->options.lora_targets : "all-linear";
    size_t names = 0;
    for (const char *at = list + strspn(list, ", \t"); *at; at += strspn(at, ", \t"), names++) {
        size_t length = strcspn(at, ", \t");
        AK_TRY(choose_target(engine, at, length, chosen, diags));
        at += length;
    }
    if (names == 0)
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "lora-target", NULL,
                       "the list of LoRA targets is empty");
    return ANEKIT_OK;
}

/* GPT-2 has two modules named c_proj, so one of them alone needs its longer name. */
static bool list_targets(ak_engine *engine, const bool *chosen)
{
    const ak_llm_param *first = &engine->model.items[engine->model.first_in_layers];
    for (size_t i = 0; i < engine->model.per_layer; i++) {
        const char *name = last_parts(first[i].module, 1);
        bool is_new = chosen[i], is_ambiguous = false;
        for (size_t j = 0; j < engine->model.per_layer; j++) {
            if (first[j].is_bias || !ak_streq(last_parts(first[j].module, 1), name))
                continue;
            is_ambiguous |= !chosen[j];
            is_new &= !(chosen[j] && j < i);
        }
        name = is_ambiguous ? last_parts(first[i].module, 2) : name;
        if (is_new &&
            !AK_PUSH(&engine->arena, engine->lora_targets, engine->lora_target_count, name))
            return false;
    }
    return true;
}

static bool feeds_stream(const ak_llm_param *param)
{
    return param->role == AK_ROLE_OUTPUT || param->role == AK_ROLE_DOWN;
}

static ak_parameter *add_adapter(ak_engine *engine, const ak_llm_param *matrix, char letter,
                                 size_t stride)
{
    int64_t rank = (int64_t)engine->options.lora_rank;
    ak_parameter *adapter = &engine->parameters[engine->parameter_count++];
    *adapter = (ak_parameter){
        ak_arena_format(&engine->arena, "base_model.model.%s.lora_%c.weight", matrix->module,
                        letter),
        ak_arena_format(&engine->arena, "%s_lora_%c", matrix->port, tolower(letter)),
        {ANEKIT_FP32,
         2,
         {letter == 'A' ? rank : matrix->outputs, letter == 'A' ? matrix->inputs : rank}},
        .stride = stride,
        .feeds_stream = letter == 'B' && feeds_stream(matrix),
        .is_trained = true,
        .dtype = ANEKIT_FP32};
    adapter->count = anekit_type_count(&adapter->type);
    return adapter->name && adapter->port ? adapter : NULL;
}

static anekit_status list_adapters(ak_engine *engine, anekit_diags *diags)
{
    const ak_llm_params *model = &engine->model;
    bool *chosen = AK_NEW(&engine->arena, bool, model->per_layer);
    if (!chosen)
        return ak_fail_memory(diags);
    AK_TRY(choose_targets(engine, chosen, diags));
    size_t stride = 0;
    for (size_t i = 0; i < model->per_layer; i++)
        stride += chosen[i] ? 2 : 0;
    for (size_t i = 0; i < engine->layers * model->per_layer; i++) {
        size_t index = model->first_in_layers + i;
        ak_parameter *matrix = &engine->parameters[index];
        if (!chosen[i % model->per_layer])
            continue;
        matrix->lora_a = add_adapter(engine, &model->items[index], 'A', stride);
        matrix->lora_b = add_adapter(engine, &model->items[index], 'B', stride);
        if (!matrix->lora_a || !matrix->lora_b)
            return ak_fail_memory(diags);
    }
    return list_targets(engine, chosen) ? ANEKIT_OK : ak_fail_memory(diags);
}

anekit_status ak_parameters_list(ak_engine *engine, anekit_diags *diags)
{
    const ak_llm_params *model = &engine->model;
    const ak_llm_weights *weights = engine->options.weights;
    bool is_whole = engine->options.lora_rank == 0;
    if (weights && weights->count != model->count)
        return ak_fail_argument(diags, "there are %zu weights, but the model has %zu",
                                weights->count, model->count);
    engine->parameters = AK_NEW(&engine->arena, ak_parameter, 3 * model->count);
    if (!engine->parameters)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < model->count; i++) {
        const ak_llm_param *param = &model->items[i];
        engine->parameters[engine->parameter_count++] = (ak_parameter){
            param->name,
            param->port,
            param->type,
            anekit_type_count(&param->type),
            param->layer == AK_NO_LAYER ? 0 : model->per_layer,
            .feeds_stream = feeds_stream(param),
            .is_trained = is_whole,
            .dtype = weights && !is_whole ? weights->tensors[i].type.dtype : ANEKIT_FP32};
    }
    if (!is_whole)
        AK_TRY(list_adapters(engine, diags));
    for (size_t i = 0; i < engine->parameter_count; i++) {
        ak_parameter *parameter = &engine->parameters[i];
        parameter->offset = engine->trained_count;
        engine->trained_count += parameter->is_trained ? ak_align_up(parameter->count, PADDING) : 0;
    }
    return ANEKIT_OK;
}

typedef struct drawing {
    float *values;
    size_t count;
    uint64_t seed;
    float spread;
    bool is_uniform;
} drawing;

static uint64_t derive_seed(uint64_t seed, uint64_t index)
{
    uint64_t state = ak_random_next(&seed) + index;
    return ak_random_next(&state);
}

static void draw_task(void *context, size_t task, int worker)
{
    (void)worker;
    const drawing *job = context;
    uint64_t state = derive_seed(job->seed, task);
    size_t end = AK_MIN(job->count, (task + 1) * AK_TASK_ELEMENTS);
    for (size_t i = task * AK_TASK_ELEMENTS; i < end; i += 2) {
        double u = ak_random_uniform(&state), v = ak_random_uniform(&state);
        float pair[2] = {(float)(2 * u - 1), (float)(2 * v - 1)};
        if (!job->is_uniform) { /* Box and Muller's method */
            float radius = sqrtf(-2 * logf((float)(1 - u))), angle = (float)(FULL_TURN * v);
            pair[0] = radius * cosf(angle);
            pair[1] = radius * sinf(angle);
        }
        for (size_t j = 0; j < 2 && i + j < end; j++)
            job->values[i + j] = job->spread * pair[j];
    }
}

static void draw(const ak_engine *engine, const ak_parameter *parameter, float *values,
                 double spread, bool is_uniform)
{
    uint64_t seed = derive_seed(engine->options.seed, (uint64_t)(parameter - engine->parameters));
    drawing job = {values, parameter->count, seed, (float)spread, is_uniform};
    ak_pool_for(engine->pool, (job.count + AK_TASK_ELEMENTS - 1) / AK_TASK_ELEMENTS, draw_task,
                &job);
}

/* As transformers does it. `values` are zeros. */
static void initialise(const ak_engine *engine, const ak_llm_param *param, float *values)
{
    const ak_llm_config *config = &engine->model.config;
    const ak_parameter *parameter = &engine->parameters[param->index];
    double spread = config->initializer_range;
    if (config->family == AK_LLM_GPT2 && feeds_stream(param))
        spread /= sqrt(2.0 * (double)config->layers);
    if (param->type.rank > 1)
        draw(engine, parameter, values, spread, false);
    else if (!param->is_bias)
        for (size_t i = 0; i < parameter->count; i++)
            values[i] = 1;
}

static anekit_status fill_from_model(ak_engine *engine, size_t index, anekit_diags *diags)
{
    ak_parameter *parameter = &engine->parameters[index];
    const ak_llm_weights *weights = engine->options.weights;
    const ak_llm_tensor *given = weights ? &weights->tensors[index] : NULL;
    if (given && !parameter->is_trained) {
        parameter->data = given->data;
        return ANEKIT_OK;
    }
    if (!parameter->is_trained)
        AK_TRY(ak_memory_alloc(parameter->count * sizeof(float), parameter->name, &parameter->owned,
                               diags));
    float *values = parameter->is_trained ? engine->master + parameter->offset : parameter->owned;
    parameter->data = values;
    if (given) {
        engine->kernels->widen(values, given->type.dtype, given->data, parameter->count, 1, false);
        if (given->storage)
            ak_storage_drop_pages(given->storage, given->data, anekit_type_bytes(&given->type));
    } else {
        initialise(engine, &engine->model.items[index], values);
    }
    return ANEKIT_OK;
}

anekit_status ak_parameters_fill(ak_engine *engine, anekit_diags *diags)
{
    size_t count = engine->trained_count;
    AK_TRY(ak_memory_alloc(4 * count * sizeof(float),
                           "training these weights, with their gradients and moments,",
                           (void **)&engine->master, diags));
    ak_prefer_huge_pages(engine->master, 4 * count * sizeof(float));
    engine->gradients = engine->master + count;
    engine->m = engine->gradients + count;
    engine->v = engine->m + count;
    for (size_t i = 0; i < engine->model.count; i++) {
        AK_TRY(fill_from_model(engine, i, diags));
        ak_parameter *a = engine->parameters[i].lora_a, *b = engine->parameters[i].lora_b;
        if (!a)
            continue;
        a->data = engine->master + a->offset;
        b->data = engine->master + b->offset;
        /* As PEFT does it: B is 0, so training starts from the model itself. */
        draw(engine, a, engine->master + a->offset, 1 / sqrt((double)a->type.dims[1]), true);
    }
    return ANEKIT_OK;
}

float ak_lora_factor(const ak_engine *engine)
{
    const ak_engine_options *options = &engine->options;
    return options->lora_alpha > 0 ? options->lora_alpha / (float)options->lora_rank : 2;
}

const ak_parameter *ak_parameter_find(const ak_engine *engine, ak_llm_role role)
{
    const ak_llm_param *param = ak_llm_param_find(&engine->model, AK_NO_LAYER, role);
    return param ? &engine->parameters[param->index] : NULL;
}

void ak_parameter_read(const ak_engine *engine, const ak_parameter *parameter, size_t first,
                       size_t count, float *to, bool adds)
{
    const char *from = parameter->data;
    from += first * anekit_dtype_bits(parameter->dtype) / 8;
    engine->kernels->widen(to, parameter->dtype, from, count, 1, adds);
}

const char *ak_engine_lora_target(const ak_engine *engine, size_t index)
{
    return index < engine->lora_target_count ? engine->lora_targets[index] : NULL;
}
