/* Saved runs. docs/lab.md describes the format. */
#include "record.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define FORMAT "anekit-bench"

enum {
    FORMAT_VERSION = 1,
    MOST_FILE_BYTES = 16 << 20,
    MOST_ENTRIES = 2000,
};

static const char *const kind_names[] = {"measured", "predicted", "test double"};

const char *bench_kind_name(bench_kind kind)
{
    return kind_names[kind];
}

const char *bench_kind_caveat(bench_kind kind)
{
    static const char *const caveats[] = {
        "Measured. Each output was verified before it was timed.",
        "PREDICTED by the cost model. Nothing was run or measured.",
        "TEST DOUBLE: these times are of a stand-in on the CPU, and say nothing about hardware.",
    };
    return caveats[kind];
}

const char *bench_record_label(cli_context *cli, const bench_record *record)
{
    const char *label = cli_format(cli, "%s, %s", record->device, bench_kind_name(record->kind));
    if (!record->file)
        return label;
    const char *slash = strrchr(record->file, '/');
    return cli_format(cli, "%s (%s)", label, slash ? slash + 1 : record->file);
}

char *bench_gap_text(cli_context *cli, const bench_gap *gap)
{
    return cli_format(cli, "%s%s%s: %s", gap->failed ? "FAILED" : "skipped", gap->row ? " " : "",
                      gap->row ? gap->row : "", gap->reason);
}

/* The capacity doubles whenever the count is a power of two. */
static void *append(cli_context *cli, void *items, size_t *count, const void *item, size_t size)
{
    if ((*count & (*count - 1)) == 0) {
        void *grown = cli_alloc(cli, 2 * *count + 1, size);
        items = *count ? memcpy(grown, items, *count * size) : grown;
    }
    memcpy((char *)items + size * (*count)++, item, size);
    return items;
}

void bench_add_row(cli_context *cli, bench_record *record, const bench_row *row)
{
    record->rows = append(cli, record->rows, &record->row_count, row, sizeof *row);
}

void bench_add_gap(cli_context *cli, bench_record *record, const bench_gap *gap)
{
    record->gaps = append(cli, record->gaps, &record->gap_count, gap, sizeof *gap);
}

static const struct number_field {
    const char *key;
    size_t offset;
    bool is_optional;
} number_fields[] = {
    {"x", offsetof(bench_row, x), true},
    {"flops", offsetof(bench_row, flops), true},
    {"bytes", offsetof(bench_row, bytes), true},
    {"layer_bytes", offsetof(bench_row, layer_bytes), true},
    {"ms", offsetof(bench_row, ms), false},
    {"p10_ms", offsetof(bench_row, p10_ms), true},
    {"p90_ms", offsetof(bench_row, p90_ms), true},
    {"error", offsetof(bench_row, error), true},
    {"watts", offsetof(bench_row, watts), true},
    {"compiles", offsetof(bench_row, compiles), true},
};

static json_t *row_json(const bench_row *row, bench_kind kind)
{
    json_t *value =
        json_pack("{ss ss ss ss sb}", "suite", row->suite, "series", row->series, "shape",
                  row->shape, "dtype", row->dtype, "measured", kind == BENCH_MEASURED);
    for (size_t i = 0; i < CLI_COUNT(number_fields); i++) {
        double number;
        memcpy(&number, (const char *)row + number_fields[i].offset, sizeof number);
        json_object_set_new(value, number_fields[i].key, cli_json_number(number));
    }
    json_t *samples = json_array();
    for (size_t i = 0; i < row->sample_count; i++)
        json_array_append_new(samples, json_real(row->samples_ms[i]));
    json_object_set_new(value, "gflops",
                        cli_json_number(bench_metric_value(BENCH_GFLOPS, row, row->ms)));
    json_object_set_new(value, "calls_per_sample", json_integer((json_int_t)row->calls_per_sample));
    json_object_set_new(value, "samples_ms", samples);
    return value;
}

json_t *bench_record_json(const bench_record *record)
{
    json_t *rows = json_array(), *gaps = json_array(), *derived = json_object();
    for (size_t i = 0; i < record->row_count; i++)
        json_array_append_new(rows, row_json(&record->rows[i], record->kind));
    for (size_t i = 0; i < record->gap_count; i++) {
        const bench_gap *gap = &record->gaps[i];
        json_array_append_new(gaps, json_pack("{ss so so sb}", "suite", gap->suite, "row",
                                              cli_json_string(gap->row), "reason",
                                              cli_json_string(gap->reason), "failed", gap->failed));
    }
    for (const bench_figure *figure = bench_figures; figure->key; figure++)
        json_object_set_new(derived, figure->key, cli_json_number(figure->derive(record)));
    return json_pack("{ss si ss ss ss so sb ss so so so so sb so so so}", "format", FORMAT,
                     "format_version", FORMAT_VERSION, "anekit", record->version, "date",
                     record->date, "device", record->device, "device_detail",
                     cli_json_string(record->detail), "measured", record->kind == BENCH_MEASURED,
                     "kind", bench_kind_name(record->kind), "chip", cli_json_string(record->chip),
                     "os", cli_json_string(record->os), "os_build",
                     cli_json_string(record->os_build), "route", cli_json_string(record->route),
                     "quick", record->quick, "derived", derived, "rows", rows, "skipped", gaps);
}

/* Keeps the first fault, so that a whole object is read before one check. */
typedef struct reader {
    cli_context *cli;
    const json_t *object;
    const char *place; /* such as "rows[3]." */
    const char *fault;
} reader;

static void expect(reader *in, bool holds, const char *key, const char *what)
{
    if (!holds && !in->fault)
        in->fault = cli_format(in->cli, "%s%s must be %s", in->place, key, what);
}

static const char *read_text(reader *in, const char *key, bool is_optional)
{
    const json_t *value = json_object_get(in->object, key);
    if (is_optional && (!value || json_is_null(value)))
        return NULL;
    expect(in, json_is_string(value), key, "a string");
    return json_is_string(value) ? json_string_value(value) : "";
}

static bool read_flag(reader *in, const char *key)
{
    const json_t *value = json_object_get(in->object, key);
    expect(in, json_is_boolean(value), key, "true or false");
    return json_is_true(value);
}

/* The bounds keep every rate that is worked out from a row finite. */
static double read_number(reader *in, const struct number_field *field)
{
    const json_t *value = json_object_get(in->object, field->key);
    if (field->is_optional && (!value || json_is_null(value)))
        return NAN;
    double number = json_number_value(value);
    expect(in, json_is_number(value) && number >= (field->is_optional ? 0 : 1e-9) && number <= 1e18,
           field->key,
           field->is_optional ? "null or a number from 0 to 1e18" : "a number from 1e-9 to 1e18");
    return number;
}

static void read_row(reader *in, bench_record *record)
{
    bench_row row = {0};
    row.suite = read_text(in, "suite", false);
    row.series = read_text(in, "series", false);
    row.shape = read_text(in, "shape", false);
    row.dtype = read_text(in, "dtype", false);
    for (size_t i = 0; i < CLI_COUNT(number_fields); i++) {
        double number = read_number(in, &number_fields[i]);
        memcpy((char *)&row + number_fields[i].offset, &number, sizeof number);
    }
    bench_add_row(in->cli, record, &row);
}

static void read_gap(reader *in, bench_record *record)
{
    bench_gap gap = {0};
    gap.suite = read_text(in, "suite", false);
    gap.reason = read_text(in, "reason", false);
    gap.row = read_text(in, "row", true);
    gap.failed = read_flag(in, "failed");
    bench_add_gap(in->cli, record, &gap);
}

static void read_list(reader *in, const char *key, void (*read)(reader *, bench_record *),
                      bench_record *record)
{
    const json_t *list = json_object_get(in->object, key);
    expect(in, json_is_array(list) && json_array_size(list) <= MOST_ENTRIES, key,
           cli_format(in->cli, "a list of at most %d entries", MOST_ENTRIES));
    for (size_t i = 0; i < json_array_size(list) && !in->fault; i++) {
        reader entry = {in->cli, json_array_get(list, i), cli_format(in->cli, "%s[%zu].", key, i)};
        read(&entry, record);
        in->fault = entry.fault;
    }
}

static void read_run(reader *in, bench_record *record)
{
    const char *kind = read_text(in, "kind", false);
    size_t index = 0;
    while (index < BENCH_DOUBLE && strcmp(kind, kind_names[index]) != 0)
        index++;
    expect(in, strcmp(kind, kind_names[index]) == 0, "kind", "measured, predicted or test double");
    record->kind = (bench_kind)index;
    expect(in, read_flag(in, "measured") == (record->kind == BENCH_MEASURED), "measured",
           "in agreement with kind");
    record->version = read_text(in, "anekit", false);
    record->date = read_text(in, "date", false);
    record->device = read_text(in, "device", false);
    record->detail = read_text(in, "device_detail", false);
    record->chip = read_text(in, "chip", false);
    record->os = read_text(in, "os", true);
    record->os_build = read_text(in, "os_build", true);
    record->route = read_text(in, "route", true);
    record->quick = read_flag(in, "quick");
    read_list(in, "rows", read_row, record);
    read_list(in, "skipped", read_gap, record);
}

CLI_RELEASER(release_json, json_decref)

static int parse_file(cli_context *cli, const char *path, json_t **out)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return cli_fail(cli, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size > MOST_FILE_BYTES)
        return cli_fail(cli, "%s is not a saved run, which is a file of at most %d MB", path,
                        MOST_FILE_BYTES >> 20);
    char *text = cli_alloc(cli, (size_t)status.st_size + 1, 1);
    FILE *file = fopen(path, "rb");
    if (!file)
        return cli_fail(cli, "cannot read %s: %s", path, strerror(errno));
    size_t size_bytes = fread(text, 1, (size_t)status.st_size, file);
    fclose(file);
    size_t mark_bytes = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    *out = json_loadb(text + mark_bytes, size_bytes - mark_bytes, 0, &error);
    if (!*out)
        return cli_fail(cli, "%s:%d:%d: this is not whole JSON: %s", path, error.line, error.column,
                        error.text);
    cli_defer(cli, release_json, *out);
    return CLI_OK;
}

int bench_read_record(cli_context *cli, const char *path, bench_record *record)
{
    json_t *root;
    CLI_TRY(parse_file(cli, path, &root));
    reader in = {cli, root, ""};
    if (strcmp(read_text(&in, "format", false), FORMAT) != 0)
        return cli_fail(cli, "%s is not the output of 'anekit bench --json'", path);
    json_int_t version = json_integer_value(json_object_get(root, "format_version"));
    if (version > FORMAT_VERSION)
        return cli_fail(cli, "%s has format version %lld, but this anekit reads only version %d",
                        path, (long long)version, FORMAT_VERSION);
    expect(&in, version >= 1, "format_version", "a positive integer");
    *record = (bench_record){.file = path};
    read_run(&in, record);
    return in.fault ? cli_fail(cli, "%s is damaged: %s", path, in.fault) : CLI_OK;
}
