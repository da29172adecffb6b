/* The `sim` device: a chip's refusals, port layout and arithmetic, for a program as written. */
#ifndef AK_SIM_SIM_H
#define AK_SIM_SIM_H

#include "backend/backend.h"

/* Its variant is any chip's name; without one it is an M4. */
extern const ak_backend ak_sim_backend;

/* Rows padded to AK_CHIP_ROW_BYTES. Packed dtypes and unknown sizes stay dense. */
ak_layout ak_sim_layout(const anekit_type *type);

/* Computes every op on constants alone, compressed weights included, and prunes. */
anekit_status ak_sim_bake(const ak_func *func, ak_module **out, anekit_diags *diags);

#endif
