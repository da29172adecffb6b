/* 64-bit FNV-1a over little-endian 32-bit words. It finds damage and mix-ups at the speed of a
 * disk, and is part of the checkpoint format, so it never changes. */
#ifndef AK_TRAIN_CHECKSUM_H
#define AK_TRAIN_CHECKSUM_H

#include "base/common.h"

#include <inttypes.h>
#include <stdio.h>

#define AK_CHECKSUM_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t ak_checksum_word(uint64_t sum, uint32_t word)
{
    return (sum ^ word) * UINT64_C(0x100000001b3);
}

/* A short last word is filled with zeros. */
static inline uint64_t ak_checksum_add(uint64_t sum, const void *data, size_t size_bytes)
{
    const uint8_t *bytes = data;
    uint32_t word;
    for (; size_bytes >= sizeof word; bytes += sizeof word, size_bytes -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum = ak_checksum_word(sum, word);
    }
    if (size_bytes == 0)
        return sum;
    word = 0;
    memcpy(&word, bytes, size_bytes);
    return ak_checksum_word(sum, word);
}

typedef struct ak_checksum_text {
    char text[17];
} ak_checksum_text;

static inline ak_checksum_text ak_checksum_spell(uint64_t sum)
{
    ak_checksum_text out;
    (void)snprintf(out.text, sizeof out.text, "%016" PRIx64, sum);
    return out;
}

#endif
