/* Python's operators, indexing and slicing. */
#include "llm/chat/jinja/tree.h"

#include <math.h>

static ak_jvalue integer_arithmetic(ak_jinja *j, ak_jvalue symbol, int64_t a, int64_t b)
{
    int64_t result = 1;
    bool overflows = false;
    if (ak_jis(symbol, "+")) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (ak_jis(symbol, "-")) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (ak_jis(symbol, "**")) {
        ak_jinja_spend(j, (size_t)b);
        for (; b > 0 && !overflows; b--)
            overflows = __builtin_mul_overflow(result, a, &result);
    } else if (ak_jis(symbol, "%")) {
        result = b == -1 ? 0 : a % b;
        result += result != 0 && (result < 0) != (b < 0) ? b : 0;
    } else if (ak_jis(symbol, "//") && b != -1) {
        result = a / b - (a % b != 0 && (a < 0) != (b < 0));
    } else {
        overflows = __builtin_mul_overflow(a, b, &result);
    }
    if (overflows)
        ak_jinja_lack(j, "%s", "an integer beyond 64 bits");
    return ak_jint(result);
}

static ak_jvalue arithmetic(ak_jinja *j, ak_jvalue symbol, ak_jvalue left, ak_jvalue right)
{
    if (!ak_jis_number(left) || !ak_jis_number(right))
        ak_jrefuse(j, "do arithmetic on", ak_jis_number(left) ? right : left);
    double a = ak_jreal(left), b = ak_jreal(right), result;
    if (b == 0 && (symbol.bytes[0] == '/' || symbol.bytes[0] == '%'))
        ak_jinja_fail(j, "cannot divide by zero");
    if (left.kind != AK_J_FLOAT && right.kind != AK_J_FLOAT && !ak_jis(symbol, "/") &&
        !(ak_jis(symbol, "**") && b < 0))
        return integer_arithmetic(j, symbol, left.integer, right.integer);
    if (ak_jis(symbol, "+") || ak_jis(symbol, "-")) {
        result = ak_jis(symbol, "+") ? a + b : a - b;
    } else if (ak_jis(symbol, "%") || ak_jis(symbol, "//")) {
        result = fmod(a, b);
        result = result == 0 ? copysign(0, b) : (result < 0) != (b < 0) ? result + b : result;
        result = ak_jis(symbol, "%") ? result : round((a - result) / b);
    } else {
        result = ak_jis(symbol, "**") ? pow(a, b) : ak_jis(symbol, "/") ? a / b : a * b;
    }
    return (ak_jvalue){AK_J_FLOAT, .real = result};
}

static bool is_sequence(ak_jvalue value)
{
    return value.kind == AK_J_STRING || value.kind == AK_J_LIST;
}

/* The parts one after another, `rounds` times. */
static ak_jvalue chain(ak_jinja *j, const ak_jvalue *parts, size_t count, int64_t rounds)
{
    ak_jvalue list = {AK_J_LIST, .is_tuple = parts[0].is_tuple};
    ak_jwriter out = {0};
    ak_jinja_spend(j, (size_t)AK_MAX(rounds, 0));
    for (; rounds > 0; rounds--) {
        for (const ak_jvalue *part = parts; part < parts + count; part++) {
            if (part->kind == AK_J_STRING)
                ak_jwrite(j, &out, *part);
            for (size_t i = 0; part->kind == AK_J_LIST && i < part->count; i++)
                ak_jpush(j, &list, part->items[i]);
        }
    }
    return parts[0].kind == AK_J_LIST ? list : ak_jwritten(&out);
}

ak_jvalue ak_jbinary(ak_jinja *j, ak_jvalue symbol, ak_jvalue a, ak_jvalue b)
{
    if (ak_jis(symbol, "~"))
        return chain(j, (ak_jvalue[]){ak_jtext_of(j, a), ak_jtext_of(j, b)}, 2, 1);
    if (ak_jis(symbol, "+") && is_sequence(a)) {
        ak_jvalue parts[] = {a, ak_jexpect(j, b, a.kind)};
        for (size_t i = 0; i < 2 && (a.is_markup || b.is_markup); i++)
            parts[i] = ak_jescape(j, parts[i]);
        ak_jvalue sum = chain(j, parts, 2, 1);
        sum.is_markup = parts[0].is_markup;
        return sum;
    }
    if (ak_jis(symbol, "*") && (is_sequence(a) || is_sequence(b)))
        return chain(j, is_sequence(a) ? &a : &b, 1,
                     ak_jexpect(j, is_sequence(a) ? b : a, AK_J_INT).integer);
    if (ak_jis(symbol, "%") && a.kind == AK_J_STRING)
        ak_jinja_lack(j, "%s", "formatting with %");
    return arithmetic(j, symbol, a, b);
}

static bool contains(ak_jinja *j, ak_jvalue whole, ak_jvalue part)
{
    if (whole.kind == AK_J_STRING)
        return ak_jsearch(j, whole, ak_jexpect(j, part, AK_J_STRING), 0) != SIZE_MAX;
    if (whole.kind == AK_J_DICT)
        return ak_jfind(j, whole, part) != NULL;
    ak_jvalue list = ak_jlist_of(j, whole);
    for (size_t i = 0; i < list.count; i++)
        if (ak_jequal(j, list.items[i], part))
            return true;
    return false;
}

bool ak_jcompare(ak_jinja *j, ak_jvalue symbol, ak_jvalue a, ak_jvalue b)
{
    switch (symbol.bytes[0]) {
    case '=':
    case '!':
        return ak_jequal(j, a, b) == (symbol.bytes[0] == '=');
    case 'i':
    case 'n':
        return contains(j, b, a) == (symbol.bytes[0] == 'i');
    default: {
        int order = ak_jorder(j, a, b);
        return order == 0 ? symbol.count == 2 : (order < 0) == (symbol.bytes[0] == '<');
    }
    }
}

static ak_jvalue loop_member(ak_jvalue loop, ak_jvalue key, ak_jvalue missing)
{
    int64_t at = (int64_t)loop.position, count = (int64_t)loop.count;
    const struct {
        const char *name;
        ak_jvalue value;
    } members[] = {
        {"index", ak_jint(at + 1)},
        {"index0", ak_jint(at)},
        {"first", ak_jbool(at == 0)},
        {"last", ak_jbool(at == count - 1)},
        {"length", ak_jint(count)},
        {"revindex", ak_jint(count - at)},
        {"revindex0", ak_jint(count - at - 1)},
        {"depth", ak_jint(1)},
        {"depth0", ak_jint(0)},
        {"previtem", at > 0 ? loop.items[at - 1] : missing},
        {"nextitem", at + 1 < count ? loop.items[at + 1] : missing},
    };
    for (size_t i = 0; i < AK_COUNT(members); i++)
        if (ak_jis(key, members[i].name))
            return members[i].value;
    return missing;
}

/* Where character number `index` starts; a negative one counts from the end. Stops at either end,
 * and then clears *is_inside. */
static size_t seek(ak_jinja *j, ak_jvalue string, int64_t index, bool *is_inside)
{
    size_t at = index < 0 ? string.count : 0;
    for (; index > 0 && at < string.count; index--)
        ak_jnext(string, &at);
    bool is_backward = index < 0;
    for (; index < 0 && at > 0; at--)
        index += (string.bytes[at - 1] & 0xc0) != 0x80;
    ak_jinja_spend(j, (is_backward ? string.count - at : at) / 4);
    *is_inside = index == 0 && at < string.count;
    return at;
}

static ak_jvalue element(ak_jinja *j, ak_jvalue sequence, int64_t index)
{
    if (sequence.kind == AK_J_LIST) {
        index += index < 0 ? (int64_t)sequence.count : 0;
        return index >= 0 && (size_t)index < sequence.count ? sequence.items[index] : AK_JUNDEFINED;
    }
    bool is_inside;
    size_t begin = seek(j, sequence, index, &is_inside), end = begin;
    if (!is_inside)
        return AK_JUNDEFINED;
    ak_jnext(sequence, &end);
    return ak_jpart(sequence, begin, end);
}

ak_jvalue ak_jmember(ak_jinja *j, ak_jvalue subject, ak_jvalue key, bool prefers_method)
{
    if (subject.kind == AK_J_UNDEFINED)
        ak_jrefuse(j, "look into", subject);
    if (is_sequence(subject) && (key.kind == AK_J_INT || key.kind == AK_J_BOOL))
        return element(j, subject, key.integer);
    ak_jvalue missing = key.kind == AK_J_STRING ? key : AK_JUNDEFINED;
    missing.kind = ak_jhas_method(subject, key) ? AK_J_FUNCTION : AK_J_UNDEFINED;
    if (subject.kind == AK_J_LOOP)
        return loop_member(subject, key, missing);
    if (subject.kind == AK_J_NAMESPACE)
        subject = *subject.items;
    if (subject.kind != AK_J_DICT || (prefers_method && missing.kind == AK_J_FUNCTION))
        return missing;
    const ak_jvalue *found = ak_jfind(j, subject, key);
    return found ? *found : missing;
}

static int64_t slice_bound(ak_jinja *j, ak_jvalue bound, int64_t count, int64_t step, bool is_end)
{
    int64_t least = step < 0 ? -1 : 0, most = count + least;
    if (bound.kind == AK_J_NONE)
        return is_end == (step > 0) ? most : least;
    int64_t index = ak_jexpect(j, bound, AK_J_INT).integer;
    return index < 0 ? AK_MAX(index + count, least) : AK_MIN(index, most);
}

static ak_jvalue slice_forward(ak_jinja *j, ak_jvalue string, const ak_jvalue bounds[2])
{
    size_t ends[] = {0, string.count};
    for (size_t i = 0; i < 2; i++)
        if (bounds[i].kind != AK_J_NONE)
            ends[i] = seek(j, string, ak_jexpect(j, bounds[i], AK_J_INT).integer, &(bool){false});
    return ak_jpart(string, ends[0], AK_MAX(ends[0], ends[1]));
}

ak_jvalue ak_jslice(ak_jinja *j, ak_jvalue subject, const ak_jvalue bounds[3])
{
    if (!is_sequence(subject))
        ak_jrefuse(j, "slice", subject);
    int64_t step = bounds[2].kind == AK_J_NONE ? 1 : ak_jexpect(j, bounds[2], AK_J_INT).integer;
    if (step == 0)
        ak_jinja_fail(j, "a slice's step cannot be 0");
    if (subject.kind == AK_J_STRING && step == 1)
        return slice_forward(j, subject, bounds);
    ak_jvalue all = ak_jlist_of(j, subject), list = {AK_J_LIST, .is_tuple = subject.is_tuple};
    int64_t count = (int64_t)all.count;
    step = AK_MAX(AK_MIN(step, count + 1), -count - 1);
    int64_t at = slice_bound(j, bounds[0], count, step, false);
    int64_t end = slice_bound(j, bounds[1], count, step, true);
    if (step == 1 && at < end && subject.kind == AK_J_LIST) {
        list.items = all.items + at;
        list.count = (size_t)(end - at);
        return list;
    }
    for (; step > 0 ? at < end : at > end; at += step)
        ak_jpush(j, &list, all.items[at]);
    return subject.kind == AK_J_LIST ? list : ak_jjoin(j, ak_jstring(""), list);
}
