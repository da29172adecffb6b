/* Memory that is freed all at once. A zeroed ak_arena is empty and ready. */
#ifndef AK_BASE_ARENA_H
#define AK_BASE_ARENA_H

#include "base/common.h"

typedef struct ak_arena {
    struct ak_chunk *chunk;
} ak_arena;

/* Zeroed and aligned for any scalar. NULL only when memory has run out or the size overflows. */
void *ak_arena_alloc(ak_arena *arena, size_t count, size_t size_bytes);
#define AK_NEW(arena, type, count) ((type *)ak_arena_alloc((arena), (count), sizeof(type)))

void *ak_arena_copy(ak_arena *arena, const void *data, size_t size_bytes);
char *ak_arena_strndup(ak_arena *arena, const char *text, size_t length);
char *ak_arena_strdup(ak_arena *arena, const char *text);
char *ak_arena_format(ak_arena *arena, const char *format, ...) AK_PRINTF(2, 3);

/* Returns `items`, or a larger copy, with room for item number `count`; NULL without memory. The
 * capacity is implied by the count, so `items` must have come from here or be empty. */
void *ak_arena_grow(ak_arena *arena, void *items, size_t count, size_t size_bytes);

/* Appends to an array in the arena. False when memory has run out, and the array is unchanged. */
#define AK_PUSH(arena, items, count, item)                                                         \
    (ak_arena_reserve((arena), &(items), (count), sizeof(__typeof__(*(items))))                    \
         ? ((items)[(count)++] = (item), true)                                                     \
         : false)
bool ak_arena_reserve(ak_arena *arena, void *items_address, size_t count, size_t size_bytes);

/* Forgets the contents but keeps the capacity, so that repeated work stops allocating. */
void ak_arena_reset(ak_arena *arena);
void ak_arena_free(ak_arena *arena);

#endif
