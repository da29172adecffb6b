/* The function attribute FlexibleShapeInformation, to and from ak_func.flexible. */
#ifndef AK_FORMATS_FLEXIBLE_H
#define AK_FORMATS_FLEXIBLE_H

#include "ir/builder.h"

#define AK_FLEXIBLE_ATTRIBUTE "FlexibleShapeInformation"

/* Sets `flexible` from the attribute, if any, of a function that has its inputs and no ops yet. */
void ak_flexible_read(ak_builder *builder);

/* The attribute that says what func->flexible does. False when memory has run out. */
bool ak_flexible_write(const ak_func *func, ak_arena *arena, ak_attribute *out);

#endif
