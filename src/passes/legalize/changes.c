/* The list of what was changed. */
#include "passes/legalize/legalizer.h"

#include <ctype.h>

/* The builder names what a rewrite emits NAME__1, NAME__2 and so on. */
static size_t original_length(const char *name)
{
    size_t length = strlen(name);
    for (;;) {
        size_t end = length;
        while (end > 0 && isdigit((unsigned char)name[end - 1]))
            end--;
        if (end == length || end < 3 || name[end - 1] != '_' || name[end - 2] != '_')
            return length;
        length = end - 2;
    }
}

ak_change ak_change_at(const ak_func *func, const ak_op *op, ak_rule_id rule, const char *what)
{
    return (ak_change){rule, func->info.name, op->def->name, ak_op_label(op), op->loc.line, what};
}

bool ak_changes_add(ak_changes *changes, ak_map *recorded, ak_change change)
{
    if (!changes)
        return true;
    ak_arena *arena = &changes->arena;
    change.name = ak_arena_strndup(arena, change.name, original_length(change.name));
    if (!change.name)
        return false;
    if (recorded) {
        char *key = ak_arena_format(arena, "%s %s", change.name, change.what);
        if (key && ak_map_get_name(recorded, key))
            return true;
        if (!key || !ak_map_put_name(recorded, key, key))
            return false;
    }
    change.function = ak_arena_strdup(arena, change.function);
    change.what = ak_arena_strdup(arena, change.what);
    return change.function && change.what && AK_PUSH(arena, changes->items, changes->count, change);
}

void ak_changes_release(ak_changes *changes)
{
    ak_arena_free(&changes->arena);
    *changes = (ak_changes){0};
}
