/* Stand-ins for weights whose files are absent. */
#ifndef AK_FORMATS_RANDOM_WEIGHTS_H
#define AK_FORMATS_RANDOM_WEIGHTS_H

#include "ir/builder.h"

/* Gives data to every absent weight in the module being built. The values follow from the seed, the
 * blob's path and offset, and the first op that reads it. */
void ak_random_weights_fill(ak_builder *builder, uint32_t seed);

#endif
