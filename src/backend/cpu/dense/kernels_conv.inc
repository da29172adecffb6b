/* Depthwise convolution, and the transforms of Winograd's method. */

#define DEPTHWISE_SUMS 8

/* `pixels` by `vectors` outputs, with n lanes in use in each vector. */
VF_INLINE void depthwise_tile(int pixels, int vectors, int64_t n, const ak_depthwise *d,
                              int64_t pixel, int64_t channel)
{
    const float *input = d->input + pixel * d->input_stride + channel;
    const float *weights = d->weights + channel;
    vf sums[DEPTHWISE_SUMS];
    VF_UNROLL
    for (int i = 0; i < pixels * vectors; i++)
        sums[i] = d->bias ? load_up_to(d->bias + channel + i / pixels * VF_LANES, n) : vf_zero();
    for (const ak_tap *tap = d->taps; tap < d->taps + d->tap_count; tap++) {
        VF_UNROLL
        for (int v = 0; v < vectors; v++) {
            vf weight = load_up_to(weights + tap->weight + v * VF_LANES, n);
            VF_UNROLL
            for (int p = 0; p < pixels; p++) {
                vf x = load_up_to(input + tap->input + p * d->input_stride + v * VF_LANES, n);
                sums[v * pixels + p] = vf_fma(x, weight, sums[v * pixels + p]);
            }
        }
    }
    float *output = d->output + pixel * d->columns + channel;
    VF_UNROLL
    for (int i = 0; i < pixels * vectors; i++)
        store_up_to(output + i % pixels * d->columns + i / pixels * VF_LANES,
                    vf_clamp(sums[i], vf_splat(d->low), vf_splat(d->high)), n);
}

VF_INLINE void depthwise_across(int pixels, const ak_depthwise *d, int64_t pixel)
{
    const int vectors = DEPTHWISE_SUMS / pixels;
    int64_t channel = 0;
    for (; channel + vectors * VF_LANES <= d->columns; channel += vectors * VF_LANES)
        depthwise_tile(pixels, vectors, VF_LANES, d, pixel, channel);
    for (; channel + VF_LANES <= d->columns; channel += VF_LANES)
        depthwise_tile(pixels, 1, VF_LANES, d, pixel, channel);
    if (channel < d->columns)
        depthwise_tile(pixels, 1, d->columns - channel, d, pixel, channel);
}

static void depthwise_pixels(const ak_depthwise *work)
{
    const ak_depthwise d = *work;
    int64_t pixel = 0;
    for (; pixel + 4 <= d.rows; pixel += 4)
        depthwise_across(4, &d, pixel);
    for (; pixel < d.rows; pixel++)
        depthwise_across(1, &d, pixel);
}

/* One vector of channels. Each input is loaded once, for all the windows that hold it. `inside` has
 * a bit for each column that is to be read, and `start` is the offset of the first column. */
VF_INLINE void slide_vector(int kernel, int stride, const ak_depthwise *d, int64_t weight_stride,
                            int64_t start, uint32_t inside, int64_t channel, vf *sums)
{
    VF_UNROLL
    for (int p = 0; p < AK_SLIDING_PIXELS; p++)
        sums[p] = d->bias ? vf_load(d->bias + channel) : vf_zero();
    for (const ak_tap *row = d->taps; row < d->taps + d->tap_count; row++) {
        vf weights[7];
        VF_UNROLL
        for (int k = 0; k < kernel; k++)
            weights[k] = vf_load(d->weights + row->weight + k * weight_stride + channel);
        int64_t at = row->input + start + channel;
        VF_UNROLL
        for (int i = 0; i < (AK_SLIDING_PIXELS - 1) * stride + kernel; i++, at += d->columns) {
            bool is_edge = i < kernel / 2 || i > (AK_SLIDING_PIXELS - 1) * stride + kernel / 2;
            if (is_edge && !(inside >> i & 1))
                continue;
            vf x = vf_load_once(d->input + at);
            VF_UNROLL
            for (int p = 0; p < AK_SLIDING_PIXELS; p++)
                if (i >= p * stride && i < p * stride + kernel)
                    sums[p] = vf_fma(x, weights[i - p * stride], sums[p]);
        }
    }
}

/* The last tile of the run, and the last vector of a pixel, overlap those before them. */
VF_INLINE void slide(int kernel, int stride, ak_depthwise d, ak_sliding window)
{
    for (int64_t done = 0; done < d.rows; done += AK_SLIDING_PIXELS) {
        const int64_t pixel = AK_MIN(done, d.rows - AK_SLIDING_PIXELS);
        const int64_t first = window.first + pixel * stride;
        const uint32_t inside =
            ((1U << AK_MIN(window.width - first, 31)) - 1) & UINT32_MAX << AK_MAX(-first, 0);
        for (int64_t next = 0; next < d.columns; next += VF_LANES) {
            const int64_t channel = AK_MIN(next, d.columns - VF_LANES);
            vf sums[AK_SLIDING_PIXELS];
            slide_vector(kernel, stride, &d, window.weight_stride, first * d.columns, inside,
                         channel, sums);
            VF_UNROLL
            for (int p = 0; p < AK_SLIDING_PIXELS; p++)
                vf_store(d.output + (pixel + p) * d.columns + channel,
                         vf_clamp(sums[p], vf_splat(d.low), vf_splat(d.high)));
        }
    }
}

static void depthwise_sliding(const ak_depthwise *work, const ak_sliding *window)
{
    VF_UNROLL
    for (int form = 0; form < 6; form++)
        if (window->kernel == 3 + form / 2 * 2 && window->stride == 1 + form % 2)
            slide(3 + form / 2 * 2, 1 + form % 2, *work, *window);
}

/* `rows` by `vectors` outputs, with n lanes in use in each vector. */
VF_INLINE void plane_tile(int rows, int vectors, int64_t n, const ak_depthwise *d, int64_t row,
                          int64_t column)
{
    const float *input = d->input + row * d->input_stride + column;
    vf sums[DEPTHWISE_SUMS];
    VF_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = vf_splat(d->bias ? *d->bias : 0);
    for (const ak_tap *tap = d->taps; tap < d->taps + d->tap_count; tap++) {
        vf weight = vf_splat(d->weights[tap->weight]);
        VF_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            int64_t at = i / vectors * d->input_stride + i % vectors * VF_LANES;
            sums[i] = vf_fma(vf_load(input + tap->input + at), weight, sums[i]);
        }
    }
    float *output = d->output + row * d->columns + column;
    VF_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        store_up_to(output + i / vectors * d->columns + i % vectors * VF_LANES,
                    vf_clamp(sums[i], vf_splat(d->low), vf_splat(d->high)), n);
}

/* Tiles at the far edges overlap their neighbours. */
VF_INLINE void plane_tiles(int rows, int vectors, int64_t n, const ak_depthwise *d)
{
    const int64_t width = vectors * n;
    for (int64_t row = 0; row < d->rows; row += rows) {
        for (int64_t column = 0; column < d->columns; column += width)
            plane_tile(rows, vectors, n, d, AK_MIN(row, d->rows - rows),
                       AK_MIN(column, d->columns - width));
    }
}

static void depthwise_plane(const ak_depthwise *work)
{
    const ak_depthwise d = *work;
    const int64_t n = AK_MIN(d.columns, VF_LANES);
    if (d.rows >= 7 && n == VF_LANES)
        plane_tiles(7, 1, VF_LANES, &d);
    else if (d.rows >= 7)
        plane_tiles(7, 1, n, &d);
    else if (d.columns >= 4 * VF_LANES)
        plane_tiles(1, 4, VF_LANES, &d);
    else
        plane_tiles(1, 1, n, &d);
}

VF_INLINE vf add_times(vf sum, float factor, vf x)
{
    return vf_fma(vf_splat(factor), x, sum);
}

/* Six inputs become their six points, in place. */
VF_INLINE void winograd_to_points(vf *d)
{
    const float near = AK_WINOGRAD_NEAR;
    const float far = AK_WINOGRAD_FAR;
    const float product = near * near * far * far;
    const float sum = near * near + far * far;
    vf near_even = add_times(d[4], -far * far, d[2]);
    vf near_odd = add_times(d[3], -far * far, d[1]);
    vf far_even = add_times(d[4], -near * near, d[2]);
    vf far_odd = add_times(d[3], -near * near, d[1]);
    d[0] = add_times(add_times(d[4], -sum, d[2]), product, d[0]);
    d[5] = add_times(add_times(d[5], -sum, d[3]), product, d[1]);
    d[1] = add_times(near_even, near, near_odd);
    d[2] = add_times(near_even, -near, near_odd);
    d[3] = add_times(far_even, far, far_odd);
    d[4] = add_times(far_even, -far, far_odd);
}

/* Six points become four outputs, in place. */
VF_INLINE void winograd_from_points(vf *m)
{
    const float near = AK_WINOGRAD_NEAR;
    const float far = AK_WINOGRAD_FAR;
    vf near_even = vf_add(m[1], m[2]);
    vf near_odd = vf_sub(m[1], m[2]);
    vf far_even = vf_add(m[3], m[4]);
    vf far_odd = vf_sub(m[3], m[4]);
    m[0] = vf_add(m[0], vf_add(near_even, far_even));
    m[1] = add_times(vf_mul(near_odd, vf_splat(near)), far, far_odd);
    m[2] = add_times(vf_mul(near_even, vf_splat(near * near)), far * far, far_even);
    m[3] = add_times(add_times(m[5], near * near * near, near_odd), far * far * far, far_odd);
}

VF_INLINE void winograd_input_vector(const float *const *pixels, int64_t channel, int64_t n,
                                     float *points, int64_t point_stride)
{
    vf d[AK_WINOGRAD_INPUT][AK_WINOGRAD_INPUT];
    for (int y = 0; y < AK_WINOGRAD_INPUT; y++) {
        VF_UNROLL
        for (int x = 0; x < AK_WINOGRAD_INPUT; x++)
            d[y][x] = load_up_to(pixels[y * AK_WINOGRAD_INPUT + x] + channel, n);
        winograd_to_points(d[y]);
    }
    for (int x = 0; x < AK_WINOGRAD_INPUT; x++) {
        vf column[AK_WINOGRAD_INPUT];
        VF_UNROLL
        for (int y = 0; y < AK_WINOGRAD_INPUT; y++)
            column[y] = d[y][x];
        winograd_to_points(column);
        VF_UNROLL
        for (int y = 0; y < AK_WINOGRAD_INPUT; y++)
            vf_store(points + (y * AK_WINOGRAD_INPUT + x) * point_stride + channel, column[y]);
    }
}

/* Rows of points are padded to whole vectors, here and in winograd_output. */
static void winograd_input(const float *const *pixels, int64_t channels, float *points,
                           int64_t point_stride)
{
    int64_t channel = 0;
    for (; channel + VF_LANES <= channels; channel += VF_LANES)
        winograd_input_vector(pixels, channel, VF_LANES, points, point_stride);
    if (channel < channels)
        winograd_input_vector(pixels, channel, channels - channel, points, point_stride);
}

static void winograd_output(const float *points, int64_t point_stride, int64_t channels,
                            float *const *pixels)
{
    for (int64_t channel = 0; channel < channels; channel += VF_LANES) {
        vf m[AK_WINOGRAD_INPUT][AK_WINOGRAD_INPUT];
        for (int y = 0; y < AK_WINOGRAD_INPUT; y++) {
            VF_UNROLL
            for (int x = 0; x < AK_WINOGRAD_INPUT; x++)
                m[y][x] = vf_load(points + (y * AK_WINOGRAD_INPUT + x) * point_stride + channel);
            winograd_from_points(m[y]);
        }
        for (int x = 0; x < AK_WINOGRAD_OUTPUT; x++) {
            vf column[AK_WINOGRAD_INPUT];
            VF_UNROLL
            for (int y = 0; y < AK_WINOGRAD_INPUT; y++)
                column[y] = m[y][x];
            winograd_from_points(column);
            VF_UNROLL
            for (int y = 0; y < AK_WINOGRAD_OUTPUT; y++) {
                float *pixel = pixels[y * AK_WINOGRAD_OUTPUT + x];
                if (pixel)
                    store_up_to(pixel + channel, column[y], channels - channel);
            }
        }
    }
}

/* Three taps, as a polynomial's coefficients, become its values at the six points, each over the
 * product of that point's distances from the others. */
static void winograd_weights(const float *taps, int64_t depth, int row, float *points,
                             int64_t point_stride)
{
    const float near = AK_WINOGRAD_NEAR;
    const float far = AK_WINOGRAD_FAR;
    const float n = 1 / (2 * near * near * (near * near - far * far));
    const float f = 1 / (2 * far * far * (far * far - near * near));
    const float g[AK_WINOGRAD_INPUT][3] = {
        {1 / (near * near * far * far), 0, 0}, {n, n * near, n * near * near},
        {n, -n * near, n * near * near},       {f, f * far, f * far * far},
        {f, -f * far, f * far * far},          {0, 0, 1}};
    const float top = g[row][0], middle = g[row][1], bottom = g[row][2];
    for (int64_t k = 0; k < depth; k++, taps += 8 * PANEL_WIDTH) {
        for (int v = 0; v < TILE_VECTORS; v++, taps += VF_LANES, points += VF_LANES) {
            vf t[3];
            VF_UNROLL
            for (int x = 0; x < 3; x++) {
                t[x] = vf_mul(vf_load(taps + x * PANEL_WIDTH), vf_splat(top));
                t[x] = add_times(t[x], middle, vf_load(taps + (3 + x) * PANEL_WIDTH));
                t[x] = add_times(t[x], bottom, vf_load(taps + (6 + x) * PANEL_WIDTH));
            }
            vf_store(points, vf_mul(t[0], vf_splat(g[0][0])));
            VF_UNROLL
            for (int i = 1; i < 5; i += 2) {
                vf even = add_times(vf_mul(t[0], vf_splat(g[i][0])), g[i][2], t[2]);
                vf_store(points + i * point_stride, add_times(even, g[i][1], t[1]));
                vf_store(points + (i + 1) * point_stride, add_times(even, -g[i][1], t[1]));
            }
            vf_store(points + 5 * point_stride, t[2]);
        }
    }
}
