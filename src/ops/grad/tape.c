#include "ops/grad/rule.h"

#include <stdlib.h>

bool ak_g_wants(const ak_grad *g, const ak_value *value)
{
    return value && g->tape->entries[value->id].is_varied;
}

bool ak_g_is_asked(const ak_grad *g, const ak_value *value)
{
    return value && g->tape->entries[value->id].is_asked;
}

void ak_g_give(ak_grad *g, const ak_value *value, ak_value *term)
{
    if (!ak_g_wants(g, value))
        return;
    ak_tape_entry *entry = &g->tape->entries[value->id];
    entry->sum = ak_g_accumulate(g, entry->sum, ak_g_cast(g, term, ak_g_type(value)->dtype));
}

void ak_g_give_piece(ak_grad *g, const ak_value *value, ak_value *term, int axis, int64_t begin)
{
    if (!ak_g_wants(g, value) || !term)
        return;
    ak_tape_entry *entry = &g->tape->entries[value->id];
    if (!AK_PUSH(&g->tape->arena, entry->pieces, entry->piece_count,
                 ((ak_tape_piece){term, axis, begin})))
        ak_builder_fail_memory(g->builder);
}

static int compare_pieces(const void *left, const void *right)
{
    const ak_tape_piece *a = left, *b = right;
    if (a->axis != b->axis)
        return a->axis - b->axis;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->gradient->id > b->gradient->id) - (a->gradient->id < b->gradient->id);
}

static int64_t end_of(const ak_tape_piece *piece)
{
    return piece->begin + ak_g_type(piece->gradient)->dims[piece->axis];
}

/* For pieces in order along one axis, with zeros in the gaps. */
static ak_value *join(ak_grad *g, const anekit_type *whole, const ak_tape_piece *pieces,
                      size_t count)
{
    int axis = pieces[0].axis;
    ak_value **parts = ak_g_alloc(g, count, sizeof(ak_value *));
    for (size_t i = 0; parts && i < count; i++) {
        int64_t before = pieces[i].begin - (i > 0 ? end_of(&pieces[i - 1]) : 0);
        int64_t after = i + 1 == count ? whole->dims[axis] - end_of(&pieces[i]) : 0;
        parts[i] = ak_g_margins(g, pieces[i].gradient, axis, before, after, 0);
    }
    return ak_g_concat(g, parts, count, axis);
}

ak_value *ak_g_take(ak_grad *g, const ak_value *value)
{
    ak_tape_entry *entry = &g->tape->entries[value->id];
    const ak_tape_piece *pieces = entry->pieces;
    size_t count = entry->piece_count;
    if (count > 1)
        qsort(entry->pieces, count, sizeof *pieces, compare_pieces);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && pieces[end].axis == pieces[first].axis &&
               pieces[end].begin >= end_of(&pieces[end - 1]))
            end++;
        ak_g_give(g, value, join(g, ak_g_type(value), pieces + first, end - first));
    }
    entry->piece_count = 0;
    if (entry->sum)
        entry->sum = ak_g_expand(g, entry->sum, ak_g_type(value));
    return entry->sum;
}
