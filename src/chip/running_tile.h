/* The inner loop of running_sums.c. Every version rounds alike. */
#ifndef AK_CHIP_RUNNING_TILE_H
#define AK_CHIP_RUNNING_TILE_H

#include <stdint.h>

/* A tile of sums that fits in the registers of any 64-bit CPU. */
#define AK_TILE_ROWS 4
#define AK_TILE_LANES 8

typedef struct ak_running_tile {
    const float *rows[AK_TILE_ROWS];
    int64_t term_stride, depth;
    const float *panel; /* a term of each lane, then the next */
    float sums[AK_TILE_ROWS][AK_TILE_LANES];
    float peaks[AK_TILE_LANES]; /* the largest magnitude on the way to a lane's sums */
} ak_running_tile;

void ak_running_tile_avx2(ak_running_tile *tile);

#endif
