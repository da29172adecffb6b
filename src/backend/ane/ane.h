/* The Neural Engine itself. It takes a function as written, and refuses what the checker does. */
#ifndef AK_BACKEND_ANE_ANE_H
#define AK_BACKEND_ANE_ANE_H

#include "backend/backend.h"

extern const ak_backend ak_ane_backend;

/* For `auto`: whether there is an engine with a route that works, which may take a trial. An engine
 * without one gets a warning. */
bool ak_ane_works(const anekit_device_options *options, anekit_diags *diags);

/* An ak_cache's on_remove: makes Apple's daemon drop what it compiled from the entry. */
void ak_ane_purge_entry(void *context, const char *path, const char *key);

#endif
