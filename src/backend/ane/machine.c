#include "backend/ane/machine.h"

#include "backend/ane/objects.h"

#include <pthread.h>
#include <stdio.h>
#include <strings.h>

enum {
    TEXT_BYTES = 64
};

static ak_ane_machine machine;
static char brand[TEXT_BYTES], architecture[TEXT_BYTES], version[TEXT_BYTES], build[TEXT_BYTES];

static void read_sysctl(const char *name, char text[TEXT_BYTES])
{
    size_t size_bytes = TEXT_BYTES - 1;
    if (ak_apple.sysctlbyname(name, text, &size_bytes, NULL, 0) != 0)
        text[0] = '\0';
}

static void read_string(NSString *string, char text[TEXT_BYTES])
{
    const char *found = ak_ns_text(string);
    snprintf(text, TEXT_BYTES, "%s", found ? found : "");
}

const ak_chip *ak_ane_nearest_chip(const char *brand_text, const char *architecture_text,
                                   bool *is_known)
{
    char name[TEXT_BYTES];
    /* A guest calls itself "Apple M1 (Virtual)". */
    snprintf(name, sizeof name, "%.*s", (int)strcspn(brand_text, "("), brand_text);
    const ak_chip *chip;
    *is_known = ak_chip_find(name, &chip, NULL) == ANEKIT_OK;
    if (!*is_known)
        chip = ak_chip_from_architecture(architecture_text);
    /* Every older Mac is in the table, so one that is not is newer. */
    return chip ? chip : ak_chip_of(AK_GENERATION_COUNT - 1);
}

static void look(void)
{
    void *pool = ak_pool_push();
    anekit_ane_machine *info = &machine.info;
    *info = (anekit_ane_machine){
        .brand = brand, .architecture = architecture, .os_version = version, .os_build = build};
    read_sysctl("machdep.cpu.brand_string", brand);
    read_sysctl("kern.osproductversion", version);
    read_sysctl("kern.osversion", build);
    if (!build[0] && AK_HAS(os_build))
        read_string(AK_GET(os_build, AK_CLASS(os_build)), build);
    /* If the question cannot be asked, the first program answers it. */
    info->has_engine = !AK_HAS(has_ane) || AK_GET(has_ane, AK_CLASS(has_ane));
    info->is_virtual = AK_HAS(is_virtual) && AK_GET(is_virtual, AK_CLASS(is_virtual));
    if (info->has_engine && AK_HAS(architecture))
        read_string(AK_GET(architecture, AK_CLASS(architecture)), architecture);
    if (info->has_engine && AK_HAS(core_count))
        info->core_count = AK_GET(core_count, AK_CLASS(core_count));
    machine.chip = ak_ane_nearest_chip(brand, architecture, &info->chip_is_known);
    info->chip = &machine.chip->info;
    snprintf(machine.identity, sizeof machine.identity, "%s/%s/%s", brand, architecture, build);
    ak_pool_pop(pool);
}

const ak_ane_machine *ak_ane_this_machine(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look);
    return &machine;
}

anekit_status ak_ane_require_engine(anekit_diags *diags)
{
    AK_TRY(ak_apple_require(AK_PART_BASE, diags));
    const anekit_ane_machine *info = &ak_ane_this_machine()->info;
    if (info->has_engine)
        return ANEKIT_OK;
    return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL,
                   "macOS reports no engine%s", info->is_virtual ? " in this virtual machine" : "");
}

anekit_status ak_ane_require_route(ak_route route, anekit_diags *diags)
{
    static const ak_part parts[] = {AK_PART_CLIENT, AK_PART_MEMORY, AK_PART_E5RT};
    if (route == AK_ROUTE_COREML)
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "unknown-route", NULL,
                       "the ane device does not go through Core ML; use client, memory or e5rt");
    anekit_status status = ak_apple_require(parts[route], diags);
    if (status != ANEKIT_OK)
        ak_diags_add_context(diags, NULL, "the %s route is disabled", ak_route_name(route));
    return status;
}

anekit_status anekit_ane_describe(const anekit_ane_machine **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "there is no place for the description");
    *out = NULL;
    AK_TRY(ak_apple_require(AK_PART_BASE, diags));
    *out = &ak_ane_this_machine()->info;
    return ANEKIT_OK;
}

static anekit_status require_queue(anekit_diags *diags)
{
    AK_TRY(ak_apple_require(AK_PART_REQUEST, diags));
    if (AK_HAS(set_handler))
        return ANEKIT_OK;
    return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "ane-unavailable", NULL,
                   "%s is missing or has changed, so requests run one at a time",
                   ak_message_text(ak_message_set_handler).text);
}

anekit_status anekit_ane_available(const char *feature, anekit_diags *diags)
{
    if (!feature)
        return ak_fail_argument(diags, "the feature is NULL");
    if (strcasecmp(feature, "metal") == 0)
        return ak_apple_require(AK_PART_METAL, diags);
    if (strcasecmp(feature, "queue") == 0)
        return require_queue(diags);
    if (strcasecmp(feature, "events") == 0) {
        AK_TRY(ak_apple_require(AK_PART_METAL, diags));
        AK_TRY(require_queue(diags));
        return ak_apple_require(AK_PART_EVENTS, diags);
    }
    ak_route route;
    AK_TRY(ak_route_find(feature, &route, diags));
    return ak_ane_require_route(route, diags);
}
