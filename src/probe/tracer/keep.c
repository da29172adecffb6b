/* Keeps a copy of each MIL program with its weights, in a folder that is named by their content. */
#include "base/file.h"
#include "base/map.h"
#include "base/sha256.h"
#include "base/storage.h"
#include "probe/tracer/tracer.h"

#include <stdlib.h>

#define WEIGHT_PREFIX "\"@model_path/"
#define NAME_DIGITS 16

typedef struct part {
    const char *name;
    ak_storage *content;
} part;

typedef struct bundle {
    ak_arena arena;
    part *parts; /* the text first */
    size_t count;
    ak_map seen;
} bundle;

static char *destination;

void ak_trace_keep_in(const char *folder)
{
    destination = folder && *folder ? strdup(folder) : NULL;
}

/* A file that is not there is left out: the program may be failing for just that reason. */
static anekit_status add_part(bundle *to, const char *folder, const char *file, const char *name,
                              anekit_diags *diags)
{
    const char *path = file ? ak_path_join(&to->arena, folder, file) : NULL;
    if (!path)
        return ak_fail_memory(diags);
    if (ak_map_get_name(&to->seen, name) || !ak_path_stays_inside(file) ||
        ak_path_kind_of(path) != AK_PATH_FILE)
        return ANEKIT_OK;
    part added = {name};
    AK_TRY(ak_storage_map_file(path, &added.content, diags));
    if (ak_map_put_name(&to->seen, name, to) && AK_PUSH(&to->arena, to->parts, to->count, added))
        return ANEKIT_OK;
    ak_storage_release(added.content);
    return ak_fail_memory(diags);
}

/* By searching the text, so that a program which does not parse is kept too. */
static anekit_status add_weights(bundle *to, const char *folder, anekit_diags *diags)
{
    const ak_storage *text = to->parts[0].content;
    if (text->size_bytes == 0)
        return ANEKIT_OK;
    const char *at = text->data, *end = at + text->size_bytes;
    while ((at = memmem(at, (size_t)(end - at), WEIGHT_PREFIX, strlen(WEIGHT_PREFIX)))) {
        at += strlen(WEIGHT_PREFIX);
        const char *quote = memchr(at, '"', (size_t)(end - at));
        if (!quote)
            break;
        const char *name = ak_arena_strndup(&to->arena, at, (size_t)(quote - at));
        AK_TRY(add_part(to, folder, name, name, diags));
        at = quote;
    }
    return ANEKIT_OK;
}

static anekit_status save(bundle *from, const char **path, anekit_diags *diags)
{
    ak_sha256 hash;
    ak_sha256_begin(&hash);
    for (const part *p = from->parts; p < from->parts + from->count; p++)
        ak_sha256_add_field(&hash, p->content->data, p->content->size_bytes);
    *path = ak_arena_format(&from->arena, "%s/%.*s.mlmodelc", destination, NAME_DIGITS,
                            ak_sha256_end(&hash).hex);
    if (!*path)
        return ak_fail_memory(diags);
    if (ak_path_kind_of(*path) == AK_PATH_FOLDER)
        return ANEKIT_OK;
    ak_draft draft;
    anekit_status status = ak_draft_begin(&draft, *path, false, diags);
    for (const part *p = from->parts; status == ANEKIT_OK && p < from->parts + from->count; p++)
        status = ak_draft_put(&draft, p->name, p->content->data, p->content->size_bytes, diags);
    status = ak_draft_end(&draft, status, diags);
    /* Another thread or process may have been first. */
    return ak_path_kind_of(*path) == AK_PATH_FOLDER ? ANEKIT_OK : status;
}

void ak_trace_keep(const char *folder, const char *file, json_t *record)
{
    if (!destination || !ak_path_ends_with(file, ".mil"))
        return;
    bundle found = {0};
    const char *path = NULL;
    anekit_diags *diags = anekit_diags_create();
    anekit_status status = add_part(&found, folder, file, "model.mil", diags);
    if (status == ANEKIT_OK && found.count > 0)
        status = add_weights(&found, folder, diags);
    if (status == ANEKIT_OK && found.count > 0)
        status = save(&found, &path, diags);
    const anekit_diag *error = anekit_diags_at(diags, 0);
    if (status != ANEKIT_OK)
        json_object_set_new(record, "save_error",
                            ak_trace_text(error ? error->message : anekit_status_name(status)));
    else if (path)
        json_object_set_new(record, "saved", ak_trace_text(path));
    for (size_t i = 0; i < found.count; i++)
        ak_storage_release(found.parts[i].content);
    ak_map_free(&found.seen);
    ak_arena_free(&found.arena);
    anekit_diags_destroy(diags);
}
