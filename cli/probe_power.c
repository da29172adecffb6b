/* anekit probe power */
#include "probe.h"

#include <errno.h>
#include <time.h>

CLI_RELEASER(release_power, anekit_power_destroy)

static const char *const kinds[] = {"energy", "state", "dvfs", "traffic"};

static json_t *channel_json(const anekit_power_channel *channel)
{
    json_t *states = channel->state_count ? json_array() : json_null();
    for (size_t i = 0; i < channel->state_count; i++) {
        const anekit_power_state *state = &channel->states[i];
        cli_json_append(&states,
                        json_pack("{so sI sf}", "name", cli_json_string(state->name), "ticks",
                                  (json_int_t)state->ticks, "share", state->share));
    }
    return json_pack("{ss ss ss so so so so ss?}", "kind", kinds[channel->kind], "group",
                     channel->group, "subgroup", channel->subgroup, "name",
                     cli_json_string(channel->name), "value", cli_json_number(channel->value),
                     "unit", cli_json_string(channel->unit), "states", states, "unavailable",
                     channel->unavailable);
}

static json_t *reading_json(const anekit_power_reading *reading)
{
    json_t *channels = json_array();
    for (size_t i = 0; i < reading->channel_count; i++)
        cli_json_append(&channels, channel_json(reading->channels[i]));
    return json_pack("{sf so so ss? so}", "seconds", reading->seconds, "joules",
                     cli_json_number(reading->joules), "watts", cli_json_number(reading->watts),
                     "unavailable", reading->unavailable, "channels", channels);
}

static const char *channel_text(cli_context *cli, const anekit_power_channel *channel)
{
    if (channel->unavailable)
        return cli_format(cli, "unavailable: %s", channel->unavailable);
    const char *text =
        channel->state_count ? "" : cli_format(cli, "%.6g %s", channel->value, channel->unit);
    for (size_t i = 0; i < channel->state_count; i++)
        if (channel->states[i].ticks > 0)
            text = cli_format(cli, "%s%s%s %.1f%%", text, *text ? ", " : "",
                              channel->states[i].name, 100 * channel->states[i].share);
    return text;
}

static void print_reading(const anekit_power_reading *reading)
{
    cli_context scratch = {0};
    printf("\nEngine power over %.2f s: ", reading->seconds);
    if (reading->unavailable)
        puts("unavailable");
    else
        printf("%.4g W\n", reading->watts);
    cli_table table = {&scratch, "llll"};
    cli_cells(&table, "kind\tgroup\tchannel\treading");
    for (size_t i = 0; i < reading->channel_count; i++) {
        const anekit_power_channel *channel = reading->channels[i];
        cli_cell(&table, "%s", kinds[channel->kind]);
        cli_cell(&table, "%s%s%s", channel->group, *channel->subgroup ? " / " : "",
                 channel->subgroup);
        cli_cell(&table, "%s", channel->name);
        cli_cell(&table, "%s", channel_text(&scratch, channel));
    }
    cli_print_table(&table);
    fflush(stdout);
    cli_release(&scratch);
}

static void pause_for(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

int probe_power(cli_context *cli)
{
    double seconds = 1;
    uint64_t count = 1;
    json_t *report;
    anekit_power *power;
    CLI_TRY(cli_number(cli, "seconds", 0.01, 3600, &seconds));
    CLI_TRY(cli_integer(cli, "count", 1, 10000, &count));
    CLI_TRY(probe_origin(cli, &report));
    CLI_TRY(cli_status(anekit_power_create(&power, cli->diags)));
    cli_defer(cli, release_power, power);
    if (!cli->json)
        printf("%s\nThe figures are for all processes together.\n", probe_text(report, "source"));
    json_t *samples = probe_hold(cli, json_array());
    for (uint64_t i = 0; i < count; i++) {
        pause_for(seconds);
        const anekit_power_reading *reading;
        CLI_TRY(cli_status(anekit_power_read(power, &reading, cli->diags)));
        if (!cli->json)
            print_reading(reading);
        else if (json_array_append_new(samples, reading_json(reading)) != 0)
            return cli_fail(cli, "out of memory");
    }
    json_object_set(report, "samples", samples);
    return cli->json ? cli_print_json(cli, json_incref(report)) : CLI_OK;
}
