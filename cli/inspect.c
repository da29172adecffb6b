/* anekit inspect */
#include "model.h"

#include <anekit/description.h>

#include <inttypes.h>

CLI_RELEASER(release_description, anekit_description_destroy)

static const char *const kind_names[] = {"input", "output", "state"};

static json_t *ranges_json(const anekit_feature *feature)
{
    json_t *ranges = json_array();
    for (int axis = 0; axis < feature->port->type.rank; axis++) {
        int64_t greatest = feature->greatest[axis];
        json_array_append_new(ranges,
                              json_pack("[I o]", (json_int_t)feature->least[axis],
                                        greatest < 0 ? json_null() : json_integer(greatest)));
    }
    return ranges;
}

static bool is_flexible(const anekit_feature *feature)
{
    bool found = false;
    for (int axis = 0; axis < feature->port->type.rank; axis++)
        found = found || feature->port->type.dims[axis] == ANEKIT_DIM_UNKNOWN;
    return found;
}

static json_t *features_json(const anekit_feature *const *features, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const anekit_feature *feature = features[i];
        json_t *item = cli_json_port(feature->port->name, &feature->port->type);
        json_object_set_new(item, "kind", json_string(kind_names[feature->port->kind]));
        if (is_flexible(feature) && feature->default_shape)
            json_object_set_new(item, "default_shape", cli_json_shape(feature->default_shape));
        if (feature->least)
            json_object_set_new(item, "shape_range", ranges_json(feature));
        if (feature->enumerated_count > 0) {
            json_t *shapes = json_array();
            for (size_t j = 0; j < feature->enumerated_count; j++)
                json_array_append_new(shapes, cli_json_shape(&feature->enumerated[j]));
            json_object_set_new(item, "enumerated_shapes", shapes);
        }
        json_array_append_new(list, item);
    }
    return list;
}

static json_t *function_json(const anekit_function_info *function, const anekit_description *about)
{
    return json_pack(
        "{so ss sI so so}", "name", cli_json_string(function->name), "opset", function->opset,
        "op_count", (json_int_t)function->op_count, "inputs",
        features_json(about->features, function->input_count), "outputs",
        features_json(about->features + function->input_count, function->output_count));
}

static const char *flexibility_text(cli_context *cli, const anekit_feature *feature)
{
    const char *text = "";
    for (int axis = 0; feature->least && axis < feature->port->type.rank; axis++) {
        int64_t least = feature->least[axis], greatest = feature->greatest[axis];
        text = cli_format(cli, "%s%s%" PRId64 "%s", text, axis ? " x " : "", least,
                          greatest == least ? ""
                          : greatest < 0    ? ".."
                                            : cli_format(cli, "..%" PRId64, greatest));
    }
    for (size_t i = 0; i < feature->enumerated_count && i < CLI_MOST_NAMES; i++)
        text = cli_format(cli, "%s%s%s", text, i ? ", " : "one of ",
                          cli_shape_text(cli, &feature->enumerated[i]));
    if (is_flexible(feature) && feature->default_shape)
        text = cli_format(cli, "%s%sdefault %s", text, *text ? "; " : "",
                          cli_shape_text(cli, feature->default_shape));
    return text;
}

static void print_function(cli_context *cli, const anekit_function_info *function,
                           const anekit_description *about)
{
    printf("\nfunction %s: %s, %zu op%s\n", cli_printable(cli_format(cli, "%s", function->name)),
           function->opset, function->op_count, function->op_count == 1 ? "" : "s");
    cli_table table = {cli, "lllll"};
    cli_cells(&table, "port\tname\ttype\tshape\t");
    for (size_t i = 0; i < about->feature_count; i++) {
        const anekit_port *port = about->features[i]->port;
        cli_cell(&table, "%s", kind_names[port->kind]);
        cli_cell(&table, "%s", port->name);
        cli_cell(&table, "%s", anekit_dtype_name(port->type.dtype));
        cli_cell(&table, "%s", cli_shape_text(cli, &port->type));
        cli_cell(&table, "%s", flexibility_text(cli, about->features[i]));
    }
    cli_print_table(&table);
}

static void report_metadata(cli_context *cli, const anekit_description *about, json_t *report)
{
    const anekit_metadata_entry entries[] = {
        {"description", about->text},
        {"author", about->author},
        {"license", about->license},
        {"version", about->version},
    };
    for (size_t i = 0; i < CLI_COUNT(entries); i++) {
        if (cli->json)
            json_object_set_new(report, entries[i].key, cli_json_string(entries[i].value));
        else if (*entries[i].value)
            puts(cli_printable(cli_format(cli, "%-12s %s", entries[i].key, entries[i].value)));
    }
}

CLI_RELEASER(release_json, json_decref)

static int inspect_model(cli_context *cli)
{
    cli_model model;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_ALLOW, &model));
    size_t missing = anekit_module_missing_weight_count(model.module);
    json_t *report = json_pack("{so sI s[]}", "model", cli_json_string(model.path),
                               "missing_weights", (json_int_t)missing, "functions");
    cli_defer(cli, release_json, report);
    if (!cli->json)
        puts(cli_printable(cli_format(cli, "%-12s %s", "model", model.path)));
    if (!cli->json && missing > 0)
        printf("%-12s the file of %zu constant%s is absent\n", "weights", missing,
               missing == 1 ? "" : "s");
    const anekit_function_info *function;
    for (size_t i = 0; (function = anekit_module_function(model.module, i)); i++) {
        anekit_description *about;
        CLI_TRY(
            cli_status(anekit_module_describe(model.module, function->name, &about, cli->diags)));
        cli_defer(cli, release_description, about);
        if (i == 0)
            report_metadata(cli, about, report);
        if (cli->json)
            json_array_append_new(json_object_get(report, "functions"),
                                  function_json(function, about));
        else
            print_function(cli, function, about);
    }
    return cli->json ? cli_print_json(cli, json_incref(report)) : CLI_OK;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Verify a model and show its functions and ports",
    .example = "anekit inspect model.mlmodelc",
    .run = inspect_model,
};
