#include "page.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int check_target(cli_context *cli, const char *path, const bench_record *records,
                        size_t count)
{
    struct stat target, source;
    if (!*path)
        return cli_usage(cli, "the name of the file to write is empty");
    if (stat(path, &target) != 0)
        return CLI_OK;
    if (!S_ISREG(target.st_mode))
        return cli_fail(cli, "cannot write %s: it is there, and is not an ordinary file", path);
    for (size_t i = 0; i < count; i++)
        if (records[i].file && stat(records[i].file, &source) == 0 &&
            source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return cli_fail(cli, "cannot write %s: it is one of the runs to compare", path);
    return CLI_OK;
}

int bench_save(cli_context *cli, const char *path, bench_writer *write, const bench_record *records,
               size_t count)
{
    CLI_TRY(check_target(cli, path, records, count));
    /* A link stays a link: the file behind it is replaced. */
    char *resolved = realpath(path, NULL);
    cli_defer(cli, free, resolved);
    const char *target = resolved ? resolved : path;
    const char *draft = cli_format(cli, "%s.%ld.tmp", target, (long)getpid());
    FILE *out = fopen(draft, "wx");
    if (!out)
        return cli_fail(cli, "cannot write %s: %s", path, strerror(errno));
    if (write)
        write(cli, out, records, count);
    bool is_whole = fflush(out) == 0 && !ferror(out) && (!write || fsync(fileno(out)) == 0);
    is_whole = fclose(out) == 0 && is_whole;
    if (is_whole && write && rename(draft, target) == 0)
        return CLI_OK;
    int error = errno;
    unlink(draft);
    return is_whole && !write ? CLI_OK
                              : cli_fail(cli, "cannot write %s: %s", path, strerror(error));
}
