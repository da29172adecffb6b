/* A staged executable: its pieces, and how their ports meet. */
#ifndef AK_STAGED_PLAN_H
#define AK_STAGED_PLAN_H

#include "backend/backend.h"
#include "passes/partition.h"

/* How one port of a compiled piece meets a wire. */
typedef struct ak_link {
    size_t wire;
    ak_port_memory memory;
    bool reads, writes;
    bool is_state;
    /* Where it holds only part of the wire, these say which; else both are NULL. */
    const ak_port_mapping *mapping;
    const ak_port_piece *part;
    bool is_direct; /* it uses the wire's own memory; else it has its own, and is copied */
} ak_link;

typedef struct ak_stage {
    const ak_backend *backend;
    void *executable;
    bool is_on_engine;
    ak_link *links; /* one per port */
    size_t link_count;
} ak_stage;

typedef struct ak_staged_plan {
    void *inner_device; /* for the allocators */
    ak_partition partition;
    ak_stage *stages;
    size_t stage_count;
    ak_port_memory *homes; /* how each wire is stored */
    size_t port_count;     /* the first wires, whose memory is the caller's */
    bool passes_through;   /* one stage, and nothing to copy */
} ak_staged_plan;

/* Once the stages are compiled: links their ports, and chooses the homes. */
anekit_status ak_staged_link(ak_staged_plan *plan, anekit_diags *diags);

/* As in ak_backend. */
anekit_status ak_staged_prepare(void *executable, ak_memory *const *ports, void **out,
                                anekit_diags *diags);
void ak_staged_release(void *context);
anekit_status ak_staged_evaluate(void *context, anekit_diags *diags);
bool ak_staged_can_submit(void *context);
void ak_staged_submit(void *context, ak_done_fn *done, void *done_context);
anekit_status ak_staged_run(void *executable, ak_memory *const *ports, anekit_diags *diags);

#endif
