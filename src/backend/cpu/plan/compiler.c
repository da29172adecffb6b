#include "backend/cpu/plan/compiler.h"

bool ak_compiler_note(ak_compiler *c, anekit_status status)
{
    if (ak_compiler_ok(c))
        c->status = status;
    return ak_compiler_ok(c);
}

bool ak_compiler_check(ak_compiler *c, bool succeeded)
{
    if (!succeeded && ak_compiler_ok(c))
        c->status = ak_fail_memory(c->diags);
    return succeeded && ak_compiler_ok(c);
}

void *ak_plan_alloc(ak_compiler *c, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(&c->plan->arena, count, size_bytes);
    return ak_compiler_check(c, memory != NULL) ? memory : NULL;
}

bool ak_is_planned(const ak_value *value)
{
    const ak_tensor *tensor = &value->tensor;
    if (tensor->kind == AK_KIND_LIST || !ak_type_is_static(&tensor->type))
        return false;
    bool is_plain =
        tensor->type.dtype != ANEKIT_STRING && anekit_dtype_bits(tensor->type.dtype) % 8 == 0;
    if (is_plain || tensor->data)
        return true;
    return value->op ? value->op->def->op_class == AK_CLASS_CONSTEXPR
                     : value->block && !value->block->parent;
}

anekit_type ak_working_type(const anekit_type *type)
{
    anekit_type working = *type;
    if (AK_DTYPE(type->dtype) & AK_FLOATS)
        working.dtype = ANEKIT_FP32;
    return working;
}

ak_cpu_view ak_new_view(ak_compiler *c, const anekit_type *type, const ak_order *order)
{
    ak_buffer *buffer = ak_plan_alloc(c, 1, sizeof *buffer);
    if (!buffer)
        return ak_view_of(&c->stand_in, type, order);
    /* Widening may pass the limit on a declared tensor, where anekit_type_bytes gives 0. */
    size_t count = (size_t)ak_dims_product(type, 0, type->rank);
    *buffer = (ak_buffer){.size_bytes = (count * anekit_dtype_bits(type->dtype) + 7) / 8,
                          .block = c->block,
                          .next = c->buffers};
    c->buffers = buffer;
    return ak_view_of(buffer, type, order);
}

ak_cpu_view ak_new_floats(ak_compiler *c, size_t count)
{
    return ak_new_view(c, &(anekit_type){ANEKIT_FP32, 1, {(int64_t)count}}, NULL);
}

ak_cpu_view ak_new_thread_floats(ak_compiler *c, size_t count)
{
    return ak_new_floats(c, count * c->cpu->threads);
}

ak_cpu_view ak_constant_view(ak_compiler *c, const anekit_type *type, void *data)
{
    ak_cpu_view view = ak_new_view(c, type, NULL);
    view.buffer->kind = AK_BUFFER_CONSTANT;
    view.buffer->data = data;
    return view;
}

ak_cpu_view ak_scalar_view(ak_compiler *c, anekit_dtype dtype, double value)
{
    void *data = ak_plan_alloc(c, 1, sizeof(double));
    if (data)
        ak_store(dtype, data, 0, value);
    return ak_constant_view(c, &(anekit_type){dtype}, data);
}

ak_cpu_view ak_port_view(ak_compiler *c, size_t port, const anekit_type *type)
{
    ak_cpu_view view = ak_new_view(c, type, NULL);
    view.buffer->kind = AK_BUFFER_PORT;
    view.buffer->port = port;
    return view;
}

ak_cpu_view ak_view_get(ak_compiler *c, const ak_value *value)
{
    if (value->block && c->values[value->id].view)
        return *c->values[value->id].view;
    ak_cpu_view view = ak_constant_view(c, &value->tensor.type, value->tensor.data);
    view.buffer->origin = value;
    return view;
}

ak_cpu_view ak_argument(ak_compiler *c, int param)
{
    return ak_view_get(c, c->op->args[param].values[0]);
}

void ak_bind(ak_compiler *c, const ak_value *value, const ak_cpu_view *view)
{
    ak_value_info *info = &c->values[value->id];
    info->view = ak_arena_copy(&c->arena, view, sizeof *view);
    ak_compiler_check(c, info->view != NULL);
    view->buffer->last_op = AK_MAX(view->buffer->last_op, info->last_op);
    if (view->buffer->is_state && value->tensor.kind != AK_KIND_STATE) {
        info->next_viewer = view->buffer->viewers;
        view->buffer->viewers = value;
    }
}

bool ak_yield(ak_compiler *c, const ak_cpu_view *view)
{
    ak_bind(c, c->op->results[0], view);
    return true;
}

static void release_storage(void *storage)
{
    ak_storage_release(storage);
}

static anekit_status expand(const ak_recipe *recipe, ak_prepared *out, anekit_diags *diags)
{
    ak_tensor tensor;
    ak_storage *owner = NULL;
    AK_TRY(ak_constant_evaluate(recipe->source, &tensor, &owner, diags));
    size_t size_bytes = ak_bytes(&tensor);
    /* The result outlives the module, so it needs memory of its own. */
    if (!owner || owner->data != tensor.data) {
        ak_storage *copy = NULL;
        anekit_status status = ak_storage_alloc(size_bytes, "an expanded weight", &copy, diags);
        if (status == ANEKIT_OK && size_bytes)
            memcpy(copy->data, tensor.data, size_bytes);
        ak_storage_release(owner);
        AK_TRY(status);
        owner = copy;
    }
    *out = (ak_prepared){owner, release_storage, size_bytes};
    return ANEKIT_OK;
}

ak_ref ak_view_ref(ak_compiler *c, const ak_cpu_view *view)
{
    ak_buffer *buffer = view->buffer;
    if (buffer->origin && !buffer->data && buffer->size_bytes) {
        ak_recipe recipe = {.source = buffer->origin, .name = "expand", .make = expand};
        const ak_storage *storage = ak_prepare(c, &recipe);
        buffer->data = storage ? storage->data : NULL;
    }
    return (ak_ref){buffer, (ptrdiff_t)(view->offset * (int64_t)ak_dtype_bytes(view->type.dtype))};
}

static ak_ref use(ak_compiler *c, const ak_cpu_view *view)
{
    ak_step_info *next = &c->next_step;
    ak_compiler_check(c, AK_PUSH(&c->arena, next->buffers, next->buffer_count, view->buffer));
    return ak_view_ref(c, view);
}

ak_ref ak_reads(ak_compiler *c, const ak_cpu_view *view)
{
    if (!view->buffer)
        return (ak_ref){0};
    view->buffer->reader_count++;
    return use(c, view);
}

ak_ref ak_writes(ak_compiler *c, const ak_cpu_view *view)
{
    view->buffer->written_by = c->step_count + 1;
    return use(c, view);
}

ak_ref ak_updates(ak_compiler *c, const ak_cpu_view *view)
{
    view->buffer->reader_count++;
    return ak_writes(c, view);
}

void *ak_emit(ak_compiler *c, const char *name, ak_step_fn *run, const void *data,
              size_t size_bytes)
{
    ak_step_info info = c->next_step;
    c->next_step = (ak_step_info){0};
    void *copy = ak_plan_alloc(c, 1, size_bytes);
    if (!copy)
        return NULL;
    memcpy(copy, data, size_bytes);
    info.step = (ak_step){.run = run, .data = copy, .name = name, .op = c->op};
    return ak_compiler_check(c, AK_PUSH(&c->arena, c->steps, c->step_count, info)) ? copy : NULL;
}

void *ak_prepare(ak_compiler *c, const ak_recipe *recipe)
{
    ak_plan *plan = c->plan;
    ak_weight *weight = NULL;
    if (!ak_compiler_ok(c) ||
        !ak_compiler_note(c, ak_weight_acquire(&c->cpu->weights, recipe, &weight, c->diags)))
        return NULL;
    if (ak_compiler_check(c, AK_PUSH(&plan->arena, plan->weights, plan->weight_count, weight)))
        return ak_weight_object(weight);
    ak_weight_release(&c->cpu->weights, weight);
    return NULL;
}

bool ak_plan_own(ak_compiler *c, void *object, void (*destroy)(void *object))
{
    ak_plan *plan = c->plan;
    ak_prepared item = {object, destroy};
    bool is_kept = object && AK_PUSH(&plan->arena, plan->owned, plan->owned_count, item);
    if (object && !is_kept)
        destroy(object);
    return ak_compiler_check(c, is_kept);
}

bool ak_may_overwrite(const ak_compiler *c, const ak_cpu_view *view)
{
    const ak_buffer *buffer = view->buffer;
    ak_order order = ak_view_order(view);
    return buffer->kind == AK_BUFFER_PLANNED && buffer->block == c->block &&
           buffer->last_op <= c->op->id && ak_view_is_whole(view, &order);
}
