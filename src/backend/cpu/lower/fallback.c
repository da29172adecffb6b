/* Ops without a kernel, and values without a fixed size. */
#include "backend/cpu/lower/lower.h"

typedef struct patch {
    ak_tensor *tensor;
    ak_ref address;
} patch;

typedef struct eval_step {
    ak_call call;
    patch *patches;
    size_t patch_count;
    ak_float_eval_fn *eval; /* replaces the descriptor's unless NULL */
} eval_step;

/* The declared types were only the program's word for what the data would bring. */
static anekit_status check_types(const ak_call *call)
{
    ak_call trial = *call;
    AK_TRY(ak_call_infer(&trial));
    for (size_t i = 0; i < call->result_count; i++)
        if (!ak_shape_equal(&trial.results[i].type, &call->results[i].type))
            return ak_call_run_error(call, "the result has the shape %s, but is declared as %s",
                                     ak_shape_text(&trial.results[i].type).text,
                                     ak_shape_text(&call->results[i].type).text);
    return ANEKIT_OK;
}

static anekit_status run_eval(void *data, ak_run *run)
{
    eval_step *step = data;
    for (size_t i = 0; i < step->patch_count; i++)
        step->patches[i].tensor->data = ak_at(step->patches[i].address);
    ak_arena_reset(&run->plan->scratch);
    step->call.scratch = &run->plan->scratch;
    step->call.diags = run->diags;
    if (step->call.op->is_dynamic)
        AK_TRY(check_types(&step->call));
    return step->eval ? step->eval(&step->call, run->cpu) : ak_call_eval(&step->call);
}

static void add_patch(ak_compiler *c, eval_step *step, ak_tensor *tensor, ak_ref address)
{
    patch item = {tensor, address};
    ak_compiler_check(c, AK_PUSH(&c->plan->arena, step->patches, step->patch_count, item));
}

/* An `eval` takes fp32 for fp16, but no other stand-in. */
static anekit_dtype eval_dtype(anekit_dtype declared, anekit_dtype stored)
{
    return declared == ANEKIT_FP16 && stored == ANEKIT_FP32 ? stored : declared;
}

static ak_cpu_view *gather_arguments(ak_compiler *c, bool widens_first, size_t *count)
{
    ak_cpu_view *views = NULL;
    for (size_t param = 0; c->op->def->params[param].name; param++) {
        for (size_t i = 0; i < c->op->args[param].count; i++) {
            const ak_value *value = c->op->args[param].values[i];
            anekit_dtype dtype =
                eval_dtype(value->tensor.type.dtype, ak_view_get(c, value).type.dtype);
            if (widens_first && param == 0)
                dtype = ANEKIT_FP32;
            ak_cpu_view view = ak_require_value(c, value, dtype, NULL);
            ak_compiler_check(c, AK_PUSH(&c->call_arena, views, *count, view));
        }
    }
    return views;
}

void ak_lower_to_floats(ak_compiler *c, const ak_call *call, const char *name,
                        ak_float_eval_fn *eval)
{
    size_t count = 0;
    const ak_cpu_view *view = gather_arguments(c, eval != NULL, &count);
    ak_tensor *tensor = ak_plan_alloc(c, count + call->result_count + 1, sizeof *tensor);
    if (!tensor)
        return;
    if (!c->plan->scratch.chunk) /* enough for small ops; others make it grow in the first run */
        ak_compiler_check(c, ak_arena_alloc(&c->plan->scratch, 1, 1024) != NULL);
    eval_step step = {.call = *call, .eval = eval};
    for (int param = 0; view && param < AK_MAX_PARAMS; param++) {
        step.call.args[param] = call->counts[param] ? tensor : NULL;
        for (size_t i = 0; i < call->counts[param]; i++, tensor++, view++) {
            *tensor = call->args[param][i];
            tensor->type.dtype = view->type.dtype;
            add_patch(c, &step, tensor, ak_reads(c, view));
        }
    }
    step.call.results = tensor;
    for (size_t i = 0; i < call->result_count; i++, tensor++) {
        const ak_value *value = c->op->results[i];
        *tensor = value->tensor;
        if (eval)
            tensor->type.dtype = ANEKIT_FP32;
        else if (c->values[value->id].rounding != AK_ROUND_EVERYTHING && !ak_op_is(c->op, "cast"))
            tensor->type.dtype = eval_dtype(tensor->type.dtype, ANEKIT_FP32);
        ak_cpu_view result = ak_new_view(c, &tensor->type, NULL);
        add_patch(c, &step, tensor, ak_writes(c, &result));
        ak_bind(c, value, &result);
    }
    AK_EMIT(c, name, run_eval, step);
}

void ak_lower_to_eval(ak_compiler *c, const ak_call *call)
{
    ak_lower_to_floats(c, call, "eval", NULL);
}

typedef struct exchange {
    const ak_value *value;
    ak_ref address;
} exchange;

typedef struct interpreter_step {
    const ak_op *op;
    exchange *lent, *taken;
    size_t lent_count, taken_count;
} interpreter_step;

static anekit_status run_interpreter(void *data, ak_run *run)
{
    const interpreter_step *step = data;
    ak_interpreter *interpreter = run->plan->interpreter;
    for (size_t i = 0; i < step->lent_count; i++) {
        ak_tensor tensor = step->lent[i].value->tensor;
        tensor.data = ak_at(step->lent[i].address);
        ak_interpreter_set(interpreter, step->lent[i].value, &tensor);
    }
    AK_TRY(ak_interpreter_run_op(interpreter, step->op, run->diags));
    for (size_t i = 0; i < step->taken_count; i++) {
        const ak_tensor *result = ak_interpreter_get(interpreter, step->taken[i].value);
        if (ak_bytes(result))
            memmove(ak_at(step->taken[i].address), result->data, ak_bytes(result));
    }
    return ANEKIT_OK;
}

typedef struct loans {
    ak_compiler *compiler;
    struct loan {
        const ak_value *value;
        ak_cpu_view view;
    } * items;
    size_t count;
} loans;

static void add_loan(void *context, const ak_value *value)
{
    loans *list = context;
    ak_compiler *c = list->compiler;
    if (!value->block || value->block->depth > c->block->depth || !ak_is_planned(value))
        return;
    struct loan item = {value, ak_require_value(c, value, value->tensor.type.dtype, NULL)};
    ak_compiler_check(c, AK_PUSH(&c->call_arena, list->items, list->count, item));
}

void ak_lower_to_interpreter(ak_compiler *c)
{
    const ak_op *op = c->op;
    ak_plan *plan = c->plan;
    if (!plan->interpreter)
        ak_compiler_note(c, ak_interpreter_create(plan->func, NULL, &plan->interpreter, c->diags));
    ak_arena_reset(&c->call_arena);
    loans list = {c};
    ak_op_each_use(op, add_loan, &list);
    interpreter_step step = {.op = op, .lent_count = list.count};
    step.lent = ak_plan_alloc(c, list.count + op->result_count + 1, sizeof(exchange));
    if (!step.lent)
        return;
    for (size_t i = 0; i < list.count; i++) {
        const struct loan *item = &list.items[i];
        step.lent[i] = (exchange){item->value, ak_reads(c, &item->view)};
        if (item->value->tensor.kind == AK_KIND_STATE)
            ak_writes(c, &item->view);
    }
    step.taken = step.lent + list.count;
    for (size_t i = 0; i < op->result_count; i++) {
        if (!ak_is_planned(op->results[i]))
            continue;
        ak_cpu_view result = ak_new_view(c, &op->results[i]->tensor.type, NULL);
        step.taken[step.taken_count++] = (exchange){op->results[i], ak_writes(c, &result)};
        ak_bind(c, op->results[i], &result);
    }
    AK_EMIT(c, "interpret", run_interpreter, step);
}
