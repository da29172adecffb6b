/* Objective-C type encodings as declarations. The codes are those of Apple's objc/runtime.h. */
#include "base/common.h"

#include <anekit/probe.h>

#define MAX_DEPTH 64
#define DIGITS "0123456789"

typedef struct decoder {
    const char *at;
    char *text;
    size_t length, size_bytes;
    int depth;
    bool is_muted; /* while a type is only being passed over */
} decoder;

static const char *const scalars[128] = {
    ['c'] = "int8_t",  ['C'] = "uint8_t",  ['s'] = "int16_t",  ['S'] = "uint16_t",
    ['i'] = "int32_t", ['I'] = "uint32_t", ['l'] = "int32_t",  ['L'] = "uint32_t",
    ['q'] = "int64_t", ['Q'] = "uint64_t", ['t'] = "__int128", ['T'] = "unsigned __int128",
    ['f'] = "float",   ['d'] = "double",   ['B'] = "BOOL",     ['D'] = "long double",
    ['v'] = "void",    ['*'] = "char *",   ['#'] = "Class",    [':'] = "SEL",
    ['%'] = "NXAtom",  ['?'] = "unknown",
};

static const char *const qualifiers[128] = {
    ['r'] = "const ", ['n'] = "in ",     ['N'] = "inout ",   ['o'] = "out ",      ['O'] = "bycopy ",
    ['R'] = "byref ", ['V'] = "oneway ", ['A'] = "_Atomic ", ['j'] = "_Complex ",
};

static const char *look_up(const char *const table[128], char code)
{
    return (unsigned char)code < 128 ? table[(unsigned char)code] : NULL;
}

static void put_part(decoder *d, const char *part, size_t length)
{
    length = d->is_muted ? 0 : AK_MIN(length, d->size_bytes - 1 - d->length);
    memcpy(d->text + d->length, part, length);
    d->length += length;
}

static void put(decoder *d, const char *part)
{
    put_part(d, part, strlen(part));
}

/* No space comes after a star. */
static void put_word(decoder *d, const char *word, size_t length)
{
    put(d, d->length > 0 && d->text[d->length - 1] == '*' ? "" : " ");
    put_part(d, word, length);
}

static bool take(decoder *d, const char *code)
{
    bool is_there = strncmp(d->at, code, strlen(code)) == 0;
    d->at += is_there ? strlen(code) : 0;
    return is_there;
}

static bool type(decoder *d, bool fields_have_names);

/* What the runtime puts after each of a method's types: its place in the frame. */
static void skip_offset(decoder *d)
{
    d->at += *d->at == '+' || *d->at == '-';
    d->at += strspn(d->at, DIGITS);
}

static bool skip_type(decoder *d)
{
    bool was_muted = d->is_muted;
    d->is_muted = true;
    bool is_whole = type(d, false);
    d->is_muted = was_muted;
    return is_whole;
}

/* block = "@?" ["<" result "@?" {argument} ">"] */
static bool block(decoder *d)
{
    if (!take(d, "<")) {
        put(d, "block");
        return true;
    }
    if (!type(d, false) || !skip_type(d))
        return false;
    put_word(d, "(^)(", 4);
    put(d, *d->at == '>' ? "void" : "");
    for (const char *comma = ""; !take(d, ">"); comma = ", ") {
        put(d, comma);
        if (!type(d, false))
            return false;
    }
    put(d, ")");
    return true;
}

/* object = "@" ['"' class {"<" protocol ">"} '"'] */
static bool object(decoder *d, bool fields_have_names)
{
    const char *end = *d->at == '"' ? strchr(d->at + 1, '"') : NULL;
    /* Among named fields, a quoted word that a type follows is the next field's name. */
    if (!end || (fields_have_names && !strchr("\"})", end[1]))) {
        put(d, "id");
        return end || *d->at != '"';
    }
    const char *name = d->at + 1;
    bool has_class = *name != '<' && name != end;
    put(d, has_class ? "" : "id");
    put_part(d, name, (size_t)(end - name));
    put(d, has_class ? " *" : "");
    d->at = end + 1;
    return true;
}

/* array = "[" count type "]". C puts the counts of nested arrays in order, after the element. */
static bool array(decoder *d)
{
    const char *counts = d->at;
    size_t rank = 0;
    do {
        size_t length = strspn(d->at, DIGITS);
        if (length == 0)
            return false;
        d->at += length;
        rank++;
    } while (take(d, "["));
    bool is_whole = type(d, false);
    for (size_t i = 0; is_whole && i < rank; i++) {
        size_t length = strspn(counts, DIGITS);
        put(d, "[");
        put_part(d, counts, length);
        put(d, "]");
        counts += length + 1;
        is_whole = take(d, "]");
    }
    return is_whole;
}

/* field = ['"' name '"'] (type | "b" width) */
static bool field(decoder *d)
{
    const char *name = take(d, "\"") ? d->at : NULL;
    size_t name_length = name ? strcspn(name, "\"") : 0;
    d->at += name_length;
    if (name && !take(d, "\""))
        return false;
    bool is_bits = take(d, "b");
    const char *width = d->at;
    size_t width_length = is_bits ? strspn(width, DIGITS) : 0;
    d->at += width_length;
    put(d, is_bits ? " unsigned" : " ");
    if (is_bits ? width_length == 0 : !type(d, name != NULL))
        return false;
    if (name_length > 0)
        put_word(d, name, name_length);
    put(d, is_bits ? " : " : "");
    put_part(d, width, width_length);
    put(d, ";");
    return true;
}

/* record = "{" tag ["=" {field}] "}", or in round brackets for a union. A C++ tag may hold any
 * character between its angle brackets. */
static bool record(decoder *d, const char *keyword, const char *closing)
{
    const char *tag = d->at;
    for (size_t nesting = 0; *d->at && (nesting || (*d->at != '=' && *d->at != *closing)); d->at++)
        nesting += (size_t)((*d->at == '<') - (*d->at == '>' && nesting));
    put(d, keyword);
    if (d->at > tag && *tag != '?')
        put_word(d, tag, (size_t)(d->at - tag));
    if (!take(d, "=") || *d->at == *closing)
        return take(d, closing);
    put(d, " {");
    while (!take(d, closing)) {
        if (!field(d))
            return false;
    }
    put(d, " }");
    return true;
}

static bool plain_type(decoder *d, bool fields_have_names)
{
    if (take(d, "@?"))
        return block(d);
    if (take(d, "@"))
        return object(d, fields_have_names);
    if (take(d, "["))
        return array(d);
    if (take(d, "{"))
        return record(d, "struct", "}");
    if (take(d, "("))
        return record(d, "union", ")");
    if (take(d, "^?")) {
        put(d, "function *");
        return true;
    }
    if (take(d, "^")) {
        bool is_whole = type(d, fields_have_names);
        put_word(d, "*", 1);
        return is_whole;
    }
    const char *scalar = look_up(scalars, *d->at);
    put(d, scalar ? scalar : "");
    d->at += scalar != NULL;
    return scalar != NULL;
}

/* type = {qualifier} (block | object | array | record | "^" type | scalar) */
static bool type(decoder *d, bool fields_have_names)
{
    if (d->depth == MAX_DEPTH)
        return false;
    for (const char *word; (word = look_up(qualifiers, *d->at)); d->at++)
        put(d, word);
    d->depth++;
    bool is_whole = plain_type(d, fields_have_names);
    d->depth--;
    return is_whole;
}

static bool bracketed_type(decoder *d)
{
    put(d, "(");
    bool is_whole = type(d, false);
    put(d, ")");
    skip_offset(d);
    return is_whole;
}

/* method = result receiver ":" {argument}, each with its offset */
static bool method(decoder *d, char kind, const char *selector)
{
    put(d, kind == '+' ? "+ " : "- ");
    if (!bracketed_type(d) || !skip_type(d))
        return false;
    skip_offset(d);
    if (!take(d, ":"))
        return false;
    skip_offset(d);
    for (const char *colon; (colon = strchr(selector, ':'));) {
        put_part(d, selector, (size_t)(colon + 1 - selector));
        selector = colon + 1;
        if (!bracketed_type(d))
            return false;
        put(d, *selector ? " " : "");
    }
    put(d, selector);
    return *d->at == '\0';
}

static void put_attributes(decoder *d, const char *list)
{
    static const char *const words[128] = {
        ['R'] = "readonly",  ['C'] = "copy",    ['&'] = "retain", ['W'] = "weak",
        ['N'] = "nonatomic", ['G'] = "getter=", ['S'] = "setter="};
    bool has_any = false;
    for (size_t length; *list++ == ','; list += length) {
        length = strcspn(list, ",");
        const char *word = length ? look_up(words, *list) : NULL;
        if (!word)
            continue;
        put(d, has_any ? ", " : "(");
        put(d, word);
        put_part(d, list + 1, length - 1);
        has_any = true;
    }
    put(d, has_any ? ") " : "");
}

/* property = "T" type {"," attribute} */
static bool property(decoder *d, const char *name)
{
    if (!take(d, "T"))
        return false;
    const char *start = d->at;
    if (!skip_type(d) || (*d->at && *d->at != ','))
        return false;
    put(d, "@property ");
    put_attributes(d, d->at);
    d->at = start;
    type(d, false);
    put_word(d, name, strlen(name));
    return true;
}

bool anekit_probe_declare(const anekit_probe_member *member, char *text, size_t size_bytes)
{
    if (!text || size_bytes == 0)
        return false;
    text[0] = '\0';
    if (!member || !member->name || !member->encoding)
        return false;
    decoder d = {member->encoding, text, 0, size_bytes};
    char kind = member->kind;
    bool is_whole = kind == '@' ? property(&d, member->name)
                                : (kind == '+' || kind == '-') && method(&d, kind, member->name);
    text[is_whole ? d.length : 0] = '\0';
    return is_whole;
}
