/* The builder, as readers and passes use it beside its public half. It is also the verifier: it
 * checks each op as it is appended, so no ill-formed module ever exists. */
#ifndef AK_IR_BUILDER_H
#define AK_IR_BUILDER_H

#include "base/map.h"
#include "ir/ir.h"

typedef struct anekit_builder ak_builder;

/* Results of at most this many elements are computed as they are built, where their arguments are
 * known, so that `infer` can read a shape or an axis that the program works out. */
#define AK_PROPAGATE_LIMIT 256

struct anekit_builder {
    /* A reader may set the module's and the function's descriptive fields directly, with memory
     * from module->arena. Both are NULL once the builder is finished. */
    ak_module *module;
    ak_func *func;
    ak_block *block; /* the innermost open block */
    anekit_status status;
    anekit_diags *diags;

    ak_loc loc;            /* given to what is built next, and to errors */
    const char *name_hint; /* what unnamed results are named after; NULL: their op */

    ak_map names;                 /* of the function's values */
    ak_map outputs;               /* by name */
    ak_map functions;             /* by name */
    ak_map storages;              /* that the module has retained */
    const ak_map *reserved_names; /* which generated names avoid; may be NULL */
    uint32_t name_counter;
    ak_block *open_blocks[AK_MAX_NESTING + 1];
    struct ak_ended_blocks {
        ak_block *blocks[2];
        size_t count;
    } ended[AK_MAX_NESTING + 1]; /* by depth: those waiting for their op */
    ak_arena scratch;
};

ak_builder *ak_builder_create(ak_op_lookup *lookup);

static inline bool ak_builder_ok(const ak_builder *builder)
{
    return builder && builder->status == ANEKIT_OK;
}

/* Records the first error, at builder->loc. These return NULL, for the caller to pass on. */
void *ak_builder_fail(ak_builder *builder, anekit_status status, const char *code,
                      const char *format, ...) AK_PRINTF(4, 5);
void *ak_builder_fail_memory(ak_builder *builder);
/* Records the status of a call that reported to builder->diags. True if all is still well. */
bool ak_builder_note(ak_builder *builder, anekit_status status);

/* Zeroed memory and strings that the module owns. A failure is recorded. */
void *ak_builder_alloc(ak_builder *builder, size_t count, size_t size_bytes);
const char *ak_builder_strdup(ak_builder *builder, const char *text);
/* Makes the module hold a reference to the storage. */
bool ak_builder_keep(ak_builder *builder, ak_storage *storage);

/* Names the file that the module comes from, and points builder->loc at it. `text` is its contents
 * if it has lines, else NULL. */
void ak_builder_set_source(ak_builder *builder, const char *path, ak_storage *text);

/* A name with a type, as a program declares it. */
typedef struct ak_decl {
    const char *name; /* NULL: generated */
    ak_tensor tensor; /* the data is ignored */
    const ak_buffer_layout *layout;
    ak_loc loc; /* without a source: builder->loc */
} ak_decl;

/* Begins a function, and ends the one before. */
void ak_builder_begin_function(ak_builder *builder, const char *name, int opset);
/* Opens a nested block. anekit_builder_end_block closes it. */
void ak_builder_open_block(ak_builder *builder);
/* Adds a parameter to the open block: an input, if that is the function's body. */
ak_value *ak_builder_param(ak_builder *builder, const ak_decl *decl);
/* Adds an output under the value's own name. */
void ak_builder_return(ak_builder *builder, ak_value *value);
/* The same under a given name, which need not be an identifier. */
void ak_builder_return_as(ak_builder *builder, const char *name, ak_value *value);

/* Whether the open block may use the value. */
bool ak_builder_sees(const ak_builder *builder, const ak_value *value);

/* The value of that name that the open block can see, or NULL. Blocks that have ended give their
 * names up; a value that takes one again is stored under a fresh name, and still found here. */
ak_value *ak_builder_find(const ak_builder *builder, const char *name, size_t length);

/* For two named values, neither of which is a port yet. */
void ak_builder_swap_names(ak_builder *builder, ak_value *a, ak_value *b);

/* An inline literal. With a storage, the data lies in it and is shared; without one it is copied.
 * NULL data makes an absent weight, on which the caller sets blob_path. */
ak_value *ak_builder_literal(ak_builder *builder, const anekit_type *type, const void *data,
                             ak_storage *storage);
/* A `const` op that holds a literal. The name is a hint, and may be NULL. */
ak_value *ak_builder_const(ak_builder *builder, const char *name, ak_value *literal);

typedef struct ak_op_spec {
    const char *op;
    const anekit_arg *args; /* attributes that are parameters included, such as const's `val` */
    size_t arg_count;
    /* The declared results, if has_results. Each must agree with the inferred type, and the value
     * gets the declared one. One with the dtype ANEKIT_DTYPE_INVALID only gives a name. */
    const ak_decl *results;
    size_t result_count;
    bool has_results;
    bool refine;      /* the values get the inferred dimensions where those are known */
    const char *name; /* the `name` attribute; without has_results, the first result's name */
    ak_attributes attributes; /* copied */
    int opset;                /* of an op with a tag of its own, else 0 */
} ak_op_spec;

/* Verifies and appends an op. It takes the blocks that have ended since the last one that has any.
 */
ak_op *ak_builder_append(ak_builder *builder, const ak_op_spec *spec);

#endif
