#include "chip/report.h"

#include "base/map.h"
#include "chip/layer.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

typedef struct ignored {
    ak_rule_id rule;
    const char *op; /* NULL: every one */
} ignored;

/* One finding at one place, with all the targets that it holds for. */
typedef struct entry {
    anekit_finding finding;
    anekit_place place;
    const char *site; /* identifies the rule and the place */
    const char *topic;
    unsigned targets;
    bool suspected;
    size_t function_number;
    uint64_t order; /* within the function */
} entry;

typedef struct group {
    anekit_finding finding;
    const anekit_place **places;
    size_t rank; /* of its first place */
} group;

struct anekit_report {
    ak_arena arena;
    anekit_diags *excerpts; /* cuts excerpts, and makes the file's text safe to print */
    bool out_of_memory;
    ak_target targets[AK_GENERATION_COUNT];
    size_t target_count;
    ignored *ignore;
    size_t ignore_count;

    const char *function;
    size_t function_count;
    entry **entries;
    size_t entry_count;
    ak_map by_key;
    ak_map surest; /* by site: the entry of the greatest weight */
    group **groups;
    size_t group_count;
};

const char *anekit_finding_severity_name(anekit_finding_severity severity)
{
    static const char *const names[] = {"note", "warning", "error", "invalid"};
    return (size_t)severity < AK_COUNT(names) ? names[severity] : "unknown";
}

static void *checked(anekit_report *report, void *memory)
{
    report->out_of_memory |= !memory;
    return memory;
}

static const char *keep(anekit_report *report, const char *text)
{
    return text ? checked(report, ak_arena_strdup(&report->arena, text)) : NULL;
}

static anekit_status read_targets(anekit_report *report, const anekit_check_options *options,
                                  anekit_diags *diags)
{
    ak_route route;
    AK_TRY(ak_route_find(options->route, &route, diags));
    bool is_all = !options->chip || strcasecmp(options->chip, "all") == 0;
    report->target_count = is_all ? AK_GENERATION_COUNT : 1;
    for (size_t i = 0; i < report->target_count; i++)
        report->targets[i] = (ak_target){ak_chip_of((ak_generation)i), route};
    return is_all ? ANEKIT_OK : ak_chip_find(options->chip, &report->targets[0].chip, diags);
}

static anekit_status read_ignored(anekit_report *report, const anekit_check_options *options,
                                  anekit_diags *diags)
{
    for (size_t i = 0; i < options->ignore_count; i++) {
        const char *text = options->ignore && options->ignore[i] ? options->ignore[i] : "";
        size_t length = strcspn(text, ":");
        ignored item = {ak_rule_find(text, length),
                        text[length] ? keep(report, text + length + 1) : NULL};
        if (item.rule == AK_RULE_NONE)
            return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "unknown-rule", NULL,
                           "cannot ignore '%s': there is no such rule; a finding shows its rule in "
                           "brackets, as in [conv-bias]",
                           text);
        if (item.op && !*item.op)
            return ak_fail_argument(diags, "cannot ignore '%s': name an op after the colon", text);
        if (!AK_PUSH(&report->arena, report->ignore, report->ignore_count, item))
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

anekit_status ak_report_create(const anekit_check_options *options, anekit_report **out,
                               anekit_diags *diags)
{
    *out = NULL;
    anekit_report *report = calloc(1, sizeof *report);
    if (!report)
        return ak_fail_memory(diags);
    report->excerpts = checked(report, anekit_diags_create());
    anekit_status status = read_targets(report, options, diags);
    if (status == ANEKIT_OK)
        status = read_ignored(report, options, diags);
    if (status == ANEKIT_OK)
        *out = report;
    else
        anekit_report_destroy(report);
    return status;
}

void anekit_report_destroy(anekit_report *report)
{
    if (!report)
        return;
    ak_map_free(&report->by_key);
    ak_map_free(&report->surest);
    anekit_diags_destroy(report->excerpts);
    ak_arena_free(&report->arena);
    free(report);
}

size_t ak_report_target_count(const anekit_report *report)
{
    return report->target_count;
}

ak_target ak_report_target(const anekit_report *report, size_t index)
{
    return report->targets[index];
}

static bool names_op(const char *name, const ak_op *op)
{
    if (!op)
        return false;
    for (size_t i = 0; i < op->result_count; i++) {
        if (ak_streq(name, op->results[i]->name))
            return true;
    }
    return ak_streq(name, op->def->name) || (op->name && ak_streq(name, op->name));
}

static bool is_ignored(const anekit_report *report, const ak_finding *finding)
{
    const char *port = !finding->op && finding->value ? finding->value->name : NULL;
    for (size_t i = 0; i < report->ignore_count; i++) {
        const char *name = report->ignore[i].op;
        if (report->ignore[i].rule == finding->rule &&
            (!name || names_op(name, finding->op) || names_op(name, finding->blamed) ||
             (port && ak_streq(name, port))))
            return true;
    }
    return false;
}

static void set_position(anekit_report *report, entry *item, const anekit_diag *diag)
{
    item->finding.file = keep(report, diag->file);
    item->finding.message = keep(report, diag->message);
    item->place.line = diag->line;
    item->place.column = diag->column;
    item->place.excerpt = keep(report, diag->excerpt);
    item->place.excerpt_column = diag->excerpt_column;
}

static void set_rule(anekit_report *report, entry *item, const ak_rule *rule)
{
    item->finding.rule = rule->id;
    item->finding.fix = rule->rewrite;
    item->finding.evidence = checked(report, ak_rule_evidence(&report->arena, rule));
}

ak_loc ak_caret_at(ak_loc loc, const ak_op *op)
{
    if (!op || !loc.source || !loc.source->text || loc.line == 0)
        return loc;
    const char *text = loc.source->text, *kind = op->def->name;
    size_t length = strlen(kind), end = AK_MIN(loc.source->size_bytes, loc.offset + 1024);
    bool is_assigned = false;
    for (size_t at = loc.offset; at + length < end && !strchr(";\r\n", text[at]); at++) {
        if (is_assigned && memcmp(text + at, kind, length) == 0) {
            loc.column += (uint32_t)(at - loc.offset);
            loc.offset = at;
            break;
        }
        is_assigned |= text[at] == '=';
    }
    return loc;
}

static void describe(anekit_report *report, entry *item, ak_target target, const ak_finding *from)
{
    bool is_left_out = from->refused && target.route == AK_ROUTE_COREML;
    ak_loc caret = ak_caret_at(from->loc, from->blamed);
    ak_report(report->excerpts, ANEKIT_SEVERITY_NOTE, "", &caret, "%s%s%s",
              from->suspected ? "untested on this chip, but on another: " : "", from->message,
              is_left_out ? ", so Core ML runs this op on the CPU" : "");
    const anekit_diag *diag = anekit_diags_at(report->excerpts, 0);
    report->out_of_memory |= !diag || diag->severity != ANEKIT_SEVERITY_NOTE;
    if (diag)
        set_position(report, item, diag);
    anekit_diags_clear(report->excerpts);

    set_rule(report, item, ak_rule_get(from->rule));
    item->finding.severity = from->severity;
    item->finding.fix = keep(report, from->fix);
    if (from->evidence)
        item->finding.evidence = keep(report, from->evidence);
    item->topic = keep(report, from->topic);
    item->suspected = from->suspected;
    item->place.function = report->function;
    item->function_number = report->function_count;
    if (!from->blamed) {
        item->place.name = from->value ? keep(report, from->value->name) : NULL;
        return;
    }
    size_t length;
    const char *layer = ak_guess_layer(from->op, &length);
    item->place.name = keep(report, ak_op_label(from->blamed));
    item->place.op = from->blamed->def->name;
    if (layer)
        item->place.layer = checked(report, ak_arena_strndup(&report->arena, layer, length));
}

/* Inputs, ops, outputs, then the function as a whole. */
static uint64_t order_of(const ak_finding *finding)
{
    if (finding->blamed)
        return UINT64_C(1) << 32 | finding->blamed->id;
    if (finding->value)
        return (uint64_t)(finding->value->op ? 2 : 0) << 32 | finding->value->id;
    return UINT64_C(3) << 32;
}

/* The severity; below that of a note for a suspicion. */
static int weight_of(const entry *item)
{
    return (int)item->finding.severity - item->suspected;
}

static entry *new_entry(anekit_report *report)
{
    entry *item = checked(report, AK_NEW(&report->arena, entry, 1));
    if (item && !AK_PUSH(&report->arena, report->entries, report->entry_count, item))
        return checked(report, NULL);
    return item;
}

void ak_report_add(anekit_report *report, const ak_func *func, size_t target,
                   const ak_finding *finding)
{
    if (report->out_of_memory || is_ignored(report, finding))
        return;
    if (!report->function || !ak_streq(report->function, func->info.name)) {
        report->function = keep(report, func->info.name);
        report->function_count++;
    }
    char site[64], key[256];
    uint64_t order = order_of(finding);
    snprintf(site, sizeof site, "%d %zu %llx", (int)finding->rule, report->function_count,
             (unsigned long long)order);
    snprintf(key, sizeof key, "%s %d %d %s", site, (int)finding->severity, finding->suspected,
             finding->topic);
    entry *item = ak_map_get_name(&report->by_key, key);
    if (!item) {
        const char *kept_key = keep(report, key), *kept_site = keep(report, site);
        if (!kept_key || !kept_site || !(item = new_entry(report)))
            return;
        *item = (entry){.site = kept_site, .order = order};
        describe(report, item, report->targets[target], finding);
        const entry *surest = ak_map_get_name(&report->surest, site);
        bool is_surest = !surest || weight_of(item) > weight_of(surest);
        report->out_of_memory |= !ak_map_put_name(&report->by_key, kept_key, item) ||
                                 (is_surest && !ak_map_put_name(&report->surest, kept_site, item));
    }
    item->targets |= 1U << target;
}

/* The rules that the reader and the verifier enforce are told by their messages. */
static ak_rule_id rule_of(const anekit_diag *diag)
{
    const char *arrow = diag->excerpt ? strstr(diag->excerpt, "->") : NULL;
    if (ak_streq(diag->code, "undefined-name") && arrow &&
        arrow < diag->excerpt + diag->excerpt_column)
        return AK_RULE_DEAD_OUTPUT;
    if (ak_streq(diag->code, "invalid-op") && strstr(diag->message, "groups"))
        return AK_RULE_CONV_GROUPS;
    return ak_streq(diag->code, "bad-weights") ? AK_RULE_BLOB_HEADER : AK_RULE_NONE;
}

void ak_report_add_invalid(anekit_report *report, const anekit_diag *diag)
{
    entry *item = new_entry(report);
    if (!item)
        return;
    *item = (entry){
        .finding = {keep(report, diag->code), ANEKIT_FINDING_INVALID,
                    .fix = "correct the program: no device can run it",
                    .evidence = "certain: it breaks the rules of MIL or of the model's format"},
        .site = "",
        .targets = (1U << report->target_count) - 1,
        .order = report->entry_count,
    };
    set_position(report, item, diag);
    item->topic = item->finding.message;
    if (rule_of(diag) != AK_RULE_NONE)
        set_rule(report, item, ak_rule_get(rule_of(diag)));
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_entries(const void *left, const void *right)
{
    const entry *a = *(entry *const *)left, *b = *(entry *const *)right;
    if (a->function_number != b->function_number)
        return COMPARE(a->function_number, b->function_number);
    if (a->order != b->order)
        return COMPARE(a->order, b->order);
    int by_rule = strcmp(a->finding.rule, b->finding.rule);
    if (by_rule != 0)
        return by_rule;
    return a->targets != b->targets ? COMPARE(a->targets, b->targets) : strcmp(a->topic, b->topic);
}

static int compare_groups(const void *left, const void *right)
{
    const group *a = *(group *const *)left, *b = *(group *const *)right;
    if (a->finding.severity != b->finding.severity)
        return COMPARE(b->finding.severity, a->finding.severity);
    return COMPARE(a->rank, b->rank);
}

static group *new_group(anekit_report *report, const entry *first)
{
    group *made = AK_NEW(&report->arena, group, 1);
    const char **chips = AK_NEW(&report->arena, const char *, report->target_count);
    if (!made || !chips || !AK_PUSH(&report->arena, report->groups, report->group_count, made))
        return NULL;
    *made = (group){first->finding, .rank = report->group_count};
    made->finding.chips = chips;
    for (size_t i = 0; i < report->target_count; i++) {
        if (first->targets >> i & 1U)
            chips[made->finding.chip_count++] = report->targets[i].chip->info.name;
    }
    return made;
}

static bool add_to_group(anekit_report *report, ak_map *groups, const entry *item)
{
    const char *key =
        ak_arena_format(&report->arena, "%s %d %u %d %s", item->finding.rule,
                        (int)item->finding.severity, item->targets, item->suspected, item->topic);
    if (!key)
        return false;
    group *into = ak_map_get_name(groups, key);
    if (!into && (!(into = new_group(report, item)) || !ak_map_put_name(groups, key, into)))
        return false;
    if (!AK_PUSH(&report->arena, into->places, into->finding.place_count, &item->place))
        return false;
    into->finding.places = into->places;
    return true;
}

anekit_status ak_report_finish(anekit_report *report, anekit_diags *diags)
{
    if (report->out_of_memory)
        return ak_fail_memory(diags);
    if (report->entry_count == 0)
        return ANEKIT_OK;
    qsort(report->entries, report->entry_count, sizeof *report->entries, compare_entries);
    ak_map groups = {0};
    bool has_memory = true;
    for (size_t i = 0; i < report->entry_count && has_memory; i++) {
        const entry *item = report->entries[i];
        /* Beside what happens on some chips, a note about the others adds nothing. */
        const entry *surest = ak_map_get_name(&report->surest, item->site);
        if (!surest || weight_of(item) >= AK_MIN(weight_of(surest), ANEKIT_FINDING_WARNING))
            has_memory = add_to_group(report, &groups, item);
    }
    ak_map_free(&groups);
    if (!has_memory)
        return ak_fail_memory(diags);
    qsort(report->groups, report->group_count, sizeof *report->groups, compare_groups);
    return ANEKIT_OK;
}

size_t anekit_report_count(const anekit_report *report)
{
    return report ? report->group_count : 0;
}

const anekit_finding *anekit_report_at(const anekit_report *report, size_t index)
{
    return index < anekit_report_count(report) ? &report->groups[index]->finding : NULL;
}
