/* Expressions, with Jinja's precedence. */
#include "llm/chat/jinja/tree.h"

static ak_jnode *parse_expression(ak_jinja *j);

static const char *here(ak_jinja *j)
{
    j->offset += strspn(j->source->text + j->offset, " \t\n\v\f");
    return j->source->text + j->offset;
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    for (;; length++) {
        char letter = (char)(text[length] | 32);
        bool is_digit = text[length] >= '0' && text[length] <= '9';
        if (!(letter >= 'a' && letter <= 'z') && text[length] != '_' && !(is_digit && length > 0))
            return length;
    }
}

/* "}}" is two tokens, since it may as well close two dicts. */
static size_t token_length(const char *text)
{
    static const char *const symbols[] = {
        "-%}", "+%}", "-}}", "%}", "==", "!=", "<=", ">=", "//", "**"};
    for (size_t i = 0; i < AK_COUNT(symbols); i++)
        if (*text == symbols[i][0] && strncmp(text, symbols[i], strlen(symbols[i])) == 0)
            return strlen(symbols[i]);
    return AK_MAX(word_length(text), (size_t)(*text != '\0'));
}

static bool peek(ak_jinja *j, const char *token)
{
    const char *text = here(j);
    return *text == *token && strncmp(text, token, strlen(token)) == 0 &&
           token_length(text) == strlen(token);
}

bool ak_jparse_accept(ak_jinja *j, const char *token)
{
    bool is_next = peek(j, token);
    j->offset += is_next ? strlen(token) : 0;
    return is_next;
}

static _Noreturn void fail_expected(ak_jinja *j, const char *quote, const char *what)
{
    ak_jinja_fail(j, "the chat template %s where %s%s%s is needed",
                  *here(j) ? "has something else" : "ends", quote, what, quote);
}

void ak_jparse_expect(ak_jinja *j, const char *token)
{
    if (!ak_jparse_accept(j, token))
        fail_expected(j, "'", token);
}

ak_jvalue ak_jparse_name(ak_jinja *j)
{
    const char *text = here(j);
    ak_jvalue name = {AK_J_STRING, .count = word_length(text), .bytes = text};
    if (name.count == 0)
        fail_expected(j, "", "a name");
    j->offset += name.count;
    return name;
}

ak_jnode *ak_jnode_make(ak_jinja *j, ak_jform form, ak_jnode *a)
{
    ak_jnode *node = ak_jinja_alloc(j, 1, sizeof *node);
    *node = (ak_jnode){form, j->offset, .a = a};
    return node;
}

/* A node for the first of the symbols that comes next, or NULL. */
static ak_jnode *accept_operator(ak_jinja *j, const char *const *symbols, ak_jform form,
                                 ak_jnode *a)
{
    for (; *symbols; symbols++) {
        if (peek(j, *symbols)) {
            ak_jnode *node = ak_jnode_make(j, form, a);
            node->value = ak_jstring(*symbols);
            j->offset += node->value.count;
            return node;
        }
    }
    return NULL;
}

static ak_jnode *parse_argument(ak_jinja *j)
{
    if (peek(j, "*") || peek(j, "**"))
        ak_jinja_lack(j, "%s", "arguments that are unpacked with *");
    size_t start = j->offset;
    if (word_length(here(j)) > 0) {
        ak_jvalue name = ak_jparse_name(j);
        if (ak_jparse_accept(j, "=")) {
            ak_jnode *node = ak_jnode_make(j, AK_JN_KEYWORD, parse_expression(j));
            node->value = name;
            return node;
        }
    }
    j->offset = start;
    return parse_expression(j);
}

static ak_jnode *parse_entry(ak_jinja *j)
{
    ak_jnode *key = parse_expression(j);
    ak_jparse_expect(j, ":");
    key->next = parse_expression(j);
    return key;
}

/* [ item { "," item } [ "," ] ] closer */
static ak_jnode *parse_items(ak_jinja *j, ak_jnode *(*parse_item)(ak_jinja *), const char *closer)
{
    ak_jnode *first = NULL, **tail = &first;
    while (!peek(j, closer)) {
        for (*tail = parse_item(j); *tail;)
            tail = &(*tail)->next;
        if (!ak_jparse_accept(j, ","))
            break;
    }
    ak_jparse_expect(j, closer);
    return first;
}

ak_jnode *ak_jparse_arguments(ak_jinja *j)
{
    return parse_items(j, parse_argument, ")");
}

static ak_jnode *parse_primary(ak_jinja *j)
{
    here(j);
    ak_jnode *node = ak_jparse_literal(j);
    if (node)
        return node;
    if (ak_jparse_accept(j, "(")) {
        bool is_empty = peek(j, ")");
        node = is_empty ? ak_jnode_make(j, AK_JN_LIST, NULL) : ak_jparse_tuple(j, true);
        node->value.is_tuple |= is_empty;
        ak_jparse_expect(j, ")");
        return node;
    }
    node = ak_jnode_make(j, AK_JN_CONSTANT, NULL);
    if (ak_jparse_accept(j, "[")) {
        node->form = AK_JN_LIST;
        node->a = parse_items(j, parse_expression, "]");
    } else if (ak_jparse_accept(j, "{")) {
        node->form = AK_JN_DICT;
        node->a = parse_items(j, parse_entry, "}");
    } else if (ak_jparse_accept(j, "true") || ak_jparse_accept(j, "True")) {
        node->value = ak_jbool(true);
    } else if (ak_jparse_accept(j, "false") || ak_jparse_accept(j, "False")) {
        node->value = ak_jbool(false);
    } else if (ak_jparse_accept(j, "none") || ak_jparse_accept(j, "None")) {
        node->value = AK_JNONE;
    } else if (word_length(here(j)) > 0) {
        node->form = AK_JN_NAME;
        node->value = ak_jparse_name(j);
    } else {
        fail_expected(j, "", "a value");
    }
    return node;
}

/* [ expression ] [ ":" [ expression ] [ ":" [ expression ] ] ] "]" */
static ak_jnode *parse_subscript(ak_jinja *j, ak_jnode *subject)
{
    ak_jnode *node = ak_jnode_make(j, AK_JN_ITEM, subject);
    if (!peek(j, ":"))
        node->b = parse_expression(j);
    if (ak_jparse_accept(j, ":")) {
        node->form = AK_JN_SLICE;
        if (!peek(j, ":") && !peek(j, "]"))
            node->c = parse_expression(j);
        if (ak_jparse_accept(j, ":") && !peek(j, "]"))
            node->d = parse_expression(j);
    }
    ak_jparse_expect(j, "]");
    return node;
}

/* { "." ( name | integer ) | "[" subscript | "(" arguments } */
static ak_jnode *parse_postfix(ak_jinja *j, ak_jnode *node)
{
    for (;;) {
        if (ak_jparse_accept(j, ".")) {
            node = ak_jnode_make(j, AK_JN_ITEM, node);
            node->b = ak_jparse_literal(j);
            if (!node->b) {
                node->form = AK_JN_ATTRIBUTE;
                node->value = ak_jparse_name(j);
            }
        } else if (ak_jparse_accept(j, "[")) {
            node = parse_subscript(j, node);
        } else if (ak_jparse_accept(j, "(")) {
            node = ak_jnode_make(j, AK_JN_CALL, node);
            node->offset = node->a->offset;
            node->b = ak_jparse_arguments(j);
        } else {
            return node;
        }
    }
}

ak_jnode *ak_jparse_filter(ak_jinja *j, ak_jnode *subject)
{
    here(j);
    ak_jnode *node = ak_jnode_make(j, AK_JN_FILTER, subject);
    node->value = ak_jparse_name(j);
    if (ak_jparse_accept(j, "("))
        node->b = ak_jparse_arguments(j);
    return node;
}

/* [ "not" ] name [ "(" arguments | primary postfix ] */
static ak_jnode *parse_test(ak_jinja *j, ak_jnode *subject)
{
    bool is_negated = ak_jparse_accept(j, "not");
    ak_jnode *node = ak_jparse_filter(j, subject);
    node->form = AK_JN_TEST;
    const char *next = here(j);
    bool has_operand = word_length(next) > 0 || (*next && strchr("0123456789'\"[{", *next));
    if (!node->b && has_operand && !peek(j, "else") && !peek(j, "or") && !peek(j, "and"))
        node->b = parse_postfix(j, parse_primary(j));
    return is_negated ? ak_jnode_make(j, AK_JN_NOT, node) : node;
}

/* A sign multiplies, so that -0.0 keeps it. */
static ak_jnode *parse_signed(ak_jinja *j)
{
    ak_jnode *node = accept_operator(j, (const char *[]){"-", "+", NULL}, AK_JN_BINARY, NULL);
    if (!node)
        return parse_postfix(j, parse_primary(j));
    ak_jinja_descend(j);
    node->a = ak_jnode_make(j, AK_JN_CONSTANT, NULL);
    node->a->value = (ak_jvalue){AK_J_INT, .integer = ak_jis(node->value, "-") ? -1 : 1};
    node->value = ak_jstring("sign");
    node->b = parse_signed(j);
    j->depth--;
    return node;
}

/* signed { "|" filter | "is" test } */
static ak_jnode *parse_unary(ak_jinja *j)
{
    for (ak_jnode *node = parse_signed(j);;) {
        if (ak_jparse_accept(j, "|"))
            node = ak_jparse_filter(j, node);
        else if (ak_jparse_accept(j, "is"))
            node = parse_test(j, node);
        else
            return node;
    }
}

static ak_jnode *parse_binary(ak_jinja *j, size_t level)
{
    static const char *const levels[][5] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
    if (level == AK_COUNT(levels))
        return parse_unary(j);
    ak_jnode *left = parse_binary(j, level + 1), *node;
    for (; (node = accept_operator(j, levels[level], AK_JN_BINARY, left)); left = node)
        node->b = parse_binary(j, level + 1);
    return left;
}

/* "not" comparison | binary { comparator binary }, where "not" stands for "not in" */
static ak_jnode *parse_comparison(ak_jinja *j)
{
    static const char *const symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in", "not", NULL};
    ak_jnode *node, *links = NULL;
    ak_jinja_descend(j);
    if (ak_jparse_accept(j, "not")) {
        node = ak_jnode_make(j, AK_JN_NOT, parse_comparison(j));
    } else {
        node = parse_binary(j, 0);
        for (ak_jnode **tail = &links; (*tail = accept_operator(j, symbols, AK_JN_BINARY, NULL));
             tail = &(*tail)->next) {
            if (ak_jis((*tail)->value, "not"))
                ak_jparse_expect(j, "in");
            (*tail)->a = parse_binary(j, 0);
        }
    }
    if (links) {
        node = ak_jnode_make(j, AK_JN_COMPARE, node);
        node->b = links;
    }
    j->depth--;
    return node;
}

static ak_jnode *parse_logic(ak_jinja *j, bool is_or)
{
    const char *const symbols[] = {is_or ? "or" : "and", NULL};
    ak_jnode *left = is_or ? parse_logic(j, false) : parse_comparison(j), *node;
    for (; (node = accept_operator(j, symbols, AK_JN_LOGIC, left)); left = node)
        node->b = is_or ? parse_logic(j, false) : parse_comparison(j);
    return left;
}

/* logic { "if" logic [ "else" expression ] } */
static ak_jnode *parse_expression(ak_jinja *j)
{
    ak_jinja_descend(j);
    ak_jnode *node = parse_logic(j, true);
    while (ak_jparse_accept(j, "if")) {
        ak_jnode *choice = ak_jnode_make(j, AK_JN_CHOICE, parse_logic(j, true));
        choice->b = node;
        if (ak_jparse_accept(j, "else"))
            choice->c = parse_expression(j);
        node = choice;
    }
    j->depth--;
    return node;
}

ak_jnode *ak_jparse_tuple(ak_jinja *j, bool has_choice)
{
    ak_jnode *last = has_choice ? parse_expression(j) : parse_logic(j, true);
    if (!peek(j, ","))
        return last;
    ak_jnode *tuple = ak_jnode_make(j, AK_JN_LIST, last);
    tuple->value.is_tuple = true;
    while (ak_jparse_accept(j, ",") && !peek(j, ")") && !peek(j, "}") && !peek(j, "%}") &&
           !peek(j, "-%}") && !peek(j, "-}}"))
        last = last->next = has_choice ? parse_expression(j) : parse_logic(j, true);
    return tuple;
}
