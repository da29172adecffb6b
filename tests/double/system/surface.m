#include "system/surface.h"

#include <sys/mman.h>
#include <unistd.h>

#define READ_ONLY 1
#define IO_ERROR ((int32_t)0xe00002bc)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static DoubleSurface *newest;

static size_t mapped_bytes(size_t size_bytes)
{
    return (size_bytes + DBL_PAGE_BYTES - 1) / DBL_PAGE_BYTES * DBL_PAGE_BYTES;
}

@implementation DoubleSurface

- (void)dispose
{
    if (readers || writers)
        dbl_violation("a surface was freed while it was locked");
    if (metal_buffers)
        dbl_violation("a surface was freed before the Metal buffer over its pages");
    pthread_mutex_lock(&lock);
    *(next ? &next->previous : &newest) = previous;
    if (previous)
        previous->next = next;
    pthread_mutex_unlock(&lock);
    munmap(host, mapped_bytes(size_bytes));
    munmap(engine, mapped_bytes(size_bytes));
    dbl_count(DBL_SURFACES, -1);
}

@end

/* At a multiple of a Mac's page size. */
static char *map_aligned(int file, size_t size_bytes, int access)
{
    char *room =
        mmap(NULL, size_bytes + DBL_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        dbl_die("no room for a surface of %zu bytes", size_bytes);
    char *start = (char *)mapped_bytes((size_t)room);
    munmap(room, start - room);
    munmap(start + size_bytes, room + DBL_PAGE_BYTES - start);
    if (mmap(start, size_bytes, access, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
        dbl_die("cannot map a surface of %zu bytes", size_bytes);
    return start;
}

DoubleSurface *dbl_surface_create(size_t size_bytes)
{
    int file = memfd_create("IOSurface", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)mapped_bytes(size_bytes)) != 0) {
        close(file);
        return nil;
    }
    DoubleSurface *surface = dbl_new([DoubleSurface class]);
    surface->size_bytes = surface->row_bytes = size_bytes;
    surface->host = map_aligned(file, mapped_bytes(size_bytes), PROT_NONE);
    surface->engine = map_aligned(file, mapped_bytes(size_bytes), PROT_READ | PROT_WRITE);
    close(file);
    /* Nothing promises zeros. */
    memset(surface->engine, 0xff, size_bytes);
    pthread_mutex_lock(&lock);
    if ((surface->previous = newest))
        newest->next = surface;
    newest = surface;
    pthread_mutex_unlock(&lock);
    dbl_count(DBL_SURFACES, 1);
    return surface;
}

DoubleSurface *dbl_surface_at(const char *address, size_t size_bytes)
{
    pthread_mutex_lock(&lock);
    DoubleSurface *surface = newest;
    while (surface &&
           (address < surface->host || address + size_bytes > surface->host + surface->size_bytes))
        surface = surface->previous;
    pthread_mutex_unlock(&lock);
    return surface;
}

void dbl_surface_unprotect(DoubleSurface *surface)
{
    mprotect(surface->host, mapped_bytes(surface->size_bytes), PROT_READ | PROT_WRITE);
}

static long long property(NSDictionary *properties, NSString *key)
{
    NSNumber *value = [properties objectForKey:key];
    return value && DBL_IS(value, NSNumber) ? [value longLongValue] : 0;
}

IOSurfaceRef IOSurfaceCreate(NSDictionary *properties)
{
    if (!DBL_IS(properties, NSDictionary) || dbl_strikes(DBL_SURFACE_FAILS))
        return NULL;
    long long width = property(properties, @"IOSurfaceWidth");
    long long height = property(properties, @"IOSurfaceHeight");
    long long element_bytes = property(properties, @"IOSurfaceBytesPerElement");
    long long row_bytes = property(properties, @"IOSurfaceBytesPerRow");
    long long size_bytes = property(properties, @"IOSurfaceAllocSize");
    if (width < 1 || height < 1 || element_bytes < 1 || row_bytes < width * element_bytes ||
        size_bytes < row_bytes * height)
        return NULL;
    DoubleSurface *surface = dbl_surface_create(size_bytes);
    if (surface)
        surface->row_bytes = row_bytes;
    return (IOSurfaceRef)surface;
}

static void count_lock(DoubleSurface *surface, uint32_t options, int change)
{
    *(options == READ_ONLY ? &surface->readers : &surface->writers) += change;
    int access = surface->writers ? PROT_READ | PROT_WRITE : surface->readers ? PROT_READ : 0;
    mprotect(surface->host, mapped_bytes(surface->size_bytes), access);
}

int32_t IOSurfaceLock(DoubleSurface *surface, uint32_t options, uint32_t *seed)
{
    if (!DBL_IS(surface, DoubleSurface) || dbl_strikes(DBL_LOCK_FAILS))
        return IO_ERROR;
    pthread_mutex_lock(&lock);
    if (options > READ_ONLY)
        dbl_violation("a surface was locked with the options %u", options);
    if (surface->engine_writers || (surface->engine_readers && options != READ_ONLY))
        dbl_violation("a surface was locked while an evaluation was using it");
    if (options == READ_ONLY)
        surface->last_reader = pthread_self();
    count_lock(surface, options, 1);
    pthread_mutex_unlock(&lock);
    dbl_count(DBL_LOCKS, 1);
    return 0;
}

int32_t IOSurfaceUnlock(DoubleSurface *surface, uint32_t options, uint32_t *seed)
{
    if (!DBL_IS(surface, DoubleSurface))
        return IO_ERROR;
    pthread_mutex_lock(&lock);
    bool is_held = (options == READ_ONLY ? surface->readers : surface->writers) > 0;
    if (is_held)
        count_lock(surface, options, -1);
    else
        dbl_violation("a surface was unlocked with options that it was not locked with");
    if (pthread_equal(surface->last_reader, pthread_self()))
        surface->last_reader = 0;
    pthread_mutex_unlock(&lock);
    return is_held ? 0 : IO_ERROR;
}

void *IOSurfaceGetBaseAddress(DoubleSurface *surface)
{
    return DBL_IS(surface, DoubleSurface) ? surface->host : NULL;
}

size_t IOSurfaceGetAllocSize(DoubleSurface *surface)
{
    return DBL_IS(surface, DoubleSurface) ? surface->size_bytes : 0;
}

size_t IOSurfaceGetBytesPerRow(DoubleSurface *surface)
{
    return DBL_IS(surface, DoubleSurface) ? surface->row_bytes : 0;
}

void dbl_surface_begin_use(DoubleSurface *surface, bool writes)
{
    pthread_mutex_lock(&lock);
    /* Another thread may be reading an input. */
    if (surface->writers ||
        (surface->readers && (writes || pthread_equal(surface->last_reader, pthread_self()))))
        dbl_violation("a surface was still locked when it was evaluated");
    ++*(writes ? &surface->engine_writers : &surface->engine_readers);
    pthread_mutex_unlock(&lock);
}

void dbl_surface_end_use(DoubleSurface *surface, bool writes)
{
    pthread_mutex_lock(&lock);
    --*(writes ? &surface->engine_writers : &surface->engine_readers);
    pthread_mutex_unlock(&lock);
}
