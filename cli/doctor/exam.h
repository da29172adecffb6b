/* One check, as it runs in its child process. It tells the parent of each step before taking it, so
 * the last one names a crash or a hang. */
#ifndef ANEKIT_CLI_DOCTOR_EXAM_H
#define ANEKIT_CLI_DOCTOR_EXAM_H

#include "../child.h"
#include "../model.h"

#ifdef AK_ANE_DOUBLE
#define EXAM_IS_DOUBLE true
#else
#define EXAM_IS_DOUBLE false
#endif

typedef struct exam {
    cli_context *cli;
    const char *variant; /* from the table of checks */
    const char *route;   /* NULL: the default */
    unsigned round;      /* from 0, of a check that takes several processes */
    uint64_t nonce;      /* the same in each round, and new in each run */
    unsigned step_seconds;

    anekit_device *engine, *sim; /* after exam_open */
    const anekit_chip *chip;
    size_t error_count; /* faults that came with an error from the library */

    /* The outcome, unless there has been a fault. */
    const char *summary;
    bool is_skipped;
    json_t *facts;
} exam;

/* exam.c */
void exam_run(exam *e, void (*check)(exam *e));
void exam_step(exam *e, const char *format, ...) CLI_PRINTF(2, 3);
/* A remark on the current step. */
void exam_note(exam *e, const char *format, ...) CLI_PRINTF(2, 3);
/* The current step failed, but will be tried again or explained. */
void exam_stumble(void);
/* Fails the check at the current step, with the pending diagnostics. Returns false. */
bool exam_fault(exam *e, const char *format, ...) CLI_PRINTF(2, 3);
/* Whether a library call succeeded; if not, that is a fault. */
bool exam_ok(exam *e, anekit_status status);
/* Skips the check. The pending diagnostics follow the reason. */
void exam_skip(exam *e, const char *reason);
#define exam_summary(e, ...) ((e)->summary = cli_format((e)->cli, __VA_ARGS__))
/* Calls `visit` for each item, and releases what each call took. It gives up after a few errors,
 * since each failed compile costs a pause. */
void exam_each(exam *e, const void *items, size_t count, size_t item_bytes,
               void (*visit)(exam *e, const void *item));
#define EXAM_EACH(e, items, visit) exam_each(e, items, CLI_COUNT(items), sizeof *(items), visit)

/* programs.c. What these make is released with the command, and NULL or false follows a fault. */
typedef struct exam_values {
    float *data;
    size_t count;
} exam_values;

anekit_device *exam_device(exam *e, const char *name);
/* Opens `ane`, and the simulation of its chip. */
bool exam_open(exam *e);
exam_values exam_zeros(exam *e, size_t count);
exam_values exam_normal(exam *e, size_t count, double deviation, uint64_t seed);
anekit_value *exam_constant(exam *e, anekit_builder *b, anekit_type type, exam_values values);
anekit_value *exam_matmul(anekit_builder *b, anekit_value *x, anekit_value *y, bool transposes_y);
anekit_value *exam_conv(anekit_builder *b, anekit_value *x, anekit_value *weight, int64_t padding);
/* An op with the settings that it needs here; reductions and softmax take the last of two axes. */
anekit_value *exam_unary(anekit_builder *b, const char *op, anekit_value *x);
/* Destroys the builder. */
anekit_module *exam_finish(exam *e, anekit_builder *b);

/* These take the program as written. The first makes no fault of a failure. */
anekit_status exam_try_compile(exam *e, anekit_device *device, const anekit_module *module,
                               bool checks, anekit_program **out);
anekit_program *exam_compile(exam *e, anekit_device *device, const anekit_module *module);
anekit_request *exam_request(exam *e, anekit_program *program);
bool exam_write(exam *e, anekit_request *request, const char *port, exam_values values);
exam_values exam_read(exam *e, anekit_request *request, const char *port);
/* Runs a program of one output, with its inputs in order. The program may be NULL. */
exam_values exam_evaluate(exam *e, anekit_program *program, const exam_values *inputs);

typedef struct exam_difference {
    size_t count, first; /* of the elements whose bits differ */
    double error;        /* relative norm; infinite if the two are not finite in the same way */
} exam_difference;

exam_difference exam_compare(exam_values found, exam_values wanted);
/* A fault unless the error is within the tolerance; 0 asks for equal bits. */
bool exam_agree(exam *e, exam_values found, exam_values wanted, const char *source,
                double tolerance);

/* machine.c */
void exam_machine(exam *e);
void exam_route(exam *e);
void exam_strides(exam *e);

/* runtime.c */
void exam_default_route(exam *e);
void exam_port_order(exam *e);
void exam_chaining(exam *e);
void exam_queue(exam *e);
void exam_cache(exam *e);
void exam_metal(exam *e);
void exam_events(exam *e);

/* vectors.c */
void exam_vectors(exam *e);
void exam_sim_vectors(exam *e);

/* workloads.c */
void exam_fingerprints(exam *e);
void exam_sim_fingerprint(exam *e);
void exam_cpu(exam *e);

/* rules.c */
void exam_rules(exam *e);
void exam_refusals(exam *e);

#endif
