/* The manifest is text: a line with its version, one with the label, then "CHECKSUM PATH" per file,
 * then "end". */
#include "base/cache_manifest.h"

#include "base/map.h"
#include "base/storage.h"
#include "base/text.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MANIFEST_NAME "anekit-manifest"
#define MANIFEST_HEAD "anekit cache entry 1\n"
#define MANIFEST_END "end\n"

enum {
    DEEPEST_FOLDER = 16,
    CHECKSUM_DIGITS = 16
};

typedef bool file_visitor(void *context, const char *path, uint64_t size_bytes);

/* False if a visit or the reading of a folder fails. */
static bool each_file(const char *folder, int depth, file_visitor *visit, void *context)
{
    DIR *listing = depth < DEEPEST_FOLDER ? opendir(folder) : NULL;
    if (!listing)
        return false;
    ak_arena arena = {0};
    bool ok = true;
    for (const struct dirent *item; ok && (item = readdir(listing));) {
        if (ak_streq(item->d_name, ".") || ak_streq(item->d_name, ".."))
            continue;
        const char *path = ak_path_join(&arena, folder, item->d_name);
        struct stat info;
        ok = path && lstat(path, &info) == 0;
        if (ok && S_ISDIR(info.st_mode))
            ok = each_file(path, depth + 1, visit, context);
        else if (ok && S_ISREG(info.st_mode))
            ok = visit(context, path, (uint64_t)info.st_size);
    }
    closedir(listing);
    ak_arena_free(&arena);
    return ok;
}

static bool add_size(void *total, const char *path, uint64_t size_bytes)
{
    (void)path;
    *(uint64_t *)total += size_bytes;
    return true;
}

uint64_t ak_folder_bytes(const char *folder)
{
    uint64_t total = 0;
    each_file(folder, 0, add_size, &total);
    return total;
}

static bool checksum(const char *path, uint64_t *out)
{
    ak_storage *file;
    if (!path || ak_storage_map_file(path, &file, NULL) != ANEKIT_OK)
        return false;
    *out = ak_hash_bytes(file->data, file->size_bytes);
    ak_storage_release(file);
    return true;
}

typedef struct manifest_writer {
    ak_text text;
    size_t folder_length;
} manifest_writer;

static bool add_line(void *context, const char *path, uint64_t size_bytes)
{
    (void)size_bytes;
    manifest_writer *writer = context;
    uint64_t sum = 0;
    bool ok = checksum(path, &sum);
    ak_text_printf(&writer->text, "%016" PRIx64 " %s\n", sum, path + writer->folder_length + 1);
    return ok;
}

anekit_status ak_manifest_write(const char *folder, const char *label, anekit_diags *diags)
{
    ak_arena arena = {0};
    manifest_writer writer = {.folder_length = strlen(folder)};
    ak_text_printf(&writer.text, MANIFEST_HEAD "%.*s\n", (int)strcspn(label, "\n"), label);
    bool is_listed = each_file(folder, 0, add_line, &writer);
    ak_text_puts(&writer.text, MANIFEST_END);
    const char *path = ak_path_join(&arena, folder, MANIFEST_NAME);
    anekit_status status;
    if (!path || writer.text.failed)
        status = ak_fail_memory(diags);
    else if (!is_listed)
        status = ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(folder),
                         "cannot read back the new cache entry");
    else
        status = ak_file_save(path, writer.text.data, writer.text.length, true, diags);
    ak_text_free(&writer.text);
    ak_arena_free(&arena);
    return status;
}

/* What follows the head line, or NULL. */
static char *read_manifest(ak_arena *arena, const char *folder)
{
    const char *path = ak_path_join(arena, folder, MANIFEST_NAME);
    ak_storage *file;
    if (!path || ak_storage_map_file(path, &file, NULL) != ANEKIT_OK)
        return NULL;
    char *text = ak_arena_strndup(arena, file->data, file->size_bytes);
    ak_storage_release(file);
    size_t head = strlen(MANIFEST_HEAD);
    return text && strncmp(text, MANIFEST_HEAD, head) == 0 ? text + head : NULL;
}

static bool files_hold(ak_arena *arena, const char *folder, char *line)
{
    while (!ak_streq(line, MANIFEST_END)) {
        char *end = strchr(line, '\n'), *space;
        if (!end)
            return false;
        *end = '\0';
        uint64_t recorded = strtoull(line, &space, 16), found;
        if (space != line + CHECKSUM_DIGITS || *space != ' ' || !ak_path_stays_inside(space + 1) ||
            !checksum(ak_path_join(arena, folder, space + 1), &found) || found != recorded)
            return false;
        line = end + 1;
    }
    return true;
}

bool ak_manifest_holds(const char *folder)
{
    ak_arena arena = {0};
    char *text = read_manifest(&arena, folder);
    char *label_end = text ? strchr(text, '\n') : NULL;
    bool holds = label_end && files_hold(&arena, folder, label_end + 1);
    ak_arena_free(&arena);
    return holds;
}

const char *ak_manifest_label(ak_arena *arena, const char *folder)
{
    char *text = read_manifest(arena, folder);
    if (!text)
        return "";
    text[strcspn(text, "\n")] = '\0';
    return text;
}
