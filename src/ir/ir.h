/* The IR: MIL as typed SSA. Only a builder makes it, and it never changes afterwards; a pass builds
 * a new module (rewrite.h). A module's arena owns everything here except large constants. */
#ifndef AK_IR_IR_H
#define AK_IR_IR_H

#include "base/storage.h"
#include "ir/attribute.h"
#include "ir/op_def.h"

#include <anekit/builder.h>

#define AK_MAX_NESTING 64

typedef struct anekit_value ak_value;
typedef struct anekit_module ak_module;
typedef struct ak_block ak_block;

/* The explicit layout of a tensor_buffer, in elements. */
typedef struct ak_buffer_layout {
    int64_t strides[ANEKIT_MAX_RANK];
    int64_t interleave_factors[ANEKIT_MAX_RANK];
} ak_buffer_layout;

struct anekit_value {
    /* Has data if it is a literal, a const, or a small result computed from those. */
    ak_tensor tensor;
    const char *name;   /* unique in its function; NULL for a literal, which is written inline */
    ak_op *op;          /* NULL for a literal, a function's input or a block's parameter */
    ak_block *block;    /* where it is defined; NULL for a literal */
    uint32_t id;        /* below the function's value_count, for side tables */
    uint32_t use_count; /* as an argument or as a block's result */
    bool is_constant;   /* depends on no input, though its data may be absent or not computed */
    ak_loc loc;

    /* Of a literal, and of the result of the `const` that holds it. */
    ak_storage *storage;   /* owns the data; NULL if the arena does */
    const char *blob_path; /* as written, if it came from a BLOBFILE; with no data it is absent */
    uint64_t blob_offset;

    const ak_buffer_layout *layout; /* of an AK_KIND_BUFFER */
};

typedef struct ak_arg {
    ak_value **values;
    size_t count; /* 0 where the parameter is omitted */
} ak_arg;

struct ak_op {
    const ak_op_def *def;
    ak_arg *args; /* one per parameter of def */
    ak_value **results;
    size_t result_count;
    ak_block **blocks;
    size_t block_count;
    const char *name;         /* the `name` attribute, or NULL */
    ak_attributes attributes; /* the others, except for parameters */
    int opset;                /* the function's, unless the op has a tag of its own */
    bool has_opset_tag;
    /* Inference could not settle every size, or lists are involved, so it runs again each time. */
    bool is_dynamic;
    uint32_t id; /* below the function's op count; ops in its blocks have lower ids */
    ak_loc loc;  /* passes keep it, so it is the statement that the user wrote */
    ak_block *block;
};

struct ak_block {
    ak_value **params;
    size_t param_count;
    ak_op **ops;
    size_t op_count;
    ak_value **results;
    size_t result_count;
    ak_block *parent; /* NULL for a function's body */
    int depth;
};

/* The shapes that a flexible input accepts. */
typedef struct ak_flexible_input {
    const char *name;
    anekit_type default_shape; /* its dtype is ANEKIT_DTYPE_INVALID where there is none */
    bool has_range;
    int64_t least[ANEKIT_MAX_RANK], greatest[ANEKIT_MAX_RANK]; /* -1: no upper bound */
    anekit_type *enumerated;
    size_t enumerated_count;
} ak_flexible_input;

typedef struct ak_func {
    anekit_function_info info; /* name, op count and ports */
    int opset;
    ak_block *body;     /* its parameters are the inputs, its results the outputs */
    ak_value **outputs; /* the results without repeats, as info.outputs lists them */
    uint32_t value_count;
    ak_attributes attributes;
    /* What the FlexibleShapeInformation attribute or the model's description says. */
    ak_flexible_input *flexible;
    size_t flexible_count;
    ak_loc loc;
    ak_module *module;
} ak_func;

struct anekit_module {
    ak_arena arena;
    atomic_size_t references;
    ak_op_lookup *lookup;
    ak_func **funcs;
    size_t func_count;
    const char *default_function; /* or NULL */
    const char *version;          /* "1.0" is the long dialect and "1.3" the short one */
    ak_attributes attributes;
    const ak_source *source;    /* NULL for a module that was built */
    ak_storage *source_storage; /* owns it, so that passes can keep locations */
    /* The serialized ModelDescription of the bundle that it came from, or NULL. */
    const void *description;
    size_t description_bytes;
    int specification_version; /* of that bundle, or 0 */
    size_t missing_weight_count;
    ak_storage **storages;
    size_t storage_count;
};

/* anekit_module_destroy drops a reference. */
ak_module *ak_module_retain(const ak_module *module);
/* A NULL name means the default function. */
anekit_status ak_module_find(const ak_module *module, const char *name, const ak_func **out,
                             anekit_diags *diags);

/* "ios18" and 18. An unknown name gives 0. */
int ak_opset_from_name(const char *name);
const char *ak_opset_name(int opset);
/* Whether `name` can name a variable in MIL text. */
bool ak_is_identifier(const char *name);
bool ak_is_identifier_char(char c);

/* False for a NULL op, so that ak_op_is(value->op, "conv") is safe. */
bool ak_op_is(const ak_op *op, const char *name);
/* The first value of a parameter, by name. NULL where it is omitted or the op has no such one. */
ak_value *ak_op_arg(const ak_op *op, const char *param);
/* A known scalar argument, or the parameter's default. */
double ak_op_float(const ak_op *op, const char *param);
int64_t ak_op_int(const ak_op *op, const char *param);
const char *ak_op_string(const ak_op *op, const char *param);
/* What a person calls the op: its first result's name, else its `name`, else its kind. */
const char *ak_op_label(const ak_op *op);
/* Whether the op, or one in its blocks, writes a state. */
bool ak_op_has_effects(const ak_op *op);
bool ak_block_has_effects(const ak_block *block);

/* Fills in a call from what the IR knows, results included, so that passes and backends can use
 * the op's own accessors and geometry. The tensors are copies in `scratch`. */
anekit_status ak_op_call(const ak_op *op, ak_arena *scratch, ak_call *call, anekit_diags *diags);

/* Visits each value that the op reads, those read within its blocks included. */
void ak_op_each_use(const ak_op *op, void (*visit)(void *context, const ak_value *value),
                    void *context);

/* Visits each op in order, after the ops of its own blocks, until a visit fails. */
anekit_status ak_block_walk(const ak_block *block,
                            anekit_status (*visit)(void *context, const ak_op *op), void *context);

#endif
