#include "backend/ane/notes.h"

#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

typedef struct note_path {
    char text[AK_CACHE_PATH_BYTES + 128];
} note_path;

static note_path path_of(const ak_cache *cache, const char *name)
{
    note_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", cache->folder, name);
    return path;
}

static long long wall_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (long long)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void ak_note_write(const ak_cache *cache, const char *name)
{
    char text[32];
    int length = snprintf(text, sizeof text, "%lld\n", wall_clock_ms());
    if (cache->folder[0] && ak_folder_create(cache->folder, NULL) == ANEKIT_OK)
        (void)ak_file_save(path_of(cache, name).text, text, (size_t)length, true, NULL);
}

void ak_note_remove(const ak_cache *cache, const char *name)
{
    if (cache->folder[0])
        unlink(path_of(cache, name).text);
}

double ak_note_age_ms(const ak_cache *cache, const char *name)
{
    char text[32] = "", *end;
    FILE *file = cache->folder[0] ? fopen(path_of(cache, name).text, "re") : NULL;
    if (!file)
        return INFINITY;
    bool is_read = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    long long written = strtoll(text, &end, 10), now = wall_clock_ms();
    return is_read && *end == '\n' && written > 0 && written <= now ? (double)(now - written)
                                                                    : INFINITY;
}

/* The file is locked before it has any content, and unlinked before it is unlocked. */
int ak_note_begin(const ak_cache *cache, const char *name)
{
    if (!cache->folder[0] || ak_folder_create(cache->folder, NULL) != ANEKIT_OK)
        return -1;
    int file = open(path_of(cache, name).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 ||
        (ak_lock_wait(file, AK_LOCK_SHARED) == AK_LOCK_TAKEN && write(file, "\n", 1) == 1))
        return file;
    ak_lock_release(file);
    return -1;
}

void ak_note_end(const ak_cache *cache, const char *name, int begun)
{
    ak_note_remove(cache, name);
    ak_lock_release(begun);
}

bool ak_note_is_orphaned(const ak_cache *cache, const char *name)
{
    int file = cache->folder[0] ? open(path_of(cache, name).text, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    struct stat info;
    bool is_orphaned = ak_lock_try(file, AK_LOCK_EXCLUSIVE) == AK_LOCK_TAKEN &&
                       fstat(file, &info) == 0 && info.st_nlink > 0 && info.st_size > 0;
    ak_lock_release(file);
    return is_orphaned;
}

uint64_t ak_setting(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    if (!text || *text < '0' || *text > '9')
        return otherwise;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    return *end || errno ? otherwise : value;
}
