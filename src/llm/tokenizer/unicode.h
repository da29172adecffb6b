/* UTF-8, and Unicode as the `tokenizers` library knows it. Its regular expressions follow Unicode
 * 16 and its normalizers Unicode 9, whatever the system's libraries follow. */
#ifndef AK_LLM_TOKENIZER_UNICODE_H
#define AK_LLM_TOKENIZER_UNICODE_H

#include "base/text.h"

/* The length of the longest prefix that is UTF-8. *broken is the length of the run after it that
 * one U+FFFD stands for, or 0 where the text ends, perhaps within a character. */
size_t ak_utf8_prefix(const char *text, size_t length, size_t *broken);

/* The character at *at in valid UTF-8, which it steps over. */
static inline uint32_t ak_utf8_next(const char *text, size_t *at)
{
    uint32_t code = (unsigned char)text[(*at)++];
    if (code < 0x80)
        return code;
    size_t more = code < 0xE0 ? 1 : code < 0xF0 ? 2 : 3;
    for (code &= 0x3FU >> more; more > 0; more--)
        code = code << 6 | ((unsigned char)text[(*at)++] & 0x3FU);
    return code;
}

static inline uint32_t ak_utf8_at(const char *text, size_t at)
{
    return ak_utf8_next(text, &at);
}

/* Where the character that holds byte `at` starts. */
static inline size_t ak_utf8_start(const char *text, size_t at)
{
    while (at > 0 && (text[at] & 0xC0) == 0x80)
        at--;
    return at;
}

void ak_utf8_append(ak_text *text, uint32_t code);

/* Keeps the capacity. */
static inline void ak_text_clear(ak_text *text)
{
    text->length = 0;
    if (text->data)
        text->data[0] = '\0';
}

bool ak_unicode_is_space(uint32_t code);
bool ak_unicode_is_word(uint32_t code);

/* Appends, as ranges of a PCRE2 class, what Unicode 15 and 16 added to a category such as "L". */
void ak_unicode_append_recent(ak_text *pattern, const char *category);

/* Byte-level BPE spells each byte as a printable character. -1 for a character that spells none. */
uint32_t ak_byte_to_symbol(unsigned char byte);
int ak_symbol_to_byte(uint32_t code);

typedef struct ak_normal_form {
    bool composes, is_compatible;
} ak_normal_form;

/* Appends the normal form of `text`. Unless the text `ends`, it leaves what later text may change.
 * Returns the length taken. */
size_t ak_unicode_normalize(ak_normal_form form, const char *text, size_t length, bool ends,
                            ak_text *out);

#endif
