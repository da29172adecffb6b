#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static ak_lock_result lock(int descriptor, ak_lock_mode mode, int flags)
{
    while (flock(descriptor, (mode == AK_LOCK_SHARED ? LOCK_SH : LOCK_EX) | flags) != 0)
        if (errno != EINTR)
            return errno == EWOULDBLOCK ? AK_LOCK_BUSY : AK_LOCK_FAILED;
    return AK_LOCK_TAKEN;
}

ak_lock_result ak_lock_try(int descriptor, ak_lock_mode mode)
{
    return lock(descriptor, mode, LOCK_NB);
}

ak_lock_result ak_lock_wait(int descriptor, ak_lock_mode mode)
{
    return lock(descriptor, mode, 0);
}

static bool is_still_at(int descriptor, const char *path)
{
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && stat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

ak_lock_result ak_lock_file(const char *path, int *descriptor)
{
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (*descriptor < 0)
        return AK_LOCK_FAILED;
    if (ak_lock_try(*descriptor, AK_LOCK_EXCLUSIVE) != AK_LOCK_BUSY &&
        is_still_at(*descriptor, path))
        return AK_LOCK_TAKEN;
    ak_lock_release(*descriptor);
    *descriptor = -1;
    return AK_LOCK_BUSY;
}

void ak_lock_release(int descriptor)
{
    if (descriptor < 0)
        return;
    int cause = errno;
    (void)flock(descriptor, LOCK_UN);
    (void)close(descriptor);
    errno = cause;
}
