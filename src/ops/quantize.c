/* Affine quantization: value = (stored - offset) * scale, with a scale and offset per block. */
#include "ops/compressed.h"
#include "ops/operands.h"
#include "ops/registry.h"

#include <math.h>

#define CHUNK 512

/* Every op here has its parameters in these places. */
enum {
    DATA,
    SCALE,
    OFFSET,
    AXIS,
    OUTPUT_DTYPE
};
enum {
    DATA_MASK = OFFSET + 1
};

/* Gives each element's scale and offset in turn. */
typedef struct scaler {
    ak_block_cursor cursor;
    const ak_tensor *scales, *offsets;
    size_t scale_step, offset_step; /* 0 where one value serves all blocks */
    size_t block;
    double scale, offset;
} scaler;

static void start_scaler(scaler *s, const ak_call *call)
{
    s->scales = call->args[SCALE];
    s->offsets = call->args[OFFSET];
    s->scale_step = ak_count(s->scales) > 1;
    s->offset_step = s->offsets && ak_count(s->offsets) > 1;
    s->block = SIZE_MAX;
    s->scale = 1;
    s->offset = 0;
}

static inline void select_block(scaler *s, size_t block)
{
    if (block == s->block)
        return;
    s->block = block;
    s->scale = ak_get(s->scales, block * s->scale_step);
    if (s->offsets)
        s->offset = ak_get(s->offsets, block * s->offset_step);
}

static anekit_status start_per_axis(scaler *s, const ak_call *call)
{
    const anekit_type *shape = &call->args[DATA]->type;
    start_scaler(s, call);
    int axis = 0;
    bool has_axis = s->scale_step || s->offset_step;
    if (has_axis)
        AK_TRY(ak_call_axis(call, ak_call_int(call, AXIS), shape->rank, &axis));
    ak_block_cursor_start_axes(&s->cursor, shape, has_axis ? 1U << axis : 0);
    return ANEKIT_OK;
}

/* With a mask, the data holds only the elements whose bit is set. */
static void dequantize(scaler *s, const ak_tensor *data, const uint8_t *mask, ak_tensor *result)
{
    double values[CHUNK];
    size_t total = ak_count(data), position = 0;
    for (size_t first = 0; first < total; first += CHUNK) {
        size_t count = AK_MIN(CHUNK, total - first);
        ak_read_doubles(data, first, count, values);
        for (size_t i = 0; i < count;) {
            while (mask && !ak_packed_field(mask, position++, 1))
                ak_block_cursor_next(&s->cursor);
            size_t run = mask ? 1 : count - i;
            select_block(s, ak_block_cursor_take(&s->cursor, &run));
            double scale = s->scale, offset = s->offset;
            for (; run > 0; run--, i++)
                values[i] = (values[i] - offset) * scale;
        }
        ak_write_doubles(result, first, count, values);
    }
}

static anekit_status check_per_axis(const ak_call *call)
{
    const anekit_type *shape = &call->args[DATA]->type;
    int axis = 0;
    if (call->args[AXIS])
        AK_TRY(ak_call_axis(call, ak_call_int(call, AXIS), shape->rank, &axis));
    for (int param = SCALE; param <= OFFSET; param++) {
        if (!call->args[param])
            continue;
        AK_TRY(ak_require_rank(call, param, 0, 1));
        if (ak_count(call->args[param]) == 1)
            continue;
        if (!call->args[AXIS])
            return ak_call_invalid(call, "%s is a vector, so axis must say what it runs along",
                                   call->def->params[param].name);
        AK_TRY(ak_require_shape(call, param, AK_SHAPE(1, shape->dims[axis])));
    }
    return ANEKIT_OK;
}

static void set_result(ak_call *call, size_t result, anekit_dtype dtype)
{
    call->results[result].type = call->args[DATA]->type;
    call->results[result].type.dtype = dtype;
}

static anekit_status dequantize_infer(ak_call *call)
{
    set_result(call, 0, call->args[SCALE]->type.dtype);
    return check_per_axis(call);
}

static anekit_status dequantize_eval(ak_call *call)
{
    scaler s;
    AK_TRY(start_per_axis(&s, call));
    dequantize(&s, call->args[DATA], NULL, &call->results[0]);
    return ANEKIT_OK;
}

static anekit_status quantize_infer(ak_call *call)
{
    static const char *const names[] = {"int8", "uint8", NULL};
    int choice;
    AK_TRY(ak_call_choice(call, OUTPUT_DTYPE, names, &choice));
    anekit_dtype dtype = choice == 0 ? ANEKIT_INT8 : ANEKIT_UINT8;
    const ak_tensor *zero_point = call->args[OFFSET];
    if (zero_point && zero_point->type.dtype != dtype)
        return ak_call_invalid(call, "zero_point is %s, but must be %s like output_dtype",
                               anekit_dtype_name(zero_point->type.dtype), names[choice]);
    set_result(call, 0, dtype);
    return check_per_axis(call);
}

static anekit_status quantize_eval(ak_call *call)
{
    scaler s;
    AK_TRY(start_per_axis(&s, call));
    double values[CHUNK];
    size_t total = ak_count(call->args[DATA]);
    for (size_t first = 0; first < total; first += CHUNK) {
        size_t count = AK_MIN(CHUNK, total - first);
        ak_read_doubles(call->args[DATA], first, count, values);
        for (size_t i = 0; i < count; i++) {
            select_block(&s, ak_block_cursor_next(&s.cursor));
            values[i] = rint(values[i] / s.scale) + s.offset;
        }
        ak_write_doubles(&call->results[0], first, count, values); /* saturates */
    }
    return ANEKIT_OK;
}

static anekit_status check_blocks(const ak_call *call, int shape_param)
{
    const anekit_type *shape = &call->args[shape_param]->type;
    AK_TRY(ak_require_rank(call, shape_param, 1, ANEKIT_MAX_RANK));
    AK_TRY(ak_require_rank(call, SCALE, shape->rank, shape->rank));
    AK_TRY(ak_require_grid(call, SCALE, shape));
    AK_TRY(ak_require_shape_if_given(call, OFFSET, &call->args[SCALE]->type));
    const ak_tensor *offset = call->args[OFFSET];
    anekit_dtype stored = call->args[DATA]->type.dtype;
    if (offset && !anekit_dtype_is_float(offset->type.dtype) && offset->type.dtype != stored)
        return ak_call_invalid(call, "offset is %s, but must be a float or %s like the data",
                               anekit_dtype_name(offset->type.dtype), anekit_dtype_name(stored));
    return ANEKIT_OK;
}

static anekit_status blockwise_infer(ak_call *call)
{
    set_result(call, 0, call->args[SCALE]->type.dtype);
    return check_blocks(call, DATA);
}

static anekit_status blockwise_eval(ak_call *call)
{
    scaler s;
    start_scaler(&s, call);
    ak_block_cursor_start(&s.cursor, &call->args[DATA]->type, s.scales->type.dims);
    dequantize(&s, call->args[DATA], NULL, &call->results[0]);
    return ANEKIT_OK;
}

static anekit_status sparse_blockwise_infer(ak_call *call)
{
    AK_TRY(ak_call_set_result_count(call, 2));
    call->results[0].type = call->args[DATA_MASK]->type;
    set_result(call, 1, call->args[SCALE]->type.dtype);
    AK_TRY(check_blocks(call, DATA_MASK));
    return ak_require_mask(call, DATA_MASK, DATA, &call->args[DATA_MASK]->type);
}

static anekit_status sparse_blockwise_eval(ak_call *call)
{
    const ak_tensor *mask = call->args[DATA_MASK];
    AK_TRY(ak_require_mask(call, DATA_MASK, DATA, &mask->type));
    memcpy(call->results[0].data, mask->data, ak_bytes(mask));
    scaler s;
    start_scaler(&s, call);
    ak_block_cursor_start(&s.cursor, &mask->type, s.scales->type.dims);
    dequantize(&s, call->args[DATA], mask->data, &call->results[1]);
    return ANEKIT_OK;
}

#define STORED (AK_FLOATS | AK_BYTES | AK_NIBBLES)

static const ak_param quantize_params[] = {
    {"input", AK_FLOATS, AK_SAME},
    {"scale", AK_FLOATS, AK_SAME | AK_CONST},
    {"zero_point", AK_BYTES, AK_CONST | AK_OPTIONAL},
    {"axis", AK_INT32, AK_SETTING | AK_OPTIONAL},
    {"output_dtype", AK_STRING, AK_SETTING},
    {0},
};

static const ak_param dequantize_params[] = {
    {"input", AK_BYTES, AK_SAME},
    {"scale", AK_FLOATS, AK_CONST},
    {"zero_point", AK_BYTES, AK_SAME | AK_CONST | AK_OPTIONAL},
    {"axis", AK_INT32, AK_SETTING | AK_OPTIONAL},
    {0},
};

static const ak_param affine_params[] = {
    {"quantized_data", AK_BYTES, AK_CONST | AK_ATTRIBUTE},
    {"scale", AK_FLOATS, AK_CONST | AK_ATTRIBUTE},
    {"zero_point", AK_BYTES | AK_DTYPE(ANEKIT_FP32), AK_CONST | AK_ATTRIBUTE},
    {"axis", AK_INT32, AK_SETTING | AK_ATTRIBUTE},
    {0},
};

static const ak_param blockwise_params[] = {
    {"data", STORED, AK_CONST},
    {"scale", AK_FLOATS, AK_CONST},
    {"offset", STORED, AK_CONST | AK_OPTIONAL},
    {0},
};

static const ak_param sparse_blockwise_params[] = {
    {"nonzero_data", STORED, AK_CONST},
    {"scale", AK_FLOATS, AK_CONST},
    {"offset", STORED, AK_CONST | AK_OPTIONAL},
    {"data_mask", AK_MASK, AK_CONST},
    {0},
};

const ak_op_def ak_ops_quantize[] = {
    {"quantize", 17, AK_CLASS_OTHER, quantize_params, quantize_infer, quantize_eval},
    {"dequantize", 17, AK_CLASS_OTHER, dequantize_params, dequantize_infer, dequantize_eval},
    {"constexpr_affine_dequantize", 16, AK_CLASS_CONSTEXPR, affine_params, dequantize_infer,
     dequantize_eval},
    {"constexpr_blockwise_shift_scale", 18, AK_CLASS_CONSTEXPR, blockwise_params, blockwise_infer,
     blockwise_eval},
    {"constexpr_sparse_blockwise_shift_scale", 18, AK_CLASS_CONSTEXPR, sparse_blockwise_params,
     sparse_blockwise_infer, sparse_blockwise_eval},
    {0},
};
