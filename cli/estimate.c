/* anekit estimate */
#include "model.h"

#include <stdlib.h>

enum {
    OPS_SHOWN = 15
};

static const cli_flag estimate_flags[] = {
    {"chip", "CHIP", "m1 to m5, with -pro, -max or -ultra, or a phone (default: m4)"},
    {"all", NULL, "list every op in program order, not only the slowest"},
#ifndef AK_WITHOUT_LLM
    {"context", "N", "for a Hugging Face model: the tokens held (default: 2048)"},
    {"chunk", "N", "for a Hugging Face model: the tokens in a pass over a prompt (default: 128)"},
    {"weights", "TYPE", "for a Hugging Face model: fp16 or int8 (default: fp16)"},
#endif
    {0},
};

CLI_RELEASER(release_estimate, anekit_estimate_destroy)

static json_t *estimate_json(const anekit_estimate *estimate)
{
    json_t *ops = json_array();
    for (size_t i = 0; i < estimate->op_count; i++) {
        const anekit_op_estimate *op = estimate->ops[i];
        json_array_append_new(
            ops, json_pack("{so ss so sf ss sf sf sf sf sf}", "name", cli_json_string(op->name),
                           "op", op->op, "line", op->line ? json_integer(op->line) : json_null(),
                           "ms", op->ms, "bound", op->bound, "flops", op->flops, "mac_flops",
                           op->mac_flops, "vector_steps", op->vector_steps, "weight_bytes",
                           op->weight_bytes, "activation_bytes", op->activation_bytes));
    }
    return json_pack("{ss sb ss sb sf sf sf sf sf sf s{sf sf} so}", "chip", estimate->chip->name,
                     "inferred", estimate->chip->inferred, "calibrated_on",
                     estimate->calibrated_on->name, "measured", false, "device_ms",
                     estimate->device_ms, "dispatch_ms", estimate->dispatch_ms, "copy_ms",
                     estimate->copy_ms, "input_bytes", estimate->input_bytes, "output_bytes",
                     estimate->output_bytes, "flops", estimate->flops, "model_error", "median",
                     estimate->median_error, "p90", estimate->p90_error, "ops", ops);
}

static int slowest_first(const void *left, const void *right)
{
    const anekit_op_estimate *a = left, *b = right;
    return a->ms != b->ms ? (a->ms < b->ms) - (a->ms > b->ms)
                          : (a->line > b->line) - (a->line < b->line);
}

static void print_ops(cli_context *cli, const anekit_estimate *estimate)
{
    size_t count = estimate->op_count, shown = count;
    anekit_op_estimate *ops = cli_alloc(cli, count, sizeof *ops);
    for (size_t i = 0; i < count; i++)
        ops[i] = *estimate->ops[i];
    if (!cli_has(cli, "all")) {
        qsort(ops, count, sizeof *ops, slowest_first);
        for (shown = 0; shown < count && shown < OPS_SHOWN && ops[shown].ms > 0;)
            shown++;
    }
    cli_table table = {cli, "rllrrlrr"};
    cli_cells(&table, "line\tname\top\tms\tshare\tbound\tMFLOP\tMB moved");
    for (size_t i = 0; i < shown; i++) {
        const anekit_op_estimate *op = &ops[i];
        cli_cell(&table, "%s", op->line ? cli_format(cli, "%u", op->line) : "-");
        cli_cell(&table, "%s", op->name);
        cli_cells(&table, cli_format(cli, "%s\t%.4f\t%.1f%%\t%s\t%.1f\t%.2f", op->op, op->ms,
                                     100 * op->ms / estimate->device_ms, op->bound, op->flops / 1e6,
                                     (op->weight_bytes + op->activation_bytes) / 1e6));
    }
    cli_print_table(&table);
    if (shown < count)
        printf("  and %zu more; --all lists them\n", count - shown);
}

static void print_summary(const anekit_estimate *estimate)
{
    printf("Predicted, not measured, for the %s", estimate->chip->label);
    if (estimate->calibrated_on != estimate->chip)
        printf(", inferred from timings of the %s", estimate->calibrated_on->label);
    printf("\n\ndevice   %.3f ms, of which the dispatch is %.3f ms (%.2f TFLOP/s)\n",
           estimate->device_ms, estimate->dispatch_ms, estimate->flops / estimate->device_ms / 1e9);
    printf("copies   %.3f ms more, if the ports' %.2f MB pass through ordinary memory\n",
           estimate->copy_ms, (estimate->input_bytes + estimate->output_bytes) / 1e6);
    printf("error    within %.0f%% on half of the published timings, and %.0f%% on nine in ten;\n"
           "         those are single layers and chains, so a whole model may be further off\n\n",
           100 * estimate->median_error, 100 * estimate->p90_error);
}

static int estimate_model(cli_context *cli)
{
    const char *chip = cli_has(cli, "chip") ? cli_value(cli, "chip") : "m4";
    const anekit_chip *known;
    if (anekit_chip_find(chip, &known, cli->diags) != ANEKIT_OK)
        return CLI_USAGE;
#ifndef AK_WITHOUT_LLM
    if (cli_is_language_model(cli, cli->operands[0]))
        return cli_estimate_language_model(cli, chip);
    if (cli_has(cli, "context") || cli_has(cli, "chunk") || cli_has(cli, "weights"))
        return cli_usage(cli,
                         "--context, --chunk and --weights are for a Hugging Face model, "
                         "and %s is no folder with a config.json",
                         cli->operands[0]);
#endif
    cli_model model;
    anekit_estimate *estimate;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_ALLOW, &model));
    anekit_estimate_options options = {sizeof options, model.function->name, model.shapes,
                                       model.shape_count};
    CLI_TRY(
        cli_status(anekit_module_estimate(model.module, chip, &options, &estimate, cli->diags)));
    cli_defer(cli, release_estimate, estimate);
    if (estimate->has_loops)
        cli_note(cli,
                 "the program has loops or branches, and each of their blocks is counted once");
    if (cli->json)
        return cli_print_json(cli, estimate_json(estimate));
    print_summary(estimate);
    print_ops(cli, estimate);
    return CLI_OK;
}

const cli_command cli_estimate_command = {
    .name = "estimate",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Predict a model's time on a chip, and what bounds each op",
    .example = "anekit estimate model.mlpackage --chip m4-pro",
    .flags = {estimate_flags, cli_model_flags},
    .run = estimate_model,
};
