/* Asynchronous evaluation. Apple's handler may run on any thread, before the call returns, after a
 * call that failed, or twice. So its block holds a ticket instead of a pointer, and a ticket that
 * is no longer in flight is ignored. */
#include "backend/ane/binding.h"
#include "backend/ane/objects.h"

#include <pthread.h>

enum {
    BUCKET_COUNT = 512,
    MAX_EVENTS = 64, /* of each kind in a request */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ak_ane_binding *in_flight[BUCKET_COUNT];
static uintptr_t last_ticket;

/* Called locked. It points to NULL where the ticket is not in flight. */
static ak_ane_binding **find_flight(uintptr_t ticket)
{
    ak_ane_binding **link = &in_flight[ticket % BUCKET_COUNT];
    while (*link && (*link)->flight.ticket != ticket)
        link = &(*link)->flight.next;
    return link;
}

/* The binding may be gone when this returns. */
static void finish(ak_ane_binding *binding, anekit_status status, bool is_entered)
{
    ak_ane_flight *flight = &binding->flight;
    if (status != ANEKIT_OK)
        ak_ane_explain(binding, flight->diags);
    /* Even those that the engine was given: it raises none after a failure, reports differ on
     * whether it does otherwise, and the GPU would wait for ever. */
    ak_ane_signal_fences(binding);
    if (is_entered)
        ak_ane_model_leave(binding->model, status != ANEKIT_OK);
    flight->done(flight->context, status, status == ANEKIT_OK ? NULL : flight->diags);
}

static void on_completion(ak_block_literal *block, bool ok, NSError *error)
{
    void *pool = ok ? NULL : ak_pool_push();
    pthread_mutex_lock(&lock);
    ak_ane_binding **link = find_flight(block->context), *binding = *link;
    bool is_first = binding && !binding->flight.has_reported;
    bool finishes = is_first && !binding->flight.is_sending;
    if (is_first) {
        binding->flight.has_reported = true;
        binding->flight.status = ok ? ANEKIT_OK : ANEKIT_ERROR_RUN;
    }
    if (is_first && !ok)
        ak_ns_report(binding->flight.diags, "ane-evaluate-failed", "a submitted evaluation", error);
    if (finishes)
        *link = binding->flight.next;
    pthread_mutex_unlock(&lock);
    if (pool)
        ak_pool_pop(pool);
    if (finishes)
        finish(binding, binding->flight.status, true);
}

static anekit_status set_handler(_ANERequest *request, uintptr_t ticket, anekit_diags *diags)
{
    static const struct ak_block_descriptor descriptor = {0, sizeof(ak_block_literal),
                                                          "v20@?0B8@12"};
    ak_block_literal block = {ak_apple._NSConcreteStackBlock,
                              AK_BLOCK_HAS_SIGNATURE,
                              0,
                              (ak_function *)on_completion,
                              &descriptor,
                              ticket};
    ak_block_literal *copy = ak_apple._Block_copy(&block);
    if (!copy)
        return ak_fail_memory(diags);
    AK_SEND(set_handler, request, copy);
    ak_apple._Block_release(copy);
    return ANEKIT_OK;
}

/* False where the engine cannot take the fence. It shares an event by its Mach port, which one that
 * Metal's validation layer has wrapped lacks. */
static bool add_event(const ak_fence *fence, bool signals, id *events, size_t *count)
{
    if (!fence->event)
        return true;
    if (*count == MAX_EVENTS || ak_apple_require(AK_PART_EVENTS, NULL) != ANEKIT_OK ||
        !AK_ANSWERS(event_port, fence->event))
        return false;
    if (signals)
        events[*count] =
            AK_SEND(signal_event, AK_CLASS(signal_event), fence->value, 0, 0, fence->event);
    else
        events[*count] = AK_SEND(wait_event, AK_CLASS(wait_event), fence->value, fence->event, 0);
    return events[(*count)++] != NULL;
}

/* The fences for the engine, not retained; NULL where there are none, or the CPU must keep them. */
static _ANESharedEvents *hand_over_fences(ak_ane_binding *binding)
{
    const ak_ane_source *source = &binding->model->source;
    id waits[MAX_EVENTS], signals[MAX_EVENTS];
    size_t wait_count = 0, signal_count = 0;
    /* Events stalled on the memory route for those who tried. */
    if (binding->model->route_id != AK_ROUTE_CLIENT)
        return NULL;
    for (size_t i = 0; i < source->port_count; i++) {
        const ak_surface *surface = binding->surfaces[i];
        if (!add_event(&surface->wait, false, waits, &wait_count) ||
            (source->ports[i].kind != ANEKIT_PORT_INPUT &&
             !add_event(&surface->signal, true, signals, &signal_count)))
            return NULL;
    }
    if (wait_count + signal_count == 0)
        return NULL;
    id lists[] = {ak_ns_array(signals, signal_count), ak_ns_array(waits, wait_count)};
    _ANESharedEvents *events = NULL;
    if (lists[0] && lists[1])
        events = AK_SEND(shared_events, AK_CLASS(shared_events), lists[0], lists[1]);
    ak_ns_release_all(lists, AK_COUNT(lists));
    for (size_t i = 0; events && i < source->port_count; i++) {
        if (binding->surfaces[i]->wait.event)
            ak_fence_set(&binding->surfaces[i]->wait, NULL, 0);
    }
    return events;
}

/* Each submission gets a request of its own, as in the one project that has run this way. */
static anekit_status send(ak_ane_binding *binding, anekit_diags *diags)
{
    ak_ane_flight *flight = &binding->flight;
    _ANESharedEvents *events = hand_over_fences(binding);
    if (!events)
        AK_TRY(ak_ane_await_fences(binding, diags));
    _ANERequest *request;
    AK_TRY(ak_ane_make_request(binding, events, &request, diags));
    ak_objc_release(flight->request);
    flight->request = ak_objc_retain(request);
    AK_TRY(set_handler(request, flight->ticket, diags));
    return binding->model->route->send(binding->model, request, diags);
}

/* The handler writes to the flight's list meanwhile, so the call has another. */
static void launch(ak_ane_binding *binding)
{
    ak_ane_flight *flight = &binding->flight;
    pthread_mutex_lock(&lock);
    flight->ticket = ++last_ticket;
    flight->is_sending = true;
    flight->has_reported = false;
    flight->next = NULL;
    *find_flight(flight->ticket) = binding;
    pthread_mutex_unlock(&lock);

    void *pool = ak_pool_push();
    anekit_status status = send(binding, flight->send_diags);
    ak_pool_pop(pool);

    pthread_mutex_lock(&lock);
    flight->is_sending = false;
    bool finishes = status != ANEKIT_OK || flight->has_reported;
    if (finishes)
        *find_flight(flight->ticket) = flight->next;
    pthread_mutex_unlock(&lock);
    if (!finishes)
        return;
    ak_diags_move(flight->diags, flight->send_diags);
    finish(binding, status != ANEKIT_OK ? status : flight->status, true);
}

bool ak_ane_can_submit(void *given)
{
    const ak_ane_binding *binding = given;
    return binding->model->route->send && AK_HAS(set_handler);
}

void ak_ane_submit(void *given, ak_done_fn *done, void *context)
{
    ak_ane_binding *binding = given;
    ak_ane_flight *flight = &binding->flight;
    flight->done = done;
    flight->context = context;
    if (!flight->diags)
        flight->diags = anekit_diags_create();
    if (!flight->send_diags)
        flight->send_diags = anekit_diags_create();
    if (!ak_ane_can_submit(binding) || ak_apple_is_inherited()) {
        anekit_status status = ak_ane_evaluate(binding, flight->diags);
        done(context, status, flight->diags);
        return;
    }
    anekit_status status = ak_ane_model_enter(binding->model, NULL, flight->diags);
    if (status == ANEKIT_OK)
        launch(binding);
    else
        finish(binding, status, false);
}
