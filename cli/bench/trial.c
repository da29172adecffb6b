/* Building, verifying and timing one program. */
#include "lab.h"

#include <anekit/estimate.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Shorter calls are timed in batches, since macOS's clock counts microseconds. */
#define LEAST_SAMPLE_MS 0.05

typedef struct schedule {
    double warm_up_ms, sampling_ms;
    size_t least_samples, most_samples;
} schedule;

static const schedule quick_schedule = {10, 40, 5, 31}, full_schedule = {100, 400, 9, 201};

const char *bench_take_reason(cli_context *cli)
{
    const anekit_diag *diag;
    size_t i = 0;
    while ((diag = anekit_diags_at(cli->diags, i)) && diag->severity != ANEKIT_SEVERITY_ERROR)
        i++;
    const char *reason = cli_format(cli, "%s", diag ? diag->message : "out of memory");
    anekit_diags_clear(cli->diags);
    return reason;
}

static bool add_gap(bench_trial *trial, const char *reason, bool failed)
{
    bench_lab *lab = trial->lab;
    const char *row = cli_format(lab->cli, "%s, %s", trial->row.series, trial->row.shape);
    bench_add_gap(lab->cli, lab->record, &(bench_gap){lab->suite->name, reason, row, failed});
    return false;
}

bool bench_skip_row(bench_trial *trial, const char *reason)
{
    return add_gap(trial, reason, false);
}

bool bench_fail_row(bench_trial *trial, const char *reason)
{
    return add_gap(trial, reason, true);
}

void bench_skip_suite(bench_lab *lab, const char *reason)
{
    bench_add_gap(lab->cli, lab->record, &(bench_gap){lab->suite->name, reason});
}

/* The checker's warnings are dropped: a suite tries slow shapes on purpose. */
bool bench_ok(bench_trial *trial, anekit_status status)
{
    if (status != ANEKIT_OK)
        return add_gap(trial, bench_take_reason(trial->lab->cli),
                       status != ANEKIT_ERROR_UNSUPPORTED);
    anekit_diags_clear(trial->lab->cli->diags);
    return true;
}

/* By the best rate of arithmetic so far, or by the last row of the series, if that is slower. */
static double foresee_ms(const bench_trial *trial)
{
    const bench_record *record = trial->lab->record;
    const bench_row *row = &trial->row;
    const bench_row *last = record->row_count ? &record->rows[record->row_count - 1] : NULL;
    double ms = bench_case_flops(&trial->spec) / trial->lab->flops_per_ms;
    if (last && !trial->lab->chip && last->suite == row->suite &&
        strcmp(last->series, row->series) == 0)
        ms = fmax(ms, last->ms * row->layer_bytes / last->layer_bytes);
    return ms;
}

static bool is_first_of_series(const bench_trial *trial)
{
    const bench_record *record = trial->lab->record;
    for (size_t i = 0; i < record->row_count; i++)
        if (record->rows[i].suite == trial->row.suite &&
            strcmp(record->rows[i].series, trial->row.series) == 0)
            return false;
    return true;
}

bool bench_build(bench_lab *lab, const bench_case *spec, const char *series, double x,
                 bench_trial *trial)
{
    *trial = (bench_trial){lab, *spec, bench_case_row(lab->cli, spec, series, x)};
    trial->row.suite = lab->suite->name;
    bench_show_progress(lab, trial->row.shape);
    double expected_ms = foresee_ms(trial);
    /* The first is the smallest, and runs so that a slow or busy machine still gets an answer. */
    if (expected_ms > lab->call_limit_ms && !is_first_of_series(trial))
        return bench_skip_row(
            trial, cli_format(lab->cli, "a call would take about %s ms (--call-limit %g)",
                              bench_number(lab->cli, expected_ms), lab->call_limit_ms));
    return bench_ok(trial, bench_case_build(spec, &trial->module, lab->cli->diags));
}

bool bench_compile(bench_trial *trial)
{
    bench_lab *lab = trial->lab;
    return bench_ok(trial, anekit_device_compile(lab->device, trial->module, &lab->options,
                                                 &trial->program, lab->cli->diags));
}

static anekit_status write_input(bench_trial *trial, anekit_request *request)
{
    anekit_diags *diags = trial->lab->cli->diags;
    return anekit_buffer_write_floats(anekit_request_buffer(request, "x", diags), trial->x,
                                      trial->count, diags);
}

static anekit_status read_output(bench_trial *trial, anekit_request *request)
{
    anekit_diags *diags = trial->lab->cli->diags;
    return anekit_buffer_read_floats(anekit_request_buffer(request, "y", diags), trial->y,
                                     trial->count, diags);
}

bool bench_new_request(bench_trial *trial, anekit_request **out)
{
    anekit_diags *diags = trial->lab->cli->diags;
    if (!trial->x) {
        trial->count = trial->spec.channels * trial->spec.height * trial->spec.width;
        trial->x = calloc(2 * trial->count, sizeof *trial->x);
        if (!trial->x)
            return bench_ok(trial, ANEKIT_ERROR_MEMORY);
        trial->y = trial->x + trial->count;
        bench_case_input(&trial->spec, trial->x);
    }
    return bench_ok(trial, anekit_request_create(trial->program, out, diags)) &&
           bench_ok(trial, write_input(trial, *out)) &&
           bench_ok(trial, anekit_request_buffer(*out, "y", diags) ? ANEKIT_OK : ANEKIT_ERROR_RUN);
}

bool bench_verify(bench_trial *trial, anekit_request *request)
{
    if (request && !bench_ok(trial, read_output(trial, request)))
        return false;
    double error = bench_case_error(&trial->spec, trial->x, trial->y);
    double tolerance = bench_case_tolerance(&trial->spec);
    if (isnan(error))
        return bench_ok(trial, ANEKIT_ERROR_MEMORY);
    if (error > tolerance)
        return bench_fail_row(trial, cli_format(trial->lab->cli,
                                                "the output is wrong: its relative error is %.2g, "
                                                "and rounding explains at most %.2g",
                                                error, tolerance));
    trial->row.error = fmax(trial->row.error, error);
    return true;
}

anekit_status bench_run_once(bench_trial *trial)
{
    return anekit_request_run(trial->request, trial->lab->cli->diags);
}

anekit_status bench_run_with_copies(bench_trial *trial)
{
    anekit_status status = write_input(trial, trial->request);
    status = status == ANEKIT_OK ? bench_run_once(trial) : status;
    return status == ANEKIT_OK ? read_output(trial, trial->request) : status;
}

bool bench_first_run(bench_trial *trial)
{
    return bench_new_request(trial, &trial->request) && bench_ok(trial, bench_run_once(trial)) &&
           bench_verify(trial, trial->request);
}

static double percentile(const double *sorted, size_t count, double share)
{
    double place = share * (double)(count - 1);
    size_t below = (size_t)place, above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (sorted[above] - sorted[below]) * (place - (double)below);
}

void bench_set_samples(bench_trial *trial, const double *samples_ms, size_t count)
{
    bench_row *row = &trial->row;
    double *sorted = cli_alloc(trial->lab->cli, count, sizeof *sorted);
    memcpy(sorted, samples_ms, count * sizeof *sorted);
    row->ms = cli_median(sorted, count);
    row->p10_ms = percentile(sorted, count, 0.1);
    row->p90_ms = percentile(sorted, count, 0.9);
    row->samples_ms = samples_ms;
    row->sample_count = count;
    row->calls_per_sample = row->calls_per_sample ? row->calls_per_sample : 1;
}

bool bench_time(bench_trial *trial, bench_call *call, size_t runs)
{
    const schedule *plan = trial->lab->record->quick ? &quick_schedule : &full_schedule;
    anekit_status status = ANEKIT_OK;
    double start = cli_now_ms(), elapsed_ms = 0, warm_up_calls = 0;
    while (status == ANEKIT_OK && elapsed_ms < plan->warm_up_ms) {
        status = call(trial);
        warm_up_calls++;
        elapsed_ms = cli_now_ms() - start;
    }
    /* A call is batched so that the samples span the sampling time, not only its first moment. */
    double sample_ms = elapsed_ms / warm_up_calls < LEAST_SAMPLE_MS
                           ? plan->sampling_ms / (double)plan->most_samples
                           : 0;
    size_t batch = (size_t)fmax(1, sample_ms * warm_up_calls / elapsed_ms), count = 0;
    double *samples = cli_alloc(trial->lab->cli, plan->most_samples, sizeof *samples);
    double end = cli_now_ms() + plan->sampling_ms;
    while (status == ANEKIT_OK && count < plan->most_samples &&
           (count < plan->least_samples || cli_now_ms() < end)) {
        start = cli_now_ms();
        for (size_t i = 0; i < batch && status == ANEKIT_OK; i++)
            status = call(trial);
        samples[count++] = (cli_now_ms() - start) / (double)(batch * runs);
    }
    if (!bench_ok(trial, status))
        return false;
    trial->row.calls_per_sample = batch * runs;
    bench_set_samples(trial, samples, count);
    trial->lab->flops_per_ms = fmax(trial->lab->flops_per_ms, trial->row.flops / trial->row.ms);
    return true;
}

void bench_keep_row(bench_trial *trial)
{
    bench_add_row(trial->lab->cli, trial->lab->record, &trial->row);
}

void bench_close(bench_trial *trial)
{
    anekit_request_destroy(trial->request);
    anekit_program_destroy(trial->program);
    anekit_module_destroy(trial->module);
    free(trial->x);
    *trial = (bench_trial){0};
}

static bool predict(bench_trial *trial, bool with_copies)
{
    anekit_estimate *estimate;
    if (!bench_ok(trial, anekit_module_estimate(trial->module, trial->lab->chip, NULL, &estimate,
                                                trial->lab->cli->diags)))
        return false;
    trial->row.ms = estimate->device_ms + (with_copies ? estimate->copy_ms : 0);
    anekit_estimate_destroy(estimate);
    return true;
}

/* `sim` compiles too, so that nothing is predicted for a program that the chip would refuse. */
void bench_measure(bench_lab *lab, const bench_case *spec, const char *series, double x,
                   bench_call *call)
{
    bench_trial trial;
    if (bench_build(lab, spec, series, x, &trial) && bench_compile(&trial) &&
        (lab->chip ? predict(&trial, call == bench_run_with_copies)
                   : bench_first_run(&trial) && bench_time(&trial, call, 1)))
        bench_keep_row(&trial);
    bench_close(&trial);
}
