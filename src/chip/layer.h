/* Guessing which layer of the source model an op came from. */
#ifndef AK_CHIP_LAYER_H
#define AK_CHIP_LAYER_H

#include "ir/ir.h"

/* The start of the name of a weight that the op, or one shortly before it, reads: of
 * "encoder_2_fc_weight_to_fp16", *length covers "encoder_2_fc". NULL where no name tells. */
const char *ak_guess_layer(const ak_op *op, size_t *length);

#endif
