/* Showing what runs on the engine and what fell back to the CPU. Both accept NULL. */
#ifndef ANEKIT_CLI_PLACEMENT_H
#define ANEKIT_CLI_PLACEMENT_H

#include "cli.h"

/* Prints nothing unless something fell back. */
void cli_print_placement(cli_context *cli, const anekit_placement *placement);
/* Adds keys to an object. NULL, which drops the object, when memory has run out. */
json_t *cli_with_placement(json_t *object, const anekit_placement *placement);

#endif
