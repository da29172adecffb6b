#include "findings.h"

#include <string.h>

#define MAX_REPEATS_SHOWN 6

static const char *paint(bool colour, const char *code)
{
    return colour ? code : "";
}

/* Names come from the file. */
static const char *safe(cli_context *cli, const char *text)
{
    return cli_printable(cli_format(cli, "%s", text));
}

static void print_heading(cli_context *cli, FILE *to, const anekit_finding *finding, bool colour)
{
    static const char *const tints[] = {"\033[1;36m", "\033[1;35m", "\033[1;31m", "\033[1;31m"};
    const anekit_place *place = finding->places[0];
    const char *bold = paint(colour, "\033[1m"), *plain = paint(colour, "\033[0m");
    fprintf(to, "%s%s", bold, safe(cli, finding->file ? finding->file : "program"));
    if (place->line)
        fprintf(to, ":%u:%u", (unsigned)place->line, (unsigned)place->column);
    else if (place->name)
        fprintf(to, ": %s '%s'", place->op ? place->op : "port", safe(cli, place->name));
    fprintf(to, ": %s%s:%s%s %s%s [%s]\n", paint(colour, tints[finding->severity]),
            anekit_finding_severity_name(finding->severity), plain, bold, finding->message, plain,
            finding->rule);
    if (!place->excerpt)
        return;
    int indent = 0; /* in characters, not bytes */
    for (uint32_t i = 0; i + 1 < place->excerpt_column && place->excerpt[i]; i++)
        indent += ((unsigned char)place->excerpt[i] & 0xc0) != 0x80;
    fprintf(to, "    %s\n    %*s%s^%s\n", place->excerpt, indent, "", paint(colour, "\033[1;32m"),
            plain);
}

static void print_label(FILE *to, const char *label, bool colour)
{
    fprintf(to, "    %s%-9s%s ", paint(colour, "\033[2m"), label, paint(colour, "\033[0m"));
}

static void print_detail(cli_context *cli, FILE *to, const char *label, const char *text,
                         bool colour)
{
    print_label(to, label, colour);
    fprintf(to, "%s\n", safe(cli, text));
}

static void print_repeats(cli_context *cli, FILE *to, const anekit_finding *finding, bool colour)
{
    size_t shown = finding->place_count - 1;
    shown = shown > MAX_REPEATS_SHOWN + 1 ? MAX_REPEATS_SHOWN : shown;
    print_label(to, "also:", colour);
    for (size_t i = 1; i <= shown; i++) {
        const anekit_place *place = finding->places[i];
        fputs(i > 1 ? ", " : "", to);
        if (place->line && place->op)
            fprintf(to, "line %u", (unsigned)place->line);
        else
            fprintf(to, "'%s'", safe(cli, place->name ? place->name : place->function));
    }
    if (shown + 1 < finding->place_count)
        fprintf(to, " and %zu more", finding->place_count - shown - 1);
    fputc('\n', to);
}

void cli_print_finding(cli_context *cli, FILE *to, const anekit_finding *finding)
{
    bool colour = cli_colour(to);
    const anekit_place *place = finding->places[0];
    print_heading(cli, to, finding, colour);
    if (finding->severity == ANEKIT_FINDING_INVALID)
        return;
    if (place->function && strcmp(place->function, "main") != 0)
        print_detail(cli, to, "function:", place->function, colour);
    if (place->layer)
        print_detail(cli, to, "layer:", place->layer, colour);
    if (finding->place_count > 1)
        print_repeats(cli, to, finding, colour);
    print_label(to, "chips:", colour);
    for (size_t i = 0; i < finding->chip_count; i++)
        fprintf(to, "%s%s", finding->chips[i], i + 1 < finding->chip_count ? ", " : "\n");
    if (!finding->fix)
        return;
    print_detail(cli, to, "fix:", finding->fix, colour);
    print_detail(cli, to, "evidence:", finding->evidence, colour);
}

static json_t *position_json(uint32_t position)
{
    return position ? json_integer(position) : json_null();
}

static json_t *place_json(const anekit_place *place)
{
    return json_pack("{so so so so so so}", "line", position_json(place->line), "column",
                     position_json(place->column), "function", cli_json_string(place->function),
                     "name", cli_json_string(place->name), "op", cli_json_string(place->op),
                     "layer", cli_json_string(place->layer));
}

json_t *cli_finding_json(const anekit_finding *finding)
{
    json_t *chips = json_array(), *places = json_array();
    bool failed = false;
    for (size_t i = 0; i < finding->chip_count; i++)
        failed |= json_array_append_new(chips, json_string(finding->chips[i])) != 0;
    for (size_t i = 0; i < finding->place_count; i++)
        failed |= json_array_append_new(places, place_json(finding->places[i])) != 0;
    json_t *object = json_pack(
        "{ss ss so so so so so}", "rule", finding->rule, "severity",
        anekit_finding_severity_name(finding->severity), "chips", chips, "message",
        cli_json_string(finding->message), "fix", cli_json_string(finding->fix), "evidence",
        cli_json_string(finding->evidence), "file", cli_json_string(finding->file));
    failed |= json_object_update(object, json_array_get(places, 0)) != 0;
    failed |=
        json_object_set_new(object, "count", json_integer((json_int_t)finding->place_count)) != 0;
    failed |= json_object_set_new(object, "places", places) != 0;
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}
