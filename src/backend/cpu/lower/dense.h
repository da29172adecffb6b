/* What the lowerings of products, convolutions and recurrent layers share. */
#ifndef AK_CPU_LOWER_DENSE_H
#define AK_CPU_LOWER_DENSE_H

#include "backend/cpu/dense/matmul.h"
#include "backend/cpu/lower/lower.h"

/* Quantized weights as a matrix of their first axis by all the others, cut into a grid. The scale
 * and the offset, which may be NULL, each have one element or one for each cell. */
typedef struct ak_quantized {
    const ak_value *data, *scale, *offset;
    int64_t sizes[2], grid[2];
} ak_quantized;

bool ak_find_quantized(const ak_value *value, ak_quantized *q);

/* A constant's elements as the dense kernels take them. */
typedef struct ak_weight_source {
    ak_weights weights;
    ak_storage *owner;
    float *parameters;
} ak_weight_source;

/* `matrix` is [outputs, inputs], and its buffer has an origin. Integer weights stay integers where
 * the view is all of them; other compressed forms are expanded. Close it even after a failure. */
anekit_status ak_weight_source_open(const ak_cpu_view *matrix, ak_weight_source *out,
                                    anekit_diags *diags);
void ak_weight_source_close(ak_weight_source *source);

/* Plans out [batch..., m, n] = a [batch..., m, k] times b [batch..., k, n], where the columns of
 * `out` are neighbours. A constant is packed, and its view zeroed; another operand may be replaced
 * by a copy. The plan is NULL after a failure. */
typedef struct ak_product {
    const ak_matmul *plan;
    ak_cpu_view scratch;
} ak_product;
ak_product ak_plan_product(ak_compiler *c, ak_cpu_view *a, ak_cpu_view *b, const ak_cpu_view *out);

/* Emits a product as above, and returns its result, whose last two axes lie in memory as [n, m] if
 * `by_columns`. `bias` is zeroed, or n dense floats. */
ak_cpu_view ak_emit_product(ak_compiler *c, ak_cpu_view a, ak_cpu_view b, const ak_cpu_view *bias,
                            bool by_columns);

/* x [..., k] times the transpose of weight [n, k]. */
ak_cpu_view ak_emit_linear(ak_compiler *c, const ak_cpu_view *x, const ak_cpu_view *weight,
                           const ak_cpu_view *bias);

#endif
