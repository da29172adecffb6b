#include "formats/mil_name.h"

#include "base/map.h"
#include "ir/ir.h"

#include <inttypes.h>

const char *ak_mil_name(ak_arena *arena, const char *name)
{
    if (ak_is_identifier(name))
        return name;
    char *spelled =
        ak_arena_format(arena, "%s%s_%012" PRIx64, *name >= '0' && *name <= '9' ? "_" : "", name,
                        ak_hash_bytes(name, strlen(name)) >> 16);
    for (char *at = spelled; at && *at; at++) {
        if (!ak_is_identifier_char(*at))
            *at = '_';
    }
    return spelled;
}
