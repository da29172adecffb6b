#include "llm/tokenizer/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

typedef struct range {
    uint32_t first, last;
    const char *category;
} range;

/* Both tables come from asking tokenizers 0.22 about each code point, which
 * tests/conformance/test_tokenizer.py repeats. What Unicode 15 and 16 assigned: */
static const range recent[] = {
    {0x897, 0x897, "Mn"},     {0xCF3, 0xCF3, "Mc"},     {0xECE, 0xECE, "Mn"},
    {0x1B4E, 0x1B4F, "Po"},   {0x1B7F, 0x1B7F, "Po"},   {0x1C89, 0x1C89, "Lu"},
    {0x1C8A, 0x1C8A, "Ll"},   {0x2427, 0x2429, "So"},   {0x2FFC, 0x2FFF, "So"},
    {0x31E4, 0x31E5, "So"},   {0x31EF, 0x31EF, "So"},   {0xA7CB, 0xA7CC, "Lu"},
    {0xA7CD, 0xA7CD, "Ll"},   {0xA7DA, 0xA7DA, "Lu"},   {0xA7DB, 0xA7DB, "Ll"},
    {0xA7DC, 0xA7DC, "Lu"},   {0x105C0, 0x105F3, "Lo"}, {0x10D40, 0x10D49, "Nd"},
    {0x10D4A, 0x10D4D, "Lo"}, {0x10D4E, 0x10D4E, "Lm"}, {0x10D4F, 0x10D4F, "Lo"},
    {0x10D50, 0x10D65, "Lu"}, {0x10D69, 0x10D6D, "Mn"}, {0x10D6E, 0x10D6E, "Pd"},
    {0x10D6F, 0x10D6F, "Lm"}, {0x10D70, 0x10D85, "Ll"}, {0x10D8E, 0x10D8F, "Sm"},
    {0x10EC2, 0x10EC4, "Lo"}, {0x10EFC, 0x10EFF, "Mn"}, {0x1123F, 0x11240, "Lo"},
    {0x11241, 0x11241, "Mn"}, {0x11380, 0x11389, "Lo"}, {0x1138B, 0x1138B, "Lo"},
    {0x1138E, 0x1138E, "Lo"}, {0x11390, 0x113B5, "Lo"}, {0x113B7, 0x113B7, "Lo"},
    {0x113B8, 0x113BA, "Mc"}, {0x113BB, 0x113C0, "Mn"}, {0x113C2, 0x113C2, "Mc"},
    {0x113C5, 0x113C5, "Mc"}, {0x113C7, 0x113CA, "Mc"}, {0x113CC, 0x113CD, "Mc"},
    {0x113CE, 0x113CE, "Mn"}, {0x113CF, 0x113CF, "Mc"}, {0x113D0, 0x113D0, "Mn"},
    {0x113D1, 0x113D1, "Lo"}, {0x113D2, 0x113D2, "Mn"}, {0x113D3, 0x113D3, "Lo"},
    {0x113D4, 0x113D5, "Po"}, {0x113D7, 0x113D8, "Po"}, {0x113E1, 0x113E2, "Mn"},
    {0x116D0, 0x116E3, "Nd"}, {0x1171E, 0x1171E, "Mc"}, {0x11B00, 0x11B09, "Po"},
    {0x11BC0, 0x11BE0, "Lo"}, {0x11BE1, 0x11BE1, "Po"}, {0x11BF0, 0x11BF9, "Nd"},
    {0x11F00, 0x11F01, "Mn"}, {0x11F02, 0x11F02, "Lo"}, {0x11F03, 0x11F03, "Mc"},
    {0x11F04, 0x11F10, "Lo"}, {0x11F12, 0x11F33, "Lo"}, {0x11F34, 0x11F35, "Mc"},
    {0x11F36, 0x11F3A, "Mn"}, {0x11F3E, 0x11F3F, "Mc"}, {0x11F40, 0x11F40, "Mn"},
    {0x11F41, 0x11F41, "Mc"}, {0x11F42, 0x11F42, "Mn"}, {0x11F43, 0x11F4F, "Po"},
    {0x11F50, 0x11F59, "Nd"}, {0x11F5A, 0x11F5A, "Mn"}, {0x1342F, 0x1342F, "Lo"},
    {0x13440, 0x13440, "Mn"}, {0x13441, 0x13446, "Lo"}, {0x13447, 0x13455, "Mn"},
    {0x13460, 0x143FA, "Lo"}, {0x16100, 0x1611D, "Lo"}, {0x1611E, 0x16129, "Mn"},
    {0x1612A, 0x1612C, "Mc"}, {0x1612D, 0x1612F, "Mn"}, {0x16130, 0x16139, "Nd"},
    {0x16D40, 0x16D42, "Lm"}, {0x16D43, 0x16D6A, "Lo"}, {0x16D6B, 0x16D6C, "Lm"},
    {0x16D6D, 0x16D6F, "Po"}, {0x16D70, 0x16D79, "Nd"}, {0x18CFF, 0x18CFF, "Lo"},
    {0x1B132, 0x1B132, "Lo"}, {0x1B155, 0x1B155, "Lo"}, {0x1CC00, 0x1CCEF, "So"},
    {0x1CCF0, 0x1CCF9, "Nd"}, {0x1CD00, 0x1CEB3, "So"}, {0x1D2C0, 0x1D2D3, "No"},
    {0x1DF25, 0x1DF2A, "Ll"}, {0x1E030, 0x1E06D, "Lm"}, {0x1E08F, 0x1E08F, "Mn"},
    {0x1E4D0, 0x1E4EA, "Lo"}, {0x1E4EB, 0x1E4EB, "Lm"}, {0x1E4EC, 0x1E4EF, "Mn"},
    {0x1E4F0, 0x1E4F9, "Nd"}, {0x1E5D0, 0x1E5ED, "Lo"}, {0x1E5EE, 0x1E5EF, "Mn"},
    {0x1E5F0, 0x1E5F0, "Lo"}, {0x1E5F1, 0x1E5FA, "Nd"}, {0x1E5FF, 0x1E5FF, "Po"},
    {0x1F6DC, 0x1F6DC, "So"}, {0x1F774, 0x1F776, "So"}, {0x1F77B, 0x1F77F, "So"},
    {0x1F7D9, 0x1F7D9, "So"}, {0x1F8B2, 0x1F8BB, "So"}, {0x1F8C0, 0x1F8C1, "So"},
    {0x1FA75, 0x1FA77, "So"}, {0x1FA87, 0x1FA89, "So"}, {0x1FA8F, 0x1FA8F, "So"},
    {0x1FAAD, 0x1FAAF, "So"}, {0x1FABB, 0x1FABF, "So"}, {0x1FAC6, 0x1FAC6, "So"},
    {0x1FACE, 0x1FACF, "So"}, {0x1FADA, 0x1FADC, "So"}, {0x1FADF, 0x1FADF, "So"},
    {0x1FAE8, 0x1FAE9, "So"}, {0x1FAF7, 0x1FAF8, "So"}, {0x1FBCB, 0x1FBEF, "So"},
    {0x2B739, 0x2B739, "Lo"}, {0x2EBF0, 0x2EE5D, "Lo"}, {0x31350, 0x323AF, "Lo"},
};

/* What Unicode 10 to 14 gave a decomposition or a combining class. U+11A7 has neither, but
 * utf8proc 2.8 drops it after a Hangul syllable. */
static const range never_normalized[] = {
    {0x7FD, 0x7FD},     {0x898, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
    {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x11A7, 0x11A7},
    {0x1715, 0x1715},   {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},
    {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x10781, 0x107BA},
    {0x10D24, 0x10D27}, {0x10EAB, 0x10EAC}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
    {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x11839, 0x1183A},
    {0x11930, 0x11943}, {0x119E0, 0x119E0}, {0x11A34, 0x11A34}, {0x11A47, 0x11A47},
    {0x11A99, 0x11A99}, {0x11D42, 0x11D45}, {0x11D97, 0x11D97}, {0x16FF0, 0x16FF1},
    {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF}, {0x1F16C, 0x1F16C},
    {0x1FBF0, 0x1FBF9},
};

static int compare_range(const void *key, const void *item)
{
    uint32_t code = *(const uint32_t *)key;
    const range *span = item;
    return code < span->first ? -1 : code > span->last;
}

#define FIND(table, code)                                                                          \
    ((const range *)bsearch(&(code), (table), AK_COUNT(table), sizeof(range), compare_range))

size_t ak_utf8_prefix(const char *text, size_t length, size_t *broken)
{
    const unsigned char *bytes = (const unsigned char *)text;
    *broken = 0;
    for (size_t at = 0; at < length;) {
        unsigned lead = bytes[at];
        if (lead < 0x80) {
            at++;
            continue;
        }
        size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4, seen = 1;
        /* The second byte rules out overlong forms, surrogates and what is above U+10FFFF. */
        unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        for (; lead >= 0xC2 && lead <= 0xF4 && seen < size; seen++, low = 0x80, high = 0xBF) {
            if (at + seen == length)
                return at;
            if (bytes[at + seen] < low || bytes[at + seen] > high)
                break;
        }
        if (seen < size) {
            *broken = seen;
            return at;
        }
        at += size;
    }
    return length;
}

void ak_utf8_append(ak_text *text, uint32_t code)
{
    utf8proc_uint8_t bytes[4];
    ak_text_append(text, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
}

bool ak_unicode_is_space(uint32_t code)
{
    if (code < 0xA0)
        return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
    return utf8proc_category_string((int32_t)code)[0] == 'Z';
}

bool ak_unicode_is_word(uint32_t code)
{
    static const range joiners_and_boxed_letters[] = {
        {0x200C, 0x200D},   {0x24B6, 0x24E9},   {0x1F130, 0x1F149},
        {0x1F150, 0x1F169}, {0x1F170, 0x1F189},
    };
    const range *added = FIND(recent, code);
    const char *category = added ? added->category : utf8proc_category_string((int32_t)code);
    return category[0] == 'L' || category[0] == 'M' || strstr("Nd Nl Pc", category) ||
           FIND(joiners_and_boxed_letters, code);
}

void ak_unicode_append_recent(ak_text *pattern, const char *category)
{
    for (size_t i = 0; i < AK_COUNT(recent); i++)
        if (strncmp(recent[i].category, category, strlen(category)) == 0)
            ak_text_printf(pattern, "\\x{%X}-\\x{%X}", recent[i].first, recent[i].last);
}

uint32_t ak_byte_to_symbol(unsigned char byte)
{
    if (byte <= ' ')
        return 0x100U + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121U + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

int ak_symbol_to_byte(uint32_t code)
{
    uint32_t byte = code < 0x121 ? code & 0xFF : code < 0x143 ? code - 0x121 + 0x7F : 0xAD;
    return ak_byte_to_symbol((unsigned char)byte) == code ? (int)byte : -1;
}

/* Whether normalizing leaves a character alone, and joins nothing to it or across it. */
static bool is_inert(uint32_t code)
{
    return (code >= 0x4E00 && code <= 0x9FFF) || FIND(never_normalized, code) || FIND(recent, code);
}

static unsigned combining_class(int32_t code)
{
    return (unsigned)utf8proc_get_property(code)->combining_class;
}

/* A stable sort by combining class. utf8proc's own is quadratic in a run of marks. */
static bool sort_marks(int32_t *marks, size_t count)
{
    size_t starts[257] = {0};
    int32_t *copy = malloc(count * sizeof *copy);
    if (!copy)
        return false;
    memcpy(copy, marks, count * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        starts[combining_class(copy[i]) + 1]++;
    for (size_t i = 1; i < AK_COUNT(starts); i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++)
        marks[starts[combining_class(copy[i])]++] = copy[i];
    free(copy);
    return true;
}

static bool order_marks(int32_t *codes, size_t count)
{
    for (size_t start = 0, end; start < count; start = end + 1) {
        bool is_sorted = true;
        for (end = start; end < count && combining_class(codes[end]) != 0; end++)
            if (end > start && combining_class(codes[end - 1]) > combining_class(codes[end]))
                is_sorted = false;
        if (!is_sorted && !sort_marks(codes + start, end - start))
            return false;
    }
    return true;
}

static void normalize_run(ak_normal_form form, const char *text, size_t length, ak_text *scratch,
                          ak_text *out)
{
    utf8proc_option_t options = UTF8PROC_STABLE | (form.is_compatible ? UTF8PROC_COMPAT : 0) |
                                (form.composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
    ak_text_clear(scratch);
    for (size_t at = 0; at < length;) {
        int32_t parts[32]; /* U+FDFA has the most, 18 */
        utf8proc_ssize_t count = utf8proc_decompose_char((int32_t)ak_utf8_next(text, &at), parts,
                                                         AK_COUNT(parts), options, NULL);
        ak_text_append(scratch, parts, (size_t)count * sizeof *parts);
    }
    int32_t *codes = (void *)scratch->data;
    size_t count = scratch->length / sizeof *codes;
    if (scratch->failed || !order_marks(codes, count)) {
        out->failed = true;
        return;
    }
    count = (size_t)utf8proc_normalize_utf32(codes, (utf8proc_ssize_t)count, options);
    for (size_t i = 0; i < count; i++)
        ak_utf8_append(out, (uint32_t)codes[i]);
}

size_t ak_unicode_normalize(ak_normal_form form, const char *text, size_t length, bool ends,
                            ak_text *out)
{
    /* A run starts at an ASCII character or after an inert one. Text before `copied` is in `out`,
     * and from there to the run it stays as it is. */
    ak_text scratch = {0};
    size_t copied = 0, run = 0;
    bool may_change = false;
    for (size_t at = 0; at < length + ends;) {
        size_t start = at;
        uint32_t code = at < length ? ak_utf8_next(text, &at) : (at++, 0);
        if (code >= 0x80 && !is_inert(code)) {
            may_change = true;
            continue;
        }
        if (may_change) {
            ak_text_append(out, text + copied, run - copied);
            normalize_run(form, text + run, start - run, &scratch, out);
            copied = start;
        }
        may_change = false;
        run = code < 0x80 ? start : at;
    }
    ak_text_append(out, text + copied, run - copied);
    ak_text_free(&scratch);
    return run;
}
