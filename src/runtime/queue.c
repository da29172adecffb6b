/* Requests in flight. Each device has one thread, which evaluates for backends that cannot submit,
 * and completes every request. Callbacks therefore never run inside `submit` or on Apple's threads.
 */
#include "base/clock.h"
#include "base/thread.h"
#include "runtime/runtime.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct ak_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_changed;
    ak_request_list work;
    pthread_t thread;
    atomic_uint started_in; /* the process generation that has the thread, or 0 */
    bool is_stopping, frees_itself;
} ak_queue;

/* A callback must not wait on any device, since two devices could then wait for each other. */
static _Thread_local bool is_queue_thread;

static void list_push(ak_request_list *list, anekit_request *request)
{
    request->next = NULL;
    *(list->first ? &list->last->next : &list->first) = request;
    list->last = request;
}

static anekit_request *list_pop(ak_request_list *list)
{
    anekit_request *request = list->first;
    if (request)
        list->first = request->next;
    return request;
}

static ak_queue *queue_of(const anekit_request *request)
{
    return request->program->device->queue;
}

/* A child of fork() has the queue but not its thread, and the lock may be held for ever. */
static bool is_inherited(const ak_queue *queue)
{
    unsigned started_in = atomic_load(&queue->started_in);
    return started_in && started_in != ak_process_generation();
}

static anekit_status require_own_queue(const anekit_request *request, anekit_diags *diags)
{
    if (!request)
        return ak_fail_argument(diags, "the request is NULL");
    if (is_inherited(queue_of(request)))
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "forked", NULL,
                       "the device's queue did not survive fork(); open the device again");
    return ANEKIT_OK;
}

static void post(anekit_request *request)
{
    ak_queue *queue = queue_of(request);
    pthread_mutex_lock(&queue->lock);
    list_push(&queue->work, request);
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
}

static void on_backend_done(void *context, anekit_status status, anekit_diags *diags)
{
    anekit_request *request = context;
    request->pending_status = status;
    ak_diags_move(request->pending_diags, diags);
    post(request);
}

static void start(anekit_request *request)
{
    const ak_backend *backend = request->program->device->backend;
    bool is_native = backend->submit && request->prepared &&
                     (!backend->can_submit || backend->can_submit(request->prepared));
    request->needs_evaluating = !is_native;
    if (is_native)
        backend->submit(request->prepared, on_backend_done, request);
    else
        post(request);
}

static void complete(ak_queue *queue, anekit_request *request)
{
    anekit_diags *diags = request->pending_diags;
    anekit_status status =
        request->needs_evaluating ? ak_request_evaluate(request, diags) : request->pending_status;
    status = ak_request_end(request, status, diags);

    pthread_mutex_lock(&queue->lock);
    anekit_submit_options options = request->options;
    request->status = status;
    anekit_diags_clear(request->diags);
    request->pending_diags = request->diags;
    request->diags = diags;
    request->is_in_callback = true;
    atomic_store(&request->is_in_flight, false);
    /* A deferred request takes over this one's place in the queue. */
    anekit_request *heir = list_pop(&request->program->deferred);
    /* Not only after the callback, which may need a lock that a waiting submitter holds. */
    if (!heir && request->program->in_flight-- == ANEKIT_QUEUE_DEPTH)
        pthread_cond_broadcast(&queue->has_changed);
    pthread_mutex_unlock(&queue->lock);

    if (heir)
        start(heir);
    if (options.done)
        options.done(options.context, status, diags);

    pthread_mutex_lock(&queue->lock);
    request->is_in_callback = false;
    bool is_last_use = request->is_abandoned && !atomic_load(&request->is_in_flight);
    pthread_cond_broadcast(&queue->has_changed);
    pthread_mutex_unlock(&queue->lock);
    if (is_last_use)
        ak_request_free(request);
}

static void queue_free(ak_queue *queue)
{
    pthread_cond_destroy(&queue->has_work);
    pthread_cond_destroy(&queue->has_changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static void *serve(void *context)
{
    ak_queue *queue = context;
    is_queue_thread = true;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_stopping) {
        anekit_request *request = list_pop(&queue->work);
        if (!request) {
            pthread_cond_wait(&queue->has_work, &queue->lock);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        complete(queue, request);
        pthread_mutex_lock(&queue->lock);
    }
    bool frees_itself = queue->frees_itself;
    pthread_mutex_unlock(&queue->lock);
    if (frees_itself)
        queue_free(queue);
    return NULL;
}

ak_queue *ak_queue_create(void)
{
    ak_queue *queue = malloc(sizeof *queue);
    if (queue)
        *queue = (ak_queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                            PTHREAD_COND_INITIALIZER};
    return queue;
}

void ak_queue_destroy(ak_queue *queue)
{
    if (!queue || is_inherited(queue))
        return;
    pthread_mutex_lock(&queue->lock);
    /* The device's last reference may be an abandoned request's, dropped on this very thread. */
    bool is_own_thread = queue->started_in && pthread_equal(queue->thread, pthread_self());
    queue->is_stopping = true;
    queue->frees_itself = is_own_thread;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    if (is_own_thread) {
        pthread_detach(queue->thread);
        return;
    }
    if (queue->started_in)
        pthread_join(queue->thread, NULL);
    queue_free(queue);
}

static double deadline_after(uint64_t timeout_ms)
{
    return timeout_ms == ANEKIT_WAIT_FOREVER ? INFINITY : ak_now_ms() + (double)timeout_ms;
}

/* Called with the lock. It leaves the program full only for a callback, which must not wait. */
static anekit_status wait_for_room(ak_queue *queue, const anekit_program *program,
                                   uint64_t timeout_ms, anekit_diags *diags)
{
    if (!queue->started_in && !ak_thread_start(&queue->thread, serve, queue))
        return ak_fail(diags, ANEKIT_ERROR_MEMORY, "out-of-memory", NULL,
                       "the system refused a thread for the queue");
    queue->started_in = ak_process_generation();
    if (program->in_flight < ANEKIT_QUEUE_DEPTH || is_queue_thread)
        return ANEKIT_OK;
    double deadline_ms = deadline_after(timeout_ms ? timeout_ms : ANEKIT_WAIT_FOREVER);
    while (program->in_flight == ANEKIT_QUEUE_DEPTH)
        if (!ak_wait_until(&queue->has_changed, &queue->lock, deadline_ms))
            return ak_fail(diags, ANEKIT_ERROR_TIMEOUT, "queue-full", NULL,
                           "the program still has %d requests in flight after %" PRIu64 " ms",
                           ANEKIT_QUEUE_DEPTH, timeout_ms);
    return ANEKIT_OK;
}

anekit_status anekit_request_submit(anekit_request *request, const anekit_submit_options *given,
                                    anekit_diags *diags)
{
    anekit_submit_options options;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    AK_TRY(require_own_queue(request, diags));
    AK_TRY(ak_request_begin(request, diags));
    if (!request->diags)
        request->diags = anekit_diags_create();
    if (!request->pending_diags)
        request->pending_diags = anekit_diags_create();
    if (!request->diags || !request->pending_diags)
        return ak_fail_memory(diags);

    ak_queue *queue = queue_of(request);
    anekit_program *program = request->program;
    pthread_mutex_lock(&queue->lock);
    anekit_status status = wait_for_room(queue, program, options.timeout_ms, diags);
    bool starts = status == ANEKIT_OK && program->in_flight < ANEKIT_QUEUE_DEPTH;
    if (status == ANEKIT_OK) {
        request->options = options;
        request->was_submitted = true;
        atomic_store(&request->is_in_flight, true);
        program->in_flight += starts;
        if (!starts)
            list_push(&program->deferred, request);
    }
    pthread_mutex_unlock(&queue->lock);
    if (starts)
        start(request);
    return status;
}

/* Called with the lock. */
static anekit_status await_result(anekit_request *request, uint64_t timeout_ms, anekit_diags *diags)
{
    ak_queue *queue = queue_of(request);
    if (!request->was_submitted)
        return ak_fail_argument(diags, "the request was never submitted");
    if (is_queue_thread && timeout_ms > 0)
        return ak_fail_argument(diags, "a completion callback cannot wait");
    double deadline_ms = deadline_after(timeout_ms);
    while (atomic_load(&request->is_in_flight) || request->is_in_callback)
        if (!ak_wait_until(&queue->has_changed, &queue->lock, deadline_ms))
            return ak_fail(diags, ANEKIT_ERROR_TIMEOUT, "still-running", NULL,
                           "the request on %s has not completed after %" PRIu64 " ms",
                           request->program->device->info.name, timeout_ms);
    ak_diags_move(diags, request->diags);
    return request->status;
}

anekit_status anekit_request_wait(anekit_request *request, uint64_t timeout_ms, anekit_diags *diags)
{
    AK_TRY(require_own_queue(request, diags));
    ak_queue *queue = queue_of(request);
    pthread_mutex_lock(&queue->lock);
    anekit_status status = await_result(request, timeout_ms, diags);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

void anekit_request_destroy(anekit_request *request)
{
    if (!request || is_inherited(queue_of(request)))
        return;
    ak_queue *queue = queue_of(request);
    pthread_mutex_lock(&queue->lock);
    bool is_busy = atomic_load(&request->is_in_flight) || request->is_in_callback;
    request->is_abandoned = is_busy;
    pthread_mutex_unlock(&queue->lock);
    if (!is_busy)
        ak_request_free(request);
}
