/* anekit run */
#include "evaluation.h"
#include "placement.h"
#include "profile.h"
#include "ranking.h"

#include <string.h>

static const cli_flag run_flags[] = {
    {"output-dir", "DIR", "write DIR/NAME.npy for each output of the first run", 'o'},
    {"repeat", "N", "run N times and report the median time"},
    {"profile", NULL, "then run as often again, and show the time of each op (cpu only)"},
    {"each", NULL, "run every sample of --samples in order; states carry over"},
    {"top", "N", "how many of a classifier's labels to show (default: 5)"},
    {"compare", "DEVICE", "also run there, and show each output's relative error"},
    {0},
};

/* What one sample gave. */
typedef struct outcome {
    const char *name; /* NULL without --each */
    cli_results results;
    cli_ranking ranking;
} outcome;

typedef struct report {
    const cli_evaluation *run;
    outcome *outcomes;
    size_t outcome_count;
    anekit_profile *profile;
} report;

/* The first is the run's own. With those of --samples, it calibrates the scales on sim and ane. */
static int load_samples(cli_context *cli, cli_model *model, cli_workload *work)
{
    anekit_sample *samples;
    size_t count;
    model->prefers_folders = work->runs_each;
    CLI_TRY(cli_load_samples(cli, model, &samples, &count));
    work->samples = samples;
    work->sample_count = count;
    if (work->runs_each || !cli_has(cli, "samples"))
        return CLI_OK;
    size_t next = 1;
    if (cli_has(cli, "input")) {
        model->prefers_folders = true;
        CLI_TRY(cli_load_samples(cli, model, &samples, &count));
        next = 0;
    }
    anekit_sample *kept = cli_alloc(cli, count + 1, sizeof *kept);
    size_t kept_count = 1, other_count = 0;
    for (kept[0] = work->samples[0]; next < count; next++) {
        if (cli_same_shapes(kept, &samples[next]))
            kept[kept_count++] = samples[next];
        else
            other_count++;
    }
    if (other_count > 0)
        cli_note(cli,
                 "%zu of the samples differ in shape from the first, and are not used; "
                 "--each runs them all",
                 other_count);
    work->samples = kept;
    work->sample_count = kept_count;
    return CLI_OK;
}

static int finish_outcome(cli_context *cli, const cli_model *model, size_t top, outcome *one)
{
    const char *folder = cli_value(cli, "output-dir");
    if (folder && *folder && one->name) {
        /* A folder that ends in .npy or .png would pass for such a file. */
        char *own = cli_format(cli, "%s/%s", folder, one->name);
        for (char *dot = own + strlen(folder); (dot = strchr(dot, '.'));)
            *dot = '_';
        folder = own;
    }
    if (folder)
        CLI_TRY(cli_save_results(cli, model, &one->results, folder));
    return cli_rank(cli, model, &one->results, top, &one->ranking);
}

static json_t *outcome_json(const outcome *one)
{
    json_t *object =
        json_pack("{so so}", "outputs", cli_results_json(&one->results, ANEKIT_PORT_OUTPUT),
                  "states", cli_results_json(&one->results, ANEKIT_PORT_STATE));
    if (one->name && json_object_set_new(object, "name", cli_json_string(one->name)) != 0) {
        json_decref(object);
        return NULL;
    }
    return cli_with_ranking(object, &one->ranking);
}

static json_t *with_outcomes(const cli_context *cli, json_t *object, const report *r)
{
    json_t *all = json_array();
    for (size_t i = 0; i < r->outcome_count; i++)
        cli_json_append(&all, outcome_json(&r->outcomes[i]));
    int failed = cli_has(cli, "each") ? json_object_set(object, "samples", all)
                                      : json_object_update(object, json_array_get(all, 0));
    json_decref(all);
    if (failed)
        json_decref(object);
    return failed ? NULL : object;
}

static int print_json(cli_context *cli, const cli_model *model, const report *r, size_t repeat)
{
    const cli_evaluation *run = r->run;
    json_t *object = json_pack(
        "{ss ss ss? so sf sf sI sI}", "device", anekit_device_name(run->device), "device_detail",
        anekit_device_detail(run->device), "route", anekit_program_route(run->program), "function",
        cli_json_string(model->function->name), "compile_ms", run->compile_ms, "run_ms",
        run->run_ms, "runs", (json_int_t)repeat, "dispatches",
        (json_int_t)anekit_program_dispatch_count(run->program));
    object = cli_with_profile(with_outcomes(cli, object, r), r->profile);
    return cli_print_json(cli, cli_with_placement(object, anekit_program_placement(run->program)));
}

static void print_text(cli_context *cli, const report *r, size_t repeat)
{
    const cli_evaluation *run = r->run;
    size_t dispatches = anekit_program_dispatch_count(run->program);
    printf("device   %s (%s)\n", anekit_device_name(run->device),
           anekit_device_detail(run->device));
    if (anekit_program_route(run->program))
        printf("route    %s\n", anekit_program_route(run->program));
    printf("compile  %.3f ms\n", run->compile_ms);
    printf("run      %.3f ms%s, %zu dispatch%s\n", run->run_ms,
           repeat > 1 ? cli_format(cli, " (median of %zu)", repeat) : "", dispatches,
           dispatches == 1 ? "" : "es");
    cli_print_placement(cli, anekit_program_placement(run->program));
    for (const outcome *one = r->outcomes; one < r->outcomes + r->outcome_count; one++) {
        putchar('\n');
        if (one->name)
            printf("sample   %s\n", cli_printable(cli_format(cli, "%s", one->name)));
        cli_print_results(cli, &one->results);
        cli_print_ranking(cli, &one->ranking);
    }
    cli_print_profile(cli, r->profile);
}

static int run_model(cli_context *cli)
{
    uint64_t repeat = 1, top = 5;
    anekit_device *device, *other_device = NULL;
    cli_model model;
    cli_workload work = {&model, .runs_each = cli_has(cli, "each")};
    if (work.runs_each && !cli_has(cli, "samples"))
        return cli_usage(cli, "--each needs --samples DIR");
    CLI_TRY(cli_integer(cli, "repeat", 1, 10000000, &repeat));
    CLI_TRY(cli_integer(cli, "top", 0, UINT32_MAX, &top));
    CLI_TRY(cli_open_device(cli, NULL, &device));
    if (cli_has(cli, "compare"))
        CLI_TRY(cli_open_device(cli, cli_value(cli, "compare"), &other_device));
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_FAIL, &model));
    CLI_TRY(load_samples(cli, &model, &work));

    report r = {0};
    const cli_evaluation *reference = NULL;
    CLI_TRY(cli_evaluate(cli, device, &work, repeat, &r.run));
    CLI_TRY(cli_profile(cli, r.run->request, repeat, &r.profile));
    if (other_device)
        CLI_TRY(cli_evaluate(cli, other_device, &work, 1, &reference));
    r.outcome_count = r.run->result_count;
    r.outcomes = cli_alloc(cli, r.outcome_count, sizeof *r.outcomes);
    for (size_t i = 0; i < r.outcome_count; i++) {
        outcome *one = &r.outcomes[i];
        *one = (outcome){work.runs_each ? model.sample_names[i] : NULL, r.run->results[i]};
        if (reference)
            cli_compare_results(&one->results, &reference->results[i],
                                anekit_device_name(other_device));
        CLI_TRY(finish_outcome(cli, &model, top, one));
    }
    if (cli->json)
        return print_json(cli, &model, &r, repeat * r.outcome_count);
    print_text(cli, &r, repeat * r.outcome_count);
    return CLI_OK;
}

const cli_command cli_run_command = {
    .name = "run",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Compile a .mil, .mlmodelc or .mlpackage and evaluate it",
    .example = "anekit run model.mlpackage --input x=x.npy --output-dir out",
    .flags = {cli_input_flags, cli_sample_flags, run_flags, cli_model_flags, cli_device_flags,
              cli_compile_flags, cli_cache_flags},
    .run = run_model,
};
