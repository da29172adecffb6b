/* max_pool, avg_pool and l2_pool. */
#include "ops/operands.h"
#include "ops/registry.h"
#include "ops/window.h"

#include <math.h>

typedef enum pool_kind {
    POOL_MAX,
    POOL_AVERAGE,
    POOL_L2
} pool_kind;
static const pool_kind kinds[] = {POOL_MAX, POOL_AVERAGE, POOL_L2};

static pool_kind kind_of(const ak_call *call)
{
    return *(const pool_kind *)call->def->variant;
}

static anekit_status pool_infer(ak_call *call)
{
    if (kind_of(call) == POOL_L2)
        AK_TRY(ak_require_rank(call, AK_POOL_X, 3, 4));
    ak_window window;
    AK_TRY(ak_pool_window(call, &window));
    call->results[0].type = ak_window_result(&window, call->args[AK_POOL_X]->type.dtype);
    return ANEKIT_OK;
}

static double pool_at(pool_kind kind, const ak_window *w, const double *plane,
                      const int64_t *position)
{
    int64_t begin[AK_MAX_SPATIAL], end[AK_MAX_SPATIAL];
    double divisor = 1;
    for (int i = 0; i < AK_MAX_SPATIAL; i++) {
        int64_t start = position[i] * w->strides[i] - w->pad_before[i];
        int64_t stop = AK_MIN(start + w->kernel[i], w->in[i] + w->pad_after[i]);
        begin[i] = AK_MAX(start, 0);
        end[i] = AK_MIN(stop, w->in[i]);
        if (begin[i] >= end[i])
            return kind == POOL_MAX ? -INFINITY : 0;
        divisor *= (double)(w->exclude_padding ? end[i] - begin[i] : stop - start);
    }
    double total = kind == POOL_MAX ? -INFINITY : 0;
    for (int64_t d = begin[0]; d < end[0]; d++) {
        for (int64_t h = begin[1]; h < end[1]; h++) {
            const double *row = plane + (d * w->in[1] + h) * w->in[2];
            for (int64_t x = begin[2]; x < end[2]; x++) {
                if (kind == POOL_MAX)
                    total = row[x] > total || isnan(row[x]) ? row[x] : total;
                else
                    total += kind == POOL_L2 ? row[x] * row[x] : row[x];
            }
        }
    }
    if (kind == POOL_AVERAGE)
        return total / divisor;
    return kind == POOL_L2 ? sqrt(total) : total;
}

static anekit_status pool_eval(ak_call *call)
{
    ak_window window;
    AK_TRY(ak_pool_window(call, &window));
    window = ak_window_widen(&window, AK_MAX_SPATIAL);
    size_t plane_size = (size_t)ak_window_volume(window.in);
    double *plane = ak_call_scratch(call, plane_size, sizeof(double));
    if (!plane)
        return ANEKIT_ERROR_MEMORY;
    const anekit_type *positions = AK_SHAPE(3, window.out[0], window.out[1], window.out[2]);
    int64_t position[ANEKIT_MAX_RANK] = {0};
    size_t written = 0;
    for (size_t p = 0; p < (size_t)(window.batch * window.in_channels); p++) {
        ak_read_doubles(call->args[AK_POOL_X], p * plane_size, plane_size, plane);
        do
            ak_set(&call->results[0], written++, pool_at(kind_of(call), &window, plane, position));
        while (ak_index_next(positions, position));
    }
    return ANEKIT_OK;
}

static double pool_flops(const ak_call *call)
{
    const anekit_type *result = &call->results[0].type;
    double flops = ak_nominal_count(result, 0, result->rank);
    for (int i = 0; i < result->rank - 2; i++)
        flops *= ak_get(call->args[AK_POOL_KERNEL_SIZES], (size_t)i);
    return flops;
}

/* clang-format off */
#define POOL_PARAMS \
    {"x", AK_FLOATS}, \
    {"kernel_sizes", AK_INT32, AK_KNOWN}, \
    {"strides", AK_INT32, AK_OPTIONAL | AK_KNOWN}, \
    {"pad_type", AK_STRING, AK_SETTING}, \
    {"pad", AK_INT32, AK_OPTIONAL | AK_KNOWN}, \
    {"ceil_mode", AK_BOOL, AK_SETTING, "false"}
/* clang-format on */

static const ak_param pool_params[] = {POOL_PARAMS, {0}};
static const ak_param average_params[] = {
    POOL_PARAMS,
    {"exclude_padding_from_average", AK_BOOL, AK_SETTING, "false"},
    {0},
};

const ak_op_def ak_ops_pool[] = {
    {"max_pool", 0, AK_CLASS_OTHER, pool_params, pool_infer, pool_eval, .flops = pool_flops,
     .variant = &kinds[POOL_MAX], .grad = ak_grad_max_pool},
    {"avg_pool", 0, AK_CLASS_OTHER, average_params, pool_infer, pool_eval, .flops = pool_flops,
     .variant = &kinds[POOL_AVERAGE], .grad = ak_grad_avg_pool},
    {"l2_pool", 0, AK_CLASS_OTHER, pool_params, pool_infer, pool_eval, .flops = pool_flops,
     .variant = &kinds[POOL_L2], .grad = ak_grad_l2_pool},
    {0},
};
