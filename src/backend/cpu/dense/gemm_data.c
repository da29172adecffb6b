/* Reading the operands of a product and finishing its output. */
#include "backend/cpu/dense/gemm.h"

#include "base/common.h"

/* Handing a task to a spinning thread costs about as much as this many multiply-adds. */
#define WORK_PER_THREAD 100000

int64_t ak_dense_threads(const ak_pool *pool, double work)
{
    return (int64_t)AK_MAX(1, AK_MIN(work / WORK_PER_THREAD, ak_pool_threads(pool)));
}

void ak_matrix_copy(const ak_dense_kernels *kernels, const ak_matrix *from, int64_t row,
                    int64_t column, int64_t rows, int64_t columns, float *to, int64_t to_stride)
{
    const int64_t size = ak_format_bytes(from->format);
    const int64_t down = from->row_stride;
    const int64_t across = from->column_stride;
    const char *data = (const char *)from->data + (row * down + column * across) * size;
    if (columns == 1 && down == 1 && to_stride == 1) {
        kernels->copy(from->format, data, 0, to, 0, 1, rows);
    } else if (across == 1 || columns == 1) {
        kernels->copy(from->format, data, down, to, to_stride, rows, columns);
    } else if (down == 1) {
        kernels->transpose(from->format, data, across, to, to_stride, columns, rows);
    } else if (across == 2 && from->format == AK_FORMAT_FP32) {
        kernels->copy_even(from->format, data, down, to, to_stride, rows, columns);
    } else if (from->format == AK_FORMAT_FP32) {
        for (int64_t r = 0; r < rows; r++) {
            for (int64_t c = 0; c < columns; c++)
                to[r * to_stride + c] = ((const float *)data)[r * down + c * across];
        }
    } else {
        for (int64_t r = 0; r < rows; r++)
            kernels->copy(from->format, data + r * down * size, across, to + r * to_stride, 1,
                          columns, 1);
    }
}

void ak_row_map_offsets(const ak_row_map *map, int64_t first, int64_t count, int64_t *offsets)
{
    const int last = AK_ROW_MAP_RANK - 1;
    for (int64_t i = 0; i < count;) {
        int64_t index = first + i;
        int64_t run = AK_MIN(count - i, map->extents[last] - index % map->extents[last]);
        int64_t offset = 0;
        for (int axis = last; index > 0; axis--) {
            offset += index % map->extents[axis] * map->strides[axis];
            index /= map->extents[axis];
        }
        for (int64_t j = 0; j < run; j++)
            offsets[i++] = offset + j * map->strides[last];
    }
}

ak_epilogue ak_epilogue_remainder(const ak_epilogue *epilogue)
{
    ak_epilogue rest = *epilogue;
    rest.has_scale = false;
    rest.bias = NULL;
    rest.residual = NULL;
    rest.has_clamp = epilogue->has_clamp && !ak_epilogue_clamps_first(epilogue);
    return rest;
}

void ak_output_finish(const ak_output *output, const float *sums, int64_t sums_stride,
                      ak_dense_block block, int64_t bias_index, int worker)
{
    ak_epilogue e = output->epilogue;
    block.data = output->origin + block.offset;
    if (e.bias)
        e.bias += bias_index;
    if (e.residual)
        e.residual += block.offset;
    if (sums != block.data || e.has_scale || e.bias || e.residual || e.has_clamp ||
        e.activation != AK_DENSE_IDENTITY)
        output->kernels->finish(&e, sums, sums_stride, &block);
    if (e.on_block)
        e.on_block(e.context, &block, worker);
}
