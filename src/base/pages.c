#include "base/pages.h"

#include "base/common.h"

#include <sys/mman.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

void ak_prefer_huge_pages(void *memory, size_t size_bytes)
{
#ifdef MADV_HUGEPAGE
    size_t skipped = ak_align_up((uintptr_t)memory, AK_HUGE_PAGE_BYTES) - (uintptr_t)memory;
    if (size_bytes >= skipped + AK_HUGE_PAGE_BYTES)
        (void)madvise((char *)memory + skipped,
                      (size_bytes - skipped) / AK_HUGE_PAGE_BYTES * AK_HUGE_PAGE_BYTES,
                      MADV_HUGEPAGE);
#else
    (void)memory, (void)size_bytes;
#endif
}

void ak_return_free_pages(void)
{
#ifdef __GLIBC__
    (void)malloc_trim(0);
#endif
}
