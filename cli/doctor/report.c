/* The report, on the screen and in its file. */
#include "doctor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool write_all(int descriptor, const json_t *report)
{
    FILE *stream = fdopen(descriptor, "w");
    if (!stream) {
        close(descriptor);
        return false;
    }
    mode_t mask = umask(0);
    umask(mask);
    (void)fchmod(descriptor, 0666 & ~mask);
    bool is_written = json_dumpf(report, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0 &&
                      fputc('\n', stream) != EOF && fflush(stream) == 0 && fsync(descriptor) == 0;
    return fclose(stream) == 0 && is_written;
}

int doctor_save(cli_context *cli, const json_t *report, const char *path)
{
    /* Renaming would put a file in the place of a device or a pipe. */
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return S_ISDIR(existing.st_mode) ? EISDIR : ENOTSUP;
    char *draft = cli_format(cli, "%s.XXXXXX", path);
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return errno;
    if (write_all(descriptor, report) && rename(draft, path) == 0)
        return 0;
    int error = errno ? errno : EIO;
    unlink(draft);
    return error;
}
