/* Reading E5 files, the manifests that Apple's Espresso runtime compiles, and finding them in
 * bundles and caches (docs/formats.md).
 *
 * UNVERIFIED: the schema is as others report it, and no real file has been read with it.
 *
 * A result never changes and owns all that it points to, so any number of threads may read it. */
#ifndef ANEKIT_E5_H
#define ANEKIT_E5_H

#include <anekit/description.h>

typedef struct anekit_e5_section {
    const char *name;
    uint32_t type, permissions;
    uint64_t size_bytes;
    bool is_stored;
} anekit_e5_section;

typedef struct anekit_e5_port {
    const char *name;
    anekit_port_kind kind; /* an in-out is a state */
    bool is_tensor;        /* else a surface, and what follows is zero */
    anekit_type type;      /* ANEKIT_DTYPE_INVALID for an unknown element type */
    uint64_t strides_bytes[ANEKIT_MAX_RANK];
    uint64_t size_bytes;
} anekit_e5_port;

typedef struct anekit_e5_operation {
    const char *name;
    uint32_t block, code;
    const char *kind;         /* "ane", "cpu", "cast" or "bnns"; NULL for another code */
    const char *path, *entry; /* of the program that it calls, or NULL */
    const anekit_e5_port *ports;
    size_t port_count;
} anekit_e5_operation;

typedef struct anekit_e5_function {
    const char *name;
    const anekit_e5_port *ports;
    size_t port_count;
    const anekit_e5_operation *operations;
    size_t operation_count;
} anekit_e5_function;

typedef enum anekit_flat_kind {
    ANEKIT_FLAT_SCALAR = 0, /* `value`, from `size` bytes, some of which may be padding */
    ANEKIT_FLAT_STRING = 1, /* `text` */
    ANEKIT_FLAT_TABLE = 2,  /* `children` are the fields that are present */
    ANEKIT_FLAT_VECTOR = 3, /* `children` are strings or tables */
    ANEKIT_FLAT_NESTED = 4, /* `size` bytes that hold size-prefixed FlatBuffers, the `children` */
    ANEKIT_FLAT_DATA = 5, /* `size` elements of unknown width; `text` has the first bytes in hex */
} anekit_flat_kind;

/* Part of a FlatBuffer that was read without a schema. Every kind is a guess: a number can look
 * like an offset, so a field keeps its own bytes in `value` whatever it was taken for. */
typedef struct anekit_flat_node {
    anekit_flat_kind kind;
    uint32_t index; /* its field number, or its place in a vector */
    uint64_t file_offset, size, value;
    const char *text;
    const struct anekit_flat_node *children;
    size_t child_count;
} anekit_flat_node;

typedef struct anekit_e5 {
    uint64_t size_bytes;
    /* Where and why the schema does not fit, or NULL. With it, only the dump is filled in. */
    const char *misfit;
    uint32_t version, chip;
    const anekit_e5_section *sections;
    size_t section_count;
    const anekit_e5_function *functions;
    size_t function_count;
    const anekit_metadata_entry *build_info;
    size_t build_info_count;

    const anekit_flat_node *dump; /* the root table, after a misfit or on request; else NULL */
    bool is_dump_cut;             /* it was too large or too deep to follow to the end */
} anekit_e5;

typedef struct anekit_e5_options {
    size_t size;
    uint64_t dump; /* not 0: make the dump even where the schema fits */
} anekit_e5_options;

/* Whether the path is a file that starts as an E5 file does or is named like one, or a folder that
 * is or directly holds a bundle or a cache of bundles. */
ANEKIT_API bool anekit_e5_recognize(const char *path);

/* A misfit is a warning. A file that is no FlatBuffer at all is an error. */
ANEKIT_API anekit_status anekit_e5_load(const char *path, const anekit_e5_options *options,
                                        anekit_e5 **out, anekit_diags *diags);
ANEKIT_API void anekit_e5_destroy(anekit_e5 *e5);

typedef struct anekit_e5_file {
    const char *path;
    uint64_t size_bytes;
} anekit_e5_file;

typedef struct anekit_e5_entry {
    const char *path;                   /* of the E5 file */
    const char *architecture;           /* its name without the ending, such as "H16G" */
    const char *application, *os_build; /* from its place in a cache, else NULL */
    int64_t modified;                   /* seconds since 1970 */
    const anekit_e5_file *files;        /* of the .bundle that holds it, else the file alone */
    size_t file_count;
    uint64_t size_bytes; /* of those files */
} anekit_e5_entry;

typedef struct anekit_e5_listing {
    const char *folder;
    const anekit_e5_entry *entries; /* by path */
    size_t entry_count;
} anekit_e5_listing;

/* Finds the E5 files in a bundle, a cache or a folder of applications' caches; NULL means
 * ~/Library/Caches. It follows no links and changes nothing. Unreadable folders give a warning. */
ANEKIT_API anekit_status anekit_e5_list(const char *folder, anekit_e5_listing **out,
                                        anekit_diags *diags);
ANEKIT_API void anekit_e5_listing_destroy(anekit_e5_listing *listing);

#endif
