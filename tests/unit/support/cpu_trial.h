/* One program on the cpu backend, beside the reference interpreter. Any failure fails the test. */
#ifndef AK_TESTS_CPU_TRIAL_H
#define AK_TESTS_CPU_TRIAL_H

#include "backend/cpu/cpu.h"
#include "backend/cpu/isa.h"
#include "support/mil_text.h"

#define TRIAL_MOST_PORTS 16

typedef struct cpu_trial {
    const ak_func *func;
    void *executable;
    ak_memory memories[TRIAL_MOST_PORTS];
    ak_memory *ports[TRIAL_MOST_PORTS];
    size_t input_count, port_count;
} cpu_trial;

/* AK_ISA_COUNT stands for the best instruction set. Close it with ak_cpu_backend.close. */
void *open_cpu(ak_isa isa, size_t threads);

/* Calls `check` with a device for each instruction set here, at 1 and at 3 threads. `round` counts
 * the calls. */
void on_every_cpu(void (*check)(void *device, uint64_t round));

/* Compiles the module, whose reference it takes over. */
void trial_begin(cpu_trial *trial, void *device, ak_module *module);
/* The same for a builder, which it destroys, with `result` as the last output. */
void trial_build(cpu_trial *trial, void *device, anekit_builder *b, anekit_value *result);
void trial_end(cpu_trial *trial);

anekit_value *trial_input(anekit_builder *b, const char *name, anekit_type type);
ak_tensor trial_port(const cpu_trial *trial, size_t index);
/* Floats in [-1, 1), and integers and bools of 0 or 1. States are filled too. */
void trial_fill(cpu_trial *trial, uint64_t seed);

/* Runs both on the same inputs. An element of an output or state may be off by `tolerance` times
 * the sum of 1 and its size; NaNs and infinities must match. `label` is for the message. */
void trial_compare(cpu_trial *trial, double tolerance, const char *label);

/* The names of the steps, with spaces between them. */
void assert_steps(const cpu_trial *trial, const char *expected);

#endif
