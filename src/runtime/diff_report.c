/* A verdict, put into words: the place, the rule and the values. */
#include "chip/check.h"
#include "chip/layer.h"
#include "chip/report.h"
#include "chip/samples.h"
#include "runtime/diff.h"

#include <math.h>
#include <stdlib.h>

typedef struct report {
    anekit_diff_result result;
    ak_arena arena;
    bool out_of_memory;
} report;

static void *checked(report *r, void *memory)
{
    r->out_of_memory |= !memory;
    return memory;
}

#define KEEP(r, object) checked((r), ak_arena_copy(&(r)->arena, &(object), sizeof(object)))

static const char *keep_text(report *r, const char *text)
{
    return text ? checked(r, ak_arena_strdup(&r->arena, text)) : NULL;
}

static void add_values(report *r, const ak_func *func, const ak_diff_verdict *verdict)
{
    const anekit_diff_value **values =
        checked(r, AK_NEW(&r->arena, const anekit_diff_value *, verdict->row_count + 1));
    bool *is_output = checked(r, AK_NEW(&r->arena, bool, func->value_count + 1));
    if (!values || !is_output)
        return;
    for (size_t i = 0; i < func->info.output_count; i++)
        is_output[func->outputs[i]->id] = true;
    for (size_t i = 0; i < verdict->row_count; i++) {
        const ak_diff_row *row = &verdict->rows[i];
        const ak_op *op = row->value->op;
        anekit_diff_value value = {keep_text(r, row->value->name), op->def->name, op->loc.line,
                                   is_output[row->value->id],      row->error,    row->own_error};
        values[i] = KEEP(r, value);
    }
    r->result.values = values;
    r->result.value_count = verdict->row_count;
}

static size_t broadcast_position(const anekit_type *type, const anekit_diff_fault *fault)
{
    size_t position = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t at = fault->index[fault->rank - (size_t)(type->rank - axis)];
        position = position * (size_t)type->dims[axis] + (type->dims[axis] == 1 ? 0 : (size_t)at);
    }
    return position;
}

static void add_operands(report *r, const ak_diff_verdict *verdict, anekit_diff_fault *fault)
{
    const ak_op *op = verdict->culprit->value->op;
    ak_op_class op_class = op->def->op_class;
    bool is_elementwise =
        op_class == AK_CLASS_UNARY || op_class == AK_CLASS_BINARY || ak_op_among(op, "select cast");
    const anekit_diff_operand **operands = NULL;
    for (size_t param = 0; op->def->params[param].name; param++) {
        for (size_t i = 0; i < op->args[param].count; i++) {
            const ak_value *value = op->args[param].values[i];
            const ak_tensor *tensor =
                value->tensor.data ? &value->tensor : &verdict->operands[value->id];
            if (!tensor->data || ak_count(tensor) == 0 ||
                (value->is_constant && !ak_value_is_float(value)))
                continue;
            bool has_element = is_elementwise && (size_t)tensor->type.rank <= fault->rank;
            size_t first = has_element ? broadcast_position(&tensor->type, fault) : 0;
            anekit_diff_operand operand = {op->def->params[param].name, keep_text(r, value->name),
                                           NAN, NAN};
            for (size_t at = first, end = has_element ? first + 1 : ak_count(tensor); at < end;
                 at++) {
                operand.least = fmin(operand.least, ak_get(tensor, at));
                operand.greatest = fmax(operand.greatest, ak_get(tensor, at));
            }
            const anekit_diff_operand *kept = KEEP(r, operand);
            r->out_of_memory |= !AK_PUSH(&r->arena, operands, fault->operand_count, kept);
        }
    }
    fault->operands = operands;
}

/* Diagnostics know how to cut an excerpt, and to make it safe to print. */
static void set_place(report *r, const ak_func *func, const ak_op *op, const char *name,
                      anekit_diff_fault *fault)
{
    anekit_diags *excerpts = checked(r, anekit_diags_create());
    ak_loc caret = ak_caret_at(op->loc, op);
    ak_report(excerpts, ANEKIT_SEVERITY_NOTE, "", &caret, "%s", name);
    const anekit_diag *diag = checked(r, (void *)anekit_diags_at(excerpts, 0));
    size_t length = 0;
    const char *layer = ak_guess_layer(op, &length);
    if (diag) {
        anekit_place place = {keep_text(r, func->info.name),
                              keep_text(r, name),
                              op->def->name,
                              layer ? checked(r, ak_arena_strndup(&r->arena, layer, length)) : NULL,
                              diag->line,
                              diag->column,
                              keep_text(r, diag->excerpt),
                              diag->excerpt_column};
        fault->place = KEEP(r, place);
        fault->file = keep_text(r, diag->file);
    }
    anekit_diags_destroy(excerpts);
}

/* The gravest finding that predicts wrong values at the op. Off the chips only fp16's limits hold.
 */
static const ak_finding *find_cause(const ak_findings *findings, const ak_op *op, bool on_chip)
{
    size_t count;
    const ak_finding *items = ak_findings_of(findings, op, &count), *cause = NULL;
    for (size_t i = 0; i < count; i++) {
        ak_rule_id rule = items[i].rule;
        bool fits =
            on_chip ? ak_rule_get(rule)->effect == AK_EFFECT_WRONG || rule == AK_RULE_SQRT_FUSION
                    : rule == AK_RULE_EXP_OVERFLOW || rule == AK_RULE_SQUARE_OVERFLOW ||
                          rule == AK_RULE_FP16_OVERFLOW;
        bool is_beyond_the_sample =
            items[i].severity == ANEKIT_FINDING_NOTE && items[i].certainty == AK_RANGE_ATTAINED;
        if (fits && !is_beyond_the_sample && (!cause || items[i].severity > cause->severity))
            cause = &items[i];
    }
    return cause;
}

/* A mask's infinite fill can go wrong before it gets to the softmax, as in (1 - mask) * -inf. */
static const ak_finding *find_mask(const ak_findings *findings, ak_ranges *ranges,
                                   const ak_value *value)
{
    const ak_value *fill = ak_ranges_bound(ranges, value).infinity;
    for (size_t i = 0; fill && i < findings->count; i++)
        if (findings->items[i].rule == AK_RULE_MASK_INFINITE && findings->items[i].value == fill)
            return &findings->items[i];
    return NULL;
}

static bool is_tie(const ak_op *op, const anekit_diff_fault *fault)
{
    return ak_op_is(op, "round") && fault->operand_count > 0 &&
           fabs(fault->operands[0]->least - fault->got) == 0.5;
}

/* For a fault that the checker does not foresee. */
static void describe_by_values(report *r, const ak_op *op, bool on_chip, anekit_diff_fault *fault)
{
    const char *what = "is wrong on its own inputs, by more than rounding to fp16 explains";
    if (on_chip && isnan(fault->wanted)) {
        what = "gives NaN in fp32, which the engine never does";
        fault->rule = ak_rule_get(AK_RULE_NAN_LOST)->id;
        fault->fix = "keep the operands in the range where the op is defined";
    } else if (is_tie(op, fault)) {
        what = "sends a tie away from zero here, and to the even neighbour in fp32";
        fault->fix = "if ties matter, write floor(x + 0.5), which is the same everywhere";
    }
    fault->message = checked(r, ak_arena_format(&r->arena, "`%s` %s", op->def->name, what));
}

static void set_cause(report *r, const ak_func *func, const ak_value *value,
                      const ak_finding *cause, anekit_diff_fault *fault)
{
    const ak_op *op = cause ? cause->blamed : value->op;
    set_place(r, func, op, op == value->op ? value->name : ak_op_label(op), fault);
    if (!cause)
        return;
    const ak_rule *rule = ak_rule_get(cause->rule);
    fault->rule = rule->id;
    fault->message = keep_text(r, cause->message);
    fault->fix = keep_text(r, cause->fix);
    fault->evidence = cause->evidence ? keep_text(r, cause->evidence)
                                      : checked(r, ak_rule_evidence(&r->arena, rule));
}

static anekit_status add_fault(report *r, const ak_diff_subject *subject,
                               const anekit_sample *sample, const ak_diff_verdict *verdict,
                               anekit_diags *diags)
{
    const ak_diff_suspect *culprit = verdict->culprit;
    const anekit_type *type = &culprit->got->type;
    int64_t *index = AK_NEW(&r->arena, int64_t, ANEKIT_MAX_RANK);
    if (!index)
        return ak_fail_memory(diags);
    size_t rest = culprit->worst;
    for (int axis = type->rank - 1; axis >= 0; rest /= (size_t)type->dims[axis--])
        index[axis] = (int64_t)(rest % (size_t)type->dims[axis]);
    anekit_diff_fault fault = {.own_error = culprit->error,
                               .index = index,
                               .rank = (size_t)type->rank,
                               .wanted = ak_get(&culprit->wanted, culprit->worst),
                               .got = ak_get(culprit->got, culprit->worst)};
    add_operands(r, verdict, &fault);

    ak_target target = subject->target;
    target.chip = target.chip ? target.chip : ak_chip_of(AK_M4);
    ak_ranges *ranges;
    ak_findings findings;
    AK_TRY(ak_samples_measure(subject->func, sample, 1, &ranges, diags));
    anekit_status status = ak_check(subject->func, ranges, target, &findings, diags);
    if (status == ANEKIT_OK) {
        bool on_chip = subject->target.chip != NULL;
        const ak_finding *cause = is_tie(culprit->value->op, &fault)
                                      ? NULL
                                      : find_cause(&findings, culprit->value->op, on_chip);
        if (!cause && isnan(fault.wanted))
            cause = find_mask(&findings, ranges, culprit->value);
        set_cause(r, subject->func, culprit->value, cause, &fault);
        if (!cause)
            describe_by_values(r, culprit->value->op, on_chip, &fault);
    }
    ak_findings_free(&findings);
    ak_ranges_destroy(ranges);
    r->result.first = KEEP(r, fault);
    return status;
}

static const char *explain(report *r, const ak_diff_verdict *verdict)
{
    for (size_t i = 0; i < verdict->row_count; i++)
        if (verdict->rows[i].value->op->def->op_class == AK_CLASS_IMPURE &&
            verdict->rows[i].error > r->result.tolerance)
            return "the program draws random numbers without a seed, so no two runs agree";
    if (verdict->probe_passes)
        return "the error goes away when every value is returned, so it comes from how the device "
               "fuses ops";
    for (size_t i = 0; i < verdict->row_count; i++)
        if (verdict->rows[i].error > r->result.tolerance)
            return checked(r,
                           ak_arena_format(&r->arena,
                                           "no op is at fault: ordinary rounding builds up or is "
                                           "amplified, and first passes the tolerance at '%s'",
                                           verdict->rows[i].value->name));
    return "no op is at fault: ordinary rounding builds up or is amplified";
}

anekit_status ak_diff_report(const ak_diff_subject *subject, const anekit_sample *sample,
                             const ak_diff_verdict *verdict, double tolerance,
                             anekit_diff_result **out, anekit_diags *diags)
{
    *out = NULL;
    report *r = malloc(sizeof *r);
    if (!r)
        return ak_fail_memory(diags);
    *r = (report){{verdict->error <= tolerance, tolerance, .error = verdict->error}};
    r->result.worst_port = keep_text(r, verdict->worst_port ? verdict->worst_port->name : NULL);
    add_values(r, subject->func, verdict);
    anekit_status status =
        verdict->culprit ? add_fault(r, subject, sample, verdict, diags) : ANEKIT_OK;
    if (!r->result.ok && !verdict->culprit)
        r->result.explanation = explain(r, verdict);
    if (status == ANEKIT_OK && r->out_of_memory)
        status = ak_fail_memory(diags);
    if (status == ANEKIT_OK)
        *out = &r->result;
    else
        anekit_diff_result_destroy(&r->result);
    return status;
}

void anekit_diff_result_destroy(anekit_diff_result *result)
{
    report *r = (report *)result;
    if (r)
        ak_arena_free(&r->arena);
    free(r);
}
