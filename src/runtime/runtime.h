/* The handles of anekit/device.h. Each is counted, and holds a reference to what it needs. */
#ifndef AK_RUNTIME_RUNTIME_H
#define AK_RUNTIME_RUNTIME_H

#include "backend/backend.h"
#include "base/map.h"

typedef struct ak_request_list {
    anekit_request *first, *last;
} ak_request_list;

struct anekit_device {
    atomic_size_t references;
    const ak_backend *backend;
    void *state;
    /* The same, or where they are staged the chip's own. Allocators get this state. */
    const ak_backend *inner_backend;
    void *inner_state;
    ak_device_info info;
    struct ak_queue *queue;
    size_t threads; /* as it was opened with; 0: one per core */
};

typedef struct ak_program_port {
    anekit_port port;
    ak_port_memory memory;
    /* Of an input that the function also returns: that output, which shares its name and buffer. */
    struct ak_program_port *twin;
} ak_program_port;

struct anekit_program {
    atomic_size_t references;
    anekit_device *device;
    void *executable;
    ak_arena arena;
    ak_program_port *ports;
    size_t port_count;
    ak_map ports_by_name;
    /* Guarded by the queue's lock. */
    size_t in_flight;
    ak_request_list deferred; /* submitted by callbacks while there was no room */
};

struct anekit_buffer {
    atomic_size_t references;
    anekit_device *device;
    const ak_allocator *allocator;
    anekit_type type;  /* as the caller sees it; memory.layout says how it is stored */
    bool is_resizable; /* made for an output whose size depends on data */
    bool is_mapped;
    bool is_borrowed; /* the memory is the caller's */
    ak_memory memory;
    anekit_program *strings_owner; /* whose constants a buffer of strings points to */
};

struct anekit_request {
    anekit_program *program;
    struct ak_binding *bindings;
    struct ak_binding **by_buffer; /* room for sorting */
    ak_memory **memories;
    bool is_checked; /* no binding has changed since the last run */
    void *prepared;  /* the backend's own form of `memories`, or NULL */

    /* The queue's part. */
    atomic_bool is_in_flight;
    bool was_submitted, is_in_callback, is_abandoned, needs_evaluating;
    anekit_submit_options options;
    anekit_status status, pending_status;
    anekit_diags *diags, *pending_diags;
    anekit_request *next;
};

/* The three steps of a run. `status` is the evaluation's. */
anekit_status ak_request_begin(anekit_request *request, anekit_diags *diags);
anekit_status ak_request_evaluate(anekit_request *request, anekit_diags *diags);
anekit_status ak_request_end(anekit_request *request, anekit_status status, anekit_diags *diags);
void ak_request_free(anekit_request *request);

/* NULL when memory has run out. Its thread starts with the first submission. */
struct ak_queue *ak_queue_create(void);
void ak_queue_destroy(struct ak_queue *queue);

anekit_device *ak_device_retain(anekit_device *device);
anekit_program *ak_program_retain(anekit_program *program);
anekit_buffer *ak_buffer_retain(anekit_buffer *buffer);

/* Fails with the names that would work. */
anekit_status ak_program_find(const anekit_program *program, const char *name,
                              const ak_program_port **out, anekit_diags *diags);

anekit_status ak_buffer_create(anekit_device *device, const ak_program_port *port,
                               anekit_buffer **out, anekit_diags *diags);
/* A buffer over the caller's dense memory, which must outlive it and be aligned to its elements.
 * Only for a port in ordinary memory, as those of cpu and ref are. */
anekit_status ak_buffer_borrow(anekit_program *program, const char *name, void *data,
                               anekit_buffer **out, anekit_diags *diags);
/* Whether a port can use the buffer's memory as it is. */
bool ak_buffer_suits(const anekit_buffer *buffer, const ak_program_port *port);
/* Between any two layouts. A resizable destination takes the source's shape. */
anekit_status ak_buffer_copy(anekit_buffer *to, anekit_buffer *from, anekit_diags *diags);

#endif
