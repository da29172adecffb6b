/* Locks between processes, on open files and folders. The kernel holds them, so a killed process
 * leaves none behind. */
#ifndef AK_BASE_LOCK_H
#define AK_BASE_LOCK_H

#include <stdbool.h>

typedef enum ak_lock_mode {
    AK_LOCK_SHARED,
    AK_LOCK_EXCLUSIVE,
} ak_lock_mode;

typedef enum ak_lock_result {
    AK_LOCK_TAKEN,
    AK_LOCK_BUSY,
    AK_LOCK_FAILED, /* errno has the cause; some network disks have no locks */
} ak_lock_result;

ak_lock_result ak_lock_try(int descriptor, ak_lock_mode mode);
/* Never gives AK_LOCK_BUSY. */
ak_lock_result ak_lock_wait(int descriptor, ak_lock_mode mode);

/* Opens or creates a lock file and locks it exclusively, without waiting. Its holder may remove it
 * before releasing it. On a disk without locks it counts as taken. `*descriptor` is -1 unless so.
 */
ak_lock_result ak_lock_file(const char *path, int *descriptor);

/* Unlocks and closes; closing alone would leave the lock with a forked child. Accepts -1, and keeps
 * errno. */
void ak_lock_release(int descriptor);

#endif
