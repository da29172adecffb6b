/* The public side of the compile cache. */
#include "base/cache.h"

#include "backend/ane/ane.h"

#include <anekit/cache.h>

#include <stdlib.h>

typedef struct owned_listing {
    anekit_cache_listing listing;
    ak_cache cache;
    ak_arena arena;
} owned_listing;

static anekit_status fill_listing(owned_listing *owned, const char *folder, anekit_diags *diags)
{
    ak_cache_item *items;
    size_t count;
    AK_TRY(ak_cache_open(&owned->cache, folder, 0, diags));
    AK_TRY(ak_cache_list(&owned->cache, &owned->arena, &items, &count, diags));
    anekit_cache_entry *entries = AK_NEW(&owned->arena, anekit_cache_entry, count);
    const anekit_cache_entry **list = AK_NEW(&owned->arena, const anekit_cache_entry *, count);
    if (!entries || !list)
        return ak_fail_memory(diags);
    owned->listing = (anekit_cache_listing){owned->cache.folder, list, count};
    for (size_t i = 0; i < count; i++) {
        const ak_cache_item *item = &items[i];
        entries[i] = (anekit_cache_entry){item->key, item->label, item->path, item->size_bytes,
                                          (int64_t)item->last_used};
        list[i] = &entries[i];
        owned->listing.size_bytes += item->size_bytes;
    }
    return ANEKIT_OK;
}

anekit_status anekit_cache_list(const char *folder, anekit_cache_listing **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the listing");
    *out = NULL;
    owned_listing *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ak_fail_memory(diags);
    anekit_status status = fill_listing(owned, folder, diags);
    if (status == ANEKIT_OK)
        *out = &owned->listing;
    else
        anekit_cache_listing_destroy(&owned->listing);
    return status;
}

void anekit_cache_listing_destroy(anekit_cache_listing *listing)
{
    if (listing)
        ak_arena_free(&((owned_listing *)listing)->arena);
    free(listing);
}

anekit_status anekit_cache_clear(const char *folder, size_t *removed, size_t *kept,
                                 anekit_diags *diags)
{
    ak_cache cache;
    size_t ignored[2];
    AK_TRY(ak_cache_open(&cache, folder, 0, diags));
    cache.on_remove = ak_ane_purge_entry;
    return ak_cache_clear(&cache, removed ? removed : &ignored[0], kept ? kept : &ignored[1],
                          diags);
}
