/* Until an update's first backward pass reaches a layer, the memory of that layer's gradients is
 * idle. On a CPU it holds meanwhile what the next layer saves for its own backward pass, which runs
 * earlier. That layer's own buffers then stay untouched, and so take no memory, unless
 * micro-batches accumulate. */
#include "runtime/runtime.h"
#include "train/engine/private.h"

/* Room for a value within one gradient, since the padding between them must stay zero. `used_bytes`
 * goes by slot. */
static void *find_room(ak_engine *engine, const ak_slots *slots, size_t *used_bytes, size_t bytes)
{
    for (size_t i = 0; i < slots->count; i++) {
        const ak_slot *slot = &slots->items[i];
        if (!slot->total || used_bytes[i] + bytes > slot->port->count * sizeof(float))
            continue;
        char *room = (char *)(engine->gradients + slot->parameter->offset + slot->port->first);
        room += used_bytes[i];
        used_bytes[i] += ak_align_up(bytes, AK_MEMORY_ALIGNMENT);
        return room;
    }
    return NULL;
}

anekit_status ak_saved_create(ak_engine *engine, size_t layer, anekit_diags *diags)
{
    if (engine->chip)
        return ANEKIT_OK;
    ak_layer_stages *stages = &engine->stages[layer];
    const ak_graph *forward = stages->forward.graph;
    const anekit_function_info *info = &forward->module->funcs[0]->info;
    size_t *used_bytes = AK_NEW(&engine->arena, size_t, stages->slots.count);
    stages->saved = AK_NEW(&engine->arena, ak_saved, info->output_count);
    if (!used_bytes || !stages->saved)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < info->output_count; i++) {
        const anekit_port *port = info->outputs[i];
        if (ak_streq(port->name, AK_PORT_Y))
            continue;
        anekit_buffer *own = anekit_request_buffer(stages->forward.request, port->name, diags);
        if (!own)
            return ANEKIT_ERROR_MEMORY;
        ak_saved *saved = &stages->saved[stages->saved_count++];
        *saved = (ak_saved){port->name, ak_buffer_retain(own)};
        void *room = layer == 0 ? NULL
                                : find_room(engine, &engine->stages[layer - 1].slots, used_bytes,
                                            anekit_type_bytes(&port->type));
        if (room)
            AK_TRY(ak_buffer_borrow(forward->program, port->name, room, &saved->lent, diags));
    }
    return ANEKIT_OK;
}

void ak_saved_destroy(ak_layer_stages *stages)
{
    for (size_t i = 0; i < stages->saved_count; i++) {
        anekit_buffer_destroy(stages->saved[i].own);
        anekit_buffer_destroy(stages->saved[i].lent);
    }
}

anekit_status ak_saved_place(ak_engine *engine, bool trains, anekit_diags *diags)
{
    for (size_t layer = 0; layer < engine->layers; layer++) {
        const ak_layer_stages *stages = &engine->stages[layer];
        for (size_t i = 0; i < stages->saved_count; i++) {
            /* Without a backward pass nothing reads them, so all layers can share the first's. */
            const ak_saved *saved = &engine->stages[trains ? layer : 0].saved[i];
            anekit_buffer *buffer =
                saved->lent && !engine->has_gradients ? saved->lent : saved->own;
            AK_TRY(anekit_request_bind(stages->forward.request, saved->port, buffer, diags));
            AK_TRY(anekit_request_bind(stages->backward.request, saved->port, buffer, diags));
        }
    }
    return ANEKIT_OK;
}
