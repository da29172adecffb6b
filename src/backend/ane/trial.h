/* A small program with known results, and the record of where it has worked. */
#ifndef AK_BACKEND_ANE_TRIAL_H
#define AK_BACKEND_ANE_TRIAL_H

#include "backend/ane/model.h"

#define AK_TRIAL_WIDTH 64

/* A route, and the header that programs get on it. */
typedef struct ak_ane_way {
    ak_route route;
    ak_mil_header header;
} ak_ane_way;

/* y = conv(z, w) + a and b = z + z, in the forms that have run on every chip. */
anekit_status ak_ane_trial_program(size_t width, ak_module **out, anekit_diags *diags);

/* Compiles, runs and compares. `trial` is for anekit_ane_try_route, and may be NULL. */
anekit_status ak_ane_run_trial(ak_ane_way way, const ak_cache *cache,
                               const anekit_compile_options *options, const anekit_ane_trial *trial,
                               anekit_diags *diags);

/* The first way that works on this OS build, by an earlier trial or a new one. A way that is passed
 * over gets a warning. One that failed in the last day is tried only if `insists` and no other
 * works. */
anekit_status ak_ane_choose_way(const ak_cache *cache, const anekit_compile_options *options,
                                bool insists, ak_ane_way *out, anekit_diags *diags);
/* The same where no trial is needed for the answer; else false. */
bool ak_ane_recall_way(const ak_cache *cache, ak_ane_way *out);
/* For a route that the caller names. */
ak_ane_way ak_ane_way_of(const ak_cache *cache, ak_route route);

/* Never fails for lack of a default folder: the cache's is then empty, and the routes that need
 * none still work. */
anekit_status ak_ane_open_cache(ak_cache *cache, const char *folder, uint64_t limit_bytes,
                                anekit_diags *diags);

#endif
