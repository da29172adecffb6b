/* The engine's power, busy and idle. */
#include "lab.h"

#include <anekit/probe.h>

#include <math.h>
#include <time.h>

/* Ends the interval. NAN, with a gap in the record, where the counter cannot be read. */
static double read_watts(bench_trial *trial, anekit_power *power)
{
    cli_context *cli = trial->lab->cli;
    const anekit_power_reading *reading;
    if (!bench_ok(trial, anekit_power_read(power, &reading, cli->diags)))
        return NAN;
    if (reading->unavailable)
        bench_skip_row(trial, cli_format(cli, "power is unavailable: %s", reading->unavailable));
    return reading->watts;
}

static bool start_interval(bench_trial *trial, anekit_power *power)
{
    const anekit_power_reading *ignored;
    return bench_ok(trial, anekit_power_read(power, &ignored, trial->lab->cli->diags));
}

static bool measure_busy(bench_trial *trial, anekit_power *power, double interval_ms)
{
    if (!bench_time(trial, bench_run_once, 1) || !start_interval(trial, power))
        return false;
    for (double end = cli_now_ms() + interval_ms; cli_now_ms() < end;)
        if (!bench_ok(trial, bench_run_once(trial)))
            return false;
    return !isnan(trial->row.watts = read_watts(trial, power));
}

static void sleep_ms(double ms)
{
    nanosleep(&(struct timespec){(time_t)(ms / 1e3), (long)(fmod(ms, 1e3) * 1e6)}, NULL);
}

/* The row's time is that of the interval. The engine first gets as long again to wind down. */
static bool measure_idle(bench_trial *trial, anekit_power *power, double interval_ms)
{
    bench_show_progress(trial->lab, "idle");
    trial->row = (bench_row){trial->row.suite, "idle",        "none",       "fp16",
                             .x = NAN,         .flops = NAN,  .bytes = NAN, .layer_bytes = NAN,
                             .p10_ms = NAN,    .p90_ms = NAN, .error = NAN, .compiles = NAN};
    sleep_ms(interval_ms);
    if (!start_interval(trial, power))
        return false;
    double start = cli_now_ms();
    sleep_ms(interval_ms);
    trial->row.ms = cli_now_ms() - start;
    return !isnan(trial->row.watts = read_watts(trial, power));
}

/* Busy comes first: only a counter that has been seen to move can be believed when it rests. */
void bench_power_suite(bench_lab *lab)
{
    anekit_power *power;
    if (!lab->is_ane) {
        bench_skip_suite(lab, "only the Neural Engine's energy counter is read, on the ane device");
        return;
    }
    if (anekit_power_create(&power, lab->cli->diags) != ANEKIT_OK) {
        bench_skip_suite(
            lab, cli_format(lab->cli, "power is unavailable: %s", bench_take_reason(lab->cli)));
        return;
    }
    double interval_ms = lab->record->quick ? 500 : 3000;
    bench_case spec = bench_peak_case(lab);
    bench_trial trial;
    if (bench_build(lab, &spec, "busy", NAN, &trial) && bench_compile(&trial) &&
        bench_first_run(&trial) && measure_busy(&trial, power, interval_ms)) {
        bench_keep_row(&trial);
        if (measure_idle(&trial, power, interval_ms))
            bench_keep_row(&trial);
    }
    bench_close(&trial);
    anekit_power_destroy(power);
}
