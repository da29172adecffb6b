/* The time of each op, from the timed steps of `cpu`. */
#include "backend/cpu/cpu.h"
#include "runtime/runtime.h"

#include <anekit/profile.h>

#include <stdlib.h>

typedef struct owned_profile {
    anekit_profile profile;
    ak_arena arena;
} owned_profile;

/* Seconds by run, then by step. */
typedef struct timings {
    double *seconds;
    size_t runs, steps;
} timings;

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_ms(const timings *t, size_t first, size_t end, double *samples)
{
    for (size_t run = 0; run < t->runs; run++) {
        samples[run] = 0;
        for (size_t step = first; step < end; step++)
            samples[run] += t->seconds[run * t->steps + step];
    }
    qsort(samples, t->runs, sizeof *samples, compare_doubles);
    return 500 * (samples[t->runs / 2] + samples[(t->runs - 1) / 2]);
}

/* Each kind of step once, in order. NULL when memory has run out. */
static const char *kernel_names(ak_arena *arena, const void *executable, size_t first, size_t end)
{
    const char *names = ak_cpu_step(executable, first).name;
    for (size_t step = first + 1; names && step < end; step++) {
        const char *name = ak_cpu_step(executable, step).name;
        if (!strstr(names, name))
            names = ak_arena_format(arena, "%s+%s", names, name);
    }
    return names;
}

static anekit_status describe(ak_arena *arena, const ak_op *op, anekit_op_time *out,
                              anekit_diags *diags)
{
    out->name = op ? ak_arena_strdup(arena, ak_op_label(op)) : "";
    out->op = op ? op->def->name : "output";
    if (!out->name || !out->kernels)
        return ak_fail_memory(diags);
    if (!op)
        return ANEKIT_OK;
    out->line = op->loc.line;
    if (op->result_count)
        out->type = op->results[0]->tensor.type;
    return ak_cpu_op_flops(op, &out->flops, diags);
}

static anekit_status summarize(const void *executable, const timings *t, owned_profile *owned,
                               anekit_diags *diags)
{
    ak_arena *arena = &owned->arena;
    const anekit_op_time **ops = AK_NEW(arena, const anekit_op_time *, t->steps + 1);
    double *samples = AK_NEW(arena, double, t->runs);
    if (!ops || !samples)
        return ak_fail_memory(diags);
    owned->profile.ops = ops;
    for (size_t first = 0, end = 0; first < t->steps; first = end) {
        const ak_op *op = ak_cpu_step(executable, first).op;
        while (end < t->steps && ak_cpu_step(executable, end).op == op)
            end++;
        anekit_op_time *entry = AK_NEW(arena, anekit_op_time, 1);
        if (!entry)
            return ak_fail_memory(diags);
        entry->kernels = kernel_names(arena, executable, first, end);
        entry->ms = median_ms(t, first, end, samples);
        AK_TRY(describe(arena, op, entry, diags));
        owned->profile.ms += entry->ms;
        ops[owned->profile.op_count++] = entry;
    }
    return ANEKIT_OK;
}

static anekit_status measure(anekit_request *request, const timings *t, anekit_diags *diags)
{
    for (size_t run = 0; run < t->runs; run++) {
        AK_TRY(ak_request_begin(request, diags));
        anekit_status status = ak_cpu_run_timed(request->program->executable, request->memories,
                                                t->seconds + run * t->steps, diags);
        AK_TRY(ak_request_end(request, status, diags));
    }
    return ANEKIT_OK;
}

anekit_status anekit_request_profile(anekit_request *request, const anekit_profile_options *given,
                                     anekit_profile **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !request)
        return ak_fail_argument(diags, "the request or the place for the profile is NULL");
    anekit_profile_options options;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    const anekit_program *program = request->program;
    if (program->device->backend != &ak_cpu_backend)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", NULL,
                       "only cpu measures the time of each op, not %s; for a chip, `anekit "
                       "estimate` predicts it",
                       program->device->info.name);

    timings t = {NULL, AK_MAX(options.runs, 1), ak_cpu_step_count(program->executable)};
    size_t run_bytes = (t.steps + 1) * sizeof(double);
    if (t.runs > SIZE_MAX / 2 / run_bytes)
        return ak_fail_argument(diags, "%zu runs are too many to profile", t.runs);
    AK_TRY(ak_memory_alloc(t.runs * run_bytes, "the profile", (void **)&t.seconds, diags));
    owned_profile *owned = calloc(1, sizeof *owned);
    anekit_status status = owned ? measure(request, &t, diags) : ak_fail_memory(diags);
    if (owned && status == ANEKIT_OK)
        status = summarize(program->executable, &t, owned, diags);
    ak_memory_free(t.seconds);
    if (status == ANEKIT_OK)
        *out = (anekit_profile *)owned;
    else
        anekit_profile_destroy((anekit_profile *)owned);
    return status;
}

void anekit_profile_destroy(anekit_profile *profile)
{
    if (profile)
        ak_arena_free(&((owned_profile *)profile)->arena);
    free(profile);
}
