/* Gradients, by reverse-mode differentiation. They are ordinary ops, so any device runs them.
 *
 * Shapes must be known. An op that lies between an input and an output and has no gradient is an
 * error, "no-gradient", which names the op and its place. */
#ifndef ANEKIT_GRADIENT_H
#define ANEKIT_GRADIENT_H

#include <anekit/builder.h>
#include <anekit/device.h>

/* Appends the ops that compute the gradient of sum(outputs[i] * seeds[i]) by each of `by`, which
 * may be any floating-point values of the open block, and writes them to `gradients`. Each has the
 * type of its value, and is zeros where no output depends on that.
 *
 * A seed has its output's dtype, and its shape or none. `seeds`, or any one of them, may be NULL
 * where the output has one element, and then stands for 1. On failure the gradients are NULL, and
 * the builder keeps the error. */
ANEKIT_API void anekit_builder_gradients(anekit_builder *builder, anekit_value *const *outputs,
                                         anekit_value *const *seeds, size_t output_count,
                                         anekit_value *const *by, anekit_value **gradients,
                                         size_t by_count);

typedef struct anekit_gradient_options {
    size_t size;
    const char *function; /* NULL: the default */
    /* The outputs to differentiate; none: all that are floating-point. */
    const char *const *outputs;
    size_t output_count;
    /* Inputs, constants or inner values, by name; none: all floating-point inputs. */
    const char *const *by;
    size_t by_count;
    /* For flexible inputs, as when compiling. */
    const anekit_shape *shapes;
    size_t shape_count;
} anekit_gradient_options;

/* Makes a module of one function, with the same ports and these besides: the output "NAME_grad" for
 * each NAME of `by`, and the input "NAME_seed" for each differentiated output that has more than
 * one element. Borrows `module`; `options` may be NULL. */
ANEKIT_API anekit_status anekit_module_gradients(const anekit_module *module,
                                                 const anekit_gradient_options *options,
                                                 anekit_module **out, anekit_diags *diags);

#endif
