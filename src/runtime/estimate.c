/* The public side of the cost model. */
#include "chip/check.h"
#include "chip/cost.h"
#include "passes/passes.h"

#include <stdlib.h>

typedef struct owned_estimate {
    anekit_estimate estimate;
    ak_arena arena;
} owned_estimate;

/* Ports are left out of this, since rewriting them adds no work to speak of. */
static anekit_status note_refusals(const ak_func *func, const ak_chip *chip, anekit_diags *diags)
{
    ak_findings findings;
    anekit_status status =
        ak_check(func, NULL, (ak_target){chip, AK_ROUTE_CLIENT}, &findings, diags);
    for (size_t i = 0; status == ANEKIT_OK && i < findings.count; i++) {
        const ak_finding *finding = &findings.items[i];
        if (!finding->refused || !finding->op)
            continue;
        ak_report(diags, ANEKIT_SEVERITY_NOTE, ak_rule_get(finding->rule)->id, NULL,
                  "the estimate is of the program as written, which this chip refuses (%s); "
                  "rewriting it or running part of it on the CPU will change the time",
                  finding->message);
        break;
    }
    ak_findings_free(&findings);
    return status;
}

anekit_status anekit_module_estimate(const anekit_module *module, const char *chip_name,
                                     const anekit_estimate_options *given, anekit_estimate **out,
                                     anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !chip_name)
        return ak_fail_argument(diags, "the chip or the place for the estimate is NULL");
    anekit_estimate_options options;
    const ak_chip *chip;
    const ak_func *func;
    ak_module *fixed, *folded;
    AK_TRY(ak_options_read(&options, sizeof options, given, diags));
    AK_TRY(ak_chip_find(chip_name, &chip, diags));
    AK_TRY(ak_module_find(module, options.function, &func, diags));
    AK_TRY(ak_specialize(func, options.shapes, options.shape_count, &fixed, diags));
    anekit_status status = ak_fold(fixed->funcs[0], &folded, diags);
    anekit_module_destroy(fixed);
    AK_TRY(status);

    owned_estimate *owned = calloc(1, sizeof *owned);
    status = owned
                 ? ak_cost_estimate(folded->funcs[0], chip, &owned->arena, &owned->estimate, diags)
                 : ak_fail_memory(diags);
    if (status == ANEKIT_OK)
        status = note_refusals(folded->funcs[0], chip, diags);
    anekit_module_destroy(folded);
    if (status == ANEKIT_OK)
        *out = &owned->estimate;
    else
        anekit_estimate_destroy((anekit_estimate *)owned);
    return status;
}

void anekit_estimate_destroy(anekit_estimate *estimate)
{
    if (estimate)
        ak_arena_free(&((owned_estimate *)estimate)->arena);
    free(estimate);
}
