/* The JSON files of a language model's folder. */
#include "fuzz.h"

#include "base/random.h"
#include "formats/safetensors.h"
#include "llm/chat/chat.h"
#include "llm/weights.h"
#include "train/vocabulary.h"

#include <sys/stat.h>

#define MAX_LAYERS 3
#define MAX_PARAMETERS 30000

static void write_tensors(const char *path, const ak_safetensors_entry *entries, size_t count)
{
    const ak_safetensors_layout layout = {entries, count};
    ak_safetensors_writer writer;
    ak_draft draft;
    (void)remove(path);
    fuzz_require(ak_draft_begin(&draft, path, true, NULL) == ANEKIT_OK &&
                     ak_safetensors_begin(&writer, &draft, NULL, &layout, NULL) == ANEKIT_OK,
                 "weights can be written", NULL);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        for (size_t left = anekit_type_count(&entries[i].type); left > 0;) {
            float values[256];
            size_t piece = AK_MIN(left, AK_COUNT(values));
            for (size_t k = 0; k < piece; k++)
                values[k] = (float)ak_random_uniform(&state) - 0.5F;
            ak_safetensors_write(&writer, ANEKIT_FP32, values, piece);
            left -= piece;
        }
    }
    fuzz_require(ak_draft_end(&draft, ak_safetensors_end(&writer, NULL), NULL) == ANEKIT_OK,
                 "weights can be written", NULL);
}

bool fuzz_write_weights(const char *folder, anekit_diags *diags)
{
    ak_llm_config config;
    if (!fuzz_succeeded(ak_llm_config_load(folder, &config, diags), diags) ||
        config.layers > MAX_LAYERS)
        return false;
    ak_llm_params params;
    bool is_small = fuzz_succeeded(ak_llm_params_init(&params, &config, diags), diags) &&
                    params.element_count <= MAX_PARAMETERS;
    if (is_small) {
        ak_safetensors_entry *entries = AK_NEW(&params.arena, ak_safetensors_entry, params.count);
        for (size_t i = 0; i < params.count; i++)
            entries[i] = (ak_safetensors_entry){params.items[i].name, params.items[i].type};
        write_tensors(ak_path_join(&params.arena, folder, "model.safetensors"), entries,
                      params.count);
    }
    ak_llm_params_free(&params);
    return is_small;
}

static void write_in(const char *folder, const char *name, const char *text)
{
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    fuzz_write(path, text, strlen(text));
}

void fuzz_write_model(const char *folder, anekit_diags *diags)
{
    if (mkdir(folder, 0700) != 0)
        return;
    write_in(folder, "config.json",
             "{\"model_type\": \"llama\", \"vocab_size\": 257, \"hidden_size\": 8,"
             "\"intermediate_size\": 8, \"num_hidden_layers\": 1, \"num_attention_heads\": 2,"
             "\"max_position_embeddings\": 16, \"eos_token_id\": 256}");
    write_in(folder, "chat_template.jinja",
             "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ m.tool_calls }}<|endoftext|>"
             "{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}");
    const ak_llm_config config = {.vocabulary = 257};
    ak_vocabulary vocabulary = {folder, &config, .may_invent = true};
    fuzz_require(ak_vocabulary_need_tokenizer(&vocabulary, NULL) == ANEKIT_OK &&
                     fuzz_write_weights(folder, diags),
                 "a model can be written", diags);
    write_in(folder, "tokenizer.json", vocabulary.invented.data);
    ak_vocabulary_free(&vocabulary);
}

static void generate(const char *name, uint64_t choice, anekit_diags *diags)
{
    static const char *const widths[] = {NULL, "fp16", "int8"};
    static const int32_t prompt[] = {0, 1, 0};
    const anekit_llm_options options = {sizeof options, .context = 8,
                                        .weights = widths[choice % 3]};
    const anekit_generate_options sampling = {sizeof sampling, .max_tokens = 2,
                                              .temperature = (double)(choice % 2), .top_p = 0.9};
    anekit_device *device = fuzz_device(name);
    anekit_llm *llm = NULL;
    if (fuzz_succeeded(anekit_llm_open(device, "config", &options, &llm, diags), diags))
        fuzz_succeeded(anekit_llm_generate(llm, prompt, AK_COUNT(prompt), &sampling, NULL, diags),
                       diags);
    anekit_llm_destroy(llm);
    anekit_device_destroy(device);
}

static void train(const char *name, uint64_t choice, anekit_diags *diags)
{
    static const uint16_t ids[8] = {0, 1};
    const anekit_train_options options = {sizeof options,
                                          .steps = 1,
                                          .seq = 2,
                                          .batch = 1,

                                          .scratch = choice % 3 == 0,
                                          .lora_rank = choice % 3 == 1 ? 2 : 0};
    fuzz_write("config/ids.bin", ids, sizeof ids);
    anekit_device *device = fuzz_device(name);
    anekit_trainer *trainer = NULL;
    if (fuzz_succeeded(
            anekit_trainer_create(device, "config", "config/ids.bin", &options, &trainer, diags),
            diags))
        fuzz_succeeded(anekit_trainer_step(trainer, NULL, diags), diags);
    anekit_trainer_destroy(trainer);
    anekit_device_destroy(device);
}

static void estimate(anekit_diags *diags)
{
    ak_llm_config config;
    anekit_llm_estimate *result = NULL;
    if (fuzz_succeeded(ak_llm_config_load("config", &config, diags), diags) &&
        config.layers <= MAX_LAYERS)
        fuzz_succeeded(anekit_llm_estimate_create("config", "m4", NULL, &result, diags), diags);
    anekit_llm_estimate_destroy(result);
}

/* A config.json. A small model goes on to generate or to train. */
void fuzz_config(const uint8_t *data, size_t size, anekit_diags *diags)
{
    (void)mkdir("config", 0700);
    fuzz_write("config/config.json", data, size);
    uint64_t choice = fuzz_hash(data, size);
    if (choice % 8 == 0)
        estimate(diags);
    else if (fuzz_write_weights("config", diags))
        (choice % 8 < 5 ? generate : train)(choice >> 3 & 7 ? "cpu" : "sim:m4", choice >> 6, diags);
}

static void export_with_adapter(anekit_diags *diags)
{
#define ADAPTED "base_model.model.model.layers.0.self_attn.q_proj"
    static const ak_safetensors_entry entries[] = {
        {ADAPTED ".lora_A.weight", {ANEKIT_FP32, 2, {2, 8}}},
        {ADAPTED ".lora_B.weight", {ANEKIT_FP32, 2, {8, 2}}}};
    if (ak_path_kind_of("settings/adapter_model.safetensors") == AK_PATH_MISSING)
        write_tensors("settings/adapter_model.safetensors", entries, AK_COUNT(entries));
    const anekit_gguf_options options = {sizeof options, .adapter = "settings"};
    (void)remove("settings.gguf");
    fuzz_succeeded(anekit_gguf_export("settings", "settings.gguf", &options, diags), diags);
}

/* One text as each of the smaller files, whose keys differ, and as a conversation. */
void fuzz_settings(const uint8_t *data, size_t size, anekit_diags *diags)
{
    fuzz_write_model("settings", diags);
    (void)remove("settings/chat_template.jinja");
    fuzz_write("settings/generation_config.json", data, size);
    fuzz_write("settings/tokenizer_config.json", data, size);
    fuzz_write("settings/special_tokens_map.json", data, size);
    fuzz_write("settings/adapter_config.json", data, size);
    anekit_chat_template *chat = NULL;
    anekit_conversation *talk = NULL;
    anekit_chat_text *text = NULL;
    fuzz_succeeded(anekit_chat_template_load("settings", NULL, &chat, diags), diags);
    fuzz_succeeded(anekit_conversation_load("settings/adapter_config.json", &talk, diags), diags);
    if (chat && talk)
        fuzz_succeeded(
            anekit_chat_render(chat, talk->messages, talk->message_count, NULL, &text, diags),
            diags);
    anekit_chat_text_destroy(text);
    anekit_conversation_destroy(talk);
    anekit_chat_template_destroy(chat);
    export_with_adapter(diags);
}
