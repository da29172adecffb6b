/* anekit inspect: a function's ops, FLOPs, weights and layouts on the chip. */
#include "inspect.h"

#include <inttypes.h>

static json_t *layout_json(const anekit_chip_layout *layout)
{
    if (layout->problem)
        return json_null();
    const int64_t *dims = layout->type.dims;
    return json_pack("{ss sI sI sI sI sI so sI sI}", "dtype", anekit_dtype_name(layout->type.dtype),
                     "n", (json_int_t)dims[0], "c", (json_int_t)dims[1], "d", (json_int_t)dims[2],
                     "h", (json_int_t)dims[3], "w", (json_int_t)dims[4], "strides",
                     inspect_numbers_json((const uint64_t *)layout->strides_bytes, 5), "interleave",
                     (json_int_t)layout->interleave, "bytes", (json_int_t)layout->size_bytes);
}

/* A whole number, since reals are printed to nine digits. */
static json_t *flops_json(const anekit_summary *summary, double flops)
{
    return summary->shape_problem ? json_null()
           : flops < 0x1p62       ? json_integer((json_int_t)flops)
                                  : cli_json_number(flops);
}

void inspect_add_summary(json_t *function, const anekit_summary *summary)
{
    json_t *ops = json_array(), *weights = json_array();
    for (size_t i = 0; i < summary->op_count; i++) {
        const anekit_op_total *total = summary->ops[i];
        json_array_append_new(ops, json_pack("{ss sI so}", "op", total->op, "count",
                                             (json_int_t)total->count, "flops",
                                             flops_json(summary, total->flops)));
    }
    for (size_t i = 0; i < summary->weight_count; i++) {
        const anekit_weight_total *total = summary->weights[i];
        json_array_append_new(weights,
                              json_pack("{ss sI sI sI}", "dtype", anekit_dtype_name(total->dtype),
                                        "tensors", (json_int_t)total->tensor_count, "elements",
                                        (json_int_t)total->element_count, "bytes",
                                        (json_int_t)total->size_bytes));
    }
    json_object_update_new(function,
                           json_pack("{so so sb so sI so}", "ops", ops, "flops",
                                     flops_json(summary, summary->flops), "flops_approximate",
                                     summary->is_approximate, "shape_problem",
                                     cli_json_string(summary->shape_problem), "weight_bytes",
                                     (json_int_t)summary->weight_bytes, "weights", weights));
    json_t *inputs = json_object_get(function, "inputs");
    for (size_t i = 0, count = json_array_size(inputs); i < summary->layout_count; i++) {
        const anekit_chip_layout *layout = summary->layouts[i];
        json_t *port = i < count ? json_array_get(inputs, i)
                                 : json_array_get(json_object_get(function, "outputs"), i - count);
        json_object_set_new(port, "layout", layout_json(layout));
        if (layout->problem)
            json_object_set_new(port, "layout_problem", json_string(layout->problem));
    }
}

static void print_layouts(cli_context *cli, const anekit_summary *summary)
{
    cli_table table = {cli, "llrrrrrlrr"};
    cli_cells(&table, "on the chip (predicted)\ttype\tN\tC\tD\tH\tW\tstrides in bytes\tinterleave\t"
                      "bytes");
    for (size_t i = 0; i < summary->layout_count; i++) {
        const anekit_chip_layout *layout = summary->layouts[i];
        cli_cell(&table, "%s", layout->name);
        if (layout->problem) {
            cli_cells(&table, cli_format(cli, "\t\t\t\t\t\tnone: %s\t\t", layout->problem));
            continue;
        }
        cli_cell(&table, "%s", anekit_dtype_name(layout->type.dtype));
        for (size_t axis = 0; axis < 5; axis++)
            cli_cell(&table, "%" PRId64, layout->type.dims[axis]);
        cli_cell(&table, "%s",
                 inspect_numbers_text(cli, (const uint64_t *)layout->strides_bytes, 5));
        cli_cell(&table, "%" PRIu32, layout->interleave);
        cli_cell(&table, "%" PRIu64, layout->size_bytes);
    }
    cli_print_table(&table);
}

static void print_ops(cli_context *cli, const anekit_summary *summary)
{
    cli_table table = {cli, "lrr"};
    cli_cells(&table, summary->flops > 0 ? "op\tcount\twork" : "op\tcount\t");
    for (size_t i = 0; i < summary->op_count; i++) {
        const anekit_op_total *total = summary->ops[i];
        cli_cell(&table, "%s", total->op);
        cli_cell(&table, "%zu", total->count);
        cli_cell(&table, "%s", total->flops > 0 ? inspect_amount(cli, total->flops, "FLOP") : "");
    }
    cli_print_table(&table);
}

static void print_weights(cli_context *cli, const anekit_summary *summary)
{
    cli_table table = {cli, "lrrr"};
    cli_cells(&table, "weights\ttensors\telements\tsize");
    for (size_t i = 0; i < summary->weight_count; i++) {
        const anekit_weight_total *total = summary->weights[i];
        cli_cell(&table, "%s", anekit_dtype_name(total->dtype));
        cli_cell(&table, "%zu", total->tensor_count);
        cli_cell(&table, "%" PRIu64, total->element_count);
        cli_cell(&table, "%s", inspect_amount(cli, (double)total->size_bytes, "B"));
    }
    cli_print_table(&table);
}

void inspect_print_summary(cli_context *cli, const anekit_summary *summary)
{
    putchar('\n');
    print_layouts(cli, summary);
    putchar('\n');
    print_ops(cli, summary);
    if (summary->weight_count > 0) {
        putchar('\n');
        print_weights(cli, summary);
    }
    putchar('\n');
    if (summary->shape_problem)
        inspect_field(cli, "FLOPs", "unknown without --shape: %s", summary->shape_problem);
    else
        inspect_field(cli, "FLOPs", "%s per run%s", inspect_amount(cli, summary->flops, "FLOP"),
                      summary->is_approximate ? ", roughly: loops, branches or sizes depend on data"
                                              : "");
    inspect_field(cli, "weight bytes", "%s",
                  inspect_amount(cli, (double)summary->weight_bytes, "B"));
}
