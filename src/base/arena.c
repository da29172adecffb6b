#include "base/arena.h"

#include "base/poison.h"
#include "base/storage.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    ALIGNMENT = 16,
    FIRST_CHUNK_BYTES = 4096,
    LARGEST_CHUNK_BYTES = 1 << 20
};

struct ak_chunk {
    struct ak_chunk *previous;
    size_t used, capacity;
    _Alignas(ALIGNMENT) unsigned char bytes[];
};

static struct ak_chunk *chunk_create(size_t capacity)
{
    if (ak_memory_check(capacity, "scratch memory", NULL) != ANEKIT_OK)
        return NULL;
    struct ak_chunk *chunk = malloc(sizeof *chunk + capacity);
    if (!chunk)
        return NULL;
    *chunk = (struct ak_chunk){.capacity = capacity};
    AK_POISON(chunk->bytes, capacity);
    return chunk;
}

static struct ak_chunk *add_chunk(ak_arena *arena, size_t size_bytes)
{
    struct ak_chunk *current = arena->chunk;
    size_t usual = current ? AK_MIN(2 * current->capacity, LARGEST_CHUNK_BYTES) : FIRST_CHUNK_BYTES;
    struct ak_chunk *chunk = chunk_create(AK_MAX(usual, size_bytes));
    if (!chunk)
        return NULL;
    if (current && size_bytes > usual) {
        /* An outsize block goes behind the current chunk, whose free room stays in use. */
        chunk->previous = current->previous;
        current->previous = chunk;
    } else {
        chunk->previous = current;
        arena->chunk = chunk;
    }
    return chunk;
}

void *ak_arena_alloc(ak_arena *arena, size_t count, size_t size_bytes)
{
    size_t total;
    if (__builtin_mul_overflow(count, size_bytes, &total) || total > SIZE_MAX / 2)
        return NULL;
    size_t room = ak_align_up(AK_MAX(total, 1), ALIGNMENT) + AK_POISON_GAP_BYTES;
    struct ak_chunk *chunk = arena->chunk;
    if (!chunk || chunk->capacity - chunk->used < room)
        chunk = add_chunk(arena, room);
    if (!chunk)
        return NULL;
    void *memory = chunk->bytes + chunk->used;
    chunk->used += room;
    AK_UNPOISON(memory, total);
    return memset(memory, 0, total);
}

void *ak_arena_copy(ak_arena *arena, const void *data, size_t size_bytes)
{
    void *copy = ak_arena_alloc(arena, size_bytes, 1);
    return copy && size_bytes ? memcpy(copy, data, size_bytes) : copy;
}

char *ak_arena_strndup(ak_arena *arena, const char *text, size_t length)
{
    char *copy = ak_arena_alloc(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *ak_arena_strdup(ak_arena *arena, const char *text)
{
    return ak_arena_strndup(arena, text, strlen(text));
}

char *ak_arena_format(ak_arena *arena, const char *format, ...)
{
    ak_text text = {0};
    va_list args;
    va_start(args, format);
    ak_text_vprintf(&text, format, args);
    va_end(args);
    char *copy = text.failed ? NULL : ak_arena_strndup(arena, ak_text_string(&text), text.length);
    ak_text_free(&text);
    return copy;
}

void *ak_arena_grow(ak_arena *arena, void *items, size_t count, size_t size_bytes)
{
    bool is_full = (count & (count - 1)) == 0;
    if (!is_full)
        return items;
    void *grown = ak_arena_alloc(arena, AK_MAX(2 * count, 1), size_bytes);
    return grown && count ? memcpy(grown, items, count * size_bytes) : grown;
}

bool ak_arena_reserve(ak_arena *arena, void *items_address, size_t count, size_t size_bytes)
{
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = ak_arena_grow(arena, items, count, size_bytes);
    if (items)
        memcpy(items_address, &items, sizeof items);
    return items != NULL;
}

void ak_arena_reset(ak_arena *arena)
{
    if (arena->chunk && arena->chunk->previous) {
        size_t total = 0;
        for (const struct ak_chunk *chunk = arena->chunk; chunk; chunk = chunk->previous)
            total += chunk->used;
        total = AK_MAX(total, arena->chunk->capacity);
        ak_arena_free(arena);
        arena->chunk = chunk_create(total);
    }
    if (arena->chunk) {
        AK_POISON(arena->chunk->bytes, arena->chunk->used);
        arena->chunk->used = 0;
    }
}

void ak_arena_free(ak_arena *arena)
{
    while (arena->chunk) {
        struct ak_chunk *previous = arena->chunk->previous;
        free(arena->chunk);
        arena->chunk = previous;
    }
}
