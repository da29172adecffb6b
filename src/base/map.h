/* A hash map from byte strings to pointers. A zeroed ak_map is empty and ready. Keys are borrowed,
 * and must outlive it. */
#ifndef AK_BASE_MAP_H
#define AK_BASE_MAP_H

#include "base/common.h"

typedef struct ak_map {
    struct ak_map_entry *entries;
    size_t count, capacity;
} ak_map;

/* NULL where the key is absent. */
void *ak_map_get(const ak_map *map, const void *key, size_t length);
/* Adds or replaces. False when memory has run out. */
bool ak_map_put(ak_map *map, const void *key, size_t length, void *value);
void ak_map_free(ak_map *map);

static inline void *ak_map_get_name(const ak_map *map, const char *name)
{
    return ak_map_get(map, name, strlen(name));
}

static inline bool ak_map_put_name(ak_map *map, const char *name, void *value)
{
    return ak_map_put(map, name, strlen(name), value);
}

/* Fast, and not for content keys. */
uint64_t ak_hash_bytes(const void *bytes, size_t length);

#endif
