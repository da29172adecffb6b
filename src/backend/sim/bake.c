/* What Apple's compiler does with constants before the chip sees a program. */
#include "backend/sim/sim.h"
#include "ir/interpreter.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

static bool is_uncomputed_constant(const ak_value *value)
{
    return value->is_constant && !value->tensor.data && value->tensor.kind == AK_KIND_TENSOR &&
           value->tensor.type.dtype != ANEKIT_STRING && ak_type_is_static(&value->tensor.type);
}

/* An op that fails on its constants stays, and reports that if it is ever run. */
static void bake_op(ak_rewriter *rewriter, const ak_op *old)
{
    ak_builder *builder = rewriter->builder;
    const ak_op *op = ak_rewrite_copy(rewriter, old);
    for (size_t i = 0; op && op->block_count == 0 && i < op->result_count; i++) {
        ak_tensor tensor;
        ak_storage *storage;
        if (!is_uncomputed_constant(op->results[i]) ||
            ak_constant_evaluate(op->results[i], &tensor, &storage, NULL) != ANEKIT_OK)
            continue;
        ak_value *literal = ak_builder_literal(builder, &tensor.type, tensor.data, storage);
        ak_storage_release(storage);
        ak_value *constant = literal ? ak_builder_const(builder, NULL, literal) : NULL;
        if (!constant)
            return;
        ak_builder_swap_names(builder, constant, op->results[i]);
        ak_rewrite_map(rewriter, old->results[i], constant);
    }
}

static anekit_status stop_at_uncomputed(void *unused, const ak_op *op)
{
    (void)unused;
    return op->result_count > 0 && is_uncomputed_constant(op->results[0]) ? ANEKIT_ERROR_CANCELLED
                                                                          : ANEKIT_OK;
}

anekit_status ak_sim_bake(const ak_func *func, ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {.op = bake_op};
    AK_TRY(ak_fold(func, out, diags));
    ak_module *folded = *out, *baked = NULL;
    if (ak_block_walk(folded->funcs[0]->body, stop_at_uncomputed, NULL) == ANEKIT_OK)
        return ANEKIT_OK;
    *out = NULL;
    anekit_status status = ak_rewrite_func(folded->funcs[0], &pass, NULL, &baked, diags);
    if (status == ANEKIT_OK)
        status = ak_prune(baked->funcs[0], out, diags);
    anekit_module_destroy(baked);
    anekit_module_destroy(folded);
    return status;
}
