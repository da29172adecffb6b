#include "backend/cpu/lower/dense.h"

#include <stdlib.h>

/* With fewer inputs to a scale, the scales would outweigh the weights. */
enum {
    SMALLEST_BLOCK = 8
};

bool ak_find_quantized(const ak_value *value, ak_quantized *q)
{
    const ak_op *op = value->op;
    bool is_affine = ak_op_is(op, "constexpr_affine_dequantize") || ak_op_is(op, "dequantize");
    const anekit_type *type = &value->tensor.type;
    if ((!is_affine && !ak_op_is(op, "constexpr_blockwise_shift_scale")) || type->rank < 2)
        return false;
    *q = (ak_quantized){op->args[0].values[0],
                        ak_op_arg(op, "scale"),
                        ak_op_arg(op, is_affine ? "zero_point" : "offset"),
                        {type->dims[0], ak_dims_product(type, 1, type->rank)},
                        {1, 1}};
    if (!q->data->tensor.data || !q->scale->tensor.data || (q->offset && !q->offset->tensor.data) ||
        ak_is_float(&q->data->tensor) || anekit_dtype_bits(q->data->tensor.type.dtype) < 4)
        return false;
    int64_t cells =
        (int64_t)AK_MAX(ak_count(&q->scale->tensor), q->offset ? ak_count(&q->offset->tensor) : 1);
    if (is_affine) {
        int64_t axis = (ak_op_int(op, "axis") + type->rank) % type->rank;
        if (axis < 2)
            q->grid[axis] = cells;
    } else {
        memcpy(q->grid, q->scale->tensor.type.dims, sizeof q->grid);
    }
    return q->grid[0] * q->grid[1] == cells;
}

/* Which axis of the quantized matrix the view's outputs run along, or -1. */
static int output_axis(const ak_quantized *q, const ak_cpu_view *matrix)
{
    for (int axis = 0; axis < 2; axis++) {
        ak_order order = {{axis, 1 - axis}};
        if (matrix->type.dims[0] == q->sizes[axis] && ak_view_is_whole(matrix, &order))
            return q->sizes[1 - axis] / q->grid[1 - axis] >= SMALLEST_BLOCK ? axis : -1;
    }
    return -1;
}

static anekit_status open_quantized(const ak_quantized *q, int axis, ak_weight_source *out,
                                    anekit_diags *diags)
{
    size_t rows = (size_t)q->grid[axis], columns = (size_t)q->grid[1 - axis];
    float *scale = out->parameters = malloc(2 * rows * columns * sizeof *scale);
    if (!scale)
        return ak_fail_memory(diags);
    float *offset = scale + rows * columns;
    bool has_offset = false;
    size_t scale_count = ak_count(&q->scale->tensor),
           offset_count = q->offset ? ak_count(&q->offset->tensor) : 0;
    for (size_t i = 0; i < rows * columns; i++) {
        size_t cell = axis == 0 ? i : i % columns * rows + i / columns;
        scale[i] = (float)ak_get(&q->scale->tensor, cell % scale_count);
        offset[i] = offset_count ? (float)ak_get(&q->offset->tensor, cell % offset_count) : 0;
        has_offset |= offset[i] != 0;
    }
    ak_weights *weights = &out->weights;
    weights->data = q->data->tensor.data;
    weights->storage = q->data->storage;
    weights->dtype = q->data->tensor.type.dtype;
    weights->quantization =
        (ak_quantization){scale, has_offset ? offset : NULL, weights->outputs / (int64_t)rows,
                          weights->inputs / (int64_t)columns};
    return ANEKIT_OK;
}

anekit_status ak_weight_source_open(const ak_cpu_view *matrix, ak_weight_source *out,
                                    anekit_diags *diags)
{
    const ak_value *origin = matrix->buffer->origin;
    *out = (ak_weight_source){{.dtype = matrix->type.dtype,
                               .outputs = matrix->type.dims[0],
                               .inputs = matrix->type.dims[1],
                               .output_stride = matrix->strides[0],
                               .input_stride = matrix->strides[1]}};
    ak_quantized q;
    int axis = ak_find_quantized(origin, &q) ? output_axis(&q, matrix) : -1;
    if (axis >= 0) {
        AK_TRY(open_quantized(&q, axis, out, diags));
    } else {
        ak_tensor tensor;
        AK_TRY(ak_constant_evaluate(origin, &tensor, &out->owner, diags));
        out->weights.storage = tensor.data == origin->tensor.data ? origin->storage : NULL;
        out->weights.data =
            (char *)tensor.data + matrix->offset * (int64_t)ak_dtype_bytes(tensor.type.dtype);
    }
    size_t bits = anekit_dtype_bits(out->weights.dtype);
    return ak_memory_check(ak_view_count(matrix) * bits / 8, "a packed weight", diags);
}

void ak_weight_source_close(ak_weight_source *source)
{
    ak_storage_release(source->owner);
    free(source->parameters);
}
