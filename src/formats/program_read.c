/* The functions, blocks and ops of a Program message. */
#include "formats/coreml_schema.h"
#include "formats/program_reader.h"

#include <stdlib.h>

typedef struct map_entry {
    const char *key;
    ak_proto value;
} map_entry;

static bool going(const ak_program_reader *reader, ak_proto message)
{
    return ak_builder_ok(reader->builder) && !message.fault->cause;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const map_entry *)a)->key, ((const map_entry *)b)->key);
}

/* Sorted by key, since the order in the file means nothing. */
static map_entry *read_map(ak_program_reader *reader, ak_proto message, uint32_t number,
                           ak_arena *arena, size_t *count)
{
    map_entry *entries = ak_proto_array(message, number, arena, sizeof *entries, count);
    ak_proto item;
    for (size_t i = 0; ak_proto_each(&message, number, &item); i++)
        entries[i] =
            (map_entry){ak_proto_string(item, PB_KEY, arena), ak_proto_get(item, PB_MAPPED)};
    if (going(reader, message))
        qsort(entries, *count, sizeof *entries, compare_entries);
    for (size_t i = 1; going(reader, message) && i < *count; i++) {
        if (ak_streq(entries[i - 1].key, entries[i].key))
            (void)ak_program_invalid(reader, "'%s' is given twice", entries[i].key);
    }
    if (!going(reader, message))
        *count = 0;
    return entries;
}

static bool add_attribute(ak_program_reader *reader, ak_attributes *to, const map_entry *entry)
{
    ak_attribute attribute = {.name = entry->key};
    if (!ak_is_identifier(entry->key))
        return ak_program_invalid(reader, "'%s' cannot name an attribute", entry->key);
    return ak_program_read_attribute(reader, entry->value, &attribute) &&
           (AK_PUSH(&reader->scratch, to->items, to->count, attribute) ||
            ak_builder_fail_memory(reader->builder));
}

/* Those of the program or of a function. */
static void read_attributes(ak_program_reader *reader, ak_proto message, uint32_t number,
                            ak_attributes *to)
{
    size_t count;
    const map_entry *entries = read_map(reader, message, number, &reader->scratch, &count);
    ak_attributes attributes = {0};
    for (size_t i = 0; i < count && going(reader, message); i++)
        add_attribute(reader, &attributes, &entries[i]);
    if (going(reader, message) &&
        !ak_attributes_copy(&reader->builder->module->arena, to, &attributes))
        ak_builder_fail_memory(reader->builder);
}

static bool read_decl(ak_program_reader *reader, ak_proto message, bool with_type, ak_decl *decl)
{
    *decl = (ak_decl){.name = ak_proto_string(message, PB_DECL_NAME, &reader->scratch)};
    if (!decl->name[0])
        return ak_program_invalid(reader, "a value has no name");
    return !with_type ||
           ak_program_read_type(reader, ak_proto_get(message, PB_DECL_TYPE), &decl->tensor);
}

static void read_params(ak_program_reader *reader, ak_proto message, uint32_t number)
{
    ak_decl decl;
    for (ak_proto item; going(reader, message) && ak_proto_each(&message, number, &item);) {
        if (read_decl(reader, item, true, &decl))
            ak_builder_param(reader->builder, &decl);
    }
}

static ak_value *find_value(ak_program_reader *reader, ak_proto name)
{
    const char *text = ak_proto_text(name, &reader->scratch);
    ak_value *value = ak_builder_find(reader->builder, text, strlen(text));
    if (!value)
        ak_builder_fail(reader->builder, ANEKIT_ERROR_INVALID, "undefined-name",
                        "'%s' is not defined here", text);
    return value;
}

typedef struct op_parts {
    ak_op_spec spec;
    const ak_op_def *def; /* NULL for an unknown op, which the builder refuses */
    anekit_arg *args;
} op_parts;

static void add_arg(ak_program_reader *reader, op_parts *op, const char *name, ak_value *value)
{
    anekit_arg arg = {name, value};
    if (value && !AK_PUSH(&reader->scratch, op->args, op->spec.arg_count, arg))
        ak_builder_fail_memory(reader->builder);
}

static void read_op_inputs(ak_program_reader *reader, ak_proto message, op_parts *op)
{
    size_t count;
    map_entry *inputs = read_map(reader, message, PB_OP_INPUTS, &reader->scratch, &count);
    for (size_t i = 0; i < count; i++) {
        ak_proto binding;
        while (going(reader, message) && ak_proto_each(&inputs[i].value, PB_ONLY, &binding)) {
            ak_proto member;
            bool is_literal = ak_proto_choice(binding, &member) == PB_BINDING_VALUE;
            add_arg(reader, op, inputs[i].key,
                    is_literal ? ak_program_read_literal(reader, member)
                               : find_value(reader, member));
        }
    }
}

static void read_op_name(ak_program_reader *reader, ak_proto value, op_parts *op)
{
    ak_attribute name = {0};
    if (!ak_program_read_attribute(reader, value, &name))
        return;
    const ak_tensor *tensor = &name.value.tensor;
    if (tensor->type.dtype == ANEKIT_STRING && ak_count(tensor) == 1)
        op->spec.name = *(const char *const *)tensor->data;
    else
        (void)ak_program_invalid(reader, "the attribute 'name' is not a string");
}

static void read_op_attributes(ak_program_reader *reader, ak_proto message, op_parts *op)
{
    size_t count;
    const map_entry *entry = read_map(reader, message, PB_OP_ATTRIBUTES, &reader->scratch, &count);
    for (; count > 0 && going(reader, message); count--, entry++) {
        if (ak_param_index(op->def, entry->key) >= 0)
            add_arg(reader, op, entry->key, ak_program_read_literal(reader, entry->value));
        else if (ak_streq(entry->key, "name"))
            read_op_name(reader, entry->value, op);
        else
            add_attribute(reader, &op->spec.attributes, entry);
    }
}

static void read_op_results(ak_program_reader *reader, ak_proto message, op_parts *op)
{
    ak_decl *decls = ak_proto_array(message, PB_OP_OUTPUTS, &reader->scratch, sizeof *decls,
                                    &op->spec.result_count);
    op->spec.results = decls;
    /* classify declares a dictionary, which the IR holds as a vector in the order of the labels. */
    bool with_types = op->def && !ak_streq(op->spec.op, "classify");
    for (ak_proto item; going(reader, message) && ak_proto_each(&message, PB_OP_OUTPUTS, &item);)
        read_decl(reader, item, with_types, decls++);
}

static void read_block(ak_program_reader *reader, ak_proto block, bool is_body);

static void read_op(ak_program_reader *reader, ak_proto message)
{
    ak_builder *builder = reader->builder;
    for (ak_proto rest = message, block; ak_proto_each(&rest, PB_OP_BLOCKS, &block);) {
        ak_builder_open_block(builder); /* which limits the depth */
        if (!going(reader, message))
            return;
        read_params(reader, block, PB_BLOCK_INPUTS);
        read_block(reader, block, false);
    }
    if (!going(reader, message))
        return;
    ak_arena_reset(&reader->scratch);
    builder->loc.offset = message.bytes.offset;
    op_parts op = {.spec = {.op = ak_proto_string(message, PB_OP_TYPE, &reader->scratch),
                            .has_results = true}};
    op.def = builder->module->lookup(op.spec.op, builder->func->opset);
    read_op_results(reader, message, &op);
    if (op.def) {
        read_op_inputs(reader, message, &op);
        read_op_attributes(reader, message, &op);
    }
    op.spec.args = op.args;
    if (going(reader, message))
        ak_builder_append(builder, &op.spec);
}

/* Says where an error lies, unless something further in has. */
static void locate(ak_program_reader *reader, const char *what, const char *name, ak_proto message)
{
    ak_builder *builder = reader->builder;
    if (ak_builder_ok(builder) || reader->has_context)
        return;
    reader->has_context = true;
    ak_diags_add_context(builder->diags, &builder->loc, "%s '%s' at byte %zu", what, name,
                         message.bytes.offset);
}

static void locate_op(ak_program_reader *reader, ak_proto message)
{
    const char *name = "";
    ak_proto rest = message;
    ak_proto result;
    if (ak_proto_each(&rest, PB_OP_OUTPUTS, &result))
        name = ak_proto_string(result, PB_DECL_NAME, &reader->scratch);
    locate(reader, "op", name[0] ? name : ak_proto_string(message, PB_OP_TYPE, &reader->scratch),
           message);
}

static void read_block(ak_program_reader *reader, ak_proto block, bool is_body)
{
    ak_builder *builder = reader->builder;
    ak_proto item;
    for (ak_proto rest = block;
         going(reader, block) && ak_proto_each(&rest, PB_BLOCK_OPS, &item);) {
        read_op(reader, item);
        if (!ak_builder_ok(builder))
            locate_op(reader, item);
    }
    size_t count;
    ak_value **results =
        ak_proto_array(block, PB_BLOCK_OUTPUTS, &reader->scratch, sizeof(ak_value *), &count);
    for (size_t i = 0; going(reader, block) && ak_proto_each(&block, PB_BLOCK_OUTPUTS, &item);
         i++) {
        results[i] = find_value(reader, item);
        if (is_body && results[i])
            ak_builder_return(builder, results[i]);
    }
    if (!is_body && going(reader, block))
        anekit_builder_end_block(builder, results, count);
}

/* "CoreML8" gives 18, and an unknown name 0. */
static int opset_from_coreml_name(const char *name)
{
    if (strncmp(name, "CoreML", 6) != 0 || strlen(name) != 7)
        return 0;
    int opset = name[6] - '0' + AK_OPSET_MINUS_COREML;
    return opset >= AK_OPSET_FIRST && opset <= AK_OPSET_LAST ? opset : 0;
}

static void read_function(ak_program_reader *reader, const char *name, ak_proto message)
{
    ak_builder *builder = reader->builder;
    const char *opset_name = ak_proto_string(message, PB_FUNCTION_OPSET, &reader->scratch);
    int opset = opset_from_coreml_name(opset_name);
    size_t count;
    const map_entry *blocks =
        read_map(reader, message, PB_FUNCTION_BLOCKS, &reader->scratch, &count);
    const map_entry key = {.key = opset_name};
    const map_entry *found =
        count ? bsearch(&key, blocks, count, sizeof key, compare_entries) : NULL;
    if (opset == 0)
        (void)ak_program_unsupported(reader, "the opset is '%s'; anekit reads CoreML%d to CoreML%d",
                                     opset_name, AK_OPSET_FIRST - AK_OPSET_MINUS_COREML,
                                     AK_OPSET_LAST - AK_OPSET_MINUS_COREML);
    else if (!found)
        (void)ak_program_invalid(reader, "there is no block for its opset %s", opset_name);
    if (!found || !going(reader, message))
        return;
    ak_proto block = found->value;
    ak_builder_begin_function(builder, name, opset);
    if (!going(reader, message))
        return;
    /* Apple's compiler changed to the short dialect with iOS 18. */
    if (opset >= 18)
        builder->module->version = "1.3";
    read_attributes(reader, message, PB_FUNCTION_ATTRIBUTES, &builder->func->attributes);
    read_params(reader, message, PB_FUNCTION_INPUTS);
    if (going(reader, message))
        ak_signature_set_flexible(ak_model_description_find(reader->description, name), builder);
    read_block(reader, block, true);
}

void ak_program_read(ak_builder *builder, ak_weights *weights,
                     const ak_model_description *description, ak_proto program)
{
    ak_program_reader reader = {builder, weights, description};
    ak_arena arena = {0};
    size_t count;
    const map_entry *functions = read_map(&reader, program, PB_PROGRAM_FUNCTIONS, &arena, &count);
    if (going(&reader, program) && count == 0)
        (void)ak_program_invalid(&reader, "the program has no function");
    if (going(&reader, program)) {
        builder->module->version = "1.0";
        read_attributes(&reader, program, PB_PROGRAM_ATTRIBUTES, &builder->module->attributes);
    }
    for (size_t i = 0; i < count && going(&reader, program); i++) {
        read_function(&reader, functions[i].key, functions[i].value);
        locate(&reader, "function", functions[i].key, functions[i].value);
    }
    ak_arena_free(&reader.scratch);
    ak_arena_free(&arena);
}
