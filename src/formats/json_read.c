#include "formats/json_read.h"

#include "base/text.h"
#include "formats/mil_number.h"

#include <math.h>

#define MAX_DEPTH 512

/* Functions return NULL or false on failure. Without a cause, memory has run out. */
typedef struct reader {
    const char *text;
    size_t size, at;
    unsigned flags;
    const char *cause;
    ak_text string;
} reader;

static void *refuse(reader *r, const char *cause)
{
    r->cause = r->at < r->size ? cause : "the text ends too early";
    return NULL;
}

/* 0 at the end. */
static unsigned char peek(const reader *r)
{
    return r->at < r->size ? (unsigned char)r->text[r->at] : 0;
}

static bool take(reader *r, const char *word)
{
    size_t length = strlen(word);
    bool is_there = length <= r->size - r->at && memcmp(r->text + r->at, word, length) == 0;
    r->at += is_there ? length : 0;
    return is_there;
}

static void skip_space(reader *r)
{
    while (peek(r) == ' ' || peek(r) == '\n' || peek(r) == '\r' || peek(r) == '\t')
        r->at++;
}

static bool take_mark(reader *r, const char *mark)
{
    skip_space(r);
    return take(r, mark);
}

/* Steps over one character, unless it is not UTF-8. */
static bool take_character(reader *r)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    unsigned first = peek(r);
    size_t more = first < 0x80 ? 0 : first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
    if ((first & 0xc0) == 0x80 || first > 0xf4 || more >= r->size - r->at)
        return false;
    uint32_t code = first & (0x3fU >> more);
    for (size_t i = 1; i <= more; i++) {
        unsigned next = (unsigned char)r->text[r->at + i];
        if ((next & 0xc0) != 0x80)
            return false;
        code = code << 6 | (next & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return false;
    r->at += 1 + more;
    return true;
}

bool ak_json_is_utf8(const char *text)
{
    reader r = {text, strlen(text)};
    while (r.at < r.size)
        if (!take_character(&r))
            return false;
    return true;
}

/* "uXXXX"; -1 for anything else. */
static int32_t take_code_unit(reader *r)
{
    int32_t unit = take(r, "u") ? 0 : -1;
    for (int i = 0; i < 4 && unit >= 0; i++) {
        int digit = ak_hex_digit(peek(r));
        unit = digit < 0 ? -1 : unit * 16 + digit;
        r->at += digit >= 0;
    }
    return unit;
}

/* After the backslash. */
static bool take_escape(reader *r, bool allows_nul)
{
    static const char letters[] = "\"\\/bfnrt", values[] = "\"\\/\b\f\n\r\t";
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    const char *letter = peek(r) ? strchr(letters, peek(r)) : NULL;
    if (letter) {
        ak_text_append(&r->string, &values[letter - letters], 1);
        r->at++;
        return true;
    }
    int32_t code = take_code_unit(r);
    if (code >= 0xd800 && code < 0xe000) {
        int32_t low = code < 0xdc00 && take(r, "\\") ? take_code_unit(r) : -1;
        if (low < 0xdc00 || low >= 0xe000)
            return refuse(r, "a string has half of a surrogate pair");
        code = 0x10000 + (code - 0xd800) * 0x400 + (low - 0xdc00);
    }
    if (code < 0 || (code == 0 && !allows_nul))
        return refuse(r, code ? "a string has an unknown escape" : "\\u0000 is not allowed here");
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char bytes[4];
    for (size_t i = more; i > 0; i--, code >>= 6)
        bytes[i] = (unsigned char)(0x80 | (code & 0x3f));
    bytes[0] = (unsigned char)(leads[more] | code);
    ak_text_append(&r->string, bytes, 1 + more);
    return true;
}

/* After the opening quote. */
static json_t *read_string(reader *r, bool allows_nul)
{
    r->string.length = 0;
    for (;;) {
        size_t start = r->at;
        while (peek(r) >= ' ' && peek(r) != '"' && peek(r) != '\\')
            if (!take_character(r))
                return refuse(r, "a string is not UTF-8");
        ak_text_append(&r->string, r->text + start, r->at - start);
        if (take(r, "\""))
            break;
        if (!take(r, "\\"))
            return refuse(r, "a string has a line break or another control character");
        if (!take_escape(r, allows_nul))
            return NULL;
    }
    return r->string.failed ? NULL
                            : json_stringn_nocheck(ak_text_string(&r->string), r->string.length);
}

static bool take_digits(reader *r)
{
    size_t start = r->at;
    while (peek(r) >= '0' && peek(r) <= '9')
        r->at++;
    return r->at > start;
}

static json_t *read_number(reader *r)
{
    size_t start = r->at;
    (void)take(r, "-");
    if (!take(r, "0") && !take_digits(r))
        return refuse(r, "expected a value");
    size_t integer_end = r->at;
    bool has_digits = !take(r, ".") || take_digits(r);
    if (has_digits && (take(r, "e") || take(r, "E"))) {
        (void)(take(r, "-") || take(r, "+"));
        has_digits = take_digits(r);
    }
    if (!has_digits)
        return refuse(r, "expected a digit");
    const char *text = r->text + start;
    size_t length = r->at - start;
    int64_t integer = 0;
    double real = 0;
    if (r->at == integer_end && ak_mil_number_parse(text, length, ANEKIT_INT64, &integer, 0))
        return json_integer(integer);
    if ((r->at > integer_end || r->flags & AK_JSON_PYTHON) &&
        ak_mil_number_parse(text, length, ANEKIT_FP64, &real, 0) && isfinite(real))
        return json_real(real);
    r->at = start;
    return refuse(r, "a number is too large or too long");
}

static json_t *read_value(reader *r, int depth);

static bool read_member(reader *r, json_t *object, int depth)
{
    if (!take_mark(r, "\""))
        return refuse(r, "expected a key in double quotes");
    size_t start = r->at - 1;
    json_t *key = read_string(r, false);
    if (!key)
        return false;
    const char *name = json_string_value(key);
    json_t *value = NULL;
    if (r->flags & AK_JSON_UNIQUE_KEYS && json_object_get(object, name)) {
        r->at = start;
        refuse(r, "duplicate key");
    } else {
        value = take_mark(r, ":") ? read_value(r, depth) : refuse(r, "expected ':'");
    }
    bool is_set = value && json_object_set_new_nocheck(object, name, value) == 0;
    json_decref(key);
    return is_set;
}

/* After the opening bracket. */
static json_t *read_members(reader *r, bool is_object, int depth)
{
    if (depth > MAX_DEPTH)
        return refuse(r, "values are nested too deeply");
    const char *end = is_object ? "}" : "]";
    json_t *whole = is_object ? json_object() : json_array();
    if (!whole || take_mark(r, end))
        return whole;
    while (is_object ? read_member(r, whole, depth)
                     : json_array_append_new(whole, read_value(r, depth)) == 0) {
        if (take_mark(r, end))
            return whole;
        if (!take(r, ",")) {
            refuse(r, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
            break;
        }
    }
    json_decref(whole);
    return NULL;
}

static json_t *read_value(reader *r, int depth)
{
    static const char *const pythons[] = {"NaN", "Infinity", "-Infinity"};
    if (take_mark(r, "\""))
        return read_string(r, r->flags & AK_JSON_ALLOW_NUL);
    if (take(r, "{") || take(r, "["))
        return read_members(r, r->text[r->at - 1] == '{', depth + 1);
    if (take(r, "true"))
        return json_true();
    if (take(r, "false"))
        return json_false();
    if (take(r, "null"))
        return json_null();
    for (size_t i = 0; r->flags & AK_JSON_PYTHON && i < AK_COUNT(pythons); i++)
        if (take(r, pythons[i]))
            return json_string(pythons[i]);
    return read_number(r);
}

anekit_status ak_json_read(const char *text, size_t size_bytes, unsigned flags, json_t **out,
                           ak_json_error *error)
{
    reader r = {text, size_bytes, .flags = flags};
    *out = read_value(&r, 0);
    ak_text_free(&r.string);
    if (*out) {
        skip_space(&r);
        if (r.at == r.size)
            return ANEKIT_OK;
        json_decref(*out);
        *out = refuse(&r, "more text follows the value");
    }
    if (error) {
        *error = (ak_json_error){r.cause, r.at, 1, 1};
        for (size_t i = 0; i < r.at; i++) {
            error->line += text[i] == '\n';
            error->column = text[i] == '\n' ? 1 : error->column + 1;
        }
    }
    return r.cause ? ANEKIT_ERROR_INVALID : ANEKIT_ERROR_MEMORY;
}

static int append(const char *bytes, size_t length, void *text)
{
    ak_text_append(text, bytes, length);
    return 0;
}

char *ak_json_write(const json_t *value, size_t flags)
{
    ak_text text = {0};
    if (json_dump_callback(value, append, &text, flags) == 0 && !text.failed)
        return text.data;
    ak_text_free(&text);
    return NULL;
}
