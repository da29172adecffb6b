/* States: tensors that last from run to run. coremltools writes its coreml_update_state to a
 * package as write_state followed by read_state, so no file holds that op. */
#include "ops/registry.h"
#include "ops/shapes.h"

enum {
    INPUT,
    DATA
};

static anekit_status write_infer(ak_call *call)
{
    AK_TRY(ak_require_shape(call, DATA, &call->args[INPUT]->type));
    return ak_call_set_result_count(call, 0);
}

static anekit_status write_eval(ak_call *call)
{
    ak_tensor state = *call->args[INPUT];
    ak_copy_elements(&state, 0, call->args[DATA], 0, ak_count(&state));
    return ANEKIT_OK;
}

static const ak_param read_params[] = {{"input", AK_VALUES, .kinds = 1U << AK_KIND_STATE}, {0}};
static const ak_param write_params[] = {
    {"input", AK_VALUES, AK_SAME, .kinds = 1U << AK_KIND_STATE}, {"data", AK_VALUES, AK_SAME}, {0}};

const ak_op_def ak_ops_state[] = {
    {"read_state", 18, AK_CLASS_READ_STATE, read_params, ak_infer_like_input, ak_eval_copy},
    {"write_state", 18, AK_CLASS_WRITE_STATE, write_params, write_infer, write_eval},
    {0},
};
