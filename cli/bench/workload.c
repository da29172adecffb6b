#include "workload.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEVELS = 4096,  /* of an fp16 weight: too many for a compiler to store as a palette */
    POSITIONS = 4,  /* that the reference computes */
    INT8_SHIFT = 4, /* from one of LEVELS to one of 256 */
};

/* Activations stay near an RMS of 1, so int8 then reaches 5 standard deviations. */
#define ACTIVATION_STEP 0.04

anekit_type bench_case_type(const bench_case *spec, anekit_dtype dtype)
{
    int64_t c = (int64_t)spec->channels, h = (int64_t)spec->height, w = (int64_t)spec->width;
    return spec->op == BENCH_MATMUL ? (anekit_type){dtype, 2, {h * w, c}}
                                    : (anekit_type){dtype, 4, {1, c, h, w}};
}

static double weight_count(const bench_case *spec)
{
    return spec->op == BENCH_RELU ? 0 : (double)(spec->channels * spec->channels * spec->depth);
}

double bench_case_flops(const bench_case *spec)
{
    return 2 * weight_count(spec) * (double)(spec->height * spec->width);
}

bench_row bench_case_row(cli_context *cli, const bench_case *spec, const char *series, double x)
{
    static const char *const names[] = {"conv", "matmul", "relu"};
    anekit_type type = bench_case_type(spec, ANEKIT_FP16);
    double weight_bytes = weight_count(spec) * (spec->precision == BENCH_FP16 ? 2 : 1);
    double port_bytes = 2 * (double)anekit_type_bytes(&type);
    double inner_bytes = port_bytes / (spec->precision == BENCH_INT8 ? 2 : 1);
    const char *layers = spec->depth > 1 ? cli_format(cli, ", %zu layers", spec->depth) : "";
    return (bench_row){
        .series = series,
        .shape = cli_format(cli, "%s %s%s", names[spec->op], cli_shape_text(cli, &type), layers),
        .dtype = spec->precision == BENCH_INT8 ? "int8" : "fp16",
        .x = x,
        .flops = spec->op == BENCH_RELU ? NAN : bench_case_flops(spec),
        .bytes = weight_bytes + port_bytes,
        .layer_bytes = weight_bytes + port_bytes + inner_bytes * (double)(spec->depth - 1),
        .p10_ms = NAN,
        .p90_ms = NAN,
        .error = NAN,
        .watts = NAN,
        .compiles = NAN,
    };
}

/* SplitMix64's mixer. Any element follows from its stream and index, so the reference makes the
 * weights again instead of keeping them. Stream 0 is the input, and the others are layers. */
static uint64_t mix(uint64_t z)
{
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static uint64_t stream_key(const bench_case *spec, size_t stream)
{
    return mix(mix(spec->seed + 1) + stream);
}

static size_t level_at(uint64_t key, size_t index)
{
    return (size_t)(mix(key + index * 0x9e3779b97f4a7c15U) % LEVELS);
}

static double nearest_fp16(double value)
{
    int exponent;
    (void)frexp(value, &exponent);
    double unit = ldexp(1, exponent < -13 ? -24 : exponent - 11);
    return nearbyint(value / unit) * unit;
}

/* Uniform, with that standard deviation. */
static void fill_levels(float *levels, double deviation)
{
    for (size_t i = 0; i < LEVELS; i++)
        levels[i] = (float)nearest_fp16((((double)i + 0.5) * 2 / LEVELS - 1) * sqrt(3) * deviation);
}

static int int8_level(size_t level)
{
    return (int)(level >> INT8_SHIFT) == 0 ? 0 : (int)(level >> INT8_SHIFT) - 128;
}

static double int8_scale(const bench_case *spec)
{
    return nearest_fp16(sqrt(3 / (double)spec->channels) / 127.25);
}

/* A layer keeps the size of its input, so that a long chain neither overflows nor fades. */
static void fill_weight_levels(const bench_case *spec, float *levels)
{
    fill_levels(levels, 1 / sqrt((double)spec->channels));
    for (size_t i = 0; spec->precision != BENCH_FP16 && i < LEVELS; i++)
        levels[i] = (float)nearest_fp16(int8_level(i) * int8_scale(spec));
}

void bench_case_input(const bench_case *spec, float *x)
{
    float levels[LEVELS];
    fill_levels(levels, 1);
    uint64_t key = stream_key(spec, 0);
    for (size_t i = 0; i < spec->channels * spec->height * spec->width; i++)
        x[i] = levels[level_at(key, i)];
}

static void release_array(void *array)
{
    anekit_array_destroy(array);
}

static anekit_status add_weight(anekit_builder *b, const bench_case *spec, size_t layer,
                                const uint16_t *halves, anekit_value **out, anekit_diags *diags)
{
    int64_t c = (int64_t)spec->channels;
    bool is_int8 = spec->precision != BENCH_FP16;
    anekit_type type = {is_int8 ? ANEKIT_INT8 : ANEKIT_FP16, 4, {c, c, 1, 1}};
    type.rank = spec->op == BENCH_MATMUL ? 2 : 4;
    anekit_array *array;
    anekit_status status = anekit_array_create(&type, &array, diags);
    if (status != ANEKIT_OK)
        return status;
    uint64_t key = stream_key(spec, layer + 1);
    for (size_t i = 0; i < spec->channels * spec->channels; i++) {
        if (is_int8)
            ((int8_t *)array->data)[i] = (int8_t)int8_level(level_at(key, i));
        else
            ((uint16_t *)array->data)[i] = halves[level_at(key, i)];
    }
    *out = anekit_builder_borrow(b, "w", &type, array->data, release_array, array);
    if (is_int8)
        *out = ANEKIT_OP(b, "constexpr_affine_dequantize", {"quantized_data", *out},
                         {"scale", anekit_builder_scalar(b, ANEKIT_FP16, int8_scale(spec))},
                         {"zero_point", anekit_builder_scalar(b, ANEKIT_INT8, 0)},
                         {"axis", anekit_builder_int(b, 0)});
    return ANEKIT_OK;
}

/* Every parameter is spelled out, as in the programs that are known to run on hardware. */
static anekit_value *add_product(anekit_builder *b, bench_op op, anekit_value *x, anekit_value *w)
{
    if (op == BENCH_MATMUL)
        return ANEKIT_OP(b, "matmul", {"x", x}, {"y", w},
                         {"transpose_x", anekit_builder_bool(b, false)},
                         {"transpose_y", anekit_builder_bool(b, true)});
    return ANEKIT_OP(b, "conv", {"x", x}, {"weight", w}, {"strides", ANEKIT_INTS(b, 1, 1)},
                     {"pad_type", anekit_builder_string(b, "valid")},
                     {"pad", ANEKIT_INTS(b, 0, 0, 0, 0)}, {"dilations", ANEKIT_INTS(b, 1, 1)},
                     {"groups", anekit_builder_int(b, 1)});
}

static anekit_value *through_int8(anekit_builder *b, anekit_value *x)
{
    anekit_value *step = anekit_builder_scalar(b, ANEKIT_FP16, ACTIVATION_STEP);
    anekit_value *levels = ANEKIT_OP(b, "quantize", {"input", x}, {"scale", step},
                                     {"output_dtype", anekit_builder_string(b, "int8")});
    return ANEKIT_OP(b, "dequantize", {"input", levels}, {"scale", step});
}

anekit_status bench_case_build(const bench_case *spec, anekit_module **out, anekit_diags *diags)
{
    float levels[LEVELS];
    uint16_t halves[LEVELS];
    fill_weight_levels(spec, levels);
    anekit_status status =
        anekit_array_copy(&(anekit_array){{ANEKIT_FP16, 1, {LEVELS}}, halves},
                          &(anekit_array){{ANEKIT_FP32, 1, {LEVELS}}, levels}, diags);
    anekit_builder *b = anekit_builder_create();
    anekit_type type = bench_case_type(spec, ANEKIT_FP16);
    anekit_value *x = anekit_builder_input(b, "x", &type);
    for (size_t layer = 0; layer < spec->depth && status == ANEKIT_OK; layer++) {
        anekit_value *weight = NULL;
        if (layer > 0 && spec->precision == BENCH_INT8)
            x = through_int8(b, x);
        if (spec->op != BENCH_RELU)
            status = add_weight(b, spec, layer, halves, &weight, diags);
        x = spec->op == BENCH_RELU ? ANEKIT_OP(b, "relu", {"x", x})
                                   : add_product(b, spec->op, x, weight);
    }
    anekit_builder_output(b, "y", x);
    *out = NULL;
    if (status == ANEKIT_OK)
        status = anekit_builder_finish(b, out, diags);
    anekit_builder_destroy(b);
    return status;
}

/* No layer mixes positions, so each of a few, from the first to the last, is followed alone. */
typedef double column[POSITIONS];

static size_t element_index(const bench_case *spec, size_t channel, size_t sample)
{
    size_t positions = spec->height * spec->width;
    size_t position = sample * (positions - 1) / (POSITIONS - 1);
    return spec->op == BENCH_MATMUL ? position * spec->channels + channel
                                    : channel * positions + position;
}

static void reference_layer(const bench_case *spec, size_t layer, const float *levels, column *in,
                            column *out)
{
    uint64_t key = stream_key(spec, layer + 1);
    for (size_t o = 0; o < spec->channels; o++) {
        column sums = {0};
        for (size_t i = 0; spec->op != BENCH_RELU && i < spec->channels; i++) {
            double weight = levels[level_at(key, o * spec->channels + i)];
            for (size_t p = 0; p < POSITIONS; p++)
                sums[p] += weight * in[i][p];
        }
        for (size_t p = 0; p < POSITIONS; p++)
            out[o][p] = spec->op == BENCH_RELU ? fmax(in[o][p], 0) : sums[p];
    }
}

static double worst_position(const bench_case *spec, column *expected, const float *y)
{
    double worst = 0;
    for (size_t p = 0; p < POSITIONS; p++) {
        double squares = 0, error_squares = 0;
        for (size_t c = 0; c < spec->channels; c++) {
            double difference = y[element_index(spec, c, p)] - expected[c][p];
            squares += expected[c][p] * expected[c][p];
            error_squares += difference * difference;
        }
        worst = fmax(worst, sqrt(error_squares / squares));
    }
    return worst;
}

double bench_case_error(const bench_case *spec, const float *x, const float *y)
{
    size_t channels = spec->channels;
    for (size_t i = 0; i < channels * spec->height * spec->width; i++)
        if (!isfinite(y[i]))
            return INFINITY;
    float levels[LEVELS];
    fill_weight_levels(spec, levels);
    column *values = calloc(2 * channels, sizeof *values);
    if (!values)
        return NAN;
    for (size_t c = 0; c < channels; c++)
        for (size_t p = 0; p < POSITIONS; p++)
            values[c][p] = x[element_index(spec, c, p)];
    for (size_t layer = 0; layer < spec->depth; layer++)
        reference_layer(spec, layer, levels, values + layer % 2 * channels,
                        values + (layer + 1) % 2 * channels);
    double error = worst_position(spec, values + spec->depth % 2 * channels, y);
    free(values);
    return error;
}

/* Each layer adds an independent error: about 0.0005 with the engine's fp16 arithmetic, and
 * ACTIVATION_STEP / sqrt(12) = 0.012 in int8, which the reference does not imitate. */
double bench_case_tolerance(const bench_case *spec)
{
    return (spec->precision == BENCH_INT8 ? 0.03 : 0.004) * sqrt((double)spec->depth);
}
