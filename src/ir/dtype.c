/* Element types: their properties, and loading, storing and converting elements. */
#include "ir/tensor.h"

#include "base/fp16.h"

#include <float.h>
#include <math.h>

static const struct dtype_row {
    const char *name;
    size_t bits;
    double least, greatest;
} dtypes[AK_DTYPE_COUNT] = {
    [ANEKIT_DTYPE_INVALID] = {"invalid"},
    [ANEKIT_BOOL] = {"bool", 8, 0, 1},
    [ANEKIT_STRING] = {"string", 8 * sizeof(char *)},
    [ANEKIT_FP16] = {"fp16", 16, -AK_FP16_MAX, AK_FP16_MAX},
    [ANEKIT_BF16] = {"bf16", 16, -0x1.fep127, 0x1.fep127},
    [ANEKIT_FP32] = {"fp32", 32, -FLT_MAX, FLT_MAX},
    [ANEKIT_FP64] = {"fp64", 64, -DBL_MAX, DBL_MAX},
    [ANEKIT_INT4] = {"int4", 4, -8, 7},
    [ANEKIT_INT8] = {"int8", 8, INT8_MIN, INT8_MAX},
    [ANEKIT_INT16] = {"int16", 16, INT16_MIN, INT16_MAX},
    [ANEKIT_INT32] = {"int32", 32, INT32_MIN, INT32_MAX},
    /* The 64-bit bounds are the last doubles within range. */
    [ANEKIT_INT64] = {"int64", 64, -0x1p63, 0x1.fffffffffffffp62},
    [ANEKIT_UINT1] = {"uint1", 1, 0, 1},
    [ANEKIT_UINT2] = {"uint2", 2, 0, 3},
    [ANEKIT_UINT3] = {"uint3", 3, 0, 7},
    [ANEKIT_UINT4] = {"uint4", 4, 0, 15},
    [ANEKIT_UINT6] = {"uint6", 6, 0, 63},
    [ANEKIT_UINT8] = {"uint8", 8, 0, UINT8_MAX},
    [ANEKIT_UINT16] = {"uint16", 16, 0, UINT16_MAX},
    [ANEKIT_UINT32] = {"uint32", 32, 0, UINT32_MAX},
    [ANEKIT_UINT64] = {"uint64", 64, 0, 0x1.fffffffffffffp63},
};

static const struct dtype_row *row_of(anekit_dtype dtype)
{
    return &dtypes[(unsigned)dtype < AK_DTYPE_COUNT ? dtype : ANEKIT_DTYPE_INVALID];
}

const char *anekit_dtype_name(anekit_dtype dtype)
{
    return row_of(dtype)->name;
}

anekit_dtype anekit_dtype_from_name(const char *name)
{
    for (int dtype = 1; name && dtype < AK_DTYPE_COUNT; dtype++)
        if (ak_streq(name, dtypes[dtype].name))
            return (anekit_dtype)dtype;
    return ANEKIT_DTYPE_INVALID;
}

size_t anekit_dtype_bits(anekit_dtype dtype)
{
    return row_of(dtype)->bits;
}

bool anekit_dtype_is_float(anekit_dtype dtype)
{
    return dtype >= ANEKIT_FP16 && dtype <= ANEKIT_FP64;
}

bool ak_dtype_is_signed(anekit_dtype dtype)
{
    return row_of(dtype)->least < 0;
}

void ak_dtype_range(anekit_dtype dtype, double *least, double *greatest)
{
    *least = row_of(dtype)->least;
    *greatest = row_of(dtype)->greatest;
}

/* Callers' arrays need not be aligned, so elements move through memcpy. */
#define DEFINE_ACCESS(name, type)                                                                  \
    static inline type load_##name(const void *data, size_t index)                                 \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, (const char *)data + index * sizeof value, sizeof value);                   \
        return value;                                                                              \
    }                                                                                              \
    static inline void store_##name(void *data, size_t index, type value)                          \
    {                                                                                              \
        memcpy((char *)data + index * sizeof value, &value, sizeof value);                         \
    }
DEFINE_ACCESS(u16, uint16_t)
DEFINE_ACCESS(u32, uint32_t)
DEFINE_ACCESS(u64, uint64_t)
DEFINE_ACCESS(float, float)
DEFINE_ACCESS(double, double)

static uint64_t load_bits(const void *data, size_t index, size_t bits)
{
    if (bits == 64)
        return load_u64(data, index);
    if (bits == 32)
        return load_u32(data, index);
    if (bits == 16)
        return load_u16(data, index);
    const uint8_t *bytes = (const uint8_t *)data + index * bits / 8;
    size_t shift = index * bits % 8;
    unsigned pair = bytes[0] | (shift + bits > 8 ? (unsigned)bytes[1] << 8 : 0);
    return pair >> shift & ((1U << bits) - 1);
}

static void store_bits(void *data, size_t index, size_t bits, uint64_t value)
{
    if (bits == 64) {
        store_u64(data, index, value);
    } else if (bits == 32) {
        store_u32(data, index, (uint32_t)value);
    } else if (bits == 16) {
        store_u16(data, index, (uint16_t)value);
    } else {
        uint8_t *bytes = (uint8_t *)data + index * bits / 8;
        size_t shift = index * bits % 8;
        unsigned mask = ((1U << bits) - 1) << shift, pair = (unsigned)value << shift & mask;
        bytes[0] = (uint8_t)((bytes[0] & ~mask) | pair);
        if (shift + bits > 8)
            bytes[1] = (uint8_t)((bytes[1] & ~mask >> 8) | pair >> 8);
    }
}

static int64_t load_integer(anekit_dtype dtype, const void *data, size_t index)
{
    size_t bits = dtypes[dtype].bits;
    uint64_t value = load_bits(data, index, bits);
    if (dtype == ANEKIT_BOOL)
        return value != 0;
    uint64_t sign = dtypes[dtype].least < 0 ? (uint64_t)1 << (bits - 1) : 0;
    return (int64_t)((value ^ sign) - sign);
}

static double saturate(anekit_dtype dtype, double value)
{
    return isnan(value) ? 0 : fmin(fmax(value, dtypes[dtype].least), dtypes[dtype].greatest);
}

double ak_load(anekit_dtype dtype, const void *data, size_t index)
{
    switch (dtype) {
    case ANEKIT_FP16:
        return ak_fp16_to_float(load_u16(data, index));
    case ANEKIT_BF16:
        return ak_bf16_to_float(load_u16(data, index));
    case ANEKIT_FP32:
        return load_float(data, index);
    case ANEKIT_FP64:
        return load_double(data, index);
    case ANEKIT_UINT64:
        return (double)load_u64(data, index);
    default:
        return (double)load_integer(dtype, data, index);
    }
}

void ak_store(anekit_dtype dtype, void *data, size_t index, double value)
{
    switch (dtype) {
    case ANEKIT_FP16:
        store_u16(data, index, ak_fp16_from_double(value));
        break;
    case ANEKIT_BF16:
        store_u16(data, index, ak_bf16_from_double(value));
        break;
    case ANEKIT_FP32:
        store_float(data, index, (float)value);
        break;
    case ANEKIT_FP64:
        store_double(data, index, value);
        break;
    case ANEKIT_BOOL:
        ((uint8_t *)data)[index] = value != 0;
        break;
    case ANEKIT_UINT64:
        store_u64(data, index, (uint64_t)saturate(dtype, value));
        break;
    default:
        store_bits(data, index, dtypes[dtype].bits, (uint64_t)(int64_t)saturate(dtype, value));
    }
}

int64_t ak_load_int(anekit_dtype dtype, const void *data, size_t index)
{
    if (anekit_dtype_is_float(dtype))
        return (int64_t)saturate(ANEKIT_INT64, ak_load(dtype, data, index));
    return load_integer(dtype, data, index);
}

void ak_store_int(anekit_dtype dtype, void *data, size_t index, int64_t value)
{
    if (anekit_dtype_is_float(dtype) || dtype == ANEKIT_BOOL)
        ak_store(dtype, data, index, (double)value);
    else
        store_bits(data, index, dtypes[dtype].bits, (uint64_t)value);
}

void ak_convert(anekit_dtype to_dtype, void *to, anekit_dtype from_dtype, const void *from,
                size_t count)
{
    if (count == 0)
        return;
    if (to_dtype == from_dtype && count * dtypes[to_dtype].bits % 8 == 0) {
        memcpy(to, from, count * dtypes[to_dtype].bits / 8);
    } else if (to_dtype == ANEKIT_FP32 && from_dtype == ANEKIT_FP16) {
        for (size_t i = 0; i < count; i++)
            store_float(to, i, ak_fp16_to_float(load_u16(from, i)));
    } else if (to_dtype == ANEKIT_FP16 && from_dtype == ANEKIT_FP32) {
        for (size_t i = 0; i < count; i++)
            store_u16(to, i, ak_fp16_from_float(load_float(from, i)));
    } else if (to_dtype == ANEKIT_FP64 && from_dtype == ANEKIT_FP32) {
        for (size_t i = 0; i < count; i++)
            store_double(to, i, load_float(from, i));
    } else if (to_dtype == ANEKIT_FP64 && from_dtype == ANEKIT_FP16) {
        for (size_t i = 0; i < count; i++)
            store_double(to, i, ak_fp16_to_float(load_u16(from, i)));
    } else if (to_dtype == ANEKIT_FP32 && from_dtype == ANEKIT_FP64) {
        for (size_t i = 0; i < count; i++)
            store_float(to, i, (float)load_double(from, i));
    } else {
        for (size_t i = 0; i < count; i++)
            ak_store(to_dtype, to, i, ak_load(from_dtype, from, i));
    }
}

void ak_copy_elements(ak_tensor *to, size_t to_index, const ak_tensor *from, size_t from_index,
                      size_t count)
{
    size_t to_bits = dtypes[to->type.dtype].bits, from_bits = dtypes[from->type.dtype].bits;
    if (count > 0 && to_bits >= 8 && from_bits >= 8) {
        ak_convert(to->type.dtype, (char *)to->data + to_index * (to_bits / 8), from->type.dtype,
                   (const char *)from->data + from_index * (from_bits / 8), count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        ak_set(to, to_index + i, ak_get(from, from_index + i));
}
