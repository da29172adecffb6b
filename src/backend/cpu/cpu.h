/* The `cpu` device. docs/cpu.md describes how it works. */
#ifndef AK_CPU_CPU_H
#define AK_CPU_CPU_H

#include "backend/backend.h"

extern const ak_backend ak_cpu_backend;

typedef struct ak_cpu_step_info {
    const char *name; /* the kind of work, such as "matmul" or "elementwise" */
    const ak_op *op;  /* the first op that it does work for; NULL where it only fills an output */
} ak_cpu_step_info;

size_t ak_cpu_step_count(const void *executable);
ak_cpu_step_info ak_cpu_step(const void *executable, size_t index);

/* The arithmetic that an op's steps do, where its descriptor counts that; else 0. */
anekit_status ak_cpu_op_flops(const ak_op *op, double *flops, anekit_diags *diags);

/* As the backend's `run`. It also adds each step's time to `seconds`, one entry per step. */
anekit_status ak_cpu_run_timed(void *executable, ak_memory *const *ports, double *seconds,
                               anekit_diags *diags);

/* The working memory of an executable, and the prepared weights of all those of a device. */
size_t ak_cpu_working_bytes(const void *executable);
size_t ak_cpu_weight_bytes(void *device);

#endif
