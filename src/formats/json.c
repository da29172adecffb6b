#include "formats/json.h"

#include "base/storage.h"
#include "formats/json_read.h"

/* Jansson needs up to 100 bytes for each byte of text. The largest tokenizers have 35 MB. */
#define MAX_JSON_BYTES ((size_t)128 << 20)

anekit_status ak_json_parse(const void *text, size_t size_bytes, const char *path,
                            uint32_t first_line, json_t **out, anekit_diags *diags)
{
    *out = NULL;
    if (size_bytes > MAX_JSON_BYTES)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-json", AK_IN_FILE(path),
                       "the JSON text is larger than the limit of %zu MB", MAX_JSON_BYTES >> 20);
    size_t skip = size_bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    ak_source source = {path, size_bytes ? (const char *)text + skip : "", size_bytes - skip};
    ak_json_error error;
    anekit_status status = ak_json_read(source.text, source.size_bytes,
                                        AK_JSON_ALLOW_NUL | AK_JSON_PYTHON, out, &error);
    if (status != ANEKIT_ERROR_INVALID)
        return status == ANEKIT_OK ? status : ak_fail_memory(diags);
    const ak_loc loc = {&source, first_line + error.line - 1, error.column, error.offset};
    return ak_fail(diags, status, "bad-json", &loc, "not valid JSON: %s",
                   source.size_bytes ? error.cause : "there is no text");
}

anekit_status ak_json_load(const char *path, json_t **out, anekit_diags *diags)
{
    *out = NULL;
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    anekit_status status = ak_json_parse(file->data, file->size_bytes, path, 1, out, diags);
    ak_storage_release(file);
    return status;
}

anekit_status ak_json_load_object(const char *path, json_t **out, anekit_diags *diags)
{
    AK_TRY(ak_json_load(path, out, diags));
    if (json_is_object(*out))
        return ANEKIT_OK;
    const char *kind = ak_json_kind(*out);
    json_decref(*out);
    *out = NULL;
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-json", AK_IN_FILE(path),
                   "the file holds %s, where a JSON object is needed", kind);
}

const char *ak_json_kind(const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    return value ? kinds[json_typeof(value)] : "nothing";
}

const char *ak_json_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}
