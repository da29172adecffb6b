#include "ir/interpreter.h"

#include <stdlib.h>

typedef struct slot {
    ak_tensor tensor;
    void *owned;
} slot;

struct ak_interpreter {
    const ak_func *func;
    ak_interpreter_options options;
    slot **slots;           /* by value id */
    const ak_op **last_use; /* by value id: the op of its own block after which it is dead */
    ak_arena arena, scratch;
};

typedef struct use_visit {
    ak_interpreter *interpreter;
    const ak_op *op;
} use_visit;

static void note_use(void *context, const ak_value *value)
{
    const use_visit *visit = context;
    if (value->block == visit->op->block)
        visit->interpreter->last_use[value->id] = visit->op;
}

static void find_last_uses(ak_interpreter *interpreter, const ak_block *block)
{
    for (size_t i = 0; i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        ak_op_each_use(op, note_use, &(use_visit){interpreter, op});
        for (size_t j = 0; j < op->block_count; j++)
            find_last_uses(interpreter, op->blocks[j]);
    }
    for (size_t i = 0; i < block->result_count; i++)
        if (block->results[i]->block == block)
            interpreter->last_use[block->results[i]->id] = NULL;
}

static bool make_slots(ak_interpreter *interpreter, ak_value *const *values, size_t count)
{
    slot *slots = AK_NEW(&interpreter->arena, slot, count);
    for (size_t i = 0; slots && i < count; i++)
        interpreter->slots[values[i]->id] = &slots[i];
    return slots != NULL;
}

/* Constants are read from the IR, and need no slot. */
static bool make_block_slots(ak_interpreter *interpreter, const ak_block *block)
{
    bool ok = make_slots(interpreter, block->params, block->param_count);
    for (size_t i = 0; ok && i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        if (op->def->op_class != AK_CLASS_CONST)
            ok = make_slots(interpreter, op->results, op->result_count);
        for (size_t j = 0; ok && j < op->block_count; j++)
            ok = make_block_slots(interpreter, op->blocks[j]);
    }
    return ok;
}

anekit_status ak_interpreter_create(const ak_func *func, const ak_interpreter_options *options,
                                    ak_interpreter **out, anekit_diags *diags)
{
    *out = NULL;
    ak_interpreter *interpreter = calloc(1, sizeof *interpreter);
    if (!interpreter)
        return ak_fail_memory(diags);
    interpreter->func = func;
    ak_module_retain(func->module);
    if (options)
        interpreter->options = *options;
    interpreter->slots = AK_NEW(&interpreter->arena, slot *, func->value_count);
    interpreter->last_use = AK_NEW(&interpreter->arena, const ak_op *, func->value_count);
    if (!interpreter->slots || !interpreter->last_use ||
        !make_block_slots(interpreter, func->body)) {
        ak_interpreter_destroy(interpreter);
        return ak_fail_memory(diags);
    }
    if (!interpreter->options.keep_values)
        find_last_uses(interpreter, func->body);
    *out = interpreter;
    return ANEKIT_OK;
}

static void put(ak_interpreter *interpreter, const ak_value *value, slot contents)
{
    slot *place = interpreter->slots[value->id];
    if (place) {
        ak_memory_free(place->owned);
        *place = contents;
    }
}

void ak_interpreter_destroy(ak_interpreter *interpreter)
{
    if (!interpreter)
        return;
    for (size_t i = 0; interpreter->slots && i < interpreter->func->value_count; i++)
        if (interpreter->slots[i])
            ak_memory_free(interpreter->slots[i]->owned);
    anekit_module_destroy(interpreter->func->module);
    ak_arena_free(&interpreter->arena);
    ak_arena_free(&interpreter->scratch);
    free(interpreter);
}

const ak_tensor *ak_interpreter_get(const ak_interpreter *interpreter, const ak_value *value)
{
    const slot *place = interpreter->slots[value->id];
    return place && place->tensor.data ? &place->tensor : &value->tensor;
}

void ak_interpreter_set(ak_interpreter *interpreter, const ak_value *value, const ak_tensor *tensor)
{
    slot lent = {*tensor};
    /* An empty tensor may come without data, which here would mean that it is unknown. */
    if (!lent.tensor.data && ak_count(tensor) == 0)
        lent.tensor.data = interpreter;
    put(interpreter, value, lent);
}

static anekit_status check_size(const ak_value *value, const ak_tensor *tensor, anekit_diags *diags)
{
    /* make_list may leave dimensions open until the first write, and holds no data meanwhile. */
    bool is_sized =
        tensor->kind == AK_KIND_LIST ? tensor->list_length >= 0 : ak_type_is_static(&tensor->type);
    if (is_sized && ak_shape_compatible(&value->tensor.type, &tensor->type))
        return ANEKIT_OK;
    return ak_fail(diags, ANEKIT_ERROR_RUN, "shape-mismatch", &value->loc,
                   "'%s' is declared as %s, but came out as %s", value->name,
                   ak_tensor_text(&value->tensor).text, ak_tensor_text(tensor).text);
}

static anekit_status allocate(const ak_value *value, slot *contents, anekit_diags *diags)
{
    anekit_status status =
        ak_memory_alloc(ak_bytes(&contents->tensor), value->name, &contents->owned, diags);
    if (status != ANEKIT_OK)
        ak_diags_add_context(diags, &value->loc, "computing '%s'", value->name);
    contents->tensor.data = contents->owned;
    return status;
}

/* Gives each of `to` a copy of its counterpart, all at once, since a loop may swap variables. */
static anekit_status assign(ak_interpreter *interpreter, ak_value *const *to, ak_value *const *from,
                            size_t count, anekit_diags *diags)
{
    ak_arena_reset(&interpreter->scratch);
    slot *copies = AK_NEW(&interpreter->scratch, slot, count);
    if (!copies)
        return ak_fail_memory(diags);
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; i < count && status == ANEKIT_OK; i++) {
        const ak_tensor *source = ak_interpreter_get(interpreter, from[i]);
        copies[i].tensor = *source;
        status = ak_value_require_data(from[i], source, diags);
        if (status == ANEKIT_OK)
            status = check_size(to[i], source, diags);
        if (status == ANEKIT_OK)
            status = allocate(to[i], &copies[i], diags);
        if (status == ANEKIT_OK)
            ak_copy_elements(&copies[i].tensor, 0, source, 0, ak_count(source));
    }
    for (size_t i = 0; i < count; i++)
        put(interpreter, to[i], copies[i]);
    return status;
}

static void release_if_dead(void *context, const ak_value *value)
{
    const use_visit *visit = context;
    if (value->op && visit->interpreter->last_use[value->id] == visit->op)
        put(visit->interpreter, value, (slot){0});
}

static anekit_status run_block(ak_interpreter *interpreter, const ak_block *block,
                               anekit_diags *diags)
{
    for (size_t i = 0; i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        AK_TRY(ak_interpreter_run_op(interpreter, op, diags));
        ak_op_each_use(op, release_if_dead, &(use_visit){interpreter, op});
    }
    return ANEKIT_OK;
}

static anekit_status read_flag(const ak_interpreter *interpreter, const ak_value *value, bool *out,
                               anekit_diags *diags)
{
    const ak_tensor *flag = ak_interpreter_get(interpreter, value);
    AK_TRY(ak_value_require_data(value, flag, diags));
    *out = ak_get(flag, 0) != 0;
    return ANEKIT_OK;
}

static anekit_status run_cond(ak_interpreter *interpreter, const ak_op *op, anekit_diags *diags)
{
    bool holds = false;
    AK_TRY(read_flag(interpreter, op->args[0].values[0], &holds, diags));
    const ak_block *block = op->blocks[holds ? 0 : 1];
    AK_TRY(run_block(interpreter, block, diags));
    return assign(interpreter, op->results, block->results, op->result_count, diags);
}

static anekit_status run_loop(ak_interpreter *interpreter, const ak_op *op, anekit_diags *diags)
{
    const ak_block *test = op->blocks[0], *body = op->blocks[1];
    size_t count = op->result_count;
    AK_TRY(assign(interpreter, body->params, op->args[0].values, count, diags));
    for (size_t turn = 0; turn <= AK_MAX_LOOP_TURNS; turn++) {
        for (size_t i = 0; i < count; i++) {
            const ak_tensor *variable = ak_interpreter_get(interpreter, body->params[i]);
            AK_TRY(check_size(test->params[i], variable, diags));
            ak_interpreter_set(interpreter, test->params[i], variable);
        }
        bool goes_on = false;
        AK_TRY(run_block(interpreter, test, diags));
        AK_TRY(read_flag(interpreter, test->results[0], &goes_on, diags));
        if (!goes_on)
            return assign(interpreter, op->results, body->params, count, diags);
        AK_TRY(run_block(interpreter, body, diags));
        AK_TRY(assign(interpreter, body->params, body->results, count, diags));
    }
    return ak_fail(diags, ANEKIT_ERROR_RUN, "endless-loop", &op->loc,
                   "while_loop '%s' has not ended after the limit of %d turns", ak_op_label(op),
                   AK_MAX_LOOP_TURNS);
}

static anekit_status load_args(const ak_interpreter *interpreter, ak_call *call)
{
    const ak_op *op = call->op;
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *value = op->args[i].values[j];
            const ak_tensor *tensor = ak_interpreter_get(interpreter, value);
            AK_TRY(ak_value_require_data(value, tensor, call->diags));
            ((ak_tensor *)call->args[i])[j] = *tensor;
        }
    }
    return ANEKIT_OK;
}

static anekit_status run_plain_op(ak_interpreter *interpreter, const ak_op *op, anekit_diags *diags)
{
    ak_call call;
    ak_arena_reset(&interpreter->scratch);
    AK_TRY(ak_op_call(op, &interpreter->scratch, &call, diags));
    AK_TRY(load_args(interpreter, &call));
    if (op->is_dynamic)
        AK_TRY(ak_call_infer(&call));
    if (call.result_count != op->result_count)
        return ak_call_run_error(&call, "it has %zu results, but %zu declared", call.result_count,
                                 op->result_count);
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_value *result = op->results[i];
        slot contents = {call.results[i]};
        anekit_dtype dtype = result->tensor.type.dtype;
        contents.tensor.type.dtype =
            interpreter->options.widen && dtype == ANEKIT_FP16 ? ANEKIT_FP32 : dtype;
        AK_TRY(check_size(result, &contents.tensor, diags));
        AK_TRY(allocate(result, &contents, diags));
        put(interpreter, result, contents);
        call.results[i] = contents.tensor;
    }
    if (interpreter->options.eval)
        return interpreter->options.eval(interpreter->options.context, &call);
    return ak_call_eval(&call);
}

anekit_status ak_interpreter_run_op(ak_interpreter *interpreter, const ak_op *op,
                                    anekit_diags *diags)
{
    AK_TRY(ak_check_cancelled(diags));
    switch (op->def->op_class) {
    case AK_CLASS_CONST:
        return ANEKIT_OK;
    case AK_CLASS_COND:
        return run_cond(interpreter, op, diags);
    case AK_CLASS_LOOP:
        return run_loop(interpreter, op, diags);
    default:
        return run_plain_op(interpreter, op, diags);
    }
}

anekit_status ak_interpreter_run(ak_interpreter *interpreter, const ak_tensor *inputs,
                                 anekit_diags *diags)
{
    const ak_block *body = interpreter->func->body;
    for (size_t i = 0; i < body->param_count; i++) {
        ak_tensor input = inputs[i];
        input.kind = body->params[i]->tensor.kind;
        AK_TRY(check_size(body->params[i], &input, diags));
        ak_interpreter_set(interpreter, body->params[i], &input);
    }
    AK_TRY(run_block(interpreter, body, diags));
    for (size_t i = 0; i < body->result_count; i++)
        AK_TRY(ak_value_require_data(body->results[i],
                                     ak_interpreter_get(interpreter, body->results[i]), diags));
    return ANEKIT_OK;
}
