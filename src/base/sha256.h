/* SHA-256 (FIPS 180-4), for keys that stand for content. */
#ifndef AK_BASE_SHA256_H
#define AK_BASE_SHA256_H

#include "base/common.h"

typedef struct ak_sha256 {
    uint32_t state[8];
    uint64_t size_bytes;
    unsigned char block[64];
} ak_sha256;

typedef struct ak_digest {
    char hex[65]; /* lower case */
} ak_digest;

void ak_sha256_begin(ak_sha256 *hash);
void ak_sha256_add(ak_sha256 *hash, const void *data, size_t size_bytes);
/* Adds the length and then the bytes, so that neighbouring fields cannot run together. */
void ak_sha256_add_field(ak_sha256 *hash, const void *data, size_t size_bytes);
ak_digest ak_sha256_end(ak_sha256 *hash);

#endif
