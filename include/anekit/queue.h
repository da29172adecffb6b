/* Running requests without waiting, on any device.
 *
 * A request is in flight from its submission until it completes. Meanwhile it cannot be bound, run
 * or submitted again, and its buffers must be left alone; it may be destroyed, and then goes when
 * it completes. Requests in flight complete in any order, so one must not read what another writes.
 */
#ifndef ANEKIT_QUEUE_H
#define ANEKIT_QUEUE_H

#include <anekit/device.h>

/* How many requests of one program can be in flight, as on the Neural Engine. */
#define ANEKIT_QUEUE_DEPTH 127

#define ANEKIT_WAIT_FOREVER UINT64_MAX

typedef struct anekit_submit_options {
    size_t size;
    /* Called once when the request completes, on the device's own thread, which runs one callback
     * at a time. It may read the outputs, submit (this request too) and destroy, but not wait.
     * `diags` lasts for the call. */
    void (*done)(void *context, anekit_status status, const anekit_diags *diags);
    void *context;
    uint64_t timeout_ms; /* how long to wait for room in the queue; 0: for ever */
} anekit_submit_options;

/* Starts a run. While the program has ANEKIT_QUEUE_DEPTH requests in flight it waits for room; from
 * a callback it returns at once, and the request starts when there is room. If it fails, nothing
 * was started and `done` is not called. */
ANEKIT_API anekit_status anekit_request_submit(anekit_request *request,
                                               const anekit_submit_options *options,
                                               anekit_diags *diags);

/* Waits until the request has completed and its callback has returned, and gives the run's status.
 * A timeout of 0 only asks. After ANEKIT_ERROR_TIMEOUT with the code "still-running", the request
 * is still in flight, and can be waited for again. */
ANEKIT_API anekit_status anekit_request_wait(anekit_request *request, uint64_t timeout_ms,
                                             anekit_diags *diags);

/* Runs the requests in order and waits, stopping at the first failure. A buffer that one writes and
 * a later one reads stays on the device. */
ANEKIT_API anekit_status anekit_request_run_all(anekit_request *const *requests, size_t count,
                                                anekit_diags *diags);

#endif
