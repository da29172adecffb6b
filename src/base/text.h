/* A growing byte string. A zeroed ak_text is empty and ready. It remembers running out of memory,
 * so a writer checks `failed` once at the end. */
#ifndef AK_BASE_TEXT_H
#define AK_BASE_TEXT_H

#include "base/common.h"

#include <stdarg.h>

typedef struct ak_text {
    char *data; /* ends in a NUL; NULL while nothing was appended */
    size_t length, capacity;
    bool failed;
} ak_text;

void ak_text_append(ak_text *text, const void *bytes, size_t length);
void ak_text_puts(ak_text *text, const char *string);
void ak_text_printf(ak_text *text, const char *format, ...) AK_PRINTF(2, 3);
void ak_text_vprintf(ak_text *text, const char *format, va_list args) AK_PRINTF(2, 0);
/* Never NULL. */
const char *ak_text_string(const ak_text *text);
void ak_text_free(ak_text *text);

#endif
