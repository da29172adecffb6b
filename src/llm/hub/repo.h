/* One model on the hub, and its folder in the cache:
 *
 *     CACHE/models--OWNER--NAME/blobs/CHECKSUM[.incomplete]
 *                               snapshots/COMMIT/FILE -> ../../blobs/CHECKSUM
 *                               refs/REVISION             holds the commit
 *                               .no_exist/COMMIT/FILE     the hub has no such file
 *     CACHE/.locks/models--OWNER--NAME/CHECKSUM.lock */
#ifndef AK_LLM_HUB_REPO_H
#define AK_LLM_HUB_REPO_H

#include "base/file.h"
#include "llm/hub/http.h"

#include <anekit/hub.h>

#define AK_COMMIT_DIGITS 40

typedef struct ak_repo {
    ak_arena arena;
    anekit_hub_options options;
    const char *name, *revision;
    const char *folder, *locks;
    const char *commit; /* NULL until it is known */
    bool is_offline;
    ak_http http;
} ak_repo;

/* What the hub says of a file. */
typedef struct ak_remote_file {
    const char *name, *url;
    const char *checksum; /* 64 hex digits of SHA-256, or Git's 40 */
    int64_t size_bytes;   /* or -1 */
} ak_remote_file;

/* settings.c. Fills in the folders and `http` from the name and the environment. */
anekit_status ak_repo_configure(ak_repo *repo, anekit_diags *diags);
/* The first word of a file; NULL if there is none. */
const char *ak_read_word(ak_arena *arena, const char *path);

/* hub.c. Whether the text is safe both in a URL and below a folder. */
bool ak_is_hub_path(const char *path);

/* snapshot.c. Sets the commit, and completes its snapshot; when offline, only checks it. */
anekit_status ak_repo_fetch(ak_repo *repo, anekit_diags *diags);

/* download.c. Makes `link` in a snapshot lead to the file's checked contents. */
anekit_status ak_repo_download(ak_repo *repo, const ak_remote_file *file, const char *link,
                               anekit_diags *diags);
/* False when the caller cancels. */
bool ak_repo_progress(const ak_repo *repo, const char *file, uint64_t done, int64_t total);

#endif
