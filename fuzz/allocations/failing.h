/* Runs work again and again, each time with another of its allocations failing. */
#ifndef AK_FUZZ_FAILING_H
#define AK_FUZZ_FAILING_H

#include "fuzz.h"

/* Must free what it makes. `*result` sums up what it computed, and starts at 0. */
typedef anekit_status failing_work(const void *context, double *result, anekit_diags *diags);

/* Each try must give ANEKIT_ERROR_MEMORY and say so, or else the usual result, and must leave no
 * block, mapping or open file behind. Returns false if the work fails by itself. */
bool fail_each_allocation(const char *name, failing_work *work, const void *context);

/* Prints the totals, and returns how many tries broke those promises. */
size_t failing_summary(void);

void fail_in_language_models(void);

/* Between failing.c and wrappers.c. */
bool failing_refuses(void);
long failing_live_blocks(void);
void failing_wrap_jansson(void);

#endif
