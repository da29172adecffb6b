/* The simulator's inner loops. Every instruction set gives the same bits. */
#ifndef AK_SIM_KERNELS_H
#define AK_SIM_KERNELS_H

#include "backend/cpu/isa.h"
#include "backend/sim/mac.h"

#include <stddef.h>

/* Both operands of a product are packed alike: a line is a row of one or a column of the other,
 * and a panel is [depth][AK_PANEL_LINES] fp16 values, filled up with zeros. */
#define AK_PANEL_LINES 16
/* Sums are bounded, and a way to add is chosen, once per this many terms. */
#define AK_CHUNK_DEPTH 64
#define AK_BLOCK_PANELS 8

typedef struct ak_panels {
    uint16_t *values;
    float *norms; /* [panel][chunk]: the greatest Euclidean norm of a line; infinite for a NaN */
} ak_panels;

static inline size_t ak_chunk_count(size_t depth)
{
    return (depth + AK_CHUNK_DEPTH - 1) / AK_CHUNK_DEPTH;
}

static inline ak_panels ak_panels_at(ak_panels panels, size_t depth, size_t panel)
{
    return (ak_panels){panels.values + panel * depth * AK_PANEL_LINES,
                       panels.norms + panel * ak_chunk_count(depth)};
}

/* One panel of rows times up to AK_BLOCK_PANELS panels of columns. */
typedef struct ak_mac_block {
    ak_panels rows, columns;
    size_t row_count, column_count, depth;
    const uint16_t *row_bias, *column_bias; /* one at most */
    uint16_t *out;
    size_t row_stride, column_stride;
    bool is_exempt; /* from saturation; only ak_mac_block_plain heeds it */
} ak_mac_block;

/* Through ak_mac_add, a term at a time. */
void ak_mac_block_plain(const ak_mac_block *block);

typedef enum ak_sim_operator {
    AK_SIM_ADD,
    AK_SIM_SUB,
    AK_SIM_MUL,
    AK_SIM_DIV,
    AK_SIM_MAX,
    AK_SIM_MIN,
    AK_SIM_OPERATOR_COUNT,
} ak_sim_operator;

/* All but `measure` read values as ak_half_enter does, and write them as ak_half_leave does. */
typedef struct ak_sim_kernels {
    /* Sets the norms of one panel. */
    void (*measure)(ak_panels panel, size_t depth);
    void (*multiply)(const ak_mac_block *block);
    /* A step is 1, or 0 to repeat an element. */
    void (*binary)(ak_sim_operator kind, uint16_t *out, const uint16_t *x, size_t x_step,
                   const uint16_t *y, size_t y_step, size_t count);
    /* `to` may be `from`. */
    void (*copy)(uint16_t *to, const uint16_t *from, size_t count);
    void (*widen)(double *to, const uint16_t *from, size_t count);
    /* Rounds once, ties to even. */
    void (*narrow)(uint16_t *to, const double *from, size_t count);
} ak_sim_kernels;

/* The instruction set must be supported. */
const ak_sim_kernels *ak_sim_kernels_for(ak_isa isa);

#endif
