/* Statements. */
#include "llm/chat/jinja/tree.h"

typedef enum flow {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_CONTINUE
} flow;

static flow run_body(ak_jinja *j, ak_jscope *scope, const ak_jnode *node, ak_jwriter *out);

/* In the arena, since a macro may outlast the block that defined it. */
static ak_jscope *open_scope(ak_jinja *j, ak_jscope *outer)
{
    ak_jscope *scope = ak_jinja_alloc(j, 1, sizeof *scope);
    *scope = (ak_jscope){outer, {AK_J_DICT}};
    return scope;
}

static void assign(ak_jinja *j, ak_jscope *scope, const ak_jnode *target, ak_jvalue value)
{
    if (target->form == AK_JN_NAME) {
        ak_jput(j, &scope->names, target->value, value);
    } else if (target->form == AK_JN_ATTRIBUTE) {
        ak_jvalue owner = ak_jexpect(j, ak_jevaluate(j, scope, target->a), AK_J_NAMESPACE);
        ak_jput(j, owner.items, target->value, value);
    } else {
        ak_jvalue list = ak_jlist_of(j, value);
        size_t count = 0;
        for (const ak_jnode *part = target->a; part; part = part->next, count++)
            if (count < list.count)
                assign(j, scope, part, list.items[count]);
        j->offset = target->offset;
        if (count != list.count)
            ak_jinja_fail(j, "cannot unpack %zu values into %zu names", list.count, count);
    }
}

static ak_jvalue loop_items(ak_jinja *j, ak_jscope *outer, const ak_jnode *node)
{
    ak_jvalue all = ak_jlist_of(j, ak_jevaluate(j, outer, node->b)), chosen = {AK_J_LIST};
    if (!node->c)
        return all;
    ak_jscope *scope = open_scope(j, outer);
    for (size_t i = 0; i < all.count; i++) {
        assign(j, scope, node->a, all.items[i]);
        if (ak_jtruth(ak_jevaluate(j, scope, node->c)))
            ak_jpush(j, &chosen, all.items[i]);
    }
    return chosen;
}

/* What one round sets is gone in the next. As in Jinja, `else` runs unless a round reached its
 * end. */
static flow run_for(ak_jinja *j, ak_jscope *outer, const ak_jnode *node, ak_jwriter *out)
{
    ak_jvalue loop = loop_items(j, outer, node);
    loop.kind = AK_J_LOOP;
    bool has_finished_round = false;
    for (flow last = FLOW_ON; loop.position < loop.count && last != FLOW_BREAK; loop.position++) {
        ak_jscope *scope = open_scope(j, outer);
        assign(j, scope, node->a, loop.items[loop.position]);
        ak_jput(j, &scope->names, ak_jstring("loop"), loop);
        last = run_body(j, scope, node->d, out);
        has_finished_round |= last == FLOW_ON;
    }
    return has_finished_round ? FLOW_ON : run_body(j, open_scope(j, outer), node->e, out);
}

static flow run_statement(ak_jinja *j, ak_jscope *scope, const ak_jnode *node, ak_jwriter *out)
{
    switch (node->form) {
    case AK_JN_PRINT:
        ak_jwrite(j, out, ak_jtext_of(j, ak_jevaluate(j, scope, node->a)));
        return FLOW_ON;
    case AK_JN_IF:
        while (node && node->a && !ak_jtruth(ak_jevaluate(j, scope, node->a)))
            node = node->c;
        return node ? run_body(j, scope, node->b, out) : FLOW_ON;
    case AK_JN_FOR:
        return run_for(j, scope, node, out);
    case AK_JN_SET:
        assign(j, scope, node->a, ak_jevaluate(j, scope, node->b));
        return FLOW_ON;
    case AK_JN_MACRO:
        ak_jput(j, &scope->names, node->value,
                (ak_jvalue){AK_J_MACRO, .macro = node, .closure = scope});
        return FLOW_ON;
    default:
        return node->form == AK_JN_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static flow run_body(ak_jinja *j, ak_jscope *scope, const ak_jnode *node, ak_jwriter *out)
{
    flow last = FLOW_ON;
    ak_jinja_descend(j);
    for (; node && last == FLOW_ON; node = node->next) {
        ak_jinja_spend(j, 1);
        last = run_statement(j, scope, node, out);
    }
    j->depth--;
    return last;
}

ak_jvalue ak_jcapture(ak_jinja *j, ak_jscope *outer, const ak_jnode *body)
{
    ak_jwriter out = {0};
    run_body(j, open_scope(j, outer), body, &out);
    return ak_jwritten(&out);
}

ak_jvalue ak_jcall_macro(ak_jinja *j, ak_jvalue macro, const ak_jargs *args)
{
    ak_jscope *scope = open_scope(j, macro.closure);
    size_t offset = j->offset, index = 0, used = 0;
    for (const ak_jnode *parameter = macro.macro->a; parameter; parameter = parameter->next) {
        const ak_jvalue *given = index < args->list.count
                                     ? &args->list.items[index++]
                                     : ak_jfind(j, args->named, parameter->value);
        used += given != NULL;
        ak_jput(j, &scope->names, parameter->value,
                given ? *given : ak_jevaluate(j, scope, parameter->a));
    }
    j->offset = offset;
    if (used < args->list.count + args->named.count)
        ak_jinja_fail(j, "the macro '%.*s' does not take these arguments",
                      AK_JSHOW(macro.macro->value));
    return ak_jcapture(j, scope, macro.macro->b);
}

ak_jvalue ak_jinja_render(ak_jinja *j, const ak_jnode *body, ak_jvalue variables)
{
    ak_jscope *globals = open_scope(j, NULL);
    globals->names = variables;
    return ak_jcapture(j, globals, body);
}
