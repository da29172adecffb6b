/* What the double has seen: counters, live objects and broken rules. */
#ifndef DOUBLE_LEDGER_H
#define DOUBLE_LEDGER_H

#include "core/settings.h"

#define DBL_COUNTERS(COUNTER)                                                                      \
    COUNTER(OBJECTS, "objects")                                                                    \
    COUNTER(SURFACES, "surfaces")                                                                  \
    COUNTER(BLOCKS, "blocks")                                                                      \
    COUNTER(LOADED, "loaded")                                                                      \
    COUNTER(LOADED_PEAK, "loaded_peak")                                                            \
    COUNTER(IN_FLIGHT, "in_flight")                                                                \
    COUNTER(IN_FLIGHT_PEAK, "in_flight_peak")                                                      \
    COUNTER(COMPILES, "compiles")                                                                  \
    COUNTER(HASTY_COMPILES, "hasty_compiles")                                                      \
    COUNTER(LOADS, "loads")                                                                        \
    COUNTER(PURGES, "purges")                                                                      \
    COUNTER(CLIENT_EVALUATIONS, "client_evaluations")                                              \
    COUNTER(MEMORY_EVALUATIONS, "memory_evaluations")                                              \
    COUNTER(E5RT_EVALUATIONS, "e5rt_evaluations")                                                  \
    COUNTER(LOCKS, "locks")                                                                        \
    COUNTER(WITHHELD, "withheld")                                                                  \
    COUNTER(FAULTS_STRUCK, "faults")                                                               \
    COUNTER(VIOLATIONS_SEEN, "violations")

typedef enum dbl_counter {
    DBL_COUNTERS(DBL_ENUMERATE) DBL_COUNTER_COUNT
} dbl_counter;

/* Returns the new value. */
int64_t dbl_count(dbl_counter counter, int64_t change);
void dbl_raise(dbl_counter peak, int64_t level);
/* `kind` must last, and be the same pointer for one class. */
void dbl_count_object(const char *kind, int change);

/* A rule was broken that on a Mac would crash, leak or give wrong values. Ends the process, unless
 * violations are being collected. Returns false. */
bool dbl_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For a fault of the test or of the double itself. */
void dbl_die(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));
void *dbl_need(void *allocation) __attribute__((returns_nonnull));

#endif
