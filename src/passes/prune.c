/* Dead-code removal. */
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <stdlib.h>

typedef struct liveness {
    bool *values, *ops; /* by id */
    size_t live_op_count;
} liveness;

static void mark_block(liveness *live, const ak_block *block)
{
    for (size_t i = 0; i < block->result_count; i++)
        live->values[block->results[i]->id] = true;
    for (size_t i = block->op_count; i-- > 0;) {
        const ak_op *op = block->ops[i];
        bool is_live = ak_op_has_effects(op);
        for (size_t j = 0; j < op->result_count; j++)
            is_live |= live->values[op->results[j]->id];
        if (!is_live)
            continue;
        live->ops[op->id] = true;
        live->live_op_count++;
        for (size_t j = 0; j < op->block_count; j++)
            mark_block(live, op->blocks[j]);
        for (size_t j = 0; op->def->params[j].name; j++)
            for (size_t k = 0; k < op->args[j].count; k++)
                live->values[op->args[j].values[k]->id] = true;
    }
}

static void copy_if_live(ak_rewriter *rewriter, const ak_op *op)
{
    const liveness *live = rewriter->context;
    if (live->ops[op->id])
        ak_rewrite_copy(rewriter, op);
}

anekit_status ak_prune(const ak_func *func, ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {.op = copy_if_live};
    *out = NULL;
    bool *flags = calloc(func->value_count + func->info.op_count + 1, sizeof *flags);
    if (!flags)
        return ak_fail_memory(diags);
    liveness live = {flags, flags + func->value_count};
    mark_block(&live, func->body);
    anekit_status status = ANEKIT_OK;
    if (live.live_op_count == func->info.op_count && func->module->func_count == 1)
        *out = ak_module_retain(func->module);
    else
        status = ak_rewrite_func(func, &pass, &live, out, diags);
    free(flags);
    return status;
}
