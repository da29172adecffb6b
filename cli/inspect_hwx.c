/* anekit inspect FILE.hwx */
#include "inspect.h"

#include <inttypes.h>

#define UNVERIFIED "only H13 files have been seen, so this is read as others report the format"

enum {
    MOST_ROWS = 40
};

CLI_RELEASER(release_hwx, anekit_hwx_destroy)

static inspect_port shared_form(const anekit_hwx_port *port)
{
    return (inspect_port){port->name, port->kind, &port->type, port->strides_bytes,
                          port->size_bytes};
}

static json_t *ports_json(const anekit_hwx *hwx)
{
    json_t *list = json_array();
    for (size_t i = 0; i < hwx->port_count; i++) {
        const anekit_hwx_port *port = &hwx->ports[i];
        inspect_port shared = shared_form(port);
        json_t *item = inspect_port_json(&shared);
        json_object_update_new(
            item, json_pack("{so sI so}", "procedure", cli_json_string(port->procedure),
                            "element_type", (json_int_t)port->element_type, "address",
                            port->address ? json_integer((json_int_t)port->address) : json_null()));
        json_array_append_new(list, item);
    }
    return list;
}

static json_t *task_shape_json(const anekit_hwx_task *task, const uint32_t shape[3])
{
    return task->has_shapes ? inspect_numbers_json((uint64_t[]){shape[0], shape[1], shape[2]}, 3)
                            : json_null();
}

static json_t *tasks_json(const anekit_hwx *hwx)
{
    json_t *list = json_array();
    for (size_t i = 0; i < hwx->task_count; i++) {
        const anekit_hwx_task *task = &hwx->tasks[i];
        json_array_append_new(list, json_pack("{sI so sI sI sI so so}", "id", (json_int_t)task->id,
                                              "procedure", cli_json_string(task->procedure),
                                              "offset", (json_int_t)task->file_offset, "bytes",
                                              (json_int_t)task->size_bytes, "registers",
                                              (json_int_t)task->register_count, "input",
                                              task_shape_json(task, task->input), "output",
                                              task_shape_json(task, task->output)));
    }
    return list;
}

static json_t *sections_json(const anekit_hwx *hwx)
{
    json_t *list = json_array();
    for (size_t i = 0; i < hwx->section_count; i++) {
        const anekit_hwx_section *section = &hwx->sections[i];
        json_array_append_new(
            list, json_pack("{so so sI sI so sI sb}", "segment", cli_json_string(section->segment),
                            "name", cli_json_string(section->name), "address",
                            (json_int_t)section->address, "bytes", (json_int_t)section->size_bytes,
                            "offset",
                            section->file_offset ? json_integer((json_int_t)section->file_offset)
                                                 : json_null(),
                            "relocations", (json_int_t)section->relocation_count, "weights",
                            section->holds_weights));
    }
    return list;
}

static json_t *hwx_json(const char *path, const anekit_hwx *hwx)
{
    json_t *options = json_array(), *tiles = json_array();
    for (size_t i = 0; i < hwx->option_count; i++)
        json_array_append_new(options, cli_json_string(hwx->options[i]));
    for (size_t i = 0; i < hwx->tile_count; i++)
        json_array_append_new(tiles,
                              json_pack("{so sI sI}", "name", cli_json_string(hwx->tiles[i].name),
                                        "address", (json_int_t)hwx->tiles[i].address, "bytes",
                                        (json_int_t)hwx->tiles[i].size_bytes));
    json_t *header =
        json_pack("{sI sI sI sI sI}", "cpu_type", (json_int_t)hwx->cpu_type, "cpu_subtype",
                  (json_int_t)hwx->cpu_subtype, "file_type", (json_int_t)hwx->file_type, "flags",
                  (json_int_t)hwx->flags, "commands", (json_int_t)hwx->command_count);
    return json_pack(
        "{so ss sI sb ss* so so ss? ss? so so so so sI so so}", "file", cli_json_string(path),
        "format", "hwx", "bytes", (json_int_t)hwx->size_bytes, "verified", hwx->is_verified, "note",
        hwx->is_verified ? NULL : "unverified: " UNVERIFIED, "header", header, "target",
        cli_json_string(hwx->target), "generation", hwx->generation, "chips", hwx->chips,
        "compiler", cli_json_string(hwx->compiler), "options", options, "ports", ports_json(hwx),
        "tasks", tasks_json(hwx), "weight_bytes", (json_int_t)hwx->weight_bytes, "weight_tiles",
        tiles, "sections", sections_json(hwx));
}

static void finish_table(cli_table *table, size_t shown, size_t count)
{
    if (count == 0)
        return;
    putchar('\n');
    cli_print_table(table);
    if (shown < count)
        printf("  and %zu more, which --json lists\n", count - shown);
}

static void print_ports(cli_context *cli, const anekit_hwx *hwx)
{
    cli_table table = {cli, INSPECT_PORT_ALIGNMENT "l"};
    cli_cells(&table, INSPECT_PORT_HEADING "\tprocedure");
    for (size_t i = 0; i < hwx->port_count; i++) {
        inspect_port shared = shared_form(&hwx->ports[i]);
        inspect_port_cells(&table, &shared);
        cli_cell(&table, "%s", hwx->ports[i].procedure);
    }
    finish_table(&table, hwx->port_count, hwx->port_count);
}

static void shape_cell(cli_table *table, const anekit_hwx_task *task, const uint32_t shape[3])
{
    anekit_type type = {.rank = 3, .dims = {shape[0], shape[1], shape[2]}};
    cli_cell(table, "%s", task->has_shapes ? cli_shape_text(table->cli, &type) : "unknown");
}

static void print_tasks(cli_context *cli, const anekit_hwx *hwx)
{
    cli_table table = {cli, "lrrrlll"};
    cli_cells(&table, "task\toffset\tbytes\tregisters\tin CxHxW\tout CxHxW\tprocedure");
    size_t i = 0;
    for (; i < hwx->task_count && i < MOST_ROWS; i++) {
        const anekit_hwx_task *task = &hwx->tasks[i];
        cli_cell(&table, "%" PRIu32, task->id);
        cli_cell(&table, "0x%" PRIx64, task->file_offset);
        cli_cell(&table, "%" PRIu64, task->size_bytes);
        cli_cell(&table, "%" PRIu32, task->register_count);
        shape_cell(&table, task, task->input);
        shape_cell(&table, task, task->output);
        cli_cell(&table, "%s", task->procedure ? task->procedure : "");
    }
    finish_table(&table, i, hwx->task_count);
}

static void print_sections(cli_context *cli, const anekit_hwx *hwx)
{
    cli_table table = {cli, "lrrrrl"};
    cli_cells(&table, "section\taddress\tbytes\toffset\trelocations\t");
    size_t i = 0;
    for (; i < hwx->section_count && i < MOST_ROWS; i++) {
        const anekit_hwx_section *section = &hwx->sections[i];
        cli_cell(&table, "%s,%s", section->segment, section->name);
        cli_cell(&table, "0x%" PRIx64, section->address);
        cli_cell(&table, "%" PRIu64, section->size_bytes);
        cli_cell(&table, "%s",
                 section->file_offset ? cli_format(cli, "0x%" PRIx64, section->file_offset) : "-");
        cli_cell(&table, "%" PRIu32, section->relocation_count);
        cli_cell(&table, "%s", section->holds_weights ? "weights" : "");
    }
    finish_table(&table, i, hwx->section_count);
}

static void print_hwx(cli_context *cli, const char *path, const anekit_hwx *hwx)
{
    inspect_field(cli, "file", "%s: HWX, %s", path,
                  inspect_amount(cli, (double)hwx->size_bytes, "B"));
    if (!hwx->is_verified)
        inspect_field(cli, "unverified", UNVERIFIED);
    inspect_field(cli, "header",
                  "cpu type 0x%" PRIx32 ", subtype %" PRIu32 ", file type %" PRIu32
                  ", flags 0x%" PRIx32 ", %" PRIu32 " load commands",
                  hwx->cpu_type, hwx->cpu_subtype, hwx->file_type, hwx->flags, hwx->command_count);
    inspect_field(cli, "target", "%s (%s)", hwx->target ? hwx->target : "unknown",
                  hwx->chips ? hwx->chips : "unknown chips");
    inspect_field(cli, "compiler", "%s", hwx->compiler ? hwx->compiler : "not named");
    for (size_t i = 0; i < hwx->option_count; i++)
        inspect_field(cli, i == 0 ? "options" : "", "%s", hwx->options[i]);
    inspect_field(cli, "tasks", "%zu", hwx->task_count);
    inspect_field(cli, "weights", "%" PRIu64 " bytes, %zu named tile%s", hwx->weight_bytes,
                  hwx->tile_count, hwx->tile_count == 1 ? "" : "s");
    print_ports(cli, hwx);
    print_tasks(cli, hwx);
    print_sections(cli, hwx);
}

int inspect_hwx(cli_context *cli, const char *path)
{
    anekit_hwx *hwx;
    CLI_TRY(cli_status(anekit_hwx_load(path, &hwx, cli->diags)));
    cli_defer(cli, release_hwx, hwx);
    if (cli->json)
        return cli_print_json(cli, hwx_json(path, hwx));
    print_hwx(cli, path, hwx);
    return CLI_OK;
}
