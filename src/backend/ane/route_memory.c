/* The fallback route: _ANEInMemoryModel. Despite its name it compiles files, which must be in a
 * temporary folder that is named after the descriptor's hash. */
#include "backend/ane/model.h"
#include "backend/ane/objects.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/storage.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

/* In a cache entry that this route has compiled: the descriptor's data, or empty without weights.
 */
#define DIGEST_FILE "memory-route"

/* The framework hashes the value of the first entry here as NSData, and throws on a number. The
 * form that is known to run has both entries, so `offset` stays unless it comes first. The compiler
 * reads our file, so a digest serves as the data. Not retained. */
static NSDictionary *describe_weights(const void *digest, size_t digest_bytes)
{
    id parts[] = {ak_ns_string("offset"), ak_ns_number(0), ak_ns_string("data"),
                  ak_ns_data(digest, digest_bytes)};
    NSMutableDictionary *entry = NULL;
    if (parts[0] && parts[1] && parts[2] && parts[3])
        entry = AK_GET(dictionary, AK_CLASS(dictionary));
    if (entry) {
        AK_SEND(set_object, entry, parts[1], parts[0]);
        AK_SEND(set_object, entry, parts[3], parts[2]);
        if (!ak_streq(ak_ns_describe(ak_ns_at(AK_GET(all_keys, entry), 0)), "data"))
            AK_SEND(remove_object, entry, parts[0]);
    }
    ak_ns_release_all(parts, AK_COUNT(parts));
    return entry;
}

/* The result is not retained. */
static anekit_status create_handle(const void *mil, size_t mil_bytes, const void *digest,
                                   size_t digest_bytes, _ANEInMemoryModel **out,
                                   anekit_diags *diags)
{
    static const char *const path = AK_BLOB_DEFAULT_PATH;
    size_t file_count = digest_bytes > 0;
    id entry = file_count ? describe_weights(digest, digest_bytes) : NULL;
    NSDictionary *weights = ak_ns_dictionary(&path, &entry, file_count);
    NSData *text = ak_ns_data(mil, mil_bytes);
    bool has_memory = weights && text;
    _ANEInMemoryModelDescriptor *descriptor =
        has_memory ? AK_SEND(descriptor, AK_CLASS(descriptor), text, weights, NULL) : NULL;
    *out = descriptor ? AK_SEND(memory_model, AK_CLASS(memory_model), descriptor) : NULL;
    ak_ns_release(weights);
    ak_ns_release(text);
    if (!descriptor)
        return has_memory ? ak_fail_nil(diags, descriptor) : ak_fail_memory(diags);
    return *out ? ANEKIT_OK : ak_fail_nil(diags, memory_model);
}

typedef struct entry_file {
    char path[AK_CACHE_PATH_BYTES + 256];
} entry_file;

static entry_file file_in(const char *folder, const char *name)
{
    entry_file file;
    snprintf(file.path, sizeof file.path, "%s/%s", folder, name);
    return file;
}

/* The daemon knows a program by its descriptor, so an equal one is built to name it. */
void ak_ane_memory_purge(const char *path)
{
    ak_storage *digest = NULL, *text = NULL;
    _ANEInMemoryModel *handle;
    if (ak_storage_map_file(file_in(path, DIGEST_FILE).path, &digest, NULL) == ANEKIT_OK &&
        ak_storage_map_file(file_in(path, AK_ANE_TEXT_FILE).path, &text, NULL) == ANEKIT_OK &&
        ak_apple_require(AK_PART_MEMORY, NULL) == ANEKIT_OK && AK_HAS(memory_purge) &&
        create_handle(text->data, text->size_bytes, digest->data, digest->size_bytes, &handle,
                      NULL) == ANEKIT_OK)
        AK_GET(memory_purge, handle);
    ak_storage_release(digest);
    ak_storage_release(text);
}

/* The entry stands for the daemon's copy, which would otherwise grow without bound. The route
 * itself works without a cache. */
static void keep_record(ak_ane_model *model, size_t digest_bytes)
{
    if (ak_ane_model_acquire(model, &model->record, NULL) == ANEKIT_OK)
        (void)ak_file_save(file_in(model->record.path, DIGEST_FILE).path, model->source.weights.hex,
                           digest_bytes, true, NULL);
}

/* Equal programs share their folder across processes, and an unload deletes it. So those on their
 * way to a load share a lock on the record's text, and an unload wants it alone. The wait is short,
 * since bring_up.c recovers from lost files, as it must for processes with another cache. */
enum {
    FOLDER_WAIT_MS = 5000
};
static atomic_int locks_held;

static void lock_folder(ak_ane_model *model, ak_lock_mode mode)
{
    if (!model->record.path[0])
        return;
    model->folder_lock =
        open(file_in(model->record.path, AK_ANE_TEXT_FILE).path, O_RDONLY | O_CLOEXEC);
    model->has_folder_lock = model->folder_lock >= 0;
    if (!model->has_folder_lock)
        return;
    /* A load makes room by unloading, which must not wait for that same load. */
    bool may_wait = atomic_fetch_add(&locks_held, 1) == 0 || mode == AK_LOCK_SHARED;
    double deadline_ms = ak_now_ms() + FOLDER_WAIT_MS;
    while (ak_lock_try(model->folder_lock, mode) == AK_LOCK_BUSY && may_wait &&
           ak_now_ms() < deadline_ms)
        usleep(2000);
}

static void unlock_folder(ak_ane_model *model)
{
    if (!model->has_folder_lock)
        return;
    ak_lock_release(model->folder_lock);
    model->has_folder_lock = false;
    atomic_fetch_sub(&locks_held, 1);
}

static anekit_status prepare(ak_ane_model *model, anekit_diags *diags)
{
    const ak_ane_source *source = &model->source;
    size_t digest_bytes = source->blobs.count > 0 ? strlen(source->weights.hex) : 0;
    _ANEInMemoryModel *handle;
    keep_record(model, digest_bytes);
    lock_folder(model, AK_LOCK_SHARED);
    AK_TRY(create_handle(source->text.data, source->text.length, source->weights.hex, digest_bytes,
                         &handle, diags));
    model->handle = ak_objc_retain(handle);
    const char *name = ak_ns_text(AK_GET(memory_identifier, model->handle));
    const char *parent = ak_ns_text(ak_apple.NSTemporaryDirectory());
    char *folder = model->entry.path;
    /* The folder is removed with all it holds, so it must be no other than the model's own. */
    int length = -1;
    if (name && *name && !strpbrk(name, "./") && parent && *parent)
        length = snprintf(folder, sizeof model->entry.path, "%s%s%s", parent,
                          parent[strlen(parent) - 1] == '/' ? "" : "/", name);
    if (length < 0 || (size_t)length >= sizeof model->entry.path) {
        folder[0] = '\0';
        return ak_fail(diags, ANEKIT_ERROR_RUN, "ane-call-failed", NULL,
                       "NSTemporaryDirectory and %s name no folder: '%s' and '%s'",
                       ak_message_text(ak_message_memory_identifier).text, parent ? parent : "nil",
                       name ? name : "nil");
    }
    return ak_ane_source_save(&model->source, folder, diags);
}

static bool is_compiled(ak_ane_model *model)
{
    return AK_HAS(memory_has) && AK_GET(memory_has, model->handle);
}

static void purge(ak_ane_model *model)
{
    if (AK_HAS(memory_purge))
        AK_GET(memory_purge, model->handle);
}

static anekit_status compile(ak_ane_model *model, anekit_diags *diags)
{
    NSError *error = NULL;
    if (AK_SEND(memory_compile, model->handle, AK_QOS_DEFAULT, model->no_options, &error))
        return ANEKIT_OK;
    return ak_fail_send(diags, ANEKIT_ERROR_UNSUPPORTED, "ane-compile-failed", memory_compile,
                        error);
}

static anekit_status load(ak_ane_model *model, bool *is_transient, anekit_diags *diags)
{
    NSError *error = NULL;
    model->is_loaded =
        AK_SEND(memory_load, model->handle, AK_QOS_DEFAULT, model->no_options, &error);
    if (model->is_loaded) {
        unlock_folder(model);
        return ANEKIT_OK;
    }
    *is_transient = ak_ns_is_transient(error);
    return ak_fail_send(diags, ANEKIT_ERROR_RUN, "ane-load-failed", memory_load, error);
}

static anekit_status read_ports(ak_ane_model *model, ak_ane_slot *slots, anekit_diags *diags)
{
    return ak_ane_read_attributes(AK_GET(memory_attributes, model->handle), model->source.ports,
                                  model->source.port_count, slots, &model->procedure, diags);
}

static anekit_status close_model(ak_ane_model *model, anekit_diags *diags)
{
    NSError *error = NULL;
    anekit_status status = ANEKIT_OK;
    unlock_folder(model);
    lock_folder(model, AK_LOCK_EXCLUSIVE);
    if (model->is_loaded && !AK_SEND(memory_unload, model->handle, AK_QOS_DEFAULT, &error))
        status = ak_fail_send(diags, ANEKIT_ERROR_RUN, "ane-unload-failed", memory_unload, error);
    if (model->entry.path[0])
        ak_path_remove(model->entry.path);
    unlock_folder(model);
    ak_objc_release(model->handle);
    ak_cache_release(&model->record);
    ak_ane_model_forget(model);
    return status;
}

static anekit_status send(ak_ane_model *model, _ANERequest *request, anekit_diags *diags)
{
    NSError *error = NULL;
    if (AK_SEND(memory_evaluate, model->handle, AK_QOS_DEFAULT, model->no_options, request, &error))
        return ANEKIT_OK;
    return ak_fail_send(diags, ANEKIT_ERROR_RUN, "ane-evaluate-failed", memory_evaluate, error);
}

const ak_ane_route ak_ane_memory_route = {prepare, is_compiled, purge,       compile,
                                          load,    read_ports,  close_model, send};
