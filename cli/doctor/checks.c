/* The checks in the order that they run, and what to try when one fails. */
#include "doctor.h"

#include <string.h>
#include <strings.h>

#define OTHER_ROUTE "programs can take another route that passes, with --route"
#define SIM_IS_OFF                                                                                 \
    "this chip differs from its simulation, so check results with `anekit diff MODEL --device "    \
    "ane`; the report shows what sim should learn"
#define CPU_IS_OFF                                                                                 \
    "set ANEKIT_ISA to an instruction set that passes, and rebuild without custom CFLAGS"

static const doctor_check checks[] = {
    {"machine", exam_machine, DOCTOR_NEEDS_NOTHING, "use --device cpu or sim"},
    {"route-client", exam_route, DOCTOR_NEEDS_ENGINE, OTHER_ROUTE, "client"},
    {"route-memory", exam_route, DOCTOR_NEEDS_ENGINE, OTHER_ROUTE, "memory"},
    {"route-e5rt", exam_route, DOCTOR_NEEDS_ENGINE, OTHER_ROUTE, "e5rt"},
    {"device", exam_default_route, DOCTOR_NEEDS_ENGINE,
     "name a route that passes with --route, or use --device cpu"},
    {"strides", exam_strides, DOCTOR_NEEDS_ROUTE,
     "keep each port's last axis a multiple of 32, or try another --route"},
    {"port-order", exam_port_order, DOCTOR_NEEDS_ROUTE,
     "do not trust programs with several ports; --route e5rt binds them by name"},
    {"chaining", exam_chaining, DOCTOR_NEEDS_ROUTE,
     "copy between programs with anekit_buffer_read and anekit_buffer_write"},
    {"queue", exam_queue, DOCTOR_NEEDS_ROUTE, "use anekit_request_run, which needs no queue"},
    {"cache", exam_cache, DOCTOR_NEEDS_ROUTE,
     "see that the disk has room, then try `anekit cache clear` or another --cache-dir", NULL, 1},
    {"metal", exam_metal, DOCTOR_NEEDS_ROUTE,
     "copy to and from the GPU through anekit_buffer_map; a remote session may have no GPU"},
    {"events", exam_events, DOCTOR_NEEDS_ROUTE,
     "turn off Metal's validation layer, or order GPU and engine from the CPU"},
    {"vectors", exam_vectors, DOCTOR_NEEDS_ROUTE, SIM_IS_OFF},
    {"fingerprints", exam_fingerprints, DOCTOR_NEEDS_ROUTE, SIM_IS_OFF},
    {"rules", exam_rules, DOCTOR_NEEDS_ROUTE, SIM_IS_OFF},
    {"refusals", exam_refusals, DOCTOR_NEEDS_ROUTE,
     "--no-check lifts a rule that is too strict, and `anekit reduce` finds one that is missing"},
    {"cpu-scalar", exam_cpu, DOCTOR_NEEDS_NOTHING, CPU_IS_OFF, "scalar"},
#if defined(__x86_64__)
    {"cpu-avx2", exam_cpu, DOCTOR_NEEDS_NOTHING, CPU_IS_OFF, "avx2"},
    {"cpu-avx512", exam_cpu, DOCTOR_NEEDS_NOTHING, CPU_IS_OFF, "avx512"},
#elif defined(__aarch64__)
    {"cpu-neon", exam_cpu, DOCTOR_NEEDS_NOTHING, CPU_IS_OFF, "neon"},
#endif
    {"sim", exam_sim_vectors, DOCTOR_NEEDS_NOTHING,
     "try ANEKIT_ISA=scalar, and rebuild without custom CFLAGS such as -ffast-math"},
};

static const struct {
    const char *step, *advice;
} step_advice[] = {
    {"interfaces", "this macOS lacks or has changed an interface, so look for a newer anekit"},
    {"prepare", "see that the cache and temporary folders are writable and the disk has room"},
    {"compile", "see that the disk has room, and try again in a minute, since Apple's compiler "
                "service restarts after a failure"},
    {"load", "quit other programs that use the Neural Engine, whose room all processes share"},
    {"ports", "this macOS describes ports in a way that anekit does not know"},
    {"surfaces", "free some memory, and run outside any sandbox"},
};

const doctor_check *doctor_check_at(size_t index)
{
    return index < CLI_COUNT(checks) ? &checks[index] : NULL;
}

const doctor_check *doctor_find_check(const char *name)
{
    for (size_t i = 0; i < CLI_COUNT(checks); i++)
        if (strcasecmp(checks[i].name, name) == 0)
            return &checks[i];
    return NULL;
}

const char *doctor_step_advice(const char *step)
{
    for (size_t i = 0; i < CLI_COUNT(step_advice); i++)
        if (strcmp(step_advice[i].step, step) == 0)
            return step_advice[i].advice;
    return NULL;
}
