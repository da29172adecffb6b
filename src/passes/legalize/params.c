/* Writes out every parameter as a named `const`: only Core ML's own compiler fills in defaults. */
#include "passes/legalize/legalizer.h"

typedef struct speller {
    ak_emitter emitter;
    const ak_legalize_options *options;
} speller;

static ak_value *scalar_default(ak_emitter *e, const ak_op *op, const ak_param *param)
{
    anekit_dtype data = op->args[0].count ? ak_operand_type(op, 0)->dtype : ANEKIT_FP16;
    if (param->dtypes & AK_STRING)
        return ak_emit_string(e, param->fallback);
    const anekit_dtype choices[] = {param->dtypes & AK_DTYPE(ANEKIT_FP16) ? data : ANEKIT_INT32,
                                    ANEKIT_INT32, ANEKIT_FP16, ANEKIT_FP32, ANEKIT_BOOL};
    for (size_t i = 0; i < AK_COUNT(choices); i++) {
        if (param->dtypes & AK_DTYPE(choices[i]))
            return ak_emit_number(e, choices[i], ak_param_default(param));
    }
    return NULL;
}

/* The defaults that depend on the rank. */
static ak_value *vector_default(ak_emitter *e, const ak_op *op, const char *name)
{
    if (ak_op_among(op, "conv conv_transpose avg_pool max_pool l2_pool")) {
        int64_t spatial = ak_operand_type(op, 0)->rank - 2;
        if (ak_streq(name, "strides") || ak_streq(name, "dilations"))
            return ak_emit_full(e, &(anekit_type){ANEKIT_INT32, 1, {spatial}}, 1);
        if (ak_streq(name, "pad"))
            return ak_emit_full(e, &(anekit_type){ANEKIT_INT32, 1, {2 * spatial}}, 0);
    }
    bool has_axes = op->def->op_class == AK_CLASS_REDUCE || ak_op_among(op, "layer_norm reverse");
    if (has_axes && ak_streq(name, "axes") && ak_operand_type(op, 0)->rank > 0)
        return ak_emit_axes(e, ak_op_reduced_axes(op));
    return NULL;
}

static bool has_literal(const ak_arg *arg)
{
    for (size_t i = 0; i < arg->count; i++) {
        if (!arg->values[i]->name)
            return true;
    }
    return false;
}

typedef struct arg_list {
    anekit_arg *items;
    size_t count;
} arg_list;

static void add_arg(ak_emitter *e, arg_list *args, const char *name, ak_value *value)
{
    if (value && !value->name)
        value = ak_builder_const(e->rewriter->builder, NULL, value);
    if (value && !AK_PUSH(&e->arena, args->items, args->count, ((anekit_arg){name, value})))
        ak_builder_fail_memory(e->rewriter->builder);
}

static void spell_out(ak_rewriter *rewriter, const ak_op *op)
{
    speller *self = rewriter->context;
    ak_emitter *e = &self->emitter;
    ak_emitter_attach(e, rewriter);
    arg_list args = {0};
    bool has_omitted = false;
    bool reaches_chip = !op->block->parent && op->block_count == 0 && !ak_op_folds(op);
    for (size_t i = 0; reaches_chip && op->def->params[i].name; i++) {
        const ak_param *param = &op->def->params[i];
        const ak_arg *arg = &op->args[i];
        if (param->flags & AK_ATTRIBUTE || param->since > op->opset)
            continue;
        size_t before = args.count;
        for (size_t j = 0, count = has_literal(arg) ? arg->count : 0; j < count; j++)
            add_arg(e, &args, param->name, ak_new(e, arg->values[j]));
        if (arg->count == 0)
            add_arg(e, &args, param->name,
                    param->fallback ? scalar_default(e, op, param)
                                    : vector_default(e, op, param->name));
        has_omitted |= arg->count == 0 && args.count > before;
    }
    ak_rewrite_copy_with(rewriter, op, args.items, args.count);
    ak_change change = has_omitted ? ak_change_at(rewriter->from, op, AK_RULE_EXPLICIT_PARAMS,
                                                  "wrote out the omitted parameters")
                                   : ak_change_at(rewriter->from, op, AK_RULE_NAMED_PARAMS,
                                                  "gave the inline literals names");
    if (args.count > 0 && !ak_changes_add(self->options->changes, NULL, change))
        ak_builder_fail_memory(rewriter->builder);
}

anekit_status ak_spell_out_params(const ak_func *func, const ak_legalize_options *options,
                                  ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {.op = spell_out};
    speller self = {{.target = options->target}, options};
    anekit_status status = ak_rewrite_func(func, &pass, &self, out, diags);
    ak_emitter_release(&self.emitter);
    return status;
}
