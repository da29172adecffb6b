/* Windows as elementwise programs over shifted views, an axis at a time. The lanes then run along
 * the rows, which suits local_response_norm and pools of a few channels. */
#include "backend/cpu/lower/lower.h"
#include "ops/window.h"

#include <math.h>

enum {
    WIDEST_WINDOW = 64,
    THIN_CHANNELS = 4,
    THIN_COLUMNS = 16
};

/* Folds `count` windows along an axis of a padded view with `opcode`. */
static ak_cpu_view fold_windows(ak_compiler *c, const ak_cpu_view *x, int axis, int64_t width,
                                int64_t stride, int64_t count, ak_opcode opcode)
{
    ak_cpu_view total = ak_view_slice(x, axis, 0, count, stride);
    for (int64_t tap = 1; tap < width; tap++) {
        ak_cpu_view views[] = {total, ak_view_slice(x, axis, tap, count, stride)};
        ak_expression e = ak_expression_begin(c, &total.type, views, 2, 1);
        total = ak_expression_end(&e, ak_binary(&e, opcode, e.inputs[0], e.inputs[1]), ANEKIT_FP32);
    }
    return total;
}

static ak_cpu_view applied(ak_compiler *c, const ak_cpu_view *x, ak_opcode opcode)
{
    ak_expression e = ak_expression_begin(c, &x->type, x, 1, 1);
    return ak_expression_end(&e, ak_unary(&e, opcode, e.inputs[0]), ANEKIT_FP32);
}

static ak_cpu_view padded_along(ak_compiler *c, const ak_cpu_view *x, int axis, int64_t before,
                                int64_t after, double value)
{
    ak_pad pad = {.mode = AK_PAD_CONSTANT, .value = value};
    pad.before[axis] = before;
    pad.after[axis] = after;
    ak_order order = ak_view_order(x);
    return before || after ? ak_padded(c, x, &pad, &order) : *x;
}

static bool lower_response_norm(ak_compiler *c, const ak_call *call, int variant)
{
    (void)call, (void)variant;
    int64_t size = ak_op_int(c->op, "size");
    double alpha = ak_op_float(c->op, "alpha") / (double)size;
    double beta = ak_op_float(c->op, "beta"), k = ak_op_float(c->op, "k");
    /* The power is taken through a logarithm, so its base must be positive. */
    if (size > WIDEST_WINDOW || !(alpha > 0 && beta > 0 && k > 0))
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    ak_cpu_view squares = applied(c, &x, AK_MUL);
    squares = padded_along(c, &squares, 1, size / 2, (size - 1) / 2, 0);
    ak_cpu_view views[] = {x, fold_windows(c, &squares, 1, size, 1, x.type.dims[1], AK_ADD)};
    ak_expression e = ak_expression_begin(c, &x.type, views, 2, 5);
    ak_register base = ak_with_constants(&e, AK_AFFINE, e.inputs[1], alpha, k);
    ak_register factor = ak_unary(&e, AK_EXP, ak_scale(&e, ak_unary(&e, AK_LOG, base), -beta));
    ak_cpu_view y = ak_expression_end(&e, ak_binary(&e, AK_MUL, e.inputs[0], factor), ANEKIT_FP32);
    return ak_yield(c, &y);
}

/* A mean's divisor is the product of one for each axis. */
static ak_cpu_view averaged(ak_compiler *c, const ak_cpu_view *sums, const ak_window *w, int i)
{
    float *factors = ak_plan_alloc(c, (size_t)w->out[i], sizeof *factors);
    for (int64_t place = 0; factors && place < w->out[i]; place++) {
        int64_t start = place * w->strides[i] - w->pad_before[i];
        int64_t stop = AK_MIN(start + w->kernel[i], w->in[i] + w->pad_after[i]);
        int64_t taps =
            w->exclude_padding ? AK_MIN(stop, w->in[i]) - AK_MAX(start, 0) : stop - start;
        factors[place] = taps > 0 ? 1 / (float)taps : 0;
    }
    ak_cpu_view vector = ak_constant_view(c, &(anekit_type){ANEKIT_FP32, 1, {w->out[i]}}, factors);
    ak_cpu_view views[] = {*sums, ak_view_along(&vector, &sums->type, 2 + i)};
    ak_expression e = ak_expression_begin(c, &sums->type, views, 2, 1);
    return ak_expression_end(&e, ak_binary(&e, AK_MUL, e.inputs[0], e.inputs[1]), ANEKIT_FP32);
}

static bool lower_thin_pool(ak_compiler *c, const ak_call *call, int kind)
{
    ak_window w;
    ak_cpu_view x = ak_argument(c, 0);
    if (ak_pool_window(call, &w) != ANEKIT_OK || w.in_channels > THIN_CHANNELS ||
        w.out[w.rank - 1] < THIN_COLUMNS)
        return false;
    int64_t after[AK_MAX_SPATIAL];
    for (int i = 0; i < w.rank; i++) {
        after[i] =
            AK_MAX((w.out[i] - 1) * w.strides[i] + w.kernel[i] - w.pad_before[i] - w.in[i], 0);
        if (AK_MAX(w.kernel[i], AK_MAX(w.pad_before[i], after[i])) > WIDEST_WINDOW)
            return false;
    }
    if (kind == AK_REDUCE_SUM_SQUARE)
        x = applied(c, &x, AK_MUL);
    bool is_max = kind == AK_REDUCE_MAX;
    for (int i = 0; i < w.rank; i++) {
        x = padded_along(c, &x, 2 + i, w.pad_before[i], after[i], is_max ? -INFINITY : 0);
        x = fold_windows(c, &x, 2 + i, w.kernel[i], w.strides[i], w.out[i],
                         is_max ? AK_MAXIMUM : AK_ADD);
        if (kind == AK_REDUCE_SUM)
            x = averaged(c, &x, &w, i);
    }
    if (kind == AK_REDUCE_SUM_SQUARE)
        x = applied(c, &x, AK_SQRT);
    return ak_yield(c, &x);
}

const ak_lowering ak_shift_lowerings[] = {
    {"local_response_norm", lower_response_norm},
    {"max_pool", lower_thin_pool, AK_REDUCE_MAX},
    {"avg_pool", lower_thin_pool, AK_REDUCE_SUM},
    {"l2_pool", lower_thin_pool, AK_REDUCE_SUM_SQUARE},
    {0},
};
