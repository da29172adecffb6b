/* The search for a small failing subset. Bisection fails half of its trials, and a failed compile
 * stalls Apple's compiler service. So each scan here goes from the candidate least likely to fail
 * to the most likely, and ends at its first failure. */
#include "base/map.h"
#include "passes/subset.h"

#include <anekit/reduce.h>
#include <stdlib.h>

enum {
    FAN_OUT = 32 /* how many times smaller one failure should make the search */
};

typedef struct search {
    const ak_func *func;
    anekit_judge judge;
    void *context;
    anekit_reduce_options options;
    anekit_diags *diags;
    ak_arena arena;
    const ak_op **best, **trial; /* in program order */
    size_t best_count;
    ak_module *best_module; /* NULL while it is the whole function */
    ak_map passed;          /* the hashes of such candidates, as text */
    anekit_status status;
    bool is_stopped;
} search;

typedef struct owned_reduction {
    anekit_reduction result;
    ak_module *module;
    ak_arena arena;
} owned_reduction;

static bool goes_on(const search *s)
{
    return s->status == ANEKIT_OK && !s->is_stopped;
}

static bool is_new(search *s, size_t count)
{
    uint64_t hash = ak_hash_bytes((const void *)s->trial, count * sizeof(const ak_op *));
    char *key = ak_arena_format(&s->arena, "%zu %llx", count, (unsigned long long)hash);
    if (key && ak_map_get_name(&s->passed, key))
        return false;
    if (!key || !ak_map_put_name(&s->passed, key, key))
        s->status = ak_fail_memory(s->diags);
    return goes_on(s);
}

/* Tries the best without its ops from `from` up to `to`, and without those from `end` on. If that
 * fails, it is the best. */
static bool fails_without(search *s, size_t from, size_t to, size_t end)
{
    size_t count = 0;
    for (size_t i = 0; i < from; i++)
        s->trial[count++] = s->best[i];
    for (size_t i = to; i < end; i++)
        s->trial[count++] = s->best[i];
    if (count == 0 || !is_new(s, count))
        return false;
    ak_module *module;
    anekit_status status = ak_subset(s->func, s->trial, count, &module, NULL);
    if (status == ANEKIT_ERROR_MEMORY)
        s->status = ak_fail_memory(s->diags);
    if (status != ANEKIT_OK)
        return false;
    anekit_verdict verdict =
        s->judge(s->context, &(anekit_candidate){module, count, s->best_count});
    s->is_stopped = verdict == ANEKIT_VERDICT_STOP;
    if (verdict != ANEKIT_VERDICT_FAILS) {
        anekit_module_destroy(module);
        return false;
    }
    anekit_module_destroy(s->best_module);
    s->best_module = module;
    s->best_count = count;
    memcpy((void *)s->best, (const void *)s->trial, count * sizeof(const ak_op *));
    return true;
}

static size_t part_of(size_t count)
{
    return (count + FAN_OUT - 1) / FAN_OUT;
}

/* Most faults lie in one op or in a few neighbours. Windows overlap by half, narrowest first. */
static bool narrow_to_window(search *s)
{
    size_t count = s->best_count;
    for (size_t width = part_of(count); width < count; width *= 2) {
        for (size_t start = 0; goes_on(s); start += (width + 1) / 2) {
            size_t end = AK_MIN(start + width, count);
            if (fails_without(s, 0, end - width, end))
                return true;
            if (end == count)
                break;
        }
    }
    return false;
}

/* For ops that lie apart. The best is some open ops, then those known to be needed. The shortest
 * prefix of the open ones that fails beside the needed ones ends in another that is needed. */
static void keep_what_is_needed(search *s)
{
    for (size_t open = s->best_count; open > 0 && goes_on(s); open--) {
        if (fails_without(s, 0, open, s->best_count))
            return;
        size_t passing = 0; /* the longest prefix known to pass */
        while (passing + 1 < open && goes_on(s)) {
            size_t step = part_of(open - passing), length = passing + step;
            for (; length < open && goes_on(s); length += step) {
                if (fails_without(s, length, open, s->best_count))
                    open = length;
                else
                    passing = length;
            }
        }
    }
}

static anekit_status describe(const search *s, owned_reduction *out)
{
    const anekit_place **places = AK_NEW(&out->arena, const anekit_place *, s->best_count + 1);
    if (!places)
        return ak_fail_memory(s->diags);
    for (size_t i = 0; i < s->best_count; i++) {
        const ak_op *op = s->best[i];
        anekit_place *place = AK_NEW(&out->arena, anekit_place, 1);
        const char *name = ak_arena_strdup(&out->arena, ak_op_label(op));
        if (!place || !name)
            return ak_fail_memory(s->diags);
        *place = (anekit_place){out->module->funcs[0]->info.name, name, op->def->name,
                                .line = op->loc.line, .column = op->loc.column};
        places[i] = place;
    }
    out->result = (anekit_reduction){out->module, places, s->best_count,
                                     out->result.original_op_count, !s->is_stopped};
    return ANEKIT_OK;
}

static anekit_status run_search(search *s, owned_reduction *out)
{
    const ak_block *body = s->func->body;
    s->best = AK_NEW(&s->arena, const ak_op *, body->op_count + 1);
    s->trial = AK_NEW(&s->arena, const ak_op *, body->op_count + 1);
    if (!out || !s->best || !s->trial)
        return ak_fail_memory(s->diags);
    for (size_t i = 0; i < body->op_count; i++)
        if (ak_op_is_work(body->ops[i]))
            s->best[s->best_count++] = body->ops[i];
    out->result.original_op_count = s->best_count;

    while (narrow_to_window(s))
        continue;
    keep_what_is_needed(s);
    AK_TRY(s->status);
    const ak_func *func = s->best_module ? s->best_module->funcs[0] : s->func;
    AK_TRY(ak_detach_weights(func, s->options.keep_weights != 0, &out->module, s->diags));
    return describe(s, out);
}

anekit_status anekit_module_reduce(const anekit_module *module, anekit_judge judge, void *context,
                                   const anekit_reduce_options *options, anekit_reduction **out,
                                   anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the reduction");
    *out = NULL;
    search s = {.judge = judge, .context = context, .diags = diags};
    AK_TRY(ak_options_read(&s.options, sizeof s.options, options, diags));
    if (!judge)
        return ak_fail_argument(diags, "reducing needs a judge");
    AK_TRY(ak_module_find(module, s.options.function, &s.func, diags));

    owned_reduction *reduction = calloc(1, sizeof *reduction);
    anekit_status status = run_search(&s, reduction);
    anekit_module_destroy(s.best_module);
    ak_map_free(&s.passed);
    ak_arena_free(&s.arena);
    if (status == ANEKIT_OK)
        *out = &reduction->result;
    else
        anekit_reduction_destroy((anekit_reduction *)reduction);
    return status;
}

void anekit_reduction_destroy(anekit_reduction *reduction)
{
    owned_reduction *owned = (owned_reduction *)reduction;
    if (!owned)
        return;
    anekit_module_destroy(owned->module);
    ak_arena_free(&owned->arena);
    free(owned);
}
