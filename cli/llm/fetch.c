#include "fetch.h"

#include <string.h>
#include <unistd.h>

#define BAR_WIDTH 20
#define REDRAW_MS 100

typedef struct meter {
    bool is_terminal, is_drawn;
    char file[33];
    uint64_t first_bytes; /* what an earlier run had fetched */
    double began_ms, drawn_ms;
} meter;

CLI_RELEASER(release_snapshot, anekit_snapshot_destroy)

static void erase(meter *bar)
{
    if (bar->is_drawn)
        (void)fputs("\r\033[K", stderr);
    bar->is_drawn = false;
}

static bool show_progress(void *context, const char *file, uint64_t done, uint64_t total)
{
    meter *bar = context;
    if (total == 0)
        return true;
    char name[sizeof bar->file];
    (void)snprintf(name, sizeof name, "%s", file);
    double now_ms = cli_now_ms();
    if (strcmp(cli_printable(name), bar->file) != 0 || done < bar->first_bytes) {
        memcpy(bar->file, name, sizeof name);
        bar->first_bytes = done;
        bar->began_ms = now_ms;
        if (!bar->is_terminal && total >= 1000000)
            (void)fprintf(stderr, "downloading %s (%.1f MB)\n", name, (double)total / 1e6);
    }
    if (!bar->is_terminal || (bar->is_drawn && done < total && now_ms < bar->drawn_ms + REDRAW_MS))
        return true;
    char cells[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++)
        cells[i] = (double)(i + 1) / BAR_WIDTH <= (double)done / (double)total ? '#' : '-';
    (void)fprintf(stderr, "\r%s [%s] %.0f/%.0f MB, %.1f MB/s\033[K", name, cells,
                  (double)done / 1e6, (double)total / 1e6,
                  (double)(done - bar->first_bytes) / 1e3 / (now_ms - bar->began_ms + 1));
    bar->is_drawn = true;
    bar->drawn_ms = now_ms;
    return true;
}

int cli_fetch(cli_context *cli, const char *model, anekit_hub_files files, const char **folder)
{
    meter bar = {.is_terminal = isatty(STDERR_FILENO)};
    anekit_hub_options options = {sizeof options, .files = files, .progress = show_progress,
                                  .progress_context = &bar};
    anekit_snapshot *snapshot;
    anekit_status status = anekit_hub_fetch(model, &options, &snapshot, cli->diags);
    erase(&bar);
    CLI_TRY(cli_status(status));
    cli_defer(cli, release_snapshot, snapshot);
    cli_flush_diags(cli);
    *folder = snapshot->folder;
    return CLI_OK;
}
