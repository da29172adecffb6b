/* The three probes, and what they share with trace. */
#ifndef ANEKIT_CLI_PROBE_H
#define ANEKIT_CLI_PROBE_H

#include "cli.h"

#define PROBE_DOUBLE_LABEL "test double, not hardware"

/* Where results come from: hardware, chip, os_version, os_build and a `source` line for people. It
 * lasts as long as the command. CLI_NO_DEVICE where there is no framework. */
int probe_origin(cli_context *cli, json_t **out);
/* Drops the value when the command ends, and returns it. */
json_t *probe_hold(cli_context *cli, json_t *value);
/* A member that is a string, or "". */
const char *probe_text(const json_t *object, const char *key);

int probe_classes(cli_context *cli);
int probe_device(cli_context *cli);
int probe_power(cli_context *cli);

#endif
