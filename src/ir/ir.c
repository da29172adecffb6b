/* Questions about modules and ops. */
#include "ir/ir.h"

#include "base/text.h"

#include <stdlib.h>

ak_module *ak_module_retain(const ak_module *module)
{
    ak_module *shared = (ak_module *)module;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void anekit_module_destroy(anekit_module *module)
{
    if (!module || atomic_fetch_sub(&module->references, 1) != 1)
        return;
    for (size_t i = 0; i < module->storage_count; i++)
        ak_storage_release(module->storages[i]);
    ak_arena_free(&module->arena);
    free(module);
}

static const ak_func *func_named(const ak_module *module, const char *name)
{
    const char *wanted = name ? name : module->default_function ? module->default_function : "main";
    for (size_t i = 0; i < module->func_count; i++)
        if (ak_streq(module->funcs[i]->info.name, wanted))
            return module->funcs[i];
    return !name && module->func_count > 0 ? module->funcs[0] : NULL;
}

anekit_status ak_module_find(const ak_module *module, const char *name, const ak_func **out,
                             anekit_diags *diags)
{
    *out = module ? func_named(module, name) : NULL;
    if (*out)
        return ANEKIT_OK;
    if (!module)
        return ak_fail_argument(diags, "the module is NULL");
    ak_text names = {0};
    for (size_t i = 0; i < module->func_count; i++)
        ak_text_printf(&names, "%s%s", i ? ", " : "", module->funcs[i]->info.name);
    ak_report(diags, ANEKIT_SEVERITY_ERROR, "no-such-function", &(ak_loc){module->source},
              "there is no function '%s'; the model has: %s", name ? name : "main",
              ak_text_string(&names));
    ak_text_free(&names);
    return ANEKIT_ERROR_ARGUMENT;
}

size_t anekit_module_function_count(const anekit_module *module)
{
    return module ? module->func_count : 0;
}

const anekit_function_info *anekit_module_function(const anekit_module *module, size_t index)
{
    return index < anekit_module_function_count(module) ? &module->funcs[index]->info : NULL;
}

const anekit_function_info *anekit_module_find_function(const anekit_module *module,
                                                        const char *name)
{
    const ak_func *func = module ? func_named(module, name) : NULL;
    return func ? &func->info : NULL;
}

size_t anekit_module_missing_weight_count(const anekit_module *module)
{
    return module ? module->missing_weight_count : 0;
}

static const char *const opset_names[] = {"ios15", "ios16", "ios17", "ios18", "ios19"};

int ak_opset_from_name(const char *name)
{
    for (int opset = AK_OPSET_FIRST; opset <= AK_OPSET_LAST; opset++)
        if (ak_streq(name, ak_opset_name(opset)))
            return opset;
    /* Apple's release after iOS 18 is iOS 26, and coremltools calls its opset so. */
    return ak_streq(name, "ios26") ? AK_OPSET_LAST : 0;
}

const char *ak_opset_name(int opset)
{
    bool is_known = opset >= AK_OPSET_FIRST && opset <= AK_OPSET_LAST;
    return is_known ? opset_names[opset - AK_OPSET_FIRST] : "unknown";
}

bool ak_is_identifier_char(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool ak_is_identifier(const char *name)
{
    static const char *const reserved[] = {"any",  "program", "func", "tensor", "list",
                                           "dict", "tuple",   "true", "false",  "state"};
    if (!*name || (*name >= '0' && *name <= '9'))
        return false;
    for (const char *at = name; *at; at++)
        if (!ak_is_identifier_char(*at))
            return false;
    for (size_t i = 0; i < AK_COUNT(reserved); i++)
        if (ak_streq(name, reserved[i]))
            return false;
    return anekit_dtype_from_name(name) == ANEKIT_DTYPE_INVALID;
}

const anekit_type *anekit_value_type(const anekit_value *value)
{
    return value ? &value->tensor.type : NULL;
}

anekit_value *anekit_value_result(const anekit_value *value, size_t index)
{
    return value && value->op && index < value->op->result_count ? value->op->results[index] : NULL;
}

bool ak_op_is(const ak_op *op, const char *name)
{
    return op && ak_streq(op->def->name, name);
}

ak_value *ak_op_arg(const ak_op *op, const char *param)
{
    int index = ak_param_index(op->def, param);
    return index >= 0 && op->args[index].count > 0 ? op->args[index].values[0] : NULL;
}

/* A call that holds just one parameter, for the call's accessors. */
static int call_with_param(const ak_op *op, const char *param, ak_call *call)
{
    int index = ak_param_index(op->def, param);
    call->def = op->def;
    if (index >= 0)
        call->args[index] = op->args[index].count ? &op->args[index].values[0]->tensor : NULL;
    return index;
}

double ak_op_float(const ak_op *op, const char *param)
{
    ak_call call;
    int index = call_with_param(op, param, &call);
    return index < 0 ? 0 : ak_call_float(&call, index);
}

int64_t ak_op_int(const ak_op *op, const char *param)
{
    ak_call call;
    int index = call_with_param(op, param, &call);
    return index < 0 ? 0 : ak_call_int(&call, index);
}

const char *ak_op_string(const ak_op *op, const char *param)
{
    ak_call call;
    int index = call_with_param(op, param, &call);
    return index < 0 ? "" : ak_call_string(&call, index);
}

const char *ak_op_label(const ak_op *op)
{
    if (op->result_count > 0)
        return op->results[0]->name;
    return op->name ? op->name : op->def->name;
}

bool ak_block_has_effects(const ak_block *block)
{
    for (size_t i = 0; i < block->op_count; i++)
        if (ak_op_has_effects(block->ops[i]))
            return true;
    return false;
}

bool ak_op_has_effects(const ak_op *op)
{
    for (size_t i = 0; i < op->block_count; i++)
        if (ak_block_has_effects(op->blocks[i]))
            return true;
    return op->def->op_class == AK_CLASS_WRITE_STATE;
}

static ak_tensor *tensors_of(ak_value *const *values, size_t count, ak_arena *scratch)
{
    ak_tensor *tensors = AK_NEW(scratch, ak_tensor, count);
    for (size_t i = 0; tensors && i < count; i++)
        tensors[i] = values[i]->tensor;
    return tensors;
}

anekit_status ak_op_call(const ak_op *op, ak_arena *scratch, ak_call *call, anekit_diags *diags)
{
    *call = (ak_call){op, op->def, op->opset, .scratch = scratch, .diags = diags};
    for (size_t i = 0; op->def->params[i].name; i++) {
        call->counts[i] = op->args[i].count;
        if (call->counts[i] == 0)
            continue;
        call->args[i] = tensors_of(op->args[i].values, call->counts[i], scratch);
        if (!call->args[i])
            return ak_fail_memory(diags);
    }
    call->results = tensors_of(op->results, op->result_count, scratch);
    call->result_count = op->result_count;
    return call->results ? ANEKIT_OK : ak_fail_memory(diags);
}

void ak_op_each_use(const ak_op *op, void (*visit)(void *context, const ak_value *value),
                    void *context)
{
    for (size_t i = 0; op->def->params[i].name; i++)
        for (size_t j = 0; j < op->args[i].count; j++)
            visit(context, op->args[i].values[j]);
    for (size_t i = 0; i < op->block_count; i++) {
        const ak_block *block = op->blocks[i];
        for (size_t j = 0; j < block->op_count; j++)
            ak_op_each_use(block->ops[j], visit, context);
        for (size_t j = 0; j < block->result_count; j++)
            visit(context, block->results[j]);
    }
}

anekit_status ak_block_walk(const ak_block *block,
                            anekit_status (*visit)(void *context, const ak_op *op), void *context)
{
    for (size_t i = 0; i < block->op_count; i++) {
        const ak_op *op = block->ops[i];
        for (size_t j = 0; j < op->block_count; j++)
            AK_TRY(ak_block_walk(op->blocks[j], visit, context));
        AK_TRY(visit(context, op));
    }
    return ANEKIT_OK;
}
