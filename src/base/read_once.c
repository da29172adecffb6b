#include "base/read_once.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct mapping {
    char *start;
    size_t size_bytes;
    atomic_bool is_spent;
} mapping;

static void unmap(void *context)
{
    mapping *map = context;
    munmap(map->start, map->size_bytes);
    free(map);
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

anekit_status ak_read_once_alloc(size_t size_bytes, const char *what, ak_storage **out,
                                 anekit_diags *diags)
{
    *out = NULL;
    AK_TRY(ak_memory_check(size_bytes, what, diags));
    mapping *map = calloc(1, sizeof *map);
    if (!map)
        return ak_fail_memory(diags);
    map->size_bytes = ak_align_up(AK_MAX(size_bytes, 1), page_bytes());
    map->start = mmap(NULL, map->size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (map->start == MAP_FAILED) {
        free(map);
        return ak_fail_memory(diags);
    }
    *out = ak_storage_wrap(map->start, size_bytes, unmap, map);
    return *out ? ANEKIT_OK : ak_fail_memory(diags);
}

void ak_read_once_drop(const ak_storage *storage, size_t offset_bytes, size_t size_bytes)
{
    if (storage->release != unmap)
        return;
    mapping *map = storage->context;
    size_t page = page_bytes(), begin = ak_align_up(offset_bytes, page);
    size_t end = offset_bytes + size_bytes;
    end = end >= storage->size_bytes ? map->size_bytes : end / page * page;
    if (begin >= end)
        return;
    atomic_store(&map->is_spent, true);
    /* Unlike any advice, a fresh mapping frees the pages at once on every system. */
    (void)mmap(map->start + begin, end - begin, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1,
               0);
}

bool ak_read_once_is_spent(const ak_storage *storage)
{
    return storage->release == unmap && atomic_load(&((mapping *)storage->context)->is_spent);
}
