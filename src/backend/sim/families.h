/* The families of ops behind ak_arithmetic_eval. Each gets a call whose results are not empty and
 * whose floats, settings aside, are all fp16. */
#ifndef AK_SIM_FAMILIES_H
#define AK_SIM_FAMILIES_H

#include "backend/sim/arithmetic.h"
#include "backend/sim/kernels.h"
#include "base/map.h"
#include "chip/patterns.h"
#include "chip/rules.h"
#include "ops/walk.h"

/* Fewer elements than this are not worth another thread. */
#define AK_SIM_TASK_ELEMENTS 16384

struct ak_arithmetic {
    ak_target target;
    ak_pool *pool;
    const ak_sim_kernels *kernels;
    ak_weight_cache *weights;
    ak_map held_by_key; /* the entries of `weights` that this holds a reference to */
    ak_packed_weight **held;
    size_t held_count;
    ak_map tables; /* of unary functions */
    ak_arena arena;
};

typedef anekit_status ak_sim_op(ak_arithmetic *arithmetic, ak_call *call);

ak_sim_op ak_sim_matmul, ak_sim_attention, ak_sim_conv;
ak_sim_op ak_sim_unary, ak_sim_binary, ak_sim_select;
ak_sim_op ak_sim_softmax, ak_sim_reduce, ak_sim_norm;
ak_sim_op ak_sim_move;
/* Any op, of any dtypes: the reference, between the chip's ways to read and to write a value. */
ak_sim_op ak_sim_rounded;

/* In place. An infinite score takes all the weight, and no NaN comes out. */
void ak_sim_softmax_row(double *row, size_t length);

/* Walks `shape` through `view` into dense fp16 memory, in tiles where that transposes. */
void ak_sim_copy_view(ak_tensor *to, const ak_tensor *from, const ak_view *view,
                      const anekit_type *shape);

static inline bool ak_sim_has(const ak_arithmetic *arithmetic, ak_rule_id rule)
{
    return ak_rule_applies(rule, arithmetic->target);
}

static inline bool ak_call_is(const ak_call *call, const char *name)
{
    return ak_streq(call->def->name, name);
}

static inline size_t ak_sim_parts(size_t count, size_t part)
{
    return (count + part - 1) / part;
}

#endif
