/* Measuring ranges, by running the function in fp32 on sample inputs. */
#include "base/map.h"
#include "chip/bounds.h"
#include "chip/running_sums.h"

#include <math.h>
#include <stdlib.h>

#define CHUNK 512

static void begin_measure(ak_measure *measure, const ak_value *value)
{
    if (!measure->value)
        *measure = (ak_measure){.value = value, .least = INFINITY, .greatest = -INFINITY};
}

void ak_measure_add(ak_measure *measure, const ak_value *value, const ak_tensor *tensor)
{
    begin_measure(measure, value);
    size_t count = tensor->type.dtype == ANEKIT_STRING || !tensor->data ? 0 : ak_count(tensor);
    ak_measure seen = *measure; /* a copy can stay in registers */
    double chunk[CHUNK];
    ak_tensor to = {.type = {ANEKIT_FP64, 1, {CHUNK}}, .data = chunk};
    for (size_t begin = 0; begin < count; begin += CHUNK) {
        size_t length = AK_MIN(count - begin, CHUNK);
        ak_copy_elements(&to, 0, tensor, begin, length);
        for (size_t i = 0; i < length; i++) {
            double element = chunk[i];
            if (element < seen.least)
                seen.least = element;
            if (element > seen.greatest)
                seen.greatest = element;
            if (isfinite(element)) {
                seen.square_total += element * element;
                seen.count++;
            } else if (isnan(element)) {
                seen.has_nan = true;
            }
        }
    }
    *measure = seen;
}

static anekit_status measure_square_sum(ak_call *call, ak_measure *measure)
{
    const ak_tensor *x = call->args[0];
    uint32_t axes = ak_op_reduced_axes(call->op);
    anekit_type kept = x->type;
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dims[axis] = axes >> axis & 1U ? 1 : kept.dims[axis];
    size_t groups = anekit_type_count(&kept), count = ak_count(x);
    double *sums = ak_call_scratch(call, 2 * groups, sizeof *sums);
    if (!sums)
        return ANEKIT_ERROR_MEMORY;
    double *squares = sums + groups;
    int64_t index[ANEKIT_MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++, ak_index_next(&x->type, index)) {
        int64_t group = 0;
        for (int axis = 0; axis < kept.rank; axis++)
            group = group * kept.dims[axis] + (axes >> axis & 1U ? 0 : index[axis]);
        double element = ak_get(x, i);
        sums[group] += element;
        squares[group] += element * element;
    }
    bool is_centred = ak_op_among(call->op, "layer_norm instance_norm");
    for (size_t group = 0; group < groups; group++) {
        double mean_part = sums[group] * sums[group] * (double)groups / (double)count;
        measure->peak_square_sum =
            fmax(measure->peak_square_sum, squares[group] - (is_centred ? mean_part : 0));
    }
    return ANEKIT_OK;
}

/* What a loop or a `cond` hands on is seen only when an op reads it. */
static void measure_block_values(ak_ranges *ranges, const ak_call *call)
{
    size_t param_count = ak_param_count(call->def);
    for (size_t param = 0; param < param_count; param++) {
        for (size_t i = 0; i < call->counts[param]; i++) {
            const ak_value *value = call->op->args[param].values[i];
            if (value->op ? value->op->block_count > 0 : value->block && value->block->parent)
                ak_measure_add(&ranges->measures[value->id], value, &call->args[param][i]);
        }
    }
}

static anekit_status eval_and_measure(void *context, ak_call *call)
{
    ak_ranges *ranges = context;
    const ak_op *op = call->op;
    double peak = 0;
    AK_TRY(ak_eval_with_running_sums(call, &peak));
    if (op->result_count == 0 || op->results[0]->is_constant)
        return ANEKIT_OK;
    measure_block_values(ranges, call);
    for (size_t i = 0; i < op->result_count; i++)
        ak_measure_add(&ranges->measures[op->results[i]->id], op->results[i], &call->results[i]);

    ak_measure *first = &ranges->measures[op->results[0]->id];
    if (ak_count(&call->results[0]) == 0)
        return ANEKIT_OK;
    /* These have no one order of adding, or are integers, so the totals stand for the sums. */
    if (ak_op_is(op, "conv_transpose") ||
        (ak_op_among(op, "linear matmul") && !ak_value_is_float(op->results[0])))
        peak = fmax(-first->least, first->greatest);
    first->peak_sum = fmax(first->peak_sum, peak);
    if (ak_op_among(op, "layer_norm instance_norm l2_norm reduce_l2_norm reduce_sum_square"))
        return measure_square_sum(call, first);
    return ANEKIT_OK;
}

static anekit_status reserve_measures(ak_ranges *ranges, anekit_diags *diags)
{
    if (!ranges->measures)
        ranges->measures = calloc((size_t)ranges->func->value_count + 1, sizeof(ak_measure));
    return ranges->measures ? ANEKIT_OK : ak_fail_memory(diags);
}

anekit_status ak_ranges_measure(ak_ranges *ranges, const ak_tensor *inputs, anekit_diags *diags)
{
    AK_TRY(reserve_measures(ranges, diags));
    if (!ranges->interpreter) {
        ak_interpreter_options options = {eval_and_measure, ranges, .widen = true};
        AK_TRY(ak_func_require_weights(ranges->func, diags));
        AK_TRY(ak_interpreter_create(ranges->func, &options, &ranges->interpreter, diags));
    }
    const ak_block *body = ranges->func->body;
    for (size_t i = 0; i < body->param_count; i++)
        ak_measure_add(&ranges->measures[body->params[i]->id], body->params[i], &inputs[i]);
    return ak_interpreter_run(ranges->interpreter, inputs, diags);
}

static void merge_measure(ak_measure *into, const ak_value *value, const ak_measure *from)
{
    begin_measure(into, value);
    into->least = fmin(into->least, from->least);
    into->greatest = fmax(into->greatest, from->greatest);
    into->square_total += from->square_total;
    into->count += from->count;
    into->peak_sum = fmax(into->peak_sum, from->peak_sum);
    into->peak_square_sum = fmax(into->peak_square_sum, from->peak_square_sum);
    into->has_nan |= from->has_nan;
}

static void adopt_values(ak_ranges *ranges, const ak_map *by_name, ak_value *const *values,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const ak_measure *from = ak_map_get_name(by_name, values[i]->name);
        if (from && !values[i]->is_constant)
            merge_measure(&ranges->measures[values[i]->id], values[i], from);
    }
}

static void adopt_block(ak_ranges *ranges, const ak_map *by_name, const ak_block *block)
{
    adopt_values(ranges, by_name, block->params, block->param_count);
    for (size_t i = 0; i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        adopt_values(ranges, by_name, op->results, op->result_count);
        for (size_t j = 0; j < op->block_count; j++)
            adopt_block(ranges, by_name, op->blocks[j]);
    }
}

anekit_status ak_ranges_adopt(ak_ranges *ranges, const ak_ranges *from, anekit_diags *diags)
{
    if (!from->measures)
        return ANEKIT_OK;
    AK_TRY(reserve_measures(ranges, diags));
    ak_map by_name = {0};
    bool has_memory = true;
    for (uint32_t id = 0; id < from->func->value_count && has_memory; id++) {
        ak_measure *measure = &from->measures[id];
        has_memory = !measure->value || ak_map_put_name(&by_name, measure->value->name, measure);
    }
    if (has_memory)
        adopt_block(ranges, &by_name, ranges->func->body);
    ak_map_free(&by_name);
    return has_memory ? ANEKIT_OK : ak_fail_memory(diags);
}
