/* Filters of lists and dicts. */
#include "llm/chat/jinja/tree.h"

static bool is_set(const ak_jcall *call, size_t index, const char *name)
{
    return ak_jtruth(ak_jargument(call->j, call->args, index, name, AK_JNONE));
}

static ak_jvalue to_list(const ak_jcall *call)
{
    return ak_jlist_of(call->j, call->subject);
}

/* Follows a path such as "function.name" or "0"; none stands for the item itself. */
static ak_jvalue follow(ak_jinja *j, ak_jvalue item, ak_jvalue path)
{
    if (path.kind != AK_J_STRING)
        return path.kind == AK_J_NONE ? item : ak_jmember(j, item, path, false);
    ak_jvalue parts = ak_jsplit(j, path, ak_jstring("."), -1);
    for (size_t i = 0; i < parts.count; i++) {
        ak_jvalue key = parts.items[i];
        if (key.count > 0 && key.bytes[0] >= '0' && key.bytes[0] <= '9')
            key = ak_jfilter(j, ak_jstring("int"), key,
                             &(ak_jargs){{AK_J_LIST, .count = 1, .items = &parts.items[i]}});
        item = ak_jmember(j, item, key, false);
    }
    return item;
}

/* What each item is judged by. */
static ak_jvalue keys_of(ak_jinja *j, ak_jvalue list, ak_jvalue path, bool keeps_case)
{
    ak_jvalue keys = {AK_J_LIST};
    for (size_t i = 0; i < list.count; i++) {
        ak_jvalue key = follow(j, list.items[i], path);
        ak_jpush(j, &keys,
                 key.kind == AK_J_STRING && !keeps_case ? ak_jrecase(j, key, AK_J_LOWER) : key);
    }
    return keys;
}

static ak_jvalue attribute(const ak_jcall *call, size_t index)
{
    return ak_jargument(call->j, call->args, index, "attribute", AK_JNONE);
}

static ak_jvalue items(const ak_jcall *call)
{
    ak_jvalue list = {AK_J_LIST};
    if (call->subject.kind != AK_J_UNDEFINED)
        list = ak_jpairs(call->j, ak_jexpect(call->j, call->subject, AK_J_DICT));
    list.is_generator = true;
    return list;
}

static ak_jvalue first_or_last(const ak_jcall *call)
{
    return ak_jmember(call->j, to_list(call), ak_jint(ak_jis(call->name, "first") ? 0 : -1), false);
}

static ak_jvalue reverse(const ak_jcall *call)
{
    ak_jvalue subject = call->subject.kind == AK_J_STRING ? call->subject : to_list(call);
    return ak_jslice(call->j, subject, (ak_jvalue[]){AK_JNONE, AK_JNONE, ak_jint(-1)});
}

static ak_jvalue join(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue separator = ak_jtext_of(j, ak_jargument(j, call->args, 0, "d", AK_JUNDEFINED));
    return ak_jjoin(j, separator, keys_of(j, to_list(call), attribute(call, 1), true));
}

static ak_jvalue sum(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue terms = keys_of(j, to_list(call), attribute(call, 0), true);
    ak_jvalue total = ak_jargument(j, call->args, 1, "start", ak_jint(0));
    for (size_t i = 0; i < terms.count; i++)
        total = ak_jbinary(j, ak_jstring("+"), total, terms.items[i]);
    return total;
}

static ak_jvalue sort_by(const ak_jcall *call, ak_jvalue list, ak_jvalue path, size_t case_index,
                         bool is_reversed)
{
    ak_jvalue keys = keys_of(call->j, list, path, is_set(call, case_index, "case_sensitive"));
    return ak_jsorted(call->j, list, keys, is_reversed);
}

static ak_jvalue sort(const ak_jcall *call)
{
    ak_jvalue path = attribute(call, 2);
    if (path.kind == AK_J_STRING && memchr(path.bytes, ',', path.count))
        ak_jinja_lack(call->j, "%s", "a sort by several attributes");
    return sort_by(call, to_list(call), path, 1, is_set(call, 0, "reverse"));
}

static ak_jvalue sort_dict(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    bool by_value = ak_jis(ak_jargument(j, call->args, 1, "by", AK_JNONE), "value");
    return sort_by(call, ak_jpairs(j, ak_jexpect(j, call->subject, AK_J_DICT)), ak_jint(by_value),
                   0, is_set(call, 2, "reverse"));
}

static ak_jvalue extreme(const ak_jcall *call)
{
    ak_jvalue list = sort_by(call, to_list(call), attribute(call, 1), 0, ak_jis(call->name, "max"));
    return list.count > 0 ? list.items[0] : AK_JUNDEFINED;
}

static ak_jvalue unique(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue all = to_list(call), seen = {AK_J_DICT}, list = {AK_J_LIST, .is_generator = true};
    ak_jvalue keys = keys_of(j, all, attribute(call, 1), is_set(call, 0, "case_sensitive"));
    for (size_t i = 0; i < keys.count; i++) {
        ak_jput(j, &seen, keys.items[i], AK_JNONE);
        if (seen.count > list.count)
            ak_jpush(j, &list, all.items[i]);
    }
    return list;
}

/* The arguments after the first `count`, which must be there. */
static ak_jargs later_arguments(const ak_jcall *call, size_t count)
{
    ak_jargs rest = *call->args;
    rest.list.items += count;
    rest.list.count -= count;
    return rest;
}

/* Jinja's `map` and `select` take anything false for an empty list. */
static ak_jvalue lenient_list(const ak_jcall *call)
{
    return ak_jtruth(call->subject) ? to_list(call) : (ak_jvalue){AK_J_LIST};
}

static ak_jvalue map(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue all = lenient_list(call), list = {AK_J_LIST, .is_generator = true};
    ak_jvalue fallback = ak_jargument(j, call->args, SIZE_MAX, "default", AK_JNONE);
    for (size_t i = 0; i < all.count; i++) {
        ak_jvalue item;
        if (call->args->list.count > 0) {
            ak_jargs rest = later_arguments(call, 1);
            ak_jvalue name = ak_jexpect(j, call->args->list.items[0], AK_J_STRING);
            item = ak_jfilter(j, name, all.items[i], &rest);
        } else {
            item = follow(j, all.items[i], attribute(call, 0));
            item = item.kind == AK_J_UNDEFINED && fallback.kind != AK_J_NONE ? fallback : item;
        }
        ak_jpush(j, &list, item);
    }
    return list;
}

/* select, reject, selectattr and rejectattr. */
static ak_jvalue choose(const ak_jcall *call)
{
    ak_jinja *j = call->j;
    ak_jvalue all = lenient_list(call), given = call->args->list;
    ak_jvalue list = {AK_J_LIST, .is_generator = true};
    size_t test = ak_jis(call->name, "selectattr") || ak_jis(call->name, "rejectattr");
    ak_jvalue keys = keys_of(j, all, test ? attribute(call, 0) : AK_JNONE, true);
    for (size_t i = 0; i < keys.count; i++) {
        bool passes = ak_jtruth(keys.items[i]);
        if (given.count > test) {
            ak_jargs rest = later_arguments(call, test + 1);
            passes =
                ak_jtest(j, ak_jexpect(j, given.items[test], AK_J_STRING), keys.items[i], &rest);
        }
        if (passes == (call->name.bytes[0] == 's'))
            ak_jpush(j, &list, all.items[i]);
    }
    return list;
}

const ak_jbuiltin ak_jlist_filters[] = {
    {"list", "", to_list},
    {"items", "", items},
    {"first", "", first_or_last},
    {"last", "", first_or_last},
    {"reverse", "", reverse},
    {"join", "d attribute ", join},
    {"sum", "attribute start ", sum},
    {"sort", "reverse case_sensitive attribute ", sort},
    {"dictsort", "case_sensitive by reverse ", sort_dict},
    {"min", "case_sensitive attribute ", extreme},
    {"max", "case_sensitive attribute ", extreme},
    {"unique", "case_sensitive attribute ", unique},
    {"map", NULL, map},
    {"select", NULL, choose},
    {"reject", NULL, choose},
    {"selectattr", NULL, choose},
    {"rejectattr", NULL, choose},
    {0},
};
