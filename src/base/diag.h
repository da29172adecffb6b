/* Reporting errors. Every function accepts NULL for the list and for the location. */
#ifndef AK_BASE_DIAG_H
#define AK_BASE_DIAG_H

#include "base/common.h"

#include <stdarg.h>

/* A file that positions refer to. `text` is NULL for a binary file. */
typedef struct ak_source {
    const char *path;
    const char *text;
    size_t size_bytes;
} ak_source;

typedef struct ak_loc {
    const ak_source *source;
    uint32_t line, column; /* from 1; 0 without a line */
    size_t offset;         /* of that column in the text */
} ak_loc;

/* A location that only names a file. */
#define AK_IN_FILE(file) (&(ak_loc){.source = &(ak_source){.path = (file)}})

/* `code` is a string literal. Messages are lower-case clauses without a full stop, which say what
 * was found and what would work. */
void ak_report(anekit_diags *diags, anekit_severity severity, const char *code, const ak_loc *loc,
               const char *format, ...) AK_PRINTF(5, 6);
void ak_vreport(anekit_diags *diags, anekit_severity severity, const char *code, const ak_loc *loc,
                const char *format, va_list args) AK_PRINTF(5, 0);

/* Reports an error and yields `status`. A macro, so that analysers see the result. */
#define ak_fail(diags, status, code, loc, ...)                                                     \
    (ak_report((diags), ANEKIT_SEVERITY_ERROR, (code), (loc), __VA_ARGS__), (anekit_status)(status))
#define ak_fail_memory(diags)                                                                      \
    ak_fail((diags), ANEKIT_ERROR_MEMORY, "out-of-memory", NULL, "out of memory")
#define ak_fail_argument(diags, ...)                                                               \
    ak_fail((diags), ANEKIT_ERROR_ARGUMENT, "bad-argument", NULL, __VA_ARGS__)

/* Fails after anekit_diags_cancel. Cheap enough to call before each op. */
anekit_status ak_check_cancelled(anekit_diags *diags);

/* Puts "CONTEXT: " before the latest message, and gives it `loc` if it has no file. */
void ak_diags_add_context(anekit_diags *diags, const ak_loc *loc, const char *format, ...)
    AK_PRINTF(3, 4);

/* Moves every entry of `from` to the end of `to`. */
void ak_diags_move(anekit_diags *to, anekit_diags *from);

#endif
