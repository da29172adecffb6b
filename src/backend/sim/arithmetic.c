/* Brings a call to fp16, and hands it to its family. */
#include "backend/sim/families.h"

#include <stdlib.h>

anekit_status ak_arithmetic_create(const ak_arithmetic_options *options, ak_arithmetic **out,
                                   anekit_diags *diags)
{
    ak_isa isa;
    *out = NULL;
    AK_TRY(ak_isa_select(&isa, diags));
    *out = malloc(sizeof **out);
    if (!*out)
        return ak_fail_memory(diags);
    **out =
        (ak_arithmetic){options->target, options->pool, ak_sim_kernels_for(isa), options->weights};
    return ANEKIT_OK;
}

void ak_arithmetic_destroy(ak_arithmetic *arithmetic)
{
    if (!arithmetic)
        return;
    for (size_t i = 0; i < arithmetic->held_count; i++)
        ak_weight_cache_release(arithmetic->weights, arithmetic->held[i]);
    ak_map_free(&arithmetic->held_by_key);
    ak_map_free(&arithmetic->tables);
    ak_arena_free(&arithmetic->arena);
    free(arithmetic);
}

static bool is_half(const ak_tensor *tensor)
{
    return tensor->type.dtype == ANEKIT_FP16;
}

static bool is_wide(const ak_tensor *tensor)
{
    return anekit_dtype_is_float(tensor->type.dtype) && !is_half(tensor);
}

static bool is_setting(const ak_call *call, size_t param)
{
    return (call->def->params[param].flags & AK_KNOWN) != 0;
}

/* Replaces a list of tensors by a copy in which those that `wants` picks are fp16, in scratch
 * memory, and hold what the chip reads unless they are results. */
static anekit_status stand_in(const ak_arithmetic *arithmetic, const ak_call *call,
                              bool (*wants)(const ak_tensor *), const ak_tensor **tensors,
                              size_t count)
{
    const ak_tensor *originals = *tensors;
    ak_tensor *copies = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!wants(&originals[i]))
            continue;
        if (!copies) {
            copies = ak_call_scratch(call, count, sizeof *copies);
            if (!copies)
                return ANEKIT_ERROR_MEMORY;
            *tensors = memcpy(copies, originals, count * sizeof *copies);
        }
        size_t elements = ak_count(&copies[i]);
        copies[i].type.dtype = ANEKIT_FP16;
        copies[i].data = ak_call_scratch(call, elements, sizeof(uint16_t));
        if (!copies[i].data)
            return ANEKIT_ERROR_MEMORY;
        if (originals == call->results)
            continue;
        ak_copy_elements(&copies[i], 0, &originals[i], 0, elements);
        arithmetic->kernels->copy(copies[i].data, copies[i].data, elements);
    }
    return ANEKIT_OK;
}

static anekit_status stand_in_for_args(const ak_arithmetic *arithmetic, ak_call *call,
                                       bool (*wants)(const ak_tensor *))
{
    for (size_t param = 0; call->def->params[param].name; param++)
        if (!is_setting(call, param))
            AK_TRY(stand_in(arithmetic, call, wants, &call->args[param], call->counts[param]));
    return ANEKIT_OK;
}

static bool reads_differently(const ak_tensor *tensor)
{
    const uint16_t *values = tensor->data;
    for (size_t i = 0, count = is_half(tensor) ? ak_count(tensor) : 0; i < count; i++)
        if (ak_half_enter(values[i]) != values[i])
            return true;
    return false;
}

anekit_status ak_sim_rounded(ak_arithmetic *arithmetic, ak_call *call)
{
    ak_call entered = *call;
    AK_TRY(stand_in_for_args(arithmetic, &entered, reads_differently));
    AK_TRY(ak_call_eval(&entered));
    for (size_t r = 0; r < call->result_count; r++) {
        const ak_tensor *result = &call->results[r];
        uint16_t *values = result->data;
        for (size_t i = 0, count = is_half(result) ? ak_count(result) : 0; i < count; i++)
            values[i] = ak_half_leave(values[i]);
    }
    return ANEKIT_OK;
}

static bool operands_are_halves(const ak_call *call)
{
    for (size_t param = 0; call->def->params[param].name; param++)
        for (size_t i = 0; !is_setting(call, param) && i < call->counts[param]; i++)
            if (!is_half(&call->args[param][i]) || ak_count(&call->args[param][i]) == 0)
                return false;
    return true;
}

static ak_sim_op *named_family(const ak_call *call)
{
    static const struct {
        const char *op;
        ak_sim_op *family;
    } families[] = {
        {"conv", ak_sim_conv},     {"matmul", ak_sim_matmul},       {"linear", ak_sim_matmul},
        {"einsum", ak_sim_matmul}, {"conv_transpose", ak_sim_conv}, {"softmax", ak_sim_softmax},
        {"cast", ak_sim_move},     {"layer_norm", ak_sim_norm},     {"instance_norm", ak_sim_norm},
        {"l2_norm", ak_sim_norm},
    };
    for (size_t i = 0; i < AK_COUNT(families); i++)
        if (ak_call_is(call, families[i].op))
            return families[i].family;
    return call->def->op_class == AK_CLASS_UNARY    ? ak_sim_unary
           : call->def->op_class == AK_CLASS_REDUCE ? ak_sim_reduce
                                                    : ak_sim_rounded;
}

static ak_sim_op *family_of(const ak_call *call)
{
    ak_op_class op_class = call->def->op_class;
    if (call->result_count == 0 || (call->result_count == 1 && ak_count(call->results) == 0))
        return ak_sim_rounded;
    if (op_class == AK_CLASS_BINARY && operands_are_halves(call))
        return ak_sim_binary;
    if (!is_half(call->results))
        return ak_sim_rounded;
    if (op_class == AK_CLASS_VIEW || op_class == AK_CLASS_MOVE)
        return is_half(call->args[0]) ? ak_sim_move : ak_sim_rounded;
    if (ak_call_is(call, "select"))
        return ak_sim_select;
    if (ak_call_is(call, "scaled_dot_product_attention"))
        return ak_sim_attention;
    return operands_are_halves(call) ? named_family(call) : ak_sim_rounded;
}

/* Whether no arithmetic of the chip's is involved. */
static bool is_exact(const ak_call *call)
{
    ak_op_class op_class = call->def->op_class;
    return op_class == AK_CLASS_CONSTEXPR || op_class == AK_CLASS_TYPE_ONLY ||
           op_class == AK_CLASS_READ_STATE || op_class == AK_CLASS_WRITE_STATE ||
           (call->op && ak_op_folds(call->op));
}

anekit_status ak_arithmetic_eval(void *context, ak_call *call)
{
    ak_arithmetic *arithmetic = context;
    if (is_exact(call))
        return ak_call_eval(call);
    ak_call halves = *call;
    const ak_tensor *results = call->results;
    AK_TRY(stand_in_for_args(arithmetic, &halves, is_wide));
    AK_TRY(stand_in(arithmetic, call, is_wide, &results, call->result_count));
    halves.results = (ak_tensor *)results;
    AK_TRY(family_of(&halves)(arithmetic, &halves));
    for (size_t i = 0; i < call->result_count; i++)
        if (is_wide(&call->results[i]))
            ak_copy_elements(&call->results[i], 0, &results[i], 0, ak_count(&results[i]));
    return ANEKIT_OK;
}
