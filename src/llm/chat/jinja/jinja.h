/* The part of Jinja that chat templates use, set up as transformers does: trim_blocks,
 * lstrip_blocks, loop controls, no escaping and no way to change a list or a dict.
 *
 * All memory is the arena's, so a failure just jumps to ak_jinja_try, and no function below returns
 * one. Every string knows where each of its bytes came from. */
#ifndef AK_LLM_CHAT_JINJA_JINJA_H
#define AK_LLM_CHAT_JINJA_JINJA_H

#include "base/arena.h"
#include "base/diag.h"

#include <jansson.h>
#include <setjmp.h>

typedef enum ak_jkind {
    AK_J_UNDEFINED, /* `bytes` is what was looked for, or NULL */
    AK_J_NONE,
    AK_J_BOOL,
    AK_J_INT,
    AK_J_FLOAT,
    AK_J_STRING,
    AK_J_LIST,
    AK_J_DICT,      /* `count` pairs of key and value */
    AK_J_NAMESPACE, /* items[0] is a dict, which assignments replace */
    AK_J_LOOP,      /* at `position` of a list */
    AK_J_MACRO,
    AK_J_FUNCTION, /* a global or a method, named by `bytes` */
} ak_jkind;

typedef struct ak_jvalue {
    ak_jkind kind;
    bool is_tuple;
    bool is_generator; /* a list that Python would count as true even when empty */
    bool is_markup;    /* a string from `safe`, which escapes what is added to it */
    size_t count;
    union {
        int64_t integer;
        double real;
        const char *bytes; /* UTF-8, without a NUL at the end */
        struct ak_jvalue *items;
        const struct ak_jnode *macro;
    };
    union {
        const uint32_t *origins; /* one for each byte; NULL or 0 for the template's own */
        size_t position;
        struct ak_jscope *closure;
    };
} ak_jvalue;

/* Set the first five fields, and leave the rest zero. */
typedef struct ak_jinja {
    ak_arena *arena;
    const ak_source *source;
    anekit_diags *diags;
    size_t steps_left, bytes_left;
    size_t offset; /* in the source, of what is being done */
    int depth;
    anekit_status status;
    jmp_buf escape;
} ak_jinja;

/* A template's text as Jinja sees it: no BOM, "\n" for every line ending, and none at the end. */
ak_source ak_jinja_normalize(ak_jinja *j, const ak_source *source);
/* Parses j->source, which must be normalized and outlive the result. */
const struct ak_jnode *ak_jinja_parse(ak_jinja *j);
/* `variables` is a dict. */
ak_jvalue ak_jinja_render(ak_jinja *j, const struct ak_jnode *body, ak_jvalue variables);

/* machine.c */
anekit_status ak_jinja_try(ak_jinja *j, void (*work)(ak_jinja *j, void *context), void *context);
_Noreturn void ak_jinja_stop(ak_jinja *j, anekit_status status, const char *code,
                             const char *format, ...) AK_PRINTF(4, 5);
#define ak_jinja_fail(j, ...) ak_jinja_stop((j), ANEKIT_ERROR_INVALID, "bad-template", __VA_ARGS__)
#define ak_jinja_lack(j, format, ...)                                                              \
    ak_jinja_stop((j), ANEKIT_ERROR_UNSUPPORTED, "unsupported-template",                           \
                  "the chat template uses " format ", which anekit lacks", __VA_ARGS__)
void *ak_jinja_alloc(ak_jinja *j, size_t count, size_t size_bytes);
void ak_jinja_spend(ak_jinja *j, size_t steps);
/* Bounds recursion. Undo it with j->depth--. */
void ak_jinja_descend(ak_jinja *j);

/* value.c */
#define AK_JNONE ((ak_jvalue){AK_J_NONE})
#define AK_JUNDEFINED ((ak_jvalue){AK_J_UNDEFINED})
/* The arguments of "%.*s" for a string. */
#define AK_JSHOW(string) (int)AK_MIN((string).count, 500), (string).bytes

static inline ak_jvalue ak_jbool(bool value)
{
    return (ak_jvalue){AK_J_BOOL, .integer = value};
}

static inline ak_jvalue ak_jint(int64_t value)
{
    return (ak_jvalue){AK_J_INT, .integer = value};
}

/* Borrows the text. */
static inline ak_jvalue ak_jstring(const char *text)
{
    return (ak_jvalue){AK_J_STRING, .count = strlen(text), .bytes = text};
}

static inline bool ak_jis(ak_jvalue string, const char *text)
{
    return string.kind == AK_J_STRING && string.count == strlen(text) &&
           memcmp(string.bytes, text, string.count) == 0;
}

static inline bool ak_jis_number(ak_jvalue value)
{
    return value.kind >= AK_J_BOOL && value.kind <= AK_J_FLOAT;
}

static inline double ak_jreal(ak_jvalue number)
{
    return number.kind == AK_J_FLOAT ? number.real : (double)number.integer;
}

/* These two are for a list or dict that began empty, and that nothing else holds yet. */
void ak_jpush(ak_jinja *j, ak_jvalue *list, ak_jvalue item);
void ak_jput(ak_jinja *j, ak_jvalue *dict, ak_jvalue key, ak_jvalue value);
/* NULL where the dict lacks the key. */
ak_jvalue *ak_jfind(ak_jinja *j, ak_jvalue dict, ak_jvalue key);
/* Copies a JSON value, giving all its strings one origin. */
ak_jvalue ak_jfrom_json(ak_jinja *j, const json_t *json, uint32_t origin);
/* Text that starts with a digit. None if it is no JSON number. */
ak_jvalue ak_jread_number(ak_jinja *j, const char *text, size_t length);
ak_jvalue ak_jcopy_text(ak_jinja *j, const char *text, size_t length, uint32_t origin);

bool ak_jtruth(ak_jvalue value);
bool ak_jequal(ak_jinja *j, ak_jvalue a, ak_jvalue b);
int ak_jorder(ak_jinja *j, ak_jvalue a, ak_jvalue b);
/* What a `for` would visit. */
ak_jvalue ak_jlist_of(ak_jinja *j, ak_jvalue value);
/* A dict's items as tuples. */
ak_jvalue ak_jpairs(ak_jinja *j, ak_jvalue dict);
/* A copy of the list, in the order of `keys`, which is as long. Stable. */
ak_jvalue ak_jsorted(ak_jinja *j, ak_jvalue list, ak_jvalue keys, bool is_reversed);
/* `action` completes "cannot ... a list". */
_Noreturn void ak_jrefuse(ak_jinja *j, const char *action, ak_jvalue value);
/* Fails for any other kind. Bools count as integers. */
ak_jvalue ak_jexpect(ak_jinja *j, ak_jvalue value, ak_jkind kind);

/* strings.c. A zeroed writer is empty. */
typedef struct ak_jwriter {
    char *bytes;
    uint32_t *origins;
    size_t count, capacity;
} ak_jwriter;

void ak_jwrite(ak_jinja *j, ak_jwriter *out, ak_jvalue string);
void ak_jputs(ak_jinja *j, ak_jwriter *out, const char *text);
/* Writes text that stands for byte `at` of `source`, and so has its origin. */
void ak_jwrite_for(ak_jinja *j, ak_jwriter *out, const char *text, ak_jvalue source, size_t at);
ak_jvalue ak_jwritten(const ak_jwriter *out);

/* Offsets are in bytes. */
ak_jvalue ak_jpart(ak_jvalue string, size_t begin, size_t end);
/* The character at *at, which moves past it. */
int32_t ak_jnext(ak_jvalue string, size_t *at);
bool ak_jis_space(int32_t character);
bool ak_is_utf8(const char *text, size_t length);
/* The first place from `from` on; SIZE_MAX if there is none. */
size_t ak_jsearch(ak_jinja *j, ak_jvalue string, ak_jvalue part, size_t from);
/* Strips white space unless `characters` is a string. */
ak_jvalue ak_jstrip(ak_jinja *j, ak_jvalue string, ak_jvalue characters, bool left, bool right);
/* A negative limit is none. */
ak_jvalue ak_jsplit(ak_jinja *j, ak_jvalue string, ak_jvalue separator, int64_t limit);
ak_jvalue ak_jjoin(ak_jinja *j, ak_jvalue separator, ak_jvalue list);

typedef enum ak_jcase {
    AK_J_LOWER,
    AK_J_UPPER,
    AK_J_CAPITALIZE,
    AK_J_TITLE,       /* Python's: a word starts after anything but a letter */
    AK_J_TITLE_WORDS, /* Jinja's: after a space, a hyphen or an opening bracket */
} ak_jcase;
ak_jvalue ak_jrecase(ak_jinja *j, ak_jvalue string, ak_jcase style);

/* print.c */
typedef struct ak_jjson_style {
    ak_jvalue indent; /* a string, or none for one line */
    ak_jvalue comma, colon;
    bool is_ascii, sorts_keys;
} ak_jjson_style;

/* As Python's str, and its json.dumps. */
ak_jvalue ak_jtext_of(ak_jinja *j, ak_jvalue value);
ak_jvalue ak_jjson_of(ak_jinja *j, ak_jvalue value, const ak_jjson_style *style);
/* As MarkupSafe's escape. */
ak_jvalue ak_jescape(ak_jinja *j, ak_jvalue string);

#endif
