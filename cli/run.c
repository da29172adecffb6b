/* anekit run */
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

typedef struct evaluation {
    anekit_device *device;
    anekit_program *program;
    anekit_request *request;
    double compile_ms, run_ms;
    outcome *outcomes;
    size_t outcome_count;
    anekit_profile *profile;
} evaluation;

CLI_RELEASER(release_program, anekit_program_destroy)
CLI_RELEASER(release_request, anekit_request_destroy)

/* The first is the run's own. With those of --samples, it calibrates the scales on sim and ane. */
static int load_samples(cli_context *cli, cli_model *model, anekit_sample **samples, size_t *count)
{
    model->prefers_folders = cli_has(cli, "each");
    CLI_TRY(cli_load_samples(cli, model, samples, count));
    if (!cli_has(cli, "samples") || !cli_has(cli, "input") || cli_has(cli, "each"))
        return CLI_OK;
    anekit_sample own = **samples;
    model->prefers_folders = true;
    CLI_TRY(cli_load_samples(cli, model, samples, count));
    anekit_sample *all = cli_alloc(cli, *count + 1, sizeof *all);
    all[0] = own;
    memcpy(all + 1, *samples, *count * sizeof *all);
    *count += 1;
    *samples = all;
    return CLI_OK;
}

static int prepare(cli_context *cli, const cli_model *model, const anekit_sample *sample,
                   size_t sample_count, evaluation *run)
{
    anekit_compile_options options;
    CLI_TRY(cli_compile_options(cli, model, &options));
    options.samples = sample;
    options.sample_count = sample_count;
    double start = cli_now_ms();
    CLI_TRY(cli_status(
        anekit_device_compile(run->device, model->module, &options, &run->program, cli->diags)));
    run->compile_ms = cli_now_ms() - start;
    cli_defer(cli, release_program, run->program);
    CLI_TRY(cli_status(anekit_request_create(run->program, &run->request, cli->diags)));
    cli_defer(cli, release_request, run->request);
    /* Every buffer is made now, so that the first run's time does not include that. */
    const anekit_port *port;
    for (size_t i = 0; (port = anekit_program_port(run->program, i)); i++)
        if (!anekit_request_buffer(run->request, port->name, cli->diags))
            return cli_fail(cli, "cannot make port '%s' of %s", port->name, model->path);
    cli_flush_diags(cli);
    return CLI_OK;
}

static int write_inputs(cli_context *cli, const cli_model *model, const anekit_sample *sample,
                        bool keeps_states, anekit_request *request)
{
    for (size_t i = 0; i < sample->input_count; i++) {
        const anekit_sample_input *input = &sample->inputs[i];
        if (keeps_states && anekit_description_find(model->description, input->name)->port->kind ==
                                ANEKIT_PORT_STATE)
            continue;
        anekit_buffer *buffer = anekit_request_buffer(request, input->name, cli->diags);
        CLI_TRY(cli_status(anekit_buffer_write(buffer, &input->array, cli->diags)));
    }
    return CLI_OK;
}

/* States carry over from run to run, so the results are those of the first pass. */
static int evaluate(cli_context *cli, const cli_model *model, const anekit_sample *samples,
                    size_t count, size_t repeat, evaluation *run)
{
    double *times = cli_alloc(cli, repeat * count, sizeof *times);
    run->outcomes = cli_alloc(cli, count, sizeof *run->outcomes);
    run->outcome_count = count;
    for (size_t i = 0; i < repeat * count; i++) {
        if (i == 0 || count > 1)
            CLI_TRY(write_inputs(cli, model, &samples[i % count], i > 0, run->request));
        double start = cli_now_ms();
        CLI_TRY(cli_status(anekit_request_run(run->request, cli->diags)));
        times[i] = cli_now_ms() - start;
        if (i < count)
            CLI_TRY(cli_read_results(cli, run->program, run->request, &run->outcomes[i].results));
    }
    run->run_ms = cli_median(times, repeat * count);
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

static json_t *with_outcomes(const cli_context *cli, json_t *object, const evaluation *run)
{
    json_t *all = json_array();
    for (size_t i = 0; i < run->outcome_count; i++)
        cli_json_append(&all, outcome_json(&run->outcomes[i]));
    int failed = cli_has(cli, "each") ? json_object_set(object, "samples", all)
                                      : json_object_update(object, json_array_get(all, 0));
    json_decref(all);
    if (failed)
        json_decref(object);
    return failed ? NULL : object;
}

static int print_json(cli_context *cli, const cli_model *model, const evaluation *run,
                      size_t repeat)
{
    json_t *object = json_pack(
        "{ss ss ss? so sf sf sI sI}", "device", anekit_device_name(run->device), "device_detail",
        anekit_device_detail(run->device), "route", anekit_program_route(run->program), "function",
        cli_json_string(model->function->name), "compile_ms", run->compile_ms, "run_ms",
        run->run_ms, "runs", (json_int_t)repeat, "dispatches",
        (json_int_t)anekit_program_dispatch_count(run->program));
    object = cli_with_profile(with_outcomes(cli, object, run), run->profile);
    return cli_print_json(cli, cli_with_placement(object, anekit_program_placement(run->program)));
}

static void print_text(cli_context *cli, const evaluation *run, size_t repeat)
{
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
    for (const outcome *one = run->outcomes; one < run->outcomes + run->outcome_count; one++) {
        putchar('\n');
        if (one->name)
            printf("sample   %s\n", cli_printable(cli_format(cli, "%s", one->name)));
        cli_print_results(cli, &one->results);
        cli_print_ranking(cli, &one->ranking);
    }
    cli_print_profile(cli, run->profile);
}

static int run_model(cli_context *cli)
{
    uint64_t repeat = 1, top = 5;
    evaluation run = {0}, reference = {0};
    bool runs_each = cli_has(cli, "each");
    if (runs_each && !cli_has(cli, "samples"))
        return cli_usage(cli, "--each needs --samples DIR");
    CLI_TRY(cli_integer(cli, "repeat", 1, 10000000, &repeat));
    CLI_TRY(cli_integer(cli, "top", 0, UINT32_MAX, &top));
    CLI_TRY(cli_open_device(cli, NULL, &run.device));
    if (cli_has(cli, "compare"))
        CLI_TRY(cli_open_device(cli, cli_value(cli, "compare"), &reference.device));

    cli_model model;
    anekit_sample *sample;
    size_t sample_count;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_FAIL, &model));
    CLI_TRY(load_samples(cli, &model, &sample, &sample_count));
    CLI_TRY(prepare(cli, &model, sample, sample_count, &run));
    size_t count = runs_each ? sample_count : 1;
    CLI_TRY(evaluate(cli, &model, sample, count, repeat, &run));
    CLI_TRY(cli_profile(cli, run.request, repeat, &run.profile));
    if (reference.device) {
        CLI_TRY(prepare(cli, &model, sample, sample_count, &reference));
        CLI_TRY(evaluate(cli, &model, sample, count, 1, &reference));
    }
    for (size_t i = 0; i < count; i++) {
        outcome *one = &run.outcomes[i];
        one->name = runs_each ? model.sample_names[i] : NULL;
        if (reference.device)
            cli_compare_results(&one->results, &reference.outcomes[i].results,
                                anekit_device_name(reference.device));
        CLI_TRY(finish_outcome(cli, &model, top, one));
    }
    if (cli->json)
        return print_json(cli, &model, &run, repeat * count);
    print_text(cli, &run, repeat * count);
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
