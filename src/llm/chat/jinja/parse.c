/* Text, tags and the control of white space. */
#include "llm/chat/jinja/tree.h"

ak_source ak_jinja_normalize(ak_jinja *j, const ak_source *source)
{
    const char *from = source->text;
    size_t size_bytes = source->size_bytes, length = 0;
    if (memchr(from, '\0', size_bytes) || !ak_is_utf8(from, size_bytes))
        ak_jinja_fail(j, "the chat template is not UTF-8 text");
    char *text = ak_jinja_alloc(j, size_bytes + 1, 1);
    for (size_t i = size_bytes >= 3 && !memcmp(from, "\xef\xbb\xbf", 3) ? 3 : 0; i < size_bytes;
         i++)
        if (from[i] != '\n' || i == 0 || from[i - 1] != '\r')
            text[length++] = from[i] == '\r' ? '\n' : from[i];
    if (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';
    const char *path = source->path;
    return (ak_source){path ? ak_jcopy_text(j, path, strlen(path), 0).bytes : NULL, text, length};
}

static ak_jvalue source_part(const ak_jinja *j, size_t begin, size_t end)
{
    return (ak_jvalue){AK_J_STRING, .count = end - begin, .bytes = j->source->text + begin};
}

/* After a tag's end. `sign` is what stood before it. */
static void skip_after_tag(ak_jinja *j, char sign, bool is_block)
{
    if (sign == '-') {
        ak_jvalue rest = source_part(j, j->offset, j->source->size_bytes);
        j->offset = j->source->size_bytes - ak_jstrip(j, rest, AK_JNONE, true, false).count;
    } else if (sign != '+' && is_block && j->source->text[j->offset] == '\n') {
        j->offset++;
    }
}

static void close_block(ak_jinja *j)
{
    char sign = ak_jparse_accept(j, "-%}") ? '-' : ak_jparse_accept(j, "+%}") ? '+' : 0;
    if (!sign)
        ak_jparse_expect(j, "%}");
    skip_after_tag(j, sign, true);
}

/* Ends a tag that opens a body, which may have a colon as in Python. */
static void open_body(ak_jinja *j)
{
    ak_jparse_accept(j, ":");
    close_block(j);
}

/* The text up to `tag`, without the white space that the tag removes. */
static ak_jnode *make_text(ak_jinja *j, size_t tag)
{
    const char *source = j->source->text;
    ak_jvalue text = source_part(j, j->offset, tag);
    if (source[tag] && source[tag + 2] == '-') {
        text = ak_jstrip(j, text, AK_JNONE, false, true);
    } else if (source[tag] && source[tag + 2] != '+' && source[tag + 1] != '{') {
        size_t line = tag;
        while (line > j->offset && source[line - 1] != '\n')
            line--;
        if ((line == 0 || source[line - 1] == '\n') &&
            ak_jstrip(j, source_part(j, line, tag), AK_JNONE, true, false).count == 0)
            text.count = line - j->offset;
    }
    if (text.count == 0)
        return NULL;
    ak_jnode *constant = ak_jnode_make(j, AK_JN_CONSTANT, NULL);
    constant->value = text;
    return ak_jnode_make(j, AK_JN_PRINT, constant);
}

static ak_jnode *parse_print(ak_jinja *j)
{
    ak_jnode *node = ak_jnode_make(j, AK_JN_PRINT, ak_jparse_tuple(j, true));
    if (ak_jparse_accept(j, "-}}"))
        skip_after_tag(j, '-', false);
    else if (strncmp(j->source->text + j->offset, "}}", 2) == 0)
        j->offset += 2;
    else
        ak_jinja_fail(j, "'}}' is needed here");
    return node;
}

static void skip_comment(ak_jinja *j)
{
    const char *start = j->source->text + j->offset;
    size_t length =
        ak_jsearch(j, source_part(j, j->offset, j->source->size_bytes), ak_jstring("#}"), 0);
    if (length == SIZE_MAX)
        ak_jinja_fail(j, "this comment never ends");
    j->offset += length + 2;
    skip_after_tag(j, length > 0 ? start[length - 1] : ' ', true);
}

static ak_jnode *parse_body(ak_jinja *j, bool in_loop);

/* A body stops inside the tag that ends it. */
static void expect_end(ak_jinja *j, const char *word)
{
    ak_jparse_expect(j, word);
    close_block(j);
}

static ak_jnode *parse_closed_body(ak_jinja *j, bool in_loop, const char *end)
{
    open_body(j);
    ak_jnode *body = parse_body(j, in_loop);
    expect_end(j, end);
    return body;
}

static ak_jnode *parse_if(ak_jinja *j, bool in_loop)
{
    ak_jnode *first = NULL, **tail = &first;
    do {
        *tail = ak_jnode_make(j, AK_JN_IF, ak_jparse_tuple(j, false));
        open_body(j);
        (*tail)->b = parse_body(j, in_loop);
        tail = &(*tail)->c;
    } while (ak_jparse_accept(j, "elif"));
    if (ak_jparse_accept(j, "else")) {
        *tail = ak_jnode_make(j, AK_JN_IF, NULL);
        (*tail)->b = parse_closed_body(j, in_loop, "endif");
    } else {
        expect_end(j, "endif");
    }
    return first;
}

/* target = one { "," one };  one = name [ "." name ] | "(" target ")" */
static ak_jnode *parse_target(ak_jinja *j)
{
    ak_jnode *first = NULL, **tail = &first;
    ak_jinja_descend(j);
    do {
        ak_jnode *node;
        if (ak_jparse_accept(j, "(")) {
            node = parse_target(j);
            ak_jparse_expect(j, ")");
        } else {
            node = ak_jnode_make(j, AK_JN_NAME, NULL);
            node->value = ak_jparse_name(j);
            if (ak_jparse_accept(j, ".")) {
                node = ak_jnode_make(j, AK_JN_ATTRIBUTE, node);
                node->value = ak_jparse_name(j);
            }
        }
        *tail = node;
        tail = &node->next;
    } while (ak_jparse_accept(j, ","));
    j->depth--;
    return first->next ? ak_jnode_make(j, AK_JN_LIST, first) : first;
}

static ak_jnode *parse_for(ak_jinja *j, bool in_loop)
{
    ak_jnode *node = ak_jnode_make(j, AK_JN_FOR, parse_target(j));
    ak_jparse_expect(j, "in");
    node->b = ak_jparse_tuple(j, false);
    if (ak_jparse_accept(j, "if"))
        node->c = ak_jparse_tuple(j, true);
    if (ak_jparse_accept(j, "recursive"))
        ak_jinja_lack(j, "%s", "a recursive loop");
    open_body(j);
    node->d = parse_body(j, true);
    if (ak_jparse_accept(j, "else"))
        node->e = parse_closed_body(j, in_loop, "endfor");
    else
        expect_end(j, "endfor");
    return node;
}

/* { "|" filter } "%}" body end */
static ak_jnode *parse_capture(ak_jinja *j, bool starts_with_filter, const char *end)
{
    ak_jnode *capture = ak_jnode_make(j, AK_JN_CAPTURE, NULL);
    ak_jnode *node = starts_with_filter ? ak_jparse_filter(j, capture) : capture;
    while (ak_jparse_accept(j, "|"))
        node = ak_jparse_filter(j, node);
    capture->a = parse_closed_body(j, false, end);
    return node;
}

static ak_jnode *parse_set(ak_jinja *j)
{
    ak_jnode *node = ak_jnode_make(j, AK_JN_SET, parse_target(j));
    if (ak_jparse_accept(j, "=")) {
        node->b = ak_jparse_tuple(j, true);
        close_block(j);
    } else {
        node->b = parse_capture(j, false, "endset");
    }
    return node;
}

static ak_jnode *parse_macro(ak_jinja *j)
{
    ak_jnode *node = ak_jnode_make(j, AK_JN_MACRO, NULL);
    node->value = ak_jparse_name(j);
    ak_jparse_expect(j, "(");
    node->a = ak_jparse_arguments(j);
    for (const ak_jnode *parameter = node->a; parameter; parameter = parameter->next)
        if (parameter->form != AK_JN_NAME && parameter->form != AK_JN_KEYWORD)
            ak_jinja_fail(j, "a macro's parameters must be names");
    node->b = parse_closed_body(j, false, "endmacro");
    return node;
}

/* NULL, with the word unread, for a tag that ends a body. */
static ak_jnode *parse_statement(ak_jinja *j, bool in_loop)
{
    ak_jvalue word = ak_jparse_name(j);
    if (ak_jis(word, "if"))
        return parse_if(j, in_loop);
    if (ak_jis(word, "for"))
        return parse_for(j, in_loop);
    if (ak_jis(word, "set"))
        return parse_set(j);
    if (ak_jis(word, "macro"))
        return parse_macro(j);
    if (ak_jis(word, "filter"))
        return ak_jnode_make(j, AK_JN_PRINT, parse_capture(j, true, "endfilter"));
    if (ak_jis(word, "generation"))
        return ak_jnode_make(j, AK_JN_PRINT, parse_capture(j, false, "endgeneration"));
    bool is_jump = ak_jis(word, "break") || ak_jis(word, "continue");
    if (is_jump && in_loop) {
        close_block(j);
        return ak_jnode_make(j, ak_jis(word, "break") ? AK_JN_BREAK : AK_JN_CONTINUE, NULL);
    }
    j->offset -= word.count;
    if (is_jump)
        ak_jinja_fail(j, "'%.*s' is outside a loop", AK_JSHOW(word));
    if (!ak_jis(word, "else") && !ak_jis(word, "elif") && strncmp(word.bytes, "end", 3) != 0)
        ak_jinja_lack(j, "the tag '%.*s'", AK_JSHOW(word));
    return NULL;
}

static ak_jnode *parse_body(ak_jinja *j, bool in_loop)
{
    const char *source = j->source->text;
    ak_jnode *first = NULL, **tail = &first;
    ak_jinja_descend(j);
    for (;;) {
        size_t tag = j->offset;
        while (source[tag] &&
               !(source[tag] == '{' && source[tag + 1] && strchr("{%#", source[tag + 1])))
            tag++;
        if ((*tail = make_text(j, tag)))
            tail = &(*tail)->next;
        j->offset = tag;
        if (!source[tag])
            break;
        char kind = source[tag + 1];
        j->offset += 2 + (source[tag + 2] == '-' || source[tag + 2] == '+');
        if (kind == '#')
            skip_comment(j);
        else if ((*tail = kind == '{' ? parse_print(j) : parse_statement(j, in_loop)))
            tail = &(*tail)->next;
        else
            break;
    }
    j->depth--;
    return first;
}

const ak_jnode *ak_jinja_parse(ak_jinja *j)
{
    j->offset = 0;
    const ak_jnode *body = parse_body(j, false);
    if (j->offset < j->source->size_bytes)
        ak_jinja_fail(j, "this tag belongs to no block");
    return body;
}
