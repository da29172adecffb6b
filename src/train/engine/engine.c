/* Checking the options, and creating and destroying an engine. */
#include "runtime/runtime.h"
#include "train/engine/private.h"

#include <math.h>
#include <stdlib.h>

#define MAX_ROWS ((size_t)1 << 24)
#define MAX_LORA_RANK 4096
/* The head takes rows until it has this many logits, but enough of them to repay its weights. */
#define CHUNK_LOGITS ((size_t)1 << 23)
#define LEAST_CHUNK_ROWS 256
/* A sum of this many terms up to 1 is safe in fp16. */
#define FP16_TERMS 32768

static anekit_status choose_dtype(ak_engine *engine, anekit_diags *diags)
{
    anekit_dtype asked = engine->options.precision;
    anekit_dtype usual = engine->chip ? ANEKIT_FP16 : ANEKIT_FP32;
    engine->dtype = asked == ANEKIT_DTYPE_INVALID ? usual : asked;
    if (engine->dtype == usual || (!engine->chip && asked == ANEKIT_BF16))
        return ANEKIT_OK;
    return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "precision", NULL, "%s trains in %s, not in %s",
                   anekit_device_name(engine->options.device),
                   engine->chip ? "fp16" : "fp32 or bf16", anekit_dtype_name(asked));
}

static anekit_status check_options(const ak_engine_options *options, anekit_diags *diags)
{
    if (!options || !options->config || !options->device)
        return ak_fail_argument(diags, "training needs a model's configuration and a device");
    if (options->seq == 0 || options->batch == 0 || options->batch > MAX_ROWS / options->seq)
        return ak_fail_argument(
            diags,
            "a micro-batch is %zu sequences of %zu tokens, but must have from 1 "
            "to %zu tokens in all",
            options->batch, options->seq, MAX_ROWS);
    if (options->config->family == AK_LLM_GPT2 &&
        options->seq > (size_t)options->config->max_positions)
        return ak_fail_argument(diags,
                                "a sequence has %zu tokens, but the model only %lld positions",
                                options->seq, (long long)options->config->max_positions);
    if (options->lora_rank > MAX_LORA_RANK)
        return ak_fail_argument(diags, "the LoRA rank is %zu, but can be at most %d",
                                options->lora_rank, MAX_LORA_RANK);
    if (!isfinite(options->lora_alpha) || options->lora_alpha < 0)
        return ak_fail_argument(diags, "LoRA's alpha is %g, but must be positive",
                                options->lora_alpha);
    return ANEKIT_OK;
}

static void choose_sizes(ak_engine *engine)
{
    const ak_llm_config *config = &engine->model.config;
    engine->rows = engine->options.batch * engine->options.seq;
    engine->width = (size_t)config->width;
    engine->layers = (size_t)config->layers;
    size_t most = AK_MAX(LEAST_CHUNK_ROWS, CHUNK_LOGITS / (size_t)config->vocabulary);
    size_t chunks = (engine->rows + most - 1) / most;
    engine->chunk_rows = (engine->rows + chunks - 1) / chunks;
    engine->sum_factor = 1;
    while (engine->chip && (double)config->vocabulary * engine->sum_factor > FP16_TERMS)
        engine->sum_factor /= 2;
}

anekit_status ak_engine_describe(const ak_engine_options *options, bool is_prediction,
                                 ak_engine **out, anekit_diags *diags)
{
    *out = NULL;
    AK_TRY(check_options(options, diags));
    ak_engine *engine = *out = calloc(1, sizeof *engine);
    if (!engine)
        return ak_fail_memory(diags);
    engine->options = *options;
    engine->is_prediction = is_prediction;
    if (options->peers)
        engine->peers = *options->peers;
    engine->chip = options->device->info.chip;
    engine->is_scaled = engine->chip && !options->no_scaling;
    AK_TRY(choose_dtype(engine, diags));
    AK_TRY(ak_llm_params_init(&engine->model, options->config, diags));
    choose_sizes(engine);
    AK_TRY(ak_parameters_list(engine, diags));
    anekit_status status = ak_graphs_build(engine, diags);
    if (status == ANEKIT_ERROR_UNSUPPORTED)
        ak_diags_add_context(diags, NULL, "with --batch %zu and --seq %zu", options->batch,
                             options->seq);
    return status;
}

static anekit_status allocate(ak_engine *engine, anekit_diags *diags)
{
    static const ak_engine_kernels *const tables[AK_ISA_COUNT] = AK_ISA_TABLES(ak_engine_kernels);
    ak_isa isa;
    AK_TRY(ak_isa_select(&isa, diags));
    engine->kernels = tables[isa];
    engine->pool = ak_pool_create((int)AK_MIN(engine->options.threads, AK_POOL_MAX_THREADS));
    if (!engine->pool)
        return ak_fail_memory(diags);
    AK_TRY(ak_parameters_fill(engine, diags));
    AK_TRY(ak_stages_create(engine, diags));
    return ak_state_list(engine, diags);
}

anekit_status ak_engine_create(const ak_engine_options *options, ak_engine **out,
                               anekit_diags *diags)
{
    anekit_status status = ak_engine_describe(options, false, out, diags);
    if (status == ANEKIT_OK)
        status = allocate(*out, diags);
    if (status != ANEKIT_OK) {
        ak_engine_destroy(*out);
        *out = NULL;
    }
    return status;
}

void ak_engine_destroy(ak_engine *engine)
{
    if (!engine)
        return;
    ak_stages_destroy(engine);
    for (int kind = 0; kind < AK_GRAPH_COUNT; kind++) {
        anekit_program_destroy(engine->graphs[kind].program);
        anekit_module_destroy(engine->graphs[kind].module);
    }
    for (size_t i = 0; i < engine->parameter_count; i++)
        ak_memory_free(engine->parameters[i].owned);
    ak_memory_free(engine->master);
    ak_memory_free(engine->stream);
    ak_pool_destroy(engine->pool);
    ak_llm_params_free(&engine->model);
    ak_arena_free(&engine->arena);
    free(engine);
}

ak_engine_counts ak_engine_counted(const ak_engine *engine)
{
    return engine->counts;
}
