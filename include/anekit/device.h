/* Devices, compiled programs, buffers and requests.
 *
 * Lifetime: each handle keeps alive what it needs, so handles may be destroyed in any order.
 *
 * Threads: a device or a program may be used by any number of threads at once. A request is for one
 * thread at a time, so give each thread its own. Any number of runs may read a buffer at once;
 * while a run or a copy writes it, nothing else may use it. */
#ifndef ANEKIT_DEVICE_H
#define ANEKIT_DEVICE_H

#include <anekit/module.h>

typedef struct anekit_device anekit_device;
typedef struct anekit_program anekit_program;
typedef struct anekit_buffer anekit_buffer;
typedef struct anekit_request anekit_request;

typedef struct anekit_device_options {
    size_t size;
    size_t threads; /* CPU threads to compute with; 0: one per core */
    /* Where `ane` keeps compiled programs (anekit/cache.h), and how much of them; 0: 4 GiB. */
    const char *cache_folder;
    uint64_t cache_bytes;
} anekit_device_options;

/* `name` is "auto" (or NULL), "cpu", "ref", "sim:CHIP" or "ane", in any letter case. */
ANEKIT_API anekit_status anekit_device_open(const char *name, const anekit_device_options *options,
                                            anekit_device **out, anekit_diags *diags);
ANEKIT_API void anekit_device_destroy(anekit_device *device);

/* The device that computes, so never "auto". */
ANEKIT_API const char *anekit_device_name(const anekit_device *device);
/* For people, such as "avx2, 8 threads". */
ANEKIT_API const char *anekit_device_detail(const anekit_device *device);

/* Fixes the dimensions of a flexible input. The dtype is ignored. */
typedef struct anekit_shape {
    const char *name;
    anekit_type type;
} anekit_shape;

typedef struct anekit_sample_input {
    const char *name;
    anekit_array array; /* converted as by anekit_array_copy */
} anekit_sample_input;

/* The inputs of one run. States that are left out start as zeros. */
typedef struct anekit_sample {
    const anekit_sample_input *inputs;
    size_t input_count;
} anekit_sample;

typedef struct anekit_compile_options {
    size_t size;
    const char *function;       /* NULL: the module's default */
    const anekit_shape *shapes; /* a flexible input that is not here gets its default shape */
    size_t shape_count;

    /* For `sim` and `ane`; other devices ignore them. */
    const char *route;    /* "client", "memory" or "e5rt"; NULL: the first that works */
    const char *fallback; /* "cpu" runs there what the chip cannot; NULL makes that an error */
    uint32_t as_written;  /* not 0: do not rewrite the program for the chip */
    uint32_t no_check;    /* not 0: do not refuse what the chip's rules forbid */

    /* Called about once a second, on the caller's thread, while Apple's compiler works. Returning
     * false cancels the compile. */
    bool (*progress)(void *context, const char *step, double elapsed_seconds);
    void *progress_context;
    uint64_t timeout_ms; /* how long to wait for that compiler; 0: ten minutes */

    /* Typical inputs, of the shapes being compiled. `sim` and `ane` run them in fp32 first, and
     * scale by the ranges that they show. Without them, only what an input is sure to reach is
     * scaled. */
    const anekit_sample *samples;
    size_t sample_count;

    /* On `ane`, with the route "e5rt": a folder, made if need be, in which Apple's compiler leaves
     * its bundle for anekit_e5_list. NULL: the bundle goes with the program. */
    const char *keep_bundle;
} anekit_compile_options;

/* Compiles one function for one set of shapes. */
ANEKIT_API anekit_status anekit_device_compile(anekit_device *device, const anekit_module *module,
                                               const anekit_compile_options *options,
                                               anekit_program **out, anekit_diags *diags);
ANEKIT_API void anekit_program_destroy(anekit_program *program);

/* Inputs and states in declared order, then outputs. Only an output whose size depends on the
 * input's values has unknown dimensions; its buffer has the real ones after each run. */
ANEKIT_API size_t anekit_program_port_count(const anekit_program *program);
/* Both return NULL where there is no such port. Valid as long as the program. */
ANEKIT_API const anekit_port *anekit_program_port(const anekit_program *program, size_t index);
ANEKIT_API const anekit_port *anekit_program_find_port(const anekit_program *program,
                                                       const char *name);

/* How many times one run hands work to a device. */
ANEKIT_API size_t anekit_program_dispatch_count(const anekit_program *program);
/* How it reaches the Neural Engine: "client", "memory" or "e5rt". NULL on other devices. */
ANEKIT_API const char *anekit_program_route(const anekit_program *program);

/* An op that `sim` or `ane` leaves to the CPU. It may be one of several that the statement at that
 * line was rewritten into. */
typedef struct anekit_fallback {
    const char *name; /* of its result */
    const char *op;   /* such as "lstm" */
    /* Such as "op-unsupported"; NULL for an op that only stays with one that the chip refuses. */
    const char *rule;
    const char *reason;
    uint32_t line; /* 0 where the model has no lines */
} anekit_fallback;

typedef struct anekit_placement {
    size_t engine_pieces, cpu_pieces;        /* each is one dispatch */
    double engine_flops, cpu_flops;          /* of one run; a loop's body counts once */
    const anekit_fallback *const *fallbacks; /* in program order */
    size_t fallback_count;
} anekit_placement;

/* What runs where. NULL on `cpu` and `ref`. Valid as long as the program. */
ANEKIT_API const anekit_placement *anekit_program_placement(const anekit_program *program);

/* A zeroed buffer in the layout that the device wants for this port. It may be bound to any port of
 * the same type, in any program; that costs a copy per run only where the layouts differ. */
ANEKIT_API anekit_status anekit_buffer_create(anekit_program *program, const char *port,
                                              anekit_buffer **out, anekit_diags *diags);
ANEKIT_API void anekit_buffer_destroy(anekit_buffer *buffer);
ANEKIT_API const anekit_type *anekit_buffer_type(const anekit_buffer *buffer);

/* Copies in or out, with the array's strides and anekit_array_copy's conversions. */
ANEKIT_API anekit_status anekit_buffer_write(anekit_buffer *buffer, const anekit_array *from,
                                             anekit_diags *diags);
ANEKIT_API anekit_status anekit_buffer_read(anekit_buffer *buffer, const anekit_array *to,
                                            anekit_diags *diags);

/* The same for dense row-major floats. `count` must be the buffer's number of elements. */
ANEKIT_API anekit_status anekit_buffer_write_floats(anekit_buffer *buffer, const float *from,
                                                    size_t count, anekit_diags *diags);
ANEKIT_API anekit_status anekit_buffer_read_floats(anekit_buffer *buffer, float *to, size_t count,
                                                   anekit_diags *diags);

/* Views the buffer's own memory, without a copy, until it is unmapped; unmap before a run uses it.
 * The view shows how the device stores the elements: in the same order, but perhaps with another
 * element type, another shape or padded rows. */
ANEKIT_API anekit_status anekit_buffer_map(anekit_buffer *buffer, anekit_array *view,
                                           anekit_diags *diags);
ANEKIT_API void anekit_buffer_unmap(anekit_buffer *buffer);

/* A request is a program with a buffer bound to each port. It can be run again and again. */
ANEKIT_API anekit_status anekit_request_create(anekit_program *program, anekit_request **out,
                                               anekit_diags *diags);
ANEKIT_API void anekit_request_destroy(anekit_request *request);

/* Binds a buffer of the port's type. One buffer may be bound to an input and to an output: the run
 * reads the old values and leaves the new ones. */
ANEKIT_API anekit_status anekit_request_bind(anekit_request *request, const char *port,
                                             anekit_buffer *buffer, anekit_diags *diags);

/* The buffer that is bound to a port; if there is none, a zeroed one is created and bound. It is
 * borrowed: do not destroy it. NULL on failure, which the copies above accept and refuse. */
ANEKIT_API anekit_buffer *anekit_request_buffer(anekit_request *request, const char *port,
                                                anekit_diags *diags);

/* Runs and waits. Every input must be bound; outputs and states get buffers if they have none.
 * After a failure, outputs and states hold unspecified values. */
ANEKIT_API anekit_status anekit_request_run(anekit_request *request, anekit_diags *diags);

#endif
