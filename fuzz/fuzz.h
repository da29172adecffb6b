/* What the fuzz targets share. A broken promise aborts, which libFuzzer reports. */
#ifndef AK_FUZZ_H
#define AK_FUZZ_H

#include "base/diag.h"

#include <anekit/anekit.h>

/* Each target may write in the current folder. */
#define TARGET(name, mutator)                                                                      \
    void fuzz_##name(const uint8_t *data, size_t size, anekit_diags *diags);
#include "targets.inc"
#undef TARGET

/* Gives the target a copy of exactly this size, and fresh diagnostics. */
void fuzz_try(void (*target)(const uint8_t *, size_t, anekit_diags *), const void *data,
              size_t size);

void fuzz_require(bool holds, const char *promise, anekit_diags *diags);

/* Requires that a failure came with a message, and not one of an internal error. Clears `diags`. */
bool fuzz_succeeded(anekit_status status, anekit_diags *diags);

void fuzz_write(const char *name, const void *data, size_t size);

/* Reads every byte, so that ASan sees a bad result. Both accept NULL. */
void fuzz_touch(const void *data, size_t size);
void fuzz_touch_text(const char *text);

/* Lets an input choose among variants that would be too slow to try all. */
uint64_t fuzz_hash(const void *data, size_t size);

/* With one thread. */
anekit_device *fuzz_device(const char *name);

/* An input of two parts, cut at its first NUL. */
typedef struct fuzz_parts {
    const char *first, *second;
    size_t first_size, second_size;
} fuzz_parts;
fuzz_parts fuzz_split(const uint8_t *data, size_t size);

/* Absent weights get random stand-ins. */
extern const anekit_load_options fuzz_load_options;

/* Prints, reads back, checks, differentiates, compiles and runs a module, then destroys it. */
void fuzz_follow(anekit_module *module, anekit_diags *diags);

/* Writes seeded weights for the folder's config.json. False if that is refused or not small. */
bool fuzz_write_weights(const char *folder, anekit_diags *diags);
/* Makes a small model with a tokenizer and a chat template, unless the folder is there. */
void fuzz_write_model(const char *folder, anekit_diags *diags);

#endif
