#include "backend/ane/binding.h"

#include "backend/ane/objects.h"

#include <stdlib.h>

anekit_status ak_ane_prepare(void *executable, ak_memory *const *ports, void **out,
                             anekit_diags *diags)
{
    ak_ane_model *model = executable;
    size_t count = model->source.port_count;
    ak_ane_binding *binding = *out = calloc(1, sizeof *binding + count * sizeof(ak_surface *));
    if (!binding)
        return ak_fail_memory(diags);
    binding->model = model;
    for (size_t i = 0; i < count; i++)
        binding->surfaces[i] = ports[i]->native;
    return ANEKIT_OK;
}

static void drop_objects(ak_ane_binding *binding)
{
    ak_objc_release(binding->request);
    binding->request = NULL;
    for (size_t side = 0; side < 2; side++) {
        ak_ns_release(binding->objects[side]);
        ak_ns_release(binding->indices[side]);
        binding->objects[side] = binding->indices[side] = NULL;
    }
    ak_ns_release(binding->procedure);
    binding->procedure = NULL;
    binding->load_count = 0;
}

void ak_ane_release(void *given)
{
    ak_ane_binding *binding = given;
    if (!binding || ak_apple_is_inherited())
        return;
    void *pool = ak_pool_push();
    ak_objc_release(binding->flight.request);
    drop_objects(binding);
    ak_pool_pop(pool);
    anekit_diags_destroy(binding->flight.diags);
    anekit_diags_destroy(binding->flight.send_diags);
    free(binding);
}

/* In the order of the symbols, which is the only one with a long record on hardware. */
static anekit_status wrap_side(ak_ane_binding *binding, bool is_output, anekit_diags *diags)
{
    const ak_ane_model *model = binding->model;
    id objects[AK_ANE_MAX_PORTS] = {0}, indices[AK_ANE_MAX_PORTS];
    for (size_t i = 0; i < model->source.port_count; i++) {
        int symbol = model->slots[i].symbol;
        if (symbol < 0 || is_output != (model->source.ports[i].kind == ANEKIT_PORT_OUTPUT))
            continue;
        objects[symbol] = AK_SEND(wrap_surface, AK_CLASS(wrap_surface), binding->surfaces[i]->ref);
        if (!objects[symbol])
            return ak_fail_nil(diags, wrap_surface);
    }
    size_t count = 0;
    for (int symbol = 0; symbol < AK_ANE_MAX_PORTS; symbol++) {
        if (objects[symbol]) {
            objects[count] = objects[symbol];
            indices[count++] = ak_ns_number(symbol);
        }
    }
    binding->objects[is_output] = ak_ns_array(objects, count);
    binding->indices[is_output] = ak_ns_array(indices, count);
    ak_ns_release_all(indices, count);
    return binding->objects[is_output] && binding->indices[is_output] ? ANEKIT_OK
                                                                      : ak_fail_memory(diags);
}

anekit_status ak_ane_make_request(ak_ane_binding *binding, _ANESharedEvents *events,
                                  _ANERequest **out, anekit_diags *diags)
{
    if (binding->load_count != binding->model->load_count) {
        drop_objects(binding);
        AK_TRY(wrap_side(binding, false, diags));
        AK_TRY(wrap_side(binding, true, diags));
        binding->procedure = ak_ns_number(binding->model->procedure);
        if (!binding->procedure)
            return ak_fail_memory(diags);
        binding->load_count = binding->model->load_count;
    }
    NSArray *const *objects = binding->objects, *const *indices = binding->indices;
    if (events) {
        *out = AK_SEND(request_with_events, AK_CLASS(request_with_events), objects[0], indices[0],
                       objects[1], indices[1], NULL, NULL, binding->procedure, events, NULL);
        return *out ? ANEKIT_OK : ak_fail_nil(diags, request_with_events);
    }
    *out = AK_SEND(request, AK_CLASS(request), objects[0], indices[0], objects[1], indices[1], NULL,
                   NULL, binding->procedure);
    return *out ? ANEKIT_OK : ak_fail_nil(diags, request);
}

anekit_status ak_ane_await_fences(ak_ane_binding *binding, anekit_diags *diags)
{
    for (size_t i = 0; i < binding->model->source.port_count; i++) {
        if (binding->surfaces[i]->wait.event)
            AK_TRY(ak_fence_wait(&binding->surfaces[i]->wait, diags));
    }
    return ANEKIT_OK;
}

void ak_ane_signal_fences(ak_ane_binding *binding)
{
    const ak_ane_source *source = &binding->model->source;
    for (size_t i = 0; i < source->port_count; i++) {
        if (source->ports[i].kind != ANEKIT_PORT_INPUT && binding->surfaces[i]->signal.event)
            ak_fence_signal(&binding->surfaces[i]->signal);
    }
}

void ak_ane_explain(const ak_ane_binding *binding, anekit_diags *diags)
{
    const ak_ane_model *model = binding->model;
    const anekit_diag *last = anekit_diags_at(diags, anekit_diags_count(diags) - 1);
    if (!last || !strstr(last->message, "status=0x1d"))
        return;
    size_t smallest = SIZE_MAX, largest = 0;
    for (size_t i = 0; i < model->source.port_count; i++) {
        size_t size_bytes = ak_apple.IOSurfaceGetAllocSize(binding->surfaces[i]->ref);
        smallest = AK_MIN(smallest, size_bytes);
        largest = AK_MAX(largest, size_bytes);
    }
    if (smallest == largest)
        return;
    ak_report(diags, ANEKIT_SEVERITY_NOTE, "io-uniform-size", NULL,
              "status 0x1d usually means a surface that is too small, though each has the size "
              "that the program reported; ANEKIT_ANE_SURFACE_BYTES=%zu makes them all equal",
              largest);
}

static anekit_status send_blocking(ak_ane_binding *binding, anekit_diags *diags)
{
    ak_ane_model *model = binding->model;
    if (!model->route->send)
        return model->route->execute(model, binding->surfaces, diags);
    if (!binding->request || binding->load_count != model->load_count) {
        _ANERequest *request;
        AK_TRY(ak_ane_make_request(binding, NULL, &request, diags));
        binding->request = ak_objc_retain(request);
    }
    return model->route->send(model, binding->request, diags);
}

anekit_status ak_ane_evaluate(void *given, anekit_diags *diags)
{
    ak_ane_binding *binding = given;
    AK_TRY(ak_apple_require_own_process(diags));
    anekit_status status = ak_ane_await_fences(binding, diags);
    if (status == ANEKIT_OK)
        status = ak_ane_model_enter(binding->model, NULL, diags);
    if (status == ANEKIT_OK) {
        void *pool = ak_pool_push();
        status = send_blocking(binding, diags);
        ak_pool_pop(pool);
        if (status != ANEKIT_OK)
            ak_ane_explain(binding, diags);
        ak_ane_model_leave(binding->model, status != ANEKIT_OK);
    }
    ak_ane_signal_fences(binding);
    return status;
}
