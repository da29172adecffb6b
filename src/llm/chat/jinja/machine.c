/* Failing, and the limits on time, memory and depth. */
#include "llm/chat/jinja/jinja.h"

/* Fits the 512 KB of stack that a thread has on macOS. */
#define MAX_DEPTH 250

anekit_status ak_jinja_try(ak_jinja *j, void (*work)(ak_jinja *j, void *context), void *context)
{
    j->status = ANEKIT_OK;
    j->depth = 0;
    if (setjmp(j->escape) == 0)
        work(j, context);
    return j->status;
}

void ak_jinja_stop(ak_jinja *j, anekit_status status, const char *code, const char *format, ...)
{
    ak_loc loc = {j->source, 1, 1, AK_MIN(j->offset, j->source->size_bytes)};
    for (size_t i = 0; i < loc.offset; i++) {
        loc.line += j->source->text[i] == '\n';
        loc.column = j->source->text[i] == '\n' ? 1 : loc.column + 1;
    }
    va_list args;
    va_start(args, format);
    ak_vreport(j->diags, ANEKIT_SEVERITY_ERROR, code, &loc, format, args);
    va_end(args);
    j->status = status;
    longjmp(j->escape, 1);
}

static _Noreturn void exceed(ak_jinja *j, const char *how)
{
    ak_jinja_stop(j, ANEKIT_ERROR_UNSUPPORTED, "template-limit", "the chat template %s", how);
}

void *ak_jinja_alloc(ak_jinja *j, size_t count, size_t size_bytes)
{
    if (count > j->bytes_left / size_bytes)
        exceed(j, "needs too much memory");
    j->bytes_left -= AK_MIN(count * size_bytes + 16, j->bytes_left);
    void *memory = ak_arena_alloc(j->arena, count, size_bytes);
    if (!memory)
        ak_jinja_stop(j, ANEKIT_ERROR_MEMORY, "out-of-memory", "out of memory");
    return memory;
}

void ak_jinja_spend(ak_jinja *j, size_t steps)
{
    if (steps > j->steps_left)
        exceed(j, "takes too many steps");
    j->steps_left -= steps;
}

void ak_jinja_descend(ak_jinja *j)
{
    ak_jinja_spend(j, 1);
    if (++j->depth > MAX_DEPTH)
        exceed(j, "nests too deeply");
}
