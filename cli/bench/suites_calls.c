/* The suites that vary how a program is called: queued, or compiled again. */
#include "lab.h"

#include <anekit/ane.h>
#include <anekit/queue.h>

#include <assert.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

typedef struct window {
    anekit_request *requests[ANEKIT_QUEUE_DEPTH];
    size_t size, runs;
} window;

/* Keeps the window full by submitting each request again when it is the oldest. Whatever fails,
 * nothing is in flight afterwards. */
static anekit_status run_window(bench_trial *trial)
{
    const window *w = trial->context;
    anekit_diags *diags = trial->lab->cli->diags;
    anekit_status status = ANEKIT_OK;
    size_t submitted = 0, completed = 0;
    assert(w->size > 0);
    while (completed < submitted || (status == ANEKIT_OK && submitted < w->runs)) {
        if (status == ANEKIT_OK && submitted < w->runs && submitted - completed < w->size) {
            status = anekit_request_submit(w->requests[submitted % w->size], NULL, diags);
            submitted += status == ANEKIT_OK;
        } else {
            anekit_status result =
                anekit_request_wait(w->requests[completed++ % w->size], ANEKIT_WAIT_FOREVER, diags);
            status = status == ANEKIT_OK ? result : status;
        }
    }
    return status;
}

/* The requests are new, so a right output can only have come through the queue. */
static bool time_window(bench_trial *trial, size_t size)
{
    window w = {.size = size, .runs = size};
    bool ok = true;
    trial->context = &w;
    trial->row.x = (double)size;
    for (size_t i = 0; ok && i < size; i++)
        ok = bench_new_request(trial, &w.requests[i]);
    ok = ok && bench_ok(trial, run_window(trial));
    for (size_t i = 0; ok && i < size; i++)
        ok = bench_verify(trial, w.requests[i]);
    w.runs = size < 8 ? 16 : 2 * size;
    ok = ok && bench_time(trial, run_window, w.runs);
    for (size_t i = 0; i < size; i++)
        anekit_request_destroy(w.requests[i]);
    trial->context = NULL;
    return ok;
}

void bench_queue_suite(bench_lab *lab)
{
    static const size_t sizes[] = {1, 2, 4, 8, 16, 32, 64, ANEKIT_QUEUE_DEPTH};
    bench_case spec = {BENCH_CONV, 256, 1, 64, 1};
    double most_flops = lab->flops_per_ms * lab->call_limit_ms / (2 * ANEKIT_QUEUE_DEPTH);
    while (bench_case_flops(&spec) > most_flops && spec.channels > 32)
        spec.channels /= 2;
    bench_trial trial;
    bool ok = bench_build(lab, &spec, "one program", NAN, &trial) && bench_compile(&trial);
    for (size_t i = 0; ok && i < CLI_COUNT(sizes); i++) {
        bench_show_progress(lab, cli_format(lab->cli, "%zu in flight", sizes[i]));
        if ((ok = time_window(&trial, sizes[i])))
            bench_keep_row(&trial);
    }
    bench_close(&trial);
}

static double apple_compiles(const bench_lab *lab)
{
    anekit_ane_counters counters = {sizeof counters};
    anekit_ane_count(&counters);
    return lab->is_ane ? (double)counters.compiles : NAN;
}

static bool time_compile(bench_trial *trial, double *ms, double *compiles)
{
    double before = apple_compiles(trial->lab), start = cli_now_ms();
    bool ok = bench_compile(trial);
    *ms = cli_now_ms() - start;
    *compiles += apple_compiles(trial->lab) - before;
    return ok && bench_first_run(trial);
}

/* `ane` caches on disk, so its first program is unloaded. `cpu` has no such cache, but shares the
 * weights that a living program has packed. */
static bool compile_twice(bench_trial *trial, double *cold_ms, double *cached_ms, double *compiles)
{
    if (!time_compile(trial, cold_ms, &compiles[0]))
        return false;
    anekit_program *first = trial->program;
    anekit_request_destroy(trial->request);
    trial->request = NULL;
    trial->program = NULL;
    if (trial->lab->is_ane) {
        anekit_program_destroy(first);
        first = NULL;
    }
    bool ok = time_compile(trial, cached_ms, &compiles[1]);
    anekit_program_destroy(first);
    return ok;
}

/* Each sample has weights that no cache has seen, and the first one only warms up. */
static void time_compiles(bench_lab *lab, size_t depth)
{
    size_t count = lab->record->quick ? 3 : 7;
    double *cold = cli_alloc(lab->cli, count + 1, sizeof *cold);
    double *cached = cli_alloc(lab->cli, count + 1, sizeof *cached);
    double compiles[2] = {0}, warm_up_compiles[2] = {0};
    bench_case spec = {BENCH_CONV, 256, 1, 64, depth};
    spec.seed = (uint64_t)time(NULL) << 32 | (uint64_t)getpid() << 8;
    bench_trial trial = {0};
    bool ok = true;
    for (size_t i = 0; ok && i <= count; i++, spec.seed++) {
        bench_close(&trial);
        ok = bench_build(lab, &spec, "cold", (double)depth, &trial) &&
             compile_twice(&trial, &cold[i], &cached[i], i ? compiles : warm_up_compiles);
    }
    trial.row.flops = trial.row.bytes = trial.row.layer_bytes = NAN;
    for (size_t i = 0; ok && i < 2; i++) {
        trial.row.series = i ? "cached" : "cold";
        trial.row.compiles = compiles[i];
        bench_set_samples(&trial, (i ? cached : cold) + 1, count);
        bench_keep_row(&trial);
    }
    bench_close(&trial);
}

void bench_compile_suite(bench_lab *lab)
{
    for (size_t depth = 1; depth <= (lab->record->quick ? 16 : 64); depth *= 4)
        time_compiles(lab, depth);
}
