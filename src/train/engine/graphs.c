/* The four programs of a step, from the model's definition and autodiff. */
#include "llm/model.h"
#include "passes/autodiff.h"
#include "passes/passes.h"
#include "train/engine/private.h"

#include <math.h>

/* With 256 rows, the logits of so many tokens fit the chip's own memory, or a CPU's cache. */
#define VOCABULARY_PIECE 4096
/* Far enough below any score, and far enough above fp16's lowest. */
#define CHIP_MASK (-30000.0F)

typedef struct recorder {
    ak_engine *engine;
    ak_net net;
    ak_weight_ports *ports;
    /* What gradients are taken by, and the outputs that they become. */
    ak_value **by;
    const char **gradient_names;
    size_t by_count;
} recorder;

static void differentiate_by(recorder *r, ak_value *value, const char *gradient)
{
    size_t count = r->by_count;
    if (!gradient || !AK_PUSH(&r->engine->arena, r->by, count, value) ||
        !AK_PUSH(&r->engine->arena, r->gradient_names, r->by_count, gradient))
        ak_builder_fail_memory(r->net.builder);
}

static ak_value *cast(ak_builder *b, ak_value *x, anekit_dtype dtype)
{
    if (!x || x->tensor.type.dtype == dtype)
        return x;
    return ANEKIT_OP(b, "cast", {"x", x},
                     {"dtype", anekit_builder_string(b, anekit_dtype_name(dtype))});
}

/* What the host reads is fp32, where the device has that. */
static void output_for_host(recorder *r, const char *name, ak_value *value)
{
    ak_builder *b = r->net.builder;
    anekit_builder_output(b, name, r->engine->chip ? value : cast(b, value, ANEKIT_FP32));
}

/* In fp32, a frozen weight stays as narrow as it is stored, if it is so in every layer. */
static anekit_dtype port_dtype(const ak_engine *engine, const ak_parameter *parameter)
{
    if (engine->dtype != ANEKIT_FP32)
        return engine->dtype;
    for (size_t layer = 1; layer < engine->layers; layer++)
        if (parameter[layer * parameter->stride].dtype != parameter->dtype)
            return ANEKIT_FP32;
    return parameter->dtype;
}

static ak_value *weight_input(recorder *r, const ak_parameter *parameter, anekit_type type,
                              int64_t first_row)
{
    ak_engine *engine = r->engine;
    ak_builder *b = r->net.builder;
    size_t count = anekit_type_count(&type);
    type.dtype = port_dtype(engine, parameter);
    ak_weight_port port = {
        ak_arena_format(&engine->arena, "%s_%lld", parameter->port, (long long)first_row),
        NULL,
        (size_t)(parameter - engine->parameters),
        (size_t)first_row * (count / (size_t)type.dims[0]),
        count,
        type.dtype};
    if (!port.name)
        return ak_builder_fail_memory(b);
    ak_value *value = anekit_builder_input(b, port.name, &type);
    if (parameter->is_trained) {
        port.gradient = ak_arena_format(&engine->arena, "%s" AK_GRADIENT_SUFFIX, port.name);
        differentiate_by(r, value, port.gradient);
    }
    if (!AK_PUSH(&engine->arena, r->ports->items, r->ports->count, port))
        return ak_builder_fail_memory(b);
    return cast(b, value, engine->dtype);
}

static ak_value *weight(ak_net *net, const ak_llm_param *param)
{
    recorder *r = net->context;
    return weight_input(r, &r->engine->parameters[param->index], param->type, param->first_row);
}

static ak_value *project(ak_net *net, const ak_llm_param *matrix, ak_value *x)
{
    recorder *r = net->context;
    const ak_parameter *parameter = &r->engine->parameters[matrix->index];
    const ak_parameter *a = parameter->lora_a, *b = parameter->lora_b;
    ak_value *y = ak_net_project(net, matrix, x);
    if (!a)
        return y;
    ak_value *low = ak_net_matmul(net, x, weight_input(r, a, a->type, 0), true);
    low = ak_net_scale(net, low, ak_lora_factor(r->engine));
    return ak_net_binary(net, "add", y,
                         ak_net_matmul(net, low, weight_input(r, b, b->type, 0), true));
}

static ak_value *matrix_input(recorder *r, const char *name, int64_t columns)
{
    anekit_type type = {r->net.dtype, 2, {r->net.batch * r->net.length, columns}};
    return anekit_builder_input(r->net.builder, name, &type);
}

static void begin(recorder *r, ak_engine *engine, ak_graph_kind kind, size_t batch, size_t length)
{
    *r = (recorder){engine, .ports = &engine->graphs[kind].weights};
    r->net = (ak_net){anekit_builder_create(), &engine->model, engine->dtype, (int64_t)batch,
                      (int64_t)length};
    r->net.guards_norms = engine->chip != NULL;
    if (engine->is_scaled)
        r->net.stream_factor = anekit_builder_input(r->net.builder, AK_PORT_STREAM_FACTOR,
                                                    &(anekit_type){engine->dtype, 1, {1}});
    r->net.context = r;
    r->net.weight = weight;
    r->net.project = project;
}

static anekit_status finish(recorder *r, ak_module **out, anekit_diags *diags)
{
    ak_module *built = NULL;
    anekit_status status = anekit_builder_finish(r->net.builder, &built, diags);
    anekit_builder_destroy(r->net.builder);
    if (status == ANEKIT_OK)
        status = ak_prune(built->funcs[0], out, diags);
    anekit_module_destroy(built);
    return status;
}

/* The first `stream_count` of them keep the programs' dtype. */
static void output_gradients(recorder *r, ak_value *const *outputs, ak_value *const *seeds,
                             size_t count, size_t stream_count)
{
    ak_builder *b = r->net.builder;
    ak_value **gradients = AK_NEW(&r->engine->arena, ak_value *, r->by_count);
    if (!gradients)
        ak_builder_fail_memory(b);
    if (!gradients || !ak_builder_ok(b))
        return;
    anekit_builder_gradients(b, outputs, seeds, count, r->by, gradients, r->by_count);
    for (size_t i = 0; i < r->by_count; i++) {
        if (i < stream_count)
            anekit_builder_output(b, r->gradient_names[i], gradients[i]);
        else
            output_for_host(r, r->gradient_names[i], gradients[i]);
    }
}

/* Without values it is an input, which stands in for it in a prediction. */
static ak_value *table(ak_net *net, const char *name, const float *values, int64_t rows,
                       int64_t columns)
{
    anekit_type type = {net->dtype, 2, {rows, columns}};
    void *data;
    if (!values)
        return anekit_builder_input(net->builder, name, &type);
    if (!ak_builder_ok(net->builder) ||
        !ak_builder_note(net->builder, ak_memory_alloc(anekit_type_bytes(&type), name, &data,
                                                       net->builder->diags)))
        return NULL;
    ak_convert(net->dtype, data, ANEKIT_FP32, values, anekit_type_count(&type));
    return anekit_builder_borrow(net->builder, name, &type, data, ak_memory_free, data);
}

static void add_tables(const ak_engine *engine, ak_net *net)
{
    const ak_llm_config *config = &engine->model.config;
    int64_t length = net->length, repeats = config->heads / config->kv_heads;
    size_t count = (size_t)length * (size_t)AK_MAX(repeats * length, 2 * config->head_width);
    float *values = NULL;
    if (!ak_builder_ok(net->builder) ||
        (!engine->is_prediction &&
         !ak_builder_note(net->builder, ak_memory_alloc(count * sizeof(float), "the attention mask",
                                                        (void **)&values, net->builder->diags))))
        return;
    if (values)
        ak_llm_causal_mask(repeats, length, engine->chip ? CHIP_MASK : -INFINITY, values);
    net->mask = table(net, "mask", values, repeats * length, length);
    if (config->family != AK_LLM_GPT2) {
        float *sines = values ? values + length * config->head_width : NULL;
        if (values)
            ak_llm_rope_tables(config, 0, length, values, sines);
        net->cos = table(net, "cos", values, length, config->head_width);
        net->sin = table(net, "sin", sines, length, config->head_width);
    }
    ak_memory_free(values);
    if (config->scales_by_layer)
        net->score_scale = anekit_builder_input(net->builder, AK_PORT_SCORE_SCALE,
                                                &(anekit_type){net->dtype, 1, {1}});
}

static anekit_status build_layer(ak_engine *engine, anekit_diags *diags)
{
    recorder r;
    begin(&r, engine, AK_GRAPH_FORWARD, engine->options.batch, engine->options.seq);
    ak_value *x = matrix_input(&r, AK_PORT_X, (int64_t)engine->width);
    differentiate_by(&r, x, AK_PORT_DX);
    add_tables(engine, &r.net);
    ak_value *y = ak_net_layer(&r.net, 0, x);
    anekit_builder_output(r.net.builder, AK_PORT_Y, y);
    ak_value *dy = matrix_input(&r, AK_PORT_SEED, (int64_t)engine->width);
    output_gradients(&r, &y, &dy, 1, 1);
    ak_module *joint;
    AK_TRY(finish(&r, &joint, diags));
    ak_graph *forward = &engine->graphs[AK_GRAPH_FORWARD];
    ak_graph *backward = &engine->graphs[AK_GRAPH_BACKWARD];
    backward->weights = forward->weights;
    ak_saving saving = engine->options.recompute ? AK_SAVE_NOTHING : AK_SAVE_COSTLY;
    anekit_status status =
        ak_split_backward(joint->funcs[0], 1, saving, &forward->module, &backward->module, diags);
    anekit_module_destroy(joint);
    return status;
}

/* Folds a reduction of each row of x into `so_far`, which starts as NULL. */
static ak_value *reduce_rows(ak_net *net, const char *reduction, ak_value *x, double factor,
                             const char *join, ak_value *so_far)
{
    ak_builder *b = net->builder;
    ak_value *own = ANEKIT_OP(b, reduction, {"x", x}, {"axes", ANEKIT_INTS(b, -1)},
                              {"keep_dims", anekit_builder_bool(b, true)});
    own = ak_net_scale(net, own, factor);
    return so_far ? ak_net_binary(net, join, so_far, own) : own;
}

/* The loss is log(sum(exp(logits))) less the target's logit. The host looks the target's row up, as
 * it does an embedding, so no program needs indices. The first term's gradient by the logits is
 * their softmax, which goes in as a seed: differentiating a logarithm would leave fp16's range. */
static void emit_loss(recorder *r, ak_value **outputs, ak_value **seeds, size_t pieces, bool trains)
{
    ak_engine *engine = r->engine;
    ak_net *net = &r->net;
    ak_value *x = matrix_input(r, AK_PORT_X, (int64_t)engine->width);
    ak_value *targets = matrix_input(r, AK_PORT_TARGETS, (int64_t)engine->width);
    differentiate_by(r, x, AK_PORT_DX);
    if (ak_parameter_find(engine, AK_ROLE_HEAD)->is_trained)
        differentiate_by(r, targets, AK_PORT_DTARGETS);
    ak_value *h = ak_net_final_norm(net, x), *peak = NULL, *sum = NULL;
    for (size_t i = 0; i < pieces; i++) {
        int64_t first = (int64_t)i * VOCABULARY_PIECE;
        outputs[i] = ak_net_head(net, h, first,
                                 AK_MIN(VOCABULARY_PIECE, engine->model.config.vocabulary - first));
        peak = reduce_rows(net, "reduce_max", outputs[i], 1, "maximum", peak);
    }
    for (size_t i = 0; i < pieces; i++) {
        seeds[i] =
            ANEKIT_OP(net->builder, "exp", {"x", ak_net_binary(net, "sub", outputs[i], peak)});
        sum = reduce_rows(net, "reduce_sum", seeds[i], engine->sum_factor, "add", sum);
    }
    outputs[pieces] =
        reduce_rows(net, "reduce_sum", ak_net_binary(net, "mul", h, targets), 1, NULL, NULL);
    output_for_host(r, AK_PORT_MARGIN, ak_net_binary(net, "sub", peak, outputs[pieces]));
    output_for_host(r, AK_PORT_SUM, sum);
    if (!trains)
        return;
    ak_value *shares = matrix_input(r, AK_PORT_SEED, 1);
    ak_value *row_factors =
        ak_net_binary(net, "real_div", ak_net_scale(net, shares, engine->sum_factor), sum);
    for (size_t i = 0; i < pieces; i++)
        seeds[i] = ak_net_binary(net, "mul", seeds[i], row_factors);
    seeds[pieces] = ak_net_scale(net, shares, -1);
    output_gradients(r, outputs, seeds, pieces + 1, 0);
}

static anekit_status build_head(ak_engine *engine, ak_graph_kind kind, anekit_diags *diags)
{
    size_t pieces = (size_t)(engine->model.config.vocabulary - 1) / VOCABULARY_PIECE + 1;
    ak_value **outputs = AK_NEW(&engine->arena, ak_value *, pieces + 1);
    ak_value **seeds = AK_NEW(&engine->arena, ak_value *, pieces + 1);
    if (!outputs || !seeds)
        return ak_fail_memory(diags);
    recorder r;
    begin(&r, engine, kind, 1, engine->chunk_rows);
    emit_loss(&r, outputs, seeds, pieces, kind == AK_GRAPH_HEAD);
    return finish(&r, &engine->graphs[kind].module, diags);
}

static bool is_stream(const char *output)
{
    return ak_streq(output, AK_PORT_Y);
}

/* Asked only of a matmul's result, which the other gradients never are. */
static bool is_weight_gradient(const char *output)
{
    size_t length = strlen(output), suffix = strlen(AK_GRADIENT_SUFFIX);
    return length > suffix && ak_streq(output + length - suffix, AK_GRADIENT_SUFFIX);
}

static anekit_status add_scales(ak_engine *engine, ak_graph_kind kind, anekit_diags *diags)
{
    ak_graph *graph = &engine->graphs[kind];
    bool has_seed = kind == AK_GRAPH_BACKWARD || kind == AK_GRAPH_HEAD;
    ak_scaling_request request = {has_seed ? AK_PORT_SEED : NULL, is_stream, is_weight_gradient};
    ak_module *scaled;
    AK_TRY(ak_add_scales(graph->module->funcs[0], &request, &engine->arena, &graph->scaling,
                         &scaled, diags));
    anekit_module_destroy(graph->module);
    graph->module = scaled;
    return ANEKIT_OK;
}

anekit_status ak_graphs_build(ak_engine *engine, anekit_diags *diags)
{
    AK_TRY(build_layer(engine, diags));
    AK_TRY(build_head(engine, AK_GRAPH_HEAD, diags));
    AK_TRY(build_head(engine, AK_GRAPH_LOSS, diags));
    for (int kind = 0; engine->is_scaled && kind < AK_GRAPH_COUNT; kind++)
        AK_TRY(add_scales(engine, (ak_graph_kind)kind, diags));
    return ANEKIT_OK;
}
