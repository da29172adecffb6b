/* Chooses a program's scales from the ranges that its last run reported. */
#include "train/engine/scaling.h"

#include <math.h>

/* Exponents of bounds. A measured range is up to a hundred times the tensor's RMS, and an output's
 * peak is exact. Each target leaves a factor of 8 or more below the cliff. */
enum {
    RANGE_TARGET = 12,
    RANGE_STARVED = 4, /* below this, rounding to 2^-16 costs more than about 0.1% */
    PEAK_TARGET = 11,
    PEAK_STARVED = 2,
    OPERAND_LIMIT = 14,
    GRADIENT_LIMIT = 16,
    /* Elements under 2^-9 vanish from a reading, so one of 0 says only this much. */
    RANGE_FLOOR = -4,
    BACK_OFF = 4,     /* after an overflow, whose size is unknown */
    WORTH_A_REDO = 3, /* of gain, for a result that starves */
    EXPONENT_LIMIT = 60,
};

static int32_t clamp(int32_t value, int32_t centre, int32_t reach)
{
    return AK_MAX(centre - reach, AK_MIN(centre + reach, value));
}

/* The least e, from the floor on, with a finite magnitude below 2^e. */
static int32_t exponent_above(float magnitude)
{
    int exponent = RANGE_FLOOR;
    if (magnitude > 0)
        (void)frexpf(magnitude, &exponent);
    return AK_MAX(exponent, RANGE_FLOOR);
}

static int32_t range_exponent(const float *readings, int range)
{
    return exponent_above(readings[range] * AK_RANGE_UNIT);
}

static bool overflowed(const float *readings, int range)
{
    return range >= 0 && !isfinite(readings[range]);
}

/* The exponent of a site's result when its factor is 1. */
static int32_t base_of(const ak_scales *scales, size_t site)
{
    return scales->scaling->sites[site].is_gradient ? scales->exponents[0] : 0;
}

static int32_t factor_exponent(const ak_scales *scales, size_t site)
{
    return scales->exponents[1 + site] - base_of(scales, site);
}

void ak_scales_begin(ak_scales *scales, int32_t seed_exponent)
{
    scales->seed_exponent = seed_exponent;
    for (size_t i = 0; i < ak_scale_count(scales->scaling); i++) {
        scales->ceilings[i] = EXPONENT_LIMIT;
        scales->next[i] = scales->exponents[i];
    }
}

void ak_scales_factors(ak_scales *scales, float *factors)
{
    int32_t *exponents = scales->exponents;
    if (scales->scaling->has_seed)
        exponents[0] = clamp(exponents[0], scales->seed_exponent, AK_MAX_FACTOR_EXPONENT);
    factors[0] = scales->scaling->has_seed ? ldexpf(1, exponents[0] - scales->seed_exponent) : 1;
    for (size_t i = 0; i < scales->scaling->site_count; i++) {
        exponents[1 + i] = clamp(exponents[1 + i], base_of(scales, i), AK_MAX_FACTOR_EXPONENT);
        factors[1 + 2 * i] = ldexpf(1, factor_exponent(scales, i));
        factors[2 + 2 * i] = ldexpf(1, -factor_exponent(scales, i));
    }
}

static ak_verdict back_off(ak_scales *scales, size_t index, int32_t base)
{
    if (scales->exponents[index] <= base - AK_MAX_FACTOR_EXPONENT)
        return AK_SCALES_HOPELESS;
    scales->ceilings[index] = scales->exponents[index] - 1;
    scales->exponents[index] -= BACK_OFF;
    scales->next[index] = scales->exponents[index];
    return AK_SCALES_CHANGED;
}

/* Suggests a site's next exponent. True if its result starves, and that would help. */
static bool suggest(ak_scales *scales, const float *readings, size_t site, int32_t found,
                    int32_t target, int32_t starved)
{
    int32_t now = scales->exponents[1 + site], base = base_of(scales, site);
    int32_t room = OPERAND_LIMIT - range_exponent(readings, scales->scaling->sites[site].operand);
    int32_t next = AK_MIN(now + target - found, AK_MIN(base + room, scales->ceilings[1 + site]));
    scales->next[1 + site] = clamp(next, base, AK_MAX_FACTOR_EXPONENT);
    return found <= starved && scales->next[1 + site] >= now + WORTH_A_REDO;
}

/* Ranges are in the program's order, so the first that overflowed is the cause of the others. */
static ak_verdict relieve(ak_scales *scales, const float *readings, size_t first)
{
    const ak_scaling *scaling = scales->scaling;
    const ak_watched *cause = &scaling->ranges[first];
    if (cause->site < 0)
        return cause->is_gradient ? back_off(scales, 0, scales->seed_exponent) : AK_SCALES_HOPELESS;
    ak_verdict verdict = AK_SCALES_HOPELESS;
    for (size_t i = (size_t)cause->site; i < scaling->site_count; i++) {
        const ak_site *site = &scaling->sites[i];
        if (overflowed(readings, site->operand) || overflowed(readings, site->other) ||
            !overflowed(readings, site->result))
            continue;
        ak_verdict own = back_off(scales, 1 + i, base_of(scales, i));
        verdict = i == (size_t)cause->site ? own : verdict;
    }
    if (verdict == AK_SCALES_HOPELESS && cause->is_gradient)
        return back_off(scales, 0, scales->seed_exponent);
    return verdict;
}

/* Suggests the exponent at which gradients are held. True if the run must be repeated with it. */
static bool suggest_for_gradients(ak_scales *scales, const float *readings)
{
    const ak_scaling *scaling = scales->scaling;
    int32_t found = RANGE_FLOOR, now = scales->exponents[0];
    for (size_t i = 0; i < scaling->range_count; i++) {
        const ak_watched *range = &scaling->ranges[i];
        int32_t shift = range->site < 0 ? 0 : factor_exponent(scales, (size_t)range->site);
        if (range->is_gradient && readings[i] > 0)
            found = AK_MAX(found, range_exponent(readings, (int)i) - shift);
    }
    int32_t next = AK_MIN(now + RANGE_TARGET - found, scales->ceilings[0]);
    next = scales->next[0] = clamp(next, scales->seed_exponent, AK_MAX_FACTOR_EXPONENT);
    /* Past the limit an element may have overflowed, and a later op may have hidden that. */
    return (found > GRADIENT_LIMIT && next < now) ||
           (found <= RANGE_STARVED && next >= now + WORTH_A_REDO);
}

ak_verdict ak_scales_judge(ak_scales *scales, const float *readings)
{
    const ak_scaling *scaling = scales->scaling;
    for (size_t i = 0; i < scaling->range_count; i++)
        if (overflowed(readings, (int)i))
            return relieve(scales, readings, i);
    bool repeats = scaling->has_seed && suggest_for_gradients(scales, readings);
    for (size_t i = 0; i < scaling->site_count; i++)
        if (!scaling->sites[i].output)
            repeats |=
                suggest(scales, readings, i, range_exponent(readings, scaling->sites[i].result),
                        RANGE_TARGET, RANGE_STARVED);
    if (!repeats)
        return AK_SCALES_GOOD;
    ak_scales_end(scales);
    return AK_SCALES_CHANGED;
}

ak_verdict ak_scales_judge_output(ak_scales *scales, const float *readings, size_t site, float peak)
{
    if (!isfinite(peak))
        return back_off(scales, 1 + site, base_of(scales, site));
    if (!suggest(scales, readings, site, exponent_above(peak), PEAK_TARGET, PEAK_STARVED))
        return AK_SCALES_GOOD;
    scales->exponents[1 + site] = scales->next[1 + site];
    return AK_SCALES_CHANGED;
}

void ak_scales_end(ak_scales *scales)
{
    memcpy(scales->exponents, scales->next, ak_scale_count(scales->scaling) * sizeof(int32_t));
}
