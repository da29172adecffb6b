/* The name that Git gives a file's contents, which is the hub's checksum for small files. */
#ifndef AK_LLM_HUB_GIT_HASH_H
#define AK_LLM_HUB_GIT_HASH_H

#include "base/sha256.h"

/* SHA-1 (FIPS 180-4) of "blob SIZE", a NUL and the bytes: 40 hex digits. */
ak_digest ak_git_hash(const void *data, size_t size_bytes);

#endif
