/* Checking a program against what the Neural Engine is known to refuse, get wrong or run slowly.
 *
 * It needs no Apple hardware and no weight files. The verdicts come from what others have published
 * (docs/rules.md). A report never changes once it is made, and does not refer to the module. */
#ifndef ANEKIT_CHECK_H
#define ANEKIT_CHECK_H

#include <anekit/chip.h>
#include <anekit/device.h>

typedef enum anekit_finding_severity {
    ANEKIT_FINDING_NOTE = 0,    /* slow, left to the CPU by Core ML, or a risk that is not shown */
    ANEKIT_FINDING_WARNING = 1, /* wrong values, or a failure that sources dispute */
    ANEKIT_FINDING_ERROR = 2,   /* the chip will not compile it */
    ANEKIT_FINDING_INVALID = 3, /* not a legal program anywhere */
} anekit_finding_severity;

/* "note", "warning", "error" or "invalid". */
ANEKIT_API const char *anekit_finding_severity_name(anekit_finding_severity severity);

/* Where a finding is. Any string may be NULL. */
typedef struct anekit_place {
    const char *function;
    const char *name;      /* of the op's result, or of the port */
    const char *op;        /* such as "conv"; NULL for a port or the whole function */
    const char *layer;     /* the source layer, where a nearby weight's name gives it away */
    uint32_t line, column; /* from 1; 0 where the model has no lines, as in a package */
    const char *excerpt;   /* the part of the line around the column */
    uint32_t excerpt_column;
} anekit_place;

/* One cause, with every place where it occurs. */
typedef struct anekit_finding {
    const char *rule; /* stable, such as "mac-saturation" */
    anekit_finding_severity severity;
    const char *const *chips; /* the names of those checked that it holds for */
    size_t chip_count;
    const char *file;    /* NULL for a module that was built */
    const char *message; /* what will happen, at the first place */
    const char *fix;
    const char *evidence;              /* how strong it is, then where it was seen and by whom */
    const anekit_place *const *places; /* at least one, in program order */
    size_t place_count;
} anekit_finding;

typedef struct anekit_check_options {
    size_t size;
    const char *chip;     /* NULL or "all": M1 to M5 */
    const char *route;    /* "client" (or NULL), "memory", "e5rt" or "coreml" */
    const char *function; /* NULL: every function, or with shapes or samples the default one */
    const anekit_shape *shapes;
    size_t shape_count;
    /* With samples, ranges are measured by running the function, which needs its weights. A sample
     * also fixes the shapes of flexible inputs that `shapes` leaves open. */
    const anekit_sample *samples;
    size_t sample_count;
    /* Each is "RULE", or "RULE:OP" where OP is the name or the kind of an op, or a port's name. */
    const char *const *ignore;
    size_t ignore_count;
} anekit_check_options;

typedef struct anekit_report anekit_report;

/* Succeeds whatever it finds: look at the report. */
ANEKIT_API anekit_status anekit_module_check(const anekit_module *module,
                                             const anekit_check_options *options,
                                             anekit_report **out, anekit_diags *diags);

/* The report on a program that did not load: each error in `load_diags` is an `invalid` finding. */
ANEKIT_API anekit_status anekit_report_from_diags(const anekit_diags *load_diags,
                                                  const anekit_check_options *options,
                                                  anekit_report **out, anekit_diags *diags);

ANEKIT_API void anekit_report_destroy(anekit_report *report);
ANEKIT_API size_t anekit_report_count(const anekit_report *report);
/* The gravest first, then in program order. NULL past the end. Valid as long as the report. */
ANEKIT_API const anekit_finding *anekit_report_at(const anekit_report *report, size_t index);

#endif
