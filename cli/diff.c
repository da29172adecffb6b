/* anekit diff: the first op that goes wrong on a device. */
#include "findings.h"
#include "model.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const cli_flag diff_flags[] = {
    {"tolerance", "X", "the largest relative error of an output that passes (default: 0.05)"},
    {"all", NULL, "list every value, not only the outputs and the op at fault"},
    {"route", "ROUTE", "client, memory, e5rt, or coreml to run on the CPU what Core ML would"},
    {"fallback", "cpu", "run on the CPU what the chip cannot"},
    {"no-check", NULL, "do not refuse what the chip's rules forbid"},
    {"compile-timeout", "SECONDS", "how long to wait for Apple's compiler (default: 600)"},
    {0},
};

CLI_RELEASER(release_result, anekit_diff_result_destroy)

/* JSON has no infinity, and here it is often the point. */
static json_t *number_json(double value)
{
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "nan"
                                         : value > 0  ? "inf"
                                                      : "-inf");
}

/* An error stays a number, so that scripts can compare and sort. */
static json_t *error_json(double error)
{
    return json_real(fmin(error, FLT_MAX));
}

static json_t *line_json(uint32_t line)
{
    return line ? json_integer(line) : json_null();
}

static json_t *fault_json(const anekit_diff_fault *fault)
{
    json_t *index = json_array(), *inputs = json_array();
    for (size_t i = 0; i < fault->rank; i++)
        cli_json_append(&index, json_integer(fault->index[i]));
    for (size_t i = 0; i < fault->operand_count; i++) {
        const anekit_diff_operand *operand = fault->operands[i];
        cli_json_append(&inputs, json_pack("{ss so so so}", "param", operand->param, "name",
                                           cli_json_string(operand->name), "least",
                                           number_json(operand->least), "greatest",
                                           number_json(operand->greatest)));
    }
    const anekit_place *place = fault->place;
    return json_pack("{so ss so so so so so so so so so so so}", "name",
                     cli_json_string(place->name), "op", place->op, "line", line_json(place->line),
                     "layer", cli_json_string(place->layer), "rule", cli_json_string(fault->rule),
                     "message", cli_json_string(fault->message), "fix", cli_json_string(fault->fix),
                     "evidence", cli_json_string(fault->evidence), "own_error",
                     error_json(fault->own_error), "index", index, "inputs", inputs, "wanted",
                     number_json(fault->wanted), "got", number_json(fault->got));
}

static int print_json(cli_context *cli, const char *device, const anekit_diff_result *result)
{
    json_t *values = json_array();
    for (size_t i = 0; i < result->value_count; i++) {
        const anekit_diff_value *value = result->values[i];
        cli_json_append(&values,
                        json_pack("{so ss so sb so so}", "name", cli_json_string(value->name), "op",
                                  value->op, "line", line_json(value->line), "output",
                                  value->is_output, "error", error_json(value->error), "own_error",
                                  error_json(value->own_error)));
    }
    return cli_print_json(
        cli, json_pack("{ss sb sf so so sI sb so so so}", "device", device, "ok", result->ok,
                       "tolerance", result->tolerance, "error", error_json(result->error),
                       "worst_port", cli_json_string(result->worst_port), "sample",
                       (json_int_t)result->sample, "random_inputs", !cli_has_samples(cli), "first",
                       result->first ? fault_json(result->first) : json_null(), "explanation",
                       cli_json_string(result->explanation), "values", values));
}

static void print_fault(cli_context *cli, const char *device, const anekit_diff_fault *fault)
{
    anekit_finding finding = {fault->rule ? fault->rule : "no known rule",
                              ANEKIT_FINDING_ERROR,
                              &device,
                              1,
                              fault->file,
                              fault->message,
                              fault->fix,
                              fault->evidence,
                              &fault->place,
                              1};
    cli_print_finding(cli, stdout, &finding);
    printf("\nThe worst element is [");
    for (size_t i = 0; i < fault->rank; i++)
        printf("%s%" PRId64, i ? ", " : "", fault->index[i]);
    printf("]:\n");
    for (size_t i = 0; i < fault->operand_count; i++) {
        const anekit_diff_operand *operand = fault->operands[i];
        printf("    %-9s %.7g", cli_format(cli, "%s:", operand->param), operand->least);
        if (operand->greatest > operand->least)
            printf(" to %.7g", operand->greatest);
        printf("%s\n", operand->name ? cli_printable(cli_format(cli, " (%s)", operand->name)) : "");
    }
    printf("    wanted:   %.7g\n    got:      %.7g\n\n", isnan(fault->wanted) ? NAN : fault->wanted,
           isnan(fault->got) ? NAN : fault->got); /* never "-nan" */
}

static void print_text(cli_context *cli, const char *device, const anekit_diff_result *result,
                       size_t sample_count)
{
    if (result->first)
        print_fault(cli, device, result->first);
    cli_table table = {cli, "llrrr"};
    cli_cells(&table, "value\top\tline\terror\town error");
    for (size_t i = 0; i < result->value_count; i++) {
        const anekit_diff_value *value = result->values[i];
        bool is_first = result->first && strcmp(value->name, result->first->place->name) == 0;
        if (!value->is_output && !is_first && !cli_has(cli, "all"))
            continue;
        cli_cell(&table, "%s", value->name);
        cli_cell(&table, "%s", value->op);
        cli_cell(&table, "%s", value->line ? cli_format(cli, "%u", (unsigned)value->line) : "");
        cli_cell(&table, "%.2g", value->error);
        cli_cell(&table, "%.2g", value->own_error);
    }
    cli_print_table(&table);
    printf("\n%s %s fp32: the largest error is %.2g", device,
           result->ok ? "agrees with" : "differs from", result->error);
    if (result->worst_port)
        printf(", in '%s'", cli_printable(cli_format(cli, "%s", result->worst_port)));
    if (sample_count > 1)
        printf(" on sample %zu of %zu", result->sample + 1, sample_count);
    printf(", and the tolerance is %.2g.\n", result->tolerance);
    if (result->explanation)
        printf("Cause: %s.\n", cli_printable(cli_format(cli, "%s", result->explanation)));
}

static int diff_model(cli_context *cli)
{
    anekit_device *device;
    anekit_compile_options compile;
    anekit_diff_options options = {sizeof options, &compile, .tolerance = ANEKIT_DIFF_TOLERANCE};
    CLI_TRY(cli_number(cli, "tolerance", 0, 1e30, &options.tolerance));
    options.tolerance = fmax(options.tolerance, DBL_MIN); /* 0 would be the default */
    CLI_TRY(cli_open_device(cli, NULL, &device));

    cli_model model;
    anekit_sample *samples;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_FAIL, &model));
    /* Taken before the first sample adds its shapes, so that each may have its own. */
    CLI_TRY(cli_compile_options(cli, &model, &compile));
    model.fills_inputs = !cli_has_samples(cli);
    if (model.fills_inputs)
        cli_note(cli, "no inputs were given, so these are random, with seed 0; many faults need "
                      "real data, from --input or --samples");
    size_t count;
    CLI_TRY(cli_load_samples(cli, &model, &samples, &count));

    anekit_diff_result *result;
    CLI_TRY(cli_status(
        anekit_device_diff(device, model.module, samples, count, &options, &result, cli->diags)));
    cli_defer(cli, release_result, result);
    cli_flush_diags(cli);
    if (cli->json)
        CLI_TRY(print_json(cli, anekit_device_name(device), result));
    else
        print_text(cli, anekit_device_name(device), result, count);
    return result->ok ? CLI_OK : CLI_FAILED;
}

const cli_command cli_diff_command = {
    .name = "diff",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Run a program as written, and name the first op that goes wrong",
    .example = "anekit diff model.mlpackage --device sim:m4 --route coreml --samples samples/",
    .flags = {diff_flags, cli_input_flags, cli_sample_flags, cli_model_flags, cli_device_flags,
              cli_cache_flags},
    .run = diff_model,
};
