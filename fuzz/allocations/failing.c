/* Trying every allocation costs the square of their number. So by default only the first from each
 * chain of callers is tried, and a long list of those in strides. ANEKIT_FAIL=callers tries the
 * whole list, and ANEKIT_FAIL=all every allocation. ANEKIT_FAIL_SEED shifts the strides. */
#include "failing.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CALLER_DEPTH 7 /* two or three are this test's */
#define MAX_ALLOCATIONS (1 << 20)
/* Tries times allocations, for one piece of work. */
#define BUDGET 400000

static struct {
    bool is_on, is_surveying;
    bool stays_out; /* later allocations fail too */
    size_t count, failing;
    void *callers[16];
    int caller_count;
} run;

static uint64_t seen_callers[MAX_ALLOCATIONS];
static size_t candidates[MAX_ALLOCATIONS], candidate_count;
static size_t total_allocations, total_tries, total_broken;

static bool mode_is(const char *mode)
{
    const char *chosen = getenv("ANEKIT_FAIL");
    return chosen && ak_streq(chosen, mode);
}

static bool is_new(void *const *callers)
{
    uint64_t hash = fuzz_hash(callers, CALLER_DEPTH * sizeof *callers);
    size_t slot = hash % MAX_ALLOCATIONS;
    while (seen_callers[slot] && seen_callers[slot] != hash)
        slot = (slot + 1) % MAX_ALLOCATIONS;
    bool was_seen = seen_callers[slot] == hash;
    seen_callers[slot] = hash;
    return !was_seen;
}

bool failing_refuses(void)
{
    if (!run.is_on)
        return false;
    size_t number = run.count++;
    if (run.is_surveying) {
        void *callers[CALLER_DEPTH] = {0};
        (void)backtrace(callers, CALLER_DEPTH);
        if ((is_new(callers) || mode_is("all")) && candidate_count < MAX_ALLOCATIONS)
            candidates[candidate_count++] = number;
        return false;
    }
    if (number == run.failing)
        run.caller_count = backtrace(run.callers, AK_COUNT(run.callers));
    if (number != run.failing && !(run.stays_out && number > run.failing))
        return false;
    errno = ENOMEM;
    return true;
}

static int first_free_descriptor(void)
{
    int descriptor = open("/dev/null", O_RDONLY);
    (void)close(descriptor);
    return descriptor;
}

static anekit_status attempt(failing_work *work, const void *context, double *result,
                             anekit_diags *diags)
{
    run.count = 0;
    run.is_on = true;
    anekit_status status = work(context, result, diags);
    run.is_on = false;
    return status;
}

/* Without memory for a faster way, another may round differently. */
static bool is_close(double found, double usual)
{
    return found == usual || fabs(found - usual) <= 1e-3 * fabs(usual) ||
           (isnan(found) && isnan(usual));
}

static void try_one(const char *name, failing_work *work, const void *context, double usual)
{
    long blocks = failing_live_blocks();
    int descriptor = first_free_descriptor();
    anekit_diags *diags = anekit_diags_create();
    double result = 0;
    anekit_status status = attempt(work, context, &result, diags);
    char said[512];
    (void)snprintf(said, sizeof said, "%s", anekit_diags_text(diags));
    anekit_diags_destroy(diags);
    const char *fault = NULL;
    if (status == ANEKIT_OK && !is_close(result, usual))
        fault = "another result";
    else if (status != ANEKIT_OK && (status != ANEKIT_ERROR_MEMORY || !strstr(said, "error")))
        fault = "another error, or no message";
    else if (failing_live_blocks() != blocks || first_free_descriptor() != descriptor)
        fault = "a leak";
    total_tries++;
    if (!fault)
        return;
    total_broken++;
    (void)fprintf(stderr, "%s: failing allocation %zu%s gives %s (status %d)\n%s", name,
                  run.failing, run.stays_out ? " and all later ones" : "", fault, status, said);
    backtrace_symbols_fd(run.callers, run.caller_count, STDERR_FILENO);
}

bool fail_each_allocation(const char *name, failing_work *work, const void *context)
{
    double warm = 0, usual = 0;
    if (work(context, &warm, NULL) != ANEKIT_OK) /* also fills what is filled on first use */
        return false;
    anekit_diags *diags = anekit_diags_create();
    candidate_count = 0;
    run.is_surveying = true;
    fuzz_require(attempt(work, context, &usual, diags) == ANEKIT_OK, "work can be repeated", diags);
    run.is_surveying = false;
    anekit_diags_destroy(diags);
    total_allocations += run.count;

    bool is_thorough = mode_is("all") || mode_is("callers");
    size_t stride = is_thorough ? 1 : 1 + candidate_count * run.count / BUDGET;
    const char *seed = getenv("ANEKIT_FAIL_SEED");
    size_t offset = fuzz_hash(name, strlen(name)) + (seed ? strtoul(seed, NULL, 10) : 0);
    (void)fprintf(stderr, "%s: %zu allocations, %zu to try, stride %zu\n", name, run.count,
                  candidate_count, stride);
    for (size_t i = offset % stride; i < candidate_count; i += stride) {
        run.failing = candidates[i];
        run.stays_out = false;
        try_one(name, work, context, usual);
        run.stays_out = true;
        if ((i / stride + offset) % 4 == 0)
            try_one(name, work, context, usual);
    }
    return true;
}

size_t failing_summary(void)
{
    (void)fprintf(stderr, "%zu allocations, %zu tries, %zu broken\n", total_allocations,
                  total_tries, total_broken);
    return total_broken + (total_tries == 0);
}
