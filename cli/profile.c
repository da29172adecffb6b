#include "profile.h"

#include <stdlib.h>
#include <string.h>

enum {
    OPS_SHOWN = 20,
    MOST_RUNS = 1000
};

typedef struct kind {
    const char *op;
    size_t count;
    double ms, flops;
} kind;

CLI_RELEASER(release_profile, anekit_profile_destroy)

int cli_profile(cli_context *cli, anekit_request *request, size_t runs, anekit_profile **out)
{
    if (!cli_has(cli, "profile"))
        return CLI_OK;
    anekit_profile_options options = {sizeof options, runs < MOST_RUNS ? runs : MOST_RUNS};
    CLI_TRY(cli_status(anekit_request_profile(request, &options, out, cli->diags)));
    cli_defer(cli, release_profile, *out);
    return CLI_OK;
}

json_t *cli_with_profile(json_t *object, const anekit_profile *profile)
{
    if (!object || !profile)
        return object;
    json_t *ops = json_array();
    for (size_t i = 0; i < profile->op_count; i++) {
        const anekit_op_time *op = profile->ops[i];
        cli_json_append(&ops, json_pack("{so ss ss so so sf sf}", "name", cli_json_string(op->name),
                                        "op", op->op, "kernels", op->kernels, "shape",
                                        cli_json_shape(&op->type), "line",
                                        op->line ? json_integer(op->line) : json_null(), "ms",
                                        op->ms, "flops", op->flops));
    }
    if (json_object_set_new(object, "profile",
                            json_pack("{sf so}", "ms", profile->ms, "ops", ops)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static int slowest_kind_first(const void *left, const void *right)
{
    double a = ((const kind *)left)->ms, b = ((const kind *)right)->ms;
    return (a < b) - (a > b);
}

static int slowest_op_first(const void *left, const void *right)
{
    double a = ((const anekit_op_time *)left)->ms, b = ((const anekit_op_time *)right)->ms;
    return (a < b) - (a > b);
}

static void add_times(cli_table *table, const anekit_profile *profile, double ms, double flops)
{
    cli_cell(table, "%.3f", ms);
    cli_cell(table, "%.1f%%", profile->ms > 0 ? 100 * ms / profile->ms : 0);
    if (flops > 0 && ms > 0)
        cli_cell(table, "%.1f", flops / ms / 1e6);
    else
        cli_cell(table, "-");
}

static void print_kinds(cli_context *cli, const anekit_profile *profile)
{
    kind *kinds = cli_alloc(cli, profile->op_count, sizeof *kinds);
    size_t count = 0;
    for (size_t i = 0; i < profile->op_count; i++) {
        const anekit_op_time *op = profile->ops[i];
        const char *name = strstr(op->kernels, "attention") ? "attention" : op->op;
        kind *k = kinds;
        while (k < kinds + count && strcmp(k->op, name) != 0)
            k++;
        count += k == kinds + count;
        *k = (kind){name, k->count + 1, k->ms + op->ms, k->flops + op->flops};
    }
    qsort(kinds, count, sizeof *kinds, slowest_kind_first);
    cli_table table = {cli, "lrrrr"};
    cli_cells(&table, "op\tcount\tms\tshare\tGFLOP/s");
    for (size_t i = 0; i < count; i++) {
        cli_cell(&table, "%s", kinds[i].op);
        cli_cell(&table, "%zu", kinds[i].count);
        add_times(&table, profile, kinds[i].ms, kinds[i].flops);
    }
    cli_print_table(&table);
}

static void print_slowest(cli_context *cli, const anekit_profile *profile)
{
    anekit_op_time *ops = cli_alloc(cli, profile->op_count, sizeof *ops);
    for (size_t i = 0; i < profile->op_count; i++)
        ops[i] = *profile->ops[i];
    qsort(ops, profile->op_count, sizeof *ops, slowest_op_first);
    cli_table table = {cli, "llllrrr"};
    cli_cells(&table, "result\top\tshape\tkernels\tms\tshare\tGFLOP/s");
    for (size_t i = 0; i < profile->op_count && i < OPS_SHOWN; i++) {
        cli_cell(&table, "%s", ops[i].name);
        cli_cell(&table, "%s", ops[i].op);
        cli_cell(&table, "%s", ops[i].type.dtype ? cli_shape_text(cli, &ops[i].type) : "");
        cli_cell(&table, "%s", ops[i].kernels);
        add_times(&table, profile, ops[i].ms, ops[i].flops);
    }
    cli_print_table(&table);
    if (profile->op_count > OPS_SHOWN)
        printf("  and %zu more; --json lists them\n", profile->op_count - OPS_SHOWN);
}

void cli_print_profile(cli_context *cli, const anekit_profile *profile)
{
    if (!profile)
        return;
    printf("\nprofile  %.3f ms; an op's time includes the ops fused into it\n\n", profile->ms);
    print_kinds(cli, profile);
    putchar('\n');
    print_slowest(cli, profile);
}
