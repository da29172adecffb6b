#include "base/diag.h"

const char *anekit_version(void)
{
    return ANEKIT_VERSION;
}

const char *anekit_status_name(anekit_status status)
{
    static const char *const names[] = {
        [ANEKIT_OK] = "ok",
        [ANEKIT_ERROR_ARGUMENT] = "argument",
        [ANEKIT_ERROR_INVALID] = "invalid",
        [ANEKIT_ERROR_UNSUPPORTED] = "unsupported",
        [ANEKIT_ERROR_IO] = "io",
        [ANEKIT_ERROR_MEMORY] = "memory",
        [ANEKIT_ERROR_NO_DEVICE] = "no-device",
        [ANEKIT_ERROR_RUN] = "run",
        [ANEKIT_ERROR_TIMEOUT] = "timeout",
        [ANEKIT_ERROR_CANCELLED] = "cancelled",
    };
    return (size_t)status < AK_COUNT(names) ? names[status] : "unknown";
}

anekit_status ak_options_read(void *to, size_t size_bytes, const void *from, anekit_diags *diags)
{
    enum {
        LARGEST_PLAUSIBLE = 4096
    };
    memset(to, 0, size_bytes);
    if (from) {
        size_t given = *(const size_t *)from;
        if (given < sizeof given || given > LARGEST_PLAUSIBLE)
            return ak_fail_argument(diags, "the options' size is %zu; set it to their sizeof",
                                    given);
        for (size_t i = size_bytes; i < given; i++)
            if (((const unsigned char *)from)[i] != 0)
                return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "newer-options", NULL,
                               "an option is set that anekit %s does not have", ANEKIT_VERSION);
        memcpy(to, from, AK_MIN(given, size_bytes));
    }
    *(size_t *)to = size_bytes;
    return ANEKIT_OK;
}
