/* Shorthand for the ops of a model, and the tables that the host makes for it. */
#include "llm/model.h"

#include <math.h>
#include <stdlib.h>

anekit_value *ak_net_binary(ak_net *net, const char *op, anekit_value *x, anekit_value *y)
{
    return ANEKIT_OP(net->builder, op, {"x", x}, {"y", y});
}

anekit_value *ak_net_scale(ak_net *net, anekit_value *x, double factor)
{
    if (factor == 1)
        return x;
    return ak_net_binary(net, "mul", x, anekit_builder_scalar(net->builder, net->dtype, factor));
}

anekit_value *ak_net_matmul(ak_net *net, anekit_value *x, anekit_value *y, bool transposes_y)
{
    ak_builder *b = net->builder;
    return ANEKIT_OP(b, "matmul", {"x", x}, {"y", y},
                     {"transpose_x", anekit_builder_bool(b, false)},
                     {"transpose_y", anekit_builder_bool(b, transposes_y)});
}

anekit_value *ak_net_reshape(ak_net *net, anekit_value *x, const int64_t *dims, size_t rank)
{
    const anekit_type *type = x ? &x->tensor.type : NULL;
    if (!x || ((size_t)type->rank == rank && memcmp(type->dims, dims, rank * sizeof *dims) == 0))
        return x;
    return ANEKIT_OP(net->builder, "reshape", {"x", x},
                     {"shape", anekit_builder_ints(net->builder, dims, rank)});
}

anekit_value *ak_net_slice(ak_net *net, anekit_value *x, int axis, int64_t first, int64_t count)
{
    if (!x)
        return NULL;
    anekit_type size = x->tensor.type;
    int64_t begin[ANEKIT_MAX_RANK] = {0};
    if (count == size.dims[axis])
        return x;
    begin[axis] = first;
    size.dims[axis] = count;
    ak_builder *b = net->builder;
    return ANEKIT_OP(b, "slice_by_size", {"x", x},
                     {"begin", anekit_builder_ints(b, begin, (size_t)size.rank)},
                     {"size", anekit_builder_ints(b, size.dims, (size_t)size.rank)});
}

anekit_value *ak_net_columns(ak_net *net, anekit_value *x, int64_t first, int64_t count)
{
    return x ? ak_net_slice(net, x, x->tensor.type.rank - 1, first, count) : NULL;
}

anekit_value *ak_net_concat(ak_net *net, anekit_value *const *values, size_t count, int64_t axis)
{
    if (count == 1)
        return values[0];
    ak_builder *b = net->builder;
    anekit_arg *args = ak_builder_ok(b) ? ak_builder_alloc(b, count + 2, sizeof *args) : NULL;
    if (!args)
        return NULL;
    for (size_t i = 0; i < count; i++)
        args[i] = (anekit_arg){"values", values[i]};
    args[count] = (anekit_arg){"axis", anekit_builder_int(b, axis)};
    args[count + 1] = (anekit_arg){"interleave", anekit_builder_bool(b, false)};
    return anekit_builder_op(b, "concat", args, count + 2);
}

double ak_llm_score_scale(const ak_llm_config *config, int64_t layer)
{
    return (config->scales_by_width ? 1 / sqrt((double)config->head_width) : 1) /
           (double)(config->scales_by_layer ? layer + 1 : 1);
}

/* In fp32, as transformers computes it: models were trained with these roundings. */
float ak_llm_rope_frequency(const ak_rope *rope, int64_t pair, int64_t head_width)
{
    float frequency = 1 / powf((float)rope->theta, (float)(2 * pair) / (float)head_width);
    float slowed = frequency / (float)rope->factor;
    if (rope->scaling != AK_ROPE_LLAMA3)
        return slowed;
    double turns = rope->original_positions * frequency / 6.283185307179586;
    double blend =
        (turns - rope->low_freq_factor) / (rope->high_freq_factor - rope->low_freq_factor);
    blend = fmin(fmax(blend, 0), 1);
    return (float)((1 - blend) * slowed + blend * frequency);
}

void ak_llm_rope_tables(const ak_llm_config *config, int64_t first, int64_t count, float *cos,
                        float *sin)
{
    int64_t width = config->head_width, half = width / 2;
    for (int64_t pair = 0; pair < half; pair++) {
        float frequency = ak_llm_rope_frequency(&config->rope, pair, width);
        for (int64_t row = 0; row < count; row++) {
            float angle = (float)(first + row) * frequency;
            int64_t at = row * width + pair;
            cos[at] = cos[at + half] = cosf(angle);
            sin[at + half] = sinf(angle);
            sin[at] = -sin[at + half];
        }
    }
}

void ak_llm_causal_mask(int64_t repeats, int64_t length, float hidden, float *mask)
{
    for (int64_t row = 0; row < repeats * length; row++)
        for (int64_t key = 0; key < length; key++)
            mask[row * length + key] = key <= row % length ? 0 : hidden;
}

anekit_value *ak_net_causal_mask(ak_net *net, int64_t repeats, float hidden)
{
    anekit_type type = {net->dtype, 2, {repeats * net->length, net->length}};
    size_t count = anekit_type_count(&type);
    float *mask = malloc(2 * count * sizeof *mask);
    if (!mask)
        return ak_builder_ok(net->builder) ? ak_builder_fail_memory(net->builder) : NULL;
    ak_llm_causal_mask(repeats, net->length, hidden, mask);
    ak_convert(net->dtype, mask + count, ANEKIT_FP32, mask, count);
    anekit_value *constant = anekit_builder_constant(net->builder, "causal", &type, mask + count);
    free(mask);
    return constant;
}
