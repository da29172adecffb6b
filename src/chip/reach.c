#include "chip/reach.h"

ak_range ak_checked_range(ak_checker *checker, const ak_value *value)
{
    return checker->asks_bounds ? ak_ranges_bound(checker->ranges, value)
                                : ak_ranges_get(checker->ranges, value);
}

ak_reach ak_reach_top(ak_range range)
{
    return (ak_reach){range.greatest, range.certainty, range.open_above};
}

ak_reach ak_reach_magnitude(ak_range range)
{
    return (ak_reach){ak_range_magnitude(&range), range.certainty, ak_range_is_open(&range)};
}

const char *ak_reach_phrase(ak_checker *checker, const char *subject, ak_reach top)
{
    if (top.certainty == AK_RANGE_MEASURED)
        return ak_phrase(checker, "%s reaches %.6g on the samples", subject, top.value);
    const char *samples = checker->asks_bounds ? ", though not on the samples" : "";
    if (top.is_open && top.certainty == AK_RANGE_GROWN)
        return ak_phrase(checker, "no bound is known for %s", subject);
    if (top.is_open)
        return ak_phrase(checker, "nothing bounds %s%s", subject,
                         checker->asks_bounds ? " but the samples" : "");
    if (top.certainty == AK_RANGE_ATTAINED)
        return ak_phrase(checker, "%s can reach %.6g%s", subject, top.value, samples);
    return ak_phrase(checker, "%s is bounded only by %.6g, which may be far too wide", subject,
                     top.value);
}

ak_finding *ak_flag_reach(ak_checker *checker, const ak_value *value, const char *effect,
                          const char *subject, ak_reach top)
{
    if (checker->asks_bounds && top.certainty != AK_RANGE_ATTAINED)
        return &checker->discarded;
    ak_finding *finding =
        ak_flag(checker, value, "%s, and %s", effect, ak_reach_phrase(checker, subject, top));
    finding->reach = top.value;
    finding->certainty = top.certainty;
    if (top.certainty == AK_RANGE_GROWN)
        finding->fix =
            ak_phrase(checker, "check with sample inputs; if it does happen, %s", finding->fix);
    if (top.certainty == AK_RANGE_GROWN || checker->asks_bounds)
        ak_doubt(finding, ANEKIT_FINDING_NOTE);
    return finding;
}

ak_finding *ak_flag_operand(ak_checker *checker, const ak_value *value, const char *effect,
                            ak_reach top)
{
    return ak_flag_reach(checker, value, effect, ak_phrase(checker, "'%s'", ak_value_label(value)),
                         top);
}
