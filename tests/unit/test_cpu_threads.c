/* Threads that compile on one cpu device, and run one executable, at once. */
#include "support/cpu_trial.h"
#include "support/random_graph.h"

#include <pthread.h>

enum {
    THREAD_COUNT = 4,
    RUN_COUNT = 3
};

typedef struct worker {
    void *device;
    const cpu_trial *shared;
    cpu_trial own; /* for its ports */
    bool succeeded;
} worker;

/* Each starts from the same states, so that each must end with the same bytes. */
static void *work(void *context)
{
    worker *w = context;
    void *executable = NULL;
    anekit_compile_options options = {sizeof options};
    w->succeeded = ak_cpu_backend.compile(w->device, w->shared->func, &options, &executable,
                                          NULL) == ANEKIT_OK;
    for (int run = 0; run < RUN_COUNT && w->succeeded; run++)
        w->succeeded = ak_cpu_backend.run(run % 2 ? executable : w->shared->executable,
                                          w->own.ports, NULL) == ANEKIT_OK;
    if (executable)
        ak_cpu_backend.unload(executable);
    return NULL;
}

static void check_graph(void *device, uint64_t seed)
{
    cpu_trial shared;
    trial_begin(&shared, device, random_graph(seed, ANEKIT_FP32, 16, 40000));
    trial_fill(&shared, seed);
    for (int run = 0; run < RUN_COUNT; run++)
        assert_int_equal(ak_cpu_backend.run(shared.executable, shared.ports, NULL), ANEKIT_OK);
    worker workers[THREAD_COUNT];
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        workers[i] = (worker){device, &shared};
        trial_begin(&workers[i].own, device, ak_module_retain(shared.func->module));
        trial_fill(&workers[i].own, seed);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < THREAD_COUNT; i++) {
        assert_true(workers[i].succeeded);
        for (size_t port = 0; port < shared.port_count; port++)
            assert_memory_equal(workers[i].own.ports[port]->data, shared.ports[port]->data,
                                shared.ports[port]->layout.size_bytes);
        trial_end(&workers[i].own);
    }
    trial_end(&shared);
}

static void threads_get_the_results_of_one(void **state)
{
    (void)state;
    void *device = open_cpu(AK_ISA_COUNT, 3);
    for (uint64_t seed = 0; seed < 12; seed++)
        check_graph(device, seed);
    assert_int_equal(ak_cpu_weight_bytes(device), 0);
    ak_cpu_backend.close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_get_the_results_of_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
