/* A package may give a value or a function any name, and MIL text may not. */
#ifndef AK_FORMATS_MIL_NAME_H
#define AK_FORMATS_MIL_NAME_H

#include "base/arena.h"

/* An identifier as it is. Any other name gets underscores, and a hash of itself to keep it apart
 * from its likes: "input.1" becomes "input_1_" and 12 hex digits. NULL without memory. */
const char *ak_mil_name(ak_arena *arena, const char *name);

#endif
