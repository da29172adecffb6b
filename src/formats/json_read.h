/* JSON text to Jansson's values, and back. Jansson's own reader and writer drop characters when
 * memory runs out, and its reader then reports bad syntax or overruns its buffer. */
#ifndef AK_FORMATS_JSON_READ_H
#define AK_FORMATS_JSON_READ_H

#include "base/common.h"

#include <jansson.h>

enum {
    AK_JSON_ALLOW_NUL = 1, /* in strings, but never in keys */
    AK_JSON_UNIQUE_KEYS = 2,
    AK_JSON_PYTHON = 4, /* NaN, infinities and huge integers, as ak_json_parse describes */
};

typedef struct ak_json_error {
    const char *cause;
    size_t offset;         /* the text's size if it ends too early */
    uint32_t line, column; /* from 1 */
} ak_json_error;

/* Any value. Gives ANEKIT_ERROR_MEMORY, or ANEKIT_ERROR_INVALID with `error`, which may be NULL. */
anekit_status ak_json_read(const char *text, size_t size_bytes, unsigned flags, json_t **out,
                           ak_json_error *error);

/* As json_dumps. Free the text. */
char *ak_json_write(const json_t *value, size_t flags);

/* Tells why json_string failed: this, or else memory. */
bool ak_json_is_utf8(const char *text);

#endif
