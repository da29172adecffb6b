/* Rules that depend on the values. What samples show, or an input can attain, is a warning; a bound
 * that only grew is at most a note. */
#include "base/fp16.h"
#include "chip/reach.h"

#include <math.h>

#define MACS "conv linear matmul einsum conv_transpose"
#define TRANSPOSE_LIMIT 1000.0
/* fp16 rounds anything up to this to 0. */
#define FP16_UNDERFLOW 0x1p-25
/* And anything from this on to infinity. */
#define FP16_OVERFLOW 65520.0

/* The `select` that the op's result goes to, perhaps after more arithmetic, and on which side. */
static const ak_op *find_guard(const ak_checker *checker, const ak_op *op, bool *is_taken_if_true)
{
    for (int step = 0; step < 4; step++) {
        const ak_value *result = op->results[0];
        op = ak_sole_reader(checker, result);
        if (ak_op_is(op, "select")) {
            *is_taken_if_true = ak_op_arg(op, "a") == result;
            return op;
        }
        if (!op || (op->def->op_class != AK_CLASS_UNARY && op->def->op_class != AK_CLASS_BINARY))
            break;
    }
    return NULL;
}

/* The range of a unary op's input, less what a `select` on that input throws away afterwards. */
static ak_range guarded_input(ak_checker *checker, const ak_op *op)
{
    const ak_value *x = ak_operand(op, 0);
    ak_range range = ak_checked_range(checker, x);
    bool is_below = false;
    const ak_op *guard = find_guard(checker, op, &is_below);
    const ak_op *test = guard ? ak_op_arg(guard, "cond")->op : NULL;
    if (!test || !ak_op_among(test, "less less_equal greater greater_equal"))
        return range;
    double edge;
    int side = ak_operand(test, 0)->is_constant;
    const ak_value *tested = ak_operand(test, side);
    bool is_magnitude = ak_op_is(tested->op, "abs") && ak_operand(tested->op, 0) == x;
    if (!ak_value_scalar(ak_operand(test, 1 - side), &edge) || (tested != x && !is_magnitude))
        return range;
    bool keeps_edge = is_below == ak_op_among(test, "less_equal greater_equal");
    is_below ^= ak_op_among(test, "greater greater_equal") ^ side;
    if (!is_below)
        return range;
    edge = keeps_edge ? edge : nextafter(edge, -INFINITY);
    range.greatest = fmin(range.greatest, edge);
    range.open_above = false;
    if (is_magnitude) {
        range.least = fmax(range.least, -edge);
        range.open_below = false;
    }
    return range;
}

static void check_saturation(ak_checker *checker, const ak_op *op)
{
    ak_mac mac;
    ak_range sum = ak_checked_range(checker, op->results[0]);
    /* Any sum of unbounded inputs can overflow, on any machine. */
    if (ak_match_mac(op, &mac) && mac.saturates && !sum.peak_is_open &&
        sum.peak_sum >= AK_MAC_LIMIT)
        ak_flag_reach(checker, op->results[0], "a running sum of 32768 or more becomes infinite",
                      ak_phrase(checker, "the sum in this `%s`", op->def->name),
                      (ak_reach){sum.peak_sum, sum.peak_certainty});
}

static void check_underflow(ak_checker *checker, const ak_op *op)
{
    ak_mac mac;
    ak_range result = ak_checked_range(checker, op->results[0]);
    if (checker->asks_bounds || !ak_match_mac(op, &mac) || mac.terms <= 0 || !mac.saturates ||
        result.peak_is_open || result.peak_sum == 0)
        return;
    /* Without samples, no input can give an RMS above the bound. */
    bool is_measured = result.certainty == AK_RANGE_MEASURED;
    double size = is_measured ? result.rms : ak_range_magnitude(&result);
    double noise = AK_MAC_NOISE * sqrt((double)mac.terms);
    if (size == 0 || noise <= AK_MAC_NOISE_SHARE * size)
        return;
    ak_finding *finding = ak_flag(
        checker, op->results[0],
        "rounding each product adds noise of about %.2g to this `%s`, which is %.2g%% of its %s, "
        "%.3g",
        noise, op->def->name, fmin(100 * noise / size, 100),
        is_measured ? "RMS on the samples" : "largest possible result", size);
    finding->reach = size;
    finding->certainty = is_measured ? AK_RANGE_MEASURED : AK_RANGE_ATTAINED;
}

static void check_slice(ak_checker *checker, const ak_op *op)
{
    for (size_t i = 0; i < op->result_count; i++) {
        if (!ak_match_width_offset(op, i) || !checker->is_live[op->results[i]->id])
            continue;
        ak_reach top = ak_reach_magnitude(ak_checked_range(checker, op->results[i]));
        if (top.value > AK_SLICE_LIMIT) {
            ak_flag_operand(checker, ak_operand(op, 0),
                            "a slice at an offset in W makes magnitudes above 4094 infinite", top);
            return;
        }
    }
}

static void check_transposed_operand(ak_checker *checker, const ak_op *op)
{
    for (int param = 0; param < 2; param++) {
        const ak_value *value = ak_operand(op, param);
        if (value->is_constant || !ak_op_is(ak_value_source(value)->op, "transpose"))
            continue;
        ak_range sum = ak_checked_range(checker, op->results[0]);
        ak_reach top = ak_reach_magnitude(ak_checked_range(checker, value));
        if (!sum.peak_is_open && sum.peak_certainty != AK_RANGE_GROWN && sum.peak_sum > top.value)
            top = (ak_reach){sum.peak_sum, sum.peak_certainty};
        /* Attention has this form and runs everywhere, so a loose bound is not worth a note. */
        if (!top.is_open && top.certainty != AK_RANGE_GROWN && top.value >= TRANSPOSE_LIMIT) {
            ak_flag_reach(checker, value,
                          "`transpose` into `matmul` has given infinity for values in "
                          "the thousands",
                          "a value or a sum here", top);
            return;
        }
    }
}

static void check_round(ak_checker *checker, const ak_op *op)
{
    ak_range x = guarded_input(checker, op);
    double least_magnitude = fmax(x.least, -x.greatest);
    if (ak_range_magnitude(&x) >= AK_ROUND_LIMIT && least_magnitude < 2 * AK_ROUND_LIMIT)
        ak_flag_operand(checker, ak_operand(op, 0), "`round` is off by one from 1024 to 2047",
                        ak_reach_magnitude(x));
}

static void check_softplus(ak_checker *checker, const ak_op *op)
{
    ak_reach top = ak_reach_top(guarded_input(checker, op));
    if (top.value > AK_SOFTPLUS_LIMIT)
        ak_flag_operand(checker, ak_operand(op, 0), "`softplus` gives 0 above about 10.4", top);
}

/* As in 1 / (1 + exp(-x)), where an infinity gives the 0 that is wanted. */
static bool is_only_a_divisor(const ak_checker *checker, const ak_value *value)
{
    const ak_op *sum = ak_sole_reader(checker, value);
    if (!ak_op_is(sum, "add") || !ak_operand(sum, ak_operand(sum, 0) == value)->is_constant)
        return false;
    const ak_op *quotient = ak_sole_reader(checker, sum->results[0]);
    return ak_op_is(quotient, "inverse") ||
           (ak_op_is(quotient, "real_div") && ak_operand(quotient, 0) != sum->results[0]);
}

static void check_exp(ak_checker *checker, const ak_op *op)
{
    if (is_only_a_divisor(checker, op->results[0]))
        return;
    bool is_binary = ak_op_is(op, "exp2");
    ak_reach top = ak_reach_top(guarded_input(checker, op));
    if (is_binary ? top.value >= 16 : top.value > AK_EXP_LIMIT)
        ak_flag_operand(checker, ak_operand(op, 0),
                        is_binary ? "`exp2` is infinite from 16" : "`exp` is infinite from 11.094",
                        top);
}

static void check_square(ak_checker *checker, const ak_op *op)
{
    const ak_value *x = ak_match_square(op);
    if (!x || !ak_value_is_float(x))
        return;
    ak_reach top = ak_reach_magnitude(ak_checked_range(checker, x));
    if (!top.is_open && top.value >= AK_SQUARE_LIMIT)
        ak_flag_operand(checker, x, "the square of 256 or more is infinite", top);
}

static ak_reach sum_of_squares(ak_checker *checker, const ak_op *op)
{
    ak_range x = ak_checked_range(checker, ak_operand(op, 0));
    ak_range result = ak_checked_range(checker, op->results[0]);
    double count = (double)ak_op_reduced_count(op);
    if (ak_op_is(op, "reduce_sum")) {
        const ak_op *source = ak_value_source(ak_operand(op, 0))->op;
        if (!ak_match_square(source) || x.open_above ||
            ak_findings_find(checker->findings, source, AK_RULE_SQUARE_OVERFLOW))
            return (ak_reach){0};
        return result.certainty == AK_RANGE_MEASURED
                   ? ak_reach_top(result)
                   : (ak_reach){count * x.greatest, result.certainty};
    }
    if (result.certainty == AK_RANGE_MEASURED)
        return (ak_reach){result.peak_square_sum, AK_RANGE_MEASURED};
    bool is_centred = ak_op_among(op, "layer_norm instance_norm");
    double size = is_centred ? (x.greatest - x.least) / 2 : ak_range_magnitude(&x);
    return (ak_reach){count * size * size, x.is_uniform ? x.certainty : AK_RANGE_GROWN,
                      ak_range_is_open(&x)};
}

static void check_square_sum(ak_checker *checker, const ak_op *op)
{
    ak_reach top = sum_of_squares(checker, op);
    if (!top.is_open && top.value > AK_FP16_MAX && ak_value_is_float(ak_operand(op, 0)))
        ak_flag_reach(checker, ak_operand(op, 0), "a sum of squares above 65504 is infinite",
                      ak_phrase(checker, "the one in this `%s`", op->def->name), top)
            ->topic = "sum";
}

static void check_log_of_zero(ak_checker *checker, const ak_op *op)
{
    const ak_value *value = ak_operand(op, 0);
    ak_range x = ak_checked_range(checker, value);
    /* A `log` of an unbounded input says nothing of what its author relies on. */
    if (x.least + ak_op_float(op, "epsilon") > FP16_UNDERFLOW || x.open_below ||
        x.certainty == AK_RANGE_GROWN || checker->asks_bounds || ak_match_log_of_softmax(op) ||
        ak_op_is(ak_value_source(value)->op, "sigmoid"))
        return;
    ak_finding *finding = ak_flag(
        checker, value, "`log` gives %s, and '%s' %s %.6g",
        x.least < 0 ? "0 for a negative number, not NaN" : "-45440 for 0, not minus infinity",
        ak_value_label(value), x.certainty == AK_RANGE_MEASURED ? "falls to" : "can fall to",
        x.least);
    finding->topic = "log";
    finding->certainty = x.certainty;
}

static void check_trig(ak_checker *checker, const ak_op *op)
{
    ak_reach top = ak_reach_magnitude(ak_checked_range(checker, ak_operand(op, 0)));
    /* No source places the seams, but up to 1 there is no range to reduce. */
    if (top.value > 1 && !ak_findings_refusal(checker->findings, op))
        ak_flag_operand(
            checker, ak_operand(op, 0),
            ak_phrase(checker, "`%s` is off by up to 0.12 at some larger arguments", op->def->name),
            top);
}

static void check_mask(ak_checker *checker, const ak_op *op)
{
    const ak_value *scores = ak_op_arg(op, ak_op_is(op, "softmax") ? "x" : "attn_mask");
    const ak_value *fill = scores ? ak_checked_range(checker, scores).infinity : NULL;
    if (!fill)
        return;
    ak_finding *finding = ak_flag(checker, fill,
                                  "'%s' is infinite in fp16, and corrupts the "
                                  "softmax in '%s'",
                                  ak_value_label(fill), ak_op_label(op));
    finding->certainty = AK_RANGE_ATTAINED;
    if (fill->op) {
        finding->blamed = fill->op;
        finding->loc = fill->op->loc;
    } else if (fill->loc.line) {
        finding->loc = fill->loc;
    }
}

static void check_log_sum_exp(ak_checker *checker, const ak_op *op)
{
    double count = fmax((double)ak_op_reduced_count(op), 1), edge = log(AK_FP16_MAX / count);
    ak_range x = ak_checked_range(checker, ak_operand(op, 0));
    if (x.certainty == AK_RANGE_MEASURED) {
        ak_reach top = ak_reach_top(ak_checked_range(checker, op->results[0]));
        if (top.value > log(AK_FP16_MAX))
            ak_flag_reach(checker, ak_operand(op, 0),
                          "`reduce_log_sum_exp` gives 0 where its result "
                          "should pass 11.09",
                          "that result", top);
        return;
    }
    if (!x.is_uniform && x.greatest <= AK_EXP_LIMIT)
        x.certainty = AK_RANGE_GROWN; /* no one element is enough */
    if (x.greatest > edge)
        ak_flag_operand(checker, ak_operand(op, 0),
                        ak_phrase(checker,
                                  "`reduce_log_sum_exp` over %.0f elements gives 0 once they "
                                  "pass %.2f",
                                  count, edge),
                        ak_reach_top(x));
}

static void check_log_of_probability(ak_checker *checker, const ak_op *op)
{
    const ak_value *value = ak_operand(op, 0);
    const ak_op *softmax = ak_match_log_of_softmax(op);
    if ((!softmax && !ak_op_is(ak_value_source(value)->op, "sigmoid")) ||
        ak_op_float(op, "epsilon") > FP16_UNDERFLOW)
        return;
    ak_range probability = ak_checked_range(checker, value);
    if (softmax && probability.certainty != AK_RANGE_MEASURED) {
        ak_range logits = ak_checked_range(checker, ak_operand(softmax, 0));
        double others = fmax((double)ak_op_reduced_count(softmax) - 1, 1);
        probability.least = 1 / (1 + others * exp(logits.greatest - logits.least));
        /* A gap of 17 between two logits is enough, which trained models pass all the time. */
        probability.certainty = checker->asks_bounds ? logits.certainty : AK_RANGE_ATTAINED;
    }
    if (probability.least > FP16_UNDERFLOW ||
        (checker->asks_bounds && probability.certainty != AK_RANGE_ATTAINED))
        return;
    ak_finding *finding =
        ak_flag(checker, value, "`log` gives -45440 for a probability below 3e-8, %s",
                probability.certainty == AK_RANGE_MEASURED ? "which the samples produce"
                : softmax                                  ? "as when one logit is 17 below another"
                                                           : "as when the logit is below -17");
    finding->certainty = probability.certainty;
    if (!softmax) {
        finding->topic = "sigmoid";
        finding->fix = "write minimum(x, 0) - softplus(-abs(x))";
    }
    if (probability.certainty == AK_RANGE_GROWN || checker->asks_bounds)
        ak_doubt(finding, ANEKIT_FINDING_NOTE);
}

/* Core ML computes wider floats on the CPU; the direct routes have only fp16. */
static bool is_held_in_fp16(const ak_checker *checker, const ak_value *value)
{
    return ak_via_coreml(checker) ? value->tensor.type.dtype == ANEKIT_FP16
                                  : ak_value_is_float(value);
}

/* Whether an operand is itself too large, or is a mask's fill, which may well overflow. */
static bool inherits_overflow(ak_checker *checker, const ak_op *op)
{
    for (size_t param = 0; op->def->params[param].name; param++) {
        for (size_t i = 0; i < op->args[param].count; i++) {
            const ak_value *value = op->args[param].values[i];
            if (!ak_value_is_float(value))
                continue;
            ak_range range = ak_checked_range(checker, value);
            bool is_first_in_fp16 =
                ak_op_is(op, "cast") && (!value->op || !is_held_in_fp16(checker, value));
            if (range.least <= -AK_FP16_MAX ||
                (range.greatest >= FP16_OVERFLOW && !is_first_in_fp16))
                return true;
        }
    }
    return false;
}

static bool has_wrong_values(const ak_checker *checker, const ak_op *op)
{
    size_t count;
    const ak_finding *items = ak_findings_of(checker->findings, op, &count);
    for (size_t i = 0; i < count; i++)
        if (ak_rule_get(items[i].rule)->effect == AK_EFFECT_WRONG &&
            items[i].severity > ANEKIT_FINDING_NOTE)
            return true;
    return false;
}

static bool is_sum_of_exp(const ak_op *op)
{
    return ak_op_among(op, "reduce_sum reduce_log_sum") && ak_op_is(ak_operand(op, 0)->op, "exp");
}

/* What no narrower rule explains. Bounds say little here, as most sums can overflow. */
static void check_overflow(ak_checker *checker, const ak_op *op)
{
    if (op->result_count != 1 || !is_held_in_fp16(checker, op->results[0]) || op->block_count > 0 ||
        checker->asks_bounds || ak_op_among(op, "exp exp2"))
        return;
    ak_reach top = ak_reach_magnitude(ak_checked_range(checker, op->results[0]));
    if (is_sum_of_exp(op)) {
        ak_range terms = ak_checked_range(checker, ak_operand(op, 0));
        if (terms.certainty == AK_RANGE_ATTAINED && terms.is_uniform && !terms.open_above)
            top = (ak_reach){terms.greatest * (double)ak_op_reduced_count(op), AK_RANGE_ATTAINED};
        else if (top.certainty != AK_RANGE_MEASURED)
            return;
        else if (ak_op_is(op, "reduce_log_sum"))
            top.value = exp(ak_checked_range(checker, op->results[0]).greatest);
    } else if (top.certainty != AK_RANGE_MEASURED || isinf(top.value)) {
        return; /* what is infinite in fp32 too is no fault of fp16 */
    }
    if (top.value < FP16_OVERFLOW || has_wrong_values(checker, op) ||
        inherits_overflow(checker, op))
        return;
    ak_finding *finding = ak_flag_reach(checker, op->results[0], "fp16 is infinite above 65504",
                                        ak_phrase(checker, "this `%s`", op->def->name), top);
    if (is_sum_of_exp(op)) {
        finding->topic = "exp";
        finding->fix = "subtract the maximum before `exp`";
    }
}

const ak_rule_check ak_range_checks[] = {
    {AK_RULE_MAC_SATURATION, MACS, check_saturation, .needs_ranges = true},
    {AK_RULE_MAC_UNDERFLOW, MACS, check_underflow, .needs_ranges = true},
    {AK_RULE_SLICE_WIDTH_SATURATION, "slice_by_index slice_by_size crop split", check_slice,
     .needs_ranges = true},
    {AK_RULE_TRANSPOSE_MATMUL_INF, "matmul", check_transposed_operand, .needs_ranges = true},
    {AK_RULE_ROUND_LARGE, "round", check_round, .needs_ranges = true},
    {AK_RULE_SOFTPLUS_COLLAPSE, "softplus", check_softplus, .needs_ranges = true},
    {AK_RULE_EXP_OVERFLOW, "exp exp2", check_exp, .needs_ranges = true},
    {AK_RULE_SQUARE_OVERFLOW, "square mul pow", check_square, .needs_ranges = true},
    {AK_RULE_SQUARE_OVERFLOW,
     "reduce_sum reduce_sum_square reduce_l2_norm l2_norm layer_norm instance_norm",
     check_square_sum, .needs_ranges = true},
    {AK_RULE_NAN_LOST, "log", check_log_of_zero, .needs_ranges = true},
    {AK_RULE_TRIG_ACCURACY, "sin cos atan", check_trig, .needs_ranges = true},
    {AK_RULE_MASK_INFINITE, "softmax scaled_dot_product_attention", check_mask,
     .needs_ranges = true},
    {AK_RULE_LOGSUMEXP_OVERFLOW, "reduce_log_sum_exp", check_log_sum_exp, .needs_ranges = true},
    {AK_RULE_LOG_OF_SOFTMAX, "log", check_log_of_probability, .needs_ranges = true},
    {AK_RULE_FP16_OVERFLOW, NULL, check_overflow, .needs_ranges = true},
    {0},
};
