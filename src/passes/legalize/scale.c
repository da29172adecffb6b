/* The multiply-accumulate is fixed point, so its accuracy depends on the scale of the products.
 * Powers of two move them into its range and change nothing else. */
#include "passes/legalize/legalizer.h"

#include <math.h>

/* Inputs may go beyond the samples, but not beyond a bound. */
#define MEASURED_HEADROOM 8.0
#define BOUND_HEADROOM 1.5
#define WANTED_SIZE 16.0 /* of a result that is scaled up */
#define LARGEST_EXPONENT 28

static double headroom(const ak_finding *finding)
{
    return finding->certainty == AK_RANGE_MEASURED ? MEASURED_HEADROOM : BOUND_HEADROOM;
}

/* The largest k for which size * 2^k stays within `limit`. */
static int exponent_within(double size, double limit)
{
    return (int)fmax(fmin(floor(log2(limit / size)), LARGEST_EXPONENT), -LARGEST_EXPONENT);
}

static double magnitude(ak_legalizer *z, const ak_value *value)
{
    ak_range range = ak_ranges_get(z->ranges, value);
    return ak_range_magnitude(&range);
}

static bool is_compressed(const ak_value *value)
{
    return value->is_constant && !value->tensor.data;
}

static ak_value *rescale(ak_emitter *e, const ak_op *op, const ak_mac *mac, int of_x, int of_weight)
{
    bool is_einsum = ak_op_is(op, "einsum");
    anekit_arg changes[3] = {{op->def->params[0].name, ak_emit_scale(e, ak_new(e, mac->x), of_x)}};
    changes[1] = (anekit_arg){op->def->params[!is_einsum].name,
                              ak_emit_scale(e, ak_new(e, mac->weight), of_weight)};
    changes[2] = (anekit_arg){"bias", NULL};
    ak_value *result = ak_emit_scale(e, ak_emit_like(e, op, changes, 3), -of_x - of_weight);
    return ak_emit_bias(e, result, ak_new_arg(e, op, "bias"),
                        ak_op_is(op, "linear") ? ak_result_type(op)->rank - 1 : 1);
}

static ak_value *scale_down(ak_legalizer *z, const ak_op *op)
{
    ak_mac mac;
    if (!ak_match_mac(op, &mac) || !ak_value_is_float(mac.x) || !isfinite(z->finding->reach))
        return NULL;
    int exponent = exponent_within(z->finding->reach * headroom(z->finding), AK_MAC_LIMIT);
    /* The larger operand has the fewest elements to lose among the subnormals. */
    bool on_weight = is_compressed(mac.x) ||
                     (!is_compressed(mac.weight) && magnitude(z, mac.weight) > magnitude(z, mac.x));
    return rescale(&z->emitter, op, &mac, on_weight ? 0 : exponent, on_weight ? exponent : 0);
}

static int room_to_grow(ak_legalizer *z, const ak_value *value)
{
    double size = magnitude(z, value) * (value->is_constant ? 1 : headroom(z->finding));
    return is_compressed(value) ? 0 : AK_MAX(exponent_within(size, AK_MAC_LIMIT), 0);
}

static ak_value *scale_up(ak_legalizer *z, const ak_op *op)
{
    ak_mac mac;
    if (!ak_match_mac(op, &mac) || !ak_value_is_float(mac.x))
        return NULL;
    double peak = ak_ranges_get(z->ranges, op->results[0]).peak_sum * headroom(z->finding);
    int exponent = AK_MIN(exponent_within(z->finding->reach, WANTED_SIZE),
                          exponent_within(peak, AK_MAC_LIMIT));
    int of_weight = AK_MIN(exponent, room_to_grow(z, mac.weight));
    int of_x = AK_MIN(exponent - of_weight, room_to_grow(z, mac.x));
    return of_x + of_weight > 0 ? rescale(&z->emitter, op, &mac, of_x, of_weight) : NULL;
}

/* The same slice, with the last two axes exchanged. It works on the op's own parameters, so that
 * the shape may be flexible. */
static ak_value *slice_flexible_rows(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int last = ak_operand_type(op, 0)->rank - 1;
    if (last < 1)
        return NULL;
    anekit_arg changes[AK_MAX_PARAMS] = {
        {"x", ak_emit_swap(e, ak_new_operand(e, op, 0), last - 1, last)}};
    size_t count = 1;
    for (int param = 1; op->def->params[param].name; param++) {
        if (op->args[param].count == 0)
            continue;
        const ak_tensor *old = &ak_operand(op, param)->tensor;
        if (!old->data)
            return NULL;
        ak_tensor swapped;
        changes[count++] =
            (anekit_arg){op->def->params[param].name, ak_emit_blank(e, &old->type, &swapped)};
        for (int axis = 0; swapped.data && axis <= last; axis++)
            ak_set(&swapped, (size_t)axis,
                   ak_get(old, (size_t)(axis < last - 1 ? axis : 2 * last - 1 - axis)));
    }
    ak_value *result = ak_emit_like(e, op, changes, count);
    const ak_value *mask = ak_op_arg(op, "squeeze_mask");
    if (mask &&
        (ak_get(&mask->tensor, (size_t)last) != 0 || ak_get(&mask->tensor, (size_t)last - 1) != 0))
        return result;
    last = ak_result_type(op)->rank - 1;
    return ak_emit_swap(e, result, last - 1, last);
}

static ak_value *split_rows(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    int last = ak_operand_type(op, 0)->rank - 1;
    if (last < 1)
        return NULL;
    ak_value *x = ak_emit_swap(e, ak_new_operand(e, op, 0), last - 1, last);
    ak_value *first = AK_EMIT_LIKE(e, op, {"x", x}, {"axis", ak_emit_int(e, last - 1)});
    for (size_t i = 1; i < op->result_count; i++)
        ak_rewrite_map(
            e->rewriter, op->results[i],
            ak_emit_swap(e, ak_emitted(e, anekit_value_result(first, i)), last - 1, last));
    return ak_emit_swap(e, first, last - 1, last);
}

#define BY_ROWS "slices H in place of W"

const ak_rewrite ak_scale_rewrites[] = {
    {AK_RULE_MAC_SATURATION, NULL, scale_down, "scaled the sum down by a power of two, and back",
     AK_ONCE | AK_ANY_SHAPE},
    {AK_RULE_MAC_UNDERFLOW, NULL, scale_up, "scaled the products up by a power of two, and back",
     AK_ONCE | AK_ANY_SHAPE},
    {AK_RULE_SLICE_WIDTH_SATURATION, "split", split_rows, BY_ROWS, AK_ANY_SHAPE},
    {AK_RULE_SLICE_WIDTH_SATURATION, NULL, ak_cut_by_axes, BY_ROWS},
    {AK_RULE_SLICE_WIDTH_SATURATION, "slice_by_index slice_by_size", slice_flexible_rows, BY_ROWS,
     AK_ANY_SHAPE},
    {0},
};
