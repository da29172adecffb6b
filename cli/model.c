#include "model.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const cli_flag cli_model_flags[] = {
    {"function", "NAME", "the function to use (default: the model's own, or main)"},
    {"shape", "NAME=1x3x8", "fix the shape of a flexible input; may be repeated"},
    {"random-weights", "SEED", "use random values for weights whose file is absent"},
    {0},
};

const cli_flag cli_device_flags[] = {
    {"device", "NAME", "auto (default), cpu, ref, sim:CHIP or ane", 'd'},
    {"threads", "N", "CPU threads (default: one per core)"},
    {0},
};

const cli_flag cli_cache_flags[] = {
    {"cache-dir", "DIR", "where ane keeps compiled programs (default: $ANEKIT_CACHE_DIR)"},
    {0},
};

const cli_flag cli_compile_flags[] = {
    {"route", "NAME", "how to reach the ANE: client, memory or e5rt"},
    {"keep-bundle", "DIR", "on ane with --route e5rt, keep the compiled bundle for inspect"},
    {"as-written", NULL, "on sim and ane, do not rewrite the program for the chip"},
    {"no-check", NULL, "on sim and ane, do not refuse what the chip's rules forbid"},
    {"fallback", "cpu", "on sim and ane, run on the CPU what the chip cannot"},
    {"compile-timeout", "SECONDS", "how long to wait for Apple's compiler (default: 600)"},
    {0},
};

CLI_RELEASER(release_module, anekit_module_destroy)
CLI_RELEASER(release_device, anekit_device_destroy)

static bool parse_dims(const char *text, anekit_type *type)
{
    for (bool more = *text != '\0'; more; text += more) {
        char *end;
        errno = 0;
        if (*text < '0' || *text > '9' || type->rank == ANEKIT_MAX_RANK)
            return false;
        type->dims[type->rank++] = strtoll(text, &end, 10);
        text = end;
        more = *text == 'x' || *text == 'X' || *text == ',';
        if (errno || (*text && !more))
            return false;
    }
    return true;
}

static int parse_shapes(cli_context *cli, cli_model *model)
{
    model->shapes = cli_alloc(cli, cli_value_count(cli, "shape"), sizeof *model->shapes);
    for (const char *text; (text = cli_value_at(cli, "shape", model->shape_count));) {
        anekit_shape *shape = &model->shapes[model->shape_count++];
        const char *equals = strrchr(text, '=');
        if (!equals || equals == text || !parse_dims(equals + 1, &shape->type))
            return cli_usage(cli, "--shape is '%s', but must look like NAME=1x3x8", text);
        shape->name = cli_format(cli, "%.*s", (int)(equals - text), text);
    }
    return CLI_OK;
}

static int find_function(cli_context *cli, cli_model *model)
{
    const char *name = cli_value(cli, "function");
    model->function = anekit_module_find_function(model->module, name);
    if (model->function)
        return CLI_OK;
    const char *names = "";
    const anekit_function_info *function;
    for (size_t i = 0; i < CLI_MOST_NAMES && (function = anekit_module_function(model->module, i));
         i++)
        names = cli_format(cli, "%s%s%s", names, i ? ", " : "", function->name);
    return cli_fail(cli, "%s has no function '%s'; it has: %s", model->path, name, names);
}

int cli_load_model(cli_context *cli, anekit_missing_weights missing, cli_model *model)
{
    *model = (cli_model){.path = cli->operands[0]};
    uint64_t seed = 0;
    bool is_random = cli_has(cli, "random-weights");
    CLI_TRY(cli_integer(cli, "random-weights", 0, UINT32_MAX, &seed));
    CLI_TRY(parse_shapes(cli, model));
    anekit_load_options options = {
        sizeof options, is_random ? ANEKIT_MISSING_WEIGHTS_RANDOM : missing, (uint32_t)seed};
    model->load_status = anekit_module_load(model->path, &options, &model->module, cli->diags);
    const anekit_diag *last = anekit_diags_at(cli->diags, anekit_diags_count(cli->diags) - 1);
    if (!model->module && last && strcmp(last->code, "missing-weights") == 0)
        cli_note(cli, "to go on without the file, give --random-weights SEED");
    CLI_TRY(cli_status(model->load_status));
    cli_defer(cli, release_module, model->module);
    size_t missing_count = anekit_module_missing_weight_count(model->module);
    if (is_random && missing_count == 0)
        cli_note(cli, "no weight file is absent, so --random-weights changes nothing");
    else if (is_random)
        cli_note(cli, "%zu of the weights are random, as their file is absent", missing_count);
    return find_function(cli, model);
}

int cli_find_input(cli_context *cli, const cli_model *model, const char *name,
                   const anekit_port **out)
{
    const anekit_function_info *function = model->function;
    for (size_t i = 0; i < function->input_count; i++) {
        *out = function->inputs[i];
        if (strcmp((*out)->name, name) == 0)
            return CLI_OK;
    }
    const char *names = function->input_count ? "" : "none";
    for (size_t i = 0; i < function->input_count && i < CLI_MOST_NAMES; i++)
        names = cli_format(cli, "%s%s%s", names, i ? ", " : "", function->inputs[i]->name);
    return cli_fail(cli, "%s has no input '%s'; it has: %s", model->path, name, names);
}

int cli_open_device(cli_context *cli, const char *name, anekit_device **out)
{
    uint64_t threads = 0;
    CLI_TRY(cli_integer(cli, "threads", 0, 1024, &threads));
    anekit_device_options options = {sizeof options, .threads = threads,
                                     .cache_folder = cli_value(cli, "cache-dir")};
    anekit_status status =
        anekit_device_open(name ? name : cli_value(cli, "device"), &options, out, cli->diags);
    cli_defer(cli, release_device, *out);
    return status == ANEKIT_ERROR_ARGUMENT ? CLI_USAGE : cli_status(status);
}

static bool show_progress(void *context, const char *step, double elapsed_seconds)
{
    (void)context;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\033[K%s: %.0f s\r", step, elapsed_seconds);
    else if ((int)elapsed_seconds % 10 == 1)
        fprintf(stderr, "%s: %.0f s\n", step, elapsed_seconds);
    return true;
}

static bool is_given_as(const cli_context *cli, const char *flag, const char *value)
{
    return cli_has(cli, flag) && strcasecmp(cli_value(cli, flag), value) == 0;
}

int cli_compile_options(cli_context *cli, const cli_model *model, anekit_compile_options *out)
{
    double timeout_seconds = 0;
    CLI_TRY(cli_number(cli, "compile-timeout", 0.001, 1e6, &timeout_seconds));
    *out = (anekit_compile_options){
        .size = sizeof *out,
        .function = model->function->name,
        .shapes = model->shapes,
        .shape_count = model->shape_count,
        .route = cli_value(cli, "route"),
        .fallback = cli_value(cli, "fallback"),
        .as_written = cli_has(cli, "as-written"),
        .no_check = cli_has(cli, "no-check"),
        .keep_bundle = cli_value(cli, "keep-bundle"),
        .progress = show_progress,
        .timeout_ms = (uint64_t)(timeout_seconds * 1000),
    };
    if (out->keep_bundle &&
        !(is_given_as(cli, "device", "ane") && is_given_as(cli, "route", "e5rt")))
        return cli_usage(cli, "--keep-bundle needs --device ane and --route e5rt");
    if (out->route && !is_given_as(cli, "route", "client") &&
        !is_given_as(cli, "route", "memory") && !is_given_as(cli, "route", "e5rt") &&
        !is_given_as(cli, "route", "coreml"))
        return cli_usage(cli, "--route is '%s', but must be client, memory, e5rt or coreml",
                         out->route);
    if (out->fallback && strcmp(out->fallback, "cpu") != 0)
        return cli_usage(cli, "--fallback is '%s', but must be cpu", out->fallback);
    return CLI_OK;
}

CLI_RELEASER(release_array, anekit_array_destroy)

int cli_new_array(cli_context *cli, const anekit_type *type, anekit_array *out)
{
    anekit_array *array;
    CLI_TRY(cli_status(anekit_array_create(type, &array, cli->diags)));
    cli_defer(cli, release_array, array);
    *out = *array;
    return CLI_OK;
}
