/* Lists, as TensorFlow's recurrent layers leave them once their loop is unrolled: where every index
 * is known, a read is the value that was written. */
#include "passes/legalize/legalizer.h"

#define LONGEST_LIST 4096

typedef struct ak_list {
    ak_value **items; /* NULL where the contents are not known; an item is NULL until written */
    int64_t length;
} ak_list;

static ak_list *list_of(ak_legalizer *z, const ak_value *old)
{
    if (!z->lists && !(z->lists = ak_side_table(z, sizeof *z->lists)))
        return NULL;
    return &z->lists[old->id];
}

/* The op's indices, if all of them are known and below `length`. */
static const ak_tensor *known_indices(const ak_op *op, int64_t length)
{
    const ak_tensor *indices = &ak_operand(op, 1)->tensor;
    for (size_t i = 0; indices->data && i < ak_count(indices); i++) {
        if (ak_get_int(indices, i) < 0 || ak_get_int(indices, i) >= length)
            return NULL;
    }
    return indices->data ? indices : NULL;
}

static void write_items(ak_emitter *e, const ak_op *op, ak_list *list)
{
    const ak_tensor *indices = known_indices(op, list->length);
    ak_value *value = ak_new_arg(e, op, "value");
    if (!indices || ak_count(&value->tensor) == 0)
        list->items = NULL;
    for (size_t i = 0; list->items && i < ak_count(indices); i++)
        list->items[ak_get_int(indices, i)] =
            ak_op_is(op, "list_write")
                ? value
                : ak_emit_reshape(e, ak_emit_slice(e, value, 0, (int64_t)i, 1), ak_result_type(op));
}

/* The op stays, and is dead once every read has been answered. */
static ak_value *note_contents(ak_legalizer *z, const ak_op *op)
{
    ak_list *list = list_of(z, op->results[0]);
    const ak_list *before =
        list && !ak_op_is(op, "make_list") ? list_of(z, ak_operand(op, 0)) : NULL;
    int64_t length = op->results[0]->tensor.list_length;
    if (!list || length < 0 || length > LONGEST_LIST || (before && !before->items))
        return NULL;
    if (before && before->length == length && ak_operand(op, 0)->use_count == 1) {
        *list = *before;
    } else {
        *list =
            (ak_list){ak_emitter_alloc(&z->emitter, (size_t)length, sizeof(ak_value *)), length};
        if (before && list->items)
            memcpy(list->items, before->items,
                   (size_t)AK_MIN(before->length, length) * sizeof(ak_value *));
    }
    if (before && !ak_op_is(op, "identity"))
        write_items(&z->emitter, op, list);
    return NULL;
}

static ak_value *read_items(ak_legalizer *z, const ak_op *op)
{
    ak_emitter *e = &z->emitter;
    const ak_list *list = list_of(z, ak_operand(op, 0));
    const ak_tensor *indices = list && list->items ? known_indices(op, list->length) : NULL;
    if (!indices || ak_count(&op->results[0]->tensor) == 0)
        return NULL;
    anekit_type part = *ak_result_type(op);
    if (ak_op_is(op, "list_gather"))
        part.dims[0] = 1;
    ak_pieces pieces = {0};
    for (size_t i = 0; i < ak_count(indices); i++) {
        ak_value *item = list->items[ak_get_int(indices, i)];
        ak_pieces_add(e, &pieces,
                      item ? ak_emit_reshape(e, item, &part) : ak_emit_full(e, &part, 0));
    }
    return ak_pieces_join(e, &pieces, 0);
}

static ak_value *note_copy(ak_legalizer *z, const ak_op *op)
{
    return op->results[0]->tensor.kind == AK_KIND_LIST ? note_contents(z, op) : NULL;
}

const ak_rewrite ak_list_rewrites[] = {
    {AK_RULE_OP_UNSUPPORTED, "make_list list_write list_scatter identity", note_copy, NULL,
     AK_UNPROMPTED | AK_ANY_SHAPE},
    {AK_RULE_OP_UNSUPPORTED, "list_read list_gather", read_items,
     "takes the value that was written to the list", AK_ANY_SHAPE},
    {0},
};
