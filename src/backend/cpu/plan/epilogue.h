/* The elementwise work at the end of a product or convolution. */
#ifndef AK_CPU_PLAN_EPILOGUE_H
#define AK_CPU_PLAN_EPILOGUE_H

#include "backend/cpu/dense/epilogue.h"
#include "backend/cpu/plan/plan.h"

/* The dense kernels do the common beginnings themselves; a program does the rest on each block. */
typedef struct ak_tail {
    ak_epilogue native; /* without its addresses */
    ak_ref bias, residual;
    size_t bias_length; /* of a bias that may still be added along the fastest axis, else 0 */
    ak_program program;
    const ak_kernels *kernels;
} ak_tail;

/* The epilogue of one run. */
ak_epilogue ak_tail_epilogue(ak_tail *tail);

#endif
