#include "ops/operands.h"

#include "base/fp16.h"

anekit_status ak_require_positive(const ak_call *call, int param, int64_t *out)
{
    *out = ak_call_int(call, param);
    if (*out < 1)
        return ak_call_invalid(call, "%s is %" PRId64 ", but must be at least 1",
                               call->def->params[param].name, *out);
    return ANEKIT_OK;
}

anekit_status ak_dims_from_argument(const ak_call *call, int param, int begin, anekit_type *type)
{
    const ak_tensor *sizes = call->args[param];
    for (int axis = begin; axis < type->rank; axis++) {
        type->dims[axis] = ANEKIT_DIM_UNKNOWN;
        if (!sizes->data)
            continue;
        type->dims[axis] = ak_get_int(sizes, ak_count(sizes) - (size_t)(type->rank - axis));
        if (type->dims[axis] < 0)
            return ak_call_invalid(call, "%s holds %" PRId64 ", but a size cannot be negative",
                                   call->def->params[param].name, type->dims[axis]);
    }
    return ANEKIT_OK;
}

double ak_nominal_count(const anekit_type *type, int begin, int end)
{
    double count = 1;
    for (int axis = begin; axis < end; axis++)
        count *= type->dims[axis] == ANEKIT_DIM_UNKNOWN ? 1 : (double)type->dims[axis];
    return count;
}

/* The dtypes that weights are stored in get loops of their own, since models load through here. */
void ak_read_doubles(const ak_tensor *tensor, size_t index, size_t count, double *to)
{
    anekit_dtype dtype = tensor->type.dtype;
    const uint8_t *bytes = tensor->data;
    if (dtype == ANEKIT_FP16) {
        for (size_t i = 0; i < count; i++)
            to[i] = ak_fp16_to_float(((const uint16_t *)tensor->data)[index + i]);
    } else if (dtype == ANEKIT_FP32) {
        for (size_t i = 0; i < count; i++)
            to[i] = ((const float *)tensor->data)[index + i];
    } else if (dtype == ANEKIT_INT8 || dtype == ANEKIT_UINT8) {
        int sign = dtype == ANEKIT_INT8 ? 0x80 : 0;
        for (size_t i = 0; i < count; i++)
            to[i] = (bytes[index + i] ^ sign) - sign;
    } else if (dtype == ANEKIT_INT4 || dtype == ANEKIT_UINT4) {
        int sign = dtype == ANEKIT_INT4 ? 0x8 : 0;
        for (size_t i = index; i < index + count; i++)
            to[i - index] = ((bytes[i / 2] >> i % 2 * 4 & 0xf) ^ sign) - sign;
    } else {
        for (size_t i = 0; i < count; i++)
            to[i] = ak_get(tensor, index + i);
    }
}

void ak_write_doubles(ak_tensor *tensor, size_t index, size_t count, const double *from)
{
    if (tensor->type.dtype == ANEKIT_FP16) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)tensor->data)[index + i] = ak_fp16_from_double(from[i]);
    } else if (tensor->type.dtype == ANEKIT_FP32) {
        for (size_t i = 0; i < count; i++)
            ((float *)tensor->data)[index + i] = (float)from[i];
    } else {
        for (size_t i = 0; i < count; i++)
            ak_set(tensor, index + i, from[i]);
    }
}

void ak_dot_rows(const double *rows, size_t count, size_t length, const double *vector, double *out)
{
    size_t r = 0;
    /* Four sums at once hide the latency of the additions. */
    for (; r + 4 <= count; r += 4) {
        const double *row = rows + r * length;
        double sums[4] = {0};
        for (size_t i = 0; i < length; i++) {
            sums[0] += row[i] * vector[i];
            sums[1] += row[length + i] * vector[i];
            sums[2] += row[2 * length + i] * vector[i];
            sums[3] += row[3 * length + i] * vector[i];
        }
        memcpy(out + r, sums, sizeof sums);
    }
    for (; r < count; r++) {
        double sum = 0;
        for (size_t i = 0; i < length; i++)
            sum += rows[r * length + i] * vector[i];
        out[r] = sum;
    }
}

static void add_digit(ak_block_cursor *cursor, size_t limit, size_t stride)
{
    if (limit == 1)
        return;
    if (stride == 0 && cursor->digit_count == 0) {
        cursor->run *= limit;
        return;
    }
    cursor->digits[cursor->digit_count].limit = limit;
    cursor->digits[cursor->digit_count++].stride = stride;
}

void ak_block_cursor_start(ak_block_cursor *cursor, const anekit_type *shape, const int64_t *grid)
{
    *cursor = (ak_block_cursor){.run = 1};
    size_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        add_digit(cursor, (size_t)(shape->dims[axis] / grid[axis]), 0);
        add_digit(cursor, (size_t)grid[axis], stride);
        stride *= (size_t)grid[axis];
    }
    cursor->left = cursor->run;
}

void ak_block_cursor_start_axes(ak_block_cursor *cursor, const anekit_type *shape, uint32_t axes)
{
    int64_t grid[ANEKIT_MAX_RANK];
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        grid[axis] = axes >> axis & 1U ? shape->dims[axis] : 1;
    ak_block_cursor_start(cursor, shape, grid);
}
