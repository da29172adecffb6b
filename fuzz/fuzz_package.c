/* The protobuf Model of a package. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL;
    fuzz_write("input.mlmodel", data, size);
    if (fuzz_succeeded(anekit_module_load("input.mlmodel", &fuzz_load_options, &module, diags),
                       diags))
        fuzz_follow(module, diags);
    anekit_diags_destroy(diags);
    return 0;
}
