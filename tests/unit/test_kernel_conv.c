/* Convolution against plain loops, on each instruction set that this CPU has, at 1 and 3 threads.
 */
#include "backend/cpu/dense/conv_plan.h"
#include "base/common.h"
#include "support/dense_checks.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

typedef struct family {
    void (*shape)(uint64_t *seed, ak_conv_desc *d);
    int cases;
    const ak_conv_method *method; /* one that some case must reach */
    double tolerance;             /* per term of a sum */
} family;

static int64_t volume(const ak_conv_desc *d, const int64_t *extents)
{
    int64_t count = 1;
    for (int axis = 0; axis < d->rank; axis++)
        count *= extents[axis];
    return count;
}

/* Picks the strides, padding and sizes, around `size` inputs per axis. */
static void pick_geometry(uint64_t *seed, ak_conv_desc *d, int64_t size, int64_t max_kernel)
{
    for (int axis = 0; axis < d->rank; axis++) {
        int64_t kernel = d->kernel[axis] = dense_pick(seed, 1, max_kernel);
        int64_t stride = d->stride[axis] = dense_one_in(seed, 2) ? 1 : dense_pick(seed, 2, 3);
        d->dilation[axis] = dense_one_in(seed, 4) ? dense_pick(seed, 2, 3) : 1;
        int64_t reach = (kernel - 1) * d->dilation[axis];
        d->pad_before[axis] = dense_pick(seed, 0, reach + dense_one_in(seed, 8));
        int64_t padding = d->pad_before[axis] + dense_pick(seed, 0, reach);
        int64_t input = d->input[axis] = dense_pick(seed, 1, size);
        int64_t output = d->transposed ? (input - 1) * stride + reach + 2 - padding
                                       : (input + padding - reach - 1) / stride + 1;
        d->output[axis] = AK_MAX(output, 1);
    }
}

static void general(uint64_t *seed, ak_conv_desc *d)
{
    d->rank = (int)dense_pick(seed, 1, 3);
    d->groups = dense_one_in(seed, 2) ? 1 : dense_pick(seed, 2, 3);
    d->input_channels = d->groups * dense_pick(seed, 1, 7);
    d->output_channels = d->groups * dense_pick(seed, 1, 20);
    pick_geometry(seed, d, d->rank == 1 ? 60 : 18 / d->rank - 1, 6 - d->rank);
}

static void transposed(uint64_t *seed, ak_conv_desc *d)
{
    d->transposed = true;
    general(seed, d);
}

static void many_channels(uint64_t *seed, ak_conv_desc *d)
{
    d->rank = 1;
    d->transposed = dense_one_in(seed, 4);
    d->input_channels = dense_pick(seed, 100, 200);
    d->output_channels = dense_one_in(seed, 4) ? 270 : 20;
    pick_geometry(seed, d, 30, 7);
}

static void set_square(ak_conv_desc *d, int64_t kernel, int64_t pad, int64_t height, int64_t width)
{
    d->rank = 2;
    for (int axis = 0; axis < 2; axis++) {
        d->kernel[axis] = kernel;
        d->stride[axis] = d->dilation[axis] = 1;
        d->pad_before[axis] = pad;
        d->output[axis] = axis ? width : height;
        d->input[axis] = d->output[axis] + kernel - 1 - 2 * pad;
    }
}

static void pointwise(uint64_t *seed, ak_conv_desc *d)
{
    d->transposed = dense_one_in(seed, 5);
    d->groups = dense_pick(seed, 1, 2);
    d->input_channels = d->groups * dense_pick(seed, 2, 40);
    d->output_channels = d->groups * dense_pick(seed, 1, 40);
    int64_t height = dense_pick(seed, 1, 9);
    set_square(d, 1, 0, height, dense_pick(seed, 1, 14));
}

static void wide_pointwise(uint64_t *seed, ak_conv_desc *d)
{
    d->input_layout = d->output_layout = AK_CHANNELS_FIRST;
    d->input_channels = dense_pick(seed, 2, 20);
    d->output_channels = dense_pick(seed, 2, 60);
    set_square(d, 1, 0, 9, dense_pick(seed, 15, 31));
}

static void depthwise(uint64_t *seed, ak_conv_desc *d)
{
    d->rank = dense_one_in(seed, 8) ? 3 : (int)dense_pick(seed, 1, 2);
    d->groups = d->input_channels = dense_pick(seed, 1, dense_one_in(seed, 4) ? 140 : 20);
    d->output_channels = d->groups * (dense_one_in(seed, 5) ? 2 : 1);
    pick_geometry(seed, d, d->rank == 1 ? 150 : d->rank == 2 ? 22 : 5, 7 - d->rank);
}

static void sliding_depthwise(uint64_t *seed, ak_conv_desc *d)
{
    int64_t kernel = 2 * dense_pick(seed, 1, 3) + 1, pad = dense_pick(seed, 0, kernel / 2);
    d->groups = d->input_channels = d->output_channels = dense_pick(seed, 16, 35);
    set_square(d, kernel, pad, kernel + 1, dense_pick(seed, kernel, 30));
    d->stride[1] = dense_pick(seed, 1, 2);
    d->output[1] = (d->input[1] + 2 * pad - kernel) / d->stride[1] + 1;
}

static void three_by_three(uint64_t *seed, ak_conv_desc *d)
{
    bool long_rows = dense_one_in(seed, 4);
    d->input_channels = dense_pick(seed, 16, 21);
    d->output_channels = dense_pick(seed, 16, long_rows ? 18 : 70);
    int64_t pad = dense_pick(seed, 0, 1);
    int64_t height = dense_pick(seed, 10, 12);
    set_square(d, 3, pad, height, long_rows ? 40 : dense_pick(seed, 14, 16));
}

/* Enough tiles to transform the weights in advance, or few tiles and several pieces of depth. */
static void three_by_three_extremes(uint64_t *seed, ak_conv_desc *d)
{
    bool is_deep = dense_one_in(seed, 2);
    d->batch = 1;
    d->input_channels = is_deep ? 131 : 17;
    d->output_channels = is_deep ? 67 : 18;
    set_square(d, 3, 1, is_deep ? 7 : 27, is_deep ? 7 : 28);
}

/* The input pixel that a tap joins with an output pixel, or -1. */
static int64_t input_pixel(const ak_conv_desc *d, int64_t output, int64_t tap)
{
    int64_t pixel = 0;
    for (int64_t axis = d->rank - 1, stride = 1; axis >= 0; stride *= d->input[axis--]) {
        int64_t o = output % d->output[axis];
        int64_t shift = tap % d->kernel[axis] * d->dilation[axis] - d->pad_before[axis];
        int64_t i = d->transposed ? (o - shift) / d->stride[axis] : o * d->stride[axis] + shift;
        if (i < 0 || i >= d->input[axis] || (d->transposed && i * d->stride[axis] + shift != o))
            return -1;
        pixel += i * stride;
        output /= d->output[axis];
        tap /= d->kernel[axis];
    }
    return pixel;
}

static int64_t index_in(ak_conv_layout layout, int64_t channels, int64_t pixels, int64_t channel,
                        int64_t pixel)
{
    return layout == AK_CHANNELS_FIRST ? channel * pixels + pixel : pixel * channels + channel;
}

static void expect_pixel(const ak_conv_desc *d, const double *x, const double *w, int64_t image,
                         int64_t pixel, dense_output *y)
{
    const int64_t inputs = d->input_channels / d->groups;
    const int64_t outputs = d->output_channels / d->groups;
    const int64_t taps = volume(d, d->kernel);
    const int64_t input_pixels = volume(d, d->input);
    const int64_t pixels = volume(d, d->output);
    double *sums = test_calloc(d->output_channels, sizeof *sums);
    x += image * input_pixels * d->input_channels;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t from = input_pixel(d, pixel, tap);
        for (int64_t c = 0; from >= 0 && c < d->input_channels; c++) {
            double value = x[index_in(d->input_layout, d->input_channels, input_pixels, c, from)];
            for (int64_t j = 0, o = c / inputs * outputs, i = c % inputs; j < outputs; j++, o++)
                sums[o] +=
                    value * w[(d->transposed ? c * outputs + j : o * inputs + i) * taps + tap];
        }
    }
    for (int64_t o = 0; o < d->output_channels; o++)
        dense_output_expect(y,
                            image * pixels * d->output_channels +
                                index_in(d->output_layout, d->output_channels, pixels, o, pixel),
                            o, sums[o]);
    test_free(sums);
}

static dense_array make_weights(uint64_t *seed, ak_conv_desc *d)
{
    bool constant = !dense_one_in(seed, 4);
    int64_t rows = d->transposed ? d->input_channels : d->output_channels;
    int64_t length =
        d->input_channels / d->groups * d->output_channels / rows * volume(d, d->kernel);
    d->weight_dtype = dense_pick_dtype(seed, constant);
    dense_array weights = dense_array_random(seed, d->weight_dtype, rows * length);
    dense_array_quantize(seed, &weights,
                         &(ak_weights){NULL, weights.dtype, rows, length, length, 1});
    d->weights = constant ? weights.data : NULL;
    d->quantization = weights.quantization;
    return weights;
}

/* Gives whether the case reached the family's method. */
static bool check_case(const family *f, uint64_t first_seed, ak_pool *pool)
{
    uint64_t seed = first_seed;
    ak_conv_desc d = {.groups = 1, .batch = dense_one_in(&seed, 3) ? 2 : 1};
    d.input_layout = dense_one_in(&seed, 2) ? AK_CHANNELS_FIRST : AK_CHANNELS_LAST;
    d.output_layout = dense_one_in(&seed, 2) ? AK_CHANNELS_FIRST : AK_CHANNELS_LAST;
    f->shape(&seed, &d);
    const int64_t pixels = volume(&d, d.output);
    dense_array w = make_weights(&seed, &d);
    dense_array x =
        dense_array_random(&seed, ANEKIT_FP32, d.batch * d.input_channels * volume(&d, d.input));
    dense_output y;
    dense_output_init(&y, &seed, d.batch * d.output_channels * pixels, d.output_channels, false);
    for (int64_t i = 0; i < d.batch * pixels; i++)
        expect_pixel(&d, x.values, w.values, i / pixels, i % pixels, &y);

    const int64_t terms = d.input_channels / d.groups * volume(&d, d.kernel);
    bool reached = false;
    for (int i = 0; i < 2 * AK_ISA_COUNT; i++) {
        d.isa = (ak_isa)(i / 2);
        d.threads = i % 2 ? DENSE_THREADS : 1;
        if (!ak_isa_supported(d.isa))
            continue;
        ak_conv *plan = ak_conv_create(&d);
        assert_non_null(plan);
        reached |= plan->method == f->method;
        void *scratch = dense_allocate(ak_conv_scratch_bytes(plan));
        dense_output_reset(&y);
        ak_conv_args args = {x.data, d.weights ? NULL : w.data, y.data, y.epilogue};
        ak_conv_run(plan, &args, scratch, i % 2 ? pool : NULL);
        free(scratch);
        ak_conv_destroy(plan);
        if (dense_output_error(&y) > f->tolerance * (double)(terms + 16))
            fail_msg("seed %d, %s: error %g", (int)first_seed, ak_isa_name(d.isa),
                     dense_output_error(&y));
    }
    dense_array_free(&w);
    dense_array_free(&x);
    dense_output_free(&y);
    return reached;
}

static void check_family(void **state)
{
    const family *f = *state;
    ak_pool *pool = ak_pool_create(DENSE_THREADS);
    bool reached = false;
    for (int i = 0; i < f->cases; i++)
        reached |= check_case(f, f->cases * 1000 + i, pool);
    ak_pool_destroy(pool);
    assert_true(reached);
}

static void vast_padding_is_refused(void **state)
{
    (void)state;
    static const float weights[2 * 2 * 9];
    ak_conv_desc d = {.batch = 1,
                      .groups = 1,
                      .input_channels = 2,
                      .output_channels = 2,
                      .weights = weights,
                      .weight_dtype = ANEKIT_FP32};
    set_square(&d, 3, 1, 4, 4);
    d.dilation[0] = d.dilation[1] = d.pad_before[0] = d.pad_before[1] = INT32_MAX;
    assert_null(ak_conv_create(&d));
}

#define FAMILY(shape, ...)                                                                         \
    {                                                                                              \
#shape, check_family, NULL, NULL, &(family)                                                \
        {                                                                                          \
            shape, __VA_ARGS__                                                                     \
        }                                                                                          \
    }

int main(void)
{
    /* Winograd's transforms magnify rounding errors several times. */
    const struct CMUnitTest tests[] = {
        FAMILY(general, 200, &ak_conv_by_patches, 2e-7),
        FAMILY(transposed, 120, &ak_conv_by_patches, 2e-7),
        FAMILY(many_channels, 16, &ak_conv_by_patches, 2e-7),
        FAMILY(wide_pointwise, 30, &ak_conv_planar_product, 2e-7),
        FAMILY(pointwise, 80, &ak_conv_by_patches, 2e-7),
        FAMILY(depthwise, 100, &ak_conv_depthwise_pixels, 2e-7),
        FAMILY(depthwise, 102, &ak_conv_depthwise_blocks, 2e-7),
        FAMILY(depthwise, 101, &ak_conv_depthwise_planes, 2e-7),
        FAMILY(sliding_depthwise, 24, &ak_conv_depthwise_pixels, 2e-7),
        FAMILY(three_by_three, 14, &ak_conv_by_winograd, 1e-6),
        FAMILY(three_by_three_extremes, 4, &ak_conv_by_winograd, 1e-6),
        cmocka_unit_test(vast_padding_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
