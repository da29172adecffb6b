/* Plays the steps through against an allocator with free lists by size, which merges neighbours. */
#include "backend/cpu/plan/memory.h"

#include "base/pages.h"

enum {
    CLASS_COUNT = 64 * 4,
    SEARCH_LIMIT = 8,
};

typedef struct span {
    size_t offset, size;
    bool is_free;
    struct span *below, *above;   /* in memory */
    struct span *previous, *next; /* in a free list */
} span;

typedef struct tenant {
    ak_buffer *buffer;
    span *span;
    size_t offset;
    struct tenant *next_arriving, *next_leaving;
} tenant;

typedef struct heap {
    span *free[CLASS_COUNT];
    span *top;
    ak_arena *arena;
} heap;

/* Four classes to each power of two. Sizes are at least AK_MEMORY_ALIGNMENT. */
static size_t size_class(size_t size)
{
    size_t log2 = (size_t)(63 - __builtin_clzll(size));
    return log2 * 4 + (size >> (log2 - 2) & 3);
}

static void list(heap *h, span *s)
{
    span **head = &h->free[size_class(s->size)];
    s->is_free = true;
    s->previous = NULL;
    s->next = *head;
    if (s->next)
        s->next->previous = s;
    *head = s;
}

static void unlist(heap *h, span *s)
{
    *(s->previous ? &s->previous->next : &h->free[size_class(s->size)]) = s->next;
    if (s->next)
        s->next->previous = s->previous;
    s->is_free = false;
}

static span *add_above(heap *h, span *below, size_t size)
{
    span *s = AK_NEW(h->arena, span, 1);
    if (!s)
        return NULL;
    *s = (span){.size = size, .below = below};
    if (below) {
        s->offset = below->offset + below->size;
        s->above = below->above;
        below->above = s;
    }
    *(s->above ? &s->above->below : &h->top) = s;
    return s;
}

static span *find_free(const heap *h, size_t size)
{
    for (size_t c = size_class(size); c < CLASS_COUNT; c++) {
        span *s = h->free[c];
        for (int tries = 0; s && tries < SEARCH_LIMIT; tries++, s = s->next)
            if (s->size >= size)
                return s;
    }
    return NULL;
}

static span *take(heap *h, size_t size)
{
    span *s = find_free(h, size);
    if (!s && h->top && h->top->is_free)
        s = h->top;
    if (!s)
        return add_above(h, h->top, size);
    unlist(h, s);
    size_t spare = s->size > size ? s->size - size : 0;
    s->size = size;
    if (spare) {
        span *rest = add_above(h, s, spare);
        if (!rest)
            return NULL;
        list(h, rest);
    }
    return s;
}

static void absorb_above(heap *h, span *s)
{
    s->size += s->above->size;
    s->above = s->above->above;
    *(s->above ? &s->above->below : &h->top) = s;
}

static void give_back(heap *h, span *s)
{
    if (s->above && s->above->is_free) {
        unlist(h, s->above);
        absorb_above(h, s);
    }
    if (s->below && s->below->is_free) {
        s = s->below;
        unlist(h, s);
        absorb_above(h, s);
    }
    list(h, s);
}

typedef struct moment {
    tenant *arriving, *leaving;
} moment;

static bool play(heap *h, const moment *moments, size_t count)
{
    for (size_t step = 0; step < count; step++) {
        for (tenant *t = moments[step].arriving; t; t = t->next_arriving) {
            t->span = take(h, ak_align_up(AK_MAX(t->buffer->size_bytes, 1), AK_MEMORY_ALIGNMENT));
            if (!t->span)
                return false;
            t->offset = t->span->offset;
        }
        for (tenant *t = moments[step].leaving; t; t = t->next_leaving)
            give_back(h, t->span);
    }
    return true;
}

/* Kernels stream through many rows at once, which on small pages exhausts the TLB. */
static anekit_status allocate(ak_plan *plan, char **start, anekit_diags *diags)
{
    size_t slack = plan->memory_bytes >= AK_HUGE_PAGE_BYTES ? AK_HUGE_PAGE_BYTES : 0;
    AK_TRY(ak_memory_alloc(plan->memory_bytes + slack, "the program's working memory",
                           &plan->memory, diags));
    *start = plan->memory;
    if (slack) {
        *start += -(uintptr_t)*start % AK_HUGE_PAGE_BYTES;
        ak_prefer_huge_pages(*start, plan->memory_bytes);
    }
    return ANEKIT_OK;
}

anekit_status ak_place_buffers(ak_plan *plan, ak_buffer *buffers, ak_arena *scratch,
                               anekit_diags *diags)
{
    moment *moments = AK_NEW(scratch, moment, plan->step_count + 1);
    if (!moments)
        return ak_fail_memory(diags);
    for (ak_buffer *buffer = buffers; buffer; buffer = buffer->next) {
        if (buffer->kind != AK_BUFFER_PLANNED || !buffer->is_used || buffer->alias)
            continue;
        tenant *t = AK_NEW(scratch, tenant, 1);
        if (!t)
            return ak_fail_memory(diags);
        *t = (tenant){.buffer = buffer,
                      .next_arriving = moments[buffer->first_step].arriving,
                      .next_leaving = moments[buffer->last_step].leaving};
        moments[buffer->first_step].arriving = moments[buffer->last_step].leaving = t;
    }
    heap h = {.arena = scratch};
    if (!play(&h, moments, plan->step_count))
        return ak_fail_memory(diags);
    if (!h.top)
        return ANEKIT_OK;
    plan->memory_bytes = h.top->offset + h.top->size;
    char *start;
    AK_TRY(allocate(plan, &start, diags));
    for (size_t step = 0; step < plan->step_count; step++)
        for (tenant *t = moments[step].arriving; t; t = t->next_arriving)
            t->buffer->data = start + t->offset;
    return ANEKIT_OK;
}
