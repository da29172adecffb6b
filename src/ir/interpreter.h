/* Runs a function op by op through the descriptors' `eval`. It is the `ref` device, the constant
 * folder's evaluator and, with hooks, the base of simulation and of value measurement. */
#ifndef AK_IR_INTERPRETER_H
#define AK_IR_INTERPRETER_H

#include "ir/ir.h"

/* A loop that has not ended after this many turns is an error, not a hang. */
#define AK_MAX_LOOP_TURNS (1 << 22)

typedef struct ak_interpreter ak_interpreter;

typedef struct ak_interpreter_options {
    /* Runs in place of ak_call_eval, for every op but const, cond and while_loop. It may compute
     * the results itself, or call ak_call_eval and look at them. May be NULL. */
    anekit_status (*eval)(void *context, ak_call *call);
    void *context;
    bool widen;       /* hold the fp16 results of ops in fp32 */
    bool keep_values; /* free nothing during a run, so that every value can be read after it */
} ak_interpreter_options;

/* Retains the function's module. `options` may be NULL. For one thread at a time. */
anekit_status ak_interpreter_create(const ak_func *func, const ak_interpreter_options *options,
                                    ak_interpreter **out, anekit_diags *diags);
void ak_interpreter_destroy(ak_interpreter *interpreter);

/* Runs the body on one tensor per input. They are borrowed, and states are written in place. */
anekit_status ak_interpreter_run(ak_interpreter *interpreter, const ak_tensor *inputs,
                                 anekit_diags *diags);

/* An output, or any value under keep_values. Valid until the next run. */
const ak_tensor *ak_interpreter_get(const ak_interpreter *interpreter, const ak_value *value);

/* For running part of a function: lend the values that an op reads, then run it, blocks and all. */
void ak_interpreter_set(ak_interpreter *interpreter, const ak_value *value,
                        const ak_tensor *tensor);
anekit_status ak_interpreter_run_op(ak_interpreter *interpreter, const ak_op *op,
                                    anekit_diags *diags);

/* The data of a value that is_constant, computed if need be, as for a compressed weight. *storage
 * is a new reference to its owner, or NULL where the module owns it. */
anekit_status ak_constant_evaluate(const ak_value *value, ak_tensor *out, ak_storage **storage,
                                   anekit_diags *diags);

/* Fails, with the reason, unless `tensor`, which stands for `value`, has data. */
anekit_status ak_value_require_data(const ak_value *value, const ak_tensor *tensor,
                                    anekit_diags *diags);

/* Fails, naming the file, if the function reads a weight that is absent. */
anekit_status ak_func_require_weights(const ak_func *func, anekit_diags *diags);

#endif
