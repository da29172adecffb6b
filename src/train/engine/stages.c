/* Compiles the graphs, and gives each use of one its request and buffers. */
#include "llm/model.h"
#include "runtime/runtime.h"
#include "train/engine/private.h"

/* A layer's seed must outlast the next layer's run, in case its own run has to be repeated. */
#define SEED_BUFFERS 3
/* The host adds one layer's gradients while the device computes the next one's. */
#define PARTIAL_BUFFERS 2

bool ak_port_borrows(const ak_engine *engine, const ak_weight_port *port,
                     const ak_parameter *parameter)
{
    return !engine->chip && port->dtype == parameter->dtype;
}

static int site_of(const ak_scaling *scaling, const char *output)
{
    for (size_t i = 0; i < scaling->site_count; i++)
        if (scaling->sites[i].output && ak_streq(scaling->sites[i].output, output))
            return (int)i;
    return -1;
}

static anekit_status create_slot(ak_engine *engine, ak_slot *slot, const ak_graph *reader,
                                 const ak_graph *writer, const ak_slot *earlier,
                                 anekit_diags *diags)
{
    const ak_weight_port *port = slot->port;
    const ak_parameter *parameter = slot->parameter;
    char *data = (char *)parameter->data + port->first * anekit_dtype_bits(parameter->dtype) / 8;
    slot->is_stale = slot->is_copy = !ak_port_borrows(engine, port, parameter);
    AK_TRY(slot->is_copy
               ? anekit_buffer_create(reader->program, port->name, &slot->weight, diags)
               : ak_buffer_borrow(reader->program, port->name, data, &slot->weight, diags));
    if (!port->gradient)
        return ANEKIT_OK;
    slot->site = site_of(&writer->scaling, port->gradient);
    if (!engine->chip)
        AK_TRY(ak_buffer_borrow(writer->program, port->gradient,
                                engine->gradients + parameter->offset + port->first, &slot->total,
                                diags));
    if (!earlier)
        return anekit_buffer_create(writer->program, port->gradient, &slot->partial, diags);
    slot->partial = ak_buffer_retain(earlier->partial);
    return ANEKIT_OK;
}

static anekit_status create_slots(ak_engine *engine, ak_slots *slots, int64_t layer,
                                  anekit_diags *diags)
{
    bool is_head = layer == AK_NO_LAYER;
    const ak_graph *reader = &engine->graphs[is_head ? AK_GRAPH_HEAD : AK_GRAPH_FORWARD];
    const ak_graph *writer = &engine->graphs[is_head ? AK_GRAPH_HEAD : AK_GRAPH_BACKWARD];
    const ak_slot *earlier =
        layer >= PARTIAL_BUFFERS ? engine->stages[layer - PARTIAL_BUFFERS].slots.items : NULL;
    slots->items = AK_NEW(&engine->arena, ak_slot, reader->weights.count);
    if (!slots->items)
        return ak_fail_memory(diags);
    slots->count = reader->weights.count;
    for (size_t i = 0; i < slots->count; i++) {
        const ak_weight_port *port = &reader->weights.items[i];
        const ak_parameter *first = &engine->parameters[port->parameter];
        slots->items[i] = (ak_slot){port, is_head ? first : first + (size_t)layer * first->stride};
        AK_TRY(create_slot(engine, &slots->items[i], reader, writer, earlier ? &earlier[i] : NULL,
                           diags));
    }
    return ANEKIT_OK;
}

static bool has_port(const ak_stage *stage, const char *name)
{
    return anekit_program_find_port(stage->graph->program, name) != NULL;
}

/* The stage's exponents are the engine's from *next_exponent on. */
static anekit_status create_stage(ak_engine *engine, ak_stage *stage, ak_graph_kind kind,
                                  int64_t layer, size_t *next_exponent, anekit_diags *diags)
{
    const ak_graph *graph = &engine->graphs[kind];
    size_t count = ak_scale_count(&graph->scaling);
    ak_slots *slots = layer == AK_NO_LAYER ? &engine->head_slots : &engine->stages[layer].slots;
    *stage = (ak_stage){graph, layer, NULL, slots};
    stage->scales =
        (ak_scales){&graph->scaling, engine->exponents + *next_exponent,
                    AK_NEW(&engine->arena, int32_t, count), AK_NEW(&engine->arena, int32_t, count)};
    *next_exponent += count;
    stage->readings = AK_NEW(&engine->arena, float, graph->scaling.range_count + 1);
    if (!stage->scales.next || !stage->scales.ceilings || !stage->readings)
        return ak_fail_memory(diags);
    AK_TRY(anekit_request_create(graph->program, &stage->request, diags));
    for (size_t i = 0; i < slots->count; i++) {
        const ak_slot *slot = &slots->items[i];
        if (has_port(stage, slot->port->name))
            AK_TRY(anekit_request_bind(stage->request, slot->port->name, slot->weight, diags));
    }
    return ANEKIT_OK;
}

static anekit_status share(ak_stage *to, const char *port, ak_stage *from, const char *from_port,
                           anekit_diags *diags)
{
    anekit_buffer *buffer = anekit_request_buffer(from->request, from_port, diags);
    return buffer ? anekit_request_bind(to->request, port, buffer, diags) : ANEKIT_ERROR_MEMORY;
}

static anekit_status connect_layer(ak_engine *engine, size_t layer, anekit_diags *diags)
{
    ak_stage *forward = &engine->stages[layer].forward, *backward = &engine->stages[layer].backward;
    if (layer > 0)
        AK_TRY(share(forward, AK_PORT_X, &engine->stages[layer - 1].forward, AK_PORT_Y, diags));
    if (has_port(forward, AK_PORT_SCORE_SCALE)) {
        float scale = (float)ak_llm_score_scale(&engine->model.config, (int64_t)layer);
        AK_TRY(ak_stage_write(engine, forward, AK_PORT_SCORE_SCALE, &scale, 1, diags));
    }
    const anekit_program *program = backward->graph->program;
    for (size_t i = 0; i < anekit_program_port_count(program); i++) {
        const anekit_port *port = anekit_program_port(program, i);
        if (port->kind == ANEKIT_PORT_INPUT && has_port(forward, port->name) &&
            !ak_streq(port->name, AK_PORT_SCALES))
            AK_TRY(share(backward, port->name, forward, port->name, diags));
    }
    if (layer + 1 >= SEED_BUFFERS)
        AK_TRY(share(backward, AK_PORT_SEED, &engine->stages[layer + 1 - SEED_BUFFERS].backward,
                     AK_PORT_DX, diags));
    if (layer > 0)
        AK_TRY(
            share(backward, AK_PORT_DX, &engine->stages[layer - 1].backward, AK_PORT_SEED, diags));
    return ANEKIT_OK;
}

static anekit_status allocate_arrays(ak_engine *engine, anekit_diags *diags)
{
    const ak_graph *graphs = engine->graphs;
    size_t in_layer = ak_scale_count(&graphs[AK_GRAPH_FORWARD].scaling) +
                      ak_scale_count(&graphs[AK_GRAPH_BACKWARD].scaling);
    size_t count = 1 + engine->layers * in_layer + ak_scale_count(&graphs[AK_GRAPH_HEAD].scaling);
    engine->exponent_count = count;
    engine->exponents = AK_NEW(&engine->arena, int32_t, count);
    engine->saved_exponents = AK_NEW(&engine->arena, int32_t, count);
    engine->stages = AK_NEW(&engine->arena, ak_layer_stages, engine->layers);
    engine->scratch = AK_NEW(&engine->arena, float, 2 * AK_MAX(count, engine->chunk_rows));
    engine->counted = AK_NEW(&engine->arena, size_t, engine->rows);
    engine->partial_sums =
        AK_NEW(&engine->arena, double, engine->trained_count / AK_TASK_ELEMENTS + 1);
    if (!engine->exponents || !engine->saved_exponents || !engine->stages || !engine->scratch ||
        !engine->counted || !engine->partial_sums)
        return ak_fail_memory(diags);
    AK_TRY(ak_memory_alloc((engine->rows + engine->chunk_rows + 1) * engine->width * sizeof(float),
                           "a micro-batch", (void **)&engine->stream, diags));
    engine->chunk = engine->stream + engine->rows * engine->width;
    if (engine->is_scaled)
        engine->centre = engine->chunk + engine->chunk_rows * engine->width;
    return ANEKIT_OK;
}

anekit_status ak_stages_create(ak_engine *engine, anekit_diags *diags)
{
    AK_TRY(allocate_arrays(engine, diags));
    for (int kind = 0; kind < AK_GRAPH_COUNT; kind++, engine->counts.compiles++)
        AK_TRY(anekit_device_compile(engine->options.device, engine->graphs[kind].module, NULL,
                                     &engine->graphs[kind].program, diags));
    size_t next = 1;
    for (size_t i = 0; i < engine->layers; i++) {
        ak_layer_stages *stages = &engine->stages[i];
        int64_t layer = (int64_t)i;
        AK_TRY(create_slots(engine, &stages->slots, layer, diags));
        AK_TRY(create_stage(engine, &stages->forward, AK_GRAPH_FORWARD, layer, &next, diags));
        AK_TRY(create_stage(engine, &stages->backward, AK_GRAPH_BACKWARD, layer, &next, diags));
        AK_TRY(connect_layer(engine, i, diags));
        AK_TRY(ak_saved_create(engine, i, diags));
    }
    /* The loss's sites are the first of the head's, so they use the same scales. */
    size_t same = next;
    AK_TRY(create_slots(engine, &engine->head_slots, AK_NO_LAYER, diags));
    AK_TRY(create_stage(engine, &engine->head, AK_GRAPH_HEAD, AK_NO_LAYER, &next, diags));
    return create_stage(engine, &engine->loss, AK_GRAPH_LOSS, AK_NO_LAYER, &same, diags);
}

static void destroy_slots(ak_slots *slots)
{
    for (size_t i = 0; i < slots->count; i++) {
        anekit_buffer_destroy(slots->items[i].weight);
        anekit_buffer_destroy(slots->items[i].total);
        anekit_buffer_destroy(slots->items[i].partial);
    }
}

void ak_stages_destroy(ak_engine *engine)
{
    for (size_t i = 0; engine->stages && i < engine->layers; i++) {
        anekit_request_destroy(engine->stages[i].forward.request);
        anekit_request_destroy(engine->stages[i].backward.request);
        destroy_slots(&engine->stages[i].slots);
        ak_saved_destroy(&engine->stages[i]);
    }
    anekit_request_destroy(engine->head.request);
    anekit_request_destroy(engine->loss.request);
    destroy_slots(&engine->head_slots);
}

static void mark_stale(ak_slots *slots)
{
    for (size_t i = 0; i < slots->count; i++)
        slots->items[i].is_stale |=
            slots->items[i].is_copy && slots->items[i].parameter->is_trained;
}

void ak_stages_mark_stale(ak_engine *engine)
{
    for (size_t i = 0; i < engine->layers; i++)
        mark_stale(&engine->stages[i].slots);
    mark_stale(&engine->head_slots);
}
