/* The parent's side of `anekit doctor`. It never touches Apple's interfaces itself. */
#ifndef ANEKIT_CLI_DOCTOR_DOCTOR_H
#define ANEKIT_CLI_DOCTOR_DOCTOR_H

#include "exam.h"

typedef enum doctor_need {
    DOCTOR_NEEDS_NOTHING,
    DOCTOR_NEEDS_ENGINE,
    DOCTOR_NEEDS_ROUTE, /* one that works */
} doctor_need;

typedef struct doctor_check {
    const char *name;
    void (*run)(exam *e);
    doctor_need need;
    const char *advice; /* what to try when it fails */
    const char *variant;
    unsigned extra_rounds;
} doctor_check;

/* checks.c. NULL past the end, or for an unknown name. */
const doctor_check *doctor_check_at(size_t index);
const doctor_check *doctor_find_check(const char *name);
const char *doctor_step_advice(const char *step);

/* outcome.c. A check's entry in the report. */
typedef struct doctor_settings {
    const char *route;
    uint64_t nonce, step_seconds;
} doctor_settings;

json_t *doctor_examine(cli_context *cli, const doctor_check *check,
                       const doctor_settings *settings);
json_t *doctor_skipped(const doctor_check *check, const char *reason);
/* A member that is a string, or "". */
const char *doctor_text(const json_t *object, const char *key);

/* privacy.c. For any text that we did not write: takes out folders, names and identifiers. */
const char *doctor_scrub(cli_context *cli, const char *text);

/* report.c */
void doctor_print_check(cli_context *cli, const json_t *entry);
/* Whole or not at all. Returns 0 or an errno. */
int doctor_save(cli_context *cli, const json_t *report, const char *path);

#endif
