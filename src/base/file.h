/* Paths, and writing files and folders whole or not at all. To read a file, map it (storage.h). */
#ifndef AK_BASE_FILE_H
#define AK_BASE_FILE_H

#include "base/arena.h"
#include "base/diag.h"

#include <stdio.h>

typedef enum ak_path_kind {
    AK_PATH_MISSING, /* or out of reach: errno has the cause */
    AK_PATH_FILE,
    AK_PATH_FOLDER,
    AK_PATH_OTHER, /* a device, a pipe or a socket */
} ak_path_kind;

/* Follows symbolic links. */
ak_path_kind ak_path_kind_of(const char *path);
/* Whether anything of that name is in the folder. It allocates nothing, so it cannot mistake a lack
 * of memory for a missing file. */
bool ak_folder_has(const char *folder, const char *name);

/* These three accept NULL for a path, and return NULL then or when memory has run out. */
char *ak_path_join(ak_arena *arena, const char *folder, const char *name);
/* Without trailing slashes. */
char *ak_path_trim(ak_arena *arena, const char *path);
/* "." for a bare name. */
char *ak_path_parent(ak_arena *arena, const char *path);

/* In any letter case, and ignoring trailing slashes. */
bool ak_path_ends_with(const char *path, const char *ending);
/* Whether a path is relative and never climbs out of its folder. It goes by the text alone, because
 * download caches build models from symbolic links. */
bool ak_path_stays_inside(const char *relative);

/* Makes the folder and its missing parents. */
anekit_status ak_folder_create(const char *path, anekit_diags *diags);
/* Removes a file or a whole tree, without following links. False if anything is left. */
bool ak_path_remove(const char *path);

/* A file or a folder that is written under a temporary name beside `path`, then renamed:
 *
 *     ak_draft draft;
 *     anekit_status status = ak_draft_begin(&draft, path, overwrite, diags);
 *     if (status == ANEKIT_OK)
 *         status = ak_draft_put(&draft, "weights/weight.bin", data, size_bytes, diags);
 *     return ak_draft_end(&draft, status, diags);
 *
 * Messages name the final path. A file never replaces a folder, nor a folder a file. */
typedef struct ak_draft {
    ak_arena arena;
    const char *path;
    const char *staging; /* the private folder that holds what is written; NULL after a failure */
    bool overwrite;
    bool is_durable; /* set before the end: a draft of one file then outlasts a loss of power */
} ak_draft;

/* A file of a draft. It remembers its first failure, which ak_file_close reports. */
typedef struct ak_file {
    FILE *stream;
    const char *path;
    uint64_t size_bytes; /* written so far */
    int error;
} ak_file;

/* Fails if something is at `path` and `overwrite` is false. End the draft even then. */
anekit_status ak_draft_begin(ak_draft *draft, const char *path, bool overwrite,
                             anekit_diags *diags);
/* Creates the file `relative` and its folders, which makes the draft a folder. With NULL the draft
 * is this one file. After success, close the file before the draft ends. */
anekit_status ak_draft_open(ak_draft *draft, const char *relative, ak_file *file,
                            anekit_diags *diags);
/* Opens, writes and closes. */
anekit_status ak_draft_put(ak_draft *draft, const char *relative, const void *data,
                           size_t size_bytes, anekit_diags *diags);
/* Puts the draft in place if `status` is ANEKIT_OK, else discards it. Returns the outcome. */
anekit_status ak_draft_end(ak_draft *draft, anekit_status status, anekit_diags *diags);

/* NULL data writes zeros. */
void ak_file_write(ak_file *file, const void *data, size_t size_bytes);
/* Replaces bytes that were written before. */
void ak_file_patch(ak_file *file, uint64_t offset, const void *data, size_t size_bytes);
anekit_status ak_file_close(ak_file *file, anekit_diags *diags);

/* A draft of one file, in one call. */
anekit_status ak_file_save(const char *path, const void *data, size_t size_bytes, bool overwrite,
                           anekit_diags *diags);

#endif
