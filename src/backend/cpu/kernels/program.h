/* An elementwise program: a few instructions over registers that each hold a block of elements.
 *
 * A lane is a float or an int32. Bools are the floats 0 and 1, and narrow integers are int32s. */
#ifndef AK_CPU_KERNELS_PROGRAM_H
#define AK_CPU_KERNELS_PROGRAM_H

#include "ir/tensor.h"

#define AK_BLOCK 512 /* elements: a program's registers stay in the first-level cache */
#define AK_MAX_INSTRUCTIONS 48

/* The operands are a, b and c, and the constants k0 and k1. */
typedef enum ak_opcode {
    AK_LOAD,
    AK_STORE,
    AK_FILL,        /* k0 */
    AK_SCALAR_CALL, /* the op descriptor's own function of a and b, or of a, k0 and k1 */
    AK_ADD,
    AK_SUB,
    AK_MUL,
    AK_DIV,
    AK_MINIMUM,
    AK_MAXIMUM,
    AK_MUL_ADD,    /* a * b + c */
    AK_AFFINE,     /* a * k0 + k1 */
    AK_MIX,        /* a * k0 + b * k1 */
    AK_CLAMP,      /* to [k0, k1], keeping NaN */
    AK_LEAKY,      /* a where it is not negative, else a * b */
    AK_ZERO_BELOW, /* 0 where a < k0, else a */
    AK_HARD_SWISH, /* a times a * k0 + k1, clamped to [0, 1] */
    AK_EQUAL,
    AK_NOT_EQUAL,
    AK_LESS,
    AK_LESS_EQUAL,
    AK_SELECT, /* a ? b : c, for lanes of either kind */
    AK_ABS,
    AK_FLOOR,
    AK_CEIL,
    AK_ROUND_EVEN,
    AK_ROUND_FP16,
    AK_TO_INT, /* truncates and saturates; NaN gives 0 */
    AK_TO_FLOAT,
    AK_INT_ADD,
    AK_INT_SUB,
    AK_INT_MUL,
    AK_INT_MINIMUM,
    AK_INT_MAXIMUM,
    AK_INT_EQUAL,
    AK_INT_NOT_EQUAL,
    AK_INT_LESS,
    AK_INT_LESS_EQUAL,
    AK_SQRT,    /* this and those below cost several times as much */
    AK_INT_DIV, /* these three give 0 for a divisor of 0 */
    AK_INT_FLOOR_DIV,
    AK_INT_MOD,
    AK_RECIPROCAL,
    AK_EXP,
    AK_LOG,
    AK_TANH,
    AK_SIGMOID,
    AK_SILU,
    AK_ERF,
    AK_GELU,
    AK_GELU_TANH_FORM,
    AK_EXPM1,
    AK_SOFTPLUS,
    AK_SIN,
    AK_COS,
    AK_OPCODE_COUNT,
} ak_opcode;

typedef struct ak_axis {
    size_t count;
    ptrdiff_t stride;
} ak_axis;

/* Element i of the program is element i of a row-major walk over the axes. Each operand has axes of
 * its own, so ops of different shapes share a program if their element counts agree. */
typedef struct ak_operand {
    char *const *base;
    ptrdiff_t offset_bytes;
    anekit_dtype dtype;
    int rank;
    const ak_axis *axes;
} ak_operand;

typedef struct ak_instruction {
    ak_opcode opcode;
    uint8_t operands[3]; /* earlier instructions */
    uint8_t slot;        /* the register that takes the result */
    float k[2];
    double (*scalar)(double x, double y, double z);
    bool is_binary; /* of an AK_SCALAR_CALL */
    /* What a load reads or a store writes. Any other instruction that has one computes straight
     * into it. Only loads are strided. */
    ak_operand memory;
} ak_instruction;

typedef struct ak_program {
    const ak_instruction *instructions;
    size_t instruction_count;
    size_t count; /* of elements */
    size_t cost;  /* of one, as ak_run_ranges counts */
} ak_program;

#endif
