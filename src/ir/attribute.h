/* Attributes: literals that describe a program without being operands, such as buildInfo. */
#ifndef AK_IR_ATTRIBUTE_H
#define AK_IR_ATTRIBUTE_H

#include "base/arena.h"
#include "ir/tensor.h"

typedef enum ak_attribute_kind {
    AK_ATTRIBUTE_TENSOR,
    AK_ATTRIBUTE_LIST,
    AK_ATTRIBUTE_TUPLE,
    AK_ATTRIBUTE_DICT,
} ak_attribute_kind;

/* A tree that stands for a type or for a value. As a type, a list has one item, a dict two, and a
 * tensor no data. As a value, the items are the elements; a dict's are key, value, key, value. */
typedef struct ak_attribute_node {
    ak_attribute_kind kind;
    ak_tensor tensor; /* also holds a list type's length */
    struct ak_attribute_node *items;
    size_t item_count;
} ak_attribute_node;

typedef struct ak_attribute {
    const char *name;
    ak_attribute_node type, value;
} ak_attribute;

typedef struct ak_attributes {
    ak_attribute *items;
    size_t count;
} ak_attributes;

const ak_attribute *ak_attributes_find(const ak_attributes *attributes, const char *name);
/* A deep copy. False when memory has run out. */
bool ak_attributes_copy(ak_arena *arena, ak_attributes *to, const ak_attributes *from);

/* Copies a tensor's data, and the strings that it points to. NULL when memory has run out. */
void *ak_tensor_copy_data(ak_arena *arena, const ak_tensor *tensor);

#endif
