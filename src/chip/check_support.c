/* Rules about which ops and element types a chip has. */
#include "chip/checker.h"

#define GATHERS "gather gather_along_axis gather_nd"
#define BUFFER_OPS "tensor_buffer_to_tensor tensor_to_tensor_buffer"
#define STATE_OPS "read_state write_state coreml_update_state"

static void flag_doubtful_op(ak_checker *checker, const ak_op *op, const ak_op_support *row,
                             ak_finding **out)
{
    const char *name = op->def->name;
    if (row->on[checker->target.chip->generation] == AK_SUPPORT_UNKNOWN) {
        *out = ak_flag(checker, NULL, "nobody has shown that the engine takes `%s`", name);
        (*out)->evidence =
            ak_phrase(checker, "unknown: %s", row->remark ? row->remark : "no source has tried it");
        ak_doubt(*out, ANEKIT_FINDING_WARNING);
    } else if (row->disputed && !ak_via_coreml(checker)) {
        bool ran = ak_chip_in(checker->target.chip, row->measured);
        *out = ak_flag(checker, NULL, "`%s` %s", name,
                       ran ? "has run on this chip, but has failed to compile for others"
                           : "may fail to compile");
        (*out)->evidence = ak_phrase(checker, "disputed: %s", row->remark);
        ak_doubt(*out, ran ? ANEKIT_FINDING_NOTE : ANEKIT_FINDING_WARNING);
    }
}

static void check_labels(ak_checker *checker, const ak_op *op)
{
    if (ak_via_coreml(checker))
        return;
    ak_finding *finding =
        ak_flag(checker, NULL, "`classify` gives a label, which no port can hold");
    finding->topic = op->def->name;
    finding->fix = "return the probabilities; `run` picks the label on the CPU by itself";
    finding->evidence = "no source has tried it, and ports hold only numbers";
}

static void check_support(ak_checker *checker, const ak_op *op)
{
    const ak_op_support *row = ak_op_support_find(op->def->name);
    ak_finding *finding = NULL;
    /* The first three have checks of their own, and the last only describe a port. */
    if (ak_op_among(op, "classify " GATHERS " " STATE_OPS " " BUFFER_OPS))
        return;
    if (row->on[checker->target.chip->generation] != AK_SUPPORT_REJECTED)
        flag_doubtful_op(checker, op, row, &finding);
    else if (!ak_op_folds(op) || !ak_via_coreml(checker))
        finding = ak_flag(checker, NULL, "the engine has no `%s`", op->def->name);
    if (finding) {
        finding->topic = op->def->name;
        finding->fix = row->rewrite ? row->rewrite : finding->fix;
    }
}

static void check_gather(ak_checker *checker, const ak_op *op)
{
    const ak_value *indices = ak_op_arg(op, "indices");
    if (!indices->is_constant && !indices->tensor.data) {
        ak_flag(checker, indices, "`%s` with run-time indices %s", op->def->name,
                ak_via_coreml(checker) ? "is beyond the engine" : "may fail to compile");
    } else if (checker->target.chip->generation == AK_M1) {
        ak_finding *finding =
            ak_flag(checker, NULL, "M1 takes `%s` only in one narrow form", op->def->name);
        finding->topic = "constant";
        finding->fix = "the indices are constant, so use slices and `concat`";
    }
}

static void check_state(ak_checker *checker, const ak_op *op)
{
    ak_flag(checker, NULL, "`%s` needs Core ML, which keeps the state", op->def->name);
}

static bool has_dtype(const ak_value *value, uint32_t dtypes)
{
    return (AK_DTYPE(value->tensor.type.dtype) & dtypes) != 0;
}

#define WIDE_TYPES (AK_INT32 | AK_SHORTS | AK_DTYPE(ANEKIT_BF16))

static void flag_dtype(ak_checker *checker, const ak_value *value, const char *what)
{
    const char *dtype = anekit_dtype_name(value->tensor.type.dtype);
    ak_finding *finding =
        ak_flag(checker, value, "%s is %s, and the engine computes only in fp16", what, dtype);
    finding->topic = dtype;
    if (!ak_value_is_float(value))
        finding->fix = "use fp16, which holds integers up to 2048, or keep this on the CPU";
    /* The compiler accepts fp32 without computing in it, and nobody has tried 16-bit integers. */
    if (has_dtype(value, AK_DTYPE(ANEKIT_FP32) | AK_SHORTS) && !ak_via_coreml(checker))
        ak_doubt(finding, ANEKIT_FINDING_WARNING);
}

static bool check_activation_dtype(ak_checker *checker, const ak_value *value)
{
    const ak_op *op = checker->op;
    /* A port's elements may be moved about on their way to or from a cast. */
    bool only_moves = op->def->op_class == AK_CLASS_VIEW || op->def->op_class == AK_CLASS_MOVE;
    uint32_t refused = WIDE_TYPES | AK_DTYPE(ANEKIT_FP32) | (only_moves ? 0 : AK_BYTES);
    if (ak_op_among(op, "quantize dequantize conv_quantized"))
        refused = 0;
    bool is_index = value == ak_op_arg(op, "indices") ||
                    (value->op == op && !ak_value_is_float(value) &&
                     ak_op_among(op, "reduce_argmax reduce_argmin topk argsort"));
    if (!has_dtype(value, refused) || is_index)
        return false;
    flag_dtype(checker, value,
               ak_phrase(checker, "the %s of this `%s`", value->op == op ? "result" : "input",
                         op->def->name));
    return true;
}

static void check_cast(ak_checker *checker, const ak_op *op)
{
    const ak_value *result = op->results[0];
    if (has_dtype(result, AK_DTYPE(ANEKIT_BF16)))
        flag_dtype(checker, result, "the result of this `cast`");
    else if (has_dtype(result, AK_INT32) && checker->target.chip->generation == AK_M1)
        ak_flag(checker, result, "M1 cannot cast to int32")->topic = "cast";
}

static void check_op_dtype(ak_checker *checker, const ak_op *op)
{
    if (ak_op_is(op, "cast"))
        check_cast(checker, op);
    else if (!ak_findings_refusal(checker->findings, op) &&
             !ak_op_among(op, "classify " STATE_OPS " " BUFFER_OPS))
        ak_any_activation(checker, op, check_activation_dtype);
}

static const char *port_phrase(ak_checker *checker, const ak_value *port)
{
    return ak_phrase(checker, "%s '%s'", checker->is_output ? "output" : "input",
                     ak_value_label(port));
}

static void check_port_dtype(ak_checker *checker, const ak_value *port)
{
    bool gives_index = checker->is_output && has_dtype(port, AK_INT32 | AK_SHORTS) &&
                       ak_op_among(port->op, "cast reduce_argmax reduce_argmin topk argsort");
    if (has_dtype(port, AK_BOOL)) {
        ak_finding *finding = ak_flag(checker, port, "%s is bool, which a port cannot be",
                                      port_phrase(checker, port));
        finding->topic = "bool";
        finding->fix = "make it fp16, with the values 0 and 1";
    } else if (has_dtype(port, WIDE_TYPES) && !gives_index) {
        flag_dtype(checker, port, port_phrase(checker, port));
    }
}

static void check_fp32_port(ak_checker *checker, const ak_value *port)
{
    if (has_dtype(port, AK_DTYPE(ANEKIT_FP32)) && port->tensor.kind != AK_KIND_STATE)
        ak_flag(checker, port, "%s is fp32, which %s as a port", port_phrase(checker, port),
                checker->target.route == AK_ROUTE_E5RT ? "e5rt does not take"
                                                       : "only M3 and later take");
}

const ak_rule_check ak_support_checks[] = {
    {AK_RULE_OP_UNSUPPORTED, .op = check_support},
    {AK_RULE_OP_UNSUPPORTED, "classify", check_labels},
    {AK_RULE_GATHER, GATHERS, check_gather},
    {AK_RULE_STATE_OPS, STATE_OPS, check_state},
    {AK_RULE_DTYPE, .op = check_op_dtype, .port = check_port_dtype},
    {AK_RULE_FP32_IO, .port = check_fp32_port},
    {0},
};
