/* What the fuzzers share. A broken promise aborts, which libFuzzer reports. */
#ifndef AK_FUZZ_H
#define AK_FUZZ_H

#include <anekit/anekit.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* Absent weights get random stand-ins. */
extern const anekit_load_options fuzz_load_options;

void fuzz_require(bool holds, const char *promise, anekit_diags *diags);

/* Requires that a failure came with a message, and not one of an internal error. Clears `diags`. */
bool fuzz_succeeded(anekit_status status, anekit_diags *diags);

/* Writes a file in the current folder. */
void fuzz_write(const char *name, const uint8_t *data, size_t size);

/* Prints, reads back, checks, compiles and runs an accepted module, then destroys it. */
void fuzz_follow(anekit_module *module, anekit_diags *diags);

#endif
