#include "ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A NaN comes last, and of equal scores the earlier label first. */
static int compare_ranked(const void *left, const void *right)
{
    const struct cli_ranked *a = left, *b = right;
    double a_score = fmax(a->score, -INFINITY), b_score = fmax(b->score, -INFINITY);
    if (a_score != b_score)
        return a_score > b_score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

int cli_rank(cli_context *cli, const cli_model *model, const cli_results *results, size_t most,
             cli_ranking *out)
{
    const anekit_description *description = model->description;
    const cli_result *scores = NULL;
    *out = (cli_ranking){0};
    for (size_t i = 0; description->probabilities && i < results->count; i++)
        if (strcmp(results->items[i].name, description->probabilities) == 0)
            scores = &results->items[i];
    size_t count = description->label_count;
    if (!scores || anekit_type_count(&scores->array.type) != count)
        return CLI_OK;
    double *values = cli_alloc(cli, count, sizeof *values);
    anekit_array wide = {scores->array.type, values};
    wide.type.dtype = ANEKIT_FP64;
    CLI_TRY(cli_status(anekit_array_copy(&wide, &scores->array, cli->diags)));
    out->items = cli_alloc(cli, count, sizeof *out->items);
    for (size_t i = 0; i < count; i++)
        out->items[i] = (struct cli_ranked){description->labels[i], i, values[i]};
    qsort(out->items, count, sizeof *out->items, compare_ranked);
    out->count = count < most ? count : most;
    /* Converters put labels on logits as readily as on a softmax. */
    out->are_probabilities = scores->least >= 0 && fabs(scores->mean * (double)count - 1) < 0.02;
    return CLI_OK;
}

void cli_print_ranking(cli_context *cli, const cli_ranking *ranking)
{
    if (ranking->count == 0)
        return;
    cli_table table = {cli, "rrl"};
    cli_cells(&table,
              ranking->are_probabilities ? "rank\tprobability\tlabel" : "rank\tscore\tlabel");
    for (size_t i = 0; i < ranking->count; i++) {
        cli_cell(&table, "%zu", i + 1);
        if (ranking->are_probabilities)
            cli_cell(&table, "%.2f%%", 100 * ranking->items[i].score);
        else
            cli_cell(&table, "%.4g", ranking->items[i].score);
        cli_cell(&table, "%s", ranking->items[i].label);
    }
    putchar('\n');
    cli_print_table(&table);
}

json_t *cli_with_ranking(json_t *object, const cli_ranking *ranking)
{
    if (ranking->count == 0)
        return object;
    json_t *top = json_array();
    for (size_t i = 0; i < ranking->count; i++) {
        const struct cli_ranked *item = &ranking->items[i];
        cli_json_append(&top,
                        json_pack("{so sI so}", "label", cli_json_string(item->label), "index",
                                  (json_int_t)item->index, "score", cli_json_number(item->score)));
    }
    if (json_object_set_new(object, "top", top) == 0)
        return object;
    json_decref(object);
    return NULL;
}
