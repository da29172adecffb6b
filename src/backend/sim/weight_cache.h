/* Packed constant weights, shared by a device's programs for as long as one of them holds each. */
#ifndef AK_SIM_WEIGHT_CACHE_H
#define AK_SIM_WEIGHT_CACHE_H

#include "base/storage.h"

typedef struct ak_weight_cache ak_weight_cache;

/* Has no padding, so that it compares as bytes. */
typedef struct ak_weight_key {
    ak_storage *source; /* held, so that no other weight can get its address */
    const void *data;
    uint64_t matrix_count, line_count, depth;
    uint64_t arrangement[2];
} ak_weight_key;

typedef struct ak_packed_weight {
    ak_weight_key key;
    void *memory;
    size_t references;
    struct ak_packed_weight *next;
} ak_packed_weight;

/* NULL when out of memory. Destroy it after its users. Any thread may use it. */
ak_weight_cache *ak_weight_cache_create(void);
void ak_weight_cache_destroy(ak_weight_cache *cache);

/* Takes a reference to the entry. If it is new, `pack` fills its `size_bytes` first. */
anekit_status ak_weight_cache_acquire(ak_weight_cache *cache, const ak_weight_key *key,
                                      size_t size_bytes, void (*pack)(void *context, void *memory),
                                      void *context, ak_packed_weight **out, anekit_diags *diags);
void ak_weight_cache_release(ak_weight_cache *cache, ak_packed_weight *weight);

#endif
