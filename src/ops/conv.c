/* Convolutions in one to three dimensions. */
#include "ops/operands.h"
#include "ops/registry.h"
#include "ops/window.h"

/* Positions are handled in tiles of about this many doubles, which stay in the cache. */
#define TILE_DOUBLES 65536

enum {
    QUANTIZATION_TYPE = AK_CONV_GROUPS + 1,
    NBITS,
    QUANT_SCALE,
    QUANT_BIAS
};

/* Sizes within one group. */
typedef struct conv_work {
    ak_window window;
    const ak_tensor *weight, *bias;
    ak_tensor *result;
    size_t inputs, outputs; /* channels */
    size_t in_plane, out_plane, taps, tile;
    double *x;       /* the whole input */
    double *patches; /* a row for each position of a tile */
    double *filter;  /* the vector that those rows are multiplied by */
    double *sums;    /* [tile] */
    int64_t *places;
} conv_work;

static anekit_status start_work(ak_call *call, const ak_window *window, conv_work *work)
{
    *work = (conv_work){
        .window = ak_window_widen(window, AK_MAX_SPATIAL),
        .weight = call->args[AK_CONV_WEIGHT],
        .bias = call->args[AK_CONV_BIAS],
        .result = &call->results[0],
        .inputs = (size_t)(window->in_channels / window->groups),
        .outputs = (size_t)(window->out_channels / window->groups),
        .in_plane = (size_t)ak_window_volume(window->in),
        .out_plane = (size_t)ak_window_volume(window->out),
        .taps = (size_t)ak_window_volume(window->kernel),
        .x = ak_call_doubles(call, call->args[AK_CONV_X]),
    };
    return work->x ? ANEKIT_OK : ANEKIT_ERROR_MEMORY;
}

static anekit_status allocate_tile(ak_call *call, conv_work *work, size_t positions, size_t depth)
{
    size_t fitting = AK_MAX(TILE_DOUBLES / (depth + work->taps), 16) / 4 * 4;
    work->tile = AK_MIN(fitting, positions);
    work->patches = ak_call_scratch(call, work->tile, depth * sizeof(double));
    work->filter = ak_call_scratch(call, depth, sizeof(double));
    work->sums = ak_call_scratch(call, work->tile, sizeof(double));
    work->places = ak_call_scratch(call, work->tile, work->taps * sizeof(int64_t));
    bool has_all = work->patches && work->filter && work->sums && work->places;
    return has_all ? ANEKIT_OK : ANEKIT_ERROR_MEMORY;
}

/* `slice` counts the groups of all images. The tile's taps are already located. */
static void conv_tile(conv_work *work, size_t slice, size_t first, size_t count)
{
    size_t depth = work->inputs * work->taps;
    double *patch = work->patches;
    for (size_t p = 0; p < count; p++) {
        const int64_t *places = work->places + p * work->taps;
        for (size_t c = 0; c < work->inputs; c++) {
            const double *plane = work->x + (slice * work->inputs + c) * work->in_plane;
            for (size_t t = 0; t < work->taps; t++)
                *patch++ = places[t] < 0 ? 0 : plane[places[t]];
        }
    }
    for (size_t c = 0; c < work->outputs; c++) {
        size_t channel = slice % (size_t)work->window.groups * work->outputs + c;
        ak_read_doubles(work->weight, channel * depth, depth, work->filter);
        ak_dot_rows(work->patches, count, depth, work->filter, work->sums);
        double bias = work->bias ? ak_get(work->bias, channel) : 0;
        for (size_t p = 0; p < count; p++)
            work->sums[p] += bias;
        ak_write_doubles(work->result, (slice * work->outputs + c) * work->out_plane + first, count,
                         work->sums);
    }
}

static anekit_status convolve(ak_call *call, const ak_tensor *weight)
{
    ak_window window;
    conv_work work;
    AK_TRY(ak_conv_window(call, &window));
    AK_TRY(start_work(call, &window, &work));
    work.weight = weight;
    AK_TRY(allocate_tile(call, &work, work.out_plane, work.inputs * work.taps));
    for (size_t first = 0; first < work.out_plane; first += work.tile) {
        size_t count = AK_MIN(work.tile, work.out_plane - first);
        for (size_t p = 0; p < count; p++)
            ak_window_locate(&work.window, work.window.out, work.window.in, (int64_t)(first + p),
                             work.places + p * work.taps);
        for (size_t slice = 0; slice < (size_t)(window.batch * window.groups); slice++)
            conv_tile(&work, slice, first, count);
    }
    return ANEKIT_OK;
}

static anekit_status conv_eval(ak_call *call)
{
    return convolve(call, call->args[AK_CONV_WEIGHT]);
}

/* Adds a tile of one group's input to `planes`. `weight` is [inputs, outputs, taps]. */
static void spread_tile(conv_work *work, const double *x, const double *weight, size_t first,
                        size_t count, double *planes)
{
    size_t filters = work->outputs * work->taps;
    for (size_t p = 0; p < count; p++) {
        ak_window_locate(&work->window, work->window.in, work->window.out, (int64_t)(first + p),
                         work->places + p * work->taps);
        for (size_t c = 0; c < work->inputs; c++)
            work->patches[p * work->inputs + c] = x[c * work->in_plane + first + p];
    }
    for (size_t f = 0; f < filters; f++) {
        for (size_t c = 0; c < work->inputs; c++)
            work->filter[c] = weight[c * filters + f];
        ak_dot_rows(work->patches, count, work->inputs, work->filter, work->sums);
        double *plane = planes + f / work->taps * work->out_plane;
        const int64_t *places = work->places + f % work->taps;
        for (size_t p = 0; p < count; p++) {
            if (places[p * work->taps] >= 0)
                plane[places[p * work->taps]] += work->sums[p];
        }
    }
}

static anekit_status conv_transpose_eval(ak_call *call)
{
    ak_window window;
    conv_work work;
    AK_TRY(ak_conv_transpose_window(call, &window));
    AK_TRY(start_work(call, &window, &work));
    AK_TRY(allocate_tile(call, &work, work.in_plane, work.inputs));
    size_t group_size = work.outputs * work.out_plane;
    double *planes = ak_call_scratch(call, group_size, sizeof(double));
    const double *weight = ak_call_doubles(call, work.weight);
    if (!planes || !weight)
        return ANEKIT_ERROR_MEMORY;
    for (size_t slice = 0; slice < (size_t)(window.batch * window.groups); slice++) {
        size_t channel = slice % (size_t)window.groups * work.outputs;
        for (size_t c = 0; c < work.outputs; c++) {
            double bias = work.bias ? ak_get(work.bias, channel + c) : 0;
            for (size_t p = 0; p < work.out_plane; p++)
                planes[c * work.out_plane + p] = bias;
        }
        for (size_t first = 0; first < work.in_plane; first += work.tile)
            spread_tile(&work, work.x + slice * work.inputs * work.in_plane,
                        weight + channel * work.inputs * work.taps, first,
                        AK_MIN(work.tile, work.in_plane - first), planes);
        ak_write_doubles(work.result, slice * group_size, group_size, planes);
    }
    return ANEKIT_OK;
}

static anekit_status set_result(ak_call *call, const ak_window *window)
{
    if (window->in_channels == 0)
        return ak_call_invalid(call, "x has no channels, but needs at least one");
    call->results[0].type = ak_window_result(window, call->args[AK_CONV_X]->type.dtype);
    return ANEKIT_OK;
}

static anekit_status conv_infer(ak_call *call)
{
    ak_window window;
    AK_TRY(ak_conv_window(call, &window));
    return set_result(call, &window);
}

static anekit_status conv_transpose_infer(ak_call *call)
{
    ak_window window;
    AK_TRY(ak_conv_transpose_window(call, &window));
    if (call->args[AK_CONV_OUTPUT_SHAPE])
        window.batch = ak_get_int(call->args[AK_CONV_OUTPUT_SHAPE], 0);
    return set_result(call, &window);
}

static anekit_status conv_quantized_infer(ak_call *call)
{
    /* coremltools also names "lut", but gives the op no parameter to hold a table. */
    static const char *const types[] = {"linear", NULL};
    int type;
    AK_TRY(ak_call_choice(call, QUANTIZATION_TYPE, types, &type));
    int64_t bits = ak_call_int(call, NBITS);
    if (bits < 1 || bits > 8)
        return ak_call_invalid(call, "nbits is %d, but must be 1 to 8", (int)bits);
    AK_TRY(conv_infer(call));
    for (int param = QUANT_SCALE; param <= QUANT_BIAS; param++) {
        if (ak_count(call->args[param]) != 1)
            AK_TRY(ak_require_shape(call, param, AK_SHAPE(1, call->results[0].type.dims[1])));
    }
    return ANEKIT_OK;
}

static anekit_status conv_quantized_eval(ak_call *call)
{
    const ak_tensor *scale = call->args[QUANT_SCALE], *shift = call->args[QUANT_BIAS];
    ak_tensor weight = *call->args[AK_CONV_WEIGHT];
    double *values = ak_call_doubles(call, &weight);
    if (!values)
        return ANEKIT_ERROR_MEMORY;
    size_t depth = (size_t)ak_dims_product(&weight.type, 1, weight.type.rank);
    for (size_t c = 0; c < (size_t)weight.type.dims[0]; c++) {
        double factor = ak_get(scale, c % ak_count(scale));
        double offset = ak_get(shift, c % ak_count(shift));
        for (size_t i = c * depth; i < (c + 1) * depth; i++)
            values[i] = values[i] * factor + offset;
    }
    weight.type.dtype = ANEKIT_FP64;
    weight.data = values;
    return convolve(call, &weight);
}

/* Each element of `side` meets one slice of the weight along its first axis. */
static double filter_flops(const ak_call *call, const anekit_type *side)
{
    const anekit_type *weight = &call->args[AK_CONV_WEIGHT]->type;
    return 2 * ak_nominal_count(side, 0, side->rank) * ak_nominal_count(weight, 1, weight->rank);
}

static double conv_flops(const ak_call *call)
{
    return filter_flops(call, &call->results[0].type);
}

static double conv_transpose_flops(const ak_call *call)
{
    return filter_flops(call, &call->args[AK_CONV_X]->type);
}

/* clang-format off */
#define WINDOW_PARAMS \
    {"strides", AK_INT32, AK_OPTIONAL | AK_KNOWN}, \
    {"pad_type", AK_STRING, AK_SETTING, "valid"}, \
    {"pad", AK_INT32, AK_OPTIONAL | AK_KNOWN}, \
    {"dilations", AK_INT32, AK_OPTIONAL | AK_KNOWN}, \
    {"groups", AK_INT32, AK_SETTING, "1"}
/* clang-format on */

static const ak_param conv_params[] = {
    {"x", AK_FLOATS, AK_SAME},
    {"weight", AK_FLOATS, AK_SAME},
    {"bias", AK_FLOATS, AK_SAME | AK_OPTIONAL | AK_CONST},
    WINDOW_PARAMS,
    {0},
};

static const ak_param conv_params_17[] = {
    {"x", AK_FLOATS},
    {"weight", AK_FLOATS, AK_SAME},
    {"bias", AK_FLOATS, AK_SAME | AK_OPTIONAL},
    WINDOW_PARAMS,
    {0},
};

static const ak_param transpose_params[] = {
    {"x", AK_FLOATS, AK_SAME},
    {"weight", AK_FLOATS, AK_SAME | AK_CONST},
    {"bias", AK_FLOATS, AK_SAME | AK_OPTIONAL | AK_CONST},
    WINDOW_PARAMS,
    {"output_shape", AK_INT32, AK_OPTIONAL | AK_KNOWN},
    {0},
};

static const ak_param transpose_params_17[] = {
    {"x", AK_FLOATS},
    {"weight", AK_FLOATS, AK_SAME},
    {"bias", AK_FLOATS, AK_SAME | AK_OPTIONAL},
    WINDOW_PARAMS,
    {"output_shape", AK_INT32, AK_OPTIONAL | AK_KNOWN},
    {0},
};

static const ak_param quantized_params[] = {
    {"x", AK_FLOATS, AK_SAME},
    {"weight", AK_DTYPE(ANEKIT_UINT8)},
    {"bias", AK_DTYPE(ANEKIT_UINT8), AK_OPTIONAL | AK_CONST},
    WINDOW_PARAMS,
    {"quantization_type", AK_STRING, AK_SETTING},
    {"nbits", AK_INT32, AK_SETTING, "8"},
    {"quant_scale", AK_FLOATS, AK_SAME | AK_CONST},
    {"quant_bias", AK_FLOATS, AK_SAME | AK_CONST},
    {0},
};

const ak_op_def ak_ops_conv[] = {
    {"conv", 0, AK_CLASS_OTHER, conv_params, conv_infer, conv_eval, .flops = conv_flops,
     .grad = ak_grad_conv},
    {"conv", 17, AK_CLASS_OTHER, conv_params_17, conv_infer, conv_eval, .flops = conv_flops,
     .grad = ak_grad_conv},
    {"conv_transpose", 0, AK_CLASS_OTHER, transpose_params, conv_transpose_infer,
     conv_transpose_eval, .flops = conv_transpose_flops, .grad = ak_grad_conv_transpose},
    {"conv_transpose", 17, AK_CLASS_OTHER, transpose_params_17, conv_transpose_infer,
     conv_transpose_eval, .flops = conv_transpose_flops, .grad = ak_grad_conv_transpose},
    {"conv_quantized", 0, AK_CLASS_OTHER, quantized_params, conv_quantized_infer,
     conv_quantized_eval, .flops = conv_flops},
    {0},
};
