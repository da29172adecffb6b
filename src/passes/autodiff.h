/* Reverse-mode differentiation, and cutting the result into a forward and a backward program.
 *
 * To train a layer: build its forward pass with the weights as inputs, declare its outputs, add an
 * input for each seed, call anekit_builder_gradients, declare the gradients as outputs, and
 * finish. Run that joint function as it is, or give it to ak_split_backward. */
#ifndef AK_PASSES_AUTODIFF_H
#define AK_PASSES_AUTODIFF_H

#include "ir/grad.h"

#include <anekit/gradient.h>

/* Which values of the forward pass are handed to the backward pass. It recomputes the others. */
typedef enum ak_saving {
    /* No matmul, convolution or attention runs twice, but elementwise work, norms and changes of
     * layout do, where that leaves fewer bytes to save. */
    AK_SAVE_COSTLY = 0,
    AK_SAVE_NOTHING, /* the backward program starts again from the inputs */
} ak_saving;

/* `forward` gives the first `forward_output_count` outputs of `joint`, and then the saved values.
 * `backward` gives the other outputs. Each takes, under the same names, only the inputs of `joint`
 * that it reads; any other input of `backward` is the output of `forward` that has its name.
 * Random ops are always saved. States are refused. */
anekit_status ak_split_backward(const ak_func *joint, size_t forward_output_count, ak_saving saving,
                                ak_module **forward, ak_module **backward, anekit_diags *diags);

#endif
