/* anekit cache */
#include "model.h"

#include <string.h>
#include <time.h>

CLI_RELEASER(release_listing, anekit_cache_listing_destroy)

static json_t *listing_json(const anekit_cache_listing *listing)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < listing->entry_count; i++) {
        const anekit_cache_entry *entry = listing->entries[i];
        json_array_append_new(entries, json_pack("{ss so so sI sI}", "key", entry->key, "label",
                                                 cli_json_string(entry->label), "path",
                                                 cli_json_string(entry->path), "size_bytes",
                                                 (json_int_t)entry->size_bytes, "last_used",
                                                 (json_int_t)entry->last_used));
    }
    return json_pack("{so sI so}", "folder", cli_json_string(listing->folder), "size_bytes",
                     (json_int_t)listing->size_bytes, "entries", entries);
}

static int list_cache(cli_context *cli)
{
    anekit_cache_listing *listing;
    CLI_TRY(cli_status(anekit_cache_list(cli_value(cli, "cache-dir"), &listing, cli->diags)));
    cli_defer(cli, release_listing, listing);
    if (cli->json)
        return cli_print_json(cli, listing_json(listing));
    printf("%s: %zu program%s, %.1f MB\n", listing->folder, listing->entry_count,
           listing->entry_count == 1 ? "" : "s", (double)listing->size_bytes / 1e6);
    cli_table table = {cli, "lrll"};
    if (listing->entry_count > 0)
        cli_cells(&table, "key\tMB\tlast used\tprogram");
    for (size_t i = 0; i < listing->entry_count; i++) {
        const anekit_cache_entry *entry = listing->entries[i];
        char when[32] = "";
        struct tm parts;
        if (localtime_r(&(time_t){entry->last_used}, &parts))
            (void)strftime(when, sizeof when, "%Y-%m-%d %H:%M", &parts);
        cli_cells(&table, cli_format(cli, "%.12s\t%.2f\t%s", entry->key,
                                     (double)entry->size_bytes / 1e6, when));
        cli_cell(&table, "%s", entry->label);
    }
    cli_print_table(&table);
    return CLI_OK;
}

static int clear_cache(cli_context *cli)
{
    size_t removed, kept;
    CLI_TRY(
        cli_status(anekit_cache_clear(cli_value(cli, "cache-dir"), &removed, &kept, cli->diags)));
    if (cli->json)
        return cli_print_json(
            cli, json_pack("{sI sI}", "removed", (json_int_t)removed, "kept", (json_int_t)kept));
    printf("removed %zu program%s%s\n", removed, removed == 1 ? "" : "s",
           kept ? cli_format(cli, ", and kept %zu in use", kept) : "");
    return CLI_OK;
}

static int run_cache(cli_context *cli)
{
    if (strcmp(cli->operands[0], "list") == 0)
        return list_cache(cli);
    if (strcmp(cli->operands[0], "clear") == 0)
        return clear_cache(cli);
    return cli_usage(cli, "'cache' takes list or clear, not '%s'", cli->operands[0]);
}

const cli_command cli_cache_command = {
    .name = "cache",
    .operands = "list|clear",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Show or empty the cache of programs compiled for the ANE",
    .example = "anekit cache list",
    .flags = {cli_cache_flags},
    .run = run_cache,
};
