/* Which models are on the engine. Its limits hold for the whole process, so the state here is the
 * process's. Apple's compile and load cannot be interrupted, so a worker thread makes them, and
 * cleans up alone if the caller stops waiting. */
#include "backend/ane/job.h"
#include "backend/ane/notes.h"
#include "base/clock.h"
#include "base/thread.h"

#include <math.h>
#include <stdlib.h>

enum {
    DEFAULT_TIMEOUT_MS = 600000,
    PROGRESS_INTERVAL_MS = 1000,
};

#define FAILURE_NOTE "compile-failed"

struct ak_ane_job {
    ak_ane_model *model;
    ak_ane_wait observer; /* only of a trial */
    anekit_diags *diags;
    const char *step;
    anekit_status status;
    bool is_done, is_abandoned, reads_weights;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static ak_ane_model *residents[AK_ANE_LOAD_LIMIT]; /* with those being loaded or unloaded */
static const ak_ane_job *compiling;
static size_t abandoned_count; /* of jobs that are still running */
static double last_failure_ms = -INFINITY;
static uint64_t use_clock;
static anekit_ane_counters counters = {.load_limit = AK_ANE_LOAD_LIMIT};

/* The place of a model, or with NULL a free one. Here and below, statics are called locked. */
static ak_ane_model **find_place(const ak_ane_model *model)
{
    for (size_t i = 0; i < AK_COUNT(residents); i++) {
        if (residents[i] == model)
            return &residents[i];
    }
    return NULL;
}

static void send_away(ak_ane_model *model)
{
    ak_ane_model **place = find_place(model);
    if (place)
        *place = NULL;
    model->state = AK_MODEL_AWAY;
    model->is_suspect = false;
    pthread_cond_broadcast(&changed);
}

/* Drops the lock meanwhile. */
static anekit_status unload(ak_ane_model *model, anekit_diags *diags)
{
    model->state = AK_MODEL_MOVING;
    pthread_mutex_unlock(&lock);
    void *pool = ak_pool_push();
    anekit_status status = model->route->close(model, diags);
    ak_pool_pop(pool);
    pthread_mutex_lock(&lock);
    counters.loaded--;
    send_away(model);
    return status;
}

/* Drops the lock meanwhile, if the reference is the last. */
static anekit_status release(ak_ane_model *model, anekit_diags *diags)
{
    if (--model->references > 0)
        return ANEKIT_OK;
    anekit_status status = model->state == AK_MODEL_RESIDENT ? unload(model, diags) : ANEKIT_OK;
    pthread_mutex_unlock(&lock);
    ak_ane_source_free(&model->source);
    free(model);
    pthread_mutex_lock(&lock);
    return status;
}

/* Drops the lock meanwhile. */
static bool evict_one(void)
{
    ak_ane_model *oldest = NULL;
    for (size_t i = 0; i < AK_COUNT(residents); i++) {
        ak_ane_model *model = residents[i];
        if (model && model->state == AK_MODEL_RESIDENT && model->users == 0 &&
            (!oldest || model->last_use < oldest->last_use))
            oldest = model;
    }
    if (!oldest)
        return false;
    counters.evictions++;
    oldest->references++;
    unload(oldest, NULL);
    release(oldest, NULL);
    return true;
}

size_t ak_ane_evict(size_t count)
{
    size_t evicted = 0;
    pthread_mutex_lock(&lock);
    while (evicted < count && evict_one())
        evicted++;
    pthread_mutex_unlock(&lock);
    return evicted;
}

static anekit_status unlock_job(const ak_ane_job *job)
{
    bool is_abandoned = job->is_abandoned;
    pthread_mutex_unlock(&lock);
    return is_abandoned ? ANEKIT_ERROR_CANCELLED : ANEKIT_OK;
}

anekit_status ak_job_step(ak_ane_job *job, const char *step, bool previous_failed)
{
    if (job->observer.on_step)
        job->observer.on_step(job->observer.context, step, previous_failed);
    pthread_mutex_lock(&lock);
    job->step = step;
    return unlock_job(job);
}

anekit_status ak_job_sleep(ak_ane_job *job, double duration_ms)
{
    double until_ms = ak_now_ms() + duration_ms;
    pthread_mutex_lock(&lock);
    while (!job->is_abandoned && ak_wait_until(&changed, &lock, until_ms))
        continue;
    return unlock_job(job);
}

anekit_status ak_job_prepare(ak_ane_job *job, anekit_diags *diags)
{
    pthread_mutex_lock(&lock);
    job->reads_weights = !job->is_abandoned;
    AK_TRY(unlock_job(job));
    anekit_status status = job->model->route->prepare(job->model, diags);
    pthread_mutex_lock(&lock);
    job->reads_weights = false;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return status;
}

/* A failed compile restarts a service that the whole machine shares, and a burst stalls it. */
anekit_status ak_job_compile(ak_ane_job *job, bool previous_failed, anekit_diags *diags)
{
    ak_ane_model *model = job->model;
    pthread_mutex_lock(&lock);
    while (compiling && !job->is_abandoned)
        pthread_cond_wait(&changed, &lock);
    if (!job->is_abandoned)
        compiling = job;
    double age_ms = ak_now_ms() - last_failure_ms;
    AK_TRY(unlock_job(job));

    double pause_ms = (double)ak_setting("ANEKIT_ANE_PAUSE_MS", AK_CHIP_COMPILE_BACKOFF_S * 1000) -
                      fmin(age_ms, ak_note_age_ms(&model->cache, FAILURE_NOTE));
    if (pause_ms > 0) {
        AK_TRY(ak_job_step(job, "pause", previous_failed));
        AK_TRY(ak_job_sleep(job, pause_ms));
    }
    AK_TRY(ak_job_step(job, "compile", previous_failed && pause_ms <= 0));
    anekit_status status = model->route->compile(model, diags);
    if (status != ANEKIT_OK)
        ak_note_write(&model->cache, FAILURE_NOTE);

    pthread_mutex_lock(&lock);
    counters.compiles++;
    if (status != ANEKIT_OK) {
        counters.failed_compiles++;
        last_failure_ms = ak_now_ms();
    }
    if (compiling == job)
        compiling = NULL;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return status;
}

anekit_status ak_job_load(ak_ane_job *job, bool previous_failed, bool *is_transient,
                          anekit_diags *diags)
{
    ak_ane_model *model = job->model;
    AK_TRY(ak_job_step(job, "load", previous_failed));
    pthread_mutex_lock(&lock);
    while (!job->is_abandoned && !find_place(model)) {
        ak_ane_model **place = find_place(NULL);
        if (place)
            *place = model;
        else if (!evict_one())
            pthread_cond_wait(&changed, &lock);
    }
    AK_TRY(unlock_job(job));
    anekit_status status = model->route->load(model, is_transient, diags);
    pthread_mutex_lock(&lock);
    ++*(status == ANEKIT_OK ? &counters.loads : &counters.failed_loads);
    pthread_mutex_unlock(&lock);
    return status;
}

static void free_job(ak_ane_job *job)
{
    anekit_diags_destroy(job->diags);
    free(job);
}

/* Called unlocked. On success it enters the model for the caller, ahead of any eviction.
 * True where the caller has gone, and the job is the worker's to free. */
static bool work(ak_ane_job *job)
{
    ak_ane_model *model = job->model;
    void *pool = ak_pool_push();
    anekit_status status = ak_ane_bring_up(job, model, job->observer.on_step != NULL, job->diags);
    ak_pool_pop(pool);

    pthread_mutex_lock(&lock);
    if (status == ANEKIT_OK) {
        model->state = AK_MODEL_RESIDENT;
        model->users += !job->is_abandoned;
        model->last_use = ++use_clock;
        counters.loaded++;
    } else {
        send_away(model);
    }
    job->status = status;
    job->is_done = true;
    bool is_abandoned = job->is_abandoned;
    abandoned_count -= is_abandoned;
    pthread_cond_broadcast(&changed);
    release(model, NULL);
    pthread_mutex_unlock(&lock);
    return is_abandoned;
}

static void *worker(void *job)
{
    if (work(job))
        free_job(job);
    return NULL;
}

typedef struct patience {
    const anekit_compile_options *options;
    double began_ms, deadline_ms, next_report_ms;
} patience;

/* Waits once for a change, or reports progress. Drops the lock meanwhile. */
static anekit_status be_patient(patience *left, const char *step, anekit_diags *diags)
{
    double now_ms = ak_now_ms(), elapsed_s = (now_ms - left->began_ms) / 1e3;
    if (now_ms >= left->deadline_ms)
        return ak_fail(diags, ANEKIT_ERROR_TIMEOUT, "ane-timeout", NULL,
                       "gave up after %.1f s, in the step '%s'; a longer timeout may let it finish",
                       elapsed_s, step);
    if (now_ms < left->next_report_ms) {
        ak_wait_until(&changed, &lock, fmin(left->deadline_ms, left->next_report_ms));
        return ANEKIT_OK;
    }
    const anekit_compile_options *options = left->options;
    pthread_mutex_unlock(&lock);
    bool goes_on = !options || !options->progress ||
                   options->progress(options->progress_context, step, elapsed_s);
    left->next_report_ms = ak_now_ms() + PROGRESS_INTERVAL_MS;
    pthread_mutex_lock(&lock);
    return goes_on ? ANEKIT_OK
                   : ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", NULL,
                             "cancelled in the step '%s'", step);
}

static anekit_status await_job(ak_ane_job *job, patience *left, anekit_diags *diags)
{
    anekit_status status = ANEKIT_OK;
    while (!job->is_done && status == ANEKIT_OK)
        status = be_patient(left, job->step, diags);
    while (job->reads_weights)
        pthread_cond_wait(&changed, &lock);
    if (!job->is_done) {
        job->is_abandoned = true;
        abandoned_count++;
        if (compiling == job)
            compiling = NULL;
        pthread_cond_broadcast(&changed);
        return status;
    }
    if (status == ANEKIT_OK) {
        status = job->status;
        if (status != ANEKIT_OK)
            ak_diags_move(diags, job->diags);
    } else if (job->status == ANEKIT_OK) {
        job->model->users--;
        pthread_cond_broadcast(&changed);
    }
    free_job(job);
    return status;
}

static anekit_status fetch(ak_ane_model *model, const ak_ane_wait *wait, patience *left,
                           anekit_diags *diags)
{
    ak_ane_job *job = malloc(sizeof *job);
    if (!job)
        return ak_fail_memory(diags);
    *job =
        (ak_ane_job){model, {NULL, wait->on_step, wait->context}, anekit_diags_create(), "prepare"};
    if (!job->diags || (!wait->on_step && !ak_thread_start(NULL, worker, job))) {
        free_job(job);
        return ak_fail(diags, ANEKIT_ERROR_MEMORY, "out-of-memory", NULL,
                       "cannot start a thread to load the program");
    }
    model->state = AK_MODEL_MOVING;
    model->references++;
    if (wait->on_step) {
        pthread_mutex_unlock(&lock);
        work(job);
        pthread_mutex_lock(&lock);
    }
    return await_job(job, left, diags);
}

static bool try_enter(ak_ane_model *model)
{
    if (model->state != AK_MODEL_RESIDENT || (model->is_suspect && model->users == 0))
        return false;
    model->users++;
    model->last_use = ++use_clock;
    return true;
}

static anekit_status enter_slowly(ak_ane_model *model, const ak_ane_wait *wait, anekit_diags *diags)
{
    const anekit_compile_options *options = wait->options;
    uint64_t timeout_ms = options && options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    double now_ms = ak_now_ms();
    patience left = {options, now_ms, now_ms + (double)timeout_ms, now_ms + PROGRESS_INTERVAL_MS};
    while (!try_enter(model)) {
        if (model->state == AK_MODEL_AWAY)
            return fetch(model, wait, &left, diags);
        if (model->state == AK_MODEL_RESIDENT)
            unload(model, NULL);
        else
            AK_TRY(be_patient(&left, "load", diags));
    }
    return ANEKIT_OK;
}

anekit_status ak_ane_model_enter(ak_ane_model *model, const ak_ane_wait *wait, anekit_diags *diags)
{
    static const ak_ane_wait plainly = {0};
    pthread_mutex_lock(&lock);
    anekit_status status =
        try_enter(model) ? ANEKIT_OK : enter_slowly(model, wait ? wait : &plainly, diags);
    pthread_mutex_unlock(&lock);
    return status;
}

void ak_ane_model_leave(ak_ane_model *model, bool has_failed)
{
    pthread_mutex_lock(&lock);
    model->is_suspect |= has_failed;
    if (--model->users == 0)
        pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void *release_later(void *model)
{
    pthread_mutex_lock(&lock);
    release(model, NULL);
    pthread_mutex_unlock(&lock);
    return NULL;
}

anekit_status ak_ane_model_destroy(ak_ane_model *model, anekit_diags *diags)
{
    if (!model || ak_apple_is_inherited())
        return ANEKIT_OK;
    pthread_mutex_lock(&lock);
    /* Apple queues an unload behind any compile, so it would wait for one that outlasted its
     * deadline. */
    bool is_deferred = abandoned_count > 0 && model->state == AK_MODEL_RESIDENT &&
                       ak_thread_start(NULL, release_later, model);
    anekit_status status = is_deferred ? ANEKIT_OK : release(model, diags);
    pthread_mutex_unlock(&lock);
    return status;
}

void anekit_ane_count(anekit_ane_counters *out)
{
    if (!out)
        return;
    pthread_mutex_lock(&lock);
    counters.size = out->size;
    memcpy(out, &counters, AK_MIN(out->size, sizeof counters));
    pthread_mutex_unlock(&lock);
}
