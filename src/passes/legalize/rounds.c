/* The driver: each round checks the function, and gives every op to the first rewrite that answers
 * one of its findings. */
#include "passes/legalize/legalizer.h"
#include "passes/passes.h"

/* A rewrite may emit ops that need another, but no chain of them is nearly this long. */
#define MOST_ROUNDS 24

static const ak_rewrite *const value_tables[] = {ak_stable_rewrites, ak_square_rewrites,
                                                 ak_scale_rewrites, NULL};
static const ak_rewrite *const form_tables[] = {
    ak_dtype_rewrites,     ak_math_rewrites,   ak_index_rewrites, ak_mask_rewrites,
    ak_recurrent_rewrites, ak_list_rewrites,   ak_conv_rewrites,  ak_movement_rewrites,
    ak_rank_rewrites,      ak_extent_rewrites, ak_form_rewrites,  NULL};

ak_ranges *ak_legalizer_ranges(ak_legalizer *z)
{
    ak_builder *builder = z->emitter.rewriter->builder;
    if (!z->ranges)
        ak_builder_note(builder, ak_ranges_create(z->func, &z->ranges, builder->diags));
    return z->ranges;
}

void *ak_side_table(ak_legalizer *z, size_t size_bytes)
{
    return ak_emitter_alloc(&z->emitter, z->func->value_count, size_bytes);
}

typedef ak_use use_classifier(ak_legalizer *z, const ak_op *op, const char *param);

static void strike_other_uses(ak_legalizer *z, const ak_block *block, use_classifier *classify,
                              bool *is_sole)
{
    for (size_t i = 0; i < block->result_count; i++)
        is_sole[block->results[i]->id] = false;
    for (size_t i = block->op_count; i-- > 0;) {
        const ak_op *op = block->ops[i];
        bool results_are = true;
        for (size_t j = 0; j < op->result_count; j++)
            results_are &= is_sole[op->results[j]->id];
        for (size_t j = 0; j < op->block_count; j++)
            strike_other_uses(z, op->blocks[j], classify, is_sole);
        for (size_t param = 0; op->def->params[param].name; param++) {
            ak_use use = classify(z, op, op->def->params[param].name);
            for (size_t j = 0; j < op->args[param].count; j++)
                is_sole[op->args[param].values[j]->id] &=
                    use == AK_USE_WANTED || (use == AK_USE_PASSED_ON && results_are);
        }
    }
}

bool *ak_find_sole_uses(ak_legalizer *z, use_classifier *classify)
{
    bool *is_sole = ak_side_table(z, sizeof *is_sole);
    if (!is_sole)
        return NULL;
    memset(is_sole, true, z->func->value_count);
    strike_other_uses(z, z->func->body, classify, is_sole);
    return is_sole;
}

static bool via_coreml(const ak_legalizer *z)
{
    return z->options->target.route == AK_ROUTE_COREML;
}

static bool calls_for(const ak_legalizer *z, const ak_finding *finding, const ak_rewrite *rewrite)
{
    if (finding->rule != rewrite->rule)
        return false;
    bool is_shown = finding->severity >= ANEKIT_FINDING_WARNING;
    if (!via_coreml(z))
        return is_shown || rewrite->flags & AK_ON_DOUBT;
    /* A shipping model changes only for a risk on this chip that no sample has ruled out. */
    bool is_open = !finding->suspected && finding->certainty == AK_RANGE_GROWN;
    return is_shown || (is_open && rewrite->flags & AK_ON_DOUBT);
}

static const ak_finding *find_prompt(const ak_legalizer *z, const ak_op *op,
                                     const ak_rewrite *rewrite)
{
    size_t count;
    const ak_finding *findings = ak_findings_of(&z->findings, op, &count);
    if (rewrite->flags & AK_AT_VALUE) {
        findings = z->blamed[op->results[0]->id];
        count = findings != NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (calls_for(z, &findings[i], rewrite))
            return &findings[i];
    }
    return NULL;
}

static void note_shape(void *context, const ak_value *value)
{
    *(bool *)context &= value->tensor.kind == AK_KIND_TENSOR && ak_count(&value->tensor) > 0 &&
                        value->tensor.type.rank < ANEKIT_MAX_RANK;
}

static bool has_plain_shapes(const ak_op *op)
{
    bool is_plain = true;
    for (size_t i = 0; i < op->result_count; i++)
        note_shape(&is_plain, op->results[i]);
    ak_op_each_use(op, note_shape, &is_plain);
    return is_plain;
}

static bool try_rewrite(ak_legalizer *z, const ak_op *op, const ak_rewrite *rewrite)
{
    z->finding = NULL;
    if ((via_coreml(z) && ak_rule_get(rewrite->rule)->effect != AK_EFFECT_WRONG) ||
        (rewrite->flags & AK_ONCE && !z->is_first_round))
        return false;
    if (!(rewrite->flags & AK_UNPROMPTED) && !(z->finding = find_prompt(z, op, rewrite)))
        return false;
    if ((rewrite->ops && !ak_op_among(op, rewrite->ops)) ||
        (!(rewrite->flags & AK_ANY_SHAPE) && !has_plain_shapes(op)))
        return false;
    ak_value *result = rewrite->apply(z, op);
    if (!result)
        return false;
    ak_rewriter *rewriter = z->emitter.rewriter;
    if (!ak_tensor_compatible(&result->tensor, &op->results[0]->tensor))
        ak_builder_fail(rewriter->builder, ANEKIT_ERROR_INVALID, "internal",
                        "the rewrite that %s gave '%s' the type %s", rewrite->what, ak_op_label(op),
                        ak_tensor_text(&result->tensor).text);
    if (!result->name)
        result = ak_builder_const(rewriter->builder, NULL, result);
    ak_rewrite_map(rewriter, op->results[0], result);
    z->has_changed = true;
    if (rewrite->what && !ak_changes_add(z->options->changes, z->recorded,
                                         ak_change_at(z->func, op, rewrite->rule, rewrite->what)))
        ak_builder_fail_memory(rewriter->builder);
    return true;
}

static bool is_open_to_rewrites(const ak_legalizer *z, const ak_op *op)
{
    if (op->result_count == 0 || op->block_count > 0 || op->def->op_class == AK_CLASS_CONST)
        return false;
    /* What Core ML leaves on the CPU is right, and so are the blocks that no direct route takes. */
    return via_coreml(z) ? !ak_findings_refusal(&z->findings, op) : !op->block->parent;
}

static void rewrite_op(ak_rewriter *rewriter, const ak_op *op)
{
    ak_legalizer *z = rewriter->context;
    ak_emitter_attach(&z->emitter, rewriter);
    if (is_open_to_rewrites(z, op)) {
        for (const ak_rewrite *const *table = z->tables; *table; table++) {
            for (const ak_rewrite *rewrite = *table; rewrite->rule; rewrite++) {
                if (try_rewrite(z, op, rewrite))
                    return;
            }
        }
    }
    ak_rewrite_copy(rewriter, op);
}

static anekit_status analyse(ak_legalizer *z, anekit_diags *diags)
{
    if (z->tables == value_tables) {
        AK_TRY(ak_ranges_create(z->func, &z->ranges, diags));
        if (z->options->measured)
            AK_TRY(ak_ranges_adopt(z->ranges, z->options->measured, diags));
    }
    AK_TRY(ak_check(z->func, z->ranges, z->options->target, &z->findings, diags));
    z->blamed = AK_NEW(&z->emitter.arena, const ak_finding *, z->func->value_count + 1);
    if (!z->blamed)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < z->findings.count; i++) {
        const ak_finding *finding = &z->findings.items[i];
        if (finding->rule == AK_RULE_SQUARE_FUSION || finding->rule == AK_RULE_SQRT_FUSION)
            z->blamed[finding->value->id] = finding;
    }
    return ANEKIT_OK;
}

static anekit_status replace_by_pruned(ak_module **module, const ak_module *next,
                                       anekit_diags *diags)
{
    ak_module *pruned;
    AK_TRY(ak_prune(next->funcs[0], &pruned, diags));
    anekit_module_destroy(*module);
    *module = pruned;
    return ANEKIT_OK;
}

static anekit_status run_rounds(ak_module **module, const ak_rewrite *const *tables,
                                const ak_legalize_options *options, anekit_diags *diags)
{
    static const ak_pass pass = {.op = rewrite_op};
    ak_map recorded = {0};
    anekit_status status = ANEKIT_OK;
    bool goes_on = true;
    for (int round = 0; round < MOST_ROUNDS && goes_on && status == ANEKIT_OK; round++) {
        ak_legalizer z = {
            {.target = options->target},  (*module)->funcs[0],  options, .tables = tables,
            .is_first_round = round == 0, .recorded = &recorded};
        ak_module *next = NULL;
        status = analyse(&z, diags);
        if (status == ANEKIT_OK)
            status = ak_rewrite_func(z.func, &pass, &z, &next, diags);
        /* Ranges cost a pass over the weights, so values get a second look only on request. */
        goes_on = tables == value_tables ? z.wants_second_look : z.has_changed;
        ak_findings_free(&z.findings);
        ak_ranges_destroy(z.ranges);
        ak_emitter_release(&z.emitter);
        if (status == ANEKIT_OK && z.has_changed)
            status = replace_by_pruned(module, next, diags);
        anekit_module_destroy(next);
    }
    ak_map_free(&recorded);
    return status;
}

anekit_status ak_legalize_forms(ak_module **module, const ak_legalize_options *options,
                                anekit_diags *diags)
{
    AK_TRY(run_rounds(module, form_tables, options, diags));
    if (options->target.route == AK_ROUTE_COREML)
        return ANEKIT_OK;
    ak_module *spelled;
    AK_TRY(ak_spell_out_params((*module)->funcs[0], options, &spelled, diags));
    anekit_module_destroy(*module);
    *module = spelled;
    return ANEKIT_OK;
}

anekit_status ak_legalize_ops(const ak_func *func, const ak_legalize_options *options,
                              ak_module **out, anekit_diags *diags)
{
    AK_TRY(ak_prune(func, out, diags));
    /* Values first, while the ops are still the ones that were measured. */
    anekit_status status = run_rounds(out, value_tables, options, diags);
    if (status == ANEKIT_OK)
        status = ak_legalize_forms(out, options, diags);
    if (status != ANEKIT_OK) {
        anekit_module_destroy(*out);
        *out = NULL;
    }
    return status;
}
