/* Tells a fuzzer's AddressSanitizer which bytes of a larger block are off limits. */
#ifndef AK_BASE_POISON_H
#define AK_BASE_POISON_H

#ifdef __has_feature
#if __has_feature(address_sanitizer) && __has_feature(coverage_sanitizer)
#include <sanitizer/asan_interface.h>
#define AK_POISON(memory, size_bytes) __asan_poison_memory_region((memory), (size_bytes))
#define AK_UNPOISON(memory, size_bytes) __asan_unpoison_memory_region((memory), (size_bytes))
#define AK_POISON_GAP_BYTES 16
#endif
#endif

#ifndef AK_POISON
#define AK_POISON(memory, size_bytes) ((void)0)
#define AK_UNPOISON(memory, size_bytes) ((void)0)
#define AK_POISON_GAP_BYTES 0
#endif

#endif
