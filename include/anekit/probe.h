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

/* The framework's classes. */

typedef struct anekit_probe_member {
    char kind;            /* '+' or '-' for a method, '@' for a property */
    const char *name;     /* the selector, or the property's name */
    const char *encoding; /* the method's type encoding, or the property's attributes */
} anekit_probe_member;

typedef struct anekit_probe_class {
    const char *name, *superclass; /* the latter is empty for a root class */
    const anekit_probe_member *members;
    size_t member_count;
} anekit_probe_class;

/* Sorted by name; members by kind first. */
typedef struct anekit_probe_listing {
    const char *image; /* the framework's file */
    const anekit_probe_class *classes;
    size_t class_count;
} anekit_probe_listing;

ANEKIT_API anekit_status anekit_probe_list_classes(anekit_probe_listing **out, anekit_diags *diags);
ANEKIT_API void anekit_probe_listing_destroy(anekit_probe_listing *listing);

/* Writes the member as Objective-C would declare it, cut to fit: "- (BOOL)load:(id)
 * qos:(uint32_t)". False, with an empty text, where the encoding is damaged or does not fit the
 * selector. It works on any machine. */
ANEKIT_API bool anekit_probe_declare(const anekit_probe_member *member, char *text,
                                     size_t size_bytes);

/* The device, beyond anekit_ane_describe. A number that is not known is -1, and a text empty. */

typedef struct anekit_probe_device {
    size_t size;
    int64_t engine_count, board_type;
    int64_t has_virtual_client; /* 1 in a guest whose requests go to its host */
    char subtype[32], subtype_variant[32];
} anekit_probe_device;

/* Fills as much as device->size has room for. */
ANEKIT_API anekit_status anekit_probe_describe(anekit_probe_device *device, anekit_diags *diags);

typedef struct anekit_probe_experiment {
    size_t size;
    const char *feature;      /* "chaining" or "performance-stats" */
    const char *cache_folder; /* NULL: the default */
    /* Called as each step starts, so the last one names a crash. May be NULL. */
    void (*on_step)(void *context, const char *step);
    void *context;
} anekit_probe_experiment;

/* Tries a feature that is not known to work for ordinary processes, on a small program. It may
 * crash or hang: give it a process of its own. ANEKIT_OK means that the feature answered, and a
 * note says how; ANEKIT_ERROR_UNSUPPORTED that it was refused; ANEKIT_ERROR_NO_DEVICE that an
 * interface is missing or has changed. After any other status, the program itself did not run. */
ANEKIT_API anekit_status anekit_probe_try(const anekit_probe_experiment *experiment,
                                          anekit_diags *diags);

/* The tracer is a library of its own, which a program is started with. docs/probes.md has its
 * record format. */
#define ANEKIT_TRACE_LOG_VARIABLE "ANEKIT_TRACE_LOG"
#define ANEKIT_TRACE_MIL_VARIABLE "ANEKIT_TRACE_MIL"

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
