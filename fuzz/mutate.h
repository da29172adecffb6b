/* Mutators. Each changes `data` in place and returns its new size, at most `capacity`. */
#ifndef AK_FUZZ_MUTATE_H
#define AK_FUZZ_MUTATE_H

#include "base/common.h"

typedef size_t mutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

mutator mutate_bytes, mutate_in_place, mutate_mil, mutate_json, mutate_json_and_text,
    mutate_json_lines, mutate_safetensors, mutate_template;

/* Gives the mutators the words of a libFuzzer dictionary. */
void mutate_load_words(const char *path);
const char *mutate_word(uint64_t *state);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

#endif
