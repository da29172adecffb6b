/* Reductions, softmax, norms and the sums over windows. */

/* A long row is summed in stretches, whose sums are added in double. */
enum {
    STRETCH = 2048
};

/* `count` may be VF_LANES or more. */
VF_INLINE vf load_up_to(const float *x, size_t count)
{
    return count >= VF_LANES ? vf_load(x) : vf_load_n(x, count);
}

VF_INLINE void store_up_to(float *y, vf value, size_t count)
{
    if (count >= VF_LANES)
        vf_store(y, value);
    else
        vf_store_n(y, value, count);
}

/* Lanes from `count` on take `filler`. */
VF_INLINE vf padded(vf value, size_t count, float filler)
{
    static const float places[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vf_select(vf_lt(vf_load(places), vf_splat((float)count)), value, vf_splat(filler));
}

VF_INLINE float identity_of(ak_reduction kind)
{
    if (kind == AK_REDUCE_MAX || kind == AK_REDUCE_MIN)
        return kind == AK_REDUCE_MAX ? -INFINITY : INFINITY;
    return kind == AK_REDUCE_PRODUCT ? 1 : 0;
}

VF_INLINE vf merge(ak_reduction kind, vf a, vf b)
{
    if (kind == AK_REDUCE_MAX || kind == AK_REDUCE_MIN)
        return kind == AK_REDUCE_MAX ? greater_of(b, a) : lesser_of(b, a);
    return kind == AK_REDUCE_PRODUCT ? vf_mul(a, b) : vf_add(a, b);
}

VF_INLINE vf accumulate(ak_reduction kind, vf total, vf x)
{
    if (kind == AK_REDUCE_SUM_SQUARE)
        return vf_fma(x, x, total);
    return merge(kind, total, kind == AK_REDUCE_SUM_ABS ? vf_abs(x) : x);
}

VF_INLINE double merge_scalars(ak_reduction kind, double a, double b)
{
    if (kind == AK_REDUCE_MAX || kind == AK_REDUCE_MIN)
        return (kind == AK_REDUCE_MAX ? b > a : b < a) || b != b ? b : a;
    return kind == AK_REDUCE_PRODUCT ? a * b : a + b;
}

VF_INLINE double merge_lanes(ak_reduction kind, double total, vf value)
{
    if (identity_of(kind) == 0)
        return total + vf_reduce_add(value);
    float parts[VF_LANES];
    vf_store(parts, value);
    for (size_t i = 0; i < VF_LANES; i++)
        total = merge_scalars(kind, total, parts[i]);
    return total;
}

/* Of x - shift, if `shifts`. */
VF_INLINE float reduce_row(ak_reduction kind, const float *x, size_t length, bool shifts,
                           float shift)
{
    vf by = vf_splat(shift);
    double total = identity_of(kind);
    for (size_t i = 0; i < length;) {
        size_t end = AK_MIN(length, i + STRETCH);
        vf parts[4];
        for (size_t j = 0; j < 4; j++)
            parts[j] = vf_splat(identity_of(kind));
        for (; i + (size_t)4 * VF_LANES <= end; i += (size_t)4 * VF_LANES) {
            for (size_t j = 0; j < 4; j++) {
                vf value = vf_load(x + i + j * VF_LANES);
                parts[j] = accumulate(kind, parts[j], shifts ? vf_sub(value, by) : value);
            }
        }
        vf all = merge(kind, merge(kind, parts[0], parts[1]), merge(kind, parts[2], parts[3]));
        for (; i < end; i += VF_LANES) {
            vf value = load_up_to(x + i, end - i);
            all = accumulate(
                kind, all, padded(shifts ? vf_sub(value, by) : value, end - i, identity_of(kind)));
        }
        total = merge_lanes(kind, total, all);
    }
    return (float)total;
}

VF_INLINE void reduce_columns(ak_reduction kind, float *y, const float *x, size_t count,
                              size_t length, size_t stride)
{
    fill_lanes(y, ak_float_bits(identity_of(kind)), count);
    /* Few enough rows at a time for the prefetcher to follow them all. */
    for (size_t first = 0; first < length; first += 16) {
        for (size_t i = 0; i < count; i += VF_LANES) {
            vf total = vf_splat(identity_of(kind));
            for (size_t row = first; row < AK_MIN(length, first + 16); row++)
                total = accumulate(kind, total, load_up_to(x + row * stride + i, count - i));
            store_up_to(y + i, merge(kind, load_up_to(y + i, count - i), total), count - i);
        }
    }
}

#define REDUCER(name, kind)                                                                        \
    static void name##_rows(void *y, const float *x, size_t count, size_t length)                  \
    {                                                                                              \
        for (size_t row = 0; row < count; row++)                                                   \
            ((float *)y)[row] = reduce_row(kind, x + row * length, length, false, 0);              \
    }                                                                                              \
    static void name##_columns(void *y, const float *x, size_t count, size_t length,               \
                               size_t stride)                                                      \
    {                                                                                              \
        reduce_columns(kind, y, x, count, length, stride);                                         \
    }

REDUCER(sum, AK_REDUCE_SUM)
REDUCER(sum_abs, AK_REDUCE_SUM_ABS)
REDUCER(sum_square, AK_REDUCE_SUM_SQUARE)
REDUCER(max, AK_REDUCE_MAX)
REDUCER(min, AK_REDUCE_MIN)
REDUCER(product, AK_REDUCE_PRODUCT)

/* The sum of exp(x - shift), whose terms go to y unless that is NULL. */
VF_INLINE float sum_exp(float *y, const float *x, size_t length, float shift)
{
    vf by = vf_splat(shift);
    double total = 0;
    for (size_t i = 0; i < length;) {
        vf sum = vf_zero();
        size_t end = AK_MIN(length, i + STRETCH);
        for (; i + VF_LANES <= end; i += VF_LANES) {
            vf term = vf_exp_negative(vf_sub(vf_load(x + i), by));
            if (y)
                vf_store(y + i, term);
            sum = vf_add(sum, term);
        }
        if (i < end) {
            vf term =
                vf_exp_negative(vf_sub(padded(vf_load_n(x + i, end - i), end - i, shift), by));
            if (y)
                vf_store_n(y + i, term, end - i);
            sum = vf_add(sum, padded(term, end - i, 0));
            i = end;
        }
        total += vf_reduce_add(sum);
    }
    return (float)total;
}

/* It may miss a NaN, which spoils a softmax's sum in any case. */
VF_INLINE float rough_max(const float *x, size_t length)
{
    vf even = padded(load_up_to(x, length), length, -INFINITY), odd = even;
    size_t i = VF_LANES;
    for (; i + (size_t)2 * VF_LANES <= length; i += (size_t)2 * VF_LANES) {
        even = vf_max(even, vf_load(x + i));
        odd = vf_max(odd, vf_load(x + i + VF_LANES));
    }
    for (; i < length; i += VF_LANES)
        even = vf_max(even, vf_load(x + AK_MIN(i, length - VF_LANES)));
    return vf_reduce_max(vf_max(even, odd));
}

static void softmax_rows(void *to, const float *x, size_t count, size_t length)
{
    for (float *y = to; count > 0; count--, y += length, x += length) {
        float factor[2] = {1 / sum_exp(y, x, length, rough_max(x, length)), 0};
        affine_lanes(y, y, y, y, factor, length);
    }
}

static void log_sum_exp_rows(void *to, const float *x, size_t count, size_t length)
{
    for (float *y = to; count > 0; count--, y++, x += length) {
        max_rows(y, x, 1, length);
        if (isfinite(*y))
            *y += logf(sum_exp(NULL, x, length, *y));
    }
}

VF_INLINE void exp_columns(bool is_softmax, float *y, const float *x, size_t count, size_t length,
                           size_t stride)
{
    for (size_t i = 0; i < count; i += VF_LANES) {
        size_t left = count - i;
        vf greatest = vf_splat(-INFINITY), sum = vf_zero();
        for (size_t row = 0; row < length; row++)
            greatest = greater_of(load_up_to(x + row * stride + i, left), greatest);
        for (size_t row = 0; row < length; row++) {
            vf term = vf_exp_negative(vf_sub(load_up_to(x + row * stride + i, left), greatest));
            if (is_softmax)
                store_up_to(y + row * stride + i, term, left);
            sum = vf_add(sum, term);
        }
        vf factor = vf_div(vf_splat(1), sum);
        for (size_t row = 0; is_softmax && row < length; row++)
            store_up_to(y + row * stride + i,
                        vf_mul(load_up_to(y + row * stride + i, left), factor), left);
        vmask is_finite = vf_lt(vf_abs(greatest), vf_splat(INFINITY));
        if (!is_softmax)
            store_up_to(y + i, vf_select(is_finite, vf_add(vf_log(sum), greatest), greatest), left);
    }
}

static void softmax_columns(void *y, const float *x, size_t count, size_t length, size_t stride)
{
    exp_columns(true, y, x, count, length, stride);
}

static void log_sum_exp_columns(void *y, const float *x, size_t count, size_t length, size_t stride)
{
    exp_columns(false, y, x, count, length, stride);
}

/* The first place of the extreme, which is NaN if any element is. */
static int32_t place_of(float extreme, const float *x, size_t length, size_t stride)
{
    size_t place = 0;
    while (place + 1 < length && x[place * stride] != extreme && !isnan(x[place * stride]))
        place++;
    return (int32_t)place;
}

#define LOCATOR(name)                                                                              \
    static void arg##name##_rows(void *y, const float *x, size_t count, size_t length)             \
    {                                                                                              \
        name##_rows(y, x, count, length);                                                          \
        for (size_t i = 0; i < count; i++)                                                         \
            ((int_lane *)y)[i] = place_of(((float_lane *)y)[i], x + i * length, length, 1);        \
    }                                                                                              \
    static void arg##name##_columns(void *y, const float *x, size_t count, size_t length,          \
                                    size_t stride)                                                 \
    {                                                                                              \
        name##_columns(y, x, count, length, stride);                                               \
        for (size_t i = 0; i < count; i++)                                                         \
            ((int_lane *)y)[i] = place_of(((float_lane *)y)[i], x + i, length, stride);            \
    }

LOCATOR(max)
LOCATOR(min)

static const ak_reducer reducers[AK_REDUCTION_COUNT] = {
    [AK_REDUCE_SUM] = {sum_rows, sum_columns},
    [AK_REDUCE_SUM_ABS] = {sum_abs_rows, sum_abs_columns},
    [AK_REDUCE_SUM_SQUARE] = {sum_square_rows, sum_square_columns},
    [AK_REDUCE_MAX] = {max_rows, max_columns},
    [AK_REDUCE_MIN] = {min_rows, min_columns},
    [AK_REDUCE_PRODUCT] = {product_rows, product_columns},
    [AK_REDUCE_LOG_SUM_EXP] = {log_sum_exp_rows, log_sum_exp_columns},
    [AK_REDUCE_ARGMAX] = {argmax_rows, argmax_columns},
    [AK_REDUCE_ARGMIN] = {argmin_rows, argmin_columns},
    [AK_REDUCE_SOFTMAX] = {softmax_rows, softmax_columns},
};

static void normalize(const ak_normalization *norm, float *y, const float *x, size_t rows)
{
    size_t length = norm->length;
    const float *gamma = norm->gamma, *beta = norm->beta;
    float divisor = norm->is_l2 ? 1 : (float)length;
    for (; rows > 0; rows--, y += length, x += length) {
        float mean = norm->is_l2 ? 0 : reduce_row(AK_REDUCE_SUM, x, length, false, 0) / divisor;
        float spread = reduce_row(AK_REDUCE_SUM_SQUARE, x, length, true, mean) / divisor;
        vf shift = vf_splat(mean), factor = vf_splat(1 / sqrtf(spread + norm->epsilon));
        for (size_t i = 0; i < length; i += VF_LANES) {
            vf value = vf_mul(vf_sub(load_up_to(x + i, length - i), shift), factor);
            if (gamma)
                value = vf_mul(value, load_up_to(gamma + i, length - i));
            if (beta)
                value = vf_add(value, load_up_to(beta + i, length - i));
            store_up_to(y + i, value, length - i);
        }
    }
}

/* `vectors` of channels from the first; a lone one may be cut short to `left` lanes. */
VF_INLINE void pool_vectors(ak_reduction kind, size_t vectors, size_t left,
                            const ak_pooling *window, float *y, const float *x)
{
    vf totals[4];
    for (size_t v = 0; v < vectors; v++)
        totals[v] = vf_splat(identity_of(kind));
    for (size_t plane = 0; plane < window->taps[0]; plane++) {
        for (size_t row = 0; row < window->taps[1]; row++) {
            const float *tap = x + plane * window->strides[0] + row * window->strides[1];
            vf lines[4];
            for (size_t v = 0; v < vectors; v++)
                lines[v] = vf_splat(identity_of(kind));
            for (size_t column = 0; column < window->taps[2]; column++)
                for (size_t v = 0; v < vectors; v++)
                    lines[v] = accumulate(
                        kind, lines[v],
                        load_up_to(tap + column * window->strides[2] + v * VF_LANES, left));
            for (size_t v = 0; v < vectors; v++)
                totals[v] = merge(kind, totals[v], lines[v]);
        }
    }
    for (size_t v = 0; v < vectors; v++) {
        vf total = kind == AK_REDUCE_SUM ? vf_mul(totals[v], vf_splat(window->scale)) : totals[v];
        store_up_to(y + v * VF_LANES, kind == AK_REDUCE_SUM_SQUARE ? vf_sqrt(total) : total, left);
    }
}

VF_INLINE void pool_as(ak_reduction kind, const ak_pooling *window, float *y, const float *x)
{
    size_t i = 0;
    for (; i + (size_t)4 * VF_LANES <= window->channels; i += (size_t)4 * VF_LANES)
        pool_vectors(kind, 4, VF_LANES, window, y + i, x + i);
    for (; i < window->channels; i += VF_LANES)
        pool_vectors(kind, 1, window->channels - i, window, y + i, x + i);
}

static void pool(const ak_pooling *window, float *y, const float *x)
{
    if (window->kind == AK_REDUCE_MAX)
        pool_as(AK_REDUCE_MAX, window, y, x);
    else if (window->kind == AK_REDUCE_SUM)
        pool_as(AK_REDUCE_SUM, window, y, x);
    else
        pool_as(AK_REDUCE_SUM_SQUARE, window, y, x);
}
