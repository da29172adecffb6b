/* Constants, identity and control flow. */
#include "ir/ir.h"
#include "ops/registry.h"

static anekit_status infer_like_first(ak_call *call)
{
    call->results[0] = *call->args[0];
    return ANEKIT_OK;
}

static anekit_status copy_first(ak_call *call)
{
    ak_copy_elements(&call->results[0], 0, call->args[0], 0, ak_count(&call->results[0]));
    return ANEKIT_OK;
}

/* The narrowest type that covers both. */
static ak_tensor join(const ak_tensor *a, const ak_tensor *b)
{
    ak_tensor joined = *a;
    for (int i = 0; i < a->type.rank; i++)
        if (a->type.dims[i] != b->type.dims[i])
            joined.type.dims[i] = ANEKIT_DIM_UNKNOWN;
    if (a->list_length != b->list_length)
        joined.list_length = ANEKIT_DIM_UNKNOWN;
    return joined;
}

static anekit_status cond_infer(ak_call *call)
{
    const ak_block *then = call->op->blocks[0], *otherwise = call->op->blocks[1];
    if (then->param_count > 0 || otherwise->param_count > 0)
        return ak_call_invalid(call, "its blocks take no parameters");
    if (then->result_count != otherwise->result_count)
        return ak_call_invalid(call, "its blocks return %zu and %zu values", then->result_count,
                               otherwise->result_count);
    AK_TRY(ak_call_set_result_count(call, then->result_count));
    for (size_t i = 0; i < then->result_count; i++) {
        const ak_tensor *a = &then->results[i]->tensor, *b = &otherwise->results[i]->tensor;
        if (a->kind != b->kind || a->type.dtype != b->type.dtype || a->type.rank != b->type.rank)
            return ak_call_invalid(call, "result %zu is %s in one block and %s in the other", i,
                                   ak_tensor_text(a).text, ak_tensor_text(b).text);
        if (a->kind == AK_KIND_STATE)
            return ak_call_invalid(call, "its blocks cannot return a state");
        call->results[i] = join(a, b);
    }
    return ANEKIT_OK;
}

static anekit_status check_carried(const ak_call *call, ak_value *const *values, size_t count,
                                   const char *what)
{
    if (count != call->counts[0])
        return ak_call_invalid(call, "it has %zu loop variables, but %zu %ss", call->counts[0],
                               count, what);
    for (size_t i = 0; i < count; i++)
        if (!ak_tensor_compatible(&values[i]->tensor, &call->args[0][i]))
            return ak_call_invalid(call, "loop variable %zu starts as %s, but the %s '%s' is %s", i,
                                   ak_tensor_text(&call->args[0][i]).text, what, values[i]->name,
                                   ak_tensor_text(&values[i]->tensor).text);
    return ANEKIT_OK;
}

static anekit_status while_loop_infer(ak_call *call)
{
    const ak_block *test = call->op->blocks[0], *body = call->op->blocks[1];
    AK_TRY(check_carried(call, test->params, test->param_count, "condition parameter"));
    AK_TRY(check_carried(call, body->params, body->param_count, "body parameter"));
    AK_TRY(check_carried(call, body->results, body->result_count, "body result"));
    const ak_tensor *verdict = test->result_count == 1 ? &test->results[0]->tensor : NULL;
    if (!verdict || verdict->kind != AK_KIND_TENSOR || verdict->type.dtype != ANEKIT_BOOL ||
        ak_count(verdict) != 1)
        return ak_call_invalid(call, "its condition must return one bool");
    AK_TRY(ak_call_set_result_count(call, call->counts[0]));
    for (size_t i = 0; i < call->result_count; i++)
        call->results[i] = join(&call->args[0][i], &body->results[i]->tensor);
    return ANEKIT_OK;
}

static const ak_param const_params[] = {{"val", AK_ANY_DTYPE, AK_CONST | AK_ATTRIBUTE}, {0}};
static const ak_param identity_params[] = {
    {"x", AK_ANY_DTYPE, .kinds = 1U << AK_KIND_TENSOR | 1U << AK_KIND_LIST},
    {0},
};
static const ak_param cond_params[] = {{"pred", AK_BOOL, AK_SCALAR}, {0}};
static const ak_param while_loop_params[] = {
    {"loop_vars", AK_ANY_DTYPE, AK_VARIADIC, .kinds = 1U << AK_KIND_TENSOR | 1U << AK_KIND_LIST},
    {0},
};

const ak_op_def ak_ops_control[] = {
    {"const", 0, AK_CLASS_CONST, const_params, infer_like_first, copy_first},
    {"identity", 0, AK_CLASS_VIEW, identity_params, infer_like_first, copy_first,
     .grad = ak_grad_view},
    {"cond", 0, AK_CLASS_COND, cond_params, cond_infer},
    {"while_loop", 0, AK_CLASS_LOOP, while_loop_params, while_loop_infer},
    {0},
};
