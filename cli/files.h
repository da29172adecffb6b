/* Making folders, and writing files whole or not at all. */
#ifndef ANEKIT_CLI_FILES_H
#define ANEKIT_CLI_FILES_H

#include "cli.h"

/* Creates a folder and those above it. */
int cli_make_folder(cli_context *cli, const char *path);

/* A file under a temporary name. Unless it is published, it is removed when the command ends. */
typedef struct cli_draft {
    FILE *stream;
    const char *name, *target;
} cli_draft;

/* Both return 0 or an errno value. Only an ordinary file is replaced; a link stays a link, and the
 * file behind it is replaced. Child processes do not inherit the stream. */
int cli_draft_open(cli_context *cli, const char *path, cli_draft **out);
int cli_draft_publish(cli_draft *draft);
void cli_draft_discard(cli_draft *draft);

#endif
