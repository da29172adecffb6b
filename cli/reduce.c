/* anekit reduce */
#include "model.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAUSE_SECONDS = 15, /* that the ane device waits after a failed compile */
    DEFAULT_FAILURES = 20,
    DEFAULT_SECONDS = 1800,
    PROGRESS_INTERVAL_MS = 5000,
};

static const cli_flag reduce_flags[] = {
    {"output", "OUT.mil", "where to write the result", 'o'},
    {"force", NULL, "replace what is at OUT.mil"},
    {"keep-weights", NULL, "write the weights that the result uses beside it"},
    {"max-failures", "N", "stop after N failed compiles (default: 20)"},
    {"max-time", "SECONDS", "stop after this long (default: 1800)"},
    {0},
};

typedef struct reducer {
    cli_context *cli;
    anekit_device *device;
    anekit_compile_options options;
    const char *code, *message; /* of the refusal */
    uint64_t compiles, failures, most_failures;
    double deadline_ms, next_progress_ms;
    const char *stop_reason;
} reducer;

static volatile sig_atomic_t is_interrupted;

CLI_RELEASER(release_module, anekit_module_destroy)
CLI_RELEASER(release_reduction, anekit_reduction_destroy)

static void interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = 1;
}

/* A second signal ends the process as usual. */
static void catch_interruptions(void)
{
    struct sigaction action = {.sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    action.sa_handler = interrupt;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool must_stop(reducer *r)
{
    if (!r->stop_reason)
        r->stop_reason = is_interrupted                    ? "it was interrupted"
                         : r->failures >= r->most_failures ? "it reached --max-failures"
                         : cli_now_ms() >= r->deadline_ms  ? "it reached --max-time"
                                                           : NULL;
    return r->stop_reason != NULL;
}

static bool show_progress(void *context, const char *step, double elapsed_seconds)
{
    reducer *r = context;
    (void)elapsed_seconds;
    if (cli_now_ms() >= r->next_progress_ms) {
        fprintf(stderr, "  %s: %llu tried, %llu failed\n", step, (unsigned long long)r->compiles,
                (unsigned long long)r->failures);
        r->next_progress_ms = cli_now_ms() + PROGRESS_INTERVAL_MS;
    }
    return !must_stop(r);
}

/* The first error, or the first with that code. */
static const anekit_diag *find_error(const anekit_diags *diags, const char *code)
{
    const anekit_diag *diag;
    for (size_t i = 0; (diag = anekit_diags_at(diags, i)); i++)
        if (diag->severity == ANEKIT_SEVERITY_ERROR && (!code || strcmp(diag->code, code) == 0))
            break;
    return diag;
}

static anekit_verdict try_module(reducer *r, const anekit_module *module)
{
    anekit_diags *diags = r->cli->diags;
    if (!show_progress(r, "search", 0))
        return ANEKIT_VERDICT_STOP;
    anekit_program *program;
    anekit_status status = anekit_device_compile(r->device, module, &r->options, &program, diags);
    anekit_program_destroy(program);
    r->compiles++;
    const anekit_diag *same = find_error(diags, r->code), *any = find_error(diags, NULL);
    if (same) {
        r->failures++;
        r->message = cli_format(r->cli, "%s", same->message);
    } else if (status != ANEKIT_OK && status != ANEKIT_ERROR_UNSUPPORTED && !r->stop_reason) {
        /* A full disk or a time-out says nothing about the candidate. */
        r->stop_reason = cli_format(r->cli, "%s", any ? any->message : anekit_status_name(status));
    }
    anekit_diags_clear(diags);
    return same             ? ANEKIT_VERDICT_FAILS
           : r->stop_reason ? ANEKIT_VERDICT_STOP
                            : ANEKIT_VERDICT_PASSES;
}

static anekit_verdict judge(void *context, const anekit_candidate *candidate)
{
    anekit_verdict verdict = try_module(context, candidate->module);
    if (verdict == ANEKIT_VERDICT_FAILS)
        fprintf(stderr, "  still fails with %zu of %zu ops\n", candidate->op_count,
                candidate->best_op_count);
    return verdict;
}

/* Before minutes of work, not after. */
static int check_output(cli_context *cli, const char *path)
{
    if (!path)
        return cli_usage(cli, "'reduce' needs -o OUT.mil");
    const char *ending = strrchr(path, '.');
    if (!ending || strcasecmp(ending, ".mil") != 0)
        return cli_usage(cli, "the output is '%s', but must end in .mil", path);
    struct stat output, model;
    if (stat(path, &output) == 0) {
        if (!S_ISREG(output.st_mode))
            return cli_fail(cli, "%s is not a file", path);
        if (stat(cli->operands[0], &model) == 0 && model.st_dev == output.st_dev &&
            model.st_ino == output.st_ino)
            return cli_fail(cli, "%s is the model itself; choose another output", path);
        if (!cli_has(cli, "force"))
            return cli_fail(cli, "%s exists; --force replaces it", path);
    }
    if (access(dirname(cli_format(cli, "%s", path)), W_OK | X_OK) != 0)
        return cli_fail(cli, "cannot write %s: %s", path, strerror(errno));
    return CLI_OK;
}

/* A compiler that refuses everything would have any one op blamed. */
static int require_sound_compiler(cli_context *cli)
{
    anekit_ane_trial trial = {sizeof trial, cli_value(cli, "route"),
                              .cache_folder = cli_value(cli, "cache-dir")};
    if (anekit_ane_try_route(&trial, cli->diags) == ANEKIT_OK)
        return CLI_OK;
    bool may_fall_back = !trial.route;
    trial.route = "memory";
    if (!may_fall_back || anekit_ane_try_route(&trial, NULL) != ANEKIT_OK)
        return cli_fail(cli, "even a small known program fails here; run `anekit doctor`");
    anekit_diags_clear(cli->diags);
    return CLI_OK;
}

static int find_refusal(reducer *r, const cli_model *model, anekit_module **refused)
{
    cli_context *cli = r->cli;
    const char *device = anekit_device_name(r->device);
    bool is_engine = strcmp(device, "ane") == 0;
    if (!is_engine && strncmp(device, "sim", 3) != 0)
        return cli_usage(cli, "'reduce' works on ane and sim:CHIP, not on %s", device);
    if (is_engine)
        CLI_TRY(require_sound_compiler(cli));
    cli_flush_diags(cli);
    anekit_status status =
        anekit_device_find_refused(r->device, model->module, &r->options, refused, cli->diags);
    cli_defer(cli, release_module, *refused);
    if (status == ANEKIT_OK)
        return cli_fail(cli, "%s compiles %s, so there is nothing to reduce", device, model->path);
    const anekit_diag *error = find_error(cli->diags, NULL);
    if (!*refused || !error)
        return cli_status(status);
    r->code = cli_format(cli, "%s", error->code);
    r->message = cli_format(cli, "%s", error->message);
    r->compiles = r->failures = 1;
    catch_interruptions();
    anekit_diags_clear(cli->diags);
    cli_note(cli, "%s refuses it (%s); Ctrl-C stops the search and keeps the best so far", device,
             r->code);
    if (strcmp(r->code, "ane-compile-failed") == 0)
        cli_note(cli,
                 "each failed compile is followed by a pause of %d s: expect a few minutes, and "
                 "at most %.0f",
                 PAUSE_SECONDS, (r->deadline_ms - cli_now_ms()) / 60000 + 0.5);
    return CLI_OK;
}

/* Whether the file fails as its reader will get it: 1, 0, or -1 if that was not found out. */
static int fails_as_saved(reducer *r, const anekit_reduction *reduction, const char *path)
{
    if (anekit_module_missing_weight_count(reduction->module) == 0)
        return 1;
    anekit_load_options options = {sizeof options, ANEKIT_MISSING_WEIGHTS_RANDOM};
    anekit_module *saved;
    if (anekit_module_load(path, &options, &saved, NULL) != ANEKIT_OK)
        return -1;
    anekit_verdict verdict = try_module(r, saved);
    anekit_module_destroy(saved);
    return verdict == ANEKIT_VERDICT_STOP ? -1 : verdict == ANEKIT_VERDICT_FAILS;
}

static int print_json(const reducer *r, const anekit_reduction *reduction, const char *path,
                      int reproduces)
{
    json_t *ops = json_array();
    for (size_t i = 0; i < reduction->op_count; i++) {
        const anekit_place *op = reduction->ops[i];
        cli_json_append(&ops,
                        json_pack("{so ss so}", "name", cli_json_string(op->name), "op", op->op,
                                  "line", op->line ? json_integer(op->line) : json_null()));
    }
    return cli_print_json(
        r->cli,
        json_pack("{ss ss so ss so so sI sI sI sb sI so}", "device", anekit_device_name(r->device),
                  "device_detail", anekit_device_detail(r->device), "output", cli_json_string(path),
                  "code", r->code, "message", cli_json_string(r->message), "ops", ops,
                  "original_op_count", (json_int_t)reduction->original_op_count, "compiles",
                  (json_int_t)r->compiles, "failed_compiles", (json_int_t)r->failures, "complete",
                  reduction->is_complete, "weights_left_out",
                  (json_int_t)anekit_module_missing_weight_count(reduction->module), "reproduces",
                  reproduces < 0 ? json_null() : json_boolean(reproduces)));
}

static void print_text(const reducer *r, const anekit_reduction *reduction, const char *path)
{
    cli_context *cli = r->cli;
    printf("device   %s (%s)\n", anekit_device_name(r->device), anekit_device_detail(r->device));
    printf("error    %s\n", cli_printable(cli_format(cli, "%s", r->message)));
    printf("ops      %zu of %zu, after %llu compiles, of which %llu failed\n\n",
           reduction->op_count, reduction->original_op_count, (unsigned long long)r->compiles,
           (unsigned long long)r->failures);
    cli_table table = {cli, "rll"};
    cli_cells(&table, "line\top\tname");
    for (size_t i = 0; i < reduction->op_count; i++) {
        const anekit_place *op = reduction->ops[i];
        cli_cell(&table, "%s", op->line ? cli_format(cli, "%u", op->line) : "-");
        cli_cell(&table, "%s", op->op);
        cli_cell(&table, "%s", op->name);
    }
    cli_print_table(&table);
    printf("\nwrote %s; to see it fail, run it with --as-written%s\n",
           cli_printable(cli_format(cli, "%s", path)),
           anekit_module_missing_weight_count(reduction->module) ? " --random-weights 0" : "");
}

static int shrink(reducer *r, const anekit_module *refused, const char *path)
{
    cli_context *cli = r->cli;
    /* From here on, candidates are already what the compiler is to see. */
    r->options = (anekit_compile_options){sizeof r->options,
                                          .route = r->options.route,
                                          .as_written = 1,
                                          .no_check = r->options.no_check,
                                          .progress = show_progress,
                                          .progress_context = r,
                                          .timeout_ms = r->options.timeout_ms};
    anekit_reduce_options options = {sizeof options, .keep_weights = cli_has(cli, "keep-weights")};
    anekit_reduction *reduction;
    CLI_TRY(cli_status(anekit_module_reduce(refused, judge, r, &options, &reduction, cli->diags)));
    cli_defer(cli, release_reduction, reduction);
    anekit_save_options save = {sizeof save, .overwrite = cli_has(cli, "force")};
    CLI_TRY(cli_status(anekit_module_save(reduction->module, path, &save, cli->diags)));
    cli_flush_diags(cli);
    if (!reduction->is_complete)
        cli_note(cli, "the search ended early, so the result may not be the smallest: %s",
                 r->stop_reason);
    int reproduces = fails_as_saved(r, reduction, path);
    if (reproduces == 0)
        cli_note(cli, "it does not fail with random weights; --keep-weights writes the real ones");
    if (cli->json)
        return print_json(r, reduction, path, reproduces);
    print_text(r, reduction, path);
    return CLI_OK;
}

static int reduce_model(cli_context *cli)
{
    const char *path = cli_value(cli, "output");
    reducer r = {cli, .most_failures = DEFAULT_FAILURES};
    double seconds = DEFAULT_SECONDS;
    CLI_TRY(cli_integer(cli, "max-failures", 1, 1000000, &r.most_failures));
    CLI_TRY(cli_number(cli, "max-time", 0.001, 1e7, &seconds));
    CLI_TRY(check_output(cli, path));
    CLI_TRY(cli_open_device(cli, cli_has(cli, "device") ? NULL : "ane", &r.device));

    cli_model model;
    anekit_sample *samples = NULL;
    size_t sample_count = 0;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_FAIL, &model));
    if (cli_has_samples(cli))
        CLI_TRY(cli_load_samples(cli, &model, &samples, &sample_count));
    CLI_TRY(cli_compile_options(cli, &model, &r.options));
    r.options.samples = samples;
    r.options.sample_count = sample_count;
    r.deadline_ms = cli_now_ms() + seconds * 1000;
    anekit_module *refused = NULL;
    CLI_TRY(find_refusal(&r, &model, &refused));
    r.next_progress_ms = cli_now_ms() + PROGRESS_INTERVAL_MS;
    return shrink(&r, refused, path);
}

const cli_command cli_reduce_command = {
    .name = "reduce",
    .operands = "MODEL -o OUT.mil",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Cut a model that the chip's compiler refuses down to the few lines that fail",
    .example = "anekit reduce model.mlpackage -o small.mil",
    .flags = {reduce_flags, cli_model_flags, cli_input_flags, cli_sample_flags, cli_device_flags,
              cli_compile_flags, cli_cache_flags},
    .run = reduce_model,
};
