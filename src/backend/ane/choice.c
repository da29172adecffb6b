/* Which route programs take on this Mac. A trial's outcome is noted for the chip and OS build. */
#include "backend/ane/machine.h"
#include "backend/ane/notes.h"
#include "backend/ane/trial.h"
#include "base/map.h"

#include <inttypes.h>
#include <math.h>

enum {
    /* A failure may have been the machine's state at the time. */
    FAILURE_LASTS_MS = 24 * 3600 * 1000,
    MAX_TRIAL_WIDTH = 16384,
};

/* One report has an M1 taking the long dialect only. */
static const ak_ane_way ways[] = {
    {AK_ROUTE_CLIENT, AK_MIL_HEADER_A},
    {AK_ROUTE_MEMORY, AK_MIL_HEADER_A},
    {AK_ROUTE_MEMORY, AK_MIL_HEADER_D},
};

typedef struct note_name {
    char text[64];
} note_name;

static const char *dialect_of(ak_ane_way way)
{
    return way.header == AK_MIL_HEADER_D ? "-ios16" : "";
}

static note_name note_of(ak_ane_way way, const char *outcome)
{
    const char *identity = ak_ane_this_machine()->identity;
    note_name name;
    snprintf(name.text, sizeof name.text, "route-%s%s-%s-%016" PRIx64, ak_route_name(way.route),
             dialect_of(way), outcome, ak_hash_bytes(identity, strlen(identity)));
    return name;
}

static bool has_worked(const ak_cache *cache, ak_ane_way way)
{
    return isfinite(ak_note_age_ms(cache, note_of(way, "works").text));
}

static bool has_failed(const ak_cache *cache, ak_ane_way way)
{
    return ak_note_age_ms(cache, note_of(way, "failed").text) < FAILURE_LASTS_MS;
}

/* A full disk or an impatient caller says nothing about the route. */
static void record(const ak_cache *cache, ak_ane_way way, anekit_status status)
{
    bool works = status == ANEKIT_OK;
    if (!works && status != ANEKIT_ERROR_UNSUPPORTED && status != ANEKIT_ERROR_RUN)
        return;
    ak_note_write(cache, note_of(way, works ? "works" : "failed").text);
    ak_note_remove(cache, note_of(way, works ? "failed" : "works").text);
    ak_note_remove(cache, note_of(way, "begun").text);
}

bool ak_ane_recall_way(const ak_cache *cache, ak_ane_way *out)
{
    for (size_t i = 0; i < AK_COUNT(ways); i++) {
        if (ak_ane_require_route(ways[i].route, NULL) == ANEKIT_OK && !has_failed(cache, ways[i])) {
            *out = ways[i];
            return has_worked(cache, ways[i]);
        }
    }
    return false;
}

ak_ane_way ak_ane_way_of(const ak_cache *cache, ak_route route)
{
    for (size_t i = 0; i < AK_COUNT(ways); i++) {
        if (ways[i].route == route && has_worked(cache, ways[i]))
            return ways[i];
    }
    return (ak_ane_way){route, route == AK_ROUTE_E5RT ? AK_MIL_HEADER_B : AK_MIL_HEADER_A};
}

static anekit_status try_way(const ak_cache *cache, ak_ane_way way,
                             const anekit_compile_options *options, bool forgives,
                             anekit_diags *diags)
{
    AK_TRY(ak_ane_require_route(way.route, diags));
    /* An exception or a hang in Apple's code must not keep later processes from the fallback.
     */
    note_name begun = note_of(way, "begun");
    if (!has_worked(cache, way) && ak_note_is_orphaned(cache, begun.text)) {
        record(cache, way, ANEKIT_ERROR_RUN);
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL,
                       "an earlier process crashed or was stopped while trying the %s%s route; "
                       "`anekit doctor` tries it again",
                       ak_route_name(way.route), dialect_of(way));
    }
    if (!forgives && has_failed(cache, way))
        return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL,
                       "the %s%s route failed its trial within the last day",
                       ak_route_name(way.route), dialect_of(way));
    if (has_worked(cache, way))
        return ANEKIT_OK;
    int note = ak_note_begin(cache, begun.text);
    anekit_status status = ak_ane_run_trial(way, cache, options, NULL, diags);
    record(cache, way, status);
    ak_note_end(cache, begun.text, note);
    if (status != ANEKIT_OK) {
        ak_diags_add_context(diags, NULL, "trying the %s%s route with a known program",
                             ak_route_name(way.route), dialect_of(way));
    }
    return status;
}

static bool has_code(const anekit_diags *diags, const char *code)
{
    for (size_t i = 0; i < anekit_diags_count(diags); i++) {
        if (ak_streq(anekit_diags_at(diags, i)->code, code))
            return true;
    }
    return false;
}

/* Whether there is no point in trying another way. */
static bool is_final(anekit_status status)
{
    return status == ANEKIT_OK || status == ANEKIT_ERROR_TIMEOUT ||
           status == ANEKIT_ERROR_CANCELLED;
}

static anekit_status try_ways(const ak_cache *cache, const anekit_compile_options *options,
                              bool forgives, ak_ane_way *out, anekit_diags *log)
{
    anekit_status status = ANEKIT_ERROR_NO_DEVICE;
    anekit_diags *latest = anekit_diags_create();
    bool may_be_dialect = false;
    for (size_t i = 0; i < AK_COUNT(ways); i++) {
        if (ways[i].header == AK_MIL_HEADER_D && !may_be_dialect)
            continue;
        *out = ways[i];
        status = try_way(cache, ways[i], options, forgives, latest);
        may_be_dialect = has_code(latest, "ane-compile-failed") ||
                         (status == ANEKIT_ERROR_NO_DEVICE && has_failed(cache, ways[i]));
        ak_diags_move(log, latest);
        if (is_final(status))
            break;
    }
    anekit_diags_destroy(latest);
    return status;
}

anekit_status ak_ane_choose_way(const ak_cache *cache, const anekit_compile_options *options,
                                bool insists, ak_ane_way *out, anekit_diags *diags)
{
    bool has_skipped = false;
    for (size_t i = 0; i < AK_COUNT(ways); i++)
        has_skipped |= has_failed(cache, ways[i]);
    anekit_diags *log = anekit_diags_create();
    anekit_status status = try_ways(cache, options, false, out, log);
    if (!is_final(status) && insists && has_skipped) {
        anekit_diags_clear(log);
        status = try_ways(cache, options, true, out, log);
    }
    for (size_t i = 0; status == ANEKIT_OK && i < anekit_diags_count(log); i++) {
        const anekit_diag *cause = anekit_diags_at(log, i);
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "ane-route-skipped", NULL,
                  "using the %s%s route: %s%s%s", ak_route_name(out->route), dialect_of(*out),
                  cause->file ? cause->file : "", cause->file ? ": " : "", cause->message);
    }
    if (status != ANEKIT_OK)
        ak_diags_move(diags, log);
    anekit_diags_destroy(log);
    if (is_final(status) || status == ANEKIT_ERROR_IO || status == ANEKIT_ERROR_MEMORY)
        return status;
    return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-no-route", NULL,
                   "no route to the Neural Engine works on this Mac; `anekit doctor` tests each "
                   "step, and the e5rt route too");
}

anekit_status ak_ane_open_cache(ak_cache *cache, const char *folder, uint64_t limit_bytes,
                                anekit_diags *diags)
{
    anekit_status status = ak_cache_open(cache, folder, limit_bytes, folder ? diags : NULL);
    if (status != ANEKIT_OK)
        cache->folder[0] = '\0';
    return folder ? status : ANEKIT_OK;
}

anekit_status anekit_ane_try_route(const anekit_ane_trial *given, anekit_diags *diags)
{
    anekit_ane_trial trial;
    ak_route route;
    ak_cache cache;
    AK_TRY(ak_options_read(&trial, sizeof trial, given, diags));
    AK_TRY(ak_route_find(trial.route, &route, diags));
    if (trial.width > MAX_TRIAL_WIDTH || trial.queued > ANEKIT_QUEUE_DEPTH)
        return ak_fail_argument(diags, "a trial has a width of %d and %d queued requests at most",
                                MAX_TRIAL_WIDTH, ANEKIT_QUEUE_DEPTH);
    AK_TRY(ak_ane_open_cache(&cache, trial.cache_folder, 0, diags));
    /* Without a runtime there are no notes, and the trial's first step says why. */
    ak_ane_way way = ak_apple_require(AK_PART_BASE, NULL) == ANEKIT_OK
                         ? ak_ane_way_of(&cache, route)
                         : (ak_ane_way){route};
    AK_TRY(ak_ane_run_trial(way, &cache, NULL, &trial, diags));
    record(&cache, way, ANEKIT_OK);
    return ANEKIT_OK;
}
