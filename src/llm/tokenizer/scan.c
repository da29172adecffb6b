#include "llm/tokenizer/loader.h"

#include "formats/json_read.h"

#include <stdlib.h>

/* Ids may have gaps, but a small file must not ask for a large table. */
enum {
    SPARE_IDS = 1 << 20
};

typedef struct scanner {
    ak_loader *loader;
    const char *text;
    size_t at, end;
    ak_text string;
} scanner;

static scanner scan(ak_loader *loader, ak_span span)
{
    return (scanner){loader, loader->source.text, span.start, span.end};
}

static ak_loc locate(const ak_loader *loader, size_t offset)
{
    ak_loc loc = {&loader->source, 1, 1, AK_MIN(offset, loader->source.size_bytes)};
    for (size_t i = 0; i < loc.offset; i++) {
        loc.line += loader->source.text[i] == '\n';
        loc.column = loader->source.text[i] == '\n' ? 1 : loc.column + 1;
    }
    return loc;
}

static AK_PRINTF(3, 4) void report_at(const ak_loader *loader, size_t offset, const char *format,
                                      ...)
{
    ak_loc loc = locate(loader, offset);
    va_list args;
    va_start(args, format);
    ak_vreport(loader->diags, ANEKIT_SEVERITY_ERROR, "bad-tokenizer", &loc, format, args);
    va_end(args);
}
#define fail_at(...) (report_at(__VA_ARGS__), ANEKIT_ERROR_INVALID)

/* The next character that is not white space; NUL at the end. */
static char peek(scanner *s)
{
    for (; s->at < s->end; s->at++) {
        char c = s->text[s->at];
        if (c != ' ' && c != '\n' && c != '\r' && c != '\t')
            return c;
    }
    return '\0';
}

static bool accept(scanner *s, char c)
{
    bool is_there = peek(s) == c;
    s->at += is_there;
    return is_there;
}

static anekit_status expect(scanner *s, char c)
{
    return accept(s, c) ? ANEKIT_OK : fail_at(s->loader, s->at, "expected '%c'", c);
}

/* Checks nothing: whoever reads the value does. */
static ak_span skip_value(scanner *s)
{
    peek(s);
    size_t start = s->at, depth = 0;
    bool in_string = false;
    while (s->at < s->end) {
        char c = s->text[s->at];
        if (!in_string && depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'))
            break;
        s->at += in_string && c == '\\' && s->at + 1 < s->end ? 2 : 1;
        in_string ^= c == '"';
        if (!in_string)
            depth += (size_t)(c == '{' || c == '[') - (size_t)(c == '}' || c == ']');
    }
    return (ak_span){start, s->at};
}

/* The value of `key` in the object at the start of `object`. */
static ak_span find_member(ak_loader *loader, ak_span object, const char *key)
{
    scanner s = scan(loader, object);
    for (bool more = accept(&s, '{'); more; more = accept(&s, ',')) {
        ak_span name = skip_value(&s);
        if (!accept(&s, ':'))
            break;
        ak_span value = skip_value(&s);
        if (name.end - name.start >= strlen(key) &&
            memcmp(s.text + name.start, key, strlen(key)) == 0)
            return value;
    }
    return (ak_span){0};
}

anekit_status ak_loader_parse(ak_loader *loader, json_t **out)
{
    const char *text = loader->source.text;
    size_t size = loader->source.size_bytes;
    size_t start = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    ak_span model = find_member(loader, (ak_span){start, size}, "\"model\"");
    loader->vocabulary = find_member(loader, model, "\"vocab\"");
    loader->merges = find_member(loader, model, "\"merges\"");
    bool is_ordered = loader->vocabulary.start < loader->merges.start;
    const ak_span cuts[] = {is_ordered ? loader->vocabulary : loader->merges,
                            is_ordered ? loader->merges : loader->vocabulary};
    ak_text rest = {0};
    size_t at = start;
    for (size_t i = 0; i < AK_COUNT(cuts); i++) {
        if (cuts[i].start < cuts[i].end) {
            ak_text_append(&rest, text + at, cuts[i].start - at);
            ak_text_puts(&rest, "0");
            at = cuts[i].end;
        }
    }
    ak_text_append(&rest, text + at, size - at);
    ak_json_error error;
    *out = NULL;
    anekit_status status = rest.failed
                               ? ANEKIT_ERROR_MEMORY
                               : ak_json_read(ak_text_string(&rest), rest.length,
                                              AK_JSON_UNIQUE_KEYS | AK_JSON_ALLOW_NUL, out, &error);
    ak_text_free(&rest);
    if (status != ANEKIT_ERROR_INVALID)
        return status == ANEKIT_OK ? status : ak_fail_memory(loader->diags);
    size_t offset = start + error.offset;
    for (size_t i = 0; i < AK_COUNT(cuts); i++)
        if (cuts[i].start < cuts[i].end && offset > cuts[i].start)
            offset += cuts[i].end - cuts[i].start - 1;
    if (offset >= size)
        return fail_at(loader, offset, "the file ends too early; was its download cut short?");
    return fail_at(loader, offset, "this is not JSON: %s", error.cause);
}

/* The code unit of "\uXXXX", which it steps over; -1 if there is none. */
static long read_code_unit(scanner *s)
{
    char digits[5] = {0};
    if (s->end - s->at < 6 || memcmp(s->text + s->at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, s->text + s->at + 2, 4);
    s->at += 6;
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static bool read_escape(scanner *s)
{
    static const char letters[] = "\"\\/bfnrt", values[] = "\"\\/\b\f\n\r\t";
    const char *letter =
        s->at + 1 < s->end ? memchr(letters, s->text[s->at + 1], sizeof letters - 1) : NULL;
    if (letter) {
        ak_text_append(&s->string, values + (letter - letters), 1);
        s->at += 2;
        return true;
    }
    long code = read_code_unit(s);
    if (code >= 0xD800 && code < 0xE000) {
        long low = read_code_unit(s);
        if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000)
            return false;
        code = 0x10000 + (code - 0xD800) * 0x400 + (low - 0xDC00);
    }
    if (code >= 0)
        ak_utf8_append(&s->string, (uint32_t)code);
    return code >= 0;
}

/* Appends to s->string. */
static anekit_status read_string(scanner *s)
{
    AK_TRY(expect(s, '"'));
    for (;;) {
        size_t start = s->at, broken;
        while (s->at < s->end && s->text[s->at] != '"' && s->text[s->at] != '\\' &&
               (unsigned char)s->text[s->at] >= ' ')
            s->at++;
        size_t valid = ak_utf8_prefix(s->text + start, s->at - start, &broken);
        if (start + valid < s->at)
            return fail_at(s->loader, start + valid, "a token is not UTF-8");
        ak_text_append(&s->string, s->text + start, valid);
        size_t stop = s->at;
        if (stop < s->end && s->text[stop] == '"')
            break;
        if (stop == s->end || s->text[stop] != '\\' || !read_escape(s))
            return fail_at(s->loader, stop, "a token has a control character or a bad escape");
    }
    s->at++;
    return s->string.failed ? ak_fail_memory(s->loader->diags) : ANEKIT_OK;
}

static anekit_status read_token(scanner *s)
{
    anekit_tokenizer *tokenizer = s->loader->tokenizer;
    size_t start = s->at,
           limit = AK_MIN(s->loader->source.size_bytes / 4 + SPARE_IDS, INT32_MAX / 2);
    AK_TRY(read_string(s));
    AK_TRY(expect(s, ':'));
    peek(s);
    size_t digits = s->at, id = 0;
    for (; s->at < s->end && s->text[s->at] >= '0' && s->text[s->at] <= '9' && id < limit; s->at++)
        id = id * 10 + (size_t)(s->text[s->at] - '0');
    if (s->at == digits || id >= limit)
        return fail_at(s->loader, digits, "expected an id from 0 to %zu", limit - 1);
    if (id < tokenizer->size && tokenizer->tokens[id])
        return fail_at(s->loader, digits, "two tokens have the id %zu", id);
    ak_string text = {ak_text_string(&s->string), s->string.length};
    ak_token *token = ak_tokenizer_add_token(tokenizer, text, (int32_t)id);
    ak_bpe *bpe = &tokenizer->bpe;
    size_t count = bpe->vocabulary.count;
    if (!token || !ak_map_put(&bpe->vocabulary, token->text, token->length, token))
        return ak_fail_memory(s->loader->diags);
    if (bpe->vocabulary.count == count)
        return fail_at(s->loader, start, "the vocabulary has '%.80s' twice", token->text);
    bpe->longest_token = AK_MAX(bpe->longest_token, text.length);
    return ANEKIT_OK;
}

/* Leaves both halves in s->string, from "left right" or ["left", "right"]. *cut is between them, or
 * SIZE_MAX for the heading of a merges.txt. */
static anekit_status read_halves(scanner *s, size_t *cut)
{
    size_t start = s->at;
    if (accept(s, '[')) {
        AK_TRY(read_string(s));
        *cut = s->string.length;
        AK_TRY(expect(s, ','));
        AK_TRY(read_string(s));
        return expect(s, ']');
    }
    AK_TRY(read_string(s));
    *cut = SIZE_MAX;
    if (strncmp(ak_text_string(&s->string), "#version", 8) == 0)
        return ANEKIT_OK;
    char *space = s->string.length ? memchr(s->string.data, ' ', s->string.length) : NULL;
    size_t rest = space ? s->string.length - (size_t)(space + 1 - s->string.data) : 0;
    if (!space || memchr(space + 1, ' ', rest))
        return fail_at(s->loader, start, "a merge must be two tokens with one space between them");
    memmove(space, space + 1, rest + 1);
    *cut = --s->string.length - rest;
    return ANEKIT_OK;
}

static anekit_status read_merge(scanner *s)
{
    ak_bpe *bpe = &s->loader->tokenizer->bpe;
    size_t start = s->at, cut;
    AK_TRY(read_halves(s, &cut));
    if (cut == SIZE_MAX)
        return ANEKIT_OK;
    const char *text = ak_text_string(&s->string);
    size_t length = s->string.length;
    const ak_string parts[] = {{text, cut}, {text + cut, length - cut}, {text, length}};
    int32_t ids[AK_COUNT(parts)];
    for (size_t i = 0; i < AK_COUNT(parts); i++) {
        ids[i] = ak_bpe_find(bpe, parts[i].data, parts[i].length);
        if (ids[i] < 0)
            return fail_at(s->loader, start, "a merge needs '%.*s', which the vocabulary lacks",
                           (int)AK_MIN(parts[i].length, 80), parts[i].data);
    }
    if (!AK_PUSH(&s->loader->tokenizer->arena, bpe->merges, bpe->merge_count,
                 ((ak_merge){ids[0], ids[1], ids[2]})))
        return ak_fail_memory(s->loader->diags);
    return ANEKIT_OK;
}

static anekit_status read_items(scanner *s, const char *brackets, anekit_status (*read)(scanner *))
{
    AK_TRY(expect(s, brackets[0]));
    for (bool more = peek(s) != brackets[1]; more; more = accept(s, ',')) {
        ak_text_clear(&s->string);
        peek(s);
        AK_TRY(read(s));
    }
    AK_TRY(expect(s, brackets[1]));
    peek(s);
    return s->at == s->end ? ANEKIT_OK : fail_at(s->loader, s->at, "expected ','");
}

static anekit_status read_list(ak_loader *loader, ak_span span, const char *key,
                               const char *brackets, anekit_status (*read)(scanner *))
{
    if (span.start == span.end)
        return ak_loader_invalid(loader, "the model has no '%s'", key);
    scanner s = scan(loader, span);
    anekit_status status = read_items(&s, brackets, read);
    ak_text_free(&s.string);
    return status;
}

anekit_status ak_loader_read_vocabulary(ak_loader *loader)
{
    return read_list(loader, loader->vocabulary, "vocab", "{}", read_token);
}

anekit_status ak_loader_read_merges(ak_loader *loader)
{
    return read_list(loader, loader->merges, "merges", "[]", read_merge);
}
