/* Pools and resizing, in channels-last order: a vector holds neighbouring channels. */
#include "backend/cpu/lower/lower.h"
#include "ops/sampling.h"
#include "ops/window.h"

#include <math.h>

typedef struct pool_step {
    ak_window window; /* over three axes */
    ak_reduction kind;
    ak_ref y, x;
} pool_step;

static void pool_pixel(const ak_task *task, float *y, const float *image, const int64_t *position)
{
    const pool_step *step = task->step;
    const ak_window *w = &step->window;
    ak_pooling pooling = {step->kind, (size_t)w->in_channels};
    int64_t divisor = 1, stride = w->in_channels;
    for (int i = AK_MAX_SPATIAL; i-- > 0; stride *= w->in[i]) {
        int64_t start = position[i] * w->strides[i] - w->pad_before[i];
        int64_t stop = AK_MIN(start + w->kernel[i], w->in[i] + w->pad_after[i]);
        int64_t begin = AK_MAX(start, 0), taps = AK_MIN(stop, w->in[i]) - begin;
        if (taps <= 0) {
            for (size_t channel = 0; channel < pooling.channels; channel++)
                y[channel] = step->kind == AK_REDUCE_MAX ? -INFINITY : 0;
            return;
        }
        divisor *= w->exclude_padding ? taps : stop - start;
        pooling.taps[i] = (size_t)taps;
        pooling.strides[i] = (size_t)stride;
        image += begin * stride;
    }
    pooling.scale = 1 / (float)divisor;
    task->kernels->pool(&pooling, y, image);
}

static void pool_rows(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const pool_step *step = task->step;
    const ak_window *w = &step->window;
    for (int64_t row = (int64_t)begin; row < (int64_t)end; row++) {
        int64_t image = row / (w->out[0] * w->out[1]);
        const float *x = (float *)ak_at(step->x) + image * ak_window_volume(w->in) * w->in_channels;
        float *y = (float *)ak_at(step->y) + row * w->out[2] * w->in_channels;
        int64_t position[] = {row / w->out[1] % w->out[0], row % w->out[1], 0};
        for (; position[2] < w->out[2]; position[2]++, y += w->in_channels)
            pool_pixel(task, y, x, position);
    }
}

static anekit_status run_pool(void *data, ak_run *run)
{
    const ak_window *w = &((const pool_step *)data)->window;
    int64_t taps = 1;
    for (int i = 0; i < AK_MAX_SPATIAL; i++)
        taps *= AK_MIN(w->kernel[i], w->in[i]);
    ak_run_ranges(run->cpu, (size_t)(w->batch * w->out[0] * w->out[1]),
                  (size_t)(w->out[2] * (w->in_channels + 16) * taps), pool_rows,
                  &(ak_task){data, run->cpu->kernels});
    return ANEKIT_OK;
}

static bool lower_pool(ak_compiler *c, const ak_call *call, int kind)
{
    ak_window window;
    if (ak_pool_window(call, &window) != ANEKIT_OK)
        return false;
    anekit_type type = ak_working_type(ak_result_type(c));
    ak_order order = ak_order_channels_last(type.rank);
    ak_cpu_view x = ak_require_value(c, c->op->args[0].values[0], ANEKIT_FP32, &order);
    ak_cpu_view y = ak_new_view(c, &type, &order);
    pool_step step = {ak_window_widen(&window, AK_MAX_SPATIAL), (ak_reduction)kind,
                      ak_writes(c, &y), ak_reads(c, &x)};
    AK_EMIT(c, "pool", run_pool, step);
    return ak_yield(c, &y);
}

typedef struct tap {
    size_t places[2];
    float weight; /* of the second */
} tap;

/* One axis at a time: [outer, from_length, inner] becomes [outer, length, inner]. */
typedef struct resize_step {
    ak_ref y, x;
    const tap *taps;
    size_t outer, from_length, length, inner;
} resize_step;

static void resize_rows(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const ak_task *task = context;
    const resize_step *step = task->step;
    size_t inner = step->inner, index = begin % step->length;
    const float *x = ak_at(step->x);
    float *y = ak_at(step->y);
    if (!x || !y) /* an empty tensor */
        return;
    x += begin / step->length * step->from_length * inner;
    y += begin * inner;
    for (size_t row = begin; row < end; row++, y += inner) {
        const tap *t = &step->taps[index];
        const float *low = x + t->places[0] * inner, *high = x + t->places[1] * inner;
        if (inner == 1)
            *y = t->weight == 0 ? *low : (1 - t->weight) * *low + t->weight * *high;
        else if (t->weight == 0)
            memcpy(y, low, inner * sizeof *y);
        else
            task->kernels->lanes[AK_MIX](y, low, high, high,
                                         (const float[]){1 - t->weight, t->weight}, inner);
        if (++index == step->length) {
            index = 0;
            x += step->from_length * inner;
        }
    }
}

static anekit_status run_resize(void *data, ak_run *run)
{
    const resize_step *step = data;
    ak_run_ranges(run->cpu, step->outer * step->length, 2 * step->inner + 8, resize_rows,
                  &(ak_task){step, run->cpu->kernels});
    return ANEKIT_OK;
}

static ak_cpu_view resize_axis(ak_compiler *c, const ak_resize *resize, const ak_cpu_view *x,
                               const ak_order *order, int place)
{
    int axis = order->axes[place];
    anekit_type type = x->type;
    type.dims[axis] = ak_result_type(c)->dims[axis];
    tap *taps = ak_plan_alloc(c, (size_t)type.dims[axis], sizeof *taps);
    bool changes = type.dims[axis] != x->type.dims[axis];
    for (int64_t i = 0; taps && i < type.dims[axis]; i++) {
        ak_resize_tap exact = ak_resize_tap_at(resize, x->type.dims[axis], type.dims[axis], i);
        taps[i] = (tap){{(size_t)exact.low, (size_t)exact.high}, (float)exact.weight};
        changes |= exact.low != i || exact.weight != 0;
    }
    if (!changes)
        return *x;
    ak_cpu_view y = ak_new_view(c, &type, order);
    anekit_type stored = ak_view_permute(&y, order).type;
    resize_step step = {ak_writes(c, &y),
                        ak_reads(c, x),
                        taps,
                        (size_t)ak_dims_product(&stored, 0, place),
                        (size_t)x->type.dims[axis],
                        (size_t)type.dims[axis],
                        (size_t)ak_dims_product(&stored, place + 1, stored.rank)};
    AK_EMIT(c, "resize", run_resize, step);
    return y;
}

static bool lower_resize(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_resize resize;
    if (!ak_is_float(call->args[0]) || !ak_known_from(call, 1) ||
        ak_resize_geometry(call, &resize) != ANEKIT_OK)
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    ak_order order = ak_view_order(&x);
    x = ak_require(c, &x, ANEKIT_FP32, &order);
    /* Axes that shrink go first, so that no stage outgrows both the input and the result. Then the
     * innermost, which is the slowest to do, comes while the tensor is still small. */
    const anekit_type *from = &call->args[0]->type, *to = ak_result_type(c);
    for (int grows = 0; grows < 2; grows++) {
        for (int place = from->rank; place-- > 0;) {
            int axis = order.axes[place];
            if (axis >= from->rank - resize.axis_count &&
                (to->dims[axis] > from->dims[axis]) == grows)
                x = resize_axis(c, &resize, &x, &order, place);
        }
    }
    return ak_yield(c, &x);
}

const ak_lowering ak_spatial_lowerings[] = {
    {"max_pool", lower_pool, AK_REDUCE_MAX},
    {"avg_pool", lower_pool, AK_REDUCE_SUM},
    {"l2_pool", lower_pool, AK_REDUCE_SUM_SQUARE},
    {"upsample_nearest_neighbor", lower_resize},
    {"resize_nearest_neighbor", lower_resize},
    {"upsample_bilinear", lower_resize},
    {"resize_bilinear", lower_resize},
    {"resize", lower_resize},
    {0},
};
