/* What the runtime asks of a device. */
#ifndef AK_BACKEND_BACKEND_H
#define AK_BACKEND_BACKEND_H

#include "ir/ir.h"

#include <anekit/queue.h>

/* How a device stores a port. The elements keep their row-major order and their number, but the
 * dtype and shape may differ from the declared ones, and rows may be padded. */
typedef struct ak_layout {
    anekit_type type;
    int64_t strides_bytes[ANEKIT_MAX_RANK];
    size_t size_bytes;
} ak_layout;

typedef struct ak_memory {
    ak_layout layout;
    void *data;
    size_t capacity_bytes;
    void *native; /* the device's own handle, if any */
} ak_memory;

/* A kind of memory. Buffers pass without a copy between ports of one kind and layout. */
typedef struct ak_allocator {
    /* The memory is zeroed. */
    anekit_status (*alloc)(void *device, const ak_layout *layout, ak_memory *out,
                           anekit_diags *diags);
    void (*dealloc)(void *device, ak_memory *memory);
    /* Bracket the host's use of `data`. Both may be NULL. */
    anekit_status (*lock)(void *device, ak_memory *memory, bool writes, anekit_diags *diags);
    void (*unlock)(void *device, ak_memory *memory, bool writes);
    /* May be NULL. A run that was to write the memory has failed, perhaps before touching it. */
    void (*give_up_write)(ak_memory *memory);
} ak_allocator;

typedef struct ak_port_memory {
    ak_layout layout;
    const ak_allocator *allocator;
} ak_port_memory;

typedef struct ak_device_info {
    char name[32];
    char detail[128];
    /* The chip that the backend drives or simulates, else NULL. A backend that names one takes
     * programs as written, and the runtime opens it through backend/staged. */
    const struct ak_chip *chip;
} ak_device_info;

/* It takes the entries of `diags`, which may be NULL, and returns at once. */
typedef void ak_done_fn(void *context, anekit_status status, anekit_diags *diags);

/* Ports are numbered as in anekit_function_info: the inputs, then the outputs. */
typedef struct ak_backend {
    const char *name;

    /* `variant` is what follows the colon in the device's name, or NULL. */
    anekit_status (*open)(const char *variant, const anekit_device_options *options, void **device,
                          ak_device_info *info, anekit_diags *diags);
    void (*close)(void *device);

    /* The function's inputs have fixed shapes and its weights are present; nothing else has been
     * done to it. Retain its module to keep it. Threads may compile at once. */
    anekit_status (*compile)(void *device, const ak_func *func,
                             const anekit_compile_options *options, void **executable,
                             anekit_diags *diags);
    void (*unload)(void *executable);
    void (*port)(void *executable, size_t index, ak_port_memory *out);
    /* May be NULL. The port's type, with any dimensions that compiling has found to be fixed. */
    const anekit_type *(*port_type)(void *executable, size_t index);
    /* May be NULL, for one. */
    size_t (*dispatch_count)(void *executable);
    /* May be NULL. The name of the route to the hardware, or NULL where none is taken. */
    const char *(*route)(void *executable);
    /* May be NULL, where there is no engine. */
    const anekit_placement *(*placement)(void *executable);

    /* One memory per port, of its kind and layout. No output or state overlaps another port. An
     * output that is itself an input has memory of its own too. Threads may call it at once. */
    anekit_status (*run)(void *executable, ak_memory *const *ports, anekit_diags *diags);

    /* Optional, and all or none of them. The runtime then prepares each set of ports once, and
     * evaluates or submits that, so a run need allocate nothing. A binding is in flight at most
     * once, and is released before its memories and its executable are. */
    anekit_status (*prepare)(void *executable, ak_memory *const *ports, void **binding,
                             anekit_diags *diags);
    void (*release)(void *binding);
    anekit_status (*evaluate)(void *binding, anekit_diags *diags);
    /* Optional beside those; without it, a thread of the runtime's evaluates. At most
     * ANEKIT_QUEUE_DEPTH are in flight per executable. `done` is called exactly once, for a failure
     * to start too, on any thread, even before this returns. */
    void (*submit)(void *binding, ak_done_fn *done, void *context);
    /* Optional beside `submit`: false leaves this binding to the runtime's thread. */
    bool (*can_submit)(void *binding);
} ak_backend;

/* Ordinary memory, aligned to AK_MEMORY_ALIGNMENT. */
extern const ak_allocator ak_host_allocator;

/* Dense and row-major. With an unknown dimension its size is 0. */
ak_layout ak_layout_dense(const anekit_type *type);
bool ak_layout_equal(const ak_layout *a, const ak_layout *b);
anekit_array ak_memory_array(const ak_memory *memory);

/* The usual answer to `port`: dense host memory of the declared type. */
void ak_host_port(const ak_func *func, size_t index, ak_port_memory *out);
/* The function's value behind a port. */
const ak_value *ak_port_value(const ak_func *func, size_t index);
/* Gives dense host memory another shape. Its contents are then unspecified. */
anekit_status ak_host_reshape(ak_memory *memory, const anekit_type *shape, anekit_diags *diags);
/* Copies a result into dense host memory, first giving it the result's shape if that varies. */
anekit_status ak_host_store(ak_memory *memory, const ak_tensor *result, anekit_diags *diags);

#endif
