/* What the framework says of the machine. */
#include "core/object.h"

#include <anekit/chip.h>

#define ANSWER(type, selector, value)                                                              \
    +(type)selector                                                                                \
    {                                                                                              \
        DBL_ENTER();                                                                               \
        return (value);                                                                            \
    }
#define TEXT(...) dbl_lend([NSString stringWithFormat:__VA_ARGS__])

/* M1 is h13. */
static int architecture(void)
{
    const anekit_chip *chip;
    if (anekit_chip_find(dbl_text(DBL_CHIP), &chip, NULL) != ANEKIT_OK)
        dbl_die("no chip is named '%s'", dbl_text(DBL_CHIP));
    return 12 + atoi(chip->generation + 1);
}

@interface _ANEDeviceInfo : DoubleObject
@end

@interface _ANEQoSMapper : DoubleObject
@end

/* clang-format off */
@implementation _ANEDeviceInfo
ANSWER(bool, hasANE, dbl_number(DBL_HAS_ANE) != 0)
ANSWER(bool, isVirtualMachine, !dbl_number(DBL_HAS_ANE))
ANSWER(uint32_t, numANEs, dbl_number(DBL_HAS_ANE) != 0)
ANSWER(uint32_t, numANECores, *dbl_text(DBL_BRAND) ? 2 : 16)
ANSWER(NSString *, aneArchitectureType, *dbl_text(DBL_BRAND) ? nil : TEXT(@"h%dg", architecture()))
ANSWER(NSString *, aneSubType, *dbl_text(DBL_BRAND) ? nil : TEXT(@"h%d", architecture()))
ANSWER(NSString *, aneSubTypeVariant, nil)
ANSWER(int64_t, aneBoardType, 0)
ANSWER(NSString *, productName, TEXT(@"macOS"))
ANSWER(NSString *, buildVersion, TEXT(@"%s", dbl_text(DBL_OS_BUILD)))
@end

@implementation _ANEQoSMapper
ANSWER(uint32_t, aneBackgroundTaskQoS, 9)
ANSWER(uint32_t, aneUtilityTaskQoS, 17)
ANSWER(uint32_t, aneDefaultTaskQoS, 21)
ANSWER(uint32_t, aneUserInitiatedTaskQoS, 25)
ANSWER(uint32_t, aneUserInteractiveTaskQoS, 33)
@end
/* clang-format on */
