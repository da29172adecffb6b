/* Which piece each op of a function's body belongs to. Only partitioning uses it. */
#ifndef AK_PASSES_SCHEDULE_H
#define AK_PASSES_SCHEDULE_H

#include "chip/rules.h"
#include "ir/ir.h"

typedef enum ak_side {
    AK_SIDE_CONSTANT, /* copied into each piece that reads it */
    AK_SIDE_EITHER,   /* it only moves or converts elements, so it joins a neighbour */
    AK_SIDE_ENGINE,
    AK_SIDE_CPU,
} ak_side;

typedef struct ak_seat {
    ak_side side;
    ak_rule_id rule;
    const char *reason; /* why it is on the CPU; of a constant, why its readers are */
    size_t piece;
    double flops;
    bool joins_previous; /* it shares a piece with the op before it in `order` */
    bool is_anchored;    /* it is, or follows from, an op with a side of its own */
} ak_seat;

typedef struct ak_schedule {
    const ak_func *func;
    const ak_op **order; /* the body's ops, each after those that it depends on */
    size_t op_count;
    ak_seat *seats;      /* by op id */
    uint32_t unportable; /* the dtypes that an engine's piece cannot take in */
    bool needs_cpu_piece;

    /* Pieces alternate between the two sides. */
    size_t piece_count;
    bool starts_on_engine;

    size_t *bounds, *write_bounds; /* scratch, by value id */
} ak_schedule;

/* Gives each op the side that its kind suggests. The arena owns the schedule. */
anekit_status ak_schedule_init(ak_schedule *schedule, const ak_func *func, uint32_t unportable,
                               ak_arena *arena, anekit_diags *diags);

/* `reason` must outlive the schedule. False if the op had been sent there before. */
bool ak_schedule_to_cpu(ak_schedule *schedule, const ak_op *op, ak_rule_id rule,
                        const char *reason);

/* Assigns the ops to as few pieces as their sides allow. */
void ak_schedule_solve(ak_schedule *schedule);

static inline bool ak_schedule_is_engine(const ak_schedule *schedule, size_t piece)
{
    return (piece % 2 == 0) == schedule->starts_on_engine;
}

/* The seat of the op of the body that makes a value; NULL for inputs, literals and nested values.
 */
static inline ak_seat *ak_schedule_maker(const ak_schedule *schedule, const ak_value *value)
{
    return value->op && value->block == schedule->func->body ? &schedule->seats[value->op->id]
                                                             : NULL;
}

#endif
