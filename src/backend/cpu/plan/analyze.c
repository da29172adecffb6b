/* One backward pass that finds what lowering an op needs to know about the ops after it. */
#include "backend/cpu/plan/compiler.h"
#include "backend/cpu/plan/patterns.h"

typedef struct state_access {
    const ak_op *op;  /* the next one to touch the state */
    uint64_t stretch; /* in which that holds; a stretch has no control flow */
} state_access;

typedef struct analysis {
    ak_value_info *values;
    state_access *states; /* by id */
    uint64_t stretch;
    uint32_t op_id;
    ak_rounding rounding;
    ak_layout_wish layout;
} analysis;

static void note_use(void *context, const ak_value *value)
{
    const analysis *a = context;
    if (!value->block)
        return;
    ak_value_info *info = &a->values[value->id];
    info->last_op = AK_MAX(info->last_op, a->op_id);
    info->rounding = AK_MAX(info->rounding, a->rounding);
    info->layout = AK_MAX(info->layout, a->layout);
}

static bool is_step_function(const ak_op *op)
{
    anekit_dtype result = op->results[0]->tensor.type.dtype;
    return !anekit_dtype_is_float(result) || ak_op_is(op, "floor") || ak_op_is(op, "ceil") ||
           ak_op_is(op, "round") || ak_op_is(op, "floor_div") || ak_op_is(op, "mod");
}

static ak_rounding rounding_of_arguments(const analysis *a, const ak_op *op)
{
    ak_rounding after = AK_ROUND_NEVER;
    for (size_t i = 0; i < op->result_count; i++)
        after = AK_MAX(after, a->values[op->results[i]->id].rounding);
    ak_op_class kind = op->def->op_class;
    bool is_cast = ak_op_is(op, "cast");
    if (is_cast || kind == AK_CLASS_UNARY || kind == AK_CLASS_BINARY) {
        if (is_step_function(op))
            return AK_ROUND_EVERYTHING;
        return is_cast || after == AK_ROUND_EVERYTHING ? after : AK_ROUND_NEVER;
    }
    bool only_moves = kind == AK_CLASS_VIEW || kind == AK_CLASS_MOVE || ak_op_is(op, "concat") ||
                      ak_op_is(op, "stack") || ak_op_is(op, "select") || op->block_count;
    return only_moves ? after : AK_ROUND_NEVER;
}

static bool keeps_layout(const ak_op *op)
{
    ak_op_class kind = op->def->op_class;
    return kind == AK_CLASS_UNARY || kind == AK_CLASS_BINARY || kind == AK_CLASS_VIEW ||
           ak_op_is(op, "concat") || ak_op_is(op, "batch_norm");
}

/* Follows a value that is written to a state back through the updates and casts that made it. */
static void trace_state(analysis *a, const ak_op *op)
{
    ak_op_class kind = op->def->op_class;
    if (kind == AK_CLASS_READ_STATE || kind == AK_CLASS_WRITE_STATE) {
        const ak_value *state = op->args[0].values[0];
        a->states[state->id] = (state_access){op, a->stretch};
        const ak_value *data = kind == AK_CLASS_WRITE_STATE ? op->args[1].values[0] : NULL;
        if (data && data->block) {
            a->values[data->id].next_in_state = state;
            a->states[data->id] = a->states[state->id];
        }
        return;
    }
    if (op->result_count != 1 || !a->values[op->results[0]->id].next_in_state)
        return;
    const ak_value *result = op->results[0];
    const ak_value *state = a->values[result->id].next_in_state;
    state_access write = a->states[result->id];
    /* Working in a narrower state would round a value that other ops read too. */
    bool is_exact = result->tensor.type.dtype == state->tensor.type.dtype || result->use_count == 1;
    if (!is_exact || write.stretch != a->stretch || write.op != a->states[state->id].op) {
        a->values[result->id].next_in_state = NULL;
        return;
    }
    const ak_value *source = op->args[0].count ? op->args[0].values[0] : NULL;
    if (source && source->block &&
        (ak_op_is(op, "cast") || ak_op_is(op, "slice_update") || ak_op_is(op, "scatter") ||
         ak_op_is(op, "scatter_nd") || ak_op_is(op, "scatter_along_axis"))) {
        a->values[source->id].next_in_state = state;
        a->states[source->id] = write;
    }
}

static void defer_pattern(analysis *a, const ak_op *op)
{
    ak_attention_pattern pattern;
    if (!ak_match_attention(op, &pattern))
        return;
    for (size_t i = 0; i < pattern.inner_count; i++) {
        a->values[pattern.inner[i]->id].is_inner = true;
        ak_op_each_use(pattern.inner[i]->op, note_use, a);
    }
}

/* The program asks for its input in fewer bits, and may magnify the difference, as a logarithm of a
 * spectrum does. Rounding costs one pass over the input. */
static void round_narrowed_input(analysis *a, const ak_op *op)
{
    const ak_value *x = ak_op_is(op, "cast") ? op->args[0].values[0] : NULL;
    if (x && !x->op && x->block && !x->block->parent) {
        ak_value_info *info = &a->values[op->results[0]->id];
        info->rounding = AK_MAX(info->rounding, AK_ROUND_CASTS);
    }
}

static void analyze_block(analysis *a, const ak_block *block, ak_rounding rounding)
{
    for (size_t i = 0; i < block->result_count; i++) {
        a->op_id = block->results[i]->block == block ? UINT32_MAX : 0;
        a->rounding = rounding;
        a->layout = AK_WANTS_ROW_MAJOR;
        note_use(a, block->results[i]);
    }
    for (size_t i = block->op_count; i-- > 0;) {
        const ak_op *op = block->ops[i];
        round_narrowed_input(a, op);
        ak_rounding before = rounding_of_arguments(a, op);
        for (size_t j = 0; j < op->block_count; j++) {
            a->stretch++;
            analyze_block(a, op->blocks[j], before);
            a->stretch++;
        }
        a->op_id = op->id;
        a->rounding = op->block_count ? AK_MIN(before, AK_ROUND_CASTS) : before;
        a->layout = keeps_layout(op) ? a->values[op->results[0]->id].layout : AK_WANTS_ANY_LAYOUT;
        ak_op_each_use(op, note_use, a);
        trace_state(a, op);
        defer_pattern(a, op);
    }
}

void ak_analyze(ak_compiler *c)
{
    const ak_func *func = c->plan->func;
    c->values = AK_NEW(&c->arena, ak_value_info, func->value_count + 1);
    analysis a = {.values = c->values,
                  .states = AK_NEW(&c->arena, state_access, func->value_count + 1)};
    ak_compiler_check(c, a.values && a.states);
    if (a.values && a.states)
        analyze_block(&a, func->body, AK_ROUND_CASTS);
}
