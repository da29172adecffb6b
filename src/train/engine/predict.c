/* What a run would need, from its programs alone. */
#include "chip/cost.h"
#include "passes/legalize.h"
#include "passes/passes.h"
#include "train/engine/private.h"

typedef struct graph_needs {
    double flops, device_ms;
    uint64_t inner_bytes;  /* of the inner values that are alive at once, at most */
    uint64_t output_bytes; /* of its outputs */
} graph_needs;

typedef struct liveness {
    uint32_t *uses_seen; /* by value id */
    uint64_t bytes, element_bytes;
} liveness;

static uint64_t inner_bytes(const liveness *live, const ak_value *value)
{
    bool takes_memory = value->op && !value->is_constant && !ak_op_is(value->op, "cast") &&
                        value->op->def->op_class != AK_CLASS_VIEW;
    return takes_memory ? ak_count(&value->tensor) * live->element_bytes : 0;
}

static void note_use(void *context, const ak_value *value)
{
    liveness *live = context;
    if (value->op && ++live->uses_seen[value->id] == value->use_count)
        live->bytes -= inner_bytes(live, value);
}

static anekit_status count_work(const ak_engine *engine, const ak_func *func, ak_arena *arena,
                                graph_needs *needs, anekit_diags *diags)
{
    liveness live = {AK_NEW(arena, uint32_t, func->value_count), 0, engine->chip ? 2 : 4};
    if (!live.uses_seen)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < func->body->op_count; i++) {
        const ak_op *op = func->body->ops[i];
        ak_call call;
        AK_TRY(ak_op_call(op, arena, &call, diags));
        needs->flops += ak_op_is(op, "matmul") ? op->def->flops(&call) : 0;
        for (size_t j = 0; j < op->result_count; j++)
            live.bytes += inner_bytes(&live, op->results[j]);
        needs->inner_bytes = AK_MAX(needs->inner_bytes, live.bytes);
        ak_op_each_use(op, note_use, &live);
    }
    for (size_t i = 0; i < func->info.output_count; i++)
        needs->output_bytes += ak_bytes(&func->outputs[i]->tensor);
    /* The outputs were counted as alive to the end, but lie in their ports. */
    needs->inner_bytes -= AK_MIN(needs->inner_bytes / 2, live.bytes);
    return ANEKIT_OK;
}

/* The cost model is given the program that the chip would get. */
static anekit_status estimate(const ak_engine *engine, const ak_func *func, ak_arena *arena,
                              double *device_ms, anekit_diags *diags)
{
    ak_legalize_options options = {{engine->chip}};
    ak_module *folded = NULL, *legal = NULL;
    anekit_estimate estimated = {0};
    anekit_status status = ak_route_find(NULL, &options.target.route, diags);
    if (status == ANEKIT_OK)
        status = ak_fold(func, &folded, diags);
    if (status == ANEKIT_OK)
        status = ak_legalize_ops(folded->funcs[0], &options, &legal, diags);
    if (status == ANEKIT_OK)
        status = ak_cost_estimate(legal->funcs[0], engine->chip, arena, &estimated, diags);
    *device_ms = estimated.device_ms;
    anekit_module_destroy(legal);
    anekit_module_destroy(folded);
    return status;
}

/* Adds the buffers of a graph's weights, and what the host moves through them. */
static void count_weights(const ak_engine *engine, const ak_graph *graph, uint64_t uses,
                          uint64_t runs, ak_engine_plan *plan)
{
    for (size_t i = 0; i < graph->weights.count; i++) {
        const ak_weight_port *port = &graph->weights.items[i];
        const ak_parameter *parameter = &engine->parameters[port->parameter];
        uint64_t bytes = port->count * anekit_dtype_bits(port->dtype) / 8;
        plan->memory_bytes += ak_port_borrows(engine, port, parameter) ? 0 : uses * bytes;
        if (!engine->chip || !port->gradient)
            continue;
        /* With scaling, a matrix's gradient is read once to be measured and once to be added. */
        uint64_t reads = engine->is_scaled && parameter->type.rank > 1 ? 2 : 1;
        plan->host_bytes_per_batch += runs * reads * bytes;
        plan->host_bytes_per_update += uses * bytes;
    }
}

static void count_parameters(const ak_engine *engine, ak_engine_plan *plan)
{
    plan->parameters = engine->model.element_count;
    plan->memory_bytes += 4 * sizeof(float) * engine->trained_count;
    for (size_t i = 0; i < engine->parameter_count; i++) {
        const ak_parameter *parameter = &engine->parameters[i];
        if (parameter->is_trained)
            plan->trained_parameters += parameter->count;
        else
            plan->memory_bytes += parameter->count * anekit_dtype_bits(parameter->dtype) / 8;
    }
}

static anekit_status predict(ak_engine *engine, ak_engine_plan *plan, anekit_diags *diags)
{
    uint64_t layers = engine->layers, chunks = (engine->rows - 1) / engine->chunk_rows + 1;
    const uint64_t runs[AK_GRAPH_COUNT] = {layers, layers, chunks, 0};
    const uint64_t output_copies[AK_GRAPH_COUNT] = {layers, 2, 1, 1};
    for (int kind = 0; kind < AK_GRAPH_COUNT; kind++) {
        const ak_func *func = engine->graphs[kind].module->funcs[0];
        graph_needs needs = {0};
        AK_TRY(count_work(engine, func, &engine->arena, &needs, diags));
        if (engine->chip && runs[kind] > 0)
            AK_TRY(estimate(engine, func, &engine->arena, &needs.device_ms, diags));
        plan->flops += (double)runs[kind] * needs.flops;
        plan->device_ms += (double)runs[kind] * needs.device_ms;
        plan->dispatches += runs[kind];
        plan->memory_bytes += needs.inner_bytes + output_copies[kind] * needs.output_bytes;
    }
    const ak_llm_config *config = &engine->model.config;
    uint64_t seq = engine->options.seq,
             mask = (uint64_t)(config->heads / config->kv_heads) * seq * seq;
    plan->memory_bytes += mask * anekit_dtype_bits(engine->dtype) / 8;
    count_parameters(engine, plan);
    count_weights(engine, &engine->graphs[AK_GRAPH_BACKWARD], layers, layers, plan);
    count_weights(engine, &engine->graphs[AK_GRAPH_HEAD], 1, chunks, plan);
    uint64_t stream = engine->rows * engine->width, chunk = engine->chunk_rows * engine->width;
    plan->memory_bytes += (5 * stream + 5 * chunk) * sizeof(float);
    /* The stream goes in, out and in again, and the head takes two inputs and gives their
     * gradients. With frozen tables, two gradients are not read. */
    uint64_t passes = engine->options.lora_rank ? 3 : 4;
    if (engine->chip)
        plan->host_bytes_per_batch += passes * (stream + chunks * chunk) * sizeof(uint16_t);
    return ANEKIT_OK;
}

anekit_status ak_engine_predict(const ak_engine_options *options, ak_engine_plan *plan,
                                anekit_diags *diags)
{
    *plan = (ak_engine_plan){0};
    ak_engine *engine;
    anekit_status status = ak_engine_describe(options, true, &engine, diags);
    if (status == ANEKIT_OK)
        status = predict(engine, plan, diags);
    ak_engine_destroy(engine);
    return status;
}
