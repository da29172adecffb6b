#include "formats/mil_print.h"

#include "formats/flexible.h"
#include "formats/mil_print_value.h"

#include <inttypes.h>
#include <stdlib.h>

#define INLINE_WEIGHT_ELEMENTS 64
/* Shapes and indices are int32, and coremltools too keeps those in the text. */
#define INLINE_INDEX_ELEMENTS 4096

/* Something that is printed in order of name. */
typedef struct named {
    const char *name;
    size_t index;
    enum {
        NAMED_VALUE,
        NAMED_ATTRIBUTE,
        NAMED_OP_NAME
    } kind;
} named;

static void *scratch(ak_mil_printer *out, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(&out->scratch, count + 1, size_bytes);
    out->text->failed |= !memory;
    return memory;
}

static int compare_named(const void *left, const void *right)
{
    const named *a = left;
    const named *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

const ak_value *ak_mil_printed_literal(const ak_op *op, size_t param, size_t index)
{
    const ak_value *value = op->args[param].values[index];
    /* An attribute cannot name a variable, so the constant behind one is written out again. */
    while (op->def->params[param].flags & AK_ATTRIBUTE && ak_op_is(value->op, "const"))
        value = ak_op_arg(value->op, "val");
    return value->name ? NULL : value;
}

bool ak_mil_wants_blob(const ak_op *op, const ak_value *literal)
{
    anekit_dtype dtype = literal->tensor.type.dtype;
    if (!literal->tensor.data || !ak_blob_can_hold(dtype))
        return false;
    /* What a pass makes has the place of its op, and what was parsed has a place of its own. */
    bool was_written = literal->loc.line > 0 && literal->loc.offset != op->loc.offset;
    bool is_index = dtype == ANEKIT_INT32 || dtype == ANEKIT_UINT32;
    size_t limit = is_index ? INLINE_INDEX_ELEMENTS : INLINE_WEIGHT_ELEMENTS;
    return literal->blob_path || (!was_written && ak_count(&literal->tensor) > limit);
}

static void print_literal(ak_mil_printer *out, const ak_op *op, const ak_value *literal)
{
    const ak_mil_print_options *options = &out->options;
    const char *path = literal->blob_path;
    uint64_t offset = literal->blob_offset;
    if (options->blobs && ak_mil_wants_blob(op, literal)) {
        path = options->blob_path ? options->blob_path : AK_BLOB_DEFAULT_PATH;
        offset = ak_blob_writer_add(options->blobs, &literal->tensor);
        out->text->failed |= offset == 0;
    } else if (path && options->moved_paths && ak_map_get_name(options->moved_paths, path)) {
        path = ak_map_get_name(options->moved_paths, path);
    }
    ak_mil_print_type(out, &literal->tensor.type);
    put(out, "(");
    if (path) {
        put(out, "BLOBFILE(path = ");
        ak_mil_print_string_literal(out, path);
        put(out, ", offset = ");
        ak_mil_print_type(out, &(anekit_type){ANEKIT_UINT64});
        ak_text_printf(out->text, "(%" PRIu64 "))", offset);
    } else {
        ak_mil_print_tensor(out, &literal->tensor);
    }
    put(out, ")");
}

static void print_arg(ak_mil_printer *out, const ak_op *op, size_t param)
{
    const ak_arg *arg = &op->args[param];
    put(out, arg->count > 1 ? "(" : "");
    for (size_t i = 0; i < arg->count; i++) {
        const ak_value *literal = ak_mil_printed_literal(op, param, i);
        put_comma(out, i);
        if (literal)
            print_literal(out, op, literal);
        else
            put_name(out, arg->values[i]->name);
    }
    put(out, arg->count > 1 ? ")" : "");
}

static void print_op_name(ak_mil_printer *out, const ak_op *op)
{
    const char *name = ak_op_label(op);
    if (op->name)
        name = op->name;
    else if (op->result_count == 0)
        name = ak_arena_format(&out->scratch, "%s_%" PRIu32, name, op->id);
    out->text->failed |= !name;
    ak_mil_print_string_literal(out, name ? name : "");
}

/* "a = 1, b = 2" */
static void print_entries(ak_mil_printer *out, const ak_op *op, const ak_attributes *attributes,
                          named *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, compare_named);
    for (size_t i = 0; i < count; i++) {
        put_comma(out, i);
        put(out, entries[i].name);
        put(out, " = ");
        if (entries[i].kind == NAMED_ATTRIBUTE) {
            ak_mil_print_attribute(out, &attributes->items[entries[i].index]);
        } else if (op && entries[i].kind == NAMED_VALUE) {
            print_arg(out, op, entries[i].index);
        } else if (op) {
            print_op_name(out, op);
        }
    }
}

/* Lists the arguments that go among the attributes, or else the others. */
static size_t list_args(const ak_op *op, bool attributes, named *entries)
{
    size_t count = 0;
    for (size_t i = 0; op->def->params[i].name; i++) {
        const ak_param *param = &op->def->params[i];
        if (op->args[i].count == 0)
            continue;
        if (attributes == (param->flags & AK_ATTRIBUTE && ak_mil_printed_literal(op, i, 0)))
            entries[count++] = (named){param->name, i, NAMED_VALUE};
    }
    return count;
}

/* `op` is NULL for the attributes of a program or a function. */
static void print_attributes(ak_mil_printer *out, const char *before, const ak_op *op,
                             const ak_attributes *attributes)
{
    named *entries = scratch(out, attributes->count + AK_MAX_PARAMS, sizeof *entries);
    if (!entries)
        return;
    size_t count = op ? list_args(op, true, entries) : 0;
    if (op && (op->name || out->options.name_every_op))
        entries[count++] = (named){"name", 0, NAMED_OP_NAME};
    for (size_t i = 0; i < attributes->count; i++)
        entries[count++] = (named){attributes->items[i].name, i, NAMED_ATTRIBUTE};
    if (count == 0)
        return;
    put(out, before);
    put(out, "[");
    print_entries(out, op, attributes, entries, count);
    put(out, "]");
}

static void print_decls(ak_mil_printer *out, ak_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_comma(out, i);
        ak_mil_print_decl(out, values[i]);
    }
}

static void start_line(ak_mil_printer *out, int indent)
{
    ak_text_printf(out->text, "\n%*s", indent, "");
}

static void print_body(ak_mil_printer *out, const ak_block *block, int indent);

static void print_op(ak_mil_printer *out, const ak_op *op, int indent)
{
    ak_arena_reset(&out->scratch);
    start_line(out, indent);
    print_decls(out, op->results, op->result_count);
    put(out, op->result_count ? " = " : "");
    put(out, op->def->name);
    if (op->has_opset_tag)
        ak_text_printf(out->text, "<%s>", ak_opset_name(op->opset));
    named entries[AK_MAX_PARAMS];
    put(out, "(");
    print_entries(out, op, &op->attributes, entries, list_args(op, false, entries));
    put(out, ")");
    print_attributes(out, "", op, &op->attributes);
    for (size_t i = 0; i < op->block_count; i++) {
        start_line(out, indent + 4);
        put(out, "(");
        print_decls(out, op->blocks[i]->params, op->blocks[i]->param_count);
        put(out, ")");
        print_body(out, op->blocks[i], indent + 4);
    }
    put(out, ";");
}

static void print_body(ak_mil_printer *out, const ak_block *block, int indent)
{
    put(out, " {");
    for (size_t i = 0; i < block->op_count; i++)
        print_op(out, block->ops[i], indent + 4);
    start_line(out, indent);
    put(out, "} -> (");
    for (size_t i = 0; i < block->result_count; i++) {
        put_comma(out, i);
        put_name(out, block->results[i]->name);
    }
    put(out, ")");
}

static void print_function(ak_mil_printer *out, const ak_func *func)
{
    const ak_block *body = func->body;
    ak_attributes attributes = func->attributes;
    named *inputs = scratch(out, body->param_count, sizeof *inputs);
    attributes.items = scratch(out, attributes.count + 1, sizeof *attributes.items);
    if (!inputs || !attributes.items)
        return;
    for (size_t i = 0; i < attributes.count; i++)
        attributes.items[i] = func->attributes.items[i];
    if (func->flexible_count > 0 && !ak_attributes_find(&attributes, AK_FLEXIBLE_ATTRIBUTE) &&
        !ak_flexible_write(func, &out->scratch, &attributes.items[attributes.count++])) {
        out->text->failed = true;
        return;
    }
    for (size_t i = 0; i < body->param_count; i++)
        inputs[i] = (named){body->params[i]->name, i, NAMED_VALUE};
    qsort(inputs, body->param_count, sizeof *inputs, compare_named);

    put(out, "\n    func ");
    put_name(out, func->info.name);
    ak_text_printf(out->text, "<%s>(", ak_opset_name(func->opset));
    for (size_t i = 0; i < body->param_count; i++) {
        put_comma(out, i);
        ak_mil_print_decl(out, body->params[inputs[i].index]);
    }
    put(out, ")");
    print_attributes(out, " ", NULL, &attributes);
    print_body(out, body, 8);
    put(out, ";");
}

static const char *const headers[] = {
    [AK_MIL_HEADER_A] =
        "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", "
        "\"3510.2.1\"}, {\"coremlc-version\", \"3505.4.1\"}, "
        "{\"coremltools-component-milinternal\", \"\"}, {\"coremltools-version\", \"9.0\"}})]",
    [AK_MIL_HEADER_B] =
        "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", "
        "\"3520.4.1\"}, {\"coremlc-version\", \"3520.5.1\"}})]",
    [AK_MIL_HEADER_C] = "program(1.3)\n[buildInfo = dict<string, string>({})]",
    [AK_MIL_HEADER_D] = "program(1.0)\n[buildInfo = dict<tensor<string, []>, tensor<string, "
                        "[]>>({{\"coremlc-version\", \"3505.4.1\"}})]",
};

anekit_status ak_mil_print(const ak_module *module, const ak_mil_print_options *options,
                           ak_text *text, anekit_diags *diags)
{
    ak_mil_printer out = {text, options ? *options : (ak_mil_print_options){0}};
    if (out.options.header == AK_MIL_HEADER_OWN) {
        out.is_long = ak_streq(module->version, "1.0");
        ak_text_printf(text, "program(%s)", module->version);
        print_attributes(&out, "\n", NULL, &module->attributes);
    } else {
        out.is_long = out.options.header == AK_MIL_HEADER_D;
        put(&out, headers[out.options.header]);
    }
    put(&out, "\n{");
    /* Text cannot name its default function, but without a `main` a reader takes the first. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < module->func_count; i++) {
            const char *name = module->funcs[i]->info.name;
            bool is_default = module->default_function && ak_streq(name, module->default_function);
            if (is_default == (round == 0))
                print_function(&out, module->funcs[i]);
        }
    }
    put(&out, "\n}");
    ak_arena_free(&out.scratch);
    return text->failed ? ak_fail_memory(diags) : ANEKIT_OK;
}
