/* The record of a cache entry's files, by which damage is found. */
#ifndef AK_BASE_CACHE_MANIFEST_H
#define AK_BASE_CACHE_MANIFEST_H

#include "base/file.h"

/* Records the files that are in the folder now. */
anekit_status ak_manifest_write(const char *folder, const char *label, anekit_diags *diags);
/* Whether each recorded file is there and unchanged. */
bool ak_manifest_holds(const char *folder);
/* "" where it cannot be read. */
const char *ak_manifest_label(ak_arena *arena, const char *folder);

/* The size of all files below the folder. */
uint64_t ak_folder_bytes(const char *folder);

#endif
