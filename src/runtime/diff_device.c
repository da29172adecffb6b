/* Getting a function's values from any device, by compiling a copy that returns them. */
#include "backend/sim/sim.h"
#include "chip/patterns.h"
#include "chip/rules.h"
#include "chip/samples.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "runtime/diff.h"
#include "runtime/runtime.h"

bool ak_diff_is_compared(const ak_value *value)
{
    return value->tensor.kind != AK_KIND_LIST && value->tensor.type.dtype != ANEKIT_STRING &&
           !(value->op && ak_op_folds(value->op));
}

static void return_every_value(ak_rewriter *rewriter)
{
    const uint32_t *dtypes = rewriter->context;
    const ak_func *func = rewriter->from;
    for (size_t i = 0; i < func->info.output_count; i++)
        ak_builder_return(rewriter->builder, ak_rewrite_value(rewriter, func->outputs[i]));
    for (size_t i = 0; i < func->body->op_count; i++) {
        const ak_op *op = func->body->ops[i];
        for (size_t j = 0; j < op->result_count; j++) {
            const ak_value *value = op->results[j];
            if (ak_diff_is_compared(value) && AK_DTYPE(value->tensor.type.dtype) & *dtypes)
                ak_builder_return(rewriter->builder, ak_rewrite_value(rewriter, value));
        }
    }
}

static anekit_status make_request(anekit_device *device, const anekit_module *module,
                                  const anekit_compile_options *options, anekit_request **out,
                                  anekit_diags *diags)
{
    anekit_program *program;
    AK_TRY(anekit_device_compile(device, module, options, &program, diags));
    anekit_status status = anekit_request_create(program, out, diags);
    anekit_program_destroy(program);
    return status;
}

/* The new ports must not change what runs where. A simulation can be told to take any; otherwise
 * values of a type that a port cannot have stay unseen, and count as part of the next op. */
static uint32_t choose_probes(const anekit_device *device, ak_target target,
                              anekit_compile_options *options)
{
    if (!target.chip)
        return AK_ANY_DTYPE;
    bool is_simulated = device->inner_backend == &ak_sim_backend;
    if (is_simulated && (!options->fallback || target.route == AK_ROUTE_COREML)) {
        options->no_check = true;
        return AK_ANY_DTYPE;
    }
    if (!options->no_check)
        options->fallback = "cpu";
    target.route = target.route == AK_ROUTE_COREML ? AK_ROUTE_CLIENT : target.route;
    return AK_DTYPE(ANEKIT_FP16) |
           (ak_rule_applies(AK_RULE_FP32_IO, target) ? 0 : AK_DTYPE(ANEKIT_FP32));
}

static anekit_status open_probing(ak_diff_subject *subject, anekit_device *device,
                                  anekit_compile_options options, anekit_diags *diags)
{
    static const ak_pass pass = {.outputs = return_every_value};
    uint32_t dtypes = choose_probes(device, subject->target, &options);
    ak_module *probing;
    AK_TRY(ak_rewrite_func(subject->func, &pass, &dtypes, &probing, diags));
    options.function = NULL;
    options.shape_count = 0;
    /* Its notes would repeat those of the plain program. */
    anekit_diags *own = anekit_diags_create();
    anekit_status status = make_request(device, probing, &options, &subject->probing, own);
    if (status != ANEKIT_OK) {
        ak_diags_add_context(own, NULL, "compiling the program that returns every value");
        ak_diags_move(diags, own);
    }
    anekit_diags_destroy(own);
    anekit_module_destroy(probing);
    return status;
}

anekit_status ak_diff_open(ak_diff_subject *subject, anekit_device *device,
                           const anekit_module *module, const anekit_compile_options *given,
                           anekit_diags *diags)
{
    anekit_compile_options options = *given;
    *subject = (ak_diff_subject){.target = {device->info.chip}};
    AK_TRY(ak_route_find(options.route, &subject->target.route, diags));
    options.as_written = true;
    if (subject->target.route == AK_ROUTE_COREML)
        options.fallback = "cpu";
    AK_TRY(make_request(device, module, &options, &subject->plain, diags));

    const anekit_placement *placement = anekit_program_placement(subject->plain->program);
    if (placement && placement->cpu_flops > placement->engine_flops)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "mostly-on-cpu", NULL,
                  "only %.0f%% of the FLOPs run on the engine, so the comparison says little "
                  "about it",
                  100 * placement->engine_flops / (placement->engine_flops + placement->cpu_flops));

    const ak_func *written;
    ak_module *fixed;
    AK_TRY(ak_module_find(module, options.function, &written, diags));
    AK_TRY(ak_specialize(written, options.shapes, options.shape_count, &fixed, diags));
    anekit_status status = ak_fold(fixed->funcs[0], &subject->module, diags);
    anekit_module_destroy(fixed);
    AK_TRY(status);
    subject->func = subject->module->funcs[0];
    return open_probing(subject, device, options, diags);
}

void ak_diff_close(ak_diff_subject *subject)
{
    anekit_request_destroy(subject->plain);
    anekit_request_destroy(subject->probing);
    anekit_module_destroy(subject->module);
    *subject = (ak_diff_subject){0};
}

static anekit_status run(const ak_func *func, anekit_request *request, const ak_tensor *inputs,
                         anekit_diags *diags)
{
    for (size_t i = 0; i < func->info.input_count; i++) {
        anekit_buffer *buffer = anekit_request_buffer(request, func->info.inputs[i]->name, diags);
        AK_TRY(anekit_buffer_write(buffer, &(anekit_array){inputs[i].type, inputs[i].data}, diags));
    }
    return anekit_request_run(request, diags);
}

static anekit_status read_values(anekit_request *request, ak_value *const *values, size_t count,
                                 ak_arena *arena, ak_tensor *by_id, anekit_diags *diags)
{
    for (size_t i = 0; i < count; i++) {
        const anekit_port *port = anekit_program_find_port(request->program, values[i]->name);
        if (!port || port->kind == ANEKIT_PORT_INPUT || !ak_diff_is_compared(values[i]))
            continue;
        anekit_buffer *buffer = anekit_request_buffer(request, port->name, diags);
        ak_tensor *tensor = &by_id[values[i]->id];
        tensor->type = *anekit_buffer_type(buffer);
        AK_TRY(ak_memory_check(ak_bytes(tensor), port->name, diags));
        tensor->data = ak_arena_alloc(arena, ak_bytes(tensor) + 1, 1);
        if (!tensor->data)
            return ak_fail_memory(diags);
        AK_TRY(anekit_buffer_read(buffer, &(anekit_array){tensor->type, tensor->data}, diags));
    }
    return ANEKIT_OK;
}

anekit_status ak_diff_run_device(const ak_diff_subject *subject, const anekit_sample *sample,
                                 ak_arena *arena, ak_diff_run *out, anekit_diags *diags)
{
    const ak_func *func = subject->func;
    const ak_block *body = func->body;
    ak_tensor *inputs;
    AK_TRY(ak_sample_load(arena, func, sample, &inputs, diags));
    out->ports = AK_NEW(arena, ak_tensor, func->value_count + 1);
    out->values = AK_NEW(arena, ak_tensor, func->value_count + 1);
    if (!out->ports || !out->values)
        return ak_fail_memory(diags);
    AK_TRY(run(func, subject->plain, inputs, diags));
    AK_TRY(read_values(subject->plain, body->params, body->param_count, arena, out->ports, diags));
    AK_TRY(read_values(subject->plain, func->outputs, func->info.output_count, arena, out->ports,
                       diags));
    AK_TRY(run(func, subject->probing, inputs, diags));
    AK_TRY(
        read_values(subject->probing, body->params, body->param_count, arena, out->values, diags));
    for (size_t i = 0; i < body->op_count; i++)
        AK_TRY(read_values(subject->probing, body->ops[i]->results, body->ops[i]->result_count,
                           arena, out->values, diags));
    return ANEKIT_OK;
}
