/* Reductions, softmax and norms. They work in whatever order their argument lies in memory. */
#include "backend/cpu/lower/lower.h"
#include "ops/norm.h"
#include "ops/reduce.h"

#include <math.h>

enum {
    COLUMN_BLOCK = 256
};

/* x is [outer, length, inner]. */
typedef struct reduce_step {
    ak_reduction kind;
    ak_ref y, x;
    size_t outer, length, inner;
    const ak_reducer *reducers;
} reduce_step;

static size_t column_blocks(const reduce_step *step)
{
    return (step->inner + COLUMN_BLOCK - 1) / COLUMN_BLOCK;
}

static void reduce_part(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const reduce_step *step = task->step;
    const ak_reducer *reducer = &step->reducers[step->kind];
    const float *x = ak_at(step->x);
    float *y = ak_at(step->y);
    size_t kept = step->kind == AK_REDUCE_SOFTMAX ? step->length : 1;
    if (step->inner == 1) {
        reducer->rows(y + begin * kept, x + begin * step->length, end - begin, step->length);
        return;
    }
    for (size_t item = begin; item < end; item++) {
        size_t plane = item / column_blocks(step);
        size_t column = item % column_blocks(step) * COLUMN_BLOCK;
        reducer->columns(y + plane * kept * step->inner + column,
                         x + plane * step->length * step->inner + column,
                         AK_MIN(COLUMN_BLOCK, step->inner - column), step->length, step->inner);
    }
}

static anekit_status run_reduce(void *data, ak_run *run)
{
    const reduce_step *step = data;
    size_t cost = 2 * step->length * AK_MIN(step->inner, COLUMN_BLOCK);
    ak_run_ranges(run->cpu, step->outer * column_blocks(step),
                  step->kind >= AK_REDUCE_LOG_SUM_EXP ? 6 * cost : cost, reduce_part,
                  &(ak_task){step, run->cpu->kernels});
    return ANEKIT_OK;
}

/* Over the axes at places [first, end) of `order`, in which x is dense. They stay, with size 1. */
static ak_cpu_view emit_reduce(ak_compiler *c, ak_reduction kind, const ak_cpu_view *x,
                               const ak_order *order, int first, int end)
{
    anekit_type type = x->type;
    for (int i = first; i < end && kind != AK_REDUCE_SOFTMAX; i++)
        type.dims[order->axes[i]] = 1;
    if (kind == AK_REDUCE_ARGMAX || kind == AK_REDUCE_ARGMIN)
        type.dtype = ANEKIT_INT32;
    ak_cpu_view y = ak_new_view(c, &type, order);
    anekit_type stored = ak_view_permute(x, order).type;
    reduce_step step = {kind,
                        ak_writes(c, &y),
                        ak_reads(c, x),
                        (size_t)ak_dims_product(&stored, 0, first),
                        (size_t)ak_dims_product(&stored, first, end),
                        (size_t)ak_dims_product(&stored, end, stored.rank),
                        x->type.dtype == ANEKIT_INT32 ? ak_integer_reducers
                                                      : c->cpu->kernels->reducers};
    AK_EMIT(c, kind == AK_REDUCE_SOFTMAX ? "softmax" : "reduce", run_reduce, step);
    return y;
}

static ak_cpu_view dense_in_own_order(ak_compiler *c, ak_order *order)
{
    ak_cpu_view x = ak_argument(c, 0);
    *order = ak_view_order(&x);
    return ak_require_value(c, c->op->args[0].values[0], ak_working_type(&x.type).dtype, order);
}

static ak_reduction later_pass(ak_reduction kind)
{
    return kind == AK_REDUCE_SUM_ABS || kind == AK_REDUCE_SUM_SQUARE ? AK_REDUCE_SUM : kind;
}

/* One pass for each run of adjacent axes, from the innermost. */
static ak_cpu_view reduce_axes(ak_compiler *c, ak_reduction kind, uint32_t axes)
{
    ak_order order;
    ak_cpu_view x = dense_in_own_order(c, &order);
    bool has_run = false;
    for (int end = x.type.rank; end > 0; end--) {
        int first = end;
        while (first > 0 && (axes >> order.axes[first - 1] & 1))
            first--;
        if (first == end)
            continue;
        /* The mean of a channels-last image takes its rows first, which lets each thread read
         * those that it has just written. */
        if (end - first > 1 && end < x.type.rank && first <= 1) {
            x = emit_reduce(c, kind, &x, &order, first + 1, end);
            kind = later_pass(kind);
        }
        x = emit_reduce(c, kind, &x, &order, first, end);
        kind = later_pass(kind);
        has_run = true;
        end = first + 1;
    }
    return has_run ? x : emit_reduce(c, kind, &x, &order, x.type.rank, x.type.rank);
}

enum {
    THEN_MEAN = 1 << 8,
    THEN_SQRT = 1 << 9,
    THEN_LOG = 1 << 10,
    KIND_BITS = 0xff
};

static bool lower_reduce(ak_compiler *c, const ak_call *call, int variant)
{
    uint32_t axes = 0;
    bool suits_ints = call->args[0]->type.dtype == ANEKIT_INT32 && variant <= KIND_BITS &&
                      ak_integer_reducers[variant].rows;
    if (!(ak_is_float(call->args[0]) || suits_ints) || ak_reduce_axes(call, &axes) != ANEKIT_OK)
        return false;
    ak_cpu_view y = reduce_axes(c, (ak_reduction)(variant & KIND_BITS), axes);
    y = ak_reshaped(c, &y, ak_result_type(c));
    anekit_dtype dtype = ak_working_type(ak_result_type(c)).dtype;
    if (variant <= KIND_BITS && y.type.dtype == dtype)
        return ak_yield(c, &y);
    ak_expression e = ak_expression_begin(c, &y.type, &y, 1, 2);
    ak_register total = e.inputs[0];
    double length = (double)ak_count(call->args[0]) / (double)ak_view_count(&y);
    if (variant & THEN_MEAN)
        total = ak_binary(&e, AK_DIV, total, ak_splat(&e, length));
    else if (variant > KIND_BITS)
        total = ak_unary(&e, variant & THEN_SQRT ? AK_SQRT : AK_LOG, total);
    y = ak_expression_end(&e, total, dtype);
    return ak_yield(c, &y);
}

static bool lower_softmax(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    int axis = (int)ak_call_int(call, 1);
    ak_cpu_view y = reduce_axes(c, AK_REDUCE_SOFTMAX,
                                1U << (axis < 0 ? axis + call->args[0]->type.rank : axis));
    return ak_yield(c, &y);
}

typedef struct norm_step {
    ak_normalization norm;
    ak_ref y, x, gamma, beta;
    size_t rows;
} norm_step;

static void normalize_rows(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const norm_step *step = task->step;
    ak_normalization norm = step->norm;
    norm.gamma = ak_at(step->gamma);
    norm.beta = ak_at(step->beta);
    task->kernels->normalize(&norm, (float *)ak_at(step->y) + begin * norm.length,
                             (const float *)ak_at(step->x) + begin * norm.length, end - begin);
}

static anekit_status run_norm(void *data, ak_run *run)
{
    const norm_step *step = data;
    ak_run_ranges(run->cpu, step->rows, 4 * step->norm.length, normalize_rows,
                  &(ak_task){step, run->cpu->kernels});
    return ANEKIT_OK;
}

/* The other axes in the order that x has them, then `axes`. */
static ak_order with_axes_last(const ak_cpu_view *x, uint32_t axes, size_t *length)
{
    ak_order own = ak_view_order(x);
    ak_order order = own;
    int placed = 0;
    *length = 1;
    for (int i = 0; i < x->type.rank; i++)
        if (!(axes >> own.axes[i] & 1))
            order.axes[placed++] = own.axes[i];
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (axes >> axis & 1) {
            order.axes[placed++] = axis;
            *length *= (size_t)x->type.dims[axis];
        }
    }
    return order;
}

/* A per-channel argument, or `otherwise` if it is omitted, repeated over the result. */
static ak_cpu_view per_channel(ak_compiler *c, const ak_call *call, const ak_tensor *tensor,
                               double otherwise)
{
    ak_cpu_view vector =
        tensor ? ak_dense_floats(c, call, tensor) : ak_scalar_view(c, ANEKIT_FP32, otherwise);
    return ak_view_along(&vector, ak_result_type(c), 1);
}

static bool lower_norm(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_norm norm;
    if (ak_norm_geometry(call, &norm) != ANEKIT_OK)
        return false;
    norm_step step = {.norm = {.epsilon = (float)norm.epsilon, .is_l2 = norm.is_l2}};
    ak_cpu_view x = ak_argument(c, 0);
    ak_order order = with_axes_last(&x, norm.axes, &step.norm.length);
    x = ak_require_value(c, c->op->args[0].values[0], ANEKIT_FP32, &order);
    bool is_along_rows = norm.affine_axes == norm.axes;
    ak_cpu_view gamma = ak_dense_floats(c, call, is_along_rows ? norm.gamma : NULL);
    ak_cpu_view beta = ak_dense_floats(c, call, is_along_rows ? norm.beta : NULL);
    ak_cpu_view y = ak_new_view(c, &x.type, &order);
    step.y = ak_writes(c, &y);
    step.x = ak_reads(c, &x);
    step.gamma = ak_reads(c, &gamma);
    step.beta = ak_reads(c, &beta);
    step.rows = ak_view_count(&x) / step.norm.length;
    AK_EMIT(c, "norm", run_norm, step);
    if (!is_along_rows && (norm.gamma || norm.beta)) {
        ak_cpu_view views[] = {y, per_channel(c, call, norm.gamma, 1),
                               per_channel(c, call, norm.beta, 0)};
        ak_expression e = ak_expression_begin(c, &y.type, views, 3, 1);
        y = ak_expression_end(&e, ak_ternary(&e, AK_MUL_ADD, e.inputs[0], e.inputs[1], e.inputs[2]),
                              ANEKIT_FP32);
    }
    return ak_yield(c, &y);
}

/* (x - mean) * factor + beta, which joins a convolution's epilogue. */
static bool lower_batch_norm(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_norm norm;
    if (ak_norm_geometry(call, &norm) != ANEKIT_OK || !norm.variance->data ||
        (norm.gamma && !norm.gamma->data))
        return false;
    size_t channels = ak_count(norm.variance);
    float *factors = ak_plan_alloc(c, channels, sizeof *factors);
    for (size_t i = 0; factors && i < channels; i++)
        factors[i] = (float)((norm.gamma ? ak_get(norm.gamma, i) : 1) /
                             sqrt(ak_get(norm.variance, i) + norm.epsilon));
    ak_cpu_view factor =
        ak_constant_view(c, &(anekit_type){ANEKIT_FP32, 1, {(int64_t)channels}}, factors);
    ak_cpu_view views[] = {ak_argument(c, 0), per_channel(c, call, norm.mean, 0),
                           ak_view_along(&factor, ak_result_type(c), 1),
                           per_channel(c, call, norm.beta, 0)};
    ak_expression e = ak_expression_begin(c, ak_result_type(c), views, 4, 2);
    ak_register centred = ak_binary(&e, AK_SUB, e.inputs[0], e.inputs[1]);
    ak_cpu_view y = ak_expression_end(
        &e, ak_ternary(&e, AK_MUL_ADD, centred, e.inputs[2], e.inputs[3]), ANEKIT_FP32);
    return ak_yield(c, &y);
}

const ak_lowering ak_reduction_lowerings[] = {
    {"reduce_sum", lower_reduce, AK_REDUCE_SUM},
    {"reduce_mean", lower_reduce, AK_REDUCE_SUM | THEN_MEAN},
    {"reduce_log_sum", lower_reduce, AK_REDUCE_SUM | THEN_LOG},
    {"reduce_l1_norm", lower_reduce, AK_REDUCE_SUM_ABS},
    {"reduce_sum_square", lower_reduce, AK_REDUCE_SUM_SQUARE},
    {"reduce_l2_norm", lower_reduce, AK_REDUCE_SUM_SQUARE | THEN_SQRT},
    {"reduce_max", lower_reduce, AK_REDUCE_MAX},
    {"reduce_min", lower_reduce, AK_REDUCE_MIN},
    {"reduce_prod", lower_reduce, AK_REDUCE_PRODUCT},
    {"reduce_log_sum_exp", lower_reduce, AK_REDUCE_LOG_SUM_EXP},
    {"reduce_argmax", lower_reduce, AK_REDUCE_ARGMAX},
    {"reduce_argmin", lower_reduce, AK_REDUCE_ARGMIN},
    {"softmax", lower_softmax},
    {"layer_norm", lower_norm},
    {"instance_norm", lower_norm},
    {"l2_norm", lower_norm},
    {"batch_norm", lower_batch_norm},
    {0},
};
