#include "llm/generate/programs.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* On a chip, about where a pass stops being bound by its weights. */
    DEFAULT_CHUNK = 128,
    MOST_CHUNK = 4096,
    /* Every chip takes a product with this many outputs. */
    CHIP_HEAD_SLICE = 16384,
};

static anekit_status fit_to_chip(ak_llm_plan *plan, anekit_diags *diags)
{
    const ak_llm_params *params = &plan->source->params;
    int64_t layers = params->config.layers, context = (int64_t)plan->source->options.context;
    int64_t longest = ak_chip_family(plan->chip)->max_extent - plan->chunk;
    if (context > longest)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "context-too-long", NULL,
                       "the %s takes a context of up to %" PRId64 " tokens, not %" PRId64,
                       plan->chip->info.label, longest, context);
    double layer_bytes = 0;
    for (size_t i = 0; i < params->per_layer; i++)
        layer_bytes += (double)anekit_type_count(&params->items[params->first_in_layers + i].type);
    layer_bytes *= plan->source->width == AK_WEIGHTS_INT8 ? 1 : 2;
    int64_t fitting = (int64_t)fmax(plan->source->body_bytes / layer_bytes, 1);
    plan->body_count = (layers + fitting - 1) / fitting;
    plan->layers_per_body = (layers + plan->body_count - 1) / plan->body_count;
    plan->head_slice = CHIP_HEAD_SLICE;
    /* Each body is compiled for a chunk and for a token, and so is the head. */
    if (2 * (plan->body_count + 1) > AK_CHIP_SAFE_PROGRAMS)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "model-too-large", NULL,
                       "the model's %.0f GB of layers need more programs than a chip can load",
                       layer_bytes * (double)layers / 1e9);
    return ANEKIT_OK;
}

anekit_status ak_llm_plan_init(ak_llm_plan *plan, const ak_llm_source *source, const ak_chip *chip,
                               anekit_diags *diags)
{
    const ak_llm_params *params = &source->params;
    size_t chunk = source->options.chunk ? source->options.chunk : DEFAULT_CHUNK;
    *plan = (ak_llm_plan){.source = source,
                          .chip = chip,
                          .chunk = (int64_t)AK_MIN(chunk, source->options.context),
                          .layers_per_body = params->config.layers,
                          .body_count = 1,
                          .head_slice = params->config.vocabulary};
    if (chunk > MOST_CHUNK)
        return ak_fail_argument(diags, "a chunk can have up to %d tokens, not %zu", MOST_CHUNK,
                                chunk);
    plan->baked = AK_NEW(&plan->arena, ak_baked, params->count);
    if (!plan->baked)
        return ak_fail_memory(diags);
    AK_TRY(ak_llm_scales_init(&plan->scales, params, &plan->arena, diags));
    return chip ? fit_to_chip(plan, diags) : ANEKIT_OK;
}

anekit_status ak_llm_plan_bake(ak_llm_plan *plan, anekit_diags *diags)
{
    return ak_llm_bake(plan->baked, plan->source, plan->chip ? &plan->scales : NULL, diags);
}

void ak_llm_plan_free(ak_llm_plan *plan)
{
    if (plan->source)
        ak_baked_free(plan->baked, plan->source->params.count);
    ak_arena_free(&plan->arena);
}

int64_t ak_llm_body_end(const ak_llm_plan *plan, int64_t index)
{
    return AK_MIN((index + 1) * plan->layers_per_body, plan->source->params.config.layers);
}

/* The names sort in the order of their numbers, which one route to the chip needs. */
ak_port_name ak_llm_cache_port(int64_t cache)
{
    ak_port_name name;
    snprintf(name.text, sizeof name.text, "cache_%04" PRId64, cache);
    return name;
}

ak_port_name ak_llm_logits_port(int64_t slice)
{
    ak_port_name name;
    snprintf(name.text, sizeof name.text, "logits_%03" PRId64, slice);
    return name;
}

typedef struct program {
    const ak_llm_plan *plan;
    int64_t first_cache;
    anekit_value **caches;     /* the ports, and on a chip then the new rows */
    anekit_value *begin, *end; /* on the CPU: where the new rows go */
    anekit_value *cache_mask;  /* on a chip: which rows of the cache are filled */
} program;

static anekit_value *vector(ak_net *net, const ak_llm_param *param)
{
    const program *p = net->context;
    return ak_llm_vector_constant(net, p->plan->source, param, 1);
}

static anekit_value *project(ak_net *net, const ak_llm_param *matrix, anekit_value *x)
{
    const ak_llm_plan *plan = ((const program *)net->context)->plan;
    const ak_baked *baked = &plan->baked[matrix->index];
    const ak_product_scales *scales = &plan->scales.products[matrix->index];
    x = ak_net_matmul(net, x, ak_baked_constant(net, baked, matrix), !baked->is_transposed);
    x = ak_net_scale(net, x, scales->output / scales->sums);
    if (!matrix->bias)
        return x;
    return ak_net_binary(net, "add", x,
                         ak_llm_vector_constant(net, plan->source, matrix->bias, scales->output));
}

static anekit_value *cast(ak_builder *b, anekit_value *x, anekit_dtype dtype)
{
    if (!x || x->tensor.type.dtype == dtype)
        return x;
    return ANEKIT_OP(b, "cast", {"x", x},
                     {"dtype", anekit_builder_string(b, anekit_dtype_name(dtype))});
}

static anekit_value *update_state(ak_net *net, int64_t cache, anekit_value *rows)
{
    ak_builder *b = net->builder;
    const program *p = net->context;
    anekit_value *state = p->caches[cache - p->first_cache];
    if (!state)
        return NULL;
    rows = cast(b, rows, state->tensor.type.dtype);
    anekit_value *all = ANEKIT_OP(b, "read_state", {"input", state});
    all = ANEKIT_OP(b, "slice_update", {"x", all}, {"update", rows}, {"begin", p->begin},
                    {"end", p->end});
    ANEKIT_OP(b, "write_state", {"input", state}, {"data", all});
    return cast(b, ANEKIT_OP(b, "read_state", {"input", state}), net->dtype);
}

static anekit_value *attend_in_place(ak_net *net, int64_t layer, anekit_value *q, anekit_value *k,
                                     anekit_value *v)
{
    k = update_state(net, 2 * layer, k);
    v = update_state(net, 2 * layer + 1, v);
    return ak_net_attend(net, layer, q, k, v);
}

/* The old keys and the new ones meet only as scores, so the cache is never copied. */
static anekit_value *attend_beside_cache(ak_net *net, int64_t layer, anekit_value *q,
                                         anekit_value *k, anekit_value *v)
{
    const program *p = net->context;
    const ak_llm_config *c = &net->params->config;
    anekit_value **caches = p->caches + 2 * layer - p->first_cache;
    int64_t context = (int64_t)p->plan->source->options.context;
    /* Small probabilities times small values would vanish. */
    double scale = p->plan->scales.values[layer];
    v = ak_net_scale(net, v, scale);
    q = AK_NET_RESHAPE(net, q, 1, c->kv_heads, c->heads / c->kv_heads * net->length, c->head_width);

    anekit_value *scores[2];
    scores[0] = ak_net_binary(net, "add", ak_net_matmul(net, q, caches[0], true), p->cache_mask);
    scores[1] = ak_net_matmul(net, q, k, true);
    if (net->mask)
        scores[1] = ak_net_binary(net, "add", scores[1], net->mask);
    anekit_value *shares = ak_net_concat(net, scores, 2, -1);
    shares = ANEKIT_OP(net->builder, "softmax", {"x", shares},
                       {"axis", anekit_builder_int(net->builder, -1)});
    anekit_value *old =
        ak_net_matmul(net, ak_net_columns(net, shares, 0, context), caches[1], false);
    anekit_value *new =
        ak_net_matmul(net, ak_net_columns(net, shares, context, net->length), v, false);
    caches[0] = k;
    caches[1] = v;
    anekit_value *mixed = ak_net_scale(net, ak_net_binary(net, "add", old, new), 1 / scale);
    return AK_NET_RESHAPE(net, mixed, 1, c->heads, net->length, c->head_width);
}

static ak_net begin_net(program *p, int64_t rows)
{
    return (ak_net){.builder = anekit_builder_create(),
                    .params = &p->plan->source->params,
                    .dtype = p->plan->chip ? ANEKIT_FP16 : ANEKIT_FP32,
                    .batch = 1,
                    .length = rows,
                    .guards_norms = p->plan->chip != NULL,
                    .stream_scale = p->plan->scales.stream,
                    .context = p,
                    .weight = vector,
                    .project = project,
                    .attend = p->plan->chip ? attend_beside_cache : attend_in_place};
}

static anekit_status end_net(ak_net *net, anekit_module **out, anekit_diags *diags)
{
    anekit_status status = anekit_builder_finish(net->builder, out, diags);
    anekit_builder_destroy(net->builder);
    return status;
}

static anekit_value *matrix_input(ak_net *net, const char *name, int64_t rows, int64_t columns)
{
    return anekit_builder_input(net->builder, name, &(anekit_type){net->dtype, 2, {rows, columns}});
}

static void add_cpu_inputs(ak_net *net, program *p, int64_t context)
{
    ak_builder *b = net->builder;
    p->begin = anekit_builder_input(b, "begin", &(anekit_type){ANEKIT_INT32, 1, {4}});
    p->end = anekit_builder_input(b, "end", &(anekit_type){ANEKIT_INT32, 1, {4}});
    anekit_value *positions = matrix_input(net, "positions", net->length, 1);
    anekit_value *limit = anekit_builder_scalar(b, net->dtype, (double)context);
    anekit_value *zero = anekit_builder_scalar(b, net->dtype, 0);
    anekit_value *keys = ANEKIT_OP(b, "range_1d", {"start", zero}, {"end", limit},
                                   {"step", anekit_builder_scalar(b, net->dtype, 1)});
    anekit_value *sees = ak_net_binary(net, "less_equal", keys, positions);
    /* Only an infinite mask lets attention skip the empty part of the cache. */
    net->mask = ANEKIT_OP(b, "select", {"cond", sees}, {"a", zero},
                          {"b", anekit_builder_scalar(b, net->dtype, -INFINITY)});
}

static void add_chip_inputs(ak_net *net, program *p, int64_t context)
{
    const ak_llm_config *c = &net->params->config;
    p->cache_mask = matrix_input(net, "filled", 1, context);
    if (net->length > 1)
        net->mask = ak_net_causal_mask(net, c->heads / c->kv_heads, AK_CHIP_HIDDEN_SCORE);
}

anekit_status ak_llm_build_body(const ak_llm_plan *plan, int64_t index, int64_t rows,
                                anekit_module **out, anekit_diags *diags)
{
    const ak_llm_config *c = &plan->source->params.config;
    int64_t first = index * plan->layers_per_body, end = ak_llm_body_end(plan, index);
    int64_t context = (int64_t)plan->source->options.context, cache_count = 2 * (end - first);
    program p = {plan, 2 * first, calloc((size_t)cache_count, sizeof(anekit_value *))};
    *out = NULL;
    if (!p.caches)
        return ak_fail_memory(diags);
    ak_net net = begin_net(&p, rows);
    bool is_narrow = plan->chip || plan->source->options.fp16_cache;
    anekit_type cache = {
        is_narrow ? ANEKIT_FP16 : ANEKIT_FP32, 4, {1, c->kv_heads, context, c->head_width}};
    for (int64_t i = 0; i < cache_count; i++)
        p.caches[i] = (plan->chip ? anekit_builder_input : anekit_builder_state)(
            net.builder, ak_llm_cache_port(p.first_cache + i).text, &cache);
    if (c->family != AK_LLM_GPT2) {
        net.cos = matrix_input(&net, "cos", rows, c->head_width);
        net.sin = matrix_input(&net, "sin", rows, c->head_width);
    }
    anekit_value *x = matrix_input(&net, "x", rows, c->width);
    (plan->chip ? add_chip_inputs : add_cpu_inputs)(&net, &p, context);
    for (int64_t layer = first; layer < end; layer++)
        x = ak_net_layer(&net, layer, x);
    if (plan->chip)
        anekit_builder_output(net.builder, "fresh",
                              ak_net_concat(&net, p.caches, (size_t)cache_count, 0));
    anekit_builder_output(net.builder, "y", x);
    free(p.caches);
    return end_net(&net, out, diags);
}

anekit_status ak_llm_build_head(const ak_llm_plan *plan, int64_t rows, anekit_module **out,
                                anekit_diags *diags)
{
    const ak_llm_config *c = &plan->source->params.config;
    program p = {plan};
    ak_net net = begin_net(&p, rows);
    anekit_value *x = ak_net_final_norm(&net, matrix_input(&net, "x", rows, c->width));
    for (int64_t first = 0; first < c->vocabulary; first += plan->head_slice)
        anekit_builder_output(
            net.builder, ak_llm_logits_port(first / plan->head_slice).text,
            ak_net_head(&net, x, first, AK_MIN(plan->head_slice, c->vocabulary - first)));
    return end_net(&net, out, diags);
}
