/* The layout of packed weights, for the operators that read or build them. */
#ifndef AK_CPU_DENSE_PACKING_H
#define AK_CPU_DENSE_PACKING_H

#include "backend/cpu/dense/kernels.h"
#include "backend/cpu/dense/packed.h"

/* `groups` matrices of one shape, each a whole number of panels. */
struct ak_packed {
    const ak_dense_kernels *kernels;
    ak_panels panels;
    int64_t outputs, inputs, groups, group_panels;
    bool has_offset;
    size_t bytes;
    void *memory; /* NULL where the panels lie in someone else's */
};

/* Where the weights of a convolution lie, beyond what ak_weights says. */
typedef struct ak_weight_order {
    int64_t group_stride;
    const int64_t *input_offsets; /* replaces input_stride unless NULL */
} ak_weight_order;

ak_format ak_format_of(anekit_dtype dtype);

/* Element `index` of an array of a type that ak_weights allows, unscaled. */
float ak_weight_at(const void *data, anekit_dtype dtype, int64_t index);

/* Aligned for vectors, and on huge pages if large. free() releases it. */
void *ak_dense_allocate(size_t bytes);

/* Works out the layout and size, without reading the weights. */
ak_packed ak_packed_layout(const ak_dense_kernels *kernels, const ak_weights *weights,
                           int64_t groups);

/* Points the panels at packed->bytes of memory. */
void ak_packed_place(ak_packed *packed, const void *memory);

/* Places and fills the panels. The outputs of all groups are numbered through for their scales. */
void ak_packed_fill(ak_packed *packed, void *memory, const ak_weights *weights,
                    const ak_weight_order *order);

#endif
