/* Running the stages in turn. All memory is allocated when a binding is prepared. */
#include "backend/staged/plan.h"

#include <stdlib.h>

typedef struct owned_memory {
    ak_memory memory;
    const ak_allocator *allocator;
    struct owned_memory *next;
} owned_memory;

typedef struct bound_stage {
    ak_memory **ports;
    void *prepared; /* the inner backend's binding, if it has such */
} bound_stage;

typedef struct staged_binding {
    const ak_staged_plan *plan;
    ak_memory **wires;
    bound_stage *stages;
    owned_memory *owned;
    ak_arena arena;
} staged_binding;

static anekit_status allocate(staged_binding *binding, const ak_port_memory *kind, ak_memory **out,
                              anekit_diags *diags)
{
    owned_memory *owned = AK_NEW(&binding->arena, owned_memory, 1);
    if (!owned)
        return ak_fail_memory(diags);
    AK_TRY(
        kind->allocator->alloc(binding->plan->inner_device, &kind->layout, &owned->memory, diags));
    owned->allocator = kind->allocator;
    owned->next = binding->owned;
    binding->owned = owned;
    *out = &owned->memory;
    return ANEKIT_OK;
}

static anekit_status bind_stage(staged_binding *binding, const ak_stage *stage, bound_stage *bound,
                                anekit_diags *diags)
{
    bound->ports = AK_NEW(&binding->arena, ak_memory *, stage->link_count + 1);
    if (!bound->ports)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < stage->link_count; i++) {
        const ak_link *link = &stage->links[i];
        bound->ports[i] = binding->wires[link->wire];
        if (!link->is_direct)
            AK_TRY(allocate(binding, &link->memory, &bound->ports[i], diags));
    }
    void *prepared = NULL;
    if (stage->backend->prepare)
        AK_TRY(stage->backend->prepare(stage->executable, bound->ports, &prepared, diags));
    bound->prepared = prepared;
    return ANEKIT_OK;
}

static anekit_status bind_all(staged_binding *binding, ak_memory *const *ports, anekit_diags *diags)
{
    const ak_staged_plan *plan = binding->plan;
    binding->wires = AK_NEW(&binding->arena, ak_memory *, plan->partition.wire_count + 1);
    binding->stages = AK_NEW(&binding->arena, bound_stage, plan->stage_count);
    if (!binding->wires || !binding->stages)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < plan->partition.wire_count; i++) {
        if (i < plan->port_count)
            binding->wires[i] = ports[i];
        else
            AK_TRY(allocate(binding, &plan->homes[i], &binding->wires[i], diags));
    }
    for (size_t i = 0; i < plan->stage_count; i++)
        AK_TRY(bind_stage(binding, &plan->stages[i], &binding->stages[i], diags));
    return ANEKIT_OK;
}

anekit_status ak_staged_prepare(void *executable, ak_memory *const *ports, void **out,
                                anekit_diags *diags)
{
    staged_binding *binding = malloc(sizeof *binding);
    if (!binding)
        return ak_fail_memory(diags);
    *binding = (staged_binding){executable};
    anekit_status status = bind_all(binding, ports, diags);
    if (status == ANEKIT_OK)
        *out = binding;
    else
        ak_staged_release(binding);
    return status;
}

void ak_staged_release(void *context)
{
    staged_binding *binding = context;
    const ak_staged_plan *plan = binding->plan;
    for (size_t i = 0; binding->stages && i < plan->stage_count; i++)
        if (binding->stages[i].prepared)
            plan->stages[i].backend->release(binding->stages[i].prepared);
    for (owned_memory *owned = binding->owned; owned; owned = owned->next)
        owned->allocator->dealloc(plan->inner_device, &owned->memory);
    ak_arena_free(&binding->arena);
    free(binding);
}

/* A memory while the host uses it. */
typedef struct access {
    const ak_allocator *allocator;
    ak_memory *memory;
    bool writes;
} access;

static anekit_status lock(const staged_binding *binding, access use, anekit_diags *diags)
{
    if (!use.allocator->lock)
        return ANEKIT_OK;
    return use.allocator->lock(binding->plan->inner_device, use.memory, use.writes, diags);
}

static void unlock(const staged_binding *binding, access use)
{
    if (use.allocator->unlock)
        use.allocator->unlock(binding->plan->inner_device, use.memory, use.writes);
}

static access wire_access(const staged_binding *binding, const ak_link *link, bool writes)
{
    return (access){binding->plan->homes[link->wire].allocator, binding->wires[link->wire], writes};
}

static anekit_status copy_locked(const ak_link *link, access wire, access port, anekit_diags *diags)
{
    anekit_array whole = ak_memory_array(wire.memory), own = ak_memory_array(port.memory);
    ak_layout view;
    /* A wire that is split is dense. */
    if (link->part) {
        int axis = link->mapping->axis;
        anekit_dtype dtype = whole.type.dtype;
        whole.type = link->mapping->view;
        whole.type.dtype = dtype;
        view = ak_layout_dense(&whole.type);
        whole.type.dims[axis] = link->part->type.dims[axis];
        whole.data = (char *)whole.data + link->part->offset * view.strides_bytes[axis];
        whole.strides_bytes = view.strides_bytes;
    }
    return wire.writes ? ak_array_copy_reshaped(&whole, &own, diags)
                       : ak_array_copy_reshaped(&own, &whole, diags);
}

static anekit_status copy_link(const staged_binding *binding, const ak_link *link, ak_memory *own,
                               bool to_wire, anekit_diags *diags)
{
    access wire = wire_access(binding, link, to_wire),
           port = {link->memory.allocator, own, !to_wire};
    AK_TRY(lock(binding, wire, diags));
    anekit_status status = lock(binding, port, diags);
    if (status == ANEKIT_OK) {
        status = copy_locked(link, wire, port, diags);
        unlock(binding, port);
    }
    unlock(binding, wire);
    return status;
}

static anekit_status dispatch(const ak_stage *stage, const bound_stage *bound, anekit_diags *diags)
{
    return bound->prepared ? stage->backend->evaluate(bound->prepared, diags)
                           : stage->backend->run(stage->executable, bound->ports, diags);
}

/* The CPU works in the engine's own memory where the layouts agree. */
static anekit_status dispatch_on_host(const staged_binding *binding, const ak_stage *stage,
                                      const bound_stage *bound, anekit_diags *diags)
{
    anekit_status status = ANEKIT_OK;
    const ak_link *link = stage->links;
    for (; link < stage->links + stage->link_count; link++) {
        if (link->is_direct)
            status = lock(binding, wire_access(binding, link, link->writes), diags);
        if (status != ANEKIT_OK)
            break;
    }
    if (status == ANEKIT_OK)
        status = dispatch(stage, bound, diags);
    while (link > stage->links) {
        link--;
        if (link->is_direct)
            unlock(binding, wire_access(binding, link, link->writes));
    }
    return status;
}

static anekit_status run_stage(const staged_binding *binding, const ak_stage *stage,
                               const bound_stage *bound, anekit_diags *diags)
{
    for (size_t i = 0; i < stage->link_count; i++)
        if (!stage->links[i].is_direct && stage->links[i].reads)
            AK_TRY(copy_link(binding, &stage->links[i], bound->ports[i], false, diags));
    AK_TRY(stage->is_on_engine ? dispatch(stage, bound, diags)
                               : dispatch_on_host(binding, stage, bound, diags));
    for (size_t i = 0; i < stage->link_count; i++)
        if (!stage->links[i].is_direct && stage->links[i].writes)
            AK_TRY(copy_link(binding, &stage->links[i], bound->ports[i], true, diags));
    return ANEKIT_OK;
}

anekit_status ak_staged_evaluate(void *context, anekit_diags *diags)
{
    const staged_binding *binding = context;
    const ak_staged_plan *plan = binding->plan;
    if (plan->passes_through)
        return dispatch(plan->stages, binding->stages, diags);
    for (size_t i = 0; i < plan->stage_count; i++)
        AK_TRY(run_stage(binding, &plan->stages[i], &binding->stages[i], diags));
    return ANEKIT_OK;
}

bool ak_staged_can_submit(void *context)
{
    const staged_binding *binding = context;
    if (!binding->plan->passes_through)
        return false;
    const ak_backend *inner = binding->plan->stages->backend;
    return inner->submit && (!inner->can_submit || inner->can_submit(binding->stages->prepared));
}

void ak_staged_submit(void *context, ak_done_fn *done, void *done_context)
{
    const staged_binding *binding = context;
    binding->plan->stages->backend->submit(binding->stages->prepared, done, done_context);
}

anekit_status ak_staged_run(void *executable, ak_memory *const *ports, anekit_diags *diags)
{
    void *binding = NULL;
    AK_TRY(ak_staged_prepare(executable, ports, &binding, diags));
    anekit_status status = ak_staged_evaluate(binding, diags);
    ak_staged_release(binding);
    return status;
}
