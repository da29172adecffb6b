/* E5 files, by the schema that skimmilk/MediaAnalysisExplorer reports. The numbers passed with a
 * table are field indices, as in docs/formats.md. */
#include "formats/e5.h"

#include "base/storage.h"
#include "formats/flatbuffer.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    E5_MAGIC = 0xe4e5,
    OPERAND_TENSOR = 1,
};

typedef enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_OPERAND,
    SYMBOL_OPERATION,
    SYMBOL_ATTRIBUTES,
} symbol_kind;

typedef struct owned_e5 {
    anekit_e5 e5;
    ak_arena arena;
} owned_e5;

typedef struct e5_parser {
    ak_flat flat;
    ak_flat_vector sections, symbols, payloads;
    size_t descriptions; /* the index of __sym_desc__, or past the end */
} e5_parser;

static const struct operation_kind {
    uint32_t code;
    const char *name;
    int path_field; /* of its attributes, with the entry's name after it; -1: none is known */
} operation_kinds[] = {{1, "ane", 0}, {2, "cpu", 0}, {3, "cast", -1}, {12, "bnns", 1}};

static const struct element_type {
    uint64_t family, code;
    anekit_dtype dtype;
} element_types[] = {{4, 3, ANEKIT_FP16}, {4, 6, ANEKIT_FP32}, {1, 6, ANEKIT_INT32}};

/* The FlatBuffer at an offset in a section. */
static ak_flat_table find_record(e5_parser *parser, uint64_t section_index, uint64_t offset)
{
    ak_flat *flat = &parser->flat;
    ak_flat_table section = ak_flat_element(flat, &parser->sections, section_index), record;
    if (!ak_flat_uint(flat, &section, 5, 1))
        ak_flat_fail(flat, section.position, "a symbol's section is not stored in the file");
    ak_flat_table payload =
        ak_flat_element(flat, &parser->payloads, ak_flat_uint(flat, &section, 4, 4));
    ak_flat_vector bytes = ak_flat_list(flat, &payload, 0, 1);
    if (!ak_flat_prefixed_at(ak_flat_bytes(&bytes), offset, &record))
        ak_flat_fail(flat, bytes.position, "this section has no record at offset %" PRIu64, offset);
    return record;
}

static ak_flat_table record_of(e5_parser *parser, const ak_flat_table *symbol)
{
    uint64_t section = ak_flat_uint(&parser->flat, symbol, 2, 4);
    return find_record(parser, section, ak_flat_uint(&parser->flat, symbol, 4, 8));
}

static ak_flat_table find_symbol(e5_parser *parser, uint64_t index, symbol_kind kind)
{
    ak_flat_table symbol = ak_flat_element(&parser->flat, &parser->symbols, index);
    uint64_t found = ak_flat_uint(&parser->flat, &symbol, 1, 4);
    if (found != kind)
        ak_flat_fail(&parser->flat, symbol.position,
                     "symbol %" PRIu64 " is of kind %" PRIu64 ", where one of kind %d belongs",
                     index, found, (int)kind);
    return symbol;
}

static uint64_t number_at(const ak_flat_vector *numbers, size_t index)
{
    return ak_flat_uint_at(numbers->buffer, numbers->position + 8 * index, 8);
}

static uint64_t checked_size(ak_flat *flat, size_t position, uint64_t size)
{
    if (size > ANEKIT_MAX_TENSOR_BYTES)
        ak_flat_fail(flat, position, "a size of %" PRIu64 " is not plausible", size);
    return size;
}

static void read_tensor(ak_flat *flat, const ak_flat_table *tensor, anekit_e5_port *port)
{
    ak_flat_table element = ak_flat_child(flat, tensor, 0);
    uint64_t family = ak_flat_uint(flat, &element, 0, 1), code = ak_flat_uint(flat, &element, 1, 4);
    for (size_t i = 0; i < AK_COUNT(element_types); i++)
        if (element_types[i].family == family && element_types[i].code == code)
            port->type.dtype = element_types[i].dtype;
    ak_flat_vector dims = ak_flat_list(flat, tensor, 1, 8),
                   strides = ak_flat_list(flat, tensor, 2, 8);
    if (dims.count > ANEKIT_MAX_RANK || strides.count != dims.count) {
        ak_flat_fail(flat, tensor->position, "a tensor has %zu sizes and %zu strides", dims.count,
                     strides.count);
        return;
    }
    port->type.rank = (int32_t)dims.count;
    for (size_t axis = 0; axis < dims.count; axis++) {
        port->type.dims[axis] = (int64_t)checked_size(flat, dims.position, number_at(&dims, axis));
        port->strides_bytes[axis] = checked_size(flat, strides.position, number_at(&strides, axis));
    }
    port->size_bytes = checked_size(flat, tensor->position, ak_flat_uint(flat, tensor, 3, 8));
}

static void read_port(e5_parser *parser, uint64_t index, anekit_e5_port *port)
{
    ak_flat *flat = &parser->flat;
    ak_flat_table symbol = find_symbol(parser, index, SYMBOL_OPERAND);
    port->name = ak_flat_string(flat, &symbol, 0);
    if (parser->descriptions >= parser->sections.count)
        ak_flat_fail(flat, parser->sections.position, "no section is named __sym_desc__");
    ak_flat_table operand =
        find_record(parser, parser->descriptions, ak_flat_uint(flat, &symbol, 5, 8));
    port->is_tensor = ak_flat_uint(flat, &operand, 0, 1) == OPERAND_TENSOR;
    if (port->is_tensor) {
        ak_flat_table tensor = ak_flat_child(flat, &operand, 1);
        read_tensor(flat, &tensor, port);
    }
}

/* `fields` has the lists of inputs, outputs and in-outs, in anekit_port_kind's order. */
static const anekit_e5_port *read_ports(e5_parser *parser, const ak_flat_table *table,
                                        const size_t fields[3], size_t *count)
{
    ak_flat_vector lists[3];
    for (size_t kind = 0; kind < 3; kind++) {
        lists[kind] = ak_flat_list(&parser->flat, table, fields[kind], 8);
        *count += lists[kind].count;
    }
    anekit_e5_port *ports = ak_flat_alloc(&parser->flat, table->position, *count, sizeof *ports);
    for (size_t kind = 0, next = 0; ports && kind < 3; kind++) {
        for (size_t i = 0; i < lists[kind].count; i++, next++) {
            ports[next].kind = (anekit_port_kind)kind;
            read_port(parser, number_at(&lists[kind], i), &ports[next]);
        }
    }
    return ports;
}

static void read_operation(e5_parser *parser, uint64_t index, anekit_e5_operation *operation)
{
    ak_flat *flat = &parser->flat;
    ak_flat_table symbol = find_symbol(parser, index, SYMBOL_OPERATION);
    ak_flat_table record = record_of(parser, &symbol), frame = ak_flat_child(flat, &record, 1);
    operation->name = ak_flat_string(flat, &symbol, 0);
    operation->code = (uint32_t)ak_flat_uint(flat, &record, 0, 4);
    operation->ports = read_ports(parser, &frame, (size_t[]){1, 2, 3}, &operation->port_count);
    for (size_t i = 0; i < AK_COUNT(operation_kinds); i++) {
        const struct operation_kind *kind = &operation_kinds[i];
        if (kind->code != operation->code)
            continue;
        operation->kind = kind->name;
        if (kind->path_field < 0)
            return;
        symbol = find_symbol(parser, ak_flat_uint(flat, &frame, 0, 8), SYMBOL_ATTRIBUTES);
        record = record_of(parser, &symbol);
        operation->path = ak_flat_string(flat, &record, (size_t)kind->path_field);
        operation->entry = ak_flat_string(flat, &record, (size_t)kind->path_field + 1);
    }
}

static ak_flat_vector operations_of(ak_flat *flat, const ak_flat_vector *blocks, size_t index)
{
    ak_flat_table block = ak_flat_element(flat, blocks, index);
    return ak_flat_list(flat, &block, 0, 8);
}

static void read_function(e5_parser *parser, const ak_flat_table *record,
                          anekit_e5_function *function)
{
    ak_flat *flat = &parser->flat;
    function->ports = read_ports(parser, record, (size_t[]){0, 1, 4}, &function->port_count);
    ak_flat_vector blocks = ak_flat_list(flat, record, 2, 4);
    for (size_t block = 0; block < blocks.count && ak_flat_ok(flat); block++)
        function->operation_count += operations_of(flat, &blocks, block).count;
    anekit_e5_operation *next =
        ak_flat_alloc(flat, record->position, function->operation_count, sizeof *next);
    function->operations = next;
    for (size_t block = 0; next && block < blocks.count; block++) {
        ak_flat_vector indices = operations_of(flat, &blocks, block);
        for (size_t i = 0; i < indices.count; i++, next++) {
            next->block = (uint32_t)block;
            read_operation(parser, number_at(&indices, i), next);
        }
    }
}

static void read_build_info(ak_flat *flat, const ak_flat_table *record, anekit_e5 *e5)
{
    ak_flat_vector pairs = ak_flat_list(flat, record, 0, 4);
    anekit_metadata_entry *entries =
        ak_flat_alloc(flat, pairs.position, pairs.count, sizeof *entries);
    for (size_t i = 0; entries && i < pairs.count; i++) {
        ak_flat_table pair = ak_flat_element(flat, &pairs, i);
        entries[i].key = ak_flat_string(flat, &pair, 0);
        entries[i].value = ak_flat_string(flat, &pair, 1);
    }
    e5->build_info = entries;
    e5->build_info_count = pairs.count;
}

static void read_sections(e5_parser *parser, anekit_e5 *e5)
{
    ak_flat *flat = &parser->flat;
    size_t count = parser->descriptions = parser->sections.count;
    anekit_e5_section *sections =
        ak_flat_alloc(flat, parser->sections.position, count, sizeof *sections);
    for (size_t i = 0; sections && i < count; i++) {
        ak_flat_table table = ak_flat_element(flat, &parser->sections, i);
        sections[i].name = ak_flat_string(flat, &table, 0);
        sections[i].type = (uint32_t)ak_flat_uint(flat, &table, 1, 4);
        sections[i].permissions = (uint32_t)ak_flat_uint(flat, &table, 2, 4);
        sections[i].size_bytes =
            checked_size(flat, table.position, ak_flat_uint(flat, &table, 3, 8));
        sections[i].is_stored = ak_flat_uint(flat, &table, 5, 1) != 0;
        if (ak_streq(sections[i].name, "__sym_desc__"))
            parser->descriptions = i;
    }
    e5->sections = sections;
    e5->section_count = count;
}

static void read_symbols(e5_parser *parser, anekit_e5 *e5)
{
    ak_flat *flat = &parser->flat;
    anekit_e5_function *functions =
        ak_flat_alloc(flat, parser->symbols.position, parser->symbols.count, sizeof *functions);
    for (size_t i = 0; functions && i < parser->symbols.count && ak_flat_ok(flat); i++) {
        ak_flat_table symbol = ak_flat_element(flat, &parser->symbols, i);
        const char *name = ak_flat_string(flat, &symbol, 0);
        bool is_build_info = ak_streq(name, "build_info");
        if (!is_build_info && ak_flat_uint(flat, &symbol, 1, 4) != SYMBOL_FUNCTION)
            continue;
        ak_flat_table record = record_of(parser, &symbol);
        if (is_build_info) {
            read_build_info(flat, &record, e5);
        } else {
            functions[e5->function_count].name = name;
            read_function(parser, &record, &functions[e5->function_count++]);
        }
    }
    if (e5->function_count == 0)
        ak_flat_fail(flat, parser->symbols.position, "no symbol is a function");
    e5->functions = functions;
}

static ak_flat_table read_header(ak_flat *flat, const ak_flat_table *root)
{
    ak_flat_table header = ak_flat_child(flat, root, 0);
    if (ak_flat_uint(flat, &header, 0, 2) != E5_MAGIC)
        ak_flat_fail(flat, root->position, "the root's first field is not a header with 0xE4E5");
    return header;
}

static void read_root(e5_parser *parser, const ak_flat_table *root, anekit_e5 *e5)
{
    ak_flat *flat = &parser->flat;
    ak_flat_table header = read_header(flat, root), symbols = ak_flat_child(flat, root, 2);
    e5->version = (uint32_t)ak_flat_uint(flat, &header, 2, 2);
    e5->chip = (uint32_t)ak_flat_uint(flat, &header, 3, 4);
    parser->sections = ak_flat_list(flat, root, 1, 4);
    parser->symbols = ak_flat_list(flat, &symbols, 0, 4);
    parser->payloads = ak_flat_list(flat, root, 3, 4);
    read_sections(parser, e5);
    read_symbols(parser, e5);
}

/* False when memory has run out. */
static bool read_file(const ak_flat_table *root, bool wants_dump, owned_e5 *owned)
{
    anekit_e5 *e5 = &owned->e5;
    e5_parser parser = {ak_flat_make(&owned->arena, root->buffer.end)};
    read_root(&parser, root, e5);
    if (!ak_flat_ok(&parser.flat)) {
        ak_arena_free(&owned->arena);
        *e5 = (anekit_e5){.misfit = ak_arena_strdup(&owned->arena, parser.flat.fault)};
        if (!e5->misfit || parser.flat.is_out_of_memory)
            return false;
    }
    e5->size_bytes = root->buffer.end;
    if (!e5->misfit && !wants_dump)
        return true;
    e5->dump = ak_flat_dump(root, &owned->arena, &e5->is_dump_cut);
    return e5->dump != NULL;
}

anekit_status ak_e5_parse(const char *path, const void *data, size_t size_bytes, bool wants_dump,
                          anekit_e5 **out, anekit_diags *diags)
{
    *out = NULL;
    ak_flat_table root;
    if (!ak_flat_root_of(ak_reader_make(data, size_bytes), &root))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-e5", AK_IN_FILE(path),
                       "at byte 0x0: no whole root table is in these %zu bytes, so the file is cut "
                       "short or is not a FlatBuffer",
                       size_bytes);
    owned_e5 *owned = calloc(1, sizeof *owned);
    if (!owned || !read_file(&root, wants_dump, owned)) {
        anekit_e5_destroy((anekit_e5 *)owned);
        return ak_fail_memory(diags);
    }
    if (owned->e5.misfit)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "e5-misfit", AK_IN_FILE(path),
                  "%s; the file is damaged or has another schema, so it is dumped without one",
                  owned->e5.misfit);
    *out = &owned->e5;
    return ANEKIT_OK;
}

anekit_status anekit_e5_load(const char *path, const anekit_e5_options *given, anekit_e5 **out,
                             anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !path)
        return ak_fail_argument(diags, "the path or the place for the result is NULL");
    anekit_e5_options options;
    ak_storage *file;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    AK_TRY(ak_storage_map_file(path, &file, diags));
    anekit_status status =
        ak_e5_parse(path, file->data, file->size_bytes, options.dump != 0, out, diags);
    ak_storage_release(file);
    return status;
}

void anekit_e5_destroy(anekit_e5 *e5)
{
    if (e5)
        ak_arena_free(&((owned_e5 *)e5)->arena);
    free(e5);
}

bool ak_e5_has_header(const char *path)
{
    ak_storage *file;
    if (ak_storage_map_file(path, &file, NULL) != ANEKIT_OK)
        return false;
    ak_flat flat = ak_flat_make(NULL, 0);
    ak_flat_table root;
    ak_flat_root_of(ak_reader_make(file->data, file->size_bytes), &root);
    read_header(&flat, &root);
    ak_storage_release(file);
    return ak_flat_ok(&flat);
}
