/* Which framework the probes talk to, and their stand-ins in a build that has none. */
#include <anekit/ane.h>
#include <anekit/probe.h>

bool anekit_probe_is_hardware(void)
{
#ifdef AK_ANE_DOUBLE
    return false;
#else
    return true;
#endif
}

#ifdef AK_WITHOUT_ANE
/* NOLINTBEGIN(misc-unused-parameters): each only refuses. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define REFUSE(out) ((out) ? (void)(*(out) = NULL) : (void)0, anekit_ane_available("client", diags))

anekit_status anekit_probe_list_classes(anekit_probe_listing **out, anekit_diags *diags)
{
    return REFUSE(out);
}

void anekit_probe_listing_destroy(anekit_probe_listing *listing)
{
}

anekit_status anekit_probe_describe(anekit_probe_device *device, anekit_diags *diags)
{
    return anekit_ane_available("client", diags);
}

anekit_status anekit_probe_try(const anekit_probe_experiment *experiment, anekit_diags *diags)
{
    return anekit_ane_available("client", diags);
}

anekit_status anekit_power_create(anekit_power **out, anekit_diags *diags)
{
    return REFUSE(out);
}

void anekit_power_destroy(anekit_power *power)
{
}

anekit_status anekit_power_read(anekit_power *power, const anekit_power_reading **out,
                                anekit_diags *diags)
{
    return REFUSE(out);
}

/* NOLINTEND(misc-unused-parameters) */
#endif
