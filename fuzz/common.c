#include "fuzz.h"

#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

void fuzz_try(void (*target)(const uint8_t *, size_t, anekit_diags *), const void *data,
              size_t size)
{
    anekit_diags *diags = anekit_diags_create();
    uint8_t *copy = malloc(AK_MAX(size, 1));
    if (!diags || !copy)
        abort();
    target(memcpy(copy, data, size), size, diags);
    free(copy);
    anekit_diags_destroy(diags);
}

void fuzz_require(bool holds, const char *promise, anekit_diags *diags)
{
    if (holds)
        return;
    (void)fprintf(stderr, "broken promise: %s\n%s", promise, anekit_diags_text(diags));
    abort();
}

bool fuzz_succeeded(anekit_status status, anekit_diags *diags)
{
    fuzz_require(status == ANEKIT_OK || anekit_diags_text(diags)[0], "a failure has a message",
                 diags);
    for (size_t i = 0; i < anekit_diags_count(diags); i++)
        fuzz_require(!ak_streq(anekit_diags_at(diags, i)->code, "internal"), "no internal error",
                     diags);
    if (status != ANEKIT_OK && getenv("ANEKIT_FUZZ_PRINT"))
        (void)fputs(anekit_diags_text(diags), stderr);
    anekit_diags_clear(diags);
    return status == ANEKIT_OK;
}

void fuzz_write(const char *name, const void *data, size_t size)
{
    (void)remove(name); /* some file systems flush a file that is truncated and written again */
    FILE *file = fopen(name, "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0,
                 "the current folder is writable", NULL);
}

uint64_t fuzz_hash(const void *data, size_t size)
{
    uint64_t sum = size;
    for (size_t i = 0; i < size; i++)
        sum = 31 * sum + ((const uint8_t *)data)[i];
    return ak_random_next(&sum);
}

void fuzz_touch(const void *data, size_t size)
{
    volatile uint64_t hash = fuzz_hash(data, data ? size : 0);
    (void)hash;
}

void fuzz_touch_text(const char *text)
{
    fuzz_touch(text, text ? strlen(text) : 0);
}

anekit_device *fuzz_device(const char *name)
{
    const anekit_device_options options = {sizeof options, .threads = 1};
    anekit_device *device = NULL;
    fuzz_require(anekit_device_open(name, &options, &device, NULL) == ANEKIT_OK, "a device opens",
                 NULL);
    return device;
}

fuzz_parts fuzz_split(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    size_t length = strnlen(text, size);
    size_t rest = AK_MIN(length + 1, size);
    return (fuzz_parts){text, text + rest, length, size - rest};
}
