/* What the files of rewrites share. Each holds a table of small functions, by theme. */
#ifndef AK_PASSES_LEGALIZE_LEGALIZER_H
#define AK_PASSES_LEGALIZE_LEGALIZER_H

#include "chip/check.h"
#include "passes/legalize.h"
#include "passes/legalize/emit.h"

/* fp16 holds every integer up to this. */
#define AK_EXACT_INTEGERS 2048
#define AK_LEAST_FP16 0x1p-24
/* Stands for minus infinity in a mask. Two of them, and a score, still add up to a finite sum. */
#define AK_MASK_FILL (-30000.0)

typedef struct ak_legalizer {
    ak_emitter emitter;
    const ak_func *func;
    const ak_legalize_options *options;
    ak_findings findings;
    const ak_finding *finding; /* that the running rewrite answers; NULL under AK_UNPROMPTED */
    ak_ranges *ranges;         /* see ak_legalizer_ranges */

    /* Side tables, by value id. */
    const ak_finding **blamed; /* a later op's finding that names the value */
    bool *only_as_float;       /* an integer that its readers would round to fp16 anyway */
    bool *only_in_softmax;     /* it reaches nothing but a softmax; NULL if no mask is at fault */
    struct ak_scaled *scaled;  /* see squares.c */
    struct ak_list *lists;     /* see lists.c */

    const struct ak_rewrite *const *tables;
    bool is_first_round, has_changed, wants_second_look;
    ak_map *recorded; /* the changes so far, so that each is listed once */
} ak_legalizer;

enum {
    AK_ON_DOUBT = 1 << 0,   /* it is right for any input, so a note is reason enough */
    AK_ANY_SHAPE = 1 << 1,  /* it copes with unknown dimensions */
    AK_AT_VALUE = 1 << 2,   /* it rewrites the op that made the finding's value */
    AK_UNPROMPTED = 1 << 3, /* it needs no finding, and looks for itself */
    AK_ONCE = 1 << 4,       /* it needs measured ranges, which only the original's values have */
};

typedef struct ak_rewrite {
    ak_rule_id rule;
    const char *ops; /* as for ak_op_among; NULL: every op */
    /* Returns what stands for the op's first result, and maps any others; or NULL to leave the op
     * to a later row. What it emits goes through the tables again in the next round. */
    ak_value *(*apply)(ak_legalizer *z, const ak_op *op);
    const char *what;
    unsigned flags;
} ak_rewrite;

/* Each ends with {0}. The first three repair values, and need ranges. */
extern const ak_rewrite ak_stable_rewrites[], ak_square_rewrites[], ak_scale_rewrites[],
    ak_dtype_rewrites[], ak_math_rewrites[], ak_index_rewrites[], ak_mask_rewrites[],
    ak_recurrent_rewrites[], ak_list_rewrites[], ak_form_rewrites[], ak_conv_rewrites[],
    ak_movement_rewrites[], ak_rank_rewrites[], ak_extent_rewrites[];

/* Rewrites *module's one function until no table has anything left to do, then names and writes out
 * its parameters. It replaces *module, which stays the caller's to destroy. */
anekit_status ak_legalize_forms(ak_module **module, const ak_legalize_options *options,
                                anekit_diags *diags);
anekit_status ak_spell_out_params(const ak_func *func, const ak_legalize_options *options,
                                  ak_module **out, anekit_diags *diags);

/* Appends a change, unless the list is NULL or `recorded`, which may be NULL, has seen it. False
 * when memory has run out. */
bool ak_changes_add(ak_changes *changes, ak_map *recorded, ak_change change);
ak_change ak_change_at(const ak_func *func, const ak_op *op, ak_rule_id rule, const char *what);

/* Computed on first use. NULL after a failure, which the builder has. */
ak_ranges *ak_legalizer_ranges(ak_legalizer *z);
/* Zeroed, with an entry for each value of the function. NULL after a failure. */
void *ak_side_table(ak_legalizer *z, size_t size_bytes);

/* How an op reads one of its arguments. */
typedef enum ak_use {
    AK_USE_OTHER,
    AK_USE_WANTED,
    AK_USE_PASSED_ON, /* to its results, whose uses decide */
} ak_use;
/* For each value, whether all of its uses are wanted. NULL after a failure. */
bool *ak_find_sole_uses(ak_legalizer *z,
                        ak_use (*classify)(ak_legalizer *z, const ak_op *op, const char *param));

/* Stable forms that several rewrites end in. */
ak_value *ak_emit_softplus(ak_emitter *e, ak_value *x);
ak_value *ak_emit_log_sum_exp(ak_emitter *e, ak_value *x, uint32_t axes); /* keeps the axes */

/* The op, with its result cut into pieces of `size` along `axis`. NULL if the elements along that
 * axis depend on each other. */
ak_value *ak_split_op(ak_legalizer *z, const ak_op *op, int axis, int64_t size);
/* How many of its first parameters an op reads element by element, broadcast; else 0. */
int ak_elementwise_operands(const ak_op *op);
/* Whether the op mixes elements only along ak_op_reduced_axes. */
bool ak_works_along_axes(const ak_op *op);
/* Steps towards forms whose axes line up with the result's. NULL where the op is in that form. */
ak_value *ak_keep_reduced_axes(ak_legalizer *z, const ak_op *op);
ak_value *ak_vector_as_matrix(ak_legalizer *z, const ak_op *op);
/* A slice, crop or split as one cut per axis. NULL where its bounds are not known. */
ak_value *ak_cut_by_axes(ak_legalizer *z, const ak_op *op);
/* Whether the op only reshapes, cuts or joins a tensor that does not fit. */
bool ak_is_oversized_movement(const ak_emitter *e, const ak_op *op);

static inline const anekit_type *ak_result_type(const ak_op *op)
{
    return &op->results[0]->tensor.type;
}

static inline const anekit_type *ak_operand_type(const ak_op *op, int param)
{
    return &ak_operand(op, param)->tensor.type;
}

/* An op's `axis`, counted from the start of a tensor of that rank. */
static inline int ak_op_axis(const ak_op *op, int rank)
{
    int axis = (int)ak_op_int(op, "axis");
    return axis < 0 ? axis + rank : axis;
}

#endif
