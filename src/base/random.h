/* Seeded random numbers (SplitMix64). The state is the seed. */
#ifndef AK_BASE_RANDOM_H
#define AK_BASE_RANDOM_H

#include <stdint.h>

static inline uint64_t ak_random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* In [0, 1). */
static inline double ak_random_uniform(uint64_t *state)
{
    return (double)(ak_random_next(state) >> 11) * 0x1p-53;
}

#endif
