/* Fusion. An elementwise op is appended to the step that computes its latest argument, where that
 * is an elementwise program or a product with an epilogue. It stores its result as any op does;
 * stores that no other step turns out to read are dropped at the end. */
#ifndef AK_CPU_PLAN_FUSE_H
#define AK_CPU_PLAN_FUSE_H

#include "backend/cpu/plan/compiler.h"
#include "backend/cpu/plan/epilogue.h"

#define AK_MAX_EXPRESSION_INPUTS 5

typedef struct ak_fusion ak_fusion;
typedef int ak_register;

typedef struct ak_expression {
    ak_compiler *compiler;
    ak_fusion *fusion; /* NULL after a failure */
    anekit_type shape;
    ak_order order;
    ak_register inputs[AK_MAX_EXPRESSION_INPUTS];
} ak_expression;

/* Whether a program can load and store a dtype, and whether its lanes are then int32s. */
bool ak_lanes_hold(anekit_dtype dtype);
bool ak_lanes_are_ints(anekit_dtype dtype);

/* Loads the inputs, broadcast to `shape`, with room for `instruction_count` more instructions. */
ak_expression ak_expression_begin(ak_compiler *c, const anekit_type *shape,
                                  const ak_cpu_view *inputs, size_t input_count,
                                  size_t instruction_count);
ak_register ak_expression_add(ak_expression *e, const ak_instruction *instruction);
/* Stores a register in a new buffer, in the order that suited the inputs. */
ak_cpu_view ak_expression_end(ak_expression *e, ak_register result, anekit_dtype dtype);

ak_register ak_unary(ak_expression *e, ak_opcode opcode, ak_register a);
ak_register ak_binary(ak_expression *e, ak_opcode opcode, ak_register a, ak_register b);
ak_register ak_ternary(ak_expression *e, ak_opcode opcode, ak_register a, ak_register b,
                       ak_register third);
ak_register ak_with_constants(ak_expression *e, ak_opcode opcode, ak_register a, double k0,
                              double k1);
ak_register ak_splat(ak_expression *e, double value);
ak_register ak_scale(ak_expression *e, ak_register a, double factor);

/* Whether the view is all of a buffer that an open fusion computes. */
bool ak_fusion_has(const ak_compiler *c, const ak_cpu_view *view);

/* Lets elementwise ops join the step that was just emitted, whose result is the whole of `result`.
 */
void ak_accept_epilogue(ak_compiler *c, const ak_cpu_view *result, ak_tail *tail);

/* Finishing takes three passes over the steps. The first drops dead stores and lists the buffers in
 * the step. The second needs their lifetimes, and lets results take over dying arguments. */
void ak_fusion_prune(ak_compiler *c, ak_step_info *step);
void ak_fusion_work_in_place(ak_fusion *fusion, size_t step_index);
void ak_fusion_assemble(ak_compiler *c, ak_fusion *fusion);

#endif
