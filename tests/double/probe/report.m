/* IOReport. The channels' names and quirks are the published ones; their rates are made up. */
#include "base/clock.h"
#include "core/object.h"

#define TICKS_PER_S 24e6
#define MICROJOULES_PER_EVALUATION 100

static const struct channel {
    const char *group, *subgroup, *name, *unit;
    double per_second;     /* for a channel with states, the first one's share */
    const char *states[2]; /* NULL for a plain counter */
} channels[] = {
    {"Energy Model", "", "CPU Energy", "mJ", 5e3},
    {"Energy Model", "", "ANE0", "uJ ", 2e5},
    {"Energy Model", "", "ANE1", " nJ", 5e7},
    {"SoC Stats", "Cluster Power States", "PACC0", "24Mticks", 0.5, {"ACT", "INACT"}},
    {"SoC Stats", "Cluster Power States", "ANE0", "24Mticks", 0.25, {"ACT", "INACT"}},
    {"SoC Stats", "Events", "SOC0_ANE_F1", "24Mticks", 0.125, {"ACT", "INACT"}},
    {"SoC Stats", "Events", "ANE0_ADCLK_TRIG", "24Mticks", 0, {"ACT", "INACT"}},
    {"ANE", "IOP State", "status", "24Mticks", 0.25, {"Running", "Off"}},
    {"PMP", "SOC Floor", "ANE-AF-BW", "24Mticks", 0.75, {"VMIN", "VMAX"}},
    {"AMC Stats", "Perf Counters", "ANE0 RD", "B", 1e6},
    {"AMC Stats", "Perf Counters", "ANE0 WR", "B", 0},
};

@interface DoubleSubscription : DoubleObject
@end

@implementation DoubleSubscription
@end

#define IS(setting, text) (strcmp(dbl_text(setting), (text)) == 0)
#define ITEMS @"IOReportChannels"

static const struct channel *channel_of(NSDictionary *item)
{
    return &channels[[[item objectForKey:@"index"] intValue]];
}

static int64_t count_of(NSDictionary *item, int32_t index)
{
    return [[[item objectForKey:@"counts"] objectAtIndex:index] longLongValue];
}

static NSDictionary *make_item(id index, int64_t first, int64_t second)
{
    NSArray *counts = [NSArray arrayWithObjects:[NSNumber numberWithLongLong:first],
                                                [NSNumber numberWithLongLong:second], nil];
    return [NSDictionary dictionaryWithObjectsAndKeys:index, @"index", counts, @"counts", nil];
}

static NSDictionary *wrap(NSArray *items)
{
    return dbl_counted([NSDictionary dictionaryWithObject:items forKey:ITEMS]);
}

long CFDictionaryGetCount(NSDictionary *dictionary)
{
    return DBL_IS(dictionary, NSDictionary) ? (long)[dictionary count] : 0;
}

id CFDictionaryCreateMutableCopy(void *allocator, long capacity, NSDictionary *dictionary)
{
    return DBL_IS(dictionary, NSDictionary) ? dbl_counted([[dictionary mutableCopy] autorelease])
                                            : nil;
}

id IOReportCopyChannelsInGroup(NSString *group, NSString *subgroup, uint64_t a, uint64_t b,
                               uint64_t c)
{
    if (!DBL_IS(group, NSString) || !DBL_IS_OR_NIL(subgroup, NSString))
        return nil;
    NSMutableArray *items = [NSMutableArray array];
    for (size_t i = 0; i < AK_COUNT(channels); i++)
        if (ak_streq(channels[i].group, [group UTF8String]) &&
            (!subgroup || ak_streq(channels[i].subgroup, [subgroup UTF8String])))
            [items addObject:make_item([NSNumber numberWithInt:(int)i], 0, 0)];
    return [items count] && !IS(DBL_MISSING, [group UTF8String]) ? wrap(items) : nil;
}

/* The memory controller's counters have been read on an M1, and refused elsewhere. */
id IOReportCreateSubscription(void *a, NSDictionary *wanted, id *subscribed, uint64_t b, void *c)
{
    if (!DBL_IS(wanted, NSDictionary) || !(subscribed || dbl_violation("no place for channels")))
        return nil;
    *subscribed = wanted;
    const char *group = channel_of([[wanted objectForKey:ITEMS] firstObject])->group;
    bool is_refused = ak_streq(group, "AMC Stats") && !IS(DBL_CHIP, "m1");
    return is_refused ? nil : dbl_new([DoubleSubscription class]);
}

static NSDictionary *sample(NSDictionary *item, double seconds)
{
    const struct channel *channel = channel_of(item);
    id index = [item objectForKey:@"index"];
    bool is_energy = ak_streq(channel->group, "Energy Model");
    if ((is_energy && dbl_number(DBL_OS_VERSION) >= 27) ||
        (ak_streq(channel->group, "PMP") && IS(DBL_CHIP, "m5")))
        return item;
    if (channel->states[0])
        return make_item(index, seconds * TICKS_PER_S * channel->per_second,
                         seconds * TICKS_PER_S * (1 - channel->per_second));
    int64_t count = seconds * channel->per_second;
    if (is_energy && ak_streq(channel->name, "ANE0"))
        count += MICROJOULES_PER_EVALUATION *
                 (dbl_count(DBL_CLIENT_EVALUATIONS, 0) + dbl_count(DBL_MEMORY_EVALUATIONS, 0) +
                  dbl_count(DBL_E5RT_EVALUATIONS, 0));
    return make_item(index, count, 0);
}

id IOReportCreateSamples(id subscription, NSDictionary *wanted, void *unused)
{
    if (!DBL_IS(subscription, DoubleSubscription) || !DBL_IS(wanted, NSDictionary))
        return nil;
    double seconds = ak_now_ms() / 1e3;
    NSMutableArray *items = [NSMutableArray array];
    for (NSDictionary *item in [wanted objectForKey:ITEMS])
        [items addObject:sample(item, seconds)];
    return wrap(items);
}

id IOReportCreateSamplesDelta(NSDictionary *before, NSDictionary *after, void *unused)
{
    if (!DBL_IS(before, NSDictionary) || !DBL_IS(after, NSDictionary))
        return nil;
    NSMutableArray *items = [NSMutableArray array];
    for (NSDictionary *now in [after objectForKey:ITEMS]) {
        NSDictionary *then = [[before objectForKey:ITEMS] objectAtIndex:[items count]];
        [items
            addObject:make_item([now objectForKey:@"index"], count_of(now, 0) - count_of(then, 0),
                                count_of(now, 1) - count_of(then, 1))];
    }
    return wrap(items);
}

static NSString *lend_text(const char *text)
{
    return dbl_lend([NSString stringWithUTF8String:text]);
}

NSString *IOReportChannelGetChannelName(NSDictionary *item)
{
    return lend_text(channel_of(item)->name);
}

NSString *IOReportChannelGetUnitLabel(NSDictionary *item)
{
    return IS(DBL_CHANGED, channel_of(item)->name) ? nil : lend_text(channel_of(item)->unit);
}

int64_t IOReportSimpleGetIntegerValue(NSDictionary *item, int32_t unused)
{
    return channel_of(item)->states[0] ? INT64_MIN : count_of(item, 0);
}

int32_t IOReportStateGetCount(NSDictionary *item)
{
    return channel_of(item)->states[0] ? 2 : dbl_violation("the channel has no states");
}

static bool has_state(NSDictionary *item, int32_t index)
{
    return (index >= 0 && index < IOReportStateGetCount(item)) ||
           dbl_violation("the channel has no state %d", index);
}

NSString *IOReportStateGetNameForIndex(NSDictionary *item, int32_t index)
{
    return has_state(item, index) ? lend_text(channel_of(item)->states[index]) : nil;
}

int64_t IOReportStateGetResidency(NSDictionary *item, int32_t index)
{
    return has_state(item, index) ? count_of(item, index) : 0;
}
