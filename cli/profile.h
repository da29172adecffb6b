/* Measuring and showing the time of each op. */
#ifndef ANEKIT_CLI_PROFILE_H
#define ANEKIT_CLI_PROFILE_H

#include "cli.h"

/* Leaves *out alone without --profile. The profile lasts as long as the command. */
int cli_profile(cli_context *cli, anekit_request *request, size_t runs, anekit_profile **out);
/* Both accept a NULL profile. The second adds a key; NULL when memory has run out. */
void cli_print_profile(cli_context *cli, const anekit_profile *profile);
json_t *cli_with_profile(json_t *object, const anekit_profile *profile);

#endif
