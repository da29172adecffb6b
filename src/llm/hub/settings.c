/* The environment, as huggingface_hub reads it. */
#include "base/storage.h"
#include "llm/hub/repo.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define MAX_WORD_BYTES 4096

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[0] ? value : otherwise;
}

static bool is_switched_on(const char *name)
{
    const char *value = variable(name, "");
    return ak_streq(value, "1") || strcasecmp(value, "true") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0;
}

static long seconds(const char *name, long otherwise)
{
    long value = strtol(variable(name, ""), NULL, 10);
    return value > 0 ? AK_MIN(value, 3600) : otherwise;
}

/* NULL where neither the variable nor `otherwise` gives one. */
static const char *folder_variable(ak_arena *arena, const char *name, const char *otherwise)
{
    const char *path = variable(name, otherwise);
    if (path && path[0] == '~' && path[1] == '/')
        return ak_path_join(arena, variable("HOME", NULL), path + 2);
    return path;
}

static const char *home_folder(ak_arena *arena)
{
    const char *caches = folder_variable(arena, "XDG_CACHE_HOME", "~/.cache");
    return folder_variable(arena, "HF_HOME", ak_path_join(arena, caches, "huggingface"));
}

static const char *first_word(ak_arena *arena, const char *text, size_t length)
{
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3, length -= 3;
    while (length > 0 && isspace((unsigned char)text[0]))
        text++, length--;
    size_t end = 0;
    while (end < AK_MIN(length, MAX_WORD_BYTES) && (unsigned char)text[end] > ' ')
        end++;
    return end > 0 ? ak_arena_strndup(arena, text, end) : NULL;
}

const char *ak_read_word(ak_arena *arena, const char *path)
{
    ak_storage *file;
    if (!path || ak_storage_map_file(path, &file, NULL) != ANEKIT_OK)
        return NULL;
    const char *word = first_word(arena, file->data, file->size_bytes);
    ak_storage_release(file);
    return word;
}

/* One word, so that it cannot add a header of its own. */
static const char *find_token(ak_arena *arena)
{
    if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return NULL;
    const char *given = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN", NULL));
    if (given)
        return first_word(arena, given, strlen(given));
    const char *standard = ak_path_join(arena, home_folder(arena), "token");
    return ak_read_word(arena, folder_variable(arena, "HF_TOKEN_PATH", standard));
}

anekit_status ak_repo_configure(ak_repo *repo, anekit_diags *diags)
{
    ak_arena *arena = &repo->arena;
    const char *cache = repo->options.cache_folder;
    if (!cache || !cache[0]) {
        cache = ak_path_join(arena, home_folder(arena), "hub");
        cache = folder_variable(arena, "HUGGINGFACE_HUB_CACHE", cache);
        cache = folder_variable(arena, "HF_HUB_CACHE", cache);
    }
    if (!cache)
        return ak_fail(diags, ANEKIT_ERROR_IO, "no-cache", NULL,
                       "there is no folder for downloads; set HOME or HF_HOME");
    size_t owner = strcspn(repo->name, "/");
    const char *entry = repo->name[owner] ? ak_arena_format(arena, "models--%.*s--%s", (int)owner,
                                                            repo->name, repo->name + owner + 1)
                                          : ak_arena_format(arena, "models--%s", repo->name);
    repo->folder = ak_path_join(arena, cache, entry);
    repo->locks = ak_path_join(arena, ak_path_join(arena, cache, ".locks"), entry);
    repo->is_offline = repo->options.offline || is_switched_on("HF_HUB_OFFLINE") ||
                       is_switched_on("TRANSFORMERS_OFFLINE");
    repo->http = (ak_http){
        .arena = arena,
        .endpoint = ak_path_trim(arena, variable("HF_ENDPOINT", "https://huggingface.co")),
        .token = find_token(arena),
        .head_seconds = seconds("HF_HUB_ETAG_TIMEOUT", 10),
        .stall_seconds = seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
    };
    return repo->folder && repo->locks && repo->http.endpoint ? ANEKIT_OK : ak_fail_memory(diags);
}
