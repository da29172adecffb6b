/* Reads memory as fast as plain loads can, as the yardstick for work that is bound by it. */
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_THREADS 256
#define LINE_WORDS 8
#define AHEAD_WORDS 128

typedef struct part {
    const uint64_t *words;
    size_t count, streams;
    uint64_t checksum;
} part;

static void *read_part(void *argument)
{
    part *p = argument;
    const size_t length = p->count / p->streams;
    uint64_t sums[LINE_WORDS] = {0};
    for (size_t i = 0; i < length; i += LINE_WORDS) {
        const size_t ahead = i + AHEAD_WORDS < length ? AHEAD_WORDS : 0;
        for (size_t stream = 0; stream < p->streams; stream++) {
            const uint64_t *line = p->words + stream * length + i;
            __builtin_prefetch(line + ahead);
            for (size_t j = 0; j < LINE_WORDS; j++)
                sums[j] += line[j];
        }
    }
    for (size_t j = 0; j < LINE_WORDS; j++)
        p->checksum += sums[j];
    return NULL;
}

/* A new thread may otherwise share its parent's core for longer than a pass takes. */
static void avoid_this_core(pthread_attr_t *attributes)
{
#ifdef __linux__
    cpu_set_t cores;
    int current = sched_getcpu();
    if (current >= 0 && sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) > 1) {
        CPU_CLR(current, &cores);
        pthread_attr_setaffinity_np(attributes, sizeof cores, &cores);
    }
#else
    (void)attributes;
#endif
}

/* Adds up `count` words, a multiple of LINE_WORDS * threads * streams. Each thread reads its part
 * as that many streams side by side, which keeps more loads in flight on some CPUs. */
__attribute__((visibility("default"))) uint64_t bandwidth_sum(const uint64_t *words, size_t count,
                                                              size_t threads, size_t streams);

uint64_t bandwidth_sum(const uint64_t *words, size_t count, size_t threads, size_t streams)
{
    part parts[MAX_THREADS];
    pthread_t ids[MAX_THREADS];
    size_t started = 1;
    if (threads == 0 || threads > MAX_THREADS)
        return 0;
    for (size_t i = 0; i < threads; i++)
        parts[i] = (part){words + count / threads * i, count / threads, streams, 0};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    avoid_this_core(&attributes);
    while (started < threads &&
           !pthread_create(&ids[started], &attributes, read_part, &parts[started]))
        started++;
    pthread_attr_destroy(&attributes);
    read_part(&parts[0]);
    for (size_t i = 1; i < started; i++) {
        pthread_join(ids[i], NULL);
        parts[0].checksum += parts[i].checksum;
    }
    return parts[0].checksum;
}
