#include "train/folder.h"

#include "base/lock.h"
#include "base/text.h"
#include "formats/json_read.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE AK_CHECKPOINT_FOLDER "/.lock"

bool ak_same_path(const char *a, const char *b)
{
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

const char *ak_run_path(ak_run_folder *folder, const char *relative)
{
    ak_arena_reset(&folder->arena);
    return ak_path_join(&folder->arena, folder->path, relative);
}

bool ak_run_has(ak_run_folder *folder, const char *relative)
{
    return ak_folder_has(folder->path, relative);
}

void ak_run_remove(ak_run_folder *folder, const char *relative)
{
    const char *path = ak_run_path(folder, relative);
    if (path)
        (void)remove(path);
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

void ak_run_sweep(ak_run_folder *folder, const char *relative, const char *prefix, const char *kept)
{
    const char *path = ak_run_path(folder, relative);
    DIR *listing = path ? opendir(path) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!starts_with(entry->d_name, prefix) || (kept && ak_streq(entry->d_name, kept)))
            continue;
        const char *stale = ak_path_join(&folder->arena, path, entry->d_name);
        if (stale)
            ak_path_remove(stale);
    }
    closedir(listing);
}

/* What a run leaves before its first checkpoint is no work. */
static bool is_work(const char *name, bool was_claimed)
{
    if (ak_streq(name, ".") || ak_streq(name, "..") || ak_streq(name, ".DS_Store") ||
        ak_streq(name, "lost+found") || starts_with(name, AK_DRAFT_PREFIX))
        return false;
    return !was_claimed || !(ak_streq(name, AK_CHECKPOINT_FOLDER) || ak_streq(name, AK_TRAIN_LOG));
}

/* A kill can come between making the checkpoint's folder and the lock in it. */
static bool is_empty(const char *path)
{
    DIR *listing = path ? opendir(path) : NULL;
    if (!listing)
        return false;
    const struct dirent *entry = readdir(listing);
    while (entry && !is_work(entry->d_name, false))
        entry = readdir(listing);
    bool found = entry != NULL;
    closedir(listing);
    return !found;
}

static anekit_status check_free(ak_run_folder *folder, bool resume, bool overwrite,
                                anekit_diags *diags)
{
    const ak_loc *loc = AK_IN_FILE(folder->path);
    ak_path_kind kind = ak_path_kind_of(folder->path);
    if (kind != AK_PATH_MISSING && kind != AK_PATH_FOLDER)
        return ak_fail(diags, ANEKIT_ERROR_IO, "already-exists", loc,
                       "already exists, and is not a folder");
    if (kind == AK_PATH_MISSING || overwrite)
        return ANEKIT_OK;
    if (ak_run_has(folder, AK_CHECKPOINT_STATE))
        return resume ? ANEKIT_OK
                      : ak_fail(diags, ANEKIT_ERROR_IO, "already-exists", loc,
                                "already holds a run; go on with it (--resume), replace it "
                                "(--force), or choose another folder");
    bool was_claimed =
        ak_run_has(folder, LOCK_FILE) || is_empty(ak_run_path(folder, AK_CHECKPOINT_FOLDER));
    DIR *listing = opendir(folder->path);
    if (!listing)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", loc, "cannot read: %s",
                       strerror(errno));
    anekit_status status = ANEKIT_OK;
    for (const struct dirent *entry; status == ANEKIT_OK && (entry = readdir(listing));)
        if (is_work(entry->d_name, was_claimed))
            status = ak_fail(diags, ANEKIT_ERROR_IO, "already-exists", loc,
                             "already holds other work, such as %s%s; choose another folder, or "
                             "write into it (--force)",
                             entry->d_name, resume ? ", and no checkpoint to resume" : "");
    closedir(listing);
    return status;
}

static anekit_status fail_write(const char *path, anekit_diags *diags)
{
    const char *cause = strerror(errno);
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(path), "cannot write: %s",
                   cause);
}

static anekit_status take_lock(ak_run_folder *folder, anekit_diags *diags)
{
    const char *path = ak_run_path(folder, LOCK_FILE);
    if (!path)
        return ak_fail_memory(diags);
    ak_lock_result result = ak_lock_file(path, &folder->lock);
    if (result == AK_LOCK_FAILED)
        return fail_write(folder->path, diags);
    if (result == AK_LOCK_BUSY)
        return ak_fail(diags, ANEKIT_ERROR_IO, "in-use", AK_IN_FILE(folder->path),
                       "another run is writing to this folder");
    folder->is_locked = true;
    return ANEKIT_OK;
}

anekit_status ak_run_claim(ak_run_folder *folder, bool resume, bool overwrite, anekit_diags *diags)
{
    /* Somebody else's folder does not get so much as a lock. */
    if (!ak_run_has(folder, LOCK_FILE))
        AK_TRY(check_free(folder, resume, overwrite, diags));
    folder->is_new = ak_path_kind_of(folder->path) == AK_PATH_MISSING;
    const char *inner = ak_run_path(folder, AK_CHECKPOINT_FOLDER);
    AK_TRY(inner ? ak_folder_create(inner, diags) : ak_fail_memory(diags));
    AK_TRY(take_lock(folder, diags));
    AK_TRY(check_free(folder, resume, overwrite, diags));
    ak_run_sweep(folder, "", AK_DRAFT_PREFIX, NULL);
    ak_run_sweep(folder, AK_CHECKPOINT_FOLDER, AK_DRAFT_PREFIX, NULL);
    ak_run_sweep(folder, "adapter", AK_DRAFT_PREFIX, NULL);
    return ANEKIT_OK;
}

void ak_run_release(ak_run_folder *folder)
{
    if (folder->is_locked) {
        if (!ak_run_has(folder, AK_CHECKPOINT_STATE) && !ak_run_has(folder, AK_TRAIN_LOG)) {
            ak_run_remove(folder, LOCK_FILE);
            ak_run_remove(folder, AK_CHECKPOINT_FOLDER);
            if (folder->is_new)
                rmdir(folder->path);
        }
        ak_lock_release(folder->lock);
    }
    ak_arena_free(&folder->arena);
}

anekit_status ak_run_begin(ak_run_folder *folder, const char *relative, ak_draft *draft,
                           anekit_diags *diags)
{
    const char *path = ak_run_path(folder, relative);
    *draft = (ak_draft){0};
    return path ? ak_draft_begin(draft, path, true, diags) : ak_fail_memory(diags);
}

anekit_status ak_run_end(ak_draft *draft, anekit_status status, anekit_diags *diags)
{
    draft->is_durable = true;
    return ak_draft_end(draft, status, diags);
}

anekit_status ak_run_put(ak_run_folder *folder, const char *relative, const void *data,
                         size_t size_bytes, anekit_diags *diags)
{
    ak_draft draft;
    anekit_status status = ak_run_begin(folder, relative, &draft, diags);
    if (status == ANEKIT_OK)
        status = ak_draft_put(&draft, NULL, data, size_bytes, diags);
    return ak_run_end(&draft, status, diags);
}

anekit_status ak_run_put_json(ak_run_folder *folder, const char *relative, json_t *value,
                              anekit_diags *diags)
{
    /* Fifteen digits keep 1e-05 as it was written, where they lose nothing. */
    char *text = value ? ak_json_write(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) : NULL;
    json_t *read_back = NULL;
    if (text)
        (void)ak_json_read(text, strlen(text), AK_JSON_ALLOW_NUL, &read_back, NULL);
    if (text && !json_equal(value, read_back)) {
        free(text);
        text = ak_json_write(value, JSON_INDENT(2));
    }
    json_decref(read_back);
    json_decref(value);
    if (!text)
        return ak_fail_memory(diags);
    size_t length = strlen(text);
    text[length] = '\n';
    anekit_status status = ak_run_put(folder, relative, text, length + 1, diags);
    free(text);
    return status;
}
