/* Small helpers that every folder uses. */
#ifndef AK_BASE_COMMON_H
#define AK_BASE_COMMON_H

#include <anekit/status.h>

#include <string.h>

#define AK_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define AK_MIN(a, b) ((a) < (b) ? (a) : (b))
#define AK_MAX(a, b) ((a) > (b) ? (a) : (b))
#define AK_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Returns from the caller on failure. */
#define AK_TRY(expression)                                                                         \
    do {                                                                                           \
        anekit_status ak_try_status = (expression);                                                \
        if (ak_try_status != ANEKIT_OK)                                                            \
            return ak_try_status;                                                                  \
    } while (0)

static inline size_t ak_align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

static inline bool ak_streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Copies a caller's size-prefixed options, which may be NULL, older or newer, into `to`. Fields
 * that the caller lacks are zero; fields that we lack must be. */
anekit_status ak_options_read(void *to, size_t size_bytes, const void *from, anekit_diags *diags);

#endif
