/* The names by which a Mac describes itself. */
#include "core/ledger.h"

#include <anekit/chip.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool describe(const char *name, char *text, size_t size)
{
    const anekit_chip *chip;
    if (strcmp(name, "kern.osversion") == 0)
        snprintf(text, size, "%s", dbl_text(DBL_OS_BUILD));
    else if (strcmp(name, "kern.osproductversion") == 0)
        snprintf(text, size, "%s", dbl_text(DBL_OS_VERSION));
    else if (strcmp(name, "machdep.cpu.brand_string") != 0)
        return false;
    else if (*dbl_text(DBL_BRAND))
        snprintf(text, size, "%s", dbl_text(DBL_BRAND));
    else if (anekit_chip_find(dbl_text(DBL_CHIP), &chip, NULL) == ANEKIT_OK)
        snprintf(text, size, "Apple %s", chip->label);
    else
        dbl_die("no chip is named '%s'", dbl_text(DBL_CHIP));
    return true;
}

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size)
{
    char text[128];
    if (new_value || new_size)
        return refuse(EPERM);
    if (!describe(name, text, sizeof text))
        return refuse(ENOENT);
    size_t needed = strlen(text) + 1;
    if (value && *size < needed)
        return refuse(ENOMEM);
    if (value)
        memcpy(value, text, needed);
    *size = needed;
    return 0;
}
