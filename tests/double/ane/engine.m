/* Asynchronous evaluation: the queue, its thread, and each order in which a handler may run. */
#include "ane/job.h"
#include "base/clock.h"
#include "control.h"

#include <semaphore.h>

#define FULL_QUEUE_WAIT_MS 10000

typedef struct entry {
    dbl_job job;
    dbl_block *handler;
    bool is_refused; /* evaluate returned NO, so only the handler is left to call */
    double not_before_ms;
    sem_t *reported;
    struct entry *next;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER, departure = PTHREAD_COND_INITIALIZER;
static entry *waiting, *withheld;

int dbl_in_flight(const dbl_program *program)
{
    pthread_mutex_lock(&lock);
    int count = program->in_flight;
    pthread_mutex_unlock(&lock);
    return count;
}

static void call_handler(entry *item, const dbl_failure *failure)
{
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    void (*invoke)(dbl_block *, bool, NSError *) = (void *)item->handler->invoke;
    invoke(item->handler, !failure, failure ? dbl_error(failure) : nil);
    [pool release];
}

static void discard(entry *item)
{
    _Block_release(item->handler);
    if (item->reported)
        sem_post(item->reported);
    free(item);
}

static bool run(const dbl_job *job, dbl_failure *failure)
{
    if (dbl_strikes(DBL_CALLBACK_FAILS))
        return dbl_fail_inference(failure);
    if (dbl_strikes(DBL_CALLBACK_SILENT))
        return dbl_fail(failure, NULL, 0, "");
    return dbl_program_run(job->program, job->procedure, job->memory, failure);
}

/* Only a request that succeeds signals its events. */
static void leave(const dbl_job *job, bool is_done)
{
    _ANERequest *request = job->request;
    dbl_job_use_surfaces(job, false);
    for (NSUInteger i = 0; is_done && request->events && i < [request->events->signals count];
         i++) {
        DoubleEventUse *use = [request->events->signals objectAtIndex:i];
        [use->event setSignaledValue:use->value];
    }
    __atomic_store_n(&request->is_in_flight, false, __ATOMIC_RELEASE);
    [request release];
    pthread_mutex_lock(&lock);
    job->program->in_flight--;
    dbl_count(DBL_IN_FLIGHT, -1);
    pthread_cond_broadcast(&departure);
    pthread_mutex_unlock(&lock);
}

static void complete(entry *item)
{
    dbl_failure failure;
    bool is_done = item->is_refused ? dbl_fail_inference(&failure) : run(&item->job, &failure);
    if (!item->is_refused)
        leave(&item->job, is_done);
    if (item->reported || !dbl_strikes(DBL_CALLBACK_ABSENT)) {
        call_handler(item, is_done ? NULL : &failure);
        discard(item);
        return;
    }
    pthread_mutex_lock(&lock);
    item->next = withheld;
    withheld = item;
    dbl_count(DBL_WITHHELD, 1);
    pthread_mutex_unlock(&lock);
}

static bool is_ready(const entry *item, double now_ms)
{
    _ANESharedEvents *events = item->is_refused ? nil : item->job.request->events;
    for (NSUInteger i = 0; events && i < [events->waits count]; i++) {
        DoubleEventUse *use = [events->waits objectAtIndex:i];
        if ([use->event signaledValue] < use -> value)
            return false;
    }
    return now_ms >= item->not_before_ms;
}

/* The list has the newest first. */
static entry *take_ready(void)
{
    entry **chosen = NULL;
    double now_ms = ak_now_ms();
    for (entry **link = &waiting; *link && !dbl_number(DBL_PAUSED); link = &(*link)->next)
        if (is_ready(*link, now_ms) && !(chosen && dbl_number(DBL_REVERSED)))
            chosen = link;
    entry *item = chosen ? *chosen : NULL;
    if (item)
        *chosen = item->next;
    return item;
}

static void *serve(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        entry *item;
        /* Events, delays and the pause end without a word to this thread. */
        while (!(item = take_ready()))
            ak_wait_until(&arrival, &lock, ak_now_ms() + (waiting ? 1 : 1000));
        pthread_mutex_unlock(&lock);
        complete(item);
    }
    return NULL;
}

static void start_engine(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, NULL) != 0)
        dbl_die("cannot start the engine's thread");
    pthread_detach(thread);
}

static void enqueue(entry *item)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_engine);
    pthread_mutex_lock(&lock);
    item->next = waiting;
    waiting = item;
    pthread_cond_signal(&arrival);
    pthread_mutex_unlock(&lock);
}

/* The mark counts a request that has to wait, so that it shows one too many. */
static bool take_slot(dbl_program *program)
{
    double deadline_ms = ak_now_ms() + FULL_QUEUE_WAIT_MS;
    pthread_mutex_lock(&lock);
    dbl_raise(DBL_IN_FLIGHT_PEAK, program->in_flight + 1);
    while (program->in_flight >= DBL_QUEUE_DEPTH && ak_wait_until(&departure, &lock, deadline_ms)) {
    }
    bool has_room = program->in_flight < DBL_QUEUE_DEPTH;
    program->in_flight += has_room;
    dbl_count(DBL_IN_FLIGHT, has_room);
    pthread_mutex_unlock(&lock);
    return has_room;
}

static void start(entry *item)
{
    if (dbl_strikes(DBL_CALLBACK_EARLY)) {
        complete(item);
    } else if (dbl_strikes(DBL_CALLBACK_RACES)) {
        sem_t reported;
        sem_init(item->reported = &reported, 0, 0);
        enqueue(item);
        while (sem_wait(&reported) != 0) {
        }
    } else {
        if (dbl_strikes(DBL_CALLBACK_LATE))
            item->not_before_ms = ak_now_ms() + (double)dbl_number(DBL_DELAY_MS);
        enqueue(item);
    }
}

bool dbl_submit(const dbl_job *job, dbl_failure *failure)
{
    if (__atomic_load_n(&job->request->is_in_flight, __ATOMIC_ACQUIRE))
        return dbl_violation("a request was submitted while it was in flight");
    bool reports_first = dbl_strikes(DBL_CALLBACK_BEFORE_NO);
    bool is_refused = reports_first || dbl_strikes(DBL_CALLBACK_AFTER_NO);
    if (!is_refused && !take_slot(job->program))
        return false;
    entry *item = dbl_need(malloc(sizeof *item));
    *item = (entry){*job, _Block_copy(job->request->handler), is_refused};
    if (is_refused) {
        item->not_before_ms = ak_now_ms() + (double)dbl_number(DBL_DELAY_MS);
        (reports_first ? complete : enqueue)(item);
        return dbl_fail_inference(failure);
    }
    [job->request retain];
    __atomic_store_n(&job->request->is_in_flight, true, __ATOMIC_RELEASE);
    dbl_job_use_surfaces(job, true);
    start(item);
    return true;
}

void ane_double_flush_withheld(bool deliver)
{
    pthread_mutex_lock(&lock);
    entry *item = withheld;
    withheld = NULL;
    pthread_mutex_unlock(&lock);
    for (entry *next; item; item = next) {
        next = item->next;
        if (deliver)
            call_handler(item, NULL);
        discard(item);
        dbl_count(DBL_WITHHELD, -1);
    }
}
