/* Where each wire lives, and which ports can use it there. */
#include "backend/staged/plan.h"
#include "base/map.h"

/* Lowered ports are found by name, and an output may be named as an input is. */
static anekit_status link_mapping(ak_map names[2], const ak_piece *piece,
                                  const ak_port_mapping *mapping, anekit_diags *diags)
{
    bool writes = mapping->role == AK_PORT_OUTPUT || mapping->role == AK_PORT_STATE_AFTER;
    size_t index = mapping->index + (mapping->role == AK_PORT_OUTPUT ? piece->input_count : 0);
    for (size_t i = 0; i < mapping->piece_count; i++) {
        ak_link *link = ak_map_get_name(&names[writes], mapping->pieces[i].name);
        if (!link)
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "internal", NULL,
                           "the lowered program lacks the port '%s'", mapping->pieces[i].name);
        link->wire = piece->wires[index];
        link->is_state =
            mapping->role == AK_PORT_STATE_BEFORE || mapping->role == AK_PORT_STATE_AFTER;
        bool is_whole = ak_shape_equal(&mapping->pieces[i].type, &mapping->view);
        link->mapping = is_whole ? NULL : mapping;
        link->part = link->mapping ? &mapping->pieces[i] : NULL;
    }
    return ANEKIT_OK;
}

static anekit_status link_stage(ak_stage *stage, const ak_piece *piece, ak_arena *arena,
                                anekit_diags *diags)
{
    const ak_func *func = piece->module->funcs[0];
    stage->link_count = func->info.input_count + func->info.output_count;
    stage->links = AK_NEW(arena, ak_link, stage->link_count + 1);
    if (!stage->links)
        return ak_fail_memory(diags);
    ak_map names[2] = {0};
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; i < stage->link_count && status == ANEKIT_OK; i++) {
        ak_link *link = &stage->links[i];
        const ak_value *port = ak_port_value(func, i);
        stage->backend->port(stage->executable, i, &link->memory);
        link->reads = i < func->info.input_count;
        link->is_state = port->tensor.kind == AK_KIND_STATE;
        link->writes = !link->reads || link->is_state;
        if (piece->map.count == 0)
            link->wire = piece->wires[i];
        else if (!ak_map_put_name(&names[!link->reads], port->name, link))
            status = ak_fail_memory(diags);
    }
    for (size_t i = 0; i < piece->map.count && status == ANEKIT_OK; i++)
        status = link_mapping(names, piece, &piece->map.ports[i], diags);
    ak_map_free(&names[0]);
    ak_map_free(&names[1]);
    return status;
}

typedef struct wire_use {
    const ak_link *first; /* the first on the engine */
    bool is_split, has_other_dtype;
} wire_use;

static void note_use(wire_use *use, const ak_link *link, bool is_on_engine)
{
    use->is_split |= link->part != NULL;
    if (!use->first && is_on_engine)
        use->first = link;
}

/* A wire lives where the engine wants it, unless that would round what another port needs whole. */
static ak_port_memory choose_home(const wire_use *use, const anekit_type *type)
{
    bool is_made_there = use->first && use->first->writes && !use->first->is_state;
    if (use->first && !use->is_split && (is_made_there || !use->has_other_dtype))
        return use->first->memory;
    return (ak_port_memory){ak_layout_dense(type), &ak_host_allocator};
}

static bool can_share(const ak_link *link, const ak_port_memory *home, bool is_on_engine)
{
    /* A state's next value may not overlap the present one. The CPU can work in any memory. */
    bool is_next_state = link->is_state && !link->reads;
    return !link->part && !is_next_state && ak_layout_equal(&link->memory.layout, &home->layout) &&
           (link->memory.allocator == home->allocator || !is_on_engine);
}

anekit_status ak_staged_link(ak_staged_plan *plan, anekit_diags *diags)
{
    ak_partition *partition = &plan->partition;
    wire_use *uses = AK_NEW(&partition->arena, wire_use, partition->wire_count + 1);
    plan->homes = AK_NEW(&partition->arena, ak_port_memory, partition->wire_count + 1);
    if (!uses || !plan->homes)
        return ak_fail_memory(diags);
    ak_stage *end = plan->stages + plan->stage_count;
    for (ak_stage *stage = plan->stages; stage < end; stage++) {
        AK_TRY(
            link_stage(stage, &partition->pieces[stage - plan->stages], &partition->arena, diags));
        for (const ak_link *link = stage->links; link < stage->links + stage->link_count; link++)
            note_use(&uses[link->wire], link, stage->is_on_engine);
    }
    for (const ak_stage *stage = plan->stages; stage < end; stage++) {
        for (const ak_link *link = stage->links; link < stage->links + stage->link_count; link++) {
            wire_use *use = &uses[link->wire];
            use->has_other_dtype |= use->first && use->first->memory.layout.type.dtype !=
                                                      link->memory.layout.type.dtype;
        }
    }
    for (size_t i = 0; i < partition->wire_count; i++)
        plan->homes[i] = choose_home(&uses[i], &partition->wires[i]);
    plan->passes_through = plan->stage_count == 1;
    for (const ak_stage *stage = plan->stages; stage < end; stage++) {
        for (ak_link *link = stage->links; link < stage->links + stage->link_count; link++) {
            link->is_direct = can_share(link, &plan->homes[link->wire], stage->is_on_engine);
            plan->passes_through &= link->is_direct;
        }
    }
    return ANEKIT_OK;
}
