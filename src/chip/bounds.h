/* What the files that bound and measure ranges share. */
#ifndef AK_CHIP_BOUNDS_H
#define AK_CHIP_BOUNDS_H

#include "chip/patterns.h"
#include "chip/ranges.h"
#include "ir/interpreter.h"

typedef struct ak_bound {
    ak_range range;
    bool is_known;   /* a constant is scanned only when it is asked for */
    bool is_absent;  /* it is a weight without data, or computed from one */
    uint64_t inputs; /* a bit for each input that it depends on, modulo 64 */
} ak_bound;

typedef struct ak_measure {
    const ak_value *value; /* NULL until it has been seen */
    double least, greatest, square_total, count, peak_sum, peak_square_sum;
    bool has_nan;
} ak_measure;

struct ak_ranges {
    const ak_func *func;
    ak_bound *bounds;     /* by value id */
    ak_measure *measures; /* the same; NULL before the first sample */
    ak_interpreter *interpreter;
    bool is_bounded;
    ak_arena scratch;
};

ak_bound ak_bound_of(ak_ranges *ranges, const ak_value *value);
/* Knows nothing but the type. */
ak_bound ak_bound_unknown(anekit_dtype dtype);
/* Covers both. It is attained only if both are. */
ak_bound ak_bound_hull(ak_bound a, ak_bound b);
/* Keeps the ends, but no longer claims that they are attained. */
ak_bound ak_bound_loosen(ak_bound bound);
ak_bound ak_bound_between(double least, double greatest);

/* The bound of a binary op, given as its scalar function, that is extreme at the corners. */
ak_bound ak_bound_corners(double (*scalar)(double x, double y, double z), ak_bound a, ak_bound b);
ak_bound ak_bound_sum(ak_bound a, ak_bound b);
ak_bound ak_bound_product(ak_bound a, ak_bound b);
ak_bound ak_bound_abs(ak_bound bound);
ak_bound ak_bound_square(ak_bound bound);

/* Each gives the bound of an op's results. The first two return false for other kinds of op. */
bool ak_bound_elementwise(ak_ranges *ranges, const ak_op *op, ak_bound *out);
bool ak_bound_mac(ak_ranges *ranges, const ak_op *op, ak_bound *out);
ak_bound ak_bound_op(ak_ranges *ranges, const ak_op *op, size_t result);

/* A constant's data, computed if need be. False where it is absent or cannot be had. Release the
 * storage afterwards. */
bool ak_constant_data(ak_ranges *ranges, const ak_value *value, ak_tensor *out,
                      ak_storage **storage);

/* Widens a measure by a tensor's elements. */
void ak_measure_add(ak_measure *measure, const ak_value *value, const ak_tensor *tensor);

#endif
