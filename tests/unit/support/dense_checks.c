#include "support/dense_checks.h"

#include "base/common.h"
#include "base/fp16.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>

int64_t dense_pick(uint64_t *seed, int64_t low, int64_t high)
{
    return low + (int64_t)(ak_random_next(seed) % (uint64_t)(high - low + 1));
}

bool dense_one_in(uint64_t *seed, int64_t odds)
{
    return dense_pick(seed, 1, odds) == 1;
}

void *dense_allocate(size_t bytes)
{
    size_t alignment = AK_DENSE_SCRATCH_ALIGNMENT;
    void *memory = aligned_alloc(alignment, ak_align_up(AK_MAX(bytes, 1), alignment));
    if (!memory)
        abort();
    return memset(memory, 0xff, bytes);
}

anekit_dtype dense_pick_dtype(uint64_t *seed, bool quantized_too)
{
    static const anekit_dtype dtypes[] = {ANEKIT_FP32, ANEKIT_FP32,  ANEKIT_FP16, ANEKIT_BF16,
                                          ANEKIT_INT8, ANEKIT_UINT8, ANEKIT_INT4, ANEKIT_UINT4};
    return dtypes[dense_pick(seed, 0, quantized_too ? 7 : 3)];
}

static int bits_of(anekit_dtype dtype)
{
    if (dtype == ANEKIT_INT4 || dtype == ANEKIT_UINT4)
        return 4;
    if (dtype == ANEKIT_INT8 || dtype == ANEKIT_UINT8)
        return 8;
    return dtype == ANEKIT_FP32 ? 32 : 16;
}

static bool is_unsigned(anekit_dtype dtype)
{
    return dtype == ANEKIT_UINT8 || dtype == ANEKIT_UINT4;
}

static double store_random(uint64_t *seed, const dense_array *array, int64_t i)
{
    const int bits = bits_of(array->dtype);
    float x = (float)(2 * ak_random_uniform(seed) - 1);
    uint16_t *halves = array->data;
    if (array->dtype == ANEKIT_FP32)
        return ((float *)array->data)[i] = x;
    if (array->dtype == ANEKIT_FP16)
        return ak_fp16_to_float(halves[i] = ak_fp16_from_float(x));
    if (array->dtype == ANEKIT_BF16)
        return ak_bf16_to_float(halves[i] = ak_bf16_from_float(x));
    int code = (int)dense_pick(seed, 0, (1 << bits) - 1);
    ((uint8_t *)array->data)[i * bits / 8] |= (uint8_t)(code << i * bits % 8);
    return !is_unsigned(array->dtype) && code >> (bits - 1) ? code - (1 << bits) : code;
}

dense_array dense_array_random(uint64_t *seed, anekit_dtype dtype, int64_t count)
{
    size_t bytes = (count * bits_of(dtype) + 7) / 8;
    dense_array array = {dtype, dense_allocate(bytes), dense_allocate(count * sizeof(double))};
    memset(array.data, 0, bytes);
    for (int64_t i = 0; i < count; i++)
        array.values[i] = store_random(seed, &array, i);
    return array;
}

void dense_array_quantize(uint64_t *seed, dense_array *array, const ak_weights *shape)
{
    const int bits = bits_of(array->dtype);
    if (bits > 8)
        return;
    ak_quantization *q = &array->quantization;
    q->block_outputs = dense_pick(seed, 0, 3);
    q->block_inputs = dense_one_in(seed, 2) ? 0 : dense_pick(seed, 1, 40);
    int64_t blocks = q->block_inputs ? (shape->inputs + q->block_inputs - 1) / q->block_inputs : 1;
    float *scale = dense_allocate(shape->outputs * blocks * sizeof(float));
    float *offset = dense_allocate(shape->outputs * blocks * sizeof(float));
    bool has_offset = dense_one_in(seed, 2);
    for (int64_t i = 0; i < shape->outputs * blocks; i++) {
        scale[i] = (float)(0.5 + ak_random_uniform(seed)) / (float)(1 << bits);
        offset[i] = has_offset ? (float)dense_pick(seed, -3, 7) : 0;
    }
    for (int64_t o = 0; o < shape->outputs; o++) {
        for (int64_t i = 0; i < shape->inputs; i++) {
            int64_t block = (q->block_outputs ? o / q->block_outputs : 0) * blocks +
                            (q->block_inputs ? i / q->block_inputs : 0);
            double *value = &array->values[o * shape->output_stride + i * shape->input_stride];
            *value = (*value - offset[block]) * scale[block];
        }
    }
    q->scale = scale;
    if (has_offset)
        q->offset = offset;
    else
        free(offset);
}

void dense_array_free(dense_array *array)
{
    free(array->data);
    free(array->values);
    free((void *)array->quantization.scale);
    free((void *)array->quantization.offset);
}

static void add_one(void *context, const ak_dense_block *block, int worker)
{
    const dense_output *output = context;
    bool sound = block->data == output->data + block->offset && worker < DENSE_THREADS;
    for (int64_t r = 0; r < block->rows; r++) {
        for (int64_t c = 0; c < block->columns; c++)
            block->data[r * block->row_stride + c] += sound ? 1 : NAN;
    }
}

void dense_output_init(dense_output *output, uint64_t *seed, int64_t count, int64_t bias_count,
                       bool may_be_in_place)
{
    *output = (dense_output){dense_allocate(count * sizeof(float)), count};
    output->expected = dense_allocate(count * sizeof(double));
    output->bias = dense_array_random(seed, ANEKIT_FP32, bias_count);
    output->residual = dense_array_random(seed, ANEKIT_FP32, count);
    ak_epilogue *e = &output->epilogue;
    *e =
        (ak_epilogue){.scale = -0.75F, .alpha = 0.125F, .low = -0.5F, .high = 6, .context = output};
    e->has_scale = dense_one_in(seed, 4);
    e->has_clamp = dense_one_in(seed, 4);
    e->bias = dense_one_in(seed, 2) ? output->bias.data : NULL;
    e->on_block = dense_one_in(seed, 2) ? add_one : NULL;
    if (dense_one_in(seed, 3))
        e->activation = (ak_dense_activation)dense_pick(seed, 1, AK_DENSE_LEAKY_RELU);
    if (dense_one_in(seed, 3)) {
        output->in_place = may_be_in_place && dense_one_in(seed, 2);
        e->residual = output->in_place ? output->data : output->residual.data;
    }
}

static double activate(const ak_epilogue *e, double x)
{
    switch (e->activation) {
    case AK_DENSE_GELU:
        return x * (1 + erf(x / sqrt(2))) / 2;
    case AK_DENSE_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case AK_DENSE_SILU:
        return x / (1 + exp(-x));
    case AK_DENSE_SIGMOID:
        return 1 / (1 + exp(-x));
    case AK_DENSE_TANH:
        return tanh(x);
    case AK_DENSE_HARD_SWISH:
        return x * fmin(fmax(x + 3, 0), 6) / 6;
    case AK_DENSE_LEAKY_RELU:
        return x < 0 ? e->alpha * x : x;
    default:
        return x;
    }
}

void dense_output_expect(dense_output *output, int64_t index, int64_t bias_index, double sum)
{
    const ak_epilogue *e = &output->epilogue;
    double y = sum * (e->has_scale ? e->scale : 1);
    y += e->bias ? output->bias.values[bias_index] : 0;
    y = activate(e, y + (e->residual ? output->residual.values[index] : 0));
    y = e->has_clamp ? fmin(fmax(y, e->low), e->high) : y;
    output->expected[index] = y + (e->on_block ? 1 : 0);
}

void dense_output_reset(dense_output *output)
{
    for (int64_t i = 0; i < output->count; i++) {
        bool is_read = output->in_place && !isnan(output->expected[i]);
        output->data[i] = is_read ? (float)output->residual.values[i] : NAN;
    }
}

double dense_output_error(const dense_output *output)
{
    double error = 0;
    for (int64_t i = 0; i < output->count; i++) {
        if (!isnan(output->expected[i]) != !isnan(output->data[i]))
            return INFINITY;
        error = fmax(error, fabs(output->expected[i] - output->data[i]));
    }
    return error;
}

void dense_output_free(dense_output *output)
{
    free(output->data);
    free(output->expected);
    dense_array_free(&output->bias);
    dense_array_free(&output->residual);
}
