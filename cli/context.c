/* A command's memory, messages and clock. */
#include "cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

struct cli_cleanup {
    void (*release)(void *object);
    void *object;
    struct cli_cleanup *next;
};

static void *require_memory(void *memory)
{
    if (!memory) {
        fputs("anekit: error: out of memory\n", stderr);
        _Exit(CLI_FAILED);
    }
    return memory;
}

void cli_defer(cli_context *cli, void (*release)(void *object), void *object)
{
    struct cli_cleanup *cleanup = require_memory(malloc(sizeof *cleanup));
    *cleanup = (struct cli_cleanup){release, object, cli->cleanups};
    cli->cleanups = cleanup;
}

void cli_release(cli_context *cli)
{
    while (cli->cleanups) {
        struct cli_cleanup *cleanup = cli->cleanups;
        cli->cleanups = cleanup->next;
        cleanup->release(cleanup->object);
        free(cleanup);
    }
}

void *cli_alloc(cli_context *cli, size_t count, size_t size_bytes)
{
    void *memory = require_memory(calloc(count ? count : 1, size_bytes ? size_bytes : 1));
    cli_defer(cli, free, memory);
    return memory;
}

char *cli_vformat(cli_context *cli, const char *format, va_list args)
{
    va_list copy;
    va_copy(copy, args);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    size_t size_bytes = length > 0 ? (size_t)length + 1 : 1;
    char *text = cli_alloc(cli, size_bytes, 1);
    (void)vsnprintf(text, size_bytes, format, args);
    return text;
}

char *cli_format(cli_context *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = cli_vformat(cli, format, args);
    va_end(args);
    return text;
}

int cli_status(anekit_status status)
{
    return status == ANEKIT_OK                ? CLI_OK
           : status == ANEKIT_ERROR_NO_DEVICE ? CLI_NO_DEVICE
                                              : CLI_FAILED;
}

/* A script that asked for JSON gets the first error as JSON too. */
static void print_json_error(cli_context *cli, const anekit_diag *error)
{
    if (cli->json && !cli->has_printed_json)
        cli_print_json(
            cli, json_pack("{s{ss so so so so}}", "error", "code", error->code, "message",
                           cli_json_string(error->message), "file", cli_json_string(error->file),
                           "line", error->line ? json_integer(error->line) : json_null(), "column",
                           error->line ? json_integer(error->column) : json_null()));
}

void cli_flush_diags(cli_context *cli)
{
    fflush(stdout);
    fputs(anekit_diags_text(cli->diags), stderr);
    const anekit_diag *diag;
    for (size_t i = 0; (diag = anekit_diags_at(cli->diags, i)); i++)
        if (diag->severity == ANEKIT_SEVERITY_ERROR)
            print_json_error(cli, diag);
    anekit_diags_clear(cli->diags);
}

void cli_message(cli_context *cli, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = cli_printable(cli_vformat(cli, format, args));
    va_end(args);
    cli_flush_diags(cli);
    fprintf(stderr, "%s: %s\n", code == CLI_OK ? "note" : "error", message);
    if (code == CLI_USAGE)
        fprintf(stderr, "See 'anekit %s%s--help'.\n", cli->command ? cli->command->name : "",
                cli->command ? " " : "");
    if (code != CLI_OK)
        print_json_error(cli, &(anekit_diag){.code = code == CLI_USAGE ? "usage" : "failed",
                                             .message = message});
}

double cli_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double cli_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return count ? (samples[(count - 1) / 2] + samples[count / 2]) / 2 : 0;
}
