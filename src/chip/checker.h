/* What the files of rules share. Each holds a table of small functions, by theme. */
#ifndef AK_CHIP_CHECKER_H
#define AK_CHIP_CHECKER_H

#include "chip/check.h"

typedef struct ak_checker {
    const ak_func *func;
    ak_ranges *ranges; /* may be NULL */
    ak_target target;
    const ak_family *family;
    ak_findings *findings;
    bool out_of_memory;

    /* What is being checked: a rule, on an op, a port or the whole function. */
    ak_rule_id rule;
    const ak_op *op;
    const ak_value *port;
    bool is_output;
    bool asks_bounds; /* the samples showed nothing, and the rule is looking at the bounds again */

    bool *is_live;        /* by value id */
    const ak_op **reader; /* the same: the first live op that reads it */
    ak_loc return_loc;    /* found on demand */
    ak_finding discarded; /* stands in for a finding that is not recorded */
    ak_arena scratch;
} ak_checker;

typedef struct ak_rule_check {
    ak_rule_id rule;
    const char *ops; /* as for ak_op_among; NULL: every op */
    void (*op)(ak_checker *checker, const ak_op *op);
    void (*port)(ak_checker *checker, const ak_value *port);
    void (*func)(ak_checker *checker, const ak_func *func);
    bool needs_ranges;
} ak_rule_check;

/* Each ends with {0}. They run in this order, so that refusals come first. */
extern const ak_rule_check ak_support_checks[], ak_shape_checks[], ak_form_checks[],
    ak_range_checks[], ak_speed_checks[];

/* Records a finding under the current rule, with the severity and the fix that the table gives, for
 * the caller to adjust. A rule's functions run only where it may apply. Never NULL. */
ak_finding *ak_flag(ak_checker *checker, const ak_value *value, const char *format, ...)
    AK_PRINTF(3, 4);
/* Lowers a finding to at most `severity`, because the evidence or the bound is weak. */
void ak_doubt(ak_finding *finding, anekit_finding_severity severity);
/* A string that lasts as long as the findings. Never NULL. */
const char *ak_phrase(ak_checker *checker, const char *format, ...) AK_PRINTF(2, 3);

/* The one op that reads a value, or NULL if there are several or it is returned. */
const ak_op *ak_sole_reader(const ak_checker *checker, const ak_value *value);
/* Of the statement that lists the function's outputs. */
ak_loc ak_return_loc(ak_checker *checker);
/* A value's name, for messages. */
const char *ak_value_label(const ak_value *value);

static inline bool ak_via_coreml(const ak_checker *checker)
{
    return checker->target.route == AK_ROUTE_COREML;
}

/* Calls `visit` on the op's results, then on the operands that are not constants, until it returns
 * true. */
bool ak_any_activation(ak_checker *checker, const ak_op *op,
                       bool (*visit)(ak_checker *checker, const ak_value *value));

#endif
