/* Advice to the system about pages. */
#ifndef AK_BASE_PAGES_H
#define AK_BASE_PAGES_H

#include <stddef.h>

#define AK_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Asks for huge pages, where the system has them. Only for memory that will all be used. */
void ak_prefer_huge_pages(void *memory, size_t size_bytes);

/* Gives the system the pages that the heap no longer uses, where the C library would keep them. */
void ak_return_free_pages(void);

#endif
