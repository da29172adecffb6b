/* Turning raw findings into a public report: merged across chips, with repeats grouped. */
#ifndef AK_CHIP_REPORT_H
#define AK_CHIP_REPORT_H

#include "chip/check.h"

/* Reads the chip, the route and what to ignore. The options have passed ak_options_read. */
anekit_status ak_report_create(const anekit_check_options *options, anekit_report **out,
                               anekit_diags *diags);

/* What the options ask to check. */
size_t ak_report_target_count(const anekit_report *report);
ak_target ak_report_target(const anekit_report *report, size_t index);

/* Copies a finding for target number `target`, unless it is ignored. Add a function's findings
 * before those of the next. */
void ak_report_add(anekit_report *report, const ak_func *func, size_t target,
                   const ak_finding *finding);
/* Adds an error from loading, as an `invalid` finding for every target. */
void ak_report_add_invalid(anekit_report *report, const anekit_diag *diag);

/* Groups and sorts. Fails if memory ran out at any point. */
anekit_status ak_report_finish(anekit_report *report, anekit_diags *diags);

/* A statement begins with its results' types, which say little: this moves on to the op's kind.
 * `op` may be NULL. */
ak_loc ak_caret_at(ak_loc loc, const ak_op *op);

#endif
