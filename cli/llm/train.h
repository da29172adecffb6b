/* What the parts of `anekit train` share. */
#ifndef ANEKIT_CLI_LLM_TRAIN_H
#define ANEKIT_CLI_LLM_TRAIN_H

#include "../cli.h"

/* train_signals.c */
/* From now on SIGINT, SIGTERM, SIGHUP and SIGUSR1 only ask the run to stop. */
void train_catch_signals(void);
/* The last that came, or 0. */
int train_signal(void);

/* train_team.c. The processes that mpirun started. */
typedef struct train_team train_team;
/* *out is NULL in a single process. */
int train_team_join(cli_context *cli, train_team **out);
/* NULL for NULL. */
const anekit_train_peers *train_team_peers(const train_team *team);
/* Stops all use of the trainer's memory. If all ranks end together and none is lost, it waits for
 * them and returns true. */
bool train_team_leave(train_team *team, bool ends_together);

/* train_report.c */
typedef struct train_report {
    cli_context *cli;
    const char *device;
    const anekit_train_info *info;
    bool is_silent, is_terminal, is_drawn, has_lost_output;
    bool has_stopped; /* as it was asked to */
    double drawn_ms, printed_ms;
    double loss, update_ms, tokens_per_update; /* recent averages */
    uint64_t updates, losses; /* in this process, and since the last line that stays */
} train_report;

bool train_show_progress(void *report, const char *step, uint64_t done, uint64_t total);
bool train_show_update(void *report, const anekit_train_update *update);
void train_show_start(const train_report *report);
/* Clears the line that is redrawn on a terminal. */
void train_erase(train_report *report);
int train_show_plan(cli_context *cli, const char *device, const anekit_train_plan *plan,
                    size_t lora_rank);

#endif
