/* Slices, whose places may depend on data. Updates work in place if they can. */
#include "ops/slice.h"
#include "backend/cpu/lower/lower.h"

ak_cpu_view ak_updatable(ak_compiler *c, bool needs_dense, bool needs_working_type)
{
    const ak_op *op = c->op;
    ak_cpu_view x = ak_argument(c, 0);
    anekit_dtype working = ak_working_type(&x.type).dtype;
    bool is_apart = !needs_working_type || x.type.dtype == working;
    for (int param = 1; op->def->params[param].name; param++)
        is_apart &= !op->args[param].count || ak_argument(c, param).buffer != x.buffer;

    const ak_value *state = c->values[op->results[0]->id].next_in_state;
    if (is_apart && state) {
        ak_cpu_view memory = ak_view_get(c, state);
        if (ak_view_equal(&memory, &x)) {
            ak_detach_viewers(c, memory.buffer, op->id + 1);
            return memory;
        }
    }
    if (is_apart && x.type.dtype == working && ak_may_overwrite(c, &x) &&
        (!needs_dense || ak_view_is_dense(&x, NULL)))
        return x;
    return ak_duplicate(c, &x, working, NULL);
}

static ak_cpu_view sliced(const ak_cpu_view *x, const ak_slice *slice)
{
    ak_cpu_view out = *x;
    for (int axis = 0; axis < x->type.rank; axis++)
        out = ak_view_slice(&out, axis, slice->begin[axis], slice->extent.dims[axis],
                            slice->stride[axis]);
    return out;
}

typedef struct slice_step {
    ak_call call;
    ak_tensor *bounds[2];
    ak_ref bound_addresses[2];
    ak_cpu_view whole, part;
    ak_ref whole_address, part_address;
    bool updates;
} slice_step;

static anekit_status run_slice(void *data, ak_run *run)
{
    slice_step *step = data;
    for (int i = 0; i < 2; i++)
        step->bounds[i]->data = ak_at(step->bound_addresses[i]);
    step->call.diags = run->diags;
    ak_slice slice;
    AK_TRY(ak_slice_resolve(&step->call, &slice));
    ak_cpu_view place = sliced(&step->whole, &slice);
    int rank = 0;
    for (int axis = 0; axis < slice.extent.rank; axis++) {
        place.type.dims[rank] = place.type.dims[axis];
        place.strides[rank] = place.strides[axis];
        rank += !(slice.squeezed >> axis & 1);
    }
    place.type.rank = rank;
    if (!ak_shape_equal(&place.type, &step->part.type))
        return ak_call_run_error(
            &step->call, "the bounds select the shape %s, but the program needs %s",
            ak_shape_text(&place.type).text, ak_shape_text(&step->part.type).text);
    char *address = (char *)ak_at(step->whole_address) +
                    (place.offset - step->whole.offset) * (int64_t)ak_dtype_bytes(place.type.dtype);
    if (step->updates)
        ak_copy_views(run->cpu, address, &place, ak_at(step->part_address), &step->part);
    else
        ak_copy_views(run->cpu, ak_at(step->part_address), &step->part, address, &place);
    return ANEKIT_OK;
}

static void emit_moving_slice(ak_compiler *c, const ak_call *call, const ak_cpu_view *whole,
                              const ak_cpu_view *part, bool updates)
{
    slice_step step = {.call = *call, .whole = *whole, .part = *part, .updates = updates};
    ak_tensor *tensors = ak_plan_alloc(c, ak_param_count(call->def), sizeof *tensors);
    if (!tensors)
        return;
    for (int param = 0; call->def->params[param].name; param++) {
        if (call->args[param]) {
            tensors[param] = *call->args[param];
            step.call.args[param] = &tensors[param];
        }
    }
    step.call.results = NULL;
    step.call.scratch = &c->plan->scratch;
    ak_cpu_view bounds[2];
    for (int i = 0; i < 2; i++) {
        step.bounds[i] = &tensors[1 + updates + i];
        bounds[i] = ak_require_value(c, c->op->args[1 + updates + i].values[0],
                                     step.bounds[i]->type.dtype, NULL);
    }
    for (int i = 0; i < 2; i++)
        step.bound_addresses[i] = ak_reads(c, &bounds[i]);
    step.whole_address = updates ? ak_writes(c, whole) : ak_reads(c, whole);
    step.part_address = updates ? ak_reads(c, part) : ak_writes(c, part);
    AK_EMIT(c, updates ? "update" : "slice", run_slice, step);
}

static bool lower_slice(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_slice slice;
    if (ak_slice_resolve(call, &slice) != ANEKIT_OK)
        return false;
    ak_cpu_view x = ak_argument(c, 0);
    anekit_type type = *ak_result_type(c);
    type.dtype = x.type.dtype;
    if (slice.is_known) {
        ak_cpu_view place = sliced(&x, &slice);
        ak_cpu_view out = ak_reshaped(c, &place, &type);
        return ak_yield(c, &out);
    }
    ak_cpu_view out = ak_new_view(c, &type, NULL);
    emit_moving_slice(c, call, &x, &out, false);
    return ak_yield(c, &out);
}

static bool lower_slice_update(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_slice slice;
    if (ak_slice_resolve(call, &slice) != ANEKIT_OK)
        return false;
    ak_cpu_view update = ak_argument(c, 1);
    ak_cpu_view whole = ak_updatable(c, false, false);
    if (slice.is_known) {
        ak_cpu_view place = sliced(&whole, &slice);
        update = ak_reshaped(c, &update, &place.type);
        ak_emit_copy(c, &place, &update);
    } else {
        emit_moving_slice(c, call, &whole, &update, true);
    }
    return ak_yield(c, &whole);
}

const ak_lowering ak_slice_lowerings[] = {
    {"slice_by_index", lower_slice},
    {"slice_by_size", lower_slice},
    {"slice_update", lower_slice_update},
    {0},
};
