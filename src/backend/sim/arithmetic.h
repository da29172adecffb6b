/* What one chip computes for one op. docs/simulation.md gives the model and its evidence. */
#ifndef AK_SIM_ARITHMETIC_H
#define AK_SIM_ARITHMETIC_H

#include "backend/sim/weight_cache.h"
#include "base/pool.h"
#include "chip/chip.h"
#include "ir/op_def.h"

typedef struct ak_arithmetic ak_arithmetic;

typedef struct ak_arithmetic_options {
    ak_target target;
    ak_pool *pool; /* borrowed; may be NULL */
    /* Where constant weights are kept once packed. Borrowed; NULL packs them at each call. */
    ak_weight_cache *weights;
} ak_arithmetic_options;

/* For one thread at a time. Results depend on neither the threads nor the instruction set. */
anekit_status ak_arithmetic_create(const ak_arithmetic_options *options, ak_arithmetic **out,
                                   anekit_diags *diags);
void ak_arithmetic_destroy(ak_arithmetic *arithmetic);

/* Stands in for ak_call_eval, and fits the interpreter's `eval` hook. It refuses nothing: an op
 * that the chip lacks gets the correctly rounded value. Floats of any dtype are computed in fp16,
 * except in ops that fold while compiling. Miscompiles are recognised from call->op. */
anekit_status ak_arithmetic_eval(void *arithmetic, ak_call *call);

#endif
