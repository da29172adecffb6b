/* Showing the checker's findings. */
#ifndef ANEKIT_CLI_FINDINGS_H
#define ANEKIT_CLI_FINDINGS_H

#include "cli.h"

/* As a compiler does: position, severity and message, the line with a caret, then the details. */
void cli_print_finding(cli_context *cli, FILE *to, const anekit_finding *finding);
/* NULL when memory has run out. */
json_t *cli_finding_json(const anekit_finding *finding);

#endif
