/* Making a trainer. */
#include "train/trainer.h"

#include "runtime/runtime.h"
#include "train/checksum.h"
#include "train/intake.h"

#include <inttypes.h>
#include <stdlib.h>

static bool keep_text(ak_arena *arena, const char **text)
{
    return !*text || (*text = ak_arena_strdup(arena, *text));
}

static anekit_status read_options(anekit_trainer *trainer, const anekit_train_options *given,
                                  const char **data, anekit_diags *diags)
{
    anekit_train_options *o = &trainer->options;
    AK_TRY(ak_options_read(o, sizeof *o, given, diags));
    const char **texts[] = {
        &trainer->model, data,          &o->model_name, &o->eval_data, &o->chat_template,
        &o->out,         &o->out_dtype, &o->schedule,   &o->precision, &o->lora_targets};
    for (size_t i = 0; i < AK_COUNT(texts); i++)
        if (!keep_text(&trainer->arena, texts[i]))
            return ak_fail_memory(diags);
    trainer->folder.path = o->out;
    return ak_peers_init(trainer, diags);
}

static anekit_status open_folder(anekit_trainer *trainer, const char *data, bool is_plan,
                                 anekit_diags *diags)
{
    const anekit_train_options *o = &trainer->options;
    if (!o->out)
        return ANEKIT_OK;
    if (ak_same_path(o->out, trainer->model))
        return ak_fail(diags, ANEKIT_ERROR_IO, "already-exists", AK_IN_FILE(o->out),
                       "this is the model's own folder, which the run reads to its end and again "
                       "to resume; choose another folder for the output");
    if (ak_path_kind_of(o->out) == AK_PATH_FOLDER &&
        (ak_same_path(o->out, data) || ak_same_path(o->out, o->eval_data)))
        return ak_fail(diags, ANEKIT_ERROR_IO, "already-exists", AK_IN_FILE(o->out),
                       "this is the data's own folder, where the run's files would be taken for "
                       "data; choose another folder for the output, which may be inside it");
    if (ak_trainer_writes(trainer) && !is_plan) {
        AK_TRY(ak_run_claim(&trainer->folder, o->resume, o->overwrite, diags));
        AK_TRY(ak_publish_prepare(trainer, diags));
    }
    return o->resume ? ak_checkpoint_open(trainer, diags) : ANEKIT_OK;
}

/* By the exponent's bits, so that nothing is converted. */
static bool is_finite(const ak_llm_tensor *tensor)
{
    size_t count = anekit_type_count(&tensor->type);
    uint32_t exponent = tensor->type.dtype == ANEKIT_FP16 ? 0x7c00 : 0x7f80;
    const uint32_t *words = tensor->data;
    const uint16_t *halves = tensor->data;
    bool is_wide = tensor->type.dtype == ANEKIT_FP32;
    for (size_t i = 0; i < count; i++)
        if (((is_wide ? words[i] >> 16 : halves[i]) & exponent) == exponent)
            return false;
    return true;
}

static anekit_status load_weights(anekit_trainer *trainer, bool is_plan, anekit_diags *diags)
{
    if (trainer->options.scratch)
        return ANEKIT_OK;
    if (is_plan) {
        /* Their types make the plan exact, but it must not cost a download. */
        if (ak_llm_weights_load(&trainer->weights, &trainer->params, trainer->model, NULL) !=
            ANEKIT_OK) {
            ak_llm_weights_free(&trainer->weights);
            trainer->weights = (ak_llm_weights){0};
        }
        return ANEKIT_OK;
    }
    AK_TRY(ak_llm_weights_load(&trainer->weights, &trainer->params, trainer->model, diags));
    uint64_t sum = AK_CHECKSUM_START;
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ak_llm_tensor *tensor = &trainer->weights.tensors[i];
        size_t size_bytes = anekit_type_bytes(&tensor->type);
        if (!is_finite(tensor))
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "not-finite", AK_IN_FILE(trainer->model),
                           "the tensor %s holds a NaN or an infinity",
                           trainer->params.items[i].name);
        /* Added, so that the order of the list is no part of the checkpoint format. */
        sum += ak_checksum_add(AK_CHECKSUM_START, tensor->data, size_bytes);
        ak_storage_drop_pages(tensor->storage, tensor->data, size_bytes);
    }
    trainer->weights_checksum = sum;
    return ANEKIT_OK;
}

static anekit_status read_data(anekit_trainer *trainer, const char *path, ak_dataset *data,
                               anekit_diags *diags)
{
    if (!path)
        return ANEKIT_OK;
    const anekit_train_options *o = &trainer->options;
    ak_intake intake = {data,   &trainer->vocabulary, ak_settings_longest(trainer),
                        o->out, o->progress,          o->progress_context};
    AK_TRY(ak_intake_path(&intake, path, diags));
    if (data->cut_count)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "cut-examples", AK_IN_FILE(path),
                  "%" PRIu64 " of %" PRIu64 " examples were cut to %zu tokens (--seq), and %" PRIu64
                  " of those kept none of their answer and are left out",
                  data->cut_count, data->example_count + data->dropped_count, intake.seq,
                  data->dropped_count);
    return ANEKIT_OK;
}

anekit_status ak_trainer_prepare(anekit_device *device, const char *model, const char *data,
                                 const anekit_train_options *options, bool is_plan,
                                 anekit_trainer **out, anekit_diags *diags)
{
    anekit_trainer *trainer = *out = calloc(1, sizeof *trainer);
    if (!trainer)
        return ak_fail_memory(diags);
    const anekit_train_options *o = &trainer->options;
    const char *name = anekit_device_name(device);
    trainer->device = ak_device_retain(device);
    trainer->is_chip = !ak_streq(name, "cpu") && !ak_streq(name, "ref");
    trainer->model = model;
    AK_TRY(read_options(trainer, options, &data, diags));
    ak_llm_config config;
    AK_TRY(ak_llm_config_load(model, &config, diags));
    AK_TRY(ak_llm_params_init(&trainer->params, &config, diags));
    AK_TRY(ak_settings_check(trainer, diags));
    AK_TRY(open_folder(trainer, data, is_plan, diags));
    AK_TRY(load_weights(trainer, is_plan, diags));
    if (trainer->resumed) {
        AK_TRY(is_plan ? ANEKIT_OK : ak_identity_check(trainer, "model", diags));
        ak_identity_inherit(trainer);
        AK_TRY(ak_settings_check(trainer, diags));
    }
    trainer->vocabulary =
        (ak_vocabulary){trainer->model, &trainer->params.config, o->chat_template, o->scratch};
    if (o->chat_template)
        AK_TRY(ak_vocabulary_need_chat(&trainer->vocabulary, diags));
    AK_TRY(read_data(trainer, data, &trainer->data, diags));
    AK_TRY(read_data(trainer, o->eval_data, &trainer->held_out, diags));
    return ak_settings_settle(trainer, diags);
}

ak_engine_options ak_trainer_engine_options(const anekit_trainer *trainer)
{
    const anekit_train_options *o = &trainer->options;
    return (ak_engine_options){
        .config = &trainer->params.config,
        .weights = trainer->weights.count ? &trainer->weights : NULL,
        .seed = o->seed,
        .device = trainer->device,
        .threads = trainer->device->threads,
        .seq = o->seq,
        .batch = o->batch,
        .precision = anekit_dtype_from_name(o->precision),
        .recompute = o->recompute,
        .no_scaling = o->no_scaling,
        .lora_rank = o->lora_rank,
        .lora_alpha = (float)o->lora_alpha,
        .lora_targets = o->lora_targets,
        .peers = trainer->peers.count > 1 ? &trainer->engine_peers : NULL,
    };
}

static anekit_status start_engine(anekit_trainer *trainer, anekit_diags *diags)
{
    if (trainer->resumed) {
        AK_TRY(ak_identity_check(trainer, "options", diags));
        AK_TRY(ak_identity_check(trainer, "data", diags));
    }
    AK_TRY(ak_plan_check_fit(trainer, diags));
    ak_engine_options options = ak_trainer_engine_options(trainer);
    AK_TRY(ak_engine_create(&options, &trainer->engine, diags));
    trainer->info.parameter_count = trainer->params.element_count;
    for (size_t i = 0; i < ak_engine_state_count(trainer->engine); i++) {
        const ak_engine_tensor *tensor = ak_engine_state(trainer->engine, i);
        if (tensor->role == AK_ENGINE_WEIGHT || tensor->role == AK_ENGINE_ADAPTER)
            trainer->info.trained_parameter_count += anekit_type_count(&tensor->array.type);
    }
    size_t count = options.batch * options.seq;
    trainer->tokens = AK_NEW(&trainer->arena, int32_t, count + 1);
    trainer->targets = AK_NEW(&trainer->arena, int32_t, count);
    if (!trainer->tokens || !trainer->targets)
        return ak_fail_memory(diags);
    return trainer->resumed ? ak_checkpoint_restore(trainer, diags) : ANEKIT_OK;
}

anekit_status anekit_trainer_create(anekit_device *device, const char *model, const char *data,
                                    const anekit_train_options *options, anekit_trainer **out,
                                    anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!device || !model || !data || !out)
        return ak_fail_argument(diags, "anekit_trainer_create needs a device, a model, data and a "
                                       "place for the trainer");
    anekit_trainer *trainer;
    anekit_status status = ak_trainer_prepare(device, model, data, options, false, &trainer, diags);
    if (status == ANEKIT_OK)
        status = start_engine(trainer, diags);
    if (status == ANEKIT_OK)
        *out = trainer;
    else
        anekit_trainer_destroy(trainer);
    return status;
}

void anekit_trainer_destroy(anekit_trainer *trainer)
{
    if (!trainer)
        return;
    ak_engine_destroy(trainer->engine);
    ak_log_close(trainer);
    ak_run_release(&trainer->folder);
    json_decref(trainer->resumed);
    json_decref(trainer->model_config);
    ak_dataset_close(&trainer->held_out);
    ak_dataset_close(&trainer->data);
    ak_vocabulary_free(&trainer->vocabulary);
    ak_llm_weights_free(&trainer->weights);
    ak_llm_params_free(&trainer->params);
    anekit_device_destroy(trainer->device);
    ak_arena_free(&trainer->arena);
    free(trainer);
}

const anekit_train_info *anekit_trainer_describe(const anekit_trainer *trainer)
{
    return trainer ? &trainer->info : NULL;
}
