/* Values: their names, their scope, and constants. */
#include "ir/builder_private.h"

#include <inttypes.h>
#include <stdio.h>

/* Larger constants get a storage, so that passes share them instead of copying. */
enum {
    ARENA_CONSTANT_BYTES = 2048,
    LONGEST_HINT = 200
};

ak_value *ak_builder_new_value(ak_builder *builder, const ak_tensor *tensor)
{
    ak_value *value = ak_builder_alloc(builder, 1, sizeof *value);
    if (!value)
        return NULL;
    value->tensor = *tensor;
    value->tensor.data = NULL;
    value->id = builder->func->value_count++;
    value->loc = builder->loc;
    return value;
}

bool ak_builder_describe(ak_builder *builder, ak_value *value, const ak_decl *decl)
{
    if (decl->loc.source)
        value->loc = decl->loc;
    ak_buffer_layout *layout = decl->layout ? ak_builder_alloc(builder, 1, sizeof *layout) : NULL;
    if (layout)
        *layout = *decl->layout;
    value->layout = layout;
    return ak_builder_ok(builder);
}

bool ak_builder_sees(const ak_builder *builder, const ak_value *value)
{
    const ak_block *block = value->block;
    return !block ||
           (block->depth <= builder->block->depth && builder->open_blocks[block->depth] == block);
}

ak_value *ak_builder_find(const ak_builder *builder, const char *name, size_t length)
{
    ak_value *value = ak_builder_ok(builder) ? ak_map_get(&builder->names, name, length) : NULL;
    return value && ak_builder_sees(builder, value) ? value : NULL;
}

bool ak_builder_use(ak_builder *builder, ak_value *value)
{
    if (!value)
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument", "a value is NULL");
    if (ak_builder_ok(builder) && !ak_builder_sees(builder, value))
        ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "undefined-value",
                        "'%s' belongs to another function, or to a block that has ended",
                        value->name);
    value->use_count += ak_builder_ok(builder);
    return ak_builder_ok(builder);
}

static bool bind_name(ak_builder *builder, const char *kept_name, ak_value *value)
{
    return kept_name &&
           (ak_map_put_name(&builder->names, kept_name, value) || ak_builder_fail_memory(builder));
}

bool ak_builder_rename(ak_builder *builder, ak_value *value, const char *name)
{
    const char *kept = ak_builder_strdup(builder, name);
    if (!kept || (value->name && !bind_name(builder, value->name, NULL)))
        return false;
    value->name = kept;
    return bind_name(builder, kept, value);
}

void ak_builder_swap_names(ak_builder *builder, ak_value *a, ak_value *b)
{
    const char *name = a->name;
    a->name = b->name;
    b->name = name;
    if (bind_name(builder, a->name, a))
        bind_name(builder, b->name, b);
}

static bool is_free(const ak_builder *builder, const char *name)
{
    return !ak_map_get_name(&builder->names, name) &&
           !(builder->reserved_names && ak_map_get_name(builder->reserved_names, name)) &&
           ak_is_identifier(name);
}

bool ak_builder_name_after(ak_builder *builder, ak_value *value, const char *hint)
{
    char name[LONGEST_HINT + 16];
    size_t length = 0;
    if (!*hint || (*hint >= '0' && *hint <= '9'))
        name[length++] = '_';
    for (; *hint && length < LONGEST_HINT; hint++)
        name[length++] = ak_is_identifier_char(*hint) ? *hint : '_';
    name[length] = '\0';
    /* The doubled underscore keeps clear of names that a program has yet to declare. */
    while (!is_free(builder, name))
        (void)snprintf(name + length, sizeof name - length, "__%" PRIu32, ++builder->name_counter);
    return ak_builder_rename(builder, value, name);
}

bool ak_builder_declare(ak_builder *builder, ak_value *value, const char *name)
{
    const ak_value *holder = ak_map_get_name(&builder->names, name);
    if (!holder)
        return ak_builder_rename(builder, value, name);
    if (ak_builder_sees(builder, holder)) {
        builder->loc = value->loc;
        if (holder->loc.line > 0)
            return ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "duplicate-name",
                                   "'%s' is already defined, on line %" PRIu32, name,
                                   holder->loc.line);
        return ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "duplicate-name",
                               "'%s' is already defined", name);
    }
    /* An output must keep its name, so in the function's body it is the holder that gives way. */
    if (!value->block->parent)
        return ak_builder_name_after(builder, (ak_value *)holder, name) &&
               ak_builder_rename(builder, value, name);
    return ak_builder_name_after(builder, value, name) &&
           bind_name(builder, ak_builder_strdup(builder, name), value);
}

static void copy_data(ak_builder *builder, ak_value *literal, const void *data)
{
    ak_tensor *tensor = &literal->tensor;
    size_t size_bytes = ak_bytes(tensor);
    if (size_bytes <= ARENA_CONSTANT_BYTES || tensor->type.dtype == ANEKIT_STRING) {
        tensor->data = (void *)data;
        tensor->data = ak_tensor_copy_data(&builder->module->arena, tensor);
        if (!tensor->data)
            ak_builder_fail_memory(builder);
        return;
    }
    ak_storage *storage;
    if (ak_builder_note(builder,
                        ak_storage_alloc(size_bytes, "a constant", &storage, builder->diags)) &&
        ak_builder_keep(builder, storage)) {
        literal->storage = storage;
        tensor->data = memcpy(storage->data, data, size_bytes);
    }
    ak_storage_release(storage);
}

ak_value *ak_builder_literal(ak_builder *builder, const anekit_type *type, const void *data,
                             ak_storage *storage)
{
    if (!ak_builder_ready(builder) ||
        !ak_builder_note(builder, ak_type_check(type, &builder->loc, builder->diags)))
        return NULL;
    if (!ak_type_is_static(type))
        return ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-type",
                               "a constant cannot have the unknown dimensions of %s",
                               ak_type_text(type).text);
    ak_value *literal = ak_builder_new_value(builder, &(ak_tensor){*type});
    if (!literal)
        return NULL;
    literal->is_constant = true;
    if (data && storage && ak_builder_keep(builder, storage)) {
        literal->storage = storage;
        literal->tensor.data = (void *)data;
    } else if (!storage && (data || ak_count(&literal->tensor) == 0)) {
        copy_data(builder, literal, data);
    }
    return ak_builder_ok(builder) ? literal : NULL;
}

ak_value *ak_builder_const(ak_builder *builder, const char *name, ak_value *literal)
{
    if (!ak_builder_ok(builder))
        return NULL;
    const char *hint = builder->name_hint;
    /* Not the op's name, as for others: no program that Apple's parser is known to take has a
     * variable called `const`. */
    builder->name_hint = name ? name : hint ? hint : "constant";
    ak_value *value = ANEKIT_OP(builder, "const", {"val", literal});
    builder->name_hint = hint;
    return value;
}

static bool check_constant(ak_builder *builder, const anekit_type *type, const void *data)
{
    if (!type || (!data && anekit_type_count(type) > 0))
        ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                        "a constant's type or data is NULL");
    return ak_builder_ok(builder);
}

anekit_value *anekit_builder_constant(anekit_builder *builder, const char *name,
                                      const anekit_type *type, const void *data)
{
    if (!check_constant(builder, type, data))
        return NULL;
    return ak_builder_const(builder, name, ak_builder_literal(builder, type, data, NULL));
}

anekit_value *anekit_builder_borrow(anekit_builder *builder, const char *name,
                                    const anekit_type *type, const void *data,
                                    void (*release)(void *context), void *context)
{
    ak_storage *storage = ak_storage_wrap(data, anekit_type_bytes(type), release, context);
    if (!storage)
        return ak_builder_fail_memory(builder);
    ak_value *literal = NULL;
    if (check_constant(builder, type, data)) {
        size_t element_bytes = AK_MAX(anekit_dtype_bits(type->dtype) / 8, 1);
        if ((uintptr_t)data % element_bytes != 0)
            ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                            "borrowed %s data must be aligned to %zu bytes",
                            anekit_dtype_name(type->dtype), element_bytes);
        literal = ak_builder_literal(builder, type, data, data ? storage : NULL);
    }
    ak_storage_release(storage);
    return ak_builder_const(builder, name, literal);
}

anekit_value *anekit_builder_scalar(anekit_builder *builder, anekit_dtype dtype, double value)
{
    uint64_t element = 0;
    if (dtype == ANEKIT_STRING || anekit_dtype_bits(dtype) == 0)
        return ak_builder_fail(builder, ANEKIT_ERROR_ARGUMENT, "bad-argument",
                               "a number cannot have the type %s", anekit_dtype_name(dtype));
    if (ak_builder_ok(builder))
        ak_builder_note(builder,
                        anekit_array_copy(&(anekit_array){{dtype}, &element},
                                          &(anekit_array){{ANEKIT_FP64}, &value}, builder->diags));
    return anekit_builder_constant(builder, NULL, &(anekit_type){dtype}, &element);
}

anekit_value *anekit_builder_bool(anekit_builder *builder, bool value)
{
    return anekit_builder_scalar(builder, ANEKIT_BOOL, value);
}

anekit_value *anekit_builder_string(anekit_builder *builder, const char *value)
{
    return anekit_builder_constant(builder, NULL, &(anekit_type){ANEKIT_STRING},
                                   value ? &value : NULL);
}

static ak_value *int32_constant(ak_builder *builder, int rank, const int64_t *values, size_t count)
{
    if (!ak_builder_ok(builder))
        return NULL;
    anekit_array from = {{ANEKIT_INT64, rank, {(int64_t)count}}, (void *)values};
    anekit_array to = {{ANEKIT_INT32, rank, {(int64_t)count}}};
    to.data = AK_NEW(&builder->scratch, int32_t, count);
    if (!to.data)
        return ak_builder_fail_memory(builder);
    ak_builder_note(builder, anekit_array_copy(&to, &from, builder->diags));
    return anekit_builder_constant(builder, NULL, &to.type, to.data);
}

anekit_value *anekit_builder_int(anekit_builder *builder, int64_t value)
{
    return int32_constant(builder, 0, &value, 1);
}

anekit_value *anekit_builder_ints(anekit_builder *builder, const int64_t *values, size_t count)
{
    return int32_constant(builder, 1, values, count);
}
