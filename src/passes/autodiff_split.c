/* Cutting a joint function into a forward and a backward program. */
#include "ir/rewrite.h"
#include "passes/autodiff.h"

#include <stdlib.h>

enum {
    FORWARD,
    BACKWARD
};

typedef struct value_facts {
    bool is_read[2];   /* by each program */
    bool is_needed;    /* by an op or an output that only the backward program has */
    bool is_available; /* to the backward program, for cheap work at most */
    bool is_saved;
    bool is_output;         /* of the forward program, whether saved or not */
    const ak_value *source; /* the smallest value that cheap work turns into this one */
} value_facts;

typedef struct split {
    const ak_func *joint;
    size_t forward_output_count;
    value_facts *values; /* by id */
    bool (*runs)[2];     /* by op id */
    int side;
    const ak_value *missing; /* while an op's arguments are visited: one that is not available */
    bool misses_several;
} split;

static void mark_read(void *context, const ak_value *value)
{
    split *s = context;
    s->values[value->id].is_read[s->side] = true;
}

static void mark_needed(void *context, const ak_value *value)
{
    ((split *)context)->values[value->id].is_needed = true;
}

static bool is_on_side(const split *s, size_t output)
{
    return (output < s->forward_output_count) == (s->side == FORWARD);
}

/* Finds the ops that one program runs. The backward one stops at what is saved. */
static void trace(split *s, int side)
{
    const ak_block *body = s->joint->body;
    s->side = side;
    for (size_t i = 0; i < s->joint->info.output_count; i++) {
        value_facts *output = &s->values[s->joint->outputs[i]->id];
        output->is_read[side] |= is_on_side(s, i);
        output->is_output = i < s->forward_output_count;
        output->is_needed |= !output->is_output;
    }
    for (size_t i = body->op_count; i-- > 0;) {
        const ak_op *op = body->ops[i];
        for (size_t j = 0; j < op->result_count; j++) {
            const value_facts *result = &s->values[op->results[j]->id];
            s->runs[op->id][side] |= result->is_read[side] && !result->is_saved;
        }
        if (s->runs[op->id][side])
            ak_op_each_use(op, mark_read, s);
    }
}

static void find_needed(split *s)
{
    const ak_block *body = s->joint->body;
    for (size_t i = body->op_count; i-- > 0;) {
        const ak_op *op = body->ops[i];
        bool is_needed = false;
        for (size_t j = 0; j < op->result_count; j++)
            is_needed |= s->values[op->results[j]->id].is_needed;
        if (is_needed && !s->runs[op->id][FORWARD])
            ak_op_each_use(op, mark_needed, s);
    }
}

static anekit_status fail_if_random(void *context, const ak_op *op)
{
    (void)context;
    return op->def->op_class == AK_CLASS_IMPURE ? ANEKIT_ERROR_UNSUPPORTED : ANEKIT_OK;
}

static bool is_random(const ak_op *op)
{
    bool found = fail_if_random(NULL, op) != ANEKIT_OK;
    for (size_t i = 0; i < op->block_count; i++)
        found |= ak_block_walk(op->blocks[i], fail_if_random, NULL) != ANEKIT_OK;
    return found;
}

static bool may_run_twice(const ak_op *op, ak_saving saving)
{
    static const char *const costly[] = {
        "matmul", "linear", "einsum", "conv",           "conv_transpose",
        "lstm",   "gru",    "rnn",    "conv_quantized", "scaled_dot_product_attention"};
    bool is_cheap = op->block_count == 0;
    for (size_t i = 0; i < AK_COUNT(costly); i++)
        is_cheap &= !ak_op_is(op, costly[i]);
    return !is_random(op) && (saving == AK_SAVE_NOTHING || is_cheap);
}

static void note_if_missing(void *context, const ak_value *value)
{
    split *s = context;
    if (!value->op || value->is_constant || value->block != s->joint->body ||
        s->values[value->id].is_available)
        return;
    s->misses_several |= s->missing && s->missing != value;
    s->missing = value;
}

/* Chips have no ports for bools, so a mask is made again from the numbers behind it. */
static size_t cost_of_saving(const ak_value *value)
{
    bool suits = ak_tensor_is_static(&value->tensor) && value->tensor.type.dtype != ANEKIT_BOOL;
    return suits ? ak_bytes(&value->tensor) : SIZE_MAX;
}

/* In the order of the ops, saves each needed value that cannot be had from those saved so far. */
static void choose_saved(split *s, const ak_op *op, ak_saving saving)
{
    s->missing = NULL;
    s->misses_several = false;
    ak_op_each_use(op, note_if_missing, s);
    bool repeats = may_run_twice(op, saving);
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_value *result = op->results[i];
        value_facts *facts = &s->values[result->id];
        facts->source = result;
        facts->is_available = result->is_constant || (repeats && !s->missing);
        if (facts->is_available)
            continue;
        if (repeats && !s->misses_several && !facts->is_output) {
            const ak_value *source = s->values[s->missing->id].source;
            if (s->values[source->id].is_saved || cost_of_saving(source) < cost_of_saving(result))
                facts->source = source;
        }
        if (facts->is_needed || is_random(op)) {
            value_facts *source = &s->values[facts->source->id];
            source->is_saved = source->is_available = facts->is_available = true;
        }
    }
}

static ak_value *declare_if_read(ak_rewriter *rewriter, const ak_value *value)
{
    const split *s = rewriter->context;
    return s->values[value->id].is_read[s->side] ? ak_rewrite_copy_input(rewriter, value, NULL)
                                                 : NULL;
}

static void copy_or_take_saved(ak_rewriter *rewriter, const ak_op *op)
{
    const split *s = rewriter->context;
    if (op->block != s->joint->body || s->runs[op->id][s->side]) {
        ak_rewrite_copy(rewriter, op);
        return;
    }
    for (size_t i = 0; i < op->result_count; i++)
        rewriter->mapped[op->results[i]->id] = declare_if_read(rewriter, op->results[i]);
}

static void return_value(ak_rewriter *rewriter, const ak_value *value)
{
    ak_builder_return_as(rewriter->builder, value->name, ak_rewrite_value(rewriter, value));
}

static void declare_outputs(ak_rewriter *rewriter)
{
    const split *s = rewriter->context;
    const ak_block *body = s->joint->body;
    for (size_t i = 0; i < s->joint->info.output_count; i++)
        if (is_on_side(s, i))
            return_value(rewriter, s->joint->outputs[i]);
    for (size_t i = 0; s->side == FORWARD && i < body->op_count; i++) {
        const ak_op *op = body->ops[i];
        for (size_t j = 0; j < op->result_count && !s->runs[op->id][BACKWARD]; j++) {
            const value_facts *facts = &s->values[op->results[j]->id];
            if (facts->is_read[BACKWARD] && !facts->is_output)
                return_value(rewriter, op->results[j]);
        }
    }
}

static anekit_status cut(split *s, ak_saving saving, ak_module **forward, ak_module **backward,
                         anekit_diags *diags)
{
    static const ak_pass pass = {declare_if_read, copy_or_take_saved, declare_outputs};
    const ak_block *body = s->joint->body;
    trace(s, FORWARD);
    find_needed(s);
    for (size_t i = 0; i < body->op_count; i++)
        if (s->runs[body->ops[i]->id][FORWARD])
            choose_saved(s, body->ops[i], saving);
    trace(s, BACKWARD);
    AK_TRY(ak_rewrite_func(s->joint, &pass, s, backward, diags));
    s->side = FORWARD;
    anekit_status status = ak_rewrite_func(s->joint, &pass, s, forward, diags);
    if (status != ANEKIT_OK) {
        anekit_module_destroy(*backward);
        *backward = NULL;
    }
    return status;
}

anekit_status ak_split_backward(const ak_func *joint, size_t forward_output_count, ak_saving saving,
                                ak_module **forward, ak_module **backward, anekit_diags *diags)
{
    *forward = *backward = NULL;
    for (size_t i = 0; i < joint->info.input_count; i++)
        if (joint->info.inputs[i]->kind == ANEKIT_PORT_STATE)
            return ak_fail_argument(diags, "a function with the state '%s' cannot be split",
                                    joint->info.inputs[i]->name);
    split s = {joint, forward_output_count,
               calloc((size_t)joint->value_count + 1, sizeof *s.values),
               calloc(joint->info.op_count + 1, sizeof *s.runs)};
    anekit_status status =
        s.values && s.runs ? cut(&s, saving, forward, backward, diags) : ak_fail_memory(diags);
    free(s.values);
    free(s.runs);
    return status;
}
