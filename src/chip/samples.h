/* A caller's sample inputs, as tensors and as measured ranges. */
#ifndef AK_CHIP_SAMPLES_H
#define AK_CHIP_SAMPLES_H

#include "chip/ranges.h"

#include <anekit/device.h>

/* The position of an input or a state among the function's parameters. */
anekit_status ak_find_input(const ak_func *func, const char *name, size_t *out,
                            anekit_diags *diags);

/* Refuses NULL where a count promises entries. */
anekit_status ak_samples_check(const anekit_sample *samples, size_t count, anekit_diags *diags);

/* One tensor per input, of its declared dtype, with copies of the elements in the arena. */
anekit_status ak_sample_load(ak_arena *arena, const ak_func *func, const anekit_sample *sample,
                             ak_tensor **out, anekit_diags *diags);

/* New ranges, measured by running the function on each sample. */
anekit_status ak_samples_measure(const ak_func *func, const anekit_sample *samples, size_t count,
                                 ak_ranges **out, anekit_diags *diags);

#endif
