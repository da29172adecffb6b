/* Runs the rules over a function. */
#include "base/map.h"
#include "chip/checker.h"

#include <stdio.h>

struct ak_finding_run {
    uint32_t begin, count;
};

static const ak_rule_check *const tables[] = {ak_support_checks, ak_shape_checks, ak_form_checks,
                                              ak_range_checks, ak_speed_checks};

typedef struct check_list {
    const ak_rule_check **items;
    size_t count;
} check_list;

typedef struct run {
    ak_checker checker;
    check_list active; /* the checks that may apply on the target */
    ak_map by_kind;    /* from an op's name to the check_list of those that look at it */
} run;

static const char *vphrase(ak_checker *checker, const char *format, va_list args) AK_PRINTF(2, 0);
static const char *vphrase(ak_checker *checker, const char *format, va_list args)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, args);
    const char *copy = ak_arena_strdup(&checker->findings->arena, text);
    checker->out_of_memory |= !copy;
    return copy ? copy : "";
}

const char *ak_phrase(ak_checker *checker, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = vphrase(checker, format, args);
    va_end(args);
    return text;
}

static void set_severity(const ak_checker *checker, const ak_rule *rule, ak_finding *finding)
{
    finding->suspected = !ak_rule_applies(checker->rule, checker->target);
    bool fails = rule->effect == AK_EFFECT_COMPILE || rule->effect == AK_EFFECT_RUN;
    if (finding->suspected || rule->effect == AK_EFFECT_SLOW) {
        finding->severity = ANEKIT_FINDING_NOTE;
    } else if (fails && ak_via_coreml(checker)) {
        finding->severity = ANEKIT_FINDING_NOTE;
        finding->refused = true;
    } else if (rule->strength == AK_DISPUTED) {
        bool ran = ak_chip_in(checker->target.chip, rule->ran);
        finding->severity = ran ? ANEKIT_FINDING_NOTE : ANEKIT_FINDING_WARNING;
    } else {
        finding->severity = fails ? ANEKIT_FINDING_ERROR : ANEKIT_FINDING_WARNING;
        finding->refused = fails;
    }
}

ak_finding *ak_flag(ak_checker *checker, const ak_value *value, const char *format, ...)
{
    const ak_rule *rule = ak_rule_get(checker->rule);
    const ak_op *op = checker->op;
    ak_finding finding = {checker->rule, .op = op,    .value = value,
                          .blamed = op,  .topic = "", .fix = rule->rewrite};
    finding.loc = op ? op->loc : checker->port ? checker->port->loc : checker->func->loc;
    set_severity(checker, rule, &finding);
    va_list args;
    va_start(args, format);
    finding.message = vphrase(checker, format, args);
    va_end(args);

    ak_findings *findings = checker->findings;
    if (AK_PUSH(&findings->arena, findings->items, findings->count, finding))
        return &findings->items[findings->count - 1];
    checker->out_of_memory = true;
    return &checker->discarded;
}

void ak_doubt(ak_finding *finding, anekit_finding_severity severity)
{
    finding->severity = AK_MIN(finding->severity, severity);
    finding->refused = false;
}

const ak_op *ak_sole_reader(const ak_checker *checker, const ak_value *value)
{
    return value->use_count == 1 ? checker->reader[value->id] : NULL;
}

const char *ak_value_label(const ak_value *value)
{
    return value->name ? value->name : "a literal";
}

bool ak_any_activation(ak_checker *checker, const ak_op *op,
                       bool (*visit)(ak_checker *checker, const ak_value *value))
{
    for (size_t i = 0; i < op->result_count; i++) {
        if (visit(checker, op->results[i]))
            return true;
    }
    for (size_t param = 0; op->def->params[param].name; param++) {
        for (size_t i = 0; i < op->args[param].count; i++) {
            const ak_value *value = op->args[param].values[i];
            if (!value->is_constant && !value->tensor.data && visit(checker, value))
                return true;
        }
    }
    return false;
}

/* The IR keeps no position for it: it is the first "} ->" outside all braces and strings. */
ak_loc ak_return_loc(ak_checker *checker)
{
    ak_loc at = checker->func->loc;
    if (checker->return_loc.source)
        return checker->return_loc;
    checker->return_loc = at;
    if (!at.source || !at.source->text || at.line == 0)
        return at;
    int depth = 0;
    bool in_string = false, is_escaped = false;
    for (; at.offset + 1 < at.source->size_bytes; at.offset++, at.column++) {
        const char *text = at.source->text + at.offset;
        if (!in_string && depth == 0 && text[0] == '-' && text[1] == '>')
            return checker->return_loc = at;
        in_string ^= *text == '"' && !is_escaped;
        is_escaped = in_string && *text == '\\' && !is_escaped;
        depth += in_string ? 0 : (*text == '{') - (*text == '}');
        if (*text == '\n') {
            at.line++;
            at.column = 0;
        }
    }
    return checker->return_loc;
}

static void mark_use(void *context, const ak_value *value)
{
    ak_checker *checker = context;
    if (value->block) {
        checker->is_live[value->id] = true;
        checker->reader[value->id] = checker->op;
    }
}

static bool is_live(const ak_checker *checker, const ak_op *op)
{
    for (size_t i = 0; i < op->result_count; i++) {
        if (checker->is_live[op->results[i]->id])
            return true;
    }
    return ak_op_has_effects(op);
}

static void mark_block(ak_checker *checker, const ak_block *block)
{
    for (size_t i = 0; i < block->result_count; i++) {
        if (block->results[i]->block)
            checker->is_live[block->results[i]->id] = true;
    }
    for (size_t i = block->op_count; i-- > 0;) {
        const ak_op *op = block->ops[i];
        if (!is_live(checker, op))
            continue;
        checker->op = op;
        ak_op_each_use(op, mark_use, checker);
        for (size_t j = 0; j < op->block_count; j++)
            mark_block(checker, op->blocks[j]);
    }
    checker->op = NULL;
}

static const check_list *checks_for(run *state, const ak_op *op)
{
    ak_arena *arena = &state->checker.scratch;
    check_list *list = ak_map_get_name(&state->by_kind, op->def->name);
    if (list)
        return list;
    list = AK_NEW(arena, check_list, 1);
    if (!list || !ak_map_put_name(&state->by_kind, op->def->name, list))
        return NULL;
    for (size_t i = 0; i < state->active.count; i++) {
        const ak_rule_check *check = state->active.items[i];
        if (check->op && (!check->ops || ak_op_among(op, check->ops)) &&
            !AK_PUSH(arena, list->items, list->count, check))
            return NULL;
    }
    return list;
}

static void run_check(ak_checker *checker, const ak_rule_check *check, const ak_op *op)
{
    size_t before = checker->findings->count;
    checker->rule = check->rule;
    check->op(checker, op);
    if (!check->needs_ranges || checker->findings->count > before || op->result_count == 0 ||
        ak_ranges_get(checker->ranges, op->results[0]).certainty != AK_RANGE_MEASURED)
        return;
    checker->asks_bounds = true;
    check->op(checker, op);
    checker->asks_bounds = false;
}

static void check_block(run *state, const ak_block *block);

static void check_op(run *state, const ak_op *op)
{
    ak_checker *checker = &state->checker;
    bool folds = ak_op_folds(op);
    if (!is_live(checker, op) || (folds && op->def->op_class != AK_CLASS_CONSTEXPR))
        return;
    const check_list *checks = checks_for(state, op);
    checker->out_of_memory |= !checks;
    struct ak_finding_run *found = &checker->findings->by_op[op->id];
    found->begin = (uint32_t)checker->findings->count;
    checker->op = op;
    for (size_t i = 0; checks && i < checks->count; i++) {
        if (folds && checks->items[i]->rule != AK_RULE_OP_UNSUPPORTED)
            continue;
        /* What Core ML leaves on the CPU meets none of the engine's other faults. */
        if (ak_via_coreml(checker) && ak_findings_refusal(checker->findings, op))
            break;
        run_check(checker, checks->items[i], op);
        found->count = (uint32_t)checker->findings->count - found->begin;
    }
    checker->op = NULL;
    for (size_t i = 0; i < op->block_count; i++)
        check_block(state, op->blocks[i]);
}

static void check_block(run *state, const ak_block *block)
{
    for (size_t i = 0; i < block->op_count; i++)
        check_op(state, block->ops[i]);
}

/* Core ML converts its ports itself, so only the direct routes have rules about them. */
static void check_ports(run *state, ak_value *const *ports, size_t count, bool is_output)
{
    ak_checker *checker = &state->checker;
    checker->is_output = is_output;
    for (size_t i = 0; i < count && !ak_via_coreml(checker); i++) {
        checker->port = ports[i];
        for (size_t j = 0; j < state->active.count; j++) {
            checker->rule = state->active.items[j]->rule;
            if (state->active.items[j]->port)
                state->active.items[j]->port(checker, ports[i]);
        }
    }
    checker->port = NULL;
}

static bool prepare(run *state)
{
    ak_checker *checker = &state->checker;
    size_t value_count = checker->func->value_count;
    checker->is_live = AK_NEW(&checker->scratch, bool, value_count + 1);
    checker->reader = AK_NEW(&checker->scratch, const ak_op *, value_count + 1);
    checker->findings->by_op =
        AK_NEW(&checker->findings->arena, struct ak_finding_run, checker->func->info.op_count + 1);
    for (size_t i = 0; i < AK_COUNT(tables); i++) {
        for (const ak_rule_check *check = tables[i]; check->rule; check++) {
            if (ak_rule_may_apply(check->rule, checker->target) &&
                (checker->ranges || !check->needs_ranges) &&
                !AK_PUSH(&checker->scratch, state->active.items, state->active.count, check))
                return false;
        }
    }
    return checker->is_live && checker->reader && checker->findings->by_op;
}

anekit_status ak_check(const ak_func *func, ak_ranges *ranges, ak_target target, ak_findings *out,
                       anekit_diags *diags)
{
    *out = (ak_findings){0};
    run state = {.checker = {func, ranges, target, ak_chip_family(target.chip), out}};
    ak_checker *checker = &state.checker;
    const ak_block *body = func->body;
    checker->out_of_memory = !prepare(&state);
    if (!checker->out_of_memory) {
        mark_block(checker, body);
        check_ports(&state, body->params, body->param_count, false);
        check_block(&state, body);
        check_ports(&state, body->results, body->result_count, true);
        for (size_t i = 0; i < state.active.count; i++) {
            checker->rule = state.active.items[i]->rule;
            if (state.active.items[i]->func)
                state.active.items[i]->func(checker, func);
        }
    }
    ak_map_free(&state.by_kind);
    ak_arena_free(&checker->scratch);
    return checker->out_of_memory ? ak_fail_memory(diags) : ANEKIT_OK;
}

void ak_findings_free(ak_findings *findings)
{
    ak_arena_free(&findings->arena);
    *findings = (ak_findings){0};
}

const ak_finding *ak_findings_of(const ak_findings *findings, const ak_op *op, size_t *count)
{
    *count = findings->by_op[op->id].count;
    return *count ? &findings->items[findings->by_op[op->id].begin] : NULL;
}

const ak_finding *ak_findings_find(const ak_findings *findings, const ak_op *op, ak_rule_id rule)
{
    size_t count;
    const ak_finding *items = ak_findings_of(findings, op, &count);
    for (size_t i = 0; i < count; i++) {
        if (items[i].rule == rule)
            return &items[i];
    }
    return NULL;
}

const ak_finding *ak_findings_refusal(const ak_findings *findings, const ak_op *op)
{
    size_t count;
    const ak_finding *items = ak_findings_of(findings, op, &count);
    for (size_t i = 0; i < count; i++) {
        if (items[i].refused)
            return &items[i];
    }
    return NULL;
}

anekit_status ak_check_require(const ak_func *func, ak_target target, anekit_diags *diags)
{
    ak_findings findings;
    anekit_status status = ak_check(func, NULL, target, &findings, diags);
    const char *last_topic[AK_RULE_END][2] = {0}; /* at a port, and at an op */
    for (size_t i = 0; i < findings.count && status != ANEKIT_ERROR_MEMORY; i++) {
        const ak_finding *finding = &findings.items[i];
        const char **last = &last_topic[finding->rule][finding->op != NULL];
        if (finding->severity != ANEKIT_FINDING_ERROR || (*last && ak_streq(*last, finding->topic)))
            continue;
        *last = finding->topic;
        const char *id = ak_rule_get(finding->rule)->id;
        status = ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, id, &finding->loc,
                         "%s will not compile this: %s; %s [%s]", target.chip->info.label,
                         finding->message, finding->fix, id);
    }
    ak_findings_free(&findings);
    return status;
}
