#include "exam.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_ERRORS = 3,
    ORPHAN_GRACE_SECONDS = 10,
};

/* The pending errors and warnings, whole. It clears them. */
static const char *take_diags(exam *e)
{
    const char *text = "";
    const anekit_diag *diag;
    for (size_t i = 0; (diag = anekit_diags_at(e->cli->diags, i)); i++)
        if (diag->severity != ANEKIT_SEVERITY_NOTE)
            text = cli_format(e->cli, "%s%s%s%s%s", text, *text ? "; " : "",
                              diag->file ? diag->file : "", diag->file ? ": " : "", diag->message);
    anekit_diags_clear(e->cli->diags);
    return text;
}

void exam_step(exam *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *name = cli_vformat(e->cli, format, args);
    va_end(args);
    /* The parent keeps the deadline. This ends a hang whose parent was killed. */
    alarm(e->step_seconds + ORPHAN_GRACE_SECONDS);
    anekit_diags_clear(e->cli->diags);
    cli_tell_parent(json_pack("{so}", "step", cli_json_string(name)));
}

void exam_note(exam *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *note = cli_vformat(e->cli, format, args);
    va_end(args);
    cli_tell_parent(json_pack("{so}", "note", cli_json_string(note)));
}

void exam_stumble(void)
{
    cli_tell_parent(json_pack("{sb}", "stumble", true));
}

bool exam_fault(exam *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *fault = cli_vformat(e->cli, format, args);
    va_end(args);
    cli_tell_parent(json_pack("{so so}", "fault", cli_json_string(fault), "error",
                              cli_json_string(take_diags(e))));
    return false;
}

bool exam_ok(exam *e, anekit_status status)
{
    if (status == ANEKIT_OK)
        return true;
    e->error_count++;
    return exam_fault(e, "%s", anekit_diags_count(e->cli->diags) ? "" : anekit_status_name(status));
}

void exam_skip(exam *e, const char *reason)
{
    e->is_skipped = true;
    e->summary = reason;
}

void exam_each(exam *e, const void *items, size_t count, size_t item_bytes,
               void (*visit)(exam *e, const void *item))
{
    struct cli_cleanup *outer = e->cli->cleanups;
    e->cli->cleanups = NULL;
    for (size_t i = 0; i < count && e->error_count < MOST_ERRORS; i++) {
        visit(e, (const char *)items + i * item_bytes);
        cli_release(e->cli);
    }
    e->cli->cleanups = outer;
}

void exam_run(exam *e, void (*check)(exam *e))
{
    check(e);
    cli_tell_parent(json_pack("{so so sb so*}", "summary",
                              cli_json_string(e->summary ? e->summary : ""), "error",
                              cli_json_string(e->is_skipped ? take_diags(e) : ""), "skipped",
                              e->is_skipped, "facts", e->facts));
    anekit_diags_clear(e->cli->diags);
}
