/* anekit inspect FILE.e5, BUNDLE and --e5-cache */
#include "inspect.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

#define UNVERIFIED "the E5 format is as others report it, and anekit has never read a real file"

CLI_RELEASER(release_e5, anekit_e5_destroy)
CLI_RELEASER(release_listing, anekit_e5_listing_destroy)
CLI_RELEASER(release_json, json_decref)

static inspect_port shared_form(const anekit_e5_port *port)
{
    return (inspect_port){port->name, port->kind, port->is_tensor ? &port->type : NULL,
                          port->strides_bytes, port->size_bytes};
}

static json_t *ports_json(const anekit_e5_port *ports, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        inspect_port shared = shared_form(&ports[i]);
        json_array_append_new(list, inspect_port_json(&shared));
    }
    return list;
}

static json_t *function_json(const anekit_e5_function *function)
{
    json_t *operations = json_array();
    for (size_t i = 0; i < function->operation_count; i++) {
        const anekit_e5_operation *step = &function->operations[i];
        json_array_append_new(
            operations,
            json_pack("{so sI sI ss? so so so}", "name", cli_json_string(step->name), "block",
                      (json_int_t)step->block, "code", (json_int_t)step->code, "kind", step->kind,
                      "path", cli_json_string(step->path), "entry", cli_json_string(step->entry),
                      "ports", ports_json(step->ports, step->port_count)));
    }
    return json_pack("{so so so}", "name", cli_json_string(function->name), "ports",
                     ports_json(function->ports, function->port_count), "operations", operations);
}

static json_t *contents_json(const anekit_e5 *e5)
{
    json_t *sections = json_array(), *functions = json_array(), *build_info = json_object();
    for (size_t i = 0; i < e5->section_count; i++) {
        const anekit_e5_section *section = &e5->sections[i];
        json_array_append_new(
            sections,
            json_pack("{so sI sI sI sb}", "name", cli_json_string(section->name), "type",
                      (json_int_t)section->type, "permissions", (json_int_t)section->permissions,
                      "bytes", (json_int_t)section->size_bytes, "stored", section->is_stored));
    }
    for (size_t i = 0; i < e5->function_count; i++)
        json_array_append_new(functions, function_json(&e5->functions[i]));
    for (size_t i = 0; i < e5->build_info_count; i++) {
        json_t *key = cli_json_string(e5->build_info[i].key);
        json_object_set_new(build_info, json_string_value(key),
                            cli_json_string(e5->build_info[i].value));
        json_decref(key);
    }
    return json_pack("{sI sI so so so}", "version", (json_int_t)e5->version, "chip",
                     (json_int_t)e5->chip, "build_info", build_info, "functions", functions,
                     "sections", sections);
}

static json_t *new_report(const char *key, const char *path, const char *format)
{
    return json_pack("{so ss sb ss}", key, cli_json_string(path), "format", format, "verified",
                     false, "note", "unverified: " UNVERIFIED);
}

static json_t *e5_json(const char *path, const anekit_e5 *e5)
{
    json_t *report = new_report("file", path, "e5");
    json_object_set_new(report, "bytes", json_integer((json_int_t)e5->size_bytes));
    json_object_set_new(report, "misfit", cli_json_string(e5->misfit));
    if (!e5->misfit)
        json_object_update_new(report, contents_json(e5));
    if (e5->dump)
        json_object_update_new(report, json_pack("{so sb}", "dump", inspect_dump_json(e5->dump),
                                                 "dump_cut", e5->is_dump_cut));
    return report;
}

static void print_function(cli_context *cli, const anekit_e5_function *function)
{
    printf("\nfunction %s\n", cli_printable(cli_format(cli, "%s", function->name)));
    cli_table ports = {cli, INSPECT_PORT_ALIGNMENT}, steps = {cli, "lrlll"};
    cli_cells(&ports, INSPECT_PORT_HEADING);
    for (size_t i = 0; i < function->port_count; i++) {
        inspect_port shared = shared_form(&function->ports[i]);
        inspect_port_cells(&ports, &shared);
    }
    cli_print_table(&ports);
    cli_cells(&steps, "operation\tblock\tkind\tprogram\tentry");
    for (size_t i = 0; i < function->operation_count; i++) {
        const anekit_e5_operation *step = &function->operations[i];
        cli_cell(&steps, "%s", step->name);
        cli_cell(&steps, "%" PRIu32, step->block);
        cli_cell(&steps, "%s",
                 step->kind ? step->kind : cli_format(cli, "code %" PRIu32, step->code));
        cli_cell(&steps, "%s", step->path ? step->path : "");
        cli_cell(&steps, "%s", step->entry ? step->entry : "");
    }
    putchar('\n');
    cli_print_table(&steps);
}

static void print_contents(cli_context *cli, const anekit_e5 *e5)
{
    inspect_field(cli, "header", "version %" PRIu32 ", chip 0x%" PRIx32, e5->version, e5->chip);
    for (size_t i = 0; i < e5->build_info_count; i++)
        inspect_field(cli, i == 0 ? "build" : "", "%s: %s", e5->build_info[i].key,
                      e5->build_info[i].value);
    for (size_t i = 0; i < e5->function_count; i++)
        print_function(cli, &e5->functions[i]);
    cli_table table = {cli, "lrrrl"};
    cli_cells(&table, "section\ttype\tpermissions\tbytes\tstored");
    for (size_t i = 0; i < e5->section_count; i++) {
        const anekit_e5_section *section = &e5->sections[i];
        cli_cell(&table, "%s", section->name);
        cli_cells(&table, cli_format(cli, "%" PRIu32 "\t%" PRIu32 "\t%" PRIu64 "\t%s",
                                     section->type, section->permissions, section->size_bytes,
                                     section->is_stored ? "yes" : "no"));
    }
    putchar('\n');
    cli_print_table(&table);
}

static void print_e5(cli_context *cli, const char *path, const anekit_e5 *e5)
{
    inspect_field(cli, "file", "%s: %s, %s", path, e5->misfit ? "FlatBuffer" : "E5",
                  inspect_amount(cli, (double)e5->size_bytes, "B"));
    inspect_field(cli, "unverified", UNVERIFIED);
    if (e5->misfit)
        inspect_field(cli, "schema", "does not fit %s", e5->misfit);
    else
        print_contents(cli, e5);
    if (!e5->dump)
        return;
    puts("\nwithout a schema, by field number; every kind is a guess");
    inspect_print_dump(cli, e5->dump, 0);
    if (e5->is_dump_cut)
        puts("  the rest is too large, too deep or too damaged to follow");
}

/* Prints the file, or with --json returns its report. */
static int read_file(cli_context *cli, const char *path, json_t **report)
{
    anekit_e5 *e5;
    anekit_e5_options options = {sizeof options, cli_has(cli, "dump")};
    CLI_TRY(cli_status(anekit_e5_load(path, &options, &e5, cli->diags)));
    cli_defer(cli, release_e5, e5);
    if (cli->json)
        *report = e5_json(path, e5);
    else
        print_e5(cli, path, e5);
    return CLI_OK;
}

static json_t *entry_json(const anekit_e5_entry *entry)
{
    json_t *files = json_array();
    for (size_t i = 0; i < entry->file_count; i++)
        json_array_append_new(files,
                              json_pack("{so sI}", "path", cli_json_string(entry->files[i].path),
                                        "bytes", (json_int_t)entry->files[i].size_bytes));
    return json_pack("{so so so so sI sI so}", "path", cli_json_string(entry->path), "architecture",
                     cli_json_string(entry->architecture), "application",
                     cli_json_string(entry->application), "os_build",
                     cli_json_string(entry->os_build), "modified", (json_int_t)entry->modified,
                     "bytes", (json_int_t)entry->size_bytes, "files", files);
}

static void print_files(cli_context *cli, const anekit_e5_entry *entry)
{
    cli_table table = {cli, "rl"};
    cli_cells(&table, "bytes\tin the bundle");
    for (size_t i = 0; i < entry->file_count; i++) {
        cli_cell(&table, "%" PRIu64, entry->files[i].size_bytes);
        cli_cell(&table, "%s", entry->files[i].path);
    }
    putchar('\n');
    cli_print_table(&table);
}

/* A damaged file fails the command, but only after the others have been shown. */
static int inspect_bundle(cli_context *cli, const char *path)
{
    anekit_e5_listing *listing;
    CLI_TRY(cli_status(anekit_e5_list(path, &listing, cli->diags)));
    cli_defer(cli, release_listing, listing);
    if (listing->entry_count == 0)
        return cli_fail(cli, "%s holds no .e5 file", path);
    json_t *report = new_report("bundle", path, "e5-bundle"), *entries = json_array();
    cli_defer(cli, release_json, report);
    cli_defer(cli, release_json, entries);
    int code = CLI_OK;
    for (size_t i = 0; i < listing->entry_count; i++) {
        const anekit_e5_entry *entry = &listing->entries[i];
        json_t *program = NULL;
        if (i > 0 && !cli->json)
            putchar('\n');
        if (read_file(cli, entry->path, &program) != CLI_OK)
            code = CLI_FAILED;
        else if (!cli->json)
            print_files(cli, entry);
        if (cli->json) {
            json_t *item = entry_json(entry);
            json_object_set_new(item, "program", program ? program : json_null());
            json_array_append_new(entries, item);
        }
    }
    json_object_set(report, "entries", entries);
    if (cli->json)
        CLI_TRY(cli_print_json(cli, json_incref(report)));
    return code;
}

int inspect_e5(cli_context *cli, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return inspect_bundle(cli, path);
    json_t *report = NULL;
    CLI_TRY(read_file(cli, path, &report));
    return cli->json ? cli_print_json(cli, report) : CLI_OK;
}

static void print_cache(cli_context *cli, const anekit_e5_listing *listing)
{
    cli_table table = {cli, "lllrll"};
    cli_cells(&table, "application\tOS build\tarchitecture\tsize\tmodified\tfile");
    double total_bytes = 0;
    for (size_t i = 0; i < listing->entry_count; i++) {
        const anekit_e5_entry *entry = &listing->entries[i];
        char date[32] = "";
        struct tm parts;
        if (localtime_r(&(time_t){(time_t)entry->modified}, &parts))
            strftime(date, sizeof date, "%Y-%m-%d %H:%M", &parts);
        cli_cell(&table, "%s", entry->application ? entry->application : "-");
        cli_cell(&table, "%s", entry->os_build ? entry->os_build : "-");
        cli_cell(&table, "%s", entry->architecture);
        cli_cell(&table, "%s", inspect_amount(cli, (double)entry->size_bytes, "B"));
        cli_cell(&table, "%s", date);
        cli_cell(&table, "%s", entry->path);
        if (i == 0 || entry->files != entry[-1].files)
            total_bytes += (double)entry->size_bytes;
    }
    inspect_field(cli, "E5 cache", "%s: %zu program%s, %s", listing->folder, listing->entry_count,
                  listing->entry_count == 1 ? "" : "s", inspect_amount(cli, total_bytes, "B"));
    inspect_field(cli, "unverified", UNVERIFIED);
    if (listing->entry_count > 0)
        cli_print_table(&table);
}

int inspect_e5_cache(cli_context *cli, const char *folder)
{
    anekit_e5_listing *listing;
    CLI_TRY(cli_status(anekit_e5_list(folder, &listing, cli->diags)));
    cli_defer(cli, release_listing, listing);
    if (!cli->json) {
        print_cache(cli, listing);
        return CLI_OK;
    }
    json_t *report = new_report("folder", listing->folder, "e5-cache"), *entries = json_array();
    for (size_t i = 0; i < listing->entry_count; i++)
        json_array_append_new(entries, entry_json(&listing->entries[i]));
    json_object_set_new(report, "entries", entries);
    return cli_print_json(cli, report);
}
