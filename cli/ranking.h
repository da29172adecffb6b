/* A classifier's best labels. */
#ifndef ANEKIT_CLI_RANKING_H
#define ANEKIT_CLI_RANKING_H

#include "results.h"

typedef struct cli_ranking {
    struct cli_ranked {
        const char *label;
        size_t index;
        double score;
    } * items;    /* best first */
    size_t count; /* 0 for a model without labels */
    bool are_probabilities;
} cli_ranking;

int cli_rank(cli_context *cli, const cli_model *model, const cli_results *results, size_t most,
             cli_ranking *out);
void cli_print_ranking(cli_context *cli, const cli_ranking *ranking);
/* Adds `top`, where there are labels. Takes the object, and returns NULL after a failure. */
json_t *cli_with_ranking(json_t *object, const cli_ranking *ranking);

#endif
