/* The two forms of the weights of Winograd's method. */
#ifndef AK_CPU_DENSE_CONV_WINOGRAD_H
#define AK_CPU_DENSE_CONV_WINOGRAD_H

#include "backend/cpu/dense/conv_plan.h"

/* Output channels in a block, which is a whole number of panels. */
#define AK_WINOGRAD_COLUMNS 64

/* In the order of use: [block][point][panel][input][width], or as taps [panel][input][tap][width].
 */
size_t ak_winograd_weight_bytes(const ak_conv *plan, bool keeps_taps);
void ak_winograd_prepare(const ak_conv *plan, bool keeps_taps, const void *weights,
                         float *prepared);

#endif
