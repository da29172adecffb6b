/* Chooses a method for a convolution and runs it between the passes that it needs. */
#include "backend/cpu/dense/conv_plan.h"

#include "backend/cpu/dense/weight_memory.h"
#include "base/common.h"

#include <assert.h>
#include <stdlib.h>

/* Beyond any memory, yet small enough that a few such sizes in bytes add up safely. */
#define TOO_LARGE ((int64_t)1 << 44)

int64_t ak_conv_size(int64_t a, int64_t b)
{
    return (double)a * (double)b < (double)TOO_LARGE ? a * b : TOO_LARGE;
}

static int64_t volume(const int64_t *extents)
{
    return ak_conv_size(ak_conv_size(extents[AK_Z], extents[AK_Y]), extents[AK_X]);
}

float ak_conv_weight(const ak_conv_desc *d, const void *weights, int64_t index)
{
    float value = ak_weight_at(weights, d->weight_dtype, index);
    if (ak_format_of(d->weight_dtype) < AK_FORMAT_INT8)
        return value;
    const ak_quantization *q = &d->quantization;
    int64_t inputs =
        (d->transposed ? d->output_channels : d->input_channels) / d->groups * volume(d->kernel);
    int64_t block = q->block_outputs ? index / inputs / q->block_outputs : 0;
    if (q->block_inputs)
        block = block * ak_ceil_div(inputs, q->block_inputs) + index % inputs / q->block_inputs;
    return (value - (q->offset ? q->offset[block] : 0)) * q->scale[block];
}

static ak_conv_desc with_three_axes(const ak_conv_desc *desc)
{
    ak_conv_desc d = *desc;
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++) {
        int from = axis - (AK_CONV_MAX_RANK - desc->rank);
        d.input[axis] = from < 0 ? 1 : desc->input[from];
        d.output[axis] = from < 0 ? 1 : desc->output[from];
        d.kernel[axis] = from < 0 ? 1 : desc->kernel[from];
        d.stride[axis] = from < 0 ? 1 : desc->stride[from];
        d.dilation[axis] = from < 0 ? 1 : desc->dilation[from];
        d.pad_before[axis] = from < 0 ? 0 : desc->pad_before[from];
    }
    d.rank = AK_CONV_MAX_RANK;
    /* With one channel or one pixel the layouts are the same. */
    if (d.input_channels == 1 || volume(d.input) == 1)
        d.input_layout = AK_CHANNELS_LAST;
    if (d.output_channels == 1 || volume(d.output) == 1)
        d.output_layout = AK_CHANNELS_LAST;
    return d;
}

static const ak_conv_method *choose_method(const ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    bool flat = d->input[AK_Z] == 1 && d->output[AK_Z] == 1 && d->kernel[AK_Z] == 1 &&
                d->pad_before[AK_Z] == 0;
    if (d->transposed)
        return &ak_conv_by_patches;
    if (d->groups == d->input_channels) {
        bool planar = (d->input_layout == AK_CHANNELS_FIRST || d->input_channels == 1) &&
                      (d->output_layout == AK_CHANNELS_FIRST || d->output_channels == 1);
        /* On small planes it is quicker to change the layout twice. */
        int64_t lanes = plan->kernels->lanes;
        bool small =
            d->output[AK_X] <= lanes && (d->stride[AK_X] > 1 || plan->output_pixels < 100) &&
            plan->input_pixels <= 1024 && d->groups >= lanes && d->output_channels == d->groups;
        if (planar && small)
            return &ak_conv_depthwise_blocks;
        if (flat && planar && d->output_channels / d->groups < 4)
            return &ak_conv_depthwise_planes;
        if (d->output_channels == d->groups)
            return &ak_conv_depthwise_pixels;
    }
    if (ak_conv_suits_planar_product(plan))
        return &ak_conv_planar_product;
    return flat && ak_conv_winograd_gains(plan) ? &ak_conv_by_winograd : &ak_conv_by_patches;
}

void ak_conv_want_channels_last(ak_conv *plan)
{
    plan->staging.wanted = plan->desc.input_layout == AK_CHANNELS_FIRST;
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++) {
        plan->staging.extent[axis] = plan->desc.input[axis];
        plan->staging.step[axis] = 1;
    }
}

/* Integer weights stay packed where their scales follow the rows and depth of the product. */
static bool needs_widening(const ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    int64_t block = d->quantization.block_inputs;
    bool one_block = block == 0 || block >= d->input_channels / d->groups * plan->taps;
    return plan->method == &ak_conv_by_patches && ak_format_of(d->weight_dtype) >= AK_FORMAT_INT8 &&
           (d->transposed || (plan->taps > 1 && !one_block));
}

static float *widen_weights(ak_conv *plan)
{
    ak_conv_desc *d = &plan->desc;
    int64_t count = d->output_channels * (d->input_channels / d->groups) * plan->taps;
    float *weights = malloc(count * sizeof(float));
    for (int64_t i = 0; weights && i < count; i++)
        weights[i] = ak_conv_weight(d, d->weights, i);
    d->weights = weights;
    d->weight_dtype = ANEKIT_FP32;
    return weights;
}

static size_t tensor_bytes(int64_t batch, int64_t pixels, int64_t channels)
{
    return ak_align_up(ak_conv_size(ak_conv_size(batch, pixels), channels) * sizeof(float), 64);
}

static bool complete_plan(ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    if (!plan->method->plan(plan))
        return false;
    if (plan->staging.wanted)
        plan->staged_bytes =
            tensor_bytes(d->batch, volume(plan->staging.extent), d->input_channels);
    if (plan->finishes_later && d->output_layout == AK_CHANNELS_FIRST)
        plan->sums_bytes = tensor_bytes(d->batch, plan->output_pixels, d->output_channels);
    plan->prepared_bytes = ak_align_up(plan->prepared_bytes, 64);
    plan->thread_bytes = ak_align_up(plan->thread_bytes, 64);
    plan->scratch_bytes = plan->staged_bytes + plan->sums_bytes +
                          (plan->constant ? 0 : plan->prepared_bytes) +
                          plan->thread_bytes * AK_MAX(d->threads, 1);
    if (plan->scratch_bytes >= (size_t)TOO_LARGE)
        return false;
    if (!plan->constant)
        return true;
    plan->prepared = ak_weight_memory_alloc(plan->prepared_bytes);
    if (plan->prepared)
        plan->method->prepare(plan, d->weights, plan->prepared);
    return plan->prepared != NULL;
}

ak_conv *ak_conv_create(const ak_conv_desc *desc)
{
    ak_conv *plan = calloc(1, sizeof *plan);
    if (!plan)
        return NULL;
    plan->desc = with_three_axes(desc);
    plan->kernels = ak_dense_kernels_for(desc->isa);
    plan->taps = volume(plan->desc.kernel);
    plan->input_pixels = volume(plan->desc.input);
    plan->output_pixels = volume(plan->desc.output);
    plan->constant = desc->weights != NULL;
    plan->method = choose_method(plan);
    bool widens = needs_widening(plan);
    float *widened = widens ? widen_weights(plan) : NULL;
    bool made = (!widens || widened) && complete_plan(plan);
    free(widened);
    plan->desc.weights = NULL;
    plan->desc.pool = NULL;
    plan->desc.quantization = (ak_quantization){0};
    if (made)
        return plan;
    ak_conv_destroy(plan);
    return NULL;
}

void ak_conv_destroy(ak_conv *plan)
{
    if (plan) {
        ak_weight_memory_free(plan->prepared);
        free(plan->state);
    }
    free(plan);
}

size_t ak_conv_scratch_bytes(const ak_conv *plan)
{
    return plan->scratch_bytes;
}

void ak_conv_run(const ak_conv *plan, const ak_conv_args *args, void *scratch, ak_pool *pool)
{
    assert(ak_pool_threads(pool) <= AK_MAX(plan->desc.threads, 1));
    ak_output output = {plan->kernels, args->output, args->epilogue};
    output.epilogue.bias_per_row = false;
    ak_conv_call call = {plan, args->input, NULL, plan->prepared, output, scratch, pool};
    if (plan->staging.wanted) {
        ak_conv_stage_input(plan, args->input, scratch, pool);
        call.input = scratch;
        call.scratch += plan->staged_bytes;
    }
    if (plan->finishes_later) {
        call.output.origin = plan->sums_bytes ? (float *)call.scratch : args->output;
        call.output.epilogue = (ak_epilogue){0};
        call.scratch += plan->sums_bytes;
    }
    if (!plan->constant) {
        call.weights = args->weights;
        call.prepared = call.scratch;
        call.scratch += plan->prepared_bytes;
        plan->method->prepare(plan, args->weights, call.prepared);
    }
    plan->method->run(&call);
    if (plan->finishes_later)
        ak_conv_finish_output(plan, call.output.origin, &output, pool);
}
