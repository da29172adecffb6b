/* Rewriting a program into one that a chip accepts and computes well (docs/legalizer.md).
 *
 * `sim` and `ane` do this themselves when they compile. Call it to keep or ship the result. It
 * needs no Apple hardware, and threads may legalize the same module at once. */
#ifndef ANEKIT_LEGALIZE_H
#define ANEKIT_LEGALIZE_H

#include <anekit/check.h>

typedef struct anekit_legalize_options {
    size_t size;
    /* "client" (or NULL), "memory" or "e5rt": the result has fixed shapes and the chip's ports.
     * "coreml": only ops that give wrong values change, and the interface stays as it is. */
    const char *route;
    /* The function that the shapes and samples are for; NULL: the default one. Through Core ML
     * every function is kept. On a direct route, naming one here leaves the others out. */
    const char *function;
    const anekit_shape *shapes; /* for flexible inputs, on a direct route */
    size_t shape_count;
    /* Scales come from running these. Without any, only a bound that an input can attain counts. */
    const anekit_sample *samples;
    size_t sample_count;
} anekit_legalize_options;

typedef struct anekit_change {
    const char *rule; /* as in a finding */
    const char *function;
    const char *name; /* of the op's result in the original program */
    const char *op;
    const char *what;
    uint32_t line; /* 0 where the model has no lines */
} anekit_change;

typedef struct anekit_port_piece {
    const char *name;
    anekit_type type;
    int64_t offset; /* along the axis of the view */
} anekit_port_piece;

/* The original tensor, seen as `view` (the same elements in the same order), is cut along `axis`
 * into the pieces, and converted to their dtype. A state has one entry as an input and, if it is
 * written, another as an output. Pieces that nothing reads are left out. */
typedef struct anekit_port_change {
    const char *function;
    const anekit_port *original;
    anekit_port_kind kind; /* of the pieces: inputs or outputs */
    anekit_type view;
    int32_t axis;
    const anekit_port_piece *const *pieces;
    size_t piece_count;
} anekit_port_change;

typedef struct anekit_changes anekit_changes;

/* Makes a new module, which shares the weights that did not change. Ops that no rewrite can save
 * stay as they are, so check the result. On the coreml route `chip` may be "all". `changes` may be
 * NULL. Both are NULL on failure. */
ANEKIT_API anekit_status anekit_module_legalize(const anekit_module *module, const char *chip,
                                                const anekit_legalize_options *options,
                                                anekit_module **out, anekit_changes **changes,
                                                anekit_diags *diags);

ANEKIT_API void anekit_changes_destroy(anekit_changes *changes);
/* NULL past the end. Valid as long as the list, which refers to neither module. */
ANEKIT_API const anekit_change *anekit_changes_at(const anekit_changes *changes, size_t index);
ANEKIT_API const anekit_port_change *anekit_changes_port_at(const anekit_changes *changes,
                                                            size_t index);

#endif
