/* Choosing a chip's scales from one fp32 run on `cpu`. */
#include "base/random.h"
#include "llm/generate/source.h"

#include <anekit/tokenizer.h>

#include <math.h>

enum {
    SEQUENCES = 6,
    LENGTH = 24,
    /* A product saturates at 32768, even midway, so this leaves room for sums 8 times as large as
     * any seen. */
    GREATEST_SUM = 4096,
    /* Smaller sums are raised towards this, clear of the accumulator's last bit. */
    RAISED_SUM = 256,
    MOST_RAISE = 1 << 12,
    /* Anything else overflows at 65504. */
    GREATEST_VALUE = 8192,
};

/* Models hold their largest values at the first token and at the first delimiters, so several short
 * sequences show more than one long one. The rest of the batch is random tokens. */
static const char *const texts[] = {
    ("The river rose in the night.\n\nBy morning, 3 of the 12 bridges were closed, and nobody knew "
     "why the warning had come so late."),
    "\ndef mean(values):\n    return sum(values) / len(values)  # [1, 2.5] -> 1.75\n",
    "user\nWhat is the capital of France?\nassistant\nIt is Paris, on the Seine. Shall I say more?",
    ", et voil\xc3\xa0 ! \xe4\xbd\xa0\xe5\xa5\xbd\xe3\x80\x82 \"Yes,\" she said - twice: yes yes.",
};

typedef struct survey {
    const ak_llm_source *source;
    ak_arena arena;
    const float *embedded;
    /* The peaks that the program measures, and where each is kept. */
    anekit_value **probes;
    float **targets;
    size_t probe_count;
    float stream, *values; /* by layer */
    float *inputs, *sums;  /* by matrix */
} survey;

static void probe(ak_net *net, anekit_value *x, float *target)
{
    survey *s = net->context;
    ak_builder *b = net->builder;
    anekit_value *peak = ANEKIT_OP(b, "reduce_max", {"x", ANEKIT_OP(b, "abs", {"x", x})});
    s->targets[s->probe_count] = target;
    s->probes[s->probe_count++] = AK_NET_RESHAPE(net, peak, 1);
}

static anekit_value *weight(ak_net *net, const ak_llm_param *param)
{
    const survey *s = net->context;
    if (param->type.rank == 1)
        return ak_llm_vector_constant(net, s->source, param, 1);
    return ak_baked_constant(net, &(ak_baked){s->source->weights.tensors[param->index]}, param);
}

static anekit_value *project(ak_net *net, const ak_llm_param *matrix, anekit_value *x)
{
    const survey *s = net->context;
    anekit_value *sums = ak_net_matmul(net, x, weight(net, matrix), !matrix->is_transposed);
    probe(net, sums, &s->sums[matrix->index]);
    if (matrix->role == AK_ROLE_DOWN)
        probe(net, x, &s->inputs[matrix->index]);
    return matrix->bias ? ak_net_binary(net, "add", sums, weight(net, matrix->bias)) : sums;
}

static anekit_value *attend(ak_net *net, int64_t layer, anekit_value *q, anekit_value *k,
                            anekit_value *v)
{
    probe(net, v, &((survey *)net->context)->values[layer]);
    return ak_net_attend(net, layer, q, k, v);
}

static void choose_tokens(const ak_llm_config *config, const char *folder, int32_t *tokens)
{
    uint64_t seed = 0;
    for (size_t i = 0; i < (size_t)SEQUENCES * LENGTH; i++)
        tokens[i] = (int32_t)(ak_random_next(&seed) % (uint64_t)config->vocabulary);
    anekit_tokenizer *tokenizer;
    anekit_tokenizer_load(folder, &tokenizer, NULL);
    for (size_t i = 0; tokenizer && i < AK_COUNT(texts); i++) {
        anekit_tokens *text;
        anekit_tokenizer_encode(tokenizer, texts[i], strlen(texts[i]), NULL, &text, NULL);
        for (size_t at = 0; text && at < AK_MIN(text->count, LENGTH); at++)
            if (text->ids[at] < config->vocabulary)
                tokens[i * LENGTH + at] = text->ids[at];
        anekit_tokens_destroy(text);
    }
    anekit_tokenizer_destroy(tokenizer);
    if (config->bos_token >= 0)
        tokens[(size_t)2 * LENGTH] = config->bos_token;
}

static anekit_status build_survey(survey *s, const char *folder, anekit_module **out,
                                  anekit_diags *diags)
{
    const ak_llm_config *c = &s->source->params.config;
    int32_t tokens[SEQUENCES * LENGTH];
    choose_tokens(c, folder, tokens);
    int64_t length = AK_MIN(LENGTH, c->max_positions);
    anekit_type rows = {ANEKIT_FP32, 2, {SEQUENCES * length, c->width}};
    anekit_type table = {ANEKIT_FP32, 2, {length, c->head_width}};
    float *embedded = AK_NEW(&s->arena, float, anekit_type_count(&rows));
    float *cos = AK_NEW(&s->arena, float, anekit_type_count(&table));
    float *sin = AK_NEW(&s->arena, float, anekit_type_count(&table));
    if (!embedded || !cos || !sin)
        return ak_fail_memory(diags);
    for (int64_t i = 0; i < SEQUENCES; i++)
        ak_llm_embed(s->source, tokens + i * LENGTH, 0, (size_t)length,
                     embedded + i * length * c->width);
    s->embedded = embedded;

    ak_builder *b = anekit_builder_create();
    ak_net net = {b,
                  &s->source->params,
                  ANEKIT_FP32,
                  SEQUENCES,
                  length,
                  .context = s,
                  .weight = weight,
                  .project = project,
                  .attend = attend};
    anekit_value *x = anekit_builder_input(b, "x", &rows);
    if (c->family != AK_LLM_GPT2) {
        ak_llm_rope_tables(c, 0, length, cos, sin);
        net.cos = anekit_builder_constant(b, "cos", &table, cos);
        net.sin = anekit_builder_constant(b, "sin", &table, sin);
    }
    net.mask = ak_net_causal_mask(&net, 1, -INFINITY);
    for (int64_t layer = 0; layer < c->layers; layer++) {
        probe(&net, x, &s->stream);
        x = ak_net_layer(&net, layer, x);
    }
    probe(&net, x, &s->stream);
    ak_net_head(&net, ak_net_final_norm(&net, x), 0, c->vocabulary);
    anekit_builder_output(b, "peaks", ak_net_concat(&net, s->probes, s->probe_count, 0));
    anekit_status status = anekit_builder_finish(b, out, diags);
    anekit_builder_destroy(b);
    return status;
}

static anekit_status measure(survey *s, anekit_request *request, anekit_diags *diags)
{
    float *peaks = AK_NEW(&s->arena, float, s->probe_count);
    anekit_buffer *x = peaks ? anekit_request_buffer(request, "x", diags) : NULL;
    if (!x)
        return ak_fail_memory(diags);
    AK_TRY(anekit_buffer_write_floats(x, s->embedded, anekit_type_count(anekit_buffer_type(x)),
                                      diags));
    AK_TRY(anekit_request_run(request, diags));
    AK_TRY(anekit_buffer_read_floats(anekit_request_buffer(request, "peaks", diags), peaks,
                                     s->probe_count, diags));
    for (size_t i = 0; i < s->probe_count; i++) {
        if (!isfinite(peaks[i]))
            return ak_fail(
                diags, ANEKIT_ERROR_INVALID, "not-finite", NULL,
                "the model gives a NaN or an infinity in fp32, so its weights are damaged");
        *s->targets[i] = fmaxf(*s->targets[i], peaks[i]);
    }
    return ANEKIT_OK;
}

static anekit_status run_survey(survey *s, const char *folder, anekit_diags *diags)
{
    const anekit_device_options options = {sizeof options, .threads = s->source->threads};
    anekit_module *module = NULL;
    anekit_device *cpu = NULL;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    anekit_status status = build_survey(s, folder, &module, diags);
    if (status == ANEKIT_OK)
        status = anekit_device_open("cpu", &options, &cpu, diags);
    if (status == ANEKIT_OK)
        status = anekit_device_compile(cpu, module, NULL, &program, diags);
    if (status == ANEKIT_OK)
        status = anekit_request_create(program, &request, diags);
    if (status == ANEKIT_OK)
        status = measure(s, request, diags);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
    anekit_device_destroy(cpu);
    anekit_module_destroy(module);
    return status;
}

/* The greatest power of two, up to `most`, that keeps the peak within the limit. */
static double fit(double peak, double limit, double most)
{
    return peak * most <= limit ? most : exp2(floor(log2(limit / peak)));
}

static double fit_sums(double peak)
{
    return peak > RAISED_SUM ? fit(peak, GREATEST_SUM, 1) : fit(peak, RAISED_SUM, MOST_RAISE);
}

static void choose_scales(ak_llm_scales *scales, const survey *s)
{
    const ak_llm_params *params = &s->source->params;
    double stream = s->stream;
    for (size_t i = 0; i < params->count; i++) {
        scales->products[i].sums = fit_sums(s->sums[i]);
        if (params->items[i].role == AK_ROLE_OUTPUT || params->items[i].role == AK_ROLE_DOWN)
            stream = fmax(stream, s->sums[i]);
    }
    scales->stream = fit(stream, GREATEST_VALUE, 1);
    for (int64_t layer = 0; layer < params->config.layers; layer++) {
        size_t down = ak_llm_param_find(params, layer, AK_ROLE_DOWN)->index;
        scales->products[down].output = scales->stream;
        scales->products[ak_llm_param_find(params, layer, AK_ROLE_OUTPUT)->index].output =
            scales->stream;
        scales->values[layer] = fit_sums(s->values[layer]);
        /* The gate's product with `up` may overflow where neither does. */
        if (ak_llm_param_find(params, layer, AK_ROLE_GATE))
            scales->products[ak_llm_param_find(params, layer, AK_ROLE_UP)->index].output =
                scales->products[down].input = fit(s->inputs[down], GREATEST_VALUE, 1);
    }
}

anekit_status ak_llm_calibrate(ak_llm_scales *scales, const ak_llm_source *source,
                               const char *folder, anekit_diags *diags)
{
    AK_TRY(ak_llm_progress(source, "calibrating", 0, 1, diags));
    survey s = {source};
    size_t count = source->params.count, layers = (size_t)source->params.config.layers;
    size_t most_probes = count + 3 * layers + 1;
    s.probes = AK_NEW(&s.arena, anekit_value *, most_probes);
    s.targets = AK_NEW(&s.arena, float *, most_probes);
    s.values = AK_NEW(&s.arena, float, layers);
    s.inputs = AK_NEW(&s.arena, float, count);
    s.sums = AK_NEW(&s.arena, float, count);
    anekit_status status = s.probes && s.targets && s.values && s.inputs && s.sums
                               ? run_survey(&s, folder, diags)
                               : ak_fail_memory(diags);
    if (status == ANEKIT_OK)
        choose_scales(scales, &s);
    ak_arena_free(&s.arena);
    return status;
}
