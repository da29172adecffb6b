#include "backend/sim/weight_cache.h"

#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

#define BUCKET_COUNT 4096

struct ak_weight_cache {
    pthread_mutex_t lock;
    ak_packed_weight *buckets[BUCKET_COUNT];
};

ak_weight_cache *ak_weight_cache_create(void)
{
    ak_weight_cache *cache = calloc(1, sizeof *cache);
    if (cache && pthread_mutex_init(&cache->lock, NULL) != 0) {
        free(cache);
        return NULL;
    }
    return cache;
}

void ak_weight_cache_destroy(ak_weight_cache *cache)
{
    if (cache)
        pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* The link to the entry, or the empty one where it belongs. */
static ak_packed_weight **find(ak_weight_cache *cache, const ak_weight_key *key)
{
    ak_packed_weight **link = &cache->buckets[ak_hash_bytes(key, sizeof *key) % BUCKET_COUNT];
    while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0)
        link = &(*link)->next;
    return link;
}

static anekit_status create_entry(const ak_weight_key *key, size_t size_bytes,
                                  ak_packed_weight **out, anekit_diags *diags)
{
    void *memory;
    AK_TRY(ak_memory_alloc(size_bytes, "a packed weight", &memory, diags));
    *out = malloc(sizeof **out);
    if (!*out) {
        ak_memory_free(memory);
        return ak_fail_memory(diags);
    }
    **out = (ak_packed_weight){*key, memory};
    ak_storage_retain(key->source);
    return ANEKIT_OK;
}

anekit_status ak_weight_cache_acquire(ak_weight_cache *cache, const ak_weight_key *key,
                                      size_t size_bytes, void (*pack)(void *context, void *memory),
                                      void *context, ak_packed_weight **out, anekit_diags *diags)
{
    pthread_mutex_lock(&cache->lock);
    ak_packed_weight **link = find(cache, key);
    anekit_status status = *link ? ANEKIT_OK : create_entry(key, size_bytes, link, diags);
    if (status == ANEKIT_OK && (*link)->references++ == 0)
        pack(context, (*link)->memory);
    *out = *link;
    pthread_mutex_unlock(&cache->lock);
    return status;
}

void ak_weight_cache_release(ak_weight_cache *cache, ak_packed_weight *weight)
{
    pthread_mutex_lock(&cache->lock);
    bool was_last = --weight->references == 0;
    if (was_last)
        *find(cache, &weight->key) = weight->next;
    pthread_mutex_unlock(&cache->lock);
    if (!was_last)
        return;
    ak_storage_release(weight->key.source);
    ak_memory_free(weight->memory);
    free(weight);
}
