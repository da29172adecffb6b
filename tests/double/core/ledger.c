#include "core/ledger.h"

#include "control.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_KINDS 64

#define COUNTER(identifier, name) name,
static const char *const names[] = {DBL_COUNTERS(COUNTER)};
static _Atomic int64_t counts[DBL_COUNTER_COUNT];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *name;
    int live;
} kinds[MAX_KINDS];
static char first_violation[1024];
static _Thread_local char answer[sizeof first_violation];

int64_t dbl_count(dbl_counter counter, int64_t change)
{
    return atomic_fetch_add(&counts[counter], change) + change;
}

void dbl_raise(dbl_counter peak, int64_t level)
{
    int64_t seen = counts[peak];
    while (seen < level && !atomic_compare_exchange_weak(&counts[peak], &seen, level)) {
    }
}

void dbl_count_object(const char *kind, int change)
{
    pthread_mutex_lock(&lock);
    int i = 0;
    while (i < MAX_KINDS && kinds[i].name && kinds[i].name != kind)
        i++;
    if (i == MAX_KINDS)
        dbl_die("more than %d classes", MAX_KINDS);
    kinds[i].name = kind;
    kinds[i].live += change;
    pthread_mutex_unlock(&lock);
    dbl_count(DBL_OBJECTS, change);
}

bool dbl_violation(const char *format, ...)
{
    char text[sizeof first_violation];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (strcmp(dbl_text(DBL_VIOLATIONS), "collect") != 0)
        dbl_die("VIOLATION: %s", text);
    dbl_count(DBL_VIOLATIONS_SEEN, 1);
    pthread_mutex_lock(&lock);
    if (!first_violation[0])
        memcpy(first_violation, text, sizeof text);
    pthread_mutex_unlock(&lock);
    return false;
}

void dbl_die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("ANE double: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

void *dbl_need(void *allocation)
{
    if (!allocation)
        dbl_die("out of memory");
    return allocation;
}

int64_t ane_double_count(const char *counter)
{
    for (int i = 0; i < DBL_COUNTER_COUNT; i++)
        if (strcmp(names[i], counter) == 0)
            return counts[i];
    dbl_die("no counter is named '%s'", counter);
}

void ane_double_reset_peaks(void)
{
    counts[DBL_LOADED_PEAK] = counts[DBL_LOADED];
    counts[DBL_IN_FLIGHT_PEAK] = counts[DBL_IN_FLIGHT];
}

const char *ane_double_live_objects(void)
{
    size_t used = 0;
    answer[0] = '\0';
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MAX_KINDS && used < sizeof answer; i++)
        if (kinds[i].live)
            used += (size_t)snprintf(answer + used, sizeof answer - used, "%s%d %s",
                                     used ? ", " : "", kinds[i].live, kinds[i].name);
    pthread_mutex_unlock(&lock);
    return answer;
}

const char *ane_double_take_violation(void)
{
    pthread_mutex_lock(&lock);
    memcpy(answer, first_violation, sizeof answer);
    first_violation[0] = '\0';
    pthread_mutex_unlock(&lock);
    return answer;
}

/* One line of JSON for each process, so that children can share the file. */
__attribute__((destructor)) static void write_report(void)
{
    const char *path = dbl_text(DBL_REPORT);
    if (!*path)
        return;
    FILE *file = fopen(path, "a");
    if (!file)
        dbl_die("cannot write %s", path);
    fprintf(file, "{\"live\": \"%s\"", ane_double_live_objects());
    for (int i = 0; i < DBL_COUNTER_COUNT; i++)
        fprintf(file, ", \"%s\": %" PRId64, names[i], (int64_t)counts[i]);
    fputs("}\n", file);
    fclose(file);
}
