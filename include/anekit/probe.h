/* Looking inside the Neural Engine and Apple's framework for it.
 *
 * Where there is no such framework, or the library was built without Apple's private interfaces,
 * the calls that ask the machine fail with ANEKIT_ERROR_NO_DEVICE and say why. Any thread may call
 * these; one sampler is for one thread at a time. */
#ifndef ANEKIT_PROBE_H
#define ANEKIT_PROBE_H

#include <anekit/status.h>

/* False in the build that talks to the test double, whose answers say nothing of any chip. */
ANEKIT_API bool anekit_probe_is_hardware(void);

/* Power. The figures are the whole machine's, not this process's. */

typedef enum anekit_power_kind {
    ANEKIT_POWER_ENERGY = 0,  /* in joules */
    ANEKIT_POWER_STATE = 1,   /* time in each power state */
    ANEKIT_POWER_DVFS = 2,    /* frequency floors and throttle triggers */
    ANEKIT_POWER_TRAFFIC = 3, /* DRAM bytes */
} anekit_power_kind;

typedef struct anekit_power_state {
    const char *name;
    int64_t ticks;
    double share; /* of the channel's ticks */
} anekit_power_state;

typedef struct anekit_power_channel {
    anekit_power_kind kind;
    const char *group, *subgroup, *name; /* IOReport's; `name` is empty if a group has none */
    const char *unavailable;             /* why it cannot be read, or NULL */
    double value;                        /* NAN if it is unavailable or has states */
    const char *unit;                    /* of `value`; may be empty */
    const anekit_power_state *states;
    size_t state_count;
} anekit_power_channel;

typedef struct anekit_power_reading {
    double seconds;
    /* The engine's. NAN where `unavailable` says why. An energy counter that stands still counts
     * as unavailable until this sampler has seen it move, since on macOS 27 it never does: to
     * tell an idle engine from a dead counter, read a busy interval first. */
    double joules, watts;
    const char *unavailable;
    const anekit_power_channel *const *channels;
    size_t channel_count;
} anekit_power_reading;

typedef struct anekit_power anekit_power;

/* Subscribes to IOReport and starts the first interval. Needs no root. */
ANEKIT_API anekit_status anekit_power_create(anekit_power **out, anekit_diags *diags);
ANEKIT_API void anekit_power_destroy(anekit_power *power);
/* Ends the interval and starts the next. The reading is valid until the next call. */
ANEKIT_API anekit_status anekit_power_read(anekit_power *power, const anekit_power_reading **out,
                                           anekit_diags *diags);

#endif
