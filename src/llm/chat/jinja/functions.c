/* Global functions, and the tests that follow `is`. */
#include "llm/chat/jinja/tree.h"

#include <time.h>

#define MAX_RANGE 100000 /* as in Jinja's sandbox */

static ak_jvalue make_range(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue given = call->args->list, list = {AK_J_LIST};
    if (given.count == 0)
        ak_jinja_fail(j, "range needs an end");
    int64_t bounds[] = {0, 0, 1};
    for (size_t i = 0; i < given.count; i++)
        bounds[given.count == 1 ? 1 : i] = ak_jexpect(j, given.items[i], AK_J_INT).integer;
    if (bounds[2] == 0)
        ak_jinja_fail(j, "a range's step cannot be 0");
    for (int64_t at = bounds[0]; bounds[2] > 0 ? at < bounds[1] : at > bounds[1];) {
        if (list.count == MAX_RANGE)
            ak_jinja_fail(j, "a range may hold %d numbers at most", MAX_RANGE);
        ak_jpush(j, &list, ak_jint(at));
        if (__builtin_add_overflow(at, bounds[2], &at))
            break;
    }
    return list;
}

static ak_jvalue make_dict(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue *dict = ak_jinja_alloc(j, 1, sizeof *dict), given = call->args->list;
    dict->kind = AK_J_DICT;
    for (size_t part = 0; part <= given.count; part++) {
        ak_jvalue from =
            part < given.count ? ak_jexpect(j, given.items[part], AK_J_DICT) : call->args->named;
        for (size_t i = 0; i < from.count; i++)
            ak_jput(j, dict, from.items[2 * i], from.items[2 * i + 1]);
    }
    return ak_jis(call->name, "dict") ? *dict : (ak_jvalue){AK_J_NAMESPACE, .items = dict};
}

static ak_jvalue raise_exception(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue text = ak_jtext_of(j, ak_jargument(j, call->args, 0, "message", AK_JUNDEFINED));
    ak_jinja_stop(j, ANEKIT_ERROR_INVALID, "bad-messages",
                  "the chat template refuses these messages: %.*s", AK_JSHOW(text));
}

static ak_jvalue strftime_now(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue format = ak_jargument(j, call->args, 0, "format", AK_JUNDEFINED);
    ak_jexpect(j, format, AK_J_STRING);
    ak_jinja_spend(j, 100);
    char text[512];
    struct tm now;
    size_t length = 0;
    if (localtime_r(&(time_t){time(NULL)}, &now))
        length = strftime(text, sizeof text, ak_jcopy_text(j, format.bytes, format.count, 0).bytes,
                          &now);
    if ((length == 0 && format.count > 0) || (length > 0 && !ak_is_utf8(text, length)))
        ak_jinja_lack(j, "the date format '%.*s'", AK_JSHOW(format));
    return ak_jcopy_text(j, length ? text : "", length, 0);
}

static const ak_jbuiltin globals[] = {
    {"range", "start stop step ", make_range},
    {"dict", NULL, make_dict},
    {"namespace", NULL, make_dict},
    {"raise_exception", "message ", raise_exception},
    {"strftime_now", "format ", strftime_now},
    {0},
};

bool ak_jis_global(ak_jvalue name)
{
    return ak_jbuiltin_find(globals, name) != NULL;
}

ak_jvalue ak_jcall_global(ak_jinja *j, ak_jvalue name, const ak_jargs *args)
{
    const ak_jbuiltin *function = ak_jbuiltin_find(globals, name);
    if (!function)
        ak_jinja_lack(j, "the method '%.*s' apart from its object", AK_JSHOW(name));
    return ak_jbuiltin_run(function, &(ak_jcall){j, name, AK_JNONE, args});
}

#define KIND(name) (1U << AK_J_##name)
#define COLLECTIONS (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(DICT))

static const struct {
    const char *name;
    unsigned kinds;
} kind_tests[] = {
    {"defined", ~KIND(UNDEFINED)},
    {"undefined", KIND(UNDEFINED)},
    {"none", KIND(NONE)},
    {"string", KIND(STRING)},
    {"mapping", KIND(DICT)},
    {"iterable", COLLECTIONS | KIND(LOOP)},
    {"sequence", COLLECTIONS},
    {"boolean", KIND(BOOL)},
    {"integer", KIND(INT)},
    {"float", KIND(FLOAT)},
    {"number", KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"callable", KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
};

/* A test's name, and the operator that it stands for. */
static const char *const comparisons[][2] = {
    {"==", "=="}, {"eq", "=="},         {"equalto", "=="}, {"!=", "!="}, {"ne", "!="}, {"<", "<"},
    {"lt", "<"},  {"lessthan", "<"},    {"<=", "<="},      {"le", "<="}, {">", ">"},   {"gt", ">"},
    {">=", ">="}, {"greaterthan", ">"}, {"ge", ">="},      {"in", "in"},
};

bool ak_jtest(ak_jinja *j, ak_jvalue name, ak_jvalue subject, const ak_jargs *args)
{
    ak_jinja_spend(j, 4);
    for (size_t i = 0; i < AK_COUNT(kind_tests); i++) {
        if (ak_jis(name, kind_tests[i].name)) {
            ak_jcheck_arguments(j, name, args, "");
            return kind_tests[i].kinds >> subject.kind & 1;
        }
    }
    if (ak_jis(name, "true") || ak_jis(name, "false"))
        return subject.kind == AK_J_BOOL && subject.integer == ak_jis(name, "true");
    if (ak_jis(name, "odd") || ak_jis(name, "even"))
        return ak_jreal(ak_jbinary(j, ak_jstring("%"), subject, ak_jint(2))) == ak_jis(name, "odd");
    if (args->list.count != 1)
        ak_jinja_lack(j, "the test '%.*s'", AK_JSHOW(name));
    ak_jvalue other = args->list.items[0];
    if (ak_jis(name, "divisibleby"))
        return ak_jreal(ak_jbinary(j, ak_jstring("%"), subject, other)) == 0;
    if (ak_jis(name, "sameas") && (other.kind == AK_J_NONE || other.kind == AK_J_BOOL))
        return subject.kind == other.kind && ak_jequal(j, subject, other);
    for (size_t i = 0; i < AK_COUNT(comparisons); i++)
        if (ak_jis(name, comparisons[i][0]))
            return ak_jcompare(j, ak_jstring(comparisons[i][1]), subject, other);
    ak_jinja_lack(j, "the test '%.*s'", AK_JSHOW(name));
}
