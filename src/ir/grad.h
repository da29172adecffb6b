/* What an op's gradient rule is given. A rule emits IR, so every device can train. */
#ifndef AK_IR_GRAD_H
#define AK_IR_GRAD_H

#include "ir/builder.h"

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
