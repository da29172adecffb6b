/* Guessing at a FlatBuffer's structure. Only tables describe themselves; a field of four bytes is
 * taken for an offset if a well-formed string, table or vector is where it leads. */
#include "formats/flatbuffer.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    DEEPEST = 32,
    MOST_FIELDS = 256,
    SHOWN_BYTES = 32,
    MOST_PADDING_BYTES = 64, /* between nested buffers */
    MOST_NODES = 200000,
};

typedef struct dumper {
    ak_flat flat;
    size_t node_count;
    bool is_cut;
} dumper;

static void dump_table(dumper *dump, const ak_flat_table *table, int depth, anekit_flat_node *node);

static anekit_flat_node *add_children(dumper *dump, anekit_flat_node *node, size_t count, int depth)
{
    anekit_flat_node *children = NULL;
    if (depth < DEEPEST && dump->node_count + count <= MOST_NODES)
        children = ak_flat_alloc(&dump->flat, node->file_offset, count, sizeof *children);
    dump->is_cut |= !children;
    node->children = children;
    node->child_count = children ? count : 0;
    dump->node_count += node->child_count;
    return children;
}

static bool is_string(dumper *dump, ak_reader buffer, uint64_t position, ak_flat_vector *letters)
{
    if (!ak_flat_vector_at(buffer, position, 1, letters) ||
        letters->position + letters->count >= buffer.end)
        return false;
    const uint8_t *text = buffer.data + letters->position;
    size_t length = 0;
    while (length < letters->count && text[length] < 0xf8 &&
           (text[length] >= ' ' || text[length] == '\n' || text[length] == '\t'))
        length++;
    return ak_flat_spend(&dump->flat, position, length) && length == letters->count &&
           text[length] == 0;
}

static bool has_sound_fields(dumper *dump, const ak_flat_table *table)
{
    if (table->slot_count > MOST_FIELDS || (table->position - table->slots) % 2 ||
        !ak_flat_spend(&dump->flat, table->position, table->slot_count + 1))
        return false;
    for (size_t field = 0; field < table->slot_count; field++) {
        size_t offset = ak_flat_field_offset(table, field);
        if (offset && (offset < 4 || offset >= table->size_bytes))
            return false;
    }
    return true;
}

/* Whether a string or a table is at the position. Fills in `node`, unless that is NULL. */
static bool dump_object(dumper *dump, ak_reader buffer, uint64_t position, int depth,
                        anekit_flat_node *node)
{
    ak_flat_vector letters;
    ak_flat_table table;
    if (is_string(dump, buffer, position, &letters)) {
        char *text = node ? ak_flat_alloc(&dump->flat, position, letters.count + 1, 1) : NULL;
        if (text) {
            memcpy(text, buffer.data + letters.position, letters.count);
            *node = (anekit_flat_node){ANEKIT_FLAT_STRING, node->index, position,
                                       letters.count,      node->value, text};
        }
        return true;
    }
    if (!ak_flat_table_at(buffer, position, &table) || !has_sound_fields(dump, &table))
        return false;
    if (node)
        dump_table(dump, &table, depth, node);
    return true;
}

static bool dump_objects(dumper *dump, ak_reader buffer, uint64_t position, int depth,
                         anekit_flat_node *node)
{
    ak_flat_vector vector;
    if (!ak_flat_vector_at(buffer, position, 4, &vector))
        return false;
    /* One empty string is more likely one small number with zeros after it. */
    if (vector.count == 1 && !ak_flat_uint_at(buffer, ak_flat_follow(buffer, vector.position), 4))
        return false;
    for (size_t i = 0; i < vector.count; i++)
        if (!dump_object(dump, buffer, ak_flat_follow(buffer, vector.position + 4 * i), 0, NULL))
            return false;
    *node =
        (anekit_flat_node){ANEKIT_FLAT_VECTOR, node->index, position, vector.count, node->value};
    anekit_flat_node *children = add_children(dump, node, vector.count, depth);
    for (size_t i = 0; children && i < vector.count; i++) {
        children[i].index = (uint32_t)i;
        dump_object(dump, buffer, ak_flat_follow(buffer, vector.position + 4 * i), depth + 1,
                    &children[i]);
    }
    return true;
}

/* Moves `bytes` past padding and the next size-prefixed FlatBuffer, if there is one. */
static bool next_nested(dumper *dump, ak_reader *bytes, ak_flat_table *root)
{
    size_t padding = 0;
    while (padding < MOST_PADDING_BYTES && ak_peek_uint(*bytes, padding, 4) == 0)
        padding += 4;
    return ak_flat_prefixed_at(*bytes, padding, root) && has_sound_fields(dump, root) &&
           ak_reader_seek(bytes, root->buffer.end);
}

static void dump_bytes(dumper *dump, ak_reader bytes, int depth, anekit_flat_node *node)
{
    ak_flat_table root;
    size_t count = 0;
    for (ak_reader rest = bytes; next_nested(dump, &rest, &root);)
        count++;
    if (count > 0) {
        node->kind = ANEKIT_FLAT_NESTED;
        anekit_flat_node *children = add_children(dump, node, count, depth);
        for (size_t i = 0; children && i < count && next_nested(dump, &bytes, &root); i++) {
            children[i].index = (uint32_t)i;
            dump_table(dump, &root, depth + 1, &children[i]);
        }
        return;
    }
    /* The elements may be up to eight bytes wide, so what follows them may show too. */
    size_t shown = AK_MIN(AK_MIN(8 * node->size, SHOWN_BYTES), bytes.end - bytes.offset);
    char *text = ak_flat_alloc(&dump->flat, node->file_offset, 2 * shown + 1, 1);
    for (size_t i = 0; text && i < shown; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes.data[bytes.offset + i]);
    node->text = text ? text : "";
}

static void dump_target(dumper *dump, ak_reader buffer, uint64_t position, int depth,
                        anekit_flat_node *node)
{
    ak_flat_vector vector;
    /* Writers align these to four bytes. */
    if ((position - buffer.offset) % 4 || !ak_flat_vector_at(buffer, position, 0, &vector))
        return;
    /* A length can pass for a table's offset to its vtable, so the likelier kinds come first. */
    ak_flat_table root;
    bool has_bytes = ak_flat_vector_at(buffer, position, 1, &vector);
    ak_reader rest = ak_flat_bytes(&vector);
    bool is_nested = has_bytes && ak_flat_prefixed_at(rest, 0, &root);
    if (dump_objects(dump, buffer, position, depth, node) ||
        (!is_nested && dump_object(dump, buffer, position, depth, node)) || !has_bytes)
        return;
    *node = (anekit_flat_node){ANEKIT_FLAT_DATA, node->index, position, vector.count, node->value};
    rest.end = is_nested ? rest.end : buffer.end;
    dump_bytes(dump, rest, depth, node);
}

/* A field reaches to the next one, padding included. */
static size_t field_bytes(const ak_flat_table *table, size_t offset)
{
    size_t end = table->size_bytes;
    for (size_t field = 0; field < table->slot_count; field++) {
        size_t other = ak_flat_field_offset(table, field);
        end = other > offset && other < end ? other : end;
    }
    return end - offset;
}

static void dump_table(dumper *dump, const ak_flat_table *table, int depth, anekit_flat_node *node)
{
    size_t count = 0;
    *node = (anekit_flat_node){ANEKIT_FLAT_TABLE, node->index, table->position, table->size_bytes,
                               node->value};
    for (size_t field = 0; field < table->slot_count; field++)
        count += ak_flat_field_offset(table, field) != 0;
    anekit_flat_node *child = add_children(dump, node, count, depth);
    for (size_t field = 0; child && field < table->slot_count; field++) {
        size_t offset = ak_flat_field_offset(table, field), position = table->position + offset;
        if (!offset)
            continue;
        size_t size_bytes = AK_MIN(field_bytes(table, offset), 8);
        *child = (anekit_flat_node){ANEKIT_FLAT_SCALAR, (uint32_t)field, position, size_bytes,
                                    ak_flat_uint_at(table->buffer, position, size_bytes)};
        if (ak_flat_spend(&dump->flat, position, table->slot_count) && size_bytes >= 4 &&
            child->value <= UINT32_MAX)
            dump_target(dump, table->buffer, ak_flat_follow(table->buffer, position), depth + 1,
                        child);
        child++;
    }
}

const anekit_flat_node *ak_flat_dump(const ak_flat_table *root, ak_arena *arena, bool *is_cut)
{
    dumper dump = {ak_flat_make(arena, root->buffer.end)};
    anekit_flat_node *node = AK_NEW(arena, anekit_flat_node, 1);
    if (!node)
        return NULL;
    *node = (anekit_flat_node){ANEKIT_FLAT_TABLE, .file_offset = root->position};
    if (has_sound_fields(&dump, root))
        dump_table(&dump, root, 0, node);
    else
        dump.is_cut = true;
    *is_cut = dump.is_cut || !ak_flat_ok(&dump.flat);
    return dump.flat.is_out_of_memory ? NULL : node;
}
