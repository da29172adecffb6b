/* From work to time. */
#include "chip/cost.h"

typedef struct chip_rates {
    const char *chip;
    double dispatch_ms, tflops, memory_gb_s, copy_gb_s;
} chip_rates;

#include "chip/cost_constants.inc"

/* The chip's own row; else the last one of a smaller variant in its generation; else the first. */
static const chip_rates *find_rates(const ak_chip *chip, const ak_chip **calibrated_on)
{
    const chip_rates *best = NULL;
    ak_variant wanted = chip->variant == AK_VARIANT_PHONE ? AK_VARIANT_BASE : chip->variant;
    for (size_t i = 0; i < AK_COUNT(fitted_rates); i++) {
        const ak_chip *row;
        if (ak_chip_find(fitted_rates[i].chip, &row, NULL) == ANEKIT_OK &&
            row->generation == chip->generation && (!best || row->variant <= wanted)) {
            best = &fitted_rates[i];
            *calibrated_on = row;
        }
    }
    return best;
}

static void time_op(anekit_op_estimate *op, const chip_rates *rates)
{
    double compute_ms = op->mac_flops / (rates->tflops * 1e9);
    double vector_ms = op->vector_steps / (VECTOR_GIGASTEPS_S * 1e6);
    double memory_ms = (op->weight_bytes + op->activation_bytes) / (rates->memory_gb_s * 1e6);
    op->ms = AK_MAX(compute_ms + vector_ms, memory_ms);
    if (op->ms == 0)
        op->bound = "none";
    else if (op->ms == memory_ms)
        op->bound = op->weight_bytes > op->activation_bytes ? "weights" : "activations";
    else
        op->bound = compute_ms >= vector_ms ? "compute" : "vector";
}

anekit_status ak_cost_estimate(const ak_func *func, const ak_chip *chip, ak_arena *arena,
                               anekit_estimate *out, anekit_diags *diags)
{
    const ak_chip *calibrated_on = chip;
    const chip_rates *rates = find_rates(chip, &calibrated_on);
    if (!rates)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "no-timings", NULL,
                       "nobody has published timings for a chip like the %s", chip->info.label);
    AK_TRY(ak_cost_count_work(func, chip, arena, out, diags));
    out->chip = &chip->info;
    out->calibrated_on = &calibrated_on->info;
    out->median_error = MEDIAN_ERROR;
    out->p90_error = P90_ERROR;
    out->device_ms = out->dispatch_ms = rates->dispatch_ms;
    out->copy_ms =
        (out->input_bytes + COPY_OUT_FACTOR * out->output_bytes) / (rates->copy_gb_s * 1e6);
    for (size_t i = 0; i < out->op_count; i++) {
        anekit_op_estimate *op = (anekit_op_estimate *)out->ops[i];
        time_op(op, rates);
        out->device_ms += op->ms;
        out->flops += op->flops;
    }
    return ANEKIT_OK;
}
