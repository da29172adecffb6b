#include "formats/json.h"

#include "base/storage.h"
#include "base/text.h"

#include <ctype.h>

/* Jansson needs up to 100 bytes for each byte of text. The largest tokenizers have 35 MB. */
#define MAX_JSON_BYTES ((size_t)128 << 20)

static size_t string_length(const char *text, size_t left)
{
    size_t length = 1;
    while (length < left && text[length] != '"')
        length += text[length] == '\\' ? 2 : 1;
    return AK_MIN(length + 1, left);
}

static size_t word_length(const char *text, size_t left)
{
    size_t length = 0;
    while (length < left && text[length] &&
           (isalnum((unsigned char)text[length]) || strchr("+-.", text[length])))
        length++;
    return length;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

static bool is_huge_integer(const char *text, size_t length)
{
    bool is_negative = text[0] == '-';
    const char *digits = text + is_negative;
    size_t count = length - is_negative;
    for (size_t i = 0; i < count; i++)
        if (!isdigit((unsigned char)digits[i]))
            return false;
    const char *largest = is_negative ? "9223372036854775808" : "9223372036854775807";
    return count > 19 || (count == 19 && memcmp(digits, largest, 19) > 0);
}

/* Copies the text in the dialect that Jansson reads, until the copy has `limit` bytes. Returns how
 * much of the text that took. */
static size_t translate(const char *text, size_t size_bytes, size_t limit, ak_text *copy)
{
    size_t at = 0;
    while (at < size_bytes && copy->length < limit) {
        const char *token = text + at;
        size_t length = *token == '"' ? string_length(token, size_bytes - at)
                                      : word_length(token, size_bytes - at);
        length = AK_MIN(AK_MAX(length, 1), limit - copy->length);
        if (is_word(token, length, "NaN") || is_word(token, length, "Infinity") ||
            is_word(token, length, "-Infinity"))
            ak_text_printf(copy, "\"%.*s\"", (int)length, token);
        else
            ak_text_append(copy, token, length);
        if (is_huge_integer(token, length))
            ak_text_puts(copy, ".0");
        at += length;
    }
    return at;
}

static anekit_status fail_syntax(const ak_source *source, uint32_t first_line,
                                 const json_error_t *error, anekit_diags *diags)
{
    if (json_error_code(error) == json_error_out_of_memory)
        return ak_fail_memory(diags);
    ak_text copy = {0};
    size_t end = translate(source->text, source->size_bytes, (size_t)error->position, &copy);
    ak_text_free(&copy);
    ak_loc loc = {source, first_line, 1, end > 0 ? end - 1 : 0};
    for (size_t i = 0; i < loc.offset; i++) {
        loc.line += source->text[i] == '\n';
        loc.column = source->text[i] == '\n' ? 1 : loc.column + 1;
    }
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-json", &loc, "not valid JSON: %s",
                   source->size_bytes ? error->text : "there is no text");
}

anekit_status ak_json_parse(const void *text, size_t size_bytes, const char *path,
                            uint32_t first_line, json_t **out, anekit_diags *diags)
{
    *out = NULL;
    if (size_bytes > MAX_JSON_BYTES)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-json", AK_IN_FILE(path),
                       "the JSON text is larger than the limit of %zu MB", MAX_JSON_BYTES >> 20);
    size_t skip = size_bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    ak_source source = {path, size_bytes ? (const char *)text + skip : "", size_bytes - skip};
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t error;
    *out = json_loadb(source.text, source.size_bytes, flags, &error);
    if (*out)
        return ANEKIT_OK;
    ak_text copy = {0};
    translate(source.text, source.size_bytes, SIZE_MAX, &copy);
    bool failed = copy.failed;
    if (!failed && copy.length != source.size_bytes)
        *out = json_loadb(ak_text_string(&copy), copy.length, flags, &error);
    ak_text_free(&copy);
    if (failed)
        return ak_fail_memory(diags);
    return *out ? ANEKIT_OK : fail_syntax(&source, first_line, &error, diags);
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
