/* The cost model. docs/estimate.md explains it, and scripts/fit_cost_model.py fits its constants.
 */
#ifndef AK_CHIP_COST_H
#define AK_CHIP_COST_H

#include "chip/chip.h"
#include "ir/ir.h"

#include <anekit/estimate.h>

/* The function has fixed inputs and folded constants. Everything goes into the arena. */
anekit_status ak_cost_estimate(const ak_func *func, const ak_chip *chip, ak_arena *arena,
                               anekit_estimate *out, anekit_diags *diags);

/* Adds up the work of each op, which depends on no fitted constant, and leaves the times at 0. */
anekit_status ak_cost_count_work(const ak_func *func, const ak_chip *chip, ak_arena *arena,
                                 anekit_estimate *out, anekit_diags *diags);

#endif
