/* Reading HWX files, the engine's own programs, on any machine (docs/formats.md).
 *
 * A result never changes and owns all that it points to, so any number of threads may read it. */
#ifndef ANEKIT_HWX_H
#define ANEKIT_HWX_H

#include <anekit/types.h>

typedef struct anekit_hwx_section {
    const char *segment, *name;
    uint64_t address, size_bytes;
    uint64_t file_offset; /* 0 where the file holds none of it, as for a port */
    uint32_t relocation_count;
    bool holds_weights;
} anekit_hwx_section;

typedef struct anekit_hwx_port {
    const char *name; /* an output's may end in "@output" */
    const char *procedure;
    anekit_port_kind kind;
    uint32_t element_type; /* the file's own number */
    anekit_type type;      /* N, C, H, W; ANEKIT_DTYPE_INVALID for an unknown element type */
    uint64_t strides_bytes[4];
    uint64_t size_bytes;
    uint64_t address; /* 0 where no command binds it */
} anekit_hwx_port;

typedef struct anekit_hwx_task {
    const char *procedure; /* NULL where that is not known */
    uint32_t id;
    uint32_t register_count; /* how many registers it sets */
    uint64_t file_offset, size_bytes;
    bool has_shapes;
    uint32_t input[3], output[3]; /* C, H, W */
} anekit_hwx_task;

/* A named part of the weights. It reaches to the next one, or to the end of its section. */
typedef struct anekit_hwx_tile {
    const char *name;
    uint64_t address, size_bytes;
} anekit_hwx_tile;

typedef struct anekit_hwx {
    uint64_t size_bytes;
    uint32_t cpu_type, cpu_subtype, file_type, flags, command_count;
    const char *generation; /* such as "H13", from the subtype; NULL for an unknown one */
    const char *chips;      /* reported for that generation, such as "A14, M1"; or NULL */
    const char *target;     /* the compiler's -t, else the generation in lower case, else NULL */
    /* Only H13 files have been seen. Any other is read as others report the format. */
    bool is_verified;

    const char *compiler; /* its name and version, or NULL */
    const char *const *options;
    size_t option_count;

    const anekit_hwx_section *sections; /* by address */
    size_t section_count;
    const anekit_hwx_port *ports;
    size_t port_count;
    const anekit_hwx_task *tasks; /* none, with a warning, for a generation before H13 */
    size_t task_count;
    uint64_t weight_bytes;
    const anekit_hwx_tile *tiles; /* by address */
    size_t tile_count;
} anekit_hwx;

/* Whether the path is a file that starts as an HWX file does, or that is named like one. */
ANEKIT_API bool anekit_hwx_recognize(const char *path);

ANEKIT_API anekit_status anekit_hwx_load(const char *path, anekit_hwx **out, anekit_diags *diags);
ANEKIT_API void anekit_hwx_destroy(anekit_hwx *hwx);

#endif
