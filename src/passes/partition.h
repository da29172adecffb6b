/* Cutting a function into pieces that take turns on the engine and on the CPU. */
#ifndef AK_PASSES_PARTITION_H
#define AK_PASSES_PARTITION_H

#include "passes/legalize.h"

#include <anekit/device.h>

/* A process can load only about 128 programs. Beyond this many pieces, the CPU takes the smallest.
 */
#define AK_MAX_ENGINE_PIECES 32

typedef struct ak_partition_options {
    ak_target target;
    bool falls_back;   /* false: the function stays whole, whatever the chip makes of it */
    bool lowers_ports; /* the engine's pieces go through ak_legalize_ports */
    /* What this route refuses goes to the CPU too, as when a direct one stands in for Core ML. */
    ak_route second_route;
    bool has_second_route;
} ak_partition_options;

typedef struct ak_piece {
    bool is_on_engine;
    ak_module *module; /* holds the one function to compile */
    /* The wire at each of the piece's inputs, then at each of its outputs. */
    const size_t *wires;
    size_t input_count, output_count;
    /* Where the ports were lowered, it leads from those to the function's. Else it is empty. */
    ak_port_map map;
} ak_piece;

typedef struct ak_partition {
    ak_piece *pieces; /* in the order to run them */
    size_t piece_count;
    /* The tensors that pieces read and write: the function's inputs, its outputs, then those that
     * only pass between pieces. Constants are never among the last. */
    anekit_type *wires;
    size_t wire_count;
    anekit_placement placement;
    const ak_op **fallback_ops; /* one per fallback */
    ak_module *source;          /* which owns those ops */
    ak_arena arena;
} ak_partition;

/* The function's inputs have fixed shapes. With falls_back, the checker finds no error in any of
 * the engine's pieces. The time is linear in the function's size. Free the partition whether or not
 * this succeeds. */
anekit_status ak_partition_func(const ak_func *func, const ak_partition_options *options,
                                ak_partition *out, anekit_diags *diags);
void ak_partition_free(ak_partition *partition);

#endif
