/* What a function holds: its ops by count, its arithmetic, its weights, and how the engine would
 * lay out its ports. It needs no weight files. A summary never changes, and does not refer to the
 * module. */
#ifndef ANEKIT_SUMMARY_H
#define ANEKIT_SUMMARY_H

#include <anekit/device.h>

typedef struct anekit_op_total {
    const char *op;
    size_t count; /* nested blocks included */
    double flops;
} anekit_op_total;

/* Constants as they are stored, so compressed ones count at their compressed size, and one that
 * several ops share counts once. Scalars and short lists of sizes or axes are left out. */
typedef struct anekit_weight_total {
    anekit_dtype dtype;
    size_t tensor_count;
    uint64_t element_count, size_bytes;
} anekit_weight_total;

/* Predicted, by the rule that `sim` follows. On `ane` the loaded program has the last word, and
 * anekit_buffer_map shows it. */
typedef struct anekit_chip_layout {
    const char *name;
    anekit_port_kind kind;
    const char *problem; /* why there is no layout, and what follows is zero; else NULL */
    anekit_type type;    /* N, C, D, H, W. Floats and bools are fp16 on the chip. */
    int64_t strides_bytes[5];
    uint64_t size_bytes;
    uint32_t interleave;
} anekit_chip_layout;

typedef struct anekit_summary {
    const anekit_op_total *const *ops; /* the most frequent first */
    size_t op_count;

    /* Why the inputs' shapes could not be fixed, or NULL. With it, every count of FLOPs is 0. */
    const char *shape_problem;
    double flops; /* of one run; a multiply-accumulate is two */
    /* A loop, a branch or a size depends on data: such blocks count once, and such sizes as 0. */
    bool is_approximate;

    const anekit_weight_total *const *weights; /* the largest first */
    size_t weight_count;
    uint64_t weight_bytes;

    const anekit_chip_layout *const *layouts; /* the inputs, then the outputs */
    size_t layout_count;
} anekit_summary;

typedef struct anekit_summary_options {
    size_t size;
    const char *function; /* NULL: the module's default */
    /* A flexible input that is not here gets its default shape. If shapes are given and the model
     * cannot run with them, that is an error; without any it is only the `shape_problem`. */
    const anekit_shape *shapes;
    size_t shape_count;
} anekit_summary_options;

ANEKIT_API anekit_status anekit_module_summarize(const anekit_module *module,
                                                 const anekit_summary_options *options,
                                                 anekit_summary **out, anekit_diags *diags);
ANEKIT_API void anekit_summary_destroy(anekit_summary *summary);

#endif
