/* Reads memory as fast as plain loads can, as the yardstick for work that is bound by it. */
#include <pthread.h>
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
    while (started < threads && !pthread_create(&ids[started], NULL, read_part, &parts[started]))
        started++;
    read_part(&parts[0]);
    for (size_t i = 1; i < started; i++) {
        pthread_join(ids[i], NULL);
        parts[0].checksum += parts[i].checksum;
    }
    return parts[0].checksum;
}
