/* Layouts, and ports in ordinary memory. */
#include "backend/backend.h"

ak_layout ak_layout_dense(const anekit_type *type)
{
    ak_layout layout = {*type, .size_bytes = anekit_type_bytes(type)};
    int64_t stride = (int64_t)anekit_dtype_bits(type->dtype) / 8;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        layout.strides_bytes[axis] = stride;
        stride *= AK_MAX(type->dims[axis], 0);
    }
    return layout;
}

bool ak_layout_equal(const ak_layout *a, const ak_layout *b)
{
    return ak_type_equal(&a->type, &b->type) && a->size_bytes == b->size_bytes &&
           memcmp(a->strides_bytes, b->strides_bytes, (size_t)a->type.rank * sizeof(int64_t)) == 0;
}

anekit_array ak_memory_array(const ak_memory *memory)
{
    bool is_packed = anekit_dtype_bits(memory->layout.type.dtype) < 8;
    return (anekit_array){memory->layout.type, memory->data,
                          is_packed ? NULL : memory->layout.strides_bytes};
}

static anekit_status host_alloc(void *device, const ak_layout *layout, ak_memory *out,
                                anekit_diags *diags)
{
    (void)device;
    *out = (ak_memory){*layout, .capacity_bytes = layout->size_bytes};
    return ak_memory_alloc(layout->size_bytes, "a buffer", &out->data, diags);
}

static void host_dealloc(void *device, ak_memory *memory)
{
    (void)device;
    ak_memory_free(memory->data);
    memory->data = NULL;
}

const ak_allocator ak_host_allocator = {host_alloc, host_dealloc};

const ak_value *ak_port_value(const ak_func *func, size_t index)
{
    size_t input_count = func->info.input_count;
    return index < input_count ? func->body->params[index] : func->outputs[index - input_count];
}

void ak_host_port(const ak_func *func, size_t index, ak_port_memory *out)
{
    *out = (ak_port_memory){ak_layout_dense(&ak_port_value(func, index)->tensor.type),
                            &ak_host_allocator};
}

anekit_status ak_host_reshape(ak_memory *memory, const anekit_type *shape, anekit_diags *diags)
{
    if (ak_shape_equal(&memory->layout.type, shape))
        return ANEKIT_OK;
    anekit_type type = *shape;
    type.dtype = memory->layout.type.dtype;
    ak_layout layout = ak_layout_dense(&type);
    if (layout.size_bytes > memory->capacity_bytes) {
        ak_memory larger;
        AK_TRY(host_alloc(NULL, &layout, &larger, diags));
        host_dealloc(NULL, memory);
        *memory = larger;
    }
    memory->layout = layout;
    return ANEKIT_OK;
}

anekit_status ak_host_store(ak_memory *memory, const ak_tensor *result, anekit_diags *diags)
{
    AK_TRY(ak_host_reshape(memory, &result->type, diags));
    ak_convert(memory->layout.type.dtype, memory->data, result->type.dtype, result->data,
               ak_count(result));
    return ANEKIT_OK;
}
