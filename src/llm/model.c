/* The transformer. The families differ in which parameters they have, and GPT-2 in its norm and its
 * activation. */
#include "llm/model.h"

#include <math.h>

static anekit_value *add_bias(ak_net *net, const ak_llm_param *param, anekit_value *x)
{
    return param->bias ? ak_net_binary(net, "add", x, net->weight(net, param->bias)) : x;
}

anekit_value *ak_net_project(ak_net *net, const ak_llm_param *matrix, anekit_value *x)
{
    anekit_value *weight = net->weight(net, matrix);
    return add_bias(net, matrix, ak_net_matmul(net, x, weight, !matrix->is_transposed));
}

static anekit_value *project(ak_net *net, int64_t layer, ak_llm_role role, anekit_value *x)
{
    return (net->project ? net->project
                         : ak_net_project)(net, ak_llm_param_find(net->params, layer, role), x);
}

static anekit_value *number(ak_net *net, double value)
{
    return anekit_builder_scalar(net->builder, net->dtype, value);
}

static anekit_value *reduce_rows(ak_net *net, const char *op, anekit_value *x)
{
    ak_builder *b = net->builder;
    anekit_value *axes = ANEKIT_INTS(b, -1);
    return ANEKIT_OP(b, op, {"x", x}, {"axes", axes}, {"keep_dims", anekit_builder_bool(b, true)});
}

static anekit_value *divide_by_rms(ak_net *net, anekit_value *x, anekit_value *epsilon)
{
    anekit_value *mean = reduce_rows(net, "reduce_mean", ak_net_binary(net, "mul", x, x));
    mean = ak_net_binary(net, "add", mean, epsilon);
    return ak_net_binary(net, "mul", x, ak_net_binary(net, "pow", mean, number(net, -0.5)));
}

anekit_value *ak_net_normalize(ak_net *net, const ak_llm_param *gain, anekit_value *x)
{
    ak_builder *b = net->builder;
    bool is_head_norm = gain->role == AK_ROLE_QUERY_NORM || gain->role == AK_ROLE_KEY_NORM;
    double scale = is_head_norm || net->stream_scale == 0 ? 1 : net->stream_scale;
    double epsilon = net->params->config.norm_epsilon * scale * scale;
    bool centres = net->params->config.family == AK_LLM_GPT2;
    if (!net->guards_norms && centres) {
        anekit_value *axes = ANEKIT_INTS(b, -1);
        return ANEKIT_OP(b, "layer_norm", {"x", x}, {"axes", axes},
                         {"epsilon", number(net, epsilon)});
    }
    if (!net->guards_norms)
        return divide_by_rms(net, x, number(net, epsilon));

    /* One row may hold 30000 and the next 0.03, so no fixed scale keeps both squares in fp16. */
    if (centres)
        x = ak_net_binary(net, "sub", x, reduce_rows(net, "reduce_mean", x));
    anekit_value *least = number(net, fmax(sqrt(epsilon), 0x1p-24));
    if (net->stream_factor && !is_head_norm)
        least = ak_net_binary(net, "mul", net->stream_factor, least);
    anekit_value *peak = reduce_rows(net, "reduce_max", ANEKIT_OP(b, "abs", {"x", x}));
    peak = ak_net_binary(net, "maximum", peak, least);
    anekit_value *root = ak_net_binary(net, "real_div", least, peak);
    x = ak_net_binary(net, "real_div", x, peak);
    return divide_by_rms(net, x, ak_net_binary(net, "mul", root, root));
}

/* x itself where the model has no such norm. */
static anekit_value *norm(ak_net *net, int64_t layer, ak_llm_role role, anekit_value *x)
{
    const ak_llm_param *gain = ak_llm_param_find(net->params, layer, role);
    if (!gain)
        return x;
    x = (net->normalize ? net->normalize : ak_net_normalize)(net, gain, x);
    return add_bias(net, gain, ak_net_binary(net, "mul", x, net->weight(net, gain)));
}

static anekit_value *swap_middle_axes(ak_net *net, anekit_value *x)
{
    const int64_t *dims = x ? x->tensor.type.dims : NULL;
    if (dims && (dims[1] == 1 || dims[2] == 1))
        return AK_NET_RESHAPE(net, x, dims[0], dims[2], dims[1], dims[3]);
    return ANEKIT_OP(net->builder, "transpose", {"x", x},
                     {"perm", ANEKIT_INTS(net->builder, 0, 2, 1, 3)});
}

static anekit_value *split_heads(ak_net *net, anekit_value *x, int64_t heads)
{
    int64_t width = net->params->config.head_width;
    return swap_middle_axes(net, AK_NET_RESHAPE(net, x, net->batch, net->length, heads, width));
}

static anekit_value *rotate(ak_net *net, anekit_value *x)
{
    if (net->params->config.family == AK_LLM_GPT2)
        return x;
    int64_t half = net->params->config.head_width / 2;
    anekit_value *halves[2];
    halves[0] = ak_net_columns(net, x, half, half);
    halves[1] = ak_net_columns(net, x, 0, half);
    anekit_value *turned = ak_net_binary(net, "mul", ak_net_concat(net, halves, 2, -1), net->sin);
    return ak_net_binary(net, "add", ak_net_binary(net, "mul", x, net->cos), turned);
}

anekit_value *ak_net_multiply(ak_net *net, ak_net_product which, anekit_value *a, anekit_value *b)
{
    return ak_net_matmul(net, a, b, which == AK_NET_SCORES);
}

anekit_value *ak_net_attend(ak_net *net, int64_t layer, anekit_value *q, anekit_value *k,
                            anekit_value *v)
{
    (void)layer;
    if (!k || !net->mask)
        return NULL;
    const ak_llm_config *c = &net->params->config;
    int64_t group = c->heads / c->kv_heads, keys = k->tensor.type.dims[2];
    if (net->length == 1 || net->mask->tensor.type.dims[0] == group * net->length) {
        q = AK_NET_RESHAPE(net, q, net->batch, c->kv_heads, group * net->length, c->head_width);
    } else {
        int64_t groups = net->batch * c->kv_heads;
        q = AK_NET_RESHAPE(net, q, groups, group, net->length, c->head_width);
        k = AK_NET_RESHAPE(net, k, groups, 1, keys, c->head_width);
        v = AK_NET_RESHAPE(net, v, groups, 1, keys, c->head_width);
    }
    anekit_value *(*multiply)(ak_net *, ak_net_product, anekit_value *, anekit_value *) =
        net->multiply ? net->multiply : ak_net_multiply;
    anekit_value *scores = ak_net_binary(net, "add", multiply(net, AK_NET_SCORES, q, k), net->mask);
    anekit_value *shares = ANEKIT_OP(net->builder, "softmax", {"x", scores},
                                     {"axis", anekit_builder_int(net->builder, -1)});
    anekit_value *mixed = multiply(net, AK_NET_MIX, shares, v);
    return AK_NET_RESHAPE(net, mixed, net->batch, c->heads, net->length, c->head_width);
}

anekit_value *ak_net_attention_block(ak_net *net, int64_t layer, anekit_value *x)
{
    const ak_llm_config *c = &net->params->config;
    anekit_value *h = norm(net, layer, AK_ROLE_ATTENTION_NORM, x);
    bool is_joint = ak_llm_param_find(net->params, layer, AK_ROLE_QKV);
    anekit_value *joint = is_joint ? project(net, layer, AK_ROLE_QKV, h) : NULL;
    anekit_value *parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = is_joint ? ak_net_columns(net, joint, i * c->width, c->width)
                            : project(net, layer, (ak_llm_role)(AK_ROLE_QUERY + i), h);
        parts[i] = split_heads(net, parts[i], i == 0 ? c->heads : c->kv_heads);
    }
    anekit_value *q = rotate(net, norm(net, layer, AK_ROLE_QUERY_NORM, parts[0]));
    anekit_value *k = rotate(net, norm(net, layer, AK_ROLE_KEY_NORM, parts[1]));
    /* Scaling the queries, and not the scores, keeps the sums small. */
    q = net->score_scale ? ak_net_binary(net, "mul", q, net->score_scale)
                         : ak_net_scale(net, q, ak_llm_score_scale(c, layer));
    h = (net->attend ? net->attend : ak_net_attend)(net, layer, q, k, parts[2]);
    h = AK_NET_RESHAPE(net, swap_middle_axes(net, h), net->batch * net->length,
                       c->heads * c->head_width);
    return ak_net_binary(net, "add", x, project(net, layer, AK_ROLE_OUTPUT, h));
}

anekit_value *ak_net_mlp_block(ak_net *net, int64_t layer, anekit_value *x)
{
    ak_builder *b = net->builder;
    anekit_value *h = norm(net, layer, AK_ROLE_MLP_NORM, x);
    if (ak_llm_param_find(net->params, layer, AK_ROLE_GATE)) {
        anekit_value *gate = ANEKIT_OP(b, "silu", {"x", project(net, layer, AK_ROLE_GATE, h)});
        h = ak_net_binary(net, "mul", gate, project(net, layer, AK_ROLE_UP, h));
    } else {
        const char *mode = net->params->config.has_exact_gelu ? "EXACT" : "TANH_APPROXIMATION";
        h = project(net, layer, AK_ROLE_UP, h);
        h = ANEKIT_OP(b, "gelu", {"x", h}, {"mode", anekit_builder_string(b, mode)});
    }
    return ak_net_binary(net, "add", x, project(net, layer, AK_ROLE_DOWN, h));
}

anekit_value *ak_net_layer(ak_net *net, int64_t layer, anekit_value *x)
{
    return ak_net_mlp_block(net, layer, ak_net_attention_block(net, layer, x));
}

static anekit_value *look_up(ak_net *net, const ak_llm_param *table, anekit_value *indices)
{
    anekit_value *rows = net->weight(net, table);
    return ANEKIT_OP(net->builder, "gather", {"x", rows}, {"indices", indices},
                     {"axis", anekit_builder_int(net->builder, 0)});
}

anekit_value *ak_net_embed(ak_net *net, anekit_value *ids, anekit_value *positions)
{
    const ak_llm_param *learned = ak_llm_param_find(net->params, AK_NO_LAYER, AK_ROLE_POSITIONS);
    anekit_value *x =
        look_up(net, ak_llm_param_find(net->params, AK_NO_LAYER, AK_ROLE_EMBEDDING), ids);
    return learned ? ak_net_binary(net, "add", x, look_up(net, learned, positions)) : x;
}

anekit_value *ak_net_final_norm(ak_net *net, anekit_value *x)
{
    return norm(net, AK_NO_LAYER, AK_ROLE_FINAL_NORM, x);
}

anekit_value *ak_net_head(ak_net *net, anekit_value *x, int64_t first, int64_t count)
{
    ak_llm_param rows = *ak_llm_param_find(net->params, AK_NO_LAYER, AK_ROLE_HEAD);
    rows.first_row = first;
    rows.outputs = rows.type.dims[0] = count;
    return (net->project ? net->project : ak_net_project)(net, &rows, x);
}
