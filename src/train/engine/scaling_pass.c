/* Gives each matmul a scale that is an input, and reports the ranges around it. */
#include "base/random.h"
#include "ir/rewrite.h"
#include "train/engine/scaling.h"

#include <stdlib.h>

/* A projection on random signs is at least a row's largest magnitude with odds of one in two. */
#define PROBE_COLUMNS 8

typedef struct probe {
    int64_t length;
    ak_value *signs;
} probe;

typedef struct scaler {
    const ak_scaling_request *request;
    ak_scaling *scaling;
    ak_arena *arena;
    size_t product_count;
    ak_value *scales;
    /* By the id of the old value. */
    bool *is_gradient, *is_host_output;
    int *range_of; /* from 1 */
    ak_value **readings;
    probe *probes;
    size_t probe_count;
} scaler;

static ak_value *factor(ak_builder *b, scaler *s, size_t index)
{
    anekit_type type = {ANEKIT_FP16, 2, {1 + 2 * (int64_t)s->product_count, 1}};
    if (!s->scales)
        s->scales = anekit_builder_input(b, AK_PORT_SCALES, &type);
    return ANEKIT_OP(b, "slice_by_size", {"x", s->scales},
                     {"begin", ANEKIT_INTS(b, (int64_t)index, 0)}, {"size", ANEKIT_INTS(b, 1, 1)});
}

static ak_value *scaled(ak_builder *b, scaler *s, ak_value *x, size_t index)
{
    return ANEKIT_OP(b, "mul", {"x", x}, {"y", factor(b, s, index)});
}

static ak_value *signs_for(ak_builder *b, scaler *s, int64_t length)
{
    for (size_t i = 0; i < s->probe_count; i++)
        if (s->probes[i].length == length)
            return s->probes[i].signs;
    anekit_type type = {ANEKIT_FP16, 2, {length, PROBE_COLUMNS}};
    size_t count = anekit_type_count(&type);
    uint16_t *data = malloc(count * sizeof *data);
    if (!data)
        return ak_builder_fail_memory(b);
    uint64_t state = 0;
    for (size_t i = 0; i < count; i++)
        ak_store(ANEKIT_FP16, data, i, (ak_random_next(&state) & 1 ? 1.0 : -1.0) / AK_RANGE_UNIT);
    probe made = {length, anekit_builder_constant(b, "signs", &type, data)};
    free(data);
    return AK_PUSH(s->arena, s->probes, s->probe_count, made) ? made.signs
                                                              : ak_builder_fail_memory(b);
}

/* The multipliers do this in a small part of the time that a pass over the tensor would take. */
static int measure(ak_builder *b, scaler *s, ak_value *x, ak_watched range)
{
    if (!x)
        return -1;
    int64_t length = x->tensor.type.dims[x->tensor.type.rank - 1];
    ak_value *no = anekit_builder_bool(b, false);
    ak_value *rows = ANEKIT_OP(b, "reshape", {"x", x}, {"shape", ANEKIT_INTS(b, -1, length)});
    ak_value *sums = ANEKIT_OP(b, "matmul", {"x", rows}, {"y", signs_for(b, s, length)},
                               {"transpose_x", no}, {"transpose_y", no});
    ak_value *reading =
        ANEKIT_OP(b, "reduce_max", {"x", ANEKIT_OP(b, "abs", {"x", sums})},
                  {"axes", ANEKIT_INTS(b, 0, 1)}, {"keep_dims", anekit_builder_bool(b, true)});
    size_t count = s->scaling->range_count;
    if (!AK_PUSH(s->arena, s->readings, count, reading) ||
        !AK_PUSH(s->arena, s->scaling->ranges, s->scaling->range_count, range))
        ak_builder_fail_memory(b);
    return (int)count - 1;
}

static int range_of(ak_rewriter *r, const ak_value *old)
{
    scaler *s = r->context;
    if (!s->range_of[old->id])
        s->range_of[old->id] = 1 + measure(r->builder, s, ak_rewrite_value(r, old),
                                           (ak_watched){s->is_gradient[old->id], -1});
    return s->range_of[old->id] - 1;
}

static void scale_product(ak_rewriter *r, const ak_op *op)
{
    scaler *s = r->context;
    ak_builder *b = r->builder;
    const ak_value *x = ak_op_arg(op, "x"), *y = ak_op_arg(op, "y"), *result = op->results[0];
    /* Multiplying costs a pass over the operand, so the smaller one takes it. */
    bool scales_x = ak_count(&x->tensor) <= ak_count(&y->tensor);
    const ak_value *operand = scales_x ? x : y, *other = scales_x ? y : x;
    size_t index = s->scaling->site_count;
    ak_site site = {range_of(r, operand), -1, -1, NULL, s->is_gradient[result->id]};
    if (s->is_gradient[other->id])
        site.other = range_of(r, other);
    ak_value *no = anekit_builder_bool(b, false), *yes = anekit_builder_bool(b, true);
    ak_value *raw =
        ANEKIT_OP(b, "matmul",
                  {scales_x ? "x" : "y", scaled(b, s, ak_rewrite_value(r, operand), 1 + 2 * index)},
                  {scales_x ? "y" : "x", ak_rewrite_value(r, other)},
                  {"transpose_x", ak_op_int(op, "transpose_x") ? yes : no},
                  {"transpose_y", ak_op_int(op, "transpose_y") ? yes : no});
    if (s->is_host_output[result->id]) {
        site.output = ak_arena_strdup(s->arena, result->name);
        if (!site.output)
            ak_builder_fail_memory(b);
    } else {
        site.result = measure(b, s, raw, (ak_watched){site.is_gradient, (int)index});
    }
    ak_rewrite_map(r, result, site.output ? raw : scaled(b, s, raw, 2 + 2 * index));
    if (!AK_PUSH(s->arena, s->scaling->sites, s->scaling->site_count, site))
        ak_builder_fail_memory(b);
}

static bool is_product(const ak_op *op)
{
    return ak_op_is(op, "matmul") && !op->results[0]->is_constant;
}

static ak_value *copy_input(ak_rewriter *r, const ak_value *input)
{
    scaler *s = r->context;
    ak_value *value = ak_rewrite_copy_input(r, input, NULL);
    return s->is_gradient[input->id] ? scaled(r->builder, s, value, 0) : value;
}

static void copy_op(ak_rewriter *r, const ak_op *op)
{
    if (is_product(op))
        scale_product(r, op);
    else
        ak_rewrite_copy(r, op);
}

static void declare_outputs(ak_rewriter *r)
{
    scaler *s = r->context;
    ak_builder *b = r->builder;
    for (size_t i = 0; i < r->from->info.output_count; i++) {
        const ak_value *old = r->from->outputs[i];
        if (!s->is_host_output[old->id] &&
            (s->is_gradient[old->id] || s->request->is_stream(old->name)))
            range_of(r, old);
        anekit_builder_output(b, old->name, ak_rewrite_value(r, old));
    }
    size_t count = s->scaling->range_count;
    anekit_arg *args = AK_NEW(&r->scratch, anekit_arg, count + 2);
    if (!args || !ak_builder_ok(b)) {
        ak_builder_fail_memory(b);
        return;
    }
    for (size_t i = 0; i < count; i++)
        args[i] = (anekit_arg){"values", s->readings[i]};
    args[count] = (anekit_arg){"axis", anekit_builder_int(b, 0)};
    args[count + 1] = (anekit_arg){"interleave", anekit_builder_bool(b, false)};
    anekit_builder_output(b, AK_PORT_RANGES, anekit_builder_op(b, "concat", args, count + 2));
}

typedef struct gradient_search {
    const bool *is_gradient;
    bool found;
} gradient_search;

static void note_gradient(void *context, const ak_value *value)
{
    gradient_search *search = context;
    search->found |= value->name && search->is_gradient[value->id];
}

static void analyse(const ak_func *func, scaler *s)
{
    const ak_block *body = func->body;
    for (size_t i = 0; s->request->seed && i < body->param_count; i++)
        s->is_gradient[body->params[i]->id] = ak_streq(body->params[i]->name, s->request->seed);
    for (size_t i = 0; i < body->op_count; i++) {
        gradient_search search = {s->is_gradient};
        ak_op_each_use(body->ops[i], note_gradient, &search);
        for (size_t j = 0; j < body->ops[i]->result_count; j++)
            s->is_gradient[body->ops[i]->results[j]->id] = search.found;
        s->product_count += is_product(body->ops[i]);
    }
    for (size_t i = 0; i < func->info.output_count; i++) {
        const ak_value *output = func->outputs[i];
        s->is_host_output[output->id] = is_product(output->op) && output->use_count == 1 &&
                                        s->request->is_weight_gradient(output->name);
    }
}

anekit_status ak_add_scales(const ak_func *func, const ak_scaling_request *request, ak_arena *arena,
                            ak_scaling *scaling, ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {copy_input, copy_op, declare_outputs};
    *scaling = (ak_scaling){.has_seed = request->seed != NULL};
    scaler s = {request, scaling, arena};
    s.is_gradient = AK_NEW(arena, bool, func->value_count);
    s.is_host_output = AK_NEW(arena, bool, func->value_count);
    s.range_of = AK_NEW(arena, int, func->value_count);
    if (!s.is_gradient || !s.is_host_output || !s.range_of)
        return ak_fail_memory(diags);
    analyse(func, &s);
    return ak_rewrite_func(func, &pass, &s, out, diags);
}
