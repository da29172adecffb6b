/* A parsed template, and what evaluates it. */
#ifndef AK_LLM_CHAT_JINJA_TREE_H
#define AK_LLM_CHAT_JINJA_TREE_H

#include "llm/chat/jinja/jinja.h"

/* A list is chained by `next`. `value` is a constant, or a name or an operator as a string. */
typedef enum ak_jform {
    AK_JN_CONSTANT,
    AK_JN_NAME,
    AK_JN_LIST,      /* [a...]; a tuple if value.is_tuple */
    AK_JN_DICT,      /* a: key, value, key, value... */
    AK_JN_ATTRIBUTE, /* a.value */
    AK_JN_ITEM,      /* a[b] */
    AK_JN_SLICE,     /* a[b:c:d] */
    AK_JN_CALL,      /* a(b...) */
    AK_JN_KEYWORD,   /* value=a, among arguments or parameters */
    AK_JN_FILTER,    /* a | value(b...) */
    AK_JN_TEST,      /* a is value(b...) */
    AK_JN_NOT,       /* not a */
    AK_JN_LOGIC,     /* a and b; a or b */
    AK_JN_BINARY,    /* a value b */
    AK_JN_COMPARE,   /* a, then the list b of operators, each with its right side as a */
    AK_JN_CHOICE,    /* b if a else c */
    AK_JN_CAPTURE,   /* the text that the statements a print */

    AK_JN_PRINT, /* a */
    AK_JN_IF,    /* if a: b; else the AK_JN_IF c, whose a is NULL for a plain else */
    AK_JN_FOR,   /* for a in b if c: d; else e */
    AK_JN_SET,   /* a = b */
    AK_JN_MACRO, /* value(a...): b */
    AK_JN_BREAK,
    AK_JN_CONTINUE,
} ak_jform;

typedef struct ak_jnode {
    ak_jform form;
    size_t offset;
    ak_jvalue value;
    struct ak_jnode *a, *b, *c, *d, *e, *next;
} ak_jnode;

/* parse_expression.c. The parser's place is j->offset, and these skip white space first. */
ak_jnode *ak_jnode_make(ak_jinja *j, ak_jform form, ak_jnode *a);
/* Takes a word or a symbol if it comes next. */
bool ak_jparse_accept(ak_jinja *j, const char *token);
void ak_jparse_expect(ak_jinja *j, const char *token);
ak_jvalue ak_jparse_name(ak_jinja *j);
/* An expression, or several with commas. Without `has_choice`, it stops before an `if`. */
ak_jnode *ak_jparse_tuple(ak_jinja *j, bool has_choice);
/* After the opening bracket. */
ak_jnode *ak_jparse_arguments(ak_jinja *j);
/* After the bar. */
ak_jnode *ak_jparse_filter(ak_jinja *j, ak_jnode *subject);

/* parse_literal.c. A number or a string; NULL if none starts here. */
ak_jnode *ak_jparse_literal(ak_jinja *j);

typedef struct ak_jscope {
    struct ak_jscope *outer;
    ak_jvalue names; /* a dict */
} ak_jscope;

typedef struct ak_jargs {
    ak_jvalue list, named;
} ak_jargs;

/* evaluate.c */
ak_jvalue ak_jevaluate(ak_jinja *j, ak_jscope *scope, const ak_jnode *node);
/* The argument at `index` or of that name. */
ak_jvalue ak_jargument(ak_jinja *j, const ak_jargs *args, size_t index, const char *name,
                       ak_jvalue otherwise);
/* Fails unless the arguments are among `names`, which has a space after each. */
void ak_jcheck_arguments(ak_jinja *j, ak_jvalue function, const ak_jargs *args, const char *names);

/* run.c */
ak_jvalue ak_jcapture(ak_jinja *j, ak_jscope *outer, const ak_jnode *body);
ak_jvalue ak_jcall_macro(ak_jinja *j, ak_jvalue macro, const ak_jargs *args);

/* operators.c */
ak_jvalue ak_jbinary(ak_jinja *j, ak_jvalue symbol, ak_jvalue a, ak_jvalue b);
bool ak_jcompare(ak_jinja *j, ak_jvalue symbol, ak_jvalue a, ak_jvalue b);
/* Jinja's `a.key` prefers a method to an item, and `a[key]` an item to a method. */
ak_jvalue ak_jmember(ak_jinja *j, ak_jvalue subject, ak_jvalue key, bool prefers_method);
ak_jvalue ak_jslice(ak_jinja *j, ak_jvalue subject, const ak_jvalue bounds[3]);

/* functions.c, methods.c, filters.c */
bool ak_jis_global(ak_jvalue name);
ak_jvalue ak_jcall_global(ak_jinja *j, ak_jvalue name, const ak_jargs *args);
bool ak_jtest(ak_jinja *j, ak_jvalue name, ak_jvalue subject, const ak_jargs *args);
bool ak_jhas_method(ak_jvalue subject, ak_jvalue name);
ak_jvalue ak_jcall_method(ak_jinja *j, ak_jvalue name, ak_jvalue subject, const ak_jargs *args);
ak_jvalue ak_jfilter(ak_jinja *j, ak_jvalue name, ak_jvalue subject, const ak_jargs *args);

/* One call of a filter or a method. */
typedef struct ak_jcall {
    ak_jinja *j;
    ak_jvalue name, subject;
    const ak_jargs *args;
} ak_jcall;

typedef struct ak_jbuiltin {
    const char *name;
    const char *parameters; /* as for ak_jcheck_arguments; NULL for any */
    ak_jvalue (*run)(const ak_jcall *call);
} ak_jbuiltin;

/* NULL where the table, which ends with {0}, lacks the name. */
const ak_jbuiltin *ak_jbuiltin_find(const ak_jbuiltin *table, ak_jvalue name);
ak_jvalue ak_jbuiltin_run(const ak_jbuiltin *builtin, const ak_jcall *call);

/* filters_lists.c */
extern const ak_jbuiltin ak_jlist_filters[];

#endif
