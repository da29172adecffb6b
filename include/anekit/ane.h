/* What is particular to the `ane` device: the machine, the routes to the engine, IOSurfaces, and
 * sharing with Metal. Compiling and running go through device.h, as on any device.
 *
 * Where there is no Neural Engine, or the library was built without Apple's private interfaces,
 * each call that returns a status fails and says why. Apple's objects pass as `void *`: bridge
 * them with __bridge under ARC. Unless a comment says otherwise, any thread may call these. */
#ifndef ANEKIT_ANE_H
#define ANEKIT_ANE_H

#include <anekit/chip.h>
#include <anekit/device.h>

/* Nothing here identifies a person or a single machine. A text that is unknown is empty. */
typedef struct anekit_ane_machine {
    const anekit_chip *chip;  /* whose limits are applied */
    bool chip_is_known;       /* false: `chip` is only the nearest one that anekit knows */
    const char *brand;        /* such as "Apple M4 Pro" */
    const char *architecture; /* such as "h16s" */
    const char *os_version;   /* such as "26.3" */
    const char *os_build;     /* such as "25D125" */
    uint32_t core_count;      /* by Apple's table; 0 where unknown */
    bool has_engine;          /* false on a hosted Mac, for one */
    bool is_virtual;
} anekit_ane_machine;

/* Succeeds on any Apple silicon Mac, with or without an engine. The result is static. */
ANEKIT_API anekit_status anekit_ane_describe(const anekit_ane_machine **out, anekit_diags *diags);

/* Whether every class, method, signature and symbol of a feature is as expected; if not,
 * ANEKIT_ERROR_NO_DEVICE, and the message names the first that is not. It runs nothing. `feature`
 * is a route ("client", "memory" or "e5rt"), "queue", "metal" or "events". */
ANEKIT_API anekit_status anekit_ane_available(const char *feature, anekit_diags *diags);

/* A port as the loaded program reported it. */
typedef struct anekit_ane_port {
    const char *name;
    anekit_port_kind kind;
    int32_t symbol; /* its index in Apple's order; -1 where the route binds by name */
    anekit_type type;
    int64_t strides_bytes[ANEKIT_MAX_RANK];
    size_t size_bytes;
} anekit_ane_port;

typedef enum anekit_ane_outcome {
    ANEKIT_ANE_STARTED = 0,
    ANEKIT_ANE_PASSED = 1,
    ANEKIT_ANE_FAILED = 2,
} anekit_ane_outcome;

/* Valid during the callback. */
typedef struct anekit_ane_step {
    /* "interfaces", "prepare", "pause", "compile", "load", "ports", "surfaces", "evaluate",
     * "values", "queue" or "unload". Some are left out where they do not apply, and a step that is
     * tried again comes again. */
    const char *name;
    anekit_ane_outcome outcome;
    double elapsed_ms;
    const anekit_ane_port *ports; /* in declared order, once "ports" has passed; else NULL */
    size_t port_count;
} anekit_ane_step;

typedef struct anekit_ane_trial {
    size_t size;
    const char *route; /* NULL: "client" */
    size_t width;      /* of the tensors; 0: 64. Rows are padded unless it is a multiple of 32. */
    size_t queued;     /* how many asynchronous evaluations follow the first, 127 at most */
    const char *cache_folder; /* NULL: the default */
    /* Called on this thread as each step starts and ends, so the last one names a crash. */
    void (*on_step)(void *context, const anekit_ane_step *step);
    void *context;
} anekit_ane_trial;

/* Compiles a small known program on one route, even if it is cached, runs it and compares the
 * values. It has baked weights, and two inputs and two outputs of unequal sizes that are not
 * declared in alphabetical order. Compiling and loading have no deadline here. */
ANEKIT_API anekit_status anekit_ane_try_route(const anekit_ane_trial *trial, anekit_diags *diags);

/* Of this process, over all its devices. */
typedef struct anekit_ane_counters {
    size_t size;
    uint64_t compiles; /* calls of Apple's compiler, failed ones included */
    uint64_t failed_compiles;
    uint64_t loads; /* that succeeded, reloads included */
    uint64_t failed_loads;
    uint64_t evictions;
    uint64_t loaded; /* programs on the engine now */
    uint64_t load_limit;
} anekit_ane_counters;

/* Fills as much as counters->size has room for. */
ANEKIT_API void anekit_ane_count(anekit_ane_counters *counters);

/* IOSurfaces. These fail with ANEKIT_ERROR_UNSUPPORTED for a buffer or port that is in ordinary
 * memory: one of another device, or one that only the CPU touches. anekit_buffer_map shows the
 * element type and the strides, which hold whatever geometry the surface has. */

/* The buffer's IOSurfaceRef. It is borrowed. */
ANEKIT_API anekit_status anekit_ane_buffer_surface(anekit_buffer *buffer, void **surface,
                                                   anekit_diags *diags);
/* A buffer for a port, over the caller's IOSurfaceRef, which it retains and does not clear. The
 * surface must be large enough for the port's layout, and unlocked while a run uses it. */
ANEKIT_API anekit_status anekit_ane_buffer_import(anekit_program *program, const char *port,
                                                  void *surface, anekit_buffer **out,
                                                  anekit_diags *diags);

/* Metal. `metal_device` is an id<MTLDevice>, or NULL for the system's default. */

/* An id<MTLBuffer> over the buffer's own pages. It is borrowed, and the GPU must have finished with
 * it before the buffer is destroyed. For one thread at a time. */
ANEKIT_API anekit_status anekit_ane_buffer_metal(anekit_buffer *buffer, void *metal_device,
                                                 void **metal_buffer, anekit_diags *diags);

/* A counter that the CPU, the GPU and the engine can each raise and wait for. */
typedef struct anekit_ane_event anekit_ane_event;

ANEKIT_API anekit_status anekit_ane_event_create(void *metal_device, anekit_ane_event **out,
                                                 anekit_diags *diags);
ANEKIT_API void anekit_ane_event_destroy(anekit_ane_event *event);
/* Its id<MTLSharedEvent>, borrowed, for a command buffer to signal or wait for. */
ANEKIT_API void *anekit_ane_event_metal(const anekit_ane_event *event);
/* Raises it to `value`, from the CPU. */
ANEKIT_API void anekit_ane_event_signal(anekit_ane_event *event, uint64_t value);
/* ANEKIT_ERROR_TIMEOUT unless it reaches `value` in time. */
ANEKIT_API anekit_status anekit_ane_event_wait(anekit_ane_event *event, uint64_t value,
                                               uint64_t timeout_ms, anekit_diags *diags);

/* Each holds for one use, and a NULL event takes it back. With the first, the next run, copy or
 * map of the buffer begins once the event has reached `value`. With the second, the next one that
 * writes the buffer then raises the event to `value`, even if it fails.
 *
 * For a submitted request on the client route, the engine itself waits and signals. Everywhere
 * else the calling thread waits, for 10 seconds at most, so commit the GPU's work first. Nothing
 * else may use the buffer during these calls, and only one run may be the next. */
ANEKIT_API anekit_status anekit_ane_buffer_wait_for(anekit_buffer *buffer, anekit_ane_event *event,
                                                    uint64_t value, anekit_diags *diags);
ANEKIT_API anekit_status anekit_ane_buffer_then_signal(anekit_buffer *buffer,
                                                       anekit_ane_event *event, uint64_t value,
                                                       anekit_diags *diags);

#endif
