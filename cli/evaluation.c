#include "evaluation.h"

#include <string.h>

static const anekit_type *shape_in(const anekit_sample *sample, const char *name)
{
    for (size_t i = 0; i < sample->input_count; i++)
        if (strcmp(sample->inputs[i].name, name) == 0)
            return &sample->inputs[i].array.type;
    return NULL;
}

bool cli_same_shapes(const anekit_sample *a, const anekit_sample *b)
{
    for (size_t i = 0; i < a->input_count; i++) {
        const anekit_type *own = &a->inputs[i].array.type, *other = shape_in(b, a->inputs[i].name);
        if (other && memcmp(own->dims, other->dims, (size_t)own->rank * sizeof *own->dims) != 0)
            return false;
    }
    return true;
}

static void release_evaluation(void *object)
{
    cli_evaluation *run = object;
    anekit_request_destroy(run->request);
    anekit_program_destroy(run->program);
}

/* For the shapes of sample `first`. It and those like it that follow calibrate the scales. */
static int compile(cli_context *cli, const cli_workload *work, size_t first, cli_evaluation *run)
{
    anekit_compile_options options;
    CLI_TRY(cli_compile_options(cli, work->model, &options));
    options.samples = &work->samples[first];
    while (first + options.sample_count < work->sample_count &&
           cli_same_shapes(options.samples, &options.samples[options.sample_count]))
        options.sample_count++;
    anekit_shape *shapes = cli_alloc(cli, options.shape_count, sizeof *shapes);
    for (size_t i = 0; i < options.shape_count; i++) {
        const anekit_type *own = shape_in(options.samples, options.shapes[i].name);
        shapes[i] = (anekit_shape){options.shapes[i].name, own ? *own : options.shapes[i].type};
    }
    options.shapes = shapes;
    double start = cli_now_ms();
    anekit_status status = anekit_device_compile(run->device, work->model->module, &options,
                                                 &run->program, cli->diags);
    if (run->result_count <= first)
        run->compile_ms += cli_now_ms() - start;
    if (status != ANEKIT_OK && work->runs_each && work->model->sample_names[first])
        cli_note(cli, "that was for the sample %s", work->model->sample_names[first]);
    return cli_status(status);
}

/* Every buffer is made now, so that the first run's time does not include that. The states are
 * those of `earlier`, unless that is NULL. */
static int make_request(cli_context *cli, const cli_model *model, anekit_request *earlier,
                        cli_evaluation *run)
{
    CLI_TRY(cli_status(anekit_request_create(run->program, &run->request, cli->diags)));
    const anekit_port *port;
    for (size_t i = 0; (port = anekit_program_port(run->program, i)); i++) {
        bool carries = earlier && port->kind == ANEKIT_PORT_STATE;
        anekit_buffer *buffer =
            anekit_request_buffer(carries ? earlier : run->request, port->name, cli->diags);
        if (!buffer)
            return cli_fail(cli, "cannot make port '%s' of %s", port->name, model->path);
        if (carries)
            CLI_TRY(cli_status(anekit_request_bind(run->request, port->name, buffer, cli->diags)));
    }
    cli_flush_diags(cli);
    return CLI_OK;
}

/* Only one program is kept, since a folder of clips may have a length for each. */
static int prepare(cli_context *cli, const cli_workload *work, size_t first, cli_evaluation *run)
{
    cli_evaluation earlier = *run;
    run->program = NULL;
    run->request = NULL;
    int code = compile(cli, work, first, run);
    if (code == CLI_OK)
        code = make_request(cli, work->model, earlier.request, run);
    release_evaluation(&earlier);
    return code;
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

int cli_evaluate(cli_context *cli, anekit_device *device, const cli_workload *work, size_t repeat,
                 const cli_evaluation **out)
{
    const size_t count = work->runs_each ? work->sample_count : 1;
    double *times = cli_alloc(cli, repeat * count, sizeof *times);
    cli_evaluation *run = cli_alloc(cli, 1, sizeof *run);
    *run = (cli_evaluation){device, .results = cli_alloc(cli, count, sizeof *run->results)};
    *out = run;
    cli_defer(cli, release_evaluation, run);
    for (size_t i = 0; i < repeat * count; i++) {
        const anekit_sample *sample = &work->samples[i % count];
        if (i == 0 || !cli_same_shapes(sample, &work->samples[(i - 1) % count]))
            CLI_TRY(prepare(cli, work, i % count, run));
        if (i == 0 || count > 1)
            CLI_TRY(write_inputs(cli, work->model, sample, i > 0, run->request));
        double start = cli_now_ms();
        CLI_TRY(cli_status(anekit_request_run(run->request, cli->diags)));
        times[i] = cli_now_ms() - start;
        if (i < count)
            CLI_TRY(cli_read_results(cli, run->program, run->request,
                                     &run->results[run->result_count++]));
    }
    run->run_ms = cli_median(times, repeat * count);
    return CLI_OK;
}
