#include "llm/chat/jinja/tree.h"

#include "formats/json_read.h"

#include <stdlib.h>
#include <utf8proc.h>

#define DIGITS "0123456789"

/* Python's escapes. `at` follows the backslash; returns what follows the escape. */
static const char *read_escape(ak_jinja *j, const char *at, ak_jwriter *out)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    size_t hex = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    size_t length = hex ? hex : AK_MIN(strspn(at, "01234567"), 3);
    if (*at == '\n')
        return at + 1;
    if (*at == 'N')
        ak_jinja_lack(j, "%s", "a character by its name");
    if (letter || length == 0) {
        ak_jputs(j, out, letter ? (char[]){meanings[letter - letters], 0} : "\\");
        return at + (letter != NULL);
    }
    at += hex > 0;
    char digits[9] = "";
    for (size_t i = 0; i < length && at[i] && strchr(DIGITS "abcdefABCDEF", at[i]); i++)
        digits[i] = at[i];
    long code = strtol(digits, NULL, hex ? 16 : 8);
    if (strlen(digits) < length || code > 0x10ffff || !utf8proc_codepoint_valid((int32_t)code))
        ak_jinja_fail(j, "this string has an escape that is no character");
    uint8_t bytes[4];
    size_t count = (size_t)utf8proc_encode_char((int32_t)code, bytes);
    ak_jwrite(j, out, (ak_jvalue){AK_J_STRING, .count = count, .bytes = (const char *)bytes});
    return at + length;
}

/* Strings that follow each other are one. */
static ak_jvalue read_strings(ak_jinja *j)
{
    ak_jwriter out = {0};
    const char *text = j->source->text, *at = text + j->offset;
    while (*at == '"' || *at == '\'') {
        const char stops[] = {*at++, '\\', 0};
        for (;;) {
            size_t length = strcspn(at, stops);
            ak_jwrite(j, &out, (ak_jvalue){AK_J_STRING, .count = length, .bytes = at});
            at += length;
            if (!*at)
                ak_jinja_fail(j, "this string never ends");
            if (*at++ != '\\')
                break;
            at = read_escape(j, at, &out);
        }
        at += strspn(at, " \t\n");
        j->offset = (size_t)(at - text);
    }
    return ak_jwritten(&out);
}

ak_jvalue ak_jread_number(ak_jinja *j, const char *text, size_t length)
{
    json_t *json;
    if (ak_json_read(text, length, 0, &json, NULL) == ANEKIT_ERROR_MEMORY)
        ak_jinja_stop(j, ANEKIT_ERROR_MEMORY, "out-of-memory", "out of memory");
    ak_jvalue number = ak_jfrom_json(j, json, 0);
    json_decref(json);
    return number;
}

static ak_jvalue read_number(ak_jinja *j)
{
    const char *text = j->source->text + j->offset;
    size_t length = strspn(text, DIGITS "_");
    bool follows_dot = j->offset > 0 && text[-1] == '.';
    if (!follows_dot && text[length] == '.' && strspn(text + length + 1, DIGITS) > 0)
        length += 1 + strspn(text + length + 1, DIGITS "_");
    if (text[length] == 'e' || text[length] == 'E') {
        size_t start = length + 1 + (text[length + 1] == '-' || text[length + 1] == '+');
        size_t digits = strspn(text + start, DIGITS);
        length = digits > 0 ? start + digits : length;
    }
    char *plain = ak_jinja_alloc(j, length + 1, 1);
    for (size_t i = 0, count = 0; i < length; i++)
        if (text[i] != '_')
            plain[count++] = text[i];
    ak_jvalue number = ak_jread_number(j, plain, strlen(plain));
    if (number.kind == AK_J_NONE)
        ak_jinja_lack(j, "the number %.40s", plain);
    j->offset += length;
    return number;
}

ak_jnode *ak_jparse_literal(ak_jinja *j)
{
    char first = j->source->text[j->offset];
    bool is_string = first == '"' || first == '\'';
    if (!is_string && (first < '0' || first > '9'))
        return NULL;
    ak_jnode *node = ak_jnode_make(j, AK_JN_CONSTANT, NULL);
    node->value = is_string ? read_strings(j) : read_number(j);
    return node;
}
