#include "formats/mil_lexer.h"

#include "formats/mil_number.h"

#include <stdio.h>

#define SHOWN_BYTES 60

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/* -1 past the end. */
static int peek(const ak_lexer *lexer, size_t ahead)
{
    size_t at = lexer->position + ahead;
    return at < lexer->source->size_bytes ? (unsigned char)lexer->source->text[at] : -1;
}

static void step(ak_lexer *lexer)
{
    int c = peek(lexer, 0);
    lexer->position++;
    if (c == '\n' || (c == '\r' && peek(lexer, 0) != '\n')) {
        lexer->line++;
        lexer->line_start = lexer->position;
    }
}

static ak_loc here(const ak_lexer *lexer)
{
    uint32_t column = (uint32_t)(lexer->position - lexer->line_start + 1);
    return (ak_loc){lexer->source, lexer->line, column, lexer->position};
}

static void skip_block_comment(ak_lexer *lexer)
{
    ak_loc start = here(lexer);
    lexer->position += 2;
    while (peek(lexer, 0) != '*' || peek(lexer, 1) != '/') {
        if (peek(lexer, 0) < 0) {
            ak_lexer_fail(lexer, &start, "syntax", "the file ends inside this comment");
            return;
        }
        step(lexer);
    }
    lexer->position += 2;
}

static void skip_space(ak_lexer *lexer)
{
    for (;;) {
        int c = peek(lexer, 0);
        if (c == ' ' || (c >= '\t' && c <= '\r')) {
            step(lexer);
        } else if (c == '/' && peek(lexer, 1) == '/') {
            while ((c = peek(lexer, 0)) >= 0 && c != '\n' && c != '\r')
                lexer->position++;
        } else if (c == '/' && peek(lexer, 1) == '*') {
            skip_block_comment(lexer);
        } else {
            return;
        }
    }
}

/* Takes all that could belong to a number; ak_mil_number_parse judges it. */
static int scan_number(ak_lexer *lexer)
{
    int before = peek(lexer, 0);
    for (lexer->position++;; lexer->position++) {
        int c = peek(lexer, 0);
        bool after_exponent = (before | 0x20) == 'e' || (before | 0x20) == 'p';
        if (!is_digit(c) && !is_letter(c) && c != '.' &&
            !(after_exponent && (c == '+' || c == '-')))
            return AK_TOKEN_NUMBER;
        before = c;
    }
}

static int scan_string(ak_lexer *lexer, const ak_loc *start)
{
    for (lexer->position++; peek(lexer, 0) != '"'; step(lexer)) {
        if (peek(lexer, 0) < 0) {
            ak_lexer_fail(lexer, start, "syntax", "the file ends inside this string");
            return AK_TOKEN_END;
        }
        if (peek(lexer, 0) == '\\' && peek(lexer, 1) >= 0)
            lexer->position++;
    }
    lexer->position++;
    return AK_TOKEN_STRING;
}

static int scan(ak_lexer *lexer, const ak_loc *start)
{
    int c = peek(lexer, 0);
    if (c < 0)
        return AK_TOKEN_END;
    if (is_letter(c)) {
        while (is_letter(peek(lexer, 0)) || is_digit(peek(lexer, 0)))
            lexer->position++;
        return AK_TOKEN_WORD;
    }
    if (c == '-' && peek(lexer, 1) == '>') {
        lexer->position += 2;
        return AK_TOKEN_ARROW;
    }
    if (is_digit(c) || c == '-' || c == '+' || c == '.')
        return scan_number(lexer);
    if (c == '"')
        return scan_string(lexer, start);
    lexer->position++;
    return c;
}

ak_token ak_lexer_take(ak_lexer *lexer)
{
    ak_token taken = lexer->token;
    if (!ak_builder_ok(lexer->builder)) {
        taken.kind = lexer->token.kind = AK_TOKEN_END;
        return taken;
    }
    skip_space(lexer);
    ak_loc start = here(lexer);
    int kind = scan(lexer, &start);
    lexer->token =
        (ak_token){kind, lexer->source->text + start.offset, lexer->position - start.offset, start};
    return taken;
}

void ak_lexer_start(ak_lexer *lexer, ak_builder *builder)
{
    *lexer = (ak_lexer){.builder = builder, .source = builder->module->source, .line = 1};
    int first = peek(lexer, 0);
    int second = peek(lexer, 1);
    if (first == 0xef && second == 0xbb && peek(lexer, 2) == 0xbf)
        lexer->position = lexer->line_start = 3;
    if ((first == 0xff && second == 0xfe) || (first == 0xfe && second == 0xff)) {
        ak_lexer_fail(lexer, &(ak_loc){.source = lexer->source}, "syntax",
                      "the text is UTF-16; save it as UTF-8");
    }
    ak_lexer_take(lexer);
}

bool ak_lexer_accept(ak_lexer *lexer, int kind)
{
    return lexer->token.kind == kind && ak_lexer_take(lexer).kind == kind;
}

bool ak_lexer_expect(ak_lexer *lexer, int kind, const char *what)
{
    return ak_lexer_accept(lexer, kind) || ak_lexer_unexpected(lexer, &lexer->token, what);
}

bool ak_lexer_expect_word(ak_lexer *lexer, const char *word)
{
    if (ak_token_is(&lexer->token, word))
        return ak_lexer_accept(lexer, AK_TOKEN_WORD);
    char quoted[32];
    (void)snprintf(quoted, sizeof quoted, "'%s'", word);
    return ak_lexer_unexpected(lexer, &lexer->token, quoted);
}

bool ak_lexer_next_item(ak_lexer *lexer, const char *brackets, size_t *count)
{
    if (*count == 0 && !ak_lexer_expect(lexer, brackets[0], (char[]){'\'', brackets[0], '\'', 0}))
        return false;
    if (ak_lexer_accept(lexer, brackets[1]))
        return false;
    char what[] = "',' or '?'";
    what[8] = brackets[1];
    if (*count > 0 && !ak_lexer_expect(lexer, ',', what))
        return false;
    ++*count;
    return ak_builder_ok(lexer->builder);
}

bool ak_lexer_fail(ak_lexer *lexer, const ak_loc *loc, const char *code, const char *format, ...)
{
    if (ak_builder_ok(lexer->builder)) {
        va_list args;
        va_start(args, format);
        ak_vreport(lexer->builder->diags, ANEKIT_SEVERITY_ERROR, code, loc, format, args);
        va_end(args);
        bool is_beyond_us = ak_streq(code, "unsupported") || ak_streq(code, "limit-exceeded");
        ak_builder_note(lexer->builder,
                        is_beyond_us ? ANEKIT_ERROR_UNSUPPORTED : ANEKIT_ERROR_INVALID);
    }
    lexer->token.kind = AK_TOKEN_END;
    return false;
}

bool ak_lexer_fail_memory(ak_lexer *lexer)
{
    ak_builder_fail_memory(lexer->builder);
    lexer->token.kind = AK_TOKEN_END;
    return false;
}

bool ak_lexer_unexpected(ak_lexer *lexer, const ak_token *token, const char *what)
{
    const ak_loc *loc = &token->loc;
    if (token->kind == AK_TOKEN_END)
        return ak_lexer_fail(lexer, loc, "syntax", "expected %s, found the end of the file", what);
    if (token->kind == AK_TOKEN_STRING)
        return ak_lexer_fail(lexer, loc, "syntax", "expected %s, found a string", what);
    if (token->kind < AK_TOKEN_END && (token->kind < ' ' || token->kind > '~')) {
        return ak_lexer_fail(lexer, loc, "syntax",
                             "expected %s, found the byte 0x%02x, which is not MIL text", what,
                             (unsigned)token->kind);
    }
    return ak_lexer_fail(lexer, loc, "syntax", "expected %s, found '%.*s'", what,
                         ak_token_shown(token), token->text);
}

bool ak_token_is(const ak_token *token, const char *word)
{
    return token->kind == AK_TOKEN_WORD && token->length == strlen(word) &&
           memcmp(token->text, word, token->length) == 0;
}

int ak_token_shown(const ak_token *token)
{
    return (int)AK_MIN(token->length, SHOWN_BYTES);
}

/* Reads what follows a backslash. */
static char unescape(const char **cursor)
{
    const char *at = *cursor;
    if (at[0] == 'x' && ak_hex_digit(at[1]) >= 0 && ak_hex_digit(at[2]) >= 0) {
        *cursor += 3;
        return (char)(ak_hex_digit(at[1]) * 16 + ak_hex_digit(at[2]));
    }
    const char *found = at[0] && at[0] != 'x' ? strchr(AK_MIL_ESCAPES, at[0]) : NULL;
    if (!found)
        return '\\';
    ++*cursor;
    static const char meanings[] = "\"\\\n\r\t";
    return meanings[strcspn(AK_MIL_ESCAPES, (char[]){at[0], 0})];
}

char *ak_token_copy(ak_lexer *lexer, const ak_token *token, ak_arena *arena)
{
    char *copy = ak_arena_alloc(arena, token->length + 1, 1);
    if (!copy) {
        ak_lexer_fail_memory(lexer);
        return NULL;
    }
    if (token->kind != AK_TOKEN_STRING)
        return memcpy(copy, token->text, token->length);
    const char *end = token->text + token->length - 1;
    char *to = copy;
    for (const char *at = token->text + 1; at < end; to++) {
        *to = *at++;
        if (*to == '\\')
            *to = unescape(&at);
        if (*to == '\0') {
            ak_lexer_fail(lexer, &token->loc, "syntax", "a string cannot hold a zero byte");
            return NULL;
        }
    }
    return copy;
}
