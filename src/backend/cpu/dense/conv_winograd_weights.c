/* The weights of Winograd's method. Where a run reads them many times they are transformed in
 * advance, to four times their size. Where it reads them once, transforming a piece at a time in
 * the cache is quicker than fetching so much, and they stay as nine taps. */
#include "backend/cpu/dense/conv_winograd.h"

#include "base/common.h"

typedef struct preparation {
    const ak_conv *plan;
    const void *weights;
    float *prepared;
    bool keeps_taps;
} preparation;

/* The taps of one input for the panel of outputs from `first`, as [tap][width]. */
static void gather_taps(const preparation *p, int64_t first, int64_t input, float *taps)
{
    const ak_conv_desc *d = &p->plan->desc;
    const int64_t width = p->plan->kernels->panel_width, pitch = d->input_channels * 9;
    const int64_t columns = AK_MIN(width, d->output_channels - first);
    const int64_t start = first * pitch + input * 9;
    const ak_format format = ak_format_of(d->weight_dtype);
    if (columns < width)
        memset(taps, 0, 9 * width * sizeof *taps);
    if (format < AK_FORMAT_INT8)
        p->plan->kernels->transpose(format,
                                    (const char *)p->weights + start * ak_format_bytes(format),
                                    pitch, taps, width, columns, 9);
    for (int64_t i = 0; format >= AK_FORMAT_INT8 && i < columns * 9; i++)
        taps[i % 9 * width + i / 9] = ak_conv_weight(d, p->weights, start + i / 9 * pitch + i % 9);
}

/* A task is one panel. */
static void prepare_panel(void *context, size_t index, int worker)
{
    (void)worker;
    const preparation *p = context;
    const int64_t inputs = p->plan->desc.input_channels, width = p->plan->kernels->panel_width;
    const int64_t first = (int64_t)index * width, within = first % AK_WINOGRAD_COLUMNS;
    for (int64_t input = 0; p->keeps_taps && input < inputs; input++)
        gather_taps(p, first, input, p->prepared + (first * inputs + input * width) * 9);
    if (p->keeps_taps)
        return;
    float taps[16 * 9 * AK_WINOGRAD_COLUMNS];
    float *panel = p->prepared + ((first - within) * AK_WINOGRAD_POINTS + within) * inputs;
    const int64_t point_stride = AK_WINOGRAD_COLUMNS * inputs;
    for (int64_t input = 0; input < inputs; input += 16) {
        const int64_t depth = AK_MIN(16, inputs - input);
        for (int64_t k = 0; k < depth; k++)
            gather_taps(p, first, input + k, taps + k * 9 * width);
        for (int row = 0; row < AK_WINOGRAD_INPUT; row++)
            p->plan->kernels->winograd_weights(
                taps, depth, row, panel + row * AK_WINOGRAD_INPUT * point_stride + input * width,
                point_stride);
    }
}

size_t ak_winograd_weight_bytes(const ak_conv *plan, bool keeps_taps)
{
    const ak_conv_desc *d = &plan->desc;
    return ak_round_up(d->output_channels, AK_WINOGRAD_COLUMNS) * d->input_channels *
           (keeps_taps ? 9 : AK_WINOGRAD_POINTS) * sizeof(float);
}

void ak_winograd_prepare(const ak_conv *plan, bool keeps_taps, const void *weights, float *prepared)
{
    ak_pool_for(plan->desc.pool,
                ak_ceil_div(plan->desc.output_channels, plan->kernels->panel_width), prepare_panel,
                &(preparation){plan, weights, prepared, keeps_taps});
}
