/* Modules: verified MIL programs with their weights.
 *
 * A module never changes once it is made, so any number of threads may use it at once. */
#ifndef ANEKIT_MODULE_H
#define ANEKIT_MODULE_H

#include <anekit/types.h>

typedef struct anekit_module anekit_module;

/* What loading does when a weight file is absent. A damaged one is always an error. */
typedef enum anekit_missing_weights {
    ANEKIT_MISSING_WEIGHTS_FAIL = 0,
    ANEKIT_MISSING_WEIGHTS_ALLOW = 1,  /* the module can be inspected and printed, but not run */
    ANEKIT_MISSING_WEIGHTS_RANDOM = 2, /* seeded values of a plausible scale stand in */
} anekit_missing_weights;

typedef struct anekit_load_options {
    size_t size;
    uint32_t missing_weights; /* an anekit_missing_weights */
    uint32_t seed;            /* for ANEKIT_MISSING_WEIGHTS_RANDOM */
} anekit_load_options;

/* Reads and verifies a .mil file, an .mlmodelc or an .mlpackage. Weight files are mapped, and must
 * not be truncated or written in place while the module or a program made from it is alive. */
ANEKIT_API anekit_status anekit_module_load(const char *path, const anekit_load_options *options,
                                            anekit_module **out, anekit_diags *diags);

/* The same for MIL text in memory, which is copied. `folder` stands for @model_path; it may be
 * NULL, and then every weight file is absent. */
ANEKIT_API anekit_status anekit_module_parse(const char *text, size_t size_bytes,
                                             const char *folder, const anekit_load_options *options,
                                             anekit_module **out, anekit_diags *diags);

typedef struct anekit_save_options {
    size_t size;
    uint64_t overwrite; /* not 0: replace what is at the path */
} anekit_save_options;

/* Writes the format that the path's ending names, whole or not at all. */
ANEKIT_API anekit_status anekit_module_save(const anekit_module *module, const char *path,
                                            const anekit_save_options *options,
                                            anekit_diags *diags);

/* Programs compiled from the module stay valid. */
ANEKIT_API void anekit_module_destroy(anekit_module *module);

typedef struct anekit_function_info {
    const char *name;
    const char *opset;   /* such as "ios18" */
    size_t op_count;     /* constants and nested blocks included */
    size_t input_count;  /* states included */
    size_t output_count; /* a value that is returned twice counts once */
    const anekit_port *const *inputs;
    const anekit_port *const *outputs;
} anekit_function_info;

ANEKIT_API size_t anekit_module_function_count(const anekit_module *module);

/* NULL past the end. Valid as long as the module. */
ANEKIT_API const anekit_function_info *anekit_module_function(const anekit_module *module,
                                                              size_t index);

/* A NULL name means the default: the one that the model names, else "main", else the first. */
ANEKIT_API const anekit_function_info *anekit_module_find_function(const anekit_module *module,
                                                                   const char *name);

/* How many constants had no weight file to come from, and so are absent or random. */
ANEKIT_API size_t anekit_module_missing_weight_count(const anekit_module *module);

#endif
