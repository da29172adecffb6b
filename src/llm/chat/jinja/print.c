/* Values as text, the way that Python writes them. */
#include "llm/chat/jinja/jinja.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

/* The shortest digits that read back, whatever the locale's decimal mark. */
static void write_finite(ak_jinja *j, ak_jwriter *out, double value)
{
    char text[64], digits[24] = "";
    ak_jinja_spend(j, 100);
    for (int precision = 0; precision < 17; precision++) {
        (void)snprintf(text, sizeof text, "%.*e", precision, fabs(value));
        if (strtod(text, NULL) == fabs(value))
            break;
    }
    int count = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            digits[count++] = *at;
    int exponent = (int)strtol(at + 1, NULL, 10);
    const char *zeros = "0000000000000000";
    if (exponent < -4 || exponent >= 16)
        (void)snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "",
                       digits + 1, exponent);
    else if (exponent < 0)
        (void)snprintf(text, sizeof text, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        (void)snprintf(text, sizeof text, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    else
        (void)snprintf(text, sizeof text, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
    ak_jputs(j, out, text);
}

static void write_scalar(ak_jinja *j, ak_jwriter *out, ak_jvalue value, bool is_json)
{
    char text[24];
    if (value.kind == AK_J_NONE) {
        ak_jputs(j, out, is_json ? "null" : "None");
    } else if (value.kind == AK_J_BOOL) {
        static const char *const words[2][2] = {{"False", "True"}, {"false", "true"}};
        ak_jputs(j, out, words[is_json][value.integer != 0]);
    } else if (value.kind == AK_J_INT) {
        (void)snprintf(text, sizeof text, "%" PRId64, value.integer);
        ak_jputs(j, out, text);
    } else if (value.kind == AK_J_UNDEFINED && !is_json) {
        ak_jputs(j, out, "Undefined");
    } else if (value.kind != AK_J_FLOAT) {
        ak_jrefuse(j, "print", value);
    } else if (isnan(value.real)) {
        ak_jputs(j, out, is_json ? "NaN" : "nan");
    } else {
        ak_jputs(j, out, signbit(value.real) ? "-" : "");
        if (isinf(value.real))
            ak_jputs(j, out, is_json ? "Infinity" : "inf");
        else
            write_finite(j, out, value.real);
    }
}

static bool is_printable(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return character == ' ' ||
           (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Leaves `text` empty for a character that stands for itself. `json` is NULL for Python's repr. */
static void spell(int32_t character, char quote, const ak_jjson_style *json, char text[24])
{
    static const char controls[] = "\n\r\t\b\f", letters[] = "nrtbf";
    const char *control = character < 32 ? memchr(controls, character, json ? 5 : 3) : NULL;
    unsigned code = (unsigned)character;
    if (character == quote || character == '\\' || control)
        (void)snprintf(text, 24, "\\%c", control ? letters[control - controls] : character);
    else if (!json && !is_printable(character))
        (void)snprintf(text, 24,
                       code < 0x100     ? "\\x%02x"
                       : code < 0x10000 ? "\\u%04x"
                                        : "\\U%08x",
                       code);
    else if (json && json->is_ascii && code >= 0x10000)
        (void)snprintf(text, 24, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    else if (json && (code < 32 || (json->is_ascii && code > 126)))
        (void)snprintf(text, 24, "\\u%04x", code);
}

static void write_quoted(ak_jinja *j, ak_jwriter *out, ak_jvalue string, const ak_jjson_style *json)
{
    bool has_single = memchr(string.bytes, '\'', string.count) != NULL;
    const char *quote =
        json || (has_single && !memchr(string.bytes, '"', string.count)) ? "\"" : "'";
    ak_jinja_spend(j, string.count);
    ak_jputs(j, out, quote);
    for (size_t at = 0, begin = 0; at < string.count; begin = at) {
        char text[24] = "";
        spell(ak_jnext(string, &at), *quote, json, text);
        if (text[0])
            ak_jwrite_for(j, out, text, string, begin);
        else
            ak_jwrite(j, out, ak_jpart(string, begin, at));
    }
    ak_jputs(j, out, quote);
}

static void start_line(ak_jinja *j, ak_jwriter *out, const ak_jjson_style *json, int level)
{
    if (!json || json->indent.kind != AK_J_STRING)
        return;
    ak_jputs(j, out, "\n");
    for (int i = 0; i < level; i++)
        ak_jwrite(j, out, json->indent);
}

static void write_value(ak_jinja *j, ak_jwriter *out, ak_jvalue value, const ak_jjson_style *json,
                        int level);

static void write_pair(ak_jinja *j, ak_jwriter *out, const ak_jvalue pair[2],
                       const ak_jjson_style *json, int level)
{
    const char *quote = json && pair[0].kind != AK_J_STRING ? "\"" : "";
    ak_jputs(j, out, quote);
    write_value(j, out, pair[0], json, level);
    ak_jputs(j, out, quote);
    ak_jwrite(j, out, json ? json->colon : ak_jstring(": "));
    write_value(j, out, pair[1], json, level);
}

static void write_value(ak_jinja *j, ak_jwriter *out, ak_jvalue value, const ak_jjson_style *json,
                        int level)
{
    bool is_dict = value.kind == AK_J_DICT, is_tuple = value.is_tuple && !json;
    if (value.kind == AK_J_STRING) {
        write_quoted(j, out, value, json);
        return;
    }
    if (value.kind != AK_J_LIST && !is_dict) {
        write_scalar(j, out, value, json != NULL);
        return;
    }
    ak_jinja_descend(j);
    ak_jvalue items = is_dict ? ak_jpairs(j, value) : value;
    if (is_dict && json && json->sorts_keys)
        items = ak_jsorted(j, items, ak_jlist_of(j, value), false);
    ak_jinja_spend(j, items.count);
    ak_jputs(j, out, is_dict ? "{" : is_tuple ? "(" : "[");
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0)
            ak_jwrite(j, out, json ? json->comma : ak_jstring(", "));
        start_line(j, out, json, level + 1);
        if (is_dict)
            write_pair(j, out, items.items[i].items, json, level + 1);
        else
            write_value(j, out, items.items[i], json, level + 1);
    }
    if (items.count > 0)
        start_line(j, out, json, level);
    ak_jputs(j, out, is_dict ? "}" : !is_tuple ? "]" : items.count == 1 ? ",)" : ")");
    j->depth--;
}

ak_jvalue ak_jjson_of(ak_jinja *j, ak_jvalue value, const ak_jjson_style *style)
{
    ak_jwriter out = {0};
    write_value(j, &out, value, style, 0);
    return ak_jwritten(&out);
}

ak_jvalue ak_jtext_of(ak_jinja *j, ak_jvalue value)
{
    if (value.kind == AK_J_STRING)
        return value;
    return value.kind == AK_J_UNDEFINED ? ak_jstring("") : ak_jjson_of(j, value, NULL);
}

ak_jvalue ak_jescape(ak_jinja *j, ak_jvalue string)
{
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (string.is_markup)
        return string;
    ak_jwriter out = {0};
    ak_jinja_spend(j, string.count);
    for (size_t at = 0; at < string.count; at++) {
        const char *hit = memchr(special, string.bytes[at], AK_COUNT(entities));
        if (hit)
            ak_jwrite_for(j, &out, entities[hit - special], string, at);
        else
            ak_jwrite(j, &out, ak_jpart(string, at, at + 1));
    }
    string = ak_jwritten(&out);
    string.is_markup = true;
    return string;
}
