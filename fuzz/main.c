/* One libFuzzer program for every target: fuzzer --target=NAME [libFuzzer's arguments] */
#include "fuzz.h"
#include "mutate.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
mutator LLVMFuzzerCustomMutator;

static const struct {
    const char *flag;
    void (*run)(const uint8_t *data, size_t size, anekit_diags *diags);
    mutator *mutate;
} targets[] = {
#define TARGET(name, mutate) {"--target=" #name, fuzz_##name, mutate},
#include "targets.inc"
#undef TARGET
};

static size_t chosen = SIZE_MAX;

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    for (int i = 1; i < *count; i++) {
        const char *argument = (*arguments)[i];
        if (strncmp(argument, "-dict=", strlen("-dict=")) == 0)
            mutate_load_words(argument + strlen("-dict="));
        for (size_t k = 0; k < AK_COUNT(targets); k++)
            chosen = ak_streq(argument, targets[k].flag) ? k : chosen;
    }
    if (chosen != SIZE_MAX)
        return 0;
    (void)fputs("give one of these:\n", stderr);
    for (size_t k = 0; k < AK_COUNT(targets); k++)
        (void)fprintf(stderr, "  %s\n", targets[k].flag);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_try(targets[chosen].run, data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return targets[chosen].mutate(data, size, capacity, seed);
}
