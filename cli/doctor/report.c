/* The report, on the screen and in its file. */
#include "../files.h"
#include "doctor.h"

#include <errno.h>
#include <string.h>

enum {
    MOST_LOG_LINES = 5
};

static void print_aside(cli_context *cli, const char *label, const char *text, size_t length)
{
    printf("        %-12s  %s\n", label, cli_printable(cli_format(cli, "%.*s", (int)length, text)));
}

static void print_end_of_log(cli_context *cli, const char *log)
{
    const char *start = log + strlen(log);
    for (int lines = 0; start > log; start--)
        if (start[-1] == '\n' && *start && ++lines == MOST_LOG_LINES)
            break;
    while (*start) {
        size_t length = strcspn(start, "\n");
        print_aside(cli, "printed:", start, length);
        start += length + (start[length] != '\0');
    }
}

void doctor_print_check(cli_context *cli, const json_t *entry)
{
    const char *status = doctor_text(entry, "status"), *advice = doctor_text(entry, "advice");
    bool has_failed = strcmp(status, "fail") == 0, is_coloured = cli_colour(stdout);
    const char *colour = has_failed ? "\033[31m" : strcmp(status, "pass") == 0 ? "\033[32m" : "";
    printf("  %s%s%s  %-12s  %s\n", is_coloured ? colour : "", has_failed ? "FAIL" : status,
           is_coloured ? "\033[0m" : "", doctor_text(entry, "name"),
           cli_printable(cli_format(cli, "%s", doctor_text(entry, "detail"))));
    print_end_of_log(cli, doctor_text(entry, "log"));
    if (*advice)
        print_aside(cli, "try:", advice, strlen(advice));
    fflush(stdout);
}

int doctor_save(cli_context *cli, const json_t *report, const char *path)
{
    cli_draft *draft;
    int error = cli_draft_open(cli, path, &draft);
    if (error)
        return error;
    if (json_dumpf(report, draft->stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) != 0)
        return errno ? errno : EIO;
    fputc('\n', draft->stream);
    return cli_draft_publish(draft);
}
