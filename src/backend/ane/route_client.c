/* The default route: _ANEClient compiles a folder of the cache. The daemon keeps the result under
 * the folder and the key, neither of which is ever used for other bytes. */
#include "backend/ane/model.h"
#include "backend/ane/objects.h"

/* Not retained. */
static _ANEModel *model_at(const char *folder, const char *key)
{
    NSURL *url = ak_apple.CFURLCreateFromFileSystemRepresentation(NULL, (const uint8_t *)folder,
                                                                  (long)strlen(folder), true);
    NSString *string = ak_ns_string(key);
    _ANEModel *handle = url && string ? AK_SEND(model_at, AK_CLASS(model_at), url, string) : NULL;
    ak_ns_release(url);
    ak_ns_release(string);
    return handle;
}

void ak_ane_client_purge(const char *path, const char *key)
{
    if (ak_apple_require(AK_PART_CLIENT, NULL) != ANEKIT_OK)
        return;
    _ANEClient *client = AK_GET(client, AK_CLASS(client));
    _ANEModel *handle = client ? model_at(path, key) : NULL;
    if (handle)
        AK_SEND(client_purge, client, handle);
}

static anekit_status prepare(ak_ane_model *model, anekit_diags *diags)
{
    model->client = ak_objc_retain(AK_GET(client, AK_CLASS(client)));
    if (!model->client)
        return ak_fail_nil(diags, client);
    AK_TRY(ak_ane_model_acquire(model, &model->entry, diags));
    model->handle = ak_objc_retain(model_at(model->entry.path, model->source.key.hex));
    return model->handle ? ANEKIT_OK : ak_fail_nil(diags, model_at);
}

static bool is_compiled(ak_ane_model *model)
{
    return AK_SEND(client_has, model->client, model->handle);
}

static void purge(ak_ane_model *model)
{
    AK_SEND(client_purge, model->client, model->handle);
}

static anekit_status compile(ak_ane_model *model, anekit_diags *diags)
{
    /* Without these the daemon looks for an Espresso network. */
    static const char *const keys[] = {"kANEFModelType", "kANEFNetPlistFilenameKey"};
    id values[] = {ak_ns_string("kANEFModelMIL"), ak_ns_string(AK_ANE_TEXT_FILE)};
    NSDictionary *options = ak_ns_dictionary(keys, values, AK_COUNT(keys));
    ak_ns_release_all(values, AK_COUNT(values));
    if (!options)
        return ak_fail_memory(diags);
    NSError *error = NULL;
    anekit_status status = ANEKIT_OK;
    if (!AK_SEND(client_compile, model->client, model->handle, options, AK_QOS_DEFAULT, &error))
        status = ak_fail_send(diags, ANEKIT_ERROR_UNSUPPORTED, "ane-compile-failed", client_compile,
                              error);
    ak_ns_release(options);
    return status;
}

static anekit_status load(ak_ane_model *model, bool *is_transient, anekit_diags *diags)
{
    NSError *error = NULL;
    model->is_loaded = AK_SEND(client_load, model->client, model->handle, model->no_options,
                               AK_QOS_DEFAULT, &error);
    if (model->is_loaded)
        return ANEKIT_OK;
    *is_transient = ak_ns_is_transient(error);
    return ak_fail_send(diags, ANEKIT_ERROR_RUN, "ane-load-failed", client_load, error);
}

static anekit_status read_ports(ak_ane_model *model, ak_ane_slot *slots, anekit_diags *diags)
{
    return ak_ane_read_attributes(AK_GET(model_attributes, model->handle), model->source.ports,
                                  model->source.port_count, slots, &model->procedure, diags);
}

static anekit_status close_model(ak_ane_model *model, anekit_diags *diags)
{
    NSError *error = NULL;
    anekit_status status = ANEKIT_OK;
    if (model->is_loaded && !AK_SEND(client_unload, model->client, model->handle, model->no_options,
                                     AK_QOS_DEFAULT, &error))
        status = ak_fail_send(diags, ANEKIT_ERROR_RUN, "ane-unload-failed", client_unload, error);
    ak_objc_release(model->handle);
    ak_objc_release(model->client);
    ak_cache_release(&model->entry);
    ak_ane_model_forget(model);
    return status;
}

static anekit_status send(ak_ane_model *model, _ANERequest *request, anekit_diags *diags)
{
    NSError *error = NULL;
    if (AK_SEND(client_evaluate, model->client, model->handle, model->no_options, request,
                AK_QOS_DEFAULT, &error))
        return ANEKIT_OK;
    return ak_fail_send(diags, ANEKIT_ERROR_RUN, "ane-evaluate-failed", client_evaluate, error);
}

const ak_ane_route ak_ane_client_route = {prepare, is_compiled, purge,       compile,
                                          load,    read_ports,  close_model, send};
