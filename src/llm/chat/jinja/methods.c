/* The methods of strings, dicts and loops. */
#include "llm/chat/jinja/tree.h"

static ak_jvalue text_argument(const ak_jcall *call, size_t index, const char *name)
{
    return ak_jexpect(call->j, ak_jargument(call->j, call->args, index, name, AK_JUNDEFINED),
                      AK_J_STRING);
}

static int64_t limit_argument(const ak_jcall *call, size_t index, const char *name)
{
    ak_jvalue limit = ak_jargument(call->j, call->args, index, name, AK_JNONE);
    return limit.kind == AK_J_NONE ? -1 : ak_jexpect(call->j, limit, AK_J_INT).integer;
}

static ak_jvalue strip(const ak_jcall *call)
{
    return ak_jstrip(call->j, call->subject,
                     ak_jargument(call->j, call->args, 0, "chars", AK_JNONE),
                     !ak_jis(call->name, "rstrip"), !ak_jis(call->name, "lstrip"));
}

static ak_jvalue split(const ak_jcall *call)
{
    return ak_jsplit(call->j, call->subject, ak_jargument(call->j, call->args, 0, "sep", AK_JNONE),
                     limit_argument(call, 1, "maxsplit"));
}

static ak_jvalue reversed(ak_jinja *j, ak_jvalue sequence)
{
    return ak_jslice(j, sequence, (ak_jvalue[]){AK_JNONE, AK_JNONE, ak_jint(-1)});
}

static ak_jvalue split_from_right(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue separator = ak_jargument(j, call->args, 0, "sep", AK_JNONE);
    separator = separator.kind == AK_J_STRING ? reversed(j, separator) : separator;
    ak_jvalue parts =
        ak_jsplit(j, reversed(j, call->subject), separator, limit_argument(call, 1, "maxsplit"));
    for (size_t i = 0; i < parts.count; i++)
        parts.items[i] = reversed(j, parts.items[i]);
    return reversed(j, parts);
}

static ak_jvalue split_lines(const ak_jcall *call)
{
    ak_jvalue text = call->subject, lines = {AK_J_LIST};
    size_t begin = 0;
    ak_jinja_spend(call->j, text.count);
    for (size_t at = 0, end = 0; at < text.count; end = at) {
        int32_t mark = ak_jnext(text, &at);
        if ((mark >= 10 && mark <= 13) || (mark >= 28 && mark <= 30) || mark == 0x85 ||
            mark == 0x2028 || mark == 0x2029) {
            ak_jpush(call->j, &lines, ak_jpart(text, begin, end));
            at += mark == '\r' && at < text.count && text.bytes[at] == '\n';
            begin = at;
        }
    }
    if (begin < text.count)
        ak_jpush(call->j, &lines, ak_jpart(text, begin, text.count));
    return lines;
}

static bool has_end(ak_jinja *j, ak_jvalue text, ak_jvalue part, bool is_start)
{
    size_t length = ak_jexpect(j, part, AK_J_STRING).count;
    size_t begin = is_start ? 0 : text.count - length;
    return length <= text.count && ak_jequal(j, ak_jpart(text, begin, begin + length), part);
}

static ak_jvalue starts_or_ends(const ak_jcall *call)
{
    ak_jvalue given = ak_jargument(call->j, call->args, 0, "text", AK_JUNDEFINED);
    const ak_jvalue *parts = given.is_tuple ? given.items : &given;
    ak_jinja_spend(call->j, given.is_tuple ? given.count : 1);
    for (size_t i = 0; i < (given.is_tuple ? given.count : 1); i++)
        if (has_end(call->j, call->subject, parts[i], ak_jis(call->name, "startswith")))
            return ak_jbool(true);
    return ak_jbool(false);
}

static ak_jvalue remove_end(const ak_jcall *call)
{
    ak_jvalue text = call->subject, part = text_argument(call, 0, "text");
    bool is_start = ak_jis(call->name, "removeprefix");
    if (!has_end(call->j, text, part, is_start))
        return text;
    return is_start ? ak_jpart(text, part.count, text.count)
                    : ak_jpart(text, 0, text.count - part.count);
}

static ak_jvalue replace(const ak_jcall *call)
{
    ak_jvalue parts = ak_jsplit(call->j, call->subject, text_argument(call, 0, "old"),
                                limit_argument(call, 2, "count"));
    return ak_jjoin(call->j, text_argument(call, 1, "new"), parts);
}

static ak_jvalue count(const ak_jcall *call)
{
    ak_jvalue parts = ak_jsplit(call->j, call->subject, text_argument(call, 0, "sub"), -1);
    return ak_jint((int64_t)parts.count - 1);
}

static ak_jvalue find(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue part = text_argument(call, 0, "sub");
    size_t at = ak_jsearch(j, call->subject, part, 0);
    for (size_t next = at; next != SIZE_MAX && ak_jis(call->name, "rfind");) {
        ak_jinja_spend(j, 1);
        at = next;
        next = ak_jsearch(j, call->subject, part, at + 1);
    }
    if (at == SIZE_MAX)
        return ak_jint(-1);
    return ak_jfilter(j, ak_jstring("length"), ak_jpart(call->subject, 0, at), &(ak_jargs){0});
}

static ak_jvalue join(const ak_jcall *call)
{
    ak_jvalue items = ak_jargument(call->j, call->args, 0, "items", AK_JNONE);
    items = ak_jlist_of(call->j, items);
    for (size_t i = 0; i < items.count; i++)
        ak_jexpect(call->j, items.items[i], AK_J_STRING);
    return ak_jjoin(call->j, call->subject, items);
}

static ak_jvalue recase(const ak_jcall *call)
{
    ak_jcase style = ak_jis(call->name, "lower")   ? AK_J_LOWER
                     : ak_jis(call->name, "upper") ? AK_J_UPPER
                     : ak_jis(call->name, "title") ? AK_J_TITLE
                                                   : AK_J_CAPITALIZE;
    return ak_jrecase(call->j, call->subject, style);
}

/* Fields are "{}", "{0}" or "{name}". */
static ak_jvalue format(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue text = call->subject;
    ak_jwriter out = {0};
    ak_jinja_spend(j, text.count);
    for (size_t at = 0, automatic = 0; at < text.count; at++) {
        char mark = text.bytes[at];
        bool is_doubled = at + 1 < text.count && text.bytes[at + 1] == mark;
        if (mark != '{' || is_doubled) {
            ak_jwrite(j, &out, ak_jpart(text, at, at + 1));
            at += is_doubled && (mark == '{' || mark == '}');
            continue;
        }
        size_t end = AK_MIN(ak_jsearch(j, text, ak_jstring("}"), at), text.count);
        ak_jvalue field = ak_jpart(text, at + 1, end);
        size_t index = field.count == 0 ? automatic++ : SIZE_MAX;
        if (field.count == 1 && field.bytes[0] >= '0' && field.bytes[0] <= '9')
            index = (size_t)(field.bytes[0] - '0');
        const ak_jvalue *value = index < call->args->list.count
                                     ? &call->args->list.items[index]
                                     : ak_jfind(j, call->args->named, field);
        if (!value || end == text.count)
            ak_jinja_lack(j, "the format field '{%.*s}'", AK_JSHOW(field));
        ak_jwrite(j, &out, ak_jtext_of(j, *value));
        at = end;
    }
    return ak_jwritten(&out);
}

static ak_jvalue get(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    const ak_jvalue *found =
        ak_jfind(j, call->subject, ak_jargument(j, call->args, 0, "key", AK_JUNDEFINED));
    return found ? *found : ak_jargument(j, call->args, 1, "default", AK_JNONE);
}

static ak_jvalue view(const ak_jcall *call)
{
    if (ak_jis(call->name, "keys"))
        return ak_jlist_of(call->j, call->subject);
    ak_jvalue list = ak_jpairs(call->j, call->subject);
    for (size_t i = 0; ak_jis(call->name, "values") && i < list.count; i++)
        list.items[i] = list.items[i].items[1];
    return list;
}

static ak_jvalue cycle(const ak_jcall *call)
{
    ak_jvalue choices = call->args->list;
    if (choices.count == 0)
        ak_jinja_fail(call->j, "cycle needs something to choose from");
    return choices.items[call->subject.position % choices.count];
}

static const ak_jbuiltin string_methods[] = {
    {"strip", "chars ", strip},
    {"lstrip", "chars ", strip},
    {"rstrip", "chars ", strip},
    {"split", "sep maxsplit ", split},
    {"rsplit", "sep maxsplit ", split_from_right},
    {"splitlines", "", split_lines},
    {"startswith", "text ", starts_or_ends},
    {"endswith", "text ", starts_or_ends},
    {"removeprefix", "text ", remove_end},
    {"removesuffix", "text ", remove_end},
    {"replace", "old new count ", replace},
    {"count", "sub ", count},
    {"find", "sub ", find},
    {"rfind", "sub ", find},
    {"join", "items ", join},
    {"lower", "", recase},
    {"upper", "", recase},
    {"title", "", recase},
    {"capitalize", "", recase},
    {"format", NULL, format},
    {0},
};

static const ak_jbuiltin dict_methods[] = {
    {"get", "key default ", get},
    {"items", "", view},
    {"keys", "", view},
    {"values", "", view},
    {0},
};

static const ak_jbuiltin loop_methods[] = {{"cycle", NULL, cycle}, {0}};

static const ak_jbuiltin *find_method(ak_jvalue subject, ak_jvalue name)
{
    const ak_jbuiltin *table = subject.kind == AK_J_STRING ? string_methods
                               : subject.kind == AK_J_DICT ? dict_methods
                               : subject.kind == AK_J_LOOP ? loop_methods
                                                           : NULL;
    return table ? ak_jbuiltin_find(table, name) : NULL;
}

bool ak_jhas_method(ak_jvalue subject, ak_jvalue name)
{
    return find_method(subject, name) != NULL;
}

ak_jvalue ak_jcall_method(ak_jinja *j, ak_jvalue name, ak_jvalue subject, const ak_jargs *args)
{
    if (subject.kind <= AK_J_NONE)
        ak_jrefuse(j, "call a method of", subject);
    const ak_jbuiltin *method = find_method(subject, name);
    if (!method)
        ak_jinja_lack(j, "the method '%.*s'", AK_JSHOW(name));
    return ak_jbuiltin_run(method, &(ak_jcall){j, name, subject, args});
}
