/* JSON files as people and Python save them. Drop a result with json_decref. */
#ifndef AK_FORMATS_JSON_H
#define AK_FORMATS_JSON_H

#include "base/diag.h"

#include <jansson.h>

/* Any JSON value. A BOM is skipped, and strings may hold NULs. Python's NaN, Infinity and -Infinity
 * become those words as strings, so nobody takes them for numbers or for absent; an integer beyond
 * 64 bits becomes a real. Errors name `path` (which may be NULL), the line and the column;
 * `first_line` is 1, or the number of the line that the text was cut from. */
anekit_status ak_json_parse(const void *text, size_t size_bytes, const char *path,
                            uint32_t first_line, json_t **out, anekit_diags *diags);

/* A file that holds any value. */
anekit_status ak_json_load(const char *path, json_t **out, anekit_diags *diags);
/* A file that must hold an object. */
anekit_status ak_json_load_object(const char *path, json_t **out, anekit_diags *diags);

/* For messages: "an object", "a list", "a string", "a number", "true", "null"; "nothing" for NULL.
 */
const char *ak_json_kind(const json_t *value);

/* A string without NULs; NULL for anything else. */
const char *ak_json_text(const json_t *value);

#endif
