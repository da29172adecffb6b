/* Samples the engine's IOReport channels. */
#include "backend/ane/objects.h"
#include "base/arena.h"
#include "base/clock.h"

#include <anekit/probe.h>

#include <math.h>
#include <stdlib.h>

#define MAX_STATES 1024
#define STANDS_STILL "the counter has not moved: the engine was idle, or macOS does not report it"

/* Each has a subscription of its own, so that one refusal does not lose the others. */
static const struct place {
    anekit_power_kind kind;
    const char *group, *subgroup;
    const char *mark; /* what the name of one of the engine's channels holds */
} places[] = {
    {ANEKIT_POWER_ENERGY, "Energy Model", NULL, "ANE"},
    {ANEKIT_POWER_STATE, "SoC Stats", "Cluster Power States", "ANE"},
    {ANEKIT_POWER_STATE, "ANE", "IOP State", ""},
    {ANEKIT_POWER_DVFS, "SoC Stats", "Events", "ANE"},
    {ANEKIT_POWER_DVFS, "PMP", "SOC Floor", "ANE"},
    {ANEKIT_POWER_TRAFFIC, "AMC Stats", "Perf Counters", "ANE"},
};

typedef struct feed {
    const struct place *place;
    NSMutableDictionary *channels;
    void *subscription;
    const char *refusal; /* why there is no subscription */
    NSDictionary *sample;
    double sampled_ms;
    bool has_moved;
} feed;

struct anekit_power {
    feed feeds[AK_COUNT(places)];
    ak_arena arena; /* of the reading */
    anekit_power_reading reading;
    anekit_power_channel **channels;
    bool lacks_memory;
};

static void subscribe(feed *to)
{
    NSString *group = ak_ns_string(to->place->group), *subgroup = ak_ns_string(to->place->subgroup);
    NSDictionary *found =
        group ? ak_apple.IOReportCopyChannelsInGroup(group, subgroup, 0, 0, 0) : NULL;
    if (ak_ns_is(found, "NSDictionary"))
        to->channels = ak_apple.CFDictionaryCreateMutableCopy(
            NULL, ak_apple.CFDictionaryGetCount(found), found);
    /* Who owns this is not known, and the programs that have run leave it alone. */
    NSMutableDictionary *subscribed = NULL;
    if (to->channels)
        to->subscription =
            ak_apple.IOReportCreateSubscription(NULL, to->channels, &subscribed, 0, NULL);
    if (!to->subscription)
        to->refusal =
            to->channels ? "macOS refused the subscription" : "this machine has no such group";
    ak_ns_release_all((id[]){group, subgroup, found}, 3);
}

/* The change since the last sample, ours to release, or NULL. */
static NSDictionary *advance(feed *on)
{
    NSDictionary *before = on->sample;
    on->sample = on->subscription
                     ? ak_apple.IOReportCreateSamples(on->subscription, on->channels, NULL)
                     : NULL;
    on->sampled_ms = ak_now_ms();
    NSDictionary *change =
        before && on->sample ? ak_apple.IOReportCreateSamplesDelta(before, on->sample, NULL) : NULL;
    ak_ns_release(before);
    return change;
}

anekit_status anekit_power_create(anekit_power **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the sampler");
    *out = NULL;
    AK_TRY(ak_apple_require(AK_PART_POWER, diags));
    anekit_power *power = *out = calloc(1, sizeof *power);
    if (!power)
        return ak_fail_memory(diags);
    void *pool = ak_pool_push();
    for (size_t i = 0; i < AK_COUNT(places); i++) {
        power->feeds[i].place = &places[i];
        subscribe(&power->feeds[i]);
    }
    for (size_t i = 0; i < AK_COUNT(places); i++)
        advance(&power->feeds[i]);
    ak_pool_pop(pool);
    return ANEKIT_OK;
}

void anekit_power_destroy(anekit_power *power)
{
    if (!power)
        return;
    void *pool = ak_pool_push();
    for (const feed *on = power->feeds; on < power->feeds + AK_COUNT(places); on++)
        ak_ns_release_all((id[]){on->sample, on->subscription, on->channels}, 3);
    ak_pool_pop(pool);
    ak_arena_free(&power->arena);
    free(power);
}

/* Without the spaces that pad it. */
static const char *keep_text(anekit_power *power, NSString *string)
{
    const char *text = ak_ns_text(string);
    text = text ? text + strspn(text, " ") : "";
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    const char *copy = ak_arena_strndup(&power->arena, text, length);
    power->lacks_memory |= !copy;
    return copy ? copy : "";
}

static void add_channel(anekit_power *power, const anekit_power_channel *channel)
{
    anekit_power_channel *copy = ak_arena_copy(&power->arena, channel, sizeof *channel);
    if (!copy || !AK_PUSH(&power->arena, power->channels, power->reading.channel_count, copy))
        power->lacks_memory = true;
}

static void read_states(anekit_power *power, NSDictionary *item, anekit_power_channel *out)
{
    int32_t count = ak_apple.IOReportStateGetCount(item);
    out->unavailable = "the channel has no value and no states";
    if (count <= 0 || count > MAX_STATES)
        return;
    anekit_power_state *states = AK_NEW(&power->arena, anekit_power_state, (size_t)count);
    power->lacks_memory |= !states;
    double total = 0;
    out->unavailable = "the channel recorded no time in any state";
    for (int32_t i = 0; states && i < count; i++) {
        states[i].name = keep_text(power, ak_apple.IOReportStateGetNameForIndex(item, i));
        states[i].ticks = ak_apple.IOReportStateGetResidency(item, i);
        if (states[i].ticks < 0)
            return;
        total += (double)states[i].ticks;
    }
    if (total == 0)
        return;
    for (int32_t i = 0; i < count; i++)
        states[i].share = (double)states[i].ticks / total;
    out->unavailable = NULL;
    out->states = states;
    out->state_count = (size_t)count;
}

static double joules_per(const char *unit)
{
    return ak_streq(unit, "mJ")   ? 1e-3
           : ak_streq(unit, "uJ") ? 1e-6
           : ak_streq(unit, "nJ") ? 1e-9
                                  : NAN;
}

static void read_item(anekit_power *power, NSDictionary *item, anekit_power_channel *out)
{
    int64_t value = ak_apple.IOReportSimpleGetIntegerValue(item, 0);
    out->unit = keep_text(power, ak_apple.IOReportChannelGetUnitLabel(item));
    bool is_energy = out->kind == ANEKIT_POWER_ENERGY;
    if (value == INT64_MIN && !is_energy) {
        read_states(power, item, out);
    } else if (value < 0) {
        out->unavailable = "the counter went backwards or has no value";
    } else if (is_energy && isnan(joules_per(out->unit))) {
        out->unavailable = "the channel's unit is not mJ, uJ or nJ";
    } else {
        out->value = (double)value * (is_energy ? joules_per(out->unit) : 1);
        out->unit = is_energy ? "J" : out->unit;
    }
}

static bool is_the_engines(const struct place *place, const char *name)
{
    const char *found = strstr(name, place->mark);
    return place->kind == ANEKIT_POWER_ENERGY ? found == name : found != NULL;
}

static void read_feed(anekit_power *power, feed *on)
{
    const struct place *place = on->place;
    anekit_power_channel blank = {place->kind, place->group, place->subgroup ? place->subgroup : "",
                                  .name = "",  .value = NAN, .unit = ""};
    size_t first = power->reading.channel_count;
    NSDictionary *change = advance(on);
    id items = ak_ns_get(change, "IOReportChannels");
    for (size_t i = 0, count = ak_ns_count(items); i < count; i++) {
        NSDictionary *item = ak_ns_at(items, i);
        if (!ak_ns_is(item, "NSDictionary"))
            continue;
        anekit_power_channel channel = blank;
        channel.name = keep_text(power, ak_apple.IOReportChannelGetChannelName(item));
        if (!is_the_engines(place, channel.name))
            continue;
        read_item(power, item, &channel);
        on->has_moved |= channel.value > 0;
        add_channel(power, &channel);
    }
    ak_ns_release(change);
    for (size_t i = first; i < power->reading.channel_count && !on->has_moved; i++) {
        if (power->channels[i]->value == 0) {
            power->channels[i]->value = NAN;
            power->channels[i]->unavailable = STANDS_STILL;
        }
    }
    blank.unavailable = on->refusal ? on->refusal
                        : change    ? "the group has no channel for the engine"
                                    : "IOReport gave no sample";
    if (power->reading.channel_count == first)
        add_channel(power, &blank);
}

anekit_status anekit_power_read(anekit_power *power, const anekit_power_reading **out,
                                anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!power || !out)
        return ak_fail_argument(diags, "the sampler or the place for its reading is NULL");
    ak_arena_reset(&power->arena);
    anekit_power_reading *reading = &power->reading;
    *reading = (anekit_power_reading){0};
    power->channels = NULL;
    power->lacks_memory = false;
    const feed *energy = &power->feeds[0];
    double began_ms = energy->sampled_ms;
    void *pool = ak_pool_push();
    for (size_t i = 0; i < AK_COUNT(places); i++)
        read_feed(power, &power->feeds[i]);
    ak_pool_pop(pool);
    if (power->lacks_memory)
        return ak_fail_memory(diags);
    /* A sum with a part missing would be too low, so one NAN spoils it. */
    for (size_t i = 0; i < reading->channel_count; i++) {
        const anekit_power_channel *channel = power->channels[i];
        if (channel->kind != ANEKIT_POWER_ENERGY)
            continue;
        reading->joules += channel->value;
        reading->unavailable = reading->unavailable ? reading->unavailable : channel->unavailable;
    }
    reading->seconds = (energy->sampled_ms - began_ms) / 1e3;
    reading->watts = reading->joules / reading->seconds;
    reading->channels = (const anekit_power_channel *const *)power->channels;
    *out = reading;
    return ANEKIT_OK;
}
