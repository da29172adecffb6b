/* Small facts that processes leave for each other in the cache's folder. They are only hints: one
 * that cannot be written or read is no error. */
#ifndef AK_BACKEND_ANE_NOTES_H
#define AK_BACKEND_ANE_NOTES_H

#include "base/cache.h"

/* Records that something has happened now. */
void ak_note_write(const ak_cache *cache, const char *name);
void ak_note_remove(const ak_cache *cache, const char *name);
/* Infinite where there is no such note. */
double ak_note_age_ms(const ak_cache *cache, const char *name);

/* A note that stands from here to the end of some work, so that a later process can tell that the
 * work ended this one. The result is for ak_note_end. */
int ak_note_begin(const ak_cache *cache, const char *name);
void ak_note_end(const ak_cache *cache, const char *name, int begun);
/* Whether a process began the note and is gone without ending it. */
bool ak_note_is_orphaned(const ak_cache *cache, const char *name);

/* A number from the environment, or `otherwise` where the variable does not hold one. */
uint64_t ak_setting(const char *variable, uint64_t otherwise);

#endif
