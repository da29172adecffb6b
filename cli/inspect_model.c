/* anekit inspect MODEL */
#include "inspect.h"
#include "model.h"

#include <inttypes.h>

CLI_RELEASER(release_description, anekit_description_destroy)
CLI_RELEASER(release_summary, anekit_summary_destroy)
CLI_RELEASER(release_json, json_decref)

/* NULL for a port that is no image. */
static const char *image_name(const anekit_feature *feature)
{
    switch (feature->color_space) {
    case ANEKIT_COLOR_GRAY:
        return "gray";
    case ANEKIT_COLOR_RGB:
        return "RGB";
    case ANEKIT_COLOR_BGR:
        return "BGR";
    case ANEKIT_COLOR_GRAY_FP16:
        return "gray fp16";
    default:
        return NULL;
    }
}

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
        json_object_set_new(item, "kind", json_string(inspect_kind_name(feature->port->kind)));
        if (image_name(feature))
            json_object_set_new(item, "image", json_string(image_name(feature)));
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
        "{so ss sI sI so so}", "name", cli_json_string(function->name), "opset", function->opset,
        "op_count", (json_int_t)function->op_count, "label_count", (json_int_t)about->label_count,
        "inputs", features_json(about->features, function->input_count), "outputs",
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
    cli_table table = {cli, "llllll"};
    cli_cells(&table, "port\tname\ttype\tshape\t\t");
    for (size_t i = 0; i < about->feature_count; i++) {
        const anekit_port *port = about->features[i]->port;
        cli_cell(&table, "%s", inspect_kind_name(port->kind));
        cli_cell(&table, "%s", port->name);
        cli_cell(&table, "%s", anekit_dtype_name(port->type.dtype));
        cli_cell(&table, "%s", cli_shape_text(cli, &port->type));
        const char *image = image_name(about->features[i]);
        cli_cell(&table, "%s%s", image ? image : "", image ? " image" : "");
        cli_cell(&table, "%s", flexibility_text(cli, about->features[i]));
    }
    cli_print_table(&table);
    if (about->label_count > 0)
        printf("  a classifier with %zu label%s\n", about->label_count,
               about->label_count == 1 ? "" : "s");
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
            inspect_field(cli, entries[i].key, "%s", entries[i].value);
    }
}

/* --shape is for the function that --function names, or else for the default one. */
static int report_function(cli_context *cli, const cli_model *model,
                           const anekit_function_info *function, json_t *report)
{
    anekit_description *about;
    anekit_summary *summary;
    anekit_summary_options options = {sizeof options, function->name, model->shapes,
                                      function == model->function ? model->shape_count : 0};
    CLI_TRY(cli_status(anekit_module_describe(model->module, function->name, &about, cli->diags)));
    cli_defer(cli, release_description, about);
    CLI_TRY(cli_status(anekit_module_summarize(model->module, &options, &summary, cli->diags)));
    cli_defer(cli, release_summary, summary);
    if (cli_has(cli, "function") || function == anekit_module_function(model->module, 0))
        report_metadata(cli, about, report);
    if (cli->json) {
        json_t *item = function_json(function, about);
        inspect_add_summary(item, summary);
        json_array_append_new(json_object_get(report, "functions"), item);
    } else {
        print_function(cli, function, about);
        inspect_print_summary(cli, summary);
    }
    return CLI_OK;
}

int inspect_model(cli_context *cli)
{
    cli_model model;
    CLI_TRY(cli_load_model(cli, ANEKIT_MISSING_WEIGHTS_ALLOW, &model));
    size_t missing = anekit_module_missing_weight_count(model.module);
    json_t *report = json_pack("{so ss sI s[]}", "model", cli_json_string(model.path), "format",
                               "mil", "missing_weights", (json_int_t)missing, "functions");
    cli_defer(cli, release_json, report);
    if (!cli->json)
        inspect_field(cli, "model", "%s", model.path);
    if (!cli->json && missing > 0)
        inspect_field(cli, "weights", "the file of %zu constant%s is absent", missing,
                      missing == 1 ? "" : "s");
    const anekit_function_info *function;
    for (size_t i = 0; (function = anekit_module_function(model.module, i)); i++)
        if (function == model.function || !cli_has(cli, "function"))
            CLI_TRY(report_function(cli, &model, function, report));
    return cli->json ? cli_print_json(cli, json_incref(report)) : CLI_OK;
}
