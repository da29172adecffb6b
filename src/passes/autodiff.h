/* Reverse-mode differentiation, and cutting the result into a forward and a backward program.
 *
 * To train a layer: build its forward pass with the weights as inputs, declare its outputs, add an
 * input for each seed, call ak_gradients, declare the gradients as outputs, and finish. Run that
 * joint function as it is, or give it to ak_split_backward. */
#ifndef AK_PASSES_AUTODIFF_H
#define AK_PASSES_AUTODIFF_H

#include "ir/grad.h"

#include <anekit/gradient.h>

/* The arguments of anekit_builder_gradients, and a hook. */
typedef struct ak_gradient_request {
    ak_value *const *outputs;
    ak_value *const *seeds;
    size_t output_count;
    ak_value *const *by;
    size_t by_count;
    /* Called for every matmul and convolution that carries a gradient, those within attention
     * included. It may add inputs and outputs to the function. NULL emits them as they are. */
    ak_grad_product_hook *product_hook;
    void *hook_context;
} ak_gradient_request;

void ak_gradients(ak_builder *builder, const ak_gradient_request *request, ak_value **gradients);

/* Which values of the forward pass are handed to the backward pass. It recomputes the others. */
typedef enum ak_saving {
    /* No matmul, convolution or attention runs twice, but elementwise work, norms and changes of
     * layout do, where that leaves fewer bytes to save. */
    AK_SAVE_COSTLY = 0,
    AK_SAVE_ALL,     /* whatever the backward ops read; nothing runs twice */
    AK_SAVE_NOTHING, /* the backward program starts again from the inputs */
} ak_saving;

/* `forward` gives the first `forward_output_count` outputs of `joint`, and then the saved values.
 * `backward` gives the other outputs. Each takes, under the same names, only the inputs of `joint`
 * that it reads; any other input of `backward` is the output of `forward` that has its name.
 * Random ops are always saved. States are refused. */
anekit_status ak_split_backward(const ak_func *joint, size_t forward_output_count, ak_saving saving,
                                ak_module **forward, ak_module **backward, anekit_diags *diags);

#endif
