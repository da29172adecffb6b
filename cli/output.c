/* JSON and tables. */
#include "cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_COLUMNS = 16
};

bool cli_colour(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

char *cli_printable(char *text)
{
    for (char *at = text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = ' ';
    return text;
}

int cli_print_json(cli_context *cli, json_t *value)
{
    cli->has_printed_json = true;
    if (!value)
        return cli_fail(cli, "out of memory");
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(value);
    putchar('\n');
    return CLI_OK;
}

json_t *cli_json_string(const char *text)
{
    if (!text)
        return json_null();
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii)
        return value;
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at >= 0x80)
            *at = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

void cli_json_append(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

json_t *cli_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *cli_json_shape(const anekit_type *type)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < type->rank; axis++)
        json_array_append_new(shape,
                              type->dims[axis] < 0 ? json_null() : json_integer(type->dims[axis]));
    return shape;
}

json_t *cli_json_port(const char *name, const anekit_type *type)
{
    return json_pack("{so ss so}", "name", cli_json_string(name), "dtype",
                     anekit_dtype_name(type->dtype), "shape", cli_json_shape(type));
}

const char *cli_shape_text(cli_context *cli, const anekit_type *type)
{
    const char *text = type->rank ? "" : "scalar";
    for (int axis = 0; axis < type->rank; axis++)
        text = type->dims[axis] < 0
                   ? cli_format(cli, "%s%s?", text, axis ? "x" : "")
                   : cli_format(cli, "%s%s%" PRId64, text, axis ? "x" : "", type->dims[axis]);
    return text;
}

void cli_cell(cli_table *table, const char *format, ...)
{
    if ((table->count & (table->count - 1)) == 0) {
        const char **cells = cli_alloc(table->cli, 2 * table->count, sizeof *cells);
        for (size_t i = 0; i < table->count; i++)
            cells[i] = table->cells[i];
        table->cells = cells;
    }
    va_list args;
    va_start(args, format);
    table->cells[table->count++] = cli_printable(cli_vformat(table->cli, format, args));
    va_end(args);
}

void cli_cells(cli_table *table, const char *parts)
{
    do {
        size_t length = strcspn(parts, "\t");
        cli_cell(table, "%.*s", (int)length, parts);
        parts += length;
    } while (*parts++);
}

static int character_count(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += ((unsigned char)*text & 0xc0) != 0x80;
    return count;
}

static void print_row(const char *const *cells, const char *alignment, const int *widths)
{
    int gap = 2;
    for (size_t column = 0; alignment[column]; column++) {
        int padding = widths[column] - character_count(cells[column]);
        bool is_right = alignment[column] == 'r';
        gap += is_right ? padding : 0;
        if (*cells[column]) {
            printf("%*s%s", gap, "", cells[column]);
            gap = 0;
        }
        gap += 2 + (is_right ? 0 : padding);
    }
}

void cli_print_table(cli_table *table)
{
    size_t columns = strlen(table->alignment);
    int widths[MAX_COLUMNS] = {0};
    if (columns == 0 || columns > MAX_COLUMNS)
        return;
    for (size_t i = 0; i < table->count; i++) {
        int width = character_count(table->cells[i]);
        if (width > widths[i % columns])
            widths[i % columns] = width;
    }
    for (size_t i = 0; i + columns <= table->count; i += columns) {
        bool is_bold = i == 0 && cli_colour(stdout);
        fputs(is_bold ? "\033[1m" : "", stdout);
        print_row(table->cells + i, table->alignment, widths);
        puts(is_bold ? "\033[0m" : "");
    }
}
