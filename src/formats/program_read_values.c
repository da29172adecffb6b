/* The types and values of a Program message. */
#include "formats/coreml_schema.h"
#include "formats/program_reader.h"

#include "base/fp16.h"

static void *allocate(ak_program_reader *reader, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(&reader->scratch, count, size_bytes);
    return memory ? memory : ak_builder_fail_memory(reader->builder);
}

static bool read_dim(ak_program_reader *reader, ak_proto dim, int64_t *out)
{
    ak_proto member;
    bool is_constant = ak_proto_choice(dim, &member) == PB_DIM_CONSTANT;
    uint64_t value = ak_proto_uint(member, PB_ONLY);
    if (!is_constant && value)
        return ak_program_unsupported(reader, "a type has a variable number of dimensions");
    if (value > INT64_MAX)
        return ak_program_invalid(reader, "a dimension is negative or too large");
    *out = is_constant ? (int64_t)value : ANEKIT_DIM_UNKNOWN;
    return true;
}

static bool read_tensor_type(ak_program_reader *reader, ak_proto message, anekit_type *type)
{
    uint64_t code = ak_proto_uint(message, PB_TENSOR_DTYPE);
    int64_t rank = (int64_t)ak_proto_uint(message, PB_TENSOR_RANK);
    size_t dim_count = ak_proto_count(message, PB_TENSOR_DIMS);
    *type = (anekit_type){ak_dtype_from_mil_code(code)};
    if (type->dtype == ANEKIT_DTYPE_INVALID)
        return ak_program_unsupported(
            reader, "the element type %llu is %s", (unsigned long long)code,
            code == 40 || code == 41 ? "fp8, which anekit lacks" : "unknown");
    if (rank < 0)
        return ak_program_unsupported(reader, "a type has an unknown rank");
    if (rank > ANEKIT_MAX_RANK)
        return ak_program_unsupported(reader, "a type has rank %lld, and the limit is %d",
                                      (long long)rank, ANEKIT_MAX_RANK);
    if (dim_count != (size_t)rank)
        return ak_program_invalid(reader, "a type has rank %d but %zu dimensions", (int)rank,
                                  dim_count);
    for (ak_proto dim; ak_proto_each(&message, PB_TENSOR_DIMS, &dim); type->rank++) {
        if (!read_dim(reader, dim, &type->dims[type->rank]))
            return false;
    }
    ak_builder *builder = reader->builder;
    return ak_builder_ok(builder) &&
           ak_builder_note(builder, ak_type_check(type, &builder->loc, builder->diags));
}

bool ak_program_read_type(ak_program_reader *reader, ak_proto type, ak_tensor *out)
{
    *out = (ak_tensor){0};
    ak_proto member;
    uint32_t kind = ak_proto_choice(type, &member);
    if (kind == PB_TYPE_LIST || kind == PB_TYPE_STATE) {
        out->kind = kind == PB_TYPE_LIST ? AK_KIND_LIST : AK_KIND_STATE;
        if (kind == PB_TYPE_LIST &&
            !read_dim(reader, ak_proto_get(member, PB_LIST_LENGTH), &out->list_length))
            return false;
        kind = ak_proto_choice(ak_proto_get(member, PB_ONLY), &member);
    }
    if (kind == 0)
        return ak_program_invalid(reader, "a type is missing");
    if (kind != PB_TYPE_TENSOR)
        return ak_program_unsupported(reader, "a value is not a tensor, nor a list or a state of "
                                              "tensors");
    return read_tensor_type(reader, member, &out->type);
}

static bool store_number(uint32_t field, uint64_t bits, ak_tensor *tensor, size_t index)
{
    anekit_dtype dtype = tensor->type.dtype;
    if (field == ak_coreml_dtypes[dtype].field && anekit_dtype_is_float(dtype)) {
        size_t width = anekit_dtype_bits(dtype) / 8;
        memcpy((char *)tensor->data + index * width, &bits, width);
    } else if (field == PB_DATA_FLOATS) {
        ak_set(tensor, index, ak_float_from_bits((uint32_t)bits));
    } else if (field == PB_DATA_DOUBLES) {
        double value;
        memcpy(&value, &bits, sizeof value);
        ak_set(tensor, index, value);
    } else {
        int64_t value = (int64_t)bits;
        if (field == PB_DATA_INTS)
            value = dtype == ANEKIT_UINT32 ? (int64_t)(uint32_t)bits : (int64_t)(int32_t)bits;
        ak_set_int(tensor, index, value);
        return ak_get_int(tensor, index) == value;
    }
    return true;
}

static bool fail_count(ak_program_reader *reader, const ak_tensor *tensor, size_t count)
{
    return ak_program_invalid(reader, "a value of %s holds %zu elements",
                              ak_type_text(&tensor->type).text, count);
}

static bool read_numbers(ak_program_reader *reader, uint32_t field, ak_proto list,
                         ak_tensor *tensor)
{
    ak_wire wire = field == PB_DATA_FLOATS    ? AK_WIRE_FIXED32
                   : field == PB_DATA_DOUBLES ? AK_WIRE_FIXED64
                                              : AK_WIRE_VARINT;
    ak_proto_numbers numbers = {list, PB_ONLY, wire};
    uint64_t bits;
    size_t count = 0;
    for (ak_proto_numbers rest = numbers; ak_proto_next_number(&rest, &bits);)
        count++;
    if (count != ak_count(tensor))
        return fail_count(reader, tensor, count);
    if (count > 0 && anekit_dtype_is_float(tensor->type.dtype) != (wire != AK_WIRE_VARINT))
        return ak_program_invalid(reader, "a value of %s holds %s",
                                  ak_type_text(&tensor->type).text,
                                  wire == AK_WIRE_VARINT ? "integers" : "floats");
    tensor->data = allocate(reader, ak_bytes(tensor), 1);
    for (size_t i = 0; tensor->data && ak_proto_next_number(&numbers, &bits); i++) {
        if (!store_number(field, bits, tensor, i))
            return ak_program_invalid(reader, "%lld is out of the range of %s", (long long)bits,
                                      anekit_dtype_name(tensor->type.dtype));
    }
    return tensor->data != NULL;
}

static bool read_strings(ak_program_reader *reader, ak_proto list, ak_tensor *tensor)
{
    size_t count = ak_proto_count(list, PB_ONLY);
    if (count != ak_count(tensor))
        return fail_count(reader, tensor, count);
    const char **strings = allocate(reader, count, sizeof *strings);
    tensor->data = (void *)strings;
    ak_proto item;
    for (size_t i = 0; strings && ak_proto_each(&list, PB_ONLY, &item); i++)
        strings[i] = ak_proto_text(item, &reader->scratch);
    return strings && !list.fault->cause;
}

static bool read_bytes(ak_program_reader *reader, ak_proto list, ak_tensor *tensor)
{
    ak_reader bytes = ak_proto_get(list, PB_ONLY).bytes;
    size_t size_bytes = ak_reader_left(&bytes);
    if (size_bytes != ak_bytes(tensor))
        return ak_program_invalid(reader, "a value of %s holds %zu bytes, not %zu",
                                  ak_type_text(&tensor->type).text, size_bytes, ak_bytes(tensor));
    uint8_t *data = tensor->data = allocate(reader, size_bytes, 1);
    if (!data)
        return false;
    memcpy(data, bytes.data + bytes.offset, size_bytes);
    for (size_t i = 0; tensor->type.dtype == ANEKIT_BOOL && i < size_bytes; i++)
        data[i] = data[i] != 0;
    return true;
}

static bool read_value_type(ak_program_reader *reader, ak_proto value, ak_tensor *out)
{
    if (!ak_program_read_type(reader, ak_proto_get(value, PB_VALUE_TYPE), out))
        return false;
    if (out->kind == AK_KIND_STATE || !ak_type_is_static(&out->type))
        return ak_program_invalid(reader, "a constant cannot be %s", ak_tensor_text(out).text);
    return true;
}

/* A Value that holds the elements of a tensor like `expected`. They go to the scratch arena. */
static bool read_tensor(ak_program_reader *reader, ak_proto value, const ak_tensor *expected,
                        ak_tensor *out)
{
    if (!read_value_type(reader, value, out))
        return false;
    if (out->kind != AK_KIND_TENSOR || !ak_tensor_compatible(out, expected))
        return ak_program_invalid(reader, "a value is %s where %s is declared",
                                  ak_tensor_text(out).text, ak_tensor_text(expected).text);
    ak_proto elements = ak_proto_get(ak_proto_get(value, PB_VALUE_IMMEDIATE), PB_IMMEDIATE_TENSOR);
    ak_proto list;
    uint32_t field = ak_proto_choice(elements, &list);
    bool is_string = out->type.dtype == ANEKIT_STRING;
    if (ak_count(out) > 0 &&
        (field == 0 || field > PB_DATA_BYTES || is_string != (field == PB_DATA_STRINGS)))
        return ak_program_invalid(reader, "a value of %s holds no elements of that type",
                                  ak_type_text(&out->type).text);
    if (is_string)
        return read_strings(reader, list, out);
    return field == PB_DATA_BYTES ? read_bytes(reader, list, out)
                                  : read_numbers(reader, field, list, out);
}

static ak_value *read_list(ak_program_reader *reader, ak_proto value, const ak_tensor *declared)
{
    ak_proto items = ak_proto_get(ak_proto_get(value, PB_VALUE_IMMEDIATE), PB_IMMEDIATE_LIST);
    const ak_tensor scalar = {.type = {declared->type.dtype}};
    size_t count = ak_proto_count(items, PB_ONLY);
    ak_tensor vector = {.type = {scalar.type.dtype, 1, {(int64_t)count}}};
    vector.data = allocate(reader, ak_bytes(&vector), 1);
    ak_proto item;
    for (size_t i = 0; vector.data && ak_proto_each(&items, PB_ONLY, &item); i++) {
        ak_tensor element;
        if (!read_tensor(reader, item, &scalar, &element))
            return NULL;
        ak_copy_elements(&vector, i, &element, 0, 1);
    }
    if (!vector.data || items.fault->cause)
        return NULL;
    return ak_builder_literal(reader->builder, &vector.type, vector.data, NULL);
}

ak_value *ak_program_read_literal(ak_program_reader *reader, ak_proto value)
{
    ak_tensor declared;
    if (!read_value_type(reader, value, &declared))
        return NULL;
    if (declared.kind == AK_KIND_LIST)
        return read_list(reader, value, &declared);
    ak_proto blob = ak_proto_get(value, PB_VALUE_BLOB);
    if (blob.is_present)
        return ak_weights_read(reader->weights,
                               ak_proto_string(blob, PB_BLOB_PATH, &reader->scratch),
                               ak_proto_uint(blob, PB_BLOB_OFFSET), &declared.type);
    ak_tensor tensor;
    if (!read_tensor(reader, value, &declared, &tensor))
        return NULL;
    return ak_builder_literal(reader->builder, &tensor.type, tensor.data, NULL);
}

static bool add_items(ak_program_reader *reader, ak_proto message, ak_attribute_node *node,
                      size_t count)
{
    if (!ak_proto_afford(message, count, sizeof *node->items))
        return false;
    node->items = allocate(reader, count, sizeof *node->items);
    node->item_count = count;
    return node->items != NULL;
}

static bool read_type_tree(ak_program_reader *reader, ak_proto type, int depth,
                           ak_attribute_node *node)
{
    if (depth > AK_MAX_NESTING)
        return ak_program_unsupported(reader, "a type is nested more than %d deep", AK_MAX_NESTING);
    ak_proto member;
    ak_proto item;
    switch (ak_proto_choice(type, &member)) {
    case PB_TYPE_TENSOR:
        return read_tensor_type(reader, member, &node->tensor.type);
    case PB_TYPE_LIST:
        node->kind = AK_ATTRIBUTE_LIST;
        return read_dim(reader, ak_proto_get(member, PB_LIST_LENGTH), &node->tensor.list_length) &&
               add_items(reader, member, node, 1) &&
               read_type_tree(reader, ak_proto_get(member, PB_LIST_ELEMENT), depth + 1,
                              node->items);
    case PB_TYPE_DICT:
        node->kind = AK_ATTRIBUTE_DICT;
        return add_items(reader, member, node, 2) &&
               read_type_tree(reader, ak_proto_get(member, PB_KEY), depth + 1, &node->items[0]) &&
               read_type_tree(reader, ak_proto_get(member, PB_MAPPED), depth + 1, &node->items[1]);
    case PB_TYPE_TUPLE:
        node->kind = AK_ATTRIBUTE_TUPLE;
        if (!add_items(reader, member, node, ak_proto_count(member, PB_ONLY)))
            return false;
        for (size_t i = 0; ak_proto_each(&member, PB_ONLY, &item); i++) {
            if (!read_type_tree(reader, item, depth + 1, &node->items[i]))
                return false;
        }
        return !type.fault->cause;
    default:
        return ak_program_invalid(reader, "an attribute has no type that a constant can have");
    }
}

/* The type, whose depth is limited, leads the way. */
static bool read_value_tree(ak_program_reader *reader, ak_proto value,
                            const ak_attribute_node *type, ak_attribute_node *node)
{
    node->kind = type->kind;
    if (type->kind == AK_ATTRIBUTE_TENSOR)
        return read_tensor(reader, value, &type->tensor, &node->tensor);
    bool is_dict = type->kind == AK_ATTRIBUTE_DICT;
    bool is_tuple = type->kind == AK_ATTRIBUTE_TUPLE;
    uint32_t field = is_dict    ? PB_IMMEDIATE_DICT
                     : is_tuple ? PB_IMMEDIATE_TUPLE
                                : PB_IMMEDIATE_LIST;
    ak_proto items = ak_proto_get(ak_proto_get(value, PB_VALUE_IMMEDIATE), field);
    size_t count = ak_proto_count(items, PB_ONLY);
    int64_t declared = is_tuple ? (int64_t)type->item_count : type->tensor.list_length;
    if (!is_dict && declared != ANEKIT_DIM_UNKNOWN && (size_t)declared != count)
        return ak_program_invalid(reader, "an attribute has %zu items where %lld are declared",
                                  count, (long long)declared);
    bool ok = add_items(reader, items, node, is_dict ? 2 * count : count);
    ak_proto item;
    for (size_t i = 0; ok && ak_proto_each(&items, PB_ONLY, &item); i++) {
        if (is_dict)
            ok = read_value_tree(reader, ak_proto_get(item, PB_KEY), &type->items[0],
                                 &node->items[2 * i]) &&
                 read_value_tree(reader, ak_proto_get(item, PB_MAPPED), &type->items[1],
                                 &node->items[2 * i + 1]);
        else
            ok = read_value_tree(reader, item, &type->items[is_tuple ? i : 0], &node->items[i]);
    }
    return ok && !value.fault->cause;
}

bool ak_program_read_attribute(ak_program_reader *reader, ak_proto value, ak_attribute *out)
{
    return read_type_tree(reader, ak_proto_get(value, PB_VALUE_TYPE), 0, &out->type) &&
           read_value_tree(reader, value, &out->type, &out->value);
}
