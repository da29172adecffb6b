#include "llm/chat/jinja/jinja.h"

static const char *const kind_names[] = {
    "an undefined value",
    "none",
    "a boolean",
    "an integer",
    "a float",
    "a string",
    "a list",
    "a dict",
    "a namespace",
    "a loop",
    "a macro",
    "a function",
};

void ak_jrefuse(ak_jinja *j, const char *action, ak_jvalue value)
{
    if (value.kind == AK_J_UNDEFINED && value.bytes)
        ak_jinja_fail(j, "'%.*s' is undefined", AK_JSHOW(value));
    ak_jinja_fail(j, "cannot %s %s", action, kind_names[value.kind]);
}

ak_jvalue ak_jexpect(ak_jinja *j, ak_jvalue value, ak_jkind kind)
{
    if (value.kind == kind || (value.kind == AK_J_BOOL && kind == AK_J_INT))
        return value;
    if (value.kind == AK_J_UNDEFINED)
        ak_jrefuse(j, "use", value);
    ak_jinja_fail(j, "found %s where %s is needed", kind_names[value.kind], kind_names[kind]);
}

/* Makes room for one more entry of `width` values. Capacities are powers of two. */
static ak_jvalue *extend(ak_jinja *j, ak_jvalue *container, size_t width)
{
    size_t count = container->count++;
    if ((count & (count - 1)) == 0) {
        ak_jvalue *items = ak_jinja_alloc(j, AK_MAX(2 * count, 1), width * sizeof *items);
        if (count > 0)
            memcpy(items, container->items, count * width * sizeof *items);
        container->items = items;
    }
    return container->items + count * width;
}

void ak_jpush(ak_jinja *j, ak_jvalue *list, ak_jvalue item)
{
    *extend(j, list, 1) = item;
}

ak_jvalue *ak_jfind(ak_jinja *j, ak_jvalue dict, ak_jvalue key)
{
    ak_jinja_spend(j, dict.count / 8);
    for (size_t i = 0; i < dict.count; i++)
        if (dict.items[2 * i].count == key.count && ak_jequal(j, dict.items[2 * i], key))
            return &dict.items[2 * i + 1];
    return NULL;
}

static void add_pair(ak_jinja *j, ak_jvalue *dict, ak_jvalue key, ak_jvalue value)
{
    ak_jvalue *pair = extend(j, dict, 2);
    pair[0] = key;
    pair[1] = value;
}

void ak_jput(ak_jinja *j, ak_jvalue *dict, ak_jvalue key, ak_jvalue value)
{
    ak_jvalue *old = ak_jfind(j, *dict, key);
    if (old)
        *old = value;
    else
        add_pair(j, dict, key, value);
}

ak_jvalue ak_jcopy_text(ak_jinja *j, const char *text, size_t length, uint32_t origin)
{
    uint32_t *origins = origin ? ak_jinja_alloc(j, length, sizeof *origins) : NULL;
    for (size_t i = 0; origins && i < length; i++)
        origins[i] = origin;
    const char *bytes = memcpy(ak_jinja_alloc(j, length + 1, 1), text, length);
    return (ak_jvalue){AK_J_STRING, .count = length, .bytes = bytes, .origins = origins};
}

ak_jvalue ak_jfrom_json(ak_jinja *j, const json_t *json, uint32_t origin)
{
    if (json_is_string(json))
        return ak_jcopy_text(j, json_string_value(json), json_string_length(json), origin);
    if (json_is_integer(json))
        return ak_jint(json_integer_value(json));
    if (json_is_real(json))
        return (ak_jvalue){AK_J_FLOAT, .real = json_real_value(json)};
    if (json_is_boolean(json))
        return ak_jbool(json_is_true(json));
    if (!json_is_array(json) && !json_is_object(json))
        return AK_JNONE;
    ak_jinja_descend(j);
    ak_jvalue value = {json_is_array(json) ? AK_J_LIST : AK_J_DICT};
    for (size_t i = 0; i < json_array_size(json); i++)
        ak_jpush(j, &value, ak_jfrom_json(j, json_array_get(json, i), origin));
    const char *key;
    json_t *item;
    json_object_foreach ((json_t *)json, key, item) {
        ak_jvalue name = ak_jcopy_text(j, key, strlen(key), origin);
        add_pair(j, &value, name, ak_jfrom_json(j, item, origin));
    }
    j->depth--;
    return value;
}

bool ak_jtruth(ak_jvalue value)
{
    if (ak_jis_number(value))
        return ak_jreal(value) != 0;
    if (value.kind >= AK_J_STRING && value.kind <= AK_J_DICT)
        return value.count > 0 || value.is_generator;
    return value.kind > AK_J_NONE;
}

static bool have_equal_items(ak_jinja *j, ak_jvalue a, ak_jvalue b)
{
    ak_jinja_descend(j);
    bool is_equal = a.is_tuple == b.is_tuple;
    for (size_t i = 0; is_equal && i < a.count; i++) {
        bool is_list = a.kind == AK_J_LIST;
        const ak_jvalue *other = is_list ? &b.items[i] : ak_jfind(j, b, a.items[2 * i]);
        is_equal = other && ak_jequal(j, a.items[is_list ? i : 2 * i + 1], *other);
    }
    j->depth--;
    return is_equal;
}

bool ak_jequal(ak_jinja *j, ak_jvalue a, ak_jvalue b)
{
    ak_jinja_spend(j, 1);
    if (ak_jis_number(a) && ak_jis_number(b))
        return a.kind == AK_J_FLOAT || b.kind == AK_J_FLOAT ? ak_jreal(a) == ak_jreal(b)
                                                            : a.integer == b.integer;
    if (a.kind != b.kind || a.kind <= AK_J_NONE)
        return a.kind == b.kind;
    if (a.count != b.count)
        return false;
    if (a.kind == AK_J_STRING)
        return ak_jorder(j, a, b) == 0;
    return a.kind == AK_J_LIST || a.kind == AK_J_DICT ? have_equal_items(j, a, b)
                                                      : a.items == b.items;
}

int ak_jorder(ak_jinja *j, ak_jvalue a, ak_jvalue b)
{
    if (a.kind == AK_J_INT && b.kind == AK_J_INT)
        return (a.integer > b.integer) - (a.integer < b.integer);
    if (ak_jis_number(a) && ak_jis_number(b))
        return (ak_jreal(a) > ak_jreal(b)) - (ak_jreal(a) < ak_jreal(b));
    if (a.kind != AK_J_STRING && a.kind != AK_J_LIST)
        ak_jrefuse(j, "compare the size of", ak_jis_number(a) ? b : a);
    ak_jexpect(j, b, a.kind);
    size_t shared = AK_MIN(a.count, b.count);
    ak_jinja_spend(j, shared / 64);
    ak_jinja_descend(j);
    int order = a.kind == AK_J_STRING ? memcmp(a.bytes, b.bytes, shared) : 0;
    for (size_t i = 0; a.kind == AK_J_LIST && order == 0 && i < shared; i++)
        order = ak_jequal(j, a.items[i], b.items[i]) ? 0 : ak_jorder(j, a.items[i], b.items[i]);
    j->depth--;
    return order ? order : (a.count > b.count) - (a.count < b.count);
}

ak_jvalue ak_jlist_of(ak_jinja *j, ak_jvalue value)
{
    ak_jvalue list = {AK_J_LIST};
    if (value.kind == AK_J_LIST) {
        list.items = value.items;
        list.count = value.count;
    } else if (value.kind == AK_J_DICT) {
        for (size_t i = 0; i < value.count; i++)
            ak_jpush(j, &list, value.items[2 * i]);
    } else if (value.kind == AK_J_STRING) {
        for (size_t at = 0, begin = 0; at < value.count; begin = at) {
            ak_jnext(value, &at);
            ak_jpush(j, &list, ak_jpart(value, begin, at));
        }
    } else if (value.kind != AK_J_UNDEFINED) {
        ak_jrefuse(j, "loop over", value);
    }
    return list;
}

ak_jvalue ak_jpairs(ak_jinja *j, ak_jvalue dict)
{
    ak_jvalue list = {AK_J_LIST};
    for (size_t i = 0; i < dict.count; i++)
        ak_jpush(j, &list,
                 (ak_jvalue){AK_J_LIST, .is_tuple = true, .count = 2, .items = dict.items + 2 * i});
    return list;
}

/* A merge sort, since qsort is not stable and cannot be jumped out of. */
ak_jvalue ak_jsorted(ak_jinja *j, ak_jvalue list, ak_jvalue keys, bool is_reversed)
{
    size_t count = list.count;
    size_t *from = ak_jinja_alloc(j, count, 2 * sizeof *from), *to = from + count;
    for (size_t i = 0; i < count; i++)
        from[i] = i;
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t begin = 0; begin < count; begin += 2 * run) {
            size_t middle = AK_MIN(begin + run, count), end = AK_MIN(middle + run, count);
            for (size_t left = begin, right = middle, at = begin; at < end; at++) {
                bool takes_left = right == end;
                if (left < middle && right < end) {
                    int order = ak_jorder(j, keys.items[from[left]], keys.items[from[right]]);
                    takes_left = is_reversed ? order >= 0 : order <= 0;
                }
                to[at] = from[takes_left ? left++ : right++];
            }
        }
        memcpy(from, to, count * sizeof *from);
    }
    ak_jvalue sorted = {AK_J_LIST};
    for (size_t i = 0; i < count; i++)
        ak_jpush(j, &sorted, list.items[from[i]]);
    return sorted;
}
