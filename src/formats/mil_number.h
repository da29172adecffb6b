/* Numbers in MIL text, whatever the locale. */
#ifndef AK_FORMATS_MIL_NUMBER_H
#define AK_FORMATS_MIL_NUMBER_H

#include "base/text.h"
#include "ir/tensor.h"

/* -1 for any other character. */
int ak_hex_digit(int c);

/* Stores element `index` of `data`. A float is rounded once, to nearest. False for text that is no
 * number of that type, or an integer beyond its range. */
bool ak_mil_number_parse(const char *text, size_t length, anekit_dtype dtype, void *data,
                         size_t index);

/* Appends an element as Apple's compiler prints it: floats in the shortest hexadecimal form. */
void ak_mil_number_print(ak_text *text, anekit_dtype dtype, const void *data, size_t index);

#endif
