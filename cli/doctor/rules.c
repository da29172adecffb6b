/* The checker's cases (tests/cases), on the chip and on its simulation. */
#include "exam.h"

#include <math.h>
#include <string.h>

/* Above the error of the chip's tables and sums, and far below that of any known fault. */
#define TOLERANCE 2e-2

enum {
    SMALL_ELEMENTS = 4096 /* up to here, a case also gets the large inputs that bring out faults */
};

typedef struct rule_case {
    const char *name, *outcome, *text;
} rule_case;

static const rule_case cases[] = {
#include "rule_cases.inc"
};

static const struct {
    float centre, deviation;
} ranges[] = {{0, 2}, {20, 2}, {6000, 500}};

CLI_RELEASER(release_module, anekit_module_destroy)

static bool is_refusal(const rule_case *c)
{
    return strcmp(c->outcome, "error") == 0;
}

static size_t count_cases(bool refusals)
{
    size_t count = 0;
    for (size_t i = 0; i < CLI_COUNT(cases); i++)
        count += is_refusal(&cases[i]) == refusals;
    return count;
}

/* Loads a case, and finds the gravest that the checker says of it on this chip. */
static anekit_module *begin(exam *e, const rule_case *c, anekit_finding_severity *verdict)
{
    exam_step(e, "%s", c->name);
    anekit_diags *diags = e->cli->diags;
    anekit_module *module;
    if (!exam_ok(e, anekit_module_parse(c->text, strlen(c->text), NULL, NULL, &module, diags)))
        return NULL;
    cli_defer(e->cli, release_module, module);
    anekit_check_options options = {sizeof options, e->chip->name, e->route};
    anekit_report *report;
    if (!exam_ok(e, anekit_module_check(module, &options, &report, diags)))
        return NULL;
    const anekit_finding *gravest = anekit_report_at(report, 0);
    *verdict = gravest ? gravest->severity : ANEKIT_FINDING_NOTE;
    anekit_report_destroy(report);
    return module;
}

static exam_values *draw_inputs(exam *e, const anekit_function_info *function, size_t range)
{
    exam_values *inputs = cli_alloc(e->cli, function->input_count, sizeof *inputs);
    for (size_t i = 0; i < function->input_count; i++) {
        inputs[i] = exam_normal(e, anekit_type_count(&function->inputs[i]->type),
                                ranges[range].deviation, i + 1);
        for (size_t j = 0; j < inputs[i].count; j++)
            inputs[i].data[j] += ranges[range].centre;
    }
    return inputs;
}

static void compare_values(exam *e, const void *item)
{
    anekit_finding_severity verdict;
    const anekit_module *module = is_refusal(item) ? NULL : begin(e, item, &verdict);
    if (!module)
        return;
    if (verdict >= ANEKIT_FINDING_ERROR) {
        exam_note(e, "not tried, since this chip would refuse it");
        return;
    }
    const anekit_function_info *function = anekit_module_function(module, 0);
    bool is_small = anekit_type_count(&function->inputs[0]->type) <= SMALL_ELEMENTS;
    anekit_program *simulated = exam_compile(e, e->sim, module);
    anekit_program *real = simulated ? exam_compile(e, e->engine, module) : NULL;
    for (size_t range = 0; real && range < (is_small ? CLI_COUNT(ranges) : 1); range++) {
        const exam_values *inputs = draw_inputs(e, function, range);
        exam_values wanted = exam_evaluate(e, simulated, inputs);
        exam_values found = exam_evaluate(e, real, inputs);
        if (!wanted.data || !found.data)
            return;
        /* For some faults it is known that the values are wrong, but not what they are. */
        if (verdict == ANEKIT_FINDING_WARNING && exam_compare(found, wanted).error > TOLERANCE) {
            exam_note(e, "unlike sim for inputs near %g, where `check` warns",
                      ranges[range].centre);
            return;
        }
        if (!exam_agree(e, found, wanted, anekit_device_name(e->sim), TOLERANCE))
            return;
    }
}

void exam_rules(exam *e)
{
    if (!exam_open(e))
        return;
    EXAM_EACH(e, cases, compare_values);
    exam_summary(e, "none of %zu cases gives wrong values where `check` is silent",
                 count_cases(false));
}

static bool compiler_refused(const anekit_diags *diags)
{
    const anekit_diag *diag;
    for (size_t i = 0; (diag = anekit_diags_at(diags, i)); i++)
        if (strcmp(diag->code, "ane-compile-failed") == 0)
            return true;
    return false;
}

static void compare_refusal(exam *e, const void *item)
{
    anekit_finding_severity verdict;
    const anekit_module *module = is_refusal(item) ? begin(e, item, &verdict) : NULL;
    if (!module)
        return;
    anekit_program *program;
    anekit_status status = exam_try_compile(e, e->engine, module, false, &program);
    if (status == ANEKIT_OK && verdict >= ANEKIT_FINDING_ERROR)
        exam_fault(e, "it compiles, though `check` says that this chip refuses it");
    else if (status == ANEKIT_OK)
        exam_note(e, "compiles");
    else if (verdict >= ANEKIT_FINDING_WARNING && compiler_refused(e->cli->diags))
        exam_note(e, "refused, as `check` expects");
    else
        exam_ok(e, status);
}

void exam_refusals(exam *e)
{
    if (!exam_open(e))
        return;
    EXAM_EACH(e, cases, compare_refusal);
    exam_summary(e, "the compiler takes or refuses %zu cases as `check` says", count_cases(true));
}
