/* The header and load commands of an HWX file, which is a kind of Mach-O. */
#include "formats/hwx.h"

#include "base/file.h"
#include "base/storage.h"

#include <inttypes.h>
#include <stdlib.h>

#define HWX_MAGIC 0xbeeffaceU

enum {
    HEADER_BYTES = 32,
    SEGMENT_BYTES = 72,
    SECTION_BYTES = 80,
    SYMBOL_BYTES = 16,
    THREAD_HEADER_BYTES = 16,
    PROCEDURE_BYTES = 0x820,
    PORT_BYTES = 0x78,
    DEFINED_SYMBOL = 0x0f,
};

enum {
    COMMAND_SYMBOLS = 0x02,
    COMMAND_THREAD = 0x04,
    COMMAND_BINDING_32 = 0x06,
    COMMAND_IDENTITY = 0x08,
    COMMAND_SEGMENT = 0x19,
    COMMAND_BINDING_64 = 0x40,
    FLAVOUR_PROCEDURE = 1,
    FLAVOUR_PORT = 3,
};

/* By cpusubtype, as freedomtan/coreml_to_ane_hwx reports them. */
static const struct generation {
    const char *name, *target, *chips;
} generations[] = {
    [1] = {"H11", "h11", "A12"},     [3] = {"H12", "h12", "A13"},
    [4] = {"H13", "h13", "A14, M1"}, [5] = {"H14", "h14", "A15, M2"},
    [6] = {"H15", "h15", "A16, M3"}, [7] = {"H16", "h16", "A17 Pro, M4"},
    [9] = {"H17", "h17", "A18, M5"}, [10] = {"H18", "h18", "A19"},
};

static const anekit_dtype element_types[] = {
    [2] = ANEKIT_INT8, [3] = ANEKIT_UINT8, [4] = ANEKIT_INT16, [5] = ANEKIT_FP16, [6] = ANEKIT_FP32,
};

typedef struct owned_hwx {
    anekit_hwx hwx;
    ak_arena arena;
} owned_hwx;

static uint32_t word_at(ak_reader record, uint64_t offset)
{
    return (uint32_t)ak_peek_uint(record, offset, 4);
}

static anekit_status require_size(ak_hwx_parser *parser, ak_reader record, uint64_t size_bytes,
                                  const char *what)
{
    if (ak_reader_left(&record) >= size_bytes)
        return ANEKIT_OK;
    return ak_hwx_fail(parser, record.offset, "%s has %zu bytes, but needs %" PRIu64, what,
                       ak_reader_left(&record), size_bytes);
}

/* Bytes of the file that the record at `from` points to. */
static anekit_status find_bytes(ak_hwx_parser *parser, size_t from, const char *what,
                                uint64_t offset, uint64_t size_bytes, ak_reader *out)
{
    *out = ak_reader_part(parser->file, size_bytes ? offset : 0, size_bytes);
    if (!out->failed)
        return ANEKIT_OK;
    return ak_hwx_fail(parser, from,
                       "%s should have %" PRIu64 " bytes at 0x%" PRIx64
                       ", but the file ends at 0x%zx; it is cut short or damaged",
                       what, size_bytes, offset, parser->file.end);
}

/* Up to a NUL, or to the end of the record. */
static anekit_status read_text(ak_hwx_parser *parser, ak_reader record, uint64_t offset, char **out)
{
    size_t left = ak_reader_left(&record);
    if (offset > left)
        return ak_hwx_fail(parser, record.offset,
                           "a name is %" PRIu64 " bytes into a record of only %zu", offset, left);
    const char *text = (const char *)record.data + record.offset + offset;
    size_t length = strnlen(text, left - offset);
    AK_TRY(ak_hwx_spend(parser, record.offset, length, "names"));
    *out = ak_arena_strndup(parser->arena, text, length);
    return *out ? ANEKIT_OK : ak_fail_memory(parser->diags);
}

static anekit_status read_section(ak_hwx_parser *parser, ak_reader record, const char *segment,
                                  bool is_stored)
{
    char *name;
    ak_reader bytes;
    AK_TRY(read_text(parser, ak_reader_part(record, 0, 16), 0, &name));
    anekit_hwx_section section = {segment,
                                  name,
                                  ak_peek_uint(record, 32, 8),
                                  ak_peek_uint(record, 40, 8),
                                  is_stored ? word_at(record, 48) : 0,
                                  word_at(record, 60)};
    if (section.address > INT64_MAX || section.size_bytes > INT64_MAX)
        return ak_hwx_fail(parser, record.offset, "a section's %s is beyond 2^63",
                           section.address > INT64_MAX ? "address" : "size");
    AK_TRY(find_bytes(parser, record.offset, "a section's relocations", word_at(record, 56),
                      8 * (uint64_t)section.relocation_count, &bytes));
    if (section.file_offset) {
        AK_TRY(find_bytes(parser, record.offset, "a section", section.file_offset,
                          section.size_bytes, &bytes));
        AK_TRY(ak_hwx_spend(parser, record.offset, section.size_bytes, "sections"));
        section.holds_weights = strncmp(segment, "__KERN", 6) == 0 ||
                                (ak_streq(segment, "__TEXT") && ak_streq(name, "__const"));
    }
    parser->hwx->weight_bytes += section.holds_weights ? section.size_bytes : 0;
    return AK_PUSH(parser->arena, parser->sections, parser->hwx->section_count, section)
               ? ANEKIT_OK
               : ak_fail_memory(parser->diags);
}

static anekit_status read_segment(ak_hwx_parser *parser, ak_reader command)
{
    char *name;
    ak_reader bytes;
    uint64_t stored_bytes = ak_peek_uint(command, 48, 8), count = word_at(command, 64);
    AK_TRY(require_size(parser, command, SEGMENT_BYTES + count * SECTION_BYTES, "a segment"));
    AK_TRY(read_text(parser, ak_reader_part(command, 8, 16), 0, &name));
    AK_TRY(find_bytes(parser, command.offset, "a segment", ak_peek_uint(command, 40, 8),
                      stored_bytes, &bytes));
    ak_read_bytes(&command, SEGMENT_BYTES);
    for (uint64_t i = 0; i < count; i++)
        AK_TRY(
            read_section(parser, ak_read_slice(&command, SECTION_BYTES), name, stored_bytes > 0));
    return ANEKIT_OK;
}

static anekit_status read_binding(ak_hwx_parser *parser, ak_reader command, size_t address_bytes)
{
    char *name;
    AK_TRY(require_size(parser, command, 0x10 + address_bytes, "a port's binding"));
    AK_TRY(read_text(parser, command, word_at(command, 8), &name));
    uint64_t address = ak_peek_uint(command, 0x10, address_bytes);
    if (address > INT64_MAX)
        return ak_hwx_fail(parser, command.offset, "the address of '%s' is beyond 2^63", name);
    void *kept = ak_arena_copy(parser->arena, &address, sizeof address);
    return kept && ak_map_put_name(&parser->addresses, name, kept) ? ANEKIT_OK
                                                                   : ak_fail_memory(parser->diags);
}

/* `fields` is the command without the strings at its end. */
static anekit_status read_port(ak_hwx_parser *parser, ak_reader command, ak_reader fields)
{
    char *name, *procedure;
    AK_TRY(require_size(parser, fields, PORT_BYTES, "a port's record"));
    AK_TRY(read_text(parser, command, word_at(fields, 0x18), &procedure));
    AK_TRY(read_text(parser, command, word_at(fields, 0x20), &name));
    uint32_t direction = word_at(fields, 0x14), element = word_at(fields, 0x24);
    if (direction != 1 && direction != 2)
        return ak_hwx_fail(parser, command.offset,
                           "port '%s' has the direction %" PRIu32 ", not 1 (input) or 2 (output)",
                           name, direction);
    anekit_hwx_port port = {
        name,
        procedure,
        direction == 1 ? ANEKIT_PORT_INPUT : ANEKIT_PORT_OUTPUT,
        element,
        {element < AK_COUNT(element_types) ? element_types[element] : ANEKIT_DTYPE_INVALID, 4},
        .size_bytes = ak_peek_uint(fields, 0x70, 8)};
    uint64_t largest = port.size_bytes;
    for (size_t axis = 0; axis < 4; axis++) {
        port.type.dims[axis] = word_at(fields, 0x28 + 4 * axis);
        port.strides_bytes[axis] = ak_peek_uint(fields, 0x50 + 8 * axis, 8);
        largest = AK_MAX(largest, port.strides_bytes[axis]);
    }
    if (largest > ANEKIT_MAX_TENSOR_BYTES)
        return ak_hwx_fail(parser, command.offset,
                           "port '%s' has a size or stride of %" PRIu64 " bytes", name, largest);
    return AK_PUSH(parser->arena, parser->ports, parser->hwx->port_count, port)
               ? ANEKIT_OK
               : ak_fail_memory(parser->diags);
}

static anekit_status read_procedure(ak_hwx_parser *parser, ak_reader command, ak_reader fields)
{
    char *name;
    AK_TRY(require_size(parser, fields, PROCEDURE_BYTES, "a procedure's record"));
    AK_TRY(read_text(parser, command, ak_reader_left(&fields), &name));
    ak_hwx_procedure procedure = {name, command.offset, ak_peek_uint(fields, 0x810, 8),
                                  4 * ((uint64_t)word_at(fields, 0x818) + 1),
                                  word_at(fields, 0x81c)};
    return AK_PUSH(parser->arena, parser->procedures, parser->procedure_count, procedure)
               ? ANEKIT_OK
               : ak_fail_memory(parser->diags);
}

static anekit_status read_thread(ak_hwx_parser *parser, ak_reader command)
{
    uint32_t flavour = word_at(command, 8);
    /* The layout of a procedure's record is known for H13 only, and only its tasks need it. */
    bool is_procedure = flavour == FLAVOUR_PROCEDURE && parser->hwx->cpu_subtype == AK_HWX_H13;
    if (flavour != FLAVOUR_PORT && !is_procedure)
        return ANEKIT_OK;
    uint64_t size_bytes = THREAD_HEADER_BYTES + 4 * (uint64_t)word_at(command, 12);
    AK_TRY(require_size(parser, command, size_bytes, "a thread command"));
    ak_reader fields = ak_reader_part(command, 0, size_bytes);
    return is_procedure ? read_procedure(parser, command, fields)
                        : read_port(parser, command, fields);
}

/* "ANEC v1", the compiler, then an option on each line. */
static anekit_status read_identity(ak_hwx_parser *parser, ak_reader command)
{
    anekit_hwx *hwx = parser->hwx;
    char *text, *rest;
    const char **options = NULL;
    size_t count = 0;
    AK_TRY(read_text(parser, command, 8, &text));
    if (hwx->compiler || strncmp(text, "ANEC", 4) != 0)
        return ANEKIT_OK;
    (void)strtok_r(text, "\n", &rest);
    hwx->compiler = strtok_r(NULL, "\n", &rest);
    for (const char *line; hwx->compiler && (line = strtok_r(NULL, "\n", &rest));) {
        line += strspn(line, " \t");
        if (*line && !AK_PUSH(parser->arena, options, count, line))
            return ak_fail_memory(parser->diags);
        if (strncmp(line, "-t ", 3) == 0)
            hwx->target = line + 3;
    }
    hwx->options = options;
    hwx->option_count = count;
    return ANEKIT_OK;
}

static anekit_status read_symbol_table(ak_hwx_parser *parser, ak_reader command)
{
    AK_TRY(require_size(parser, command, 24, "the symbol table's command"));
    AK_TRY(find_bytes(parser, command.offset, "the symbol table", word_at(command, 8),
                      SYMBOL_BYTES * (uint64_t)word_at(command, 12), &parser->symbols));
    return find_bytes(parser, command.offset, "the symbols' names", word_at(command, 16),
                      word_at(command, 20), &parser->strings);
}

static anekit_status read_command(ak_hwx_parser *parser, ak_reader command)
{
    switch (word_at(command, 0)) {
    case COMMAND_SEGMENT:
        return read_segment(parser, command);
    case COMMAND_BINDING_32:
        return read_binding(parser, command, 4);
    case COMMAND_BINDING_64:
        return read_binding(parser, command, 8);
    case COMMAND_THREAD:
        return read_thread(parser, command);
    case COMMAND_IDENTITY:
        return read_identity(parser, command);
    case COMMAND_SYMBOLS:
        return read_symbol_table(parser, command);
    default:
        return ANEKIT_OK;
    }
}

static anekit_status read_commands(ak_hwx_parser *parser)
{
    ak_reader commands;
    AK_TRY(find_bytes(parser, 20, "the load commands", HEADER_BYTES, word_at(parser->file, 20),
                      &commands));
    for (uint32_t i = 0; i < parser->hwx->command_count; i++) {
        uint32_t size_bytes = word_at(commands, 4);
        if (size_bytes < 8 || size_bytes > ak_reader_left(&commands))
            return ak_hwx_fail(parser, commands.offset,
                               "load command %" PRIu32 " of %" PRIu32 " claims %" PRIu32
                               " bytes, and %zu are left",
                               i + 1, parser->hwx->command_count, size_bytes,
                               ak_reader_left(&commands));
        AK_TRY(read_command(parser, ak_read_slice(&commands, size_bytes)));
    }
    return ANEKIT_OK;
}

static anekit_status read_header(ak_hwx_parser *parser)
{
    anekit_hwx *hwx = parser->hwx;
    ak_reader header;
    if (parser->file.end >= 4 && word_at(parser->file, 0) != HWX_MAGIC)
        return ak_hwx_fail(parser, 0, "not an HWX file: it starts with 0x%08" PRIx32 ", not 0x%x",
                           word_at(parser->file, 0), HWX_MAGIC);
    AK_TRY(find_bytes(parser, 0, "the header", 0, HEADER_BYTES, &header));
    *hwx = (anekit_hwx){parser->file.end,    word_at(header, 4),  word_at(header, 8),
                        word_at(header, 12), word_at(header, 24), word_at(header, 16)};
    hwx->is_verified = hwx->cpu_subtype == AK_HWX_H13;
    if (hwx->cpu_subtype < AK_COUNT(generations)) {
        hwx->generation = generations[hwx->cpu_subtype].name;
        hwx->target = generations[hwx->cpu_subtype].target;
        hwx->chips = generations[hwx->cpu_subtype].chips;
    }
    return ANEKIT_OK;
}

/* Of those at one address, the largest comes last, where ak_hwx_section_at looks. */
static int compare_sections(const void *first, const void *second)
{
    const anekit_hwx_section *a = first, *b = second;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->size_bytes > b->size_bytes) - (a->size_bytes < b->size_bytes);
}

static int compare_tiles(const void *first, const void *second)
{
    const anekit_hwx_tile *a = first, *b = second;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return strcmp(a->name, b->name);
}

static anekit_status read_tiles(ak_hwx_parser *parser)
{
    size_t count = 0;
    while (ak_reader_left(&parser->symbols) > 0) {
        ak_reader symbol = ak_read_slice(&parser->symbols, SYMBOL_BYTES);
        uint64_t address = ak_peek_uint(symbol, 8, 8);
        const anekit_hwx_section *section = ak_hwx_section_at(parser, address);
        if (ak_peek_uint(symbol, 4, 1) != DEFINED_SYMBOL || !section || !section->holds_weights)
            continue;
        char *name;
        AK_TRY(read_text(parser, parser->strings, word_at(symbol, 0), &name));
        anekit_hwx_tile tile = {name, address, section->address + section->size_bytes - address};
        if (!AK_PUSH(parser->arena, parser->tiles, count, tile))
            return ak_fail_memory(parser->diags);
    }
    anekit_hwx_tile *tiles = parser->tiles;
    if (count > 0)
        qsort(tiles, count, sizeof *tiles, compare_tiles);
    for (size_t i = 0; i + 1 < count; i++)
        tiles[i].size_bytes = AK_MIN(tiles[i].size_bytes, tiles[i + 1].address - tiles[i].address);
    parser->hwx->tile_count = count;
    return ANEKIT_OK;
}

static anekit_status read_file(ak_hwx_parser *parser)
{
    anekit_hwx *hwx = parser->hwx;
    AK_TRY(read_header(parser));
    AK_TRY(read_commands(parser));
    if (hwx->section_count == 0)
        return ak_hwx_fail(parser, HEADER_BYTES,
                           "none of the %" PRIu32 " load commands has a section",
                           hwx->command_count);
    qsort(parser->sections, hwx->section_count, sizeof *parser->sections, compare_sections);
    for (size_t i = 0; i < hwx->port_count; i++) {
        const uint64_t *address = ak_map_get_name(&parser->addresses, parser->ports[i].name);
        parser->ports[i].address = address ? *address : 0;
    }
    AK_TRY(read_tiles(parser));
    AK_TRY(ak_hwx_read_tasks(parser));
    hwx->sections = parser->sections;
    hwx->ports = parser->ports;
    hwx->tasks = parser->tasks;
    hwx->tiles = parser->tiles;
    return ANEKIT_OK;
}

anekit_status ak_hwx_parse(const char *path, const void *data, size_t size_bytes, anekit_hwx **out,
                           anekit_diags *diags)
{
    *out = NULL;
    owned_hwx *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ak_fail_memory(diags);
    ak_hwx_parser parser = {path,          ak_reader_make(data, size_bytes),
                            &owned->arena, diags,
                            &owned->hwx,   .budget_bytes = 4 * (uint64_t)size_bytes};
    anekit_status status = read_file(&parser);
    ak_map_free(&parser.addresses);
    if (status == ANEKIT_OK)
        *out = &owned->hwx;
    else
        anekit_hwx_destroy(&owned->hwx);
    return status;
}

anekit_status anekit_hwx_load(const char *path, anekit_hwx **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !path)
        return ak_fail_argument(diags, "the path or the place for the result is NULL");
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    anekit_status status = ak_hwx_parse(path, file->data, file->size_bytes, out, diags);
    ak_storage_release(file);
    return status;
}

void anekit_hwx_destroy(anekit_hwx *hwx)
{
    if (hwx)
        ak_arena_free(&((owned_hwx *)hwx)->arena);
    free(hwx);
}

bool anekit_hwx_recognize(const char *path)
{
    ak_storage *file;
    if (!path || ak_storage_map_file(path, &file, NULL) != ANEKIT_OK)
        return false;
    bool has_magic = word_at(ak_reader_make(file->data, file->size_bytes), 0) == HWX_MAGIC;
    ak_storage_release(file);
    return has_magic || ak_path_ends_with(path, ".hwx");
}
