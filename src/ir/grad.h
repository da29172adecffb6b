/* What an op's gradient rule is given. A rule emits IR, so every device can train. */
#ifndef AK_IR_GRAD_H
#define AK_IR_GRAD_H

#include "ir/builder.h"

/* A matmul or convolution of the backward pass, not yet emitted. It is linear in both factors. */
typedef struct ak_grad_product {
    ak_builder *builder;
    const ak_op *forward; /* the op whose gradient this is part of */
    const ak_value *of;   /* the argument whose gradient it gives; NULL for a step on the way */
    ak_value *gradient;   /* the factor that grows with the seeds */
    ak_value *other;      /* the factor from the forward pass */

    const char *op;
    const char *gradient_param, *other_param;
    const anekit_arg *settings;
    size_t setting_count;
} ak_grad_product;

/* Emits the product of these factors, which have the shapes of its own. */
ak_value *ak_grad_product_emit(const ak_grad_product *product, ak_value *gradient, ak_value *other);

/* Emits what stands for a product: it may scale the factors, call ak_grad_product_emit, and scale
 * the result back. Products come in the same order whenever the same graph is differentiated. */
typedef ak_value *ak_grad_product_hook(void *context, const ak_grad_product *product);

typedef struct ak_tape ak_tape; /* ops/grad/tape.h */

struct ak_grad {
    ak_builder *builder;
    const ak_op *op;
    ak_call call;    /* the op's, for its accessors and geometry */
    ak_value *x, *y; /* its first argument and its first result */
    ak_value *dy;    /* the gradient of y, with y's type; NULL only if there are other results */
    ak_tape *tape;
};

#endif
