/* The chips that anekit knows. Everything here is static, and may be used from any thread. */
#ifndef ANEKIT_CHIP_H
#define ANEKIT_CHIP_H

#include <anekit/status.h>

typedef struct anekit_chip {
    const char *name;       /* such as "m4-pro" or "iphone-15-pro" */
    const char *label;      /* such as "M4 Pro" or "iPhone 15 Pro" */
    const char *generation; /* "m1" to "m5": whose limits and faults are applied */
    bool inferred;          /* nobody has measured this chip, and that generation is the nearest */
} anekit_chip;

/* NULL past the end. */
ANEKIT_API const anekit_chip *anekit_chip_at(size_t index);

/* Accepts a name or a label, in any letter case. */
ANEKIT_API anekit_status anekit_chip_find(const char *name, const anekit_chip **out,
                                          anekit_diags *diags);

#endif
