/* Reading FlatBuffers with every offset checked. The reader keeps its first fault, and from then on
 * yields empty tables, vectors and strings, so a parser checks once at the end. */
#ifndef AK_FORMATS_FLATBUFFER_H
#define AK_FORMATS_FLATBUFFER_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/reader.h"

#include <anekit/e5.h>

typedef struct ak_flat {
    ak_arena *arena;
    /* Offsets may lead to the same bytes again and again, so reading is rationed. */
    uint64_t budget_bytes;
    char fault[160]; /* "" while all is well */
    bool is_out_of_memory;
} ak_flat;

/* Positions count from the start of the file. `buffer` is the FlatBuffer that they must stay in. */
typedef struct ak_flat_table {
    ak_reader buffer;
    size_t position, size_bytes; /* both 0 for an absent table, whose fields are all absent */
    size_t slots, slot_count;
} ak_flat_table;

typedef struct ak_flat_vector {
    ak_reader buffer;
    size_t position, count; /* of the elements */
} ak_flat_vector;

/* These only look, and say whether such a thing can be at the position. */
bool ak_flat_table_at(ak_reader buffer, uint64_t position, ak_flat_table *out);
bool ak_flat_vector_at(ak_reader buffer, uint64_t position, size_t width, ak_flat_vector *out);
/* The root of the size-prefixed FlatBuffer that starts `offset` bytes into `bytes`. */
bool ak_flat_prefixed_at(ak_reader bytes, uint64_t offset, ak_flat_table *out);
bool ak_flat_root_of(ak_reader buffer, ak_flat_table *out);
uint64_t ak_flat_uint_at(ak_reader buffer, uint64_t position, size_t width);
/* Where the offset that is stored at the position leads. */
uint64_t ak_flat_follow(ak_reader buffer, uint64_t position);
/* From the start of the table; 0 for an absent field. */
size_t ak_flat_field_offset(const ak_flat_table *table, size_t field);

ak_flat ak_flat_make(ak_arena *arena, size_t file_bytes);
static inline bool ak_flat_ok(const ak_flat *flat)
{
    return !flat->fault[0];
}
void ak_flat_fail(ak_flat *flat, uint64_t position, const char *format, ...) AK_PRINTF(3, 4);
bool ak_flat_spend(ak_flat *flat, uint64_t position, uint64_t size_bytes);
/* Zeroed, and taken from the budget. NULL after a fault. */
void *ak_flat_alloc(ak_flat *flat, uint64_t position, size_t count, size_t size_bytes);

/* An absent field is 0, empty or "". */
uint64_t ak_flat_uint(ak_flat *flat, const ak_flat_table *table, size_t field, size_t width);
ak_flat_table ak_flat_child(ak_flat *flat, const ak_flat_table *table, size_t field);
ak_flat_vector ak_flat_list(ak_flat *flat, const ak_flat_table *table, size_t field, size_t width);
const char *ak_flat_string(ak_flat *flat, const ak_flat_table *table, size_t field);
/* Of a vector of tables. */
ak_flat_table ak_flat_element(ak_flat *flat, const ak_flat_vector *vector, size_t index);
/* Of a vector of bytes. */
ak_reader ak_flat_bytes(const ak_flat_vector *vector);

/* Guesses at the structure below a table, without a schema. NULL when memory has run out. */
const anekit_flat_node *ak_flat_dump(const ak_flat_table *root, ak_arena *arena, bool *is_cut);

#endif
