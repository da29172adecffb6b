/* anekit convert */
#include "model.h"

#include <string.h>
#include <strings.h>

/* How many places a line of the table names. --json has them all. */
#define MOST_PLACES 3

static const cli_flag convert_flags[] = {
    {"output", "OUT", "where to write; .mil, .mlmodelc or .mlpackage picks the format", 'o'},
    {"force", NULL, "replace what is at OUT"},
    {"legalize", "CHIP", "rewrite the model for this chip; with --route coreml, all is every chip"},
    {"route", "NAME",
     "client, memory or e5rt; coreml repairs only wrong values, and keeps the ports"},
    {"gradient", "NAME",
     "add the output NAME_grad, the gradient by this input or value; repeatable"},
    {"loss", "NAME", "an output to differentiate; repeatable (default: all that are floats)"},
    {0},
};

typedef struct legalized {
    anekit_module *module;
    anekit_changes *changes;
    anekit_report *report; /* on the result */
} legalized;

CLI_RELEASER(release_module, anekit_module_destroy)
CLI_RELEASER(release_changes, anekit_changes_destroy)
CLI_RELEASER(release_report, anekit_report_destroy)

static const char **values_of(cli_context *cli, const char *flag, size_t *count)
{
    *count = cli_value_count(cli, flag);
    const char **values = cli_alloc(cli, *count + 1, sizeof *values);
    for (size_t i = 0; i < *count; i++)
        values[i] = cli_value_at(cli, flag, i);
    return values;
}

static int add_gradients(cli_context *cli, cli_model *model)
{
    anekit_gradient_options options = {sizeof options, cli_value(cli, "function"),
                                       .shapes = model->shapes, .shape_count = model->shape_count};
    options.outputs = values_of(cli, "loss", &options.output_count);
    options.by = values_of(cli, "gradient", &options.by_count);
    anekit_module *joint;
    CLI_TRY(cli_status(anekit_module_gradients(model->module, &options, &joint, cli->diags)));
    cli_defer(cli, release_module, joint);
    model->module = joint;
    model->function = anekit_module_function(joint, 0);
    return CLI_OK;
}

static int legalize(cli_context *cli, cli_model *model, legalized *out)
{
    const char *chip = cli_value(cli, "legalize");
    anekit_legalize_options options = {sizeof options, cli_value(cli, "route"),
                                       cli_value(cli, "function")};
    if (cli_has_samples(cli)) {
        anekit_sample *samples;
        CLI_TRY(cli_load_samples(cli, model, &samples, &options.sample_count));
        options.samples = samples;
    }
    options.shapes = model->shapes;
    options.shape_count = model->shape_count;
    CLI_TRY(cli_status(anekit_module_legalize(model->module, chip, &options, &out->module,
                                              &out->changes, cli->diags)));
    cli_defer(cli, release_module, out->module);
    cli_defer(cli, release_changes, out->changes);
    anekit_check_options check = {sizeof check, chip, options.route};
    /* The samples still fit where the ports are unchanged, but they are for one function only. */
    if (options.route && strcasecmp(options.route, "coreml") == 0 &&
        anekit_module_function_count(out->module) == 1) {
        check.samples = options.samples;
        check.sample_count = options.sample_count;
    }
    CLI_TRY(cli_status(anekit_module_check(out->module, &check, &out->report, cli->diags)));
    cli_defer(cli, release_report, out->report);
    return CLI_OK;
}

static json_t *json_line(uint32_t line)
{
    return line ? json_integer(line) : json_null();
}

static json_t *ops_json(const anekit_changes *changes)
{
    json_t *list = json_array();
    const anekit_change *change;
    for (size_t i = 0; (change = anekit_changes_at(changes, i)); i++)
        json_array_append_new(list,
                              json_pack("{ss so so ss so ss}", "rule", change->rule, "function",
                                        cli_json_string(change->function), "name",
                                        cli_json_string(change->name), "op", change->op, "line",
                                        json_line(change->line), "change", change->what));
    return list;
}

static const char *kind_name(anekit_port_kind kind)
{
    return kind == ANEKIT_PORT_INPUT ? "input" : kind == ANEKIT_PORT_OUTPUT ? "output" : "state";
}

static json_t *ports_json(const anekit_changes *changes)
{
    json_t *list = json_array();
    const anekit_port_change *change;
    for (size_t i = 0; (change = anekit_changes_port_at(changes, i)); i++) {
        json_t *pieces = json_array(),
               *port = cli_json_port(change->original->name, &change->original->type);
        for (size_t j = 0; j < change->piece_count; j++) {
            json_t *piece = cli_json_port(change->pieces[j]->name, &change->pieces[j]->type);
            json_object_set_new(piece, "offset", json_integer(change->pieces[j]->offset));
            json_array_append_new(pieces, piece);
        }
        json_object_update_new(
            port,
            json_pack("{so ss ss so si so}", "function", cli_json_string(change->function), "kind",
                      kind_name(change->original->kind), "becomes", kind_name(change->kind), "view",
                      cli_json_shape(&change->view), "axis", (int)change->axis, "pieces", pieces));
        json_array_append_new(list, port);
    }
    return list;
}

/* The report has the gravest first. */
static const anekit_finding *remaining(const legalized *result, size_t index)
{
    const anekit_finding *finding = anekit_report_at(result->report, index);
    return finding && finding->severity > ANEKIT_FINDING_NOTE ? finding : NULL;
}

static json_t *remaining_json(const legalized *result)
{
    json_t *list = json_array();
    const anekit_finding *finding;
    for (size_t i = 0; (finding = remaining(result, i)); i++)
        json_array_append_new(list,
                              json_pack("{ss ss so so so sI}", "rule", finding->rule, "severity",
                                        anekit_finding_severity_name(finding->severity), "name",
                                        cli_json_string(finding->places[0]->name), "line",
                                        json_line(finding->places[0]->line), "message",
                                        cli_json_string(finding->message), "count",
                                        (json_int_t)finding->place_count));
    return list;
}

static const char *place_text(cli_context *cli, const char *name, uint32_t line)
{
    return line ? cli_format(cli, "%s (line %u)", name, (unsigned)line) : name;
}

static bool is_same_change(const anekit_change *a, const anekit_change *b)
{
    return strcmp(a->rule, b->rule) == 0 && strcmp(a->what, b->what) == 0;
}

/* One line for each kind of change, of which there are a few dozen. */
static void print_ops(cli_context *cli, const anekit_changes *changes)
{
    size_t count = 0;
    while (anekit_changes_at(changes, count))
        count++;
    bool *is_listed = cli_alloc(cli, count + 1, sizeof *is_listed);
    cli_table table = {cli, "llrl"};
    cli_cells(&table, "rule\tchange\tops\twhere");
    for (size_t i = 0; i < count; i++) {
        const anekit_change *first = anekit_changes_at(changes, i);
        const char *places = "";
        size_t repeats = 0;
        for (size_t j = is_listed[i] ? count : i; j < count; j++) {
            const anekit_change *change = anekit_changes_at(changes, j);
            if (!is_same_change(first, change))
                continue;
            is_listed[j] = true;
            if (++repeats <= MOST_PLACES)
                places = cli_format(cli, "%s%s%s", places, j > i ? ", " : "",
                                    place_text(cli, change->name, change->line));
        }
        if (repeats == 0)
            continue;
        cli_cell(&table, "%s", first->rule);
        cli_cell(&table, "%s", first->what);
        cli_cell(&table, "%zu", repeats);
        cli_cell(&table, "%s%s", places, repeats > MOST_PLACES ? ", ..." : "");
    }
    if (count > 0)
        cli_print_table(&table);
    else
        puts("no op was changed");
}

static const char *type_text(cli_context *cli, const anekit_type *type)
{
    return cli_format(cli, "%s %s", anekit_dtype_name(type->dtype), cli_shape_text(cli, type));
}

static void print_ports(cli_context *cli, const anekit_changes *changes)
{
    if (!anekit_changes_port_at(changes, 0))
        return;
    cli_table table = {cli, "lll"};
    cli_cells(&table, "port\twas\tis now");
    const anekit_port_change *change;
    for (size_t i = 0; (change = anekit_changes_port_at(changes, i)); i++) {
        const anekit_port *port = change->original;
        for (size_t j = 0; j == 0 || j < change->piece_count; j++) {
            cli_cell(&table, "%s",
                     j ? "" : cli_format(cli, "%s %s", kind_name(port->kind), port->name));
            cli_cell(&table, "%s", j ? "" : type_text(cli, &port->type));
            if (change->piece_count == 0) {
                cli_cell(&table, "gone, since nothing reads it");
                break;
            }
            const anekit_port_piece *piece = change->pieces[j];
            bool is_part = anekit_type_count(&piece->type) != anekit_type_count(&port->type);
            cli_cell(&table, "%s %s, %s%s", kind_name(change->kind), piece->name,
                     type_text(cli, &piece->type),
                     is_part ? cli_format(cli, ", from %lld on axis %d", (long long)piece->offset,
                                          (int)change->axis)
                             : "");
        }
    }
    putchar('\n');
    cli_print_table(&table);
}

static void print_legalized(cli_context *cli, const legalized *result)
{
    print_ops(cli, result->changes);
    print_ports(cli, result->changes);
    const anekit_finding *finding;
    for (size_t i = 0; (finding = remaining(result, i)); i++) {
        const anekit_place *place = finding->places[0];
        puts(cli_printable(cli_format(
            cli, "%s%s left: %s, at %s%s: %s", i ? "" : "\n",
            anekit_finding_severity_name(finding->severity), finding->rule,
            place_text(cli, place->name ? place->name : place->function, place->line),
            finding->place_count > 1 ? cli_format(cli, " and %zu more", finding->place_count - 1)
                                     : "",
            finding->message)));
    }
    putchar('\n');
}

static int check_usage(cli_context *cli)
{
    static const char *const needing[] = {"function", "shape",         "route",
                                          "input",    "random-inputs", "samples"};
    const size_t shared_with_gradient = 2;
    if (cli_has(cli, "loss") && !cli_has(cli, "gradient"))
        return cli_usage(cli, "--loss needs --gradient NAME");
    for (size_t i = cli_has(cli, "gradient") ? shared_with_gradient : 0;
         i < CLI_COUNT(needing) && !cli_has(cli, "legalize"); i++) {
        if (cli_has(cli, needing[i]))
            return cli_usage(cli, "--%s needs --legalize CHIP", needing[i]);
    }
    const char *name = cli_value(cli, "legalize");
    const anekit_chip *chip;
    if (name && strcasecmp(name, "all") != 0 &&
        anekit_chip_find(name, &chip, cli->diags) != ANEKIT_OK)
        return CLI_USAGE;
    return cli_has(cli, "output") ? CLI_OK : cli_usage(cli, "'convert' needs -o OUT");
}

static int convert_model(cli_context *cli)
{
    CLI_TRY(check_usage(cli));
    const char *path = cli_value(cli, "output");
    cli_model model;
    legalized result = {0};
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_ALLOW, &model));
    if (cli_has(cli, "gradient"))
        CLI_TRY(add_gradients(cli, &model));
    if (cli_has(cli, "legalize"))
        CLI_TRY(legalize(cli, &model, &result));
    anekit_save_options options = {sizeof options, .overwrite = cli_has(cli, "force")};
    CLI_TRY(cli_status(anekit_module_save(result.module ? result.module : model.module, path,
                                          &options, cli->diags)));
    if (cli->json && !result.module)
        return cli_print_json(cli, json_pack("{so}", "output", cli_json_string(path)));
    if (cli->json)
        return cli_print_json(cli, json_pack("{so so so so}", "output", cli_json_string(path),
                                             "changes", ops_json(result.changes), "ports",
                                             ports_json(result.changes), "remaining",
                                             remaining_json(&result)));
    if (result.module)
        print_legalized(cli, &result);
    puts(cli_printable(cli_format(cli, "wrote %s", path)));
    return CLI_OK;
}

const cli_command cli_convert_command = {
    .name = "convert",
    .operands = "MODEL -o OUT",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Write a model in another format, rewritten for a chip, or with gradients",
    .example = "anekit convert model.mlpackage --legalize m1 --route coreml -o fixed.mlpackage",
    .flags = {convert_flags, cli_input_flags, cli_sample_flags, cli_model_flags},
    .run = convert_model,
};
