/* Any convolution as a product whose rows are the input's patches, read in place.
 *
 * A transposed convolution is several of them. The outputs at one remainder of the stride, a
 * phase, all use the same taps on neighbouring inputs, so no product multiplies inserted zeros. */
#include "backend/cpu/dense/conv_plan.h"

#include "base/common.h"

#include <stdlib.h>

typedef struct phase {
    int64_t rows;    /* its output pixels in one image */
    int64_t c_start; /* the first of them */
    ak_patches patches;
    ak_row_map c_rows;
    const int64_t *weight_offsets; /* by depth, which runs over taps and then channels */
    ak_packed packed;
    size_t packed_start;
} phase;

typedef struct state {
    bool pointwise; /* the input is the left operand as it stands */
    int64_t phase_count;
    phase phases[]; /* and then the tables that they point to */
} state;

static int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

/* Stages the range of inputs that the taps reach, unless the input is that already. */
static void plan_staging(ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    ak_conv_staging *s = &plan->staging;
    bool padded = false;
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++) {
        int64_t reach = ak_conv_size(d->kernel[axis] - 1, d->dilation[axis]);
        int64_t pad = d->pad_before[axis];
        int64_t stride = d->stride[axis];
        int64_t last = d->transposed ? floor_div(d->output[axis] - 1 + pad, stride)
                                     : ak_conv_size(d->output[axis] - 1, stride) + reach - pad;
        s->start[axis] = d->transposed ? floor_div(pad - reach, stride) : -pad;
        s->step[axis] = !d->transposed && d->kernel[axis] == 1 ? stride : 1;
        s->extent[axis] = (last - s->start[axis]) / s->step[axis] + 1;
        padded |= s->start[axis] < 0 || last >= d->input[axis];
    }
    s->wanted = padded || d->input_layout == AK_CHANNELS_FIRST;
    if (!s->wanted) {
        *s = (ak_conv_staging){0};
        ak_conv_want_channels_last(plan);
    }
}

/* Where a tap of a phase's first output reads in the staged input; false if the phase lacks it. */
static bool locate_tap(const ak_conv *plan, const int64_t *remainders, int64_t tap,
                       const int64_t *strides, int64_t *offset)
{
    const ak_conv_desc *d = &plan->desc;
    *offset = 0;
    for (int axis = AK_X; axis >= 0; tap /= d->kernel[axis--]) {
        int64_t at = tap % d->kernel[axis] * d->dilation[axis] - d->pad_before[axis];
        if (d->transposed) {
            if ((remainders[axis] - at) % d->stride[axis] != 0)
                return false;
            at = (remainders[axis] - at) / d->stride[axis];
        }
        *offset += (at - plan->staging.start[axis]) * strides[axis];
    }
    return true;
}

/* Joins pieces that are neighbours, as the taps of a row are without groups or dilation. */
static void join_pieces(ak_patches *patches, int64_t *offsets, int64_t count)
{
    int64_t run = 1;
    while (run < count && offsets[run] == offsets[run - 1] + patches->piece_length)
        run++;
    for (int64_t i = 0; i < count; i++) {
        if (count % run || offsets[i] != offsets[i - i % run] + i % run * patches->piece_length)
            return;
    }
    for (int64_t i = 0; i * run < count; i++)
        offsets[i] = offsets[i * run];
    patches->piece_length *= run;
}

static ak_weights weights_of(const ak_conv *plan, const void *data, int64_t depth)
{
    const ak_conv_desc *d = &plan->desc;
    int64_t inputs = d->input_channels / d->groups;
    int64_t outputs = d->output_channels / d->groups;
    ak_weights weights = {
        data, d->weight_dtype, outputs, depth, .quantization = d->quantization, .pool = d->pool};
    weights.output_stride = plan->taps * (d->transposed ? 1 : inputs);
    weights.input_stride = plan->taps * (d->transposed ? outputs : 1);
    return weights;
}

static int64_t phases_along(const ak_conv_desc *d, int axis)
{
    return d->transposed ? AK_MIN(d->stride[axis], d->output[axis]) : 1;
}

/* Fills in the grids of a phase's inputs and outputs. strides become those of the staged input. */
static void plan_grids(const ak_conv *plan, int64_t index, phase *p, int64_t *remainders,
                       int64_t *strides)
{
    const ak_conv_desc *d = &plan->desc;
    int64_t input_stride = d->input_channels;
    int64_t output_stride = d->output_channels;
    p->rows = 1;
    for (int axis = AK_X; axis >= 0; index /= phases_along(d, axis--)) {
        int64_t spacing = d->transposed ? d->stride[axis] : 1;
        int64_t step = d->transposed ? 1 : d->stride[axis] / plan->staging.step[axis];
        remainders[axis] = index % phases_along(d, axis);
        strides[axis] = input_stride;
        int64_t count = ak_ceil_div(d->output[axis] - remainders[axis], spacing);
        p->patches.rows.extents[axis + 1] = p->c_rows.extents[axis + 1] = count;
        p->patches.rows.strides[axis + 1] = ak_conv_size(step, input_stride);
        p->c_rows.strides[axis + 1] = ak_conv_size(spacing, output_stride);
        p->c_start += remainders[axis] * output_stride;
        p->rows *= count;
        input_stride *= plan->staging.extent[axis];
        output_stride *= d->output[axis];
    }
    p->patches.rows.extents[0] = p->c_rows.extents[0] = d->batch;
    p->patches.rows.strides[0] = input_stride;
    p->c_rows.strides[0] = output_stride;
}

/* Each tap belongs to one phase, which moves the two tables past the entries that it takes. */
static void plan_phase(ak_conv *plan, int64_t index, phase *p, int64_t **pieces, int64_t **offsets)
{
    const ak_conv_desc *d = &plan->desc;
    const int64_t channels = d->input_channels / d->groups;
    const int64_t channel_stride = weights_of(plan, NULL, 0).input_stride;
    int64_t remainders[AK_CONV_MAX_RANK];
    int64_t strides[AK_CONV_MAX_RANK];
    plan_grids(plan, index, p, remainders, strides);
    p->weight_offsets = *offsets;
    int64_t taps = 0;
    for (int64_t tap = 0; tap < plan->taps; tap++) {
        int64_t offset = 0;
        if (!locate_tap(plan, remainders, tap, strides, &offset))
            continue;
        (*pieces)[taps++] = offset;
        for (int64_t channel = 0; channel < channels; channel++)
            *(*offsets)++ = channel * channel_stride + tap;
    }
    p->patches.piece_offsets = *pieces;
    p->patches.piece_length = channels;
    join_pieces(&p->patches, *pieces, taps);
    *pieces += taps;

    ak_weights weights = weights_of(plan, NULL, taps * channels);
    p->packed = ak_packed_layout(plan->kernels, &weights, d->groups);
    p->packed_start = plan->prepared_bytes;
    /* Without taps to reorder, the product reads run-time weights where they are. */
    if (plan->constant || plan->taps > 1)
        plan->prepared_bytes += p->packed.bytes;
    size_t bytes =
        ak_gemm_scratch_bytes(plan->kernels, d->batch * p->rows, weights.outputs, weights.inputs);
    plan->thread_bytes = AK_MAX(plan->thread_bytes, bytes);
}

static bool plan_patches(ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    plan_staging(plan);
    int64_t staged = d->batch * d->input_channels;
    int64_t phases = 1;
    for (int axis = 0; axis < AK_CONV_MAX_RANK; axis++) {
        staged = ak_conv_size(staged, plan->staging.extent[axis]);
        phases *= phases_along(d, axis);
    }
    if (staged > (int64_t)ANEKIT_MAX_TENSOR_BYTES)
        return false;
    int64_t entries = plan->taps * (1 + d->input_channels / d->groups);
    state *s = calloc(1, sizeof *s + phases * sizeof(phase) + entries * sizeof(int64_t));
    if (!s)
        return false;
    plan->state = s;
    s->phase_count = phases;
    s->pointwise = ak_conv_is_pointwise(plan);
    plan->staging.wanted &= !s->pointwise;
    plan->finishes_later = phases > 1;
    int64_t *pieces = (int64_t *)(s->phases + phases);
    int64_t *offsets = pieces + plan->taps;
    for (int64_t i = 0; i < phases; i++)
        plan_phase(plan, i, &s->phases[i], &pieces, &offsets);
    return true;
}

static int64_t group_weights(const ak_conv *plan)
{
    const ak_conv_desc *d = &plan->desc;
    return d->input_channels / d->groups * (d->output_channels / d->groups) * plan->taps;
}

static void prepare_patches(const ak_conv *plan, const void *data, char *prepared)
{
    const state *s = plan->state;
    for (int64_t i = 0; plan->prepared_bytes && i < s->phase_count; i++) {
        const phase *p = &s->phases[i];
        ak_packed packed = p->packed;
        ak_weights weights = weights_of(plan, data, packed.inputs);
        ak_weight_order order = {group_weights(plan), p->weight_offsets};
        ak_packed_fill(&packed, prepared + p->packed_start, &weights, &order);
    }
}

static void locate_product(const void *context, int64_t index, ak_gemm *g)
{
    const ak_conv *plan = context;
    const ak_conv_desc *d = &plan->desc;
    int64_t image = index / d->groups;
    g->group = index % d->groups;
    int64_t image_stride =
        g->patches ? g->patches->rows.strides[0] : plan->input_pixels * d->input_channels;
    int64_t input = g->group * (d->input_channels / d->groups);
    int64_t output = g->group * g->n;
    g->a.data = (const float *)g->a.data + image * image_stride + input * g->a.column_stride;
    if (!g->packed)
        g->b.data =
            (const char *)g->b.data + g->group * group_weights(plan) * ak_format_bytes(g->b.format);
    g->c_offset += image * plan->output_pixels * d->output_channels +
                   output * (g->c_transposed ? plan->output_pixels : 1);
    if (g->output.epilogue.bias)
        g->output.epilogue.bias += output;
}

static void run_phase(const ak_conv_call *call, const phase *p)
{
    const ak_conv *plan = call->plan;
    const ak_conv_desc *d = &plan->desc;
    const state *s = plan->state;
    const bool planar_input = s->pointwise && d->input_layout == AK_CHANNELS_FIRST;
    const bool planar_output = !plan->finishes_later && d->output_layout == AK_CHANNELS_FIRST;
    const int64_t images = planar_input || planar_output ? d->batch : 1;
    const ak_weights weights = weights_of(plan, NULL, 0);
    ak_packed packed = p->packed;
    ak_gemm g = {
        .m = d->batch / images * p->rows,
        .n = packed.outputs,
        .k = packed.inputs,
        .a = {call->input, AK_FORMAT_FP32, planar_input ? 1 : d->input_channels,
              planar_input ? plan->input_pixels : 1},
        .b = {call->weights, packed.panels.format, weights.input_stride, weights.output_stride},
        .patches = s->pointwise ? NULL : &p->patches,
        .output = call->output,
        .c_offset = p->c_start,
        .c_stride = planar_output ? plan->output_pixels : d->output_channels,
        .c_transposed = planar_output,
        .c_rows = plan->finishes_later ? &p->c_rows : NULL,
    };
    if (plan->prepared_bytes) {
        ak_packed_place(&packed, call->prepared + p->packed_start);
        g.packed = &packed;
    }
    ak_gemm_batch batch = {images * d->groups, locate_product, plan, images == 1};
    ak_gemm_run(&g, &batch, call->scratch, plan->thread_bytes, call->pool);
}

static void run_patches(const ak_conv_call *call)
{
    const state *s = call->plan->state;
    for (int64_t i = 0; i < s->phase_count; i++)
        run_phase(call, &s->phases[i]);
}

const ak_conv_method ak_conv_by_patches = {plan_patches, prepare_patches, run_patches};
