#include "base/diag.h"

#include "base/arena.h"
#include "base/text.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Compilers print MIL lines of thousands of characters; an excerpt shows this much either side. */
enum {
    EXCERPT_BEFORE = 60,
    EXCERPT_AFTER = 100
};

struct anekit_diags {
    ak_arena arena;
    anekit_diag **items;
    size_t count;
    bool lost_one; /* for lack of memory; it shows as a last entry */
    ak_text text;
    atomic_bool is_cancelled;
};

static const anekit_diag lost_diag = {ANEKIT_SEVERITY_ERROR, "out-of-memory", "out of memory"};

anekit_diags *anekit_diags_create(void)
{
    return calloc(1, sizeof(anekit_diags));
}

void anekit_diags_clear(anekit_diags *diags)
{
    if (!diags)
        return;
    ak_arena_free(&diags->arena);
    ak_text_free(&diags->text);
    diags->arena = (ak_arena){0};
    diags->text = (ak_text){0};
    diags->items = NULL;
    diags->count = 0;
    diags->lost_one = false;
}

void anekit_diags_cancel(anekit_diags *diags)
{
    if (diags)
        atomic_store(&diags->is_cancelled, true);
}

anekit_status ak_check_cancelled(anekit_diags *diags)
{
    if (diags && atomic_load_explicit(&diags->is_cancelled, memory_order_relaxed))
        return ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", NULL, "cancelled");
    return ANEKIT_OK;
}

void anekit_diags_destroy(anekit_diags *diags)
{
    anekit_diags_clear(diags);
    free(diags);
}

size_t anekit_diags_count(const anekit_diags *diags)
{
    return diags ? diags->count + diags->lost_one : 0;
}

const anekit_diag *anekit_diags_at(const anekit_diags *diags, size_t index)
{
    if (index >= anekit_diags_count(diags))
        return NULL;
    return index < diags->count ? diags->items[index] : &lost_diag;
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool is_continuation_byte(char c)
{
    return ((unsigned char)c & 0xc0) == 0x80;
}

/* Files are untrusted, so their control characters never reach a terminal. */
static void blank_controls(char *text, size_t length, bool keep_newlines)
{
    for (size_t i = 0; i < length; i++)
        if (((unsigned char)text[i] < ' ' || text[i] == 0x7f) &&
            !(keep_newlines && text[i] == '\n'))
            text[i] = ' ';
}

static void set_excerpt(ak_arena *arena, anekit_diag *diag, const ak_loc *loc)
{
    const char *text = loc->source->text;
    size_t size = loc->source->size_bytes;
    size_t at = AK_MIN(loc->offset, size), begin = at, end = at;
    while (begin > 0 && !is_line_end(text[begin - 1]) && at - begin < EXCERPT_BEFORE)
        begin--;
    while (end < size && !is_line_end(text[end]) && end - at < EXCERPT_AFTER)
        end++;
    bool cut_before = begin > 0 && !is_line_end(text[begin - 1]);
    bool cut_after = end < size && !is_line_end(text[end]);
    while (begin < at &&
           (text[begin] == ' ' || text[begin] == '\t' || is_continuation_byte(text[begin])))
        begin++;
    while (cut_after && end > at && is_continuation_byte(text[end]))
        end--;

    /* A line with a NUL is from a binary file, and would only garble the terminal. */
    if (memchr(text + begin, 0, end - begin))
        return;
    char *line = ak_arena_strndup(arena, text + begin, end - begin);
    if (!line)
        return;
    blank_controls(line, end - begin, false);
    diag->excerpt =
        ak_arena_format(arena, "%s%s%s", cut_before ? "..." : "", line, cut_after ? "..." : "");
    diag->excerpt_column = (uint32_t)(at - begin) + (cut_before ? 4 : 1);
}

static void set_location(ak_arena *arena, anekit_diag *diag, const ak_loc *loc)
{
    if (!loc || !loc->source)
        return;
    diag->file = loc->source->path ? ak_arena_strdup(arena, loc->source->path) : NULL;
    diag->line = loc->line;
    diag->column = loc->column;
    if (loc->source->text && loc->line > 0)
        set_excerpt(arena, diag, loc);
}

static const char *keep_message(anekit_diags *diags, ak_text *message)
{
    char *kept = message->failed ? NULL : ak_arena_strdup(&diags->arena, ak_text_string(message));
    if (kept)
        blank_controls(kept, strlen(kept), true);
    ak_text_free(message);
    return kept;
}

static void append(anekit_diags *diags, const anekit_diag *diag)
{
    anekit_diag *kept = diag->message ? ak_arena_copy(&diags->arena, diag, sizeof *diag) : NULL;
    if (!kept || !AK_PUSH(&diags->arena, diags->items, diags->count, kept))
        diags->lost_one = true;
}

void ak_vreport(anekit_diags *diags, anekit_severity severity, const char *code, const ak_loc *loc,
                const char *format, va_list args)
{
    if (!diags)
        return;
    ak_text message = {0};
    ak_text_vprintf(&message, format, args);
    anekit_diag diag = {severity, code, keep_message(diags, &message)};
    set_location(&diags->arena, &diag, loc);
    append(diags, &diag);
}

void ak_report(anekit_diags *diags, anekit_severity severity, const char *code, const ak_loc *loc,
               const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ak_vreport(diags, severity, code, loc, format, args);
    va_end(args);
}

void ak_diags_add_context(anekit_diags *diags, const ak_loc *loc, const char *format, ...)
{
    if (!diags || diags->count == 0)
        return;
    anekit_diag *last = diags->items[diags->count - 1];
    ak_text message = {0};
    va_list args;
    va_start(args, format);
    ak_text_vprintf(&message, format, args);
    va_end(args);
    ak_text_printf(&message, ": %s", last->message);
    const char *kept = keep_message(diags, &message);
    if (kept)
        last->message = kept;
    if (!last->file)
        set_location(&diags->arena, last, loc);
}

void ak_diags_move(anekit_diags *to, anekit_diags *from)
{
    for (size_t i = 0; to && i < anekit_diags_count(from); i++) {
        anekit_diag diag = *anekit_diags_at(from, i);
        diag.message = ak_arena_strdup(&to->arena, diag.message);
        diag.file = diag.file ? ak_arena_strdup(&to->arena, diag.file) : NULL;
        diag.excerpt = diag.excerpt ? ak_arena_strdup(&to->arena, diag.excerpt) : NULL;
        append(to, &diag);
    }
    anekit_diags_clear(from);
}

static void print_diag(ak_text *text, const anekit_diag *diag)
{
    static const char *const severities[] = {"note", "warning", "error"};
    if (diag->file && diag->line)
        ak_text_printf(text, "%s:%u:%u: ", diag->file, diag->line, diag->column);
    else if (diag->file)
        ak_text_printf(text, "%s: ", diag->file);
    ak_text_printf(text, "%s: %s\n", severities[diag->severity], diag->message);
    if (!diag->excerpt)
        return;
    int indent = 0;
    for (uint32_t i = 0; i + 1 < diag->excerpt_column; i++)
        indent += !is_continuation_byte(diag->excerpt[i]);
    ak_text_printf(text, "    %s\n    %*s^\n", diag->excerpt, indent, "");
}

const char *anekit_diags_text(anekit_diags *diags)
{
    if (!diags)
        return "";
    ak_text_free(&diags->text);
    for (size_t i = 0; i < anekit_diags_count(diags); i++)
        print_diag(&diags->text, anekit_diags_at(diags, i));
    return diags->text.failed ? "error: out of memory\n" : ak_text_string(&diags->text);
}
