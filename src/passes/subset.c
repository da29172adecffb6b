#include "passes/subset.h"

#include "formats/blob.h"
#include "ir/rewrite.h"

#include <stdlib.h>

/* Not the usual name, which may be that of the real weights in the same folder. */
#define ABSENT_PATH "@model_path/weights/left-out.bin"

enum {
    SETTING_ELEMENTS = 16, /* an inline constant up to this size is not taken for a weight */
    BLOB_ALIGNMENT = 64,
};

typedef struct subset {
    bool *is_kept;       /* by op id */
    uint32_t *kept_uses; /* by value id */
} subset;

bool ak_op_is_work(const ak_op *op)
{
    for (size_t i = 0; i < op->result_count; i++)
        if (!op->results[i]->is_constant)
            return true;
    return ak_op_has_effects(op);
}

static void count_use(void *context, const ak_value *value)
{
    if (value->name)
        ((subset *)context)->kept_uses[value->id]++;
}

static void add_constants(subset *cut, const ak_block *body)
{
    for (size_t i = body->op_count; i-- > 0;) {
        const ak_op *op = body->ops[i];
        for (size_t j = 0; j < op->result_count; j++)
            if (cut->kept_uses[op->results[j]->id] > 0 && !ak_op_is_work(op))
                cut->is_kept[op->id] = true;
        if (cut->is_kept[op->id])
            ak_op_each_use(op, count_use, cut);
    }
}

static ak_value *declare_if_read(ak_rewriter *rewriter, const ak_value *value)
{
    const subset *cut = rewriter->context;
    return cut->kept_uses[value->id] ? ak_rewrite_copy_input(rewriter, value, NULL) : NULL;
}

static void copy_or_cut(ak_rewriter *rewriter, const ak_op *op)
{
    const subset *cut = rewriter->context;
    if (op->block != rewriter->from->body || cut->is_kept[op->id]) {
        ak_rewrite_copy(rewriter, op);
        return;
    }
    for (size_t i = 0; i < op->result_count; i++)
        rewriter->mapped[op->results[i]->id] = declare_if_read(rewriter, op->results[i]);
}

static void return_results(ak_rewriter *rewriter, const ak_op *op)
{
    const subset *cut = rewriter->context;
    bool is_dead = true;
    for (size_t i = 0; i < op->result_count; i++)
        is_dead &= op->results[i]->use_count == 0;
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_value *result = op->results[i];
        if (is_dead || cut->kept_uses[result->id] < result->use_count)
            ak_builder_return(rewriter->builder, ak_rewrite_value(rewriter, result));
    }
}

static void return_what_crosses(ak_rewriter *rewriter)
{
    const subset *cut = rewriter->context;
    const ak_block *body = rewriter->from->body;
    for (size_t i = 0; i < body->op_count; i++)
        if (cut->is_kept[body->ops[i]->id] && ak_op_is_work(body->ops[i]))
            return_results(rewriter, body->ops[i]);
    /* These describe the ports that there were. */
    ak_builder *builder = rewriter->builder;
    builder->func->attributes = (ak_attributes){0};
    builder->func->flexible_count = 0;
    builder->module->description = NULL;
    builder->module->description_bytes = 0;
    builder->module->default_function = NULL;
}

anekit_status ak_subset(const ak_func *func, const ak_op *const *ops, size_t op_count,
                        ak_module **out, anekit_diags *diags)
{
    static const ak_pass pass = {declare_if_read, copy_or_cut, return_what_crosses};
    *out = NULL;
    subset cut = {calloc(func->info.op_count + 1, sizeof(bool)),
                  calloc((size_t)func->value_count + 1, sizeof(uint32_t))};
    anekit_status status = cut.is_kept && cut.kept_uses ? ANEKIT_OK : ak_fail_memory(diags);
    if (status == ANEKIT_OK) {
        for (size_t i = 0; i < op_count; i++)
            cut.is_kept[ops[i]->id] = true;
        add_constants(&cut, func->body);
        status = ak_rewrite_func(func, &pass, &cut, out, diags);
    }
    free(cut.is_kept);
    free(cut.kept_uses);
    return status;
}

typedef struct detachment {
    bool keeps_data;
    size_t absent_count;
} detachment;

static bool is_weight(const ak_value *literal)
{
    anekit_dtype dtype = literal->tensor.type.dtype;
    size_t count = ak_count(&literal->tensor);
    if (literal->blob_path)
        return count > 1;
    return count > SETTING_ELEMENTS && ak_blob_can_hold(dtype) && dtype != ANEKIT_INT32 &&
           dtype != ANEKIT_UINT32;
}

/* The literal is the op's own copy, in a module that is still being built. */
static void detach(detachment *state, ak_op *op, ak_value *literal)
{
    if (!literal->tensor.data || (!state->keeps_data && is_weight(literal))) {
        literal->tensor.data = NULL;
        literal->storage = NULL;
        literal->blob_path = ABSENT_PATH;
        literal->blob_offset = BLOB_ALIGNMENT * ++state->absent_count;
    } else if (literal->blob_path) {
        literal->blob_path = NULL;
        literal->loc = op->loc; /* so that it does not count as written out in the source */
    }
    if (ak_op_is(op, "const")) {
        ak_value *result = op->results[0];
        result->tensor.data = literal->tensor.data;
        result->storage = literal->storage;
        result->blob_path = literal->blob_path;
        result->blob_offset = literal->blob_offset;
    }
}

static void copy_and_detach(ak_rewriter *rewriter, const ak_op *old)
{
    ak_op *op = ak_rewrite_copy(rewriter, old);
    for (size_t param = 0; op && op->def->params[param].name; param++)
        for (size_t i = 0; i < op->args[param].count; i++)
            if (!op->args[param].values[i]->name)
                detach(rewriter->context, op, op->args[param].values[i]);
}

anekit_status ak_detach_weights(const ak_func *func, bool keeps_data, ak_module **out,
                                anekit_diags *diags)
{
    static const ak_pass pass = {.op = copy_and_detach};
    detachment state = {keeps_data};
    AK_TRY(ak_rewrite_func(func, &pass, &state, out, diags));
    (*out)->missing_weight_count = state.absent_count;
    return ANEKIT_OK;
}
