#include "chip/running_sums.h"

#include "chip/patterns.h"
#include "chip/running_tile.h"
#include "ops/matmul.h"
#include "ops/window.h"

#include <math.h>

#define ROWS AK_TILE_ROWS
#define LANES AK_TILE_LANES

/* Rows times a panel, which interleaves LANES columns so that their sums advance together. */
typedef struct panel_product {
    const float *rows;
    int64_t row_count, row_stride, term_stride, depth;
    float *panel;
    int64_t width; /* the lanes in use; the others hold zeros or repeats */
    float *out;
    int64_t out_stride;
    float peak;
} panel_product;

static inline float larger(float a, float b)
{
    return a > b ? a : b;
}

/* The rows are written out, which is what keeps the sums in vector registers. */
static void multiply_tile(ak_running_tile *p)
{
#ifdef AK_HAVE_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        ak_running_tile_avx2(p);
        return;
    }
#endif
    const float *const *rows = p->rows;
    float a[LANES] = {0}, b[LANES] = {0}, c[LANES] = {0}, d[LANES] = {0}, peaks[LANES] = {0};
    const float *terms = p->panel;
    for (int64_t k = 0, at = 0; k < p->depth; k++, at += p->term_stride, terms += LANES) {
        float wa = rows[0][at], wb = rows[1][at], wc = rows[2][at], wd = rows[3][at];
#pragma GCC unroll 2
        for (int half = 0; half < LANES; half += LANES / 2) {
            for (int lane = 0; lane < LANES / 2; lane++) {
                int i = half + lane;
                a[i] += wa * terms[i];
                b[i] += wb * terms[i];
                c[i] += wc * terms[i];
                d[i] += wd * terms[i];
                float top =
                    larger(larger(fabsf(a[i]), fabsf(b[i])), larger(fabsf(c[i]), fabsf(d[i])));
                peaks[i] = larger(top, peaks[i]);
            }
        }
    }
    for (int i = 0; i < LANES; i++) {
        p->sums[0][i] = a[i];
        p->sums[1][i] = b[i];
        p->sums[2][i] = c[i];
        p->sums[3][i] = d[i];
        p->peaks[i] = peaks[i];
    }
}

static void multiply_panel(panel_product *p)
{
    ak_running_tile tile = {.term_stride = p->term_stride, .depth = p->depth, .panel = p->panel};
    float peaks[LANES] = {0};
    for (int64_t first = 0; first < p->row_count; first += ROWS) {
        for (int64_t r = 0; r < ROWS; r++)
            tile.rows[r] = p->rows + AK_MIN(first + r, p->row_count - 1) * p->row_stride;
        multiply_tile(&tile);
        for (int lane = 0; lane < LANES; lane++)
            peaks[lane] = larger(tile.peaks[lane], peaks[lane]);
        for (int64_t r = 0; r < AK_MIN(ROWS, p->row_count - first); r++) {
            float *to = p->out + (first + r) * p->out_stride;
            if (p->width == LANES) /* a copy of known size is inlined */
                memcpy(to, tile.sums[r], sizeof tile.sums[r]);
            else
                memcpy(to, tile.sums[r], (size_t)p->width * sizeof(float));
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        p->peak = larger(peaks[lane], p->peak);
}

/* The tensor's own data, or a copy in scratch. NULL when out of memory. */
static float *as_floats(const ak_call *call, const ak_tensor *tensor)
{
    if (tensor->type.dtype == ANEKIT_FP32 && (uintptr_t)tensor->data % sizeof(float) == 0)
        return tensor->data;
    ak_tensor copy = {.type = tensor->type};
    copy.type.dtype = ANEKIT_FP32;
    copy.data = ak_call_scratch(call, ak_count(tensor), sizeof(float));
    if (copy.data)
        ak_copy_elements(&copy, 0, tensor, 0, ak_count(tensor));
    return copy.data;
}

/* Each element of the bias serves `run` neighbours of the result. */
static anekit_status add_bias(ak_call *call, const ak_tensor *bias, size_t run)
{
    if (!bias)
        return ANEKIT_OK;
    const float *terms = as_floats(call, bias);
    if (!terms)
        return ANEKIT_ERROR_MEMORY;
    float *out = call->results[0].data, *end = out + ak_count(&call->results[0]);
    for (size_t length = ak_count(bias); out < end;)
        for (size_t channel = 0; channel < length; channel++)
            for (size_t i = 0; i < run; i++)
                *out++ += terms[channel];
    return ANEKIT_OK;
}

static anekit_status multiply(ak_call *call, const float *x, const float *y, double *peak)
{
    bool is_linear = ak_op_is(call->op, "linear");
    ak_matmul_shape shape;
    AK_TRY(is_linear                      ? ak_linear_geometry(call, &shape)
           : ak_op_is(call->op, "einsum") ? ak_einsum_geometry(call, &shape)
                                          : ak_matmul_geometry(call, &shape));
    panel_product p = {.row_count = shape.m,
                       .row_stride = shape.x.row_stride,
                       .term_stride = shape.x.column_stride,
                       .depth = shape.k,
                       .panel = ak_call_scratch(call, (size_t)shape.k, LANES * sizeof(float)),
                       .out_stride = shape.out.row_stride};
    if (!p.panel)
        return ANEKIT_ERROR_MEMORY;
    for (int64_t batch = 0; batch < shape.batch_count; batch++) {
        const float *columns = y + ak_matrix_offset(&shape.batch, &shape.y, batch);
        float *out = call->results[0].data;
        p.rows = x + ak_matrix_offset(&shape.batch, &shape.x, batch);
        for (int64_t first = 0; first < shape.n; first += LANES) {
            p.width = AK_MIN(LANES, shape.n - first);
            p.out = out + ak_matrix_offset(&shape.batch, &shape.out, batch) + first;
            for (int64_t lane = 0; lane < LANES; lane++) {
                const float *column =
                    columns + AK_MIN(first + lane, shape.n - 1) * shape.y.column_stride;
                for (int64_t k = 0; k < shape.k; k++)
                    p.panel[k * LANES + lane] = column[k * shape.y.row_stride];
            }
            multiply_panel(&p);
        }
    }
    *peak = fmax(*peak, p.peak);
    return add_bias(call, is_linear ? call->args[AK_LINEAR_BIAS] : NULL, 1);
}

/* `places` has a run of `taps` for each lane in use. */
static void gather_patches(panel_product *p, const float *x, int64_t plane, const int64_t *places,
                           int64_t taps)
{
    float *to = p->panel;
    for (int64_t channel = 0; channel < p->depth / taps; channel++, x += plane) {
        for (int64_t tap = 0; tap < taps; tap++) {
            for (int64_t lane = 0; lane < LANES; lane++) {
                int64_t place = lane < p->width ? places[lane * taps + tap] : -1;
                *to++ = place < 0 ? 0 : x[place];
            }
        }
    }
}

static anekit_status convolve(ak_call *call, const float *x, const float *weight, double *peak)
{
    ak_window window;
    AK_TRY(ak_conv_window(call, &window));
    window = ak_window_widen(&window, AK_MAX_SPATIAL);
    int64_t taps = ak_window_volume(window.kernel), plane = ak_window_volume(window.in);
    int64_t positions = ak_window_volume(window.out), inputs = window.in_channels / window.groups;
    panel_product p = {.row_count = window.out_channels / window.groups,
                       .row_stride = inputs * taps,
                       .term_stride = 1,
                       .depth = inputs * taps,
                       .out_stride = positions};
    p.panel = ak_call_scratch(call, (size_t)p.depth, LANES * sizeof(float));
    int64_t *places = ak_call_scratch(call, (size_t)taps, LANES * sizeof *places);
    if (!p.panel || !places)
        return ANEKIT_ERROR_MEMORY;
    for (int64_t first = 0; first < positions; first += LANES) {
        p.width = AK_MIN(LANES, positions - first);
        for (int64_t lane = 0; lane < p.width; lane++)
            ak_window_locate(&window, window.out, window.in, first + lane, places + lane * taps);
        for (int64_t slice = 0; slice < window.batch * window.groups; slice++) {
            p.rows = weight + slice % window.groups * p.row_count * p.depth;
            p.out = (float *)call->results[0].data + slice * p.row_count * positions + first;
            gather_patches(&p, x + slice * inputs * plane, plane, places, taps);
            multiply_panel(&p);
        }
    }
    *peak = fmax(*peak, p.peak);
    return add_bias(call, call->args[AK_CONV_BIAS], (size_t)positions);
}

/* Attention spends as long here as in its products, if the exponentials are taken in fp64. */
static void softmax_of_rows(const ak_call *call)
{
    const ak_tensor *x = call->args[0];
    size_t length = (size_t)x->type.dims[x->type.rank - 1];
    float *row = call->results[0].data, *end = row + ak_count(x);
    ak_copy_elements(&call->results[0], 0, x, 0, ak_count(x));
    for (; row < end; row += length) {
        float greatest = -INFINITY;
        double sum = 0;
        for (size_t i = 0; i < length; i++)
            greatest = larger(row[i], greatest);
        for (size_t i = 0; i < length; i++)
            row[i] = expf(row[i] - greatest);
        for (size_t i = 0; i < length; i++)
            sum += row[i];
        float share = (float)(1 / sum);
        for (size_t i = 0; i < length; i++)
            row[i] *= share;
    }
}

anekit_status ak_eval_with_running_sums(ak_call *call, double *peak)
{
    if (ak_op_is(call->op, "softmax") && call->results[0].type.dtype == ANEKIT_FP32 &&
        ak_op_reduced_axes(call->op) << 1 == 1U << call->args[0]->type.rank) {
        softmax_of_rows(call);
        return ANEKIT_OK;
    }
    if (!ak_op_among(call->op, "conv linear matmul einsum") ||
        call->results[0].type.dtype != ANEKIT_FP32 || ak_count(&call->results[0]) == 0 ||
        ak_count(call->args[0]) == 0)
        return ak_call_eval(call);
    const float *x = as_floats(call, call->args[0]);
    const float *y =
        as_floats(call, ak_op_is(call->op, "einsum") ? &call->args[0][1] : call->args[1]);
    if (!x || !y)
        return ANEKIT_ERROR_MEMORY;
    return ak_op_is(call->op, "conv") ? convolve(call, x, y, peak) : multiply(call, x, y, peak);
}
