#include "base/storage.h"

#include "base/read_once.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

ak_storage *ak_storage_wrap(const void *data, size_t size_bytes, void (*release)(void *context),
                            void *context)
{
    ak_storage *storage = malloc(sizeof *storage);
    if (storage)
        *storage = (ak_storage){(void *)data, size_bytes, false, 1, release, context};
    else if (release)
        release(context);
    return storage;
}

anekit_status ak_storage_alloc(size_t size_bytes, const char *what, ak_storage **out,
                               anekit_diags *diags)
{
    void *data;
    *out = NULL;
    AK_TRY(ak_memory_alloc(size_bytes, what, &data, diags));
    *out = ak_storage_wrap(data, size_bytes, ak_memory_free, data);
    return *out ? ANEKIT_OK : ak_fail_memory(diags);
}

static anekit_status fail_to_read(const char *path, int cause, anekit_diags *diags)
{
    bool is_memory = cause == ENOMEM;
    ak_report(diags, ANEKIT_SEVERITY_ERROR, is_memory ? "out-of-memory" : "cannot-read",
              AK_IN_FILE(path), "cannot read the file: %s",
              cause == ENODEV ? "it is not a regular file" : strerror(cause));
    errno = cause;
    return is_memory ? ANEKIT_ERROR_MEMORY : ANEKIT_ERROR_IO;
}

/* Returns an errno value. An empty file cannot be mapped, and needs no mapping. */
static int map_descriptor(int descriptor, void **data, size_t *size_bytes)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return errno;
    if (!S_ISREG(info.st_mode))
        return S_ISDIR(info.st_mode) ? EISDIR : ENODEV;
    *size_bytes = (size_t)info.st_size;
    if (*size_bytes > 0)
        *data = mmap(NULL, *size_bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return *data == MAP_FAILED ? errno : 0;
}

anekit_status ak_storage_map_file(const char *path, ak_storage **out, anekit_diags *diags)
{
    *out = NULL;
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_to_read(path, errno, diags);
    void *data = "";
    size_t size_bytes = 0;
    int cause = map_descriptor(descriptor, &data, &size_bytes);
    close(descriptor);
    if (cause != 0)
        return fail_to_read(path, cause, diags);
    *out = ak_storage_wrap(data, size_bytes, NULL, NULL);
    if (*out)
        (*out)->is_mapped_file = size_bytes > 0;
    else if (size_bytes > 0)
        munmap(data, size_bytes);
    return *out ? ANEKIT_OK : ak_fail_memory(diags);
}

void ak_storage_drop_pages(const ak_storage *storage, const void *data, size_t size_bytes)
{
    if (!storage)
        return;
    size_t offset = (size_t)((const char *)data - (const char *)storage->data);
    if (!storage->is_mapped_file) {
        ak_read_once_drop(storage, offset, size_bytes);
        return;
    }
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t begin = offset / page * page, end = AK_MIN(offset + size_bytes, storage->size_bytes);
    if (begin < end)
        madvise((char *)storage->data + begin, end - begin, MADV_DONTNEED);
}

ak_storage *ak_storage_retain(ak_storage *storage)
{
    if (storage)
        atomic_fetch_add(&storage->references, 1);
    return storage;
}

void ak_storage_release(ak_storage *storage)
{
    if (!storage || atomic_fetch_sub(&storage->references, 1) != 1)
        return;
    if (storage->is_mapped_file)
        munmap(storage->data, storage->size_bytes);
    if (storage->release)
        storage->release(storage->context);
    free(storage);
}
