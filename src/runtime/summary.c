/* Counting a function's ops, FLOPs and weights, and predicting the layouts of its ports. */
#include "backend/sim/sim.h"
#include "base/map.h"
#include "chip/cost.h"
#include "passes/passes.h"

#include <anekit/summary.h>

#include <inttypes.h>
#include <stdlib.h>

enum {
    LONGEST_PARAMETER = 64 /* elements in a list of sizes, axes or flags */
};

typedef struct owned_summary {
    anekit_summary summary;
    ak_arena arena;
} owned_summary;

typedef struct tally {
    anekit_summary *summary;
    ak_arena *arena, scratch;
    anekit_diags *diags;
    anekit_op_total **ops;
    ak_map ops_by_name, seen_blobs;
    anekit_weight_total weights[AK_DTYPE_COUNT];
} tally;

static bool is_weight(const ak_value *value)
{
    const anekit_type *type = &value->tensor.type;
    bool may_be_parameter = type->dtype == ANEKIT_INT32 || type->dtype == ANEKIT_BOOL;
    return value->blob_path ||
           (type->dtype != ANEKIT_STRING &&
            anekit_type_count(type) > (may_be_parameter ? LONGEST_PARAMETER : 1));
}

static anekit_status count_weight(tally *self, const ak_value *literal)
{
    if (literal->blob_path) {
        char *key = ak_arena_format(&self->scratch, "%" PRIu64 " %s", literal->blob_offset,
                                    literal->blob_path);
        if (key && ak_map_get_name(&self->seen_blobs, key))
            return ANEKIT_OK;
        if (!key || !ak_map_put_name(&self->seen_blobs, key, key))
            return ak_fail_memory(self->diags);
    }
    const anekit_type *type = &literal->tensor.type;
    anekit_weight_total *total = &self->weights[type->dtype];
    total->dtype = type->dtype;
    total->tensor_count++;
    total->element_count += anekit_type_count(type);
    total->size_bytes += anekit_type_bytes(type);
    return ANEKIT_OK;
}

static anekit_status count_op(void *context, const ak_op *op)
{
    tally *self = context;
    anekit_op_total *total = ak_map_get_name(&self->ops_by_name, op->def->name);
    if (!total) {
        total = AK_NEW(self->arena, anekit_op_total, 1);
        if (!total || !ak_map_put_name(&self->ops_by_name, op->def->name, total) ||
            !AK_PUSH(self->arena, self->ops, self->summary->op_count, total))
            return ak_fail_memory(self->diags);
        total->op = op->def->name;
    }
    total->count++;
    for (size_t i = 0; op->def->params[i].name; i++)
        for (size_t j = 0; j < op->args[i].count; j++)
            if (!op->args[i].values[j]->block && is_weight(op->args[i].values[j]))
                AK_TRY(count_weight(self, op->args[i].values[j]));
    return ANEKIT_OK;
}

static int compare_ops(const void *first, const void *second)
{
    const anekit_op_total *a = *(anekit_op_total *const *)first;
    const anekit_op_total *b = *(anekit_op_total *const *)second;
    return a->count == b->count ? strcmp(a->op, b->op) : a->count > b->count ? -1 : 1;
}

static int compare_weights(const void *first, const void *second)
{
    const anekit_weight_total *a = first, *b = second;
    if (a->size_bytes == b->size_bytes)
        return (int)b->dtype - (int)a->dtype;
    return a->size_bytes > b->size_bytes ? -1 : 1;
}

static anekit_status count_contents(tally *self, const ak_func *func)
{
    anekit_summary *summary = self->summary;
    AK_TRY(ak_block_walk(func->body, count_op, self));
    if (summary->op_count > 0)
        qsort(self->ops, summary->op_count, sizeof *self->ops, compare_ops);
    summary->ops = (const anekit_op_total *const *)self->ops;

    qsort(self->weights, AK_DTYPE_COUNT, sizeof *self->weights, compare_weights);
    const anekit_weight_total **weights =
        AK_NEW(self->arena, const anekit_weight_total *, AK_DTYPE_COUNT);
    const anekit_weight_total *kept =
        ak_arena_copy(self->arena, self->weights, sizeof self->weights);
    if (!weights || !kept)
        return ak_fail_memory(self->diags);
    for (size_t i = 0; i < AK_DTYPE_COUNT && kept[i].tensor_count > 0; i++) {
        weights[summary->weight_count++] = &kept[i];
        summary->weight_bytes += kept[i].size_bytes;
    }
    summary->weights = weights;
    return ANEKIT_OK;
}

static anekit_status note_dependence(void *depends, const ak_op *op)
{
    *(bool *)depends |= op->is_dynamic || op->block_count > 0;
    return ANEKIT_OK;
}

static bool depends_on_data(const ak_func *func)
{
    bool depends = false;
    (void)ak_block_walk(func->body, note_dependence, &depends);
    return depends;
}

/* Folding may compute on weights, so it is done only where it can settle a size or a branch. */
static anekit_status settle(const ak_func *func, const anekit_summary_options *options,
                            ak_module **out, anekit_diags *diags)
{
    ak_module *fixed;
    AK_TRY(ak_specialize(func, options->shapes, options->shape_count, &fixed, diags));
    func = fixed->funcs[0];
    anekit_status status =
        depends_on_data(func) ? ak_fold(func, out, diags) : ak_prune(func, out, diags);
    anekit_module_destroy(fixed);
    return status;
}

static anekit_status count_flops(tally *self, const ak_func *func)
{
    anekit_estimate work;
    /* FLOPs are the same on every chip. */
    AK_TRY(ak_cost_count_work(func, ak_chip_of(AK_M4), &self->scratch, &work, self->diags));
    for (size_t i = 0; i < work.op_count; i++) {
        anekit_op_total *total = ak_map_get_name(&self->ops_by_name, work.ops[i]->op);
        if (total)
            total->flops += work.ops[i]->flops;
        self->summary->flops += work.ops[i]->flops;
    }
    self->summary->is_approximate = depends_on_data(func);
    return ANEKIT_OK;
}

static void lay_out(const anekit_type *declared, anekit_chip_layout *out)
{
    bool becomes_fp16 = AK_DTYPE(declared->dtype) & (AK_FLOATS | AK_BOOL);
    if (!ak_type_is_static(declared))
        out->problem = "its shape is not fixed";
    else if (anekit_type_count(declared) == 0)
        out->problem = "it is empty";
    else if (declared->rank > AK_CHIP_MAX_RANK)
        out->problem = "it has more than 5 axes";
    else if (!becomes_fp16 && !(AK_DTYPE(declared->dtype) & AK_BYTES))
        out->problem = "the chip lacks its type";
    if (out->problem)
        return;
    /* Axes count from the last, W. Only a tensor of rank 5 has a depth. */
    static const int axes_without_depth[] = {4, 3, 1, 0};
    out->type = (anekit_type){becomes_fp16 ? ANEKIT_FP16 : declared->dtype, 5, {1, 1, 1, 1, 1}};
    for (int back = 0; back < declared->rank; back++)
        out->type.dims[declared->rank == 5 ? 4 - back : axes_without_depth[back]] =
            declared->dims[declared->rank - 1 - back];
    if (anekit_type_count(&out->type) == 0) {
        *out = (anekit_chip_layout){out->name, out->kind, "it is too large"};
        return;
    }
    ak_layout layout = ak_sim_layout(&out->type);
    memcpy(out->strides_bytes, layout.strides_bytes, sizeof out->strides_bytes);
    out->size_bytes = layout.size_bytes;
    out->interleave = 1;
}

static anekit_status lay_out_ports(tally *self, const anekit_function_info *info)
{
    size_t count = info->input_count + info->output_count;
    const anekit_chip_layout **layouts = AK_NEW(self->arena, const anekit_chip_layout *, count + 1);
    for (size_t i = 0; layouts && i < count; i++) {
        const anekit_port *port =
            i < info->input_count ? info->inputs[i] : info->outputs[i - info->input_count];
        anekit_chip_layout *layout = AK_NEW(self->arena, anekit_chip_layout, 1);
        if (!layout || !(layout->name = ak_arena_strdup(self->arena, port->name)))
            return ak_fail_memory(self->diags);
        layout->kind = port->kind;
        lay_out(&port->type, layout);
        layouts[i] = layout;
    }
    self->summary->layouts = layouts;
    self->summary->layout_count = count;
    return layouts ? ANEKIT_OK : ak_fail_memory(self->diags);
}

static anekit_status summarize(tally *self, const ak_func *func,
                               const anekit_summary_options *options)
{
    AK_TRY(count_contents(self, func));
    ak_module *settled = NULL;
    anekit_diags *reasons = anekit_diags_create();
    anekit_status status = settle(func, options, &settled, reasons);
    const anekit_diag *reason = anekit_diags_at(reasons, 0);
    if (status == ANEKIT_OK) {
        func = settled->funcs[0];
        status = count_flops(self, func);
    } else if (status != ANEKIT_ERROR_MEMORY && options->shape_count == 0 && reason) {
        self->summary->shape_problem = ak_arena_strdup(self->arena, reason->message);
        status = self->summary->shape_problem ? ANEKIT_OK : ak_fail_memory(self->diags);
    } else {
        ak_diags_move(self->diags, reasons);
    }
    if (status == ANEKIT_OK)
        status = lay_out_ports(self, &func->info);
    anekit_diags_destroy(reasons);
    anekit_module_destroy(settled);
    return status;
}

anekit_status anekit_module_summarize(const anekit_module *module,
                                      const anekit_summary_options *given, anekit_summary **out,
                                      anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "the place for the summary is NULL");
    *out = NULL;
    anekit_summary_options options;
    const ak_func *func;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    AK_TRY(ak_module_find(module, options.function, &func, diags));
    owned_summary *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ak_fail_memory(diags);
    tally self = {&owned->summary, &owned->arena, .diags = diags};
    anekit_status status = summarize(&self, func, &options);
    ak_map_free(&self.ops_by_name);
    ak_map_free(&self.seen_blobs);
    ak_arena_free(&self.scratch);
    if (status == ANEKIT_OK)
        *out = &owned->summary;
    else
        anekit_summary_destroy(&owned->summary);
    return status;
}

void anekit_summary_destroy(anekit_summary *summary)
{
    if (summary)
        ak_arena_free(&((owned_summary *)summary)->arena);
    free(summary);
}
