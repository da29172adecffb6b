/* The end of a compile. */
#ifndef AK_CPU_PLAN_FINISH_H
#define AK_CPU_PLAN_FINISH_H

#include "backend/cpu/plan/compiler.h"

/* Assembles the fusions, finds each buffer's lifetime and place, and gives the plan its steps. */
void ak_finish_plan(ak_compiler *c);

#endif
