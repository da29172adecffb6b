/* Rules about speed. Each gives a note. */
#include "chip/checker.h"

#include <inttypes.h>

/* The source says only "near 1500". */
#define SLOW_ATTENTION_LENGTH 1280
#define SLOW_BRANCH_COUNT 12

static bool is_activation(const ak_op *op)
{
    return op->result_count > 0 && op->def->op_class != AK_CLASS_VIEW && !ak_op_is(op, "cast");
}

static void check_working_set(ak_checker *checker, const ak_op *op)
{
    if (!is_activation(op) || ak_findings_refusal(checker->findings, op))
        return;
    const ak_value *result = op->results[0];
    size_t bytes = AK_MIN(ak_bytes(&result->tensor), 2 * ak_count(&result->tensor));
    if (bytes > (size_t)checker->family->operand_bytes)
        ak_flag(checker, result,
                "'%s' takes %.1f MB, and beyond 2 MB it streams through main memory", result->name,
                (double)bytes / (1 << 20));
}

static void check_narrow_width(ak_checker *checker, const ak_op *op)
{
    const anekit_type *type = &op->results[0]->tensor.type;
    int64_t height = ak_dims_product(type, 2, type->rank - 1);
    /* With only one position there is nothing to move. */
    if (type->dims[type->rank - 1] == 1 && (type->dims[0] > 1 || height > 1))
        ak_flag(checker, op->results[0],
                "this `conv` runs at a width of 1, in the shape %s, so "
                "most lanes hold padding",
                ak_shape_text(type).text);
}

static void check_attention_length(ak_checker *checker, const ak_op *op)
{
    const anekit_type *first = &ak_operand(op, 0)->tensor.type;
    if (first->rank < 2)
        return;
    int64_t queries = first->dims[first->rank - 2], keys = first->dims[first->rank - 1];
    if (!ak_op_is(op, "softmax")) {
        const anekit_type *key = &ak_operand(op, 1)->tensor.type;
        keys = key->dims[key->rank - 2];
    } else if (!ak_op_among(checker->reader[op->results[0]->id], "matmul einsum")) {
        return;
    }
    if (AK_MIN(queries, keys) >= SLOW_ATTENTION_LENGTH)
        ak_flag(checker, NULL,
                "attention over a full %" PRId64 " x %" PRId64 " matrix of scores "
                "is about three times as slow as in tiles",
                queries, keys);
}

static void check_branches(ak_checker *checker, const ak_op *op)
{
    size_t count = 0;
    for (size_t i = 0; i < op->args[0].count; i++) {
        const ak_value *value = ak_value_source(op->args[0].values[i]);
        count += value->op && !value->is_constant && value->op->def->op_class != AK_CLASS_MOVE &&
                 (i == 0 || op->args[0].values[i] != op->args[0].values[i - 1]);
    }
    if (count >= SLOW_BRANCH_COUNT)
        ak_flag(checker, NULL, "%zu branches rejoin here, and 12 took 9 s to compile", count);
}

typedef struct work {
    const ak_checker *checker;
    double flops, bytes;
    bool is_unknown;
} work;

static anekit_status add_work(void *context, const ak_op *op)
{
    work *total = context;
    ak_mac mac;
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_tensor *result = &op->results[i]->tensor;
        if (!total->checker->is_live[op->results[i]->id])
            continue;
        total->is_unknown |= !ak_type_is_static(&result->type) || op->block_count > 0;
        total->bytes += 2.0 * (double)ak_count(result);
        if (ak_match_mac(op, &mac))
            total->flops += 2.0 * (double)ak_count(result) * (double)mac.terms;
    }
    return ANEKIT_OK;
}

/* On the slowest published figures, and as if every value went through main memory, so that the
 * note is given only where it is sure. `estimate` has the real model. */
static void check_dispatch(ak_checker *checker, const ak_func *func)
{
    const ak_family *slowest = &ak_families[AK_M1], *quickest = &ak_families[AK_M5];
    work total = {checker};
    for (size_t i = 0; i < checker->findings->count; i++) {
        if (checker->findings->items[i].refused)
            return;
    }
    (void)ak_block_walk(func->body, add_work, &total);
    double work_ms =
        AK_MAX(total.flops / slowest->fp16_tflops / 1e9, total.bytes / slowest->weight_gb_s / 1e6);
    if (!total.is_unknown && work_ms < quickest->least_dispatch_ms)
        ak_flag(checker, NULL,
                "the work takes less time than a dispatch, which costs 0.07 to "
                "0.25 ms");
}

const ak_rule_check ak_speed_checks[] = {
    {AK_RULE_WORKING_SET, .op = check_working_set},
    {AK_RULE_NARROW_WIDTH, "conv", check_narrow_width},
    {AK_RULE_ATTENTION_TILE, "softmax scaled_dot_product_attention", check_attention_length},
    {AK_RULE_COMPILE_BLOWUP, "concat stack", check_branches},
    {AK_RULE_DISPATCH_BOUND, .func = check_dispatch},
    {0},
};
