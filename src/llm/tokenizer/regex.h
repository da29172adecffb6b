/* The regular expressions of a tokenizer.json, which are Oniguruma's, run by PCRE2. */
#ifndef AK_LLM_TOKENIZER_REGEX_H
#define AK_LLM_TOKENIZER_REGEX_H

#include "base/diag.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef enum ak_syntax {
    AK_SYNTAX_LITERAL,
    AK_SYNTAX_ONIGURUMA, /* what PCRE2 would read otherwise is rewritten or refused */
    AK_SYNTAX_PCRE2,
} ak_syntax;

/* Free *out with pcre2_code_free. */
anekit_status ak_regex_compile(const char *pattern, size_t length, ak_syntax syntax,
                               pcre2_code **out, anekit_diags *diags);

/* One thread's means of matching, and its latest match. A zeroed one is ready. */
typedef struct ak_matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
    size_t start, end;
} ak_matcher;

typedef enum ak_match {
    AK_MATCH_FOUND,
    AK_MATCH_NONE,
    AK_MATCH_UNDECIDED, /* from `start` on, it depends on text that has yet to come */
    AK_MATCH_TOO_COSTLY,
    AK_MATCH_NO_MEMORY,
} ak_match;

/* Searches valid UTF-8 from `from`. */
ak_match ak_regex_find(const pcre2_code *regex, const char *text, size_t length, size_t from,
                       bool ends, ak_matcher *matcher);
void ak_matcher_free(ak_matcher *matcher);

#endif
