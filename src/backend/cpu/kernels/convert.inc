/* Moving runs of elements between memory, in any stored dtype, and lanes. */

typedef void load_fn(void *lanes, const void *from, ptrdiff_t stride, size_t count);
typedef void store_fn(void *to, const void *lanes, size_t count);

static inline void fill_lanes(void *to, uint32_t bits, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((bits_lane *)to)[i] = bits;
}

/* Defines the load and the store of a dtype from two expressions in the element x. */
#define CONVERSIONS(name, stored_type, lane_type, widened, narrowed)                               \
    static void load_##name(void *restrict to, const void *restrict from, ptrdiff_t stride,        \
                            size_t count)                                                          \
    {                                                                                              \
        for (size_t i = 0; stride == 1 && i < count; i++) {                                        \
            stored_type x = ((const stored_type *)from)[i];                                        \
            ((lane_type *)to)[i] = widened;                                                        \
        }                                                                                          \
        for (size_t i = 0; stride != 1 && i < count; i++) {                                        \
            stored_type x = ((const stored_type *)from)[(ptrdiff_t)i * stride];                    \
            ((lane_type *)to)[i] = widened;                                                        \
        }                                                                                          \
    }                                                                                              \
    static void store_##name(void *restrict to, const void *restrict from, size_t count)           \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            lane_type x = ((const lane_type *)from)[i];                                            \
            ((stored_type *)to)[i] = (stored_type)(narrowed);                                      \
        }                                                                                          \
    }

CONVERSIONS(bool, uint8_t, float_lane, x ? 1.F : 0.F, x != 0)
CONVERSIONS(bf16, uint16_t, float_lane, ak_bf16_to_float(x), ak_bf16_from_float(x))
CONVERSIONS(int8, int8_t, int_lane, (int32_t)x, x)
CONVERSIONS(uint8, uint8_t, int_lane, x, x)
CONVERSIONS(int16, int16_t, int_lane, x, x)
CONVERSIONS(uint16, uint16_t, int_lane, x, x)

static void load_bits(void *restrict to, const void *restrict from, ptrdiff_t stride, size_t count)
{
    if (stride == 1 && count > 4)
        memcpy(to, from, count * sizeof(float));
    else
        for (size_t i = 0; i < count; i++)
            ((bits_lane *)to)[i] = ((const bits_lane *)from)[(ptrdiff_t)i * stride];
}

static void store_bits(void *to, const void *from, size_t count)
{
    memmove(to, from, count * sizeof(float));
}

static void load_fp16(void *to, const void *from, ptrdiff_t stride, size_t count)
{
    float *y = to;
    const uint16_t *x = from;
    size_t i = 0;
    for (; stride == 1 && i + VF_LANES <= count; i += VF_LANES)
        vf_store(y + i, vf_load_fp16(x + i));
    for (; i < count; i += VF_LANES) {
        uint16_t picked[VF_LANES] = {0};
        size_t part = AK_MIN(count - i, VF_LANES);
        for (size_t j = 0; j < part; j++)
            picked[j] = x[(ptrdiff_t)(i + j) * stride];
        vf_store_n(y + i, vf_load_fp16(picked), part);
    }
}

static void store_fp16(void *to, const void *from, size_t count)
{
    uint16_t *y = to;
    const float *x = from;
    size_t i = 0;
    for (; i + VF_LANES <= count; i += VF_LANES)
        vf_store_fp16(y + i, vf_load(x + i));
    if (i < count) {
        uint16_t rest[VF_LANES];
        vf_store_fp16(rest, vf_load_n(x + i, count - i));
        memcpy(y + i, rest, (count - i) * sizeof *y);
    }
}

typedef struct element_form {
    ptrdiff_t size_bytes;
    load_fn *load;
    store_fn *store;
} element_form;

static const element_form forms[AK_DTYPE_COUNT] = {
    [ANEKIT_BOOL] = {1, load_bool, store_bool},
    [ANEKIT_FP16] = {2, load_fp16, store_fp16},
    [ANEKIT_BF16] = {2, load_bf16, store_bf16},
    [ANEKIT_FP32] = {4, load_bits, store_bits},
    [ANEKIT_INT8] = {1, load_int8, store_int8},
    [ANEKIT_UINT8] = {1, load_uint8, store_uint8},
    [ANEKIT_INT16] = {2, load_int16, store_int16},
    [ANEKIT_UINT16] = {2, load_uint16, store_uint16},
    [ANEKIT_INT32] = {4, load_bits, store_bits},
    [ANEKIT_UINT32] = {4},
    [ANEKIT_INT64] = {8},
    [ANEKIT_UINT64] = {8},
    [ANEKIT_FP64] = {8},
    [ANEKIT_STRING] = {sizeof(char *)},
};

static inline void load_run(const element_form *form, float *to, const void *from, ptrdiff_t stride,
                            size_t count)
{
    if (stride != 0) {
        form->load(to, from, stride, count);
        return;
    }
    bits_lane element = 0;
    if (form->size_bytes == sizeof element)
        element = *(const bits_lane *)from;
    else
        form->load(&element, from, 1, 1);
    fill_lanes(to, element, count);
}
