#include "llm/hub/git_hash.h"

#include <stdio.h>

typedef struct sha1 {
    uint32_t state[5];
    uint32_t words[80]; /* the first 16 gather a block */
    uint64_t size_bytes;
} sha1;

static uint32_t rotate_left(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static void compress(sha1 *hash)
{
    uint32_t *w = hash->words, *state = hash->state;
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (int i = 0; i < 80; i++) {
        if (i >= 16)
            w[i] = rotate_left(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
        uint32_t mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        mixed += rotate_left(a, 5) + e + w[i];
        e = d, d = c, c = rotate_left(b, 30), b = a, a = mixed;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void add(sha1 *hash, const void *data, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++) {
        uint32_t *word = &hash->words[hash->size_bytes / 4 % 16];
        *word = *word << 8 | ((const uint8_t *)data)[i];
        if (++hash->size_bytes % 64 == 0)
            compress(hash);
    }
}

ak_digest ak_git_hash(const void *data, size_t size_bytes)
{
    sha1 hash = {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    char header[32];
    add(&hash, header, (size_t)snprintf(header, sizeof header, "blob %zu", size_bytes) + 1);
    add(&hash, data, size_bytes);
    uint64_t size_bits = 8 * hash.size_bytes;
    add(&hash, "\x80", 1);
    while (hash.size_bytes % 64 != 56)
        add(&hash, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        add(&hash, &(uint8_t){(uint8_t)(size_bits >> shift)}, 1);
    ak_digest digest = {""};
    for (size_t i = 0; i < 5; i++)
        (void)snprintf(digest.hex + 8 * i, 9, "%08x", (unsigned)hash.state[i]);
    return digest;
}
