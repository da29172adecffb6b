/* The data of constants: requiring it, and computing it. */
#include "base/map.h"
#include "ir/interpreter.h"

anekit_status ak_value_require_data(const ak_value *value, const ak_tensor *tensor,
                                    anekit_diags *diags)
{
    if (tensor->data)
        return ANEKIT_OK;
    if (value->blob_path)
        return ak_fail(diags, ANEKIT_ERROR_IO, "missing-weights", &value->loc,
                       "the weight file %s is absent, so the model cannot run", value->blob_path);
    return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "missing-value", &value->loc, "'%s' has no value",
                   value->name ? value->name : "a literal");
}

static anekit_status require_literals(void *diags, const ak_op *op)
{
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *value = op->args[i].values[j];
            if (!value->name)
                AK_TRY(ak_value_require_data(value, &value->tensor, diags));
        }
    }
    return ANEKIT_OK;
}

anekit_status ak_func_require_weights(const ak_func *func, anekit_diags *diags)
{
    return ak_block_walk(func->body, require_literals, diags);
}

typedef struct computed {
    ak_tensor tensor;
    ak_storage *storage;
} computed;

/* An explicit stack, because a chain of constant ops can be as long as the program. */
typedef struct evaluation {
    ak_arena arena, scratch;
    ak_map by_id;
    computed **results;
    size_t result_count;
    const ak_op **stack;
    size_t depth;
    anekit_diags *diags;
} evaluation;

static computed *find(const evaluation *state, const ak_value *value)
{
    return ak_map_get(&state->by_id, &value->id, sizeof value->id);
}

static bool must_compute(const evaluation *state, const ak_value *value)
{
    return !value->tensor.data && value->op && !value->blob_path && value->is_constant &&
           !find(state, value);
}

static anekit_status add_result(evaluation *state, const ak_value *value, ak_tensor *tensor)
{
    if (!ak_tensor_is_static(tensor) || !ak_tensor_compatible(tensor, &value->tensor))
        return ak_fail(state->diags, ANEKIT_ERROR_INVALID, "type-mismatch", &value->loc,
                       "'%s' is declared as %s, but came out as %s", value->name,
                       ak_tensor_text(&value->tensor).text, ak_tensor_text(tensor).text);
    computed *result = AK_NEW(&state->arena, computed, 1);
    if (!result || !AK_PUSH(&state->arena, state->results, state->result_count, result) ||
        !ak_map_put(&state->by_id, &value->id, sizeof value->id, result))
        return ak_fail_memory(state->diags);
    AK_TRY(ak_storage_alloc(ak_bytes(tensor), value->name, &result->storage, state->diags));
    tensor->data = result->storage->data;
    result->tensor = *tensor;
    return ANEKIT_OK;
}

/* Computes the op on top of the stack, or pushes the ops that it is waiting for. */
static anekit_status step(evaluation *state)
{
    const ak_op *op = state->stack[state->depth - 1];
    size_t depth = state->depth;
    ak_call call;
    ak_arena_reset(&state->scratch);
    AK_TRY(ak_op_call(op, &state->scratch, &call, state->diags));
    for (size_t i = 0; op->def->params[i].name; i++) {
        for (size_t j = 0; j < op->args[i].count; j++) {
            const ak_value *value = op->args[i].values[j];
            const computed *known = find(state, value);
            if (known)
                ((ak_tensor *)call.args[i])[j] = known->tensor;
            else if (!must_compute(state, value))
                AK_TRY(op->def->op_class == AK_CLASS_TYPE_ONLY
                           ? ANEKIT_OK
                           : ak_value_require_data(value, &value->tensor, state->diags));
            else if (!AK_PUSH(&state->arena, state->stack, state->depth, value->op))
                return ak_fail_memory(state->diags);
        }
    }
    if (state->depth > depth)
        return ANEKIT_OK;
    state->depth--;
    if (find(state, op->results[0]))
        return ANEKIT_OK;
    AK_TRY(ak_call_infer(&call));
    if (call.result_count != op->result_count)
        return ak_call_invalid(&call, "it has %zu results, but %zu declared", call.result_count,
                               op->result_count);
    for (size_t i = 0; i < op->result_count; i++)
        AK_TRY(add_result(state, op->results[i], &call.results[i]));
    return ak_call_eval(&call);
}

anekit_status ak_constant_evaluate(const ak_value *value, ak_tensor *out, ak_storage **storage,
                                   anekit_diags *diags)
{
    evaluation state = {.diags = diags};
    *out = value->tensor;
    *storage = NULL;
    if (!must_compute(&state, value)) {
        AK_TRY(ak_value_require_data(value, out, diags));
        *storage = ak_storage_retain(value->storage);
        return ANEKIT_OK;
    }
    anekit_status status = AK_PUSH(&state.arena, state.stack, state.depth, value->op)
                               ? ANEKIT_OK
                               : ak_fail_memory(diags);
    while (status == ANEKIT_OK && state.depth > 0)
        status = step(&state);
    if (status == ANEKIT_OK) {
        const computed *result = find(&state, value);
        *out = result->tensor;
        *storage = ak_storage_retain(result->storage);
    }
    for (size_t i = 0; i < state.result_count; i++)
        ak_storage_release(state.results[i]->storage);
    ak_map_free(&state.by_id);
    ak_arena_free(&state.arena);
    ak_arena_free(&state.scratch);
    return status;
}
