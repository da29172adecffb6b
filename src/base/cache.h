/* Folders on disk, found by a key that stands for their content.
 *
 * Any number of threads and processes may share a cache. An entry appears whole or not at all, is
 * checked against its manifest each time it is acquired, and is never removed while it is held. The
 * locks are the kernel's, so a killed process leaves none behind. */
#ifndef AK_BASE_CACHE_H
#define AK_BASE_CACHE_H

#include "base/file.h"
#include "base/sha256.h"

#define AK_CACHE_DEFAULT_BYTES ((uint64_t)4 << 30)
#define AK_CACHE_PATH_BYTES 1024

typedef struct ak_cache {
    /* Absolute. Small files of the user's own, such as the route that works, may live here too. */
    char folder[AK_CACHE_PATH_BYTES];
    uint64_t limit_bytes;
    /* Optional: called before an entry is removed or replaced, to purge what others derived from
     * it. The cache is locked meanwhile. */
    void (*on_remove)(void *context, const char *path, const char *key);
    void *context;
} ak_cache;

/* Works out the folder, and touches nothing. NULL means $ANEKIT_CACHE_DIR, else "anekit" in the
 * user's cache folder; a limit of 0 means AK_CACHE_DEFAULT_BYTES. There is nothing to close. */
anekit_status ak_cache_open(ak_cache *cache, const char *folder, uint64_t limit_bytes,
                            anekit_diags *diags);

typedef struct ak_cache_entry {
    char path[AK_CACHE_PATH_BYTES + 128];
    bool is_new;    /* it was absent or damaged, and has just been written */
    int descriptor; /* holds the lock, so hold only as many entries as are in use; -1 if none */
} ak_cache_entry;

/* Writes an entry's files, by ak_draft_open or ak_draft_put with relative paths. */
typedef anekit_status ak_cache_writer(void *context, ak_draft *draft, anekit_diags *diags);

/* Finds or writes the entry and holds it. Writing one evicts those used least recently, down to the
 * limit. `label` is for listings. Files that others add to the folder later count towards its size,
 * but are not checked. */
anekit_status ak_cache_acquire(const ak_cache *cache, const ak_digest *key, const char *label,
                               ak_cache_writer *write, void *context, ak_cache_entry *out,
                               anekit_diags *diags);
/* Accepts an entry that is not held. */
void ak_cache_release(ak_cache_entry *entry);
/* Removes an entry that nobody holds, as after a compiler has refused it. */
void ak_cache_remove(const ak_cache *cache, const ak_digest *key);

typedef struct ak_cache_item {
    const char *key, *path, *label;
    uint64_t size_bytes;
    double last_used; /* in seconds since 1970 */
} ak_cache_item;

/* The most recently used first. */
anekit_status ak_cache_list(const ak_cache *cache, ak_arena *arena, ak_cache_item **items,
                            size_t *count, anekit_diags *diags);
/* Removes every entry that nobody holds. */
anekit_status ak_cache_clear(const ak_cache *cache, size_t *removed, size_t *kept,
                             anekit_diags *diags);

#endif
