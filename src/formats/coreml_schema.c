#include "formats/coreml_schema.h"

const ak_coreml_dtype ak_coreml_dtypes[AK_DTYPE_COUNT] = {
    [ANEKIT_BOOL] = {1, PB_DATA_BOOLS},
    [ANEKIT_STRING] = {2, PB_DATA_STRINGS},
    [ANEKIT_FP16] = {10, PB_DATA_BYTES, 0x10010},
    [ANEKIT_FP32] = {11, PB_DATA_FLOATS, 0x10020},
    [ANEKIT_FP64] = {12, PB_DATA_DOUBLES, 0x10040},
    [ANEKIT_BF16] = {13, PB_DATA_BYTES},
    [ANEKIT_INT8] = {21, PB_DATA_BYTES, 0x20008},
    [ANEKIT_INT16] = {22, PB_DATA_INTS},
    [ANEKIT_INT32] = {23, PB_DATA_INTS, 0x20020},
    [ANEKIT_INT64] = {24, PB_DATA_LONGS},
    [ANEKIT_INT4] = {25, PB_DATA_BYTES},
    [ANEKIT_UINT8] = {31, PB_DATA_BYTES},
    [ANEKIT_UINT16] = {32, PB_DATA_INTS},
    [ANEKIT_UINT32] = {33, PB_DATA_BYTES},
    [ANEKIT_UINT64] = {34, PB_DATA_LONGS},
    [ANEKIT_UINT4] = {35, PB_DATA_BYTES},
    [ANEKIT_UINT2] = {36, PB_DATA_BYTES},
    [ANEKIT_UINT1] = {37, PB_DATA_BYTES},
    [ANEKIT_UINT6] = {38, PB_DATA_BYTES},
    [ANEKIT_UINT3] = {39, PB_DATA_BYTES},
};

anekit_dtype ak_dtype_from_mil_code(uint64_t code)
{
    int dtype = AK_DTYPE_COUNT - 1;
    while (dtype > 0 && ak_coreml_dtypes[dtype].mil != code)
        dtype--;
    return (anekit_dtype)dtype;
}

anekit_dtype ak_dtype_from_array_code(uint64_t code)
{
    int dtype = code ? AK_DTYPE_COUNT - 1 : 0;
    while (dtype > 0 && ak_coreml_dtypes[dtype].array != code)
        dtype--;
    return (anekit_dtype)dtype;
}
