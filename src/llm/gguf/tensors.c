#include "base/fp16.h"
#include "ir/tensor.h"
#include "llm/gguf/gguf.h"
#include "llm/model.h"

#include <float.h>
#include <math.h>

#define Q8_BLOCK 32
#define Q8_BLOCK_BYTES (2 + Q8_BLOCK)
#define BATCH_ROWS 64

static const char *const role_names[AK_ROLE_COUNT] = {
    [AK_ROLE_EMBEDDING] = "token_embd",
    [AK_ROLE_POSITIONS] = "position_embd",
    [AK_ROLE_ATTENTION_NORM] = "attn_norm",
    [AK_ROLE_QKV] = "attn_qkv",
    [AK_ROLE_QUERY] = "attn_q",
    [AK_ROLE_KEY] = "attn_k",
    [AK_ROLE_VALUE] = "attn_v",
    [AK_ROLE_QUERY_NORM] = "attn_q_norm",
    [AK_ROLE_KEY_NORM] = "attn_k_norm",
    [AK_ROLE_OUTPUT] = "attn_output",
    [AK_ROLE_MLP_NORM] = "ffn_norm",
    [AK_ROLE_GATE] = "ffn_gate",
    [AK_ROLE_UP] = "ffn_up",
    [AK_ROLE_DOWN] = "ffn_down",
    [AK_ROLE_FINAL_NORM] = "output_norm",
    [AK_ROLE_HEAD] = "output",
};

static ak_gguf_tensor plan_parameter(const ak_llm_config *config, const ak_llm_param *param,
                                     ak_llm_tensor source, ak_ggml_type type)
{
    ak_gguf_tensor tensor = {"", source, (size_t)param->outputs, (size_t)param->inputs,
                             param->is_transposed && param->type.rank == 2};
    char block[32] = "";
    if (param->layer != AK_NO_LAYER)
        (void)snprintf(block, sizeof block, "blk.%d.", (int)param->layer);
    (void)snprintf(tensor.name, sizeof tensor.name, "%s%s.%s", block, role_names[param->role],
                   param->is_bias ? "bias" : "weight");
    if (config->family == AK_LLM_LLAMA &&
        (param->role == AK_ROLE_QUERY || param->role == AK_ROLE_KEY))
        tensor.interleaved_rows = (size_t)config->head_width;
    /* llama.cpp always divides scores by the root of the width, so the queries take the rest. */
    if (param->role == AK_ROLE_QKV) {
        tensor.scaled_rows = (size_t)config->width;
        tensor.scale =
            (float)(ak_llm_score_scale(config, param->layer) * sqrt((double)config->head_width));
    }
    if (param->type.rank == 2 && param->role != AK_ROLE_POSITIONS)
        tensor.type = tensor.columns % Q8_BLOCK == 0 ? type : AK_GGML_F16;
    return tensor;
}

/* Llama 3's scaling, as what each plain frequency is divided by. False without memory. */
static bool plan_rope(const ak_llm_config *config, ak_arena *arena, ak_gguf_tensor *tensor)
{
    int64_t width = config->head_width, pairs = width / 2;
    float *divisors = AK_NEW(arena, float, (size_t)pairs);
    const ak_rope plain = {AK_ROPE_PLAIN, config->rope.theta, 1};
    for (int64_t pair = 0; divisors && pair < pairs; pair++)
        divisors[pair] = ak_llm_rope_frequency(&plain, pair, width) /
                         ak_llm_rope_frequency(&config->rope, pair, width);
    *tensor = (ak_gguf_tensor){
        "rope_freqs.weight", {{ANEKIT_FP32, 1, {pairs}}, divisors}, (size_t)pairs, 1};
    return divisors != NULL;
}

anekit_status ak_gguf_plan(const ak_llm_params *params, const ak_llm_weights *weights,
                           ak_ggml_type type, ak_arena *arena, ak_gguf_tensor **tensors,
                           size_t *count, anekit_diags *diags)
{
    const ak_llm_config *config = &params->config;
    bool has_rope = config->family != AK_LLM_GPT2 && config->rope.scaling == AK_ROPE_LLAMA3;
    ak_gguf_tensor *list = *tensors = AK_NEW(arena, ak_gguf_tensor, params->count + 1);
    if (!list || (has_rope && !plan_rope(config, arena, list + params->count)))
        return ak_fail_memory(diags);
    *count = params->count + has_rope;
    size_t unquantized = 0;
    for (size_t i = 0; i < params->count; i++) {
        list[i] = plan_parameter(config, &params->items[i], weights->tensors[i], type);
        unquantized += list[i].type == AK_GGML_F16 && type != AK_GGML_F16;
    }
    if (unquantized > 0)
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "gguf-rows", NULL,
                  "%zu matrices stay f16, since q8_0 needs rows of a multiple of %d elements",
                  unquantized, Q8_BLOCK);
    return ANEKIT_OK;
}

static size_t stored_bytes(ak_ggml_type type, size_t count)
{
    return type == AK_GGML_Q8_0 ? count / Q8_BLOCK * Q8_BLOCK_BYTES
                                : count * (type == AK_GGML_F16 ? 2 : 4);
}

size_t ak_gguf_tensor_bytes(const ak_gguf_tensor *tensor)
{
    return ak_align_up(stored_bytes(tensor->type, tensor->rows * tensor->columns),
                       AK_GGUF_ALIGNMENT);
}

static void read_run(const ak_llm_tensor *source, size_t first, size_t count, float *to)
{
    anekit_dtype dtype = source->type.dtype;
    ak_convert(ANEKIT_FP32, to, dtype,
               (const char *)source->data + first * anekit_dtype_bits(dtype) / 8, count);
}

static void read_rows(const ak_gguf_tensor *tensor, size_t first, size_t count, float *to)
{
    size_t columns = tensor->columns, head = tensor->interleaved_rows;
    for (size_t column = 0; tensor->is_transposed && column < columns; column++) {
        float run[BATCH_ROWS];
        read_run(&tensor->source, column * tensor->rows + first, count, run);
        for (size_t i = 0; i < count; i++)
            to[i * columns + column] = run[i];
    }
    for (size_t row = first; row < first + count; row++, to += columns) {
        size_t from = head ? row - row % head + row % 2 * (head / 2) + row % head / 2 : row;
        if (!tensor->is_transposed)
            read_run(&tensor->source, from * columns, columns, to);
        for (size_t i = 0; row < tensor->scaled_rows && i < columns; i++)
            to[i] *= tensor->scale;
    }
}

/* Each block is an fp16 step, then its values in steps. */
static void quantize(const float *values, size_t count, int8_t *to)
{
    for (const float *end = values + count; values < end; values += Q8_BLOCK) {
        float largest = 0;
        for (size_t i = 0; i < Q8_BLOCK; i++)
            largest = AK_MAX(largest, fabsf(values[i]));
        float step = largest / 127, inverse = step >= FLT_MIN ? 1 / step : 0;
        memcpy(to, &(uint16_t){ak_fp16_from_float(step)}, 2);
        for (size_t i = 0; i < Q8_BLOCK; i++)
            to[2 + i] = (int8_t)roundf(values[i] * inverse);
        to += Q8_BLOCK_BYTES;
    }
}

/* `values` has room for a batch, twice. */
static anekit_status write_rows(ak_file *file, const ak_gguf_tensor *tensor, size_t first,
                                float *values, anekit_diags *diags)
{
    size_t rows = AK_MIN(BATCH_ROWS, tensor->rows - first), count = rows * tensor->columns;
    read_rows(tensor, first, rows, values);
    float limit = tensor->type == AK_GGML_F32 ? FLT_MAX : (float)AK_FP16_MAX;
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(values[i]) <= limit))
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "gguf-range", NULL,
                           "row %zu of %s holds %g; a weight must be finite, and within %g",
                           first + i / tensor->columns, tensor->name, (double)values[i],
                           (double)limit);
    void *stored = values + count;
    if (tensor->type == AK_GGML_Q8_0)
        quantize(values, count, stored);
    else
        ak_convert(tensor->type == AK_GGML_F16 ? ANEKIT_FP16 : ANEKIT_FP32, stored, ANEKIT_FP32,
                   values, count);
    ak_file_write(file, stored, stored_bytes(tensor->type, count));
    return ANEKIT_OK;
}

anekit_status ak_gguf_write_tensors(ak_file *file, const ak_gguf_tensor *tensors, size_t count,
                                    const anekit_gguf_options *options, anekit_diags *diags)
{
    uint64_t start = file->size_bytes, total = 0;
    size_t widest = 1;
    for (size_t i = 0; i < count; i++) {
        total += ak_gguf_tensor_bytes(&tensors[i]);
        widest = AK_MAX(widest, tensors[i].columns);
    }
    void *values;
    AK_TRY(ak_memory_alloc(widest * BATCH_ROWS * 2 * sizeof(float), "the export", &values, diags));
    anekit_status status = ANEKIT_OK;
    for (const ak_gguf_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        for (size_t row = 0; row < tensor->rows && status == ANEKIT_OK && !file->error;
             row += BATCH_ROWS) {
            if (options->progress && !options->progress(options->progress_context, tensor->name,
                                                        file->size_bytes - start, total))
                status = ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", AK_IN_FILE(file->path),
                                 "the export was cancelled, and nothing was written");
            else
                status = write_rows(file, tensor, row, values, diags);
        }
        ak_file_write(file, NULL, -file->size_bytes % AK_GGUF_ALIGNMENT);
        ak_storage_drop_pages(tensor->source.storage, tensor->source.data,
                              anekit_type_bytes(&tensor->source.type));
    }
    ak_memory_free(values);
    return status;
}
