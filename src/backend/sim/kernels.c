#include "backend/sim/kernels.h"

AK_ISA_DECLARE(ak_sim_kernels, ak_sim);

const ak_sim_kernels *ak_sim_kernels_for(ak_isa isa)
{
    static const ak_sim_kernels *const tables[AK_ISA_COUNT] = AK_ISA_TABLES(ak_sim);
    return tables[isa];
}

void ak_mac_block_plain(const ak_mac_block *block)
{
    for (size_t c = 0; c < block->column_count; c++) {
        const uint16_t *column =
            ak_panels_at(block->columns, block->depth, c / AK_PANEL_LINES).values +
            c % AK_PANEL_LINES;
        for (size_t r = 0; r < block->row_count; r++) {
            ak_accumulator sum = {.is_exempt = block->is_exempt};
            for (size_t k = 0; k < block->depth; k++)
                ak_mac_add(&sum, block->rows.values[k * AK_PANEL_LINES + r],
                           column[k * AK_PANEL_LINES]);
            uint16_t bias = block->row_bias      ? block->row_bias[r]
                            : block->column_bias ? block->column_bias[c]
                                                 : 0;
            block->out[r * block->row_stride + c * block->column_stride] =
                ak_mac_result(&sum, bias);
        }
    }
}
