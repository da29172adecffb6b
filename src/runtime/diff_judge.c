/* Telling an op's own fault from error that it inherited, and from faults that do no harm. */
#include "base/fp16.h"
#include "chip/patterns.h"
#include "chip/running_sums.h"
#include "chip/samples.h"
#include "ir/interpreter.h"
#include "runtime/diff.h"

#include <math.h>

/* Four times the most that rounding a result to fp16 can cost. */
#define ROUNDING_ERROR 0x1p-9
/* Below this fp16 is subnormal, and its error no longer shrinks with the value. */
#define LEAST_SCALE 0x1p-14
/* Of casts and reshapes to look through. */
#define MOST_STEPS 16

typedef struct judge {
    const ak_func *func;
    const anekit_sample *sample;
    double tolerance;
    ak_diff_verdict *verdict;
    ak_diff_run run;
    ak_interpreter *exact; /* the whole program in fp32 */
    ak_interpreter *local; /* op by op, on values that we choose */
    ak_diff_suspect *suspects;
    size_t suspect_count;
    ak_arena scratch;
    anekit_diags *diags;
} judge;

/* ak_get, with the usual types inline: every element of every value comes through here. */
static inline double element_at(const ak_tensor *tensor, size_t index)
{
    const char *bytes = tensor->data;
    if (tensor->type.dtype == ANEKIT_FP32) {
        float element;
        memcpy(&element, bytes + index * sizeof element, sizeof element);
        return element;
    }
    if (tensor->type.dtype == ANEKIT_FP16) {
        uint16_t bits;
        memcpy(&bits, bytes + index * sizeof bits, sizeof bits);
        return ak_fp16_to_float(bits);
    }
    return ak_get(tensor, index);
}

typedef struct size {
    double rms, peak; /* of the finite elements, and never below LEAST_SCALE */
} size;

static size size_of(const ak_tensor *tensor)
{
    double total = 0, peak = LEAST_SCALE;
    size_t finite_count = 0;
    for (size_t i = 0, count = ak_count(tensor); i < count; i++) {
        double element = element_at(tensor, i);
        if (isfinite(element)) {
            total += element * element;
            peak = AK_MAX(peak, fabs(element));
            finite_count++;
        }
    }
    return (size){fmax(sqrt(total / (double)AK_MAX(finite_count, 1)), LEAST_SCALE), peak};
}

static double element_error(double wanted, double got, double scale)
{
    if (wanted == got || (isnan(wanted) && isnan(got)))
        return 0;
    return isfinite(wanted) && isfinite(got) ? fabs(got - wanted) / AK_MAX(fabs(wanted), scale)
                                             : INFINITY;
}

/* A NaN in `wanted` that `exact` lacks was made of inherited infinities, and says nothing. */
static double own_error(const ak_value *value, const ak_tensor *wanted, const ak_tensor *got,
                        const ak_tensor *exact, size_t *worst)
{
    *worst = 0;
    if (!ak_shape_equal(&wanted->type, &got->type))
        return INFINITY;
    bool is_float = ak_value_is_float(value),
         is_aligned = ak_shape_equal(&wanted->type, &exact->type);
    double scale = is_float ? size_of(wanted).rms : 1, largest = 0;
    for (size_t i = 0, count = ak_count(wanted); i < count; i++) {
        double a = element_at(wanted, i), b = element_at(got, i);
        double error = is_float ? element_error(a, b, scale) : fabs(a - b);
        if (error > largest && (!isnan(a) || (is_aligned && isnan(element_at(exact, i))))) {
            largest = error;
            *worst = i;
        }
    }
    return largest;
}

/* The argmax, argmin, topk or argsort whose indices these are, or NULL. */
static const ak_op *choice_behind(const ak_value *value)
{
    for (int step = 0; step < MOST_STEPS && value->op &&
                       (value->op->def->op_class == AK_CLASS_VIEW || ak_op_is(value->op, "cast"));
         step++)
        value = ak_operand(value->op, 0);
    const ak_op *op = value->op;
    if (op && ak_op_is(op, "topk"))
        return value == op->results[0] ? NULL : op;
    return ak_op_among(op, "reduce_argmax reduce_argmin argsort") ? op : NULL;
}

/* Rounding may break a near tie either way, so an index is as wrong as the element that it picks.
 */
static double choice_error(const judge *j, const ak_op *op, const ak_tensor *exact,
                           const ak_tensor *got)
{
    const ak_tensor *x = ak_interpreter_get(j->exact, ak_operand(op, 0));
    int axis = (int)(ak_op_int(op, "axis") + x->type.rank) % x->type.rank;
    size_t length = (size_t)x->type.dims[axis];
    size_t inner = (size_t)ak_dims_product(&x->type, axis + 1, x->type.rank);
    size_t picks =
        ak_count(exact) / AK_MAX(ak_count(x) / AK_MAX(length, 1), 1); /* along the axis */
    double peak = size_of(x).peak, largest = 0;
    for (size_t i = 0, count = ak_count(exact); i < count; i++) {
        double best = ak_get(exact, i), picked = ak_get(got, i);
        if (best == picked)
            continue;
        if (!(best >= 0 && best < (double)length && picked >= 0 && picked < (double)length))
            return INFINITY;
        size_t first = i / (picks * inner) * length * inner + i % inner;
        largest = fmax(largest, element_error(ak_get(x, first + (size_t)best * inner),
                                              ak_get(x, first + (size_t)picked * inner), peak));
    }
    return largest;
}

/* Rounding builds up along a program, so this is judged on the tensor's scale, not the element's.
 */
static double total_error(const judge *j, const ak_value *value, const ak_tensor *got)
{
    const ak_tensor *exact = ak_interpreter_get(j->exact, value);
    const ak_op *choice = choice_behind(value);
    bool is_aligned = ak_shape_equal(&exact->type, &got->type);
    if (is_aligned && choice && ak_operand(choice, 0)->tensor.type.rank > 0)
        return choice_error(j, choice, exact, got);
    if (!ak_value_is_float(value) || !is_aligned)
        return own_error(value, exact, got, exact, &(size_t){0});
    /* A probability is judged against 1, however small it happens to be. */
    size scale = ak_op_is(ak_value_source(value)->op, "sigmoid") ? (size){1, 1} : size_of(exact);
    double total = 0, largest = 0;
    size_t count = ak_count(exact);
    for (size_t i = 0; i < count; i++) {
        double error = element_error(element_at(exact, i), element_at(got, i), scale.peak);
        total += error * error;
        largest = AK_MAX(largest, error);
    }
    return fmax(largest, sqrt(total / (double)AK_MAX(count, 1)) * scale.peak / scale.rms);
}

/* Over the outputs and states: those in `by_id`, or without it those of the local interpreter. */
static double port_error(const judge *j, const ak_tensor *by_id, const ak_value **worst)
{
    const ak_func *func = j->func;
    double largest = 0;
    for (size_t i = 0; i < func->info.input_count + func->info.output_count; i++) {
        const ak_value *port = i < func->info.input_count
                                   ? func->body->params[i]
                                   : func->outputs[i - func->info.input_count];
        if (!j->run.ports[port->id].data)
            continue;
        double error =
            total_error(j, port, by_id ? &by_id[port->id] : ak_interpreter_get(j->local, port));
        if (worst && (error > largest || !*worst))
            *worst = port;
        largest = fmax(largest, error);
    }
    return largest;
}

static anekit_status start_local(judge *j)
{
    ak_tensor *inputs;
    ak_arena_reset(&j->scratch);
    AK_TRY(ak_sample_load(&j->scratch, j->func, j->sample, &inputs, j->diags));
    for (size_t i = 0; i < j->func->body->param_count; i++)
        ak_interpreter_set(j->local, j->func->body->params[i], &inputs[i]);
    return ANEKIT_OK;
}

static anekit_status step_local(judge *j, const ak_op *op, anekit_diags *diags)
{
    if (!ak_op_folds(op))
        return ak_interpreter_run_op(j->local, op, diags);
    for (size_t i = 0; i < op->result_count; i++)
        ak_interpreter_set(j->local, op->results[i], ak_interpreter_get(j->exact, op->results[i]));
    return ANEKIT_OK;
}

static bool keep(judge *j, const ak_tensor *tensor, ak_tensor *out)
{
    *out = *tensor;
    out->data = ak_arena_alloc(&j->verdict->arena, ak_bytes(tensor) + 1, 1);
    return out->data && memcpy(out->data, tensor->data, ak_bytes(tensor));
}

/* These give whole numbers, so they have no rounding error. */
static bool is_whole(const ak_value *value)
{
    return ak_op_among(value->op, "round floor ceil");
}

static anekit_status compare_result(judge *j, const ak_value *value)
{
    ak_diff_verdict *verdict = j->verdict;
    const ak_tensor *wanted = ak_interpreter_get(j->local, value);
    ak_diff_suspect suspect = {value, .got = &j->run.values[value->id]};
    suspect.error =
        own_error(value, wanted, suspect.got, ak_interpreter_get(j->exact, value), &suspect.worst);
    ak_diff_row row = {value, total_error(j, value, suspect.got), suspect.error};
    bool is_suspect = suspect.error > (is_whole(value) ? 0 : ROUNDING_ERROR) && row.error > 0 &&
                      value->op->def->op_class != AK_CLASS_IMPURE &&
                      ak_shape_equal(&wanted->type, &suspect.got->type);
    if (!AK_PUSH(&verdict->arena, verdict->rows, verdict->row_count, row) ||
        (is_suspect && !(keep(j, wanted, &suspect.wanted) &&
                         AK_PUSH(&verdict->arena, j->suspects, j->suspect_count, suspect))))
        return ak_fail_memory(j->diags);
    ak_interpreter_set(j->local, value, suspect.got);
    return ANEKIT_OK;
}

static anekit_status compare_ops(judge *j)
{
    AK_TRY(start_local(j));
    for (size_t i = 0; i < j->func->body->op_count; i++) {
        const ak_op *op = j->func->body->ops[i];
        AK_TRY(step_local(j, op, j->diags));
        for (size_t r = 0; r < op->result_count; r++) {
            const ak_value *value = op->results[r];
            ak_tensor *seen = &j->run.values[value->id];
            if (seen->data)
                AK_TRY(compare_result(j, value));
            else if (ak_diff_is_compared(value) &&
                     !keep(j, ak_interpreter_get(j->local, value), seen))
                return ak_fail_memory(j->diags);
        }
    }
    return ANEKIT_OK;
}

static void inject(const ak_diff_suspect *suspect, ak_tensor *tensor)
{
    if (!ak_shape_equal(&tensor->type, &suspect->got->type))
        return;
    bool is_float = ak_value_is_float(suspect->value);
    double scale = size_of(&suspect->wanted).rms;
    double allowed = is_float && !is_whole(suspect->value) ? ROUNDING_ERROR : 0;
    for (size_t i = 0, count = ak_count(tensor); i < count; i++) {
        double wanted = ak_get(&suspect->wanted, i), got = ak_get(suspect->got, i);
        if (element_error(wanted, got, scale) <= allowed)
            continue;
        bool adds = is_float && isfinite(wanted) && isfinite(ak_get(tensor, i));
        ak_set(tensor, i, adds ? ak_get(tensor, i) + (got - wanted) : got);
    }
}

/* The chip makes 0 of inf * 0 and of inf - inf, so an infinity may do no harm there. */
static void clear_new_nans(ak_tensor *tensor, const ak_tensor *exact)
{
    size_t count = ak_shape_equal(&tensor->type, &exact->type) ? ak_count(tensor) : 0;
    for (size_t i = 0; i < count; i++)
        if (isnan(ak_get(tensor, i)) && !isnan(ak_get(exact, i)))
            ak_set(tensor, i, 0);
}

/* Whether the first `count` suspects alone, in a program that is otherwise exact, are too much. */
static anekit_status is_harmful(judge *j, size_t count, bool on_chip, bool *out)
{
    AK_TRY(start_local(j));
    const ak_diff_suspect *next = j->suspects;
    *out = true;
    for (size_t i = 0; i < j->func->body->op_count; i++) {
        const ak_op *op = j->func->body->ops[i];
        anekit_status status = step_local(j, op, NULL);
        if (status != ANEKIT_OK) /* as on an index that a fault took out of range */
            return status == ANEKIT_ERROR_MEMORY ? ak_fail_memory(j->diags) : ANEKIT_OK;
        for (size_t r = 0; r < op->result_count; r++) {
            const ak_value *value = op->results[r];
            ak_tensor tensor = *ak_interpreter_get(j->local, value);
            if (on_chip && ak_diff_is_compared(value) && ak_value_is_float(value))
                clear_new_nans(&tensor, ak_interpreter_get(j->exact, value));
            if (next < j->suspects + count && next->value == value)
                inject(next++, &tensor);
        }
    }
    *out = port_error(j, NULL, NULL) > j->tolerance;
    return ANEKIT_OK;
}

/* The shortest run of suspects that does harm ends with the culprit. */
static anekit_status find_culprit(judge *j, bool on_chip)
{
    size_t harmless = 0, harmful = j->suspect_count + 1;
    while (harmful - harmless > 1) {
        size_t count = harmful > j->suspect_count ? j->suspect_count : (harmless + harmful) / 2;
        bool does_harm = false;
        AK_TRY(is_harmful(j, count, on_chip, &does_harm));
        *(does_harm ? &harmful : &harmless) = count;
    }
    j->verdict->culprit = harmful <= j->suspect_count ? &j->suspects[harmful - 1] : NULL;
    return ANEKIT_OK;
}

/* Where `round` itself is wrong and is an output, being off by 1 in 2000 is still off by 1. */
static void find_wrong_whole_number(judge *j)
{
    ak_diff_verdict *verdict = j->verdict;
    for (size_t i = 0; i < j->func->info.output_count; i++) {
        const ak_value *output = j->func->outputs[i], *source = ak_value_source(output);
        for (size_t s = 0; is_whole(source) && !verdict->culprit && s < j->suspect_count; s++) {
            const ak_diff_suspect *suspect = &j->suspects[s];
            double error = fabs(ak_get(suspect->got, suspect->worst) -
                                ak_get(&suspect->wanted, suspect->worst));
            if (suspect->value != source || !(error > j->tolerance))
                continue;
            verdict->culprit = suspect;
            verdict->error = error;
            verdict->worst_port = output;
        }
    }
}

static anekit_status eval_in_fp32(void *context, ak_call *call)
{
    (void)context;
    return ak_eval_with_running_sums(call, &(double){0});
}

static anekit_status judge_sample(judge *j, const ak_diff_subject *subject)
{
    ak_diff_verdict *verdict = j->verdict;
    ak_interpreter_options options = {eval_in_fp32, .widen = true, .keep_values = true};
    ak_tensor *inputs;
    AK_TRY(ak_diff_run_device(subject, j->sample, &verdict->arena, &j->run, j->diags));
    AK_TRY(ak_interpreter_create(j->func, &options, &j->exact, j->diags));
    AK_TRY(ak_interpreter_create(j->func, &options, &j->local, j->diags));
    AK_TRY(ak_sample_load(&verdict->arena, j->func, j->sample, &inputs, j->diags));
    AK_TRY(ak_interpreter_run(j->exact, inputs, j->diags));
    AK_TRY(compare_ops(j));
    verdict->error = port_error(j, j->run.ports, &verdict->worst_port);
    verdict->probe_passes = port_error(j, j->run.values, NULL) <= j->tolerance;
    if (verdict->error > j->tolerance)
        AK_TRY(find_culprit(j, subject->target.chip != NULL));
    else
        find_wrong_whole_number(j);
    verdict->operands = j->run.values;
    for (size_t i = 0; i < j->func->body->param_count; i++)
        verdict->operands[j->func->body->params[i]->id] = inputs[i];
    return ANEKIT_OK;
}

anekit_status ak_diff_judge(const ak_diff_subject *subject, const anekit_sample *sample,
                            double tolerance, ak_diff_verdict *out, anekit_diags *diags)
{
    *out = (ak_diff_verdict){0};
    judge j = {subject->func, sample, tolerance, out, .diags = diags};
    anekit_status status = judge_sample(&j, subject);
    ak_interpreter_destroy(j.exact);
    ak_interpreter_destroy(j.local);
    ak_arena_free(&j.scratch);
    return status;
}
