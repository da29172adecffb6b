#include "formats/flexible.h"

#include "formats/mil_name.h"

#include <stdlib.h>

/* The attribute is a tuple of sections:
 *   ("DefaultShapes", {input: shape})
 *   ("RangeDims", {input: [[least, greatest], ...]})
 *   ("EnumeratedShapes", {key: {input: shape}}) */
typedef enum section {
    DEFAULTS,
    RANGES,
    ENUMERATED,
    SECTION_COUNT
} section;
static const char *const section_names[] = {"DefaultShapes", "RangeDims", "EnumeratedShapes"};

typedef ak_attribute_node node;

static const char *string_of(const node *item)
{
    bool is_string = item->kind == AK_ATTRIBUTE_TENSOR && item->tensor.type.dtype == ANEKIT_STRING;
    return is_string && ak_count(&item->tensor) == 1 ? *(const char **)item->tensor.data : NULL;
}

static bool is_integers(const node *item, int64_t count)
{
    const anekit_type *type = &item->tensor.type;
    return item->kind == AK_ATTRIBUTE_TENSOR && type->rank == 1 && type->dims[0] == count &&
           (type->dtype == ANEKIT_INT32 || type->dtype == ANEKIT_INT64);
}

static bool read_shape(const node *item, const anekit_type *port, anekit_type *out)
{
    *out = *port;
    if (!is_integers(item, port->rank))
        return false;
    for (int i = 0; i < port->rank; i++)
        out->dims[i] = ak_get_int(&item->tensor, (size_t)i);
    return ak_type_is_static(out) && ak_type_check(out, NULL, NULL) == ANEKIT_OK;
}

static bool read_range(const node *item, const anekit_type *port, ak_flexible_input *out)
{
    if (item->kind != AK_ATTRIBUTE_LIST || item->item_count != (size_t)port->rank)
        return false;
    for (int i = 0; i < port->rank; i++) {
        if (!is_integers(&item->items[i], 2))
            return false;
        out->least[i] = ak_get_int(&item->items[i].tensor, 0);
        out->greatest[i] = AK_MAX(ak_get_int(&item->items[i].tensor, 1), -1);
        if (out->least[i] < 0 || (out->greatest[i] >= 0 && out->greatest[i] < out->least[i]))
            return false;
    }
    out->has_range = true;
    return true;
}

static bool read_entry(ak_builder *builder, section kind, const node *item, const anekit_type *port,
                       ak_flexible_input *input)
{
    if (kind == RANGES)
        return read_range(item, port, input);
    if (kind == DEFAULTS)
        return read_shape(item, port, &input->default_shape);
    anekit_type shape;
    if (!read_shape(item, port, &shape))
        return false;
    if (!AK_PUSH(&builder->module->arena, input->enumerated, input->enumerated_count, shape))
        ak_builder_fail_memory(builder);
    return true;
}

/* `inputs` maps names to entries of func->flexible. */
static void read_dict(ak_builder *builder, ak_map *inputs, section kind, const node *dict)
{
    ak_func *func = builder->func;
    for (size_t i = 0; dict->kind == AK_ATTRIBUTE_DICT && i < dict->item_count; i += 2) {
        const char *name = string_of(&dict->items[i]);
        const ak_value *port = name ? ak_builder_find(builder, name, strlen(name)) : NULL;
        if (!port)
            continue;
        ak_flexible_input *input = ak_map_get_name(inputs, port->name);
        if (!input) {
            input = &func->flexible[func->flexible_count++];
            input->name = port->name;
            if (!ak_map_put_name(inputs, port->name, input)) {
                ak_builder_fail_memory(builder);
                return;
            }
        }
        if (!read_entry(builder, kind, &dict->items[i + 1], &port->tensor.type, input)) {
            ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "shape-mismatch",
                            "the %s entry of " AK_FLEXIBLE_ATTRIBUTE " does not fit '%s', a %s",
                            section_names[kind], name, ak_type_text(&port->tensor.type).text);
            return;
        }
    }
}

void ak_flexible_read(ak_builder *builder)
{
    ak_func *func = builder->func;
    const ak_attribute *attribute = ak_attributes_find(&func->attributes, AK_FLEXIBLE_ATTRIBUTE);
    if (!attribute || !ak_builder_ok(builder) || func->body->param_count == 0)
        return;
    func->flexible = ak_builder_alloc(builder, func->body->param_count, sizeof *func->flexible);
    ak_map inputs = {0};
    for (size_t i = 0; i < attribute->value.item_count && ak_builder_ok(builder); i++) {
        const node *pair = &attribute->value.items[i];
        const char *name = pair->item_count == 2 ? string_of(&pair->items[0]) : NULL;
        if (!name)
            continue;
        const node *dict = &pair->items[1];
        if (ak_streq(name, section_names[DEFAULTS]))
            read_dict(builder, &inputs, DEFAULTS, dict);
        if (ak_streq(name, section_names[RANGES]))
            read_dict(builder, &inputs, RANGES, dict);
        for (size_t k = 1; ak_streq(name, section_names[ENUMERATED]) && k < dict->item_count &&
                           ak_builder_ok(builder);
             k += 2)
            read_dict(builder, &inputs, ENUMERATED, &dict->items[k]);
    }
    ak_map_free(&inputs);
}

typedef struct writer {
    ak_arena *arena;
    const ak_flexible_input **inputs; /* sorted by name */
    size_t input_count;
    bool failed;
} writer;

static void add(writer *out, node *parent, node item)
{
    out->failed |= !AK_PUSH(out->arena, parent->items, parent->item_count, item);
}

static node pair_of(writer *out, ak_attribute_kind kind, node first, node second)
{
    node pair = {.kind = kind};
    add(out, &pair, first);
    add(out, &pair, second);
    return pair;
}

static node string_node(writer *out, const char *string)
{
    node item = {.tensor.type.dtype = ANEKIT_STRING};
    item.tensor.data = ak_arena_copy(out->arena, (const void *)&string, sizeof string);
    out->failed |= !string || !item.tensor.data;
    return item;
}

static node integers_node(writer *out, const int64_t *values, int count)
{
    node item = {.tensor.type = {ANEKIT_INT32, 1, {count}}};
    item.tensor.data = AK_NEW(out->arena, int32_t, ANEKIT_MAX_RANK);
    out->failed |= !item.tensor.data;
    for (int i = 0; item.tensor.data && i < count; i++)
        ak_set(&item.tensor, (size_t)i, (double)values[i]);
    return item;
}

static int rank_of(const ak_func *func, const ak_flexible_input *input)
{
    if (input->default_shape.dtype != ANEKIT_DTYPE_INVALID)
        return input->default_shape.rank;
    for (size_t i = 0; i < func->body->param_count; i++) {
        if (ak_streq(func->body->params[i]->name, input->name))
            return func->body->params[i]->tensor.type.rank;
    }
    return 0;
}

static node ranges_node(writer *out, const ak_func *func)
{
    node dict = {.kind = AK_ATTRIBUTE_DICT};
    for (size_t i = 0; i < out->input_count; i++) {
        const ak_flexible_input *input = out->inputs[i];
        if (!input->has_range)
            continue;
        node list = {.kind = AK_ATTRIBUTE_LIST};
        for (int axis = 0, rank = rank_of(func, input); axis < rank; axis++) {
            int64_t bounds[] = {input->least[axis], input->greatest[axis]};
            add(out, &list, integers_node(out, bounds, 2));
        }
        add(out, &dict, string_node(out, ak_mil_name(out->arena, input->name)));
        add(out, &dict, list);
    }
    return dict;
}

/* The default shapes, or each input's enumerated shape number `index`. */
static node shapes_node(writer *out, section kind, size_t index)
{
    node dict = {.kind = AK_ATTRIBUTE_DICT};
    for (size_t i = 0; i < out->input_count; i++) {
        const ak_flexible_input *input = out->inputs[i];
        if (kind == DEFAULTS ? input->default_shape.dtype == ANEKIT_DTYPE_INVALID
                             : index >= input->enumerated_count)
            continue;
        const anekit_type *shape =
            kind == DEFAULTS ? &input->default_shape : &input->enumerated[index];
        add(out, &dict, string_node(out, ak_mil_name(out->arena, input->name)));
        add(out, &dict, integers_node(out, shape->dims, shape->rank));
    }
    return dict;
}

/* Apple's keys are an unpublished hash. Ours count, which keeps them sorted and distinct. */
static node enumerated_node(writer *out)
{
    node dict = {.kind = AK_ATTRIBUTE_DICT};
    for (size_t index = 0;; index++) {
        node shapes = shapes_node(out, ENUMERATED, index);
        if (shapes.item_count == 0 || out->failed)
            return dict;
        add(out, &dict, string_node(out, ak_arena_format(out->arena, "%08zx", index)));
        add(out, &dict, shapes);
    }
}

static int compare_inputs(const void *a, const void *b)
{
    return strcmp((*(const ak_flexible_input *const *)a)->name,
                  (*(const ak_flexible_input *const *)b)->name);
}

bool ak_flexible_write(const ak_func *func, ak_arena *arena, ak_attribute *out)
{
    writer state = {arena, AK_NEW(arena, const ak_flexible_input *, func->flexible_count),
                    func->flexible_count};
    if (!state.inputs)
        return false;
    for (size_t i = 0; i < func->flexible_count; i++)
        state.inputs[i] = &func->flexible[i];
    qsort((void *)state.inputs, state.input_count, sizeof(void *), compare_inputs);

    const node string = {.tensor.type.dtype = ANEKIT_STRING};
    const node shape = {.tensor.type = {ANEKIT_INT32, 1, {ANEKIT_DIM_UNKNOWN}}};
    node range = {.kind = AK_ATTRIBUTE_LIST, .tensor.list_length = ANEKIT_DIM_UNKNOWN};
    add(&state, &range, (node){.tensor.type = {ANEKIT_INT32, 1, {2}}});
    const node types[] = {shape, range, pair_of(&state, AK_ATTRIBUTE_DICT, string, shape)};
    const node values[] = {shapes_node(&state, DEFAULTS, 0), ranges_node(&state, func),
                           enumerated_node(&state)};

    *out = (ak_attribute){AK_FLEXIBLE_ATTRIBUTE, {AK_ATTRIBUTE_TUPLE}, {AK_ATTRIBUTE_TUPLE}};
    for (int i = 0; i < SECTION_COUNT; i++) {
        if (i != DEFAULTS && values[i].item_count == 0)
            continue;
        node dict = pair_of(&state, AK_ATTRIBUTE_DICT, string, types[i]);
        node name = string_node(&state, section_names[i]);
        add(&state, &out->type, pair_of(&state, AK_ATTRIBUTE_TUPLE, string, dict));
        add(&state, &out->value, pair_of(&state, AK_ATTRIBUTE_TUPLE, name, values[i]));
    }
    return !state.failed;
}
