/* The last op of a classifier. MIL gives it a list of labels and has it return a dictionary; here
 * both are vectors, in the order of the labels. */
#include "ops/registry.h"

enum {
    PROBABILITIES,
    CLASSES
};

static anekit_status classify_infer(ak_call *call)
{
    const anekit_type *classes = &call->args[CLASSES]->type;
    const anekit_type *scores = &call->args[PROBABILITIES]->type;
    if (classes->rank != 1 || classes->dims[0] < 1)
        return ak_call_invalid(call, "'classes' must be a list of one label or more");
    if (ak_type_is_static(scores) && anekit_type_count(scores) != (size_t)classes->dims[0])
        return ak_call_invalid(call, "there are %zu labels for probabilities of the shape %s",
                               anekit_type_count(classes), ak_shape_text(scores).text);
    AK_TRY(ak_call_set_result_count(call, 2));
    call->results[0].type = (anekit_type){classes->dtype};
    call->results[1].type = (anekit_type){ANEKIT_FP32, 1, {classes->dims[0]}};
    return ANEKIT_OK;
}

static anekit_status classify_eval(ak_call *call)
{
    const ak_tensor *scores = call->args[PROBABILITIES];
    size_t count = ak_count(scores);
    size_t best = 0;
    for (size_t i = 1; i < count; i++) {
        if (ak_get(scores, i) > ak_get(scores, best))
            best = i;
    }
    ak_copy_elements(&call->results[0], 0, call->args[CLASSES], best, 1);
    ak_copy_elements(&call->results[1], 0, scores, 0, count);
    return ANEKIT_OK;
}

static const ak_param classify_params[] = {
    {"probabilities", AK_FLOATS}, {"classes", AK_STRING | AK_DTYPE(ANEKIT_INT64), AK_CONST}, {0}};

const ak_op_def ak_ops_classify[] = {
    {"classify", 0, AK_CLASS_OTHER, classify_params, classify_infer, classify_eval},
    {0},
};
