/* Reverse mode: find what varies, then apply each op's rule from the last op to the first. */
#include "passes/autodiff.h"

#include "ops/grad/rule.h"

typedef struct gradient_request {
    ak_value *const *outputs, *const *seeds;
    size_t output_count;
    ak_value *const *by;
    size_t by_count;
} gradient_request;

static bool is_float_tensor(const ak_value *value)
{
    return value->tensor.kind == AK_KIND_TENSOR && anekit_dtype_is_float(value->tensor.type.dtype);
}

static bool check_value(ak_builder *builder, const ak_value *value)
{
    if (!value)
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument", "a value is NULL");
    if (value->block != builder->block)
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                               "a gradient needs values of the open block, and '%s' is not one",
                               value->name ? value->name : "a literal");
    if (!is_float_tensor(value) || !ak_type_is_static(&value->tensor.type))
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "no-gradient",
                               "'%s' is %s, but a gradient needs floats of a known shape",
                               value->name, ak_tensor_text(&value->tensor).text);
    return true;
}

static bool check_seed(ak_builder *builder, const ak_value *output, const ak_value *seed)
{
    const anekit_type *type = &output->tensor.type;
    if (!seed && ak_count(&output->tensor) != 1)
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                               "'%s' is %s, not one number, so it needs a seed", output->name,
                               ak_type_text(type).text);
    if (seed && (seed->tensor.kind != AK_KIND_TENSOR || seed->tensor.type.dtype != type->dtype ||
                 (seed->tensor.type.rank > 0 && !ak_shape_equal(&seed->tensor.type, type))))
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                               "'%s' is %s, but its seed is %s", output->name,
                               ak_type_text(type).text, ak_tensor_text(&seed->tensor).text);
    return true;
}

static bool check_request(ak_builder *builder, const gradient_request *request,
                          ak_value *const *gradients)
{
    if (!ak_builder_ok(builder))
        return false;
    if (!builder->func || (request->output_count > 0 && !request->outputs) ||
        (request->by_count > 0 && (!request->by || !gradients)))
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                               "a gradient needs outputs, values and a place for the results");
    for (size_t i = 0; i < request->output_count; i++)
        if (!check_value(builder, request->outputs[i]) ||
            !check_seed(builder, request->outputs[i], request->seeds ? request->seeds[i] : NULL))
            return false;
    for (size_t i = 0; i < request->by_count; i++)
        if (!check_value(builder, request->by[i]))
            return false;
    return true;
}

typedef struct search {
    const ak_tape *tape;
    bool states_vary, found;
} search;

static void look_for_varied(void *context, const ak_value *value)
{
    search *s = context;
    s->found |= s->tape->entries[value->id].is_varied ||
                (s->states_vary && value->tensor.kind == AK_KIND_STATE);
}

static bool reads_varied(search *s, const ak_op *op)
{
    s->found = false;
    ak_op_each_use(op, look_for_varied, s);
    return s->found;
}

static bool can_vary(const ak_value *value)
{
    return anekit_dtype_is_float(value->tensor.type.dtype) &&
           (value->tensor.kind != AK_KIND_TENSOR || !ak_type_is_static(&value->tensor.type) ||
            ak_count(&value->tensor) > 0);
}

/* Marks the values that vary, and in `carries` the ops through which they do. */
static void find_varied(ak_tape *tape, const ak_block *block, bool *carries)
{
    search s = {tape};
    for (size_t i = 0; i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        carries[i] = op->def->grad != ak_grad_zero && reads_varied(&s, op);
        if (!carries[i])
            continue;
        s.states_vary |= ak_op_has_effects(op);
        for (size_t j = 0; j < op->result_count; j++)
            tape->entries[op->results[j]->id].is_varied |= can_vary(op->results[j]);
    }
}

static bool check_op(ak_grad *g)
{
    const ak_op *op = g->op;
    if (!op->def->grad)
        ak_g_refuse(g, "has no gradient");
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *value = op->args[i].values[j];
            if (value->tensor.kind != AK_KIND_TENSOR || !ak_type_is_static(&value->tensor.type))
                ak_g_refuse(g, "has an argument that is not a tensor of a known shape");
            if ((op->def->params[i].flags & AK_KNOWN) && ak_g_wants(g, value))
                ak_g_refuse(g, "has no gradient by its settings");
        }
    }
    for (size_t i = 0; i < op->result_count; i++)
        if (!ak_type_is_static(&op->results[i]->tensor.type))
            ak_g_refuse(g, "has a result whose shape is not known");
    return ak_builder_ok(g->builder);
}

static void apply_rule(ak_builder *builder, ak_tape *tape, const ak_op *op)
{
    bool is_reached = false;
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_tape_entry *entry = &tape->entries[op->results[i]->id];
        is_reached |= entry->sum || entry->piece_count > 0;
    }
    if (!is_reached)
        return;
    ak_grad g = {builder, op, .tape = tape};
    builder->loc = op->loc;
    builder->name_hint = ak_arena_format(&tape->arena, "d_%s", ak_op_label(op));
    if (!check_op(&g) || !ak_g_ok(&g, ak_op_call(op, &tape->arena, &g.call, builder->diags)))
        return;
    g.x = op->args[0].values[0];
    g.y = op->results[0];
    g.dy = ak_g_take(&g, g.y);
    if (ak_builder_ok(builder))
        op->def->grad(&g);
}

static void differentiate(ak_builder *builder, ak_tape *tape, const gradient_request *request,
                          ak_value **gradients)
{
    ak_grad g = {builder, .tape = tape};
    const ak_block *block = builder->block;
    size_t op_count = block->op_count;
    bool *carries = ak_g_alloc(&g, op_count, sizeof *carries);
    tape->entries = ak_g_alloc(&g, builder->func->value_count, sizeof *tape->entries);
    if (!carries || !tape->entries)
        return;
    for (size_t i = 0; i < request->by_count; i++)
        tape->entries[request->by[i]->id] = (ak_tape_entry){true, can_vary(request->by[i])};
    find_varied(tape, block, carries);
    for (size_t i = 0; i < request->output_count; i++) {
        ak_value *output = request->outputs[i], *seed = request->seeds ? request->seeds[i] : NULL;
        ak_g_give(&g, output, seed ? seed : ak_g_number(&g, output, 1));
    }
    ak_loc loc = builder->loc;
    const char *hint = builder->name_hint;
    for (size_t i = op_count; i-- > 0 && ak_builder_ok(builder);)
        if (carries[i])
            apply_rule(builder, tape, block->ops[i]);
    builder->loc = loc;
    builder->name_hint = hint;
    for (size_t i = 0; i < request->by_count; i++) {
        ak_value *gradient = ak_g_take(&g, request->by[i]);
        gradients[i] = gradient ? gradient : ak_g_zeros(&g, &request->by[i]->tensor.type);
    }
}

void anekit_builder_gradients(anekit_builder *builder, anekit_value *const *outputs,
                              anekit_value *const *seeds, size_t output_count,
                              anekit_value *const *by, anekit_value **gradients, size_t by_count)
{
    gradient_request request = {outputs, seeds, output_count, by, by_count};
    ak_tape tape = {0};
    if (check_request(builder, &request, gradients))
        differentiate(builder, &tape, &request, gradients);
    for (size_t i = 0; gradients && !ak_builder_ok(builder) && i < by_count; i++)
        gradients[i] = NULL;
    ak_arena_free(&tape.arena);
}
