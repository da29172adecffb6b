/* conv and conv_transpose. Results are channels-last, unless they are thin or on their way to an
 * output. */
#include "backend/cpu/dense/conv.h"
#include "backend/cpu/lower/dense.h"
#include "ops/window.h"

enum {
    THIN_CHANNELS = 4,
    THIN_PIXELS = 256
};

static bool is_pointwise(const ak_window *window)
{
    bool pointwise = window->groups == 1;
    for (int i = 0; i < window->rank; i++)
        pointwise &= window->kernel[i] == 1 && window->strides[i] == 1 &&
                     window->pad_before[i] == 0 && window->in[i] == window->out[i];
    return pointwise;
}

/* conv_quantized scales its weights on each run, which costs little beside the convolution. */
static ak_cpu_view weight_of(ak_compiler *c)
{
    ak_cpu_view weight = ak_argument(c, AK_CONV_WEIGHT);
    if (!ak_op_is(c->op, "conv_quantized"))
        return weight;
    ak_cpu_view views[3] = {weight};
    for (int i = 1; i < 3; i++) {
        ak_cpu_view vector =
            ak_view_get(c, ak_op_arg(c->op, i == 1 ? "quant_scale" : "quant_bias"));
        views[i] = ak_view_along(&vector, &views[0].type, 0);
    }
    ak_expression e = ak_expression_begin(c, &views[0].type, views, 3, 2);
    ak_register level = ak_unary(&e, AK_TO_FLOAT, e.inputs[0]);
    return ak_expression_end(&e, ak_ternary(&e, AK_MUL_ADD, level, e.inputs[1], e.inputs[2]),
                             ANEKIT_FP32);
}

/* As a product, whose packed weights serve programs of any shape. */
static ak_cpu_view emit_pointwise(ak_compiler *c, const ak_window *window, const ak_cpu_view *bias,
                                  bool channels_first)
{
    ak_cpu_view x = ak_argument(c, AK_CONV_X);
    ak_cpu_view weight = weight_of(c);
    weight =
        ak_reshaped(c, &weight, &(anekit_type){0, 2, {window->out_channels, window->in_channels}});
    int rank = x.type.rank;
    ak_order order = ak_order_channels_last(rank);
    ak_order back = ak_order_inverse(&order, rank);
    x = ak_view_permute(&x, &order);
    if (!channels_first) {
        ak_cpu_view out = ak_emit_linear(c, &x, &weight, bias);
        return ak_view_permute(&out, &back);
    }
    anekit_type shape = x.type;
    x = ak_reshaped(
        c, &x,
        &(anekit_type){0, 3, {window->batch, ak_window_volume(window->in), window->in_channels}});
    weight = ak_view_transposed(&weight);
    weight = ak_view_repeat(
        &weight, &(anekit_type){0, 3, {window->batch, window->in_channels, window->out_channels}});
    ak_cpu_view out = ak_emit_product(c, x, weight, bias, true);
    shape.dims[rank - 1] = window->out_channels;
    out = ak_reshaped(c, &out, &shape);
    return ak_view_permute(&out, &back);
}

static void describe(const ak_compiler *c, const ak_window *window, ak_conv_desc *desc)
{
    desc->isa = c->cpu->isa;
    desc->threads = (int)c->cpu->threads;
    desc->rank = window->rank;
    desc->batch = window->batch;
    desc->groups = window->groups;
    desc->input_channels = window->in_channels;
    desc->output_channels = window->out_channels;
    for (int i = 0; i < window->rank; i++) {
        desc->input[i] = window->in[i];
        desc->output[i] = window->out[i];
        desc->kernel[i] = window->kernel[i];
        desc->stride[i] = window->strides[i];
        desc->dilation[i] = window->dilations[i];
        desc->pad_before[i] = window->pad_before[i];
    }
}

static void destroy_conv(void *plan)
{
    ak_conv_destroy(plan);
}

typedef struct conv_source {
    const ak_cpu_view *matrix;
    ak_pool *pool;
} conv_source;

static anekit_status make_conv(const ak_recipe *recipe, ak_prepared *out, anekit_diags *diags)
{
    const conv_source *job = recipe->context;
    const ak_cpu_view *matrix = job->matrix;
    ak_weight_source source;
    anekit_status status = ak_weight_source_open(matrix, &source, diags);
    ak_conv_desc desc = *(const ak_conv_desc *)recipe->parameters;
    desc.pool = job->pool;
    desc.weights = source.weights.data;
    desc.weight_dtype = source.weights.dtype;
    desc.quantization = source.weights.quantization;
    ak_conv *plan = status == ANEKIT_OK ? ak_conv_create(&desc) : NULL;
    ak_weight_source_close(&source);
    AK_TRY(status);
    if (!plan)
        return ak_fail_memory(diags);
    *out = (ak_prepared){plan, destroy_conv,
                         ak_view_count(matrix) * anekit_dtype_bits(desc.weight_dtype) / 8};
    return ANEKIT_OK;
}

/* Zeroes `weight` if the plan has taken it in. */
static const ak_conv *plan_conv(ak_compiler *c, ak_conv_desc *desc, ak_cpu_view *weight)
{
    if (weight->buffer->origin && ak_view_is_whole(weight, NULL)) {
        int64_t rows = weight->type.dims[0];
        anekit_type type = {weight->type.dtype, 2, {rows, (int64_t)ak_view_count(weight) / rows}};
        ak_cpu_view matrix = ak_view_of(weight->buffer, &type, NULL);
        *weight = (ak_cpu_view){0};
        return ak_prepare(c, &(ak_recipe){matrix.buffer->origin, "conv", desc, sizeof *desc,
                                          make_conv, &(conv_source){&matrix, c->cpu->pool}});
    }
    *weight = ak_require(c, weight, weight->type.dtype, NULL);
    desc->weight_dtype = weight->type.dtype;
    ak_conv *plan = ak_conv_create(desc);
    return ak_plan_own(c, plan, destroy_conv) ? plan : NULL;
}

typedef struct conv_step {
    const ak_conv *plan;
    ak_ref x, weight, out, scratch;
    ak_tail tail;
} conv_step;

static anekit_status run_conv(void *data, ak_run *run)
{
    conv_step *step = data;
    ak_conv_args args = {ak_at(step->x), ak_at(step->weight), ak_at(step->out),
                         ak_tail_epilogue(&step->tail)};
    ak_conv_run(step->plan, &args, ak_at(step->scratch), run->cpu->pool);
    return ANEKIT_OK;
}

static ak_cpu_view emit_conv(ak_compiler *c, const ak_window *window, const ak_cpu_view *bias,
                             bool transposed, bool channels_first)
{
    ak_cpu_view x = ak_argument(c, AK_CONV_X);
    ak_order last = ak_order_channels_last(x.type.rank);
    bool stays_first = ak_view_is_dense(&x, NULL) && !ak_view_is_dense(&x, &last);
    x = ak_require_value(c, c->op->args[AK_CONV_X].values[0], ANEKIT_FP32,
                         stays_first ? NULL : &last);
    ak_conv_desc desc;
    memset(&desc, 0, sizeof desc); /* its bytes are a key */
    describe(c, window, &desc);
    desc.transposed = transposed;
    desc.input_layout = stays_first ? AK_CHANNELS_FIRST : AK_CHANNELS_LAST;
    desc.output_layout = channels_first ? AK_CHANNELS_FIRST : AK_CHANNELS_LAST;
    ak_cpu_view weight = weight_of(c);
    const ak_conv *plan = plan_conv(c, &desc, &weight);
    anekit_type type = ak_working_type(ak_result_type(c));
    ak_cpu_view out = ak_new_view(c, &type, channels_first ? NULL : &last);
    if (!plan)
        return out;
    ak_cpu_view scratch = ak_new_floats(c, ak_conv_scratch_bytes(plan) / sizeof(float) + 1);
    conv_step step = {plan,
                      ak_reads(c, &x),
                      ak_reads(c, &weight),
                      ak_writes(c, &out),
                      ak_writes(c, &scratch),
                      {.bias = ak_reads(c, bias),
                       .bias_length = channels_first ? 0 : (size_t)window->out_channels}};
    conv_step *emitted = AK_EMIT(c, "conv", run_conv, step);
    if (emitted)
        ak_accept_epilogue(c, &out, &emitted->tail);
    return out;
}

/* The kernels pad a copy of the input, which a huge dilation would make gigabytes of zeros. */
static bool is_mostly_padding(const ak_window *window)
{
    double padded = 1, in = 1, taps = 1;
    for (int i = 0; i < window->rank; i++) {
        padded *= (double)(window->pad_before[i] + window->in[i] + window->pad_after[i]);
        in *= (double)window->in[i];
        taps *= (double)window->out[i] * (double)window->kernel[i];
    }
    return padded > 0x1p20 + 16 * (in + taps);
}

/* Channels-first on both sides, a packed product would transpose the image twice. Where the image
 * outweighs the weights, it is better to keep a plain copy of those for this shape alone. */
static bool multiplies_planes(ak_compiler *c, const ak_window *window, bool channels_first)
{
    ak_cpu_view x = ak_argument(c, AK_CONV_X);
    int64_t widest = AK_MAX(window->in_channels, window->out_channels);
    return channels_first && ak_view_is_dense(&x, NULL) &&
           ak_window_volume(window->out) >= AK_MAX(widest, THIN_PIXELS);
}

static bool lower_conv(ak_compiler *c, const ak_call *call, int transposed)
{
    ak_window window;
    if ((transposed ? ak_conv_transpose_window : ak_conv_window)(call, &window) != ANEKIT_OK ||
        !(ak_is_float(call->args[AK_CONV_WEIGHT]) || ak_op_is(c->op, "conv_quantized")) ||
        (!transposed && is_mostly_padding(&window)))
        return false;
    ak_cpu_view bias = call->args[AK_CONV_BIAS] ? ak_in_lanes(c, AK_CONV_BIAS) : (ak_cpu_view){0};
    if (bias.buffer)
        bias = ak_cast(c, &bias, ANEKIT_FP32);
    /* Channels-last, a large image of very few channels leaves most lanes of later ops empty. */
    int64_t pixels = ak_window_volume(window.out);
    bool is_thin = window.out_channels <= THIN_CHANNELS && pixels >= THIN_PIXELS;
    bool channels_first =
        is_thin || (c->values[c->op->results[0]->id].layout == AK_WANTS_ROW_MAJOR && pixels > 1);
    ak_cpu_view out =
        !transposed && is_pointwise(&window) && !multiplies_planes(c, &window, channels_first)
            ? emit_pointwise(c, &window, &bias, channels_first)
            : emit_conv(c, &window, &bias, transposed, channels_first);
    return ak_yield(c, &out);
}

const ak_lowering ak_convolution_lowerings[] = {
    {"conv", lower_conv, false},
    {"conv_quantized", lower_conv, false},
    {"conv_transpose", lower_conv, true},
    {0},
};
