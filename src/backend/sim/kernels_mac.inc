/* The multiply-accumulate in vectors. By Cauchy-Schwarz, the operands' norms bound how far a chunk
 * of terms can move a sum, and the bound picks the fastest of three ways that is exact:
 *
 *   add_small     within 64: one masked fused multiply-add per term
 *   add_large     no sum can reach 32768: each product is rounded to an integer
 *   add_watched   anything else: every running sum is compared with the limit
 *
 * The unit defines fma_unless_below(x, y, sum, magnitude, threshold): x * y + sum, but `sum` alone
 * in the lanes where `magnitude` is below `threshold`. Neither of those two is negative or NaN. */

#define TILE_ROWS (VF_LANES == 16 ? 8 : 4)
#define TILE_SIZE (AK_PANEL_LINES * AK_PANEL_LINES)
#define UNIT 0x1p16F
#define SUM_LIMIT 32768.0F
/* Floats from 128 to 256 are 2^-16 apart, so adding to one rounds as the chip does. */
#define CENTRE 192.0F
#define CENTRE_REACH 64.0F
/* Stands for infinity: times any fp16 value it saturates every sum, but times 0 it is 0. */
#define HUGE_OPERAND 0x1p40F

/* A chunk of the rows' panel. A column's value must reach `thresholds` for the product to count. */
typedef struct row_chunk {
    float values[AK_CHUNK_DEPTH * AK_PANEL_LINES], thresholds[AK_CHUNK_DEPTH * AK_PANEL_LINES];
    size_t depth, row_count;
} row_chunk;

typedef struct tile {
    _Alignas(64) int32_t sums[TILE_SIZE]; /* in units of 2^-16 */
    float infinities[TILE_SIZE];          /* 0 until a sum saturates; set only if is_watched */
    float reach;                          /* no sum is greater in magnitude */
    bool is_watched;
} tile;

VF_INLINE vf finite_operand(vf x)
{
    return vf_clamp(enter(x), vf_splat(-HUGE_OPERAND), vf_splat(HUGE_OPERAND));
}

static void load_rows(row_chunk *chunk, const uint16_t *values)
{
    size_t width = ak_align_up(chunk->row_count, VF_LANES);
    for (size_t k = 0; k < chunk->depth; k++) {
        for (size_t i = k * AK_PANEL_LINES; i < k * AK_PANEL_LINES + width; i += VF_LANES) {
            vf x = finite_operand(vf_load_fp16(values + i));
            vi power = vi_and(vi_bits(vf_max(vf_abs(x), vf_splat(0x1p-14F))), vi_splat(0x7f800000));
            vf needed = vf_from_bits(vi_sub(vi_splat((254 + AK_MAC_LEAST_EXPONENT) << 23), power));
            /* Subnormals count as 2^-14, so then everything but zero passes. */
            vmask is_met = vf_le(needed, vf_splat(0x1p-14F));
            vf_store(chunk->values + i, x);
            vf_store(chunk->thresholds + i, vf_select(is_met, vf_splat(0x1p-24F), needed));
        }
    }
}

/* The panels take turns a chunk at a time, which the hardware's prefetcher does not follow. */
VF_INLINE void fetch_next_chunk(const uint16_t *columns)
{
    __builtin_prefetch(columns + (size_t)AK_CHUNK_DEPTH * AK_PANEL_LINES);
}

/* Setting y's lowest bit sends ties away from zero, and is too little to move any other product
 * below 64 across a rounding boundary. */
VF_INLINE void add_small(const row_chunk *chunk, size_t row, size_t rows, const uint16_t *columns,
                         int32_t *sums)
{
    vf totals[TILE_ROWS * PANEL_VECTORS];
    VF_UNROLL
    for (size_t i = 0; i < rows * PANEL_VECTORS; i++)
        totals[i] = vf_splat(CENTRE);
    for (size_t k = 0; k < chunk->depth * AK_PANEL_LINES; k += AK_PANEL_LINES) {
        vf y[PANEL_VECTORS], magnitudes[PANEL_VECTORS];
        fetch_next_chunk(columns + k);
        VF_UNROLL
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            vf exact = vf_load_fp16(columns + k + v * VF_LANES);
            y[v] = vf_from_bits(vi_or(vi_bits(exact), vi_splat(1)));
            magnitudes[v] = vf_abs(exact);
        }
        VF_UNROLL
        for (size_t r = 0; r < rows; r++) {
            vf x = vf_splat(chunk->values[k + row + r]);
            vf threshold = vf_splat(chunk->thresholds[k + row + r]);
            vf *total = totals + r * PANEL_VECTORS;
            VF_UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++)
                total[v] = fma_unless_below(x, y[v], total[v], magnitudes[v], threshold);
        }
    }
    VF_UNROLL
    for (size_t i = 0; i < rows * PANEL_VECTORS; i++) {
        vi moved = vi_sub(vi_bits(totals[i]), vi_bits(vf_splat(CENTRE)));
        vi_store(sums + i * VF_LANES, vi_add(vi_load(sums + i * VF_LANES), moved));
    }
}

/* The product in units of 2^-16, half a unit further from zero, so that truncating rounds it. A
 * product has 22 digits, which leaves room for that. `y` is in those units already. */
VF_INLINE vf nudged_product(vf x, vf threshold, vf y, vf magnitude)
{
    /* Adding sign bits multiplies the signs. */
    vi half =
        vi_add(vi_bits(vf_copysign(vf_splat(0.5F), y)), vi_and(vi_bits(x), vi_splat(INT32_MIN)));
    return fma_unless_below(x, y, vf_from_bits(half), magnitude, threshold);
}

VF_INLINE void add_large(const row_chunk *chunk, size_t row, size_t rows, const uint16_t *columns,
                         int32_t *sums)
{
    for (size_t lane = 0; lane < AK_PANEL_LINES; lane += VF_LANES) {
        vi totals[TILE_ROWS];
        VF_UNROLL
        for (size_t r = 0; r < rows; r++)
            totals[r] = vi_load(sums + r * AK_PANEL_LINES + lane);
        for (size_t k = 0; k < chunk->depth * AK_PANEL_LINES; k += AK_PANEL_LINES) {
            vf y = vf_load_fp16(columns + k + lane), magnitude = vf_abs(y);
            fetch_next_chunk(columns + k);
            y = vf_mul(y, vf_splat(UNIT));
            VF_UNROLL
            for (size_t r = 0; r < rows; r++) {
                vf product = nudged_product(vf_splat(chunk->values[k + row + r]),
                                            vf_splat(chunk->thresholds[k + row + r]), y, magnitude);
                totals[r] = vi_add(totals[r], vi_from_vf(product));
            }
        }
        VF_UNROLL
        for (size_t r = 0; r < rows; r++)
            vi_store(sums + r * AK_PANEL_LINES + lane, totals[r]);
    }
}

/* A sum as a whole number and a fraction of at most a half. Both are exact in fp32. */
VF_INLINE void split_sum(vi sum, vf *whole, vf *fraction)
{
    vi low = vi_sar(vi_shl(sum, 16), 16);
    *whole = vf_from_vi(vi_sub(vi_sar(sum, 16), vi_sar(low, 31)));
    *fraction = vf_mul(vf_from_vi(low), vf_splat(1 / UNIT));
}

/* One vector of sums. */
static void add_watched(const row_chunk *chunk, size_t row, const uint16_t *columns, int32_t *sums,
                        float *infinities)
{
    vf whole, fraction, infinity = vf_load(infinities);
    split_sum(vi_load(sums), &whole, &fraction);
    for (size_t k = 0; k < chunk->depth * AK_PANEL_LINES; k += AK_PANEL_LINES) {
        vf y = finite_operand(vf_load_fp16(columns + k));
        vf product =
            nudged_product(vf_splat(chunk->values[k + row]), vf_splat(chunk->thresholds[k + row]),
                           vf_mul(y, vf_splat(UNIT)), vf_abs(y));
        product = vf_mul(vf_trunc(product), vf_splat(1 / UNIT));
        whole = vf_add(whole, vf_trunc(product));
        fraction = vf_add(fraction, vf_sub(product, vf_trunc(product)));
        /* A rounded sum has the exact one's sign. */
        vf above = vf_add(vf_sub(whole, vf_splat(SUM_LIMIT)), fraction);
        vf below = vf_add(vf_add(whole, vf_splat(SUM_LIMIT)), fraction);
        vmask is_beyond = vmask_or(vf_ge(above, vf_zero()), vf_le(below, vf_zero()));
        infinity = vf_select(vmask_and(is_beyond, vf_eq(infinity, vf_zero())),
                             vf_copysign(vf_splat(INFINITY), whole), infinity);
    }
    vmask is_finite = vf_eq(infinity, vf_zero());
    vi high = vi_from_vf(vf_select(is_finite, whole, vf_zero()));
    vi low = vi_from_vf(vf_select(is_finite, vf_mul(fraction, vf_splat(UNIT)), vf_zero()));
    vi_store(sums, vi_add(vi_shl(high, 16), low));
    vf_store(infinities, infinity);
}

static float greatest_sum(const tile *sums, size_t row_count)
{
    vf greatest = vf_zero();
    for (size_t i = 0; i < row_count * AK_PANEL_LINES; i += VF_LANES)
        greatest = vf_max(greatest, vf_abs(vf_from_vi(vi_load(sums->sums + i))));
    return vf_reduce_max(greatest) / UNIT;
}

VF_INLINE void add_rows(const row_chunk *chunk, size_t row, size_t rows, const uint16_t *columns,
                        tile *sums, bool is_small)
{
    if (is_small)
        add_small(chunk, row, rows, columns, sums->sums + row * AK_PANEL_LINES);
    else
        add_large(chunk, row, rows, columns, sums->sums + row * AK_PANEL_LINES);
}

static void add_chunk(const row_chunk *chunk, const uint16_t *columns, float norms, tile *sums)
{
    /* The margins cover the rounding of the norms, of each product and of `reach`. An infinite
     * operand makes the bound infinite or NaN, which fails every comparison below. */
    float bound = norms * 1.001F + 0.01F;
    if (!(sums->reach + bound < SUM_LIMIT - 1))
        sums->reach = greatest_sum(sums, chunk->row_count);
    sums->reach += bound;
    if (sums->reach < SUM_LIMIT - 1) {
        size_t row = 0;
        for (; row + TILE_ROWS <= chunk->row_count; row += TILE_ROWS)
            add_rows(chunk, row, TILE_ROWS, columns, sums, bound < CENTRE_REACH);
        for (; row < chunk->row_count; row++)
            add_rows(chunk, row, 1, columns, sums, bound < CENTRE_REACH);
        return;
    }
    if (!sums->is_watched)
        memset(sums->infinities, 0, sizeof sums->infinities);
    sums->is_watched = true;
    for (size_t i = 0; i < chunk->row_count * AK_PANEL_LINES; i += VF_LANES)
        add_watched(chunk, i / AK_PANEL_LINES, columns + i % AK_PANEL_LINES, sums->sums + i,
                    sums->infinities + i);
}

/* sum + bias with fp16's digits, ties away from zero. */
VF_INLINE vf round_sum(vi sum, vf bias)
{
    vf whole, fraction;
    split_sum(sum, &whole, &fraction);
    whole = vf_add(whole, vf_round(bias));
    fraction = vf_add(fraction, vf_sub(bias, vf_round(bias)));
    vf total = vf_add(whole, fraction), error = vf_sub(fraction, vf_sub(total, whole));
    /* Where that addition rounded up in magnitude it may have made a tie, so step back. */
    vf truncated = vf_select(vf_lt(vf_mul(error, total), vf_zero()),
                             vf_from_bits(vi_sub(vi_bits(total), vi_splat(1))), total);
    return vf_from_bits(vi_and(vi_add(vi_bits(truncated), vi_splat(0x1000)), vi_splat(~0x1fff)));
}

static void store_tile(const ak_mac_block *block, size_t first, const tile *sums)
{
    size_t width = AK_MIN(AK_PANEL_LINES, block->column_count - first);
    for (size_t r = 0; r < block->row_count; r++) {
        uint16_t row[AK_PANEL_LINES];
        vf bias = vf_splat(block->row_bias ? ak_fp16_to_float(block->row_bias[r]) : 0);
        for (size_t c = 0; c < width; c += VF_LANES) {
            if (block->column_bias)
                bias = vf_load_fp16_n(block->column_bias + first + c, width - c);
            size_t at = r * AK_PANEL_LINES + c;
            vf result = round_sum(vi_load(sums->sums + at), finite_operand(bias));
            if (sums->is_watched) {
                vf infinity = vf_load(sums->infinities + at);
                result = vf_select(vf_eq(infinity, vf_zero()), result, infinity);
            }
            vf_store_fp16(row + c, result);
        }
        uint16_t *out = block->out + r * block->row_stride + first * block->column_stride;
        if (block->column_stride == 1 && width == AK_PANEL_LINES)
            memcpy(out, row, sizeof row);
        else
            for (size_t c = 0; c < width; c++)
                out[c * block->column_stride] = row[c];
    }
}

static void multiply_block(const ak_mac_block *block)
{
    _Alignas(64) row_chunk chunk;
    tile tiles[AK_BLOCK_PANELS];
    size_t panel_count = (block->column_count + AK_PANEL_LINES - 1) / AK_PANEL_LINES;
    for (size_t p = 0; p < panel_count; p++) {
        memset(tiles[p].sums, 0, block->row_count * AK_PANEL_LINES * sizeof(int32_t));
        tiles[p].reach = 0;
        tiles[p].is_watched = false;
    }
    chunk.row_count = block->row_count;
    for (size_t k = 0; k < block->depth; k += AK_CHUNK_DEPTH) {
        chunk.depth = AK_MIN(AK_CHUNK_DEPTH, block->depth - k);
        load_rows(&chunk, block->rows.values + k * AK_PANEL_LINES);
        for (size_t p = 0; p < panel_count; p++) {
            ak_panels columns = ak_panels_at(block->columns, block->depth, p);
            add_chunk(&chunk, columns.values + k * AK_PANEL_LINES,
                      block->rows.norms[k / AK_CHUNK_DEPTH] * columns.norms[k / AK_CHUNK_DEPTH],
                      &tiles[p]);
        }
    }
    for (size_t p = 0; p < panel_count; p++)
        store_tile(block, p * AK_PANEL_LINES, &tiles[p]);
}
