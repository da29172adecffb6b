/* Places buffers in one block of memory, so that those whose lifetimes are apart share it. */
#ifndef AK_CPU_PLAN_MEMORY_H
#define AK_CPU_PLAN_MEMORY_H

#include "backend/cpu/plan/plan.h"

/* Allocates the plan's memory and sets the data of each used, planned buffer of the list that is
 * not an alias. It takes linear time. */
anekit_status ak_place_buffers(ak_plan *plan, ak_buffer *buffers, ak_arena *scratch,
                               anekit_diags *diags);

#endif
