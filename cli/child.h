/* Running a risky step in a new process, with a deadline. */
#ifndef ANEKIT_CLI_CHILD_H
#define ANEKIT_CLI_CHILD_H

#include "cli.h"

#include <limits.h>

/* The descriptor on which a child sends its messages, a line of JSON each. Apple's frameworks
 * print on the usual two. */
#define CLI_CHILD_CHANNEL 3

typedef struct cli_child {
    const char *log;     /* the end of what it printed */
    const char *mishap;  /* NULL if it exited by itself with 0; else such as "crashed with ..." */
    double step_seconds; /* the deadline, which each message starts again */
    void (*on_message)(void *context, json_t *message);
    void *context;
} cli_child;

/* Runs this executable again with the arguments, which end with NULL. */
void cli_run_child(cli_context *cli, const char **arguments, cli_child *child);
/* In the child: sends the message and drops it. Ends the process if it cannot. */
void cli_tell_parent(json_t *message);
/* After a failure, errno has the cause. */
bool cli_find_executable(char path[PATH_MAX]);

#endif
