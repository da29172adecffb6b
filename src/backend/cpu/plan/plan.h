/* A plan: a flat list of steps over buffers whose places are fixed at compile time. */
#ifndef AK_CPU_PLAN_PLAN_H
#define AK_CPU_PLAN_PLAN_H

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/plan/view.h"
#include "backend/cpu/plan/weights.h"
#include "base/pool.h"
#include "ir/interpreter.h"

typedef struct ak_cpu {
    ak_isa isa;
    const ak_kernels *kernels;
    ak_pool *pool;
    size_t threads;
    ak_weight_cache weights;
} ak_cpu;

/* An address that is known once a run has begun. NULL without a buffer, or for an empty one. */
typedef struct ak_ref {
    const ak_buffer *buffer;
    ptrdiff_t offset_bytes;
} ak_ref;

static inline void *ak_at(ak_ref ref)
{
    return ref.buffer && ref.buffer->data ? ref.buffer->data + ref.offset_bytes : NULL;
}

/* One run in progress. */
typedef struct ak_run {
    const ak_cpu *cpu;
    struct ak_plan *plan;
    ak_memory *const *ports;
    size_t next_step;
    anekit_diags *diags;
} ak_run;

typedef anekit_status ak_step_fn(void *data, ak_run *run);

typedef struct ak_step {
    ak_step_fn *run;
    void *data;
    const char *name;
    const ak_op *op;
} ak_step;

typedef struct ak_plan {
    ak_cpu *cpu;
    ak_module *module; /* folded */
    const ak_func *func;
    ak_arena arena;
    ak_port_memory *ports; /* as declared: folding may settle sizes that the caller has open */
    ak_step *steps;
    size_t step_count;
    ak_buffer **port_buffers;
    size_t port_buffer_count;
    ak_weight **weights;
    size_t weight_count;
    ak_prepared *owned;
    size_t owned_count;

    pthread_mutex_t lock; /* a run holds it, for what follows */
    void *memory;
    size_t memory_bytes;
    ak_arena scratch;            /* of the ops' own `eval` */
    ak_interpreter *interpreter; /* NULL unless some value has no fixed size */
} ak_plan;

anekit_status ak_plan_create(ak_cpu *cpu, const ak_func *func, ak_plan **out, anekit_diags *diags);
void ak_plan_destroy(ak_plan *plan);

/* Does items [begin, end). `thread` is below the device's thread count. */
typedef void ak_range_fn(const void *context, size_t begin, size_t end, size_t thread);

/* Shares the items among threads if that pays. `item_cost` counts simple operations on one float.
 */
void ak_run_ranges(const ak_cpu *cpu, size_t count, size_t item_cost, ak_range_fn *work,
                   const void *context);

/* The context of a step's ranges. */
typedef struct ak_task {
    const void *step;
    const ak_kernels *kernels;
} ak_task;

#endif
