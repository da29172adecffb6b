/* anekit run */
#include "placement.h"
#include "profile.h"
#include "results.h"

#include <string.h>

static const cli_flag run_flags[] = {
    {"output-dir", "DIR", "write DIR/NAME.npy for each output of the first run", 'o'},
    {"repeat", "N", "run N times and report the median time"},
    {"profile", NULL, "then run as often again, and show the time of each op (cpu only)"},
    {"compare", "DEVICE", "also run there, and show each output's relative error"},
    {0},
};

typedef struct evaluation {
    anekit_device *device;
    anekit_program *program;
    anekit_request *request;
    double compile_ms, run_ms;
    cli_results results;
    anekit_profile *profile;
} evaluation;

CLI_RELEASER(release_program, anekit_program_destroy)
CLI_RELEASER(release_request, anekit_request_destroy)

/* The first is the run's own. With those of --samples, it calibrates the scales on sim and ane. */
static int load_samples(cli_context *cli, cli_model *model, anekit_sample **samples, size_t *count)
{
    CLI_TRY(cli_load_samples(cli, model, samples, count));
    if (!cli_has(cli, "samples") || !cli_has(cli, "input"))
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
    for (size_t i = 0; i < sample->input_count; i++) {
        const anekit_sample_input *input = &sample->inputs[i];
        anekit_buffer *buffer = anekit_request_buffer(run->request, input->name, cli->diags);
        CLI_TRY(cli_status(anekit_buffer_write(buffer, &input->array, cli->diags)));
    }
    cli_flush_diags(cli);
    return CLI_OK;
}

/* States carry over from run to run, so the results are those of the first. */
static int evaluate(cli_context *cli, size_t repeat, evaluation *run)
{
    double *times = cli_alloc(cli, repeat, sizeof *times);
    for (size_t i = 0; i < repeat; i++) {
        double start = cli_now_ms();
        CLI_TRY(cli_status(anekit_request_run(run->request, cli->diags)));
        times[i] = cli_now_ms() - start;
        if (i == 0)
            CLI_TRY(cli_read_results(cli, run->program, run->request, &run->results));
    }
    run->run_ms = cli_median(times, repeat);
    return CLI_OK;
}

static int print_json(cli_context *cli, const cli_model *model, const evaluation *run,
                      size_t repeat)
{
    json_t *object = json_pack(
        "{ss ss ss? so sf sf sI sI so so}", "device", anekit_device_name(run->device),
        "device_detail", anekit_device_detail(run->device), "route",
        anekit_program_route(run->program), "function", cli_json_string(model->function->name),
        "compile_ms", run->compile_ms, "run_ms", run->run_ms, "runs", (json_int_t)repeat,
        "dispatches", (json_int_t)anekit_program_dispatch_count(run->program), "outputs",
        cli_results_json(&run->results, ANEKIT_PORT_OUTPUT), "states",
        cli_results_json(&run->results, ANEKIT_PORT_STATE));
    object = cli_with_profile(object, run->profile);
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
    putchar('\n');
    cli_print_results(cli, &run->results);
    cli_print_profile(cli, run->profile);
}

static int run_model(cli_context *cli)
{
    uint64_t repeat = 1;
    evaluation run = {0}, reference = {0};
    const char *folder = cli_value(cli, "output-dir");
    CLI_TRY(cli_integer(cli, "repeat", 1, 10000000, &repeat));
    CLI_TRY(cli_open_device(cli, NULL, &run.device));
    if (cli_has(cli, "compare"))
        CLI_TRY(cli_open_device(cli, cli_value(cli, "compare"), &reference.device));

    cli_model model;
    anekit_sample *sample;
    size_t sample_count;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_FAIL, &model));
    CLI_TRY(load_samples(cli, &model, &sample, &sample_count));
    CLI_TRY(prepare(cli, &model, sample, sample_count, &run));
    CLI_TRY(evaluate(cli, repeat, &run));
    CLI_TRY(cli_profile(cli, run.request, repeat, &run.profile));
    if (reference.device) {
        CLI_TRY(prepare(cli, &model, sample, sample_count, &reference));
        CLI_TRY(evaluate(cli, 1, &reference));
        cli_compare_results(&run.results, &reference.results, anekit_device_name(reference.device));
    }
    if (folder) {
        CLI_TRY(cli_make_folder(cli, folder));
        CLI_TRY(cli_save_results(cli, &run.results, folder));
    }
    if (cli->json)
        return print_json(cli, &model, &run, repeat);
    print_text(cli, &run, repeat);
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
