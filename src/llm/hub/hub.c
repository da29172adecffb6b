#include "base/file.h"

#include <anekit/hub.h>

#include <stdlib.h>

anekit_status anekit_hub_fetch(const char *model, const anekit_hub_options *options,
                               const anekit_snapshot **out, anekit_diags *diags)
{
    (void)options;
    *out = NULL;
    if (ak_path_kind_of(model) != AK_PATH_FOLDER)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(model), "no such folder");
    size_t size_bytes = strlen(model) + 1;
    anekit_snapshot *snapshot = calloc(1, sizeof *snapshot + size_bytes);
    if (!snapshot)
        return ak_fail_memory(diags);
    snapshot->folder = memcpy(snapshot + 1, model, size_bytes);
    *out = snapshot;
    return ANEKIT_OK;
}

void anekit_snapshot_destroy(const anekit_snapshot *snapshot)
{
    free((void *)snapshot);
}
