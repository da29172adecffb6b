/* Compiling a model for a device, and running it on samples. */
#ifndef ANEKIT_CLI_EVALUATION_H
#define ANEKIT_CLI_EVALUATION_H

#include "results.h"

/* It is released when the command ends. */
typedef struct cli_evaluation {
    anekit_device *device;
    anekit_program *program; /* for the shapes of the last sample */
    anekit_request *request;
    double compile_ms; /* of all programs of the first pass */
    double run_ms;     /* the median */
    cli_results *results;
    size_t result_count;
} cli_evaluation;

typedef struct cli_workload {
    const cli_model *model;
    const anekit_sample *samples;
    size_t sample_count;
    bool runs_each; /* else the first is run, and the others only calibrate the scales */
} cli_workload;

bool cli_same_shapes(const anekit_sample *a, const anekit_sample *b);

/* Makes `repeat` passes. States carry over, so the results are those of the first. */
int cli_evaluate(cli_context *cli, anekit_device *device, const cli_workload *work, size_t repeat,
                 const cli_evaluation **out);

#endif
