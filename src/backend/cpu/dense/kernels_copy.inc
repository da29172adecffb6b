/* Moving operands into the form that the products read, and sums into their final form. */

VF_INLINE void copy_as(ak_format format, const char *from, int64_t from_stride, float *to,
                       int64_t to_stride, int64_t rows, int64_t columns)
{
    const int64_t size = ak_format_bytes(format);
    for (int64_t r = 0; r < rows; r++) {
        const char *source = from + r * from_stride * size;
        float *target = to + r * to_stride;
        if (columns < VF_LANES) {
            vf_store_n(target, load_format_n(format, source, columns), columns);
            continue;
        }
        /* The last vector overlaps the one before it. */
        const int64_t last = columns - VF_LANES;
        for (int64_t i = 0; i < last; i += VF_LANES)
            vf_store(target + i, load_format(format, source + i * size, false));
        vf_store(target + last, load_format(format, source + last * size, false));
    }
}

static void copy(ak_format format, const void *from, int64_t from_stride, float *to,
                 int64_t to_stride, int64_t rows, int64_t columns)
{
    FOR_FLOAT_FORMAT(copy_as, format, from, from_stride, to, to_stride, rows, columns);
}

static void copy_even(ak_format format, const void *from, int64_t from_stride, float *to,
                      int64_t to_stride, int64_t rows, int64_t columns)
{
    (void)format;
    for (int64_t r = 0; r < rows; r++) {
        const float *source = (const float *)from + r * from_stride;
        float *target = to + r * to_stride;
        /* A vector also reads the odd float after its last, which the row's last one lacks. */
        const int64_t last = columns - 1 - VF_LANES;
        for (int64_t i = 0; i < last; i += VF_LANES)
            vf_store(target + i, vf_load_even(source + 2 * i));
        if (last >= 0)
            vf_store(target + last, vf_load_even(source + 2 * last));
        for (int64_t i = last >= 0 ? columns - 1 : 0; i < columns; i++)
            target[i] = source[2 * i];
    }
}

VF_INLINE void transpose_square(ak_format format, const char *from, int64_t from_bytes, float *to,
                                int64_t to_stride, int64_t rows, int64_t columns)
{
    vf v[VF_LANES];
    VF_UNROLL
    for (int i = 0; i < VF_LANES; i++)
        v[i] = i < rows ? load_format_n(format, from + i * from_bytes, columns) : vf_zero();
    vf_transpose(v);
    VF_UNROLL
    for (int i = 0; i < VF_LANES; i++) {
        if (i < columns)
            store_up_to(to + i * to_stride, v[i], rows);
    }
}

/* Whole squares along `length` rows or columns, each of which moves the pointers by their steps.
 * The last square overlaps the one before it. */
VF_INLINE void transpose_line(ak_format format, const char *from, int64_t from_bytes,
                              int64_t from_step, float *to, int64_t to_stride, int64_t to_step,
                              int64_t length)
{
    for (int64_t left = length; left > VF_LANES; left -= VF_LANES) {
        transpose_square(format, from, from_bytes, to, to_stride, VF_LANES, VF_LANES);
        from += from_step * VF_LANES;
        to += to_step * VF_LANES;
    }
    const int64_t back = (VF_LANES - length % VF_LANES) % VF_LANES;
    transpose_square(format, from - back * from_step, from_bytes, to - back * to_step, to_stride,
                     VF_LANES, VF_LANES);
}

VF_INLINE void transpose_as(ak_format format, const char *from, int64_t from_stride, float *to,
                            int64_t to_stride, int64_t rows, int64_t columns)
{
    const int64_t size = ak_format_bytes(format);
    const int64_t from_bytes = from_stride * size;
    if (rows < VF_LANES || columns < VF_LANES) {
        for (int64_t r = 0; r < rows; r += VF_LANES) {
            for (int64_t c = 0; c < columns; c += VF_LANES)
                transpose_square(format, from + r * from_bytes + c * size, from_bytes,
                                 to + c * to_stride + r, to_stride, rows - r, columns - c);
        }
        return;
    }
    /* Rows that are far apart evict each other from L1, so that side's lines are used at once. */
    const bool down = to_stride > from_stride;
    const int64_t lines = down ? columns : rows;
    for (int64_t line = 0; line < lines; line += VF_LANES) {
        const int64_t at = AK_MIN(line, lines - VF_LANES);
        transpose_line(format, from + at * (down ? size : from_bytes), from_bytes,
                       down ? from_bytes : size, to + at * (down ? to_stride : 1), to_stride,
                       down ? 1 : to_stride, down ? rows : columns);
    }
}

static void transpose(ak_format format, const void *from, int64_t from_stride, float *to,
                      int64_t to_stride, int64_t rows, int64_t columns)
{
    FOR_FLOAT_FORMAT(transpose_as, format, from, from_stride, to, to_stride, rows, columns);
}

VF_INLINE void widen_panel_as(ak_format format, ak_panels b, int64_t panel, int64_t first,
                              int64_t depth, float *to)
{
    const bool scaled = format >= AK_FORMAT_INT8;
    const char *data = b.data + panel * b.panel_bytes;
    for (int64_t k = first; k < first + depth;) {
        const int64_t block = k / b.block_depth;
        const int64_t at = (panel * b.blocks + block) * b.width;
        for (int64_t end = AK_MIN((block + 1) * b.block_depth, first + depth); k < end; k++) {
            const char *row = data + (format == AK_FORMAT_INT4 ? k >> 1 : k) * b.step_bytes;
            prefetch(row, 1024);
            VF_UNROLL
            for (int i = 0; i < PANEL_WIDTH; i += VF_LANES) {
                if (i >= b.width)
                    break;
                vf value = load_format(format, row + i * ak_format_bytes(format), k & 1);
                if (scaled && b.offset)
                    value = vf_sub(value, vf_load(b.offset + at + i));
                vf_store(to + i, scaled ? vf_mul(value, vf_load(b.scale + at + i)) : value);
            }
            to += b.width;
        }
    }
}

static void widen_panel(const ak_panels *b, int64_t panel, int64_t first, int64_t depth, float *to)
{
    FOR_ANY_FORMAT(widen_panel_as, b->format, *b, panel, first, depth, to);
}

VF_INLINE vf activate(ak_dense_activation activation, vf x, float alpha)
{
    switch (activation) {
    case AK_DENSE_GELU:
        return vf_gelu(x);
    case AK_DENSE_GELU_TANH:
        return vf_gelu_tanh(x);
    case AK_DENSE_SILU:
        return vf_silu(x);
    case AK_DENSE_SIGMOID:
        return vf_sigmoid(x);
    case AK_DENSE_TANH:
        return vf_tanh(x);
    case AK_DENSE_HARD_SWISH:
        return vf_mul(
            x, vf_clamp(vf_fma(x, vf_splat(1.0F / 6), vf_splat(0.5F)), vf_zero(), vf_splat(1)));
    case AK_DENSE_LEAKY_RELU:
        return vf_select(vf_lt(x, vf_zero()), vf_mul(x, vf_splat(alpha)), x);
    default:
        return x;
    }
}

VF_INLINE void activate_as(ak_dense_activation activation, const ak_epilogue *e, float *y,
                           int64_t count)
{
    const vf low = vf_splat(e->has_clamp ? e->low : -INFINITY);
    const vf high = vf_splat(e->has_clamp ? e->high : INFINITY);
    const float alpha = e->alpha;
    int64_t i = 0;
    for (; !e->has_clamp && i + VF_LANES <= count; i += VF_LANES)
        vf_store(y + i, activate(activation, vf_load(y + i), alpha));
    for (; i < count; i += VF_LANES)
        store_up_to(y + i,
                    vf_clamp(activate(activation, load_up_to(y + i, count - i), alpha), low, high),
                    count - i);
}

/* A loop for each, with nothing else in it, lets the CPU overlap their long chains. */
static void activate_run(ak_epilogue e, float *y, int64_t count)
{
    VF_UNROLL
    for (int activation = AK_DENSE_GELU; activation <= AK_DENSE_LEAKY_RELU; activation++)
        if (e.activation == (ak_dense_activation)activation)
            activate_as((ak_dense_activation)activation, &e, y, count);
}

static void add_and_clamp(ak_epilogue e, const float *sums, int64_t sums_stride,
                          ak_dense_block block)
{
    const bool clamps = e.has_clamp && e.activation == AK_DENSE_IDENTITY;
    const vf scale = vf_splat(e.has_scale ? e.scale : 1);
    const vf low = vf_splat(clamps ? e.low : -INFINITY);
    const vf high = vf_splat(clamps ? e.high : INFINITY);
    const float *column_bias = e.bias_per_row ? NULL : e.bias;
    for (int64_t r = 0; r < block.rows; r++) {
        const vf row_bias = vf_splat(e.bias && e.bias_per_row ? e.bias[r] : 0);
        const int64_t at = r * block.row_stride;
        for (int64_t i = 0; i < block.columns; i += VF_LANES) {
            const int64_t n = block.columns - i;
            vf bias = column_bias ? load_up_to(column_bias + i, n) : row_bias;
            vf y = vf_fma(load_up_to(sums + r * sums_stride + i, n), scale, bias);
            if (e.residual)
                y = vf_add(y, load_up_to(e.residual + at + i, n));
            store_up_to(block.data + at + i, vf_clamp(y, low, high), n);
        }
    }
}

static void finish(const ak_epilogue *e, const float *sums, int64_t sums_stride,
                   const ak_dense_block *block)
{
    const bool activates = e->activation != AK_DENSE_IDENTITY;
    if (!activates || sums != block->data || e->has_scale || e->bias || e->residual)
        add_and_clamp(*e, sums, sums_stride, *block);
    const bool is_one_run = block->columns == block->row_stride;
    for (int64_t r = 0; activates && r < (is_one_run ? 1 : block->rows); r++)
        activate_run(*e, block->data + r * block->row_stride,
                     block->columns * (is_one_run ? block->rows : 1));
}
