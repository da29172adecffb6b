/* Constant folding, control flow included. */
#include "ir/interpreter.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

enum {
    /* A result may be this much larger than its arguments, as a padded or stacked one is, or this
     * big. */
    GROWTH_FACTOR = 2,
    ALWAYS_FOLD_BYTES = 1 << 20,
    ALWAYS_WIDEN_BYTES = 1 << 16,
    /* Loops with a known count are unrolled until the function has grown by this many ops. */
    UNROLL_BUDGET = 8192,
};

typedef struct arg_sizes {
    size_t bytes;
    bool have_data;
} arg_sizes;

static void add_arg_size(void *context, const ak_value *value)
{
    arg_sizes *sizes = context;
    sizes->bytes += ak_bytes(&value->tensor);
    sizes->have_data &= value->tensor.data != NULL;
}

static bool is_worth_folding(const ak_op *op)
{
    if (op->result_count == 0 || op->def->op_class == AK_CLASS_CONST ||
        op->def->op_class == AK_CLASS_CONSTEXPR)
        return false;
    size_t result_bytes = 0;
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_tensor *result = &op->results[i]->tensor;
        if (!op->results[i]->is_constant || result->kind != AK_KIND_TENSOR ||
            !ak_type_is_static(&result->type))
            return false;
        result_bytes += ak_bytes(result);
    }
    arg_sizes args = {0, true};
    ak_op_each_use(op, add_arg_size, &args);
    /* A large constant that is dequantized or widened is a compressed weight by another name. */
    bool is_compressed = (ak_op_is(op, "dequantize") || ak_op_is(op, "cast")) &&
                         result_bytes > AK_MAX(args.bytes, ALWAYS_WIDEN_BYTES);
    return op->results[0]->tensor.data ||
           (args.have_data && !is_compressed &&
            result_bytes <= AK_MAX(GROWTH_FACTOR * args.bytes, ALWAYS_FOLD_BYTES));
}

/* NULL where the op fails on these constants: it stays, and reports that if it is ever run. */
static ak_value *literal_for(ak_builder *builder, const ak_value *value)
{
    const ak_op *op = value->op;
    if (op->def->op_class == AK_CLASS_VIEW && op->args[0].values[0]->storage &&
        op->args[0].values[0]->tensor.type.dtype == value->tensor.type.dtype) {
        const ak_value *viewed = op->args[0].values[0];
        return ak_builder_literal(builder, &value->tensor.type, viewed->tensor.data,
                                  viewed->storage);
    }
    ak_tensor tensor;
    ak_storage *storage;
    anekit_status status = ak_constant_evaluate(value, &tensor, &storage, NULL);
    if (status == ANEKIT_ERROR_MEMORY)
        return ak_builder_fail(builder, status, "out-of-memory",
                               "out of memory while computing the constant '%s'", value->name);
    /* Strings point into the old module, so they are copied. */
    ak_value *literal =
        status == ANEKIT_OK
            ? ak_builder_literal(builder, &tensor.type, tensor.data,
                                 tensor.type.dtype == ANEKIT_STRING ? NULL : storage)
            : NULL;
    ak_storage_release(storage);
    return literal;
}

static void fold_plain_op(ak_rewriter *rewriter, const ak_op *old)
{
    const ak_op *op = ak_rewrite_copy(rewriter, old);
    if (!op || !is_worth_folding(op))
        return;
    for (size_t i = 0; i < op->result_count; i++) {
        ak_value *literal = literal_for(rewriter->builder, op->results[i]);
        ak_value *constant = literal ? ak_builder_const(rewriter->builder, NULL, literal) : NULL;
        if (!constant)
            return;
        /* The op is dead now, and the constant is what a person will look for by this name. */
        ak_builder_swap_names(rewriter->builder, constant, op->results[i]);
        ak_rewrite_map(rewriter, old->results[i], constant);
    }
}

static void fold_cond(ak_rewriter *rewriter, const ak_op *op)
{
    const ak_value *pred = ak_rewrite_arg(rewriter, op, "pred");
    if (!pred || !pred->tensor.data) {
        ak_rewrite_copy(rewriter, op);
        return;
    }
    const ak_block *taken = op->blocks[ak_get(&pred->tensor, 0) != 0 ? 0 : 1];
    ak_rewrite_ops(rewriter, taken);
    for (size_t i = 0; i < op->result_count; i++)
        rewriter->mapped[op->results[i]->id] = ak_rewrite_value(rewriter, taken->results[i]);
}

static void inline_block(ak_rewriter *rewriter, const ak_block *block, const anekit_arg *variables)
{
    for (size_t i = 0; i < block->param_count; i++)
        rewriter->mapped[block->params[i]->id] = variables[i].value;
    ak_rewrite_ops(rewriter, block);
}

/* Peels turns off the loop for as long as its condition is known. What is left stays a loop. */
static void fold_loop(ak_rewriter *rewriter, const ak_op *op)
{
    ak_builder *builder = rewriter->builder;
    const ak_block *test = op->blocks[0], *body = op->blocks[1];
    size_t count = op->result_count;
    anekit_arg *variables = ak_builder_alloc(builder, count, sizeof *variables);
    if (!variables)
        return;
    for (size_t i = 0; i < count; i++)
        variables[i] = (anekit_arg){"loop_vars", ak_rewrite_value(rewriter, op->args[0].values[i])};
    size_t budget = 2 * rewriter->from->info.op_count + UNROLL_BUDGET;
    bool can_peel = !ak_block_has_effects(test);
    /* Counting turns too bounds a loop whose blocks are empty. */
    for (size_t turn = 0;
         can_peel && ak_builder_ok(builder) && builder->func->info.op_count + turn < budget;
         turn++) {
        inline_block(rewriter, test, variables);
        const ak_value *goes_on = ak_rewrite_value(rewriter, test->results[0]);
        if (!goes_on || !goes_on->tensor.data)
            break;
        if (ak_get(&goes_on->tensor, 0) == 0) {
            for (size_t i = 0; i < count; i++)
                rewriter->mapped[op->results[i]->id] = variables[i].value;
            return;
        }
        inline_block(rewriter, body, variables);
        for (size_t i = 0; i < count; i++)
            variables[i].value = ak_rewrite_value(rewriter, body->results[i]);
    }
    if (ak_builder_ok(builder))
        ak_rewrite_copy_with(rewriter, op, variables, count);
}

static void fold_op(ak_rewriter *rewriter, const ak_op *op)
{
    if (op->def->op_class == AK_CLASS_COND)
        fold_cond(rewriter, op);
    else if (op->def->op_class == AK_CLASS_LOOP)
        fold_loop(rewriter, op);
    else
        fold_plain_op(rewriter, op);
}

static anekit_status stop_at_foldable(void *unused, const ak_op *op)
{
    (void)unused;
    return op->block_count > 0 || is_worth_folding(op) ? ANEKIT_ERROR_CANCELLED : ANEKIT_OK;
}

anekit_status ak_fold(const ak_func *func, ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {.op = fold_op, .refine = true};
    if (ak_block_walk(func->body, stop_at_foldable, NULL) == ANEKIT_OK)
        return ak_prune(func, out, diags);
    ak_module *folded;
    *out = NULL;
    AK_TRY(ak_rewrite_func(func, &pass, NULL, &folded, diags));
    anekit_status status = ak_prune(folded->funcs[0], out, diags);
    anekit_module_destroy(folded);
    return status;
}
