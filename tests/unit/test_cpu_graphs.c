/* Random programs on `cpu` against `ref`. ANEKIT_GRAPH_COUNT asks for more of them. */
#include "support/cpu_trial.h"
#include "support/random_graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct family {
    anekit_dtype dtype;
    int op_count;
    int64_t largest;
    uint64_t share; /* one graph for this many of the count */
    double tolerance;
} family;

static void check_family(void *device, uint64_t round, family kind)
{
    const char *asked = getenv("ANEKIT_GRAPH_COUNT");
    uint64_t count = (asked ? strtoull(asked, NULL, 10) : 160) / kind.share;
    for (uint64_t seed = round * count; seed < (round + 1) * count; seed++) {
        char label[32];
        snprintf(label, sizeof label, "seed %" PRIu64, seed);
        cpu_trial trial;
        trial_begin(&trial, device, random_graph(seed, kind.dtype, kind.op_count, kind.largest));
        for (uint64_t run = 0; run < 2; run++) {
            trial_fill(&trial, 2 * seed + run);
            trial_compare(&trial, kind.tolerance, label);
        }
        trial_end(&trial);
    }
}

/* Each op may add a few units in the last place, and sums of intermediates double them. */
static void check_fp32(void *device, uint64_t round)
{
    check_family(device, round, (family){ANEKIT_FP32, 30, 200, 1, 1e-4});
}

/* `ref` rounds each result to 11 bits, and `cpu` does not. */
static void check_fp16(void *device, uint64_t round)
{
    check_family(device, round, (family){ANEKIT_FP16, 12, 200, 1, 2e-2});
}

/* Large enough for many blocks, tiles and threads. */
static void check_large(void *device, uint64_t round)
{
    check_family(device, round, (family){ANEKIT_FP32, 12, 60000, 32, 1e-4});
}

static void fp32_graphs_agree(void **state)
{
    (void)state;
    on_every_cpu(check_fp32);
}

static void fp16_graphs_agree(void **state)
{
    (void)state;
    on_every_cpu(check_fp16);
}

static void large_graphs_agree(void **state)
{
    (void)state;
    on_every_cpu(check_large);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fp32_graphs_agree),
        cmocka_unit_test(fp16_graphs_agree),
        cmocka_unit_test(large_graphs_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
