/* Telling a folder from a hub name, and falling back on the cache. */
#include "llm/hub/repo.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_PATH_BYTES 200

bool ak_is_hub_path(const char *path)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.";
    if (strlen(path) > MAX_PATH_BYTES)
        return false;
    for (;; path++) {
        size_t length = strspn(path, allowed);
        if (length == 0 || path[0] == '.')
            return false;
        path += length;
        if (*path != '/')
            return *path == '\0';
    }
}

/* The hub forbids "--", which the cache puts in place of the slash. */
static bool is_hub_name(const char *name)
{
    return ak_is_hub_path(name) && strchr(name, '/') == strrchr(name, '/') && !strstr(name, "--") &&
           !strstr(name, "..");
}

static anekit_status make_snapshot(const char *folder, const char *commit, anekit_snapshot **out,
                                   anekit_diags *diags)
{
    struct owned {
        anekit_snapshot snapshot;
        char commit[AK_COMMIT_DIGITS + 1], folder[];
    } *owned = folder ? calloc(1, sizeof *owned + strlen(folder) + 1) : NULL;
    if (!owned)
        return ak_fail_memory(diags);
    owned->snapshot.folder = memcpy(owned->folder, folder, strlen(folder) + 1);
    owned->snapshot.commit = commit ? memcpy(owned->commit, commit, AK_COMMIT_DIGITS) : NULL;
    *out = &owned->snapshot;
    return ANEKIT_OK;
}

static anekit_status fetch_or_recall(ak_repo *repo, const char *model, anekit_diags *diags)
{
    anekit_diags *attempt = anekit_diags_create();
    anekit_status status = ak_repo_fetch(repo, attempt);
    const anekit_diag *cause = anekit_diags_at(attempt, 0);
    /* Without a commit, nothing shows that a model was meant at all. */
    bool may_be_typo = !repo->commit && ak_path_kind_of(repo->folder) == AK_PATH_MISSING &&
                       !strchr(model, '@') && !(cause && ak_streq(cause->code, "hub-gated"));
    repo->is_offline = true;
    if (status == ANEKIT_ERROR_CANCELLED) {
        ak_report(diags, ANEKIT_SEVERITY_ERROR, "cancelled", AK_IN_FILE(model),
                  "the download was cancelled; the next one resumes it");
    } else if (status != ANEKIT_OK && ak_repo_fetch(repo, NULL) == ANEKIT_OK) {
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "using-cache", AK_IN_FILE(model),
                  "using the cached copy, since %s", cause ? cause->message : "the hub failed");
        status = ANEKIT_OK;
    } else if (status != ANEKIT_OK && cause) {
        ak_report(diags, ANEKIT_SEVERITY_ERROR, cause->code,
                  AK_IN_FILE(cause->file ? cause->file : model), "%s%s",
                  may_be_typo ? "there is no such folder, and " : "", cause->message);
    }
    anekit_diags_destroy(attempt);
    return status;
}

static anekit_status fetch_named(ak_repo *repo, const char *model, int why_no_folder,
                                 anekit_snapshot **out, anekit_diags *diags)
{
    size_t length = strcspn(model, "@");
    repo->name = ak_arena_strndup(&repo->arena, model, length);
    repo->revision = model[length] ? model + length + 1 : "main";
    const char *owner = ak_path_parent(&repo->arena, repo->name);
    if (!owner)
        return ak_fail_memory(diags);
    if (!is_hub_name(repo->name))
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(model), "%s",
                       why_no_folder == ENOENT ? "there is no such folder"
                                               : strerror(why_no_folder));
    if (!ak_is_hub_path(repo->revision))
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(model),
                       "there is no such folder, and '%s' is no branch, tag or commit",
                       repo->revision);
    AK_TRY(ak_repo_configure(repo, diags));
    if (!model[length] && strchr(model, '/') && ak_path_kind_of(owner) == AK_PATH_FOLDER &&
        ak_path_kind_of(repo->folder) == AK_PATH_MISSING)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(model),
                       "there is no such folder in %s/; to download a model of this name, write "
                       "%s@main",
                       owner, model);
    AK_TRY(fetch_or_recall(repo, model, diags));
    const char *folder =
        ak_arena_format(&repo->arena, "%s/snapshots/%s", repo->folder, repo->commit);
    return make_snapshot(folder, repo->commit, out, diags);
}

anekit_status anekit_hub_fetch(const char *model, const anekit_hub_options *options,
                               anekit_snapshot **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !model || !model[0])
        return ak_fail_argument(diags, out ? "the model's name is empty" : "`out` is NULL");
    ak_repo repo = {0};
    AK_TRY(ak_options_read(&repo.options, sizeof repo.options, options, diags));
    if (repo.options.files > ANEKIT_HUB_ADAPTER)
        return ak_fail_argument(diags, "`files` is not an anekit_hub_files");
    ak_path_kind kind = ak_path_kind_of(model);
    if (kind == AK_PATH_FOLDER)
        return make_snapshot(model, NULL, out, diags);
    if (kind != AK_PATH_MISSING)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(model),
                       "this is a file; give a Hugging Face folder, or a name on the hub");
    anekit_status status = fetch_named(&repo, model, errno, out, diags);
    ak_http_close(&repo.http);
    ak_arena_free(&repo.arena);
    return status;
}

void anekit_snapshot_destroy(anekit_snapshot *snapshot)
{
    free(snapshot);
}
