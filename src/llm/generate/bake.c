/* Converting, scaling and quantizing matrices, and making constants of them. */
#include "base/fp16.h"
#include "base/pool.h"
#include "base/read_once.h"
#include "llm/generate/source.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* On the CPU, this many int8 weights share a step. A chip takes one step per output. */
    INT8_BLOCK = 64,
    GREATEST_WEIGHT = 32768,
    ROWS_PER_TASK = 16,
    TASKS_PER_DROP = 64,
};

typedef struct bake_job {
    const ak_llm_param *param;
    const ak_llm_tensor *from;
    ak_baked *to;
    float factor;
    float *rows;  /* ROWS_PER_TASK for each thread */
    float *peaks; /* one for each thread */
} bake_job;

static inline float element(const ak_llm_tensor *tensor, size_t index)
{
    if (tensor->type.dtype == ANEKIT_FP32)
        return ((const float *)tensor->data)[index];
    uint16_t bits = ((const uint16_t *)tensor->data)[index];
    return tensor->type.dtype == ANEKIT_BF16 ? ak_bf16_to_float(bits) : ak_fp16_to_float(bits);
}

static float peak_of(const float *values, size_t count)
{
    /* Magnitudes order as their bits do, and a NaN comes last. */
    uint32_t peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = AK_MAX(peak, ak_float_bits(values[i]) & 0x7fffffffU);
    return ak_float_from_bits(peak);
}

static void quantize(const float *values, size_t count, const ak_baked *to, size_t block)
{
    anekit_dtype dtype = to->steps.type.dtype;
    void *steps = to->steps.storage->data;
    ak_store(dtype, steps, block, fmax(peak_of(values, count) / 127, 0x1p-24));
    float inverse = 1 / (float)ak_load(dtype, steps, block);
    int8_t *out = (int8_t *)to->values.storage->data + block * count;
    for (size_t i = 0; i < count; i++) {
        float level = values[i] * inverse;
        level = level > -127 ? level : -127;
        level = level < 127 ? level : 127;
        out[i] = (int8_t)((int)(level + 128.5F) - 128);
    }
}

/* The head can be a quarter of a model, which is too much to keep mapped until its end. */
static void drop_rows_before(const bake_job *job, size_t task)
{
    if (job->param->is_transposed || task == 0 || task % TASKS_PER_DROP)
        return;
    const ak_llm_tensor *from = job->from;
    size_t task_bytes =
        ROWS_PER_TASK * (size_t)job->param->inputs * anekit_dtype_bits(from->type.dtype) / 8;
    ak_storage_drop_pages(from->storage,
                          (const char *)from->data + (task - TASKS_PER_DROP) * task_bytes,
                          TASKS_PER_DROP * task_bytes);
}

static void bake_rows(void *context, size_t task, int worker)
{
    const bake_job *job = context;
    const ak_llm_tensor from = *job->from;
    size_t inputs = (size_t)job->param->inputs, outputs = (size_t)job->param->outputs;
    size_t first = task * ROWS_PER_TASK, count = AK_MIN(ROWS_PER_TASK, outputs - first);
    size_t total = count * inputs;
    float *rows = job->rows + (size_t)worker * ROWS_PER_TASK * inputs;
    float factor = job->factor;
    drop_rows_before(job, task);
    if (job->param->is_transposed)
        for (size_t i = 0; i < inputs; i++)
            for (size_t row = 0; row < count; row++)
                rows[row * inputs + i] = factor * element(&from, i * outputs + first + row);
    else
        for (size_t i = 0; i < total; i++)
            rows[i] = factor * element(&from, first * inputs + i);
    job->peaks[worker] = peak_of((const float[]){job->peaks[worker], peak_of(rows, total)}, 2);

    const ak_baked *to = job->to;
    if (to->values.type.dtype == ANEKIT_FP16) {
        ak_convert(ANEKIT_FP16, (uint16_t *)to->values.storage->data + first * inputs, ANEKIT_FP32,
                   rows, total);
        return;
    }
    size_t blocks = (size_t)to->steps.type.dims[1], size = inputs / blocks;
    for (size_t block = 0; block < count * blocks; block++)
        quantize(rows + block * size, size, to, first * blocks + block);
}

/* The CPU packs a matrix once for all of its programs, and a chip reads it for each. */
static anekit_status allocate(ak_llm_tensor *tensor, bool is_for_chip, anekit_diags *diags)
{
    if (tensor->type.rank == 0)
        return ANEKIT_OK;
    AK_TRY((is_for_chip ? ak_storage_alloc : ak_read_once_alloc)(
        anekit_type_bytes(&tensor->type), "a converted weight", &tensor->storage, diags));
    tensor->data = tensor->storage->data;
    return ANEKIT_OK;
}

/* *peak is the greatest magnitude, with the factor. */
static anekit_status run_job(bake_job *job, ak_pool *pool, float *peak, anekit_diags *diags)
{
    size_t threads = (size_t)ak_pool_threads(pool);
    job->peaks = calloc(threads * (1 + ROWS_PER_TASK * (size_t)job->param->inputs), sizeof(float));
    if (!job->peaks)
        return ak_fail_memory(diags);
    job->rows = job->peaks + threads;
    ak_pool_for(pool, ((size_t)job->param->outputs + ROWS_PER_TASK - 1) / ROWS_PER_TASK, bake_rows,
                job);
    *peak = peak_of(job->peaks, threads);
    free(job->peaks);
    if (!isfinite(*peak))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "not-finite", NULL,
                       "the tensor %s holds a NaN or an infinity", job->param->name);
    return ANEKIT_OK;
}

static anekit_status convert(bake_job *job, ak_product_scales *scales, ak_pool *pool,
                             anekit_diags *diags)
{
    AK_TRY(allocate(&job->to->values, scales != NULL, diags));
    AK_TRY(allocate(&job->to->steps, scales != NULL, diags));
    float peak;
    job->factor = scales ? (float)(scales->sums / scales->input) : 1;
    AK_TRY(run_job(job, pool, &peak, diags));
    if (scales && peak > GREATEST_WEIGHT) {
        scales->sums *= exp2(floor(log2((double)GREATEST_WEIGHT / peak)));
        job->factor = (float)(scales->sums / scales->input);
        AK_TRY(run_job(job, pool, &peak, diags));
    }
    if (peak > AK_FP16_MAX && job->to->values.type.dtype == ANEKIT_FP16)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "not-finite", NULL,
                       "the tensor %s holds %g, which is beyond fp16", job->param->name, peak);
    ak_storage_drop_pages(job->from->storage, job->from->data, anekit_type_bytes(&job->from->type));
    return ANEKIT_OK;
}

static anekit_status bake_matrix(ak_baked *to, const ak_llm_source *source,
                                 const ak_llm_param *param, ak_product_scales *scales,
                                 ak_pool *pool, anekit_diags *diags)
{
    const ak_llm_tensor *from =
        source->weights.count ? &source->weights.tensors[param->index] : NULL;
    bool is_as_wanted =
        source->width == AK_WEIGHTS_STORED ||
        (source->width == AK_WEIGHTS_FP16 && from && from->type.dtype == ANEKIT_FP16);
    if (from && !scales && is_as_wanted) {
        *to = (ak_baked){*from, .is_transposed = param->is_transposed};
        ak_storage_retain(from->storage);
        return ANEKIT_OK;
    }
    to->values.type = (anekit_type){ANEKIT_FP16, 2, {param->outputs, param->inputs}};
    /* A few of the head's inputs can be huge. A chip's one step per row is too coarse for them,
     * and for GPT-2's so is a step per block. */
    bool stays_wide =
        !param->is_projection && (scales || source->params.config.family == AK_LLM_GPT2);
    if (source->width == AK_WEIGHTS_INT8 && !stays_wide) {
        int64_t blocks = scales || param->inputs % INT8_BLOCK ? 1 : param->inputs / INT8_BLOCK;
        to->values.type.dtype = ANEKIT_INT8;
        to->steps.type =
            (anekit_type){scales ? ANEKIT_FP16 : ANEKIT_FP32, 2, {param->outputs, blocks}};
    }
    return from ? convert(&(bake_job){param, from, to}, scales, pool, diags) : ANEKIT_OK;
}

anekit_status ak_llm_bake(ak_baked *baked, const ak_llm_source *source, ak_llm_scales *scales,
                          anekit_diags *diags)
{
    const ak_llm_params *params = &source->params;
    const ak_llm_param *head = ak_llm_param_find(params, AK_NO_LAYER, AK_ROLE_HEAD);
    bool converts = scales || source->width != AK_WEIGHTS_STORED;
    ak_pool *pool =
        converts ? ak_pool_create((int)AK_MIN(source->threads, AK_POOL_MAX_THREADS)) : NULL;
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; status == ANEKIT_OK && i < params->count; i++) {
        const ak_llm_param *param = &params->items[i];
        if (!param->is_projection && param != head)
            continue;
        status = ak_llm_progress(source, "preparing weights", i, params->count, diags);
        if (status == ANEKIT_OK)
            status = bake_matrix(&baked[i], source, param, scales ? &scales->products[i] : NULL,
                                 pool, diags);
    }
    ak_pool_destroy(pool);
    return status;
}

void ak_baked_free(ak_baked *baked, size_t count)
{
    for (size_t i = 0; baked && i < count; i++) {
        ak_storage_release(baked[i].values.storage);
        ak_storage_release(baked[i].steps.storage);
        baked[i] = (ak_baked){0};
    }
}

static anekit_value *rows_literal(ak_builder *b, const ak_llm_tensor *tensor,
                                  const ak_llm_param *matrix, int rank)
{
    anekit_type type = tensor->type;
    size_t row_bytes = (size_t)type.dims[1] * anekit_dtype_bits(type.dtype) / 8;
    if (!matrix->is_projection)
        type.dims[0] = matrix->outputs;
    type.rank = rank;
    const char *data = tensor->data;
    return ak_builder_literal(b, &type, data ? data + (size_t)matrix->first_row * row_bytes : NULL,
                              tensor->storage);
}

anekit_value *ak_baked_constant(ak_net *net, const ak_baked *baked, const ak_llm_param *matrix)
{
    ak_builder *b = net->builder;
    anekit_dtype dtype = baked->values.type.dtype;
    anekit_value *values = rows_literal(b, &baked->values, matrix, 2);
    if (dtype == ANEKIT_INT8 && baked->steps.type.dims[1] == 1) {
        int8_t zero = 0;
        anekit_value *steps = rows_literal(b, &baked->steps, matrix, 1);
        anekit_value *zero_point = ak_builder_literal(b, &(anekit_type){ANEKIT_INT8}, &zero, NULL);
        anekit_value *axis =
            ak_builder_literal(b, &(anekit_type){ANEKIT_INT32}, &(int32_t){0}, NULL);
        return ANEKIT_OP(b, "constexpr_affine_dequantize", {"quantized_data", values},
                         {"scale", steps}, {"zero_point", zero_point}, {"axis", axis});
    }
    if (dtype == ANEKIT_INT8)
        return ANEKIT_OP(b, "constexpr_blockwise_shift_scale", {"data", values},
                         {"scale", rows_literal(b, &baked->steps, matrix, 2)});
    values = ak_builder_const(b, matrix->port, values);
    if (dtype == net->dtype)
        return values;
    return ANEKIT_OP(b, "cast", {"x", values},
                     {"dtype", anekit_builder_string(b, anekit_dtype_name(net->dtype))});
}

anekit_value *ak_llm_vector_constant(ak_net *net, const ak_llm_source *source,
                                     const ak_llm_param *vector, double factor)
{
    ak_builder *b = net->builder;
    anekit_type type = vector->type;
    type.dtype = net->dtype;
    if (!source->weights.count)
        return ak_builder_const(b, vector->port, ak_builder_literal(b, &type, NULL, NULL));
    void *values = malloc(anekit_type_bytes(&type));
    if (!values)
        return ak_builder_fail_memory(b);
    const ak_llm_tensor *from = &source->weights.tensors[vector->index];
    for (size_t i = 0; i < (size_t)vector->outputs; i++)
        ak_store(type.dtype, values, i, factor * element(from, i));
    /* Reading a few bytes maps many pages on both sides of them. */
    if (from->storage)
        ak_storage_drop_pages(from->storage, from->storage->data, from->storage->size_bytes);
    anekit_value *constant = anekit_builder_constant(b, vector->port, &type, values);
    free(values);
    return constant;
}
