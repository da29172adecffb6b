#include "formats/flatbuffer.h"

#include <inttypes.h>
#include <stdio.h>

/* Results are larger than the records that they come from, and records are shared. */
#define BUDGET_PER_BYTE 64
#define LEAST_BUDGET_BYTES ((uint64_t)1 << 16)
#define GREATEST_BUDGET_BYTES ((uint64_t)1 << 27)

static ak_reader bytes_at(ak_reader buffer, uint64_t position, uint64_t size_bytes)
{
    buffer.failed |= position < buffer.offset;
    return ak_reader_part(buffer, position - buffer.offset, size_bytes);
}

uint64_t ak_flat_uint_at(ak_reader buffer, uint64_t position, size_t width)
{
    return ak_peek_uint(bytes_at(buffer, position, width), 0, width);
}

uint64_t ak_flat_follow(ak_reader buffer, uint64_t position)
{
    uint64_t offset = ak_flat_uint_at(buffer, position, 4);
    return offset >= 4 ? position + offset : UINT64_MAX;
}

bool ak_flat_table_at(ak_reader buffer, uint64_t position, ak_flat_table *out)
{
    *out = (ak_flat_table){buffer};
    if (bytes_at(buffer, position, 4).failed)
        return false;
    uint64_t vtable = position - (uint64_t)(int64_t)(int32_t)ak_flat_uint_at(buffer, position, 4);
    size_t vtable_bytes = ak_flat_uint_at(buffer, vtable, 2);
    size_t size_bytes = ak_flat_uint_at(buffer, vtable + 2, 2);
    if (vtable_bytes < 4 || vtable_bytes % 2 || size_bytes < 4 ||
        bytes_at(buffer, vtable, vtable_bytes).failed ||
        bytes_at(buffer, position, size_bytes).failed)
        return false;
    *out = (ak_flat_table){buffer, position, size_bytes, vtable + 4, vtable_bytes / 2 - 2};
    return true;
}

bool ak_flat_vector_at(ak_reader buffer, uint64_t position, size_t width, ak_flat_vector *out)
{
    uint64_t count = ak_flat_uint_at(buffer, position, 4);
    bool fits = !bytes_at(buffer, position, 4 + count * width).failed;
    *out = (ak_flat_vector){buffer, fits ? position + 4 : 0, fits ? count : 0};
    return fits;
}

bool ak_flat_root_of(ak_reader buffer, ak_flat_table *out)
{
    return ak_flat_table_at(buffer, ak_flat_follow(buffer, buffer.offset), out);
}

bool ak_flat_prefixed_at(ak_reader bytes, uint64_t offset, ak_flat_table *out)
{
    ak_read_bytes(&bytes, offset);
    uint32_t size_bytes = ak_read_u32(&bytes);
    return ak_flat_root_of(ak_read_slice(&bytes, size_bytes), out);
}

size_t ak_flat_field_offset(const ak_flat_table *table, size_t field)
{
    return field < table->slot_count ? ak_flat_uint_at(table->buffer, table->slots + 2 * field, 2)
                                     : 0;
}

ak_flat ak_flat_make(ak_arena *arena, size_t file_bytes)
{
    uint64_t budget_bytes = LEAST_BUDGET_BYTES + BUDGET_PER_BYTE * (uint64_t)file_bytes;
    return (ak_flat){arena, AK_MIN(budget_bytes, GREATEST_BUDGET_BYTES)};
}

void ak_flat_fail(ak_flat *flat, uint64_t position, const char *format, ...)
{
    if (!ak_flat_ok(flat))
        return;
    int length = snprintf(flat->fault, sizeof flat->fault, "at byte 0x%" PRIx64 ": ", position);
    va_list args;
    va_start(args, format);
    vsnprintf(flat->fault + length, sizeof flat->fault - (size_t)length, format, args);
    va_end(args);
}

bool ak_flat_spend(ak_flat *flat, uint64_t position, uint64_t size_bytes)
{
    if (size_bytes > flat->budget_bytes)
        ak_flat_fail(flat, position, "the records expand to far more than the file holds");
    else
        flat->budget_bytes -= size_bytes;
    return ak_flat_ok(flat);
}

void *ak_flat_alloc(ak_flat *flat, uint64_t position, size_t count, size_t size_bytes)
{
    if (!ak_flat_spend(flat, position, (uint64_t)AK_MAX(count, 1) * size_bytes))
        return NULL;
    void *memory = ak_arena_alloc(flat->arena, AK_MAX(count, 1), size_bytes);
    flat->is_out_of_memory |= !memory;
    if (!memory)
        ak_flat_fail(flat, position, "out of memory");
    return memory;
}

/* 0 for an absent field. */
static size_t field_position(ak_flat *flat, const ak_flat_table *table, size_t field, size_t width)
{
    size_t offset = ak_flat_field_offset(table, field);
    if (offset && (offset < 4 || offset + width > table->size_bytes))
        ak_flat_fail(flat, table->position, "field %zu lies outside its table", field);
    return offset && ak_flat_ok(flat) ? table->position + offset : 0;
}

uint64_t ak_flat_uint(ak_flat *flat, const ak_flat_table *table, size_t field, size_t width)
{
    size_t position = field_position(flat, table, field, width);
    return position ? ak_flat_uint_at(table->buffer, position, width) : 0;
}

static ak_flat_table follow_to_table(ak_flat *flat, ak_reader buffer, size_t position)
{
    ak_flat_table table = {buffer};
    if (position && ak_flat_spend(flat, position, 4) &&
        !ak_flat_table_at(buffer, ak_flat_follow(buffer, position), &table))
        ak_flat_fail(flat, position, "an offset leads to no whole table");
    return table;
}

ak_flat_table ak_flat_child(ak_flat *flat, const ak_flat_table *table, size_t field)
{
    return follow_to_table(flat, table->buffer, field_position(flat, table, field, 4));
}

ak_flat_table ak_flat_element(ak_flat *flat, const ak_flat_vector *vector, size_t index)
{
    if (index >= vector->count)
        ak_flat_fail(flat, vector->position, "element %zu of a vector of %zu is asked for", index,
                     vector->count);
    return follow_to_table(flat, vector->buffer, vector->position + 4 * index);
}

ak_flat_vector ak_flat_list(ak_flat *flat, const ak_flat_table *table, size_t field, size_t width)
{
    ak_flat_vector vector = {table->buffer};
    size_t position = field_position(flat, table, field, 4);
    if (position &&
        !ak_flat_vector_at(table->buffer, ak_flat_follow(table->buffer, position), width, &vector))
        ak_flat_fail(flat, position, "an offset leads to no whole vector or string");
    return vector;
}

ak_reader ak_flat_bytes(const ak_flat_vector *vector)
{
    return bytes_at(vector->buffer, vector->position, vector->count);
}

const char *ak_flat_string(ak_flat *flat, const ak_flat_table *table, size_t field)
{
    ak_flat_vector letters = ak_flat_list(flat, table, field, 1);
    char *text = ak_flat_alloc(flat, table->position, letters.count + 1, 1);
    if (text)
        memcpy(text, letters.buffer.data + letters.position, letters.count);
    return text ? text : "";
}
