/* A .npy file, and its conversion to the types of ports. */
#include "fuzz.h"

static void convert(const anekit_array *array, anekit_dtype dtype, anekit_diags *diags)
{
    anekit_type type = array->type;
    type.dtype = dtype;
    anekit_array *copy = NULL;
    if (fuzz_succeeded(anekit_array_create(&type, &copy, diags), diags))
        fuzz_succeeded(anekit_array_copy(copy, array, diags), diags);
    anekit_array_destroy(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_array *array = NULL;
    fuzz_write("input.npy", data, size);
    if (fuzz_succeeded(anekit_npy_load("input.npy", &array, diags), diags)) {
        convert(array, ANEKIT_FP16, diags);
        convert(array, ANEKIT_INT32, diags);
        convert(array, ANEKIT_BOOL, diags);
    }
    anekit_array_destroy(array);
    anekit_diags_destroy(diags);
    return 0;
}
