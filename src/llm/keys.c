#include "llm/keys.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

const json_t *ak_keys_get(const ak_keys *keys, const char *key)
{
    const json_t *value = json_object_get(keys->object, key);
    return json_is_null(value) ? NULL : value;
}

void ak_keys_fail(ak_keys *keys, const char *format, ...)
{
    if (keys->status != ANEKIT_OK)
        return;
    va_list args;
    va_start(args, format);
    ak_vreport(keys->diags, ANEKIT_SEVERITY_ERROR, "bad-config", AK_IN_FILE(keys->path), format,
               args);
    va_end(args);
    keys->status = ANEKIT_ERROR_INVALID;
}

static char *quote(const ak_keys *keys, const char *key)
{
    return json_dumps(json_object_get(keys->object, key), JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

void ak_keys_refuse(ak_keys *keys, const char *key, const char *instead)
{
    if (keys->status != ANEKIT_OK)
        return;
    char *value = quote(keys, key);
    keys->status = ak_fail(keys->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-config",
                           AK_IN_FILE(keys->path), "\"%s\": %.120s is not implemented%s%s", key,
                           value ? value : "...", instead ? "; " : "", instead ? instead : "");
    free(value);
}

void ak_keys_refuse_set(ak_keys *keys, const char *const *names)
{
    for (; *names; names++) {
        const json_t *value = ak_keys_get(keys, *names);
        if (json_is_true(value) || json_number_value(value) != 0 || json_array_size(value) ||
            json_object_size(value) || json_string_length(value))
            ak_keys_refuse(keys, *names, NULL);
    }
}

static void fail_expecting(ak_keys *keys, const char *key, const char *expected)
{
    char *value = quote(keys, key);
    if (ak_keys_get(keys, key))
        ak_keys_fail(keys, "\"%s\" is %.120s, and must be %s", key, value ? value : "...",
                     expected);
    else
        ak_keys_fail(keys, "\"%s\" is missing", key);
    free(value);
}

int64_t ak_keys_size(ak_keys *keys, const char *key, int64_t absent, int64_t most)
{
    const json_t *value = ak_keys_get(keys, key);
    if (!value && absent != AK_KEY_REQUIRED)
        return absent;
    double number = json_number_value(value);
    if (number >= 1 && number <= (double)most && number == floor(number))
        return (int64_t)number;
    char expected[64];
    snprintf(expected, sizeof expected, "a whole number from 1 to %" PRId64, most);
    fail_expecting(keys, key, expected);
    return 1;
}

double ak_keys_positive(ak_keys *keys, const char *key, double absent)
{
    const json_t *value = ak_keys_get(keys, key);
    if (!value && absent != AK_KEY_REQUIRED)
        return absent;
    double number = json_number_value(value);
    if (number >= 1e-30 && number <= 1e30)
        return number;
    fail_expecting(keys, key, "a number from 1e-30 to 1e30");
    return 1;
}

bool ak_keys_flag(ak_keys *keys, const char *key, bool absent)
{
    const json_t *value = ak_keys_get(keys, key);
    if (value && !json_is_boolean(value))
        fail_expecting(keys, key, "true or false");
    return value ? json_is_true(value) : absent;
}

const char *ak_keys_text(ak_keys *keys, const char *key, const char *absent)
{
    const json_t *value = ak_keys_get(keys, key);
    const char *text = ak_json_text(value);
    if (value && !text)
        fail_expecting(keys, key, "a string");
    return text ? text : absent;
}
