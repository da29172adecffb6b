/* The tokens of MIL text. Errors go to the builder, and after one every token is AK_TOKEN_END, so
 * a parser's loops stop by themselves. */
#ifndef AK_FORMATS_MIL_LEXER_H
#define AK_FORMATS_MIL_LEXER_H

#include "ir/builder.h"

/* Any other kind is the punctuation character itself. */
enum {
    AK_TOKEN_END = 256,
    AK_TOKEN_WORD,
    AK_TOKEN_NUMBER,
    AK_TOKEN_STRING,
    AK_TOKEN_ARROW
};

typedef struct ak_token {
    int kind;
    const char *text; /* not terminated; a string's includes its quotes */
    size_t length;
    ak_loc loc;
} ak_token;

typedef struct ak_lexer {
    ak_builder *builder;
    const ak_source *source;
    size_t position, line_start;
    uint32_t line;
    ak_token token; /* the next one to be taken */
} ak_lexer;

/* Reads the source that the builder has been given. */
void ak_lexer_start(ak_lexer *lexer, ak_builder *builder);
ak_token ak_lexer_take(ak_lexer *lexer);
/* Takes the next token if it is of this kind. */
bool ak_lexer_accept(ak_lexer *lexer, int kind);
/* The same, or fails with "expected WHAT, found ...". */
bool ak_lexer_expect(ak_lexer *lexer, int kind, const char *what);
bool ak_lexer_expect_word(ak_lexer *lexer, const char *word);

/* Steps through "OPEN a, b CLOSE": while (ak_lexer_next_item(lexer, "()", &count)) ...
 * `count` starts at 0, and counts the items begun. */
bool ak_lexer_next_item(ak_lexer *lexer, const char *brackets, size_t *count);

/* These record an error and return false. */
bool ak_lexer_unexpected(ak_lexer *lexer, const ak_token *token, const char *what);
bool ak_lexer_fail(ak_lexer *lexer, const ak_loc *loc, const char *code, const char *format, ...)
    AK_PRINTF(4, 5);
bool ak_lexer_fail_memory(ak_lexer *lexer);

bool ak_token_is(const ak_token *token, const char *word);
/* The length to give "%.*s", so that a message stays short. */
int ak_token_shown(const ak_token *token);
/* A word as it is, or a string's contents with the escapes undone. NULL on failure. */
char *ak_token_copy(ak_lexer *lexer, const ak_token *token, ak_arena *arena);

/* The characters that mean something after a backslash. Before any other it stands for itself. */
#define AK_MIL_ESCAPES "\"\\nrtx"

#endif
