/* One tile of a strided copy. */

enum {
    PATCH = 32
};

/* The compiler makes the best of four-element shuffles on every instruction set. */
typedef uint32_t __attribute__((vector_size(16), aligned(4), may_alias)) quad;
#ifdef __clang__
#define MIX(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define MIX(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif

static inline void transpose_quads(bits_lane *to, ptrdiff_t to_stride, const bits_lane *from,
                                   ptrdiff_t from_stride)
{
    quad a = *(const quad *)from, b = *(const quad *)(from + from_stride);
    quad c = *(const quad *)(from + 2 * from_stride), d = *(const quad *)(from + 3 * from_stride);
    quad low_ab = MIX(a, b, 0, 4, 1, 5), high_ab = MIX(a, b, 2, 6, 3, 7);
    quad low_cd = MIX(c, d, 0, 4, 1, 5), high_cd = MIX(c, d, 2, 6, 3, 7);
    *(quad *)to = MIX(low_ab, low_cd, 0, 1, 4, 5);
    *(quad *)(to + to_stride) = MIX(low_ab, low_cd, 2, 3, 6, 7);
    *(quad *)(to + 2 * to_stride) = MIX(high_ab, high_cd, 0, 1, 4, 5);
    *(quad *)(to + 3 * to_stride) = MIX(high_ab, high_cd, 2, 3, 6, 7);
}

/* to[row][column] = from[column][row], in strips of one cache line of the source. */
static void transpose_lanes(void *to_data, ptrdiff_t to_stride, const void *from_data,
                            ptrdiff_t from_stride, size_t row_count, size_t column_count)
{
    bits_lane *to = to_data;
    const bits_lane *from = from_data;
    ptrdiff_t rows = (ptrdiff_t)row_count, columns = (ptrdiff_t)column_count;
    ptrdiff_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (ptrdiff_t strip = 0; strip < whole_rows; strip += 16)
        for (ptrdiff_t column = 0; column < whole_columns; column += 4)
            for (ptrdiff_t row = strip; row < AK_MIN(strip + 16, whole_rows); row += 4)
                transpose_quads(to + row * to_stride + column, to_stride,
                                from + column * from_stride + row, from_stride);
    for (ptrdiff_t column = whole_columns; column < columns; column++)
        for (ptrdiff_t row = 0; row < whole_rows; row++)
            to[row * to_stride + column] = from[column * from_stride + row];
    for (ptrdiff_t row = whole_rows; row < rows; row++)
        for (ptrdiff_t column = 0; column < columns; column++)
            to[row * to_stride + column] = from[column * from_stride + row];
}

/* Other dtypes are widened a patch at a time, and narrowed again. */
static void transpose_patches(const ak_tile *tile, char *to, const char *from)
{
    const element_form *source = &forms[tile->from_dtype], *target = &forms[tile->to_dtype];
    float loaded[PATCH * PATCH], turned[PATCH * PATCH];
    for (size_t row = 0; row < tile->rows; row += PATCH) {
        size_t rows = AK_MIN(PATCH, tile->rows - row);
        for (size_t column = 0; column < tile->columns; column += PATCH) {
            size_t columns = AK_MIN(PATCH, tile->columns - column);
            for (size_t i = 0; i < columns; i++) {
                ptrdiff_t at = (ptrdiff_t)(column + i) * tile->from_strides[1] + (ptrdiff_t)row;
                source->load(loaded + i * PATCH, from + at * source->size_bytes, 1, rows);
            }
            transpose_lanes(turned, PATCH, loaded, PATCH, rows, columns);
            for (size_t i = 0; i < rows; i++) {
                ptrdiff_t at = (ptrdiff_t)(row + i) * tile->to_strides[0] + (ptrdiff_t)column;
                target->store(to + at * target->size_bytes, turned + i * PATCH, columns);
            }
        }
    }
}

static inline void move_sized(char *to, ptrdiff_t to_stride, const char *from,
                              ptrdiff_t from_stride, size_t count, ptrdiff_t size_bytes)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(to + i * to_stride * size_bytes, from + i * from_stride * size_bytes,
               (size_t)size_bytes);
}

static void move_run(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                     size_t count, ptrdiff_t size_bytes)
{
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, count * (size_t)size_bytes);
    else if (size_bytes == 4 && to_stride == 1 && from_stride == 0)
        fill_lanes(to, *(const bits_lane *)from, count);
    else if (size_bytes == 4)
        move_sized(to, to_stride, from, from_stride, count, 4);
    else if (size_bytes == 2)
        move_sized(to, to_stride, from, from_stride, count, 2);
    else if (size_bytes == 1)
        move_sized(to, to_stride, from, from_stride, count, 1);
    else
        move_sized(to, to_stride, from, from_stride, count, 8);
}

static void convert_run(const ak_tile *tile, char *to, const char *from)
{
    const element_form *source = &forms[tile->from_dtype], *target = &forms[tile->to_dtype];
    ptrdiff_t to_stride = tile->to_strides[1], from_stride = tile->from_strides[1];
    if (to_stride == 1 && tile->to_dtype == ANEKIT_FP32) {
        load_run(source, (float *)to, from, from_stride, tile->columns);
        return;
    }
    if (to_stride == 1 && from_stride == 1 && tile->from_dtype == ANEKIT_FP32) {
        target->store(to, from, tile->columns);
        return;
    }
    float wide[AK_BLOCK], narrow[AK_BLOCK];
    for (size_t done = 0; done < tile->columns; done += AK_BLOCK) {
        size_t count = AK_MIN(AK_BLOCK, tile->columns - done);
        load_run(source, wide, from + (ptrdiff_t)done * from_stride * source->size_bytes,
                 from_stride, count);
        target->store(narrow, wide, count);
        move_run(to + (ptrdiff_t)done * to_stride * target->size_bytes, to_stride,
                 (const char *)narrow, 1, count, target->size_bytes);
    }
}

static void copy_tile(const ak_tile *tile, void *to, const void *from)
{
    const element_form *source = &forms[tile->from_dtype], *target = &forms[tile->to_dtype];
    bool converts = tile->to_dtype != tile->from_dtype;
    if (tile->rows > 1 && tile->from_strides[0] == 1 && tile->to_strides[1] == 1) {
        if (!converts && source->size_bytes == 4) {
            transpose_lanes(to, tile->to_strides[0], from, tile->from_strides[1], tile->rows,
                            tile->columns);
            return;
        }
        if (source->load && tile->rows >= 8) {
            transpose_patches(tile, to, from);
            return;
        }
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)tile->rows; row++) {
        char *y = (char *)to + row * tile->to_strides[0] * target->size_bytes;
        const char *x = (const char *)from + row * tile->from_strides[0] * source->size_bytes;
        if (converts)
            convert_run(tile, y, x);
        else
            move_run(y, tile->to_strides[1], x, tile->from_strides[1], tile->columns,
                     source->size_bytes);
    }
}
