/* The result: a folder that transformers loads, and under LoRA an adapter that PEFT does. */
#include "formats/safetensors.h"
#include "train/checksum.h"
#include "train/trainer.h"

#include <stdlib.h>

/* Not beside config.json, where transformers would load the base model and the adapter instead. */
#define ADAPTER_FOLDER "adapter"
#define ADAPTER_CONFIG ADAPTER_FOLDER "/adapter_config.json"
#define ADAPTER_WEIGHTS ADAPTER_FOLDER "/adapter_model.safetensors"
#define TEMPLATE_FILE "chat_template.jinja"
#define GENERATION_FILE "generation_config.json"

static const char *const copied_files[] = {
    GENERATION_FILE,
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "tokenizer.model",
    "vocab.json",
    "merges.txt",
    TEMPLATE_FILE,
    "chat_template.json",
};

static anekit_status keep_file(anekit_trainer *trainer, const char *path, ak_kept_file *kept,
                               anekit_diags *diags)
{
    if (ak_path_kind_of(path) != AK_PATH_FILE)
        return ANEKIT_OK;
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    void *copy = ak_arena_alloc(&trainer->arena, file->size_bytes + 1, 1);
    if (copy && file->size_bytes)
        memcpy(copy, file->data, file->size_bytes);
    *kept = (ak_kept_file){copy, file->size_bytes};
    ak_storage_release(file);
    return copy ? ANEKIT_OK : ak_fail_memory(diags);
}

anekit_status ak_publish_prepare(anekit_trainer *trainer, anekit_diags *diags)
{
    ak_arena *arena = &trainer->arena;
    const char *config = ak_path_join(arena, trainer->model, "config.json");
    trainer->model_files = AK_NEW(arena, ak_kept_file, AK_COUNT(copied_files));
    if (!config || !trainer->model_files)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < AK_COUNT(copied_files); i++) {
        const char *path = ak_path_join(arena, trainer->model, copied_files[i]);
        if (ak_streq(copied_files[i], TEMPLATE_FILE) && trainer->options.chat_template)
            path = trainer->options.chat_template;
        AK_TRY(path ? keep_file(trainer, path, &trainer->model_files[i], diags)
                    : ak_fail_memory(diags));
    }
    return ak_json_load_object(config, &trainer->model_config, diags);
}

/* The merged model's tensors, or the adapter's. */
typedef struct tensor_list {
    ak_engine *engine;
    ak_safetensors_entry *entries;
    anekit_array *sources; /* without data where the engine must make the tensor */
    size_t count;
} tensor_list;

static anekit_status write_elements(const tensor_list *list, ak_safetensors_writer *writer,
                                    anekit_diags *diags)
{
    for (size_t i = 0; i < list->count && !writer->file.error; i++) {
        size_t count = anekit_type_count(&list->entries[i].type);
        const anekit_array *source = &list->sources[i];
        if (source->data) {
            ak_safetensors_write(writer, source->type.dtype, source->data, count);
            continue;
        }
        void *made;
        AK_TRY(ak_memory_alloc(count * sizeof(float), "saving the model", &made, diags));
        anekit_status status = ak_engine_model_read(list->engine, i, made, diags);
        if (status == ANEKIT_OK)
            ak_safetensors_write(writer, ANEKIT_FP32, made, count);
        ak_memory_free(made);
        AK_TRY(status);
    }
    return ANEKIT_OK;
}

static uint64_t adapter_checksum(ak_engine *engine)
{
    uint64_t sum = AK_CHECKSUM_START;
    for (size_t i = 0; i < ak_engine_state_count(engine); i++) {
        const ak_engine_tensor *tensor = ak_engine_state(engine, i);
        if (tensor->role == AK_ENGINE_ADAPTER)
            sum = ak_checksum_add(sum, tensor->array.data, anekit_type_bytes(&tensor->array.type));
    }
    return sum;
}

static anekit_status write_tensors(anekit_trainer *trainer, const char *relative,
                                   const tensor_list *list, anekit_diags *diags)
{
    ak_draft draft;
    ak_safetensors_writer writer;
    ak_checksum_text checksum = ak_checksum_spell(adapter_checksum(trainer->engine));
    const char *const metadata[] = {"format",
                                    "pt",
                                    trainer->options.lora_rank ? AK_ADAPTER_CHECKSUM_KEY : NULL,
                                    checksum.text,
                                    ak_streq(relative, ADAPTER_WEIGHTS) ? AK_ADAPTER_VERSION_KEY
                                                                        : NULL,
                                    AK_ADAPTER_VERSION,
                                    NULL};
    ak_safetensors_layout layout = {list->entries, list->count, metadata};
    anekit_status status = ak_run_begin(&trainer->folder, relative, &draft, diags);
    if (status == ANEKIT_OK)
        status = ak_safetensors_begin(&writer, &draft, NULL, &layout, diags);
    if (status == ANEKIT_OK) {
        status = write_elements(list, &writer, diags);
        anekit_status ended = ak_safetensors_end(&writer, status == ANEKIT_OK ? diags : NULL);
        status = status == ANEKIT_OK ? ended : status;
    }
    return ak_run_end(&draft, status, diags);
}

static bool begin_list(tensor_list *list, ak_engine *engine, size_t capacity, ak_arena *arena)
{
    *list = (tensor_list){engine, AK_NEW(arena, ak_safetensors_entry, capacity),
                          AK_NEW(arena, anekit_array, capacity)};
    return list->entries && list->sources;
}

static anekit_status write_model(anekit_trainer *trainer, ak_arena *arena, anekit_diags *diags)
{
    tensor_list list;
    size_t count = ak_engine_model_count(trainer->engine);
    if (!begin_list(&list, trainer->engine, count, arena))
        return ak_fail_memory(diags);
    for (; list.count < count; list.count++) {
        ak_safetensors_entry *entry = &list.entries[list.count];
        entry->name = ak_engine_model_tensor(trainer->engine, list.count, &entry->type);
        entry->type.dtype = anekit_dtype_from_name(trainer->options.out_dtype);
        list.sources[list.count] = ak_engine_model_view(trainer->engine, list.count);
    }
    return write_tensors(trainer, "model.safetensors", &list, diags);
}

static json_t *adapter_config(const anekit_trainer *trainer)
{
    const anekit_train_options *o = &trainer->options;
    json_t *targets = json_array();
    const char *target;
    for (size_t i = 0; targets && (target = ak_engine_lora_target(trainer->engine, i)); i++) {
        if (json_array_append_new(targets, json_string(target)) != 0) {
            json_decref(targets);
            targets = NULL;
        }
    }
    /* A path that is not UTF-8 becomes null. */
    json_t *base = o->scratch ? NULL : json_string(o->model_name ? o->model_name : trainer->model);
    bool is_whole = o->lora_alpha < 1e9 && o->lora_alpha == (double)(json_int_t)o->lora_alpha;
    return json_pack("{ss ss so? sI so sf ss sb sb so}", "peft_type", "LORA", "task_type",
                     "CAUSAL_LM", "base_model_name_or_path", base, "r", (json_int_t)o->lora_rank,
                     "lora_alpha",
                     is_whole ? json_integer((json_int_t)o->lora_alpha) : json_real(o->lora_alpha),
                     "lora_dropout", 0.0, "bias", "none", "fan_in_fan_out",
                     trainer->params.config.family == AK_LLM_GPT2, "inference_mode", true,
                     "target_modules", targets);
}

static anekit_status write_adapter(anekit_trainer *trainer, ak_arena *arena, anekit_diags *diags)
{
    tensor_list list;
    size_t count = ak_engine_state_count(trainer->engine);
    const char *folder = ak_run_path(&trainer->folder, ADAPTER_FOLDER);
    if (!folder || !begin_list(&list, trainer->engine, count, arena))
        return ak_fail_memory(diags);
    AK_TRY(ak_folder_create(folder, diags));
    for (size_t i = 0; i < count; i++) {
        const ak_engine_tensor *tensor = ak_engine_state(trainer->engine, i);
        if (tensor->role != AK_ENGINE_ADAPTER)
            continue;
        list.entries[list.count] = (ak_safetensors_entry){tensor->name, tensor->array.type};
        list.sources[list.count++] = tensor->array;
    }
    AK_TRY(write_tensors(trainer, ADAPTER_WEIGHTS, &list, diags));
    return ak_run_put_json(&trainer->folder, ADAPTER_CONFIG, adapter_config(trainer), diags);
}

static json_t *end_token_json(const ak_vocabulary *vocabulary)
{
    return vocabulary->end_token >= 0 ? json_integer(vocabulary->end_token) : json_null();
}

static anekit_status write_config(anekit_trainer *trainer, anekit_diags *diags)
{
    static const char *const classes[] = {
        [AK_LLM_LLAMA] = "LlamaForCausalLM",
        [AK_LLM_QWEN2] = "Qwen2ForCausalLM",
        [AK_LLM_QWEN3] = "Qwen3ForCausalLM",
        [AK_LLM_GPT2] = "GPT2LMHeadModel",
    };
    json_t *config = trainer->model_config;
    const char *dtype = ak_streq(trainer->options.out_dtype, "fp32")   ? "float32"
                        : ak_streq(trainer->options.out_dtype, "bf16") ? "bfloat16"
                                                                       : "float16";
    /* transformers renamed the key in 4.56. */
    json_t *changes =
        json_pack("{s[s] ss ss}", "architectures", classes[trainer->params.config.family], "dtype",
                  dtype, "torch_dtype", dtype);
    bool failed = json_object_update(config, changes) != 0;
    json_decref(changes);
    if (trainer->vocabulary.invented.length) {
        failed |= json_object_set_new(config, "bos_token_id", end_token_json(&trainer->vocabulary));
        failed |= json_object_set_new(config, "eos_token_id", end_token_json(&trainer->vocabulary));
    }
    return ak_run_put_json(&trainer->folder, "config.json", failed ? NULL : json_incref(config),
                           diags);
}

static anekit_status write_byte_tokenizer(anekit_trainer *trainer, anekit_diags *diags)
{
    const ak_vocabulary *vocabulary = &trainer->vocabulary;
    const char *end = vocabulary->end_token >= 0 ? AK_BYTE_END_TOKEN : NULL;
    AK_TRY(ak_run_put(&trainer->folder, "tokenizer.json", vocabulary->invented.data,
                      vocabulary->invented.length, diags));
    return ak_run_put_json(&trainer->folder, "tokenizer_config.json",
                           json_pack("{ss ss* ss* sb s[ss]}", "tokenizer_class",
                                     "PreTrainedTokenizerFast", "bos_token", end, "eos_token", end,
                                     "clean_up_tokenization_spaces", false, "model_input_names",
                                     "input_ids", "attention_mask"),
                           diags);
}

/* A base model's stop tokens lack the one that it now learns to end its answers with. */
static bool needs_new_stop_token(const anekit_trainer *trainer)
{
    const ak_llm_config *config = &trainer->params.config;
    bool is_new = trainer->vocabulary.has_turn_end && !trainer->vocabulary.invented.length;
    for (size_t i = 0; i < config->stop_count; i++)
        is_new &= config->stop_tokens[i] != trainer->vocabulary.turn_end;
    return is_new && config->stop_count < AK_LLM_MAX_STOP_TOKENS;
}

static anekit_status write_stop_tokens(anekit_trainer *trainer, const ak_kept_file *old,
                                       anekit_diags *diags)
{
    const ak_llm_config *config = &trainer->params.config;
    json_t *settings;
    AK_TRY(ak_json_parse(old->data ? old->data : "{}", old->data ? old->size_bytes : 2,
                         GENERATION_FILE, 1, &settings, diags));
    json_t *ids = json_array();
    bool failed = json_array_append_new(ids, json_integer(trainer->vocabulary.turn_end));
    for (size_t i = 0; i < config->stop_count; i++)
        failed |= json_array_append_new(ids, json_integer(config->stop_tokens[i]));
    failed |= json_object_set_new(settings, "eos_token_id", ids);
    if (!failed)
        return ak_run_put_json(&trainer->folder, GENERATION_FILE, settings, diags);
    json_decref(settings);
    return ak_fail_memory(diags);
}

static anekit_status write_tokenizer(anekit_trainer *trainer, anekit_diags *diags)
{
    bool is_invented = trainer->vocabulary.invented.length > 0;
    for (size_t i = 0; i < AK_COUNT(copied_files); i++) {
        const char *name = copied_files[i];
        const ak_kept_file *file = &trainer->model_files[i];
        if (ak_streq(name, GENERATION_FILE) && needs_new_stop_token(trainer))
            AK_TRY(write_stop_tokens(trainer, file, diags));
        else if (file->data && (!is_invented || ak_streq(name, TEMPLATE_FILE)))
            AK_TRY(ak_run_put(&trainer->folder, name, file->data, file->size_bytes, diags));
        else if (trainer->options.overwrite)
            ak_run_remove(&trainer->folder, name);
    }
    return is_invented ? write_byte_tokenizer(trainer, diags) : ANEKIT_OK;
}

/* What an earlier model left, and a loader would prefer to ours or take for ours. */
static void remove_stale(anekit_trainer *trainer)
{
    ak_run_remove(&trainer->folder, "model.safetensors.index.json");
    ak_run_remove(&trainer->folder, "adapter_config.json");
    if (trainer->options.lora_rank)
        return;
    ak_run_remove(&trainer->folder, ADAPTER_CONFIG);
    ak_run_remove(&trainer->folder, ADAPTER_WEIGHTS);
    ak_run_remove(&trainer->folder, ADAPTER_FOLDER);
}

anekit_status ak_publish(anekit_trainer *trainer, anekit_diags *diags)
{
    ak_arena arena = {0};
    anekit_status status = write_model(trainer, &arena, diags);
    if (status == ANEKIT_OK && trainer->options.lora_rank)
        status = write_adapter(trainer, &arena, diags);
    if (status == ANEKIT_OK && trainer->options.overwrite)
        remove_stale(trainer);
    if (status == ANEKIT_OK)
        status = write_tokenizer(trainer, diags);
    if (status == ANEKIT_OK)
        status = write_config(trainer, diags);
    ak_arena_free(&arena);
    return status;
}
