#include "backend/cpu/plan/weights.h"

#include "base/map.h"
#include "base/read_once.h"

#include <stdlib.h>

/* How far the ops that make a constant are followed. Real ones nest two deep. */
enum {
    DEEPEST_SOURCE = 3
};

struct ak_weight {
    ak_weight *next;
    size_t references;
    ak_prepared prepared;

    /* The key names large data by its address, so it keeps the owners of those addresses alive. */
    unsigned char *key;
    size_t key_bytes, key_capacity;
    uint64_t hash;
    ak_storage **owners;
    size_t owner_count;
};

static void destroy(ak_weight *weight)
{
    if (weight->prepared.object)
        weight->prepared.destroy(weight->prepared.object);
    for (size_t i = 0; i < weight->owner_count; i++)
        ak_storage_release(weight->owners[i]);
    free(weight->owners);
    free(weight->key);
    free(weight);
}

static bool key_add(ak_weight *weight, const void *bytes, size_t count)
{
    if (count == 0 || !bytes)
        return true;
    if (weight->key_bytes + count > weight->key_capacity) {
        size_t capacity = 2 * weight->key_bytes + count + 256;
        unsigned char *key = realloc(weight->key, capacity);
        if (!key)
            return false;
        weight->key = key;
        weight->key_capacity = capacity;
    }
    memcpy(weight->key + weight->key_bytes, bytes, count);
    weight->key_bytes += count;
    return true;
}

static bool key_add_text(ak_weight *weight, const char *text)
{
    return key_add(weight, text, strlen(text) + 1);
}

static bool key_add_data(ak_weight *weight, const ak_value *value)
{
    const ak_tensor *tensor = &value->tensor;
    if (!value->storage)
        return key_add_text(weight, "=") && key_add(weight, tensor->data, ak_bytes(tensor));
    ak_storage **owners = realloc(weight->owners, (weight->owner_count + 1) * sizeof(ak_storage *));
    if (!owners)
        return false;
    weight->owners = owners;
    owners[weight->owner_count++] = ak_storage_retain(value->storage);
    const void *addresses[] = {value->storage, tensor->data};
    return key_add_text(weight, "@") && key_add(weight, addresses, sizeof addresses);
}

/* A compressed weight is named by its op and that op's arguments. */
static bool key_add_value(ak_weight *weight, const ak_value *value, int depth)
{
    const anekit_type *type = &value->tensor.type;
    if (!key_add(weight, type, offsetof(anekit_type, dims) + (size_t)type->rank * sizeof(int64_t)))
        return false;
    if (value->tensor.data || !value->op)
        return key_add_data(weight, value);
    /* Only the plan that keeps this value alive can use such a key. */
    if (depth == DEEPEST_SOURCE)
        return key_add_text(weight, "&") && key_add(weight, &value, sizeof(const ak_value *));
    const ak_op *op = value->op;
    size_t result = 0;
    while (op->results[result] != value)
        result++;
    bool ok = key_add_text(weight, op->def->name) && key_add(weight, &result, sizeof result);
    for (size_t i = 0; ok && op->def->params[i].name; i++) {
        ok = key_add(weight, &op->args[i].count, sizeof(size_t));
        for (size_t j = 0; ok && j < op->args[i].count; j++)
            ok = key_add_value(weight, op->args[i].values[j], depth + 1);
    }
    return ok;
}

static void drop_pages(const ak_value *value, int depth)
{
    if (value->storage)
        ak_storage_drop_pages(value->storage, value->tensor.data, ak_bytes(&value->tensor));
    if (value->tensor.data || !value->op || depth == DEEPEST_SOURCE)
        return;
    for (size_t i = 0; value->op->def->params[i].name; i++)
        for (size_t j = 0; j < value->op->args[i].count; j++)
            drop_pages(value->op->args[i].values[j], depth + 1);
}

/* The link that holds an equal key, or else the NULL at the end of its bucket. */
static ak_weight **find(const ak_weight_cache *cache, const ak_weight *like)
{
    ak_weight **link = &cache->buckets[like->hash % cache->bucket_count];
    while (*link && ((*link)->hash != like->hash || (*link)->key_bytes != like->key_bytes ||
                     memcmp((*link)->key, like->key, like->key_bytes) != 0))
        link = &(*link)->next;
    return link;
}

/* Without memory for more buckets, the old ones still work. */
static void grow(ak_weight_cache *cache)
{
    size_t count = cache->bucket_count * 4;
    ak_weight **buckets = calloc(count, sizeof(ak_weight *));
    if (!buckets)
        return;
    for (size_t i = 0; i < cache->bucket_count; i++) {
        while (cache->buckets[i]) {
            ak_weight *weight = cache->buckets[i];
            cache->buckets[i] = weight->next;
            weight->next = buckets[weight->hash % count];
            buckets[weight->hash % count] = weight;
        }
    }
    free(cache->buckets);
    cache->buckets = buckets;
    cache->bucket_count = count;
}

bool ak_weight_cache_init(ak_weight_cache *cache)
{
    *cache = (ak_weight_cache){.bucket_count = 64};
    cache->buckets = calloc(cache->bucket_count, sizeof(ak_weight *));
    if (cache->buckets && pthread_mutex_init(&cache->lock, NULL) == 0)
        return true;
    free(cache->buckets);
    return false;
}

void ak_weight_cache_free(ak_weight_cache *cache)
{
    pthread_mutex_destroy(&cache->lock);
    free(cache->buckets);
}

static anekit_status make(ak_weight *weight, const ak_recipe *recipe, anekit_diags *diags)
{
    for (size_t i = 0; i < weight->owner_count; i++)
        if (ak_read_once_is_spent(weight->owners[i]))
            return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", NULL,
                           "a weight that was given up once packed is needed in a second form");
    return recipe->make(recipe, &weight->prepared, diags);
}

anekit_status ak_weight_acquire(ak_weight_cache *cache, const ak_recipe *recipe, ak_weight **out,
                                anekit_diags *diags)
{
    *out = NULL;
    ak_weight *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return ak_fail_memory(diags);
    if (!key_add_text(fresh, recipe->name) || !key_add_value(fresh, recipe->source, 0) ||
        !key_add(fresh, recipe->parameters, recipe->parameter_bytes)) {
        destroy(fresh);
        return ak_fail_memory(diags);
    }
    fresh->hash = ak_hash_bytes(fresh->key, fresh->key_bytes);

    /* The lock is held while making, so that two compiles never pack one weight twice. */
    anekit_status status = ANEKIT_OK;
    pthread_mutex_lock(&cache->lock);
    ak_weight **link = find(cache, fresh);
    if (!*link)
        status = make(fresh, recipe, diags);
    if (!*link && status == ANEKIT_OK) {
        drop_pages(recipe->source, 0);
        *link = fresh;
        cache->count++;
        cache->size_bytes += fresh->prepared.size_bytes;
    }
    *out = *link;
    if (*out)
        (*out)->references++;
    if (cache->count > cache->bucket_count)
        grow(cache);
    pthread_mutex_unlock(&cache->lock);
    if (*out != fresh)
        destroy(fresh);
    return status;
}

void ak_weight_release(ak_weight_cache *cache, ak_weight *weight)
{
    pthread_mutex_lock(&cache->lock);
    bool is_last = --weight->references == 0;
    if (is_last) {
        *find(cache, weight) = weight->next;
        cache->count--;
        cache->size_bytes -= weight->prepared.size_bytes;
    }
    pthread_mutex_unlock(&cache->lock);
    if (is_last)
        destroy(weight);
}

void *ak_weight_object(const ak_weight *weight)
{
    return weight->prepared.object;
}
