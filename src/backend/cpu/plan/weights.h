/* Weights that have been packed, widened or expanded, shared by the executables of a device. */
#ifndef AK_CPU_PLAN_WEIGHTS_H
#define AK_CPU_PLAN_WEIGHTS_H

#include "ir/ir.h"

#include <pthread.h>

typedef struct ak_weight ak_weight;

typedef struct ak_weight_cache {
    pthread_mutex_t lock;
    ak_weight **buckets;
    size_t bucket_count, count, size_bytes;
} ak_weight_cache;

typedef struct ak_prepared {
    void *object;
    void (*destroy)(void *object);
    size_t size_bytes;
} ak_prepared;

/* How to make something from a constant. Equal sources, names and parameters give equal results. */
typedef struct ak_recipe {
    const ak_value *source;
    const char *name;
    const void *parameters; /* compared as bytes, so without padding */
    size_t parameter_bytes;
    anekit_status (*make)(const struct ak_recipe *recipe, ak_prepared *out, anekit_diags *diags);
    const void *context;
} ak_recipe;

bool ak_weight_cache_init(ak_weight_cache *cache);
/* Every weight must have been released. */
void ak_weight_cache_free(ak_weight_cache *cache);

/* A reference to the recipe's result. If it has to be made, the mapped pages of its source are
 * dropped afterwards. */
anekit_status ak_weight_acquire(ak_weight_cache *cache, const ak_recipe *recipe, ak_weight **out,
                                anekit_diags *diags);
void ak_weight_release(ak_weight_cache *cache, ak_weight *weight);
void *ak_weight_object(const ak_weight *weight);

#endif
