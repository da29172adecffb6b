#include "backend/cpu/dense/weight_memory.h"

#include "backend/cpu/dense/packing.h"
#include "base/common.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SLAB_BYTES ((size_t)64 << 20)
#define HEADER_BYTES 64
/* A model that is smaller than this would only gain a mostly empty huge page. */
#define SMALL_MODEL_BYTES ((size_t)4 << 20)

/* ASan sees the edges of separate allocations alone. */
#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)
#define USES_SLABS true
#else
#define USES_SLABS false
#endif

/* It is filled once from the start, and freed with its last block. */
typedef struct slab {
    size_t used_bytes, blocks;
} slab;

typedef struct header {
    slab *slab; /* NULL for a block on its own */
    size_t bytes;
} header;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static slab *current;
static size_t live_bytes;

static header *take_from_slab(size_t bytes)
{
    if (!current || current->used_bytes + bytes > SLAB_BYTES) {
        slab *fresh = ak_dense_allocate(SLAB_BYTES);
        if (!fresh)
            return NULL;
        *fresh = (slab){HEADER_BYTES};
        current = fresh;
    }
    header *block = (header *)((char *)current + current->used_bytes);
    current->used_bytes += bytes;
    current->blocks++;
    return block;
}

void *ak_weight_memory_alloc(size_t bytes)
{
    bytes = ak_align_up(bytes, HEADER_BYTES) + HEADER_BYTES;
    pthread_mutex_lock(&lock);
    bool shares = USES_SLABS && bytes <= SLAB_BYTES / 4 && live_bytes + bytes > SMALL_MODEL_BYTES;
    header *block = shares ? take_from_slab(bytes) : NULL;
    slab *owner = block ? current : NULL;
    block = block ? block : ak_dense_allocate(bytes);
    live_bytes += block ? bytes : 0;
    pthread_mutex_unlock(&lock);
    if (!block)
        return NULL;
    *block = (header){owner, bytes};
    return (char *)block + HEADER_BYTES;
}

void ak_weight_memory_free(void *memory)
{
    if (!memory)
        return;
    char *start = (char *)memory - HEADER_BYTES;
    const header block = *(header *)start;
    /* Its pages go back now, since a neighbour may keep the slab for long. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)start % page;
    if (block.slab && block.bytes >= skipped + page)
        madvise(start + skipped, (block.bytes - skipped) / page * page, MADV_DONTNEED);
    pthread_mutex_lock(&lock);
    live_bytes -= block.bytes;
    bool is_last = block.slab && --block.slab->blocks == 0;
    if (is_last && block.slab == current)
        current = NULL;
    pthread_mutex_unlock(&lock);
    if (is_last)
        free(block.slab);
    else if (!block.slab)
        free(start);
}
