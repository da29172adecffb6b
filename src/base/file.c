#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

ak_path_kind ak_path_kind_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return AK_PATH_MISSING;
    if (S_ISDIR(info.st_mode))
        return AK_PATH_FOLDER;
    return S_ISREG(info.st_mode) ? AK_PATH_FILE : AK_PATH_OTHER;
}

bool ak_folder_has(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return folder && (size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path &&
           ak_path_kind_of(path) != AK_PATH_MISSING;
}

static size_t trimmed_length(const char *path, size_t length)
{
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

char *ak_path_join(ak_arena *arena, const char *folder, const char *name)
{
    if (!folder || !name)
        return NULL;
    size_t length = trimmed_length(folder, strlen(folder));
    const char *slash = length > 0 && folder[length - 1] != '/' ? "/" : "";
    return ak_arena_format(arena, "%.*s%s%s", (int)length, folder, slash, name);
}

char *ak_path_trim(ak_arena *arena, const char *path)
{
    return path ? ak_arena_strndup(arena, path, trimmed_length(path, strlen(path))) : NULL;
}

char *ak_path_parent(ak_arena *arena, const char *path)
{
    if (!path)
        return NULL;
    size_t length = trimmed_length(path, strlen(path));
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length ? ak_arena_strndup(arena, path, trimmed_length(path, length))
                  : ak_arena_strdup(arena, ".");
}

bool ak_path_ends_with(const char *path, const char *ending)
{
    size_t length = trimmed_length(path, strlen(path));
    size_t ending_length = strlen(ending);
    return length >= ending_length &&
           strncasecmp(path + length - ending_length, ending, ending_length) == 0;
}

bool ak_path_stays_inside(const char *relative)
{
    if (relative[0] == '/')
        return false;
    size_t depth = 0;
    for (const char *part = relative; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            if (depth-- == 0)
                return false;
        } else if (length != 1 || part[0] != '.') {
            depth++;
        }
        part += length;
    }
    return true;
}

/* Makes each folder that a slash follows. Returns 0 or the cause. */
static int create_parents(char *path)
{
    for (char *slash = strchr(path + (path[0] == '/'), '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int error = mkdir(path, 0777) == 0 ? 0 : errno;
        if (error && ak_path_kind_of(path) == AK_PATH_FOLDER)
            error = 0;
        *slash = '/';
        if (error)
            return error == EEXIST ? ENOTDIR : error;
    }
    return 0;
}

static anekit_status fail_write(anekit_diags *diags, const char *path, int error)
{
    if (error == ENOMEM)
        return ak_fail_memory(diags);
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(path), "cannot write: %s",
                   strerror(error));
}

static anekit_status fail_exists(anekit_diags *diags, const char *path)
{
    return ak_fail(diags, ANEKIT_ERROR_IO, "already-exists", AK_IN_FILE(path),
                   "already exists; choose another path, or overwrite it (--force)");
}

anekit_status ak_folder_create(const char *path, anekit_diags *diags)
{
    ak_arena arena = {0};
    char *folder = ak_path_join(&arena, path, "");
    int error = folder ? create_parents(folder) : ENOMEM;
    ak_arena_free(&arena);
    if (error == ENOMEM)
        return ak_fail_memory(diags);
    if (error)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(path),
                       "cannot create the folder: %s", strerror(error));
    return ANEKIT_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static bool is_taken(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

bool ak_path_remove(const char *path)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || !is_taken(path);
}

anekit_status ak_draft_begin(ak_draft *draft, const char *path, bool overwrite, anekit_diags *diags)
{
    *draft = (ak_draft){.overwrite = overwrite};
    if (!path || !path[0])
        return ak_fail_argument(diags, "the path to write to is empty");
    draft->path = ak_path_trim(&draft->arena, path);
    const char *parent = ak_path_parent(&draft->arena, draft->path);
    char *staging = ak_path_join(&draft->arena, parent, ".anekit-XXXXXX");
    if (!staging)
        return ak_fail_memory(diags);
    if (!overwrite && is_taken(draft->path))
        return fail_exists(diags, draft->path);
    if (!mkdtemp(staging)) {
        int error = errno;
        if (error == ENOENT && ak_path_kind_of(parent) == AK_PATH_MISSING)
            return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(draft->path),
                           "cannot write: the folder %s does not exist", parent);
        return fail_write(diags, draft->path, error == ENOENT ? EACCES : error);
    }
    draft->staging = staging;
    return ANEKIT_OK;
}

anekit_status ak_draft_open(ak_draft *draft, const char *relative, ak_file *file,
                            anekit_diags *diags)
{
    *file = (ak_file){.path = draft->path};
    char *place = ak_path_join(&draft->arena, draft->staging, "new");
    if (relative) {
        if (!ak_path_stays_inside(relative))
            return ak_fail_argument(diags, "the path %s leaves %s", relative, draft->path);
        place = ak_path_join(&draft->arena, place, relative);
        file->path = ak_path_join(&draft->arena, draft->path, relative);
    }
    if (!place || !file->path)
        return ak_fail_memory(diags);
    int error = create_parents(place);
    if (error)
        return fail_write(diags, file->path, error);
    file->stream = fopen(place, "wbx");
    return file->stream ? ANEKIT_OK : fail_write(diags, file->path, errno);
}

anekit_status ak_draft_put(ak_draft *draft, const char *relative, const void *data,
                           size_t size_bytes, anekit_diags *diags)
{
    ak_file file;
    AK_TRY(ak_draft_open(draft, relative, &file, diags));
    ak_file_write(&file, data, size_bytes);
    return ak_file_close(&file, diags);
}

/* rename cannot replace a folder that holds anything, so the old one moves aside first. */
static anekit_status replace_folder(ak_draft *draft, const char *fresh, anekit_diags *diags)
{
    const char *old = ak_path_join(&draft->arena, draft->staging, "old");
    if (!old)
        return ak_fail_memory(diags);
    if (rename(draft->path, old) != 0)
        return fail_write(diags, draft->path, errno);
    if (rename(fresh, draft->path) == 0)
        return ANEKIT_OK;
    int error = errno;
    if (rename(old, draft->path) == 0)
        return fail_write(diags, draft->path, error);
    draft->staging = NULL;
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(draft->path),
                   "cannot write: %s; what was there is now in %s", strerror(error), old);
}

/* Returns 0 or the cause. A disk that cannot be asked to is no failure. */
static int sync_path(const char *path)
{
    int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    int error = fsync(descriptor) == 0 ? 0 : errno;
    close(descriptor);
    return error == EINVAL || error == ENOTSUP ? 0 : error;
}

static anekit_status publish(ak_draft *draft, anekit_diags *diags)
{
    const char *fresh = ak_path_join(&draft->arena, draft->staging, "new");
    if (!fresh)
        return ak_fail_memory(diags);
    int error = draft->is_durable ? sync_path(fresh) : 0;
    if (error)
        return fail_write(diags, draft->path, error);
    ak_path_kind kind = ak_path_kind_of(fresh);
    if (!draft->overwrite) {
        /* Unlike rename, link refuses a file that has appeared meanwhile. Some disks lack it. */
        if (kind == AK_PATH_FILE && link(fresh, draft->path) == 0)
            return ANEKIT_OK;
        if (is_taken(draft->path))
            return fail_exists(diags, draft->path);
    }
    ak_path_kind old_kind = ak_path_kind_of(draft->path);
    if (old_kind != AK_PATH_MISSING && old_kind != kind)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(draft->path),
                       "cannot write: what is there is not %s",
                       kind == AK_PATH_FOLDER ? "a folder" : "a regular file");
    if (old_kind == AK_PATH_FOLDER)
        return replace_folder(draft, fresh, diags);
    return rename(fresh, draft->path) == 0 ? ANEKIT_OK : fail_write(diags, draft->path, errno);
}

anekit_status ak_draft_end(ak_draft *draft, anekit_status status, anekit_diags *diags)
{
    if (status == ANEKIT_OK)
        status = publish(draft, diags);
    if (status == ANEKIT_OK && draft->is_durable)
        sync_path(ak_path_parent(&draft->arena, draft->path));
    if (draft->staging)
        ak_path_remove(draft->staging);
    ak_arena_free(&draft->arena);
    *draft = (ak_draft){0};
    return status;
}

static void note_failure(ak_file *file, bool failed)
{
    if (failed && !file->error)
        file->error = errno ? errno : EIO;
}

void ak_file_write(ak_file *file, const void *data, size_t size_bytes)
{
    static const uint8_t zeros[256];
    file->size_bytes += size_bytes;
    while (size_bytes > 0 && !file->error) {
        size_t part = data ? size_bytes : AK_MIN(size_bytes, sizeof zeros);
        note_failure(file, fwrite(data ? data : zeros, 1, part, file->stream) != part);
        size_bytes -= part;
    }
}

void ak_file_patch(ak_file *file, uint64_t offset, const void *data, size_t size_bytes)
{
    note_failure(file, fseeko(file->stream, (off_t)offset, SEEK_SET) != 0 ||
                           fwrite(data, 1, size_bytes, file->stream) != size_bytes ||
                           fseeko(file->stream, 0, SEEK_END) != 0);
}

anekit_status ak_file_close(ak_file *file, anekit_diags *diags)
{
    note_failure(file, fclose(file->stream) != 0);
    file->stream = NULL;
    return file->error ? fail_write(diags, file->path, file->error) : ANEKIT_OK;
}

anekit_status ak_file_save(const char *path, const void *data, size_t size_bytes, bool overwrite,
                           anekit_diags *diags)
{
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, path, overwrite, diags);
    if (status == ANEKIT_OK)
        status = ak_draft_put(&draft, NULL, data, size_bytes, diags);
    return ak_draft_end(&draft, status, diags);
}
