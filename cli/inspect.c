/* anekit inspect: what kind of file it is, and the output that the kinds share. */
#include "inspect.h"

#include <inttypes.h>

const char *inspect_kind_name(anekit_port_kind kind)
{
    static const char *const names[] = {"input", "output", "state"};
    return names[kind];
}

void inspect_field(cli_context *cli, const char *label, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = cli_vformat(cli, format, args);
    va_end(args);
    printf("%-12s %s\n", label, cli_printable(text));
}

const char *inspect_amount(cli_context *cli, double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    size_t step = 0;
    for (; amount >= 999.5 && step + 1 < CLI_COUNT(prefixes); step++)
        amount /= 1000;
    return cli_format(cli, "%.3g %s%s", amount, prefixes[step], unit);
}

const char *inspect_numbers_text(cli_context *cli, const uint64_t *numbers, size_t count)
{
    const char *text = "";
    for (size_t i = 0; i < count; i++)
        text = cli_format(cli, "%s%s%" PRIu64, text, i ? ", " : "", numbers[i]);
    return text;
}

json_t *inspect_numbers_json(const uint64_t *numbers, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer((json_int_t)numbers[i]));
    return list;
}

json_t *inspect_port_json(const inspect_port *port)
{
    const anekit_type *type = port->type;
    return json_pack("{so ss ss? so so so}", "name", cli_json_string(port->name), "direction",
                     inspect_kind_name(port->kind), "dtype",
                     type && type->dtype ? anekit_dtype_name(type->dtype) : NULL, "shape",
                     type ? cli_json_shape(type) : json_null(), "strides",
                     type ? inspect_numbers_json(port->strides_bytes, (size_t)type->rank)
                          : json_null(),
                     "bytes", type ? json_integer((json_int_t)port->size_bytes) : json_null());
}

void inspect_port_cells(cli_table *table, const inspect_port *port)
{
    const anekit_type *type = port->type;
    cli_cell(table, "%s", inspect_kind_name(port->kind));
    cli_cell(table, "%s", port->name);
    if (!type) {
        cli_cells(table, "surface\t\t\t");
        return;
    }
    cli_cell(table, "%s", type->dtype ? anekit_dtype_name(type->dtype) : "unknown");
    cli_cell(table, "%s", cli_shape_text(table->cli, type));
    cli_cell(table, "%s",
             inspect_numbers_text(table->cli, port->strides_bytes, (size_t)type->rank));
    cli_cell(table, "%" PRIu64, port->size_bytes);
}

static const cli_flag inspect_flags[] = {
    {"function", "NAME", "of a model, show only this function"},
    {"shape", "NAME=1x3x8", "fix the shape of a flexible input; may be repeated"},
    {"dump", NULL, "read any FlatBuffer, or an E5 file, without a schema too"},
    {"e5-cache", NULL, "list the E5 bundles under PATH (default: ~/Library/Caches)"},
    {0},
};

static int inspect(cli_context *cli)
{
    const char *path = cli->operand_count > 0 ? cli->operands[0] : NULL;
    bool lists_cache = cli_has(cli, "e5-cache"), dumps = cli_has(cli, "dump");
    if (!path && !lists_cache)
        return cli_usage(cli,
                         "'inspect' needs a PATH: a model, an HWX file, or an E5 file or bundle");
    bool is_hwx = !lists_cache && anekit_hwx_recognize(path);
    if (dumps && (lists_cache || is_hwx))
        return cli_usage(cli, "--dump is for an E5 file or bundle, or another FlatBuffer");
    if (!lists_cache && !is_hwx && !dumps && !anekit_e5_recognize(path))
        return inspect_model(cli);
    if (cli_has(cli, "function") || cli_has(cli, "shape"))
        return cli_usage(cli, "--function and --shape are for a MIL model, not a compiled program");
    return lists_cache ? inspect_e5_cache(cli, path)
           : is_hwx    ? inspect_hwx(cli, path)
                       : inspect_e5(cli, path);
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operands = "PATH",
    .most_operands = 1,
    .summary = "Show what is in a model, an HWX file, or an E5 file or bundle",
    .example = "anekit inspect model.mlmodelc",
    .flags = {inspect_flags},
    .run = inspect,
};
