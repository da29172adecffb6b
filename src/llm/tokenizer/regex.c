#include "llm/tokenizer/regex.h"

#include "llm/tokenizer/unicode.h"

/* PCRE2's own \s also takes U+180E, and its \w lacks the marks. */
static const char SPACE[] = "\\t-\\r\\x{85}\\p{Z}";
static const char NOT_SPACE[] =
    "\\x00-\\x08\\x0E-\\x1F!-\\x{84}\\x{86}-\\x{9F}\\x{A1}-\\x{167F}\\x{1681}-\\x{1FFF}"
    "\\x{200B}-\\x{2027}\\x{202A}-\\x{202E}\\x{2030}-\\x{205E}\\x{2060}-\\x{2FFF}"
    "\\x{3001}-\\x{10FFFF}";
static const char BOXED_LETTERS[] =
    "\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}\\x{1F170}-\\x{1F189}";
/* Oniguruma's \w takes these too, but only outside a class. */
static const char LATIN_NUMBERS[] = "\\x{B2}\\x{B3}\\x{B9}\\x{BC}-\\x{BE}";

enum {
    LONGEST_PATTERN = 1 << 16,
    STEPS_PER_BYTE = 64,
    LEAST_STEPS = 1000000,
    HEAP_KB = 1 << 18
};

typedef struct translation {
    const char *at; /* ends in a NUL */
    ak_text out;
    bool in_class;
} translation;

static void append_category(ak_text *out, const char *name)
{
    ak_text_printf(out, "\\p{%s}", name);
    ak_unicode_append_recent(out, name);
}

/* Without "sc:" PCRE2 would take the script's extensions. */
static void append_script(ak_text *out, const char *name)
{
    static const char *const recent[][2] = {
        {"Han", "\\x{2B739}\\x{2EBF0}-\\x{2EE5D}\\x{31350}-\\x{323AF}"},
        {"Hiragana", "\\x{1B132}"},
        {"Katakana", "\\x{1B155}"},
    };
    ak_text_printf(out, "\\p{sc:%s}", name);
    for (size_t i = 0; i < AK_COUNT(recent); i++)
        if (ak_streq(name, recent[i][0]))
            ak_text_puts(out, recent[i][1]);
}

/* The members of \s, \d, \w or \p{NAME}. */
static void append_members(translation *t, char letter, const char *name)
{
    static const char *const word[] = {"L", "M", "Nd", "Nl", "Pc"};
    if (letter == 's') {
        ak_text_puts(&t->out, SPACE);
    } else if (letter == 'w') {
        for (size_t i = 0; i < AK_COUNT(word); i++)
            append_category(&t->out, word[i]);
        ak_text_printf(&t->out, "%s%s", BOXED_LETTERS, t->in_class ? "" : LATIN_NUMBERS);
    } else if (strlen(name) > 2) {
        append_script(&t->out, name);
    } else {
        append_category(&t->out, name);
    }
}

/* These return how much of the pattern they took, or 0 to refuse it. */
static size_t translate_escape(translation *t)
{
    char letter = t->at[1], lower = (char)(letter | 0x20), name[32] = "Nd";
    size_t length = 2;
    if (lower < 'a' || lower > 'z' || strchr("tnrfaeAzZ", letter) ||
        (letter == 'x' && (t->at[2] == '{' || (t->at[2] >= '0' && t->at[2] <= '7')))) {
        ak_text_append(&t->out, t->at, letter ? 2 : 0);
        return letter ? 2 : 0;
    }
    if (letter == 'u' && strspn(t->at + 2, "0123456789abcdefABCDEF") >= 4) {
        ak_text_printf(&t->out, "\\x{%.4s}", t->at + 2);
        return 6;
    }
    if (letter == 'S' && t->in_class) {
        ak_text_puts(&t->out, NOT_SPACE);
        return 2;
    }
    if (!strchr("sdwp", lower) || (letter != lower && t->in_class))
        return 0;
    if (lower == 'p') {
        size_t size = t->at[2] == '{' ? strcspn(t->at + 3, "}") : 0;
        if (size == 0 || size >= sizeof name || !t->at[3 + size])
            return 0;
        memcpy(name, t->at + 3, size);
        name[size] = '\0';
        length = size + 4;
    }
    ak_text_puts(&t->out, t->in_class ? "" : letter == lower ? "[" : "[^");
    append_members(t, lower, name);
    ak_text_puts(&t->out, t->in_class ? "" : "]");
    return length;
}

static size_t translate_next(translation *t)
{
    const char *at = t->at;
    if (*at == '\\')
        return translate_escape(t);
    if (t->in_class && (*at == '[' || strncmp(at, "&&", 2) == 0))
        return 0;
    if (!t->in_class) {
        /* In Oniguruma {,n} is a count, {n}? is optional, {n,m}+ repeats, and (?m) lets a dot
         * match a newline. */
        size_t digits = *at == '{' ? strspn(at + 1, "0123456789,") : 0;
        if (digits > 0 && at[digits + 1] == '}' &&
            (at[1] == ',' || at[digits + 2] == '+' ||
             (at[digits + 2] == '?' && !memchr(at, ',', digits + 1))))
            return 0;
        if (strncmp(at, "(*", 2) == 0 ||
            (strncmp(at, "(?", 2) == 0 && !strchr(":=!<>", at[2]) &&
             strncmp(at + 2, "i:", 2) != 0 && strncmp(at + 2, "i)", 2) != 0))
            return 0;
    }
    size_t length = 1;
    if (*at == '[') { /* a ] that comes first is a member */
        length += at[length] == '^';
        length += at[length] == ']';
    }
    t->in_class = *at == '[' || (t->in_class && *at != ']');
    ak_text_append(&t->out, at, length);
    return length;
}

static anekit_status translate(const char *pattern, size_t length, ak_text *out,
                               anekit_diags *diags)
{
    translation t = {pattern};
    for (size_t taken = 1; *t.at && taken > 0; t.at += taken)
        taken = translate_next(&t);
    *out = t.out;
    if (t.at < pattern + length)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-tokenizer", NULL,
                       "the regular expression is not supported from '%.16s' on", t.at);
    return out->failed ? ak_fail_memory(diags) : ANEKIT_OK;
}

static anekit_status compile(const char *pattern, size_t length, uint32_t options, pcre2_code **out,
                             anekit_diags *diags)
{
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context)
        return ak_fail_memory(diags);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    int error;
    PCRE2_SIZE offset;
    *out = pcre2_compile((PCRE2_SPTR)pattern, length, options, &error, &offset, context);
    pcre2_compile_context_free(context);
    if (!*out && error == PCRE2_ERROR_HEAP_FAILED)
        return ak_fail_memory(diags);
    if (!*out) {
        PCRE2_UCHAR message[160];
        pcre2_get_error_message(error, message, sizeof message);
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-tokenizer", NULL,
                       "cannot compile the regular expression: %s", (const char *)message);
    }
    /* Where this fails, PCRE2 interprets the pattern. */
    (void)pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    return ANEKIT_OK;
}

anekit_status ak_regex_compile(const char *pattern, size_t length, ak_syntax syntax,
                               pcre2_code **out, anekit_diags *diags)
{
    if (length > LONGEST_PATTERN)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-tokenizer", NULL,
                       "a pattern has %zu bytes; the limit is %d", length, LONGEST_PATTERN);
    if (syntax != AK_SYNTAX_ONIGURUMA)
        return compile(pattern, length,
                       PCRE2_UTF | (syntax == AK_SYNTAX_LITERAL ? PCRE2_LITERAL : 0), out, diags);
    ak_text text;
    anekit_status status = translate(pattern, length, &text, diags);
    if (status == ANEKIT_OK)
        status =
            compile(ak_text_string(&text), text.length, PCRE2_UTF | PCRE2_MULTILINE, out, diags);
    ak_text_free(&text);
    return status;
}

ak_match ak_regex_find(const pcre2_code *regex, const char *text, size_t length, size_t from,
                       bool ends, ak_matcher *matcher)
{
    if (!matcher->data) {
        matcher->context = matcher->context ? matcher->context : pcre2_match_context_create(NULL);
        matcher->data = matcher->context ? pcre2_match_data_create(1, NULL) : NULL;
        if (!matcher->data)
            return AK_MATCH_NO_MEMORY;
        pcre2_set_heap_limit(matcher->context, HEAP_KB);
    }
    uint64_t steps = LEAST_STEPS + (uint64_t)(length - from) * STEPS_PER_BYTE;
    pcre2_set_match_limit(matcher->context, (uint32_t)AK_MIN(steps, UINT32_MAX));
    uint32_t options = PCRE2_NO_UTF_CHECK | (ends ? 0 : PCRE2_PARTIAL_HARD);
    PCRE2_SPTR subject = (PCRE2_SPTR)text;
    int code = pcre2_match(regex, subject, length, from, options, matcher->data, matcher->context);
    if (code == PCRE2_ERROR_JIT_STACKLIMIT)
        code = pcre2_match(regex, subject, length, from, options | PCRE2_NO_JIT, matcher->data,
                           matcher->context);
    if (code == PCRE2_ERROR_NOMATCH)
        return AK_MATCH_NONE;
    if (code < 0 && code != PCRE2_ERROR_PARTIAL)
        return code == PCRE2_ERROR_NOMEMORY ? AK_MATCH_NO_MEMORY : AK_MATCH_TOO_COSTLY;
    const PCRE2_SIZE *ends_of_match = pcre2_get_ovector_pointer(matcher->data);
    matcher->start = ends_of_match[0];
    matcher->end = ends_of_match[1];
    return code < 0 || (!ends && matcher->start == length) ? AK_MATCH_UNDECIDED : AK_MATCH_FOUND;
}

void ak_matcher_free(ak_matcher *matcher)
{
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    *matcher = (ak_matcher){0};
}
