/* Bounds of multiply-accumulates: of the result, and of the running sum. */
#include "chip/bounds.h"
#include "ops/window.h"

#include <math.h>

#define CHUNK 1024

/* A weight as [outer, terms, inner], summed over the middle axis. */
typedef struct weight_layout {
    size_t outer, terms, inner;
} weight_layout;

typedef struct sum_bound {
    double least, greatest, peak;
} sum_bound;

/* Each term takes whichever end of x suits it, which an input can do. */
static inline void add_term(sum_bound *sum, float weight, double least, double greatest)
{
    double a = weight * least, b = weight * greatest;
    sum->least += a < b ? a : b;
    sum->greatest += b > a ? b : a;
    double reach = -sum->least > sum->greatest ? -sum->least : sum->greatest;
    sum->peak = reach > sum->peak ? reach : sum->peak;
}

static void add_terms(sum_bound *sums, bool is_one_sum, const float *weights, size_t count,
                      const ak_range *x)
{
    sum_bound sum = *sums; /* a copy can stay in registers */
    for (size_t i = 0; is_one_sum && i < count; i++)
        add_term(&sum, weights[i], x->least, x->greatest);
    *sums = sum;
    for (size_t i = 0; !is_one_sum && i < count; i++)
        add_term(&sums[i], weights[i], x->least, x->greatest);
}

static bool sum_weights(ak_ranges *ranges, const ak_tensor *weight, weight_layout layout,
                        const ak_range *x, sum_bound *out)
{
    sum_bound *sums = AK_NEW(&ranges->scratch, sum_bound, layout.inner);
    if (!sums)
        return false;
    *out = (sum_bound){INFINITY, -INFINITY, 0};
    bool is_one_sum = layout.inner == 1;
    size_t line = is_one_sum ? layout.terms : layout.inner, group = layout.terms * layout.inner;
    float chunk[CHUNK];
    ak_tensor to = {.type = {ANEKIT_FP32, 1, {CHUNK}}, .data = chunk};
    for (size_t at = 0, count = ak_count(weight), length; at < count; at += length) {
        length = AK_MIN(line - at % line, CHUNK);
        ak_copy_elements(&to, 0, weight, at, length);
        add_terms(sums + at % layout.inner, is_one_sum, chunk, length, x);
        for (size_t i = 0; (at + length) % group == 0 && i < layout.inner; i++) {
            *out =
                (sum_bound){fmin(out->least, sums[i].least), fmax(out->greatest, sums[i].greatest),
                            fmax(out->peak, sums[i].peak)};
            sums[i] = (sum_bound){0};
        }
    }
    return out->least <= out->greatest;
}

static bool find_layout(const ak_op *op, const ak_mac *mac, const ak_value *weight,
                        weight_layout *out)
{
    const anekit_type *type = &weight->tensor.type;
    size_t count = ak_count(&weight->tensor);
    if (count == 0 || mac->terms <= 0 || !ak_op_among(op, "conv linear matmul"))
        return false;
    bool sums_last_axis =
        !ak_op_is(op, "matmul") || type->rank == 1 ||
        (weight == mac->x ? !ak_op_int(op, "transpose_x") : ak_op_int(op, "transpose_y") != 0);
    out->terms = (size_t)mac->terms;
    out->inner = sums_last_axis ? 1 : (size_t)type->dims[type->rank - 1];
    out->outer = count / out->terms / out->inner;
    return true;
}

/* Padding adds zeros, and a kernel that overhangs its input never has all of its taps in it. */
static ak_bound account_for_padding(ak_ranges *ranges, const ak_op *op, ak_bound x)
{
    ak_call call;
    ak_window window;
    bool is_known = ak_op_call(op, &ranges->scratch, &call, NULL) == ANEKIT_OK &&
                    ak_conv_window(&call, &window) == ANEKIT_OK;
    bool is_padded = !is_known, overhangs = !is_known;
    for (int i = 0; is_known && i < window.rank; i++) {
        is_padded |= window.pad_before[i] != 0 || window.pad_after[i] != 0;
        overhangs |= window.in[i] <= (window.kernel[i] - 1) * window.dilations[i];
    }
    if (is_padded) {
        x.range.least = fmin(x.range.least, 0);
        x.range.greatest = fmax(x.range.greatest, 0);
    }
    return overhangs ? ak_bound_loosen(x) : x;
}

static bool bound_by_weights(ak_ranges *ranges, const ak_op *op, const ak_mac *mac,
                             const ak_value *weight, ak_bound x, ak_bound *out)
{
    weight_layout layout;
    ak_tensor data;
    ak_storage *storage;
    sum_bound sum;
    if (!weight->is_constant || !find_layout(op, mac, weight, &layout) ||
        !ak_constant_data(ranges, weight, &data, &storage))
        return false;
    bool is_summed = sum_weights(ranges, &data, layout, &x.range, &sum);
    ak_storage_release(storage);
    if (!is_summed)
        return false;
    *out = ak_bound_between(sum.least, sum.greatest);
    out->range.peak_sum = sum.peak;
    out->range.peak_certainty = x.range.is_uniform ? AK_RANGE_ATTAINED : AK_RANGE_GROWN;
    return true;
}

/* The rows of a softmax sum to 1, so their product with anything is an average of it. */
static bool is_average(const ak_op *op, const ak_mac *mac)
{
    return ak_op_is(op, "matmul") && !ak_op_int(op, "transpose_x") &&
           ak_op_is(mac->x->op, "softmax") &&
           ak_op_reduced_axes(mac->x->op) == 1U << (mac->x->tensor.type.rank - 1);
}

/* The diagonal of x times its own transpose holds sums of squares. */
static bool is_gram(const ak_op *op, const ak_mac *mac)
{
    return ak_op_is(op, "matmul") && mac->x == mac->weight &&
           ak_op_int(op, "transpose_x") != ak_op_int(op, "transpose_y");
}

static ak_bound bound_by_ends(const ak_op *op, const ak_mac *mac, ak_bound x, ak_bound weight)
{
    ak_bound term = is_average(op, mac) ? ak_bound_loosen(weight) : ak_bound_product(x, weight);
    double terms = is_average(op, mac) ? 1 : (double)mac->terms;
    bool is_exact = !ak_op_is(op, "conv_transpose");
    ak_bound out = ak_bound_product(term, ak_bound_between(is_exact ? terms : 0, terms));
    out.range.peak_sum = ak_range_magnitude(&out.range);
    out.range.peak_is_open = ak_range_is_open(&out.range);
    bool is_uniform = term.range.is_uniform || (is_gram(op, mac) && x.range.is_uniform);
    out.range.peak_certainty = is_uniform && is_exact ? AK_RANGE_ATTAINED : AK_RANGE_GROWN;
    return out;
}

bool ak_bound_mac(ak_ranges *ranges, const ak_op *op, ak_bound *out)
{
    ak_mac mac;
    if (!ak_match_mac(op, &mac))
        return false;
    bool is_swapped = mac.x->is_constant && ak_op_is(op, "matmul");
    const ak_value *weight = is_swapped ? mac.x : mac.weight;
    ak_bound x = ak_bound_of(ranges, is_swapped ? mac.weight : mac.x);
    /* Leaving the weights unread here keeps most models quick to check. */
    if (ak_range_is_open(&x.range) || mac.terms == ANEKIT_DIM_UNKNOWN) {
        *out = ak_bound_unknown(op->results[0]->tensor.type.dtype);
        out->range.peak_sum = out->range.greatest;
        out->range.peak_is_open = true;
        return true;
    }
    if (ak_op_is(op, "conv"))
        x = account_for_padding(ranges, op, x);
    if (is_average(op, &mac) || !bound_by_weights(ranges, op, &mac, weight, x, out)) {
        ak_bound other = ak_bound_of(ranges, weight);
        *out = is_swapped ? bound_by_ends(op, &mac, other, x) : bound_by_ends(op, &mac, x, other);
    }
    ak_arena_reset(&ranges->scratch);
    if (mac.bias)
        *out = ak_bound_sum(*out, ak_bound_of(ranges, mac.bias));
    *out = ak_bound_loosen(*out);
    return true;
}
