#include "llm/chat/jinja/jinja.h"

#include <utf8proc.h>

#define SHARP_S 0xdf

void ak_jwrite(ak_jinja *j, ak_jwriter *out, ak_jvalue string)
{
    if (string.count == 0)
        return;
    ak_jwriter old = *out;
    if (!old.bytes || string.count > old.capacity - old.count) {
        out->capacity = AK_MAX(2 * old.capacity, old.count + string.count + 32);
        out->bytes = ak_jinja_alloc(j, out->capacity, 1);
        out->origins = NULL;
        if (old.bytes)
            memcpy(out->bytes, old.bytes, old.count);
    }
    if (!out->origins && (old.origins || string.origins)) {
        out->origins = ak_jinja_alloc(j, out->capacity, sizeof *out->origins);
        if (old.origins)
            memcpy(out->origins, old.origins, old.count * sizeof *old.origins);
    }
    memcpy(out->bytes + old.count, string.bytes, string.count);
    if (out->origins && string.origins)
        memcpy(out->origins + old.count, string.origins, string.count * sizeof *string.origins);
    out->count += string.count;
}

void ak_jputs(ak_jinja *j, ak_jwriter *out, const char *text)
{
    ak_jwrite(j, out, ak_jstring(text));
}

void ak_jwrite_for(ak_jinja *j, ak_jwriter *out, const char *text, ak_jvalue source, size_t at)
{
    for (; *text; text++)
        ak_jwrite(j, out,
                  (ak_jvalue){AK_J_STRING, .count = 1, .bytes = text,
                              .origins = source.origins ? source.origins + at : NULL});
}

ak_jvalue ak_jwritten(const ak_jwriter *out)
{
    return (ak_jvalue){AK_J_STRING, .count = out->count, .bytes = out->bytes ? out->bytes : "",
                       .origins = out->origins};
}

ak_jvalue ak_jpart(ak_jvalue string, size_t begin, size_t end)
{
    string.bytes += begin;
    string.origins = string.origins ? string.origins + begin : NULL;
    string.count = end - begin;
    return string;
}

int32_t ak_jnext(ak_jvalue string, size_t *at)
{
    int32_t character;
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)string.bytes + *at,
                                               (utf8proc_ssize_t)(string.count - *at), &character);
    *at += length > 0 ? (size_t)length : 1;
    return length > 0 ? character : -1;
}

bool ak_is_utf8(const char *text, size_t length)
{
    ak_jvalue string = {AK_J_STRING, .count = length, .bytes = text};
    for (size_t at = 0; at < length;)
        if (ak_jnext(string, &at) < 0)
            return false;
    return true;
}

bool ak_jis_space(int32_t character)
{
    return (character >= 9 && character <= 13) || (character >= 28 && character <= 32) ||
           character == 0x85 || character == 0x2028 || character == 0x2029 ||
           (character > 0x85 && utf8proc_category(character) == UTF8PROC_CATEGORY_ZS);
}

size_t ak_jsearch(ak_jinja *j, ak_jvalue string, ak_jvalue part, size_t from)
{
    if (part.count == 0)
        return from <= string.count ? from : SIZE_MAX;
    while (from + part.count <= string.count) {
        size_t places = string.count - part.count + 1 - from;
        const char *hit = memchr(string.bytes + from, part.bytes[0], places);
        ak_jinja_spend(j, 1 + ((hit ? (size_t)(hit - string.bytes) - from : places) + part.count) /
                                  64);
        if (!hit)
            break;
        from = (size_t)(hit - string.bytes);
        if (memcmp(hit, part.bytes, part.count) == 0)
            return from;
        from++;
    }
    return SIZE_MAX;
}

static bool strips(ak_jinja *j, ak_jvalue string, size_t *at, ak_jvalue characters)
{
    size_t begin = *at;
    int32_t character = ak_jnext(string, at);
    ak_jinja_spend(j, 1);
    return characters.kind == AK_J_STRING
               ? ak_jsearch(j, characters, ak_jpart(string, begin, *at), 0) != SIZE_MAX
               : ak_jis_space(character);
}

ak_jvalue ak_jstrip(ak_jinja *j, ak_jvalue string, ak_jvalue characters, bool left, bool right)
{
    if (characters.kind != AK_J_NONE)
        ak_jexpect(j, characters, AK_J_STRING);
    size_t begin = 0, end = string.count;
    for (size_t at = 0; left && at < end && strips(j, string, &at, characters);)
        begin = at;
    while (right && end > begin) {
        size_t last = end - 1;
        while (last > begin && (string.bytes[last] & 0xc0) == 0x80)
            last--;
        if (!strips(j, string, &(size_t){last}, characters))
            break;
        end = last;
    }
    return ak_jpart(string, begin, end);
}

static ak_jvalue split_words(ak_jinja *j, ak_jvalue rest, int64_t limit)
{
    ak_jvalue list = {AK_J_LIST};
    while ((rest = ak_jstrip(j, rest, AK_JNONE, true, false)).count > 0) {
        size_t end = (int64_t)list.count == limit ? rest.count : 0;
        for (size_t at = end; at < rest.count && !strips(j, rest, &at, AK_JNONE);)
            end = at;
        ak_jpush(j, &list, ak_jpart(rest, 0, end));
        rest = ak_jpart(rest, end, rest.count);
    }
    return list;
}

ak_jvalue ak_jsplit(ak_jinja *j, ak_jvalue string, ak_jvalue separator, int64_t limit)
{
    if (separator.kind == AK_J_NONE)
        return split_words(j, string, limit);
    if (ak_jexpect(j, separator, AK_J_STRING).count == 0)
        ak_jinja_fail(j, "cannot split at an empty separator");
    ak_jvalue list = {AK_J_LIST};
    size_t begin = 0, end;
    while ((int64_t)list.count != limit &&
           (end = ak_jsearch(j, string, separator, begin)) != SIZE_MAX) {
        ak_jpush(j, &list, ak_jpart(string, begin, end));
        begin = end + separator.count;
    }
    ak_jpush(j, &list, ak_jpart(string, begin, string.count));
    return list;
}

ak_jvalue ak_jjoin(ak_jinja *j, ak_jvalue separator, ak_jvalue list)
{
    ak_jwriter out = {0};
    ak_jinja_spend(j, list.count);
    for (size_t i = 0; i < list.count; i++) {
        if (i > 0)
            ak_jwrite(j, &out, separator);
        ak_jwrite(j, &out, ak_jtext_of(j, list.items[i]));
    }
    return ak_jwritten(&out);
}

ak_jvalue ak_jrecase(ak_jinja *j, ak_jvalue string, ak_jcase style)
{
    ak_jwriter out = {0};
    bool is_upper = style != AK_J_LOWER;
    ak_jinja_spend(j, string.count);
    for (size_t at = 0, begin = 0; at < string.count; begin = at) {
        int32_t old = ak_jnext(string, &at);
        int32_t upper = utf8proc_toupper(old), lower = utf8proc_tolower(old);
        uint8_t bytes[5] = {0};
        utf8proc_encode_char(is_upper ? upper : lower, bytes);
        if (old == SHARP_S && is_upper)
            ak_jwrite_for(j, &out, style == AK_J_TITLE || style == AK_J_CAPITALIZE ? "Ss" : "SS",
                          string, begin);
        else if (upper == lower)
            ak_jwrite(j, &out, ak_jpart(string, begin, at));
        else
            ak_jwrite_for(j, &out, (const char *)bytes, string, begin);
        if (style == AK_J_TITLE_WORDS)
            is_upper = ak_jis_space(old) || (old > 0 && old < 128 && strchr("-({[<", old));
        else
            is_upper = style == AK_J_UPPER || (style == AK_J_TITLE && upper == lower);
    }
    return ak_jwritten(&out);
}
