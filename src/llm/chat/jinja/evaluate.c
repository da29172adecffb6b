/* Expressions, and the arguments of calls. */
#include "llm/chat/jinja/tree.h"

ak_jvalue ak_jargument(ak_jinja *j, const ak_jargs *args, size_t index, const char *name,
                       ak_jvalue otherwise)
{
    if (index < args->list.count)
        return args->list.items[index];
    const ak_jvalue *named = ak_jfind(j, args->named, ak_jstring(name));
    return named ? *named : otherwise;
}

void ak_jcheck_arguments(ak_jinja *j, ak_jvalue function, const ak_jargs *args, const char *names)
{
    size_t used = 0;
    for (size_t index = 0; *names; index++) {
        ak_jvalue name = {AK_J_STRING, .count = strcspn(names, " "), .bytes = names};
        used += index < args->list.count || ak_jfind(j, args->named, name);
        names += name.count + 1;
    }
    if (used < args->list.count + args->named.count)
        ak_jinja_lack(j, "an argument of '%.*s'", AK_JSHOW(function));
}

const ak_jbuiltin *ak_jbuiltin_find(const ak_jbuiltin *table, ak_jvalue name)
{
    for (; table->name; table++)
        if (ak_jis(name, table->name))
            return table;
    return NULL;
}

ak_jvalue ak_jbuiltin_run(const ak_jbuiltin *builtin, const ak_jcall *call)
{
    ak_jinja_descend(call->j);
    ak_jinja_spend(call->j, 4);
    if (builtin->parameters)
        ak_jcheck_arguments(call->j, call->name, call->args, builtin->parameters);
    ak_jvalue result = builtin->run(call);
    call->j->depth--;
    return result;
}

static ak_jvalue look_up(ak_jinja *j, const ak_jscope *scope, ak_jvalue name)
{
    for (; scope; scope = scope->outer) {
        ak_jinja_spend(j, 1);
        const ak_jvalue *value = ak_jfind(j, scope->names, name);
        if (value)
            return *value;
    }
    name.kind = ak_jis_global(name) ? AK_J_FUNCTION : AK_J_UNDEFINED;
    return name;
}

static ak_jargs evaluate_items(ak_jinja *j, ak_jscope *scope, const ak_jnode *item)
{
    ak_jargs args = {{AK_J_LIST}, {AK_J_DICT}};
    for (; item; item = item->next) {
        if (item->form == AK_JN_KEYWORD)
            ak_jput(j, &args.named, item->value, ak_jevaluate(j, scope, item->a));
        else
            ak_jpush(j, &args.list, ak_jevaluate(j, scope, item));
    }
    return args;
}

static ak_jvalue evaluate_container(ak_jinja *j, ak_jscope *scope, const ak_jnode *node)
{
    ak_jargs all = evaluate_items(j, scope, node->a);
    all.list.is_tuple = node->value.is_tuple;
    for (size_t i = 0; node->form == AK_JN_DICT && i + 1 < all.list.count; i += 2)
        ak_jput(j, &all.named, all.list.items[i], all.list.items[i + 1]);
    return node->form == AK_JN_DICT ? all.named : all.list;
}

static ak_jvalue evaluate_call(ak_jinja *j, ak_jscope *scope, const ak_jnode *node)
{
    bool is_method = node->form == AK_JN_CALL && node->a->form == AK_JN_ATTRIBUTE;
    ak_jvalue subject = ak_jevaluate(j, scope, is_method ? node->a->a : node->a);
    ak_jargs args = evaluate_items(j, scope, node->b);
    j->offset = node->offset;
    if (node->form == AK_JN_FILTER)
        return ak_jfilter(j, node->value, subject, &args);
    if (node->form == AK_JN_TEST)
        return ak_jbool(ak_jtest(j, node->value, subject, &args));
    if (is_method)
        return ak_jcall_method(j, node->a->value, subject, &args);
    if (subject.kind == AK_J_MACRO)
        return ak_jcall_macro(j, subject, &args);
    if (subject.kind == AK_J_UNDEFINED && subject.bytes)
        ak_jinja_lack(j, "the function '%.*s'", AK_JSHOW(subject));
    if (subject.kind != AK_J_FUNCTION)
        ak_jrefuse(j, "call", subject);
    subject.kind = AK_J_STRING;
    return ak_jcall_global(j, subject, &args);
}

static ak_jvalue evaluate_comparison(ak_jinja *j, ak_jscope *scope, const ak_jnode *node)
{
    ak_jvalue left = ak_jevaluate(j, scope, node->a);
    for (const ak_jnode *link = node->b; link; link = link->next) {
        ak_jvalue right = ak_jevaluate(j, scope, link->a);
        j->offset = link->offset;
        if (!ak_jcompare(j, link->value, left, right))
            return ak_jbool(false);
        left = right;
    }
    return ak_jbool(true);
}

static ak_jvalue evaluate_operator(ak_jinja *j, ak_jscope *scope, const ak_jnode *node)
{
    ak_jvalue subject = ak_jevaluate(j, scope, node->a), operands[3];
    const ak_jnode *const nodes[] = {node->b, node->c, node->d};
    for (size_t i = 0; i < AK_COUNT(nodes); i++)
        operands[i] = nodes[i] ? ak_jevaluate(j, scope, nodes[i]) : AK_JNONE;
    j->offset = node->offset;
    if (node->form == AK_JN_BINARY)
        return ak_jbinary(j, node->value, subject, operands[0]);
    if (node->form == AK_JN_SLICE)
        return ak_jslice(j, subject, operands);
    bool is_attribute = node->form == AK_JN_ATTRIBUTE;
    return ak_jmember(j, subject, is_attribute ? node->value : operands[0], is_attribute);
}

static ak_jvalue evaluate_form(ak_jinja *j, ak_jscope *scope, const ak_jnode *node)
{
    ak_jvalue first;
    switch (node->form) {
    case AK_JN_CONSTANT:
        return node->value;
    case AK_JN_NAME:
        return look_up(j, scope, node->value);
    case AK_JN_LIST:
    case AK_JN_DICT:
        return evaluate_container(j, scope, node);
    case AK_JN_CALL:
    case AK_JN_FILTER:
    case AK_JN_TEST:
        return evaluate_call(j, scope, node);
    case AK_JN_COMPARE:
        return evaluate_comparison(j, scope, node);
    case AK_JN_CAPTURE:
        return ak_jcapture(j, scope, node->a);
    case AK_JN_NOT:
    case AK_JN_CHOICE:
    case AK_JN_LOGIC:
        break;
    default:
        return evaluate_operator(j, scope, node);
    }
    first = ak_jevaluate(j, scope, node->a);
    if (node->form == AK_JN_NOT)
        return ak_jbool(!ak_jtruth(first));
    if (node->form == AK_JN_CHOICE)
        return ak_jevaluate(j, scope, ak_jtruth(first) ? node->b : node->c);
    return ak_jtruth(first) == ak_jis(node->value, "or") ? first : ak_jevaluate(j, scope, node->b);
}

/* A NULL node is undefined. */
ak_jvalue ak_jevaluate(ak_jinja *j, ak_jscope *scope, const ak_jnode *node)
{
    if (!node)
        return AK_JUNDEFINED;
    j->offset = node->offset;
    ak_jinja_descend(j);
    ak_jvalue value = evaluate_form(j, scope, node);
    j->depth--;
    return value;
}
