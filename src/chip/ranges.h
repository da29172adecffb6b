/* The range of each value of a function: bounded from constants, `clip` and bounded ops, and
 * measured where there are sample inputs. */
#ifndef AK_CHIP_RANGES_H
#define AK_CHIP_RANGES_H

#include "ir/ir.h"

typedef enum ak_certainty {
    AK_RANGE_GROWN,    /* only a bound, which grew through arithmetic: perhaps far too wide */
    AK_RANGE_ATTAINED, /* some input takes an element to each end; or it is a constant's */
    AK_RANGE_MEASURED, /* what the samples gave, computed in fp32 */
} ak_certainty;

typedef struct ak_range {
    /* An input may hold any finite value of its type. NaNs are left out. */
    double least, greatest;
    ak_certainty certainty;
    /* Nothing but the limit of a type, or our ignorance, bounds this end. Never when measured. */
    bool open_below, open_above;
    bool is_uniform; /* every element attains both ends, whatever the others hold */
    bool has_nan;    /* a constant or a sample held one */

    /* Of the result of a multiply-accumulate: the largest magnitude of a running sum, without the
     * bias and in index order, and how sure that is. 0 for other values. */
    double peak_sum;
    ak_certainty peak_certainty;
    bool peak_is_open;

    /* Only when measured. */
    double rms;
    double peak_square_sum; /* of the result of a norm: the largest sum of squares within it */

    const ak_value *infinity; /* a constant whose infinite element can reach this value, or NULL */
} ak_range;

static inline double ak_range_magnitude(const ak_range *range)
{
    return AK_MAX(-range->least, range->greatest);
}

static inline bool ak_range_is_open(const ak_range *range)
{
    return range->open_below || range->open_above;
}

/* For one thread at a time. */
typedef struct ak_ranges ak_ranges;

/* Bounds every value. Weights may be absent. Retains the function's module. */
anekit_status ak_ranges_create(const ak_func *func, ak_ranges **out, anekit_diags *diags);
void ak_ranges_destroy(ak_ranges *ranges);

/* Runs the function on one tensor per input, as ak_interpreter_run does, and widens the measured
 * ranges by what it sees. Call it once per sample. */
anekit_status ak_ranges_measure(ak_ranges *ranges, const ak_tensor *inputs, anekit_diags *diags);

/* Takes over what was measured on another function, for the values of the same name: another
 * shape of this function, or what it was before a pass that keeps the values. */
anekit_status ak_ranges_adopt(ak_ranges *ranges, const ak_ranges *from, anekit_diags *diags);

/* The measured range if there is one, else the bound. Literals and constants have one too. */
ak_range ak_ranges_get(ak_ranges *ranges, const ak_value *value);
/* The bound, whatever was measured. */
ak_range ak_ranges_bound(ak_ranges *ranges, const ak_value *value);

#endif
