/* A run's output folder: whose it is, and writing into it so that a crash loses nothing. */
#ifndef AK_TRAIN_FOLDER_H
#define AK_TRAIN_FOLDER_H

#include "base/file.h"
#include "formats/json.h"

#define AK_CHECKPOINT_FOLDER "checkpoint"
#define AK_CHECKPOINT_STATE AK_CHECKPOINT_FOLDER "/state.json"
#define AK_TRAIN_LOG "train_log.jsonl"
#define AK_DRAFT_PREFIX ".anekit-" /* of what a killed run leaves, and the next removes */

typedef struct ak_run_folder {
    const char *path; /* NULL: the run saves nothing */
    ak_arena arena;   /* of the paths below it */
    int lock;
    bool is_locked, is_new;
} ak_run_folder;

/* Whether both exist, and are one file or folder. NULL is no path. */
bool ak_same_path(const char *a, const char *b);

/* Valid until the next call; NULL without memory, which the functions below accept. */
const char *ak_run_path(ak_run_folder *folder, const char *relative);
bool ak_run_has(ak_run_folder *folder, const char *relative);
void ak_run_remove(ak_run_folder *folder, const char *relative);

/* Makes the folder and locks it. It must hold no work, unless that may be resumed or replaced. */
anekit_status ak_run_claim(ak_run_folder *folder, bool resume, bool overwrite, anekit_diags *diags);
/* A run that wrote nothing leaves nothing. */
void ak_run_release(ak_run_folder *folder);

/* ak_draft_begin and ak_draft_end for one file of the folder. The file is on the disk before it
 * takes its name, so that even a loss of power leaves the old one or the new. */
anekit_status ak_run_begin(ak_run_folder *folder, const char *relative, ak_draft *draft,
                           anekit_diags *diags);
anekit_status ak_run_end(ak_draft *draft, anekit_status status, anekit_diags *diags);
anekit_status ak_run_put(ak_run_folder *folder, const char *relative, const void *data,
                         size_t size_bytes, anekit_diags *diags);
/* Drops the value. NULL stands for a lack of memory. */
anekit_status ak_run_put_json(ak_run_folder *folder, const char *relative, json_t *value,
                              anekit_diags *diags);

/* Removes each entry of a folder below it whose name has the prefix, except `kept` (or NULL). */
void ak_run_sweep(ak_run_folder *folder, const char *relative, const char *prefix,
                  const char *kept);

#endif
