#include "backend/ane/model.h"

#include "backend/ane/ane.h"
#include "backend/ane/machine.h"
#include "backend/ane/objects.h"

#include <stdlib.h>

anekit_status ak_ane_model_create(const ak_func *func, ak_route route, ak_mil_header header,
                                  const ak_cache *cache, ak_ane_model **out, anekit_diags *diags)
{
    static const ak_ane_route *const routes[] = {&ak_ane_client_route, &ak_ane_memory_route,
                                                 &ak_ane_e5rt_route};
    *out = NULL;
    AK_TRY(ak_ane_require_route(route, diags));
    ak_ane_model *model = malloc(sizeof *model);
    if (!model)
        return ak_fail_memory(diags);
    *model = (ak_ane_model){route, routes[route], *cache, .references = 1};
    ak_ane_source *source = &model->source;
    anekit_status status =
        ak_ane_source_make(source, func, header, ak_ane_this_machine()->identity, diags);
    if (status == ANEKIT_OK &&
        !(model->slots = AK_NEW(&source->arena, ak_ane_slot, source->port_count)))
        status = ak_fail_memory(diags);
    if (status == ANEKIT_OK)
        *out = model;
    else
        ak_ane_model_destroy(model, NULL);
    return status;
}

void ak_ane_purge_entry(void *context, const char *path, const char *key)
{
    (void)context;
    if (ak_apple_require(AK_PART_BASE, NULL) != ANEKIT_OK)
        return;
    void *pool = ak_pool_push();
    ak_ane_client_purge(path, key);
    ak_ane_memory_purge(path);
    ak_pool_pop(pool);
}

anekit_status ak_ane_model_acquire(ak_ane_model *model, ak_cache_entry *out, anekit_diags *diags)
{
    ak_ane_source *source = &model->source;
    if (!model->cache.folder[0])
        return ak_fail(diags, ANEKIT_ERROR_IO, "cache-failed", NULL,
                       "there is no folder for the cache; set ANEKIT_CACHE_DIR");
    model->cache.on_remove = ak_ane_purge_entry;
    return ak_cache_acquire(&model->cache, &source->key, source->label, ak_ane_source_draft, source,
                            out, diags);
}

void ak_ane_model_forget(ak_ane_model *model)
{
    ak_ns_release(model->no_options);
    model->no_options = NULL;
    model->handle = NULL;
    model->client = NULL;
    model->entry.path[0] = model->record.path[0] = '\0';
    model->is_loaded = false;
}
