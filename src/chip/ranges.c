/* The table of ranges, and the bounds of inputs and constants. */
#include "chip/bounds.h"

#include <math.h>
#include <stdlib.h>

/* A constant that has to be computed is left unbounded beyond this many elements. */
#define MAX_COMPUTED_COUNT ((size_t)1 << 26)

ak_bound ak_bound_between(double least, double greatest)
{
    return (ak_bound){.range = {least, greatest, AK_RANGE_GROWN}};
}

ak_bound ak_bound_unknown(anekit_dtype dtype)
{
    ak_bound bound = {0};
    if (dtype != ANEKIT_STRING)
        ak_dtype_range(dtype, &bound.range.least, &bound.range.greatest);
    /* Pixels and flags do take every value of their type. */
    bool is_open = anekit_dtype_bits(dtype) > 8;
    bound.range.open_below = is_open && bound.range.least < 0;
    bound.range.open_above = is_open;
    return bound;
}

ak_bound ak_bound_loosen(ak_bound bound)
{
    bound.range.certainty = AK_RANGE_GROWN;
    bound.range.is_uniform = false;
    return bound;
}

ak_bound ak_bound_hull(ak_bound a, ak_bound b)
{
    ak_range *range = &a.range;
    a.range.is_uniform = a.range.is_uniform && b.range.is_uniform && !(a.inputs & b.inputs) &&
                         range->least == b.range.least && range->greatest == b.range.greatest;
    a.inputs |= b.inputs;
    range->least = fmin(range->least, b.range.least);
    range->greatest = fmax(range->greatest, b.range.greatest);
    range->certainty = AK_MIN(range->certainty, b.range.certainty);
    range->open_below |= b.range.open_below;
    range->open_above |= b.range.open_above;
    range->has_nan |= b.range.has_nan;
    range->infinity = range->infinity ? range->infinity : b.range.infinity;
    return a;
}

bool ak_constant_data(ak_ranges *ranges, const ak_value *value, ak_tensor *out,
                      ak_storage **storage)
{
    *storage = NULL;
    *out = value->tensor;
    if (value->tensor.type.dtype == ANEKIT_STRING)
        return false;
    if (value->tensor.data)
        return true;
    if (!value->is_constant || !value->op || ranges->bounds[value->id].is_absent ||
        ak_count(&value->tensor) > MAX_COMPUTED_COUNT)
        return false;
    return ak_constant_evaluate(value, out, storage, NULL) == ANEKIT_OK;
}

static ak_bound constant_bound(ak_ranges *ranges, const ak_value *value)
{
    ak_tensor tensor;
    ak_storage *storage;
    if (!ak_constant_data(ranges, value, &tensor, &storage))
        return ak_bound_unknown(value->tensor.type.dtype);
    ak_measure measure = {0};
    ak_measure_add(&measure, value, &tensor);
    ak_storage_release(storage);

    ak_bound bound = {0};
    if (measure.least <= measure.greatest)
        bound = ak_bound_between(measure.least, measure.greatest);
    bound.range.certainty = AK_RANGE_ATTAINED;
    bound.range.has_nan = measure.has_nan;
    bound.range.infinity = isinf(ak_range_magnitude(&bound.range)) ? value : NULL;
    bound.range.is_uniform = bound.range.least == bound.range.greatest;
    return bound;
}

ak_bound ak_bound_of(ak_ranges *ranges, const ak_value *value)
{
    if (!value->block)
        return constant_bound(ranges, value);
    ak_bound *bound = &ranges->bounds[value->id];
    if (!bound->is_known) {
        bool is_absent = bound->is_absent;
        *bound = constant_bound(ranges, value);
        bound->is_known = true;
        bound->is_absent = is_absent;
    }
    return *bound;
}

/* An end at or beyond the type's limit says nothing, unless an infinite constant put it there. */
static void fit_to_type(ak_range *range, anekit_dtype dtype)
{
    ak_range limit = ak_bound_unknown(dtype).range;
    if (!isinf(range->least) && !isinf(range->greatest))
        range->infinity = NULL;
    if (!(range->least > limit.least) && !(range->infinity && isinf(range->least))) {
        range->least = limit.least;
        range->open_below = limit.open_below;
    }
    if (!(range->greatest < limit.greatest) && !(range->infinity && isinf(range->greatest))) {
        range->greatest = limit.greatest;
        range->open_above = limit.open_above;
    }
    range->least = fmin(range->least, limit.greatest);
    range->greatest = fmax(range->greatest, limit.least);
}

typedef struct dependence {
    const ak_ranges *ranges;
    uint64_t inputs;
    bool is_absent;
} dependence;

static void add_dependence(void *context, const ak_value *value)
{
    dependence *on = context;
    on->is_absent |= value->blob_path && !value->tensor.data;
    if (value->block) {
        on->inputs |= on->ranges->bounds[value->id].inputs;
        on->is_absent |= on->ranges->bounds[value->id].is_absent;
    }
}

static void bound_block(ak_ranges *ranges, const ak_block *block);

static void bound_results(ak_ranges *ranges, const ak_op *op)
{
    for (size_t i = 0; i < op->block_count; i++)
        bound_block(ranges, op->blocks[i]);
    dependence on = {ranges};
    ak_op_each_use(op, add_dependence, &on);
    for (size_t i = 0; i < op->result_count; i++) {
        const ak_value *result = op->results[i];
        ak_bound *bound = &ranges->bounds[result->id];
        if (result->is_constant || result->tensor.data) {
            bound->is_absent = on.is_absent;
            continue;
        }
        ak_mac mac;
        *bound = ak_bound_op(ranges, op, i);
        if (!ak_match_mac(op, &mac))
            bound->range.peak_sum = 0;
        fit_to_type(&bound->range, result->tensor.type.dtype);
        bound->inputs = on.inputs;
        bound->is_known = true;
    }
}

static void bound_block(ak_ranges *ranges, const ak_block *block)
{
    for (size_t i = 0; i < block->param_count; i++) {
        ak_bound *bound = &ranges->bounds[block->params[i]->id];
        *bound = ak_bound_unknown(block->params[i]->tensor.type.dtype);
        bound->is_known = true;
        bound->inputs = block->parent ? UINT64_MAX : UINT64_C(1) << i % 64;
        bound->range.is_uniform = !block->parent;
        bound->range.certainty = block->parent ? AK_RANGE_GROWN : AK_RANGE_ATTAINED;
    }
    for (size_t i = 0; i < block->op_count; i++)
        bound_results(ranges, block->ops[i]);
}

anekit_status ak_ranges_create(const ak_func *func, ak_ranges **out, anekit_diags *diags)
{
    *out = NULL;
    ak_ranges *ranges = calloc(1, sizeof *ranges);
    ak_bound *bounds = calloc((size_t)func->value_count + 1, sizeof *bounds);
    if (!ranges || !bounds) {
        free(ranges);
        free(bounds);
        return ak_fail_memory(diags);
    }
    ak_module_retain(func->module);
    ranges->func = func;
    ranges->bounds = bounds;
    *out = ranges;
    return ANEKIT_OK;
}

void ak_ranges_destroy(ak_ranges *ranges)
{
    if (!ranges)
        return;
    ak_interpreter_destroy(ranges->interpreter);
    anekit_module_destroy(ranges->func->module);
    ak_arena_free(&ranges->scratch);
    free(ranges->measures);
    free(ranges->bounds);
    free(ranges);
}

ak_range ak_ranges_bound(ak_ranges *ranges, const ak_value *value)
{
    /* This takes a pass over the weights, which a table that only measures can do without. */
    if (!ranges->is_bounded) {
        ranges->is_bounded = true;
        bound_block(ranges, ranges->func->body);
    }
    return ak_bound_of(ranges, value).range;
}

ak_range ak_ranges_get(ak_ranges *ranges, const ak_value *value)
{
    ak_range bound = ak_ranges_bound(ranges, value);
    const ak_measure *seen = ranges->measures && value->block ? &ranges->measures[value->id] : NULL;
    if (!seen || !seen->value)
        return bound;
    bool has_numbers = seen->least <= seen->greatest;
    return (ak_range){
        .least = has_numbers ? seen->least : 0,
        .greatest = has_numbers ? seen->greatest : 0,
        .certainty = AK_RANGE_MEASURED,
        .has_nan = seen->has_nan,
        .peak_sum = seen->peak_sum,
        .peak_certainty = AK_RANGE_MEASURED,
        .rms = seen->count > 0 ? sqrt(seen->square_total / seen->count) : 0,
        .peak_square_sum = seen->peak_square_sum,
        .infinity = bound.infinity,
    };
}
