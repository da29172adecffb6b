#include "../files.h"
#include "page.h"

#include <string.h>
#include <sys/stat.h>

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
    cli_draft *draft;
    int error = cli_draft_open(cli, path, &draft);
    if (!error && write) {
        write(cli, draft->stream, records, count);
        error = cli_draft_publish(draft);
    }
    cli_draft_discard(draft);
    return error ? cli_fail(cli, "cannot write %s: %s", path, strerror(error)) : CLI_OK;
}
