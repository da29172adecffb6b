#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int cli_make_folder(cli_context *cli, const char *path)
{
    char *prefix = cli_format(cli, "%s/", path);
    struct stat info;
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int cause = mkdir(prefix, 0777) == 0 ? 0 : errno;
        if (cause && !(stat(prefix, &info) == 0 && S_ISDIR(info.st_mode)))
            return cli_fail(cli, "cannot create the folder %s: %s", prefix,
                            cause == EEXIST ? "a file has that name" : strerror(cause));
        *slash = '/';
    }
    return *path ? CLI_OK : cli_usage(cli, "the folder's name is empty");
}

static void discard(void *object)
{
    cli_draft *draft = object;
    if (draft->stream)
        fclose(draft->stream);
    if (draft->name)
        unlink(draft->name);
}

int cli_draft_open(cli_context *cli, const char *path, cli_draft **out)
{
    cli_draft *draft = *out = cli_alloc(cli, 1, sizeof *draft);
    struct stat existing;
    if (!*path)
        return ENOENT;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return S_ISDIR(existing.st_mode) ? EISDIR : ENOTSUP;
    char *resolved = realpath(path, NULL);
    draft->target = cli_format(cli, "%s", resolved ? resolved : path);
    free(resolved);
    static unsigned count;
    const char *name = cli_format(cli, "%s.%ld-%u.part", draft->target, (long)getpid(), count++);
    int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;
    draft->name = name;
    cli_defer(cli, discard, draft);
    draft->stream = fdopen(descriptor, "w");
    if (draft->stream)
        return 0;
    close(descriptor);
    return ENOMEM;
}

int cli_draft_publish(cli_draft *draft)
{
    errno = 0;
    bool is_whole =
        fflush(draft->stream) == 0 && !ferror(draft->stream) && fsync(fileno(draft->stream)) == 0;
    is_whole = fclose(draft->stream) == 0 && is_whole;
    draft->stream = NULL;
    if (!is_whole || rename(draft->name, draft->target) != 0)
        return errno ? errno : EIO;
    draft->name = NULL;
    return 0;
}

void cli_draft_discard(cli_draft *draft)
{
    discard(draft);
    *draft = (cli_draft){0};
}
