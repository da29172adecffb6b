/* What the files behind anekit_device_diff share. */
#ifndef AK_RUNTIME_DIFF_H
#define AK_RUNTIME_DIFF_H

#include "chip/chip.h"
#include "ir/ir.h"

#include <anekit/diff.h>

/* A function, compiled twice for one set of shapes. Returning every value keeps a compiler from
 * fusing ops, so the outputs are judged on the program as it is. */
typedef struct ak_diff_subject {
    ak_module *module;
    const ak_func *func; /* specialized and folded */
    ak_target target;    /* without a chip for `cpu` and `ref` */
    anekit_request *plain, *probing;
} ak_diff_subject;

/* Close it whether or not this succeeds. */
anekit_status ak_diff_open(ak_diff_subject *subject, anekit_device *device,
                           const anekit_module *module, const anekit_compile_options *options,
                           anekit_diags *diags);
void ak_diff_close(ak_diff_subject *subject);

/* What the device computed, by value id; a tensor without data is one that it did not return. */
typedef struct ak_diff_run {
    ak_tensor *ports;  /* the outputs and states of the plain program */
    ak_tensor *values; /* those of the probing one */
} ak_diff_run;

anekit_status ak_diff_run_device(const ak_diff_subject *subject, const anekit_sample *sample,
                                 ak_arena *arena, ak_diff_run *out, anekit_diags *diags);

/* Whether it holds numbers or bools, computed at run time. */
bool ak_diff_is_compared(const ak_value *value);

/* A result whose own error is beyond rounding. */
typedef struct ak_diff_suspect {
    const ak_value *value;
    ak_tensor wanted; /* from the device's own inputs */
    const ak_tensor *got;
    double error;
    size_t worst;
} ak_diff_suspect;

typedef struct ak_diff_row {
    const ak_value *value;
    double error, own_error;
} ak_diff_row;

/* The verdict on one sample. It borrows the subject's function, and its arena owns the rest. */
typedef struct ak_diff_verdict {
    double error;
    const ak_value *worst_port;
    bool probe_passes; /* the outputs are within the tolerance when every value is returned */
    const ak_diff_suspect *culprit;
    ak_tensor *operands; /* with a culprit, by value id: what its op read */
    ak_diff_row *rows;
    size_t row_count;
    ak_arena arena;
} ak_diff_verdict;

/* Free the verdict's arena whether or not this succeeds. */
anekit_status ak_diff_judge(const ak_diff_subject *subject, const anekit_sample *sample,
                            double tolerance, ak_diff_verdict *out, anekit_diags *diags);

anekit_status ak_diff_report(const ak_diff_subject *subject, const anekit_sample *sample,
                             const ak_diff_verdict *verdict, double tolerance,
                             anekit_diff_result **out, anekit_diags *diags);

#endif
