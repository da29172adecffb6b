/* The shared suite, on each device that needs no hardware. */
#include "base/common.h"
#include "support/backend_suite.h"

int main(void)
{
    static const char *const devices[] = {"ref",    "cpu",    "sim:m1", "sim:m2",
                                          "sim:m3", "sim:m4", "sim:m5"};
    int failures = 0;
    for (size_t i = 0; i < AK_COUNT(devices); i++)
        failures += run_backend_suite(devices[i]);
    return failures != 0;
}
