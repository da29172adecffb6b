/* One output row of a convolution with very few output channels. */

VF_INLINE void filter_pixels(size_t count, const ak_filter *filter, float *y, const float *x)
{
    vf sums[8];
    for (size_t pixel = 0; pixel < count; pixel++)
        sums[pixel] = vf_zero();
    const float *weights = filter->weights;
    size_t length = filter->run_length, step = filter->pixel_step;
    for (size_t run = 0; run < filter->run_count; run++, weights += length) {
        const float *first = x + filter->run_offsets[run];
        size_t i = 0;
        for (; i + VF_LANES <= length; i += VF_LANES)
            for (size_t pixel = 0; pixel < count; pixel++)
                sums[pixel] =
                    vf_fma(vf_load(first + pixel * step + i), vf_load(weights + i), sums[pixel]);
        for (size_t pixel = 0; i < length && pixel < count; pixel++)
            sums[pixel] = vf_fma(vf_load_n(first + pixel * step + i, length - i),
                                 vf_load_n(weights + i, length - i), sums[pixel]);
    }
    for (size_t pixel = 0; pixel < count; pixel++)
        y[pixel] = vf_reduce_add(sums[pixel]) + filter->bias;
}

static void filter_row(const ak_filter *filter, float *y, const float *x, size_t count)
{
    size_t pixel = 0;
    for (; pixel + 8 <= count; pixel += 8)
        filter_pixels(8, filter, y + pixel, x + pixel * filter->pixel_step);
    for (; pixel < count; pixel++)
        filter_pixels(1, filter, y + pixel, x + pixel * filter->pixel_step);
}
