/* Our JSON reader, judged by Jansson's. */
#include "fuzz.h"

#include "formats/json_read.h"

void fuzz_json(const uint8_t *data, size_t size, anekit_diags *diags)
{
    const char *text = (const char *)data;
    json_t *ours = NULL;
    ak_json_error error = {""};
    (void)ak_json_read(text, size, AK_JSON_ALLOW_NUL | AK_JSON_UNIQUE_KEYS, &ours, &error);
    json_t *theirs =
        json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    /* Jansson allows deeper nesting, and overlooks a NUL after a number or a word. */
    bool may_differ = !ours && (strstr(error.cause, "nested") || memchr(text, 0, size));
    fuzz_require(ours == theirs || json_equal(ours, theirs) || may_differ, "JSON is read alike",
                 diags);
    json_decref(ours);
    json_decref(theirs);
}
