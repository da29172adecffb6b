#include "base/common.h"
#include "vector_probe.h"

static vf vf_exp_of_minus_abs(vf x)
{
    return vf_exp_negative(vf_neg(vf_abs(x)));
}

#define DEFINE(name, ...)                                                                          \
    static vf call_##name(vf x)                                                                    \
    {                                                                                              \
        return vf_##name(x);                                                                       \
    }
PROBE_FUNCTIONS(DEFINE)

static void apply(size_t function, const float *x, float *y, size_t count)
{
#define LIST(name, ...) call_##name,
    static vf (*const functions[])(vf) = {PROBE_FUNCTIONS(LIST)};
    for (size_t i = 0; i < count; i += VF_LANES) {
        size_t n = AK_MIN(count - i, VF_LANES);
        vf_store_n(y + i, functions[function](vf_load_n(x + i, n)), n);
    }
}

/* In pieces of every length, to reach the partial loads and stores. */
static void narrow(bool bf16, const float *x, float *y, size_t count)
{
    for (size_t i = 0, n = 0; i < count; i += n) {
        uint16_t halves[VF_LANES];
        n = AK_MIN(count - i, n % VF_LANES + 1);
        (bf16 ? vf_store_bf16_n : vf_store_fp16_n)(halves, vf_load_n(x + i, n), n);
        vf_store_n(y + i, (bf16 ? vf_load_bf16_n : vf_load_fp16_n)(halves, n), n);
    }
}

const vector_probe AK_ISA(vector_probe) = {apply, narrow};
