/* Statuses and diagnostics.
 *
 * The library never prints or exits. A fallible call returns a status, and appends the details to
 * the anekit_diags given as its last argument, which may always be NULL. A call that creates
 * something sets *out to NULL when it fails. Every _destroy function accepts NULL.
 *
 * What a call requires is an argument, and what it can do without is an option. An options struct
 * starts with its own size, so that it can grow. Zero is each field's default, and a NULL pointer
 * stands for all defaults:
 *
 *     anekit_device_options options = {sizeof options, .threads = 2};
 *
 * Structs that the library returns by const pointer may gain fields at their end, unless they
 * stand in an array. */
#ifndef ANEKIT_STATUS_H
#define ANEKIT_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define ANEKIT_API extern "C" __attribute__((visibility("default")))
#else
#define ANEKIT_API __attribute__((visibility("default")))
#endif

#define ANEKIT_VERSION "0.1.0"

/* The version of the library in use, which may be newer than ANEKIT_VERSION. */
ANEKIT_API const char *anekit_version(void);

typedef enum anekit_status {
    ANEKIT_OK = 0,
    ANEKIT_ERROR_ARGUMENT = 1,    /* the call itself is wrong: a name, shape or option */
    ANEKIT_ERROR_INVALID = 2,     /* a file or program is damaged or ill-formed */
    ANEKIT_ERROR_UNSUPPORTED = 3, /* well-formed, but beyond anekit or the device */
    ANEKIT_ERROR_IO = 4,          /* a file is missing or cannot be read or written */
    ANEKIT_ERROR_MEMORY = 5,
    ANEKIT_ERROR_NO_DEVICE = 6, /* this machine has no such device */
    ANEKIT_ERROR_RUN = 7,       /* a run failed, as on an index out of range */
    ANEKIT_ERROR_TIMEOUT = 8,
    ANEKIT_ERROR_CANCELLED = 9,
} anekit_status;

ANEKIT_API const char *anekit_status_name(anekit_status status);

typedef enum anekit_severity {
    ANEKIT_SEVERITY_NOTE = 0,
    ANEKIT_SEVERITY_WARNING = 1,
    ANEKIT_SEVERITY_ERROR = 2,
} anekit_severity;

typedef struct anekit_diag {
    anekit_severity severity;
    const char *code; /* stable, such as "shape-mismatch" */
    const char *message;
    const char *file;      /* NULL where no file is involved */
    uint32_t line, column; /* from 1, the column in bytes; 0 where the file has no lines */
    const char *excerpt;   /* the part of the line around the column, or NULL */
    uint32_t excerpt_column;
} anekit_diag;

/* A list of diagnostics, for one thread at a time. */
typedef struct anekit_diags anekit_diags;

/* NULL when memory has run out, which every function below accepts. */
ANEKIT_API anekit_diags *anekit_diags_create(void);
ANEKIT_API void anekit_diags_destroy(anekit_diags *diags);
ANEKIT_API void anekit_diags_clear(anekit_diags *diags);
ANEKIT_API size_t anekit_diags_count(const anekit_diags *diags);

/* NULL past the end. Valid until the list is cleared or destroyed. */
ANEKIT_API const anekit_diag *anekit_diags_at(const anekit_diags *diags, size_t index);

/* The list as a compiler prints it, with file:line:column and a caret. Never NULL; valid until the
 * next call with this list. */
ANEKIT_API const char *anekit_diags_text(anekit_diags *diags);

/* Makes a call that was given this list fail with ANEKIT_ERROR_CANCELLED before the next op that it
 * would compute on the CPU. Any thread, or a signal handler, may call it. The list stays cancelled,
 * even once it is cleared. */
ANEKIT_API void anekit_diags_cancel(anekit_diags *diags);

#endif
