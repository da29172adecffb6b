#include "formats/mil_print_value.h"

#include "formats/mil_lexer.h"
#include "formats/mil_number.h"

#include <inttypes.h>

static bool needs_escape(char c)
{
    return c == '"' || (unsigned char)c < ' ' || c == 0x7f;
}

/* No escape is known to work in Apple's parser. With \xNN a string ends in the same place whether
 * or not a parser knows escapes, and a backslash that starts none is left alone. */
static void print_string(ak_mil_printer *out, const char *string)
{
    put(out, "\"");
    for (const char *at = string; *at; at++) {
        if (needs_escape(*at) ||
            (*at == '\\' && (needs_escape(at[1]) || strchr(AK_MIL_ESCAPES, at[1]))))
            ak_text_printf(out->text, "\\x%02x", (unsigned)*at);
        else
            ak_text_append(out->text, at, 1);
    }
    put(out, "\"");
}

static void print_dim(ak_mil_printer *out, int64_t dim)
{
    if (dim == ANEKIT_DIM_UNKNOWN)
        put(out, "?");
    else
        ak_text_printf(out->text, "%" PRId64, dim);
}

static void print_shape(ak_mil_printer *out, const char *before, const int64_t *dims, int rank)
{
    put(out, before);
    put(out, "[");
    for (int i = 0; i < rank; i++) {
        put_comma(out, (size_t)i);
        print_dim(out, dims[i]);
    }
    put(out, "]");
}

void ak_mil_print_type(ak_mil_printer *out, const anekit_type *type)
{
    bool is_bare = type->rank == 0 && !out->is_long;
    put(out, is_bare ? "" : "tensor<");
    put(out, anekit_dtype_name(type->dtype));
    if (!is_bare) {
        print_shape(out, ", ", type->dims, type->rank);
        put(out, ">");
    }
}

void ak_mil_print_decl(ak_mil_printer *out, const ak_value *value)
{
    const ak_tensor *tensor = &value->tensor;
    const anekit_type *type = &tensor->type;
    if (tensor->kind == AK_KIND_BUFFER) {
        ak_buffer_layout dense = {0};
        ak_type_strides(type, dense.strides);
        for (int i = 0; i < type->rank; i++)
            dense.interleave_factors[i] = 1;
        const ak_buffer_layout *layout = value->layout ? value->layout : &dense;
        ak_text_printf(out->text, "tensor_buffer<%s", anekit_dtype_name(type->dtype));
        print_shape(out, ", shape=", type->dims, type->rank);
        print_shape(out, ", strides=", layout->strides, type->rank);
        print_shape(out, ", interleave_factors=", layout->interleave_factors, type->rank);
    } else {
        put(out, tensor->kind == AK_KIND_STATE ? "state<" : "");
        put(out, tensor->kind == AK_KIND_LIST ? "list<" : "");
        ak_mil_print_type(out, type);
    }
    if (tensor->kind == AK_KIND_LIST) {
        put(out, ", ");
        print_dim(out, tensor->list_length);
    }
    put(out, tensor->kind == AK_KIND_TENSOR ? " " : "> ");
    put_name(out, value->name);
}

static void print_rows(ak_mil_printer *out, const ak_tensor *tensor, int axis, size_t *index)
{
    const anekit_type *type = &tensor->type;
    if (axis < type->rank) {
        put(out, "[");
        for (int64_t i = 0; i < type->dims[axis] && !out->text->failed; i++) {
            put_comma(out, (size_t)i);
            print_rows(out, tensor, axis + 1, index);
        }
        put(out, "]");
    } else if (type->dtype == ANEKIT_STRING) {
        print_string(out, ((const char *const *)tensor->data)[(*index)++]);
    } else {
        ak_mil_number_print(out->text, type->dtype, tensor->data, (*index)++);
    }
}

void ak_mil_print_tensor(ak_mil_printer *out, const ak_tensor *tensor)
{
    size_t index = 0;
    if (ak_count(tensor) == 0)
        put(out, "[]");
    else
        print_rows(out, tensor, 0, &index);
}

void ak_mil_print_string_literal(ak_mil_printer *out, const char *string)
{
    put(out, out->is_long ? "tensor<string, []>(" : "string(");
    print_string(out, string);
    put(out, ")");
}

static void print_type_tree(ak_mil_printer *out, const ak_attribute_node *node)
{
    static const char *const openings[] = {[AK_ATTRIBUTE_LIST] = "list<",
                                           [AK_ATTRIBUTE_TUPLE] = "tuple<",
                                           [AK_ATTRIBUTE_DICT] = "dict<"};
    if (node->kind == AK_ATTRIBUTE_TENSOR) {
        ak_mil_print_type(out, &node->tensor.type);
        return;
    }
    put(out, openings[node->kind]);
    for (size_t i = 0; i < node->item_count; i++) {
        put_comma(out, i);
        print_type_tree(out, &node->items[i]);
    }
    if (node->kind == AK_ATTRIBUTE_LIST) {
        put(out, ", ");
        print_dim(out, node->tensor.list_length);
    }
    put(out, ">");
}

static void print_value_tree(ak_mil_printer *out, const ak_attribute_node *node)
{
    static const char *const brackets[] = {
        [AK_ATTRIBUTE_LIST] = "[]", [AK_ATTRIBUTE_TUPLE] = "()", [AK_ATTRIBUTE_DICT] = "{}"};
    if (node->kind == AK_ATTRIBUTE_TENSOR) {
        ak_mil_print_tensor(out, &node->tensor);
        return;
    }
    bool is_dict = node->kind == AK_ATTRIBUTE_DICT;
    ak_text_append(out->text, brackets[node->kind], 1);
    for (size_t i = 0; i < node->item_count; i++) {
        put_comma(out, i);
        put(out, is_dict && i % 2 == 0 ? "{" : "");
        print_value_tree(out, &node->items[i]);
        put(out, is_dict && i % 2 == 1 ? "}" : "");
    }
    put(out, brackets[node->kind] + 1);
}

void ak_mil_print_attribute(ak_mil_printer *out, const ak_attribute *attribute)
{
    print_type_tree(out, &attribute->type);
    put(out, "(");
    print_value_tree(out, &attribute->value);
    put(out, ")");
}
