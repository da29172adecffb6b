/* IOSurface. The pages are mapped twice: the host's view faults unless the surface is locked. */
#ifndef DOUBLE_SURFACE_H
#define DOUBLE_SURFACE_H

#include "core/object.h"

#define DBL_PAGE_BYTES 16384

typedef struct __IOSurface *IOSurfaceRef;

@interface DoubleSurface : DoubleObject {
  @public
    char *host, *engine;
    size_t size_bytes, row_bytes;
    int readers, writers;               /* the host's locks */
    int engine_readers, engine_writers; /* evaluations in flight */
    int metal_buffers;
    pthread_t last_reader;
    DoubleSurface *previous, *next;
}
@end

/* +1, or nil. */
DoubleSurface *dbl_surface_create(size_t size_bytes);
/* The surface whose host view holds these bytes, or nil. */
DoubleSurface *dbl_surface_at(const char *address, size_t size_bytes);
/* Opens the host view without a lock, for memory that the caller does not know as a surface. */
void dbl_surface_unprotect(DoubleSurface *surface);

/* Bracket an evaluation's use of a surface. */
void dbl_surface_begin_use(DoubleSurface *surface, bool writes);
void dbl_surface_end_use(DoubleSurface *surface, bool writes);

#endif
