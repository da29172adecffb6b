/* The outputs of a run: reading, summing up, comparing and saving them. */
#ifndef ANEKIT_CLI_RESULTS_H
#define ANEKIT_CLI_RESULTS_H

#include "files.h"
#include "model.h"

typedef struct cli_result {
    const char *name;
    anekit_port_kind kind; /* an output or a state */
    anekit_array array;
    double least, greatest, mean; /* of the finite elements */
    size_t non_finite_count;
    double error; /* set by cli_compare_results */
} cli_result;

typedef struct cli_results {
    cli_result *items;
    size_t count;
    const char *compared_with; /* a device's name, or NULL */
} cli_results;

int cli_read_results(cli_context *cli, anekit_program *program, anekit_request *request,
                     cli_results *out);
/* Each error is the norm of the difference over the norm of the reference. */
void cli_compare_results(cli_results *results, const cli_results *reference, const char *device);
/* Outputs go to FOLDER/NAME.npy, images to NAME.png too, and states to FOLDER/states/NAME.npy. */
int cli_save_results(cli_context *cli, const cli_model *model, const cli_results *results,
                     const char *folder);
void cli_print_results(cli_context *cli, const cli_results *results);
json_t *cli_results_json(const cli_results *results, anekit_port_kind kind);

#endif
