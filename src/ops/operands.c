#include "ops/operands.h"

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

void ak_read_doubles(const ak_tensor *tensor, size_t index, size_t count, double *to)
{
    ak_tensor run = {.type = {ANEKIT_FP64, 1, {(int64_t)count}}};
    run.data = to;
    if (count > 0)
        ak_copy_elements(&run, 0, tensor, index, count);
}

void ak_write_doubles(ak_tensor *tensor, size_t index, size_t count, const double *from)
{
    const ak_tensor run = {.type = {ANEKIT_FP64, 1, {(int64_t)count}}, .data = (void *)from};
    if (count > 0)
        ak_copy_elements(tensor, index, &run, 0, count);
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
    for (int axis = 0; axis < shape->rank; axis++)
        grid[axis] = axes >> axis & 1U ? shape->dims[axis] : 1;
    ak_block_cursor_start(cursor, shape, grid);
}
