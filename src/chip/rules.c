#include "chip/rules.h"

#include <strings.h>

ak_rule_id ak_rule_find(const char *id, size_t length)
{
    for (int rule = AK_RULE_NONE + 1; rule < AK_RULE_END; rule++) {
        const char *candidate = ak_rule_get((ak_rule_id)rule)->id;
        if (strlen(candidate) == length && strncasecmp(candidate, id, length) == 0)
            return (ak_rule_id)rule;
    }
    return AK_RULE_NONE;
}

static bool on_route(const ak_rule *rule, ak_route route)
{
    return (rule->routes >> route & 1U) != 0;
}

bool ak_rule_applies(ak_rule_id rule, ak_target target)
{
    /* The one rule whose chips depend on the route. */
    if (rule == AK_RULE_FP32_IO && target.route == AK_ROUTE_E5RT)
        return true;
    const ak_rule *row = ak_rule_get(rule);
    return on_route(row, target.route) && ak_chip_in(target.chip, row->chips);
}

bool ak_rule_may_apply(ak_rule_id rule, ak_target target)
{
    const ak_rule *row = ak_rule_get(rule);
    return ak_rule_applies(rule, target) ||
           (on_route(row, target.route) && ak_chip_in(target.chip, row->suspected));
}

const char *ak_effect_name(ak_effect effect)
{
    static const char *const names[] = {"does not compile", "does not run", "wrong values", "slow"};
    return names[effect];
}

char *ak_rule_evidence(ak_arena *arena, const ak_rule *rule)
{
    static const char *const leads[] = {"measured", "predicted", "inferred", "disputed:"};
    return ak_arena_format(arena, "%s %s", leads[rule->strength], rule->evidence);
}

const char *ak_support_name(ak_support support)
{
    static const char *const names[] = {"unknown", "native", "decomposed", "rejected"};
    return names[support];
}
