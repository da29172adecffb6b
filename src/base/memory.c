#include "base/storage.h"

#include "base/poison.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Asking the system takes microseconds, so it is done once per this many bytes. */
#define CHECK_STEP_BYTES ((size_t)32 << 20)

typedef struct block_header {
    void *block;
    size_t size_bytes;
} block_header;

/* The system does not count memory that is promised but untouched, so we do. */
static atomic_size_t promised_bytes;

/* The number after `key` in a file of the kernel's; SIZE_MAX where there is none. */
static size_t read_figure(const char *path, const char *key, size_t unit_bytes)
{
    size_t figure = SIZE_MAX;
    char line[128];
    FILE *file = fopen(path, "re");
    while (file && figure == SIZE_MAX && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end;
        size_t number = strtoull(line + strlen(key), &end, 10);
        if (end != line + strlen(key) && number < SIZE_MAX / unit_bytes)
            figure = number * unit_bytes;
    }
    if (file)
        (void)fclose(file);
    return figure;
}

size_t ak_memory_available(void)
{
    size_t total = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t unused = read_figure("/proc/meminfo", "MemAvailable:", 1024);
    size_t swap = read_figure("/proc/meminfo", "SwapFree:", 1024);
    if (unused != SIZE_MAX && swap != SIZE_MAX) {
        total += swap;
        unused += swap;
    }
    size_t group_v2 = read_figure("/sys/fs/cgroup/memory.max", "", 1);
    size_t group_v1 = read_figure("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1);
    total = AK_MIN(total, AK_MIN(group_v1, group_v2));
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < total)
        total = limit.rlim_cur;
    size_t promised = atomic_load(&promised_bytes);
    return AK_MIN(unused, total - AK_MIN(total, promised));
}

static anekit_status refuse(size_t size_bytes, const char *what, anekit_diags *diags)
{
    size_t available = ak_memory_available();
    if (size_bytes <= available)
        return ak_fail(diags, ANEKIT_ERROR_MEMORY, "out-of-memory", NULL,
                       "out of memory: %s needs %.1f MB", what, (double)size_bytes / 1e6);
    return ak_fail(diags, ANEKIT_ERROR_MEMORY, "out-of-memory", NULL,
                   "out of memory: %s needs %.2f GB, and %.2f GB is available", what,
                   (double)size_bytes / 1e9, (double)available / 1e9);
}

anekit_status ak_memory_check(size_t size_bytes, const char *what, anekit_diags *diags)
{
    if (size_bytes >= CHECK_STEP_BYTES && size_bytes > ak_memory_available())
        return refuse(size_bytes, what, diags);
    return ANEKIT_OK;
}

anekit_status ak_memory_alloc(size_t size_bytes, const char *what, void **out, anekit_diags *diags)
{
    *out = NULL;
    size_t into_step = atomic_load(&promised_bytes) % CHECK_STEP_BYTES;
    bool fits =
        size_bytes < CHECK_STEP_BYTES - into_step ||
        (size_bytes < SIZE_MAX / 2 && size_bytes + CHECK_STEP_BYTES <= ak_memory_available());
    /* calloc gets fresh pages without touching them, which no aligned allocator does. */
    char *block = fits ? calloc(1, size_bytes + sizeof(block_header) + AK_MEMORY_ALIGNMENT) : NULL;
    if (!block) {
        (void)refuse(size_bytes, what, diags);
        return ANEKIT_ERROR_MEMORY;
    }
    uintptr_t start = (uintptr_t)block;
    char *memory = block + (ak_align_up(start + sizeof(block_header), AK_MEMORY_ALIGNMENT) - start);
    ((block_header *)memory)[-1] = (block_header){block, size_bytes};
    AK_POISON(memory + size_bytes,
              sizeof(block_header) + AK_MEMORY_ALIGNMENT - (size_t)(memory - block));
    atomic_fetch_add(&promised_bytes, size_bytes);
    *out = memory;
    return ANEKIT_OK;
}

void ak_memory_free(void *memory)
{
    if (!memory)
        return;
    block_header header = ((block_header *)memory)[-1];
    atomic_fetch_sub(&promised_bytes, header.size_bytes);
    free(header.block);
}
