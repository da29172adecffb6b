#include "base/map.h"

#include <stdlib.h>

struct ak_map_entry {
    const void *key; /* NULL in a free entry */
    void *value;
    size_t length;
    uint64_t hash;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

uint64_t ak_hash_bytes(const void *bytes, size_t length)
{
    const unsigned char *at = bytes;
    uint64_t hash = mix(0, length), word;
    for (; length >= sizeof word; at += sizeof word, length -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | at[length - 1];
    return mix(mix(hash, word), 0);
}

static struct ak_map_entry *find(const ak_map *map, const void *key, size_t length, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct ak_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->length == length &&
                            memcmp(entry->key, key, length) == 0))
            return entry;
    }
}

void *ak_map_get(const ak_map *map, const void *key, size_t length)
{
    return map->count ? find(map, key, length, ak_hash_bytes(key, length))->value : NULL;
}

static bool grow(ak_map *map)
{
    ak_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct ak_map_entry *entry = &map->entries[i];
        if (entry->key)
            *find(&grown, entry->key, entry->length, entry->hash) = *entry;
    }
    free(map->entries);
    *map = grown;
    return true;
}

bool ak_map_put(ak_map *map, const void *key, size_t length, void *value)
{
    if (4 * map->count >= 3 * map->capacity && !grow(map))
        return false;
    uint64_t hash = ak_hash_bytes(key, length);
    struct ak_map_entry *entry = find(map, key, length, hash);
    map->count += !entry->key;
    *entry = (struct ak_map_entry){key, value, length, hash};
    return true;
}

void ak_map_free(ak_map *map)
{
    free(map->entries);
    *map = (ak_map){0};
}
