/* From a function to a plan. */
#include "backend/cpu/lower/lower.h"
#include "backend/cpu/plan/finish.h"
#include "passes/passes.h"

#include <stdlib.h>

/* An output whose memory takes its size from the result. */
typedef struct store_step {
    const ak_value *value;
    size_t port;
    ak_ref address; /* none for a value that the interpreter holds */
} store_step;

static anekit_status run_store(void *data, ak_run *run)
{
    const store_step *step = data;
    ak_tensor result = step->value->tensor;
    if (step->address.buffer)
        result.data = ak_at(step->address);
    else
        result = *ak_interpreter_get(run->plan->interpreter, step->value);
    return ak_host_store(run->ports[step->port], &result, run->diags);
}

static void bind_inputs(ak_compiler *c, const ak_block *body)
{
    for (size_t i = 0; i < body->param_count; i++) {
        const ak_value *input = body->params[i];
        if (!ak_is_planned(input) && ak_compiler_ok(c))
            c->status = ak_fail(c->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", &input->loc,
                                "input '%s' is a %s; inputs must be tensors of fixed shape",
                                input->name, ak_tensor_text(&input->tensor).text);
        ak_cpu_view view = ak_port_view(c, i, &input->tensor.type);
        view.buffer->is_state = input->tensor.kind == AK_KIND_STATE;
        ak_bind(c, input, &view);
    }
}

static void fill_output(ak_compiler *c, const ak_value *value, size_t port)
{
    if (!ak_is_planned(value) || !ak_type_is_static(&c->plan->ports[port].layout.type)) {
        ak_cpu_view dense = {0};
        if (ak_is_planned(value))
            dense = ak_require_value(c, value, value->tensor.type.dtype, NULL);
        store_step step = {value, port, ak_reads(c, &dense)};
        AK_EMIT(c, "store", run_store, step);
        return;
    }
    const anekit_type *type = &value->tensor.type;
    ak_cpu_view view = ak_view_get(c, value);
    if (anekit_dtype_bits(type->dtype) % 8) {
        view = ak_view_of(
            view.buffer, &(anekit_type){ANEKIT_UINT8, 1, {(int64_t)anekit_type_bytes(type)}}, NULL);
        type = &view.type;
    }
    if (view.type.dtype != type->dtype || view.buffer->kind != AK_BUFFER_PLANNED ||
        !ak_view_is_whole(&view, NULL))
        view = ak_duplicate(c, &view, type->dtype, NULL);
    /* Whatever computes the buffer now writes straight to the port. */
    view.buffer->kind = AK_BUFFER_PORT;
    view.buffer->port = port;
}

static anekit_status build(ak_plan *plan, anekit_diags *diags)
{
    const ak_block *body = plan->func->body;
    ak_compiler c = {.plan = plan, .cpu = plan->cpu, .diags = diags, .block = body};
    ak_analyze(&c);
    if (ak_compiler_ok(&c))
        bind_inputs(&c, body);
    ak_lower_block(&c, body);
    for (size_t i = 0; i < plan->func->info.output_count && ak_compiler_ok(&c); i++)
        fill_output(&c, plan->func->outputs[i], body->param_count + i);
    if (ak_compiler_ok(&c))
        ak_finish_plan(&c);
    ak_arena_free(&c.call_arena);
    ak_arena_free(&c.arena);
    return c.status;
}

anekit_status ak_plan_create(ak_cpu *cpu, const ak_func *func, ak_plan **out, anekit_diags *diags)
{
    *out = NULL;
    ak_plan *plan = calloc(1, sizeof *plan);
    if (!plan || pthread_mutex_init(&plan->lock, NULL) != 0) {
        free(plan);
        return ak_fail_memory(diags);
    }
    plan->cpu = cpu;
    size_t port_count = func->info.input_count + func->info.output_count;
    plan->ports = AK_NEW(&plan->arena, ak_port_memory, port_count + 1);
    for (size_t i = 0; plan->ports && i < port_count; i++)
        ak_host_port(func, i, &plan->ports[i]);
    anekit_status status =
        plan->ports ? ak_fold(func, &plan->module, diags) : ak_fail_memory(diags);
    if (status == ANEKIT_OK) {
        plan->func = plan->module->funcs[0];
        status = build(plan, diags);
    }
    if (status == ANEKIT_OK)
        *out = plan;
    else
        ak_plan_destroy(plan);
    return status;
}

void ak_plan_destroy(ak_plan *plan)
{
    for (size_t i = 0; i < plan->owned_count; i++)
        plan->owned[i].destroy(plan->owned[i].object);
    for (size_t i = 0; i < plan->weight_count; i++)
        ak_weight_release(&plan->cpu->weights, plan->weights[i]);
    ak_interpreter_destroy(plan->interpreter);
    ak_memory_free(plan->memory);
    ak_arena_free(&plan->scratch);
    ak_arena_free(&plan->arena);
    anekit_module_destroy(plan->module);
    pthread_mutex_destroy(&plan->lock);
    free(plan);
}
