/* Which files a model needs, and finding each in the cache or on the hub. */
#include "base/text.h"
#include "formats/json.h"
#include "llm/hub/repo.h"

#define SHA256_DIGITS 64

static bool is_hex(const char *text, size_t digits)
{
    return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

/* NULL without memory. */
static const char *cached_path(ak_repo *repo, const char *area, const char *file)
{
    return ak_arena_format(&repo->arena, "%s/%s/%s/%s", repo->folder, area, repo->commit, file);
}

static const char *file_url(ak_repo *repo, const char *file)
{
    ak_text url = {0};
    ak_text_printf(&url, "%s/%s/resolve/", repo->http.endpoint, repo->name);
    for (const char *at = repo->commit ? repo->commit : repo->revision; *at; at++)
        ak_text_printf(&url, *at == '/' || *at == '+' ? "%%%02X" : "%c", *at);
    const char *whole = url.failed ? NULL : ak_path_join(&repo->arena, url.data, file);
    ak_text_free(&url);
    return whole;
}

static bool on_wait(void *context)
{
    return ak_repo_progress(context, "", 0, -1);
}

static anekit_status ask(ak_repo *repo, ak_remote_file *file, ak_http_reply *reply,
                         anekit_diags *diags)
{
    file->url = file_url(repo, file->name);
    if (!file->url)
        return ak_fail_memory(diags);
    ak_http_request request = {file->url, .tick = on_wait, .context = repo};
    return ak_http_send(&repo->http, &request, reply, diags);
}

static anekit_status fail_lacking(const char *file, anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_IO, "hub-no-file", NULL, "the model on the hub has no %s",
                   file);
}

static anekit_status check_reply(const ak_repo *repo, const char *file, const ak_http_reply *reply,
                                 anekit_diags *diags)
{
    const char *hint = repo->http.token ? "check that your token (HF_TOKEN) may read it"
                                        : "set HF_TOKEN to a token that may read it";
    if (reply->code >= 200 && reply->code < 400)
        return ANEKIT_OK;
    if (ak_streq(reply->error_code, "GatedRepo"))
        return ak_fail(diags, ANEKIT_ERROR_IO, "hub-gated", NULL,
                       "the model is gated: accept its terms on its page on the hub, and %s", hint);
    if (ak_streq(reply->error_code, "RevisionNotFound"))
        return ak_fail(diags, ANEKIT_ERROR_IO, "hub-no-model", NULL,
                       "the model has no revision '%s'", repo->revision);
    if (ak_streq(reply->error_code, "EntryNotFound"))
        return fail_lacking(file, diags);
    if (reply->code == 401 || reply->code == 403 || reply->code == 404)
        return ak_fail(diags, ANEKIT_ERROR_IO, "hub-no-model", NULL,
                       "the hub does not offer this model (HTTP status %d for %s); check the "
                       "spelling, or if it is private, %s",
                       reply->code, file, hint);
    return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL,
                   "the hub answered HTTP status %d for %s; try again later", reply->code, file);
}

/* The checksum names a file in the cache, so nothing but hex digits will do. */
static anekit_status read_checksum(ak_repo *repo, const ak_http_reply *reply, ak_remote_file *file,
                                   anekit_diags *diags)
{
    const char *etag = reply->linked_etag[0] ? reply->linked_etag : reply->etag;
    etag += strspn(etag, "W/\"");
    file->checksum = ak_arena_strndup(&repo->arena, etag, strcspn(etag, "\""));
    if (!is_hex(file->checksum, AK_COMMIT_DIGITS) && !is_hex(file->checksum, SHA256_DIGITS))
        return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL,
                       "the hub gives no checksum (ETag) for %s", file->name);
    bool is_own_length = reply->linked_bytes < 0 && reply->code == 200 && reply->content_bytes > 0;
    file->size_bytes = is_own_length ? reply->content_bytes : reply->linked_bytes;
    return ANEKIT_OK;
}

/* Only saves a request next time, so it may fail. */
static void note_absence(ak_repo *repo, const char *marker)
{
    const char *parent = ak_path_parent(&repo->arena, marker);
    if (parent && ak_folder_create(parent, NULL) == ANEKIT_OK)
        ak_file_save(marker, "", 0, true, NULL);
}

/* With NULL for `found`, the file must exist. */
static anekit_status obtain(ak_repo *repo, const char *name, bool *found, anekit_diags *diags)
{
    const char *link = cached_path(repo, "snapshots", name);
    const char *marker = cached_path(repo, ".no_exist", name);
    if (!link || !marker)
        return ak_fail_memory(diags);
    bool is_cached = ak_path_kind_of(link) == AK_PATH_FILE;
    if (found)
        *found = is_cached;
    if (is_cached || (found && (repo->is_offline || ak_path_kind_of(marker) == AK_PATH_FILE)))
        return ANEKIT_OK;
    if (repo->is_offline)
        return ak_fail(diags, ANEKIT_ERROR_IO, "not-cached", NULL,
                       "the cache lacks its %s, and downloads are off (HF_HUB_OFFLINE)", name);
    ak_remote_file file = {name};
    ak_http_reply reply;
    AK_TRY(ask(repo, &file, &reply, diags));
    if (reply.code == 404 && !ak_streq(reply.error_code, "RepoNotFound") &&
        !ak_streq(reply.error_code, "RevisionNotFound")) {
        if (ak_streq(reply.error_code, "EntryNotFound"))
            note_absence(repo, marker);
        return found ? ANEKIT_OK : fail_lacking(name, diags);
    }
    AK_TRY(check_reply(repo, name, &reply, diags));
    AK_TRY(read_checksum(repo, &reply, &file, diags));
    if (found)
        *found = true;
    return ak_repo_download(repo, &file, link, diags);
}

static anekit_status obtain_shards(ak_repo *repo, json_t *index, const char *path,
                                   anekit_diags *diags)
{
    const char *tensor;
    json_t *value, *map = json_object_get(index, "weight_map");
    json_object_foreach (map, tensor, value) {
        const char *shard = ak_json_text(value);
        if (!shard || !ak_is_hub_path(shard))
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-safetensors", AK_IN_FILE(path),
                           "the shard of '%s' must be a file in this folder", tensor);
        AK_TRY(obtain(repo, shard, NULL, diags));
    }
    return ANEKIT_OK;
}

static anekit_status obtain_weights(ak_repo *repo, anekit_diags *diags)
{
    bool found;
    AK_TRY(obtain(repo, "model.safetensors", &found, diags));
    if (found)
        return ANEKIT_OK;
    AK_TRY(obtain(repo, "model.safetensors.index.json", &found, diags));
    if (!found)
        return repo->is_offline ? obtain(repo, "model.safetensors", NULL, diags)
                                : fail_lacking("weights in safetensors format", diags);
    const char *path = cached_path(repo, "snapshots", "model.safetensors.index.json");
    json_t *index;
    AK_TRY(path ? ak_json_load_object(path, &index, diags) : ak_fail_memory(diags));
    anekit_status status = obtain_shards(repo, index, path, diags);
    json_decref(index);
    return status;
}

static const char *key_file(const ak_repo *repo)
{
    return repo->options.files == ANEKIT_HUB_ADAPTER     ? "adapter_config.json"
           : repo->options.files == ANEKIT_HUB_TOKENIZER ? "tokenizer.json"
                                                         : "config.json";
}

/* What is needed comes last, so that a fetch which was cut short never looks whole offline. */
static anekit_status obtain_all(ak_repo *repo, anekit_diags *diags)
{
    static const char *const optional[] = {
        "generation_config.json",  "config.json",         "tokenizer_config.json",
        "special_tokens_map.json", "chat_template.jinja", "tokenizer.json",
    };
    uint32_t files = repo->options.files;
    size_t count = files == ANEKIT_HUB_ADAPTER  ? 0
                   : files == ANEKIT_HUB_CONFIG ? 1
                                                : AK_COUNT(optional);
    for (size_t i = 0; i < count; i++)
        AK_TRY(obtain(repo, optional[i], &(bool){false}, diags));
    AK_TRY(obtain(repo, key_file(repo), NULL, diags));
    if (files == ANEKIT_HUB_ADAPTER)
        return obtain(repo, "adapter_model.safetensors", NULL, diags);
    return files == ANEKIT_HUB_MODEL ? obtain_weights(repo, diags) : ANEKIT_OK;
}

static anekit_status ask_commit(ak_repo *repo, anekit_diags *diags)
{
    ak_remote_file file = {key_file(repo)};
    ak_http_reply reply;
    AK_TRY(ask(repo, &file, &reply, diags));
    AK_TRY(check_reply(repo, file.name, &reply, diags));
    if (!is_hex(reply.commit, AK_COMMIT_DIGITS))
        return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL,
                       "the reply names no commit (X-Repo-Commit), so it is not the hub's; check "
                       "HF_ENDPOINT and any proxy");
    repo->commit = reply.commit;
    return ANEKIT_OK;
}

anekit_status ak_repo_fetch(ak_repo *repo, anekit_diags *diags)
{
    repo->commit = is_hex(repo->revision, AK_COMMIT_DIGITS) ? repo->revision : NULL;
    if (repo->commit)
        return obtain_all(repo, diags);
    const char *ref = ak_arena_format(&repo->arena, "%s/refs/%s", repo->folder, repo->revision);
    const char *refs = ak_path_parent(&repo->arena, ref);
    if (!refs)
        return ak_fail_memory(diags);
    const char *known = ak_read_word(&repo->arena, ref);
    if (!repo->is_offline)
        AK_TRY(ask_commit(repo, diags));
    else if (is_hex(known, AK_COMMIT_DIGITS))
        repo->commit = known;
    else
        return ak_fail(diags, ANEKIT_ERROR_IO, "not-cached", NULL,
                       "the cache has no such model, and downloads are off (HF_HUB_OFFLINE)");
    AK_TRY(obtain_all(repo, diags));
    /* Only now, so that the old commit serves until the new one is whole. */
    if (known && ak_streq(known, repo->commit))
        return ANEKIT_OK;
    AK_TRY(ak_folder_create(refs, diags));
    return ak_file_save(ref, repo->commit, AK_COMMIT_DIGITS, true, diags);
}
