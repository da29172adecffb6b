/* Mutations of bytes, of templates, and of inputs that have JSON as one part. */
#include "fuzz.h"
#include "mutate.h"

#include "base/random.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_WORD_BYTES 64

static char words[2048][MAX_WORD_BYTES];
static size_t word_count;

void mutate_load_words(const char *path)
{
    FILE *file = fopen(path, "r");
    while (file && word_count < AK_COUNT(words) &&
           fscanf(file, " \"%63[^\"]\"", words[word_count]) == 1)
        word_count++;
    if (file)
        (void)fclose(file);
}

const char *mutate_word(uint64_t *state)
{
    return words[ak_random_next(state) % AK_MAX(word_count, 1)];
}

size_t mutate_bytes(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    (void)seed;
    /* With a mutator of ours, libFuzzer no longer keeps inputs short by itself. */
    return LLVMFuzzerMutate(data, size, AK_MIN(capacity, size + 64));
}

/* Changes bytes in place near one that is not zero, since offsets must hold and most is padding. */
size_t mutate_in_place(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    uint64_t state = seed;
    if (size < 64 || seed % 32 == 0)
        return mutate_bytes(data, size, capacity, seed);
    size_t at = 0;
    for (int tries = 0; tries < 64 && (tries == 0 || data[at] == 0); tries++)
        at = ak_random_next(&state) % (seed % 4 ? AK_MIN(size, 8192) : size);
    at = AK_MIN(at & ~(size_t)7, size - 16);
    (void)LLVMFuzzerMutate(data + at, 16, 16);
    return size;
}

/* Applies `mutate` to bytes `begin` to `end` - 1. */
static size_t mutate_part(mutator *mutate, uint8_t *data, size_t size, size_t capacity,
                          size_t begin, size_t end, unsigned seed)
{
    size_t rest = size - end;
    if (capacity - rest <= begin)
        return size;
    memmove(data + capacity - rest, data + end, rest);
    end = begin + mutate(data + begin, end - begin, capacity - rest - begin, seed / 4);
    memmove(data + end, data + capacity - rest, rest);
    return end + rest;
}

/* The first part has three in four of the changes. */
static size_t mutate_pair(mutator *first, mutator *second, uint8_t *data, size_t size,
                          size_t capacity, unsigned seed)
{
    fuzz_parts parts = fuzz_split(data, size);
    return seed % 4
               ? mutate_part(first, data, size, capacity, 0, parts.first_size, seed)
               : mutate_part(second, data, size, capacity, size - parts.second_size, size, seed);
}

size_t mutate_json_and_text(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_pair(mutate_json, mutate_bytes, data, size, capacity, seed);
}

size_t mutate_json_lines(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (size == 0 || seed % 4 == 0)
        return mutate_bytes(data, size, capacity, seed);
    size_t begin = seed / 64 % size, end = begin;
    while (begin > 0 && data[begin - 1] != '\n')
        begin--;
    while (end < size && data[end] != '\n')
        end++;
    return mutate_part(mutate_json, data, size, capacity, begin, end, seed);
}

size_t mutate_safetensors(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    uint64_t length = UINT64_MAX;
    if (size >= sizeof length)
        memcpy(&length, data, sizeof length);
    if (seed % 4 == 0 || size < sizeof length || length > size - sizeof length)
        return mutate_bytes(data, size, capacity, seed);
    size_t changed =
        mutate_part(mutate_json, data, size, capacity, sizeof length, sizeof length + length, seed);
    length += changed - size;
    memcpy(data, &length, sizeof length);
    return changed;
}

/* `$` stands for a word of the dictionary, and `@` for the word that is replaced. */
static const char *const expressions[] = {"$",
                                          "$",
                                          "$",
                                          "@|$",
                                          "@|$(1)",
                                          "@|$(-1, 'a')",
                                          "@|$('$')",
                                          "@|$($='$')",
                                          "@.$",
                                          "@.$()",
                                          "@.$('')",
                                          "@.$('a', -1)",
                                          "(@ is $)",
                                          "(@ is $ 0)",
                                          "$(@)",
                                          "@[::-1]",
                                          "@[-1]",
                                          "[@, @]",
                                          "{@: @}",
                                          "(@ * @)",
                                          "(@ + @)",
                                          "(@ // @)",
                                          "(@ % @)",
                                          "(@ ** @)",
                                          "(@ ~ @)",
                                          "(-@)",
                                          "0",
                                          "-1",
                                          "1e308",
                                          "(1e308 * 9)",
                                          "9223372036854775807",
                                          "(-9223372036854775807 - 1)",
                                          "''",
                                          "'\xc3\x9f\xe2\x82\xac'",
                                          "[]",
                                          "{}",
                                          "none",
                                          "messages",
                                          "namespace(a=@)"};

static size_t replace_expression(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    uint64_t state = seed;
    char old[MAX_WORD_BYTES], text[4 * MAX_WORD_BYTES];
    (void)snprintf(old, sizeof old, "%.*s", (int)size, (const char *)data);
    size_t length = 0;
    for (const char *c = expressions[ak_random_next(&state) % AK_COUNT(expressions)]; *c; c++) {
        const char *piece = *c == '$' ? mutate_word(&state) : *c == '@' ? old : (char[]){*c, '\0'};
        length += (size_t)snprintf(text + length, sizeof text - length, "%s", piece);
    }
    if (length > capacity)
        return size;
    memcpy(data, text, length);
    return length;
}

static size_t mutate_jinja(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (size == 0 || seed % 4 == 0)
        return mutate_bytes(data, size, capacity, seed);
    size_t begin = seed / 64 % size;
    while (begin < size && !isalnum(data[begin]))
        begin++;
    while (begin > 0 && (isalnum(data[begin - 1]) || data[begin - 1] == '_'))
        begin--;
    size_t end = begin;
    while (end < size && (isalnum(data[end]) || data[end] == '_'))
        end++;
    return mutate_part(replace_expression, data, size, capacity, begin, end, seed);
}

size_t mutate_template(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_pair(mutate_jinja, mutate_json, data, size, capacity, seed);
}
