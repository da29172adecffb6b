/* Gradients of convolutions and pools. */
#include "ops/window.h"
#include "ops/grad/rule.h"

#include <math.h>

#define FIRST_SPATIAL 2
#define CHANNELS (1U << 1)

/* How far the taps of `positions` windows reach along an axis. */
static int64_t reach(const ak_window *w, int i, int64_t positions)
{
    return (positions - 1) * w->strides[i] + (w->kernel[i] - 1) * w->dilations[i] + 1;
}

static bool has_few_taps(ak_grad *g, const ak_window *w)
{
    if ((double)w->kernel[0] * (double)w->kernel[1] * (double)w->kernel[2] > AK_G_MAX_TAPS)
        ak_g_refuse(g, "has a window of more than 65536 elements");
    return ak_builder_ok(g->builder);
}

/* What each tap reads from `image` at each of `positions`, in the kernel's row-major order. */
static ak_value **read_taps(ak_grad *g, const ak_window *w, ak_value *image,
                            const int64_t *positions, double fill)
{
    if (!has_few_taps(g, w))
        return NULL;
    ak_value **taps = ak_g_alloc(g, (size_t)ak_window_volume(w->kernel), sizeof(ak_value *));
    if (!taps)
        return NULL;
    for (int i = 0; i < w->rank; i++) {
        int axis = FIRST_SPATIAL + i;
        int64_t after = reach(w, i, positions[i]) - w->pad_before[i] - ak_g_type(image)->dims[axis];
        image = ak_g_margins(g, image, axis, w->pad_before[i], AK_MAX(after, 0), fill);
    }
    taps[0] = image;
    int64_t count = 1;
    for (int i = 0; i < w->rank; i++) {
        count *= w->kernel[i];
        for (int64_t t = count; t-- > 0;)
            taps[t] = ak_g_slice(g, taps[t / w->kernel[i]], FIRST_SPATIAL + i,
                                 t % w->kernel[i] * w->dilations[i], positions[i], w->strides[i]);
    }
    return taps;
}

/* One matmul of `points`, which has a place for each window, with the windows of `image`. As a
 * convolution it would need a kernel as large as the image, which no chip takes. */
static void give_to_weight(ak_grad *g, const ak_window *w, ak_value *image, ak_value *points,
                           const int64_t *positions)
{
    ak_value *weight = ak_op_arg(g->op, "weight");
    if (!ak_g_wants(g, weight))
        return;
    const anekit_type *shape = ak_g_type(weight);
    int64_t length = w->batch * ak_window_volume(positions), channels = shape->dims[1] * w->groups;
    int64_t tap_count = ak_window_volume(w->kernel);
    ak_value **taps = read_taps(g, w, ak_g_swap(g, image, 0, 1), positions, 0);
    for (int64_t t = 0; taps && t < tap_count; t++)
        taps[t] = AK_G_RESHAPE(g, taps[t], channels, 1, length);
    ak_value *columns = AK_G_RESHAPE(g, ak_g_concat(g, taps, (size_t)tap_count, 1), w->groups,
                                     shape->dims[1] * tap_count, length);
    ak_value *rows =
        AK_G_RESHAPE(g, ak_g_swap(g, points, 0, 1), w->groups, shape->dims[0] / w->groups, length);
    ak_value *product = ak_g_matmul(g, (ak_g_factor){rows}, (ak_g_factor){columns, true});
    ak_g_give(g, weight, ak_g_reshape(g, product, shape));
}

/* The opposite convolution, with the same weight. */
static ak_value *convolve_back(ak_grad *g, const ak_window *w, const char *op, ak_value *dy,
                               const int64_t *pad)
{
    ak_builder *b = g->builder;
    size_t rank = (size_t)w->rank;
    anekit_arg args[7] = {{"x", dy}};
    args[1] =
        (anekit_arg){"weight", ak_g_cast(g, ak_op_arg(g->op, "weight"), ak_g_type(dy)->dtype)};
    args[2] = (anekit_arg){"strides", anekit_builder_ints(b, w->strides, rank)};
    args[3] = (anekit_arg){"dilations", anekit_builder_ints(b, w->dilations, rank)};
    args[4] = (anekit_arg){"groups", anekit_builder_int(b, w->groups)};
    args[5] = (anekit_arg){"pad_type", anekit_builder_string(b, "custom")};
    args[6] = (anekit_arg){"pad", anekit_builder_ints(b, pad, 2 * rank)};
    return anekit_builder_op(b, op, args, AK_COUNT(args));
}

void ak_grad_conv(ak_grad *g)
{
    ak_window w;
    if (!ak_g_ok(g, ak_conv_window(&g->call, &w)))
        return;
    ak_g_give_along(g, ak_op_arg(g->op, "bias"), g->dy, CHANNELS);
    give_to_weight(g, &w, g->x, g->dy, w.out);
    if (!ak_g_wants(g, g->x))
        return;
    int64_t pad[AK_MAX_SPATIAL][2] = {{0}}, unread[AK_MAX_SPATIAL] = {0};
    for (int i = 0; i < w.rank; i++) {
        int64_t beyond = reach(&w, i, w.out[i]) - w.pad_before[i] - w.in[i];
        if (-beyond >= w.in[i])
            return; /* the windows hold only padding */
        pad[i][0] = w.pad_before[i];
        pad[i][1] = AK_MAX(beyond, 0);
        unread[i] = AK_MAX(-beyond, 0);
    }
    ak_value *dx = convolve_back(g, &w, "conv_transpose", g->dy, (const int64_t *)pad);
    for (int i = 0; i < w.rank; i++)
        dx = ak_g_margins(g, dx, FIRST_SPATIAL + i, 0, unread[i], 0);
    ak_g_give(g, g->x, dx);
}

void ak_grad_conv_transpose(ak_grad *g)
{
    ak_window w;
    if (!ak_g_ok(g, ak_conv_transpose_window(&g->call, &w)))
        return;
    ak_g_give_along(g, ak_op_arg(g->op, "bias"), g->dy, CHANNELS);
    give_to_weight(g, &w, g->dy, g->x, w.in);
    if (!ak_g_wants(g, g->x))
        return;
    int64_t pad[AK_MAX_SPATIAL][2] = {{0}};
    ak_value *dy = g->dy;
    for (int i = 0; i < w.rank; i++) {
        int64_t beyond = reach(&w, i, w.in[i]) - w.pad_before[i] - w.out[i];
        pad[i][0] = AK_MAX(w.pad_before[i], 0);
        pad[i][1] = AK_MAX(beyond, 0);
        dy = ak_g_margins(g, dy, FIRST_SPATIAL + i, AK_MIN(w.pad_before[i], 0), AK_MIN(beyond, 0),
                          0);
    }
    ak_g_give(g, g->x, convolve_back(g, &w, "conv", dy, (const int64_t *)pad));
}

static ak_value *spread_axis(ak_grad *g, const ak_window *w, ak_value *const *taps, int i)
{
    return ak_g_spread(g, taps, w->kernel[i], FIRST_SPATIAL + i, -w->pad_before[i], w->strides[i],
                       w->in[i]);
}

/* Each element gets the sum of `dy` over the windows that hold it. */
static ak_value *spread_evenly(ak_grad *g, const ak_window *w, ak_value *dy)
{
    for (int i = w->rank; i-- > 0 && has_few_taps(g, w);) {
        ak_value **taps = ak_g_alloc(g, (size_t)w->kernel[i], sizeof(ak_value *));
        for (int64_t k = 0; taps && k < w->kernel[i]; k++)
            taps[k] = dy;
        dy = spread_axis(g, w, taps, i);
    }
    return dy;
}

/* Divides by the number of elements that each window counts along one axis. */
static ak_value *divide_by_counts(ak_grad *g, const ak_window *w, ak_value *dy, int i,
                                  double *common)
{
    int64_t low = w->exclude_padding ? 0 : -w->pad_before[i];
    int64_t high = w->in[i] + (w->exclude_padding ? 0 : w->pad_after[i]);
    if (low <= -w->pad_before[i] && high >= reach(w, i, w->out[i]) - w->pad_before[i]) {
        *common /= (double)w->kernel[i];
        return dy;
    }
    double *shares = ak_g_alloc(g, (size_t)w->out[i], sizeof *shares);
    for (int64_t o = 0; shares && o < w->out[i]; o++) {
        int64_t first = o * w->strides[i] - w->pad_before[i];
        int64_t count = AK_MIN(first + w->kernel[i], high) - AK_MAX(first, low);
        shares[o] = count > 0 ? 1 / (double)count : 0;
    }
    anekit_type shape = ak_g_collapsed(ak_g_type(g->y), ~(1U << (FIRST_SPATIAL + i)));
    return ak_g_mul(g, dy, ak_g_table(g, &shape, shares));
}

void ak_grad_avg_pool(ak_grad *g)
{
    ak_window w;
    if (!ak_g_ok(g, ak_pool_window(&g->call, &w)))
        return;
    double common = 1;
    ak_value *dy = g->dy;
    for (int i = 0; i < w.rank; i++)
        dy = divide_by_counts(g, &w, dy, i, &common);
    ak_g_give(g, g->x, spread_evenly(g, &w, ak_g_scale(g, dy, common)));
}

void ak_grad_l2_pool(ak_grad *g)
{
    ak_window w;
    if (!ak_g_ok(g, ak_pool_window(&g->call, &w)))
        return;
    ak_value *factor = ak_g_div(g, g->dy, g->y);
    factor = ak_g_where(g, ak_g_with(g, "greater", g->y, 0), factor);
    ak_g_give(g, g->x, ak_g_mul(g, g->x, spread_evenly(g, &w, factor)));
}

/* The first of a window's greatest elements takes all, as in PyTorch. */
void ak_grad_max_pool(ak_grad *g)
{
    ak_window w;
    if (!ak_g_ok(g, ak_pool_window(&g->call, &w)))
        return;
    ak_value **taps = read_taps(g, &w, g->x, w.out, -INFINITY);
    if (!taps)
        return;
    int64_t count = ak_window_volume(w.kernel);
    ak_value *left = g->dy;
    for (int64_t t = 0; t + 1 < count; t++) {
        taps[t] = ak_g_where(g, ak_g_binary(g, "equal", taps[t], g->y), left);
        left = ak_g_sub(g, left, taps[t]);
    }
    taps[count - 1] = left;
    for (int i = w.rank; i-- > 0;) {
        count /= w.kernel[i];
        for (int64_t t = 0; t < count; t++)
            taps[t] = spread_axis(g, &w, taps + t * w.kernel[i], i);
    }
    ak_g_give(g, g->x, taps[0]);
}
