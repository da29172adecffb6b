/* Finding the folder that --model or --adapter names. */
#ifndef ANEKIT_CLI_LLM_FETCH_H
#define ANEKIT_CLI_LLM_FETCH_H

#include "../cli.h"

/* Takes a folder or a hub name, and downloads what is missing of `files`, with a progress bar on a
 * terminal. *folder lasts until the command ends. */
int cli_fetch(cli_context *cli, const char *model, anekit_hub_files files, const char **folder);

#endif
