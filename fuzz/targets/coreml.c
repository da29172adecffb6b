/* The binary parts of a Core ML model. */
#include "fuzz.h"

#include <stdio.h>

/* The protobuf Model of a package. */
void fuzz_package(const uint8_t *data, size_t size, anekit_diags *diags)
{
    anekit_module *module = NULL;
    fuzz_write("input.mlmodel", data, size);
    if (fuzz_succeeded(anekit_module_load("input.mlmodel", &fuzz_load_options, &module, diags),
                       diags))
        fuzz_follow(module, diags);
}

/* A weight file. Its last byte chooses the type that the program expects at offset 64. */
void fuzz_blob(const uint8_t *data, size_t size, anekit_diags *diags)
{
    if (size == 0)
        return;
    const char *dtype = anekit_dtype_name((anekit_dtype)(1 + data[size - 1] % ANEKIT_UINT64));
    char text[512];
    int length = snprintf(text, sizeof text,
                          "program(1.3) { func main<ios18>(tensor<int32, [2]> i) {"
                          "tensor<%s, [3, 5]> w = const()[val = tensor<%s, [3, 5]>(BLOBFILE("
                          "path = string(\"@model_path/input.bin\"), offset = uint64(64)))];"
                          "} -> (w); }",
                          dtype, dtype);
    anekit_module *module = NULL;
    fuzz_write("input.bin", data, size);
    if (fuzz_succeeded(anekit_module_parse(text, (size_t)length, ".", NULL, &module, diags), diags))
        fuzz_follow(module, diags);
}
