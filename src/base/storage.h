/* Large blocks of memory, and counted ownership of them. */
#ifndef AK_BASE_STORAGE_H
#define AK_BASE_STORAGE_H

#include "base/diag.h"

#include <stdatomic.h>

#define AK_MEMORY_ALIGNMENT 64

/* How many more bytes this process can have. */
size_t ak_memory_available(void);

/* Fails with a message if this process cannot have `size_bytes` more. The system would rather
 * promise the memory and kill us on use. `what` completes "... needs 3.2 GB". */
anekit_status ak_memory_check(size_t size_bytes, const char *what, anekit_diags *diags);

/* Checks as above, then allocates aligned, zeroed memory. Free it with ak_memory_free. */
anekit_status ak_memory_alloc(size_t size_bytes, const char *what, void **out, anekit_diags *diags);
void ak_memory_free(void *memory);

/* Bytes that modules and programs share: a mapped file, a heap block or the caller's memory. */
typedef struct ak_storage {
    void *data;
    size_t size_bytes;
    bool is_mapped_file;
    atomic_size_t references;
    void (*release)(void *context);
    void *context;
} ak_storage;

anekit_status ak_storage_alloc(size_t size_bytes, const char *what, ak_storage **out,
                               anekit_diags *diags);
/* Calls `release`, if any, after the last reference, or at once when it returns NULL. */
ak_storage *ak_storage_wrap(const void *data, size_t size_bytes, void (*release)(void *context),
                            void *context);
/* Maps a regular file, read-only. After ANEKIT_ERROR_IO, errno has the cause. */
anekit_status ak_storage_map_file(const char *path, ak_storage **out, anekit_diags *diags);

/* Lets the system reclaim the pages of a mapped range that has been copied. They stay readable. */
void ak_storage_drop_pages(const ak_storage *storage, const void *data, size_t size_bytes);

/* Both accept NULL. */
ak_storage *ak_storage_retain(ak_storage *storage);
void ak_storage_release(ak_storage *storage);

#endif
