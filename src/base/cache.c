/* FOLDER/programs/KEY/ is an entry. A lock on `programs` guards every change, and a shared lock on
 * an entry's folder marks it as held. */
#include "base/cache.h"

#include "base/cache_manifest.h"
#include "base/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#define USER_CACHE "Library/Caches"
#define st_mtim st_mtimespec
#else
#define USER_CACHE ".cache"
#endif

/* Entries are written and taken apart here, so a kill never leaves half of one under its key. */
#define WORKSHOP ".work"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

anekit_status ak_cache_open(ak_cache *cache, const char *folder, uint64_t limit_bytes,
                            anekit_diags *diags)
{
    *cache = (ak_cache){.limit_bytes = limit_bytes ? limit_bytes : AK_CACHE_DEFAULT_BYTES};
    const char *base = folder ? folder : variable("ANEKIT_CACHE_DIR"), *rest = "";
    if (!base && (base = variable("XDG_CACHE_HOME")))
        rest = "/anekit";
    if (!base && (base = variable("HOME")))
        rest = "/" USER_CACHE "/anekit";
    if (!base || !*base)
        return ak_fail_argument(diags, "there is no folder for the cache; set ANEKIT_CACHE_DIR");
    char current[AK_CACHE_PATH_BYTES] = "";
    if (*base != '/' && !getcwd(current, sizeof current))
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(base),
                       "cannot find the current folder: %s", strerror(errno));
    int length = snprintf(cache->folder, sizeof cache->folder, "%s%s%s%s", current,
                          *current ? "/" : "", base, rest);
    if (length < 0 || length >= AK_CACHE_PATH_BYTES)
        return ak_fail_argument(diags, "the cache folder's path is longer than %d bytes",
                                AK_CACHE_PATH_BYTES - 1);
    while (length > 1 && cache->folder[length - 1] == '/')
        cache->folder[--length] = '\0';
    return ANEKIT_OK;
}

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The descriptor that holds the lock, or -1. */
static int lock_folder(const char *path, ak_lock_mode mode)
{
    int descriptor = open_folder(path);
    if (descriptor < 0 || ak_lock_wait(descriptor, mode) == AK_LOCK_TAKEN)
        return descriptor;
    ak_lock_release(descriptor);
    return -1;
}

typedef struct locked_cache {
    const ak_cache *cache;
    ak_arena arena;
    const char *programs, *workshop;
    int descriptor;
} locked_cache;

static anekit_status fail_on(const char *path, const char *action, anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_IO, "cache-failed", AK_IN_FILE(path),
                   "cannot %s the compile cache: %s", action, strerror(errno));
}

/* End it with unlock_cache even after a failure. */
static anekit_status lock_cache(const ak_cache *cache, locked_cache *locked, anekit_diags *diags)
{
    *locked = (locked_cache){cache, .descriptor = -1};
    locked->programs = ak_path_join(&locked->arena, cache->folder, "programs");
    locked->workshop = ak_path_join(&locked->arena, locked->programs, WORKSHOP);
    if (!locked->programs || !locked->workshop)
        return ak_fail_memory(diags);
    AK_TRY(ak_folder_create(locked->programs, diags));
    locked->descriptor = lock_folder(locked->programs, AK_LOCK_EXCLUSIVE);
    if (locked->descriptor < 0)
        return fail_on(locked->programs, "lock", diags);
    ak_path_remove(locked->workshop);
    return ANEKIT_OK;
}

static void unlock_cache(locked_cache *locked)
{
    if (locked->descriptor >= 0)
        ak_path_remove(locked->workshop);
    ak_lock_release(locked->descriptor);
    ak_arena_free(&locked->arena);
}

static bool remove_entry(const locked_cache *locked, const char *path, const char *key)
{
    if (locked->cache->on_remove)
        locked->cache->on_remove(locked->cache->context, path, key);
    return rename(path, locked->workshop) == 0 && ak_path_remove(locked->workshop);
}

static bool remove_unless_held(const locked_cache *locked, const char *path, const char *key)
{
    int descriptor = open_folder(path);
    bool is_removed = ak_lock_try(descriptor, AK_LOCK_EXCLUSIVE) == AK_LOCK_TAKEN &&
                      remove_entry(locked, path, key);
    ak_lock_release(descriptor);
    return is_removed;
}

static int compare_last_use(const void *left, const void *right)
{
    const ak_cache_item *a = left, *b = right;
    return (a->last_used < b->last_used) - (a->last_used > b->last_used);
}

static bool is_key(const char *name)
{
    size_t digits = sizeof(ak_digest) - 1;
    return strspn(name, "0123456789abcdef") == digits && name[digits] == '\0';
}

static anekit_status list_entries(const char *programs, ak_arena *arena, ak_cache_item **items,
                                  size_t *count, anekit_diags *diags)
{
    *items = NULL;
    *count = 0;
    DIR *listing = opendir(programs);
    if (!listing)
        return errno == ENOENT ? ANEKIT_OK : fail_on(programs, "read", diags);
    bool ok = true;
    for (const struct dirent *found; ok && (found = readdir(listing));) {
        if (!is_key(found->d_name))
            continue;
        ak_cache_item item = {ak_arena_strdup(arena, found->d_name),
                              ak_path_join(arena, programs, found->d_name), ""};
        struct stat info;
        ok = item.key && item.path;
        if (!ok || lstat(item.path, &info) != 0 || !S_ISDIR(info.st_mode))
            continue;
        item.size_bytes = ak_folder_bytes(item.path);
        item.last_used = (double)info.st_mtim.tv_sec + (double)info.st_mtim.tv_nsec / 1e9;
        ok = AK_PUSH(arena, *items, *count, item);
    }
    closedir(listing);
    if (*items)
        qsort(*items, *count, sizeof **items, compare_last_use);
    return ok ? ANEKIT_OK : ak_fail_memory(diags);
}

/* Measuring every entry for each new one would take quadratic time, so a file keeps an estimate of
 * the total, which is measured afresh when it passes the limit and at each doubling. */
static bool may_be_full(locked_cache *locked, uint64_t added_bytes, const char **tally_path)
{
    *tally_path = ak_path_join(&locked->arena, locked->programs, "tally");
    uint64_t tally[2]; /* as last measured, and added since */
    int file = *tally_path ? open(*tally_path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return true;
    bool is_known = pread(file, tally, sizeof tally, 0) == sizeof tally;
    if (is_known) {
        tally[1] += added_bytes;
        is_known = pwrite(file, tally, sizeof tally, 0) == sizeof tally;
    }
    close(file);
    return !is_known || tally[1] > tally[0] || tally[0] + tally[1] > locked->cache->limit_bytes;
}

static void evict(locked_cache *locked, uint64_t added_bytes)
{
    const char *tally_path;
    ak_cache_item *items;
    size_t count;
    if (!may_be_full(locked, added_bytes, &tally_path) || !tally_path ||
        list_entries(locked->programs, &locked->arena, &items, &count, NULL) != ANEKIT_OK)
        return;
    uint64_t tally[2] = {0};
    for (size_t i = 0; i < count; i++)
        tally[0] += items[i].size_bytes;
    while (count-- > 0 && tally[0] > locked->cache->limit_bytes)
        if (remove_unless_held(locked, items[count].path, items[count].key))
            tally[0] -= items[count].size_bytes;
    (void)ak_file_save(tally_path, tally, sizeof tally, true, NULL);
}

static anekit_status write_entry(locked_cache *locked, const char *path, const char *label,
                                 ak_cache_writer *write, void *context, anekit_diags *diags)
{
    const char *fresh = ak_path_join(&locked->arena, locked->workshop, "entry");
    if (!fresh)
        return ak_fail_memory(diags);
    AK_TRY(ak_folder_create(locked->workshop, diags));
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, fresh, false, diags);
    if (status == ANEKIT_OK)
        status = write(context, &draft, diags);
    AK_TRY(ak_draft_end(&draft, status, diags));
    AK_TRY(ak_manifest_write(fresh, label, diags));
    if (rename(fresh, path) != 0)
        return fail_on(path, "add to", diags);
    ak_path_remove(locked->workshop);
    return ANEKIT_OK;
}

static anekit_status acquire(locked_cache *locked, const ak_digest *key, const char *label,
                             ak_cache_writer *write, void *context, ak_cache_entry *entry,
                             anekit_diags *diags)
{
    (void)snprintf(entry->path, sizeof entry->path, "%s/%s", locked->programs, key->hex);
    entry->is_new = !ak_manifest_holds(entry->path);
    /* A damaged entry is of no use to those who hold it either. */
    if (entry->is_new && ak_path_kind_of(entry->path) != AK_PATH_MISSING &&
        !remove_entry(locked, entry->path, key->hex))
        return fail_on(entry->path, "remove a damaged entry of", diags);
    if (entry->is_new)
        AK_TRY(write_entry(locked, entry->path, label, write, context, diags));
    entry->descriptor = lock_folder(entry->path, AK_LOCK_SHARED);
    if (entry->descriptor < 0)
        return fail_on(entry->path, "open an entry of", diags);
    /* The kernel's own stamps are too coarse to order entries used in quick succession. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    futimens(entry->descriptor, (struct timespec[]){now, now});
    if (entry->is_new)
        evict(locked, ak_folder_bytes(entry->path));
    return ANEKIT_OK;
}

anekit_status ak_cache_acquire(const ak_cache *cache, const ak_digest *key, const char *label,
                               ak_cache_writer *write, void *context, ak_cache_entry *out,
                               anekit_diags *diags)
{
    *out = (ak_cache_entry){.descriptor = -1};
    locked_cache locked;
    anekit_status status = lock_cache(cache, &locked, diags);
    if (status == ANEKIT_OK)
        status = acquire(&locked, key, label, write, context, out, diags);
    unlock_cache(&locked);
    return status;
}

void ak_cache_release(ak_cache_entry *entry)
{
    /* A zeroed entry has no path, and its descriptor is not ours. */
    if (entry->path[0])
        ak_lock_release(entry->descriptor);
    entry->descriptor = -1;
}

void ak_cache_remove(const ak_cache *cache, const ak_digest *key)
{
    locked_cache locked;
    if (lock_cache(cache, &locked, NULL) == ANEKIT_OK) {
        const char *path = ak_path_join(&locked.arena, locked.programs, key->hex);
        if (path)
            remove_unless_held(&locked, path, key->hex);
    }
    unlock_cache(&locked);
}

anekit_status ak_cache_list(const ak_cache *cache, ak_arena *arena, ak_cache_item **items,
                            size_t *count, anekit_diags *diags)
{
    const char *programs = ak_path_join(arena, cache->folder, "programs");
    if (!programs)
        return ak_fail_memory(diags);
    AK_TRY(list_entries(programs, arena, items, count, diags));
    for (size_t i = 0; i < *count; i++)
        (*items)[i].label = ak_manifest_label(arena, (*items)[i].path);
    return ANEKIT_OK;
}

anekit_status ak_cache_clear(const ak_cache *cache, size_t *removed, size_t *kept,
                             anekit_diags *diags)
{
    *removed = *kept = 0;
    if (ak_path_kind_of(cache->folder) == AK_PATH_MISSING)
        return ANEKIT_OK;
    locked_cache locked;
    ak_cache_item *items = NULL;
    size_t count = 0;
    anekit_status status = lock_cache(cache, &locked, diags);
    if (status == ANEKIT_OK)
        status = list_entries(locked.programs, &locked.arena, &items, &count, diags);
    for (size_t i = 0; status == ANEKIT_OK && i < count; i++)
        ++*(remove_unless_held(&locked, items[i].path, items[i].key) ? removed : kept);
    unlock_cache(&locked);
    return status;
}
