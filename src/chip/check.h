/* The checker: raw findings for one function, chip and route. Ops that fold away while compiling,
 * and those that no output or state depends on, get none. */
#ifndef AK_CHIP_CHECK_H
#define AK_CHIP_CHECK_H

#include "chip/patterns.h"
#include "chip/ranges.h"
#include "chip/rules.h"

#include <anekit/check.h>

typedef struct ak_finding {
    ak_rule_id rule;
    anekit_finding_severity severity;
    /* The op to rewrite. NULL where it is about a port, which is `value`, or the whole function. */
    const ak_op *op;
    const ak_value *value; /* the operand, result, constant or port at fault; may be NULL */
    /* The chip will not take it: an error on the direct routes, and through Core ML a note that it
     * runs on the CPU. */
    bool refused;
    bool suspected; /* a note, because the rule was seen only on other chips */
    /* Of a rule about ranges: the magnitude that is reached, and how sure that is. */
    double reach;
    ak_certainty certainty;

    /* For people. */
    const ak_op *blamed; /* the statement to change: `op`, but the constant in mask-infinite */
    ak_loc loc;
    const char *topic; /* findings with one rule and topic are repeats of each other */
    const char *message;
    const char *fix;
    const char *evidence; /* NULL: the rule's own */
} ak_finding;

/* Those of the inputs, then of each op in order, then of the outputs and the whole function. */
typedef struct ak_findings {
    ak_finding *items;
    size_t count;
    struct ak_finding_run *by_op;
    ak_arena arena;
} ak_findings;

/* Without `ranges`, the rules about ranges are skipped; none of them gives an error. The findings
 * borrow the function. Free them whether or not this succeeds. */
anekit_status ak_check(const ak_func *func, ak_ranges *ranges, ak_target target, ak_findings *out,
                       anekit_diags *diags);
void ak_findings_free(ak_findings *findings);

/* The findings of one op, in constant time. */
const ak_finding *ak_findings_of(const ak_findings *findings, const ak_op *op, size_t *count);
/* An op's finding under one rule, or NULL. */
const ak_finding *ak_findings_find(const ak_findings *findings, const ak_op *op, ak_rule_id rule);
/* The first finding by which the chip will not take the op, or NULL. */
const ak_finding *ak_findings_refusal(const ak_findings *findings, const ak_op *op);

/* Fails with ANEKIT_ERROR_UNSUPPORTED exactly where the checker finds an error, and reports the
 * first of each kind with the rule's id as its code. */
anekit_status ak_check_require(const ak_func *func, ak_target target, anekit_diags *diags);

#endif
