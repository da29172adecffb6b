/* What the lowering of an op works with.
 *
 * The compiler keeps its first error. After one, these functions return harmless stand-ins and emit
 * nothing, so lowering code checks only pointers.
 *
 * To emit a step, first get every view that it needs, since that may emit steps too. Then turn the
 * views into addresses with ak_reads and ak_writes, and call AK_EMIT. */
#ifndef AK_CPU_PLAN_COMPILER_H
#define AK_CPU_PLAN_COMPILER_H

#include "backend/cpu/plan/plan.h"

/* Where fp32 standing for fp16 would show. */
typedef enum ak_rounding {
    AK_ROUND_NEVER = 0,
    AK_ROUND_CASTS,      /* an output sees the value, through casts and moves alone */
    AK_ROUND_EVERYTHING, /* a step function sees it, through elementwise ops */
} ak_rounding;

/* What a value's readers would like, through any elementwise ops between. */
typedef enum ak_layout_wish {
    AK_WANTS_NOTHING = 0,
    AK_WANTS_ROW_MAJOR, /* it only becomes an output */
    AK_WANTS_ANY_LAYOUT,
} ak_layout_wish;

typedef struct ak_value_info {
    ak_cpu_view *view;
    ak_cpu_view *converted; /* the latest copy in another type or layout */
    uint32_t last_op;
    ak_rounding rounding;
    ak_layout_wish layout;
    bool is_inner;                 /* to a pattern, whose last op does the work */
    const ak_value *next_in_state; /* the state that it is written to before any other access */
    const ak_value *next_viewer;
} ak_value_info;

typedef struct ak_step_info {
    ak_step step;
    ak_buffer **buffers;
    size_t buffer_count;
    struct ak_fusion *fusion; /* the elementwise work that it does, or could do, last */
    size_t loop_start;        /* of the jump that ends a loop: one more than its first step */
} ak_step_info;

typedef struct ak_compiler {
    ak_plan *plan;
    ak_cpu *cpu;
    anekit_status status;
    anekit_diags *diags;
    ak_arena arena, call_arena; /* for the whole compile, and for one op */

    const ak_block *block;
    const ak_op *op;
    ak_value_info *values; /* by id */
    ak_buffer *buffers;
    ak_buffer stand_in;
    ak_step_info *steps;
    size_t step_count;
    ak_step_info next_step;
    size_t barrier; /* work may not move into the steps before this one */
} ak_compiler;

static inline bool ak_compiler_ok(const ak_compiler *c)
{
    return c->status == ANEKIT_OK;
}

/* Records a status that has been reported to c->diags. True if all is still well. */
bool ak_compiler_note(ak_compiler *c, anekit_status status);
/* Records a lack of memory unless `succeeded`. */
bool ak_compiler_check(ak_compiler *c, bool succeeded);
/* Zeroed memory that lasts as long as the plan, or NULL. */
void *ak_plan_alloc(ak_compiler *c, size_t count, size_t size_bytes);

/* Fills in c->values, but for the views. */
void ak_analyze(ak_compiler *c);

/* Whether a value has a view. Lists, strings and sizes that depend on data stay in an interpreter.
 */
bool ak_is_planned(const ak_value *value);
/* The type in which a computed value is kept: fp32 for every narrower float. */
anekit_type ak_working_type(const anekit_type *type);

ak_cpu_view ak_new_view(ak_compiler *c, const anekit_type *type, const ak_order *order);
/* `count` floats, and that many for each thread. */
ak_cpu_view ak_new_floats(ak_compiler *c, size_t count);
ak_cpu_view ak_new_thread_floats(ak_compiler *c, size_t count);
/* A dense constant whose data lasts as long as the plan. */
ak_cpu_view ak_constant_view(ak_compiler *c, const anekit_type *type, void *data);
ak_cpu_view ak_scalar_view(ak_compiler *c, anekit_dtype dtype, double value);
ak_cpu_view ak_port_view(ak_compiler *c, size_t port, const anekit_type *type);

ak_cpu_view ak_view_get(ak_compiler *c, const ak_value *value);
/* Of the first value of one of the current op's parameters. */
ak_cpu_view ak_argument(ak_compiler *c, int param);
void ak_bind(ak_compiler *c, const ak_value *value, const ak_cpu_view *view);
/* Binds the current op's first result. Returns true, as a lowering that has succeeded does. */
bool ak_yield(ak_compiler *c, const ak_cpu_view *view);

/* A zeroed view stands for an omitted argument, and reads as NULL. */
ak_ref ak_reads(ak_compiler *c, const ak_cpu_view *view);
ak_ref ak_writes(ak_compiler *c, const ak_cpu_view *view);
ak_ref ak_updates(ak_compiler *c, const ak_cpu_view *view);
/* An address in a buffer that a step's fusion uses. A constant's data is computed if need be. */
ak_ref ak_view_ref(ak_compiler *c, const ak_cpu_view *view);

/* Appends a step. Returns the plan's copy of `data`, or NULL. */
void *ak_emit(ak_compiler *c, const char *name, ak_step_fn *run, const void *data,
              size_t size_bytes);
#define AK_EMIT(c, name, run, data) ak_emit((c), (name), (run), &(data), sizeof(data))

/* The object that a recipe makes, which the plan keeps. NULL on failure. */
void *ak_prepare(ak_compiler *c, const ak_recipe *recipe);

/* Hands an object to the plan, or destroys it. NULL counts as a lack of memory. */
bool ak_plan_own(ak_compiler *c, void *object, void (*destroy)(void *object));

/* Whether the current op may overwrite a view, since nothing after it needs the buffer. */
bool ak_may_overwrite(const ak_compiler *c, const ak_cpu_view *view);

#endif
