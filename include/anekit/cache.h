/* The folder in which the `ane` device keeps compiled programs.
 *
 * A NULL folder means the default: $ANEKIT_CACHE_DIR, else "anekit" in the user's cache folder. Any
 * number of threads and processes may use one cache at once. */
#ifndef ANEKIT_CACHE_H
#define ANEKIT_CACHE_H

#include <anekit/status.h>

typedef struct anekit_cache_entry {
    const char *key;
    const char *label; /* what the program is, for people */
    const char *path;
    uint64_t size_bytes;
    int64_t last_used; /* in seconds since 1970 */
} anekit_cache_entry;

typedef struct anekit_cache_listing {
    const char *folder;
    const anekit_cache_entry *const *entries; /* the most recently used first */
    size_t entry_count;
    uint64_t size_bytes;
} anekit_cache_listing;

ANEKIT_API anekit_status anekit_cache_list(const char *folder, anekit_cache_listing **out,
                                           anekit_diags *diags);
ANEKIT_API void anekit_cache_listing_destroy(anekit_cache_listing *listing);

/* Removes every entry but those that a process has loaded. Either count may be NULL. */
ANEKIT_API anekit_status anekit_cache_clear(const char *folder, size_t *removed, size_t *kept,
                                            anekit_diags *diags);

#endif
