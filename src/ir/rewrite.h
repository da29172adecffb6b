/* Passes: a function is rebuilt, op by op, in a new module. What a pass emits is verified as any
 * other program is, and constants are shared rather than copied. */
#ifndef AK_IR_REWRITE_H
#define AK_IR_REWRITE_H

#include "ir/builder.h"

typedef struct ak_rewriter ak_rewriter;

/* Each hook may be NULL, which copies. A hook reports failure through the builder. */
typedef struct ak_pass {
    /* Declares an input, and returns what stands for it in the body. */
    ak_value *(*input)(ak_rewriter *rewriter, const ak_value *input);
    /* Handles an op: emits what replaces it and maps its results, or calls ak_rewrite_copy. Doing
     * neither drops it. builder->loc and the name hint are the op's. */
    void (*op)(ak_rewriter *rewriter, const ak_op *op);
    /* Declares the outputs, after the last op. The default keeps their names and order. */
    void (*outputs)(ak_rewriter *rewriter);
    /* Copied ops take the dimensions that inference now knows, as after an input is fixed. If a
     * loop changes the size of its variables, the pass is run a second time. */
    bool refine;
    /* The opset of the new function; 0 keeps it. */
    int opset;
} ak_pass;

struct ak_rewriter {
    ak_builder *builder;
    const ak_func *from;
    const ak_pass *pass;
    void *context;
    ak_value **mapped; /* by the id of the old value */

    ak_map old_names;
    ak_arena scratch;
    uint32_t first_new_id; /* of the values emitted for the current op */
    int copy_depth;
    bool assumes_steady_loops, met_loop;
    bool is_inlining;
};

/* The new module holds the one function. */
anekit_status ak_rewrite_func(const ak_func *func, const ak_pass *pass, void *context,
                              ak_module **out, anekit_diags *diags);
/* The same for every function of a module. */
anekit_status ak_rewrite_module(const ak_module *module, const ak_pass *pass, void *context,
                                ak_module **out, anekit_diags *diags);

/* What stands for an old value. Literals are copied on demand. NULL gives NULL. */
ak_value *ak_rewrite_value(ak_rewriter *rewriter, const ak_value *old);
/* What stands for an argument of an old op; NULL where it is omitted. */
ak_value *ak_rewrite_arg(ak_rewriter *rewriter, const ak_op *op, const char *param);
/* Makes `value` stand for `old`. A value that was just emitted for it takes its name. */
void ak_rewrite_map(ak_rewriter *rewriter, const ak_value *old, ak_value *value);

/* Copies an input, with `type` if that is not NULL. */
ak_value *ak_rewrite_copy_input(ak_rewriter *rewriter, const ak_value *input,
                                const anekit_type *type);
/* Copies an op with its blocks, whose ops go through the pass too, and maps its results. */
ak_op *ak_rewrite_copy(ak_rewriter *rewriter, const ak_op *op);
/* The same, with some arguments replaced, added or, by a NULL value, removed. */
ak_op *ak_rewrite_copy_with(ak_rewriter *rewriter, const ak_op *op, const anekit_arg *changes,
                            size_t change_count);
/* Sends a block's ops through the pass, into the open block. Map its parameters first. */
void ak_rewrite_ops(ak_rewriter *rewriter, const ak_block *block);

/* Appends the ops of another module's function to the open block. `mapped` goes by that function's
 * value ids, and has its inputs filled in. Names, positions and weight offsets are not kept, since
 * those of several functions would clash. */
void ak_rewrite_inline(ak_builder *builder, const ak_func *func, ak_value **mapped);

#endif
