#include "ir/attribute.h"

const ak_attribute *ak_attributes_find(const ak_attributes *attributes, const char *name)
{
    for (size_t i = 0; i < attributes->count; i++)
        if (ak_streq(attributes->items[i].name, name))
            return &attributes->items[i];
    return NULL;
}

void *ak_tensor_copy_data(ak_arena *arena, const ak_tensor *tensor)
{
    void *data = ak_arena_copy(arena, tensor->data, ak_bytes(tensor));
    if (!data || tensor->type.dtype != ANEKIT_STRING)
        return data;
    const char **strings = data;
    for (size_t i = 0, count = ak_count(tensor); i < count; i++) {
        strings[i] = ak_arena_strdup(arena, strings[i] ? strings[i] : "");
        if (!strings[i])
            return NULL;
    }
    return data;
}

/* Replaces what the node points to by copies. */
static bool deepen(ak_arena *arena, ak_attribute_node *node)
{
    if (node->tensor.data) {
        node->tensor.data = ak_tensor_copy_data(arena, &node->tensor);
        if (!node->tensor.data)
            return false;
    }
    if (node->item_count == 0)
        return true;
    node->items = ak_arena_copy(arena, node->items, node->item_count * sizeof *node->items);
    for (size_t i = 0; node->items && i < node->item_count; i++)
        if (!deepen(arena, &node->items[i]))
            return false;
    return node->items != NULL;
}

bool ak_attributes_copy(ak_arena *arena, ak_attributes *to, const ak_attributes *from)
{
    ak_attributes copy = {0};
    for (size_t i = 0; i < from->count; i++) {
        ak_attribute item = from->items[i];
        item.name = ak_arena_strdup(arena, item.name);
        if (!item.name || !deepen(arena, &item.type) || !deepen(arena, &item.value) ||
            !AK_PUSH(arena, copy.items, copy.count, item))
            return false;
    }
    *to = copy;
    return true;
}
