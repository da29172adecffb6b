/* Which Mac this is. */
#ifndef AK_BACKEND_ANE_MACHINE_H
#define AK_BACKEND_ANE_MACHINE_H

#include "chip/chip.h"

#include <anekit/ane.h>

typedef struct ak_ane_machine {
    anekit_ane_machine info;
    const ak_chip *chip;
    char identity[256]; /* all that a compiled program depends on: chip and OS build */
} ak_ane_machine;

/* Only after AK_PART_BASE has been accepted. */
const ak_ane_machine *ak_ane_this_machine(void);

/* Fails with ANEKIT_ERROR_NO_DEVICE, and the reason, unless the machine has an engine. */
anekit_status ak_ane_require_engine(anekit_diags *diags);
/* The same for a direct route's interfaces. */
anekit_status ak_ane_require_route(ak_route route, anekit_diags *diags);

/* The chip whose limits suit a processor's brand string and the engine's architecture, either of
 * which may be empty. */
const ak_chip *ak_ane_nearest_chip(const char *brand, const char *architecture, bool *is_known);

#endif
