/* Building the pieces of a schedule. Only partitioning uses it. */
#ifndef AK_PASSES_PIECES_H
#define AK_PASSES_PIECES_H

#include "passes/partition.h"
#include "passes/schedule.h"

/* Replaces the partition's pieces and wires. No ports are lowered. */
anekit_status ak_pieces_build(const ak_schedule *schedule, ak_partition *partition,
                              anekit_diags *diags);
/* The same with one piece on the engine, which is the function itself. */
anekit_status ak_pieces_build_whole(const ak_func *func, ak_partition *partition,
                                    anekit_diags *diags);
void ak_pieces_release(ak_partition *partition);

#endif
