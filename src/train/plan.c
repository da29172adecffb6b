/* What a run would need. */
#include "base/clock.h"
#include "train/trainer.h"

#include <math.h>
#include <stdlib.h>

#define SUGGESTED_RANK 8
#define PROBE_VOCABULARY 2048
#define PROBE_TOKENS 512
#define PROBE_ROUNDS 3

typedef struct whole_plan {
    anekit_train_plan plan;
    anekit_train_info run;
} whole_plan;

/* 0 where the run saves memory in both ways already. */
static uint64_t frugal_memory_bytes(ak_engine_options options)
{
    if (options.lora_rank && options.recompute)
        return 0;
    options.recompute = true;
    options.lora_rank = options.lora_rank ? options.lora_rank : SUGGESTED_RANK;
    ak_engine_plan plan;
    return ak_engine_predict(&options, &plan, NULL) == ANEKIT_OK ? plan.memory_bytes : 0;
}

anekit_status ak_plan_check_fit(const anekit_trainer *trainer, anekit_diags *diags)
{
    ak_engine_options options = ak_trainer_engine_options(trainer);
    ak_engine_plan plan;
    AK_TRY(ak_engine_predict(&options, &plan, diags));
    uint64_t available = ak_memory_available();
    if (plan.memory_bytes <= available)
        return ANEKIT_OK;
    uint64_t frugal = frugal_memory_bytes(options);
    char advice[128] = "";
    if (frugal && frugal < plan.memory_bytes)
        (void)snprintf(
            advice, sizeof advice,
            "with LoRA and recomputation (--lora %zu --recompute) it needs %.2f GB, and ",
            options.lora_rank ? options.lora_rank : SUGGESTED_RANK, (double)frugal / 1e9);
    return ak_fail(diags, ANEKIT_ERROR_MEMORY, "out-of-memory", NULL,
                   "the run would not fit: it needs %.2f GB of memory, and %.2f GB is available; "
                   "%sa smaller --batch or --seq needs less",
                   (double)plan.memory_bytes / 1e9, (double)available / 1e9, advice);
}

/* The best times of a micro-batch and of an update. */
static anekit_status time_engine(ak_engine *engine, const ak_engine_batch *batch, double ms[2],
                                 anekit_diags *diags)
{
    ms[0] = ms[1] = INFINITY;
    for (int round = 0; round < PROBE_ROUNDS; round++) {
        double loss_sum, began_ms = ak_now_ms();
        AK_TRY(ak_engine_accumulate(engine, batch, &loss_sum, diags));
        double middle_ms = ak_now_ms();
        ak_engine_result result;
        AK_TRY(ak_engine_update(engine, &(ak_engine_step){1e-5F, 0.1F, 1}, &result, diags));
        ms[0] = fmin(ms[0], middle_ms - began_ms);
        ms[1] = fmin(ms[1], ak_now_ms() - middle_ms);
    }
    return ANEKIT_OK;
}

/* Times a model of one such layer, then scales the micro-batch by the operations and the optimizer
 * by the parameters. */
static anekit_status probe_update(ak_engine_options options, const ak_engine_plan *whole,
                                  size_t accumulate, double *update_ms, anekit_diags *diags)
{
    ak_llm_config config = *options.config;
    config.layers = 1;
    config.vocabulary = AK_MIN(config.vocabulary, PROBE_VOCABULARY);
    options.config = &config;
    options.weights = NULL;
    options.peers = NULL;
    options.seq = AK_MIN(options.seq, PROBE_TOKENS);
    options.batch = AK_MIN(options.batch, PROBE_TOKENS / options.seq);
    ak_engine_plan part;
    AK_TRY(ak_engine_predict(&options, &part, diags));
    if (part.memory_bytes > ak_memory_available() / 2)
        return ANEKIT_OK;
    int32_t tokens[PROBE_TOKENS + 1];
    for (size_t i = 0; i < AK_COUNT(tokens); i++)
        tokens[i] = (int32_t)((int64_t)i * 7 % config.vocabulary);
    ak_engine_batch batch = {tokens, tokens + 1, options.batch * options.seq, true};
    ak_engine *engine;
    AK_TRY(ak_engine_create(&options, &engine, diags));
    double ms[2];
    anekit_status status = time_engine(engine, &batch, ms, diags);
    ak_engine_destroy(engine);
    AK_TRY(status);
    *update_ms = (double)accumulate * ms[0] * whole->flops / part.flops +
                 ms[1] * (double)whole->trained_parameters / (double)part.trained_parameters;
    return ANEKIT_OK;
}

static anekit_status fill_plan(const anekit_trainer *trainer, whole_plan *out, anekit_diags *diags)
{
    ak_engine_options options = ak_trainer_engine_options(trainer);
    ak_engine_plan engine;
    AK_TRY(ak_engine_predict(&options, &engine, diags));
    size_t accumulate = trainer->info.accumulate;
    out->run = trainer->info;
    out->run.parameter_count = engine.parameters;
    out->run.trained_parameter_count = engine.trained_parameters;
    out->plan = (anekit_train_plan){
        .run = &out->run,
        .memory_bytes = engine.memory_bytes,
        .available_bytes = ak_memory_available(),
        .lora_memory_bytes = frugal_memory_bytes(options),
        .update_ms = engine.device_ms * (double)accumulate,
        .flops = engine.flops * (double)accumulate,
        .dispatches = engine.dispatches * accumulate,
        .device_ms = engine.device_ms * (double)accumulate,
        .host_bytes = engine.host_bytes_per_batch * accumulate + engine.host_bytes_per_update,
    };
    return trainer->is_chip
               ? ANEKIT_OK
               : probe_update(options, &engine, accumulate, &out->plan.update_ms, diags);
}

anekit_status anekit_train_plan_create(anekit_device *device, const char *model, const char *data,
                                       const anekit_train_options *options, anekit_train_plan **out,
                                       anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!device || !model || !out)
        return ak_fail_argument(diags, "anekit_train_plan_create needs a device, a model and a "
                                       "place for the plan");
    whole_plan *whole = calloc(1, sizeof *whole);
    if (!whole)
        return ak_fail_memory(diags);
    anekit_trainer *trainer;
    anekit_status status = ak_trainer_prepare(device, model, data, options, true, &trainer, diags);
    if (status == ANEKIT_OK)
        status = fill_plan(trainer, whole, diags);
    anekit_trainer_destroy(trainer);
    if (status == ANEKIT_OK)
        *out = &whole->plan;
    else
        free(whole);
    return status;
}

void anekit_train_plan_destroy(anekit_train_plan *plan)
{
    free(plan);
}
