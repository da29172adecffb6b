/* Finding E5 files in bundles and caches:
 *
 *     APPLICATION/com.apple.e5rt.e5bundlecache/BUILD/HASH/HASH.bundle/ARCH.bundle/ARCH.e5 */
#include "formats/e5.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define CACHE_NAME "com.apple.e5rt.e5bundlecache"

enum {
    DEEPEST_FOLDER = 10
};

typedef struct owned_listing {
    anekit_e5_listing listing;
    ak_arena arena;
} owned_listing;

typedef struct finder {
    ak_arena *arena;
    anekit_diags *diags;
    anekit_e5_entry *entries;
    size_t entry_count;
    anekit_e5_file *files; /* of the folders that are being walked */
    size_t file_count;
    const char *unreadable; /* the first such folder */
    size_t unreadable_count;
    int cause;
} finder;

typedef struct path_list {
    const char **paths;
    size_t count;
} path_list;

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const anekit_e5_entry *)a)->path, ((const anekit_e5_entry *)b)->path);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted, and without hidden names such as the "._" files that macOS leaves on other disks. */
static anekit_status read_folder(finder *find, const char *folder, path_list *out)
{
    *out = (path_list){0};
    DIR *listing = opendir(folder);
    if (!listing) {
        if (find->unreadable_count++ == 0) {
            find->cause = errno;
            find->unreadable = folder;
        }
        return ANEKIT_OK;
    }
    bool ok = true;
    for (const struct dirent *item; ok && (item = readdir(listing));) {
        if (item->d_name[0] == '.')
            continue;
        const char *path = ak_path_join(find->arena, folder, item->d_name);
        ok = path && AK_PUSH(find->arena, out->paths, out->count, path);
    }
    closedir(listing);
    if (out->count > 0)
        qsort(out->paths, out->count, sizeof *out->paths, compare_paths);
    return ok ? ANEKIT_OK : ak_fail_memory(find->diags);
}

/* The last name in the first `length` bytes of a path. */
static char *last_name(ak_arena *arena, const char *path, size_t length)
{
    size_t begin = length;
    while (begin > 0 && path[begin - 1] != '/')
        begin--;
    return ak_arena_strndup(arena, path + begin, length - begin);
}

static anekit_status add_entry(finder *find, const char *path, const struct stat *info)
{
    anekit_e5_file file = {path, (uint64_t)info->st_size};
    anekit_e5_entry entry = {path,
                             last_name(find->arena, path, strlen(path) - strlen(".e5")),
                             .modified = info->st_mtime,
                             .files = ak_arena_copy(find->arena, &file, sizeof file),
                             .file_count = 1,
                             .size_bytes = file.size_bytes};
    bool ok = entry.architecture && entry.files;
    const char *cache = strstr(path, CACHE_NAME "/");
    if (cache && cache - path > 1 && cache[-1] == '/') {
        entry.application = last_name(find->arena, path, (size_t)(cache - path) - 1);
        ok = ok && entry.application;
    }
    const char *build = cache ? cache + strlen(CACHE_NAME "/") : "";
    if (strchr(build, '/')) {
        entry.os_build = ak_arena_strndup(find->arena, build, strcspn(build, "/"));
        ok = ok && entry.os_build;
    }
    return ok && AK_PUSH(find->arena, find->entries, find->entry_count, entry)
               ? ANEKIT_OK
               : ak_fail_memory(find->diags);
}

/* Gives the entries directly in a bundle all of its files. */
static anekit_status share_files(finder *find, const char *bundle, size_t first_entry,
                                 size_t first_file)
{
    size_t count = find->file_count - first_file;
    if (first_entry == find->entry_count)
        return ANEKIT_OK;
    const anekit_e5_file *files =
        ak_arena_copy(find->arena, find->files + first_file, count * sizeof *files);
    if (!files)
        return ak_fail_memory(find->diags);
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        size_bytes += files[i].size_bytes;
    for (size_t i = first_entry; i < find->entry_count; i++) {
        anekit_e5_entry *entry = &find->entries[i];
        if (!strchr(entry->path + strlen(bundle) + 1, '/')) {
            entry->files = files;
            entry->file_count = count;
            entry->size_bytes = size_bytes;
        }
    }
    return ANEKIT_OK;
}

static anekit_status walk(finder *find, const char *folder, int depth)
{
    size_t first_entry = find->entry_count, first_file = find->file_count;
    path_list items;
    AK_TRY(read_folder(find, folder, &items));
    for (size_t i = 0; i < items.count; i++) {
        struct stat info;
        if (lstat(items.paths[i], &info) != 0)
            continue;
        if (S_ISDIR(info.st_mode) && depth < DEEPEST_FOLDER)
            AK_TRY(walk(find, items.paths[i], depth + 1));
        if (!S_ISREG(info.st_mode))
            continue;
        anekit_e5_file file = {items.paths[i], (uint64_t)info.st_size};
        if (!AK_PUSH(find->arena, find->files, find->file_count, file))
            return ak_fail_memory(find->diags);
        if (ak_path_ends_with(file.path, ".e5"))
            AK_TRY(add_entry(find, file.path, &info));
    }
    return ak_path_ends_with(folder, ".bundle") ? share_files(find, folder, first_entry, first_file)
                                                : ANEKIT_OK;
}

static bool is_real_folder(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Applications keep much else in their caches, so where there are bundle caches only those are
 * walked. */
static anekit_status search(finder *find, const char *folder, bool only_caches)
{
    path_list items;
    AK_TRY(read_folder(find, folder, &items));
    if (find->unreadable && !(only_caches && find->cause == ENOENT))
        return ak_fail(find->diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(folder),
                       "cannot list this folder: %s", strerror(find->cause));
    find->unreadable_count = 0;
    for (size_t i = 0; i < items.count; i++) {
        const char *cache = ak_path_ends_with(items.paths[i], "/" CACHE_NAME)
                                ? items.paths[i]
                                : ak_path_join(find->arena, items.paths[i], CACHE_NAME);
        if (!cache)
            return ak_fail_memory(find->diags);
        if (is_real_folder(items.paths[i]) && is_real_folder(cache)) {
            only_caches = true;
            AK_TRY(walk(find, cache, 0));
        }
    }
    if (!only_caches)
        AK_TRY(walk(find, folder, 0));
    if (find->entry_count > 0)
        qsort(find->entries, find->entry_count, sizeof *find->entries, compare_entries);
    if (find->unreadable_count > 0)
        ak_report(find->diags, ANEKIT_SEVERITY_WARNING, "cannot-read", AK_IN_FILE(find->unreadable),
                  "cannot list this folder: %s; folders left out: %zu", strerror(find->cause),
                  find->unreadable_count);
    return ANEKIT_OK;
}

anekit_status anekit_e5_list(const char *folder, anekit_e5_listing **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "the place for the listing is NULL");
    *out = NULL;
    const char *home = getenv("HOME");
    if (!folder && !(home && *home))
        return ak_fail_argument(diags, "HOME is not set, so name the folder that has the caches");
    owned_listing *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ak_fail_memory(diags);
    finder find = {&owned->arena, diags};
    const char *root = folder ? ak_path_trim(find.arena, folder)
                              : ak_path_join(find.arena, home, "Library/Caches");
    anekit_status status = root ? search(&find, root, !folder) : ak_fail_memory(diags);
    owned->listing = (anekit_e5_listing){root, find.entries, find.entry_count};
    if (status == ANEKIT_OK)
        *out = &owned->listing;
    else
        anekit_e5_listing_destroy(&owned->listing);
    return status;
}

void anekit_e5_listing_destroy(anekit_e5_listing *listing)
{
    if (listing)
        ak_arena_free(&((owned_listing *)listing)->arena);
    free(listing);
}

static bool has_e5_name(const char *path)
{
    return ak_path_ends_with(path, ".e5") || ak_path_ends_with(path, ".bundle") ||
           ak_path_ends_with(path, CACHE_NAME);
}

bool anekit_e5_recognize(const char *path)
{
    ak_path_kind kind = path ? ak_path_kind_of(path) : AK_PATH_MISSING;
    if (kind != AK_PATH_FOLDER)
        return kind == AK_PATH_FILE && (ak_path_ends_with(path, ".e5") || ak_e5_has_header(path));
    ak_arena arena = {0};
    path_list items;
    bool found = has_e5_name(path), is_model = false;
    if (read_folder(&(finder){&arena}, path, &items) == ANEKIT_OK) {
        for (size_t i = 0; i < items.count; i++) {
            found |= has_e5_name(items.paths[i]);
            is_model |= ak_path_ends_with(items.paths[i], "/model.mil") ||
                        ak_path_ends_with(items.paths[i], "/Manifest.json");
        }
    }
    ak_arena_free(&arena);
    return found && !is_model;
}
