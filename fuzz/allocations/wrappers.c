/* Every way in which the library gets memory. The linker's --wrap gives these their names. */
#include "failing.h"

#include "base/arena.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_long live_blocks;

long failing_live_blocks(void)
{
    return live_blocks;
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

WRAP(void *, malloc, (size_t size))
{
    return failing_refuses() ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, (size_t count, size_t size))
{
    return failing_refuses() ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, realloc, (void *old, size_t size))
{
    if (!old)
        return __wrap_malloc(size);
    return failing_refuses() ? NULL : __real_realloc(old, size);
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t size))
{
    return failing_refuses() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(int, posix_memalign, (void **out, size_t alignment, size_t size))
{
    int error = failing_refuses() ? ENOMEM : __real_posix_memalign(out, alignment, size);
    live_blocks += error == 0;
    return error;
}

WRAP(void, free, (void *block))
{
    live_blocks -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap, (void *at, size_t size, int protection, int flags, int file, off_t offset))
{
    void *pages =
        failing_refuses() ? MAP_FAILED : __real_mmap(at, size, protection, flags, file, offset);
    live_blocks += pages != MAP_FAILED;
    return pages;
}

WRAP(int, munmap, (void *at, size_t size))
{
    live_blocks--;
    return __real_munmap(at, size);
}

/* Any request to an arena may be the one that needs a new chunk. Calls within arena.c are not
 * wrapped, so each of its entries is. */
WRAP(void *, ak_arena_alloc, (ak_arena * arena, size_t count, size_t size))
{
    return failing_refuses() ? NULL : __real_ak_arena_alloc(arena, count, size);
}

WRAP(void *, ak_arena_copy, (ak_arena * arena, const void *data, size_t size))
{
    return failing_refuses() ? NULL : __real_ak_arena_copy(arena, data, size);
}

WRAP(char *, ak_arena_strndup, (ak_arena * arena, const char *text, size_t length))
{
    return failing_refuses() ? NULL : __real_ak_arena_strndup(arena, text, length);
}

WRAP(char *, ak_arena_strdup, (ak_arena * arena, const char *text))
{
    return failing_refuses() ? NULL : __real_ak_arena_strdup(arena, text);
}

static bool refuses_growth(size_t count)
{
    return (count & (count - 1)) == 0 && failing_refuses();
}

WRAP(void *, ak_arena_grow, (ak_arena * arena, void *items, size_t count, size_t size))
{
    return refuses_growth(count) ? NULL : __real_ak_arena_grow(arena, items, count, size);
}

WRAP(bool, ak_arena_reserve, (ak_arena * arena, void *items, size_t count, size_t size))
{
    return !refuses_growth(count) && __real_ak_arena_reserve(arena, items, count, size);
}

void failing_wrap_jansson(void)
{
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
}

#ifndef AK_WITHOUT_LLM
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static void *pcre2_allocate(size_t size, void *unused)
{
    (void)unused;
    return __wrap_malloc(size);
}

static void pcre2_release(void *block, void *unused)
{
    (void)unused;
    __wrap_free(block);
}

/* What is made with PCRE2's contexts inherits their allocator. */
#define WITH_OUR_ALLOCATOR(call)                                                                   \
    general = pcre2_general_context_create(pcre2_allocate, pcre2_release, NULL);                   \
    void *made = general ? (call) : NULL;                                                          \
    pcre2_general_context_free(general);                                                           \
    return made

WRAP(void *, pcre2_compile_context_create_8, (pcre2_general_context * general))
{
    WITH_OUR_ALLOCATOR(__real_pcre2_compile_context_create_8(general));
}

WRAP(void *, pcre2_match_context_create_8, (pcre2_general_context * general))
{
    WITH_OUR_ALLOCATOR(__real_pcre2_match_context_create_8(general));
}

WRAP(void *, pcre2_match_data_create_8, (uint32_t pairs, pcre2_general_context *general))
{
    WITH_OUR_ALLOCATOR(__real_pcre2_match_data_create_8(pairs, general));
}
#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */
