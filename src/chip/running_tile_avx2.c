#include "chip/running_tile.h"

#include <immintrin.h>

void ak_running_tile_avx2(ak_running_tile *tile)
{
    const __m256 sign = _mm256_set1_ps(-0.0F);
    const float *terms = tile->panel;
    __m256 sums[AK_TILE_ROWS] = {0}, peaks[AK_TILE_ROWS] = {0}, peak = _mm256_setzero_ps();
    for (int64_t k = 0, at = 0; k < tile->depth; k++, at += tile->term_stride) {
        __m256 term = _mm256_loadu_ps(terms + k * AK_TILE_LANES);
        for (int row = 0; row < AK_TILE_ROWS; row++) {
            __m256 product = _mm256_mul_ps(_mm256_set1_ps(tile->rows[row][at]), term);
            sums[row] = _mm256_add_ps(sums[row], product);
            peaks[row] = _mm256_max_ps(_mm256_andnot_ps(sign, sums[row]), peaks[row]);
        }
    }
    for (int row = 0; row < AK_TILE_ROWS; row++) {
        _mm256_storeu_ps(tile->sums[row], sums[row]);
        peak = _mm256_max_ps(peaks[row], peak);
    }
    _mm256_storeu_ps(tile->peaks, peak);
}
