/* A 1x1 convolution that is channels-first on both sides is weights times planes as they stand. */
#include "backend/cpu/dense/conv_plan.h"

#include "base/common.h"

/* With fewer pixels, too much of the last vector of each row would go unused. */
#define MIN_PIXELS 128

bool ak_conv_is_pointwise(const ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    bool same = plan->taps == 1;
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++)
        same &= d->stride[axis] == 1 && !d->pad_before[axis] && d->input[axis] == d->output[axis];
    return same;
}

bool ak_conv_suits_planar_product(const ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    return ak_conv_is_pointwise(plan) && d->groups == 1 && plan->output_pixels >= MIN_PIXELS &&
           d->input_layout == AK_CHANNELS_FIRST && d->output_layout == AK_CHANNELS_FIRST &&
           ak_format_of(d->weight_dtype) < AK_FORMAT_INT8;
}

static size_t weight_bytes(const ak_conv_desc *d)
{
    return d->output_channels * d->input_channels * ak_format_bytes(ak_format_of(d->weight_dtype));
}

static bool plan_product(ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    plan->prepared_bytes = plan->constant ? weight_bytes(d) : 0;
    plan->thread_bytes = ak_gemm_scratch_bytes(plan->kernels, d->output_channels,
                                               plan->output_pixels, d->input_channels);
    return true;
}

static void prepare_product(const ak_conv *plan, const void *weights, char *prepared)
{
    if (plan->constant)
        memcpy(prepared, weights, weight_bytes(&plan->desc));
}

static void locate_image(const void *context, int64_t image, ak_gemm *g)
{
    (void)context;
    g->b.data = (const float *)g->b.data + image * g->k * g->n;
    g->c_offset = image * g->m * g->n;
}

static void run_product(const ak_conv_call *call)
{
    const ak_conv *plan = call->plan;
    const ak_conv_desc *d = &plan->desc;
    ak_gemm g = {
        .m = d->output_channels,
        .n = plan->output_pixels,
        .k = d->input_channels,
        .a = {plan->constant ? call->prepared : call->weights, ak_format_of(d->weight_dtype),
              d->input_channels, 1},
        .b = {call->input, AK_FORMAT_FP32, plan->output_pixels, 1},
        .output = call->output,
        .c_stride = plan->output_pixels,
    };
    g.output.epilogue.bias_per_row = true;
    ak_gemm_batch batch = {d->batch, locate_image, NULL};
    ak_gemm_run(&g, &batch, call->scratch, plan->thread_bytes, call->pool);
}

const ak_conv_method ak_conv_planar_product = {plan_product, prepare_product, run_product};
