/* Filters of single values. */
#include "llm/chat/jinja/tree.h"

#include <math.h>

static ak_jvalue option(const ak_jcall *call, size_t index, const char *name)
{
    return ak_jargument(call->j, call->args, index, name, AK_JNONE);
}

static ak_jvalue as_method(const ak_jcall *call)
{
    ak_jvalue name = ak_jis(call->name, "trim") ? ak_jstring("strip") : call->name;
    return ak_jcall_method(call->j, name, ak_jtext_of(call->j, call->subject), call->args);
}

static ak_jvalue to_string(const ak_jcall *call)
{
    ak_jvalue text = ak_jtext_of(call->j, call->subject);
    text.is_markup |= ak_jis(call->name, "safe");
    return text;
}

static ak_jvalue escape(const ak_jcall *call)
{
    return ak_jescape(call->j, to_string(call));
}

static ak_jvalue title(const ak_jcall *call)
{
    return ak_jrecase(call->j, to_string(call), AK_J_TITLE_WORDS);
}

static ak_jvalue length(const ak_jcall *call)
{
    ak_jvalue subject = call->subject;
    if (subject.kind == AK_J_DICT || subject.kind == AK_J_LOOP)
        return ak_jint((int64_t)subject.count);
    if (subject.kind != AK_J_STRING && subject.kind != AK_J_LIST && subject.kind != AK_J_UNDEFINED)
        ak_jrefuse(call->j, "take the length of", subject);
    if (subject.kind != AK_J_STRING)
        return ak_jint((int64_t)ak_jlist_of(call->j, subject).count);
    int64_t characters = 0;
    ak_jinja_spend(call->j, subject.count / 16);
    for (size_t i = 0; i < subject.count; i++)
        characters += (subject.bytes[i] & 0xc0) != 0x80;
    return ak_jint(characters);
}

static ak_jvalue or_default(const ak_jcall *call)
{
    bool is_missing = call->subject.kind == AK_J_UNDEFINED ||
                      (ak_jtruth(option(call, 1, "boolean")) && !ak_jtruth(call->subject));
    return is_missing ? ak_jargument(call->j, call->args, 0, "default_value", ak_jstring(""))
                      : call->subject;
}

/* A number of spaces, or the string itself. */
static ak_jvalue indentation(ak_jinja *j, ak_jvalue width)
{
    return width.kind == AK_J_STRING ? width
                                     : ak_jbinary(j, ak_jstring("*"), ak_jstring(" "), width);
}

static ak_jvalue to_json(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue indent = option(call, 1, "indent"), marks = option(call, 2, "separators");
    bool is_flat = indent.kind == AK_J_NONE;
    ak_jjson_style style = {
        is_flat ? indent : indentation(j, indent),
        ak_jstring(is_flat ? ", " : ","),
        ak_jstring(": "),
        ak_jtruth(option(call, 0, "ensure_ascii")),
        ak_jtruth(option(call, 3, "sort_keys")),
    };
    if (marks.kind != AK_J_NONE) {
        style.comma = ak_jexpect(j, ak_jmember(j, marks, ak_jint(0), false), AK_J_STRING);
        style.colon = ak_jexpect(j, ak_jmember(j, marks, ak_jint(1), false), AK_J_STRING);
    }
    return ak_jjson_of(j, call->subject, &style);
}

static ak_jvalue indent(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue prefix = indentation(j, ak_jargument(j, call->args, 0, "width", ak_jint(4)));
    ak_jvalue text = ak_jexpect(j, call->subject, AK_J_STRING);
    text = ak_jbinary(j, ak_jstring("~"), text, ak_jstring("\n"));
    ak_jvalue lines = ak_jcall_method(j, ak_jstring("splitlines"), text, &(ak_jargs){0});
    bool has_first = ak_jtruth(option(call, 1, "first"));
    bool has_blank = ak_jtruth(option(call, 2, "blank"));
    ak_jwriter out = {0};
    for (size_t i = 0; i < lines.count; i++) {
        ak_jputs(j, &out, i > 0 ? "\n" : "");
        if (i == 0 ? has_first : has_blank || lines.items[i].count > 0)
            ak_jwrite(j, &out, prefix);
        ak_jwrite(j, &out, lines.items[i]);
    }
    return ak_jwritten(&out);
}

/* None where the text is no decimal number. */
static ak_jvalue read_number(ak_jinja *j, ak_jvalue text)
{
    text = ak_jstrip(j, text, AK_JNONE, true, true);
    bool is_negative = text.count > 0 && text.bytes[0] == '-';
    size_t begin = is_negative || (text.count > 0 && text.bytes[0] == '+');
    while (begin + 1 < text.count && text.bytes[begin] == '0' && text.bytes[begin + 1] >= '0' &&
           text.bytes[begin + 1] <= '9')
        begin++;
    ak_jinja_spend(j, 20 + text.count);
    if (begin == text.count || text.bytes[begin] < '0' || text.bytes[begin] > '9')
        return AK_JNONE;
    ak_jvalue number = ak_jread_number(j, text.bytes + begin, text.count - begin);
    if (number.kind == AK_J_NONE || !is_negative)
        return number;
    return ak_jbinary(j, ak_jstring("*"), ak_jint(-1), number);
}

static ak_jvalue to_number(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    bool is_float = ak_jis(call->name, "float");
    ak_jvalue number = call->subject, zero = {is_float ? AK_J_FLOAT : AK_J_INT};
    if (number.kind == AK_J_UNDEFINED)
        ak_jrefuse(j, "convert", number);
    number = number.kind == AK_J_STRING ? read_number(j, number) : number;
    if (!ak_jis_number(number))
        return ak_jargument(j, call->args, 0, "default", zero);
    if (is_float)
        return (ak_jvalue){AK_J_FLOAT, .real = ak_jreal(number)};
    if (number.kind == AK_J_FLOAT && !(fabs(number.real) < 0x1p63))
        ak_jinja_lack(j, "%s", "an integer beyond 64 bits");
    return ak_jint(number.kind == AK_J_FLOAT ? (int64_t)number.real : number.integer);
}

static ak_jvalue absolute(const ak_jcall *call)
{
    int sign = ak_jorder(call->j, call->subject, ak_jint(0)) < 0 ? -1 : 1;
    return ak_jbinary(call->j, ak_jstring("*"), ak_jint(sign), call->subject);
}

static const ak_jbuiltin filters[] = {
    {"trim", "chars ", as_method},
    {"length", "", length},
    {"count", "", length},
    {"tojson", "ensure_ascii indent separators sort_keys ", to_json},
    {"string", "", to_string},
    {"safe", "", to_string},
    {"escape", "", escape},
    {"e", "", escape},
    {"default", "default_value boolean ", or_default},
    {"d", "default_value boolean ", or_default},
    {"lower", "", as_method},
    {"upper", "", as_method},
    {"capitalize", "", as_method},
    {"title", "", title},
    {"replace", "old new count ", as_method},
    {"indent", "width first blank ", indent},
    {"int", "default ", to_number},
    {"float", "default ", to_number},
    {"abs", "", absolute},
    {0},
};

ak_jvalue ak_jfilter(ak_jinja *j, ak_jvalue name, ak_jvalue subject, const ak_jargs *args)
{
    const ak_jbuiltin *filter = ak_jbuiltin_find(filters, name);
    filter = filter ? filter : ak_jbuiltin_find(ak_jlist_filters, name);
    if (!filter)
        ak_jinja_lack(j, "the filter '%.*s'", AK_JSHOW(name));
    return ak_jbuiltin_run(filter, &(ak_jcall){j, name, subject, args});
}
