/* anekit check: what a chip will refuse, get wrong or run slowly. */
#include "findings.h"
#include "model.h"

#include <ctype.h>
#include <string.h>

static const cli_flag check_flags[] = {
    {"chip", "CHIP", "m1 to m5, as in m4-pro; a14 and later; a phone; or all (the default)"},
    {"route", "ROUTE", "client (the default), memory, e5rt, or coreml if it ships through Core ML"},
    {"ignore", "RULE[:OP]", "drop a rule's findings, or those at one op; may be repeated"},
    {"strict", NULL, "exit with 1 on a warning too"},
    {0},
};

CLI_RELEASER(release_report, anekit_report_destroy)

typedef struct verdict {
    const anekit_report *report;
    const anekit_chip *chip; /* NULL: all */
    const char *route;
    size_t counts[ANEKIT_FINDING_INVALID + 1];
    bool passes;
} verdict;

static int read_options(cli_context *cli, anekit_check_options *options)
{
    if (cli_value_count(cli, "chip") > 1)
        return cli_usage(cli, "--chip is given more than once; name one chip, or all");
    *options = (anekit_check_options){sizeof *options, cli_value(cli, "chip"),
                                      cli_value(cli, "route"), cli_value(cli, "function")};
    options->ignore_count = cli_value_count(cli, "ignore");
    const char **ignore = cli_alloc(cli, options->ignore_count + 1, sizeof *ignore);
    for (size_t i = 0; i < options->ignore_count; i++)
        ignore[i] = cli_value_at(cli, "ignore", i);
    options->ignore = ignore;

    /* A report on nothing tells wrong usage before a large model is read. */
    anekit_report *empty;
    anekit_status status = anekit_report_from_diags(cli->diags, options, &empty, cli->diags);
    anekit_report_destroy(empty);
    return status == ANEKIT_ERROR_ARGUMENT ? CLI_USAGE : cli_status(status);
}

/* Whether the program is at fault, rather than the path to it or this machine. */
static bool is_illegal(const cli_context *cli, anekit_status status)
{
    const anekit_diag *cause = anekit_diags_at(cli->diags, 0);
    bool has_line = cause && cause->line > 0;
    return status == ANEKIT_ERROR_INVALID ||
           (has_line && (status == ANEKIT_ERROR_UNSUPPORTED || status == ANEKIT_ERROR_ARGUMENT));
}

static int make_report(cli_context *cli, anekit_check_options *options, anekit_report **report)
{
    cli_model model;
    int code = cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_ALLOW, &model);
    if (code != CLI_OK) {
        if (!is_illegal(cli, model.load_status))
            return code;
        CLI_TRY(cli_status(anekit_report_from_diags(cli->diags, options, report, NULL)));
        anekit_diags_clear(cli->diags);
        return CLI_OK;
    }
    /* Only --shape says that a flexible input is fixed, so take them before the samples add theirs.
     */
    options->shapes = model.shapes;
    options->shape_count = model.shape_count;
    if (cli_has_samples(cli)) {
        anekit_sample *samples;
        CLI_TRY(cli_load_samples(cli, &model, &samples, &options->sample_count));
        options->samples = samples;
    }
    return cli_status(anekit_module_check(model.module, options, report, cli->diags));
}

static int print_json(cli_context *cli, const verdict *result)
{
    json_t *findings = json_array(), *chips = json_array();
    bool failed = false;
    for (size_t i = 0; i < anekit_report_count(result->report); i++)
        failed |= json_array_append_new(findings,
                                        cli_finding_json(anekit_report_at(result->report, i))) != 0;
    const anekit_chip *chip;
    for (size_t i = 0; (chip = anekit_chip_at(i)); i++) {
        if (result->chip ? chip == result->chip : strcmp(chip->name, chip->generation) == 0)
            failed |= json_array_append_new(chips, json_string(chip->name)) != 0;
    }
    json_t *object =
        json_pack("{so ss so sb sb so}", "model", cli_json_string(cli->operands[0]), "route",
                  result->route, "chips", chips, "inferred", result->chip && result->chip->inferred,
                  "ok", result->passes, "findings", findings);
    if (failed)
        json_decref(object);
    return cli_print_json(cli, failed ? NULL : object);
}

static void print_summary(const verdict *result)
{
    const size_t *counts = result->counts;
    if (counts[ANEKIT_FINDING_INVALID]) {
        puts("The program is not legal, so no chip was checked.");
        return;
    }
    const char *separator = "";
    for (int severity = ANEKIT_FINDING_ERROR; severity >= ANEKIT_FINDING_NOTE; severity--) {
        if (counts[severity] == 0)
            continue;
        printf("%s%zu %s%s", separator, counts[severity],
               anekit_finding_severity_name((anekit_finding_severity)severity),
               counts[severity] == 1 ? "" : "s");
        separator = ", ";
    }
    printf("%s for %s", *separator ? "" : "No findings",
           result->chip ? result->chip->label : "M1 to M5");
    if (result->chip && result->chip->inferred)
        printf(" (inferred: checked as %s)", result->chip->generation);
    printf(", on the %s route.\n", result->route);
}

static void suggest_repair(cli_context *cli, const verdict *result)
{
    bool via_coreml = strcmp(result->route, "coreml") == 0;
    if (result->counts[ANEKIT_FINDING_ERROR] + result->counts[ANEKIT_FINDING_WARNING] == 0)
        return;
    fflush(stdout);
    cli_note(cli, "%s`anekit convert --legalize %s%s` repairs what it can, and lists the rest",
             via_coreml ? "" : "this is the program as written, and `run` rewrites it first; ",
             result->chip ? result->chip->name
             : via_coreml ? "all"
                          : "CHIP",
             via_coreml ? " --route coreml" : "");
}

static const char *lower_case(cli_context *cli, const char *text)
{
    char *copy = cli_format(cli, "%s", text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static int check_model(cli_context *cli)
{
    anekit_check_options options;
    anekit_report *report = NULL;
    CLI_TRY(read_options(cli, &options));
    CLI_TRY(make_report(cli, &options, &report));
    cli_defer(cli, release_report, report);

    verdict result = {report, .route = lower_case(cli, options.route ? options.route : "client")};
    (void)anekit_chip_find(options.chip, &result.chip, NULL);
    size_t count = anekit_report_count(report);
    for (size_t i = 0; i < count; i++)
        result.counts[anekit_report_at(report, i)->severity]++;
    anekit_finding_severity least_failure =
        cli_has(cli, "strict") ? ANEKIT_FINDING_WARNING : ANEKIT_FINDING_ERROR;
    result.passes = count == 0 || anekit_report_at(report, 0)->severity < least_failure;

    if (cli->json) {
        CLI_TRY(print_json(cli, &result));
    } else {
        for (size_t i = 0; i < count; i++) {
            cli_print_finding(cli, stdout, anekit_report_at(report, i));
            putchar('\n');
        }
        print_summary(&result);
        suggest_repair(cli, &result);
    }
    return result.passes ? CLI_OK : CLI_FAILED;
}

const cli_command cli_check_command = {
    .name = "check",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Find what the Neural Engine will refuse, get wrong or run slowly",
    .example = "anekit check model.mlpackage --chip iphone-15-pro --route coreml",
    .flags = {check_flags, cli_model_flags, cli_input_flags, cli_sample_flags},
    .run = check_model,
};
