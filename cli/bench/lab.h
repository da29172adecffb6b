/* Running the suites on a device. */
#ifndef ANEKIT_CLI_BENCH_LAB_H
#define ANEKIT_CLI_BENCH_LAB_H

#include "workload.h"

typedef struct bench_lab bench_lab;

typedef struct bench_suite {
    const char *name, *question;
    const char *x_name, *x_label; /* of a column and of an axis; NULL where the rows are bars */
    bench_metric metric;
    const char *unpredictable; /* why the cost model has no answer; NULL if it has one */
    void (*run)(bench_lab *lab);
} bench_suite;

/* Ends with {0}. */
extern const bench_suite bench_suites[];

struct bench_lab {
    cli_context *cli;
    bench_record *record;
    anekit_device *device;
    anekit_compile_options options;
    const char *chip; /* to predict for; NULL on a device that is timed */
    bool is_ane;
    double call_limit_ms;
    double flops_per_ms; /* the best so far, to foresee how long a call will take */
    const bench_suite *suite;
    size_t suites_done, suite_count;
};

/* machine.c. Opens the device, and says in the record what it is. */
int bench_open_lab(cli_context *cli, bench_record *record, bench_lab *lab);

/* trial.c. One program on its way to a row. */
typedef struct bench_trial {
    bench_lab *lab;
    bench_case spec;
    bench_row row;
    anekit_module *module;
    anekit_program *program;
    anekit_request *request;
    float *x, *y;
    size_t count; /* of each */
    void *context;
} bench_trial;

/* What is timed. It reports to the command's diagnostics. */
typedef anekit_status bench_call(bench_trial *trial);
bench_call bench_run_once, bench_run_with_copies;

/* A step that returns false has recorded why the row is missing; only bench_close may follow. */
bool bench_build(bench_lab *lab, const bench_case *spec, const char *series, double x,
                 bench_trial *trial);
bool bench_compile(bench_trial *trial);
/* A request with the input written, whose buffers all exist. */
bool bench_new_request(bench_trial *trial, anekit_request **out);
/* Checks trial->y, after reading it from the request unless that is NULL. */
bool bench_verify(bench_trial *trial, anekit_request *request);
/* Makes trial->request, runs it once and verifies it. */
bool bench_first_run(bench_trial *trial);
/* Warms up and takes samples. One call stands for `runs` runs of the program. */
bool bench_time(bench_trial *trial, bench_call *call, size_t runs);
void bench_set_samples(bench_trial *trial, const double *samples_ms, size_t count);
void bench_keep_row(bench_trial *trial);
void bench_close(bench_trial *trial);

bool bench_ok(bench_trial *trial, anekit_status status);
/* Both return false. */
bool bench_skip_row(bench_trial *trial, const char *reason);
bool bench_fail_row(bench_trial *trial, const char *reason);
void bench_skip_suite(bench_lab *lab, const char *reason);
/* The first error's message. It clears the diagnostics. */
const char *bench_take_reason(cli_context *cli);

/* All the steps: adds a timed row, or a predicted one. */
void bench_measure(bench_lab *lab, const bench_case *spec, const char *series, double x,
                   bench_call *call);

/* Suites with steps of their own, in suites_calls.c, suite_coreml.c and suite_power.c. */
void bench_queue_suite(bench_lab *lab);
void bench_compile_suite(bench_lab *lab);
void bench_coreml_suite(bench_lab *lab);
void bench_power_suite(bench_lab *lab);
/* The chain that keeps the device busiest, cut down to what it runs in a moment. */
bench_case bench_peak_case(const bench_lab *lab);

/* terminal.c. The bar appears only on a terminal; NULL removes it. */
void bench_show_progress(const bench_lab *lab, const char *step);
void bench_print_heading(cli_context *cli, const bench_record *record);
void bench_print_suite(cli_context *cli, const bench_record *record, const bench_suite *suite);
void bench_print_figures(cli_context *cli, const bench_record *records, size_t count);

#endif
