#include "results.h"

#include "pictures.h"

#include <math.h>
#include <string.h>

enum {
    CHUNK = 2048,
    VALUES_SHOWN = 4
};

/* Up to CHUNK elements from `first`, a multiple of CHUNK, as doubles. Returns how many. */
static size_t load_chunk(const anekit_array *array, size_t first, double *values)
{
    size_t count = anekit_type_count(&array->type);
    size_t length = first >= count ? 0 : count - first < CHUNK ? count - first : CHUNK;
    if (length == 0)
        return 0;
    size_t offset = first * anekit_dtype_bits(array->type.dtype) / 8;
    anekit_array from = {{array->type.dtype, 1, {(int64_t)length}}, (char *)array->data + offset};
    anekit_array to = {{ANEKIT_FP64, 1, {(int64_t)length}}, values};
    return anekit_array_copy(&to, &from, NULL) == ANEKIT_OK ? length : 0;
}

/* A classifier's verdict, or NULL. */
static const char *label_of(const cli_result *result)
{
    const anekit_array *array = &result->array;
    bool is_label = array->type.dtype == ANEKIT_STRING && anekit_type_count(&array->type) == 1;
    return is_label ? *(const char *const *)array->data : NULL;
}

static void summarize(cli_result *result)
{
    double values[CHUNK], sum = 0;
    size_t total = 0;
    result->least = result->greatest = NAN;
    for (size_t length; (length = load_chunk(&result->array, total, values)); total += length) {
        for (size_t i = 0; i < length; i++) {
            if (!isfinite(values[i])) {
                result->non_finite_count++;
                continue;
            }
            sum += values[i];
            result->least = values[i] >= result->least ? result->least : values[i];
            result->greatest = values[i] <= result->greatest ? result->greatest : values[i];
        }
    }
    size_t finite_count = total - result->non_finite_count;
    result->mean = finite_count ? sum / (double)finite_count : NAN;
}

int cli_read_results(cli_context *cli, anekit_program *program, anekit_request *request,
                     cli_results *out)
{
    *out = (cli_results){cli_alloc(cli, anekit_program_port_count(program), sizeof *out->items)};
    const anekit_port *port;
    for (size_t i = 0; (port = anekit_program_port(program, i)); i++) {
        if (port->kind == ANEKIT_PORT_INPUT)
            continue;
        cli_result *result = &out->items[out->count++];
        anekit_buffer *buffer = anekit_request_buffer(request, port->name, cli->diags);
        if (!buffer)
            return CLI_FAILED;
        result->name = cli_format(cli, "%s", port->name);
        result->kind = port->kind;
        CLI_TRY(cli_new_array(cli, anekit_buffer_type(buffer), &result->array));
        CLI_TRY(cli_status(anekit_buffer_read(buffer, &result->array, cli->diags)));
        summarize(result);
    }
    return CLI_OK;
}

static double relative_error(const anekit_array *array, const anekit_array *reference)
{
    if (anekit_type_count(&array->type) != anekit_type_count(&reference->type))
        return INFINITY;
    double got[CHUNK], wanted[CHUNK], difference = 0, norm = 0;
    for (size_t first = 0, length;
         (length = load_chunk(array, first, got)) && length == load_chunk(reference, first, wanted);
         first += length) {
        for (size_t i = 0; i < length; i++) {
            if (isfinite(wanted[i]) && isfinite(got[i])) {
                difference += (got[i] - wanted[i]) * (got[i] - wanted[i]);
                norm += wanted[i] * wanted[i];
            } else if (got[i] != wanted[i] && !(isnan(got[i]) && isnan(wanted[i]))) {
                return INFINITY;
            }
        }
    }
    return sqrt(norm > 0 ? difference / norm : difference);
}

void cli_compare_results(cli_results *results, const cli_results *reference, const char *device)
{
    results->compared_with = device;
    for (size_t i = 0; i < results->count; i++) {
        cli_result *got = &results->items[i];
        const cli_result *wanted = &reference->items[i];
        const char *label = label_of(got), *wanted_label = label_of(wanted);
        got->error = label && wanted_label ? strcmp(label, wanted_label) != 0
                                           : relative_error(&got->array, &wanted->array);
    }
}

int cli_save_results(cli_context *cli, const cli_model *model, const cli_results *results,
                     const char *folder)
{
    CLI_TRY(cli_make_folder(cli, folder));
    for (size_t i = 0; i < results->count; i++) {
        const cli_result *result = &results->items[i];
        const char *place = folder;
        if (result->kind == ANEKIT_PORT_STATE) {
            place = cli_format(cli, "%s/states", folder);
            CLI_TRY(cli_make_folder(cli, place));
        }
        const char *name = result->name, *path = cli_port_path(cli, place, name, "npy");
        CLI_TRY(cli_status(anekit_npy_save(&result->array, path, cli->diags)));
        CLI_TRY(cli_save_picture(cli, anekit_description_find(model->description, name),
                                 &result->array, cli_port_path(cli, place, name, "png")));
    }
    return CLI_OK;
}

static const char *values_text(cli_context *cli, const cli_result *result)
{
    if (label_of(result))
        return label_of(result);
    double values[CHUNK];
    size_t count = load_chunk(&result->array, 0, values);
    int digits = anekit_dtype_is_float(result->array.type.dtype) ? 4 : 10;
    const char *text = "";
    for (size_t i = 0; i < count && i < VALUES_SHOWN; i++)
        text = cli_format(cli, "%s%s%.*g", text, i ? " " : "", digits,
                          isnan(values[i]) ? NAN : values[i]); /* never "-nan" */
    text = cli_format(cli, "%s%s", text, count > VALUES_SHOWN ? " ..." : "");
    return result->non_finite_count
               ? cli_format(cli, "%s (%zu not finite)", text, result->non_finite_count)
               : text;
}

void cli_print_results(cli_context *cli, const cli_results *results)
{
    cli_table table = {cli, results->compared_with ? "lllrrrrl" : "lllrrrl"};
    cli_cells(&table, "output\ttype\tshape\tmin\tmean\tmax");
    if (results->compared_with)
        cli_cell(&table, "error against %s", results->compared_with);
    cli_cells(&table, "values");
    for (size_t i = 0; i < results->count; i++) {
        const cli_result *result = &results->items[i];
        cli_cell(&table, "%s%s", result->name, result->kind == ANEKIT_PORT_STATE ? " (state)" : "");
        cli_cell(&table, "%s", anekit_dtype_name(result->array.type.dtype));
        cli_cell(&table, "%s", cli_shape_text(cli, &result->array.type));
        cli_cells(&table, isnan(result->mean) ? "-\t-\t-"
                                              : cli_format(cli, "%.4g\t%.4g\t%.4g", result->least,
                                                           result->mean, result->greatest));
        if (results->compared_with)
            cli_cell(&table, "%.1e", result->error);
        cli_cell(&table, "%s", values_text(cli, result));
    }
    cli_print_table(&table);
}

json_t *cli_results_json(const cli_results *results, anekit_port_kind kind)
{
    json_t *list = json_array();
    for (size_t i = 0; i < results->count; i++) {
        const cli_result *result = &results->items[i];
        if (result->kind != kind)
            continue;
        json_t *item = cli_json_port(result->name, &result->array.type);
        json_object_set_new(item, "min", cli_json_number(result->least));
        json_object_set_new(item, "mean", cli_json_number(result->mean));
        json_object_set_new(item, "max", cli_json_number(result->greatest));
        json_object_set_new(item, "non_finite", json_integer((json_int_t)result->non_finite_count));
        if (label_of(result))
            json_object_set_new(item, "label", cli_json_string(label_of(result)));
        if (results->compared_with)
            json_object_set_new(item, "error", cli_json_number(result->error));
        json_array_append_new(list, item);
    }
    return list;
}
