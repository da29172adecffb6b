/* MIL text compiled on a device, with a request to run it. Any failure fails the test. */
#ifndef AK_TESTS_COMPILED_H
#define AK_TESTS_COMPILED_H

#include "support/mil_text.h"

#include <anekit/anekit.h>

typedef struct compiled {
    anekit_program *program;
    anekit_request *request;
    anekit_diags *diags;
} compiled;

/* The device and the module are destroyed at once, so every test also tries their lifetimes. */
compiled compile_module(const char *device, anekit_module *module);
compiled compile_text(const char *device, const char *text);
void compiled_destroy(compiled *run);

void put_floats(const compiled *run, const char *port, const float *values, size_t count);
void expect_floats(const compiled *run, const char *port, const float *values, size_t count);
void run_once(const compiled *run);
#define FLOATS(...)                                                                                \
    (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)

/* Checks the status and that the diagnostics hold `words`, then clears them. */
void expect_failure(anekit_diags *diags, anekit_status status, anekit_status expected,
                    const char *words);

#endif
