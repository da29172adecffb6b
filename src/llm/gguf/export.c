#include "llm/gguf/gguf.h"

#include <strings.h>

#define GGUF_VERSION 3
#define QUANTIZATION_VERSION 2
#define FILE_MOSTLY_F16 1
#define FILE_MOSTLY_Q8_0 7

typedef struct conversion {
    anekit_gguf_options options;
    ak_ggml_type type;
    ak_llm_params params;
    ak_llm_weights weights;
    ak_gguf_header header;
    ak_arena arena;
} conversion;

/* What llama.cpp's model of the same name cannot express. */
static anekit_status check_model(const ak_llm_config *config, const char *folder,
                                 anekit_diags *diags)
{
    bool is_qwen = config->family == AK_LLM_QWEN2 || config->family == AK_LLM_QWEN3;
    const char *lack = NULL;
    if (is_qwen && config->rope.scaling == AK_ROPE_LLAMA3)
        lack = "Llama 3's RoPE scaling";
    else if (is_qwen && (config->has_output_bias || config->has_mlp_bias))
        lack = "biases on its output or MLP projections";
    else if (config->family == AK_LLM_QWEN2 && config->head_width * config->heads != config->width)
        lack = "a head_dim of its own";
    if (lack)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "gguf-model", AK_IN_FILE(folder),
                       "llama.cpp cannot run a %s model with %s", config->model_type, lack);
    if (config->has_exact_gelu)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "gguf-model", AK_IN_FILE(folder),
                  "llama.cpp will use the tanh form of GELU, so its results will differ a little");
    return ANEKIT_OK;
}

typedef struct model_key {
    char text[80];
} model_key;

static model_key key_of(const ak_llm_config *config, const char *name)
{
    model_key key;
    (void)snprintf(key.text, sizeof key.text, "%s.%s", config->model_type, name);
    return key;
}

static void add_model_keys(ak_gguf_header *header, const ak_llm_config *config)
{
#define KEY(name) key_of(config, name).text
    ak_gguf_uint(header, KEY("vocab_size"), config->vocabulary);
    ak_gguf_uint(header, KEY("context_length"), config->max_positions);
    ak_gguf_uint(header, KEY("embedding_length"), config->width);
    ak_gguf_uint(header, KEY("feed_forward_length"), config->ffn_width);
    ak_gguf_uint(header, KEY("block_count"), config->layers);
    ak_gguf_uint(header, KEY("attention.head_count"), config->heads);
    if (config->family == AK_LLM_GPT2) {
        ak_gguf_float(header, KEY("attention.layer_norm_epsilon"), config->norm_epsilon);
        return;
    }
    ak_gguf_uint(header, KEY("attention.head_count_kv"), config->kv_heads);
    ak_gguf_uint(header, KEY("attention.key_length"), config->head_width);
    ak_gguf_uint(header, KEY("attention.value_length"), config->head_width);
    ak_gguf_float(header, KEY("attention.layer_norm_rms_epsilon"), config->norm_epsilon);
    ak_gguf_uint(header, KEY("rope.dimension_count"), config->head_width);
    ak_gguf_float(header, KEY("rope.freq_base"), config->rope.theta);
    if (config->rope.scaling == AK_ROPE_LINEAR) {
        ak_gguf_string(header, KEY("rope.scaling.type"), "linear");
        ak_gguf_float(header, KEY("rope.scaling.factor"), config->rope.factor);
    }
#undef KEY
}

static anekit_status add_keys(conversion *job, const char *folder, anekit_diags *diags)
{
    ak_gguf_header *header = &job->header;
    ak_gguf_string(header, "general.architecture", job->params.config.model_type);
    ak_gguf_string(header, "general.type", "model");
    if (job->options.name)
        ak_gguf_string(header, "general.name", job->options.name);
    ak_gguf_uint(header, "general.file_type",
                 job->type == AK_GGML_Q8_0 ? FILE_MOSTLY_Q8_0 : FILE_MOSTLY_F16);
    ak_gguf_uint(header, "general.quantization_version", QUANTIZATION_VERSION);
    add_model_keys(header, &job->params.config);
    return ak_gguf_add_vocabulary(header, folder, &job->params.config, diags);
}

/* Dimensions go from the fastest to the slowest. */
static void describe_tensors(ak_gguf_header *header, const ak_gguf_tensor *tensors, size_t count)
{
    uint64_t offset = 0;
    for (const ak_gguf_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        ak_gguf_put_string(header, tensor->name, strlen(tensor->name));
        ak_gguf_put(header, (uint64_t)tensor->source.type.rank, 4);
        if (tensor->source.type.rank == 2)
            ak_gguf_put(header, tensor->columns, 8);
        ak_gguf_put(header, tensor->rows, 8);
        ak_gguf_put(header, tensor->type, 4);
        ak_gguf_put(header, offset, 8);
        offset += ak_gguf_tensor_bytes(tensor);
    }
}

static anekit_status write_file(conversion *job, ak_draft *draft, anekit_diags *diags)
{
    ak_gguf_tensor *tensors;
    size_t count;
    AK_TRY(
        ak_gguf_plan(&job->params, &job->weights, job->type, &job->arena, &tensors, &count, diags));
    describe_tensors(&job->header, tensors, count);
    if (job->header.bytes.failed)
        return ak_fail_memory(diags);
    ak_file file;
    AK_TRY(ak_draft_open(draft, NULL, &file, diags));
    ak_file_write(&file, "GGUF", 4);
    ak_file_write(&file, &(uint32_t){GGUF_VERSION}, 4);
    ak_file_write(&file, (const uint64_t[]){count, job->header.key_count}, 16);
    ak_file_write(&file, job->header.bytes.data, job->header.bytes.length);
    ak_file_write(&file, NULL, -file.size_bytes % AK_GGUF_ALIGNMENT);
    anekit_status status = ak_gguf_write_tensors(&file, tensors, count, &job->options, diags);
    anekit_status closed = ak_file_close(&file, status == ANEKIT_OK ? diags : NULL);
    return status == ANEKIT_OK ? closed : status;
}

static anekit_status convert(conversion *job, const char *folder, ak_draft *draft,
                             anekit_diags *diags)
{
    ak_llm_config config;
    AK_TRY(ak_llm_config_load(folder, &config, diags));
    AK_TRY(check_model(&config, folder, diags));
    AK_TRY(ak_llm_params_init(&job->params, &config, diags));
    /* First, since it shows that the configuration's sizes are real. */
    AK_TRY(ak_llm_weights_load(&job->weights, &job->params, folder, diags));
    AK_TRY(add_keys(job, folder, diags));
    if (job->options.adapter)
        AK_TRY(ak_llm_weights_merge(&job->weights, &job->params, job->options.adapter, diags));
    return write_file(job, draft, diags);
}

anekit_status anekit_gguf_export(const char *folder, const char *path,
                                 const anekit_gguf_options *options, anekit_diags *diags)
{
    conversion job = {.type = AK_GGML_F16};
    if (!folder)
        return ak_fail_argument(diags, "`folder` is NULL");
    AK_TRY(ak_options_read(&job.options, sizeof job.options, options, diags));
    const char *type = job.options.type ? job.options.type : "f16";
    if (strcasecmp(type, "q8_0") == 0)
        job.type = AK_GGML_Q8_0;
    else if (strcasecmp(type, "f16") != 0)
        return ak_fail_argument(diags, "the type is f16 or q8_0, not '%s'", type);
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, path, job.options.overwrite != 0, diags);
    if (status == ANEKIT_OK)
        status = convert(&job, folder, &draft, diags);
    ak_llm_weights_free(&job.weights);
    ak_llm_params_free(&job.params);
    ak_text_free(&job.header.bytes);
    ak_arena_free(&job.arena);
    return ak_draft_end(&draft, status, diags);
}
