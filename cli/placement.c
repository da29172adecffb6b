#include "placement.h"

enum {
    MOST_ROWS = 12
};

static double engine_share(const anekit_placement *placement)
{
    double total = placement->engine_flops + placement->cpu_flops;
    return total > 0 ? placement->engine_flops / total : placement->engine_pieces > 0;
}

static void print_refused(cli_context *cli, const anekit_placement *placement)
{
    cli_table table = {cli, "llrl"};
    cli_cells(&table, "on the cpu\top\tline\trule");
    size_t shown = 0;
    for (size_t i = 0; i < placement->fallback_count && shown < MOST_ROWS; i++) {
        const anekit_fallback *item = placement->fallbacks[i];
        if (!item->rule)
            continue;
        cli_cell(&table, "%s", item->name);
        cli_cell(&table, "%s", item->op);
        cli_cell(&table, "%s", item->line ? cli_format(cli, "%u", (unsigned)item->line) : "");
        cli_cell(&table, "%s", item->rule);
        shown++;
    }
    if (shown == 0)
        return;
    putchar('\n');
    cli_print_table(&table);
    if (shown < placement->fallback_count)
        printf("and %zu more, which --json lists\n", placement->fallback_count - shown);
}

void cli_print_placement(cli_context *cli, const anekit_placement *placement)
{
    if (!placement || placement->cpu_pieces == 0)
        return;
    printf("engine   %.1f%% of the FLOPs, in %zu piece%s\n", 100 * engine_share(placement),
           placement->engine_pieces, placement->engine_pieces == 1 ? "" : "s");
    printf("cpu      %zu op%s, in %zu piece%s\n", placement->fallback_count,
           placement->fallback_count == 1 ? "" : "s", placement->cpu_pieces,
           placement->cpu_pieces == 1 ? "" : "s");
    print_refused(cli, placement);
}

json_t *cli_with_placement(json_t *object, const anekit_placement *placement)
{
    if (!placement)
        return object;
    json_t *fallback = json_array();
    for (size_t i = 0; i < placement->fallback_count; i++) {
        const anekit_fallback *item = placement->fallbacks[i];
        cli_json_append(&fallback, json_pack("{so ss so so so}", "name",
                                             cli_json_string(item->name), "op", item->op, "line",
                                             item->line ? json_integer(item->line) : json_null(),
                                             "rule", cli_json_string(item->rule), "reason",
                                             cli_json_string(item->reason)));
    }
    json_t *more = json_pack("{sI sI sf so}", "engine_pieces", (json_int_t)placement->engine_pieces,
                             "cpu_pieces", (json_int_t)placement->cpu_pieces, "engine_flops_share",
                             engine_share(placement), "fallback", fallback);
    bool failed = json_object_update(object, more) != 0;
    json_decref(more);
    if (failed)
        json_decref(object);
    return failed ? NULL : object;
}
