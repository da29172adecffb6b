/* It follows coremltools in which constants go to the weight file and how the rest are encoded. */
#include "formats/program_write.h"

#include "formats/coreml_schema.h"
#include "formats/protobuf.h"

#include <stdio.h>

#define MIN_BLOB_ELEMENTS 10
/* Shorter integer vectors are shapes and axes, which must be known without the weight file. */
#define MIN_INTEGER_BLOB_ELEMENTS 257

typedef struct writer {
    ak_text *out;
    ak_blob_writer *blobs;
    int opset; /* of the function */
    anekit_diags *diags;
} writer;

static void put_dim(ak_text *out, uint32_t number, int64_t size)
{
    size_t dim = ak_proto_begin(out, number);
    size_t member = ak_proto_begin(out, size < 0 ? PB_DIM_UNKNOWN : PB_DIM_CONSTANT);
    if (size > 0)
        ak_proto_put_uint(out, PB_ONLY, (uint64_t)size);
    ak_proto_end(out, member);
    ak_proto_end(out, dim);
}

static void put_tensor_type(ak_text *out, uint32_t number, const anekit_type *type)
{
    size_t outer = ak_proto_begin(out, number);
    size_t member = ak_proto_begin(out, PB_TYPE_TENSOR);
    ak_proto_put_uint(out, PB_TENSOR_DTYPE, ak_coreml_dtypes[type->dtype].mil);
    if (type->rank > 0)
        ak_proto_put_uint(out, PB_TENSOR_RANK, (uint64_t)type->rank);
    for (int axis = 0; axis < type->rank; axis++)
        put_dim(out, PB_TENSOR_DIMS, type->dims[axis]);
    ak_proto_end(out, member);
    ak_proto_end(out, outer);
}

static void put_type_tree(ak_text *out, uint32_t number, const ak_attribute_node *node)
{
    static const uint32_t members[] = {[AK_ATTRIBUTE_LIST] = PB_TYPE_LIST,
                                       [AK_ATTRIBUTE_TUPLE] = PB_TYPE_TUPLE,
                                       [AK_ATTRIBUTE_DICT] = PB_TYPE_DICT};
    if (node->kind == AK_ATTRIBUTE_TENSOR) {
        put_tensor_type(out, number, &node->tensor.type);
        return;
    }
    size_t outer = ak_proto_begin(out, number);
    size_t member = ak_proto_begin(out, members[node->kind]);
    for (size_t i = 0; i < node->item_count; i++)
        put_type_tree(out, node->kind == AK_ATTRIBUTE_DICT && i ? PB_MAPPED : PB_ONLY,
                      &node->items[i]);
    if (node->kind == AK_ATTRIBUTE_LIST)
        put_dim(out, PB_LIST_LENGTH, node->tensor.list_length);
    ak_proto_end(out, member);
    ak_proto_end(out, outer);
}

static void put_type(ak_text *out, uint32_t number, const ak_tensor *tensor)
{
    if (tensor->kind == AK_KIND_TENSOR) {
        put_tensor_type(out, number, &tensor->type);
        return;
    }
    size_t outer = ak_proto_begin(out, number);
    size_t member =
        ak_proto_begin(out, tensor->kind == AK_KIND_LIST ? PB_TYPE_LIST : PB_TYPE_STATE);
    put_tensor_type(out, PB_ONLY, &tensor->type);
    if (tensor->kind == AK_KIND_LIST)
        put_dim(out, PB_LIST_LENGTH, tensor->list_length);
    ak_proto_end(out, member);
    ak_proto_end(out, outer);
}

static void put_elements(ak_text *out, const ak_tensor *tensor)
{
    uint32_t field = ak_coreml_dtypes[tensor->type.dtype].field;
    size_t count = ak_count(tensor);
    size_t list = ak_proto_begin(out, field);
    if (field == PB_DATA_STRINGS) {
        for (size_t i = 0; i < count; i++)
            ak_proto_put_string(out, PB_ONLY, ((const char *const *)tensor->data)[i]);
    } else if (field == PB_DATA_BYTES || anekit_dtype_is_float(tensor->type.dtype)) {
        ak_proto_put_bytes(out, PB_ONLY, tensor->data, ak_bytes(tensor));
    } else {
        size_t packed = ak_proto_begin(out, PB_ONLY);
        for (size_t i = 0; i < count; i++)
            ak_proto_put_varint(out, (uint64_t)ak_get_int(tensor, i));
        ak_proto_end(out, packed);
    }
    ak_proto_end(out, list);
}

static void put_immediate(ak_text *out, uint32_t number, const ak_tensor *tensor)
{
    size_t value = ak_proto_begin(out, number);
    put_type(out, PB_VALUE_TYPE, tensor);
    size_t immediate = ak_proto_begin(out, PB_VALUE_IMMEDIATE);
    bool is_list = tensor->kind == AK_KIND_LIST;
    size_t member = ak_proto_begin(out, is_list ? PB_IMMEDIATE_LIST : PB_IMMEDIATE_TENSOR);
    if (!is_list)
        put_elements(out, tensor);
    for (int64_t i = 0; is_list && i < tensor->list_length; i++) {
        char *data = (char *)tensor->data + (size_t)i * anekit_type_bytes(&tensor->type);
        put_immediate(out, PB_ONLY, &(ak_tensor){.type = tensor->type, .data = data});
    }
    ak_proto_end(out, member);
    ak_proto_end(out, immediate);
    ak_proto_end(out, value);
}

static void put_value_tree(ak_text *out, uint32_t number, const ak_attribute_node *type,
                           const ak_attribute_node *node)
{
    if (node->kind == AK_ATTRIBUTE_TENSOR) {
        put_immediate(out, number, &node->tensor);
        return;
    }
    bool is_dict = node->kind == AK_ATTRIBUTE_DICT;
    bool is_tuple = node->kind == AK_ATTRIBUTE_TUPLE;
    size_t value = ak_proto_begin(out, number);
    put_type_tree(out, PB_VALUE_TYPE, type);
    size_t immediate = ak_proto_begin(out, PB_VALUE_IMMEDIATE);
    size_t member = ak_proto_begin(out, is_dict    ? PB_IMMEDIATE_DICT
                                        : is_tuple ? PB_IMMEDIATE_TUPLE
                                                   : PB_IMMEDIATE_LIST);
    for (size_t i = 0; !is_dict && i < node->item_count; i++)
        put_value_tree(out, PB_ONLY, &type->items[is_tuple ? i : 0], &node->items[i]);
    for (size_t i = 0; is_dict && i + 1 < node->item_count; i += 2) {
        size_t pair = ak_proto_begin(out, PB_ONLY);
        put_value_tree(out, PB_KEY, &type->items[0], &node->items[i]);
        put_value_tree(out, PB_MAPPED, &type->items[1], &node->items[i + 1]);
        ak_proto_end(out, pair);
    }
    ak_proto_end(out, member);
    ak_proto_end(out, immediate);
    ak_proto_end(out, value);
}

static size_t begin_entry(ak_text *out, uint32_t number, const char *key)
{
    size_t entry = ak_proto_begin(out, number);
    ak_proto_put_string(out, PB_KEY, key);
    return entry;
}

static void put_attribute(ak_text *out, uint32_t number, const ak_attribute *attribute)
{
    size_t entry = begin_entry(out, number, attribute->name);
    put_value_tree(out, PB_MAPPED, &attribute->type, &attribute->value);
    ak_proto_end(out, entry);
}

static bool belongs_in_blob(const ak_op *op, const ak_value *value)
{
    anekit_dtype dtype = value->tensor.type.dtype;
    bool is_weight = op->def->op_class == AK_CLASS_CONST || op->def->op_class == AK_CLASS_CONSTEXPR;
    bool is_wide_integer = !anekit_dtype_is_float(dtype) && anekit_dtype_bits(dtype) > 8;
    if (!is_weight || value->tensor.kind != AK_KIND_TENSOR || !ak_blob_can_hold(dtype) ||
        (is_wide_integer && op->opset < 18))
        return false;
    size_t least = is_wide_integer ? MIN_INTEGER_BLOB_ELEMENTS : MIN_BLOB_ELEMENTS;
    return ak_count(&value->tensor) >= (value->blob_path ? 1 : least);
}

static anekit_status put_literal(const writer *w, uint32_t number, const ak_op *op,
                                 const ak_value *value)
{
    ak_tensor tensor = value->tensor;
    if (!tensor.data)
        return ak_fail(w->diags, ANEKIT_ERROR_IO, "missing-weights", &op->loc,
                       "'%s' has no data to put in the package, because %s is absent",
                       ak_op_label(op), value->blob_path ? value->blob_path : "its weight file");
    if (ak_op_is(op, "classify") && tensor.kind == AK_KIND_TENSOR && tensor.type.rank == 1 &&
        value == ak_op_arg(op, "classes"))
        tensor = (ak_tensor){{tensor.type.dtype}, AK_KIND_LIST, tensor.type.dims[0], tensor.data};
    if (!belongs_in_blob(op, value)) {
        put_immediate(w->out, number, &tensor);
        return ANEKIT_OK;
    }
    uint64_t offset = ak_blob_writer_add(w->blobs, &value->tensor);
    size_t outer = ak_proto_begin(w->out, number);
    put_type(w->out, PB_VALUE_TYPE, &tensor);
    size_t blob = ak_proto_begin(w->out, PB_VALUE_BLOB);
    ak_proto_put_string(w->out, PB_BLOB_PATH, AK_BLOB_DEFAULT_PATH);
    ak_proto_put_uint(w->out, PB_BLOB_OFFSET, offset);
    ak_proto_end(w->out, blob);
    ak_proto_end(w->out, outer);
    return offset ? ANEKIT_OK : ak_fail_memory(w->diags);
}

static anekit_status put_arg(const writer *w, const ak_op *op, const ak_param *param,
                             const ak_arg *arg)
{
    ak_text *out = w->out;
    bool is_attribute = param->flags & AK_ATTRIBUTE;
    size_t entry = begin_entry(out, is_attribute ? PB_OP_ATTRIBUTES : PB_OP_INPUTS, param->name);
    if (is_attribute) {
        AK_TRY(put_literal(w, PB_MAPPED, op, arg->values[0]));
    } else {
        size_t bindings = ak_proto_begin(out, PB_MAPPED);
        for (size_t i = 0; i < arg->count; i++) {
            size_t binding = ak_proto_begin(out, PB_ONLY);
            if (arg->values[i]->name)
                ak_proto_put_string(out, PB_BINDING_NAME, arg->values[i]->name);
            else
                AK_TRY(put_literal(w, PB_BINDING_VALUE, op, arg->values[i]));
            ak_proto_end(out, binding);
        }
        ak_proto_end(out, bindings);
    }
    ak_proto_end(out, entry);
    return ANEKIT_OK;
}

static anekit_status put_decls(const writer *w, uint32_t number, ak_value *const *values,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const ak_value *value = values[i];
        if (value->tensor.kind == AK_KIND_BUFFER)
            return ak_fail(w->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", &value->loc,
                           "'%s' is a tensor_buffer, which a package cannot hold", value->name);
        size_t decl = ak_proto_begin(w->out, number);
        ak_proto_put_string(w->out, PB_DECL_NAME, value->name);
        if (i == 1 && ak_op_is(value->op, "classify")) {
            ak_attribute_node parts[2] = {{.tensor.type = {values[0]->tensor.type.dtype}},
                                          {.tensor.type = {ANEKIT_FP64}}};
            put_type_tree(w->out, PB_DECL_TYPE,
                          &(ak_attribute_node){AK_ATTRIBUTE_DICT, .items = parts, .item_count = 2});
        } else {
            put_type(w->out, PB_DECL_TYPE, &value->tensor);
        }
        ak_proto_end(w->out, decl);
    }
    return ANEKIT_OK;
}

static anekit_status put_block(const writer *w, uint32_t number, const ak_block *block);

static anekit_status put_op(const writer *w, const ak_op *op)
{
    ak_text *out = w->out;
    if (op->opset != w->opset)
        return ak_fail(w->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", &op->loc,
                       "'%s' is an op of %s in a function of %s, which a package cannot hold",
                       ak_op_label(op), ak_opset_name(op->opset), ak_opset_name(w->opset));
    size_t outer = ak_proto_begin(out, PB_BLOCK_OPS);
    ak_proto_put_string(out, PB_OP_TYPE, op->def->name);
    for (size_t i = 0; op->def->params[i].name; i++) {
        if (op->args[i].count > 0)
            AK_TRY(put_arg(w, op, &op->def->params[i], &op->args[i]));
    }
    AK_TRY(put_decls(w, PB_OP_OUTPUTS, op->results, op->result_count));
    for (size_t i = 0; i < op->block_count; i++)
        AK_TRY(put_block(w, PB_OP_BLOCKS, op->blocks[i]));
    const char *name = op->name ? op->name : ak_op_label(op);
    size_t entry = begin_entry(out, PB_OP_ATTRIBUTES, "name");
    put_immediate(out, PB_MAPPED, &(ak_tensor){.type = {ANEKIT_STRING}, .data = (void *)&name});
    ak_proto_end(out, entry);
    for (size_t i = 0; i < op->attributes.count; i++)
        put_attribute(out, PB_OP_ATTRIBUTES, &op->attributes.items[i]);
    ak_proto_end(out, outer);
    return ANEKIT_OK;
}

static anekit_status put_block(const writer *w, uint32_t number, const ak_block *block)
{
    size_t outer = ak_proto_begin(w->out, number);
    if (block->parent)
        AK_TRY(put_decls(w, PB_BLOCK_INPUTS, block->params, block->param_count));
    for (size_t i = 0; i < block->result_count; i++)
        ak_proto_put_string(w->out, PB_BLOCK_OUTPUTS, block->results[i]->name);
    for (size_t i = 0; i < block->op_count; i++)
        AK_TRY(put_op(w, block->ops[i]));
    ak_proto_end(w->out, outer);
    return ANEKIT_OK;
}

/* A function's attributes are what Apple's compiler derives from the description, so none is kept.
 */
static anekit_status put_function(const writer *w, const ak_func *func)
{
    char opset[24];
    (void)snprintf(opset, sizeof opset, "CoreML%d", func->opset - AK_OPSET_MINUS_COREML);
    size_t entry = begin_entry(w->out, PB_PROGRAM_FUNCTIONS, func->info.name);
    size_t function = ak_proto_begin(w->out, PB_MAPPED);
    AK_TRY(put_decls(w, PB_FUNCTION_INPUTS, func->body->params, func->body->param_count));
    ak_proto_put_string(w->out, PB_FUNCTION_OPSET, opset);
    size_t specialization = begin_entry(w->out, PB_FUNCTION_BLOCKS, opset);
    AK_TRY(put_block(w, PB_MAPPED, func->body));
    ak_proto_end(w->out, specialization);
    ak_proto_end(w->out, function);
    ak_proto_end(w->out, entry);
    return ANEKIT_OK;
}

anekit_status ak_program_write(ak_text *out, const ak_module *module, ak_blob_writer *blobs,
                               anekit_diags *diags)
{
    ak_proto_put_uint(out, PB_PROGRAM_VERSION, 1);
    for (size_t i = 0; i < module->func_count; i++)
        AK_TRY(
            put_function(&(writer){out, blobs, module->funcs[i]->opset, diags}, module->funcs[i]));
    /* coremltools refuses a program with any other attribute. */
    const ak_attribute *build_info = ak_attributes_find(&module->attributes, "buildInfo");
    if (build_info)
        put_attribute(out, PB_PROGRAM_ATTRIBUTES, build_info);
    return ANEKIT_OK;
}
